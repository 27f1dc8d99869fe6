"""Results at smaller sample sizes, computed from stored runs alone."""

import xarray as xr

from ..errors import GSAError
from ..io.options import read_options
from .analysis import analyze_request
from .context import AnalysisContext
from .registry import get_method
from .request import Request, resolve_request
from .screening.dgsm import has_gradients

_MAX_HALVINGS = 6
#: Below this size, intervals are so wide that they hide the rest of a history.
_MIN_SAMPLE_SIZE = 16


def is_recomputable(result: xr.Dataset) -> bool:
    """Return whether the design is the study's, not a file's."""
    return result.attrs.get("design") != "file"


def reconstruct_request(
    context: AnalysisContext, result: xr.Dataset, n: int | None = None
) -> Request:
    """Return the request that made ``result``, at its own size or at ``n``."""
    method = get_method(result.attrs["method"])
    return resolve_request(method, context, n or int(result.attrs["n"]), read_options(result))


def compute_convergence_history(context: AnalysisContext, result: xr.Dataset) -> list[xr.Dataset]:
    """Return the results at ..., a quarter and half of the size of ``result``, then ``result``."""
    results, n = [result], int(result.attrs["n"])
    if not is_recomputable(result):
        return results
    method = reconstruct_request(context, result).method
    # Gradients are not stored, so a smaller size would call the model again.
    if not method.is_nested or (method.key == "dgsm" and has_gradients(context)):
        return results
    for _ in range(_MAX_HALVINGS):
        n //= 2
        if n < _MIN_SAMPLE_SIZE and len(results) > 2:
            break
        try:
            request = reconstruct_request(context.restrict_to_stored_runs(), result, max(n, 1))
            results.append(analyze_request(request))
        except GSAError:
            break
    return results[::-1]
