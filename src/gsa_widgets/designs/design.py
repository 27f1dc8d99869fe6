"""The base class of designs: blocks of rows that are analysed, or dropped, together."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from .._types import EncodedRows, FloatArray, IndexArray, KeyArray
from .hashing import CellHasher

_CHUNK_CELLS = 1 << 15


class Design(ABC):
    """Rows built on demand. Row ``i`` is slot ``i % block_size`` of block ``i // block_size``."""

    @property
    @abstractmethod
    def block_count(self) -> int:
        """The number of blocks."""

    @property
    @abstractmethod
    def block_size(self) -> int:
        """The number of rows in one block."""

    def __len__(self) -> int:
        return self.block_count * self.block_size

    @abstractmethod
    def build_rows(self, index: IndexArray) -> EncodedRows:
        """Build the rows at an increasing ``index``, in an array that the caller may modify."""

    def compute_keys(self, hasher: CellHasher) -> KeyArray:
        """Compute the key of every row. Equal rows have equal keys, in any design."""
        keys = np.empty(len(self), np.uint64)
        step = max(1, _CHUNK_CELLS // len(hasher.salts))
        for start in range(0, len(self), step):
            index = np.arange(start, min(start + step, len(self)))
            # On short rows, einsum is faster than sum.
            keys[index] = np.einsum("ij->i", hasher.hash_cells(self.build_rows(index)))
        return keys


@dataclass(frozen=True, eq=False)
class MatrixDesign(Design):
    """A design whose rows are stored in ``matrix``."""

    matrix: EncodedRows
    rows_per_block: int = 1

    @property
    def block_count(self) -> int:
        return len(self.matrix) // self.rows_per_block

    @property
    def block_size(self) -> int:
        return self.rows_per_block

    def build_rows(self, index: IndexArray) -> EncodedRows:
        return self.matrix.take(index, axis=0)


@dataclass(frozen=True, eq=False)
class RepeatDesign(Design):
    """The first blocks of ``design`` under distinct keys, to replicate a stochastic model."""

    design: Design
    repeated_block_count: int

    @property
    def block_count(self) -> int:
        return self.repeated_block_count

    @property
    def block_size(self) -> int:
        return self.design.block_size

    def build_rows(self, index: IndexArray) -> EncodedRows:
        return self.design.build_rows(index)

    def compute_keys(self, hasher: CellHasher) -> KeyArray:
        return self.derive_repeat_keys(self.design.compute_keys(hasher)[: len(self)])

    @staticmethod
    def derive_repeat_keys(keys: KeyArray) -> KeyArray:
        """Return the keys under which the rows with ``keys`` are evaluated a second time."""
        return keys + 1


@dataclass(frozen=True, eq=False)
class StackedDesign(Design):
    """Designs with equal block counts, side by side: a block holds that block of each part.

    The rows of the first part follow the inputs' distribution.
    """

    parts: tuple[Design, ...]

    @property
    def block_count(self) -> int:
        return self.parts[0].block_count

    @property
    def block_size(self) -> int:
        return sum(part.block_size for part in self.parts)

    def build_rows(self, index: IndexArray) -> EncodedRows:
        blocks, slots = np.divmod(index, self.block_size)
        positions, rows = [], []
        for part in self.parts:
            if len(selected := np.flatnonzero((slots >= 0) & (slots < part.block_size))):
                positions.append(selected)
                rows.append(part.build_rows(blocks[selected] * part.block_size + slots[selected]))
            slots = slots - part.block_size
        return np.concatenate(rows)[np.argsort(np.concatenate(positions))]

    def compute_keys(self, hasher: CellHasher) -> KeyArray:
        keys = [part.compute_keys(hasher).reshape(self.block_count, -1) for part in self.parts]
        return np.hstack(keys).ravel()

    def split_outputs(self, y: FloatArray) -> list[FloatArray]:
        """Return each part's share of ``y``, which has the shape ``(blocks, block_size, ...)``."""
        return np.split(y, np.cumsum([part.block_size for part in self.parts[:-1]], dtype=int), 1)
