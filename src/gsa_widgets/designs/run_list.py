"""A design that lists single runs, each with the key that it is stored under."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._types import BoolArray, IndexArray, KeyArray
from .design import MatrixDesign
from .hashing import CellHasher


@dataclass(frozen=True, eq=False, kw_only=True)
class RunList(MatrixDesign):
    """Rows with explicit ``keys``, which stay valid when an input's distribution changes.

    A study retains all the rows of a run list that it evaluates, and a sample of other designs.
    """

    keys: KeyArray

    def compute_keys(self, hasher: CellHasher) -> KeyArray:
        return self.keys.copy()

    def select_rows(self, selection: slice | BoolArray | IndexArray) -> RunList:
        return RunList(self.matrix[selection], keys=self.keys[selection])

    def concatenate_runs(self, other: RunList) -> RunList:
        keys = np.concatenate([self.keys, other.keys])
        return RunList(np.concatenate([self.matrix, other.matrix]), keys=keys)
