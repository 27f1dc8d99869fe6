"""Independence tests for pairs and triples of columns, with a Bonferroni correction.

Pairs get Spearman's plain and partial correlation, G-tests of binned ranks with Williams's (1976)
correction, and an F test by level. Triples get a test of the third mixed moment of their ranks.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import betainc, chdtrc, xlogy

from ..._types import BoolArray, FloatArray, IndexArray
from .association import sum_by_level
from .repeats import RepeatedUnits

#: The target probability that any test rejects on independent data.
FAMILYWISE_ERROR_RATE = 0.02
_MAX_TRIPLE_TEST_COLUMNS = 40
_MAX_FINE_TABLE_COLUMNS = 128
_MAX_BINS = 10
_MIN_RESIDUAL_DOF = 50


class IndependenceTests:
    """The tests of all pairs of columns, and the ``triples`` with significant joint dependence.

    ``p_values[i, j]`` is corrected for the several tests of that pair, but not for other pairs.
    Each statistic is divided by its design effect: the factor by which ``units`` inflate it.
    """

    def __init__(
        self, data: FloatArray, nominal: BoolArray, units: Sequence[RepeatedUnits] = ()
    ) -> None:
        n, d = data.shape
        for unit in units:
            data = np.where(unit.mark_labels(data, nominal), 0, data)
        midranks, is_dispersed = _compute_midranks(data, nominal)
        self.ranks = np.nan_to_num(midranks - 0.5) * is_dispersed
        self.ranks /= np.maximum(np.linalg.norm(self.ranks, axis=0), 1e-12)
        self.correlation = self.ranks.T @ self.ranks
        centered = np.nan_to_num(midranks - 0.5)
        #: For each kind of unit: a row's other rows, and each column's intraclass correlation.
        self._clustering = [
            (unit.repeat_count - 1, unit.compute_intraclass_correlations(centered))
            for unit in units
        ]
        self.design_effects = self._compute_design_effects()
        effect, effective_n = self.correlation**2, n / self.design_effects
        tests = [chdtrc(1, effect * (effective_n - 1).clip(0))]
        if n > 2 * d > 4:
            precision = np.linalg.inv(self.correlation + 1e-6 * np.eye(d))
            partial = precision**2 / np.outer(np.diag(precision), np.diag(precision))
            tests.append(chdtrc(1, partial * (effective_n - d).clip(0)))
        fine_bins = int(min(np.sqrt(n / 8), _MAX_BINS)) if d <= _MAX_FINE_TABLE_COLUMNS else 0
        for bins in (3, fine_bins) if fine_bins > 3 else (3,):
            p, information = _run_g_tests(midranks, bins, self.design_effects)
            tests.append(p)
            effect = np.maximum(effect, -np.expm1(-2 * information))
        for j, p, explained in _run_f_tests(data, nominal, self.ranks, units):
            tests[-1][j] = tests[-1][:, j] = np.minimum(2 * np.minimum(tests[-1][j], p), 1)
            effect[j] = effect[:, j] = np.maximum(effect[j], explained)
        self.effect_size = effect
        self.p_values = np.minimum.reduce(tests) * len(tests)
        np.fill_diagonal(self.p_values, 1)
        self.triples = self._find_dependent_triples(centered.astype(np.float32))

    def _compute_design_effects(self, third: int | None = None) -> FloatArray:
        """Return the design effect of the product of each pair, and of the column ``third``."""
        effects = np.ones_like(self.correlation)
        for other_count, correlations in self._clustering:
            scale = other_count * (1 if third is None else correlations[third])
            effects = np.maximum(effects, 1 + scale * np.outer(correlations, correlations))
        return effects

    def _find_dependent_triples(self, centered: FloatArray) -> IndexArray:
        """Find the triples in which one column changes the correlation of the other two."""
        d = centered.shape[1]
        if not 3 <= d <= _MAX_TRIPLE_TEST_COLUMNS:
            return np.empty((0, 3), int)
        triples = []
        for i in range(d - 2):
            later = centered[:, i + 1 :]
            products = later * centered[:, i, None]
            # Self-normalized, so that a few large terms cannot make it significant.
            statistic = (products.T @ later) ** 2 / ((products**2).T @ later**2 + 1e-9)
            statistic /= self._compute_design_effects(i)[i + 1 :, i + 1 :]
            p = chdtrc(1, np.triu(statistic, 1)) * d * (d - 1) * (d - 2) / 6
            triples += [(i, j, k) for j, k in np.argwhere(p < FAMILYWISE_ERROR_RATE / 4) + i + 1]
        return np.array(triples, int).reshape(-1, 3)


def _compute_midranks(data: FloatArray, nominal: BoolArray) -> tuple[FloatArray, BoolArray]:
    """Return mid-ranks in (0, 1), and the mask of columns dispersed enough to correlate."""
    midranks, is_dispersed = np.full(data.shape, np.nan), np.zeros(data.shape[1], bool)
    for j, column in enumerate(data.T):
        present = ~np.isnan(column)
        _, codes, counts = np.unique(column[present], return_inverse=True, return_counts=True)
        order = np.argsort(-counts, kind="stable") if nominal[j] else np.arange(len(counts))
        level_ranks = np.empty(len(counts))
        level_ranks[order] = (counts[order].cumsum() - counts[order] / 2) / counts.sum()
        midranks[present, j] = level_ranks[codes]
        is_dispersed[j] = counts.sum() - counts.max(initial=0) >= 0.15 * len(data)
    return midranks, is_dispersed


def _run_g_tests(
    midranks: FloatArray, bins: int, design_effects: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the p-value of the G-test and the mutual information of every pair."""
    n, d = midranks.shape
    cells = np.nan_to_num(midranks * bins, nan=bins).astype(int) + np.arange(d) * (bins + 1)
    used, codes, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    indicators = np.zeros((n, len(used)), np.float32)
    np.put_along_axis(indicators, codes.reshape(n, d), 1, axis=1)
    starts = np.flatnonzero(np.diff(used // (bins + 1), prepend=-1))
    terms = xlogy(np.arange(n + 1), np.arange(n + 1))
    joint = terms[(indicators.T @ indicators).astype(int)]
    joint = np.add.reduceat(np.add.reduceat(joint, starts, axis=0), starts, axis=1)
    marginal = np.add.reduceat(terms[sizes], starts)
    g = 2 * (joint - marginal - marginal[:, None] + terms[n]).clip(0)
    levels, inverse_sum = np.diff(starts, append=len(used)), np.add.reduceat(n / sizes, starts) - 1
    dof = np.maximum(np.outer(levels - 1, levels - 1), 1)
    effective_n = n / design_effects
    g /= design_effects * (1 + np.outer(inverse_sum, inverse_sum) / (6 * effective_n * dof))
    return chdtrc(dof, g), (g - dof).clip(0) / (2 * effective_n)


def _run_f_tests(
    data: FloatArray, nominal: BoolArray, all_ranks: FloatArray, units: Sequence[RepeatedUnits]
) -> Iterator[tuple[int, FloatArray, FloatArray]]:
    """Run one-way ANOVAs of all ranks by each nominal column with over ``_MAX_BINS`` levels.

    Yield the column, the p-values, and the fractions of variance that its levels explain.
    """
    untested = nominal.copy()
    for unit in (*units, None):
        rows, ranks, columns = data, all_ranks, np.flatnonzero(untested)
        if unit is not None:  # A unit-level column is tested on one row per unit.
            rows, ranks = data[unit.first_rows], all_ranks[unit.first_rows]
            ranks = ranks - ranks.mean(axis=0)
            ranks /= np.maximum(np.linalg.norm(ranks, axis=0), 1e-12)
            columns = columns[unit.is_unit_level[columns]]
        if not len(columns):
            continue
        n, untested[columns] = len(rows), False
        # Heavy ties raise the kurtosis, which reduces the effective degrees of freedom.
        dof_scale = 2 / np.maximum(n * (ranks**4).sum(axis=0) - 1, 2)
        for j in columns.tolist():
            _, codes, counts = np.unique(rows[:, j], return_inverse=True, return_counts=True)
            between, within = len(counts) - 1, n - len(counts)
            if between >= _MAX_BINS and within >= _MIN_RESIDUAL_DOF:
                eta2 = (sum_by_level(codes, ranks) ** 2 / counts[:, None]).sum(axis=0).clip(max=1)
                p = betainc(dof_scale * within / 2, dof_scale * between / 2, 1 - eta2)
                yield j, p, 1 - (1 - eta2) * (n - 1) / within
