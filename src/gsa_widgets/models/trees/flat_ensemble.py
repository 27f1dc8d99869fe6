"""Convert a treelite model to the flat arrays that the kernel traverses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from ..._types import BoolArray, FloatArray, IndexArray

#: A value goes right if it is above ``threshold``. A categorical split looks up its level in the
#: table at offset ``categories``, where the entry at ``threshold`` represents all other levels.
_FIELDS = ["threshold", "child", "feature", "categories", "missing_right"]
NODE_DTYPE = np.dtype({"names": _FIELDS, "formats": ["f8", "2i4", "i4", "i4", "?"]}, align=True)

# Treelite's codes for a node's type and comparison.
_LEAF, _CATEGORICAL = 0, 2
_LESS, _LESS_OR_EQUAL = 2, 3
_MAX_LEVELS = 1 << 16
_INVERSE_LINKS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "identity": lambda sums: sums,
    "identity_multiclass": lambda sums: sums,
    "sigmoid": expit,
    "multiclass_ova": expit,
    "softmax": lambda sums: softmax(sums, axis=1),
    "exponential": np.exp,
    "logarithm_one_plus_exp": lambda sums: np.log1p(np.exp(sums)),
    "signed_square": lambda sums: np.sign(sums) * sums * sums,
}


class UnsupportedModelError(Exception):
    """The kernel cannot evaluate this model, so its own ``predict`` is used."""


@dataclass(frozen=True, eq=False)
class FlatEnsemble:
    """All trees of a model, and the transform from their summed leaves to its outputs."""

    nodes: NDArray[np.void]
    category_table: BoolArray
    leaf_values: FloatArray
    #: For each tree: its root, its number of splits, and its first output.
    root_indices: IndexArray
    split_counts: IndexArray
    output_offsets: IndexArray
    dtype: np.dtype[Any]
    base_scores: FloatArray
    scale: float
    divisor: int
    inverse_link: Callable[[FloatArray], FloatArray]
    #: The features with a categorical split.
    categorical_features: IndexArray

    @property
    def kernel_arrays(self) -> tuple[Any, ...]:
        """The kernel's first argument."""
        arrays = self.nodes, self.category_table, self.leaf_values
        return *arrays, self.root_indices, self.output_offsets, self.dtype == np.float32

    def postprocess_sums(self, sums: FloatArray) -> FloatArray:
        """Return the outputs for leaf sums of shape ``(rows, outputs)``."""
        sums = sums.astype(self.dtype, copy=False)
        sums = sums if self.divisor == 1 else sums / self.divisor
        return self.inverse_link(sums if self.scale == 1 else sums * self.scale)


def flatten_ensemble(model: Any) -> FlatEnsemble:
    """Copy the kernel's arrays from a ``treelite.Model``."""
    get_header = model.get_header_accessor().get_field
    trees = [model.get_tree_accessor(i).get_field for i in range(model.num_tree)]
    classes, link = get_header("num_class"), get_header("postprocessor")
    if link not in _INVERSE_LINKS or not trees or (len(classes) > 1 and classes.max() > 1):
        raise UnsupportedModelError

    def get_field(name: str) -> NDArray[Any]:
        return np.concatenate([tree(name) for tree in trees])

    tree_types = [tree("node_type") for tree in trees]
    sizes = np.array([len(types) for types in tree_types])
    types, offsets = np.concatenate(tree_types), (sizes.cumsum() - sizes).astype(np.int32)
    splits, leaf_nodes = np.flatnonzero(types != _LEAF), np.flatnonzero(types == _LEAF)
    # Splits and leaves are numbered separately, so that the nodes take half the cache.
    node_ids = np.empty(len(types), np.int32)
    node_ids[splits], node_ids[leaf_nodes] = np.arange(len(splits)), ~np.arange(len(leaf_nodes))
    split_offsets = np.repeat(offsets, sizes)[splits]

    nodes = np.empty(len(splits), NODE_DTYPE)
    for side, name in enumerate(("cleft", "cright")):
        nodes["child"][:, side] = node_ids[get_field(name)[splits] + split_offsets]
    nodes["feature"] = get_field("split_index")[splits]
    nodes["missing_right"] = get_field("default_left")[splits] == 0
    comparisons, thresholds = get_field("cmp")[splits], get_field("threshold")[splits].astype(float)
    if (comparisons > _LESS_OR_EQUAL).any():
        raise UnsupportedModelError
    is_strict = comparisons == _LESS  # Store the greatest value that goes left.
    thresholds[is_strict] = np.nextafter(thresholds[is_strict], -np.inf)
    nodes["threshold"] = thresholds
    nodes["categories"] = -1
    categorical = np.flatnonzero(types[splits] == _CATEGORICAL)
    table = _build_category_table(trees, nodes, categorical)

    leaf_size = int(get_header("leaf_vector_shape").prod())
    if leaf_size == 1:
        leaves = get_field("leaf_value")[leaf_nodes, None]
    else:
        vectors = [tree("leaf_vector") for tree in trees]
        lengths = np.array([len(vector) for vector in vectors])
        vector_offsets = np.repeat(lengths.cumsum() - lengths, sizes)
        starts = get_field("leaf_vector_begin").astype(int) + vector_offsets
        leaves = np.concatenate(vectors)[starts[leaf_nodes, None] + np.arange(leaf_size)]
    outputs = get_header("target_id").clip(0) + get_header("class_id").clip(0)
    return FlatEnsemble(
        nodes,
        table,
        leaves.astype(float),
        node_ids[offsets],
        np.diff(np.searchsorted(splits, offsets), append=len(splits)),
        outputs.astype(np.int32),
        np.dtype(model.output_type),
        get_header("base_scores").astype(model.output_type).astype(float),
        float(get_header("sigmoid_alpha")[0]),
        int((outputs == 0).sum()) if get_header("average_tree_output")[0] else 1,
        _INVERSE_LINKS[link],
        np.unique(nodes["feature"][categorical]),
    )


def _build_category_table(trees: list[Any], nodes: Any, categorical: IndexArray) -> BoolArray:
    """Return whether each level of each categorical split goes right, and index it in ``nodes``."""
    if not len(categorical):
        return np.zeros(1, bool)
    parts = []
    for tree in trees:
        listed, starts, stops, listed_go_right = (
            tree(f"category_list{end}") for end in ("", "_begin", "_end", "_right_child")
        )
        if listed.max(initial=0) > _MAX_LEVELS:
            raise UnsupportedModelError
        for node in np.flatnonzero(tree("node_type") == _CATEGORICAL):
            levels = listed[starts[node] : stops[node]]
            part = np.full(int(levels.max(initial=0)) + 2, not listed_go_right[node])
            part[levels] = listed_go_right[node]
            parts.append(part)
    sizes = np.array([len(part) for part in parts])
    nodes["categories"][categorical] = sizes.cumsum() - sizes
    nodes["threshold"][categorical] = sizes - 1
    return np.concatenate(parts)
