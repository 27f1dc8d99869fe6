"""Outputs that came with the data, ``y``, rather than from a model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from .._types import BoolArray, EncodedRows, FloatArray, IndexArray
from ..designs.design import Design, MatrixDesign
from ..designs.sequence import generate_random_bits
from ..errors import InputError, ModelError
from ..inputs.disclosure import MIN_SHARED_ROWS
from ..inputs.space import InputSpace
from ..models.output_transform import OutputSelector, transform_outputs
from ..models.outputs import OutputSchema, parse_batch_output
from .class_labels import detect_class_labels, encode_one_hot
from .failures import create_failed_rows_error, get_finite_row_mask

#: Sorting by each of hundreds of outputs is slow, so one weighted sum represents the later ones.
_MAX_SORT_KEY_OUTPUTS = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class ObservedRows(MatrixDesign):
    """Rows of the data, with their outputs."""

    raw_outputs: FloatArray
    schema: OutputSchema


@dataclass(frozen=True, eq=False)
class ObservedOutputs:
    """``y`` as raw outputs, a row for each row of the data. Class labels become indicators.

    ``note`` says how integers were interpreted, if they could be labels or a regression target.
    """

    space: InputSpace
    raw_outputs: FloatArray
    schema: OutputSchema
    note: str = ""

    @classmethod
    def from_target(cls, space: InputSpace, y: Any) -> Self:
        """Parse ``y``: numbers, several columns of numbers, or class labels.

        Labels are text, categories, booleans, or a few integers that show no order.
        """
        if space.data is None:
            raise InputError("y needs the rows that it was observed on, but X is a declaration.")
        y = y.to_pandas() if hasattr(y, "to_pandas") else y
        n = space.data.shape[0]
        if not isinstance(y, pd.Series | pd.DataFrame):
            is_sequence = isinstance(y, list | pd.api.extensions.ExtensionArray)
            y = pd.Series(y) if is_sequence and np.ndim(y) == 1 else np.asarray(y)
        if y.shape[:1] != (n,):
            raise InputError(f"X has {n:,} rows, but y has shape {y.shape}. They must match.")
        if y.size == n:
            column = pd.DataFrame(y).iloc[:, 0].infer_objects()
            name = getattr(y, "name", None) if y.ndim == 1 else getattr(y, "columns", [None])[0]
            is_numeric = column.dtype.kind in "iuf"
            is_labels, note = detect_class_labels(space, column) if is_numeric else (True, "")
            if is_labels:
                return cls(space, *encode_one_hot(column), note)
            raw = column.to_numpy(float, copy=True, na_value=np.nan)[:, None]
            return cls(space, raw, OutputSchema(("y" if name is None else str(name),)), note)
        try:
            raw, schema = parse_batch_output(y, n)
        except ModelError:
            raise InputError("When y has several columns, each must hold numbers.") from None
        return cls(space, raw.copy(), schema)

    def __len__(self) -> int:
        return len(self.raw_outputs)

    @cached_property
    def rare_class_aliases(self) -> dict[str, str]:
        """An alias for each text label that fewer than `MIN_SHARED_ROWS` rows share."""
        if self.schema.kind != "classes":
            return {}
        counts = zip(self.schema.labels, (self.raw_outputs == 1).sum(axis=0), strict=True)
        names = [name for name, n in counts if isinstance(name, str) and n < MIN_SHARED_ROWS]
        return {name: f"rare class {number}" for number, name in enumerate(names, 1)}

    def get_missing_mask(self, output: OutputSelector) -> BoolArray:
        """Return the rows in which the quantity of interest is missing."""
        return ~get_finite_row_mask(transform_outputs(output, self.raw_outputs, self.schema)[0])

    def raise_if_incomplete(self, output: OutputSelector) -> None:
        """Raise if the quantity of interest is missing in any row."""
        if (missing := self.get_missing_mask(output)).any():
            remedy = "Fill in y, or pass failed='drop' to exclude those rows."
            raise create_failed_rows_error(self.space, _DatasetDesign(self.space), missing, remedy)

    def get_shuffled_indices(self, seed: int) -> IndexArray:
        """Return a permutation of the rows that does not depend on their order in the data."""
        by_content = self._canonical_order
        return by_content[generate_random_bits(len(self), 1, seed, "observed")[:, 0].argsort()]

    def sample_rows(self, n: int, seed: int) -> ObservedRows:
        """Sample ``n`` rows. A larger sample starts with the smaller one."""
        index = self.get_shuffled_indices(seed)[:n]
        rows = self.space.get_data_rows(index)
        return ObservedRows(rows, raw_outputs=self.raw_outputs[index], schema=self.schema)

    @cached_property
    def _canonical_order(self) -> IndexArray:
        # y comes first, so that the order and the coding of X's columns decide only its ties.
        y, k = self.raw_outputs, self.raw_outputs.shape[1]
        is_classes = self.schema.kind == "classes"
        keys = [y @ np.arange(k)] if is_classes else [*y.T[:_MAX_SORT_KEY_OUTPUTS]]
        if not is_classes and k > _MAX_SORT_KEY_OUTPUTS:
            keys.append(np.nansum(y * np.sqrt(np.arange(k) + 1), axis=1))
        return np.lexsort((self.space.row_hashes, *keys[::-1]))


@dataclass(frozen=True, eq=False)
class _DatasetDesign(Design):
    """Every row of the data, without making a sparse matrix dense."""

    space: InputSpace
    block_size = 1

    @property
    def block_count(self) -> int:
        return len(self.space.row_hashes)

    def build_rows(self, index: IndexArray) -> EncodedRows:
        return self.space.get_data_rows(index)
