"""Classification of a grid's rows: titles, header, units, comments, data and totals."""

from decimal import Decimal
from functools import partial
from itertools import takewhile
from statistics import multimode
from typing import Any

import numpy as np
import pyarrow.compute as pc

from .._types import FloatArray, IndexArray
from ..errors import InputError
from .cells import is_missing, is_number_like, match_cells, normalize_column_name
from .grids import HEAD_ROW_COUNT, Grid, take_rows

_MAX_FOOTER_ROWS = 10
#: Rows are a summary if data would match the statistics with a lower probability than this.
_MAX_COINCIDENCE = 1e-5
#: Data rows often equal these, so they count only next to rows that are a summary beyond chance.
_WEAK_STATISTICS: Any = [len, np.mean, np.std, partial(np.std, ddof=1)]
_WEAK_STATISTICS += [partial(np.quantile, q=q) for q in (0, 0.25, 0.5, 0.75, 1)]


def split_grid(
    grid: Grid, expected: set[str], source_name: str
) -> tuple[list[str] | None, Grid, dict[str, IndexArray]]:
    """Return the header, the data rows, and the line numbers of the other rows by reason."""
    is_filled = np.array([np.asarray(pc.not_equal(column, "")) for column in grid.columns])
    if not is_filled.any():
        raise InputError(f"{source_name} is empty.")
    is_data, excluded = np.asarray(is_filled.any(axis=0)), dict[str, IndexArray]()

    def exclude_rows(reason: str, indices: Any) -> None:
        is_data[indices] = False
        excluded[reason] = grid.line_numbers[indices]

    # The search costs a regular expression per cell, so a wide table gets fewer rows.
    head_indices = np.flatnonzero(is_data)[: HEAD_ROW_COUNT if len(grid.columns) < 1000 else 12]
    head = [*map(grid.get_row, head_indices)]
    start, has_header = _find_header(head, grid.field_counts[head_indices], expected)
    exclude_rows("above the table", head_indices[:start])
    width, header = min(grid.field_counts[head_indices[start]], len(grid.columns)), None
    if has_header:
        is_data[head_indices[start]], width = False, grid.field_counts[head_indices[start]]
        header, body = head[start][:width], head[start + 1 :]
        if width == len(grid.columns) - 1 and body and body[0][0] == "1" and body[0][-1]:
            header, width = ["", *header], width + 1  # R writes no name for its row names.
        if len(body) > 2 and _is_units_row(body[0][:200], body[1:]):
            exclude_rows("units", head_indices[start + 1 : start + 2])
        # Concatenated files repeat their header.
        j = max(j for j, name in enumerate(header) if name)
        matches = np.flatnonzero(is_data & np.asarray(pc.equal(grid.columns[j], header[j])))
        exclude_rows("a repeated header", [i for i in matches if grid.get_row(i) == head[start]])
    is_ragged = (grid.field_counts < width) | is_filled[width:].any(axis=0)
    is_ragged |= grid.field_counts > len(grid.columns)

    matches = np.flatnonzero(is_data & match_cells(grid.columns[0], "(?s)(#|```).*"))
    comments = (i for i in matches if is_ragged[i] or not any(map(is_number_like, grid.get_row(i))))
    exclude_rows("a comment", [i for i in comments if not is_missing(grid.columns[0][i].as_py())])

    first_column = is_filled.any(axis=1).argmax()
    is_partial = is_ragged | ((width > 1) & ~is_filled[first_column + 1 :].any(axis=0))
    tail = np.flatnonzero(is_data)[::-1]
    footnotes = takewhile(lambda i: is_partial[i] and _is_prose(grid.get_row(i)), tail)
    exclude_rows("a footnote", sorted(footnotes))

    for i in np.flatnonzero(is_data & is_ragged):
        # One field is a run id without outputs, or a failed run. More may be a truncated line.
        if grid.field_counts[i] > 1 or not (header or is_missing(grid.columns[0][i].as_py())):
            raise InputError(
                f"{source_name}, line {grid.line_numbers[i]} has {grid.field_counts[i]} fields, "
                f"but the table has {width} columns. Complete or delete a truncated line, and "
                "quote values that contain the separator."
            )
    rows = np.flatnonzero(is_data)
    columns = [take_rows(column, rows) for column in grid.columns[:width]]
    return header, grid._replace(columns=columns, line_numbers=grid.line_numbers[rows]), excluded


def _find_header(rows: list[list[str]], widths: IndexArray, expected: set[str]) -> tuple[int, bool]:
    """Return the index of the table's first row, and whether that row is a header."""
    filled = [[cell for cell in row if cell] for row in rows]
    width = max(multimode(map(len, filled[len(rows) // 2 :])))
    full = [i for i, row in enumerate(filled) if len(row) >= max(width - 1, min(width, 2))]
    for i in full if expected else ():
        if not expected.isdisjoint(map(normalize_column_name, filled[i])):
            return i, True
    has_number = [any(map(is_number_like, row)) for row in filled]
    is_bare = [all(is_number_like(cell) or is_missing(cell) for cell in row) for row in filled]
    data = (i for i in full if is_bare[i] or (has_number[i] and len(filled[i]) >= width))
    start = next(data, len(rows))
    # Fewer names than columns make a title, unless the rows are numbered, as R writes them.
    min_count = width - (start == len(rows) or rows[start][0] == "1")
    names = [i for i in full if i < start and not has_number[i] and widths[i] >= min_count]
    if names:
        # Above a single column, every title is as wide as the header.
        names = names[::-1] if width == 1 and start < len(rows) else names
        return max(names, key=lambda i: len(filled[i])), True
    return next((i for i in range(start) if is_bare[i]), min(start, len(rows) - 1)), False


def _is_prose(row: list[str]) -> bool:
    return " " in "".join(row) and not any(map(is_number_like, row))


def _is_units_row(row: list[str], below: list[list[str]]) -> bool:
    """Return whether ``row`` has only units above numeric columns; 1 and - are dimensionless."""
    numeric = [cell for j, cell in enumerate(row) if all(is_number_like(r[j]) for r in below[:2])]
    units = [cell for cell in numeric if not is_missing(cell)]
    is_alone = len(row) > 1 and sum(not is_missing(cell) for cell in row) == 1
    words = [unit for unit in units if unit != "1"]
    has_words = bool(words) and not any(map(is_number_like, words)) and (len(units) > 1 or is_alone)
    return has_words or (len(row) > 1 and set(row) <= {"-", ""})


@np.errstate(all="ignore")
def find_summary_rows(values: FloatArray) -> IndexArray:
    """Return the subtotals, and the last and first rows if they are statistics of the others."""
    subtotals = _find_subtotals(values, is_mean=False) or _find_subtotals(values, is_mean=True)
    rows = np.delete(np.arange(len(values)), subtotals)
    for max_count in (_MAX_FOOTER_ROWS, 2):  # Each pass reverses the rows.
        rest, counts = values.T.take(rows, 1).T, range(min(max_count, len(rows) - 3), 0, -1)
        count = next((n for n in counts if _is_summary_block(rest[-n:], rest[:-n])), 0)
        rows = rows[::-1][count:]
    return np.delete(np.arange(len(values)), rows)


def _find_subtotals(values: FloatArray, is_mean: bool) -> list[int]:
    """Return rows that each equal the sum or mean since the last one, if they span the table."""
    is_blank, numbers = ~np.isfinite(values), np.nan_to_num(values, posinf=0, neginf=0)
    indices: list[int] = []
    while (start := indices[-1] + 1 if indices else 0) < len(values) - 1:
        # Each column narrows the candidates, so that an ordinary table costs one pass.
        rows = np.arange(start + 1, len(values))
        for column, blank in zip(numbers.T, is_blank.T, strict=True):
            terms = (x[start : rows.max(initial=0)] for x in (column, abs(column), ~blank))
            sums, scales, counts = (x.cumsum()[rows - start - 1] for x in terms)
            errors = abs(column[rows] * (counts if is_mean else 1) - sums)
            rows = rows[blank[rows] | (errors <= 5e-3 * scales)]
        rows = rows[numbers[rows].any(axis=1)][:_MAX_FOOTER_ROWS]
        # A sum exceeds its terms, unless its group has one row.
        totals = (i for i in rows if (abs(numbers[i]) > abs(numbers[start:i]).max(axis=0)).any())
        means = (i for i in rows if _is_summary_block(values[i : i + 1], values[start:i]))
        matches = means if is_mean else totals
        if (index := start + 1 if start and start + 1 in rows else next(matches, None)) is None:
            break
        indices.append(int(index))
    return indices if len(values) - start < 3 and (np.diff([-1, *indices]) > 2).sum() > 1 else []


def _is_summary_block(block: FloatArray, data: FloatArray) -> bool:
    """Return whether all rows of ``block`` are statistics of ``data``, beyond chance."""
    coincidence, columns = 1.0, [column[np.isfinite(column)] for column in data.T]
    for i, row in enumerate(block):
        cells = [(x, c) for x, c in zip(row, columns, strict=True) if np.isfinite(x) and len(c) > 1]
        probabilities = np.array([_get_match_probability(*cell) for cell in cells])
        # Beside sums, a third of the cells may be ratios or weighted means.
        max_mismatches = len(cells) // 3 if _MAX_COINCIDENCE in probabilities else 0
        if np.isnan(probabilities).sum() <= max_mismatches and np.nanprod(probabilities) < 1e-2:
            coincidence *= np.nanprod(probabilities)
        elif (i == 0 and (data == row).all(axis=1).any()) or not any(
            cells and all(abs(x - statistic(c)) <= _get_tolerance(x) for x, c in cells)
            for statistic in _WEAK_STATISTICS
        ):
            return False
    return coincidence <= _MAX_COINCIDENCE


def _get_match_probability(value: float, column: FloatArray) -> float:
    """Return the chance that a data value matches a sum or moment as ``value`` does, or NaN."""
    tolerance, total, sd = _get_tolerance(value), column.sum(), column.std(ddof=1)
    # A spreadsheet sums its unrounded values.
    sum_tolerance = tolerance + min(2 * tolerance * len(column) ** 0.5, abs(value) / 100)
    spread = float(np.ptp(column))
    if abs(value - total) <= sum_tolerance and abs(value - column.mean()) > 3 * spread > 0:
        return _MAX_COINCIDENCE if len(column) >= 5 else 2 * sum_tolerance / spread
    if abs(value - np.array([total, total / len(column), sd, len(column)])).min() > tolerance:
        return np.nan
    share = float(np.mean(abs(value - column) <= tolerance))
    return max(share, 2 * tolerance / spread) if value and tolerance < sd / 10 else 1


def _get_tolerance(value: float) -> float:
    """Return the rounding error of ``value``: half a unit of its last decimal."""
    return 0.51 * 10.0 ** min(int(Decimal(f"{value:.12g}").normalize().as_tuple().exponent), 0)
