"""The raw outputs of every row evaluated so far, indexed by the row's key."""

import threading

import numpy as np
import pandas as pd

from .._types import BoolArray, FloatArray, IndexArray, KeyArray
from ..errors import ModelError, format_names
from ..models.outputs import (
    OutputSchema,
    align_outputs_to_schema,
    get_column_names,
    match_output_columns,
)


class OutputStore:
    """Keys and outputs in order of arrival. A failed run's outputs are NaN.

    One thread may add while others read.
    """

    def __init__(self) -> None:
        self.schema: OutputSchema | None = None
        #: The outputs are named by a file's header, until a model names them.
        self.is_ingested = False
        self._lock = threading.RLock()
        self._size = 0
        self._reserved_capacity = 0
        self._keys: KeyArray = np.empty(0, np.uint64)
        self._values: FloatArray = np.empty((0, 1))
        # Hash tables over consecutive ranges of keys, each at least twice as long as the next.
        self._hash_tables: list[pd.Index] = []

    def __len__(self) -> int:
        return self._size

    @property
    def keys(self) -> KeyArray:
        return self._keys[: self._size]

    @property
    def values(self) -> FloatArray:
        """The outputs, read-only, with shape ``(rows, outputs)``."""
        view = self._values[: self._size]
        view.flags.writeable = False
        return view

    def get_snapshot(self) -> tuple[KeyArray, FloatArray]:
        """Return the keys and the outputs at one moment."""
        with self._lock:
            return self.keys, self.values

    def find_indices(self, keys: KeyArray) -> IndexArray:
        """Return the index of each key, or -1."""
        indices, start = np.full(len(keys), -1), 0
        with self._lock:
            for table in self._update_hash_tables():
                offsets = table.get_indexer(keys)
                np.copyto(indices, offsets + start, where=offsets >= 0)
                start += len(table)
        return indices

    def get_outputs(self, keys: KeyArray) -> FloatArray:
        """Return the outputs of ``keys``, read-only, with NaN for those that are absent."""
        with self._lock:
            start = self._size - len(keys)
            if start >= 0 and np.array_equal(self.keys[start:], keys):
                return self.values[start:]
            if not self._size:
                return np.full((len(keys), self._values.shape[1]), np.nan)
            indices = self.find_indices(keys)
            outputs = self.values.take(indices, axis=0)
        outputs[indices < 0] = np.nan
        return outputs

    def reserve_rows(self, row_count: int) -> None:
        """Make the next reallocation large enough for ``row_count`` more rows."""
        self._reserved_capacity = self._size + row_count

    def add_rows(
        self,
        keys: KeyArray,
        values: FloatArray | None,
        schema: OutputSchema | None,
        is_ingested: bool = False,
    ) -> None:
        """Append rows whose keys are distinct and new. Without ``values``, they failed."""
        with self._lock:
            if schema is not None:
                if not self.is_ingested:
                    values, schema = align_outputs_to_schema(self.schema, values, schema)
                self._reconcile_schema(schema, is_ingested)
            stop = self._size + len(keys)
            if stop > len(self._keys):
                capacity = max(stop, self._reserved_capacity, self._size * 3 // 2)
                self._resize_buffers(capacity, self._values.shape[1])
            self._keys[self._size : stop] = keys
            self._values[self._size : stop] = np.nan if values is None else values
            self._size = stop

    def remove_rows(self, keys: KeyArray) -> None:
        """Remove those of ``keys`` that are present."""
        with self._lock:
            indices = self.find_indices(keys)
            if (indices >= 0).any():
                self.retain_rows(np.bincount(indices[indices >= 0], minlength=self._size) == 0)

    def retain_rows(self, mask: BoolArray) -> None:
        with self._lock:
            self._keys, self._values = self.keys[mask], self.values[mask]
            self._size, self._hash_tables = len(self._keys), []

    def get_column_indices(self, schema: OutputSchema | None) -> IndexArray | None:
        """Return the stored column of each output in ``schema``, or None if they do not match."""
        if schema is None or self.schema is None:
            return None
        if schema == self.schema:
            return np.arange(schema.column_count)
        is_match = self.is_ingested or schema.is_compatible_with(self.schema)
        return match_output_columns(get_column_names(self.schema), schema) if is_match else None

    def _reconcile_schema(self, schema: OutputSchema, is_ingested: bool) -> None:
        # Ingested names that came with no number can be replaced.
        is_replaceable = self.is_ingested and schema != self.schema
        if self.schema is None or (is_replaceable and not np.isfinite(self.values).any()):
            self.schema, self.is_ingested = schema, is_ingested
            self._values = np.full((self._size, 1), np.nan)
            self._resize_buffers(len(self._keys), schema.column_count)
            return
        order = self.get_column_indices(schema) if self.is_ingested and not is_ingested else None
        if order is not None:
            self.schema, self.is_ingested, self._values = schema, False, self._values[:, order]
        elif schema != self.schema:
            raise ModelError(
                f"The model returned {_describe_schema(schema)} after returning "
                f"{_describe_schema(self.schema)}. It must return the same outputs for every row, "
                "with one row for each row given."
            )

    def _resize_buffers(self, row_count: int, column_count: int) -> None:
        keys, values = np.empty(row_count, np.uint64), np.empty((row_count, column_count))
        keys[: self._size], values[: self._size] = self.keys, self.values
        self._keys, self._values = keys, values

    def _update_hash_tables(self) -> list[pd.Index]:
        start = sum(map(len, self._hash_tables))
        if start < self._size:
            while self._hash_tables and len(self._hash_tables[-1]) < 2 * (self._size - start):
                start -= len(self._hash_tables.pop())
            self._hash_tables.append(pd.Index(self.keys[start:]))
        return self._hash_tables


def find_first_occurrences(keys: KeyArray) -> IndexArray:
    """Return the index of the first occurrence of each key, in increasing order."""
    ordered = np.sort(keys)
    if (ordered[1:] != ordered[:-1]).all():
        return np.arange(len(keys))
    return np.flatnonzero(~pd.Index(keys).duplicated())


def _describe_schema(schema: OutputSchema) -> str:
    if schema.kind == "plain":
        return f"{len(schema.labels)} output(s) per row"
    return f"the outputs {format_names(schema.labels)}"
