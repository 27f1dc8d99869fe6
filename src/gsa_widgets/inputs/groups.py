"""Rules that group many inputs at once: ``blocks``, ``adjacent`` and ``clusters``."""

from collections.abc import Iterable
from itertools import pairwise
from numbers import Real

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from ..errors import InputError, LimitError, validate_integer
from .dependence.association import compute_associations
from .dependence.constraint_detection import find_one_hot_blocks
from .grouping import GroupingRule
from .space import InputSpace
from .standardize import compute_adjacent_correlations

__all__ = ["adjacent", "blocks", "clusters"]

MAX_CLUSTERED_INPUTS = 5000
_CLUSTER_SAMPLE_CELLS = 1 << 20


def blocks(size: int) -> GroupingRule:
    """Group consecutive inputs into blocks of equal size.

    Parameters
    ----------
    size : int
        The number of inputs per block. A remainder under a tenth of it joins the last block.

    Returns
    -------
    GroupingRule
        A value for the ``groups`` argument or attribute of a study.

    Examples
    --------
    >>> from gsa_widgets import Study, groups
    >>> Study(X=dict.fromkeys("abcde", (0, 1)), groups=groups.blocks(2)).groups
    {'a..b': ['a', 'b'], 'c..d': ['c', 'd']}
    """
    size = validate_integer("size", size, 1)

    def build_groups(space: InputSpace) -> dict[str, list[str]]:
        return _build_contiguous_groups(space, range(size, len(space) - (size - 1) // 10, size))

    return GroupingRule(f"groups.blocks({size})", build_groups)


def adjacent(correlation: float) -> GroupingRule:
    """Group runs of consecutive inputs that are correlated in the data.

    A constant column joins the preceding group. An unordered category is not grouped.

    Parameters
    ----------
    correlation : float
        From 0 to 1. A run ends where the absolute Pearson correlation of neighbors is lower.

    Returns
    -------
    GroupingRule
        A value for the ``groups`` argument or attribute of a study whose ``X`` is data.

    Examples
    --------
    >>> from gsa_widgets import Study, groups
    >>> X = [[1, 2, 5], [2, 4, 1], [3, 6, 4], [4, 8, 3]]
    >>> Study(X=X, groups=groups.adjacent(0.9)).groups
    {'x0..x1': ['x0', 'x1']}
    """
    _validate_threshold(correlation)

    def build_groups(space: InputSpace) -> dict[str, list[str]]:
        _require_data(space, "adjacent")
        varying = np.flatnonzero(~space.is_fixed)
        assert space.data is not None
        linked = np.abs(compute_adjacent_correlations(space.data, varying)) >= correlation - 1e-9
        linked &= ~(space.is_nominal[varying[:-1]] | space.is_nominal[varying[1:]])
        return _build_contiguous_groups(space, varying[1:][~linked].tolist())

    return GroupingRule(f"groups.adjacent({float(correlation)!r})", build_groups)


def clusters(correlation: float = 0.9) -> GroupingRule:
    """Group associated inputs, in any position, by average-linkage clustering.

    Association is the absolute Spearman correlation of two ordered inputs, the correlation ratio of
    a category and an ordered input, or Cramer's V of two categories. The columns of a one-hot block
    are always grouped. The data may have up to 5,000 columns.

    Parameters
    ----------
    correlation : float, default 0.9
        From 0 to 1. Two clusters merge if their mean association is at least this.

    Returns
    -------
    GroupingRule
        A value for the ``groups`` argument or attribute of a study whose ``X`` is data.

    Examples
    --------
    >>> from gsa_widgets import Study, groups
    >>> X = [[1, 5, 2], [2, 1, 4], [3, 4, 6], [4, 3, 8]]
    >>> Study(X=X, groups=groups.clusters(0.9)).groups
    {'x0 + x2': ['x0', 'x2']}
    """
    _validate_threshold(correlation)

    def build_groups(space: InputSpace) -> dict[str, list[str]]:
        _require_data(space, "clusters")
        if len(space) > MAX_CLUSTERED_INPUTS:
            raise LimitError(
                f"groups.clusters compares all pairs, so it takes at most {MAX_CLUSTERED_INPUTS:,} "
                f"inputs, not {len(space):,}. Use groups.adjacent({correlation}) or groups.blocks."
            )
        columns = np.flatnonzero(~space.is_fixed)
        if len(columns) < 2:
            return {}
        rows = space.sample_row_indices(max(2000, _CLUSTER_SAMPLE_CELLS // len(space)))
        data = space.get_submatrix(rows, columns)
        distance = compute_associations(data, space.is_nominal[columns])
        np.subtract(1, distance, out=distance)
        for block in find_one_hot_blocks(data):
            distance[block] = distance[block].min(axis=0)
            distance[:, block] = distance[:, block].min(axis=1, keepdims=True)
        tree = linkage(squareform(distance, checks=False), "average")
        labels = fcluster(tree, 1 - correlation + 1e-9, "distance")
        members = ([space.names[j] for j in columns[labels == k]] for k in np.unique(labels))
        return {_format_cluster_name(names): names for names in members if len(names) > 1}

    return GroupingRule(f"groups.clusters({float(correlation)!r})", build_groups)


def _format_cluster_name(names: list[str]) -> str:
    return f"{names[0]} + {names[1] if len(names) == 2 else f'{len(names) - 1} more'}"


def _build_contiguous_groups(space: InputSpace, cuts: Iterable[int]) -> dict[str, list[str]]:
    """Return the runs of two or more inputs between ``cuts``, each named "first..last"."""
    runs = (space.names[start:stop] for start, stop in pairwise([0, *cuts, len(space)]))
    return {f"{run[0]}..{run[-1]}": list(run) for run in runs if len(run) > 1}


def _validate_threshold(correlation: float) -> None:
    if not isinstance(correlation, Real) or not 0 <= correlation <= 1:
        raise InputError(f"The correlation must be between 0 and 1, not {correlation!r}.")


def _require_data(space: InputSpace, rule: str) -> None:
    if space.data is None:
        raise InputError(
            f"groups.{rule} reads correlations from data, but X is a declaration. "
            "Pass a dict of groups, or use groups.blocks."
        )
