"""Exact constraints among columns, and a model that enforces them by constraint propagation."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np

from ..._types import BoolArray, EncodedRows, FloatArray, IndexArray
from .block import BlockModel, RepairedModel, is_different

_HASH_MULTIPLIER = 1e3 * np.pi


class RowCondition(Protocol):
    """A relation among ``columns`` that every row of the data satisfies."""

    @property
    def columns(self) -> IndexArray: ...

    def is_satisfied(self, rows: FloatArray) -> BoolArray: ...


class Constraint(ABC):
    """An exact relation in which the last of ``columns`` is derived from the others."""

    columns: IndexArray

    @abstractmethod
    def solve_column(self, rows: FloatArray, index: int) -> FloatArray:
        """Solve for ``columns[index]``. Of several solutions, take the nearest to its value."""

    @abstractmethod
    def is_satisfied(self, rows: FloatArray) -> BoolArray:
        """Return the mask of the rows that satisfy the constraint."""


class FormulaConstraint(Constraint):
    """``weights @ x == constant`` or, if ``is_logarithmic``, the same in ``log(abs(x))``.

    In a product, the signs of the ``is_signed`` columns multiply to ``sign``.
    """

    def __init__(self, columns: IndexArray, data: FloatArray, logs: bool, precision: float) -> None:
        """Fit the formula to ``data[:, columns]`` by least squares."""
        self.columns, self.is_logarithmic = columns, logs
        values = data[:, columns]
        values = values[(np.isfinite(values) & ((values != 0) | (not logs))).all(axis=1)]
        terms = np.log(np.abs(values)) if logs else values
        centered, sds = terms - terms.mean(axis=0), terms[:, :-1].std(axis=0)
        weights = np.append(np.linalg.lstsq(centered[:, :-1] / sds, centered[:, -1])[0] / sds, -1)
        is_integer = np.abs(weights - weights.round()) < 100 * precision * np.abs(weights)
        self.weights = weights = np.where(is_integer, weights.round(), weights)
        is_odd = weights % 2 == 1
        signs = np.sign(values[:, is_odd]).prod(axis=1)
        self.sign = signs[0]
        self.is_signed = is_odd & (logs and bool((signs == self.sign).all()))
        self.tolerance = 10 * precision * float((abs(terms).max(axis=0) + logs) @ abs(weights))
        self.constant = float(np.median(terms @ weights))
        self.constant *= abs(self.constant) > self.tolerance

    def solve_column(self, rows: FloatArray, index: int) -> FloatArray:
        values = rows[:, self.columns]
        others = np.arange(len(self.columns)) != index
        with np.errstate(all="ignore"):
            terms = np.log(np.abs(values[:, others])) if self.is_logarithmic else values[:, others]
            known_sum = (terms * self.weights[others]).sum(axis=1)
            solved = (self.constant - known_sum) / self.weights[index]
            if self.is_logarithmic and self.is_signed[index]:
                signs = np.sign(values[:, others & self.is_signed]).prod(axis=1)
                solved = np.exp(solved) * self.sign * signs
            elif self.is_logarithmic:
                solved = np.copysign(np.exp(solved), values[:, index])
        # A zero factor leaves the other factor undetermined, so it keeps its value.
        return np.where(np.isnan(solved) & ~np.isnan(terms).any(axis=1), values[:, index], solved)

    def is_satisfied(self, rows: FloatArray) -> BoolArray:
        derived, solved = rows[:, self.columns[-1]], self.solve_column(rows, len(self.columns) - 1)
        tolerance = self.tolerance * (np.abs(derived) if self.is_logarithmic else 1)
        return ~(np.abs(solved - derived) > tolerance)


class LookupConstraint(Constraint):
    """Any function of one column, tabulated as sorted ``parent_values`` and ``child_values``."""

    def __init__(self, columns: IndexArray, data: FloatArray, nominal: BoolArray) -> None:
        self.columns, self.is_nominal = columns, nominal[columns]
        self.parent_values, first = np.unique(data[:, columns[0]], return_index=True)
        self.child_values = data[first, columns[1]]
        self._child_levels, codes = np.unique(self.child_values, return_inverse=True)
        #: Keys that sort the table by child and then by parent.
        self._inverse_keys = np.sort(2 * len(codes) * codes + np.arange(len(codes)))
        self._monotone_segments = self._find_monotone_segments()

    def solve_column(self, rows: FloatArray, index: int) -> FloatArray:
        parent, child = rows[:, self.columns].T
        current, children = find_nearest_indices(self.parent_values, parent), self.child_values
        if index == 1:
            return children[current]
        if segments := self._monotone_segments:
            options = np.array([s[find_nearest_indices(children[s], child)] for s in segments])
            # Penalize a segment whose range does not contain the child's value.
            tolerance = np.median(np.abs(np.diff(children[segments[0]]))) * 10
            out_of_range = np.abs(children[options] - child) > tolerance
            distance = np.abs(options - current) + len(children) * out_of_range
            nearest = options[distance.argmin(axis=0), np.arange(len(current))]
            return np.where(np.isnan(child), parent, self.parent_values[nearest])
        levels, keys = self._child_levels, self._inverse_keys
        level, stride = find_nearest_indices(levels, child), 2 * len(keys)
        nearest = keys[find_nearest_indices(keys, level * stride + current)] % stride
        # Distance is undefined for a missing or nominal parent, so a hash of the row selects one.
        start, stop = keys.searchsorted([level * stride, (level + 1) * stride])
        u = np.abs(np.nan_to_num(rows).sum(axis=1)) * _HASH_MULTIPLIER % 1
        hashed = keys[start + (u * (stop - start)).astype(int)] % stride
        use_hash = (nearest != current) & (self.is_nominal[0] | np.isnan(parent))
        return self.parent_values[np.where(use_hash, hashed, nearest)]

    def is_satisfied(self, rows: FloatArray) -> BoolArray:
        satisfied = ~is_different(self.solve_column(rows, 1), rows[:, self.columns[1]])
        if self._monotone_segments:
            # Between the table's entries, a non-monotone curve holds only approximately.
            satisfied |= ~is_different(self.solve_column(rows, 0), rows[:, self.columns[0]])
        return satisfied

    def _find_monotone_segments(self) -> list[IndexArray]:
        """For a non-monotone curve, return the indices between turning points, sorted by child."""
        values = self.child_values[~np.isnan(self.parent_values)]
        is_curve = len(np.unique(values)) >= 0.9 * len(values) and not np.isnan(values).any()
        if self.is_nominal.any() or not is_curve:
            return []
        turns = np.flatnonzero(np.diff(np.diff(values) > 0)) + 1
        spans = [np.arange(a, b + 1) for a, b in pairwise([0, *turns, len(values) - 1])]
        return [span[values[span].argsort()] for span in spans] if 0 < len(turns) < 32 else []


class ConstrainedModel(RepairedModel):
    """A model whose draws satisfy ``constraints``.

    Columns are fixed one at a time, derived ones last, and any column that a constraint then
    determines is solved for. A draw with no solution within the data's ranges and the
    ``inequalities`` is replaced by the given row or, if nothing is given, by a row of ``data``.
    """

    def __init__(
        self,
        inner: BlockModel,
        constraints: Sequence[Constraint],
        data: FloatArray,
        inequalities: Sequence[RowCondition],
    ) -> None:
        self.inner_model, self.constraints, self.data = inner, constraints, data
        self._conditions: list[RowCondition] = [*constraints, *inequalities]
        self.dimension_count = inner.dimension_count + 1
        self.cells_per_draw = inner.cells_per_draw
        depth = np.zeros(data.shape[1])
        for constraint in constraints:
            depth[constraint.columns[-1]] = 1 + depth[constraint.columns[:-1]].max()
        columns = np.unique(np.concatenate([c.columns for c in constraints]))
        sds = np.nanstd(data[:, columns], axis=0)
        self._solve_order = columns[np.lexsort((sds, depth[columns]))]
        self._unique_values = {column: np.unique(data[:, column]) for column in columns}
        is_float32 = ~is_different(data, data.astype(np.float32)).any(axis=0)
        is_integer = ~is_different(data, data.round()).any(axis=0)
        ranges = np.nanmax(data, axis=0) - np.nanmin(data, axis=0)
        #: The distance within which a solved value is snapped to an observed value.
        self._tolerances = np.where(is_float32 & ~is_integer, 3e-7, 1e-12) * ranges

    def repair_draws(
        self, drawn: EncodedRows, rows: EncodedRows, kept: BoolArray, u: FloatArray
    ) -> EncodedRows:
        flat = drawn.astype(float, copy=False).reshape(-1, rows.shape[1])
        known, valid = kept.reshape(flat.shape).copy(), np.ones(len(flat), bool)
        for column in self._solve_order:
            while sum(self._propagate_constraint(c, flat, known, valid) for c in self.constraints):
                pass
            known[:, column] = True
        for condition in self._conditions:
            valid &= condition.is_satisfied(flat)
        donors = self.data[(u[:, -1] * len(self.data)).astype(int)]
        fallback = np.where(kept.any(axis=2, keepdims=True), rows[:, None], donors[:, None])
        return np.where(valid.reshape(len(rows), -1, 1), flat.reshape(drawn.shape), fallback)

    def _propagate_constraint(
        self, constraint: Constraint, rows: FloatArray, known: BoolArray, valid: BoolArray
    ) -> bool:
        """Solve, in place, the rows with exactly one unknown column. Return whether any had."""
        unknown = ~known[:, constraint.columns]
        unknown &= unknown.sum(axis=1, keepdims=True) == 1
        for index in np.flatnonzero(unknown.any(axis=0)).tolist():
            i, column = np.flatnonzero(unknown[:, index]), constraint.columns[index]
            solved, levels = constraint.solve_column(rows[i], index), self._unique_values[column]
            closest = levels[find_nearest_indices(levels, solved)]
            low, high = np.nanmin(levels), np.nanmax(levels)
            tolerance = self._tolerances[column]
            is_level = ~is_different(closest, solved) | (np.abs(closest - solved) <= tolerance)
            in_range = (low < solved) & (solved < high)
            if (levels == levels.round())[~np.isnan(levels)].all():
                in_range &= np.abs(solved - solved.round()) <= tolerance
                solved = solved.round()
            rows[i, column] = np.where(is_level | ~in_range, closest, solved) + 0.0
            known[i, column] = True
            valid[i] &= is_level | in_range
        return bool(unknown.any())


def find_nearest_indices(ordered: EncodedRows, values: EncodedRows) -> IndexArray:
    """Return the index of the nearest element of ``ordered`` to each value. NaN sorts last."""
    right = ordered.searchsorted(values).clip(max=len(ordered) - 1)
    left = (right - 1).clip(0)
    above_max = np.isnan(ordered[right]) & ~np.isnan(values)
    return np.where(above_max | (values - ordered[left] < ordered[right] - values), left, right)
