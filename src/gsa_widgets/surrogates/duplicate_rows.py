"""Detection of duplicate rows, which cross-validation must hold out together."""

import numpy as np
import pandas as pd

from .._types import EncodedRows, FloatArray, IndexArray
from ..designs.hashing import hash_cells, mix_bits

_MAX_SMALL_GRID_CELLS = 32
_MIN_ROWS_PER_GRID_CELL = 16
_MIN_GRID_COVERAGE = 0.95


def group_duplicate_rows(rows: EncodedRows, y: FloatArray, is_discrete: bool) -> IndexArray:
    """Return a group id for each row, shared by its duplicates, in order of first appearance.

    A duplicate in the training set leaks a test row's output. But if discrete inputs cover a small
    grid, new rows repeat old ones too, and holding out a whole cell would understate the score.
    """
    cell_ids = factorize_rows(rows)
    if cell_ids.max() + 1 == len(rows) or not (is_discrete and _is_grid_covered(rows, cell_ids)):
        return cell_ids
    # An exact repeat of a noisy y is a duplicate. A repeated class or deterministic value is not.
    is_noisy = factorize_rows(y).max() > max(cell_ids.max(), _MAX_SMALL_GRID_CELLS)
    return factorize_rows(np.column_stack([cell_ids, y])) if is_noisy else np.arange(len(rows))


def factorize_rows(rows: EncodedRows) -> IndexArray:
    salts = mix_bits(np.arange(1, rows.shape[1] + 1, dtype=np.uint64))
    return pd.factorize(hash_cells(rows + 0, salts).sum(axis=1))[0]


def _is_grid_covered(rows: EncodedRows, cell_ids: IndexArray) -> bool:
    """Return whether a row drawn from the marginals would nearly always equal one of ``rows``."""
    if cell_ids.max() < min(_MAX_SMALL_GRID_CELLS, len(rows) / _MIN_ROWS_PER_GRID_CELL):
        return True
    first_indices = np.unique(cell_ids, return_index=True)[1]
    probabilities = np.ones(len(first_indices))
    for column in rows.T:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        probabilities *= np.bincount(codes)[codes[first_indices]] / len(rows)
        if probabilities.sum() < _MIN_GRID_COVERAGE:
            return False
    return True
