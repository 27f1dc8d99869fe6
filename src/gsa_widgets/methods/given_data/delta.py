"""Borgonovo's (2007) moment-independent measure, from given data (Plischke et al., 2013).

    delta = E[integral of |f(y) - f(y | x)| dy] / 2 = max over A of P(A) - P_independent(A)

for regions A of the (x, y) plane. Delta is invariant to monotone transforms, so it is estimated on
a contingency table of ranks: A is where the smoothed table exceeds the product of its margins.
"""

from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np
from scipy.special import ndtri

from ..._types import FloatArray, IndexArray
from ...designs.sequence import generate_random_bits, generate_random_points
from ...results.intervals import get_t_quantile
from ...results.schema import SensitivityIndices
from ..threads import map_in_threads
from .advice_rules import create_slicing_rule
from .first_order import FIRST_ORDER_VARIABLES, build_marginal_indices, estimate_first_order
from .ranks import ColumnRanks, SliceBatch, round_to_odd
from .sample import DIAGNOSTIC_VARIABLES, GivenDataSample, create_method, create_sample_plan

_VARIABLE_NAMES = ("delta", "delta_low", "delta_high", "noise_floor")
#: As a fraction of the ranks. Each further bandwidth is half the previous one.
_MAX_BANDWIDTH = 0.16
#: Below this delta, an unsmoothed table is too noisy to use.
_MIN_UNSMOOTHED_DELTA = 0.3
#: The 95th percentile of the best score over all bandwidths under the null, in standard errors.
_NULL_CRITICAL_VALUE = 3.5
_ROUNDING_TOLERANCE = 1e-9
_TABLE_CELLS = 1 << 20

_sum_products = partial(np.einsum, "jab,jab->j")


def estimate_indices(sample: GivenDataSample) -> SensitivityIndices:
    n, indices = len(sample.x), sample.allocate_indices(4)
    max_slices, outputs = round_to_odd(np.sqrt(n), 15, 255), range(indices.shape[2])
    output_ranks = ColumnRanks(sample.runs.y[:, 0])

    def estimate_output(batch: SliceBatch, k: int) -> tuple[FloatArray, ...]:
        # With thousands of input levels, each has too few rows to resolve fine output slices.
        count = round_to_odd(max(_TABLE_CELLS, 2 * n) / batch.slice_count, 7, max_slices)
        output = next(output_ranks.iter_slices(count, np.equal(outputs, k)))
        tables = _build_contingency_tables(batch, output)
        return _estimate_delta(tables, count, batch.is_ordered, output.is_ordered)

    for batch in sample.ranks.iter_slices(max_slices):
        estimates = map_in_threads(sample.context, partial(estimate_output, batch), outputs)
        indices[:, batch.columns] = np.stack(estimates, axis=-1)
    variables = dict(zip(_VARIABLE_NAMES, indices, strict=True))
    variables.update(zip(FIRST_ORDER_VARIABLES[:3], estimate_first_order(sample)[:3], strict=True))
    return build_marginal_indices(METHOD, sample, variables)


def _build_contingency_tables(inputs: SliceBatch, output: SliceBatch) -> IndexArray:
    """Count rows by (input, input slice, output slice), invariant to y's sign and level codes."""
    shape = len(inputs.columns), inputs.slice_count, output.slice_count
    cells = inputs.flat_labels * output.slice_count + output.labels
    tables = np.bincount(cells.ravel(), minlength=int(np.prod(shape))).reshape(shape)
    width = output.slice_count - output.is_ordered
    positions = 2.0 * np.arange(width) - (width - 1)
    is_flipped = ((tables[..., :width] @ positions) ** 3).sum(axis=1) < 0
    tables[is_flipped, :, :width] = tables[is_flipped, :, width - 1 :: -1]
    if inputs.is_ordered:
        return tables
    order = np.lexsort((tables[..., :width] @ (positions + width) ** 2, -inputs.counts))
    return np.take_along_axis(tables, order[:, :, None], axis=1)


def _estimate_delta(
    tables: IndexArray, slice_count: int, smooth_x: bool, smooth_y: bool
) -> tuple[FloatArray, ...]:
    """Return `_VARIABLE_NAMES` for each table.

    A region's score is biased up on the rows that selected it and down on held-out rows, so the
    two scores bracket delta. The held-out score selects the bandwidth.
    """
    n, half = int(tables[0].sum()), _draw_half_sample(tables)
    joint, tolerance = tables / n, _ROUNDING_TOLERANCE / n
    excess = _subtract_expected(joint)
    halves = _subtract_expected(np.array([half, tables - half]) / n)
    regions, scores = [], []
    # float32 is twice as fast, and changes only the cells on a region's boundary.
    for a, b in _iter_smoothed_tables(halves.astype(np.float32), slice_count, smooth_x, smooth_y):
        regions.append(a + b > tolerance)
        held_out = _sum_products(halves[0], b > tolerance) + _sum_products(halves[1], a > tolerance)
        scores.append([held_out, _sum_products(excess, regions[-1])])
    all_held_out, all_fitted = np.swapaxes(scores, 0, 1)

    best, inputs = _select_bandwidth(all_held_out, all_fitted, n), np.arange(len(tables))
    held_out, fitted = all_held_out[best, inputs], all_fitted[best, inputs]
    finer = all_fitted[np.minimum(best + 1 + (smooth_x and smooth_y), len(scores) - 1), inputs]
    region = np.stack([regions[step][j] for j, step in enumerate(best)]).astype(float)
    p, q = joint.sum(axis=2, keepdims=True), joint.sum(axis=1, keepdims=True)
    influence = region - region @ q.swapaxes(1, 2) - p.swapaxes(1, 2) @ region
    margin = get_t_quantile(n) * _compute_standard_error(influence, joint, n)
    null_error = _compute_standard_error(influence, joint - excess, n)

    # Near 0 for noise. Near 1 for a true region, where delta is midway between the two scores.
    signal = (held_out / np.maximum(fitted, _ROUNDING_TOLERANCE)).clip(0, 1)
    value = signal * fitted * (1 + (1 - signal) / 2)
    # Without this discretization correction, an input that determines y would score below 1.
    correction = value / (slice_count - 1) * (smooth_x or smooth_y)
    value = (value + correction).clip(0, 1)
    # For noise, the errors of the halves are correlated, and the maximum of several is kept.
    selection_bias = (_NULL_CRITICAL_VALUE - 1) * null_error * np.sqrt(1 - signal**4)
    low = np.minimum(held_out - np.hypot(margin, selection_bias), value)
    high = np.maximum(fitted + signal * (finer - fitted).clip(0) / 2, value)
    high += np.hypot(margin, 2 * correction)
    return value, low.clip(0), high.clip(0, 1), _NULL_CRITICAL_VALUE * null_error


def _draw_half_sample(tables: IndexArray) -> FloatArray:
    """Draw Binomial(count, 1/2) for each cell, so that the split is invariant to row order."""
    stream = tables.shape[1], tables.shape[2], 0, "delta halves"
    bits = generate_random_bits(*stream) >> (64 - tables.clip(max=64)).astype(np.uint64)
    draws = np.bitwise_count(bits).astype(float)
    if tables.max() <= 64:
        return draws
    normal_draws = (tables + ndtri(generate_random_points(*stream)) * tables**0.5) / 2
    return np.where(tables > 64, normal_draws, draws)


def _subtract_expected(tables: FloatArray) -> FloatArray:
    """Subtract each cell's expected frequency under independence."""
    p, q = tables.sum(axis=-1, keepdims=True), tables.sum(axis=-2, keepdims=True)
    return tables - p * (q / q.sum(axis=-1, keepdims=True).clip(_ROUNDING_TOLERANCE))


def _iter_smoothed_tables(
    tables: FloatArray, slice_count: int, smooth_x: bool, smooth_y: bool
) -> Iterator[FloatArray]:
    """Yield smoothed tables, halving the y and x bandwidths alternately, and last ``tables``."""
    widths = _MAX_BANDWIDTH * slice_count / 2.0 ** np.arange(8 if smooth_x or smooth_y else 0)
    filters = [_build_gaussian_filter(slice_count, width) for width in widths[widths > 0.6]]
    for step, x_filter in enumerate(filters):
        reduced = x_filter.T @ tables if smooth_x else tables
        for y_filter in filters[step : step + 1 + smooth_x] if smooth_y else [None]:
            smoothed = reduced if y_filter is None else reduced @ y_filter @ y_filter.T
            yield x_filter @ smoothed if smooth_x else smoothed
    yield tables


@lru_cache(maxsize=32)
def _build_gaussian_filter(slice_count: int, width: float) -> FloatArray:
    """Return F such that F @ F.T is a reflecting Gaussian filter that skips the missing slice."""
    angles = np.pi * np.arange(slice_count) / slice_count
    gains = np.exp(-0.5 * (angles * width) ** 2)
    rank = np.count_nonzero(gains > 0.02)
    gains[0] /= 2
    factor = np.zeros((slice_count + 1, rank + 1), np.float32)
    factor[:-1, :-1] = np.cos(np.outer(np.arange(slice_count) + 0.5, angles[:rank]))
    factor[:-1, :-1] *= np.sqrt(2 * gains[:rank] / slice_count)
    factor[-1, -1] = 1
    return factor


def _select_bandwidth(held_out: FloatArray, fitted: FloatArray, n: int) -> IndexArray:
    """Maximize the held-out score, penalizing narrow bandwidths so that noise breaks no ties."""
    scores = held_out - 0.15 * (fitted - held_out)
    scores[1:][held_out[:-1] < 0.4 * fitted[:-1]] -= 1.2 / np.sqrt(n)
    if len(scores) > 1:
        scores[-1, held_out[-2] < _MIN_UNSMOOTHED_DELTA] = -np.inf
    return scores.argmax(axis=0)


def _compute_standard_error(influence: FloatArray, probabilities: FloatArray, n: int) -> FloatArray:
    weighted = influence * probabilities
    variance = _sum_products(weighted, influence) - weighted.sum(axis=(1, 2)) ** 2
    return np.sqrt(variance.clip(0) / n)


METHOD = create_method(
    key="delta",
    title="Delta",
    summary="How far knowing an input moves the output's whole distribution, tails included.",
    create_plan=partial(create_sample_plan, estimate_indices),
    variable_descriptions={"delta": "shift in distribution", "S1": "alone", **DIAGNOSTIC_VARIABLES},
    primary_index="delta",
    get_min_n=lambda groups: 32,
    # A normal input with a linear effect and 1% of the variance has this delta.
    get_negligible_threshold=lambda values: 0.032,
    advice_rule=create_slicing_rule(
        "It sees shifts in the output's whole distribution, not only its variance.", min_n=128
    ),
    references=(
        "Borgonovo (2007), A new uncertainty importance measure",
        "Plischke, Borgonovo and Smith (2013), Global sensitivity measures from given data",
    ),
)
