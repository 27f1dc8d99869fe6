"""Tree-structured distributions of categorical variables (Chow and Liu, 1968).

p(x) = prod_j p(x_j | x_parent(j)). Conditional draws are exact: an upward pass of belief
propagation (Pearl, 1988) computes the likelihood of the given values, then nodes are sampled from
the root down.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..._types import BoolArray, EncodedRows, FloatArray, IndexArray
from .block import BlockModel, Chain, is_different, sample_categorical
from .constraint_detection import factorize_rows
from .constraints import find_nearest_indices


@dataclass(frozen=True, eq=False)
class TreeNode:
    """A variable over ``columns``. ``bins`` maps each row of ``values`` to a bin.

    A categorical node has one bin per distinct value; a numeric node has quantile bins.
    """

    columns: IndexArray
    values: FloatArray
    bins: IndexArray

    @classmethod
    def from_data(cls, data: FloatArray, columns: IndexArray) -> Self:
        """Create a node with one bin per combination of ``columns`` in ``data``."""
        first = np.unique(factorize_rows(data[:, columns]), return_index=True)[1]
        return cls(columns, data[np.ix_(first, columns)], np.arange(len(first)))

    @property
    def bin_count(self) -> int:
        return int(self.bins.max()) + 1

    def assign_bins(self, rows: EncodedRows) -> IndexArray:
        """Return the bin of each row."""
        if len(self.columns) > 1:
            return self.match_bins(rows, np.ones((1, 1, rows.shape[1]), bool))[:, 0].argmax(axis=1)
        return self.bins[find_nearest_indices(self.values[:, 0], rows[:, self.columns[0]])]

    def match_bins(self, rows: EncodedRows, kept: BoolArray) -> BoolArray:
        """Return the mask of the bins that best match the kept cells, ``(n, stops, bins)``."""
        if len(self.columns) == 1:
            is_row_bin = self.assign_bins(rows)[:, None, None] == np.arange(self.bin_count)
            return is_row_bin | ~kept[..., self.columns]
        columns, values, membership = self._value_table
        matches = ~is_different(rows[:, None, columns], values) & kept[..., columns]
        agreement = np.tensordot(matches.astype(np.float32), membership, 1)
        return agreement == agreement.max(axis=2, keepdims=True)

    @cached_property
    def _value_table(self) -> tuple[IndexArray, FloatArray, BoolArray]:
        """All (column, value) pairs, and for each pair the mask of the bins that have it."""
        levels = [np.unique(column) for column in self.values.T]
        values = np.concatenate(levels)
        index = np.repeat(np.arange(len(levels)), list(map(len, levels)))
        return self.columns[index], values, ~is_different(self.values[:, index], values).T


@dataclass(frozen=True, eq=False)
class TreeEdge:
    """A node with ``conditional_table[a, b] = P(bin b | bin a of edge parent)``.

    The root's table has one row. Unless ``is_sampled``, the node only serves as evidence.
    """

    node: TreeNode
    parent: int
    conditional_table: FloatArray
    is_sampled: bool


@dataclass(eq=False)
class ChowLiuTree(BlockModel):
    """A tree whose ``edges``, parents first, sample the categorical columns.

    ``remainder_model`` then samples the other columns. It covers ``remainder_columns``, which
    include the categorical columns that those depend on.
    """

    edges: Sequence[TreeEdge]
    remainder_model: BlockModel | None
    remainder_columns: IndexArray

    def __post_init__(self) -> None:
        sampled = [edge.node.columns for edge in self.edges if edge.is_sampled]
        self._sampled_columns = np.concatenate(sampled)
        self.dimension_count = len(sampled)
        self.cells_per_draw = sum(edge.node.bin_count for edge in self.edges)
        if self.remainder_model:
            self.dimension_count += self.remainder_model.dimension_count
            self.cells_per_draw += self.remainder_model.cells_per_draw

    def draw_chain(self, rows: EncodedRows, chain: Chain, u: FloatArray) -> EncodedRows:
        kept, rows = chain.kept, rows.astype(float)
        drawn = self._draw_nodes(rows, kept, u)
        model, columns = self.remainder_model, self.remainder_columns
        if model is None:
            return drawn
        unsampled = ~np.isin(np.arange(rows.shape[1]), self._sampled_columns)
        covered = np.isin(np.arange(rows.shape[1]), columns)
        # If it covers all the evidence, the remainder model conditions more accurately than the
        # tree's bins, so it draws first and the tree completes the row.
        remainder_first = kept[..., unsampled].any(axis=2) & ~kept[..., ~covered].any(axis=2)
        for stop, is_first in enumerate(np.asarray(remainder_first).T):
            free = (~kept[:, stop] & (unsampled | is_first[:, None]))[:, columns]
            if free.any():
                given = np.where(kept[:, stop], rows, drawn[:, stop])[:, columns]
                points = u[:, -model.dimension_count :]
                drawn[:, stop, columns] = model.draw_conditional(given, free, points)
            if is_first.any():
                i = np.broadcast_to(is_first, len(rows))
                drawn[i, stop] = self._draw_nodes(drawn[i, stop], covered[None, None], u[i])[:, 0]
        return drawn

    def _draw_nodes(self, rows: FloatArray, kept: BoolArray, u: FloatArray) -> FloatArray:
        """Return ``rows`` for each stop, with the sampled nodes drawn given the ``kept`` cells."""
        drawn, points = np.repeat(rows[:, None], kept.shape[1], axis=1), iter(u.T)
        codes, beliefs = {-1: np.zeros(drawn.shape[:2], int)}, self._propagate_beliefs(rows, kept)
        for i, edge in enumerate(self.edges):
            if edge.is_sampled:
                weights = edge.conditional_table[codes[edge.parent]] * beliefs[i]
                codes[i] = sample_categorical(weights, next(points)[:, None])
                drawn[..., edge.node.columns] = edge.node.values[codes[i]]
        return drawn

    def _propagate_beliefs(self, rows: EncodedRows, kept: BoolArray) -> list[FloatArray]:
        """Return, for each bin of each node, the likelihood of the evidence in its subtree."""
        beliefs = [edge.node.match_bins(rows, kept).astype(float) for edge in self.edges]
        has_evidence = [bool(kept[..., edge.node.columns].any()) for edge in self.edges]
        for i, edge in reversed(list(enumerate(self.edges))):
            if i and has_evidence[i]:
                parent_belief = beliefs[edge.parent]
                parent_belief *= np.tensordot(beliefs[i], edge.conditional_table.T, 1)
                parent_belief /= np.einsum("nsk->ns", parent_belief)[..., None]
                has_evidence[edge.parent] = True
        return beliefs
