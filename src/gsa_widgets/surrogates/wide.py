"""Surrogates of wide tables, which evaluate a hybrid design without building its full rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from .._types import FloatArray, IndexArray
from ..designs.design import Design
from ..designs.pick_freeze import HybridDesign, is_standard_hybrid_design
from ..inputs.space import InputSpace
from ..inputs.standardize import DataMatrix, zero_fill_nan
from ..models.base import BatchModelAdapter
from ..models.outputs import OutputSchema

MAX_SCREENED_COLUMNS = 128


class LinearModel:
    """A linear or, with ``classes_``, logistic model. A missing value is imputed as ``center``."""

    def __init__(self, estimator: Any, center: FloatArray, scale: FloatArray) -> None:
        """Convert a scikit-learn model that was fitted to ``(rows - center) / scale``."""
        self.center, self.intercept = center, estimator.intercept_
        self.coefficients = (np.atleast_2d(estimator.coef_) / scale).T
        self.classes_ = getattr(estimator, "classes_", None)

    def center_rows(self, rows: DataMatrix) -> DataMatrix:
        if isinstance(rows, np.ndarray):
            return zero_fill_nan(rows - self.center)
        rows = rows.astype(float)  # The center of a sparse table is 0.
        zero_fill_nan(rows.data)
        return rows

    def apply_inverse_link(self, sums: FloatArray) -> FloatArray:
        sums = sums + self.intercept
        if self.classes_ is None:
            return sums
        return softmax(sums, axis=1) if sums.shape[1] > 1 else expit(sums * [-1, 1])

    def predict(self, rows: DataMatrix) -> FloatArray:
        return self.apply_inverse_link(self.center_rows(rows) @ self.coefficients)

    predict_proba = predict


class WideTableAdapter(BatchModelAdapter):
    """A fitted estimator of some ``columns`` or, if they are None, a `LinearModel`."""

    def __init__(self, source: Any, columns: IndexArray | None) -> None:
        super().__init__(source)
        self.columns = columns

    def get_max_batch_size(self, space: InputSpace, design: Design, max_bytes: int) -> int:
        if not is_standard_hybrid_design(design):
            return super().get_max_batch_size(space, design, max_bytes)
        width = self.source.coefficients.shape[1] if self.columns is None else len(self.columns)
        return max(1, max_bytes // (8 * width))

    def predict_batch(
        self, space: InputSpace, design: Design, index: IndexArray
    ) -> tuple[FloatArray, OutputSchema]:
        model, classes = self.source, getattr(self.source, "classes_", None)
        predict = model.predict if classes is None else model.predict_proba
        if not is_standard_hybrid_design(design):
            rows = design.build_rows(index)
            values = predict(rows if self.columns is None else rows[:, self.columns])
        elif self.columns is None:
            sums = np.vstack([*_iter_weighted_sums(model, design, index)])
            values = model.apply_inverse_link(sums)
        else:
            blocks, slots = np.divmod(index, design.block_size)
            is_swapped = design.is_from_other(blocks, slots, design.grouping.labels[self.columns])
            cells = np.ix_(blocks, self.columns)
            values = predict(np.where(is_swapped, design.other[cells], design.base[cells]))
        values = values.reshape(len(index), -1)
        if classes is None:
            return values, OutputSchema.from_output_count(values.shape[1])
        return values, OutputSchema(tuple(classes.tolist()), "classes")


def _iter_weighted_sums(
    model: LinearModel, design: HybridDesign, index: IndexArray
) -> Iterator[FloatArray]:
    """Yield, per block, the base row's sums plus the changes of the groups that each row swaps."""
    for indices in np.split(index, np.flatnonzero(np.diff(index // design.block_size)) + 1):
        block = indices[:1] // design.block_size
        base, other = (model.center_rows(rows[block]) for rows in (design.base, design.other))
        changes = design.grouping.sum_by_group((other - base) * model.coefficients.T).T
        prefix_sums = np.zeros((len(changes) + 1, changes.shape[1]))
        prefix_sums[1 + design.get_group_ranks(block)[0]] = changes
        prefix_sums = prefix_sums.cumsum(axis=0)
        start, stop, is_inverted = design.get_rank_windows(indices % design.block_size)
        window_sums = prefix_sums[stop] - prefix_sums[start.clip(0)]
        swapped_sums = np.where(is_inverted[:, None], prefix_sums[-1] - window_sums, window_sums)
        yield base @ model.coefficients + swapped_sums
