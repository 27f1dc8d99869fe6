"""Nearest-neighbor hot deck (Andridge and Little, 2010), for blocks too wide for a mixture.

A joint draw is a row of the data. A conditional draw copies the free columns from a donor: a row
that is near the given columns in Gower's (1971) distance.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..._types import BoolArray, EncodedRows, FloatArray, IndexArray
from ..batch_formats import to_dense
from .block import BlockModel, Chain, sample_categorical

_DONOR_POOL_SIZE = 1000
_NEIGHBOR_COUNT = 8
_MAX_COMPARED_COLUMNS = 64


@dataclass(eq=False)
class HotDeckModel(BlockModel):
    """A hot deck whose donors are the rows of ``data`` in the shuffled ``row_order``."""

    data: EncodedRows | sparse.csr_array
    row_order: IndexArray
    is_nominal: BoolArray

    def __post_init__(self) -> None:
        self.dimension_count = 1
        self.cells_per_draw = self.data.shape[1] + _DONOR_POOL_SIZE

    def draw_chain(self, rows: EncodedRows, chain: Chain, u: FloatArray) -> EncodedRows:
        donors = self.row_order[(u * len(self.row_order)).astype(int)].repeat(len(chain.stops), 1)
        for i, kept in enumerate(chain.kept):
            index = np.arange(len(rows)) if len(chain.steps) == 1 else np.array([i])
            partial = np.flatnonzero(kept.any(axis=1) & ~kept.all(axis=1))
            if len(partial):
                nearest = self._find_nearest_donors(rows[index], kept[partial])
                chosen = sample_categorical(nearest, u[index])
                donors[np.ix_(index, partial)] = self.row_order[chosen]
        return to_dense(self.data[donors.ravel()]).reshape(*donors.shape, -1)

    @cached_property
    def _transposed_pool(self) -> EncodedRows | sparse.csr_array:
        """The donor pool, transposed for fast access to a few columns."""
        pool = self.data[self.row_order[:_DONOR_POOL_SIZE]].T
        return np.ascontiguousarray(pool) if isinstance(pool, np.ndarray) else pool.tocsr()

    def _find_nearest_donors(self, rows: EncodedRows, kept: BoolArray) -> BoolArray:
        """For each row and mask, mark the donors that match its kept cells, else the nearest."""
        compared = [*map(_select_compared_columns, kept)]
        columns, index = np.unique(np.concatenate(compared), return_inverse=True)
        sums = sparse.csr_array((np.ones(len(index)), index, np.cumsum([0, *map(len, compared)])))
        cells = to_dense(self._transposed_pool[columns]).astype(float)
        distance = np.empty((len(rows), len(kept), cells.shape[1]))
        width = (np.fmax.reduce(cells, axis=1) - np.fmin.reduce(cells, axis=1))[:, None]
        # Unequal nominal levels are at distance 1, as are a missing and a present value.
        scale = np.where(self.is_nominal[columns, None] | ~(width > 0), 1, width)
        for total, row in zip(distance, rows[:, columns, None], strict=True):
            differences = np.fmin(np.abs(cells - row) / scale, 1)
            differences[np.isnan(row[:, 0])] = ~np.isnan(cells[np.isnan(row[:, 0])])
            total[:] = sums @ differences
        # A single exact match is the row itself, which would make the draw deterministic.
        matches = (distance == 0).sum(axis=2, keepdims=True)
        rank = min(_NEIGHBOR_COUNT, cells.shape[1] - 1)
        radius = np.partition(distance, rank, axis=2)[..., rank, None]
        return np.where(matches > 1, distance == 0, (distance > 0) & (distance <= radius))


def _select_compared_columns(kept: BoolArray) -> IndexArray:
    """Subsample the kept columns: half evenly spaced, half adjacent to the free columns."""
    columns = np.flatnonzero(kept)
    if len(columns) <= _MAX_COMPARED_COLUMNS:
        return columns
    boundaries = np.flatnonzero(np.diff(columns, prepend=-1, append=len(kept)) > 1)
    adjacent = (boundaries + np.arange(-8, 8)[:, None]).clip(0, len(columns) - 1)
    adjacent = adjacent[np.argsort(np.abs(np.arange(-8, 8) + 0.5), kind="stable")].ravel()
    spaced = np.linspace(0, len(columns) - 1, _MAX_COMPARED_COLUMNS // 2).astype(int)
    return columns[np.union1d(adjacent[: _MAX_COMPARED_COLUMNS // 2], spaced)]
