"""Plot-ready arrays of the output's distribution, on a grid of thresholds.

They are aggregates, so the front end moves the threshold without a request, also in a report.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse, stats

from .._types import FloatArray, IndexArray
from ..errors import MissingRunsError
from ..inputs.disclosure import MIN_SHARED_ROWS, microaggregate
from ..inputs.space import InputSpace
from ..methods.local.slices import slice_column
from ..methods.uncertainty.sample import OutputDistribution, OutputSample
from ..methods.uncertainty.statistics import add_binomial_interval, compute_exceedance
from .axes import InputAxis

_PROBABILITIES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_MAX_THRESHOLDS, _MAX_FAN_OUTPUTS, _SLICE_COUNT = 160, 100, 5
#: The share of the rows that the grid may leave out at each end.
_TAIL_SHARE = 0.001
#: The axis of a positive output is logarithmic if the grid's top is this multiple of the median.
_LOG_SCALE_RATIO = 30
#: The chance that any input without an effect is marked as having one, at one threshold.
_FALSE_POSITIVE_RATE = 0.01


def build_uncertainty_arrays(
    space: InputSpace,
    sample: OutputSample,
    output: int,
    columns: Sequence[int],
    include_rows: bool,
    extra_threshold: float | None = None,
) -> dict[str, Any]:
    """Build one output's statistics, and its exceedance overall and in slices of ``columns``."""
    distribution = sample.get_distribution(min(output, len(sample.labels) - 1))
    min_share = _get_min_share(space, distribution, include_rows)
    if distribution.block_count < 2 or min_share > _PROBABILITIES[0]:
        raise MissingRunsError("Too few rows have this output to describe its distribution.")
    masked = _mask_outputs(distribution, min_share)
    scale, grid = _create_thresholds(masked.y)
    thresholds = grid if extra_threshold is None else np.union1d(grid, [extra_threshold])
    # Masking moves at most one run of outputs across a threshold.
    exceedance = masked.estimate_exceedance(thresholds) + np.c_[[0, -min_share, min_share]]
    return {
        "source": sample.source,
        "runCount": sample.run_count,
        "blockCount": distribution.block_count,
        "failedShare": distribution.failed_share,
        "mean": distribution.estimate_mean(),
        "sd": distribution.estimate_sd(),
        "quantiles": masked.estimate_quantiles(_PROBABILITIES),
        "scale": scale,
        "domain": [grid[0], grid[-1]],
        "thresholds": thresholds,
        "exceedance": exceedance.clip(0, 1).astype(np.float32),
        "drivers": _build_drivers(space, masked, thresholds, columns, min_share),
    }


def build_fan_arrays(space: InputSpace, sample: OutputSample, include_rows: bool) -> dict[str, Any]:
    """Build the quantiles of evenly spaced outputs, with the shape ``(outputs, quantiles)``."""
    count = len(sample.labels)
    outputs = np.linspace(0, count - 1, min(count, _MAX_FAN_OUTPUTS)).round().astype(int)
    quantiles = np.full((len(outputs), len(_PROBABILITIES)), np.nan)
    for row, output in zip(quantiles, outputs.tolist(), strict=True):
        distribution = sample.get_distribution(output)
        min_share = _get_min_share(space, distribution, include_rows)
        if len(distribution.y) and min_share <= _PROBABILITIES[0]:
            row[:] = np.quantile(_mask_outputs(distribution, min_share).y, _PROBABILITIES)
    return {"outputs": outputs, "quantiles": quantiles}


def _get_min_share(
    space: InputSpace, distribution: OutputDistribution, include_rows: bool
) -> float:
    """Return the share of the sample that stands for `MIN_SHARED_ROWS` rows of data, or 0."""
    if include_rows or space.data is None:
        return 0
    return MIN_SHARED_ROWS / max(min(distribution.block_count, space.data.shape[0]), 1)


def _mask_outputs(distribution: OutputDistribution, min_share: float) -> OutputDistribution:
    """Microaggregate the outputs whose value less than ``min_share`` of the sample has."""
    if not min_share:
        return distribution
    y, row_count = distribution.y, round(MIN_SHARED_ROWS / min_share)
    reference = np.quantile(y, (np.arange(row_count) + 0.5) / row_count, method="inverted_cdf")
    counts = reference.searchsorted(y, "right") - reference.searchsorted(y)
    return replace(
        distribution, y=np.where(counts > MIN_SHARED_ROWS, y, microaggregate(y, reference))
    )


def _create_thresholds(y: FloatArray) -> tuple[str, FloatArray]:
    """Return "linear" or "log", and round values that enclose all but the tails of ``y``."""
    low, median, high = np.quantile(y, [_TAIL_SHARE, 0.5, 1 - _TAIL_SHARE])
    if low > 0 and high > _LOG_SCALE_RATIO * median:
        grid = np.geomspace(low / 1.2, high * 1.2, _MAX_THRESHOLDS)
        return "log", np.unique([float(f"{value:.2g}") for value in grid])
    if low == high:
        low, high = y.min(), y.max()
    # Below this relative width, the thresholds would not be distinct numbers.
    width = max(high - low or abs(high) or 1, 1e-9 * abs(high)) / _MAX_THRESHOLDS
    exponent = int(np.floor(np.log10(width)))
    factor = next(factor for factor in (1, 2, 5, 10) if factor * 10.0**exponent >= width)
    first, last = np.array([low, high]) / (factor * 10.0**exponent)
    multiples = range(int(np.floor(first)) - 1, int(np.ceil(last)) + 2)
    return "linear", np.array([float(f"{factor * i}e{exponent}") for i in multiples])


def _build_drivers(
    space: InputSpace,
    distribution: OutputDistribution,
    thresholds: FloatArray,
    columns: Sequence[int],
    min_share: float,
) -> list[dict[str, Any]]:
    """Build each input's exceedance by slice, and its first-order index of the exceedance.

    ``share`` is the variance between the slices, net of sampling noise. It is 0 where a
    cluster-robust chi-squared test cannot tell the slices apart.
    """
    y, drivers = distribution.y, []
    overall = compute_exceedance(y, thresholds)
    residuals: FloatArray = (y[:, None] > thresholds) - overall.astype(np.float32)
    for j in columns:
        slices = slice_column(space.columns[j], distribution.x[:, j], _SLICE_COUNT, y)
        axis, counts = InputAxis(space, j, slices, not min_share), slices.counts
        is_shown = axis.is_shown & (counts >= min_share * len(y))
        if len(slices) < 2 or not is_shown.any():
            continue
        cluster_ids = distribution.block_ids * len(slices) + slices.slice_indices
        clusters, cluster_indices = np.unique(cluster_ids, return_inverse=True)
        sums = _sum_rows(residuals, cluster_indices)
        deviations = _sum_rows(sums, clusters % len(slices)) / counts[:, None]
        between, noise = counts @ deviations**2, np.einsum("ij,ij->j", sums, sums) / len(y)
        chances = (overall + deviations).clip(0, 1)
        if min_share:
            unit = min_share * len(y) / counts[:, None]
            chances = ((chances / unit).round() * unit).clip(0, 1)
        intervals = add_binomial_interval(chances, np.bincount(clusters % len(slices))[:, None])
        critical = stats.chi2.isf(_FALSE_POSITIVE_RATE / len(columns), len(slices) - 1)
        # The chi-squared approximation fails for a few events in a small slice.
        is_disjoint = intervals[1].max(axis=0) > intervals[2].min(axis=0)
        is_clear = (between > critical * noise) & is_disjoint
        variance = np.where(is_clear, len(y) * overall * (1 - overall), np.inf)
        drivers.append(
            {
                "name": space.names[j],
                "labels": np.array(axis.labels)[is_shown[axis.is_shown]].tolist(),
                "share": ((between - (len(slices) - 1) * noise) / variance).astype(np.float32),
                "exceedance": intervals[:, is_shown].astype(np.float32),
            }
        )
    return drivers


def _sum_rows(values: FloatArray, group_indices: IndexArray) -> FloatArray:
    entries = np.ones(len(values), values.dtype), (group_indices, np.arange(len(values)))
    return sparse.csr_array(entries) @ values
