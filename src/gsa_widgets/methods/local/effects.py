"""Marginal effect curves E[y | x_i] and surfaces E[y | x_i, x_j], estimated from stored runs.

They are slice means with cluster-robust intervals, smoothed by Whittaker's (1923) method.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from scipy import ndimage, stats

from ..._types import BoolArray, EncodedRows, FloatArray, IndexArray
from ...designs.design import Design, MatrixDesign
from ...designs.population import get_population
from ...inputs.space import InputSpace
from ..context import AnalysisContext
from ..convergence import is_recomputable, reconstruct_request
from .shapes import (
    DIFFERS_IF_MISSING,
    FLAT,
    FLATNESS_ALPHA,
    describe_highest_level,
    describe_ordered_shape,
)
from .slices import InputSlices, slice_column

#: The first row of each block of these methods is an i.i.d. draw, as is any given-data row.
_IID_FIRST_ROW_METHODS = ("reliance", "sobol", "shapley", "morris")
#: With independent inputs, every row of these methods' designs follows the input distribution.
_IID_ALL_ROWS_METHODS = ("sobol", "shapley")
_MAX_ROWS, _MAX_CELLS = 24_000, 8_000_000
_FALLBACK_ROWS, _MIN_BLOCKS = 1024, 256
_ROUNDING_TOLERANCE = 1e-20


@dataclass(frozen=True, eq=False)
class EffectSample:
    """Rows from the input distribution, and their outputs ``y`` of shape ``(rows, outputs)``.

    Rows with equal ``block_ids`` share input values, and count as one observation.
    """

    space: InputSpace
    x: EncodedRows
    y: FloatArray
    block_ids: IndexArray
    is_independent: bool
    labels: Sequence[Hashable]

    @property
    def block_count(self) -> int:
        return len(np.unique(self.block_ids))

    def select_output(self, output: int) -> EffectSample:
        """Return the sample of one output, without its failed runs."""
        y = self.y[:, [min(output, self.y.shape[1] - 1)]]
        is_finite = np.isfinite(y[:, 0])
        x = self.x if is_finite.all() else self.x[is_finite]
        return replace(self, x=x, y=y[is_finite], block_ids=self.block_ids[is_finite])

    def slice_input(self, j: int, max_slices: int) -> InputSlices:
        return slice_column(self.space.columns[j], self.x[:, j], max_slices, self.y[:, 0])


@dataclass(frozen=True, eq=False)
class EffectCurve:
    """The output at ``positions`` on the axis of ``slices``, its 95% interval, and its shape."""

    slices: InputSlices
    positions: FloatArray
    mean: FloatArray
    low: FloatArray
    high: FloatArray
    shape: str


def create_fallback_design(context: AnalysisContext) -> MatrixDesign:
    """Return the rows to evaluate when no result provides an i.i.d. sample."""
    return context.get_shared_sample(min(_FALLBACK_ROWS, _MAX_CELLS // len(context.space)))


def load_stored_sample(
    context: AnalysisContext, results: Iterable[xr.Dataset]
) -> EffectSample | None:
    """Return the observed data, or the largest stored i.i.d. sample, without running the model."""
    max_rows = count_max_rows(context)
    context = replace(context.restrict_to_stored_runs(), drop_failed=True)
    if context.observed is not None:
        return evaluate_sample(context, context.get_shared_sample(max_rows))

    def has_iid_rows(result: xr.Dataset) -> bool:
        if not is_recomputable(result) or result.attrs["sampling"] != context.sampler.name:
            return False
        is_listed = result.attrs["method"] in _IID_FIRST_ROW_METHODS
        return is_listed or reconstruct_request(context, result).method.is_given_data

    def uses_all_rows(result: xr.Dataset) -> bool:
        return result.attrs["method"] in _IID_ALL_ROWS_METHODS and not context.is_dependent

    usable = filter(has_iid_rows, results)
    best = max(usable, key=lambda r: r.attrs["n"] * (4 if uses_all_rows(r) else 1), default=None)
    if best is None or best.attrs["n"] < _MIN_BLOCKS:
        fallback = create_fallback_design(context)
        if _is_stored(context, fallback).all():
            return evaluate_sample(context, fallback)
    if best is None:
        return None
    if best.attrs["method"] == "reliance":
        # Its base and reference rows are the first of the population.
        rows = MatrixDesign(get_population(context.sampler, context.seed).rows[:max_rows])
        count = np.r_[_is_stored(context, rows), False].argmin()
        return evaluate_sample(context, MatrixDesign(rows.matrix[:count])) if count else None
    design = reconstruct_request(context, best).create_plan().design
    # Within max_rows, prefer more blocks to more rows per block.
    blocks = np.arange(min(design.block_count, max_rows))
    slot_count = design.block_size if uses_all_rows(best) else 1
    slots = np.linspace(0, slot_count - 1, min(slot_count, max_rows // len(blocks))).astype(int)
    indices = (blocks[:, None] * design.block_size + np.unique(slots)).ravel()
    rows = MatrixDesign(design.build_rows(indices))
    if not (is_stored := _is_stored(context, rows)).any():
        return None
    sample = evaluate_sample(context, MatrixDesign(rows.matrix[is_stored]))
    return replace(sample, block_ids=indices[is_stored] // design.block_size)


def compute_effect_curves(sample: EffectSample, columns: Sequence[int]) -> list[EffectCurve]:
    """Return the curve of the first output along each of ``columns``.

    With independent inputs, the other columns' main effects are subtracted to reduce variance.
    """
    slices, effects = _fit_main_effects(sample, columns)
    residuals, curves = sample.y[:, 0] - effects.sum(axis=0), []
    for j, input_slices, effect in zip(columns, slices, effects, strict=True):
        column, y = sample.space.columns[j], residuals + effect
        curve = compute_marginal_curve(sample, j, input_slices, y)
        if column.is_nominal:
            # The displayed levels are selected by effect size, so test the shape on all levels.
            levels = slice_column(column, sample.x[:, j], 1, max_levels=len(y))
            curve = replace(curve, shape=compute_marginal_curve(sample, j, levels, y).shape)
        curves.append(curve)
    return curves


def compute_effect_surface(
    sample: EffectSample,
    pair: tuple[int, int],
    adjusted_columns: Sequence[int] = (),
    max_slices: int = 20,
) -> tuple[InputSlices, InputSlices, FloatArray]:
    """Return the slices of two inputs and the mean output per cell, which is NaN if empty.

    The main effects of ``adjusted_columns`` are subtracted, as in `compute_effect_curves`.
    """
    max_slices = int(np.clip(np.sqrt(sample.block_count / 3), 3, max_slices))
    first, second = (sample.slice_input(j, max_slices) for j in pair)
    effects = _fit_main_effects(sample, [*pair, *(j for j in adjusted_columns if j not in pair)])[1]
    totals, counts = tables = np.zeros((2, len(first), len(second)))
    cells = first.slice_indices, second.slice_indices
    np.add.at(totals, cells, sample.y[:, 0] - effects[2:].sum(axis=0))
    np.add.at(counts, cells, 1)
    is_empty = counts == 0
    for axis, slices in enumerate((first, second), start=1):
        if not slices.is_discrete:
            ordered = np.moveaxis(tables, axis, 0)[: len(slices) - slices.has_missing]
            ordered[:] = ndimage.gaussian_filter1d(ordered, 0.5, axis=0, mode="nearest")
    return first, second, totals / np.where(is_empty, np.nan, counts)


def compute_histograms(slices: InputSlices, y: FloatArray, edges: FloatArray) -> FloatArray:
    """Return the normalized histogram of ``y`` in each slice, and last over all rows."""
    counts = np.histogram2d(slices.slice_indices, y, [np.arange(len(slices) + 1), edges])[0]
    return np.vstack([counts / slices.counts[:, None], counts.sum(axis=0) / len(y)])


def _is_stored(context: AnalysisContext, rows: MatrixDesign) -> BoolArray:
    return context.evaluator.is_stored(context.compute_keys(rows))


def evaluate_sample(context: AnalysisContext, rows: MatrixDesign) -> EffectSample:
    """Evaluate ``rows``, and average the replicates."""
    y, labels = evaluate_labeled_response(context, rows)
    is_independent = context.observed is None and not context.is_dependent
    return EffectSample(
        context.space, rows.matrix, y[:, 0], np.arange(len(y)), is_independent, labels
    )


def evaluate_labeled_response(
    context: AnalysisContext, design: Design
) -> tuple[FloatArray, Sequence[Hashable]]:
    """Return the outputs, averaged over replicates and NaN where they failed, and their labels."""
    y, labels = context.evaluate(design)
    y = np.where(np.isfinite(y), y, np.nan).reshape(
        *y.shape[:2], context.count_replicates(design), -1
    )
    return y.mean(axis=2), labels[: y.shape[3]]


def count_max_rows(context: AnalysisContext) -> int:
    return min(_MAX_ROWS, _MAX_CELLS // len(context.space))


def count_slices(sample: EffectSample) -> int:
    return int(np.clip(np.sqrt(sample.block_count) * (1 if sample.is_independent else 0.5), 3, 32))


def _fit_main_effects(
    sample: EffectSample, columns: Sequence[int]
) -> tuple[list[InputSlices], FloatArray]:
    """Return each column's slices and backfitted effect per row, which is 0 under dependence."""
    slices = [sample.slice_input(j, count_slices(sample)) for j in columns]
    effects = np.zeros((len(slices), len(sample.y)))
    residuals = sample.y[:, 0] - sample.y[:, 0].mean()
    # Too many slices per block would overfit the noise and make the intervals too narrow.
    is_fitted = np.cumsum(list(map(len, slices))) <= sample.block_count / 4
    for _ in range(2 if sample.is_independent else 0):
        for i in np.flatnonzero(is_fitted).tolist():
            residuals += effects[i]
            effects[i] = slices[i].compute_means(residuals)[slices[i].slice_indices]
            residuals -= effects[i]
    return slices, effects


def compute_marginal_curve(
    sample: EffectSample, j: int, slices: InputSlices, y: FloatArray
) -> EffectCurve:
    """Return the mean of ``y`` in the ``slices`` of input ``j``."""
    blocks = sample.block_ids
    mean, counts, scale = slices.compute_means(y), slices.counts, np.ptp(y) or 1.0
    # Cluster-robust standard errors. A cluster is the rows of one block in one slice.
    clusters, inverse = np.unique(blocks * len(slices) + slices.slice_indices, return_inverse=True)
    squares = np.bincount(inverse, (y - mean[slices.slice_indices]) / scale) ** 2
    cluster_counts = np.bincount(clusters % len(slices))
    dof = np.where(cluster_counts > 1, cluster_counts - 1, np.nan)
    error = np.sqrt(np.bincount(clusters % len(slices), squares) * cluster_counts / dof) / counts
    margin = stats.t.ppf(0.975, dof) * error * scale
    centered, total_dof = (mean - y.mean()) / scale, len(clusters) - len(slices)
    variance = squares.sum() / len(y) * len(clusters) / total_dof if total_dof else 1.0
    shape = _describe_shape(sample, j, slices, centered, variance)
    if not slices.is_discrete:
        end = len(slices) - slices.has_missing
        mean[:end] = y.mean() + scale * _smooth_means(centered[:end], counts[:end], variance)
    positions = slices.compute_means(slices.axis_positions)
    return EffectCurve(slices, positions, mean, mean - margin, mean + margin, shape)


def _smooth_means(mean: FloatArray, counts: IndexArray, variance: float) -> FloatArray:
    """Apply the Whittaker smoother that minimizes Mallows's Cp. Exact means are unchanged."""
    weights, differences = np.diag(counts), np.diff(np.eye(len(mean)), 2, axis=0)
    penalties = np.r_[0, np.logspace(-2, 4, 13)][:, None, None] * counts.mean()
    smoothers = np.linalg.solve(weights + penalties * (differences.T @ differences), weights[None])
    fits = smoothers @ mean
    risks = (fits - mean) ** 2 @ counts + 2 * variance * np.trace(smoothers, axis1=1, axis2=2)
    return fits[risks.argmin()].clip(mean.min(), mean.max())


def _describe_shape(
    sample: EffectSample, j: int, slices: InputSlices, mean: FloatArray, variance: float
) -> str:
    """Label the shape by isotonic regression. ``variance`` is the residual variance per row."""
    counts = slices.counts
    if _is_flat(mean, counts, variance):
        return FLAT
    if slices.has_missing:
        mean, counts = mean[:-1], counts[:-1]
        if _is_flat(mean, counts, variance):
            return DIFFERS_IF_MISSING
    if sample.space.columns[j].is_nominal:
        is_best = slices.slice_indices == np.argmax(mean - 2 * np.sqrt(variance / counts))
        return describe_highest_level(sample.space, j, sample.x[is_best.argmax(), j])
    return describe_ordered_shape(mean, counts.astype(float), variance * len(mean))


def _is_flat(mean: FloatArray, counts: IndexArray, variance: float) -> bool:
    if len(mean) < 2:
        return True
    threshold = (variance + _ROUNDING_TOLERANCE) * stats.chi2.isf(FLATNESS_ALPHA, len(mean) - 1)
    return bool(counts @ (mean - np.average(mean, weights=counts)) ** 2 <= threshold)
