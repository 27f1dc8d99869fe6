"""The input rows of stored runs. The store itself has only their keys.

Pinned rows, those of a `RunList`, are all retained. Of the others, those with the smallest keys
are: a uniform sample, whatever the order of evaluation.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from xxhash import xxh3_64_hexdigest

from .._types import BoolArray, EncodedRows, IndexArray, KeyArray
from ..designs.design import Design, RepeatDesign
from ..designs.run_list import RunList
from ..inputs.space import InputSpace
from .probes import find_smallest_keys

MAX_SAMPLED_ROWS, _MAX_SAMPLED_CELLS = 4096, 1 << 17


@dataclass(frozen=True, eq=False)
class RowChunk:
    """Rows with distinct keys. ``encoding`` is a digest of the inputs' names and levels."""

    encoding: str
    rows: EncodedRows
    keys: KeyArray
    is_pinned: BoolArray

    @cached_property
    def key_index(self) -> pd.Index:
        return pd.Index(self.keys)

    def select_rows(self, selection: slice | BoolArray) -> RowChunk:
        rows, keys = self.rows[selection], self.keys[selection]
        return RowChunk(self.encoding, rows, keys, self.is_pinned[selection])


class RetainedRows:
    """One chunk for each encoding. Chunks are immutable, so other threads may read them."""

    def __init__(self) -> None:
        self.chunks: dict[str, RowChunk] = {}
        #: The chunks added since the last write to a journal, or None if there is no journal.
        self.unwritten_chunks: list[RowChunk] | None = None

    def get_runs(self, space: InputSpace) -> RunList:
        """Return the rows that have the encoding of ``space``."""
        chunk = self.chunks.get(_compute_encoding_digest(space))
        if chunk is None:
            return RunList(np.empty((0, len(space)), space.dtype), keys=np.empty(0, np.uint64))
        if chunk.rows.dtype != space.dtype:  # A study of another table may share the cache.
            with np.errstate(invalid="ignore", over="ignore"):
                is_exact = (chunk.rows.astype(space.dtype) == chunk.rows) | np.isnan(chunk.rows) & (
                    space.dtype.kind == "f"
                )
            chunk = chunk.select_rows(is_exact.all(axis=1))
        return RunList(chunk.rows.astype(space.dtype, copy=False), keys=chunk.keys)

    def retain_rows(
        self, space: InputSpace, design: Design, indices: IndexArray, keys: KeyArray
    ) -> None:
        """Retain ``indices`` of ``design``, or a sample of them. Their ``keys`` are distinct."""
        if isinstance(design, RepeatDesign):
            return
        encoding, is_pinned = _compute_encoding_digest(space), isinstance(design, RunList)
        max_count = len(keys) if is_pinned else _get_max_sampled_rows(len(space))
        if len(keys) > max_count:
            chosen = find_smallest_keys(keys, max_count)
            indices, keys = indices[chosen], keys[chosen]
        if (known := self.chunks.get(encoding)) is not None:
            positions, sampled = known.key_index.get_indexer(keys), known.keys[~known.is_pinned]
            is_new = positions < 0
            if is_pinned:
                is_new |= ~known.is_pinned[positions]
            elif len(sampled) >= max_count:
                is_new &= keys < sampled.max()
            indices, keys = indices[is_new], keys[is_new]
        if len(keys):
            order = np.argsort(indices)
            rows = design.build_rows(indices[order])
            self.add_chunk(RowChunk(encoding, rows, keys[order], np.full(len(keys), is_pinned)))

    def add_chunk(self, chunk: RowChunk) -> None:
        if self.unwritten_chunks is not None:
            self.unwritten_chunks.append(chunk)
        self.chunks[chunk.encoding] = _merge_chunks(self.chunks.get(chunk.encoding), chunk)


def _merge_chunks(old: RowChunk | None, new: RowChunk) -> RowChunk:
    if old is None:
        return new
    positions, is_pinned = old.key_index.get_indexer(new.keys), old.is_pinned.copy()
    is_pinned[positions[(positions >= 0) & new.is_pinned]] = True
    new = new.select_rows(positions < 0)
    pairs = (old.rows, new.rows), (old.keys, new.keys), (is_pinned, new.is_pinned)
    merged = RowChunk(new.encoding, *map(np.concatenate, pairs))
    sampled, max_count = merged.keys[~merged.is_pinned], _get_max_sampled_rows(new.rows.shape[1])
    if len(sampled) <= max_count:
        return merged
    threshold = np.partition(sampled, max_count)[max_count]
    return merged.select_rows(merged.is_pinned | (merged.keys < threshold))


def _get_max_sampled_rows(input_count: int) -> int:
    return min(MAX_SAMPLED_ROWS, max(_MAX_SAMPLED_CELLS // input_count, 1))


def _compute_encoding_digest(space: InputSpace) -> str:
    return xxh3_64_hexdigest(space.column_salts.astype("<u8").tobytes())
