"""Evaluate one tree ensemble on one design with the compiled kernels."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np

from ..._types import FloatArray, IndexArray
from ...designs.pick_freeze import PickFreezeDesign, TrajectoryDesign
from ..outputs import RawOutputs
from . import kernel
from .flat_ensemble import FlatEnsemble, UnsupportedModelError
from .quickscorer import MIN_QUICKSCORER_BLOCKS, QuickScorer

_THREAD_COUNT = min(numba.config.NUMBA_NUM_THREADS, 16)
#: The inputs and sums that a thread processes at once, which should fit in its cache.
_CHUNK_BYTES = 1 << 18
#: Traversals of one tree by one block in a call: about a tenth of a second for each thread.
_TRAVERSALS_PER_THREAD = 1 << 19
_MAX_OUTPUT_CELLS = 1 << 22
_PROBE_BLOCK_COUNT, _PROBE_ROW_COUNT = 4, 32
_MIN_BLOCKS_PER_THREAD = 16


class TreePredictor:
    """Computes the model's outputs on a design, after matching ``predict`` on probe rows.

    ``features`` holds the trees' inputs for the design's base rows, then for its other rows.
    ``columns`` gives each feature's input index.
    """

    def __init__(
        self,
        trees: FlatEnsemble,
        design: PickFreezeDesign | TrajectoryDesign,
        features: FloatArray,
        columns: IndexArray,
        predict: Callable[[IndexArray], RawOutputs],
    ) -> None:
        self._trees, self._design = trees, design
        self._feature_groups = design.grouping.labels[columns].astype(np.int32)
        self._block_features = np.empty((design.block_count, len(columns), 2))
        self._block_features[..., 0], self._block_features[..., 1] = np.split(features, 2)
        if np.isinf(features).any() or trees.nodes["feature"].max(initial=0) >= len(columns):
            raise UnsupportedModelError
        self._quickscorer, self._min_block_count = None, 1
        block_count = design.block_count if isinstance(design, PickFreezeDesign) else 0
        if block_count >= MIN_QUICKSCORER_BLOCKS and QuickScorer.supports_ensemble(trees):
            self._min_block_count = MIN_QUICKSCORER_BLOCKS
            self._quickscorer = QuickScorer(trees, self._feature_groups, len(design.grouping))
        probes = self._select_probe_rows()
        expected, self.schema = predict(probes)
        tolerance = 16 * np.finfo(trees.dtype).eps * np.abs(expected).max()
        actual = self.predict_rows(probes)
        if actual.shape != expected.shape or not np.isclose(actual, expected, 0, tolerance).all():
            raise UnsupportedModelError

    @property
    def rows_per_call(self) -> int:
        """A batch size that keeps every thread busy, and still reports progress promptly."""
        block_size, outputs = self._design.block_size, len(self._trees.base_scores)
        blocks = _THREAD_COUNT * _TRAVERSALS_PER_THREAD // len(self._trees.root_indices)
        blocks = min(blocks, _MAX_OUTPUT_CELLS // (block_size * outputs))
        return block_size * max(self._min_block_count, blocks)

    def predict_rows(self, index: IndexArray) -> FloatArray:
        """Return the outputs of some rows, by evaluating their whole blocks."""
        block_size = self._design.block_size
        first, last = index[0] // block_size, index[-1] // block_size
        if index[-1] - index[0] == len(index) - 1:
            blocks = np.arange(first, last + 1)
            rows: Any = slice(index[0] - first * block_size, index[-1] - first * block_size + 1)
        else:
            row_blocks = index // block_size
            is_first = np.diff(row_blocks, prepend=-1) > 0
            blocks = row_blocks[is_first]
            rows = index + (is_first.cumsum() - 1 - row_blocks) * block_size
        values = self._trees.postprocess_sums(self._compute_leaf_sums(blocks)[rows])
        if self.schema.kind == "classes" and values.shape[1] == 1:
            values = np.hstack([1 - values, values])
        return values.astype(float, copy=False)

    def _compute_leaf_sums(self, blocks: IndexArray) -> FloatArray:
        trees, block_size = self._trees, self._design.block_size
        sums = np.empty((len(blocks), block_size, len(trees.base_scores)))

        def sum_chunk(part: slice) -> None:
            sums[part] = self._compute_chunk_sums(blocks[part])[:, :block_size]

        step = max(1, _CHUNK_BYTES // (sums[0].nbytes + self._block_features[0].nbytes))
        # Fetching a large tree from memory costs as much as many traversals of it.
        step = max(step, min(len(trees.nodes) // len(trees.root_indices) // 4, 8 * step))
        step = min(step, max(_MIN_BLOCKS_PER_THREAD, -(-len(blocks) // _THREAD_COUNT)))
        step = max(step, self._min_block_count)
        parts = [slice(start, start + step) for start in range(0, len(blocks), step)]
        if len(parts) == 1:
            sum_chunk(parts[0])
        else:
            with ThreadPoolExecutor(_THREAD_COUNT) as pool:
                list(pool.map(sum_chunk, parts))
        return sums.reshape(-1, len(trees.base_scores))

    def _compute_chunk_sums(self, blocks: IndexArray) -> FloatArray:
        design, trees, x = self._design, self._trees, self._block_features[blocks]
        lacks_other_row = isinstance(design, PickFreezeDesign) and not design.has_other_row
        slot_count, groups = design.block_size + lacks_other_row, self._feature_groups
        if self._quickscorer is not None:
            return self._quickscorer.compute_leaf_sums(x, slot_count)
        out = np.empty((len(trees.base_scores), len(blocks), slot_count))
        out[:] = trees.base_scores[:, None, None]
        if isinstance(design, PickFreezeDesign):
            kernel.accumulate_pick_freeze(trees.kernel_arrays, x, groups, len(design.grouping), out)
        else:
            move_slots = design.step_by_group[blocks].take(groups, axis=1) + 1
            kernel.accumulate_trajectories(trees.kernel_arrays, x, move_slots, out)
        return np.moveaxis(out, 0, -1)

    def _select_probe_rows(self) -> IndexArray:
        """Select rows of a few blocks with distinct outputs, and rows for each category and NaN."""
        design, x = self._design, self._block_features
        blocks = np.unique(np.arange(_PROBE_BLOCK_COUNT) * design.block_count // _PROBE_BLOCK_COUNT)
        sums = self._compute_leaf_sums(blocks)[:, 0]
        changes = np.flatnonzero(np.diff(sums, prepend=np.nan))
        chosen = changes[np.arange(_PROBE_ROW_COUNT) * len(changes) // _PROBE_ROW_COUNT]
        chosen = np.concatenate([chosen, (chosen - 1).clip(0)])
        indices, slots = np.divmod(chosen, design.block_size)
        rows = [blocks[indices] * design.block_size + slots]
        categorical = self._trees.categorical_features
        incomplete = np.flatnonzero(np.isnan(x.max(axis=0)).any(axis=1))
        for feature in np.union1d(categorical, incomplete):
            values = x[:, feature].ravel()
            cases = np.floor(values) if feature in categorical else np.isnan(values)
            blocks, is_other = np.divmod(np.unique(cases, return_index=True)[1], 2)
            is_pick_freeze = isinstance(design, PickFreezeDesign)
            slot = 1 + self._feature_groups[feature] if is_pick_freeze else design.block_size - 1
            rows.append(blocks * design.block_size + is_other * slot)
        return np.unique(np.concatenate(rows))
