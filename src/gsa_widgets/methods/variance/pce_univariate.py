"""Orthonormal functions of single inputs, whatever their distributions."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from ..._types import FloatArray, IndexArray
from ...inputs.space import InputSpace

#: With more inputs, each gets fewer functions on fewer cells.
_MAX_HIGH_RESOLUTION_COLUMNS = 128
#: Above this kurtosis, powers of an input depend on too few rows, so its rank comes first.
_HEAVY_TAIL_KURTOSIS = 6


@dataclass(frozen=True, eq=False)
class UnivariateBasis:
    """For each input, uncorrelated functions with mean 0 and variance 1.

    They are constant on narrow cells of the input's quantiles, so they are exactly orthonormal.
    For a uniform input they approximate Legendre polynomials; for a few levels, they span every
    function of the level. The cells narrow towards the tails, whose variance few rows would show.
    """

    #: The values, with shape ``(inputs, cells, degrees)``.
    lookup_table: FloatArray
    #: The cumulative probabilities between cells, with shape ``(inputs, cells + 1)``.
    cell_edges: FloatArray
    function_counts: IndexArray

    def find_cells(self, u: FloatArray) -> IndexArray:
        """Return the cells of points in the unit cube, with shape ``(inputs, points)``."""
        d, edge_count = self.cell_edges.shape
        u = np.ascontiguousarray(u.T)
        cell = (np.arcsin(np.sqrt(u)) * ((edge_count - 1) * 2 / np.pi)).astype(np.intp)
        edge = cell + edge_count * np.arange(d)[:, None]
        # The last cell of a level ends exactly where the level does.
        return cell + (u >= self.cell_edges.take(edge + 1)) - (u < self.cell_edges.take(edge))

    def evaluate_functions(self, u: FloatArray) -> FloatArray:
        """Return the values at points in the unit cube, shape ``(inputs, points, degrees)``."""
        d, cell_count, max_degree = self.lookup_table.shape
        rows = self.find_cells(u) + cell_count * np.arange(d)[:, None]
        return self.lookup_table.reshape(-1, max_degree).take(rows, axis=0)


def build_univariate_basis(space: InputSpace) -> UnivariateBasis:
    d = len(space)
    cell_count, max_degree = (2048, 16) if d <= _MAX_HIGH_RESOLUTION_COLUMNS else (256, 4)
    positions = np.arange(cell_count) + np.array([[0.5], [1]])
    centers, upper_edges = np.sin(np.pi / 2 * positions / cell_count) ** 2
    rows = space.quantile(np.repeat(centers[:, None], d, axis=1))
    strict_cdf, cdf = space.cdf(rows, strict=True).T, space.cdf(rows).T
    # Values that were rounded to a narrow dtype are levels too, though the marginal has none.
    is_repeated = np.diff(cdf, axis=1, append=2) == 0
    is_level = (cdf > strict_cdf) | is_repeated | np.roll(is_repeated, 1, axis=1)
    edges = np.zeros((d, cell_count + 1))
    edges[:, 1:] = np.where(is_level, cdf, upper_edges)
    edges[:, -1] = 1
    edges = np.maximum.accumulate(edges, axis=1)
    weights = np.diff(edges, axis=1)

    x, rank = np.ascontiguousarray(rows.T, float), strict_cdf + cdf - 1
    candidates = _build_candidate_functions(x, rank, weights, max_degree)
    for j in np.flatnonzero(space.is_nominal):
        levels, sizes = np.unique(rank[j], return_counts=True)
        by_frequency = levels[np.argsort(-sizes, kind="stable")]
        candidates[:, j] = rank[j] == np.resize(by_frequency, (len(candidates), 1))
    table, counts = _orthonormalize_functions(candidates, weights, max_degree)
    return UnivariateBasis(table, edges, counts)


def _build_candidate_functions(
    x: FloatArray, rank: FloatArray, weights: FloatArray, max_degree: int
) -> FloatArray:
    """Return each input's value, square and missing indicator, then polynomials of its rank."""
    is_missing = ~np.isfinite(x)
    x = np.where(is_missing, x[:, :1], x) - x[:, :1]
    x = np.nan_to_num(x / np.abs(x).max(axis=1, keepdims=True).clip(np.finfo(float).tiny))
    x -= (weights * x).sum(axis=1, keepdims=True)
    square = x * x
    variance, fourth_moment = np.vecdot(weights, square), np.vecdot(weights, square * square)
    is_heavy = (fourth_moment > _HEAVY_TAIL_KURTOSIS * variance**2)[:, None]
    leading = [np.where(is_heavy, rank, x), np.where(is_heavy, x, square), is_missing]
    return np.concatenate([leading, np.moveaxis(chebvander(rank, max_degree), -1, 0)[1:]])


def _orthonormalize_functions(
    candidates: FloatArray, weights: FloatArray, max_count: int
) -> tuple[FloatArray, IndexArray]:
    """Run Gram-Schmidt on every input at once, skipping linearly dependent candidates."""
    d, cell_count = weights.shape
    functions = np.zeros((d, max_count + 1, cell_count))
    functions[:, 0] = 1
    counts = np.zeros(d, np.intp)
    for candidate in candidates:
        previous = functions[:, : counts.max() + 1]
        initial_norm = np.vecdot(candidate * weights, candidate)
        for _ in range(2):
            projections = previous @ (candidate * weights)[..., None]
            candidate = candidate - (projections.swapaxes(1, 2) @ previous)[:, 0]
        norm = np.vecdot(candidate * weights, candidate)
        accepted = np.flatnonzero((norm > 1e-10 * initial_norm) & (counts < max_count))
        counts[accepted] += 1
        functions[accepted, counts[accepted]] = candidate[accepted] / np.sqrt(norm[accepted, None])
    return np.ascontiguousarray(functions[:, 1:].swapaxes(1, 2)), counts
