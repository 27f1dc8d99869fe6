"""Statistics of one output with their 95% intervals, from rows in independent blocks.

Each function returns the estimate, the lower bound and the upper bound along its first axis.
"""

import numpy as np
from scipy import special, stats

from ..._types import FloatArray, IndexArray
from ...results.intervals import get_t_quantile

_TAIL_PROBABILITY = 0.025


def estimate_mean(y: FloatArray, block_ids: IndexArray) -> FloatArray:
    """Join the cluster-robust t interval with Hall's (1992) correction of it for skewness."""
    mean, scale = y.mean(), np.ptp(y)
    if not scale:
        return np.full(3, y[0])
    sums = np.bincount(block_ids, (y - mean) / scale)[np.bincount(block_ids) > 0]
    norm, t = np.linalg.norm(sums), get_t_quantile(len(sums)) * np.array([1, -1])
    skewness = ((sums / (norm or 1)) ** 3).sum()  # That of the mean, not of the rows.
    # The inverse of Hall's cubic, in a form that is stable at zero skewness.
    root = np.cbrt(1 + skewness * (t - skewness / 6))
    corrected = 3 * (t - skewness / 6) / (root**2 + root + 1)
    error = scale * norm / len(y) * np.sqrt(len(sums) / (len(sums) - 1))
    return mean - error * np.array([0, max(t[0], corrected[0]), min(t[1], corrected[1])])


def estimate_sd(y: FloatArray, block_ids: IndexArray) -> FloatArray:
    """Treat the variance as the mean of the squared deviations."""
    if not (scale := np.ptp(y)):
        return np.zeros(3)
    block_count = np.count_nonzero(np.bincount(block_ids))
    squares = ((y - y.mean()) / scale) ** 2
    variance = estimate_mean(squares, block_ids).clip(0)
    # The deviations are from the sample's mean, whose own error adds to the upper bound.
    variance[2] += np.abs(estimate_mean(y / scale, block_ids)[1:] - y.mean() / scale).min() ** 2
    variance[0] *= block_count / (block_count - 1) if block_count == len(y) else 1
    return scale * np.sqrt(variance)


def add_binomial_interval(shares: FloatArray, block_count: int | IndexArray) -> FloatArray:
    """Add the Clopper-Pearson interval.

    A block counts as one trial, since the mean of its indicators varies no more than one does.
    """
    successes, failures = shares * block_count, (1 - shares) * block_count
    low = special.betaincinv(successes, failures + 1, _TAIL_PROBABILITY)
    high = special.betaincinv(successes + 1, failures, 1 - _TAIL_PROBABILITY)
    return np.array([shares, np.where(successes > 0, low, 0), np.where(failures > 0, high, 1)])


def compute_exceedance(y: FloatArray, thresholds: FloatArray) -> FloatArray:
    """Return the share of ``y`` that is strictly above each threshold."""
    return 1 - np.sort(y).searchsorted(thresholds, "right") / len(y)


def estimate_quantiles(y: FloatArray, probabilities: FloatArray, block_count: int) -> FloatArray:
    """Bound each quantile by order statistics. A bound beyond the sample is infinite."""
    low = stats.binom.ppf(_TAIL_PROBABILITY, block_count, probabilities)
    high = stats.binom.ppf(1 - _TAIL_PROBABILITY, block_count, probabilities)
    padded, rows_per_block = np.r_[-np.inf, np.sort(y), np.inf], len(y) / block_count
    ranks = np.floor(low * rows_per_block), np.floor(high * rows_per_block + 1e-9) + 1
    bounds = padded[np.array(ranks, int)]
    values = np.quantile(padded[1:-1], probabilities)
    return np.array([values, np.minimum(bounds[0], values), np.maximum(bounds[1], values)])


def add_emulator_error(interval: FloatArray, draws: FloatArray) -> FloatArray:
    """Widen ``interval`` by the spread of its statistic over posterior ``draws``, along axis 0."""
    value, low, high = interval
    bounds = np.quantile(draws, [_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY], 0, method="weibull")
    below, above = (bounds - draws.mean(axis=0)) * np.reshape([-1, 1], (2, *[1] * value.ndim))
    return np.array(
        [value, value - np.hypot(value - low, below), value + np.hypot(high - value, above)]
    )
