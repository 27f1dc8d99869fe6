"""Conversion of encoded rows to the model's batch format: the type and dtypes of ``X``."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._types import EncodedRows, IndexArray
from .columns import ColumnEncoding, group_columns_by_dtype


def to_dense(cells: EncodedRows | sparse.csr_array) -> EncodedRows:
    return cells if isinstance(cells, np.ndarray) else cells.toarray()


class BatchFormat(ABC):
    """Converts encoded rows, which it may overwrite, to a batch for the model."""

    @abstractmethod
    def build_batch(self, rows: EncodedRows) -> Any:
        """Return all ``rows`` as one batch."""

    def iter_rows(self, rows: EncodedRows) -> Iterator[Any]:
        """Iterate over ``rows``, for a model that is not vectorized."""
        return iter(self.build_batch(rows))


class ArrayFormat(BatchFormat):
    """A numeric array."""

    def build_batch(self, rows: EncodedRows) -> Any:
        return rows


@dataclass(frozen=True, eq=False)
class SparseFormat(BatchFormat):
    """A scipy sparse matrix or array of class ``container_type``."""

    container_type: type

    def build_batch(self, rows: EncodedRows) -> Any:
        # SciPy's conversion calls nonzero on the floats, which is ten times slower than on a mask.
        cells, d = np.flatnonzero(rows != 0), rows.shape[1]
        starts = cells.searchsorted(np.arange(len(rows) + 1) * d)
        # scikit-learn's trees reject 64-bit indices, and no batch is large enough to need them.
        index = (cells % d).astype(np.int32), starts.astype(np.int32)
        return self.container_type(sparse.csr_array((rows.ravel()[cells], *index), rows.shape))

    def iter_rows(self, rows: EncodedRows) -> Iterator[Any]:
        return (self.build_batch(row[None]) for row in rows)


@dataclass(frozen=True, eq=False)
class TensorFormat(BatchFormat):
    """A torch tensor, with the dtype and device of the empty tensor ``template``."""

    template: Any

    def build_batch(self, rows: EncodedRows) -> Any:
        return self.template.new_tensor(rows)


@dataclass(frozen=True, eq=False)
class FrameFormat(BatchFormat):
    """A pandas DataFrame."""

    column_labels: pd.Index
    columns: Sequence[ColumnEncoding]

    def build_batch(self, rows: EncodedRows) -> Any:
        if self._has_single_dtype:
            values = rows.astype(self.columns[0].dtype, copy=False)
            return pd.DataFrame(values, columns=self.column_labels.copy(), copy=False)
        numeric = (
            pd.DataFrame(rows[:, columns].astype(dtype, copy=False), copy=False)
            for dtype, columns in self._columns_by_dtype.items()
        )
        decoded = (self.columns[j].decode_values(rows[:, j]) for j in self._decoded_columns)
        frame = pd.concat([*numeric, *decoded], axis=1, ignore_index=True)
        order = np.concatenate([*self._columns_by_dtype.values(), self._decoded_columns]).argsort()
        frame = frame.take(order, axis=1)
        frame.columns = self.column_labels.copy()
        return frame

    def iter_rows(self, rows: EncodedRows) -> Iterator[Any]:
        frame = self.build_batch(rows)
        # As objects, integers stay integers in a row that also holds floats.
        frame = frame if self._has_single_dtype else frame.astype(object)
        return (row for _, row in frame.iterrows())

    @cached_property
    def _columns_by_dtype(self) -> dict[np.dtype[Any], IndexArray]:
        return group_columns_by_dtype(c.dtype if c.levels is None else None for c in self.columns)

    @cached_property
    def _decoded_columns(self) -> IndexArray:
        numeric = np.concatenate([[], *self._columns_by_dtype.values()])
        return np.setdiff1d(np.arange(len(self.columns)), numeric)

    @property
    def _has_single_dtype(self) -> bool:
        return len(self._columns_by_dtype) == 1 and len(self._decoded_columns) == 0


@dataclass(frozen=True, eq=False)
class ObjectArrayFormat(BatchFormat):
    """An array of text, dates or objects."""

    frame_format: FrameFormat
    dtype: np.dtype[Any]

    def build_batch(self, rows: EncodedRows) -> Any:
        return np.array(self.frame_format.build_batch(rows), dtype=self.dtype)


@dataclass(frozen=True, eq=False)
class PolarsFormat(BatchFormat):
    """A polars DataFrame. A template holds a column's levels or, if numeric, its missing value."""

    templates: Sequence[Any]
    columns: Sequence[ColumnEncoding]

    def build_batch(self, rows: EncodedRows) -> Any:
        import polars as pl

        def build_series(template: Any, column: ColumnEncoding, encoded: EncodedRows) -> Any:
            if column.levels is not None:
                return template.gather(column.get_level_indices(encoded))
            values = pl.Series(template.name, encoded, nan_to_null=template.has_nulls())
            return values.cast(template.dtype)

        return pl.DataFrame(list(map(build_series, self.templates, self.columns, rows.T)))

    def iter_rows(self, rows: EncodedRows) -> Iterator[Any]:
        return self.build_batch(rows).iter_rows(named=True)
