"""Dense ranks of a sample's columns, and quantile slices that never split tied values."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._types import BoolArray, EncodedRows, FloatArray, IndexArray
from ...inputs.marginals import MAX_DISCRETE_LEVELS

#: Arrays of this size fit in the CPU cache.
_CHUNK_CELLS = 1 << 16


def iter_chunks(indices: IndexArray, cells_per_index: int) -> Iterator[IndexArray]:
    """Split ``indices`` into cache-sized chunks."""
    step = max(1, _CHUNK_CELLS // cells_per_index)
    return (indices[start : start + step] for start in range(0, len(indices), step))


@dataclass(frozen=True, eq=False)
class SliceBatch:
    """``labels[j, i]`` is the slice of row ``i`` in column ``columns[j]``. Slices may be empty.

    If ``is_ordered``, slices are in ascending order and the last holds the missing values.
    Otherwise each slice is one level.
    """

    columns: IndexArray
    labels: IndexArray
    slice_count: int
    is_ordered: bool

    @cached_property
    def flat_labels(self) -> IndexArray:
        """``labels`` as indices into a flattened ``(columns, slice_count)`` array."""
        return self.labels + self.slice_count * np.arange(len(self.columns))[:, None]

    @cached_property
    def counts(self) -> FloatArray:
        return self.sum_by_slice(None)

    def sum_by_slice(self, values: FloatArray | None) -> FloatArray:
        """Sum per-row ``values``, or count rows if None, into shape ``(columns, slice_count)``."""
        weights = None if values is None else np.tile(values, len(self.columns))
        sums = np.bincount(self.flat_labels.ravel(), weights, len(self.columns) * self.slice_count)
        return sums.reshape(-1, self.slice_count).astype(float, copy=False)


class ColumnRanks:
    """``codes[j, i]`` is the dense rank of row ``i`` in column ``j``, with NaN as the last level.

    ``is_discrete`` marks the columns that are sliced by level: nominal, or with few levels.
    ``is_untied`` marks the ordered columns whose values are all distinct and not missing.
    """

    def __init__(self, x: EncodedRows, is_nominal: BoolArray | bool = False) -> None:
        n, d = x.shape
        codes = np.empty((d, n), np.min_scalar_type(n))
        level_counts, has_missing = np.empty(d, int), np.empty(d, bool)
        for columns in iter_chunks(np.arange(d), n):
            chunk = slice(columns[0], columns[-1] + 1)
            values = np.ascontiguousarray(x[:, chunk].T)
            # For one-byte dtypes the stable sort is a radix sort, which is many times faster.
            order = values.argsort(kind="stable" if x.itemsize == 1 else None)
            order += n * np.arange(len(values))[:, None]
            ascending = values.take(order)
            is_new = ascending[:, 1:] != ascending[:, :-1]
            has_missing[chunk] = np.isnan(ascending[:, -1])
            if has_missing[chunk].any():
                is_new &= ~np.isnan(ascending[:, :-1])
            ranks = np.zeros(values.shape, codes.dtype)
            ranks[:, 1:] = np.arange(1, n) if is_new.all() else is_new.cumsum(1, codes.dtype)
            codes[chunk].reshape(-1)[order] = ranks
            level_counts[chunk] = ranks[:, -1] + 1
        self.codes, self.level_counts, self.has_missing = codes, level_counts, has_missing
        is_low_cardinality = level_counts - has_missing <= MAX_DISCRETE_LEVELS
        self.is_discrete = is_nominal | (is_low_cardinality & (level_counts < n))
        self.is_untied = (level_counts == n) & ~has_missing & ~self.is_discrete

    def iter_slices(self, count: int, column_mask: BoolArray | bool = True) -> Iterator[SliceBatch]:
        """Yield batches of columns, sliced by level if discrete, else at ``count`` quantiles."""
        n, is_discrete = self.codes.shape[1], self.is_discrete & column_mask
        sizes = np.where(is_discrete, 2 ** np.ceil(np.log2(self.level_counts)), 0).astype(int)
        for size in np.unique(sizes[is_discrete]).tolist():
            for columns in iter_chunks(np.flatnonzero(sizes == size), max(n, size * count)):
                labels = self.codes[columns].astype(np.intp)
                yield SliceBatch(columns, labels, int(self.level_counts[columns].max()), False)
        if not (is_ordered := ~self.is_discrete & column_mask).any():
            return
        slice_by_rank = _assign_level_slices(np.ones(n, int), count)
        for columns in iter_chunks(np.flatnonzero(is_ordered), n):
            labels = np.empty((len(columns), n), np.intp)
            for column_labels, j in zip(labels, columns, strict=True):
                table = slice_by_rank if self.is_untied[j] else self._assign_tied_slices(j, count)
                table.take(self.codes[j], out=column_labels, mode="clip")
            yield SliceBatch(columns, labels, count + 1, is_ordered=True)

    def _assign_tied_slices(self, j: int, count: int) -> IndexArray:
        level_sizes = np.bincount(self.codes[j])
        if self.has_missing[j]:
            return np.append(_assign_level_slices(level_sizes[:-1], count), count)
        return _assign_level_slices(level_sizes, count)


def compute_dense_ranks(rows: EncodedRows) -> IndexArray:
    return ColumnRanks(rows).codes.T


def _assign_level_slices(level_sizes: IndexArray, count: int) -> IndexArray:
    """Return the slice of each level's midpoint. An odd ``count`` is symmetric under negation."""
    ends = level_sizes.cumsum()
    offsets = (2 * ends - level_sizes - ends[-1]) * count / (2 * ends[-1])
    return (np.rint if count % 2 else np.floor)(offsets).astype(np.intp) + count // 2


def round_to_odd(value: float, minimum: int, maximum: int) -> int:
    return min(max(int(value) | 1, minimum), maximum)
