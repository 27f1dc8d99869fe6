"""The user's own runs as DataFrames: adding them, listing them, and suggesting more."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, format_names, validate_integer
from ..evaluation.evaluator import Evaluator
from ..evaluation.stored_runs import count_unlisted_runs, list_stored_runs
from ..inputs.read import drop_row_index
from ..io.tables import Table
from ..methods import get_method
from ..methods.context import AnalysisContext
from ..models.outputs import OutputSchema, get_column_names
from .ingest import store_tables
from .output_columns import rename_conflicting_outputs
from .run_matching import find_input_columns
from .run_status import USER_RUNS_METHOD, raise_if_data_only, suggest_rows


def add_runs(
    evaluator: Evaluator, context: AnalysisContext, X: Any, y: Any, missing: Any = None
) -> None:
    """Store the runs with inputs ``X`` and outputs ``y``, or none of them. See `Study.add_runs`."""
    raise_if_data_only(context)
    space = context.space
    is_row = isinstance(X, pd.Series) and {*space.names} <= {*X.index}
    frame = _convert_to_frame(X.to_dict() if is_row else X, "X")
    if isinstance(frame.columns, pd.RangeIndex) and frame.shape[1] == len(space):
        frame = frame.set_axis(space.names, axis=1)
    table = _create_table(frame, missing)
    is_names = isinstance(y, str) or (isinstance(y, list) and {*map(type, y)} == {str})
    names = [table.require_column(name) for name in np.atleast_1d(y).tolist()] if is_names else []
    input_columns = find_input_columns(table, context, names)
    if absent := [name for j, name in enumerate(space.names) if j not in input_columns]:
        raise InputError(
            f"X has no column for {format_names(absent)}. Pass a table with a column named after "
            f"each input, or an array with {len(space):,} columns in the inputs' order."
        )
    with evaluator.open_session():
        schema, is_named = evaluator.schema, True
        if y is not None and not is_names:
            outputs = _convert_to_frame(drop_row_index(y, X), "y")
            if len(outputs) != len(table):
                raise InputError(f"X has {len(table):,} rows, but y has {len(outputs):,}.")
            if not (is_named := not isinstance(outputs.columns, pd.RangeIndex)):
                is_known = schema is not None and schema.column_count == outputs.shape[1]
                default = OutputSchema.from_output_count(outputs.shape[1])
                outputs.columns = get_column_names(schema if schema and is_known else default)
            names = rename_conflicting_outputs(space, [*map(str, outputs.columns)])
            table.columns |= _create_table(outputs.set_axis(names, axis=1), None).columns
        if names and (
            unused := [c for c in table.columns if c not in [*input_columns.values(), *names]]
        ):
            table.notes.append(f"Left out of X, as they are not inputs: {format_names(unused)}.")
        has_names = schema is not None and schema != OutputSchema.from_output_count(
            schema.column_count
        )
        must_match_names = is_named and has_names and evaluator.has_ingested_names
        store_tables(evaluator, context, [table], names or None, must_match_names, use_ids=False)
    for note in table.notes:
        warnings.warn(note, stacklevel=3)


def get_runs(context: AnalysisContext) -> pd.DataFrame:
    """Return the inputs and raw outputs of the stored runs whose rows are retained."""
    raise_if_data_only(context)
    source, space = context.restrict_to_stored_runs().evaluator, context.space
    runs = list_stored_runs(source, space)
    if unlisted_count := count_unlisted_runs(source, runs):
        warnings.warn(
            f"{unlisted_count:,} stored runs are not among these {len(runs):,}. The study retains "
            "the rows of a uniform sample of large designs, and lists only runs with the present "
            "inputs' names and levels. export() writes any design's rows.",
            stacklevel=3,
        )
    if source.schema is None:
        return space.to_frame(runs.matrix)
    names = rename_conflicting_outputs(space, get_column_names(source.schema))
    outputs = pd.DataFrame(source.get_outputs(runs.keys), columns=names, copy=True)
    return pd.concat([space.to_frame(runs.matrix), outputs], axis=1)


def suggest_runs(context: AnalysisContext, count: int) -> pd.DataFrame:
    """Return the inputs of the ``count`` runs that the emulator would learn most from."""
    raise_if_data_only(context)
    count = validate_integer("count", count, 1)
    return context.space.to_frame(suggest_rows(get_method(USER_RUNS_METHOD), context, count))


def _convert_to_frame(data: Any, name: str) -> pd.DataFrame:
    """Return ``data`` as a table. Columns without names get a RangeIndex."""
    data = data.to_pandas() if hasattr(data, "to_pandas") else data
    data = data.toarray() if hasattr(data, "toarray") else data
    if isinstance(data, Mapping) and all(np.ndim(value) == 0 for value in data.values()):
        data = [data]
    try:
        frame = pd.DataFrame([data] if np.isscalar(data) else data)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must be a table or an array with a row for each run: {error}"
        ) from None
    if frame.empty:
        raise InputError(f"{name} is empty. Pass a row for each run.")
    return frame


def _create_table(frame: pd.DataFrame, missing: Any) -> Table:
    """Wrap ``frame``. Unlike a file, it has no title or summary rows to detect."""
    names = pd.Index(map(str, frame.columns))
    if names.has_duplicates:
        raise InputError(f"Two columns are named {names[names.duplicated()][0]!r}. Rename one.")
    series = (column.infer_objects().reset_index(drop=True) for _, column in frame.items())
    codes = () if missing is None else tuple(map(str, np.ravel(np.array(missing, object))))
    return Table(
        "the table", dict(zip(names, series, strict=True)), np.arange(len(frame)), missing=codes
    )
