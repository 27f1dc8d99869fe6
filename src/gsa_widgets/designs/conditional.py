"""Designs that keep a subset S of a base row and sample the rest from p(x_~S | x_S).

They estimate Var E[Y | X_S] for dependent inputs: Sobol' indices as in Kucherenko, Tarantola and
Annoni (2012), and Shapley effects along permutations as in Song, Nelson and Staum (2016).
"""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._types import BoolArray, EncodedRows, FloatArray, IndexArray
from ..inputs.grouping import Grouping
from ..inputs.sampler import Sampler
from .design import Design

_CHUNK_CELLS = 1 << 23
#: A conditional draw is expensive, and is needed twice: for the row's key and for the model.
_MAX_CACHED_CHUNKS = 3


@dataclass(frozen=True, eq=False)
class ConditionalDesign(Design):
    """Block ``i`` holds the rows A and B, the conditional draws given A, then the probe rows.

    A is drawn at ``base_points[i]``. B and the conditional draws share ``redraw_points[i]``
    (common random numbers), so a draw does not depend on how the kept columns are grouped.

    Each entry of ``probe_groups[i]`` adds two rows: A with that group drawn given the rest, and,
    if it ``is_swappable``, A with that group from B. An unused slot (such as those of the entry
    -1) repeats A, which costs no model run.
    """

    sampler: Sampler
    grouping: Grouping
    base_points: FloatArray
    redraw_points: FloatArray
    probe_groups: IndexArray
    is_swappable: BoolArray
    _chunk_cache: dict[int, EncodedRows] = field(default_factory=dict, init=False, repr=False)

    @property
    def block_count(self) -> int:
        return len(self.base_points)

    @property
    def block_size(self) -> int:
        return 2 + self.conditional_row_count + 2 * self.probe_groups.shape[1]

    @property
    @abstractmethod
    def conditional_row_count(self) -> int:
        """The number of rows in a block besides A, B and the probe rows."""

    @abstractmethod
    def _fill_conditional_rows(
        self, rows: EncodedRows, a: EncodedRows, b: EncodedRows, blocks: slice
    ) -> None:
        """Write the conditional rows of ``blocks`` into ``rows``, shape ``(blocks, slots, d)``."""

    def build_rows(self, index: IndexArray) -> EncodedRows:
        chunk_size = self._blocks_per_chunk * self.block_size
        first, last = index[0] // chunk_size, index[-1] // chunk_size
        if first == last:
            return self._get_chunk(first).take(index - first * chunk_size, axis=0)
        parts = np.split(index, np.flatnonzero(np.diff(index // chunk_size)) + 1)
        return np.concatenate([self.build_rows(part) for part in parts])

    @property
    def _blocks_per_chunk(self) -> int:
        return max(1, _CHUNK_CELLS // (self.block_size * len(self.grouping.labels)))

    def _get_chunk(self, chunk: int) -> EncodedRows:
        rows = self._chunk_cache.get(chunk)
        if rows is None:
            start = chunk * self._blocks_per_chunk
            rows = self._build_blocks(slice(start, start + self._blocks_per_chunk))
            if len(self._chunk_cache) >= _MAX_CACHED_CHUNKS:
                self._chunk_cache.popitem()
            self._chunk_cache[chunk] = rows
        return rows

    def _build_blocks(self, blocks: slice) -> EncodedRows:
        u, probes = self.redraw_points[blocks], self.probe_groups[blocks]
        labels, probe_start = self.grouping.labels, 2 + self.conditional_row_count
        a, b = self.sampler.draw_rows(self.base_points[blocks]), self.sampler.draw_rows(u)
        rows = np.empty((len(a), self.block_size, len(labels)), a.dtype)
        rows[:, 0], rows[:, 1], rows[:, probe_start:] = a, b, a[:, None]
        self._fill_conditional_rows(rows[:, 2:probe_start], a, b, blocks)
        for group in np.unique(probes[probes >= 0]):
            (i, slots), free = np.nonzero(probes == group), labels == group
            rows[i, probe_start + slots] = self.sampler.draw_conditional(a[i], free, u[i])
            if self.is_swappable[group]:
                rows[i, probe_start + probes.shape[1] + slots] = np.where(free, b[i], a[i])
        return rows.reshape(-1, len(labels))


@dataclass(frozen=True, eq=False)
class ConditionalSubsetDesign(ConditionalDesign):
    """One conditional draw for each row of ``kept_masks``, given the groups that it marks.

    If ``has_swaps``, the rows AB_1 ... AB_G (A with one group from B) follow.
    """

    kept_masks: BoolArray
    has_swaps: bool = False

    @property
    def conditional_row_count(self) -> int:
        return len(self.kept_masks) + self.has_swaps * len(self.grouping)

    def _fill_conditional_rows(
        self, rows: EncodedRows, a: EncodedRows, b: EncodedRows, blocks: slice
    ) -> None:
        labels, count = self.grouping.labels, len(self.kept_masks)
        if count:
            free = ~self.kept_masks[:, labels]
            rows[:, :count] = self.sampler.draw_for_masks(a, free, self.redraw_points[blocks])
        if self.has_swaps:
            rows[:, count:] = a[:, None]
            rows[:, count + labels, np.arange(len(labels))] = b


@dataclass(frozen=True, eq=False)
class ConditionalChainDesign(ConditionalDesign):
    """Conditional draws given the first 1, 2, ... groups of the permutation ``order[i]``."""

    order: IndexArray

    @property
    def conditional_row_count(self) -> int:
        return len(self.grouping) - 1

    @cached_property
    def step_by_group(self) -> IndexArray:
        """The step at which each group is first kept: the inverse of ``order``."""
        return self.order.argsort(axis=1)

    def _fill_conditional_rows(
        self, rows: EncodedRows, a: EncodedRows, b: EncodedRows, blocks: slice
    ) -> None:
        steps = self.step_by_group[blocks][:, self.grouping.labels]
        stops = np.arange(self.conditional_row_count) + 1
        rows[:] = self.sampler.draw_chain(a, steps, self.redraw_points[blocks], stops)


def find_cross_group_constraints(sampler: Sampler, grouping: Grouping) -> list[IndexArray]:
    """Return the groups spanned by each constrained set of columns that spans several."""
    spans = (np.unique(grouping.labels[columns]) for columns in sampler.constrained_sets)
    return [groups for groups in spans if len(groups) > 1]
