"""Reading of the user's arguments: each accepted form of ``X``, ``y``, and a single row."""

import os
from collections.abc import Iterable, Mapping, Set
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._types import EncodedRows
from ..errors import InputError, create_unknown_name_error, format_names
from .from_data import build_space_from_data
from .from_declaration import build_space_from_declaration
from .salib_problem import build_space_from_problem, is_salib_problem, read_problem
from .space import InputSpace


def read_space(X: Any, input_names: Iterable[str] | None = None) -> InputSpace:
    """Read data, a declaration, or the path of a problem file."""
    if input_names is not None:
        return _rename_inputs(X, input_names)
    if X is None:
        raise InputError("X is missing. Pass the data, or declare the inputs as {'x': (0, 1)}.")
    if isinstance(X, InputSpace):
        return X
    if isinstance(X, str | os.PathLike):
        X = read_problem(Path(X))
    if not isinstance(X, Mapping):
        return build_space_from_data(X)
    return build_space_from_problem(X) if is_salib_problem(X) else build_space_from_declaration(X)


def _rename_inputs(X: Any, input_names: Iterable[str]) -> InputSpace:
    """Read an array or a sparse matrix, and name its columns. The model still gets an array."""
    if isinstance(X, Mapping | str | os.PathLike) or hasattr(X, "columns"):
        raise InputError("input_names is for an array or a sparse matrix. X has names already.")
    space = read_space(X)
    names = tuple(map(str, input_names)) if pd.api.types.is_list_like(input_names) else ()
    if len(names) != len(space) or isinstance(input_names, Set):
        raise InputError(
            f"input_names must be a list of {len(space):,} names, one for each column of X in "
            f"order, not a {type(input_names).__name__} of {len(names):,}."
        )
    return replace(space, names=names)


def split_outputs(X: Any, y: Any) -> tuple[Any, Any]:
    """If ``y`` names one or more columns of ``X``, split those off. Return ``(X, y)``."""
    columns = list(getattr(X, "columns", ()))
    has_names = isinstance(y, list) and columns and 0 < len(y) != len(X) and isinstance(y[0], str)
    if not isinstance(y, str) and not (has_names and len(y) <= len(columns)):
        return X, y
    names = [y] if isinstance(y, str) else y
    for name in names:
        if name not in columns:
            raise create_unknown_name_error("column of X, for y:", name, columns)
    return X[[name for name in columns if name not in names]], X[y]


def drop_row_index(y: Any, X: Any) -> Any:
    """Drop the pandas index of ``y``; raise InputError if it reorders the index of ``X``."""
    if not isinstance(y, pd.Series | pd.DataFrame):
        return y
    rows = X.index if isinstance(X, pd.DataFrame) and len(X) == len(y) else y.index
    if not rows.equals(y.index) and rows.is_unique and rows.isin(y.index).all():
        raise InputError(
            "X and y have the same index labels in different orders. Pass y.loc[X.index] to "
            "match rows by label, or y.to_numpy() to match them by position."
        )
    return y.reset_index(drop=True)


def read_row(space: InputSpace, row: Any) -> EncodedRows:
    """Encode a position in the data, or the inputs' values by name or in order, as ``(1, d)``."""
    if not isinstance(row, Integral) or isinstance(row, bool):
        values = _extract_row_values(space, row)
        encoded = [_encode_value(space, j, value) for j, value in enumerate(values)]
        return (np.array([encoded]) + 0.0).astype(space.dtype)
    if space.data is None:
        raise InputError("X is a declaration, so it has no rows. Pass a dict of the row's values.")
    position, row_count = int(row), space.data.shape[0]
    if not -row_count <= position < row_count:
        raise InputError(f"X has {row_count:,} rows, so there is none at position {position:,}.")
    return space.get_data_rows(np.array([position % row_count]))


def _extract_row_values(space: InputSpace, row: Any) -> list[Any]:
    row = row.to_pandas() if hasattr(row, "to_pandas") else row
    if isinstance(row, pd.DataFrame) and len(row) == 1:
        row = row.astype(object).iloc[0]
    unlabeled = isinstance(row, pd.Series) and list(row.index) == list(range(len(space)))
    if unlabeled and "0" not in space.names:
        row = row.tolist()
    if isinstance(row, Mapping | pd.Series):
        by_position = {space.get_index(name): value for name, value in row.items()}
        if missing := [name for j, name in enumerate(space.names) if j not in by_position]:
            raise InputError(f"The row has no value for {format_names(missing)}. Pass every input.")
        return [by_position[j] for j in range(len(space))]
    cells = np.asarray(row.toarray() if hasattr(row, "toarray") else row, dtype=object)
    if cells.shape not in ((len(space),), (1, len(space))):
        raise InputError(
            f"row must be a position in X, or one value for each of the {len(space):,} inputs, "
            f"not a {type(row).__name__} of shape {cells.shape}."
        )
    return cells.ravel().tolist()


def _encode_value(space: InputSpace, j: int, value: Any) -> float:
    column, name = space.columns[j], space.names[j]
    if not pd.api.types.is_scalar(value):
        raise InputError(f"Input {name!r} takes one value, not a {type(value).__name__}.")
    if column.codes is not None:
        levels = pd.Series(column.levels, dtype=column.dtype)
        matches = levels.isna() if pd.isna(value) else (levels == value).fillna(False)
        if not matches.any():
            choices = format_names(levels)
            raise InputError(f"Input {name!r} is never {value!r}. Choose from {choices}.")
        return float(column.codes[matches.to_numpy(bool).argmax()])
    try:
        number = np.nan if pd.isna(value) else float(value)
        stored = column.decode_values(np.array([number])).to_numpy(float, na_value=np.nan)[0]
    except (TypeError, ValueError):
        number, stored = np.inf, np.inf
    rounded = column.dtype.kind != "f" and not np.array_equal(stored, number, equal_nan=True)
    if rounded or np.isinf(stored):
        raise InputError(f"Input {name!r} holds {column.dtype} numbers, so it cannot be {value!r}.")
    return float(stored)
