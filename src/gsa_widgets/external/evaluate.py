"""Evaluate an exported design with the study's own model, as an external simulator would."""

import warnings
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from .._types import FloatArray, IndexArray
from ..designs.design import Design, MatrixDesign, RepeatDesign
from ..errors import InputError
from ..io.atomic import PathLike, validate_path
from ..io.overwrite import OutputFile
from ..io.run_ids import RUN_ID_COLUMN, get_key_digits
from ..io.tables import read_table
from ..methods.context import AnalysisContext
from ..models.outputs import get_column_names
from .export import CHUNK_ROWS, get_file_format, has_signature, write_table
from .output_columns import rename_conflicting_outputs
from .run_matching import find_input_columns, match_runs
from .run_status import RunSet


def evaluate_file(
    context: AnalysisContext, design_path: PathLike, output_path: PathLike, overwrite: bool = False
) -> Path:
    """Write ``run_id`` and the model's raw outputs for each row of a design file."""
    file_format, source = get_file_format(output_path), context.evaluator
    if source.model is None:
        raise InputError("The study has no model to evaluate. Run the design in your simulator.")
    if validate_path(output_path).resolve() == validate_path(design_path).resolve():
        raise InputError("The outputs would replace the design. Write them to another path.")
    file = OutputFile(output_path, "outputs that evaluate() wrote", has_signature, overwrite)
    table = read_table(design_path, [RUN_ID_COLUMN])
    matches = match_runs(context, table, find_input_columns(table, context), {})
    if not all(match.is_current for match in matches):
        raise InputError(f"{table.source_name} is from an earlier release. Export it again.")
    del table  # Its text takes several times the memory of the rows.
    parts = []
    for match in matches:
        indices = match.get_unique_design_indices()
        rows: Design = MatrixDesign(match.run_set.design.build_rows(indices))
        rows = RepeatDesign(rows, len(rows)) if match.run_set.label.is_repeat else rows
        outputs, _ = source.evaluate(context.space, rows, context.drop_failed, context.progress)
        parts.append((match.run_set, indices, outputs))
    assert source.schema is not None
    names = rename_conflicting_outputs(context.space, get_column_names(source.schema))
    chunks = (chunk for part in parts for chunk in _iter_chunks(*part))
    lost_count = 0 if overwrite else _count_lost_runs(validate_path(output_path), parts)
    backup = file.find_backup_path() if lost_count else None
    with file.open_stream(backup) as stream:
        write_table(stream, file_format, [RUN_ID_COLUMN, *names], chunks, is_signed=True)
    if backup is not None:
        warnings.warn(
            f"{str(output_path)!r} had {lost_count:,} runs that this design lacks, so it is kept "
            f"as {backup.name!r}. To replace outputs outright, pass overwrite=True.",
            stacklevel=5,
        )
    return validate_path(output_path)


def _count_lost_runs(path: Path, parts: list[tuple[RunSet, IndexArray, FloatArray]]) -> int:
    """Count the input rows of the file at ``path`` that ``parts`` lack."""
    try:
        old_ids = read_table(path, [RUN_ID_COLUMN]).get_text(RUN_ID_COLUMN)
    except (InputError, KeyError):  # It is absent or empty, or `OutputFile` refuses it.
        return 0
    old_ids = old_ids[~old_ids.str.contains("-trial.", regex=False)]  # Probes differ with n.
    new_ids = chain.from_iterable(run_set.get_run_ids(rows) for run_set, rows, _ in parts)
    return len(set(map(get_key_digits, old_ids)).difference(map(get_key_digits, new_ids)))


def _iter_chunks(run_set: RunSet, indices: IndexArray, outputs: FloatArray) -> Iterator[list[Any]]:
    for start in range(0, len(indices), CHUNK_ROWS):
        chunk = slice(start, start + CHUNK_ROWS)
        columns = (pa.array(column, from_pandas=True) for column in outputs[chunk].T.copy())
        yield [pa.array(run_set.get_run_ids(indices[chunk]), pa.string()), *columns]
