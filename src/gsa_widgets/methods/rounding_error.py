"""Detect outputs that vary by rounding error alone.

Size cannot tell: a real output may be 1e-20 in its own units. Rounding error lies on a coarse
binary grid, far below the numbers that it comes from, and does not follow the inputs. An output on
such a grid is therefore tested for effects of one or two inputs, and is constant without them.
"""

import numpy as np
from scipy.stats import rankdata

from .._types import BoolArray, FloatArray, IndexArray
from ..designs.design import Design

#: An output whose range is within this share of its magnitude always varies by rounding alone.
_ROUNDING_TOLERANCE = 8 * np.finfo(float).eps
#: The spacing of float32, and the error that may accumulate in it, relative to the magnitude.
_SINGLE_SPACING, _MAX_ACCUMULATED_ERROR = 2.0**-22, 2.0**-12
#: The largest residual of a difference in float32, and of a scaled difference in float64.
_MAX_RESIDUAL, _MAX_SCALED_RESIDUAL = 2.0**-5, 2.0**-40
#: The largest float32 operand of a difference. The grid of a larger one may be a real output's.
_MAX_OPERAND = 2.0**10
#: An output with more grid steps is real. One with few is constant unless the test shows an effect.
_MAX_STEPS, _FEW_STEPS = 2**20, 16
#: With a wider margin of error, the test could take a real output for rounding error.
_MAX_MARGIN = 0.4
_MAX_EFFECT_SHARE = 0.2
#: An output with many grid steps, but one value in a larger share of the rows, has a rare event.
_MAX_MODE_SHARE = 0.9
_MAX_SLICES, _MAX_ROWS, _MAX_CELLS, _MAX_PAIRED_COLUMNS = 8, 1024, 2**20, 16


def mark_rounding_errors(
    y: FloatArray, low: FloatArray, high: FloatArray, design: Design | None, blocks: IndexArray
) -> BoolArray:
    """Mark the outputs in ``y``, from ``low`` to ``high``, that are constant up to rounding.

    ``y`` has the ``blocks`` of ``design``. That is None if the outputs are measured or noisy, since
    those need not follow the inputs.
    """
    span, magnitude = high - low, np.maximum(np.abs(low), np.abs(high))
    is_rounding = span <= _ROUNDING_TOLERANCE * magnitude
    is_accumulated = span <= _MAX_ACCUMULATED_ERROR * magnitude
    is_residual = (span <= _MAX_RESIDUAL) & (magnitude <= 2 * span)
    slices = None
    for k in np.flatnonzero((is_accumulated | is_residual) & ~is_rounding) if design else ():
        # Scaling a difference hides its grid, but leaves its exact zeros and both signs.
        is_scaled = -_MAX_SCALED_RESIDUAL < low[k] < 0 < high[k] < _MAX_SCALED_RESIDUAL
        if not is_scaled and span[k] > _MAX_STEPS * _measure_grid_spacing(np.r_[low[k], high[k]]):
            continue
        values = y[..., k][np.isfinite(y[..., k])]
        spacing = _measure_grid_spacing(values)
        is_on_grid = span[k] <= _MAX_STEPS * spacing
        is_on_grid &= spacing <= _SINGLE_SPACING * (
            _MAX_OPERAND if is_residual[k] else magnitude[k]
        )
        has_few_steps = is_on_grid and span[k] <= _FEW_STEPS * spacing and spacing < 1
        is_candidate = is_on_grid or (is_scaled and (values == 0).mean() > 0.02)
        # A difference that should be 0 is exactly 0 in most rows, so that shows no rare event.
        is_rare_event = is_accumulated[k] and (values == np.median(values)).mean() > _MAX_MODE_SHARE
        if design and (has_few_steps or (is_candidate and not is_rare_event)):
            slices = _slice_base_rows(design, blocks) if slices is None else slices
            has_effect, margin = _test_effects(slices, y[: len(slices), 0, k])
            is_rounding[k] = not has_effect and (has_few_steps or margin < _MAX_MARGIN)
    return is_rounding


def _measure_grid_spacing(values: FloatArray) -> float:
    """Return the largest power of two that divides all ``values``."""
    mantissas, exponents = np.frexp(values[values != 0])
    integers = np.ldexp(mantissas, 53).astype(np.int64)
    return float(np.ldexp((integers & -integers).astype(float), exponents - 53).min())


def _slice_base_rows(design: Design, blocks: IndexArray) -> IndexArray:
    """Label the cells of the first row of the first ``blocks``, by column and quantile slice."""
    indices = blocks[:_MAX_ROWS] * design.block_size
    column_count = design.build_rows(indices[:1]).shape[1]
    rows = design.build_rows(indices[: max(2, _MAX_CELLS // column_count)])
    ranks = rankdata(np.nan_to_num(rows, nan=np.inf), "min", axis=0) - 1
    slice_count = np.clip(len(rows) // 32, 3, _MAX_SLICES)
    return (ranks * slice_count // len(rows)).astype(int)


def _test_effects(slices: IndexArray, y: FloatArray) -> tuple[bool, float]:
    """Return whether main effects or a pair of inputs explain ``y``, and the former's margin."""
    shares, variances = _estimate_rank_shares(slices, y)
    margin = 3 * np.sqrt(variances.sum())
    if shares.sum() - margin >= _MAX_EFFECT_SHARE:
        return True, margin
    # The inputs of an interaction have main effects on the output's deviation.
    scores = shares + _estimate_rank_shares(slices, np.abs(y - np.median(np.nan_to_num(y))))[0]
    selected = slices[:, np.argsort(-scores, kind="stable")[:_MAX_PAIRED_COLUMNS]]
    first, second = np.triu_indices(selected.shape[1])
    pairs = selected[:, first] * _MAX_SLICES + selected[:, second]
    shares, variances = _estimate_rank_shares(pairs, y)
    # The best of many pairs needs a wider margin.
    return bool((shares - 4 * np.sqrt(variances) >= _MAX_EFFECT_SHARE).any()), margin


def _estimate_rank_shares(labels: IndexArray, y: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the first-order index of each column for the ranks of ``y``, and its null variance."""
    (n, column_count), ranks = labels.shape, rankdata(np.nan_to_num(y))
    scores = (ranks - ranks.mean()) / (ranks.std(ddof=1) or 1)
    label_count = int(labels.max()) + 1
    cells = (labels + np.arange(column_count) * label_count).ravel()
    counts, sums = (
        np.bincount(cells, weights, column_count * label_count).reshape(column_count, -1)
        for weights in (None, scores.repeat(column_count))
    )
    dof = np.count_nonzero(counts, axis=1) - 1
    return ((sums**2 / counts.clip(1)).sum(axis=1) - dof) / n, 2 * dof / n**2
