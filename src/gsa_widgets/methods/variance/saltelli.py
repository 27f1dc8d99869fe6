"""The classical estimators of Sobol indices, as in SALib, on centered outputs.

``S1 = E[f(B) (f(AB_i) - f(A))] / V`` is from Saltelli et al. (2010), ``ST = E[(f(AB_i) - f(A))^2]
/ 2V`` from Jansen (1999), and ``S2`` from Saltelli (2002).

Each index is a ratio of two means, so the delta method gives its error without resampling. Base
samples count as independent: batch means would scatter less, but miss the errors that two similar
columns of the sequence repeat in every batch.
"""

from functools import partial

import numpy as np

from ..._threads import limit_blas_threads
from ..._types import FloatArray
from ...results.intervals import compute_sqrt_interval, get_t_quantile
from ..method import Runs
from .batch_means import IntervalEstimate, build_pair_matrices

_CHUNK_CELLS = 1 << 15


def estimate_saltelli_indices(runs: Runs, group_count: int) -> dict[str, IntervalEstimate]:
    y, scale = runs.y, 1 / runs.output_range
    center = y.mean(axis=0).mean(axis=0)
    a, b = (y[:, 0] - center) * scale, (y[:, -1] - center) * scale
    mean = (a + b).mean(axis=0) / 2
    v = ((a - mean) ** 2 + (b - mean) ** 2) / 2  # Each base sample's term of the variance.

    # One pass over the outputs, in chunks that fit in the CPU cache.
    sums = np.zeros((6, group_count, y.shape[2]))
    step = max(1, _CHUNK_CELLS // sums[0].size)
    sum_weighted = partial(np.einsum, "nk,ngk->gk")
    for chunk in (slice(start, start + step) for start in range(0, len(y), step)):
        difference = y[chunk, 1 : 1 + group_count] - y[chunk, :1]
        difference *= scale
        sums[0] += sum_weighted(b[chunk], difference)
        sums[2] += sum_weighted(b[chunk] * v[chunk], difference)
        difference *= difference
        sums[1] += sum_weighted(b[chunk] ** 2, difference)
        sums[3] += difference.sum(axis=0)
        sums[4] += np.einsum("ngk,ngk->gk", difference, difference)
        sums[5] += sum_weighted(v[chunk], difference)
    total, margin = _estimate_ratio(sums[3:] / np.array([2, 4, 2])[:, None, None], v)
    low, _ = compute_sqrt_interval(total, margin)
    # A small sample can lack the large differences, and understate both the index and its error.
    _, high = compute_sqrt_interval(total, margin * (1 + min(0.3, (18 / len(y)) ** 2)))
    estimates = {"S1": _estimate_symmetric(sums[:3], v), "ST": np.array([total, low, high])}
    if y.shape[1] > group_count + 2:
        with limit_blas_threads():
            estimates["S2"] = _estimate_second_order((y - center) * scale, v, group_count)
    return estimates


def _estimate_ratio(sums: FloatArray, v: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return ``sum(t) / sum(v)`` and its margin of error, from sums of ``t, t*t, t*v``."""
    total, squares, products = sums
    n, variance = len(v), v.sum(axis=0)
    variance = np.where(variance > 0, variance, np.nan)
    share = total / variance
    residual = squares - 2 * share * products + share**2 * (v * v).sum(axis=0)
    return share, get_t_quantile(n) * np.sqrt(residual.clip(0) * n / (n - 1)) / variance


def _estimate_symmetric(sums: FloatArray, v: FloatArray) -> IntervalEstimate:
    share, margin = _estimate_ratio(sums, v)
    return np.array([share, share - margin, share + margin])


def _estimate_second_order(y: FloatArray, v: FloatArray, group_count: int) -> IntervalEstimate:
    """Estimate the second-order indices, whose terms are ``t = BA_i * AB_j - u_i - u_j``."""
    y, weight = np.ascontiguousarray(y.transpose(2, 0, 1)), v.T[:, :, None]
    a, ab, ba, b = np.split(y, [1, 1 + group_count, -1], axis=-1)
    u = b * (ab - a / 2)
    u_sums = np.stack([terms.sum(axis=1) for terms in (u, u * u, u * weight)])[:, :, None]
    ab_squared, ab_u = ab * ab, ab * u
    signs = np.array([-1, 1, -1])[:, None, None, None]

    def estimate_rows(rows: slice) -> IntervalEstimate:
        ba_i, u_i = ba[..., rows].swapaxes(1, 2), u[..., rows].swapaxes(1, 2)
        squares = (ba_i * ba_i) @ ab_squared + 2 * (u_i @ u - (ba_i * u_i) @ ab - ba_i @ ab_u)
        sums = np.stack([ba_i @ ab, squares, (ba_i * weight.swapaxes(1, 2)) @ ab])
        sums += signs * (u_sums + u_sums[..., rows].swapaxes(2, 3))
        return _estimate_symmetric(np.moveaxis(sums, 1, -1), v)

    return build_pair_matrices(estimate_rows, group_count, len(y))
