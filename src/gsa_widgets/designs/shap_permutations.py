"""Permutation sampling of SHAP values (Strumbelj and Kononenko, 2014) between pairs of rows.

A trajectory between two rows gives each group's marginal contribution f(x_S+g) - f(x_S) for both
rows, with opposite signs. Permutations come in antithetic pairs (Mitchell et al., 2022).
"""

from dataclasses import dataclass

import numpy as np

from .._types import EncodedRows, IndexArray
from ..inputs.grouping import Grouping
from .pick_freeze import TrajectoryDesign
from .sequence import generate_random_points


@dataclass(frozen=True, eq=False)
class ShapPermutationDesign(TrajectoryDesign):
    """Blocks ``2 m`` and ``2 m + 1`` go from row ``start_indices[m]`` to ``end_indices[m]``.

    The second block reverses the order of the first, so that together they split every two-way
    interaction evenly.
    """

    explained_rows: EncodedRows
    start_indices: IndexArray
    end_indices: IndexArray


def count_row_pairs(n: int, partners: int) -> int:
    """Return the number of pairs that `build_shap_design` forms from ``n`` rows."""
    complete_count = min(n, partners + 1)
    return complete_count * (complete_count - 1) // 2 + (n - complete_count) * partners


def build_shap_design(
    rows: EncodedRows, grouping: Grouping, partners: int, seed: int
) -> ShapPermutationDesign:
    """Pair each row with up to ``partners`` earlier rows, so that more rows extend the design."""
    counts = np.minimum(np.arange(len(rows)), partners)
    ends = np.repeat(np.arange(len(rows)), counts)
    pair_index = np.arange(len(ends)) - (counts.cumsum() - counts)[ends]
    offset = generate_random_points(len(rows), 1, seed, "shap partners")[ends, 0]
    starts = ((pair_index + offset) * ends / counts[ends]).astype(int)
    order = generate_antithetic_orders(grouping, len(ends), seed, "shap order")
    base, other = rows[starts.repeat(2)], rows[ends.repeat(2)]
    return ShapPermutationDesign(base, other, grouping, order, rows, starts, ends)


def generate_antithetic_orders(grouping: Grouping, n: int, seed: int, stream: str) -> IndexArray:
    """Return ``n`` random permutations of the groups, each followed by its reverse."""
    order = generate_random_points(n, len(grouping), seed, stream).argsort(axis=1).astype(np.int32)
    return np.stack([order, order[:, ::-1]], axis=1).reshape(2 * n, -1)
