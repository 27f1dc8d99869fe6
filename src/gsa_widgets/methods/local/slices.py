"""Partition one input's sampled values into labeled slices for charts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._types import EncodedRows, FloatArray, IndexArray
from ...inputs.columns import ColumnEncoding

#: An input with at most this many values gets one slice per value.
_MAX_LEVELS = 12
_TICK_COUNT = 4
#: The milliseconds in each of NumPy's units that a range of dates is rounded to.
_TIME_UNITS = {"Y": 366 * 864e5, "M": 31 * 864e5, "D": 864e5, "m": 6e4, "s": 1e3}


@dataclass(frozen=True, eq=False)
class InputSlices:
    """Each row's encoded value, slice, and position on an axis. Missing values form the last slice.

    If ``is_discrete``, a slice is one level and the position is the slice index. Otherwise slices
    are quantile ranges and the position is the encoded value.
    """

    values: FloatArray
    slice_indices: IndexArray
    axis_positions: FloatArray
    labels: list[str]
    is_discrete: bool
    has_missing: bool
    #: Positions and labels, if the encoded values are neither the input's values nor dates.
    ticks: list[tuple[float, str]]

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def counts(self) -> IndexArray:
        return np.bincount(self.slice_indices, minlength=len(self))

    def compute_means(self, values: FloatArray) -> FloatArray:
        return np.bincount(self.slice_indices, values, len(self)) / self.counts

    def split_values(self) -> list[FloatArray]:
        return [self.values[self.slice_indices == s] for s in range(len(self))]


def slice_column(
    column: ColumnEncoding,
    x: EncodedRows,
    max_slices: int,
    y: FloatArray | None = None,
    max_levels: int = _MAX_LEVELS,
) -> InputSlices:
    """Slice by level or quantile. Beyond ``max_levels``, pool the weakest on ``y``, or rarest."""
    x = x.astype(float)
    is_present = ~np.isnan(x)
    values, inverse, counts = np.unique(x[is_present], return_inverse=True, return_counts=True)
    ticks: list[tuple[float, str]] = []
    if is_discrete := column.is_nominal or len(values) <= _MAX_LEVELS:
        scores = counts if y is None else np.abs(np.bincount(inverse, (y - y.mean())[is_present]))
        kept = np.sort(np.argsort(-scores / np.sqrt(counts), kind="stable")[:max_levels])
        slice_by_value = np.full(len(values), len(kept))
        slice_by_value[kept] = np.arange(len(kept))
        labels = format_labels(column, values[kept]) + ["(other)"] * (len(kept) < len(values))
    else:
        quantiles = (counts.cumsum() - counts / 2) / counts.sum()
        _, starts, slice_by_value = np.unique((quantiles * max_slices).astype(int), True, True)
        labels = format_ranges(column, values[starts], values[np.r_[starts[1:] - 1, -1]])
        if column.levels is not None and column.times is None:
            grid = np.linspace(values[0], values[-1], _TICK_COUNT)
            shown = values[np.unique(values.searchsorted(grid))]
            ticks = list(zip(shown.tolist(), format_labels(column, shown), strict=True))
    indices, has_missing = np.full(len(x), len(labels)), not is_present.all()
    indices[is_present] = slice_by_value[inverse]
    labels += ["missing"] * has_missing
    positions = indices.astype(float) if is_discrete else x
    return InputSlices(x, indices, positions, labels, is_discrete, has_missing, ticks)


def format_ranges(column: ColumnEncoding, low: FloatArray, high: FloatArray) -> list[str]:
    """Format the ranges between the encoded values ``low`` and ``high``."""
    if column.times is None:
        bounds = format_labels(column, np.r_[low, high], np.tile(high - low, 2))
    else:
        times = column.interpolate_times(np.r_[low, high])
        width = np.ptp(times) / len(low)
        unit: Any = next((unit for unit, size in _TIME_UNITS.items() if width >= 2 * size), "ms")
        texts = np.datetime_as_string(times.round().astype("datetime64[ms]"), unit)
        bounds = [text.replace("T", " ") for text in texts.tolist()]
    pairs = zip(bounds[: len(low)], bounds[len(low) :], strict=True)
    return [start if start == end else f"{start} to {end}" for start, end in pairs]


def format_labels(
    column: ColumnEncoding, values: FloatArray, widths: FloatArray | None = None
) -> list[str]:
    """Format encoded ``values``, rounding each to well within its slice's width."""
    if column.levels is not None:
        return [str(value).removesuffix(" 00:00:00") for value in column.decode_values(values)]
    if column.dtype.kind == "b":
        return [str(bool(value)) for value in values]
    if widths is not None:
        decimals = -np.floor(np.log10(np.where(widths > 0, widths / 4, 1e-300))).astype(int)
        values = np.array(list(map(round, values.tolist(), decimals.tolist()))) + 0.0
    count = len(set(values))
    digits = next((d for d in range(6, 17) if len({f"{x:.{d}g}" for x in values}) == count), 17)
    return ["\N{MINUS SIGN}" * int(value < 0) + f"{abs(value):.{digits}g}" for value in values]
