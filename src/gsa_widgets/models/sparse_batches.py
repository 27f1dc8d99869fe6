"""Batches for a model of sparse data, built without the dense rows."""

from typing import Any

import numpy as np
from scipy import sparse

from .._types import IndexArray
from ..designs.design import Design
from ..designs.pick_freeze import MIN_PATCH_COLUMNS, HybridDesign, is_standard_hybrid_design
from ..inputs.batch_formats import SparseFormat
from ..inputs.space import InputSpace


def build_model_batch(space: InputSpace, design: Design, index: IndexArray) -> Any:
    """Build rows of a design in the type, columns and dtypes of ``X``."""
    layout = space.layout
    is_wide = len(space) >= MIN_PATCH_COLUMNS
    if not (is_wide and isinstance(layout, SparseFormat) and is_standard_hybrid_design(design)):
        return layout.build_batch(design.build_rows(index))
    parts = [_build_sparse_block(design, rows) for rows in split_by_block(design, index)]
    return layout.container_type(parts[0] if len(parts) == 1 else sparse.vstack(parts, "csr"))


def split_by_block(design: Design, index: IndexArray) -> list[IndexArray]:
    return np.split(index, np.flatnonzero(np.diff(index // design.block_size)) + 1)


def _build_sparse_block(design: HybridDesign, index: IndexArray) -> sparse.csr_array:
    """Build rows of one block: the nonzero cells of the first, patched where the others differ."""
    blocks, slots = np.divmod(index, design.block_size)
    first, varying, values = design.build_patch(int(blocks[0]), slots)
    differs = (values != first[varying]).any(axis=0)
    is_stored = first != 0
    is_stored[varying[differs]] = True
    columns = np.flatnonzero(is_stored).astype(np.int32)  # Trees reject 64-bit indices.
    cells = np.tile(first[columns], (len(index), 1))
    cells[:, columns.searchsorted(varying[differs])] = values[:, differs]
    starts = np.arange(len(index) + 1, dtype=np.int32) * len(columns)
    arrays = cells.ravel(), np.tile(columns, len(index)), starts
    rows = sparse.csr_array(arrays, shape=(len(index), len(first)))
    rows.eliminate_zeros()  # XGBoost distinguishes a stored zero from an absent cell.
    return rows
