"""GSAreport's pairs of files: rows of inputs in one, and their outputs, in order, in the other."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from .._types import FloatArray
from ..designs.base_rows import generate_base_points
from ..designs.design import Design, MatrixDesign
from ..designs.pick_freeze import PickFreezeDesign
from ..designs.sequence import generate_random_points
from ..designs.trajectories import build_morris_design
from ..errors import InputError, format_names
from ..inputs.grouping import Grouping
from ..inputs.space import InputSpace
from ..io.overwrite import OutputFile
from ..io.tables import Table, read_table
from ..models.outputs import OutputSchema
from .export import check_export_size
from .ingest import infer_output_schema
from .output_columns import select_output_columns

#: What follows ``x`` and ``y`` in the names of a pair's files, and the method that it is for.
METHOD_BY_SUFFIX = {"_sobol": "sobol", "_morris": "morris", "_lhs": None, "": None}
_HIGH_DIMENSION_THRESHOLD = 64
_SMALL_SAMPLE_THRESHOLD = 50
_CHUNK_CELLS = 1 << 20
_BOUNDS_TOLERANCE = 1e-4
_MIN_INDEX_ROWS = 4
#: NumPy's default but for the capital E, which tells these files from SALib's and the user's.
_NUMBER_FORMAT, _LINE_PATTERN = "%.18E", re.compile(rb"(?:-?\d\.\d{18}E[-+]\d+[ \n])+")


@dataclass(frozen=True, eq=False)
class FilePair:
    """Inputs and outputs, row for row. A failed run's outputs are NaN."""

    x_path: Path
    y_path: Path
    input_frame: pd.DataFrame
    y: FloatArray
    schema: OutputSchema
    notes: list[str]


def find_file_pairs(directory: Path) -> tuple[dict[str, tuple[Path, Path]], list[str]]:
    """Return the complete pairs by suffix, and a note for each unpaired file."""
    if not directory.is_dir():
        raise InputError(f"There is no data directory {str(directory)!r}. Name it with -d.")
    files = {path.name.lower(): path for path in sorted(directory.iterdir())}
    pairs, notes = {}, []
    for suffix in METHOD_BY_SUFFIX:
        names = f"x{suffix}.csv", f"y{suffix}.csv"
        if all(name in files for name in names):
            pairs[suffix] = files[names[0]], files[names[1]]
        else:
            notes += [f"{a} has no {b}." for a, b in (names, names[::-1]) if a in files]
    if not pairs:
        raise InputError(
            f"{str(directory)!r} holds no pair of files to analyse. {' '.join(notes)} It needs "
            "x.csv and y.csv, or a design from --sample with its outputs, such as x_sobol.csv "
            "and y_sobol.csv.".replace("  ", " ")
        )
    return pairs, [note[:-1] + ", so it is left out." for note in notes]


def read_file_pair(
    x_path: Path, y_path: Path, space: InputSpace | None, **read_options: Any
) -> FilePair:
    """Read a pair. ``space`` names the inputs and outputs of files without a header."""
    names, outputs = ((), []) if space is None else (space.names, [*(space.outputs or ())])
    header_names = [name for name in names if not name.isdigit()]
    x = read_table(x_path, header_names, require_header=False, **read_options)
    y = read_table(y_path, outputs, require_header=False, **read_options)
    if len(x.columns) != len(names):
        x = _drop_index_column(x)
    x, y = _drop_index_headers(x, _drop_index_column(y))
    frame = _build_input_frame(x, names)
    columns = select_output_columns(y, [*y.columns])
    if left_out := [name for name in y.columns if name not in columns]:
        y.notes.append(f"Left out of {y.source_name}: {format_names(left_out)} (not outputs).")
    values = _align_outputs(x, y, np.column_stack([*map(y.parse_numbers, columns)]))
    labels, count = columns if y.has_header else outputs, values.shape[1]
    is_named = len(labels) == count
    schema = infer_output_schema(labels) if is_named else OutputSchema.from_output_count(count)
    return FilePair(x_path, y_path, frame, values, schema, x.notes + y.notes)


def _drop_index_column(table: Table) -> Table:
    """Drop a first column of row numbers, as pandas and R write it."""
    first, *others = table.columns
    numbers = table.try_parse_numbers(first)[0] if others else np.empty(0)
    # A header of column numbers has an empty cell above the row numbers.
    has_header = not table.has_header and bool(np.isnan(numbers[:1]).any())
    counts = numbers[has_header:]
    if len(counts) < _MIN_INDEX_ROWS or counts[0] not in (0, 1) or (np.diff(counts) != 1).any():
        return table
    table.notes.append(f"Left out of {table.source_name}: column 1 (row numbers).")
    table = replace(table, columns={name: table.columns[name] for name in others})
    return table.drop_rows(0) if has_header else table


def _drop_index_headers(x: Table, y: Table) -> tuple[Table, Table]:
    """Drop a first row of 0, 1, 2, ..., which is pandas's header for unnamed columns.

    Such a row could be data, so the lengths of the two files must confirm it.
    """
    x_has_header, y_has_header = (
        not table.has_header
        and all(column[0].as_py() == str(j) for j, column in enumerate(table.columns.values()))
        for table in (x, y)
    )
    # Empty lines in y may be failed runs, so both its row count and its line count are compared.
    surplus = {len(y) - len(x), np.ptp(y.line_numbers) + 1 - len(x)}
    if 0 not in surplus:
        x_has_header, y_has_header = x_has_header and -1 in surplus, y_has_header and 1 in surplus
    elif not (x_has_header and y_has_header) or (
        len(x.columns) <= 2 and x.get_text(next(iter(x.columns)))[1:].str.isdigit().any()
    ):
        return x, y
    for table in [x] * x_has_header + [y] * y_has_header:
        table.notes.append(f"{table.format_location(0)} numbers the columns, and is left out.")
    return x.drop_rows(0) if x_has_header else x, y.drop_rows(0) if y_has_header else y


def _build_input_frame(x: Table, names: tuple[str, ...]) -> pd.DataFrame:
    columns = list(x.columns)
    matches = {name: match for name in names if x.has_header and (match := x.find_column(name))}
    if not names:
        names = tuple(columns if x.has_header else (f"x{j}" for j in range(len(columns))))
    elif len(matches) == len(names):
        columns = list(matches.values())
    elif any(matches.get(a, b) != b for a, b in zip(names, columns, strict=False)):
        absent = format_names(name for name in names if name not in matches)
        raise InputError(f"{x.source_name} lacks {absent}; it has {format_names(columns)}.")
    if len(columns) != len(names):
        raise InputError(
            f"{x.source_name} has {len(columns):,} columns, but the problem has {len(names):,} "
            f"inputs: {format_names(names)}. Pass the matching problem file."
        )
    return pd.DataFrame(dict(zip(names, map(x.parse_series, columns), strict=True)))


def _align_outputs(x: Table, y: Table, values: FloatArray) -> FloatArray:
    """Return an output for each row. Empty lines are failed runs if the counts then match."""
    if len(values) == len(x):
        return values
    offsets = y.line_numbers - y.line_numbers[0]
    if offsets[-1] + 1 == len(x):
        aligned = np.full((len(x), values.shape[1]), np.nan)
        aligned[offsets] = values
        return aligned
    if values.shape == (1, len(x)):
        return values.T
    x_rows, y_rows = (
        f"{len(table):,} rows"
        + (f" under the header {format_names(table.columns, 3)}" * table.has_header)
        for table in (x, y)
    )
    raise InputError(
        f"{x.source_name} has {x_rows}, but {y.source_name} has {y_rows}. Write one output for "
        "each row, in the same order, and nan for a failed run."
    )


def validate_design_rows(pair: FilePair, space: InputSpace) -> FloatArray:
    """Return a design's rows, which must be numbers within the problem's bounds."""
    frame = pair.input_frame
    is_numeric = all(dtype.kind in "biuf" for dtype in frame.dtypes)
    numbers = frame if is_numeric else frame.apply(pd.to_numeric, errors="coerce")
    rows = numbers.to_numpy(float) + 0.0  # Turns -0.0 into 0.0.
    tolerance = _BOUNDS_TOLERANCE * np.ptp(space.span, axis=0) + 1e-6 * abs(space.span).max(axis=0)
    lower, upper = space.support[0] - tolerance, space.support[1] + tolerance
    is_valid = np.isfinite(rows) & (rows >= lower) & (rows <= upper)
    for row, j in np.argwhere(~is_valid)[:1]:
        low, high = space.support[:, j]
        raise InputError(
            f"In {str(pair.x_path)!r}, row {row + 1} has {space.names[j]} = {frame.iloc[row, j]}, "
            f"but the problem allows finite numbers from {low:g} to {high:g}. Pass the design's "
            "problem file, or write the design again with --sample."
        )
    return np.ascontiguousarray(rows)


def write_samples(
    space: InputSpace, directory: Path, n: int, seed: int, overwrite: bool
) -> dict[Path, int]:
    """Write GSAreport's three designs, and return each file's row count."""
    d, grouping = len(space), Grouping.from_groups(space, space.groups)
    if space.correlation is not None:
        raise InputError("--sample needs independent inputs. With a correlation, use Study.export.")
    with_sobol = d < _HIGH_DIMENSION_THRESHOLD
    with_lhs = with_sobol or n > _SMALL_SAMPLE_THRESHOLD
    check_export_size(n * (max(d * with_lhs, len(grouping)) + 1), d)
    designs: dict[str, Design] = {}
    designs["_morris"] = build_morris_design(space, grouping, n, seed, level_count=4)
    if with_lhs:
        strata = generate_random_points(n * d, d, seed, "latin order").argsort(axis=0)
        jitter = generate_random_points(n * d, d, seed, "latin")
        designs["_lhs"] = MatrixDesign(space.quantile((strata + jitter) / (n * d)))
    if with_sobol:
        a, b = map(space.quantile, generate_base_points(n // 2, d, seed))
        designs["_sobol"] = PickFreezeDesign(a, b, grouping, has_reverse_swaps=True)
    files = {directory / f"x{suffix}.csv": design for suffix, design in designs.items()}
    changed = {path: design for path, design in files.items() if not _contains_design(path, design)}
    for path in changed:
        if path.exists() and (y_path := path.with_name(f"y{path.name[1:]}")).exists():
            raise InputError(
                f"{str(y_path)!r} holds the outputs of the design in {path.name}, which a new "
                "one would replace. Choose another directory with -d, or move those files."
            )
    outputs = [
        OutputFile(path, "a design from --sample", _is_sample, overwrite) for path in changed
    ]
    for file, design in zip(outputs, changed.values(), strict=True):
        with file.open_stream() as stream:
            chunk_count = -(-len(design) * d // _CHUNK_CELLS)
            for indices in np.array_split(np.arange(len(design)), chunk_count):
                np.savetxt(stream, design.build_rows(indices), _NUMBER_FORMAT)
    return {path: len(design) for path, design in files.items()}


def _is_sample(stream: IO[bytes]) -> bool:
    return all(map(_LINE_PATTERN.fullmatch, stream))


def _contains_design(path: Path, design: Design) -> bool:
    try:
        table = read_table(path, require_header=False)
        rows = np.column_stack([table.try_parse_numbers(name)[0] for name in table.columns])
    except InputError:
        return False
    return len(rows) == len(design) and np.array_equal(
        rows, design.build_rows(np.arange(len(rows)))
    )
