"""Numeric encoding of a table's columns, and decoding to their values and dtypes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._types import BoolArray, EncodedRows, FloatArray, IndexArray
from ..errors import InputError

_MAX_EXACT_INTEGER = 2**53
_NUMERIC_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}
_DATE_KINDS = {"date", "datetime", "datetime64"}
_TEMPORAL_KINDS = {*_DATE_KINDS, "timedelta", "timedelta64"}


@dataclass(frozen=True, eq=False)
class ColumnEncoding:
    """The encoding of one column. A numeric column is its own encoding.

    Any other has ``levels``, its sorted distinct values, and an increasing number in ``codes`` for
    each. A missing value is encoded as NaN.
    """

    dtype: Any
    levels: Any = None
    codes: FloatArray | None = None
    is_nominal: bool = False

    def get_level_indices(self, encoded: EncodedRows) -> IndexArray:
        """Return the index in ``levels`` of each encoded value."""
        assert self.codes is not None
        return np.searchsorted(self.codes, encoded)

    def decode_values(self, encoded: EncodedRows) -> pd.Series:
        """Return the column's values in its original dtype."""
        if self.levels is None:
            return pd.Series(encoded).astype(self.dtype)
        values = self.levels.take(self.get_level_indices(encoded))
        return pd.Series(values, dtype=self.dtype, copy=False)

    @cached_property
    def times(self) -> FloatArray | None:
        """Each level's local time in milliseconds since 1970, or None if they are not dates."""
        if self.levels is None or self.is_nominal:
            return None
        levels = pd.Series(self.levels, dtype=self.dtype).dropna()
        if pd.api.types.infer_dtype(levels) not in _DATE_KINDS:
            return None
        try:
            local = pd.to_datetime(levels).dt.tz_localize(None)
        except ValueError:  # The time zones differ, or a date is out of range.
            return None
        return local.to_numpy().astype("datetime64[us]").astype(float) / 1000

    def interpolate_times(self, encoded: FloatArray) -> FloatArray:
        """Return the ``times`` of encoded values, which may lie between two levels."""
        assert self.codes is not None and self.times is not None
        return np.interp(encoded, self.codes[: len(self.times)], self.times)

    def format_levels(self) -> Iterable[str]:
        """Return ``str`` of each level, avoiding pandas's slow iteration over text and times."""
        levels = self.levels
        if isinstance(self.dtype, pd.StringDtype):
            levels = levels.to_numpy(object)
        elif isinstance(levels, pd.arrays.DatetimeArray):
            needs_timestamp = (levels.nanosecond > 0) | (levels.year < 1) | (levels.year > 9999)
            levels = levels if needs_timestamp.any() else levels.to_pydatetime()
        return map(str, levels)


def group_columns_by_dtype(dtypes: Iterable[Any]) -> dict[np.dtype[Any], IndexArray]:
    """Group the columns by real NumPy dtype, so that wide tables are converted in bulk."""
    sets = defaultdict(list)
    for j, dtype in enumerate(dtypes):
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            sets[dtype].append(j)
    return {dtype: np.array(columns) for dtype, columns in sets.items()}


def is_exact_in_float(values: EncodedRows) -> BoolArray:
    """Return the mask of integer columns that float64 represents exactly, unlike large ids."""
    return np.asarray(~(np.abs(values, dtype=float) >= _MAX_EXACT_INTEGER).any(axis=0))


def encode_column(
    name: str, values: pd.Series
) -> tuple[ColumnEncoding, FloatArray, IndexArray | None]:
    """Return a column's encoding, its encoded values, and each level's first row index."""
    dtype = values.dtype
    if pd.api.types.is_complex_dtype(dtype):
        raise InputError(f"Input {name!r} is complex. Split it into two real inputs.")
    if pd.api.types.is_numeric_dtype(dtype):
        encoded = values.to_numpy(dtype=float, na_value=np.nan)
        if not pd.api.types.is_integer_dtype(dtype) or is_exact_in_float(encoded):
            return ColumnEncoding(dtype), encoded, None
    try:
        ranks = pd.factorize(values, sort=True)[0]
    except TypeError as error:
        raise InputError(
            f"Input {name!r} holds values that cannot be compared ({error}). "
            "Convert them to numbers, text, categories or dates."
        ) from None
    level_count = ranks.max() + 1
    ranks = np.where(ranks < 0, level_count, ranks)
    first = np.full(ranks.max() + 1, len(ranks))
    np.minimum.at(first, ranks, np.arange(len(ranks)))
    levels = values.array.take(first)
    ordinal = _compute_ordinal_codes(pd.Series(levels[:level_count], dtype=dtype))
    codes = np.full(len(first), np.nan)
    codes[:level_count] = np.arange(level_count) if ordinal is None else ordinal
    return ColumnEncoding(dtype, levels, codes, is_nominal=ordinal is None), codes[ranks], first


def _compute_ordinal_codes(levels: pd.Series) -> FloatArray | None:
    """Return increasing codes for ordered ``levels``, or None if they are nominal."""
    ranks = np.arange(len(levels), dtype=float)
    if isinstance(levels.dtype, pd.CategoricalDtype):
        return ranks if levels.dtype.ordered else None
    kind = pd.api.types.infer_dtype(levels) if len(levels) else "empty"
    if kind in _NUMERIC_KINDS:
        codes = levels.to_numpy(dtype=float)
    elif kind in _TEMPORAL_KINDS:
        elapsed = pd.to_timedelta(levels - levels[0])
        codes = elapsed.dt.total_seconds().to_numpy(dtype=float)
    else:
        return ranks if kind in {"period", "time", "interval"} else None
    # Huge integers and nanoseconds can coincide as floats.
    return codes if (np.diff(codes) > 0).all() else ranks
