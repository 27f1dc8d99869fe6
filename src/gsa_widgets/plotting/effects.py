"""Plot-ready arrays of effect curves and surfaces.

Without ``include_rows``, a density replaces the sample's rows and their distributions.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._types import EncodedRows, FloatArray
from ..inputs.space import InputSpace
from ..methods.local import effects
from ..methods.local.accumulation import Steps, fit_curve, get_marginal_distribution
from ..methods.local.shapes import FLAT, UNCLEAR, are_directions_different
from ..methods.local.slices import InputSlices, slice_column
from .axes import InputAxis
from .density import build_density, compute_round_edges, get_min_share

_MAX_SCATTER_POINTS, _SLICE_COUNT, _MAX_HISTOGRAM_BINS = 600, 5, 28
_AXIS_VALUE_COUNT, _MAX_SURFACE_SLICES = 64, 20
#: The mean count of a cell in a surface without rows, which is enough that few are suppressed.
_ROWS_PER_CELL = 10
#: An input with more levels is sorted by mean output, and gets no distributions per slice.
_MAX_UNSORTED_LEVELS = 6


def build_marginal_arrays(
    sample: effects.EffectSample,
    curves: Mapping[int, effects.EffectCurve],
    own_directions: Mapping[int, str],
    include_rows: bool,
) -> dict[str, Any]:
    """Build the marginal ``curves`` by column, with the sample's rows and distributions."""
    curves = {j: _sort_curve_levels(sample.space, j, curve) for j, curve in curves.items()}
    axes = [InputAxis(sample.space, j, curve.slices, include_rows) for j, curve in curves.items()]
    return _build_curve_arrays(axes, curves, own_directions) | _build_row_arrays(sample, axes)


def build_own_arrays(
    steps_by_column: Mapping[int, Steps],
    directions: Mapping[int, str],
    sample: effects.EffectSample | None,
    marginal_directions: Mapping[int, str],
    include_rows: bool,
) -> dict[str, Any]:
    """Build the model's own curves. Rows follow them, and are added, if they are independent."""
    first = next(iter(steps_by_column.values()))
    sample = sample if sample is not None and sample.is_independent else None
    curves = {
        j: _place_own_curve(steps, directions[j], np.empty(0) if sample is None else sample.x[:, j])
        for j, steps in steps_by_column.items()
    }
    axes = [InputAxis(first.space, j, curve.slices, include_rows) for j, curve in curves.items()]
    arrays = _build_curve_arrays(axes, curves, marginal_directions)
    if sample is not None:
        return arrays | _build_row_arrays(sample, axes)
    mean, sd = first.output_mean, first.output_sd
    return arrays | {"mean": mean, "range": [mean - sd, mean + sd]}


def build_surface_arrays(
    sample: effects.EffectSample,
    pair: tuple[int, int],
    adjusted_columns: Sequence[int],
    include_rows: bool,
) -> dict[str, Any]:
    """Build the mean output on a grid over two inputs. A cell that may not appear is NaN."""
    max_slices = _MAX_SURFACE_SLICES
    if not include_rows:
        max_slices = int(np.clip(np.sqrt(_count_rows(sample) / _ROWS_PER_CELL), 2, max_slices))
    first, second, mean = effects.compute_effect_surface(sample, pair, adjusted_columns, max_slices)
    x, y = (
        InputAxis(sample.space, *axis, include_rows)
        for axis in zip(pair, (first, second), strict=True)
    )
    if not include_rows:
        counts = np.zeros(mean.shape)
        np.add.at(counts, (first.slice_indices, second.slice_indices), 1)
        mean[counts / counts.sum() < get_min_share(_count_rows(sample))] = np.nan
    return {"labels": [x.labels, y.labels], "mean": mean[np.ix_(x.is_shown, y.is_shown)]}


def _place_own_curve(steps: Steps, direction: str, x: EncodedRows) -> effects.EffectCurve:
    """Fit the curve, at the output's level, on an axis whose first entries are the values ``x``."""
    curve, x = fit_curve(steps), np.r_[x, steps.start, steps.end]
    if not steps.is_nominal:  # The few edges of a continuous input's bins are not its levels.
        values = get_marginal_distribution(steps.space, steps.column)[0]
        x = np.r_[x, values[np.isfinite(values)][:: 1 + len(values) // _AXIS_VALUE_COUNT]]
    positions, effect, margin = curve.knots, curve.effect, curve.compute_margin()
    row_effects = np.nan_to_num(curve.interpolate_knots(effect, x))
    slices = slice_column(steps.space.columns[steps.column], x, 1, row_effects)
    if slices.is_discrete:
        positions, effect = np.arange(len(slices)) * 1.0, slices.compute_means(row_effects)
        margin = slices.compute_means(curve.interpolate_knots(margin, x))
    mean = steps.output_mean + effect
    placed = effects.EffectCurve(slices, positions, mean, mean - margin, mean + margin, direction)
    return _sort_curve_levels(steps.space, steps.column, placed)


def _build_curve_arrays(
    axes: Sequence[InputAxis],
    curves: Mapping[int, effects.EffectCurve],
    other_directions: Mapping[int, str],
) -> dict[str, Any]:
    inputs = []
    for axis in axes:
        curve = curves[axis.j]
        other = other_directions.get(axis.j, curve.shape)
        points = axis.convert_curve(curve.positions, np.array([curve.mean, curve.low, curve.high]))
        arrays = {
            "x": points[0],
            "curve": points,
            "direction": curve.shape,
            "otherDirection": other if are_directions_different(curve.shape, other) else None,
        }
        inputs.append(axis.describe_axis() | arrays)
    return {"inputs": inputs}


def _build_row_arrays(sample: effects.EffectSample, axes: Sequence[InputAxis]) -> dict[str, Any]:
    """Build ``rows`` and the output's distribution in each input's slices, or ``densities``."""
    y = sample.y[:, 0]
    xs = [axis.convert_positions(axis.slices.axis_positions[: len(y)]) for axis in axes]
    if not all(axis.include_rows for axis in axes):
        row_count = _count_rows(sample)
        y_edges = compute_round_edges(y, row_count)
        densities = [
            build_density(x, y, axis.compute_edges(x, row_count), y_edges, row_count)
            for axis, x in zip(axes, xs, strict=True)
        ]
        return {"mean": y.mean(), "range": y_edges[0][[0, -1]].tolist(), "densities": densities}
    # Rows of one block share values, so take points from all blocks.
    points = np.unique(np.linspace(0, len(y) - 1, _MAX_SCATTER_POINTS).astype(int))
    bin_count = int(np.clip(np.sqrt(sample.block_count), 6, _MAX_HISTOGRAM_BINS))
    edges = np.histogram_bin_edges(y, bin_count)
    all_slices = (sample.slice_input(axis.j, _SLICE_COUNT) for axis in axes)
    return {
        "mean": y.mean(),
        "range": [edges[0], edges[-1]],
        "distributions": [_build_distributions(slices, y, edges) for slices in all_slices],
        "rows": {"x": [x[points] for x in xs], "y": y[points]},
    }


def _count_rows(sample: effects.EffectSample) -> int:
    """Return how many rows of the data the sample can stand for. It may repeat them."""
    assert sample.space.data is not None
    return min(sample.block_count, sample.space.data.shape[0])


def _build_distributions(
    slices: InputSlices, y: FloatArray, edges: FloatArray
) -> dict[str, Any] | None:
    """Build the median and the histogram of ``y`` in each slice, and last in all rows."""
    if slices.is_discrete and len(slices) > _MAX_UNSORTED_LEVELS:
        return None
    medians = [np.median(y[slices.slice_indices == s]) for s in range(len(slices))]
    return {
        "labels": [*slices.labels, "all"],
        "medians": [*medians, np.median(y)],
        "histograms": effects.compute_histograms(slices, y, edges).astype(np.float32),
    }


def _sort_curve_levels(
    space: InputSpace, j: int, curve: effects.EffectCurve
) -> effects.EffectCurve:
    """Sort many levels by descending mean output. The pooled and the missing level stay last."""
    slices = curve.slices
    if not space.columns[j].is_nominal or len(slices) <= _MAX_UNSORTED_LEVELS:
        return curve
    has_pooled_level = "(other)" in slices.labels
    if has_pooled_level and curve.shape in (FLAT, UNCLEAR):
        # The levels were selected for their extreme means, which a flat curve owes to chance.
        indices, labels = np.zeros_like(slices.slice_indices), ["any value"]
        mean, low, high = np.array(
            [[np.average(curve.mean, weights=slices.counts)], [np.nan], [np.nan]]
        )
        slices = replace(slices, has_missing=False)
    else:
        level_count = len(slices) - has_pooled_level - slices.has_missing
        order = np.argsort(-curve.mean[:level_count], kind="stable")
        order = np.r_[order, level_count : len(slices)]
        indices, labels = order.argsort()[slices.slice_indices], [slices.labels[s] for s in order]
        mean, low, high = curve.mean[order], curve.low[order], curve.high[order]
    slices = replace(slices, slice_indices=indices, axis_positions=indices * 1.0, labels=labels)
    return effects.EffectCurve(slices, np.arange(len(mean)) * 1.0, mean, low, high, curve.shape)
