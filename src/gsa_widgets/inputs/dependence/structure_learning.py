"""Structure learning of a Chow-Liu tree, where a mixture loses categorical dependence.

The tree is the maximum spanning tree of pairwise mutual information (Chow and Liu, 1968). Tables
are smoothed by absolute discounting (Ney, Essen and Kneser, 1994), with the discount that maximizes
each table's leave-one-out likelihood.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

from ..._types import BoolArray, FloatArray, IndexArray
from .block import BlockModel
from .chow_liu import ChowLiuTree, TreeEdge, TreeNode
from .constraint_detection import get_standalone_mask

#: A numeric column with at most this many values is categorical. Others get at most as many bins.
_MAX_NUMERIC_BINS = 12
_MAX_BINS, _MAX_TOTAL_BINS = 1000, 2000
_MAX_COMPARED_ROWS = 5000
#: The candidate counts to subtract from each cell and redistribute over its table.
_DISCOUNTS = (0.001, 0.5, 1.0, 3.0, 10.0, np.inf)
#: An information loss is significant above this many nats per row plus this multiple of its noise.
_MIN_LOSS_NATS, _NOISE_MULTIPLIER = 0.004, 4
#: A tree replaces the mixture if its information loss is below this fraction of the mixture's.
_MAX_LOSS_RATIO = 0.5
#: The search can stop if each node's better model, tree or mixture, leaves this much of the loss.
_MAX_COMBINED_LOSS_RATIO = 0.6
#: A tree is tried only if over this fraction of the mixture's loss is among categorical nodes.
_MIN_CATEGORICAL_LOSS_FRACTION = 0.05
_MAX_ITERATIONS = 5
#: The maximum bins of a merged node. A table of two such nodes also needs one row per cell.
_MAX_MERGED_BINS = 64

#: ``fit(columns, score_nominal)`` fits a mixture to some columns.
MixtureFitter = Callable[[tuple[int, ...], bool], BlockModel]


class PairwiseTables:
    """The tables of all pairs of ``nodes`` in the shuffled ``data``.

    ``repeat_count`` is the mean number of rows of a repeated unit, which multiplies the noise.
    """

    def __init__(
        self, nodes: Sequence[TreeNode], data: FloatArray, repeat_count: float = 1
    ) -> None:
        self.nodes, self.data, self.repeat_count = nodes, data, repeat_count
        self._compared_rows = data[:_MAX_COMPARED_ROWS]
        self._bin_offsets = np.cumsum([0, *(node.bin_count for node in nodes)])
        self._observed_counts = self._count_pairs(self._compared_rows)
        self._held_out_gains = self._compute_gains(self._observed_counts, left_out=1)
        #: Each table's leave-one-out log likelihood ratio to independence, in nats per row.
        self.information_gains = self._held_out_gains.max(axis=0)

    def compute_information_loss(self, model: BlockModel) -> FloatArray:
        """Return the part of each gain that draws from ``model`` lose, or 0 if insignificant."""
        rows, dof = self._compared_rows, np.diff(self._bin_offsets) - 1
        u = np.random.default_rng(0).uniform(1e-9, 1, (len(rows), model.dimension_count))
        drawn = model.draw_for_masks(rows, np.zeros((1, rows.shape[1]), bool), u)[:, 0]
        gains = self._compute_gains(self._count_pairs(drawn), left_out=0).max(axis=0)
        loss = self.information_gains - gains
        np.fill_diagonal(loss, 0)
        noise = _NOISE_MULTIPLIER * np.sqrt(np.outer(dof, dof)) / len(rows)
        return loss * (loss > _MIN_LOSS_NATS + noise * self.repeat_count)

    def build_conditional_table(self, parent: int, child: int) -> FloatArray:
        """Return the smoothed ``P(child bin | parent bin)``, which keeps both marginals."""
        counts = np.zeros((self.nodes[parent].bin_count, self.nodes[child].bin_count))
        np.add.at(counts, (self._bin_indices[:, parent], self._bin_indices[:, child]), 1)
        removed = counts.clip(max=_DISCOUNTS[self._held_out_gains[:, parent, child].argmax()])
        counts += np.outer(removed.sum(axis=1), removed.sum(axis=0)) / removed.sum() - removed
        return counts / counts.sum(axis=1, keepdims=True)

    @cached_property
    def _bin_indices(self) -> IndexArray:
        return np.column_stack([node.assign_bins(self.data) for node in self.nodes])

    def _count_pairs(self, rows: FloatArray) -> FloatArray:
        hot = np.zeros((len(rows), self._bin_offsets[-1]), np.float32)
        codes = np.column_stack([node.assign_bins(rows) for node in self.nodes])
        np.put_along_axis(hot, codes + self._bin_offsets[:-1], 1, axis=1)
        return hot.T @ hot

    def _compute_gains(self, counts: FloatArray, left_out: int) -> FloatArray:
        """Return the data's gains under ``counts``, shape ``(discounts, nodes, nodes)``."""
        n, m, starts = len(self._compared_rows), len(self.nodes), self._bin_offsets[:-1]
        i, j = self._observed_counts.nonzero()
        node = np.repeat(np.arange(m), np.diff(self._bin_offsets))
        pairs, cells, gains = node[i] * m + node[j], counts[i, j], []
        sizes = counts.diagonal() - left_out
        independent = sizes[i] * sizes[j] / (n - left_out) + 1e-9
        for discount in _DISCOUNTS:
            sums = np.add.reduceat(counts.clip(max=discount), starts, axis=1, dtype=float)
            totals = np.add.reduceat(sums, starts).ravel()[pairs]
            excluded = cells.clip(max=discount) - (cells - left_out).clip(max=discount)
            shared = (sums[i, node[j]] - excluded) * (sums[j, node[i]] - excluded)
            shared = shared.clip(0) / (totals - excluded).clip(1e-9)
            ratios = ((cells - left_out - discount).clip(0) + shared + 1e-9) / independent
            gains.append(np.bincount(pairs, self._observed_counts[i, j] * np.log(ratios), m * m))
        return np.reshape(gains, (-1, m, m)) / n


def _build_nodes(
    data: FloatArray, nominal: BoolArray, one_hot: Sequence[IndexArray]
) -> tuple[list[TreeNode], BoolArray]:
    """Return a node per one-hot block and per other column, and the mask of categorical nodes."""
    standalone = np.flatnonzero(get_standalone_mask(one_hot, len(nominal)))
    levels = [np.unique(data[:, j], return_counts=True) for j in standalone]
    sizes = np.array([len(values) for values, _ in levels])[nominal[standalone]]
    totals = np.minimum.outer(np.arange(_MAX_BINS), sizes).sum(axis=1)
    max_bins = (totals < _MAX_TOTAL_BINS).sum()
    quantile_count = int(np.clip(np.sqrt(len(data) / 20), 4, _MAX_NUMERIC_BINS))
    nodes = [TreeNode.from_data(data, block) for block in one_hot]
    for j, (values, counts) in zip(standalone, levels, strict=True):
        bins = np.arange(len(values))
        if nominal[j] and len(values) > max_bins:
            bins = np.argsort(-counts, kind="stable").argsort().clip(max=max_bins - 1)
        elif not nominal[j] and len(values) > _MAX_NUMERIC_BINS:
            ranks = (counts.cumsum() - counts / 2) / len(data)
            bins = np.where(np.isnan(values), -1, (ranks * quantile_count).astype(int))
            bins = np.unique(bins, return_inverse=True)[1]
        nodes.append(TreeNode(np.array([j]), values[:, None], bins))
    return nodes, np.array([node.bin_count == len(node.values) for node in nodes])


def select_mixture_or_tree(
    fit: MixtureFitter,
    data: FloatArray,
    nominal: BoolArray,
    one_hot: Sequence[IndexArray],
    unit_ids: IndexArray,
    stops_early: bool,
) -> BlockModel:
    """Return the mixture of all columns, or a tree if that loses much less information.

    Each candidate tree costs a fit. With ``stops_early``, a poor first one ends the search.
    """
    fit = cache(fit)
    mixture = fit(tuple(range(len(nominal))), False)
    nodes, categorical = _build_nodes(data, nominal, one_hot)
    if categorical.sum() < 2:
        return mixture
    repeat_count = len(data) / (unit_ids.max() + 1)
    tables = PairwiseTables([nodes[i] for i in np.flatnonzero(categorical)], data, repeat_count)
    loss = categorical_loss = tables.compute_information_loss(mixture)
    if categorical_loss.any() and not categorical.all():
        tables = PairwiseTables(nodes, data, repeat_count)
        loss = tables.compute_information_loss(mixture)
    if categorical_loss.sum() <= _MIN_CATEGORICAL_LOSS_FRACTION * loss.sum():
        return mixture
    mixture_loss = loss[categorical].sum(axis=1)

    def iter_candidates(sampled: BoolArray) -> Iterator[tuple[ChowLiuTree, FloatArray]]:
        trees = _iter_candidate_trees(tables, sampled, fit)
        return ((tree, losses[categorical].sum(axis=1)) for tree, losses in trees)

    first = next(candidates := iter_candidates(categorical))
    combined_loss = np.minimum(first[1], mixture_loss).sum()
    if stops_early and combined_loss > _MAX_COMBINED_LOSS_RATIO * mixture_loss.sum():
        return mixture
    tree, tree_loss = best = min([first, *candidates], key=lambda c: c[1].sum())
    # Nodes that a tree does not improve, such as ratings with a common cause, stay in a mixture.
    improved = categorical.copy()
    improved[categorical] = tree_loss < mixture_loss
    if tree_loss.any() and 1 < improved.sum() < categorical.sum():
        tree, tree_loss = min([best, *iter_candidates(improved)], key=lambda c: c[1].sum())
    return tree if tree_loss.sum() < _MAX_LOSS_RATIO * mixture_loss.sum() else mixture


def _iter_candidate_trees(
    tables: PairwiseTables, sampled: BoolArray, fit: MixtureFitter
) -> Iterator[tuple[ChowLiuTree, FloatArray]]:
    """Yield trees of the ``sampled`` nodes with their losses, each refining the previous one."""
    data, merged_into, extra_edges = tables.data, np.arange(len(sampled)), list[tuple[int, int]]()
    nodes, max_bins = list(tables.nodes), min(_MAX_MERGED_BINS, np.sqrt(len(data)))
    score_nominal = False
    for _ in range(_MAX_ITERATIONS):
        active, index = np.unique(merged_into, return_inverse=True)
        edges = [(index[parent], index[child]) for parent, child in extra_edges]
        active_tables = PairwiseTables([nodes[i] for i in active], data)
        tree = _build_chow_liu_tree(active_tables, sampled[active], edges, fit, score_nominal)
        loss = tables.compute_information_loss(tree)
        yield tree, loss
        previous = len(extra_edges), score_nominal
        for child in np.flatnonzero(~sampled & loss[sampled].any(axis=0)).tolist():
            parent = (loss[child] * sampled).argmax()
            # Additive effects of several categories on a number need scores, not components.
            if tables.nodes[parent].columns[0] in tree.remainder_columns:
                score_nominal = True
            else:
                extra_edges.append((parent, child))
        # Merge pairs of nodes whose dependence is lost, each node at most once per iteration.
        loss, merged = np.triu(loss) * np.outer(sampled, sampled), set[int]()
        for a, b in merged_into[np.argwhere(loss)[np.argsort(-loss[loss > 0], kind="stable")]]:
            bin_count = nodes[a].bin_count * nodes[b].bin_count
            if a != b and not merged & {a, b} and bin_count <= max_bins:
                nodes[a] = TreeNode.from_data(data, np.union1d(nodes[a].columns, nodes[b].columns))
                merged_into[merged_into == b] = a
                merged |= {a, b}
        if not merged and previous == (len(extra_edges), score_nominal):
            return


def _build_chow_liu_tree(
    tables: PairwiseTables,
    sampled: BoolArray,
    extra_edges: Sequence[tuple[int, int]],
    fit: MixtureFitter,
    score_nominal: bool,
) -> ChowLiuTree:
    """Build the spanning tree. ``extra_edges`` attach unsampled nodes to further parents."""
    nodes, root, gains = tables.nodes, int(sampled.argmax()), tables.information_gains
    # Sampled nodes connect first: a path through their sum would link independent nodes.
    costs = (np.ptp(gains) + 1) * (2 - np.outer(sampled, sampled)) + gains.max()
    spanning = minimum_spanning_tree(costs - gains.round(9))
    order, parents = breadth_first_order(spanning, root, directed=False)
    marginal = np.bincount(nodes[root].assign_bins(tables.data))[None] / len(tables.data)
    edges, index, covered = [TreeEdge(nodes[root], -1, marginal, True)], order.argsort(), ~sampled
    for parent, child in [*((parents[i], i) for i in order[1:]), *extra_edges]:
        table = tables.build_conditional_table(parent, child)
        edges.append(TreeEdge(nodes[child], index[parent], table, sampled[child]))
        covered[parent] |= not sampled[child]
    columns = sorted(j for i in np.flatnonzero(covered).tolist() for j in nodes[i].columns.tolist())
    remainder = fit(tuple(columns), score_nominal) if columns else None
    return ChowLiuTree(edges, remainder, np.array(columns, int))
