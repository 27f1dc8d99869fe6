"""A design of explicit coalitions: x = where(coalition, other, base)."""

from dataclasses import dataclass

import numpy as np

from .._types import BoolArray, EncodedRows, IndexArray
from ..inputs.grouping import Grouping
from .design import Design


@dataclass(frozen=True, eq=False)
class CoalitionDesign(Design):
    """Slot ``s`` of block ``i``: ``base[i]`` with ``coalition_masks[i, s]`` of ``other[i]``."""

    base: EncodedRows
    other: EncodedRows
    grouping: Grouping
    coalition_masks: BoolArray

    @property
    def block_count(self) -> int:
        return len(self.base)

    @property
    def block_size(self) -> int:
        return self.coalition_masks.shape[1]

    def build_rows(self, index: IndexArray) -> EncodedRows:
        blocks, slots = np.divmod(index, self.block_size)
        from_other = self.coalition_masks[blocks, slots][:, self.grouping.labels]
        return np.where(from_other, self.other[blocks], self.base[blocks])
