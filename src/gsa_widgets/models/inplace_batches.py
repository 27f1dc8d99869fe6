"""Evaluate a long trajectory in one reused batch, which saves building every row.

The batch's rows are spaced evenly along the trajectory, and each advances one step between calls.
That writes one cell per row instead of tens of thousands. The model may keep or modify its
argument: memory that it has not released is never rewritten, and every cell is verified before
any output is accepted.
"""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from .._types import EncodedRows, IndexArray
from ..designs.pick_freeze import TrajectoryDesign
from .base import BatchResult
from .outputs import parse_batch_output


def evaluate_inplace_batches(
    function: Callable[[EncodedRows], Any], design: TrajectoryDesign, index: IndexArray
) -> tuple[BatchResult | None, bool]:
    """Call ``function`` on each column of ``index``, whose raveled rows ascend within one block.

    Return the verified outputs, and whether ``function`` neither raised nor modified its argument.
    """
    cells, old_values, new_values, bounds = _compute_cell_updates(design, index)
    batch, overwritten = design.build_rows(index[:, 0]), np.empty_like(old_values)
    outputs, schemas, has_raised = [], set(), False
    for call in range(index.shape[1]):
        if call:
            step = slice(bounds[call - 1], bounds[call])
            overwritten[step] = batch.take(cells[step])
            batch.put(cells[step], new_values[step])
        # Every view of the argument keeps this buffer export alive.
        argument = np.asarray(batch.data)
        export = weakref.ref(argument.base)
        try:
            values, schema = parse_batch_output(function(argument), len(index))
        except Exception:
            has_raised = True  # Ordinary batches will isolate the failing row.
            break
        outputs.append(values.copy())
        schemas.add(schema)
        del argument, values
        if export() is not None:
            batch = batch.copy()
        if call == 0 and not _is_bitwise_equal(batch, design.build_rows(index[:, 0])):
            break
    if len(schemas) != 1:
        return None, False
    is_intact = _is_bitwise_equal(overwritten[: bounds[call]], old_values[: bounds[call]])
    is_intact = is_intact and _is_bitwise_equal(batch, design.build_rows(index[:, call]))
    verified = outputs if is_intact else outputs[:1]  # The first call had unmodified rows.
    rows = index[:, : len(verified)].ravel()
    result = BatchResult(rows, np.hstack(verified).reshape(len(rows), -1), schemas.pop())
    return result, is_intact and not has_raised


def _compute_cell_updates(
    design: TrajectoryDesign, index: IndexArray
) -> tuple[IndexArray, EncodedRows, EncodedRows, IndexArray]:
    """Return the cells that change, their old and new values, and each call's end among them."""
    block, call_count = index[0, 0] // design.block_size, index.shape[1]
    move_slots = design.step_by_group[block][design.grouping.labels] + 1
    # The first batch row and call in which each column has its new value.
    slots = index.ravel() % design.block_size
    row, call = np.divmod(slots.searchsorted(move_slots), call_count)
    columns = np.flatnonzero(call > 0)
    columns = columns[np.argsort(call[columns], kind="stable")]
    bounds = np.bincount(call[columns], minlength=call_count).cumsum()
    cells = row[columns] * design.base.shape[1] + columns
    return cells, design.base[block, columns], design.other[block, columns], bounds


def _is_bitwise_equal(first: EncodedRows, second: EncodedRows) -> bool:
    dtype = f"u{first.itemsize}"
    return np.array_equal(first.view(dtype), second.view(dtype))
