"""Readers that turn delimited text or a worksheet into a grid of strings."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import chain, groupby, islice, zip_longest
from statistics import multimode
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from .._types import IndexArray
from ..errors import InputError, create_unknown_name_error, format_names
from .cells import AMBIGUOUS_NUMBER_PATTERN, is_number_like, normalize_column_name

HEAD_ROW_COUNT = 60
#: A control character, as the separator of a file with one column.
_NO_SEPARATOR = "\x1f"


class Grid(NamedTuple):
    """Columns of strings, with each row's line number and its field count before padding."""

    columns: list[Any]
    line_numbers: IndexArray
    field_counts: IndexArray
    separator: str = ""

    def get_row(self, index: Any) -> list[str]:
        return [column[index].as_py() for column in self.columns]


def take_rows(column: Any, rows: IndexArray) -> Any:
    """Return the increasing ``rows`` of a Series or an Arrow array. A range is not copied."""
    is_range = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
    column = column[rows[0] : rows[-1] + 1] if is_range else column.take(rows)
    return column.reset_index(drop=True) if isinstance(column, pd.Series) else column


def read_text_grid(stream: IO[bytes], encoding: str | None, source_name: str) -> Grid:
    """Parse delimited text with Arrow. Rows of another width are padded or truncated."""
    with io.TextIOWrapper(stream, encoding or "utf-8") as decoder:
        raw_blocks = iter(lambda: decoder.read(1 << 20) + decoder.readline(), "")
        blocks = filter(None, (block.replace("\ufeff", "") for block in raw_blocks))
        first = next(blocks, "\n")
        if "\0" in first[:16]:
            raise UnicodeError
        if declared := re.match(r'(?i)"?sep=([ -~\t])"?[,;]*(?= *\n)', first):
            first = first[declared.end() :]
        head = [s for s in first.split("\n", 240)[:240] if s.strip() and s[0] not in "#`"]
        separator = declared[1] if declared else _detect_separator(head, source_name)
        data = bytearray()
        for block in chain([first], blocks):
            data += _remove_padding(block, separator).encode()
    data += b"" if data.endswith(b"\n") else b"\n"
    width, ragged = _count_fields(head, separator)[1], dict[int, list[str]]()

    def collect_row(row: Any) -> str:
        ragged[row.number - 1] = next(csv.reader([row.text], delimiter=separator), [])
        return "skip"

    names, quote_count = [*map(str, range(width))], data.count(b'"') if b'"' in data else 0
    columns = read_csv(
        pa.BufferReader(data),
        ReadOptions(use_threads=False, block_size=max(1 << 21, 2048 * width), column_names=names),
        ParseOptions(
            delimiter=separator,
            newlines_in_values=quote_count > 0,
            ignore_empty_lines=False,
            invalid_row_handler=collect_row,
        ),
        ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    ).columns
    line_count = data.count(b"\n") if quote_count else 0  # Only a quoted cell can span lines.
    may_be_padded = not data.isascii() or any(byte in data for byte in b' \t"')
    del data

    field_counts = np.full(len(columns[0]) + len(ragged), width)
    for index, row in ragged.items():
        if row[:1] == ["#"] and separator == " ":  # The header of numpy.savetxt.
            row[:2] = [" ".join(row[:2])]
        field_counts[index] = len(row) if "".join(row[width:]).strip() else min(len(row), width)
    order = np.argsort(np.r_[np.delete(np.arange(len(field_counts)), [*ragged]), [*ragged]])
    row_heights = np.ones(len(order), int)
    for j, column in enumerate(columns):
        if ragged:
            cells = pa.array([row[j] if j < len(row) else "" for row in ragged.values()])
            column = pa.chunked_array([*column.chunks, cells]).take(order)
        if line_count > len(order):
            row_heights += np.asarray(pc.count_substring(column, "\n"))
        columns[j] = pc.utf8_trim_whitespace(column) if may_be_padded else column
    line_numbers = row_heights.cumsum() - row_heights + 1
    if quote_count % 2 and row_heights.max() > 1:
        line = line_numbers[row_heights.argmax()]
        raise InputError(f"{source_name}, line {line}: a quote is not closed. Close or delete it.")
    return Grid(columns, line_numbers, field_counts, separator)


def _remove_padding(text: str, separator: str) -> str:
    """Remove the spaces that align columns or precede a quote; Arrow has no skipinitialspace."""
    if separator == " ":
        text = text.replace("\t", " ")
        while "  " in text:
            text = text.replace("  ", " ")
        return text.replace(" \n", "\n").replace("\n ", "\n").strip(" ")
    mark = re.escape(separator)
    pattern = rf'(?m)(^|{mark}) +"(?!"[^{mark}\n])'
    return re.sub(pattern, r'\1"', text) if '"' in text and ' "' in text else text


def _count_fields(lines: Sequence[str], separator: str) -> tuple[list[int], int]:
    """Return each line's field count, and the most common one below any titles."""
    rows = (csv.reader([_remove_padding(line, separator)], delimiter=separator) for line in lines)
    counts = [len(next(row)) for row in rows]
    return counts, max(multimode(counts[len(counts) // 3 :]), default=1)


def _detect_separator(head: Sequence[str], source_name: str) -> str:
    """Return the separator that splits the longest run of lines into equally many fields.

    The comma loses ties, as it may be a decimal separator. `csv.Sniffer` fails on that, and titles.
    """
    run_lengths = {_NO_SEPARATOR: 0}
    for separator in filter("".join(head).__contains__, "\t;| ,"):
        counts, width = _count_fields(head, separator)
        if width > 1 and (separator != " " or all(map(_is_spaced_numbers, head[-2:]))):
            run_lengths[separator] = max(len([*run]) for n, run in groupby(counts) if n == width)
    best = max(run_lengths, key=run_lengths.__getitem__)
    return _NO_SEPARATOR if best == "," and _is_decimal_comma_column(head, source_name) else best


def _is_spaced_numbers(line: str) -> bool:
    label, *numbers = next(csv.reader([" ".join(line.split())], delimiter=" "))
    return all(is_number_like(x) or x == "NA" for x in numbers) and not re.search(",$|,.*,", label)


def _is_decimal_comma_column(head: Sequence[str], source_name: str) -> bool:
    """Return whether lines such as ``2,25`` each hold one number rather than two."""
    is_number = [bool(re.fullmatch(r"\s*[-+]?\d+(,\d+([eE][-+]?\d+)?)?\s*", s)) for s in head]
    first = int(np.argmax(is_number))
    other_lines = [head[i] for i in range(first, len(head)) if not is_number[i]]
    if not is_number[first] or "," in "".join(other_lines):
        return False
    if first:
        return "," not in head[first - 1]
    if any(re.search(r",(0\d|\d{7}|\d+[eE])", line) or "," not in line for line in head):
        return True
    raise InputError(
        f"In {source_name}, {head[0].strip()!r} could be one number with a decimal comma, or two "
        "numbers. Add a header line, or write decimal points."
    )


def read_sheet_grid(
    stream: IO[bytes], sheet: str | None, expected: set[str], source_name: str
) -> tuple[Grid, list[str]]:
    """Read ``sheet``, or the first visible sheet with an ``expected`` name, or with a number."""
    from openpyxl import load_workbook

    def load_sheets(**options: bool) -> dict[str, Any]:
        for each in (worksheets := load_workbook(stream, read_only=True, **options).worksheets):
            each.reset_dimensions()  # Some programs store wrong ones.
        return {each.title: each for each in worksheets}

    def score_sheet(title: str) -> tuple[bool, ...]:
        texts = [*map(_format_cell, chain(*islice(sheets[title].rows, HEAD_ROW_COUNT)))]
        has_name = not expected.isdisjoint(map(normalize_column_name, texts))
        return sheets[title].sheet_state == "visible", has_name, any(map(is_number_like, texts))

    sheets = load_sheets()
    if sheet is not None and sheet not in sheets:
        raise create_unknown_name_error("sheet", sheet, sheets)
    title = sheet or max(sheets, key=score_sheet)
    rows, formulas = [], []
    for row in sheets[title].rows:
        rows.append([*map(_format_cell, row)])
        formulas += [(cell.row - 1, cell.column - 1) for cell in row if cell.data_type == "f"]
    cached = list(load_sheets(data_only=True)[title].rows) if formulas else []
    results = [cached[i][j] for i, j in formulas]
    # Libraries that write formulas store no result, or 0 for all of them.
    is_all_zero = all(cell.data_type == "n" and not cell.value for cell in results)
    for cell in results:
        if is_all_zero or (cell.value is None and cell.data_type == "n"):
            raise InputError(
                f"In {source_name}, the formula in cell {cell.coordinate} was not calculated. "
                "Recalculate the workbook in a spreadsheet program and save it, or export CSV."
            )
        rows[cell.row - 1][cell.column - 1] = _format_cell(cell)
    _fill_merged_cells(sheets[title], rows)
    columns = [pa.chunked_array([cells], pa.string()) for cells in zip_longest(*rows, fillvalue="")]
    grid = Grid(columns, np.arange(len(rows)) + 1, np.full(len(rows), len(columns)))
    others = format_names(name for name in sheets if name != title)
    note = f"In {source_name}, the sheet {title!r} is read. Left out: {others}."
    return grid, [note] if others and sheet is None else []


def _fill_merged_cells(sheet: Any, rows: list[list[str]]) -> None:
    """Repeat the value of a merged cell, which only its first row stores, in its other rows."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as source:  # A read-only worksheet has no merged_cells.
        references = re.findall(rb"mergeCell ref=.([A-Z]+\d+:[A-Z]+\d+)", source.read())
    for left, top, _, bottom in (range_boundaries(each.decode()) for each in references):
        if top <= len(rows) and left <= len(rows[top - 1]):
            for row in rows[top:bottom]:
                row += [""] * (left - len(row))
                row[left - 1] = rows[top - 1][left - 1]


def _format_cell(cell: Any) -> str:
    text = "" if (value := cell.value) is None else str(value).strip()
    # A fourth decimal keeps the point from being read as a thousands separator.
    is_ambiguous = isinstance(value, float) and re.fullmatch(AMBIGUOUS_NUMBER_PATTERN, text)
    return text + "0" if is_ambiguous else text
