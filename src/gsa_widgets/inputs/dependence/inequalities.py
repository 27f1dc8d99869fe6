"""Inequalities between columns, such as start <= end: their detection and their enforcement."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..._types import BoolArray, EncodedRows, FloatArray, IndexArray
from ..columns import ColumnEncoding
from ..space import InputSpace
from .block import BlockModel, RepairedModel
from .independence_tests import FAMILYWISE_ERROR_RATE

_SCREENING_ROWS = 64
_CHUNK_CELLS = 1 << 22


@dataclass(frozen=True, eq=False)
class ColumnScale:
    """Maps a column's codes to positions, which compare with those of the same ``unit``.

    The codes of a date column count from its own first date, so two columns' do not compare.
    """

    unit: Hashable = None
    codes: FloatArray | None = None
    positions: FloatArray | None = None

    @classmethod
    def from_encoding(cls, column: ColumnEncoding) -> "ColumnScale":
        if column.codes is None:
            return cls()
        is_present = ~np.isnan(column.codes)
        levels, codes = pd.Index(column.levels[is_present]), column.codes[is_present]
        if column.is_nominal:  # Text has an order only if it is ISO 8601 dates.
            try:
                levels = pd.to_datetime(levels.astype(str), format="ISO8601", utc=True)
            except ValueError:
                return cls(column)
            if not levels.is_monotonic_increasing:
                return cls(column)
        if isinstance(levels, pd.CategoricalIndex):
            return cls(levels.dtype, codes, levels.codes.astype(float))
        if isinstance(levels, pd.PeriodIndex):
            return cls(levels.dtype, codes, levels.asi8.astype(float))
        kind = levels.inferred_type
        if kind.startswith("date"):
            elapsed = pd.to_datetime(levels, utc=True) - pd.Timestamp("1970-01-01", tz="UTC")
            return cls("date", codes, elapsed.total_seconds().to_numpy())
        if kind.startswith("timedelta"):
            return cls("duration", codes, pd.to_timedelta(levels).total_seconds().to_numpy())
        return cls() if kind == "decimal" else cls(column)

    def to_positions(self, values: EncodedRows) -> FloatArray:
        if self.codes is None or self.positions is None:
            return values.astype(float)
        return np.where(np.isnan(values), np.nan, np.interp(values, self.codes, self.positions))


@dataclass(frozen=True, eq=False)
class Inequality:
    """``x[columns[0]] + gap <= x[columns[1]]`` on their ``scales``, unless either is missing."""

    columns: IndexArray
    scales: tuple[ColumnScale, ColumnScale]
    gap: float = 0.0

    def compute_positions(self, rows: EncodedRows) -> tuple[FloatArray, FloatArray]:
        lower, upper = rows[:, self.columns].T
        return self.scales[0].to_positions(lower), self.scales[1].to_positions(upper)

    def is_satisfied(self, rows: EncodedRows) -> BoolArray:
        lower, upper = self.compute_positions(rows)
        return ~(lower + self.gap > upper)


def find_inequalities(
    space: InputSpace, data: FloatArray, is_eligible: BoolArray
) -> list[Inequality]:
    """Find the inequalities that hold in all rows of ``space``, and significantly in ``data``."""
    is_dispersed = np.fmax.reduce(data) > np.fmin.reduce(data)
    columns = np.flatnonzero(is_eligible & is_dispersed)
    scales = {j: ColumnScale.from_encoding(space.columns[j]) for j in columns.tolist()}
    found = []
    for unit in dict.fromkeys(scale.unit for scale in scales.values()):
        members = np.array([j for j, scale in scales.items() if scale.unit == unit])
        if len(members) == 1:
            continue
        positions = np.array([scales[j].to_positions(data[:, j]) for j in members])
        log_threshold = np.log(0.1 * FAMILYWISE_ERROR_RATE / len(columns) ** 2)
        for pair in _iter_ordered_pairs(positions):
            if _compute_log_p_value(*positions[pair]) < log_threshold:
                lower, upper = members[pair]
                found.append(Inequality(members[pair], (scales[lower], scales[upper])))
    return _measure_gaps(space, found) if found else []


def _iter_ordered_pairs(positions: FloatArray) -> Iterator[IndexArray]:
    """Yield the pairs of columns with overlapping ranges, of which the first is never greater."""
    is_candidate = np.fmax.reduce(positions, axis=1)[:, None] > np.fmin.reduce(positions, axis=1)
    for row in positions[:, :_SCREENING_ROWS].T.copy():
        is_candidate &= ~(row[:, None] > row)
    for pair in np.argwhere(is_candidate):
        lower, upper = positions[pair[0]], positions[pair[1]]
        if not (lower > upper).any() and (lower < upper).any():
            yield pair


def _compute_log_p_value(lower: FloatArray, upper: FloatArray) -> float:
    """Return the log probability that ``lower <= upper`` holds after a random permutation.

    The test is exact. In descending order, each value of ``lower`` takes one of the values of
    ``upper`` that are left, and those that are large enough include all that are taken.
    """
    is_complete = ~np.isnan(lower + upper)
    lower, upper = np.sort(lower[is_complete]), np.sort(upper[is_complete])
    remaining = np.arange(1, len(lower) + 1)
    return float(np.log1p(-upper.searchsorted(lower) / remaining).sum())


def _measure_gaps(space: InputSpace, inequalities: list[Inequality]) -> list[Inequality]:
    """Give each inequality its smallest gap in all the data, and drop those that a row breaks."""
    assert space.data is not None
    row_count, step = space.data.shape[0], max(1, _CHUNK_CELLS // len(space))
    gaps = np.full(len(inequalities), np.inf)
    for start in range(0, row_count, step):
        rows = space.get_data_rows(np.arange(start, min(start + step, row_count)))
        pairs = (inequality.compute_positions(rows) for inequality in inequalities)
        gaps = np.fmin(gaps, [np.fmin.reduce(upper - lower) for lower, upper in pairs])
    # The factor keeps rounding from excluding the row that has the smallest gap.
    pairs_with_gaps = zip(inequalities, gaps * (1 - 1e-9), strict=True)
    return [replace(inequality, gap=gap) for inequality, gap in pairs_with_gaps if gap >= 0]


def drop_implied_inequalities(
    inequalities: Sequence[Inequality], is_complete: BoolArray
) -> list[Inequality]:
    """Return the transitive reduction, through the columns that have no missing value."""
    weak, strict = np.zeros((2, len(is_complete), len(is_complete)), np.float32)
    for inequality in inequalities:
        pair = tuple(inequality.columns)
        weak[pair], strict[pair] = 1, inequality.gap > 0
    implies_weak = (weak * is_complete) @ weak
    implies_strict = (strict * is_complete) @ weak + (weak * is_complete) @ strict
    is_implied = np.where(strict, implies_strict, implies_weak) > 0
    return [item for item in inequalities if not is_implied[tuple(item.columns)]]


class OrderedModel(RepairedModel):
    """A model whose draws satisfy ``inequalities``. A valid draw of ``inner`` is not changed.

    In any other, free cells move to the nearest values of ``data`` that are valid: up in half of
    the rows, and down in the others. The cells move little, and so do the marginals.
    """

    def __init__(
        self, inner: BlockModel, inequalities: Sequence[Inequality], data: FloatArray
    ) -> None:
        self.inner_model = inner
        self.dimension_count, self.cells_per_draw = inner.dimension_count, inner.cells_per_draw
        scales = {j: s for q in inequalities for j, s in zip(q.columns, q.scales, strict=True)}
        self._levels = {j: np.unique(data[~np.isnan(data[:, j]), j]) for j in scales}
        self._positions = {j: scales[j].to_positions(self._levels[j]) for j in scales}
        # In this order, one sweep usually reaches the end of a chain of inequalities.
        means = {j: np.nanmean(scales[j].to_positions(data[:, j])) for j in scales}
        self.inequalities = sorted(inequalities, key=lambda item: means[item.columns[0]])

    def repair_draws(
        self, drawn: EncodedRows, rows: EncodedRows, kept: BoolArray, u: FloatArray
    ) -> EncodedRows:
        is_invalid = ~self._mark_valid(drawn.reshape(-1, rows.shape[1])).reshape(drawn.shape[:2])
        # The low digits of u are independent of the draw, so no further variate is consumed.
        rises_first = u[:, :1] * 2**20 % 1 < 0.5
        for side in (0, 1):
            index = np.nonzero(is_invalid & (rises_first == side))
            cells, free = np.asfortranarray(drawn[index]), np.asfortranarray(~kept[index])
            # The second pass returns the cells that a kept one, or the range, has stopped.
            self._move_cells(cells, free, side)
            self._move_cells(cells, free, 1 - side)
            # No value may fit between two kept cells, where the given row has a missing one.
            given = rows[index[0]]
            is_stuck = ~self._mark_valid(cells) & self._mark_valid(given) & ~free.all(axis=1)
            drawn[index] = np.where(is_stuck[:, None], given, cells)
        return drawn

    def _mark_valid(self, rows: EncodedRows) -> BoolArray:
        return np.asarray(np.all([item.is_satisfied(rows) for item in self.inequalities], axis=0))

    def _move_cells(self, rows: EncodedRows, free: BoolArray, side: int) -> None:
        """Lower the lower (``side=0``) or raise the upper cell of each broken inequality."""
        has_changed = len(rows) > 0
        while has_changed:
            has_changed = False
            for inequality in self.inequalities[:: 1 if side else -1]:
                j, (lower, upper) = inequality.columns[side], inequality.compute_positions(rows)
                broken = np.flatnonzero((lower + inequality.gap > upper) & free[:, j])
                if not len(broken):
                    continue
                if side:
                    index = self._positions[j].searchsorted(lower[broken] + inequality.gap)
                else:
                    shifted = self._positions[j] + inequality.gap
                    index = shifted.searchsorted(upper[broken], "right") - 1
                values = self._levels[j].take(index, mode="clip")
                has_changed |= bool((rows[broken, j] != values).any())
                rows[broken, j] = values
