"""Compiled tree traversals, which add each tree's leaf value to every row of some blocks.

Leaves are added in the libraries' own order and precision, so the sums have the same bits as
theirs. ``x`` has shape ``(blocks, features, 2)``: the base row's values, then the other row's.
A negative node number is a leaf, and its complement is a row of ``leaves``.
"""

from typing import Any

import numba
import numpy as np
from numba import uint64  # Unsigned indices avoid the check for negative ones.

from .flat_ensemble import NODE_DTYPE

#: A row's position in a tree. It reads ``x`` at ``origin``, and the other side for ``group``.
_CURSOR_DTYPE = np.dtype([(name, np.int32) for name in ("node", "origin", "group", "target")])
_ENSEMBLE_TYPES = (
    numba.from_dtype(NODE_DTYPE)[::1],  # nodes
    numba.bool_[::1],  # category table
    numba.float64[:, ::1],  # leaves
    numba.int32[::1],  # each tree's root
    numba.int32[::1],  # each tree's first output
    numba.bool_,  # whether sums are in single precision
)
_BLOCK_ARRAY_TYPE = numba.float64[:, :, ::1]

jit_inline = numba.njit(inline="always")


def _compile_kernel(*types: Any) -> Any:
    signature = numba.void(numba.types.Tuple(_ENSEMBLE_TYPES), *types)
    return numba.njit(signature, nogil=True, cache=True)


@jit_inline
def select_branch(node: Any, table: Any, value: float) -> Any:
    """Return 0 for left and 1 for right."""
    if node.categories >= 0 and value == value:
        level = min(value, node.threshold) if value > -1 else node.threshold
        return uint64(table[uint64(node.categories + int(level))])
    return uint64((value > node.threshold) | ((value != value) & node.missing_right))


@jit_inline
def _add_leaf_value(sums: Any, start: int, stop: int, value: float, is_f32: bool) -> None:
    if is_f32:
        for i in range(start, stop):
            sums[uint64(i)] = np.float32(sums[uint64(i)] + value)
    else:
        for i in range(start, stop):
            sums[uint64(i)] += value


@_compile_kernel(_BLOCK_ARRAY_TYPE, numba.int32[::1], numba.int64, _BLOCK_ARRAY_TYPE)
def accumulate_pick_freeze(trees: Any, x: Any, group_of: Any, groups: int, out: Any) -> None:
    """Add to ``out``, of shape ``(outputs, blocks, width)``, for pick-freeze blocks that end in B.

    A swapped row (follower) diverges from its base row (leader) only at a node that tests its group
    and sends the other row the other way, and is traversed from there. All rows descend one level
    at a time with no data-dependent branch, so the processor overlaps many traversals.
    """
    nodes, table, leaves, roots, outputs, is_f32 = trees
    blocks, width = out.shape[1:]
    cells, stride = x.ravel(), 2 * x.shape[1]
    sides = 2 if width > groups + 2 else 1
    leaders = np.empty(sides * blocks, _CURSOR_DTYPE)
    leaf_of = np.empty(blocks * width, np.int32)
    followers = np.empty(blocks * width + 1, _CURSOR_DTYPE)
    diverged_in = np.full(blocks * width, -1, np.int32)
    targets, follower_sums = np.empty(blocks * width + 1, np.int32), np.empty(blocks * width)
    for tree in range(len(roots)):
        root, diverged = roots[tree], 0
        for block in range(blocks):
            leaf_of[block * width] = leaf_of[block * width + width - 1] = root
            for side in range(2):
                # Without reverse swaps, B is a follower that diverges from A at the root.
                cursor = leaders[side * blocks + block] if side < sides else followers[diverged]
                cursor.node, cursor.origin = root, block * stride + side
                cursor.group, cursor.target = -1, block * width + side * (width - 1)
                if side == sides:
                    targets[diverged] = cursor.target
                    diverged += 1

        active = len(leaders) if root >= 0 else 0
        while active:
            kept = 0
            for i in range(active):
                cursor = leaders[uint64(i)]
                node, origin, target = nodes[uint64(cursor.node)], cursor.origin, cursor.target
                index, group = origin + 2 * node.feature, group_of[uint64(node.feature)]
                unswapped = select_branch(node, table, cells[uint64(index)])
                swapped = select_branch(node, table, cells[uint64(index ^ 1)])
                slot = target + 1 + group - (origin & 1) * (groups + 1)
                before = diverged_in[uint64(slot)]
                diverges = int((unswapped != swapped) & (before != tree))
                diverged_in[uint64(slot)] = before + diverges * (tree - before)
                follower = followers[uint64(diverged)]
                follower.node, follower.origin = node.child[swapped], origin
                follower.group, follower.target = group, slot
                targets[uint64(diverged)] = slot
                diverged += diverges
                leaf = leaf_of[uint64(target)] = node.child[unswapped]
                cursor = leaders[uint64(kept)]
                cursor.node, cursor.origin, cursor.target = leaf, origin, target
                kept += leaf >= 0
            active = kept

        active = 0
        for i in range(diverged):
            follower = followers[uint64(i)]
            leaf = leaf_of[uint64(follower.target)] = follower.node
            followers[uint64(active)] = follower
            active += leaf >= 0
        while active:
            kept = 0
            for i in range(active):
                cursor = followers[uint64(i)]
                origin, group, target = cursor.origin, cursor.group, cursor.target
                node = nodes[uint64(cursor.node)]
                index = (origin + 2 * node.feature) ^ (group_of[uint64(node.feature)] == group)
                branch = select_branch(node, table, cells[uint64(index)])
                leaf = leaf_of[uint64(target)] = node.child[branch]
                cursor = followers[uint64(kept)]
                cursor.node, cursor.origin = leaf, origin
                cursor.group, cursor.target = group, target
                kept += leaf >= 0
            active = kept

        for k in range(leaves.shape[1]):
            sums = out[outputs[tree] + k].ravel()
            for i in range(diverged):
                target = uint64(targets[i])
                total = sums[target] + leaves[uint64(~leaf_of[target]), k]
                follower_sums[i] = np.float32(total) if is_f32 else total
            for start in range(0, blocks * width, width):
                middle, stop = start + (width if sides == 1 else 1 + groups), start + width
                _add_leaf_value(sums, start, middle, leaves[uint64(~leaf_of[start]), k], is_f32)
                if sides == 2:
                    value = leaves[uint64(~leaf_of[stop - 1]), k]
                    _add_leaf_value(sums, middle, stop, value, is_f32)
            for i in range(diverged):
                sums[uint64(targets[i])] = follower_sums[i]


@_compile_kernel(_BLOCK_ARRAY_TYPE, numba.int32[:, ::1], _BLOCK_ARRAY_TYPE)
def accumulate_trajectories(trees: Any, x: Any, move_slots: Any, out: Any) -> None:
    """Add to ``out`` for trajectories. ``move_slots`` is where each feature takes its new value.

    A range of slots descends the tree together, and splits where a tested feature moves within it.
    """
    nodes, table, leaves, roots, outputs, is_f32 = trees
    blocks, width = out.shape[1:]
    stack = np.empty((width, 3), np.int64)
    for tree in range(len(roots)):
        for block in range(blocks):
            stack[0, 0], stack[0, 1], stack[0, 2] = roots[tree], 0, width
            count = 1
            while count:
                count -= 1
                index, start, stop = stack[count, 0], stack[count, 1], stack[count, 2]
                while index >= 0:
                    node = nodes[index]
                    slot = move_slots[block, node.feature]
                    before = node.child[select_branch(node, table, x[block, node.feature, 0])]
                    after = node.child[select_branch(node, table, x[block, node.feature, 1])]
                    if before != after and start < slot < stop:
                        stack[count, 0], stack[count, 1], stack[count, 2] = after, slot, stop
                        count, stop = count + 1, slot
                    index = after if slot <= start else before
                for k in range(leaves.shape[1]):
                    sums = out[outputs[tree] + k, block]
                    _add_leaf_value(sums, start, stop, leaves[~index, k], is_f32)
