"""Pairwise association of ordered and nominal columns, on a scale from 0 to 1."""

import numpy as np
from scipy import sparse, stats

from ..._threads import limit_blas_threads
from ..._types import BoolArray, FloatArray, IndexArray


@limit_blas_threads()
def compute_associations(data: FloatArray, nominal: BoolArray) -> FloatArray:
    """Return the matrix of absolute Spearman correlations, correlation ratios and Cramer's V.

    The last two are bias-corrected (Kelley, 1935; Bergsma, 2013); otherwise a column with one level
    per row would be perfectly associated with every other. A missing number is excluded, and a
    missing category counts as a level.
    """
    present = ~np.isnan(data)
    ranks = stats.rankdata(data, axis=0, nan_policy="omit")
    ranks = np.where(present, ranks - (present.sum(axis=0) + 1) / 2, 0)
    squares = (ranks**2).sum(axis=0)[:, None] if present.all() else (ranks**2).T @ present
    norms, matrix = np.sqrt(squares).clip(1e-6), ranks.T @ ranks
    matrix /= norms
    matrix /= norms.T
    np.abs(matrix, out=matrix)
    codes = {j: np.unique(data[:, j], return_inverse=True)[1] for j in np.flatnonzero(nominal)}
    for j, column_codes in codes.items():
        matrix[j] = matrix[:, j] = _compute_correlation_ratios(column_codes, ranks, present)
        for other in (other for other in codes if other < j):
            matrix[j, other] = matrix[other, j] = _compute_cramers_v(column_codes, codes[other])
    np.fill_diagonal(matrix, 1)
    return matrix.clip(0, 1, out=matrix)


def sum_by_level(codes: IndexArray, values: FloatArray | BoolArray) -> FloatArray:
    """Sum the rows of ``values`` that have each code."""
    return sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1))) @ values


def _compute_correlation_ratios(
    codes: IndexArray, ranks: FloatArray, present: BoolArray
) -> FloatArray:
    counts, total = sum_by_level(codes, present), (ranks**2).sum(axis=0)
    within = total - (sum_by_level(codes, ranks) ** 2 / np.maximum(counts, 1)).sum(axis=0)
    n, residual_dof = counts.sum(axis=0), (counts - 1).clip(0).sum(axis=0)
    unexplained = within * (n - 1) / np.maximum(residual_dof * total, 1e-12)
    return np.sqrt((1 - unexplained).clip(0)) * (residual_dof >= n / 4) * (total > 0)


def _compute_cramers_v(first: IndexArray, second: IndexArray) -> float:
    n, rows, columns = len(first), np.bincount(first), np.bincount(second)
    if max(len(rows), len(columns)) > 0.75 * n:
        return 0.0
    cells, counts = np.unique(first * len(columns) + second, return_counts=True)
    i, j = np.divmod(cells, len(columns))
    phi = (counts**2 / (rows[i] * columns[j])).sum() - 1
    bias = (len(rows) - 1) * (len(columns) - 1) / (n - 1)
    max_phi = min(len(rows), len(columns)) - 1
    return float(np.sqrt(max(phi - bias, 0) / max(max_phi - bias, 1e-12)))
