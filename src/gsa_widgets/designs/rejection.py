"""Rejection sampling: the inputs' distribution, and its conditionals, given the constraint.

A draw is the first feasible one of a sequence of attempts. The first attempt is the unconstrained
draw at ``u``, and the others are at hashes of ``u``, so a row is still a function of its point.
For any kept columns, the mean number of attempts is at most the inverse of the feasible share.
Exported designs are rebuilt from these draws, so they must not change.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from .._types import BoolArray, EncodedRows, FloatArray, IndexArray, KeyArray
from ..errors import InputError
from ..inputs.constraint import describe_constraint, get_constraint
from ..inputs.dependence.block import Chain
from ..inputs.marginals import Marginals
from ..inputs.sampler import DependentSampler, Sampler, select_sampler
from ..inputs.space import InputSpace
from .hashing import mix_bits
from .sequence import generate_random_bits, generate_random_points

MIN_FEASIBLE_SHARE = 0.001
#: The share is measured in batches, until this many rows are feasible or this many are drawn.
_MIN_FEASIBLE_ROWS, _MAX_PILOT_ROWS, _PILOT_BATCH_ROWS = 256, 1 << 17, 1 << 10
#: After this multiple of the mean number of attempts, a conditional draw repeats the given row.
#: At worst, that happens to 1 / (e * 256) of the draws.
_MAX_RELATIVE_ATTEMPTS = 256
_CHUNK_CELLS = 1 << 18


@dataclass(frozen=True, eq=False, kw_only=True)
class ConstrainedSampler(Sampler):
    """Restricts independent inputs to the feasible rows. It redraws only the constrained ones."""

    name: ClassVar[str] = "constrained"
    base: Sampler

    @cached_property
    def feasible_share(self) -> float:
        """The share of ``base``'s rows that are feasible. Raises `InputError` if it is too low."""
        feasible_count = row_count = 0
        shape = _PILOT_BATCH_ROWS, len(self.restricted_columns)
        placeholder, is_free = np.zeros(shape, self.space.dtype), np.ones(shape, bool)
        while feasible_count < _MIN_FEASIBLE_ROWS and row_count < _MAX_PILOT_ROWS:
            u = generate_random_points(shape[0], len(self._dimensions), row_count, "constraint")
            feasible_count += self._mark_values(self._draw_values(placeholder, is_free, u)).sum()
            row_count += len(u)
        if feasible_count < MIN_FEASIBLE_SHARE * row_count:
            raise InputError(
                f"{feasible_count or 'None'} of {row_count:,} random rows satisfy the constraint "
                f"{describe_constraint(self.space)!r}, and at least {MIN_FEASIBLE_SHARE:.1%} must. "
                "Check it, or narrow the inputs' ranges to the feasible region. For an equality, "
                "remove one input and compute it in the model."
            )
        return feasible_count / row_count

    @cached_property
    def restricted_columns(self) -> IndexArray:
        """The columns whose distribution the constraint may change."""
        return get_constraint(self.space).columns

    def draw_rows(self, u: FloatArray) -> EncodedRows:
        rows = self.base.draw_rows(u)
        is_free = np.ones((1, 1, len(self.space)), bool)
        return self._redraw_infeasible(rows[:, None].copy(), rows, is_free, u)[:, 0]

    def draw_chain(
        self, rows: EncodedRows, steps: IndexArray, u: FloatArray, stops: IndexArray
    ) -> EncodedRows:
        is_free = ~Chain(np.atleast_2d(steps), np.asarray(stops)).kept
        return self._redraw_infeasible(
            self.base.draw_chain(rows, steps, u, stops), rows, is_free, u
        )

    def draw_for_masks(self, rows: EncodedRows, free: BoolArray, u: FloatArray) -> EncodedRows:
        return self._redraw_infeasible(self.base.draw_for_masks(rows, free, u), rows, free[None], u)

    def _redraw_infeasible(
        self, slots: EncodedRows, rows: EncodedRows, is_free: BoolArray, u: FloatArray
    ) -> EncodedRows:
        """Replace the infeasible draws in ``slots``, shape ``(n, slots, d)``, given ``rows``."""
        if not len(u):
            return slots
        columns, shape = self.restricted_columns, (len(u), len(self.restricted_columns))
        given, seeds = (
            np.broadcast_to(rows[:, columns], shape),
            _hash_points(u[:, self._dimensions]),
        )
        values_by_mask: dict[bytes, EncodedRows] = {}
        for slot in range(slots.shape[1]):
            mask = is_free[:, slot, columns]
            if (key := mask.tobytes()) not in values_by_mask:
                arguments = slots[:, slot, columns], given, np.broadcast_to(mask, shape), seeds
                values_by_mask[key] = self._find_feasible_values(*arguments)
            slots[:, slot, columns] = values_by_mask[key]
        return slots

    def _find_feasible_values(
        self, values: EncodedRows, given: EncodedRows, is_free: BoolArray, seeds: KeyArray
    ) -> EncodedRows:
        """Return each row's first feasible attempt. ``values`` holds the first attempts."""
        pending = np.flatnonzero(~self._mark_values(values) & is_free.any(axis=1))
        start, stop = 0, int(_MAX_RELATIVE_ATTEMPTS / self.feasible_share)
        while len(pending) and start < stop:
            max_count = _CHUNK_CELLS // (len(pending) * len(self._dimensions))
            count = max(min(start // 2, max_count, stop - start), 1)
            u = _derive_points(seeds[pending], start, count, len(self._dimensions))
            indices = pending.repeat(count)
            attempts = self._draw_values(given[indices], is_free[indices], u)
            is_feasible = self._mark_values(attempts).reshape(-1, count)
            first = np.arange(len(pending)) * count + is_feasible.argmax(axis=1)
            is_found = is_feasible.any(axis=1)
            values[pending[is_found]] = attempts[first[is_found]]
            pending, start = pending[~is_found], start + count
        values[pending] = given[pending]
        return values

    @cached_property
    def _dimensions(self) -> IndexArray:
        """The coordinates of a point that determine `restricted_columns`."""
        return self.restricted_columns

    @cached_property
    def _marginal_sets(self) -> list[tuple[IndexArray, Marginals]]:
        """The space's ``marginal_sets``, for `restricted_columns` alone."""
        sets: list[tuple[IndexArray, Marginals]] = []
        for columns, marginals in self.space.marginal_sets:
            if len(selected := np.flatnonzero(np.isin(columns, self.restricted_columns))):
                positions = self.restricted_columns.searchsorted(columns[selected])
                sets.append((positions, marginals.select_columns(selected)))
        return sets

    def _draw_values(self, given: EncodedRows, is_free: BoolArray, u: FloatArray) -> EncodedRows:
        """Draw the free ones among `restricted_columns`, ignoring the constraint."""
        values = np.empty(given.shape, self.space.dtype)
        for positions, marginals in self._marginal_sets:
            values[:, positions] = marginals.quantile(u[:, positions])
        return np.where(is_free, values, given)

    def _mark_values(self, values: EncodedRows) -> BoolArray:
        return get_constraint(self.space).mark_values(values)


@dataclass(frozen=True, eq=False, kw_only=True)
class ConstrainedDependentSampler(ConstrainedSampler):
    """Restricts dependent inputs to the feasible rows. Any column may follow a constrained one."""

    name: ClassVar[str] = "data, constrained"

    @property
    def dimension_count(self) -> int:
        return self.base.dimension_count

    @property
    def constrained_sets(self) -> tuple[IndexArray, ...]:
        return self.base.constrained_sets

    @property
    def ordered_pairs(self) -> tuple[IndexArray, ...]:
        return self.base.ordered_pairs

    @property
    def is_resampling(self) -> bool:
        return self.base.is_resampling

    @cached_property
    def restricted_columns(self) -> IndexArray:
        return np.arange(len(self.space))

    @cached_property
    def _dimensions(self) -> IndexArray:
        return np.arange(self.dimension_count)

    def _draw_values(self, given: EncodedRows, is_free: BoolArray, u: FloatArray) -> EncodedRows:
        return self.base.draw_conditional(given, is_free, u)

    def _mark_values(self, values: EncodedRows) -> BoolArray:
        return super()._mark_values(values[:, get_constraint(self.space).columns])


def select_feasible_sampler(space: InputSpace, sampling: str) -> Sampler:
    """Return the sampler for the mode ``sampling``, restricted to the space's constraint."""
    if space.constraint is None:
        return select_sampler(space, sampling)
    return space.compute_once(_create_constrained_sampler, sampling)


def validate_feasible_region(space: InputSpace, sampling: str) -> None:
    """Raise `InputError` if the space's constraint is invalid, or leaves too few rows."""
    if space.constraint is not None:
        _ = space.compute_once(_create_constrained_sampler, sampling).feasible_share


def _create_constrained_sampler(space: InputSpace, sampling: str) -> ConstrainedSampler:
    base = select_sampler(space, sampling)
    condition = "the constraint" if callable(space.constraint) else describe_constraint(space)
    reason = (
        f"Only rows that satisfy {condition} are drawn, so an input that restricts others shares "
        "their effect."
    )
    if isinstance(base, DependentSampler):
        return ConstrainedDependentSampler(
            space, f"{base.reason} {reason}", base.version, base=base
        )
    return ConstrainedSampler(space, reason, base=base)


def _hash_points(u: FloatArray) -> KeyArray:
    salts = generate_random_bits(1, u.shape[1], 0, "rejection")
    return mix_bits(np.ascontiguousarray(u, float).view(np.uint64) ^ salts).sum(axis=1)


def _derive_points(seeds: KeyArray, start: int, count: int, dimension_count: int) -> FloatArray:
    """Return the points of ``count`` attempts for each seed, from the attempt ``start`` on."""
    cells = np.arange(start * dimension_count, (start + count) * dimension_count, dtype=np.uint64)
    bits = mix_bits(seeds[:, None] + mix_bits(cells)).reshape(-1, dimension_count)
    return ((bits >> 12).view(np.int64) + 0.5) / 2**52
