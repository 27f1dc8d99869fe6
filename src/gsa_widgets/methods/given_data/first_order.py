"""First-order effects from given data, and the variance that they leave unexplained.

S1 = Var(E[y | x]) / Var(y), from the mean of y in each slice of x (Plischke et al., 2013). A fit
with q terms that explains a share s is corrected to 1 - (1 - s) / (1 - q / n) (Tissot and Prieur,
2012).
"""

from typing import Any

import numpy as np
from scipy.special import betaincinv

from ..._types import BoolArray, FloatArray, IndexArray
from ...results.intervals import get_t_quantile
from ...results.notes import Note
from ...results.schema import SensitivityIndices
from ...results.verdicts import MAX_UNEXPLAINED, compute_magnitudes
from ..method import Method
from .ranks import round_to_odd
from .sample import GivenDataSample

FIRST_ORDER_VARIABLES = ("S1", "S1_low", "S1_high", "noise_floor")
_MAX_FITTED_INPUTS = 64
_BACKFITTING_ITERATIONS = 3


def estimate_first_order(sample: GivenDataSample, columns: BoolArray | bool = True) -> FloatArray:
    """Return `FIRST_ORDER_VARIABLES`, shape ``(4, inputs, outputs)``, for the mask ``columns``."""
    indices, n = sample.allocate_indices(4), len(sample.x)
    for batch in sample.ranks.iter_slices(round_to_odd(np.sqrt(n) / 1.5, 3, 255), columns):
        sample.context.raise_if_cancelled()
        term_count = np.count_nonzero(batch.counts, axis=1) - 1
        for k, y in enumerate(sample.standardized_outputs):
            means = batch.sum_by_slice(y) / batch.counts.clip(1)
            share = (batch.counts * means**2).sum(axis=1) / n
            missed = np.zeros_like(share)
            if batch.is_ordered:
                # Estimate the effect within slices from the differences between adjacent means.
                counts = np.minimum(batch.counts[:, :-2], batch.counts[:, 1:-1])
                steps = (counts * np.diff(means[:, :-1]) ** 2).sum(axis=1) / (2 * n)
                missed = (steps - (1 - share) * term_count / n).clip(0)
            residuals = y - means.take(batch.flat_labels)
            estimates = correct_bias(sample, y, residuals, share, term_count, missed)
            indices[:, batch.columns, k] = estimates
    return indices


def correct_bias(
    sample: GivenDataSample,
    y: FloatArray,
    residuals: FloatArray,
    share: FloatArray,
    term_count: IndexArray | int,
    missed: FloatArray,
) -> FloatArray:
    """Return `FIRST_ORDER_VARIABLES` for fits that explain ``share`` of the standardized ``y``.

    The upper bound allows for the share that the fit ``missed``, and for overcorrection: observed
    rows may be evenly spaced, and then have less bias than random rows.
    """
    n, is_observed = len(sample.x), sample.context.observed is not None
    influence = (1 - share[:, None]) * y**2 - residuals**2
    variance = np.einsum("jn,jn->j", influence, influence) / n**2
    # The influence function counts the variance of the fit twice.
    fit_variance = 2 * term_count * ((1 - share) / n) ** 2
    variance = np.maximum(variance - fit_variance, np.minimum(fit_variance, variance))
    dof_fraction = np.where(term_count < n - 1, 1 - term_count / n, np.nan)
    value = 1 - (1 - share) / dof_fraction
    margin = get_t_quantile(n) * np.sqrt(variance) / dof_fraction
    low = np.minimum(value, (value - margin).clip(0))
    high = (value + np.hypot(margin, is_observed * (share - value)) + missed).clip(0, 1)
    a, b = np.maximum(term_count, 1) / 2, np.maximum(n - 1 - term_count, 1) / 2
    floor = np.broadcast_to(1 - (1 - betaincinv(a, b, 0.95)) / dof_fraction, value.shape)
    return np.where(term_count > 0, [value, low, np.fmax(high, value), floor], 0)


def build_marginal_indices(
    method: Method, sample: GivenDataSample, variables: dict[str, Any], notes: tuple[Note, ...] = ()
) -> SensitivityIndices:
    """Add ``unexplained`` to the variables of a method that scores one input at a time.

    Such a method misses pure interactions, such as XOR. A low score therefore makes an input
    negligible only if the significant inputs explain nearly all the variance.
    """
    value, _, high = compute_magnitudes(variables, method.primary_index)
    is_large = high > method.get_negligible_threshold(value)
    scores = np.where(is_large & (value > variables["noise_floor"]), value, 0)
    pairs = zip(sample.standardized_outputs, scores.T, strict=True)
    unexplained = np.array([_estimate_unexplained(sample, *pair) for pair in pairs])
    notes += create_unexplained_notes(unexplained)
    return SensitivityIndices(variables | {"unexplained": unexplained}, notes=notes)


def create_unexplained_notes(unexplained: FloatArray) -> tuple[Note, ...]:
    if not (unexplained > MAX_UNEXPLAINED).any():
        return ()
    return (Note("unexplained_variance", {"share": np.nanmax(unexplained)}),)


def _estimate_unexplained(sample: GivenDataSample, y: FloatArray, scores: FloatArray) -> float:
    """Backfit step functions of the top-scoring inputs, and return the residual variance."""
    n, input_count = len(y), min(_MAX_FITTED_INPUTS, int(np.count_nonzero(scores)))
    top_inputs = np.argsort(-scores, kind="stable")[:input_count]
    is_top = np.isin(np.arange(len(scores)), top_inputs)
    slice_count = round_to_odd(min(np.sqrt(n), n / (4 * max(input_count, 1))), 3, 127)
    slices = {
        j: (labels, counts)
        for batch in sample.ranks.iter_slices(slice_count, is_top)
        for j, labels, counts in zip(batch.columns, batch.labels, batch.counts, strict=True)
    }
    dof = n - 1 - sum(np.count_nonzero(counts) - 1 for _, counts in slices.values())
    if dof < n / 4:
        return 1.0
    residuals = y.copy()
    for labels, counts in [slices[j] for j in top_inputs] * _BACKFITTING_ITERATIONS:
        residuals -= (np.bincount(labels, residuals, len(counts)) / counts.clip(1)).take(labels)
    return min(float(residuals @ residuals) / n * (n - 1) / dof, 1.0)
