"""PAWN (Pianosi and Wagener, 2015), from given data (Pianosi and Wagener, 2018).

The indices are statistics, over the slices of an input, of the Kolmogorov-Smirnov distance
max over y of |F(y | slice) - F(y)|.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
from scipy.special import ndtri

from ..._types import FloatArray
from ...designs.sequence import generate_random_points
from ...errors import InputError, validate_integer
from ...inputs.marginals import MAX_DISCRETE_LEVELS
from ...results.intervals import INTERVAL_SUFFIXES, NORMAL_QUANTILE
from ...results.notes import Note
from ...results.schema import SensitivityIndices
from ..context import AnalysisContext
from ..method import Plan
from .advice_rules import create_slicing_rule
from .first_order import build_marginal_indices
from .ranks import SliceBatch, iter_chunks
from .sample import DIAGNOSTIC_VARIABLES, GivenDataSample, create_method, create_sample_plan

_STATISTICS = {
    "median": "typical shift in distribution",
    "mean": "mean shift",
    "minimum": "least shift",
    "maximum": "greatest shift",
    "stdev": "unevenness of shift",
}
_INDEX_NAMES = [name + suffix for name in _STATISTICS for suffix in INTERVAL_SUFFIXES]
_BRIDGE_COUNT, _BRIDGE_STEPS, _PERMUTATION_COUNT = 256, 512, 100


def create_plan(
    context: AnalysisContext, n: int, *, slices: int = 10, output_range: tuple | None = None
) -> Plan:
    if validate_integer("slices", slices, 2) > n // 2:
        raise InputError(f"{slices:,} slices need {2 * slices:,} rows or more. Lower slices.")
    try:
        low, high = (None, None) if output_range is None else output_range
        bounds = -np.inf if low is None else float(low), np.inf if high is None else float(high)
    except (TypeError, ValueError):
        bounds = np.nan, np.nan
    if not bounds[0] < bounds[1]:
        raise InputError(f"output_range must be (low, high) with low < high, not {output_range!r}.")
    return create_sample_plan(partial(estimate_indices, int(slices), bounds), context, n)


def estimate_indices(
    slice_count: int, output_range: tuple[float, float], sample: GivenDataSample
) -> SensitivityIndices:
    y = sample.runs.y[:, 0]
    cdfs = [_OutputCDF(column, *output_range) for column in y.T]
    is_outside = np.array([cdf.left[-1] == 0 for cdf in cdfs])
    if is_outside.all():
        raise InputError(
            f"output_range={output_range} does not overlap the output, which ranges from "
            f"{y.min():g} to {y.max():g}. Choose bounds within that range."
        )
    indices = sample.allocate_indices(len(_INDEX_NAMES) + 1)
    for batch, counts in _iter_slices(sample, slice_count):
        sample.context.raise_if_cancelled()
        for k, cdf in enumerate(cdfs):
            distances = _compute_ks_distances(batch, cdf)[:, : counts.shape[1]]
            statistics = _compute_statistics(distances, counts, cdf, batch.is_ordered, slice_count)
            indices[:, batch.columns, k] = np.nan if is_outside[k] else statistics
    variables = dict(zip([*_INDEX_NAMES, "noise_floor"], indices, strict=True))
    notes = (Note("pawn_outside_range"),) if is_outside.any() else ()
    return build_marginal_indices(METHOD, sample, variables, notes)


class _OutputCDF:
    """An empirical CDF's ``left`` and ``right`` limits at each row, in the sort ``order`` of y.

    ``null_distances`` are draws of the distance under the null, divided by sqrt(1/count - 1/n).
    """

    def __init__(self, y: FloatArray, low: float, high: float) -> None:
        # Merging the values on each side of the range restricts the distance to the range.
        y = np.where(y > high, np.inf, np.maximum(y, low))
        self.order = order = y.argsort()
        ends = np.flatnonzero(np.append(y[order][1:] != y[order][:-1], True)) + 1
        ties = np.diff(ends, prepend=0)
        steps = np.rint(ends[:-1] / len(y) * _BRIDGE_STEPS).clip(1, _BRIDGE_STEPS - 1).astype(int)
        self.left, self.right = (ends - ties).repeat(ties) / len(y), ends.repeat(ties) / len(y)
        bridges = _simulate_brownian_bridges()[np.unique(steps) - 1]
        self.null_distances = bridges.max(axis=0, initial=0)


@cache
def _simulate_brownian_bridges() -> FloatArray:
    """Return absolute Brownian bridges, the limiting error process of an empirical CDF."""
    steps = ndtri(generate_random_points(_BRIDGE_STEPS, _BRIDGE_COUNT, 0, "pawn bridges"))
    return np.abs((steps - steps.mean(axis=0)).cumsum(axis=0)) / np.sqrt(_BRIDGE_STEPS)


def _iter_slices(sample: GivenDataSample, count: int) -> Iterator[tuple[SliceBatch, FloatArray]]:
    """Yield batches of columns, each with the row counts of the slices to include."""
    ranks, n = sample.ranks, len(sample.x)
    for batch in ranks.iter_slices(count, ~ranks.is_untied):
        yield batch, batch.counts
    # As in SALib, slices are half-open quantile intervals, so none contains the maximum.
    probabilities = np.arange(count) * (1 / count)
    positions = probabilities * (n - 1)
    slice_by_rank = np.append(np.ceil(positions), n - 1).searchsorted(np.arange(n), "right") - 1
    # If a quantile's position is an integer up to rounding, the row's value decides its slice.
    nearest = np.rint(positions)
    is_ambiguous = (positions != nearest) & np.isclose(positions, nearest, rtol=0, atol=1e-6)
    for columns in iter_chunks(np.flatnonzero(ranks.is_untied), n):
        labels = slice_by_rank.take(ranks.codes[columns])
        for edge in np.flatnonzero(is_ambiguous):
            x = sample.x[:, columns].T
            is_above = x >= np.quantile(x, probabilities[edge], axis=1, keepdims=True)
            is_on_edge = ranks.codes[columns] == int(nearest[edge])
            labels[is_on_edge] = edge - 1 + is_above[is_on_edge]
        batch = SliceBatch(columns, labels, count + 1, is_ordered=True)
        yield batch, batch.counts[:, :-1]


def _compute_ks_distances(batch: SliceBatch, cdf: _OutputCDF) -> FloatArray:
    """Return `scipy.stats.ks_2samp`'s statistic for all slices from one sort; NaN if empty."""
    labels = batch.labels.astype(np.min_scalar_type(batch.slice_count)).take(cdf.order, axis=1)
    y_ranks = labels.argsort(kind="stable").ravel()
    is_nonempty = batch.counts > 0
    counts = batch.counts[is_nonempty].astype(int)
    starts, step = counts.cumsum() - counts, (1 / counts).repeat(counts)
    left = (np.arange(len(y_ranks)) - starts.repeat(counts)) * step
    differences = np.maximum(left + step - cdf.right.take(y_ranks), cdf.left.take(y_ranks) - left)
    distances = np.full(is_nonempty.shape, np.nan)
    distances[is_nonempty] = np.maximum.reduceat(differences, starts)
    return distances


def _compute_statistics(
    distances: FloatArray, counts: FloatArray, cdf: _OutputCDF, is_ordered: bool, slices: int
) -> list[FloatArray]:
    """Return `_INDEX_NAMES` and the noise floor. Intervals allow for the distances' upward bias."""
    n, z = len(cdf.order), NORMAL_QUANTILE
    slice_counts = np.count_nonzero(counts, axis=1)[:, None]
    counts = np.where(counts > 0, counts, np.nan)
    distances = distances * (slice_counts > 1)
    scale = np.sqrt(1 / counts - 1 / n)
    # A rare class keeps every CDF near 0 or 1, where its variance is lower.
    p = np.minimum(np.minimum(cdf.right, 1 - cdf.right).max() + distances + 1 / counts, 0.5)
    error, bias = np.sqrt(p * (1 - p)) * scale, cdf.null_distances.mean() * scale
    debiased = distances - bias * np.minimum(bias / np.maximum(distances, 1e-300), 1) ** (1 / 3)

    def compute_high(quantile: FloatArray | float) -> FloatArray:
        return np.sqrt(((distances + quantile * error) ** 2 - 0.75 * bias**2).clip(0, 1))

    z_extreme, z_mean = -ndtri(0.025 / slice_counts), 1.4 * z / np.sqrt(slice_counts)
    z_median, minimum_high = z / np.sqrt(2 - slice_counts % 2), compute_high(z_extreme)
    if is_ordered:
        # A slice that straddles a discontinuity mixes both sides, so one low value is no evidence.
        second_lowest = np.sort(compute_high(z))[:, 1:2]
        minimum_high = np.fmax(np.nanmin(minimum_high, axis=1, keepdims=True), second_lowest)
    # Noise alone would let many small levels outscore a true effect. Reduce it to the noise of an
    # ordered input's slices, and give levels of one or two rows a distance of 0.
    has_many_levels = (slice_counts > MAX_DISCRETE_LEVELS + 1) & (not is_ordered)
    ordered_variance, null_moment = (slices - 1) / n, (cdf.null_distances**2).mean()
    excess = (scale**2 - ordered_variance).clip(0) * null_moment * has_many_levels
    adjusted = np.sqrt((distances**2 - excess).clip(0)) * ~(has_many_levels & (counts < 3))

    def reduce_slices(reduce: Callable, z_low: FloatArray | float, high: FloatArray) -> list:
        return [reduce(values, axis=1) for values in (adjusted, debiased - z_low * error, high)]

    stdev, rms_error = np.nanstd(adjusted, axis=1), np.sqrt(np.nanmean(error**2, axis=1))
    margin = z_mean[:, 0] * rms_error + np.nanstd(bias, axis=1)
    indices = []
    for value, low, high in (
        reduce_slices(_compute_nanmedian, z_median, compute_high(z_median)),
        reduce_slices(np.nanmean, z_mean, compute_high(z_mean)),
        reduce_slices(np.nanmin, z, minimum_high),
        reduce_slices(np.nanmax, z_extreme, compute_high(z)),
        [stdev, np.sqrt(((stdev - margin).clip(0) ** 2 - rms_error**2).clip(0)), stdev + margin],
    ):
        indices += [value, low.clip(0, value), np.maximum(high, value)]
    excess = _compute_nanmedian(excess, axis=1)
    floor = _estimate_noise_floor(scale, cdf.null_distances) ** 2 - excess
    return [*indices, np.sqrt(np.maximum(floor, (excess > 0) * ordered_variance * null_moment))]


def _estimate_noise_floor(scale: FloatArray, null_distances: FloatArray) -> FloatArray:
    """Return the 95th percentile of each input's median distance under the null."""
    scales, inverse = np.unique(np.nan_to_num(np.sort(scale), nan=-1), axis=0, return_inverse=True)
    points = generate_random_points(_PERMUTATION_COUNT, scale.shape[1], 0, "pawn shuffles")
    draws = null_distances[(points * len(null_distances)).astype(int)]
    medians = _compute_nanmedian(np.where(scales < 0, np.nan, scales)[:, None] * draws, axis=2)
    return np.sort(medians)[inverse.ravel(), round(0.95 * _PERMUTATION_COUNT)]


def _compute_nanmedian(values: FloatArray, axis: int) -> FloatArray:
    """Compute `numpy.nanmedian` without its slow path for short axes."""
    count = (~np.isnan(values)).sum(axis, keepdims=True)
    middle = np.concatenate([(count - 1) // 2, count // 2], axis)
    return np.take_along_axis(np.sort(values, axis), middle, axis).mean(axis)


METHOD = create_method(
    key="pawn",
    title="PAWN",
    summary="How far the output's cumulative distribution moves when an input is held in a slice.",
    create_plan=create_plan,
    variable_descriptions=_STATISTICS | DIAGNOSTIC_VARIABLES,
    primary_index="median",
    get_min_n=lambda groups: 32,
    get_negligible_threshold=lambda values: 0.05,
    advice_rule=create_slicing_rule(
        "It sees how far the output's distribution shifts across each input's range.", min_n=128
    ),
    references=(
        "Pianosi and Wagener (2015), A simple and efficient method for global sensitivity "
        "analysis based on cumulative distribution functions",
        "Pianosi and Wagener (2018), Distribution-based sensitivity analysis from a generic "
        "input-output sample",
    ),
)
