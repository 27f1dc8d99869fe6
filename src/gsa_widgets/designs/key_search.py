"""Find the keys that the rows of a design had on another machine.

Rounding (see `hashing`) absorbs most differences in the last bits, but not for a value that crossed
a boundary of the grid, nor in the exact keys of format 1. For rows that are not found, the search
tries neighbouring grid points, in the cells nearest to a boundary first. A correction to one value
then serves every row that contains it. Each stage examines only the first missing rows, since a
design's new rows come last, and the search ends when no stage finds a run.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations, product
from typing import TypeAlias

import numpy as np
import pandas as pd

from .._types import BoolArray, IndexArray, KeyArray
from .design import Design, RepeatDesign
from .hashing import RESOLUTION, CellHasher, hash_cells

#: A value moves by one grid step, or by up to this share of its local scale.
_MAX_DISTANCE = 8 * RESOLUTION
_CHUNK_SIZE = 1 << 16


@dataclass(frozen=True)
class _Stage:
    """Move ``moved_count`` of the first ``cell_count`` cells, each by 0 or by ``±steps``.

    Without ``moved_count``, all cells move to the next float in one direction. ``budget`` limits
    the cells and the candidate keys of the rows that are examined.
    """

    budget: int
    moved_count: int | None = None
    cell_count: int | None = None
    steps: tuple[int, ...] = (1,)


_ROUNDED_STAGES = (
    _Stage(1 << 19, 1, 1),
    _Stage(1 << 15),
    _Stage(1 << 17, 6, 6),
    _Stage(1 << 16, 1, 4096, tuple(range(1, 9))),
)
#: Cancellation, as in ``loc + scale * z``, multiplies a difference by a power of 2.
_LONG_STEPS = tuple(sorted({step << shift for step in range(1, 33) for shift in range(11)}))
_EXACT_STAGES = (
    _Stage(1 << 19),
    _Stage(1 << 20, 1, None, (1, 2, 3, 4)),
    _Stage(1 << 19, 6, 6),
    _Stage(1 << 20, 1, 1024, _LONG_STEPS),
    _Stage(1 << 20, 2, 40, (1, 2)),
    _Stage(1 << 20, 3, 3, (1, 2, 3, 4, 6, 8)),
)


#: For rounded keys (True) and exact keys (False), the values for `CellHasher.corrections`.
Corrections: TypeAlias = dict[bool, dict[int, int]]


def find_known_keys(
    design: Design,
    hasher: CellHasher,
    is_known: Callable[[KeyArray], BoolArray],
    corrections: Corrections,
    has_exact_keys: bool,
    indices: IndexArray | None = None,
) -> KeyArray:
    """Return each row's known key, or else its own. ``indices`` limits the search to some rows.

    The search adds to ``corrections``, which shorten later searches.
    """
    if not len(hasher.inexact_columns):
        return design.compute_keys(hasher)
    if isinstance(design, RepeatDesign):
        arguments = hasher, is_known, corrections, has_exact_keys, indices
        keys = find_known_keys(design.design, *arguments)
        return design.derive_repeat_keys(keys[: len(design)])
    keys = design.compute_keys(hasher)
    search = _Search(design, is_known, keys, ~is_known(keys))
    if indices is not None:
        search.is_missing &= np.bincount(indices, minlength=len(keys)) > 0
    if has_exact_keys:
        search.run_stages(replace(hasher, is_rounding=False), corrections.setdefault(False, {}))
    search.run_stages(hasher, corrections.setdefault(True, {}))
    return keys


@dataclass
class _Search:
    design: Design
    is_known: Callable[[KeyArray], BoolArray]
    keys: KeyArray
    is_missing: BoolArray

    def run_stages(self, hasher: CellHasher, corrections: dict[int, int]) -> None:
        """Alternate between applying ``corrections`` to all rows, and adding to them."""
        while self.is_missing.any():
            if items := list(corrections.items()):
                old, new = np.array(items, np.uint64).T
                hasher = replace(hasher, corrections=pd.Series(new, old))
            if items or not hasher.is_rounding:
                candidates = self.design.compute_keys(hasher)[self.is_missing]
                self._assign_keys(np.flatnonzero(self.is_missing), candidates)
            missing_count = np.count_nonzero(self.is_missing)
            for stage in _ROUNDED_STAGES if hasher.is_rounding else _EXACT_STAGES:
                cost = len(hasher.salts) + len(_list_moves(stage, len(hasher.inexact_columns))[1])
                indices = np.flatnonzero(self.is_missing)[: stage.budget // cost + 1]
                for start in range(0, len(indices), step := _CHUNK_SIZE // cost + 1):
                    corrections |= self._try_moves(stage, hasher, indices[start : start + step])
            if np.count_nonzero(self.is_missing) == missing_count:
                return

    def _try_moves(self, stage: _Stage, hasher: CellHasher, indices: IndexArray) -> dict[int, int]:
        """Try the moves of ``stage`` on the rows at ``indices``. Return the corrections found."""
        rows, columns = self.design.build_rows(indices), hasher.inexact_columns
        hashes, x = hasher.hash_cells(rows), rows[:, columns].astype(float)
        scales, spacings = hasher.compute_scales(x), hasher.compute_spacings(x)
        # A row that has few significant bits in all may be another row's neighbour by chance.
        is_distinctive = (spacings / np.maximum(scales, spacings)).prod(axis=1) <= RESOLUTION
        margins = (0.5 - np.abs(x / spacings - np.rint(x / spacings))) * spacings
        order = (margins / np.maximum(np.abs(x) + scales, spacings)).argsort(axis=1, kind="stable")
        cells, row_index = order[:, : stage.cell_count, None], np.arange(len(rows))[:, None, None]
        x, scales, spacings = (array[row_index, cells] for array in (x, scales, spacings))

        steps, moves = _list_moves(stage, len(columns))
        distances = steps * (spacings if stage.moved_count else np.spacing(np.abs(x)))
        distances *= np.abs(distances) <= np.maximum(spacings, _MAX_DISTANCE * scales)
        origins = np.rint(x / spacings) * spacings if stage.moved_count else x
        moved = hasher.hash_inexact_cells(origins + distances, cells)
        changes = (moved - hashes[row_index, columns[cells]]) * (steps != 0)
        candidates = changes.reshape(len(rows), -1)[:, moves].sum(axis=2)
        candidates += hashes.sum(axis=1, keepdims=True)

        is_hit = self.is_known(candidates.ravel()).reshape(candidates.shape)
        i, move = np.nonzero(is_hit & is_distinctive[:, None])
        is_assigned = self._assign_keys(indices[i], candidates[i, move])
        cell, step = np.divmod(moves[move[is_assigned]], len(steps))
        i, cell, step = i[is_assigned][np.nonzero(step)[0]], cell[step > 0], step[step > 0]
        exact = hash_cells(x[i, cell, 0], hasher.salts[columns[cells[i, cell, 0]]])
        return dict(zip(exact.tolist(), moved[i, cell, step].tolist(), strict=True))

    def _assign_keys(self, indices: IndexArray, candidates: KeyArray) -> BoolArray:
        """Assign the ``candidates`` that are known and belong to no other row. Return that mask."""
        is_valid = self.is_known(candidates)
        if is_valid.any():
            is_valid &= ~pd.Index(candidates).isin(self.keys[~self.is_missing])
            own = pd.Series(self.keys[indices[is_valid]])
            is_valid[is_valid.copy()] = own == own.groupby(candidates[is_valid]).transform("first")
            self.keys[indices[is_valid]] = candidates[is_valid]
            self.is_missing[indices[is_valid]] = False
        return is_valid


@lru_cache(16)
def _list_moves(stage: _Stage, column_count: int) -> tuple[IndexArray, IndexArray]:
    """Return the signed steps, and each move as flat indices into a ``(cells, steps)`` array."""
    steps = np.array([0, *stage.steps, *(-step for step in stage.steps)])
    cell_count = min(stage.cell_count or column_count, column_count)
    if stage.moved_count is None:
        return steps, np.arange(cell_count) * len(steps) + np.array([[1], [2]])
    count = min(stage.moved_count, cell_count)
    cells = np.array([*combinations(range(cell_count), count)])
    choices = np.array([*product(range(len(steps)), repeat=count)][1:])
    return steps, (cells[:, None] * len(steps) + choices).reshape(-1, count)
