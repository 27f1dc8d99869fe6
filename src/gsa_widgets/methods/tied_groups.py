"""Grouping of the tied columns of a model that rejects unrealistic rows.

Methods move one input at a time, which breaks conditions of the data such as fractions that sum
to 1. If the model fails on such a row, probe rows measure which conditions it enforces, and the
analysis is repeated with the columns of each as one group.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import numpy as np

from .._types import BoolArray, EncodedRows
from ..designs.design import MatrixDesign
from ..errors import InputError, ModelError, format_names
from ..inputs.constraint import mark_feasible_rows
from ..inputs.dependence.constraint_detection import find_connected_components
from ..inputs.dependence.constraints import RowCondition
from ..inputs.dependence.row_conditions import find_row_conditions
from ..inputs.grouping import Grouping
from ..inputs.read import read_row
from ..inputs.space import InputSpace
from ..results.notes import Note
from .context import AnalysisContext

_T = TypeVar("_T")
_PROBES_PER_CONDITION, _CANDIDATE_ROWS = 6, 1024
_MAX_NAMED_MEMBERS = 3


def run_with_tied_groups(
    create_context: Callable[[], AnalysisContext], analyze: Callable[[AnalysisContext], _T]
) -> tuple[_T, Grouping]:
    """Return the result of ``analyze``, and the grouping with which the model accepted its rows."""
    context = create_context()
    while True:
        try:
            return analyze(context), context.grouping
        except ModelError as error:
            conditions = _find_enforced_conditions(context, error)
            if not conditions:
                raise
        context = replace(create_context(), grouping=_merge_groups(context, conditions))


@contextmanager
def explain_tied_failure(context: AnalysisContext, name: str) -> Iterator[None]:
    """Name the cause if the model fails because moving input ``name`` alone breaks a condition."""
    try:
        yield
    except ModelError as error:
        space = context.space
        ungrouped = replace(context, grouping=Grouping.from_groups(space))
        conditions = _find_enforced_conditions(ungrouped, error)
        j = space.get_index(name) if conditions else -1
        tied = sorted({k for c in conditions if j in c.columns for k in c.columns.tolist()} - {j})
        if not tied:
            raise
        raise ModelError(
            f"{name!r} is tied to {format_names([space.names[k] for k in tied])}, and the model "
            "rejects rows in which it moves alone, so it has no curve of its own. Pass "
            "kind='marginal' for the mean output of the data's rows at each of its values.",
            error.row,
        ) from error.__cause__


def create_tied_group_notes(grouping: Grouping) -> list[Note]:
    """Return the note that names the groups of tied columns, if there are any."""
    names = grouping.tied_names
    return [Note("tied_groups", {"groups": format_names(names, 4)})] if names else []


def _find_enforced_conditions(context: AnalysisContext, error: ModelError) -> list[RowCondition]:
    """Return the conditions across groups that the model enforces, if one explains ``error``."""
    space, labels = context.space, context.grouping.labels
    if error.row is None or context.observed is not None or not context.evaluator.can_evaluate:
        return []
    conditions = [c for c in space.compute_once(find_row_conditions) if np.ptp(labels[c.columns])]
    try:
        if not _mark_violations(conditions, read_row(space, error.row)).any():
            return []
    except InputError:  # The row is not one of this space, but from within the model.
        return []
    rows = _build_probe_rows(space, context.grouping, conditions)
    rows = rows[:, np.all([mark_feasible_rows(space, part) for part in rows], axis=0)]
    if not rows.size:
        return []
    try:
        design = MatrixDesign(rows.reshape(-1, len(space)))
        outputs = replace(context, drop_failed=True).evaluate(design)[0]
    except ModelError:  # No row succeeds.
        return []
    is_failed = ~np.isfinite(outputs).all(axis=(1, 2)).reshape(len(rows), -1)
    # A hybrid is evidence only if the model accepts both of its parents.
    is_evidence = ~is_failed[:-1].any(axis=0)
    is_broken = _mark_violations(conditions, rows[-1])
    indices = _select_causes(is_broken[:, is_evidence], is_failed[-1, is_evidence])
    return [conditions[i] for i in indices]


def _mark_violations(conditions: Sequence[RowCondition], rows: EncodedRows) -> BoolArray:
    """Return the mask of the rows that break each condition, shape ``(conditions, rows)``."""
    values = rows.astype(float)
    return np.array([~condition.is_satisfied(values) for condition in conditions], bool)


def _build_probe_rows(
    space: InputSpace, grouping: Grouping, conditions: Sequence[RowCondition]
) -> EncodedRows:
    """Return rows of the data, donors, and hybrids in which a donor's group breaks a condition."""
    indices = np.resize(space.sample_row_indices(_CANDIDATE_ROWS), _CANDIDATE_ROWS)
    rows, donors = space.get_data_rows(indices), space.get_data_rows(np.roll(indices, -1))
    probes = []
    for condition in conditions:
        groups = np.resize(np.unique(grouping.labels[condition.columns]), len(rows))
        hybrids = np.where(groups[:, None] == grouping.labels, donors, rows)
        broken = np.flatnonzero(_mark_violations([condition], hybrids))[:_PROBES_PER_CONDITION]
        probes.append([rows[broken], donors[broken], hybrids[broken]])
    return np.concatenate(probes, axis=1)


def _select_causes(is_broken: BoolArray, is_failed: BoolArray) -> list[int]:
    """Cover the failed rows greedily, with the conditions whose violations fail most often."""
    causes, is_unexplained = [], is_failed.copy()
    while is_unexplained.any():
        failure_counts = is_broken[:, is_unexplained].sum(axis=1)
        success_counts = is_broken[:, ~is_failed].sum(axis=1)
        causes.append(int((failure_counts / (failure_counts + success_counts + 0.1)).argmax()))
        is_unexplained &= ~is_broken[causes[-1]]
    return causes


def _merge_groups(context: AnalysisContext, conditions: Sequence[RowCondition]) -> Grouping:
    space, grouping = context.space, context.grouping
    groups, tied_names = grouping.to_dict(space), list(grouping.tied_names)
    spans = (grouping.labels[condition.columns] for condition in conditions)
    for indices in find_connected_components(spans, len(grouping)):
        names = [grouping.names[index] for index in indices]
        members = [member for name in names for member in groups.pop(name, [name])]
        if len(names) > _MAX_NAMED_MEMBERS:
            names[1:] = [f"{len(names) - 1} more"]
        tied_names.append(" + ".join(names))
        groups[tied_names[-1]] = members
    tied_names = [name for name in tied_names if name in groups]
    return replace(Grouping.from_groups(space, groups), tied_names=tuple(tied_names))
