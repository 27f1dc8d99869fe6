"""The reader of tables: delimited text, Excel, Parquet and data frames.

Every row and column is used, or named in ``Table.notes``, or the file is refused.
"""

import io
import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from .._types import BoolArray, FloatArray, IndexArray
from ..errors import GSAError, InputError, LimitError, create_unknown_name_error, format_names
from . import cells
from .atomic import validate_path
from .cells import normalize_column_name
from .extents import find_summary_rows, split_grid
from .grids import Grid, read_sheet_grid, read_text_grid, take_rows

MAX_FILE_BYTES = 8_000_000_000
_MAX_MIXED_LEVELS = 12


class Upload(NamedTuple):
    """A file that is already in memory."""

    name: str
    data: bytes


@dataclass(eq=False)
class Table:
    """Named columns, each an Arrow array of strings or a typed ``pd.Series``."""

    source_name: str
    columns: dict[str, Any]
    line_numbers: IndexArray
    separator: str = ""
    has_header: bool = True
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)
    location_unit: str = "row"

    def __len__(self) -> int:
        return len(self.line_numbers)

    def drop_rows(self, indices: Any) -> Self:
        rows = np.delete(np.arange(len(self)), indices)
        columns = {name: take_rows(column, rows) for name, column in self.columns.items()}
        return replace(self, columns=columns, line_numbers=self.line_numbers[rows])

    def format_location(self, row: Any) -> str:
        return f"{self.source_name}, {self.location_unit} {self.line_numbers[row]}"

    def find_column(self, name: str) -> str | None:
        """Return the only column that matches ``name``, ignoring case and spacing."""
        return name if name in self.columns else self._names.get(normalize_column_name(name))

    def require_column(self, name: str) -> str:
        if (found := self.find_column(name)) is None:
            raise create_unknown_name_error(f"column in {self.source_name}:", name, self.columns)
        return found

    def get_text(self, name: str) -> pd.Series:
        """Return a column as strings, empty where it is missing."""
        column = self.columns[name]
        if isinstance(column, pd.Series):
            return column.astype(str).where(column.notna(), "").str.strip()
        return column.to_pandas()

    def parse_numbers(self, name: str) -> FloatArray:
        """Return a column as floats, NaN where it is missing. Refuse other text and sentinels."""
        return self._validate_numbers(name, *self.try_parse_numbers(name))

    def try_parse_numbers(self, name: str) -> tuple[FloatArray, BoolArray]:
        """Return a column as floats, and a mask of the cells that hold other text."""
        values, is_text = self._convert_numbers(name)
        if self.missing:
            codes = cells.parse_localized_numbers(pa.array(self.missing), ".")[0]
            is_missing = np.isin(values, codes) | self.get_text(name).isin(self.missing).to_numpy()
            return np.where(is_missing, np.nan, values), is_text & ~is_missing
        return values, is_text

    def parse_series(self, name: str, *, allow_mixed: bool = True) -> pd.Series:
        """Return a column as numbers, booleans, dates or labels.

        With ``allow_mixed``, a few distinct numbers and words (1, 2, 3+) are labels.
        """
        column = self.columns[name]
        if isinstance(column, pd.Series):
            if column.dtype.kind in "iuf":
                return column.mask(np.isnan(self.parse_numbers(name)))
            # Digits that were stored as strings are codes. Other strings are read as in CSV.
            if infer_dtype(column) != "string" or column.str.isdigit().all():
                return column.mask(self.get_text(name).isin(self.missing))
        values, is_text = self.try_parse_numbers(name)
        if (is_nan := np.isnan(values)).any():
            text = self.get_text(name).replace(list(self.missing), "")
            if is_text.sum() > (~is_nan).sum():
                return self._parse_labels(name, text)
            # A single word among numbers is a typing error.
            has_words = is_text.sum() > 1 or text[is_nan].str.lower().eq("none").any()
            if allow_mixed and has_words and text.nunique() <= _MAX_MIXED_LEVELS:
                self.notes.append(f"Column {name!r} mixes numbers and text, and is categorical.")
                return self._parse_labels(name, text)
        self._validate_numbers(name, values, is_text)
        if (np.abs(values) < 2**53).all() and (values == values.round()).all():
            return pd.Series(values.astype(bool if str(*column[:1]).isalpha() else int))
        return pd.Series(values, copy=False)

    def _convert_numbers(self, name: str) -> tuple[FloatArray, BoolArray]:
        column, no_text = self.columns[name], np.zeros(len(self), bool)
        if isinstance(column, pd.Series):
            if column.dtype.kind in "biuf":
                return column.to_numpy(float, copy=True, na_value=np.nan), no_text
            column = pa.array(self.get_text(name).tolist(), pa.string())
        may_have_commas = self.separator == ";" or "," in self._file_decimals
        if not may_have_commas and (values := cells.try_parse_floats(column)) is not None:
            return values, no_text
        return cells.parse_localized_numbers(column, self._infer_decimal(name, column))

    def _infer_decimal(self, name: str, column: Any) -> str:
        decimals = self.decimal or cells.detect_decimal_separators(column) or self._file_decimals
        if len(decimals) == 1:
            return min(decimals)
        is_ambiguous = cells.match_cells(column, cells.AMBIGUOUS_NUMBER_PATTERN)
        example = column[is_ambiguous.argmax()].as_py()
        if is_ambiguous.any() and (decimals or self.separator == ";" or "," in example):
            remedy = "Pass the decimal separator as decimal= or --decimal."
            problem = f"has either a decimal or a thousands separator. {remedy}"
            raise self.create_cell_error(name, is_ambiguous, problem)
        return min(decimals, default=".")

    def _parse_labels(self, name: str, text: pd.Series) -> pd.Series:
        codes, uniques = pd.factorize(text.mask(text.str.lower().isin(cells.NA_TOKENS)))
        labels = [*map(cells.unescape_formula, uniques)]
        if len(dates := cells.parse_date_candidates(labels)) > 1:
            problem = "could have the day or the month first. Write the dates as 2024-01-31."
            raise self.create_cell_error(name, codes >= 0, problem)
        canonical = cells.get_canonical_spellings(labels, np.bincount(codes[codes >= 0]))
        if canonical != labels and not dates:
            self.notes.append(f"In column {name!r}, labels that differ only in case are merged.")
        levels = dates[0] if dates else pd.Index(canonical)
        return pd.Series(levels.array.take(codes, allow_fill=True))

    def _validate_numbers(self, name: str, values: FloatArray, is_text: BoolArray) -> FloatArray:
        if is_text.any():
            remedy = "Correct it, or pass it as missing= or --missing if it marks a missing value."
            problem = f"is not a number in the format and unit of the other cells. {remedy}"
            raise self.create_cell_error(name, is_text, problem)
        if "" not in self.missing and (sentinel := cells.find_sentinel(values)) is not None:
            remedy = f"pass missing={sentinel:.8g} or --missing={sentinel:.8g}"
            remedy = f"If it marks a missing value, {remedy}; if not, missing='' or --missing=''."
            problem = f"is far from all other values. {remedy}"
            raise self.create_cell_error(name, values == sentinel, problem)
        return values

    def create_cell_error(self, name: str, mask: BoolArray, problem: str) -> InputError:
        row, column = mask.argmax(), repr(name) if self.has_header else int(name) + 1
        cell = f"{self.get_text(name).iloc[row][:60]!r} in column {column}"
        count = f" ({mask.sum():,} such cells.)" if mask.sum() > 1 else ""
        return InputError(f"{self.format_location(row)}: {cell} {problem}{count}")

    @cached_property
    def _file_decimals(self) -> set[str]:
        """The decimal separators in the first rows of all columns."""
        texts = [c[:500] for c in self.columns.values() if isinstance(c, pa.ChunkedArray)]
        sample = pa.chunked_array([c for text in texts[:200] for c in text.chunks], pa.string())
        return set(self.decimal or cells.detect_decimal_separators(sample))

    @cached_property
    def _names(self) -> dict[str, str]:
        """The columns by normalized name, where that is unique."""
        names = pd.Series([*self.columns], [*map(normalize_column_name, self.columns)])
        return dict(names[~names.index.duplicated(keep=False)].items())


def read_table(
    source: Any,
    expected_columns: Collection[str] = (),
    *,
    require_header: bool = True,
    sheet: str | None = None,
    decimal: str | None = None,
    missing: Any = None,
    encoding: str | None = None,
) -> Table:
    """Read a path, an `Upload`, or a pandas or polars frame.

    The header is the first row with one of the ``expected_columns`` or, failing that, the first
    full row. Without a header, the columns are named "0", "1" and so on. ``missing`` is a value
    or a list of values that mark missing cells; "" among them turns off the check for sentinels.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    codes = () if missing is None else tuple(map(str, np.ravel(np.array(missing, object))))
    name, expected, notes = (
        "the table",
        {*map(normalize_column_name, expected_columns)},
        list[str](),
    )
    if isinstance(source, str | os.PathLike | Upload):
        name = repr(source.name if isinstance(source, Upload) else str(source))
        source, notes = _read_file(source, name, expected, sheet, encoding)
    is_grid = isinstance(source, Grid)
    header, grid, excluded = split_grid(source, expected, name) if is_grid else _read_frame(source)
    if require_header and header is None:
        raise InputError(f"{name} has no header. Add a line that names the columns.")
    if not len(grid.line_numbers):
        raise InputError(f"There are no rows of data in {name}.")
    columns = {str(j): column for j, column in enumerate(grid.columns)}
    table = Table(name, columns, grid.line_numbers, grid.separator, bool(header), decimal, codes)
    table.location_unit, rows = "line" if grid.separator else "row", _find_summary_rows(table)
    excluded["totals or statistics of other rows"] = table.line_numbers[rows]
    for reason, lines in excluded.items():
        location = f"{table.location_unit}{'s' * (len(lines) > 1)} {format_names(lines.tolist())}"
        notes += [f"Left out of {name}: {location} ({reason})."] if len(lines) else []
    return _assign_names(replace(table.drop_rows(rows), notes=notes), header or [""] * len(columns))


def _read_file(
    source: Any, name: str, expected: set[str], sheet: str | None, encoding: str | None
) -> tuple[Any, list[str]]:
    """Return a `Grid` or a DataFrame, and notes."""
    try:
        is_upload = isinstance(source, Upload)
        with io.BytesIO(source.data) if is_upload else validate_path(source).open("rb") as stream:
            signature, size, _ = stream.read(4), stream.seek(0, os.SEEK_END), stream.seek(0)
            if size > MAX_FILE_BYTES:
                problem = f"{size / 1e9:.1f} GB; the limit is {MAX_FILE_BYTES / 1e9:.0f} GB"
                raise LimitError(f"{name} has {problem}. Split it, or keep fewer rows or columns.")
            if signature == b"\xd0\xcf\x11\xe0":
                raise InputError(f"{name} is an .xls or encrypted file. Save it as .xlsx or CSV.")
            if signature == b"PK\x03\x04":
                return read_sheet_grid(stream, sheet, expected, name)
            if signature == b"PAR1":
                return pd.read_parquet(stream), []
            return read_text_grid(stream, encoding, name), []
    except UnicodeError:
        raise InputError(
            f"{name} is not {encoding or 'UTF-8'} text. Save it as 'CSV UTF-8', or pass its "
            "encoding, such as cp1252 or utf-16, as encoding= or --encoding."
        ) from None
    except (GSAError, MemoryError):
        raise
    except Exception as error:  # The parsers raise many unrelated types on a corrupt file.
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {name}: {reason}.") from error


def _read_frame(frame: Any) -> tuple[list[str], Grid, dict[str, IndexArray]]:
    frame = frame.to_pandas() if hasattr(frame, "to_pandas") else frame
    if not isinstance(frame, pd.DataFrame | pd.Series):
        raise InputError(f"Pass a path or a DataFrame, not a {type(frame).__name__}.")
    frame = frame.to_frame("y" if frame.name is None else frame.name) if frame.ndim == 1 else frame
    is_positional = frame.index.dtype.kind in "iu" and frame.index.name is None
    is_redundant = is_positional or {*frame.index.names} <= {*frame.columns}
    frame = frame.reset_index(drop=is_redundant, allow_duplicates=True)
    # Lists and bytes become text, and Parquet's decimals become floats.
    series = (c.astype(float) if infer_dtype(c) == "decimal" else c for _, c in frame.items())
    columns = [c.map(str, na_action="ignore") if c.dtype == object else c for c in series]
    return [*map(str, frame.columns)], Grid(columns, np.arange(len(frame)), np.arange(0)), {}


def _assign_names(table: Table, names: Sequence[str]) -> Table:
    """Name the columns, and drop unnamed ones that are empty or hold row numbers."""
    columns: dict[str, Any] = {}
    for j, name in enumerate(map(cells.unescape_formula, names)):
        if re.fullmatch(r"(Unnamed: \d+)?", name):
            name = f"column {j + 1}" if table.has_header else str(len(columns))
            if (texts := table.get_text(str(j)).loc[lambda text: text != ""]).empty:
                continue
            if table.has_header and j < 2 and texts.str.isdigit().all():
                table.notes.append(f"Left out of {table.source_name}: {name} (row numbers).")
                continue
        if name in columns:
            raise InputError(f"Two columns of {table.source_name} are named {name!r}. Rename one.")
        columns[name] = table.columns[str(j)]
    if not columns:
        raise InputError(f"There are no named columns in {table.source_name}.")
    return replace(table, columns=columns)


def _find_summary_rows(table: Table) -> IndexArray:
    """Test the arithmetic of a few numeric columns, preferring those filled in the last row."""
    columns: list[FloatArray] = []
    is_number = re.compile(r"\W*\d[^-/:]*([eE]-\d+|/\D.*|-)?").fullmatch  # Not a date or a time.
    for name in sorted(table.columns, key=lambda j: not is_number(str(*table.columns[j][-1:]))):
        if len(columns) < 6 and any(is_number(str(cell)) for cell in table.columns[name][-12:]):
            with suppress(InputError):  # An ambiguous column is refused only if it is used.
                values = table.try_parse_numbers(name)[0]
                columns += [] if cells.is_row_counter(values) else [values]
    return find_summary_rows(np.array(columns).reshape(-1, len(table)).T)
