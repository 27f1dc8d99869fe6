"""What held-out predictions say about the errors that refits do not show."""

from itertools import combinations

import numpy as np
from scipy import spatial

from .._types import FloatArray, IndexArray
from ..inputs.batch_formats import to_dense
from ..inputs.standardize import DataMatrix, center_columns, compute_correlation_z_scores

MAX_RESIDUAL_ROWS = 4000
_MAX_COLUMNS, _NEIGHBOR_COUNT = 10, 3
#: Neighbours differ, so their correlation understates the structure by about this factor.
_STRUCTURE_FACTOR = 3
_MIN_CORRELATION, _MIN_EXPLAINED_SHARE = 0.03, 0.05


def compute_missed_share(
    rows: DataMatrix, residuals: FloatArray, scores: FloatArray, effective_row_count: FloatArray
) -> FloatArray:
    """Bound the share of each true output's variance that the surrogate misses.

    The unexplained share, ``1 - scores``, is missed structure or noise. The part that counts as
    structure is what neighbouring rows show, plus what so few rows could hide.
    """
    error = 1 / np.sqrt(len(residuals))
    correlation = _correlate_neighbors(rows, center_columns(residuals)[0])
    detected = (correlation - max(error, _MIN_CORRELATION)).clip(0)
    structure = (_STRUCTURE_FACTOR * detected + 1 / np.sqrt(effective_row_count)).clip(max=1)
    missed = structure * (1 - scores) * (1 + 2 * error)
    return missed / (missed + scores.clip(_MIN_EXPLAINED_SHARE))


def compute_design_effect(values: FloatArray, group_ids: IndexArray) -> FloatArray:
    """Return the factor by which the groups raise the variance of each column's mean (Kish)."""
    centered, _, scale = center_columns(values)
    totals = np.zeros((group_ids.max() + 1, values.shape[1]))
    np.add.at(totals, group_ids, centered / scale)
    return ((totals**2).sum(axis=0) / len(values)).clip(1)


def compute_kurtosis(values: FloatArray) -> FloatArray:
    centered, _, scale = center_columns(values)
    return ((centered / scale) ** 4).mean(axis=0)


def _correlate_neighbors(rows: DataMatrix, residuals: FloatArray) -> FloatArray:
    """Return the largest correlation of nearest neighbours' residuals, over pairs of columns.

    It is near 0 for noise. In more dimensions than two, few rows have no close neighbours.
    """
    z_scores = compute_correlation_z_scores(rows, residuals, include_nonlinear=True)
    columns = np.argsort(-z_scores, kind="stable")[:_MAX_COLUMNS]
    ranks = to_dense(rows[:, columns]).argsort(axis=0, kind="stable").argsort(axis=0)
    products, count = [], min(_NEIGHBOR_COUNT, len(ranks) - 1)
    for pair in combinations(range(len(columns)), min(2, len(columns))):
        points = ranks[:, pair]
        neighbors = spatial.KDTree(points).query(points, range(2, count + 2))[1]
        products.append((residuals * residuals[neighbors].mean(axis=1)).sum(axis=0))
    return np.max(products, axis=0) / (residuals**2).sum(axis=0).clip(1e-300)
