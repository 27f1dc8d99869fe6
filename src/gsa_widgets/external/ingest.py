"""Store a simulator's outputs, by ``run_id`` or by their inputs, after validating all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._types import FloatArray, IndexArray, KeyArray
from ..designs.design import Design
from ..designs.run_list import RunList
from ..errors import InputError, format_names
from ..evaluation.evaluator import Evaluator
from ..evaluation.failures import get_finite_row_mask
from ..evaluation.probes import MAX_PROBES, ProbeRows, find_smallest_keys
from ..evaluation.records import RunBatch
from ..evaluation.rounded_values import compare_outputs
from ..evaluation.store import find_first_occurrences
from ..inputs.constraint import mark_feasible_rows
from ..inputs.sampler import SAMPLER_VERSION
from ..inputs.space import InputSpace
from ..inputs.support import find_unsupported_cells
from ..io.run_ids import RUN_ID_COLUMN, DesignLabel
from ..io.tables import Table, Upload, read_table
from ..methods.context import AnalysisContext
from ..models.outputs import OutputSchema, get_column_names, match_output_columns
from .input_rows import assign_replicate_keys, read_input_rows
from .output_columns import select_output_columns
from .run_matching import RunMatch, create_row_error, find_input_columns, has_run_ids, match_runs
from .run_status import CandidateRunSet, RunSet, Status, raise_if_data_only


def ingest_outputs(
    evaluator: Evaluator,
    context: AnalysisContext,
    source: Any,
    outputs: str | Sequence[str] | Mapping[str, str] | None = None,
    **read_options: Any,
) -> Status:
    """Store the outputs in a table, or a list of tables, and return their design's status."""
    is_list = isinstance(source, list | tuple) and not isinstance(source, Upload)
    if is_list and not source:
        raise InputError("The list of files to ingest is empty. Check the directory and pattern.")
    sources = source if is_list else [source]
    tables = [
        item if isinstance(item, Table) else read_table(item, [RUN_ID_COLUMN], **read_options)
        for item in sources
    ]
    if isinstance(outputs, Mapping):
        tables, outputs = [_rename_columns(table, outputs) for table in tables], list(outputs)
    raise_if_data_only(context)
    with evaluator.open_session():
        must_match_names = evaluator.has_ingested_names and outputs is None
        run_sets, matches = store_tables(evaluator, context, tables, outputs, must_match_names)
        notes = [note for table in tables for note in table.notes]
        if sum(len(match.keys) for match in matches) < sum(map(len, tables)):
            run_sets.append(CandidateRunSet.from_stored_runs(context))
        return _summarize_ingestion(run_sets, matches, notes)


def store_tables(
    evaluator: Evaluator,
    context: AnalysisContext,
    tables: Sequence[Table],
    outputs: str | Sequence[str] | None,
    must_match_names: bool,
    use_ids: bool = True,
) -> tuple[list[RunSet], list[RunMatch]]:
    """Store the runs of ``tables`` in an open session. Return the designs that their ids name.

    A table with every input and no exported ids holds the user's own runs.
    """
    # Names that were ingested without any number can be replaced.
    is_ingested, space = evaluator.has_ingested_names, context.space
    schema = None if is_ingested and not evaluator.has_finite_output() else evaluator.schema
    run_sets: dict[DesignLabel, RunSet] = {}
    matches, keys, values, user_rows, is_user_run = [], [], [], [], []
    for table in tables:
        names = () if outputs is None else np.atleast_1d(outputs).tolist()
        requested = [table.require_column(str(name)) for name in names]
        input_columns = find_input_columns(table, context, requested)
        is_user_run.append(
            len(input_columns) == len(space) and not (use_ids and has_run_ids(table))
        )
        if is_user_run[-1]:
            runs = read_input_rows(context, table, input_columns)
            user_rows.append(runs.matrix)
            keys.append(runs.keys)
        else:
            keys.append(np.empty(len(table), np.uint64))
            for match in match_runs(context, table, input_columns, run_sets):
                keys[-1][match.table_indices] = match.keys
                matches.append(match)
        columns = requested or find_output_columns(table, input_columns, schema)
        numbers, schema = _read_outputs(table, columns, schema, must_match_names)
        values.append(numbers)
        if is_user_run[-1] and (failed_count := np.count_nonzero(~get_finite_row_mask(numbers))):
            table.notes.append(
                f"{failed_count:,} of {len(table):,} runs in {table.source_name} have no finite "
                "output, and count as failed."
            )
    assert schema is not None
    all_keys, all_values = np.concatenate(keys), np.vstack(values)
    user_mask = np.repeat(is_user_run, [*map(len, tables)])
    if not evaluator.is_stored(all_keys[user_mask]).all():
        evaluator.verify_stored_runs()
    if evaluator.is_stochastic:
        all_keys[user_mask] = assign_replicate_keys(
            evaluator, all_keys[user_mask], all_values[user_mask]
        )
    new_keys, new_values = _select_new_runs(evaluator, tables, all_keys, all_values, schema)
    successful_keys = pd.Index(new_keys[get_finite_row_mask(new_values)])
    samples = [_sample_probe_rows(match, successful_keys) for match in matches]
    batch = RunBatch(new_keys, new_values, schema, is_ingested)
    rows, verified = [_get_matched_rows(match) for match in matches if match.is_current], None
    if user_rows:
        runs = RunList(np.vstack(user_rows), keys=all_keys[user_mask])
        indices = find_first_occurrences(runs.keys)
        rows.append((runs, indices, runs.keys[indices]))
        probes = _sample_user_rows(space, runs.select_rows(indices), successful_keys)
        if evaluator.can_evaluate and probes.select_feasible_rows():
            evaluator.verify_added_runs(batch, verified := probes)
        else:
            samples.append(probes)
    for arguments in rows:
        evaluator.retain_rows(space, *arguments)
    has_previous_designs = any(label.sampler_version < SAMPLER_VERSION for label in run_sets)
    evaluator.add_ingested_runs(batch, [*filter(None, samples)], has_previous_designs, verified)
    return [*run_sets.values()], matches


def infer_output_schema(names: list[str]) -> OutputSchema:
    """Treat columns that are named by numbers as a series, as a model's array is."""
    if len(names) == 1:
        return OutputSchema((names[0],))
    if names == [str(i) for i in range(len(names))]:
        return OutputSchema.from_output_count(len(names))
    numbers = pd.to_numeric(pd.Series(names), errors="coerce")
    if numbers.notna().all() and numbers.is_unique:
        return OutputSchema(tuple(numbers.tolist()))
    return OutputSchema(tuple(names), "named")


def find_output_columns(
    table: Table, input_columns: dict[int, str], schema: OutputSchema | None
) -> list[str]:
    """Return the study's outputs if the table has them all, or else its numeric columns."""
    excluded = {table.find_column(RUN_ID_COLUMN), *input_columns.values()}
    candidates = [name for name in table.columns if name not in excluded]
    known = [] if schema is None else [*map(table.find_column, get_column_names(schema))]
    if known and all(name in candidates for name in known):
        names = [name for name in candidates if name in known]
    else:
        names = select_output_columns(table, candidates)
    if unused := [name for name in candidates if name not in names]:
        table.notes.append(f"Left out, as they are not outputs: {format_names(unused)}.")
    if not names:
        raise InputError(
            f"There are no outputs in {table.source_name}, only {format_names(table.columns)}. "
            "Add a column of numbers for each output."
        )
    return names


def _rename_columns(table: Table, columns_by_output: Mapping[str, str]) -> Table:
    if not columns_by_output:
        raise InputError("No column is assigned to an output. Choose at least one.")
    sources = {str(k): table.require_column(str(v)) for k, v in columns_by_output.items()}
    used = set(sources.values())
    others = {name: column for name, column in table.columns.items() if name not in used}
    return replace(table, columns=others | {k: table.columns[v] for k, v in sources.items()})


def _read_outputs(
    table: Table, names: list[str], schema: OutputSchema | None, must_match_names: bool
) -> tuple[FloatArray, OutputSchema]:
    """Read the columns ``names``, in the order of ``schema`` if the study has one."""
    values = np.column_stack([table.parse_numbers(name) for name in names])
    if schema is None:
        return values, infer_output_schema(names)
    known = [*map(table.find_column, get_column_names(schema))]
    order = pd.Index(names).get_indexer(known) if len(known) == len(names) else None
    if order is None or (order < 0).any():
        order = None if must_match_names else match_output_columns(names, schema)
    if order is None:
        raise InputError(
            f"The outputs in {table.source_name} are {format_names(names)}, but the study's are "
            f"{format_names(get_column_names(schema))}. Rename the columns, or select them with "
            "outputs=. Nothing was ingested."
        )
    return values[:, order], schema


def _select_new_runs(
    evaluator: Evaluator,
    tables: Sequence[Table],
    keys: KeyArray,
    values: FloatArray,
    schema: OutputSchema,
) -> tuple[KeyArray, FloatArray]:
    """Return the runs that add to the stored ones. A duplicate must have equal outputs."""
    codes, unique_keys = pd.factorize(keys)
    stored = np.full((len(unique_keys), schema.column_count), np.nan)
    stored = evaluator.get_outputs(unique_keys) if schema == evaluator.schema else stored
    # Among duplicates, the stored run is kept unless another has more finite outputs.
    finite_counts = np.isfinite(values).sum(axis=1)
    order = np.lexsort((-finite_counts, codes))
    best = order[np.flatnonzero(np.diff(codes[order], prepend=-1))]
    is_new = finite_counts[best] > np.isfinite(stored).sum(axis=1)
    is_new |= ~evaluator.is_stored(unique_keys)
    kept = np.where(is_new[:, None], values[best], stored)
    rows = np.flatnonzero(get_finite_row_mask(kept)[codes] & get_finite_row_mask(values))
    differs = ~compare_outputs(kept[codes[rows]], values[rows])
    if differs.any():
        index, column = np.argwhere(differs)[0]
        row, code = rows[index], codes[rows[index]]
        other_table, other_row = _locate_row(tables, best[code])
        table, table_row = _locate_row(tables, row)
        location = other_table.format_location(other_row) if is_new[code] else "the study"
        conflict = (
            f"{get_column_names(schema)[column]} = {values[row, column]:.12g}, but it is "
            f"{kept[code, column]:.12g} in {location}; {differs.any(axis=1).sum():,} rows "
            "conflict. Delete the wrong one. A new model needs a new study."
        )
        if has_run_ids(table):
            template = "conflicting duplicate. Run {run_id} has {conflict}"
            raise create_row_error(table, table_row, template, conflict=conflict)
        raise InputError(
            f"{table.format_location(table_row)}: conflicting duplicate. These inputs have "
            f"{conflict} For a noisy model, pass stochastic=True. Nothing was ingested."
        )
    return unique_keys[is_new], kept[is_new]


def _locate_row(tables: Sequence[Table], row: int) -> tuple[Table, int]:
    """Return the table and the index within it of ``row`` of their concatenation."""
    starts = np.cumsum([0, *map(len, tables)])
    index = int(np.searchsorted(starts, row, "right")) - 1
    return tables[index], int(row - starts[index])


def _sample_probe_rows(match: RunMatch, successful_keys: pd.Index) -> ProbeRows | None:
    run_set = match.run_set
    if run_set.label.is_repeat or not match.is_current:
        return None
    indices = match.get_unique_design_indices(successful_keys.get_indexer(match.keys) >= 0)
    indices = indices[find_smallest_keys(run_set.keys[indices], MAX_PROBES)]
    if not len(indices):
        return None
    return ProbeRows.from_design(run_set.space, run_set.design, indices, run_set.keys[indices])


def _sample_user_rows(space: InputSpace, runs: RunList, successful_keys: pd.Index) -> ProbeRows:
    runs = runs.select_rows(successful_keys.get_indexer(runs.keys) >= 0)
    # The model may not be defined outside the support.
    is_inside = ~find_unsupported_cells(space, runs.matrix).any(axis=1)
    inside = np.flatnonzero(is_inside & mark_feasible_rows(space, runs.matrix))
    runs = runs.select_rows(inside) if len(inside) else runs
    runs = runs.select_rows(np.argsort(runs.keys)[:MAX_PROBES])
    return ProbeRows(space, runs.matrix, runs.keys)


def _get_matched_rows(match: RunMatch) -> tuple[Design, IndexArray, KeyArray]:
    """Return the design of ``match``, and the indices and keys of its distinct runs."""
    first = find_first_occurrences(match.keys)
    return match.run_set.design, match.design_indices[first], match.keys[first]


def _summarize_ingestion(
    run_sets: list[RunSet], matches: Sequence[RunMatch], notes: list[str]
) -> Status:
    """Return the status of the largest design, with a note on each of the others."""
    statuses = [run_set.get_status() for run_set in run_sets]
    status, *others = sorted(statuses, key=lambda status: -status.runs)
    if stale_count := sum(len(match.table_indices) for match in matches if not match.is_current):
        notes.append(
            f"{stale_count:,} runs are kept, but this release builds their design differently, so "
            "it uses only the rows that both share. The release that exported them uses them all."
        )
    return replace(status, notes=(*(other.summary for other in others), *dict.fromkeys(notes)))
