"""Designs under a constraint: the check of their rows, and their feasible one-group steps."""

from dataclasses import replace

import numpy as np

from .._types import BoolArray, EncodedRows, IndexArray
from ..errors import InputError
from ..inputs.constraint import describe_constraint, mark_feasible_rows
from ..inputs.dependence.block import is_different
from ..inputs.space import InputSpace
from .conditional import ConditionalDesign, ConditionalSubsetDesign
from .design import Design
from .pick_freeze import PickFreezeDesign

_CHUNK_CELLS = 1 << 21


def validate_feasibility(space: InputSpace, design: Design, indices: IndexArray) -> None:
    """Raise `InputError` if a row at ``indices`` breaks the constraint.

    Every design passes this before it is evaluated or exported.
    """
    if space.constraint is not None and (count := (~_mark_rows(space, design, indices)).sum()):
        text = f"breaks the constraint {describe_constraint(space)!r}"
        if len(indices) == 1:
            raise InputError(f"The row {text}, so it cannot be evaluated.")
        raise InputError(
            f"This design {text} in {count:,} of its {len(indices):,} rows, so it is refused."
        )


def revert_infeasible_steps(space: InputSpace, design: PickFreezeDesign) -> PickFreezeDesign:
    """Replace each infeasible swap of a radial design with its base row, which costs no run."""
    if space.constraint is None:
        return design
    is_feasible = _mark_rows(space, design, np.arange(len(design))).reshape(design.block_count, -1)
    other = np.where(is_feasible[:, 1 + design.grouping.labels], design.other, design.base)
    return replace(design, other=other)


def find_redraws(
    design: ConditionalDesign, group: int
) -> tuple[IndexArray, IndexArray, EncodedRows, EncodedRows]:
    """Find the rows in which ``group`` alone is redrawn.

    Return their blocks and slots, and the group's values in the base rows and in these rows.
    """
    blocks, slots = np.nonzero(design.probe_groups == group)
    slots = slots + 2 + design.conditional_row_count
    if isinstance(design, ConditionalSubsetDesign):
        is_other = np.arange(len(design.grouping)) != group
        for index in np.flatnonzero((design.kept_masks == is_other).all(axis=1))[:1]:
            blocks, slots = np.arange(design.block_count), np.full(design.block_count, 2 + index)
    columns = design.grouping.get_members(group)
    if not len(blocks):
        return blocks, slots, np.empty((0, len(columns))), np.empty((0, len(columns)))
    starts = blocks * design.block_size
    before, after = (design.build_rows(index)[:, columns] for index in (starts, starts + slots))
    return blocks, slots, before, after


def mark_moved_groups(design: ConditionalDesign) -> BoolArray:
    """Mark the groups that can change alone. An equality between levels can prevent that."""
    redraws = (find_redraws(design, group) for group in range(len(design.grouping)))
    return np.array([is_different(before, after).any() for _, _, before, after in redraws])


def _mark_rows(space: InputSpace, design: Design, indices: IndexArray) -> BoolArray:
    step = max(1, _CHUNK_CELLS // len(space))
    is_feasible = np.ones(len(indices), bool)
    for chunk in (slice(start, start + step) for start in range(0, len(indices), step)):
        is_feasible[chunk] = mark_feasible_rows(space, design.build_rows(indices[chunk]))
    return is_feasible
