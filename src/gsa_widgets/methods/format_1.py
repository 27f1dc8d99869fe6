"""Bring the verdicts of a result that was stored in format 1 up to date."""

import contextlib
from collections.abc import Callable

import numpy as np
import xarray as xr

from ..errors import GSAError
from ..evaluation.stored_runs import retain_stored_rows
from ..results.verdicts import MINOR, NEGLIGIBLE
from .analysis import analyze_request
from .context import AnalysisContext
from .convergence import is_recomputable, reconstruct_request


def update_stored_result(
    create_context: Callable[[], AnalysisContext], result: xr.Dataset
) -> xr.Dataset:
    """Return ``result`` with its indices as stored, and the verdicts that its runs now give.

    Format 1 judged small inputs one at a time, and took accumulated rounding error for variation.
    If the runs cannot be analysed again, only exact zeros stay negligible.
    """
    if "negligible_share" in result:
        return result
    index = result.attrs["headline"]
    is_zero = (result[f"{index}_low"] == 0) & (result[f"{index}_high"] == 0)
    is_doubtful = (result["verdict"] == NEGLIGIBLE) & ~is_zero
    # A surrogate would have to be fitted again.
    can_recompute = is_recomputable(result) and "surrogate" not in result.attrs
    if can_recompute:
        with contextlib.suppress(GSAError):
            _restore_input_rows(create_context().restrict_to_stored_runs(), result)
    if can_recompute and (is_doubtful.any() or "output" in result.dims):
        with contextlib.suppress(GSAError):
            context = create_context().restrict_to_stored_runs()
            fresh = analyze_request(reconstruct_request(context, result))
            if fresh.sizes == result.sizes and fresh.attrs["headline"] == index:
                added = {k: x for k, x in fresh.data_vars.variables.items() if k not in result}
                return result.assign(added).assign_coords(fresh.coords.variables)
    verdicts = result["verdict"].dims, np.where(is_doubtful, MINOR, result["verdict"])
    shares = xr.zeros_like(result["constant"].variable, float)
    return result.assign_coords(verdict=verdicts).assign(negligible_share=shares)


def _restore_input_rows(context: AnalysisContext, result: xr.Dataset) -> None:
    """Rebuild the rows of the result's runs, of which format 1 stored only the keys."""
    if context.observed is None:
        design = reconstruct_request(context, result).find_next_plan()[0].design
        retain_stored_rows(context.evaluator, context.space, design, context.compute_keys(design))
