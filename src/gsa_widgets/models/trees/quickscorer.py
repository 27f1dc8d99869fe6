"""Pick-freeze designs on trees of at most 64 leaves, by QuickScorer (Lucchese et al., 2015).

A leaf is a bit. Each split that sends a row right excludes the leaves on its left, and the row ends
in the leftmost remaining leaf. A group's exclusions are computed once for A and once for B, so a
swapped row costs one union. The inner loops run across blocks, which lets them use SIMD.
"""

from typing import Any

import numba
import numpy as np
from numba import uint64
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.types import Tuple

from ..._types import FloatArray, IndexArray
from .flat_ensemble import NODE_DTYPE, FlatEnsemble
from .kernel import jit_inline, select_branch

MAX_LEAVES = 64
#: With fewer blocks at a time, starting each loop costs more than running it.
MIN_QUICKSCORER_BLOCKS = 64

_NODES, _INDICES, _MASKS = numba.from_dtype(NODE_DTYPE)[::1], numba.int32[::1], numba.uint64[::1]
_FLOAT_MATRIX, _MASK_MATRIX = numba.float64[:, ::1], numba.uint64[:, ::1]


class QuickScorer:
    """An ensemble's splits, sorted by group within each tree."""

    def __init__(self, ensemble: FlatEnsemble, group_of: IndexArray, groups: int) -> None:
        nodes, tree_count = ensemble.nodes, len(ensemble.root_indices)
        masks = np.empty(len(nodes), np.uint64)
        leaf_by_bit = np.zeros((tree_count, MAX_LEAVES), np.int32)
        _assign_leaf_bits(nodes, ensemble.root_indices, masks, leaf_by_bit)
        split_groups = group_of[nodes["feature"]]
        split_trees = np.repeat(np.arange(tree_count), ensemble.split_counts)
        order = np.argsort(split_trees * groups + split_groups)
        bounds = np.append(0, ensemble.split_counts.cumsum()).astype(np.int32)
        self._base_scores = ensemble.base_scores
        leaves, is_f32 = ensemble.leaf_values[leaf_by_bit, 0], ensemble.dtype == np.float32
        self._splits = nodes[order], masks[order], split_groups[order], bounds, groups
        self._trees = leaves, ensemble.category_table, ensemble.output_offsets, is_f32

    @staticmethod
    def supports_ensemble(ensemble: FlatEnsemble) -> bool:
        return ensemble.leaf_values.shape[1] == 1 and ensemble.split_counts.max() < MAX_LEAVES

    def compute_leaf_sums(self, x: FloatArray, width: int) -> FloatArray:
        """Return sums of shape ``(blocks, width, outputs)``, for ``x`` as in `kernel`."""
        blocks = len(x)
        sums = np.empty((len(self._base_scores), width, blocks))
        sums[:] = self._base_scores[:, None, None]
        x = x.transpose(1, 2, 0).copy().reshape(-1, 2 * blocks)
        scratch = (
            np.empty(MAX_LEAVES, np.int32),
            np.empty((MAX_LEAVES, 2 * blocks), np.uint64),
            np.empty((MAX_LEAVES + 1, blocks), np.uint64),
            np.empty((2, blocks)),
        )
        _accumulate_trees(self._splits, self._trees, x, sums, scratch)
        return sums.T


@numba.njit(numba.void(_NODES, _INDICES, _MASKS, numba.int32[:, ::1]), cache=True)
def _assign_leaf_bits(nodes: Any, roots: Any, masks: Any, leaf_by_bit: Any) -> None:
    """Number the leaves from left to right. A node's mask is the leaves under its left child."""
    stack = np.empty((MAX_LEAVES, 3), np.int64)
    for tree in range(len(roots)):
        stack[0, 0], stack[0, 1] = roots[tree], -1
        count, bit = 1, 0
        while count:
            count -= 1
            k, parent, first = stack[count, 0], stack[count, 1], stack[count, 2]
            if parent >= 0:
                masks[parent] = (uint64(1) << uint64(bit)) - (uint64(1) << uint64(first))
            while k >= 0:
                stack[count, 0], stack[count, 1], stack[count, 2] = nodes[k].child[1], k, bit
                count, k = count + 1, nodes[k].child[0]
            leaf_by_bit[tree, bit] = ~k
            bit += 1


@jit_inline
def _apply_node_mask(node: Any, table: Any, mask: Any, values: Any, excluded: Any) -> None:
    threshold, none = node.threshold, uint64(0)
    if node.categories >= 0:
        for i in range(len(values)):
            excluded[i] |= mask if select_branch(node, table, values[i]) else none
    elif node.missing_right:
        for i in range(len(values)):
            excluded[i] |= none if values[i] <= threshold else mask
    else:
        for i in range(len(values)):
            excluded[i] |= mask if values[i] > threshold else none


@jit_inline
def _add_leaf_values(sums: Any, values: Any, is_f32: bool) -> None:
    if is_f32:
        for i in range(len(sums)):
            sums[i] = np.float32(sums[i] + values[i])
    else:
        for i in range(len(sums)):
            sums[i] += values[i]


_SIGNATURE = numba.void(
    Tuple((_NODES, _MASKS, _INDICES, _INDICES, numba.int64)),  # splits
    Tuple((_FLOAT_MATRIX, numba.bool_[::1], _INDICES, numba.bool_)),  # trees
    _FLOAT_MATRIX,  # x
    numba.float64[:, :, ::1],  # sums
    Tuple((_INDICES, _MASK_MATRIX, _MASK_MATRIX, _FLOAT_MATRIX)),  # scratch
)


# _nrt=False removes the reference counting that every row taken from an array would cost.
@numba.njit(_SIGNATURE, nogil=True, cache=True, _nrt=False)
def _accumulate_trees(splits: Any, trees: Any, x: Any, sums: Any, scratch: Any) -> None:
    """Add to ``sums``, of shape ``(outputs, width, blocks)``.

    A row of ``x`` holds a feature in every A, then in every B. ``excluded`` has such a row for
    each group ``used`` by the tree.
    """
    nodes, masks, split_groups, bounds, groups = splits
    leaves, table, outputs, is_f32 = trees
    used, excluded, suffixes, leaf_buffers = scratch
    width, n = sums.shape[1:]
    prefix, unswapped, swapped = suffixes[-1], leaf_buffers[0], leaf_buffers[1]
    for tree in range(len(leaves)):
        count, values, out = 0, leaves[tree], sums[outputs[tree]]
        for k in range(bounds[tree], bounds[tree + 1]):
            if count == 0 or split_groups[k] != used[count - 1]:
                used[count] = split_groups[k]
                excluded[count] = 0
                count += 1
            node = nodes[k]
            _apply_node_mask(node, table, masks[k], x[node.feature], excluded[count - 1])
        used[count] = -1

        for side in range(2):
            frozen, other = slice(side * n, side * n + n), slice(n - side * n, 2 * n - side * n)
            prefix[:] = suffixes[count] = 0
            for u in range(count - 1, -1, -1):
                union, after, frozen_mask = suffixes[u], suffixes[u + 1], excluded[u][frozen]
                for i in range(n):
                    union[i] = after[i] | frozen_mask[i]
            for i in range(n):
                unswapped[i] = values[uint64(trailing_zeros(~suffixes[0, i]))]
            _add_leaf_values(out[side * (width - 1)], unswapped, is_f32)
            u = 0
            for group in range(groups if side == 0 or width > groups + 2 else 0):
                if group != used[u]:
                    _add_leaf_values(out[1 + side * groups + group], unswapped, is_f32)
                    continue
                union = suffixes[u + 1]
                frozen_mask, swapped_mask = excluded[u][frozen], excluded[u][other]
                for i in range(n):
                    union[i] = ~(union[i] | prefix[i] | swapped_mask[i])
                    prefix[i] |= frozen_mask[i]
                for i in range(n):
                    swapped[i] = values[uint64(trailing_zeros(union[i]))]
                _add_leaf_values(out[1 + side * groups + group], swapped, is_f32)
                u += 1
