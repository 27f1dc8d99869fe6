"""A polynomial chaos basis: products of univariate functions, orthonormal for independent inputs.

The squared coefficients of an expansion sum to its partial variances (Sudret, 2008).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, permutations
from math import comb
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._types import BoolArray, FloatArray, IndexArray
from ...inputs.grouping import Grouping
from ...inputs.space import InputSpace
from .pce_univariate import UnivariateBasis, build_univariate_basis

#: The degrees of a product's factors, most useful first.
_DEGREE_PATTERNS: tuple[tuple[int, ...], ...] = (
    (1,), (2,), (3,), (4,), (1, 1), (5,), (6,), (7,), (8,), (9,), (10,), (11,), (12,), (1, 2),
    (2, 2), (1, 1, 1), (13,), (14,), (15,), (16,), (1, 3), (2, 3), (1, 4), (2, 4), (1, 1, 2),
    (3, 3), (1, 2, 2), (2, 2, 2), (3, 4), (4, 4), (1, 5), (1, 6), (2, 5), (2, 6), (1, 1, 3),
    (1, 2, 3), (1, 1, 4), (3, 5), (4, 5), (5, 5), (3, 6), (4, 6), (5, 6), (6, 6),
)  # fmt: skip
_MAX_FACTORS = 3
_RESOLVED_FUNCTION_COUNT = 8
_MIN_EXPECTED_OCCURRENCES = 3


class PickFreezeValues(NamedTuple):
    """``f(A)``, ``f(B)`` and each ``f(AB_g) - f(A)``, with base samples along the last axis."""

    a: FloatArray
    b: FloatArray
    differences: FloatArray

    def slice_samples(self, samples: slice) -> PickFreezeValues:
        return PickFreezeValues(*(part[..., samples] for part in self))

    def subtract_constant(self, constant: FloatArray) -> PickFreezeValues:
        return PickFreezeValues(self.a - constant, self.b - constant, self.differences)

    def compute_block_means(self) -> FloatArray:
        """Return each block's weighted mean. B weighs most, as the other rows are correlated."""
        a, b, differences = self
        return 0.6 * (a + differences.sum(axis=0) / (len(differences) + 1)) + 0.4 * b

    def compute_mean_squares(self) -> FloatArray:
        """Return each block's mean square, with the same weights."""
        a, b, differences = self
        excess = 2 * a * differences.sum(axis=0)
        excess += np.einsum("g...,g...->...", differences, differences)
        return 0.6 * (a**2 + excess / (len(differences) + 1)) + 0.4 * b**2


@dataclass(frozen=True, eq=False)
class PCEBasis:
    """Terms that are products of up to three univariate functions, sorted by their factor count.

    ``columns`` and ``degrees``, with shape ``(terms, 3)``, give the factors. Degree 0 is no factor,
    and term 0 is the constant. Terms of one degree pattern share a value of ``pattern_indices``.
    """

    univariate: UnivariateBasis
    grouping: Grouping
    columns: IndexArray
    degrees: IndexArray
    pattern_indices: IndexArray

    @classmethod
    def from_space(cls, space: InputSpace, grouping: Grouping, max_terms: int) -> PCEBasis:
        """Select the most useful products, so that at most ``max_terms`` involve any one group."""
        univariate, labels = space.compute_once(build_univariate_basis), grouping.labels
        max_degrees = np.where(grouping.sizes[labels] <= max_terms, univariate.function_counts, 0)
        varying = np.flatnonzero(max_degrees)
        constant = np.zeros((1, _MAX_FACTORS), np.intp)
        selected: list[tuple[int, IndexArray, IndexArray]] = [(0, constant, constant)]
        term_counts = np.zeros(len(grouping), np.intp)
        subsets_by_size: dict[int, tuple[IndexArray, IndexArray, IndexArray]] = {}
        for pattern in _DEGREE_PATTERNS:
            size, orders = len(pattern), np.array(sorted(set(permutations(pattern))))
            if not 0 < comb(len(varying), size) <= max_terms * len(grouping):
                continue
            padding = np.minimum(np.arange(_MAX_FACTORS), size - 1)
            if size not in subsets_by_size:
                subsets = np.array(list(combinations(varying, size)))
                occurrences = np.nonzero(_mark_first_occurrences(labels[subsets]))
                subsets_by_size[size] = subsets, occurrences[0], labels[subsets[occurrences]]
            subsets, subset_indices, groups = subsets_by_size[size]
            exists = (orders <= max_degrees[subsets][:, None]).all(axis=2)
            added = np.bincount(groups, exists.sum(axis=1)[subset_indices], len(grouping))
            if (term_counts + added).max() <= max_terms and exists.any():
                term_counts, (subset, order) = term_counts + added, np.nonzero(exists)
                degrees = orders[order][:, padding] * (np.arange(_MAX_FACTORS) < size)
                selected.append((size, subsets[subset][:, padding], degrees))
        _, all_columns, all_degrees = zip(*sorted(selected, key=lambda item: item[0]), strict=True)
        patterns = np.repeat(np.arange(len(selected)), list(map(len, all_columns)))
        return cls(univariate, grouping, np.vstack(all_columns), np.vstack(all_degrees), patterns)

    def __len__(self) -> int:
        return len(self.columns)

    @cached_property
    def factor_groups(self) -> IndexArray:
        """The group of each factor. An absent factor repeats the previous one."""
        return self.grouping.labels[self.columns]

    @cached_property
    def incidence_matrix(self) -> sparse.csr_array:
        """1 where a group, in the rows, has a factor in a term, in the columns."""
        is_first = _mark_first_occurrences(self.factor_groups)
        terms, factors = np.nonzero(is_first & (self.degrees > 0))
        entries = np.ones(len(terms)), (self.factor_groups[terms, factors], terms)
        return sparse.csr_array(entries, shape=(len(self.grouping), len(self)))

    @cached_property
    def interaction_order(self) -> FloatArray:
        """The number of groups in each term."""
        return self.incidence_matrix.sum(axis=0)

    @cached_property
    def group_terms(self) -> IndexArray:
        """Each group's terms, padded with term 0 to equal length."""
        sizes = np.diff(self.incidence_matrix.indptr)
        terms = np.zeros((len(sizes), sizes.max()), np.intp)
        terms[np.arange(sizes.max()) < sizes[:, None]] = self.incidence_matrix.indices
        return terms

    @cached_property
    def is_resolved(self) -> BoolArray:
        """Whether a group's first-order terms can represent nearly any main effect."""
        available = self.grouping.sum_by_group(self.univariate.function_counts)
        used = self.incidence_matrix @ (self.interaction_order == 1)
        return (self.grouping.sizes == 1) & (used >= available.clip(max=_RESOLVED_FUNCTION_COUNT))

    def sum_by_group(self, sums: FloatArray, first_order_only: bool = False) -> FloatArray:
        """Sum the terms that involve each group, along the second of three axes."""
        matrix = self._first_order_incidence if first_order_only else self.incidence_matrix
        return np.stack([matrix @ batch for batch in sums])

    @cached_property
    def _first_order_incidence(self) -> sparse.csr_array:
        matrix = sparse.csr_array(self.incidence_matrix * (self.interaction_order == 1))
        matrix.eliminate_zeros()
        return matrix

    def sum_by_pair(self, sums: FloatArray, groups: slice) -> FloatArray:
        """Sum the terms that involve exactly one of ``groups`` and one later group."""
        count = len(self.grouping)
        terms = np.flatnonzero(self.interaction_order == 2)
        first, second = self.factor_groups[terms].min(axis=1), self.factor_groups[terms].max(axis=1)
        start, stop, _ = groups.indices(count)
        mask = (start <= first) & (first < stop)
        entries = np.ones(mask.sum()), (((first - start) * count + second)[mask], terms[mask])
        matrix = sparse.csr_array(entries, shape=((stop - start) * count, len(self)))
        return np.stack([(matrix @ batch).reshape(stop - start, count, -1) for batch in sums])

    def select_terms(self, mask: BoolArray) -> PCEBasis:
        """Return the basis of the terms in ``mask``, which must include term 0."""
        patterns = np.unique(self.pattern_indices[mask], return_inverse=True)[1]
        columns, degrees = self.columns[mask], self.degrees[mask]
        return PCEBasis(self.univariate, self.grouping, columns, degrees, patterns)

    def drop_rare_terms(self, sample_count: int) -> PCEBasis:
        """Drop the functions that depend on a level too rare for ``sample_count`` samples."""
        counts, table = self.univariate.function_counts, self.univariate.lookup_table
        discrete = np.flatnonzero(counts < _RESOLVED_FUNCTION_COUNT)
        probabilities = np.diff(self.univariate.cell_edges[discrete], axis=1)
        # The fourth moment is about the inverse probability of the levels that carry a function.
        fourth_moments = np.einsum("jc,jcd->jd", probabilities, (table[discrete, :, 1:] ** 2) ** 2)
        is_rare = np.zeros((len(counts), table.shape[2] + 1), bool)
        is_rare[discrete, 2:] = fourth_moments > sample_count / _MIN_EXPECTED_OCCURRENCES
        is_kept = is_rare[self.columns, self.degrees].sum(axis=1) == 0
        return self if is_kept.all() else self.select_terms(is_kept)

    def evaluate_pick_freeze(self, a: FloatArray, b: FloatArray) -> PickFreezeValues:
        """Evaluate the terms. The differences are those of `group_terms`, with a points axis."""
        d, _, max_degree = self.univariate.lookup_table.shape
        factors = np.empty((2, d, max_degree + 1, len(a)))
        factors[:, :, 0] = 1
        for side, u in enumerate((a, b)):
            factors[side, :, 1:] = self.univariate.evaluate_functions(u).swapaxes(1, 2)
        terms_a, terms_b = map(self._multiply_factors, factors.reshape(2, -1, len(a)))
        if len(self._factor_starts) == 1:
            differences = (terms_b - terms_a).take(self.group_terms, axis=0)
            return PickFreezeValues(terms_a, terms_b, differences)
        factors, swapped_rows = factors.reshape(-1, len(a)), self._swapped_factor_rows
        differences = factors.take(swapped_rows[0], axis=0)
        for rows, start in zip(swapped_rows[1:], self._group_factor_starts[1:], strict=True):
            differences[:, start:] *= factors.take(rows[:, start:], axis=0)
        differences -= terms_a.take(self.group_terms, axis=0)
        return PickFreezeValues(terms_a, terms_b, differences)

    @cached_property
    def _factor_rows(self) -> IndexArray:
        """Each factor's row among all inputs' degrees, with shape ``(factors, terms)``."""
        rows = self.columns * (self.univariate.lookup_table.shape[2] + 1) + self.degrees
        return np.ascontiguousarray(rows.T[: len(self._factor_starts)])

    @cached_property
    def _swapped_factor_rows(self) -> IndexArray:
        """The same for `group_terms`, whose factors in their own group come from B."""
        d, _, max_degree = self.univariate.lookup_table.shape
        groups = self.factor_groups.T[: len(self._factor_starts), self.group_terms]
        is_swapped = groups == np.arange(len(self.grouping))[:, None]
        return self._factor_rows[:, self.group_terms] + is_swapped * d * (max_degree + 1)

    @cached_property
    def _factor_starts(self) -> IndexArray:
        """The first term that has a first, a second and a third factor."""
        has_factor = self.degrees > 0
        return has_factor.argmax(axis=0)[has_factor.any(axis=0)]

    @cached_property
    def _group_factor_starts(self) -> IndexArray:
        return (self.group_terms >= self._factor_starts[:, None, None]).any(axis=1).argmax(axis=1)

    def _multiply_factors(self, factors: FloatArray) -> FloatArray:
        terms = factors.take(self._factor_rows[0], axis=0)
        for rows, start in zip(self._factor_rows[1:], self._factor_starts[1:], strict=True):
            terms[start:] *= factors.take(rows[start:], axis=0)
        return terms


def _mark_first_occurrences(groups: IndexArray) -> BoolArray:
    """Mark the entries that differ from all earlier entries of their row."""
    is_first = np.ones(groups.shape, bool)
    for j in range(1, groups.shape[1]):
        is_first[:, j] = (groups[:, :j] != groups[:, j, None]).all(axis=1)
    return is_first
