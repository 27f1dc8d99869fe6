"""Exact interventional SHAP values of shallow tree ensembles (Lundberg et al., 2020).

Let F and B be the sets of groups in which a row and a background row fail the splits on a leaf's
path. The leaf contributes only if F and B are disjoint. Each group in B then gains
Beta(|B|, |F| + 1) of the leaf's value, and each in F loses Beta(|F|, |B| + 1), so a histogram of
the sets B handles all background rows at once.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.special import beta, expit

from ..._types import BoolArray, EncodedRows, FloatArray, IndexArray
from ...models.output_transform import select_output_columns
from ...models.trees.adapter import TreeEnsembleAdapter
from ...models.trees.pipelines import is_pipeline
from ..context import AnalysisContext

if TYPE_CHECKING:
    from ...models.trees.flat_ensemble import FlatEnsemble

#: Beyond these limits, sampling is faster.
_MAX_LEAVES_PER_TREE = 160
_MAX_GROUPS_PER_PATH = 12
_MAX_OPERATIONS = 1e9
_CHUNK_CELLS = 1 << 19


@dataclass(frozen=True, eq=False)
class _LeafPaths:
    """``steps[leaf, depth]`` is (node, is_right_branch, bit), for the group ``groups[leaf, bit]``.

    Both arrays are padded with -1.
    """

    leaves: IndexArray
    output_indices: IndexArray
    steps: IndexArray
    groups: IndexArray


def create_tree_explainer(
    context: AnalysisContext, rows: EncodedRows
) -> Callable[[], FloatArray] | None:
    """Return a function for the values of ``rows``, if the output is a sum of shallow trees.

    The values have shape ``(rows, groups, outputs)``. The caller must check their additivity.
    """
    model, output = context.evaluator.model, context.output
    if not isinstance(model, TreeEnsembleAdapter) or callable(output) or _is_deep(model.source):
        return None
    try:
        ensemble = model.load_ensemble()
        features, columns = model.compute_features(ensemble, context.space, rows)
    except Exception:  # An error in the model itself is reported when the model runs.
        return None
    forest, features = ensemble.flat_ensemble, np.ascontiguousarray(features.T)
    probe = np.full((1, len(forest.base_scores)), 2.0)
    is_logit = isinstance(output, str) and output == "logit"
    if not np.array_equal(forest.inverse_link(probe), expit(probe) if is_logit else probe):
        return None
    if (paths := _enumerate_paths(forest, context.grouping.labels[columns])) is None:
        return None

    def explain_rows() -> FloatArray:
        values = _compute_tree_shap(context, forest, paths, features)
        schema = context.evaluator.schema
        assert schema is not None
        if len(schema.labels) == 2 and values.shape[2] == 1:
            values = np.concatenate([-values, values], axis=2)
        return values[..., list(select_output_columns(output, schema))]

    return explain_rows


def _is_deep(model: Any) -> bool:
    """Reject a deep scikit-learn forest from its first tree, without loading the others."""
    model = model[-1] if is_pipeline(model) else model
    first = np.ravel(getattr(model, "estimators_", [None]))[0]
    return hasattr(first, "tree_") and first.tree_.n_leaves > 2 * _MAX_LEAVES_PER_TREE


def _enumerate_paths(forest: FlatEnsemble, feature_groups: IndexArray) -> _LeafPaths | None:
    """Traverse the trees breadth first. Return None if they exceed the limits."""
    if len(forest.leaf_values) > _MAX_LEAVES_PER_TREE * len(forest.root_indices):
        return None
    nodes, outputs, levels = forest.root_indices, forest.output_offsets, []
    steps: IndexArray = np.zeros((len(nodes), 0, 3), np.int32)
    groups: IndexArray = np.full((len(nodes), _MAX_GROUPS_PER_PATH), -1, np.int32)
    while len(nodes):
        is_leaf, frontier = nodes < 0, (nodes, outputs, steps, groups)
        levels.append([array[is_leaf] for array in frontier])
        nodes, outputs, steps, groups = (array[~is_leaf].repeat(2, 0) for array in frontier)
        group = feature_groups[forest.nodes["feature"][nodes]]
        is_available = (groups == group[:, None]) | (groups < 0)
        if not is_available.any(axis=1).all():
            return None
        bits, branches = is_available.argmax(axis=1), np.arange(len(nodes)) % 2
        groups[np.arange(len(nodes)), bits] = group
        steps = np.hstack([steps, np.stack([nodes, branches, bits], 1, dtype=np.int32)[:, None]])
        nodes = forest.nodes["child"][nodes, branches]
    nodes, outputs, groups = (np.concatenate([level[i] for level in levels]) for i in (0, 1, 3))
    sizes = (groups >= 0).sum(axis=1)
    if (3.0**sizes * sizes).sum() > _MAX_OPERATIONS:
        return None
    padded_steps = [
        np.pad(level[2], ((0, 0), (0, len(levels) - depth), (0, 0)), constant_values=-1)
        for depth, level in enumerate(levels)
    ]
    return _LeafPaths(~nodes, outputs, np.vstack(padded_steps), groups)


def _compute_tree_shap(
    context: AnalysisContext, forest: FlatEnsemble, paths: _LeafPaths, features: FloatArray
) -> FloatArray:
    n, k, width = features.shape[1], len(forest.base_scores), forest.leaf_values.shape[1]
    total, sizes = np.zeros((len(context.grouping) * k, n)), (paths.groups >= 0).sum(axis=1)
    for size in np.unique(sizes[sizes > 0]).tolist():
        # In leaf order, the paths of a chunk share their nodes.
        indices = np.flatnonzero(sizes == size)
        indices = indices[np.argsort(paths.leaves[indices])]
        step = max(1, _CHUNK_CELLS // (max(n, 2**size) * size))
        for chunk in np.split(indices, range(step, len(indices), step)):
            context.raise_if_cancelled()
            count, masks = len(chunk), _compute_failure_masks(forest, paths.steps[chunk], features)
            bins = (masks * count + np.arange(count)[:, None]).ravel()
            histogram = np.bincount(bins, minlength=count << size).reshape(-1, count) / n
            weights = (_build_shapley_matrix(size) @ histogram).reshape(size, -1).take(bins, axis=1)
            values = np.broadcast_to(forest.leaf_values[paths.leaves[chunk]], (size, count, width))
            targets = (paths.groups[chunk, :size].T * k + paths.output_indices[chunk])[..., None]
            coords = (targets + np.arange(width)).ravel(), np.arange(size * count).repeat(width)
            scatter = sparse.csr_array((values.ravel(), coords), (len(total), size * count))
            total += scatter @ weights.reshape(-1, n)
    return total.T.reshape(n, -1, k) * forest.scale / forest.divisor


def _compute_failure_masks(
    forest: FlatEnsemble, steps: IndexArray, features: FloatArray
) -> IndexArray:
    """Return, for each path and row, the bit mask of the groups in which the row fails a split."""
    nodes, inverse = np.unique(steps[..., 0], return_inverse=True)
    is_right = _evaluate_splits(forest, forest.nodes[nodes], features)
    masks = np.zeros((len(steps), features.shape[1]), np.uint16)
    for depth in np.flatnonzero((steps[..., 0] >= 0).any(axis=0)):
        _, branches, bits = steps[:, depth].T[..., None]
        is_failed = is_right[inverse[:, depth]] != (branches == 1)
        masks |= is_failed * np.where(bits < 0, 0, 1 << bits.clip(0)).astype(np.uint16)
    return masks.astype(np.intp)


def _evaluate_splits(forest: FlatEnsemble, nodes: Any, features: FloatArray) -> BoolArray:
    values, thresholds = features[nodes["feature"]], nodes["threshold"][:, None]
    is_right = values > thresholds
    if (is_nominal := nodes["categories"] >= 0).any():
        codes, last = values[is_nominal], thresholds[is_nominal]
        codes = np.where(codes > -1, np.minimum(codes, last), last).astype(int)
        is_right[is_nominal] = forest.category_table[nodes["categories"][is_nominal, None] + codes]
    return np.where(np.isnan(values), nodes["missing_right"][:, None], is_right)


@cache
def _build_shapley_matrix(size: int) -> sparse.csr_array:
    """Return the map from the histogram of sets B to the Shapley value of each (bit, set F)."""
    f = b = np.zeros(1, np.int32)
    for bit in range(size):
        f, b = np.r_[f, f | 1 << bit, f], np.r_[b, b, b | 1 << bit]
    f_sizes, b_sizes, sizes = np.bitwise_count(f), np.bitwise_count(b), np.arange(size + 1)
    weights = beta(sizes.clip(1)[:, None], sizes + 1)
    gains, losses, blocks = weights[b_sizes, f_sizes], weights[f_sizes, b_sizes], []
    for bit in range(size):
        pairs = np.flatnonzero((f | b) >> bit & 1)
        values = np.where(b[pairs] >> bit & 1, gains[pairs], -losses[pairs])
        blocks.append(sparse.csr_array((values, (f[pairs], b[pairs])), (2**size, 2**size)))
    return sparse.vstack(blocks, format="csr")
