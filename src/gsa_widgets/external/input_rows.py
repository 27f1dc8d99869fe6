"""Read runs from the input columns of a table, where no run id identifies them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from .._types import EncodedRows, FloatArray, KeyArray
from ..designs.design import MatrixDesign, RepeatDesign
from ..designs.hashing import CellHasher
from ..designs.run_list import RunList
from ..errors import format_names
from ..evaluation.failures import get_finite_row_mask
from ..evaluation.rounded_values import compare_outputs
from ..evaluation.source import OutputSource
from ..evaluation.stored_runs import list_stored_runs
from ..inputs.columns import ColumnEncoding
from ..inputs.constraint import mark_feasible_rows
from ..inputs.space import InputSpace
from ..inputs.support import find_unsupported_cells
from ..io.cells import unescape_formula
from ..io.tables import Table
from ..methods.context import AnalysisContext
from .export import format_levels
from .rounding import compare_levels

#: A numeric level that was written with six digits differs from the declared one by this share.
_LEVEL_TOLERANCE = 5e-6


def read_input_rows(context: AnalysisContext, table: Table, columns: dict[int, str]) -> RunList:
    """Encode the rows of ``table``. ``columns`` has its column for the index of every input."""
    space, unmasked = context.space, replace(table, missing=())
    values: FloatArray = np.empty((len(table), len(space)))
    for j, name in columns.items():
        read_column = _read_numbers if space.columns[j].levels is None else _read_levels
        values[:, j] = read_column(unmasked, name, space.columns[j])
    values = _snap_to_levels(space, values)
    is_outside = find_unsupported_cells(space, values)
    for j in np.flatnonzero((is_missing := is_outside & np.isnan(values)).any(axis=0)).tolist():
        problem = "is missing. Every run needs a value for each input."
        raise table.create_cell_error(columns[j], is_missing[:, j], problem)
    if len(indices := np.flatnonzero(is_outside.any(axis=1))):
        names = format_names([space.names[j] for j in np.flatnonzero(is_outside.any(axis=0))])
        table.notes.append(
            f"{len(indices):,} of {len(table):,} runs are outside the support of {names}, first at "
            f"{table.format_location(indices[0])}. They are kept, but count only if the "
            "distributions are widened to include them."
        )
    rows = (values + 0.0).astype(space.dtype)
    if len(indices := np.flatnonzero(~mark_feasible_rows(space, rows))):
        table.notes.append(
            f"{len(indices):,} of {len(table):,} runs break the constraint, first at "
            f"{table.format_location(indices[0])}. They are kept, but do not count."
        )
    return RunList(rows, keys=_find_keys(context, rows))


def assign_replicate_keys(source: OutputSource, keys: KeyArray, outputs: FloatArray) -> KeyArray:
    """Give each distinct output of a repeated row its own key, so that all replicates count."""
    keys, assigned = keys.copy(), dict[int, FloatArray]()
    is_repeated = pd.Index(keys).duplicated(keep=False) | source.is_stored(keys)
    for i in np.flatnonzero(is_repeated & get_finite_row_mask(outputs)):
        key = keys[i : i + 1]
        while True:
            other = assigned.get(key.item(), source.get_outputs(key)[0])
            if not np.isfinite(other).all() or compare_outputs(other, outputs[i]).all():
                break
            key = RepeatDesign.derive_repeat_keys(key)
        keys[i], assigned[key.item()] = key[0], outputs[i]
    return keys


def _find_keys(context: AnalysisContext, rows: EncodedRows) -> KeyArray:
    """Return the rows' keys. One that was stored under other distributions keeps its key."""
    stored = list_stored_runs(context.evaluator, context.space)
    hasher, design = CellHasher(context.space.column_salts), MatrixDesign(rows)
    # Replicates have consecutive keys, so the smallest is the first run's.
    by_hash = pd.Series(stored.keys).groupby(MatrixDesign(stored.matrix).compute_keys(hasher)).min()
    indices, keys = (
        by_hash.index.get_indexer(design.compute_keys(hasher)),
        context.compute_keys(design),
    )
    keys[indices >= 0] = by_hash.to_numpy()[indices[indices >= 0]]
    return keys


def _read_numbers(table: Table, name: str, column: ColumnEncoding) -> FloatArray:
    values, is_text = table.try_parse_numbers(name)
    dtype, is_present = getattr(column.dtype, "numpy_dtype", column.dtype), ~np.isnan(values)
    with np.errstate(over="ignore", invalid="ignore"):
        stored = np.where(is_present, values.astype(dtype), np.nan).astype(float)
    is_invalid = (
        is_text | np.isinf(stored) | ((dtype.kind != "f") & is_present & (stored != values))
    )
    if is_invalid.any():
        raise table.create_cell_error(name, is_invalid, f"is not a finite {dtype} number.")
    return stored


def _read_levels(table: Table, name: str, column: ColumnEncoding) -> FloatArray:
    levels, (codes, texts) = format_levels(column), pd.factorize(table.get_text(name))
    index_by_text, indices = {text: index for index, text in enumerate(levels)}, []
    for code, text in enumerate(map(unescape_formula, texts)):
        if text not in index_by_text:
            matches = np.flatnonzero(compare_levels(levels, [text] * len(levels)))
            if len(matches) != 1:
                problem = f"is not one of the input's levels, {format_names(levels)}."
                remedy = "Correct it, or declare that level."
                raise table.create_cell_error(name, codes == code, f"{problem} {remedy}")
            index_by_text[text] = int(matches[0])
        indices.append(index_by_text[text])
    assert column.codes is not None
    return column.codes[indices][codes]


def _snap_to_levels(space: InputSpace, values: FloatArray) -> FloatArray:
    """Replace each rounded value of a discrete input of floats with its exact level."""
    is_float = [column.levels is None and column.dtype.kind == "f" for column in space.columns]
    if not (is_discrete := is_float & ~space.is_continuous).any():
        return values
    tolerance = _LEVEL_TOLERANCE * np.abs(values)
    below, above = space.cdf(values - tolerance, strict=True), space.cdf(values + tolerance)
    is_exact = space.cdf(values) > space.cdf(values, strict=True)
    levels = space.quantile(np.nan_to_num(below + above) / 2)
    return np.where(is_discrete & (above > below) & ~is_exact, levels, values)
