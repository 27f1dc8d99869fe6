"""Match the rows of a table to the runs of exported designs, by ``run_id``."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._types import BoolArray, IndexArray, KeyArray
from ..designs.design import RepeatDesign
from ..designs.hashing import get_hasher
from ..designs.key_search import find_known_keys
from ..errors import InputError, MissingRunsError, format_names
from ..io.run_ids import RUN_ID_COLUMN, RUN_ID_PATTERN, DesignLabel, decode_keys
from ..io.tables import Table
from ..methods import get_method
from ..methods.context import AnalysisContext
from ..methods.request import resolve_request
from .rounding import compare_inputs
from .run_status import RunSet, create_design_label

_CHUNK_CELLS = 1 << 24


@dataclass(frozen=True, eq=False)
class RunMatch:
    """The rows of a table that are runs of one design.

    ``is_current`` is False if another release exported them, and this one builds other rows.
    """

    run_set: RunSet
    table_indices: IndexArray
    design_indices: IndexArray
    keys: KeyArray
    is_current: bool = True

    def get_unique_design_indices(self, mask: BoolArray | slice = slice(None)) -> IndexArray:
        return np.flatnonzero(np.bincount(self.design_indices[mask]))


def match_runs(
    context: AnalysisContext,
    table: Table,
    input_columns: dict[int, str],
    run_sets: dict[DesignLabel, RunSet],
) -> list[RunMatch]:
    """Check each id and the table's inputs against the design. ``run_sets`` caches the designs."""
    name = table.find_column(RUN_ID_COLUMN)
    if name is None:
        raise InputError(
            f"There is no {RUN_ID_COLUMN!r} column in {table.source_name}, only "
            f"{format_names(table.columns)}. Outputs are matched to runs by that column of the "
            "exported design, so copy it over. A table of other runs needs a column for each input."
        )
    ids = pc.ascii_lower(pa.table([table.get_text(name)], [name])[0].combine_chunks())
    fields = pc.extract_regex(ids, RUN_ID_PATTERN)
    _raise_if_invalid_ids(table, np.flatnonzero(np.array(pc.is_null(fields))))
    labels, indices, codes = (pc.struct_field(fields, i) for i in range(3))
    labels, indices = labels.dictionary_encode(), np.array(pc.cast(indices, pa.int64()))
    matches = []
    for label_index, text in enumerate(labels.dictionary.to_pylist()):
        rows = np.flatnonzero(np.asarray(labels.indices) == label_index)
        keys, is_valid = decode_keys(text, indices[rows], codes.take(rows).to_pylist())
        _raise_if_invalid_ids(table, rows[~is_valid])
        label = DesignLabel.from_string(text)
        first = replace(label, is_repeat=False)
        if first not in run_sets:
            run_sets[first] = _rebuild_run_set(context, first, table, rows[0])
        run_set = run_sets[first].repeats if label.is_repeat else run_sets[first]
        match = RunMatch(run_set, rows, indices[rows], keys)
        matches.append(_validate_match(table, input_columns, label, match))
    return matches


def has_run_ids(table: Table) -> bool:
    """Return whether any row has an id in the form that `export` writes."""
    name = table.find_column(RUN_ID_COLUMN)
    ids = pa.array([] if name is None else table.get_text(name), pa.string())
    return bool(pc.any(pc.match_substring_regex(ids, RUN_ID_PATTERN, ignore_case=True)).as_py())


def find_input_columns(
    table: Table, context: AnalysisContext, output_columns: Sequence[str] = ()
) -> dict[int, str]:
    """Return the table's column for the index of each input that it has."""
    names = context.space.names
    exact = {*names, *output_columns}
    found = {j: table.find_column(n) for j, n in enumerate(names) if n not in output_columns}
    return {j: c for j, c in found.items() if c == names[j] or (c and c not in exact)}


def create_row_error(table: Table, row: int, template: str, **values: object) -> InputError:
    """Return the error for ``row``. ``template`` may refer to ``values`` and to ``run_id``."""
    run_id = str(table.get_text(table.require_column(RUN_ID_COLUMN)).iloc[row])[:120]
    message = template.format(run_id=repr(run_id), **values)
    return InputError(f"{table.format_location(row)}: {message} Nothing was ingested.")


def _raise_if_invalid_ids(table: Table, rows: IndexArray) -> None:
    if len(rows):
        template = (
            "unknown run id. {run_id} is not an id that export wrote{others}. "
            "Keep the ids exactly as in the design."
        )
        others = f", nor are {len(rows) - 1:,} more" if len(rows) > 1 else ""
        raise create_row_error(table, rows[0], template, others=others)


def _rebuild_run_set(
    context: AnalysisContext, label: DesignLabel, table: Table, row: int
) -> RunSet:
    context = replace(context, sampler=context.sampler.select_version(label.sampler_version))
    try:
        request = resolve_request(get_method(label.method), context, label.n, label.decoded_options)
        if label.describe_differences(create_design_label(request)):
            # The digest may differ by rounding alone. If not, any design serves to name the cause.
            with suppress(MissingRunsError):
                return RunSet.from_request(request, label.refinement_count)
            return RunSet.from_request(request, 0)
        return RunSet.from_request(request, label.refinement_count)
    except InputError as error:
        if context.observed is not None:
            raise
        origin = f"a design that this study cannot have ({error})"
        raise _create_design_mismatch_error(table, row, origin) from None


def _validate_match(
    table: Table, input_columns: dict[int, str], label: DesignLabel, match: RunMatch
) -> RunMatch:
    run_set = match.run_set
    is_within = match.design_indices < len(run_set.keys)
    expected_keys = run_set.keys[np.where(is_within, match.design_indices, 0)]
    is_equal = is_within & (expected_keys == match.keys)
    if is_within.all() and not is_equal.all():
        is_equal |= _find_exported_keys(match) == match.keys
        match = replace(match, keys=np.where(is_equal, expected_keys, match.keys))
    if not is_equal.all() and (differences := label.describe_differences(run_set.label)):
        origin = f"another design, made with {' and '.join(differences)}"
        raise _create_design_mismatch_error(table, match.table_indices[is_equal.argmin()], origin)
    error = _find_altered_input(table, input_columns, match) if is_within.all() else None
    if is_equal.all():
        if error is not None:
            raise error
        return match
    # The settings are equal and the keys are not. If the table has the design's inputs, only
    # their last bits differ, as they may between machines.
    if is_within.all() and error is None and len(input_columns) == len(run_set.space):
        return replace(match, keys=expected_keys)
    return replace(match, is_current=False)


def _find_exported_keys(match: RunMatch) -> KeyArray:
    """Return the keys that the rows had on the exporting machine, where a search finds them."""
    run_set, indices = match.run_set, match.design_indices
    # The search is for first runs, from whose keys those of repeats are derived.
    offset = RepeatDesign.derive_repeat_keys(np.zeros(1, np.uint64)) * run_set.label.is_repeat
    known = pd.Index(match.keys - offset).unique()
    design, hasher = run_set.design, get_hasher(run_set.space)
    keys = find_known_keys(design, hasher, lambda k: known.get_indexer(k) >= 0, {}, True, indices)
    return keys[indices]


def _create_design_mismatch_error(table: Table, row: int, origin: str) -> InputError:
    template = (
        "the run id {run_id} is from {origin}. Use the X, groups, seed and sampling that it was "
        "exported with."
    )
    return create_row_error(table, row, template, origin=origin)


def _find_altered_input(
    table: Table, columns: dict[int, str], match: RunMatch
) -> InputError | None:
    """Return the error for the first input whose column differs from the design, if one does."""
    space, order = match.run_set.space, np.argsort(match.design_indices, kind="stable")
    step = max(1, _CHUNK_CELLS // len(space))
    for start in range(0, len(order) if columns else 0, step):
        chunk = order[start : start + step]
        indices, inverse = np.unique(match.design_indices[chunk], return_inverse=True)
        expected, rows = (
            match.run_set.design.build_rows(indices)[inverse],
            match.table_indices[chunk],
        )
        for j, name in columns.items():
            altered = np.flatnonzero(~compare_inputs(table, name, rows, space, j, expected[:, j]))
            if len(altered):
                first = altered[rows[altered].argmin()]
                return create_row_error(
                    table,
                    rows[first],
                    "the input {name!r} was altered. It is {actual!r} for run {run_id}, where the "
                    "design has {expected!r}; {count:,} rows differ. If the simulator ran on the "
                    "design's values, delete that column, and if it is an output, name it in "
                    "outputs=. Otherwise make those runs again.",
                    name=space.names[j],
                    actual=table.get_text(name).iloc[rows[first]],
                    expected=str(space.columns[j].decode_values(expected[[first], j])[0]),
                    count=len(altered),
                )
    return None
