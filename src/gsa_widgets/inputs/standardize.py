"""Standardization of encoded columns, and their correlations, for dense or sparse data."""

from typing import TypeAlias

import numpy as np
from scipy import sparse

from .._types import EncodedRows, FloatArray, IndexArray

DataMatrix: TypeAlias = EncodedRows | sparse.csr_array

_CHUNK_CELLS = 1 << 17


def center_columns(numbers: EncodedRows) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the centered columns, their means, and their sds (infinite for a constant column).

    A missing value is imputed with the mean.
    """
    values = numbers.astype(float)
    missing = np.isnan(values)
    values[missing] = 0
    means = values.sum(axis=0) / np.maximum(len(values) - missing.sum(axis=0), 1)
    values -= means
    values[missing] = 0
    sds = np.sqrt(np.einsum("ij,ij->j", values, values) / len(values))
    varies = (np.fmax.reduce(numbers) > np.fmin.reduce(numbers)) & (sds > 0)
    return values, means, np.where(varies, sds, np.inf)


def zero_fill_nan(values: FloatArray) -> FloatArray:
    """Replace NaN with 0 in place, and return ``values``."""
    values[np.isnan(values)] = 0
    return values


def compute_correlation_z_scores(
    rows: DataMatrix, y: FloatArray, include_nonlinear: bool = False
) -> FloatArray:
    """Return each column's maximum absolute correlation with a column of ``y``, as a z-score.

    With ``include_nonlinear``, the maximum includes the squared column and ``abs(y - mean(y))``,
    which detects curvature and interactions.
    """
    (n, d), target, chunks = rows.shape, _standardize_columns(y), []
    if include_nonlinear:
        target = np.hstack([target, _standardize_columns(np.abs(y - y.mean(axis=0)))])
    step = _get_columns_per_chunk(rows)
    for start in range(0, d, step):
        scores = _standardize_columns(rows[:, start : start + step])
        terms = [scores, _standardize_columns(scores**2)] if include_nonlinear else [scores]
        chunks.append(np.max([np.abs(term.T @ target).max(axis=1) for term in terms], axis=0))
    return np.concatenate(chunks) / np.sqrt(n)


def compute_adjacent_correlations(rows: DataMatrix, columns: IndexArray) -> FloatArray:
    """Return the Pearson correlation of each of ``columns`` with the next."""
    step, chunks = _get_columns_per_chunk(rows), [np.empty(0)]
    for start in range(0, len(columns) - 1, step):
        scores = _standardize_columns(rows[:, columns[start : start + step + 1]])
        means = scores.mean(axis=0)
        chunks.append((scores[:, :-1] * scores[:, 1:]).mean(axis=0) - means[:-1] * means[1:])
    return np.concatenate(chunks)


def _get_columns_per_chunk(rows: DataMatrix) -> int:
    return max(4, _CHUNK_CELLS // len(rows)) if isinstance(rows, np.ndarray) else rows.shape[1]


def _standardize_columns(cells: DataMatrix) -> DataMatrix:
    """Scale the columns to unit variance. Sparse columns are not centered, to stay sparse."""
    if isinstance(cells, np.ndarray):
        values, _, sds = center_columns(cells)
        return np.divide(values, sds, out=values)
    cells, (n, d) = cells.astype(float), cells.shape
    missing = np.isnan(cells.data)
    zero_fill_nan(cells.data)
    means = cells.sum(axis=0) / np.maximum(n - np.bincount(cells.indices[missing], minlength=d), 1)
    cells.data[missing] = means[cells.indices[missing]]
    squares = (cells**2).mean(axis=0)
    variance = squares - means**2
    cells.data /= np.sqrt(np.where(variance > 1e-12 * squares, variance, np.inf))[cells.indices]
    return cells
