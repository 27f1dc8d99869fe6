"""Which rows cross-validation holds out together: as ``cv`` states, or as the data shows."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from .._types import BoolArray, EncodedRows, FloatArray, IndexArray
from ..errors import InputError, create_unknown_name_error, format_names
from ..evaluation.observed import ObservedOutputs
from .duplicate_rows import factorize_rows
from .row_dependence import find_panel_column, find_subject_columns, find_time_order

_TIME_BLOCK_COUNT, _MAX_TESTED_COLUMNS = 10, 128


@dataclass(frozen=True, eq=False)
class ValidationColumn:
    """The column that ``cv`` names. ``codes`` are the ranks of times, or the ids of groups."""

    name: str
    codes: IndexArray
    is_time: bool


@dataclass(frozen=True, eq=False)
class ValidationScheme:
    """Rows that share one of the ``group_ids`` are held out together, as one observation.

    ``times`` orders the rows of a time series. ``folds`` are a splitter's masks of training and
    test rows, with shape ``(rows, folds, 2)``.
    """

    group_ids: IndexArray
    description: str = "random rows"
    has_dependent_rows: bool = False
    times: IndexArray | None = None
    folds: BoolArray | None = None

    def select_rows(self, mask: BoolArray) -> Self:
        return replace(
            self,
            group_ids=np.unique(self.group_ids[mask], return_inverse=True)[1],
            times=None if self.times is None else self.times[mask],
            folds=None if self.folds is None else self.folds[mask],
        )


def split_validation_column(X: Any, cv: Any) -> tuple[Any, Any]:
    """Validate ``cv``. If it names a column of ``X``, split that off. Return ``(X, cv)``."""
    if not isinstance(cv, str):
        is_splitter = hasattr(cv, "split") and hasattr(cv, "get_n_splits")
        if not (cv is None or is_splitter or isinstance(cv, ValidationColumn)):
            raise InputError(
                "cv must be the name of a column of X, or a scikit-learn splitter such as "
                f"KFold(5), not a value of type {type(cv).__name__}."
            )
        return X, cv
    columns = list(getattr(X, "columns", ()))
    if cv not in columns:
        raise create_unknown_name_error("column of X, for cv:", cv, columns)
    values = pd.Series(X[cv].to_numpy())
    codes, levels = pd.factorize(values, sort=values.dtype != object or _holds_dates(values))
    if (codes < 0).any() or len(levels) < 2:
        raise InputError(f"cv={cv!r} must have a value in every row, and at least 2 distinct ones.")
    is_time = _holds_dates(values) or (values.dtype.kind in "iuf" and values.is_unique)
    return X[[name for name in columns if name != cv]], ValidationColumn(cv, codes, is_time)


def create_validation_scheme(
    observed: ObservedOutputs, positions: IndexArray, duplicate_ids: IndexArray, cv: Any
) -> ValidationScheme:
    """Return the scheme for the shuffled rows of the data at ``positions``."""
    if not isinstance(cv, ValidationColumn):
        scheme = _detect_scheme(observed, positions, duplicate_ids)
        return scheme if cv is None else _apply_splitter(scheme, observed, positions, cv)
    if cv.is_time:
        return _create_time_scheme(cv.codes[positions], repr(cv.name))
    return _create_group_scheme(pd.factorize(cv.codes[positions])[0], [cv.name])


def _holds_dates(values: pd.Series) -> bool:
    return pd.api.types.infer_dtype(values) in ("datetime64", "datetime", "date", "period")


def _create_group_scheme(group_ids: IndexArray, names: list[str]) -> ValidationScheme:
    description = f"whole groups of rows that share {format_names(names)}"
    return ValidationScheme(group_ids, f"{description} ({group_ids.max() + 1:,} groups)", True)


def _create_time_scheme(times: IndexArray, order_name: str) -> ValidationScheme:
    block_ids = np.searchsorted(np.sort(times), times) * _TIME_BLOCK_COUNT // len(times)
    description = f"blocks of consecutive rows, in the order of {order_name}"
    return ValidationScheme(block_ids, description, True, times)


def _detect_scheme(
    observed: ObservedOutputs, positions: IndexArray, duplicate_ids: IndexArray
) -> ValidationScheme:
    space, y = observed.space, observed.raw_outputs[positions]
    if not isinstance(space.data, np.ndarray) and len(space) > _MAX_TESTED_COLUMNS:
        return ValidationScheme(duplicate_ids)
    columns = np.arange(0, len(space), (len(space) - 1) // _MAX_TESTED_COLUMNS + 1)
    rows: EncodedRows = space.get_submatrix(positions, columns)
    names, is_nominal = [space.names[j] for j in columns], space.is_nominal[columns]
    key = find_subject_columns(rows, y, positions, duplicate_ids, is_nominal)
    if key is not None or (key := find_panel_column(rows, y, is_nominal)) is not None:
        return _create_group_scheme(factorize_rows(rows[:, key]), [names[j] for j in key])
    is_date = [space.columns[j].dtype.kind == "M" for j in columns.tolist()]
    if (series := find_time_order(rows, y, positions, is_nominal, is_date)) is not None:
        order, column = series
        order_name = "the table" if column is None else repr(names[column])
        return _create_time_scheme(np.argsort(order), order_name)
    return ValidationScheme(duplicate_ids)


def _apply_splitter(
    scheme: ValidationScheme, observed: ObservedOutputs, positions: IndexArray, splitter: Any
) -> ValidationScheme:
    """Replace the folds of ``scheme``. The splitter sees every row, in the table's order."""
    y: FloatArray = observed.raw_outputs
    target = y.argmax(axis=1) if observed.schema.kind == "classes" else y.squeeze()
    groups = None
    if scheme.has_dependent_rows:
        groups = np.zeros(len(y), int)
        groups[positions] = scheme.group_ids
    description, folds = f"the test rows of {type(splitter).__name__}", []
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            for train, test in splitter.split(observed.space.data, target, groups):
                masks = np.zeros((len(y), 2), bool)
                masks[train, 0] = masks[test, 1] = True
                folds.append(masks[positions])
    except (ValueError, IndexError) as error:
        raise InputError(
            f"cv={type(splitter).__name__} cannot split the data: {error} To hold out the groups "
            "of a column, pass its name as cv."
        ) from error
    if not folds:
        raise InputError(f"cv={type(splitter).__name__} gives no split of the data.")
    return replace(scheme, description=description, folds=np.stack(folds, axis=1))
