"""An input's axis in a chart. Every value and label of an input reaches a chart through it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._types import BoolArray, FloatArray
from ..inputs.disclosure import is_disclosable, is_shared, mask_values
from ..inputs.space import InputSpace
from ..methods.local.slices import InputSlices, format_ranges
from .density import BIN_COUNTS, compute_round_edges

#: A logarithmic axis needs this ratio between the 95th and the 5th percentile.
_MIN_LOG_RATIO = 5
#: It must also reduce the skewness by this factor, which an exponential distribution's does not.
_MIN_SKEWNESS_RATIO = 3


@dataclass(frozen=True, eq=False)
class InputAxis:
    """The axis of input ``j``. Without ``include_rows`` it omits or masks rare values."""

    space: InputSpace
    j: int
    slices: InputSlices
    include_rows: bool

    @cached_property
    def is_shown(self) -> BoolArray:
        """The mask of the slices that may appear."""
        if self.include_rows:
            return np.ones(len(self.slices), bool)
        return np.array([is_shared(self.space, self.j, x) for x in self.slices.split_values()])

    @property
    def labels(self) -> list[str]:
        """The labels of the slices that appear."""
        labels, column = self.slices.labels, self.space.columns[self.j]
        if not self.include_rows and not self.slices.is_discrete:
            parts = self.slices.split_values()[: len(labels) - self.slices.has_missing]
            bounds = np.array([[x.min(), x.max()] for x in parts]).T
            ranges = format_ranges(column, *mask_values(self.space, self.j, bounds))
            # Other levels have no value between two codes, so a masked code decodes to a real one.
            if column.levels is not None and column.times is None:
                is_allowed = is_disclosable(self.space, self.j, bounds).all(axis=0)
                words = ["low", *["…"] * (len(parts) - 2), "high"][: len(parts)]
                ranges = np.where(is_allowed, ranges, words).tolist()
            labels = ranges + labels[len(ranges) :]
        return [label for label, is_shown in zip(labels, self.is_shown, strict=True) if is_shown]

    @cached_property
    def scale(self) -> str:
        if self.slices.is_discrete:
            return "linear"
        if self.space.columns[self.j].times is not None:
            return "time"
        is_log = self.space.compute_once(_mark_log_inputs)[self.j]
        return "log" if is_log and np.nanmin(self.slices.values) > 0 else "linear"

    def describe_axis(self) -> dict[str, Any]:
        ticks = self.slices.ticks
        positions = [position for position, _ in ticks]
        if not self.include_rows and not is_disclosable(self.space, self.j, positions).all():
            low, *_, high = mask_values(self.space, self.j, positions)
            ticks = [(low, "low"), (high, "high")]
        return {
            "name": self.space.names[self.j],
            "levels": self.labels if self.slices.is_discrete else None,
            "ordered": not self.space.columns[self.j].is_nominal,
            "scale": self.scale,
            "ticks": ticks,
        }

    def convert_positions(self, positions: FloatArray) -> FloatArray:
        """Return the coordinates of ``positions`` among the slices. A hidden level's is NaN."""
        if self.slices.is_discrete:
            indices = np.where(self.is_shown, self.is_shown.cumsum() - 1, np.nan)
            return indices[positions.round().astype(int)]
        column = self.space.columns[self.j]
        return column.interpolate_times(positions) if self.scale == "time" else positions

    def convert_curve(self, positions: FloatArray, values: FloatArray) -> FloatArray:
        """Return the points that may appear: their coordinates, above the rows of ``values``."""
        points = np.vstack([positions, values])
        if self.slices.is_discrete:
            points = points[:, self.is_shown]
        elif not self.include_rows:
            is_missing = np.isnan(positions)
            present, missing = points[:, ~is_missing], points[:, is_missing]
            x = np.unique(mask_values(self.space, self.j, present[0]))
            masked = np.array([x, *(np.interp(x, present[0], row) for row in present[1:])])
            missing = missing if is_shared(self.space, self.j, [np.nan]) else missing[:, :0]
            points = np.hstack([masked, missing])
        return np.vstack([self.convert_positions(points[0]), points[1:]])

    def compute_edges(self, coordinates: FloatArray, row_count: int) -> list[FloatArray]:
        """Return sets of bin edges for ``coordinates``, as `compute_round_edges` does."""
        if self.slices.is_discrete:
            return [np.arange(max(self.is_shown.sum(), 1) + 1) - 0.5] * len(BIN_COUNTS)
        if self.scale == "log":
            return [10**edges for edges in compute_round_edges(np.log10(coordinates), row_count)]
        return compute_round_edges(coordinates, row_count)


def _mark_log_inputs(space: InputSpace) -> BoolArray:
    """Mark the inputs whose logarithms are far more symmetric, by Bowley's skewness."""

    def compute_skewness(low: FloatArray, median: FloatArray, high: FloatArray) -> FloatArray:
        return np.abs(high + low - 2 * median) / (high - low)

    quantiles = space.quantile(np.tile([[0.05], [0.5], [0.95]], len(space))).astype(float)
    with np.errstate(all="ignore"):
        log_skewness = compute_skewness(*np.log(quantiles))
        is_symmetric = _MIN_SKEWNESS_RATIO * log_skewness < compute_skewness(*quantiles)
    is_numeric = np.array([column.levels is None for column in space.columns])
    return is_numeric & is_symmetric & (quantiles[2] > _MIN_LOG_RATIO * quantiles[0])
