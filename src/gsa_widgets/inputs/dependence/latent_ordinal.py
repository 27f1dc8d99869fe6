"""A latent Gaussian model of columns with heavy ties: counts, ratings, genotypes, mostly zeros.

Discretizing a Gaussian attenuates its correlations. Within each component, such a column is
a step function of a latent normal variable, as in polychoric correlation (Olsson, 1979). The latent
correlation r solves cov(f, g) = sum_m a_m b_m r^m (Mehler's formula), with a and b the Hermite
coefficients of f and g. Conditional draws regress the latent variables on the given scores.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from ..._types import FloatArray, IndexArray
from .gaussians import GaussianMixture

_HERMITE_TERMS = 32
_MAX_ABS_EDGE = 50.0
_GIBBS_SWEEPS = 10
_MIN_GUIDED_SEARCH_SIZE, _GUIDE_RANGE = 256, 4


class ThresholdTable:
    """Several sorted lists of edges, shifted and concatenated so that one search covers all."""

    def __init__(self, lists: Sequence[FloatArray]) -> None:
        # Every edge must be well within _MAX_ABS_EDGE of 0.
        self.edges = np.concatenate([e + 2 * _MAX_ABS_EDGE * i for i, e in enumerate(lists)])
        self.offsets = np.cumsum([0, *map(len, lists)])

    def find_bins(self, z: FloatArray, index: IndexArray) -> IndexArray:
        """Count the edges of list ``index`` that lie below ``z``."""
        shifted = z.clip(1 - _MAX_ABS_EDGE, _MAX_ABS_EDGE - 1) + 2 * _MAX_ABS_EDGE * index
        if len(self.offsets) > 2 or min(len(self.edges), z.size) < _MIN_GUIDED_SEARCH_SIZE:
            return self.edges.searchsorted(shifted) - self.offsets[index]
        # A guide table (Chen and Asau, 1974) leaves few values for a binary search.
        bins, padded = (
            self._guide_table[self._assign_buckets(shifted)],
            np.append(self.edges, np.inf),
        )
        bins += padded[bins] < shifted
        is_unresolved = padded[bins] < shifted
        bins[is_unresolved] = self.edges.searchsorted(shifted[is_unresolved])
        return bins

    def _assign_buckets(self, z: FloatArray) -> IndexArray:
        return ((z.clip(-_GUIDE_RANGE, _GUIDE_RANGE) + _GUIDE_RANGE) * len(self.edges)).astype(int)

    @cached_property
    def _guide_table(self) -> IndexArray:
        """The number of edges before each bucket."""
        buckets = np.arange(2 * _GUIDE_RANGE * len(self.edges) + 1)
        return self._assign_buckets(self.edges).searchsorted(buckets)

    def get_bounds(self, index: int) -> FloatArray:
        """Return the edges of list ``index``, between minus and plus infinity."""
        edges = self.edges[self.offsets[index] : self.offsets[index + 1]]
        return np.concatenate([[-np.inf], edges - 2 * _MAX_ABS_EDGE * index, [np.inf]])


@dataclass(frozen=True, eq=False)
class LatentOrdinalMixture(GaussianMixture):
    """A mixture whose ``ordinal_columns`` are drawn as latent standard normal variables.

    In component k, ``thresholds[k]`` maps those to indices into ``level_scores``, which
    concatenates the scores of all their levels.
    """

    ordinal_columns: IndexArray
    latent_factors: FloatArray
    cross_covariances: FloatArray
    thresholds: Sequence[ThresholdTable]
    level_scores: FloatArray

    def draw_unconditional(
        self, k: int, normals: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        prior, index = normals @ self.latent_factors[k].T, np.arange(len(self.ordinal_columns))
        latent = prior[:, self.ordinal_columns]
        prior += self.means[k]
        observed, table = prior.copy(), self.thresholds[k]
        prior[:, self.ordinal_columns] = latent
        levels = table.find_bins(latent, index) + table.offsets[:-1] + index
        observed[:, self.ordinal_columns] = self.level_scores[levels]
        return prior, observed, self.cross_covariances[k]

    def condition_on_single_score(
        self, k: int, prior: FloatArray, columns: IndexArray, scores: FloatArray
    ) -> FloatArray:
        # Given one level, the latent variable is a truncated normal, which is drawn exactly.
        targets, table = scores.copy(), self.thresholds[k]
        for index in np.flatnonzero(np.isin(self.ordinal_columns, columns)).tolist():
            j, cdf = self.ordinal_columns[index], ndtr(table.get_bounds(index))
            levels = self.level_scores[table.offsets[index] + index :][: len(cdf) - 1]
            codes = ((levels[1:] + levels[:-1]) / 2).searchsorted(scores[columns == j])
            ranks = cdf[codes] + (cdf[codes + 1] - cdf[codes]) * ndtr(prior[columns == j, j])
            targets[columns == j] = ndtri(ranks.clip(1e-9, 1 - 1e-9))
        latent = self.latent_factors[k] @ self.latent_factors[k].T
        residuals = targets - prior[np.arange(len(prior)), columns]
        return (residuals / latent[columns, columns])[:, None] * latent[columns]


def fit_latent_ordinal(
    fitted: GaussianMixture, steps: Mapping[int, tuple[FloatArray, FloatArray]]
) -> LatentOrdinalMixture:
    """Convert ``fitted``, given ``steps[j] = (level scores, edges in each component)``."""
    ordinal, (count, s) = np.array(list(steps)), fitted.means.shape
    variances = np.diagonal(fitted.covariances, axis1=1, axis2=2)
    series, actual = np.zeros((_HERMITE_TERMS, count, s)), variances.copy()
    series[0] = np.sqrt(variances)
    for j, (scores, edges) in steps.items():
        series[..., j], actual[:, j] = _compute_hermite_series(scores, edges)
    products = series[..., None] * series[..., None, :]

    # Shrinkage towards other components can give more variance than the step functions have.
    shrink = np.sqrt(np.minimum(actual / variances, 1))
    target = fitted.covariances * np.sqrt(shrink[..., None] * shrink[:, None])
    correlation, step = np.zeros(target.shape), 0.5
    for _ in range(12):  # Bisection.
        too_low = _compute_mehler_covariance(products, correlation) < target
        correlation += np.where(too_low, step, -step)
        step /= 2
    sds = series[0].copy()
    sds[:, ordinal] = 1
    continuous = np.setdiff1d(np.arange(s), ordinal)
    pearson = fitted.covariances / np.sqrt(variances[..., None] * variances[:, None])
    correlation[:, continuous[:, None], continuous] = pearson[:, continuous[:, None], continuous]
    correlation = _make_positive_definite(correlation, continuous, ordinal)

    covariances = _compute_mehler_covariance(products, correlation)
    covariances[:, np.arange(s), np.arange(s)] = np.maximum(variances, actual)
    return LatentOrdinalMixture(
        fitted.weights,
        fitted.means,
        covariances,
        ordinal,
        np.linalg.cholesky(correlation) * sds[..., None],
        correlation * series[0][..., None] * sds[:, None],
        [ThresholdTable([e[k] for _, e in steps.values()]) for k in range(count)],
        np.concatenate([scores for scores, _ in steps.values()]),
    )


def sample_latent_scores(
    scores: FloatArray, imputed: FloatArray, ordinal: IndexArray, rng: np.random.Generator
) -> FloatArray:
    """Replace the ``ordinal`` scores of ``imputed`` by Gibbs samples of one latent Gaussian.

    On tied scores a mixture always has a higher likelihood than one Gaussian, since it collapses
    onto the ties. On latent scores it does only if the dependence is not Gaussian.
    """
    steps, bounds = {}, {}
    for j in ordinal.tolist():
        present = ~np.isnan(scores[:, j])
        levels, counts = np.unique(scores[present, j], return_counts=True)
        edges = ndtri(np.concatenate([[0], counts.cumsum()]) / counts.sum())
        codes = levels.searchsorted(np.nan_to_num(scores[:, j])).clip(max=len(levels) - 1)
        steps[j] = levels, edges[None, 1:-1]
        bounds[j] = np.where(present, edges[[codes, codes + 1]], [[-np.inf], [np.inf]])
    s = imputed.shape[1]
    covariance = np.cov(imputed.T, ddof=0).reshape(s, s) + 1e-5 * np.eye(s)
    single = fit_latent_ordinal(GaussianMixture.from_covariance(covariance), steps)
    factor, z = single.latent_factors[0], imputed.T.copy()
    precision = np.linalg.inv(factor @ factor.T)
    for j in [*bounds] * _GIBBS_SWEEPS:
        mean, sd = z[j] - precision[j] @ z / precision[j, j], precision[j, j] ** -0.5
        low, high = ndtr((bounds[j] - mean) / sd)
        ranks = (low + (high - low) * rng.random(len(low))).clip(1e-9, 1 - 1e-9)
        z[j] = (mean + sd * ndtri(ranks)).clip(*bounds[j])
    return z.T


def _compute_hermite_series(scores: FloatArray, edges: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return a step function's orthonormal Hermite coefficients, and its variance."""
    jumps = np.diff(scores) * np.exp(-0.5 * edges**2) / np.sqrt(2 * np.pi)
    previous, current, series = np.zeros(edges.shape), np.ones(edges.shape), []
    for m in range(1, _HERMITE_TERMS + 1):
        series.append((jumps * current).sum(axis=1) / np.sqrt(m))
        previous, current = current, (edges * current - np.sqrt(m - 1) * previous) / np.sqrt(m)
    masses = np.diff(ndtr(edges), prepend=0, append=1)
    return np.array(series), (masses @ scores**2 - (masses @ scores) ** 2).clip(1e-12)


def _compute_mehler_covariance(products: FloatArray, correlation: FloatArray) -> FloatArray:
    """Evaluate Mehler's series in ``correlation`` by Horner's rule."""
    total = np.zeros(correlation.shape)
    for product in products[::-1]:
        total += product
        total *= correlation
    return total


def _make_positive_definite(
    correlation: FloatArray, continuous: IndexArray, ordinal: IndexArray
) -> FloatArray:
    """Clip the eigenvalues of the ``ordinal`` Schur complement; keep the ``continuous`` block."""
    correlation, inner = correlation.copy(), (slice(None), ordinal[:, None], ordinal)
    correlation[:, ordinal, ordinal] = 1
    between = correlation[:, continuous[:, None], ordinal]
    slopes = np.linalg.solve(correlation[:, continuous[:, None], continuous], between)
    explained = between.swapaxes(1, 2) @ slopes
    values, vectors = np.linalg.eigh(correlation[inner] - explained)
    correlation[inner] = explained + (vectors * values.clip(2e-3)[:, None]) @ vectors.swapaxes(1, 2)
    sds = np.sqrt(np.diagonal(correlation, axis1=1, axis2=2))
    return correlation / (sds[..., None] * sds[:, None])
