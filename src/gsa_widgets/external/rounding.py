"""Comparison of returned values with exported ones, allowing for a spreadsheet's rounding."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._types import BoolArray, EncodedRows, IndexArray
from ..evaluation.rounded_values import (
    RELATIVE_TOLERANCE,
    compare_outputs,
    get_decimal_precision,
    is_rounded_to,
)
from ..inputs.space import InputSpace
from ..io import cells
from ..io.tables import Table
from .export import format_levels

#: A column formatted to a few decimals may be off by this share of its input's range.
_RANGE_TOLERANCE = 0.005 * (1 + 1e-9)
_MAX_ROUNDED_DIGITS = 12


def compare_inputs(
    table: Table, name: str, rows: IndexArray, space: InputSpace, j: int, sent: EncodedRows
) -> BoolArray:
    """Return a mask of the ``rows`` in column ``name`` that equal the ``sent`` input ``j``."""
    column = space.columns[j]
    if column.levels is not None:
        codes, texts = pd.factorize(table.get_text(name).iloc[rows])
        levels = format_levels(column)
        pair_codes = column.get_level_indices(sent) * len(texts) + codes
        pairs, inverse = np.unique(pair_codes, return_inverse=True)
        sent_levels = [levels[index] for index in pairs // len(texts)]
        return compare_levels(sent_levels, texts[pairs % len(texts)].tolist())[inverse]
    numbers, is_text = table.try_parse_numbers(name)
    received, is_invalid = numbers[rows], is_text[rows]
    exact = sent.astype(float)
    is_equal = (received == exact) | (np.isnan(received) & np.isnan(exact) & ~is_invalid)
    error, width = np.abs(received - exact), np.ptp(space.span[:, j])
    is_equal |= error <= 1e-13 * np.abs(exact)
    if is_equal.all():
        return is_equal
    is_coarse = np.nanmax(get_decimal_precision(received)[1], initial=0) <= _MAX_ROUNDED_DIGITS
    is_small = (error <= RELATIVE_TOLERANCE * np.abs(exact)) | is_coarse
    is_small &= error <= _RANGE_TOLERANCE * (width or np.abs(exact))
    return is_equal | (is_rounded_to(exact, received) & is_small)


def compare_levels(sent: list[str], received: list[str]) -> BoolArray:
    """Compare levels, allowing for a spreadsheet's changes to case, numbers and dates."""
    is_equal = _normalize_levels(sent) == _normalize_levels(received)
    unequal = np.flatnonzero(~is_equal)
    sent, received = ([texts[i] for i in unequal] for texts in (sent, received))
    literals = (pd.Series([text.replace(",", ".") for text in texts]) for texts in (sent, received))
    numbers = (pd.to_numeric(texts, "coerce").to_numpy(float) for texts in literals)
    is_equal[unequal] = compare_outputs(*numbers)
    for dates in cells.parse_date_candidates(sent):
        candidates = cells.parse_date_candidates(received)
        matches = (abs(other - dates) < pd.Timedelta("1min") for other in candidates)
        is_equal[unequal] = max(matches, key=np.sum, default=False)
    return is_equal


def _normalize_levels(levels: list[str]) -> NDArray[np.str_]:
    texts = (cells.normalize_text(cells.unescape_formula(level)) for level in levels)
    # pandas reads these as missing, and writes them back as empty.
    return np.array(["" if text in (*cells.NA_TOKENS, "none") else text for text in texts])
