"""The input space of a data set: a DataFrame, an array or a sparse matrix."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._types import EncodedRows, IndexArray
from ..errors import InputError
from . import batch_formats as formats
from .columns import ColumnEncoding, encode_column, group_columns_by_dtype, is_exact_in_float
from .space import InputSpace
from .standardize import DataMatrix


def build_space_from_data(X: Any) -> InputSpace:
    """Build the input space of the data set ``X``, from a copy of it."""
    space = _read_data(X)
    assert space.data is not None
    cells = space.data if isinstance(space.data, np.ndarray) else space.data.data
    if cells.dtype.kind == "f" and np.isinf(cells).any():
        column = (abs(space.data) == np.inf).nonzero()[1][0]
        raise InputError(
            f"Input {space.names[column]!r} holds an infinite value. "
            "Replace it with a number, or with NaN if it is missing."
        )
    return space


def _read_data(X: Any) -> InputSpace:
    if sparse.issparse(X):
        return _read_sparse(X)
    if isinstance(X, pd.DataFrame):
        return _read_frame(X)[0]
    if type(X).__module__.startswith("polars") and hasattr(X, "get_columns"):
        return _read_polars(X)
    if hasattr(X, "detach") and hasattr(X, "new_empty"):
        return _read_tensor(X)
    try:
        array = np.asarray(X)
    except ValueError:
        raise InputError("The rows of X differ in length. Give each one value per input.") from None
    if array.ndim == 0:
        raise InputError(
            f"X cannot be a {type(X).__name__}. Pass a DataFrame, a 2-D array, a sparse matrix, "
            "a SALib problem, or a dict such as {'x': (0, 1)}."
        )
    _validate_shape(array.shape)
    if array.dtype.kind in "biuf":
        data = _canonicalize_floats(np.array(array, order="C"))
        return _build_numeric_space(data, formats.ArrayFormat())
    space = _read_frame(pd.DataFrame(array).add_prefix("x"))[0]
    assert isinstance(space.layout, formats.FrameFormat)
    return replace(space, layout=formats.ObjectArrayFormat(space.layout, array.dtype))


def _read_frame(frame: pd.DataFrame) -> tuple[InputSpace, list[IndexArray | None]]:
    _validate_shape(frame.shape)
    names = tuple(map(str, frame.columns.tolist()))
    by_dtype = group_columns_by_dtype(frame.dtypes)
    first_rows: list[IndexArray | None] = [None] * len(names)
    encodings: dict[int, ColumnEncoding] = {}
    single_dtype = [*map(len, by_dtype.values())] == [len(names)]
    data = np.empty(frame.shape, next(iter(by_dtype)) if single_dtype else float)
    for dtype, index in by_dtype.items():
        values = (frame if single_dtype else frame.iloc[:, index]).to_numpy()
        data[:, slice(None) if single_dtype else index] = values
        exact = index if single_dtype or dtype.kind in "bf" else index[is_exact_in_float(values)]
        encodings |= dict.fromkeys(exact.tolist(), ColumnEncoding(dtype))
    for j in range(len(names)):
        if j not in encodings:
            encodings[j], data[:, j], first_rows[j] = encode_column(names[j], frame.iloc[:, j])
    columns = [encodings[j] for j in range(len(names))]
    layout = formats.FrameFormat(frame.columns.copy(), columns)
    labels = None if frame.index.equals(pd.RangeIndex(len(frame))) else frame.index
    data = _canonicalize_floats(data)
    return InputSpace(names, columns, layout, data.dtype, data, row_labels=labels), first_rows


def _read_polars(frame: Any) -> InputSpace:
    space, first_rows = _read_frame(frame.to_pandas())
    templates, columns = [], list(space.columns)
    for j, (series, rows) in enumerate(zip(frame.get_columns(), first_rows, strict=True)):
        has_nulls = series.has_nulls()
        templates.append(series.clear(int(has_nulls)) if rows is None else series.gather(rows))
        # pandas converts integers with nulls to floats, which would be treated as continuous.
        if rows is None and has_nulls and series.dtype.is_integer():
            columns[j] = ColumnEncoding(pd.Int64Dtype())
    return replace(space, columns=columns, layout=formats.PolarsFormat(templates, columns))


def _read_tensor(tensor: Any) -> InputSpace:
    values = tensor.detach().cpu().to_dense()
    narrow = values.is_floating_point() and values.element_size() < 4  # NumPy lacks bfloat16.
    space = _read_data((values.float() if narrow else values).numpy())
    return replace(space, layout=formats.TensorFormat(tensor.detach().new_empty(0).to_dense()))


def _read_sparse(matrix: Any) -> InputSpace:
    _validate_shape(matrix.shape)
    data = sparse.csr_array(matrix, copy=True)
    data.sum_duplicates()
    data.eliminate_zeros()
    return _build_numeric_space(data, formats.SparseFormat(type(matrix)))


def _build_numeric_space(data: DataMatrix, layout: formats.BatchFormat) -> InputSpace:
    names = tuple(f"x{j}" for j in range(data.shape[1]))
    return InputSpace(names, [ColumnEncoding(data.dtype)] * len(names), layout, data.dtype, data)


def _validate_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        remedy = "For one input, use X.reshape(-1, 1) or X.to_frame()."
        if len(shape) > 2:
            remedy = "Flatten each row with X.reshape(len(X), -1), and reshape inside the model."
        raise InputError(f"X must be a table of rows by inputs, not of shape {shape}. {remedy}")
    if shape[0] < 2 or shape[1] < 1:
        raise InputError(f"X needs at least two rows and one column, but its shape is {shape}.")


def _canonicalize_floats(values: EncodedRows) -> EncodedRows:
    """Normalize -0.0 and NaN payloads in place, since row keys hash the bits."""
    if values.dtype.kind == "f":
        values += 0
        values[np.isnan(values)] = np.nan
    return values
