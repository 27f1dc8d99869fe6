"""Stream a design to CSV or Parquet, with a ``run_id`` on each row."""

import csv
import io
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from .._types import EncodedRows, IndexArray
from ..designs.feasibility import validate_feasibility
from ..errors import InputError, LimitError
from ..evaluation.probes import count_probes, find_smallest_keys
from ..inputs.columns import ColumnEncoding
from ..io.atomic import PathLike, validate_path
from ..io.cells import escape_formula, unescape_formula
from ..io.overwrite import OutputFile
from ..io.run_ids import RUN_ID_COLUMN, RUN_ID_PATTERN, DesignLabel
from ..methods.request import Request
from .run_status import CandidateRunSet, RunSet

#: Designs, each with the indices of the rows to write.
ExportedRuns: TypeAlias = list[tuple[RunSet, IndexArray]]

#: Runs times inputs. As CSV, that many take up to 8 GB.
MAX_EXPORT_CELLS = 400_000_000
EXPORT_FORMATS = ("csv", "parquet")
CHUNK_ROWS = 1 << 16
_CHUNK_CELLS = 1 << 22
_PARQUET_SIGNATURE = {b"generator": b"gsa-widgets"}


def export_design(
    request: Request, path: PathLike, only_missing: bool = False, overwrite: bool = False
) -> Path:
    """Write each distinct row of a request's design, or only those that the study lacks."""
    runs = select_export_rows(request, only_missing)
    if isinstance(runs[0][0], CandidateRunSet) and not (only_missing or len(runs[0][1])):
        raise InputError(
            f"There are no runs to export: n={request.n:,} is the total, and the study has "
            f"{len(request.context.get_stored_runs()):,}. Raise n by the number of new runs."
        )
    return write_design_file(runs, path, overwrite)


def write_design_file(runs: ExportedRuns, path: PathLike, overwrite: bool = False) -> Path:
    """Write ``runs`` to ``path``. Raise `OverwriteError` if another kind of file is there."""
    file_format = get_file_format(path)
    description = "an exported design with no columns but this study's inputs"
    file = OutputFile(path, description, partial(_is_design, runs[0][0]), overwrite)
    with file.open_stream() as stream:
        write_design(stream, file_format, runs)
    return validate_path(path)


def get_file_format(path: PathLike) -> str:
    """Return "csv" or "parquet", according to the suffix of ``path``."""
    file_format = validate_path(path).suffix.lower()[1:].replace("pq", "parquet")
    if file_format not in EXPORT_FORMATS:
        raise InputError(f"{str(path)!r} must end in .csv or .parquet.")
    return file_format


def select_export_rows(request: Request, only_missing: bool) -> ExportedRuns:
    """Return the rows to write: the design's, then a few again, which measure the noise."""
    space, source = request.context.space, request.context.evaluator
    check_export_size(request.run_count, len(space))
    if any(name.casefold() == RUN_ID_COLUMN for name in space.names):
        raise InputError(f"An input has the name of the column {RUN_ID_COLUMN!r}. Rename it.")
    is_sequential = request.method.suggest_rows is not None
    with source.open_session() if only_missing or is_sequential else nullcontext():
        run_set, policy = RunSet.from_request(request), source.policy
        indices, keys = run_set.unique_indices, run_set.keys
        # One in 20, a quarter more than for a live model, whose outliers can be chosen.
        count = count_probes(len(indices) * 5 // 4, policy.probe_count)
        # An emulator estimates the noise from its fit.
        count = 0 if policy.stochastic is False or is_sequential else count
        repeated = np.sort(indices[find_smallest_keys(keys[indices], count)])
        if only_missing:
            indices, repeated = (i[~source.is_stored(keys[i])] for i in (indices, repeated))
    return [(run_set, indices), *([(run_set.repeats, repeated)] if len(repeated) else [])]


def check_export_size(run_count: int, input_count: int) -> None:
    """Raise `LimitError` if a design is too large to write."""
    if run_count * input_count > MAX_EXPORT_CELLS:
        raise LimitError(
            f"This design has {run_count:,} runs of {input_count:,} inputs, which is "
            f"{run_count * input_count * 8 / 1e9:,.0f} GB of numbers; an export is limited to "
            f"{MAX_EXPORT_CELLS * 8 / 1e9:.1f} GB. Lower n, group the inputs, as with "
            "groups.blocks(200), or give the study its model and an executor, which builds rows "
            "only as it runs them."
        )


def write_design(stream: IO[bytes], file_format: str, runs: ExportedRuns) -> None:
    """Write ``runs`` one chunk at a time."""
    space = runs[0][0].space
    for run_set, indices in runs:
        validate_feasibility(space, run_set.design, indices)
    converters = {c: _create_converter(c, file_format) for c in set(space.columns)}
    step = max(1, min(_CHUNK_CELLS // len(space), CHUNK_ROWS))

    def build_chunk(run_set: RunSet, indices: IndexArray) -> list[Any]:
        empty = np.empty((0, len(space)), space.dtype)
        rows = run_set.design.build_rows(indices) if len(indices) else empty
        columns = (converters[c](values) for c, values in zip(space.columns, rows.T, strict=True))
        return [pa.array(run_set.get_run_ids(indices), pa.string()), *columns]

    chunks = (
        build_chunk(run_set, indices[start : start + step])
        for run_set, indices in runs
        for start in range(0, max(len(indices), 1), step)
    )
    has_text = any(column.levels is not None for column in converters)
    write_table(stream, file_format, [RUN_ID_COLUMN, *space.names], chunks, has_text)


def write_table(
    stream: IO[bytes],
    file_format: str,
    names: list[str],
    chunks: Iterable[Any],
    is_quoted: bool = False,
    is_signed: bool = False,
) -> None:
    """Write ``chunks``, each a list of Arrow columns, under one header.

    ``is_signed`` adds what `has_signature` looks for. It changes no name and no value.
    """
    metadata = _PARQUET_SIGNATURE if is_signed else None
    tables = (pa.table(columns, names=names, metadata=metadata) for columns in chunks)
    if file_format == "parquet":
        first = next(tables)
        with pq.ParquetWriter(stream, first.schema) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
        return
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(map(escape_formula, names))
    first_name = f'"{RUN_ID_COLUMN}"' if is_signed else RUN_ID_COLUMN
    stream.write(header.getvalue().replace(RUN_ID_COLUMN, first_name, 1).encode())
    style = "needed" if is_quoted else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=style)
    for table in tables:
        pyarrow.csv.write_csv(table, stream, options)


def has_signature(stream: IO[bytes]) -> bool:
    """Return whether `write_table` signed the file, and no other program has saved it since.

    A CSV file has quotes around its first name and only where needed elsewhere. Other writers
    quote all of the names, or only where needed.
    """
    if _is_parquet(stream):
        return bool(pq.read_schema(stream).metadata == _PARQUET_SIGNATURE)
    header, expected = stream.readline().decode(), io.StringIO()
    csv.writer(expected, lineterminator="\n").writerow(next(csv.reader([header]))[1:])
    return header == f'"{RUN_ID_COLUMN}",{expected.getvalue()}' and stream.read(1) != b'"'


def format_levels(column: ColumnEncoding) -> list[str]:
    """Return a column's levels as a CSV file shows them, before formulas are escaped."""
    levels = pd.Series(column.levels, dtype=column.dtype)
    return levels.astype(str).where(levels.notna(), "").tolist()


def _create_converter(column: ColumnEncoding, file_format: str) -> Callable[[EncodedRows], Any]:
    """Return a function from encoded values to an Arrow column of the original values."""
    if column.levels is None and isinstance(column.dtype, np.dtype):
        dtype = np.float32 if column.dtype == np.float16 else column.dtype
        return lambda encoded: pa.array(encoded.astype(dtype), from_pandas=True)
    if column.levels is None:
        arrow_type = {"b": pa.bool_(), "f": pa.float64()}.get(column.dtype.kind, pa.int64())
        return lambda encoded: pa.array(
            np.asarray(column.decode_values(encoded), object), arrow_type, from_pandas=True
        )
    texts = format_levels(column)
    escaped = [escape_formula(text) or None for text in texts] if file_format == "csv" else texts
    levels = pa.array(escaped, pa.string())
    if file_format == "parquet":
        with suppress(pa.ArrowException):  # Levels of mixed types stay text.
            levels = pa.array(pd.Series(column.levels, dtype=column.dtype), from_pandas=True)
    return lambda encoded: levels.take(column.get_level_indices(encoded))


def _is_design(run_set: RunSet, stream: IO[bytes]) -> bool:
    """Return whether a file holds exported runs, and no column that could be an output."""
    if _is_parquet(stream):
        file = pq.ParquetFile(stream)
        names, batches = file.schema_arrow.names, file.iter_batches(columns=[RUN_ID_COLUMN])
    else:
        text = io.TextIOWrapper(stream, "utf-8", newline="")
        names = [*map(unescape_formula, next(csv.reader(text)))]
        text.detach().seek(0)
        batches = pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(use_threads=False, block_size=max(1 << 22, len(names) << 8)),
            pyarrow.csv.ParseOptions(newlines_in_values=True),
            pyarrow.csv.ConvertOptions(include_columns=[RUN_ID_COLUMN]),
        )
    labels = set()
    for batch in batches:
        fields = pc.extract_regex(pc.cast(batch[0], pa.string()), RUN_ID_PATTERN)
        labels.update(pc.struct_field(fields, "label").unique().to_pylist())
    expected = [RUN_ID_COLUMN, *run_set.space.names]
    if None in labels or not {*names} <= {*expected}:
        return False
    # With fewer columns, it is from before an input was added, or an output has an input's name.
    digest = run_set.label.digest[:4]
    has_same_inputs = any(DesignLabel.from_string(text).digest[:4] == digest for text in labels)
    return len(names) == len(expected) or not has_same_inputs


def _is_parquet(stream: IO[bytes]) -> bool:
    signature = stream.read(4)
    stream.seek(0)
    return signature == b"PAR1"
