"""Fitting of a mixture by expectation-maximization (Dempster, Laird and Rubin, 1977).

p(z, c) = sum_k w_k N(z; m_k, S_k) prod_j p_kj(c_j), for normal scores z and categorical states c.
The number of components maximizes the held-out likelihood.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

from ..._types import FloatArray, IndexArray
from .gaussians import GaussianMixture
from .latent_ordinal import sample_latent_scores

_COMPONENT_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_MAX_SEARCH_ROWS = 3000
_MIN_ROWS_PER_COMPONENT = 15
#: The maximum of rows * components * scores^2, the cost of one EM step.
_MAX_STEP_OPERATIONS = 1.2e8
#: The pseudo-count that shrinks a component's level probabilities towards the marginals.
_CATEGORICAL_PRIOR_ROWS = 0.1
#: The pseudo-count, plus one per score, that shrinks a covariance towards the pooled one.
_COVARIANCE_PRIOR_ROWS = 15
#: Components are split if a state explains more than this fraction of a score's variance.
_MIN_SPLIT_VARIANCE = 0.002
_MIN_SPLIT_ROWS, _UNPENALIZED_LEVELS = 3, 10


@dataclass(frozen=True, eq=False)
class MixtureSample:
    """Rows as normal scores and levels of categorical states.

    ``levels`` numbers the levels of all states consecutively, and ``level_frequencies`` holds their
    marginal probabilities. ``variance_floor`` is added to each score's variance in each component.
    Rows with equal ``unit_ids`` repeat one draw or subject, and so are held out together.
    """

    scores: FloatArray
    levels: IndexArray
    level_frequencies: FloatArray
    variance_floor: FloatArray
    unit_ids: IndexArray

    def __len__(self) -> int:
        return len(self.scores)

    def select_rows(self, rows: IndexArray | slice) -> MixtureSample:
        return replace(
            self, scores=self.scores[rows], levels=self.levels[rows], unit_ids=self.unit_ids[rows]
        )

    @cached_property
    def indicators(self) -> sparse.csr_array:
        """The one-hot encoding of ``levels``."""
        starts = np.arange(len(self) + 1) * self.levels.shape[1]
        cells = np.ones(self.levels.size), self.levels.ravel(), starts
        return sparse.csr_array(cells, shape=(len(self), len(self.level_frequencies)))

    @cached_property
    def transposed_indicators(self) -> sparse.csc_array:
        return self.indicators.T


@dataclass(frozen=True, eq=False)
class MixtureFit:
    """A mixture, with ``probabilities[k, level]`` the probability of a level in component k."""

    gaussians: GaussianMixture
    probabilities: FloatArray

    def compute_state_log_probs(self, sample: MixtureSample) -> FloatArray:
        """Return the log probability of each row's states in each component, shape ``(n, K)``."""
        return sample.indicators @ np.log(self.probabilities.T)

    def run_e_step(self, sample: MixtureSample) -> tuple[FloatArray, FloatArray]:
        """Return each row's log likelihood and its posterior membership, shape ``(K, n)``."""
        logs = self.gaussians.compute_log_density(sample.scores).T
        logs += self.compute_state_log_probs(sample).T + np.log(self.gaussians.weights)[:, None]
        max_logs = logs.max(axis=0)
        membership = np.exp(np.maximum(logs - max_logs, -60))
        total = membership.sum(axis=0)
        return max_logs + np.log(total), membership / total


def fit_mixture(sample: MixtureSample, ordinal: IndexArray) -> tuple[MixtureFit, FloatArray]:
    """Return the mixture with the best held-out likelihood, and the rows' membership.

    The rows must be in random order. ``ordinal`` lists the scores with heavy ties.
    """
    rng = np.random.default_rng(0)
    head = sample.select_rows(slice(_MAX_SEARCH_ROWS))
    imputed = latent = _impute_scores(head, _fit_pairwise_gaussian(sample), rng)
    if len(ordinal):
        scores = sample_latent_scores(head.scores, imputed.scores, ordinal, rng)
        latent = replace(imputed, scores=scores)
    fit = _run_m_step(imputed, _select_mixture(latent, rng).run_e_step(latent)[1])
    for _ in range(3 if np.isnan(head.scores).any() else 0):
        fit = _run_em(fit, _impute_scores(head, fit, rng), 5)
    imputed = _impute_scores(sample, fit, rng)
    membership = _split_by_states(imputed, _run_em(fit, imputed, 30).run_e_step(imputed)[1])
    return _run_m_step(imputed, membership), membership


def _split_by_states(sample: MixtureSample, membership: FloatArray) -> FloatArray:
    """Split the components by a state's levels while that state explains a score's residuals.

    Within a component, states are independent of scores. A moderate association, such as a
    correlation of 0.3 between a flag and a number, forms no clusters, so EM does not find it.
    """
    (n, s), state_count = sample.scores.shape, sample.levels.shape[1]
    level_counts = sample.level_frequencies[:, None] * n
    state_by_level = np.zeros(len(level_counts), int)
    state_by_level[sample.levels] = np.arange(state_count)
    dof, significant = np.bincount(state_by_level)[:, None] - 1, np.zeros((state_count, s), bool)
    # A state that is constant within units has the evidence of one row per unit.
    first_rows = np.unique(sample.unit_ids, return_index=True)[1]
    is_unit_level = (sample.levels == sample.levels[first_rows[sample.unit_ids]]).all(axis=0)
    design_effects = np.where(is_unit_level, n / len(first_rows), 1)[:, None]
    while s and state_count:
        means = membership @ sample.scores / membership.sum(axis=1, keepdims=True)
        residuals = sample.scores - membership.T @ means
        sums, noise = sample.transposed_indicators @ residuals, residuals.var(axis=0) + 1e-9
        noise = noise * design_effects
        between = np.zeros((state_count, s))
        np.add.at(between, state_by_level, sums**2 / level_counts)
        significant |= chdtrc(dof, between / noise) * between.size < 0.05
        # With many levels, much of the between-level variance is due to chance.
        penalty = (dof - _UNPENALIZED_LEVELS).clip(0) * noise
        gain = np.where(significant, between - penalty, 0) / n
        state, j = np.unravel_index(gain.argmax(), gain.shape)
        high = membership * (sums[sample.levels[:, state], j] > 0)
        splits = np.minimum(high.sum(axis=1), (membership - high).sum(axis=1)) >= _MIN_SPLIT_ROWS
        within_budget = _is_within_budget(sample, len(membership) + splits.sum())
        if gain[state, j] < _MIN_SPLIT_VARIANCE or not splits.any() or not within_budget:
            break
        membership = np.vstack([membership - high * splits[:, None], high[splits]])
    return membership


def _is_within_budget(sample: MixtureSample, component_count: int) -> bool:
    n, s = min(len(sample), _MAX_SEARCH_ROWS), sample.scores.shape[1]
    max_count = min(_COMPONENT_COUNTS[-1], n / _MIN_ROWS_PER_COMPONENT)
    return component_count <= max_count and n * component_count * s * s <= _MAX_STEP_OPERATIONS


def _select_mixture(sample: MixtureSample, rng: np.random.Generator) -> MixtureFit:
    n, s = sample.scores.shape
    best = _run_m_step(sample, np.ones((1, n)))
    if s + sample.levels.shape[1] < 2:
        return best
    # One fold of a small sample gives a noisy likelihood, so two are used.
    held_out = [sample.unit_ids % 4 == fold for fold in range(2 if n * (s + 1) < 4000 else 1)]
    trains = [sample.select_rows(np.flatnonzero(~mask)) for mask in held_out]
    tests = [sample.select_rows(np.flatnonzero(mask)) for mask in held_out]
    best_logs, failures = None, 0
    for count in _COMPONENT_COUNTS:
        if count > 1 and not _is_within_budget(sample, count):
            break
        fits = [_run_em(_initialize_with_kmeans(train, count, rng), train, 30) for train in trains]
        logs = np.concatenate([f.run_e_step(test)[0] for f, test in zip(fits, tests, strict=True)])
        gain = np.ones(2) if best_logs is None else logs - best_logs
        # A single Gaussian is kept unless a mixture is better by two standard errors.
        margin = 2 * gain.std() / np.sqrt(len(gain)) if len(best.gaussians.weights) == 1 else 0
        if gain.mean() > margin:
            best, best_logs, failures = fits[0], logs, 0
        elif (failures := failures + 1) >= 2 and count >= 4:
            break
    return best


def _initialize_with_kmeans(
    sample: MixtureSample, count: int, rng: np.random.Generator
) -> MixtureFit:
    """Initialize ``count`` components by k-means++ (Arthur and Vassilvitskii, 2007)."""
    common = np.argsort(-sample.level_frequencies, kind="stable")[:64]
    points = np.hstack([sample.scores, 1.5 * sample.indicators[:, common].toarray()])
    seeds, nearest = [], np.full(len(points), 1e9)
    for _ in range(count):
        cumulative = (nearest + 1e-9).cumsum()
        seeds.append(points[cumulative.searchsorted(rng.random() * cumulative[-1])])
        nearest = np.minimum(nearest, ((points - seeds[-1]) ** 2).sum(axis=1))
    centers = np.array(seeds)
    for _ in range(5):
        labels = (points @ centers.T - (centers**2).sum(axis=1) / 2).argmax(axis=1)
        membership = (labels == np.unique(labels)[:, None]).astype(float)
        centers = membership @ points / membership.sum(axis=1, keepdims=True)
    return _run_m_step(sample, membership)


def _run_em(fit: MixtureFit, sample: MixtureSample, max_steps: int) -> MixtureFit:
    previous, tolerance = -np.inf, 3e-4 * (1 + len(sample.variance_floor))
    for _ in range(max_steps):
        logs, membership = fit.run_e_step(sample)
        fit = _run_m_step(sample, membership[membership.sum(axis=1) > 0.5])
        if len(fit.gaussians.weights) == 1 or abs(logs.mean() - previous) < tolerance:
            break
        previous = logs.mean()
    return fit


def _run_m_step(sample: MixtureSample, membership: FloatArray) -> MixtureFit:
    s, sizes = len(sample.variance_floor), membership.sum(axis=1)
    weights = sizes / sizes.sum()
    means = membership @ sample.scores / sizes[:, None]
    scores = np.ascontiguousarray(sample.scores.T)
    centered = (scores - means[:, :, None]) * np.sqrt(membership)[:, None]
    scatter = centered @ centered.swapaxes(1, 2)
    pooled, prior_rows = scatter.sum(axis=0) / sizes.sum(), _COVARIANCE_PRIOR_ROWS + s
    covariances = (scatter + prior_rows * pooled) / (sizes + prior_rows)[:, None, None]
    # This prior preserves both the levels' marginals and the weights.
    prior = _CATEGORICAL_PRIOR_ROWS * len(sizes) * np.outer(weights, sample.level_frequencies)
    counts = (sample.transposed_indicators @ membership.T).T + prior
    probabilities = counts / (sizes + _CATEGORICAL_PRIOR_ROWS * len(sizes) * weights)[:, None]
    covariances = covariances + np.diag(sample.variance_floor)
    return MixtureFit(GaussianMixture(weights, means, covariances), probabilities)


def _fit_pairwise_gaussian(sample: MixtureSample) -> MixtureFit:
    """Fit one Gaussian from the pairwise-complete rows."""
    present, z = (~np.isnan(sample.scores)).astype(float), np.nan_to_num(sample.scores)
    squares = (z * z).T @ present + 1e-9
    values, vectors = np.linalg.eigh(z.T @ z / np.sqrt(squares * squares.T))
    min_eigenvalue = -values.min(initial=-1e-4)
    covariance = (vectors * np.maximum(values, min_eigenvalue)) @ vectors.T
    return MixtureFit(GaussianMixture.from_covariance(covariance), sample.level_frequencies[None])


def _impute_scores(
    sample: MixtureSample, fit: MixtureFit, rng: np.random.Generator
) -> MixtureSample:
    """Return ``sample`` with each missing score drawn given the rest of its row."""
    if not np.isnan(sample.scores).any():
        return sample
    log_given = fit.compute_state_log_probs(sample)
    return replace(sample, scores=fit.gaussians.impute_missing(sample.scores, log_given, rng))
