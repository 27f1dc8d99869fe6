"""Conversion of text cells to numbers, dates and labels. ``cells`` is an Arrow string array."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions

from .._types import BoolArray, FloatArray, IndexArray

#: A number whose only separator is either the decimal or the thousands separator.
AMBIGUOUS_NUMBER_PATTERN = r"[^\w.,]*[1-9]\d{0,2}[.,]\d{3}([^\d.,eEdD][^.,]*)?"
#: Missing values in any column, in lower case: those that Arrow reads, and pandas's own.
NA_TOKENS = (*map(str.lower, ConvertOptions().null_values), "<na>")
#: Missing among numbers too: punctuation, a spreadsheet's error, Python's None and a failed run.
MISSING_NUMBER_PATTERN = rf"(?i:{'|'.join(map(re.escape, NA_TOKENS))}|[-.?]+|#\S+[!?]|none|failed)"
_FLOAT_PATTERN = r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)"
_NUMBER_PATTERN = r"[-+\u2212(]?[$€£]?(\d[\d.,']*|[.,]\d+)(?<!,)([ed][-+]?\d+)?[%)-]?|[-+]?inf|nan"
_UNIT_PATTERN = r"^([-+]?[\d.,' ]*\d(?:[eEdD][-+]?\d+)?) ?([%‰°/\pL]\D{0,15}(?:\d\D{0,8})?)?$"
_FORMULA_PATTERN = re.compile(r"'*[=@\t\r]|'*\s*[-+=@].", re.DOTALL)
_DATE_FORMATS = ("%d %m ", "%d %b ", "%d %B ", "%b %d ", "%B %d ")
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def is_number_like(cell: str) -> bool:
    return re.fullmatch(_NUMBER_PATTERN, cell.lower()) is not None


def is_missing(cell: str) -> bool:
    return re.fullmatch(MISSING_NUMBER_PATTERN, cell) is not None


def normalize_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


def normalize_column_name(name: str) -> str:
    """Remove case, spacing, a comment prefix and formula escaping from ``name``."""
    return re.sub(r"[\s_]+", "_", normalize_text(unescape_formula(name.strip())).lstrip("\ufeff# "))


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    is_formula = _FORMULA_PATTERN.match(text) and not re.fullmatch(_FLOAT_PATTERN, text)
    return "'" + text if is_formula else text


def unescape_formula(text: str) -> str:
    return text[1:] if text[:1] == "'" and escape_formula(text[1:]) == text else text


def match_cells(cells: Any, pattern: str) -> BoolArray:
    return np.asarray(pc.match_substring_regex(cells, f"^(?:{pattern})$"), bool)


def get_canonical_spellings(labels: Sequence[str], counts: IndexArray) -> list[str]:
    """Map each label to its most frequent variant in case and trailing period."""

    def get_key(label: str) -> str:
        # Case is significant in symbols (m, M), mixed case (mPa, MPa) and genotypes (AABB, aabb).
        is_word = label in (label.lower(), label.upper(), label.title(), label.capitalize())
        is_symbol = re.fullmatch(r"(?i).?.?|(?:([a-z])\1)+", label)
        return normalize_text(label).removesuffix(".") if is_word and not is_symbol else label

    keys = [get_key(unicodedata.normalize("NFKC", label)) for label in labels]
    most_frequent = {keys[i]: labels[i] for i in np.argsort(counts, kind="stable")}
    return [most_frequent[key] for key in keys]


def detect_decimal_separators(cells: Any) -> set[str]:
    """Return the characters that some cell unambiguously uses as its decimal separator."""
    cells = cells.filter(~match_cells(cells, AMBIGUOUS_NUMBER_PATTERN))
    fraction = r"[^a-zA-Z{0}]*[{0}]\d+([eEdD][-+]?\d+)?( ?[^\d .,][^ .,]*)?"
    pattern = fraction + r"|\W*\d{{1,3}}([{1}]\d{{3}}){{2,}}"
    return {pair[0] for pair in (".,", ",.") if match_cells(cells, pattern.format(*pair)).any()}


def try_parse_floats(cells: Any) -> FloatArray | None:
    """Parse cells that are all empty or float literals, or return None."""
    with suppress(pa.ArrowInvalid):
        return np.array(pc.cast(cells, pa.float64()))
    with suppress(pa.ArrowInvalid):  # Not nulls: older versions of Arrow corrupt those in a slice.
        return np.array(pc.cast(pc.if_else(pc.equal(cells, ""), "nan", cells), pa.float64()))
    return None


def parse_localized_numbers(cells: Any, decimal: str) -> tuple[FloatArray, BoolArray]:
    """Return the values, and a mask of cells that are neither missing nor in the column's unit."""
    is_plain = decimal == "." or not pc.any(pc.match_substring(cells, ".")).as_py()
    values = try_parse_floats(pc.replace_substring(cells, decimal, ".")) if is_plain else None
    if values is None and match_cells(cells, "(?i:true|false)?").all():
        values = np.where(match_cells(cells, ""), np.nan, match_cells(cells, "(?i:true)"))
    if values is not None:
        return values, np.zeros(len(values), bool)
    text = pc.utf8_normalize(cells, "NFKC")
    is_present = ~match_cells(text, MISSING_NUMBER_PATTERN)
    currency = next((c for c in "$€£¥₹" if pc.any(pc.match_substring(text, c)).as_py()), "$")
    for pattern, replacement in (
        ("\u2212", "-"),
        (rf"^([-+(]?)[{currency}] ?| ?[{currency}]$", r"\1"),
        (r"^\((\d.*)\)$|^(\d.*)-$", r"-\1\2"),
    ):
        text = pc.replace_substring_regex(text, pattern, replacement)
    unit, has_unit = "", ~match_cells(text, r"[-+\d.,' ]*([eEdD][-+]?\d+)?") & is_present
    if 2 * has_unit.sum() >= is_present.sum() > 0:
        # The unit is the one that at least half of the cells have.
        units = pc.replace_substring_regex(text, _UNIT_PATTERN, r"\2")
        counts = units.to_pandas()[has_unit & match_cells(text, _UNIT_PATTERN)].value_counts()
        if 2 * counts.max() >= is_present.sum():
            unit, numbers = counts.index[0], pc.replace_substring_regex(text, _UNIT_PATTERN, r"\1")
            text = pc.if_else(pc.or_(pc.equal(units, unit), pc.equal(text, "0")), numbers, "")
    for thousands in ("," if decimal == "." else ".") + " '":
        pattern = rf"[-+]?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{decimal}]\d*)?"
        if (is_grouped := match_cells(text, pattern)).any():
            text = pc.if_else(is_grouped, pc.replace_substring(text, thousands, ""), text)
    text = pc.replace_substring(pc.replace_substring(pc.ascii_lower(text), "d", "e"), decimal, ".")
    is_valid = match_cells(text, _FLOAT_PATTERN)
    values = np.array(pc.cast(pc.if_else(is_valid, text, "nan"), pa.float64()))
    return values / 100 if unit == "%" else values, is_present & ~is_valid


def parse_date_candidates(texts: Sequence[str]) -> list[pd.DatetimeIndex]:
    """Return each distinct parse of ``texts`` as dates: two if day and month are ambiguous."""
    if not len(texts) or not re.match(r"\w{1,9}[-/. ]+\w{1,9}[-/., ]+\d", texts[0]):
        return []
    formats = ["ISO8601"]
    if not re.match(r"\d{4}", texts[0]):
        orders = _DATE_FORMATS + ("%m %d ",) * ("." not in texts[0])  # Dots put the day first.
        formats = [*map("".join, product(orders, ("%Y", "%y"), _TIME_FORMATS))]
        texts = [re.sub("[-/., ]+", " ", text) for text in texts]
    candidates: list[pd.DatetimeIndex] = []
    for date_format in formats:
        with suppress(ValueError):
            pd.to_datetime(texts[0], format=date_format)  # Rejects most formats in constant time.
            dates = pd.to_datetime(list(texts), format=date_format, utc=True).tz_localize(None)
            if not any(map(dates.equals, candidates)):
                candidates.append(dates)
    return candidates


def find_sentinel(values: FloatArray) -> float | None:
    """Return an extreme value that looks like a code for missing data, such as -999."""
    values = values[np.isfinite(values)]
    for extreme in (values.min(), values.max()) if len(values) else ():
        text, is_repeated = f"{extreme:.8g}", np.count_nonzero(values == extreme) > 1
        is_nines = re.fullmatch(r"-?9{2,}(\.9+)?" if is_repeated else r"-?9{3,}", text)
        # A computed outlier has many significant digits; a code has few.
        if not (is_nines or is_repeated) or not extreme or float(text) != extreme:
            continue
        if len(others := np.unique(values[values != extreme])) > (1 if is_nines else 12):
            gap = np.abs(others - extreme).min() / np.ptp(others)
            if gap > 10 or (is_nines and (gap > 1 or extreme < 0 <= others[0])):
                return float(extreme)
    return None


def is_row_counter(values: FloatArray) -> bool:
    """Return whether ``values`` are 1, 2, 3, ... or, from 20 rows, any dense distinct integers."""
    if len(values) < 4 or not np.isfinite(values).all() or (values != values.round()).any():
        return False
    if len(values) < 20:
        return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())
    return bool(np.ptp(values) < 2 * len(values) and len(np.unique(values)) == len(values))
