"""Which blocks of a design are analysed when runs have failed, and the notes that say so."""

import numpy as np

from .._types import BoolArray, FloatArray
from ..evaluation.failures import describe_failure_predictors
from ..results.notes import Note
from .method import Plan
from .request import Request


def select_usable_blocks(request: Request, plan: Plan, y: FloatArray) -> BoolArray | None:
    """Return the mask of the blocks to analyse, shape ``(blocks, outputs)``, or None for all."""
    # The blocks of an adaptive design are so long that it leaves out single runs instead.
    if not request.context.drop_failed or request.method.is_adaptive:
        return None
    return plan.select_blocks(y) if plan.select_blocks else np.asarray(np.isfinite(y).all(axis=1))


def add_failure_notes(
    notes: list[Note], request: Request, plan: Plan, y: FloatArray, is_usable: BoolArray | None
) -> list[Note]:
    """Return ``notes`` with those on what is excluded, and on what the indices then describe."""
    context, method, design = request.context, request.method, plan.design
    is_failed, exclusions, count = ~np.isfinite(y).all(axis=2), [], 0
    if is_usable is not None:  # Otherwise the method has its own note.
        predictors = describe_failure_predictors(context.space, design, is_failed.ravel())
        if count := (~is_usable.all(axis=1)).sum():
            values = {"count": count, "total": len(y), "unit": method.block_unit or method.n_unit}
            exclusions.append(Note("failed_blocks", values | {"predictors": predictors}))
        if (is_skipped := (~np.isfinite(y) & is_usable[:, None]).any(axis=2)).any():
            values = {"count": is_skipped.sum(), "total": is_skipped.size}
            exclusions.append(
                Note("failed_runs", values | {"predictors": predictors * (not count)})
            )
    notes = exclusions + notes
    if context.observed is not None or not (is_failed & ~context.find_missing_runs(design)).any():
        return notes
    # Single rows are a sample of the working region, and so is a plan's own selection.
    if design.block_size > 1 and plan.select_blocks is None:
        notes.append(Note("complete_blocks_only"))
    elif count:
        notes.append(Note("successful_runs_only"))
    return [*notes, Note("failure_drivers")]
