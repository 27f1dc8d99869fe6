"""Adapters for functions and Keras models."""

from functools import partial
from itertools import groupby
from time import perf_counter
from typing import Any, TypeAlias

import numpy as np

from .._types import FloatArray, IndexArray
from ..designs.design import Design
from ..designs.pick_freeze import MIN_PATCH_COLUMNS, TrajectoryDesign
from ..errors import ModelError
from ..inputs.batch_formats import ArrayFormat
from ..inputs.named_inputs import NamedCall, NamedRow, describe_unbound_parameters
from ..inputs.space import InputSpace
from .base import MAX_BATCH_BYTES, BatchModelAdapter, BatchResult, BatchResults, ModelAdapter
from .inplace_batches import evaluate_inplace_batches
from .outputs import ONE_ROW_HINT, OutputSchema, RawOutputs, parse_batch_output, parse_row_output
from .sparse_batches import build_model_batch, split_by_block

_RowResult: TypeAlias = tuple[int, FloatArray, OutputSchema | None]
_MIN_INPLACE_BATCH_SIZE = 32
#: Setting up and verifying a reused batch costs about as much as building this many batches.
_MIN_INPLACE_CALLS = 4
_COPY_BYTES_PER_SECOND = 1e10
#: From NumPy's message for a string as an index.
_INDEX_TYPE_ERROR_TEXT = "are valid indices"


class BatchFunctionAdapter(BatchModelAdapter):
    """A function of a batch of rows. Long runs of steps of a wide trajectory reuse one batch."""

    #: The size of a batch that takes as long to copy as the last call took. Calls get at least
    #: this much, so that reusing a batch never multiplies a slow function's overhead.
    _call_bytes = MAX_BATCH_BYTES
    _is_inplace_safe = True

    def predict_batch(self, space: InputSpace, design: Design, index: IndexArray) -> RawOutputs:
        if call := NamedCall.from_signature(self.source, space):
            returned = call(call.build_columns(space, design.build_rows(index)))
            return parse_batch_output(returned, len(index), ONE_ROW_HINT)
        batch, start_time = build_model_batch(space, design, index), perf_counter()
        returned = self.source(batch)
        self._call_bytes = int((perf_counter() - start_time) * _COPY_BYTES_PER_SECOND)
        return parse_batch_output(returned, len(index), ONE_ROW_HINT)

    def get_call_hint(self, space: InputSpace) -> str:
        return describe_unbound_parameters(self.source, space) or ONE_ROW_HINT

    def get_max_batch_size(self, space: InputSpace, design: Design, max_bytes: int) -> int:
        size = super().get_max_batch_size(space, design, max_bytes)
        fits = self._call_bytes < max_bytes and self._supports_inplace_batches(space, design)
        return max(size, design.block_size) if fits else size

    def evaluate_rows(self, space: InputSpace, design: Design, index: IndexArray) -> BatchResults:
        if not self._supports_inplace_batches(space, design):
            yield from super().evaluate_rows(space, design, index)
            return
        assert isinstance(design, TrajectoryDesign)
        size = super().get_max_batch_size(space, design, self._call_bytes)
        size, is_pending = max(size, _MIN_INPLACE_BATCH_SIZE), np.ones(len(index), bool)
        for rows in split_by_block(design, index):
            if self._is_inplace_safe and len(rows) >= _MIN_INPLACE_CALLS * size:
                grid = rows[: len(rows) // size * size].reshape(size, -1)
                result, self._is_inplace_safe = evaluate_inplace_batches(self.source, design, grid)
                if result is not None:
                    is_pending[index.searchsorted(result.row_indices)] = False
                    yield result
        pending = index[is_pending]
        step = super().get_max_batch_size(space, design, MAX_BATCH_BYTES)
        for start in range(0, len(pending), step):
            yield from super().evaluate_rows(space, design, pending[start : start + step])

    def _supports_inplace_batches(self, space: InputSpace, design: Design) -> bool:
        return (
            self._is_inplace_safe
            and isinstance(design, TrajectoryDesign)
            and isinstance(space.layout, ArrayFormat)
            and design.block_size >= 2 * MIN_PATCH_COLUMNS
            and NamedCall.from_signature(self.source, space) is None
        )


class RowFunctionAdapter(ModelAdapter):
    """A function of one row."""

    is_vectorized = False
    #: Whether the function indexes an array row by name; None until a call has shown it.
    _reads_names: bool | None = None

    def get_call_hint(self, space: InputSpace) -> str:
        return describe_unbound_parameters(self.source, space)

    def evaluate_rows(self, space: InputSpace, design: Design, index: IndexArray) -> BatchResults:
        finished: list[_RowResult] = []
        call, encoded = NamedCall.from_signature(self.source, space), design.build_rows(index)
        rows = call.iter_rows(space, encoded) if call else space.layout.iter_rows(encoded)
        try:
            for row_index, row in zip(index, rows, strict=True):
                try:
                    returned = (
                        call(row) if call else self._call_with_row(space, design, row_index, row)
                    )
                except Exception as error:
                    yield from _flush_row_results(finished)
                    yield BatchResult(np.array([row_index]), error=error)
                else:
                    finished.append((row_index, *parse_row_output(returned)))
        except (KeyboardInterrupt, SystemExit, ModelError):
            yield from _flush_row_results(finished)
            raise
        yield from _flush_row_results(finished)

    def _call_with_row(self, space: InputSpace, design: Design, row_index: int, row: Any) -> Any:
        """Pass a `NamedRow` only while it may be needed: a plain array is faster to index."""
        if not isinstance(row, np.ndarray):
            return self.source(row)
        if self._reads_names is False:
            try:
                return self.source(row)
            except IndexError as error:
                if _INDEX_TYPE_ERROR_TEXT not in str(error):
                    raise
            # Only some rows are read by name. The function may have modified this one.
            row = next(space.layout.iter_rows(design.build_rows(np.array([row_index]))))
        row = row.view(NamedRow)
        row.get_index = partial(self._resolve_name, space)
        returned = self.source(row)
        if self._reads_names is None:
            self._reads_names = False
        return returned

    def _resolve_name(self, space: InputSpace, name: str) -> int:
        self._reads_names = True
        return space.get_index(name)


def _flush_row_results(finished: list[_RowResult]) -> BatchResults:
    """Empty ``finished``, merging consecutive rows with the same schema."""
    runs, finished[:] = finished.copy(), []
    for schema, group in groupby(runs, key=lambda run: run[2]):
        index, values, _ = zip(*group, strict=True)
        yield BatchResult(np.array(index), None if schema is None else np.array(values), schema)


class KerasAdapter(BatchModelAdapter):
    """A Keras model, whose ``predict`` would print a bar and split every batch into 32 rows."""

    def predict_batch(self, space: InputSpace, design: Design, index: IndexArray) -> RawOutputs:
        batch = np.asarray(space.layout.build_batch(design.build_rows(index)))
        returned = self.source.predict_on_batch(batch)
        returned = tuple(returned) if isinstance(returned, list) else returned
        return parse_batch_output(returned, len(index))
