"""Designs whose rows take some groups from a row A and the others from a row B.

`PickFreezeDesign` is the design of Sobol' indices (Saltelli, 2002): A, B, and for each group g
the row AB_g. `TrajectoryDesign` goes from A to B one group at a time (Morris, 1991).
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeGuard

import numpy as np

from .._types import BoolArray, EncodedRows, FloatArray, IndexArray, KeyArray
from ..inputs.grouping import Grouping
from .design import Design
from .hashing import RESOLUTION, CellHasher

#: From this many columns on, rows are built by copying one row and patching it.
MIN_PATCH_COLUMNS = 512
_CHUNK_CELLS = 1 << 15


@dataclass(frozen=True, eq=False)
class HybridDesign(Design):
    """Block ``i`` combines ``base[i]`` and ``other[i]``; memory is independent of its size."""

    base: EncodedRows
    other: EncodedRows
    grouping: Grouping

    @property
    def block_count(self) -> int:
        return len(self.base)

    @abstractmethod
    def is_from_other(self, blocks: IndexArray, slots: IndexArray, groups: IndexArray) -> BoolArray:
        """Return whether each row takes each of ``groups`` from ``other``."""

    def get_group_ranks(self, blocks: IndexArray) -> IndexArray:
        """Return each group's rank for `get_rank_windows`: one row per block, or one for all."""
        raise NotImplementedError

    def get_rank_windows(self, slots: IndexArray) -> tuple[IndexArray, IndexArray, BoolArray]:
        """Return `is_from_other` as ``(start, stop, inverted)``, for expansion on another device.

        A slot takes from ``other`` the groups with ``start <= rank < stop`` or, if ``inverted``,
        their complement.
        """
        raise NotImplementedError

    def compute_output_deltas(self, y: FloatArray, blocks: IndexArray) -> FloatArray:
        """Return the change in the outputs ``y`` of ``blocks`` that each group's step causes."""
        raise NotImplementedError

    @abstractmethod
    def find_varying_groups(self, block: int, slots: IndexArray) -> BoolArray:
        """Return the mask of the groups that can differ among ``slots`` of ``block``."""

    @abstractmethod
    def _sum_by_slot(self, blocks: slice, by_group: KeyArray) -> KeyArray:
        """For each slot, sum ``by_group`` over the groups that it takes from ``other``."""

    def compute_keys(self, hasher: CellHasher) -> KeyArray:
        keys = np.empty((self.block_count, self.block_size), np.uint64)
        step = max(1, _CHUNK_CELLS // len(hasher.salts))
        for start in range(0, self.block_count, step):
            blocks = slice(start, start + step)
            base = hasher.hash_cells(self.base[blocks])
            changes = self.grouping.sum_by_group(self._hash_other(hasher, blocks) - base)
            keys[blocks] = self._sum_by_slot(blocks, changes) + base.sum(axis=1, keepdims=True)
        return keys.ravel()

    def _hash_other(self, hasher: CellHasher, blocks: slice) -> KeyArray:
        return hasher.hash_cells(self.other[blocks])

    def build_rows(self, index: IndexArray) -> EncodedRows:
        blocks, slots = np.divmod(index, self.block_size)
        d = self.base.shape[1]
        if d < MIN_PATCH_COLUMNS:
            from_other = self.is_from_other(blocks, slots, self.grouping.labels)
            return np.where(from_other, self.other.take(blocks, 0), self.base.take(blocks, 0))
        rows = np.empty((len(index), d), self.base.dtype)
        starts = np.flatnonzero(np.diff(blocks, prepend=-1))
        for start, stop in zip(starts, [*starts[1:], len(index)], strict=True):
            first_row, columns, values = self.build_patch(int(blocks[start]), slots[start:stop])
            if len(columns) == d:
                rows[start:stop] = values
            else:
                rows[start:stop] = first_row
                rows[start:stop, columns] = values
        return rows

    def build_patch(
        self, block: int, slots: IndexArray
    ) -> tuple[EncodedRows, IndexArray, EncodedRows]:
        """Return rows of one block as the first row, the columns that vary, and their values."""
        labels, blocks = self.grouping.labels, np.array([block])
        base, other = self.base[block], self.other[block]
        first_row = np.where(self.is_from_other(blocks, slots[:1], labels)[0], other, base)
        columns = np.flatnonzero(self.find_varying_groups(block, slots)[labels])
        if 4 * len(columns) > len(labels):  # A dense copy is then faster than a scatter.
            columns = np.arange(len(labels))
        from_other = self.is_from_other(blocks, slots, labels[columns])
        return first_row, columns, np.where(from_other, other[columns], base[columns])


@dataclass(frozen=True, eq=False)
class PickFreezeDesign(HybridDesign):
    """Each group swapped in turn: A, AB_1 ... AB_G, then BA_1 ... BA_G, then B.

    A is ``base`` and B is ``other``. AB_g is A with group g from B, and BA_g the reverse.
    """

    has_reverse_swaps: bool = False
    has_other_row: bool = True

    @property
    def block_size(self) -> int:
        return 1 + len(self.grouping) * (1 + self.has_reverse_swaps) + self.has_other_row

    @cached_property
    def group_by_slot(self) -> IndexArray:
        """The group that each slot swaps, or -1."""
        groups = np.tile(np.arange(len(self.grouping)), 1 + self.has_reverse_swaps)
        return np.concatenate([[-1], groups, [-1]])[: self.block_size].astype(np.int32)

    def is_from_other(self, blocks: IndexArray, slots: IndexArray, groups: IndexArray) -> BoolArray:
        return (self.group_by_slot[slots, None] == groups) ^ (slots[:, None] > len(self.grouping))

    def get_group_ranks(self, blocks: IndexArray) -> IndexArray:
        return np.arange(len(self.grouping), dtype=np.int32)[None]

    def get_rank_windows(self, slots: IndexArray) -> tuple[IndexArray, IndexArray, BoolArray]:
        return self.group_by_slot[slots], self.group_by_slot[slots] + 1, slots > len(self.grouping)

    def compute_output_deltas(self, y: FloatArray, blocks: IndexArray) -> FloatArray:
        return y[:, 1 : 1 + len(self.grouping)] - y[:, :1]

    def find_varying_groups(self, block: int, slots: IndexArray) -> BoolArray:
        both_sides = slots[0] <= len(self.grouping) < slots[-1]
        varying = np.full(len(self.grouping) + 1, both_sides)
        varying[self.group_by_slot[slots]] = True
        return varying[:-1]

    def _sum_by_slot(self, blocks: slice, by_group: KeyArray) -> KeyArray:
        total = by_group.sum(axis=1, keepdims=True)
        reverse = [total - by_group] if self.has_reverse_swaps else []
        return np.hstack([np.zeros_like(total), by_group, *reverse, total])[:, : self.block_size]

    def build_rows(self, index: IndexArray) -> EncodedRows:
        d, group_count = self.base.shape[1], len(self.grouping)
        first, stop = index[0] // self.block_size, index[-1] // self.block_size + 1
        if d >= MIN_PATCH_COLUMNS:
            return self._build_wide_rows(index)
        if (stop - first) * self.block_size > 2 * len(index):
            return super().build_rows(index)
        # Most rows of these blocks are requested: broadcast whole blocks, then write the swaps.
        base, other = self.base[first:stop], self.other[first:stop]
        rows = np.empty((len(base), self.block_size, d), base.dtype)
        rows[:, : 1 + group_count] = base[:, None]
        rows[:, 1 + group_count :] = other[:, None]
        rows[:, 1 + self.grouping.labels, np.arange(d)] = other
        if self.has_reverse_swaps:
            rows[:, 1 + group_count + self.grouping.labels, np.arange(d)] = base
        start = index[0] - first * self.block_size
        if index[-1] - index[0] == len(index) - 1:
            return rows.reshape(-1, d)[start : start + len(index)]
        return rows.reshape(-1, d).take(index - first * self.block_size, axis=0)

    def _build_wide_rows(self, index: IndexArray) -> EncodedRows:
        """Copy each row from A or B, and then write its one group from the other."""
        blocks, slots = np.divmod(index, self.block_size)
        is_reverse = slots > len(self.grouping)
        rows = self.base.take(blocks, axis=0)
        rows[is_reverse] = self.other[blocks[is_reverse]]
        groups = self.group_by_slot[slots]
        sizes = np.where(groups < 0, 0, self.grouping.sizes[groups])
        i = np.repeat(np.arange(len(index)), sizes)
        offsets = self.grouping.starts[groups] - (sizes.cumsum() - sizes)
        columns = self.grouping.order[np.arange(len(i)) + offsets[i]]
        cells = blocks[i], columns
        rows[i, columns] = np.where(is_reverse[i], self.base[cells], self.other[cells])
        return rows


class FiniteDifferenceDesign(PickFreezeDesign):
    """``other`` is a step from ``base``. A step too small for the rounding grid is not rounded."""

    def _hash_other(self, hasher: CellHasher, blocks: slice) -> KeyArray:
        other, columns = self.other[blocks], hasher.inexact_columns
        hashes, x = hasher.hash_cells(other), other[:, columns].astype(float)
        steps = np.abs(x - self.base[blocks][:, columns])
        is_small = (steps > 0) & (steps < 256 * RESOLUTION * hasher.compute_scales(x))
        if is_small.any():
            exact = replace(hasher, is_rounding=False).hash_inexact_cells(x)
            hashes[:, columns] = np.where(is_small, exact, hashes[:, columns])
        return hashes


@dataclass(frozen=True, eq=False)
class TrajectoryDesign(HybridDesign):
    """Paths from ``base`` to ``other``: step ``t`` of block ``i`` moves group ``order[i, t]``."""

    order: IndexArray

    @property
    def block_size(self) -> int:
        return len(self.grouping) + 1

    @cached_property
    def step_by_group(self) -> IndexArray:
        """The step at which each group moves: the inverse of ``order``."""
        steps = np.empty(self.order.shape, np.int32)
        np.put_along_axis(steps, self.order, np.arange(len(self.grouping)), axis=1)
        return steps

    def is_from_other(self, blocks: IndexArray, slots: IndexArray, groups: IndexArray) -> BoolArray:
        steps = self.step_by_group[blocks[0] : blocks[-1] + 1].take(groups, axis=1)
        steps = steps if len(steps) == 1 else steps.take(blocks - blocks[0], axis=0)
        return steps < slots.astype(np.int32)[:, None]

    def get_group_ranks(self, blocks: IndexArray) -> IndexArray:
        return self.step_by_group[blocks]

    def get_rank_windows(self, slots: IndexArray) -> tuple[IndexArray, IndexArray, BoolArray]:
        return np.zeros(len(slots), np.int32), slots.astype(np.int32), np.zeros(len(slots), bool)

    def compute_output_deltas(self, y: FloatArray, blocks: IndexArray) -> FloatArray:
        return compute_deltas_by_group(y, self.step_by_group[blocks])

    def find_varying_groups(self, block: int, slots: IndexArray) -> BoolArray:
        varying = np.zeros(len(self.grouping), bool)
        varying[self.order[block, slots[0] : slots[-1]]] = True
        return varying

    def _sum_by_slot(self, blocks: slice, by_group: KeyArray) -> KeyArray:
        totals = np.zeros((len(by_group), self.block_size), np.uint64)
        np.take_along_axis(by_group, self.order[blocks], axis=1).cumsum(axis=1, out=totals[:, 1:])
        return totals


def compute_deltas_by_group(y: FloatArray, step_by_group: IndexArray) -> FloatArray:
    """Return the differences of ``y`` along axis 1, indexed by the group that caused each."""
    return np.diff(y, axis=1)[np.arange(len(y))[:, None], step_by_group]


def is_standard_hybrid_design(design: Design) -> TypeGuard[PickFreezeDesign | TrajectoryDesign]:
    """Return whether ``design`` keeps the standard `build_rows`, so an adapter may replace it."""
    standard = (PickFreezeDesign.build_rows, TrajectoryDesign.build_rows)
    is_hybrid = isinstance(design, PickFreezeDesign | TrajectoryDesign)
    return is_hybrid and type(design).build_rows in standard
