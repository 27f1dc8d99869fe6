"""From a method's indices to its verdicts and roles, for each output and for all together."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._types import BoolArray, FloatArray
from ..results.overall import average_over_outputs, get_overall_name, measure_variances
from ..results.schema import OVERALL_SUFFIX, LabeledArray
from ..results.verdicts import MATTERS, UNDECIDED
from .context import AnalysisContext
from .method import Method


def draw_conclusions(
    method: Method,
    context: AnalysisContext,
    arrays: Mapping[str, LabeledArray],
    y: FloatArray,
    attrs: Mapping[str, Any],
    is_confirmed: BoolArray | None,
) -> tuple[dict[str, LabeledArray], dict[str, Any]]:
    """Return ``arrays`` with the overall indices, and the coordinates such as ``verdict``.

    An input matters only where ``is_confirmed``. A method may supply the outputs' ``_variance``,
    and arrays named "..._overall", which repeat one value for every output.
    """
    n = int(attrs["n"]) - attrs["dropped"]
    # Within the region where the model works, even independent inputs are dependent.
    is_dependent = context.is_dependent or "working_share" in attrs

    def assess_inputs(
        arrays: dict[str, LabeledArray], is_confirmed: BoolArray | None
    ) -> tuple[dict[str, LabeledArray], dict[str, Any]]:
        if method.primary_index not in arrays:
            return arrays, {}
        unlabeled = {name: values for name, (_, values) in arrays.items()}
        verdicts, negligible_share = method.compute_verdicts(unlabeled, n, is_dependent)
        if is_confirmed is not None:
            verdicts[(verdicts == MATTERS) & ~is_confirmed] = UNDECIDED
        coords = {"verdict": verdicts}
        if method.assign_roles is not None:
            coords |= method.assign_roles(context, unlabeled, verdicts)
        return arrays | {"negligible_share": ((), negligible_share)}, coords

    has_index = ~np.isnan(arrays[method.primary_index][1]).all(axis=0)
    # Where a block is one sample, its other rows are variations of the first.
    samples = y.reshape(-1, y.shape[2]) if method.block_unit else y[:, 0]
    sd, weights = measure_variances(samples, y.shape[2] // len(has_index))
    by_output = {name: x for name, x in arrays.items() if not name.endswith(OVERALL_SUFFIX)}
    by_output, coords = assess_inputs(by_output | {"_output_sd": ((), sd)}, is_confirmed)
    if "_variance" in arrays:
        weights = weights / weights.mean(axis=0).clip(1e-300) * arrays["_variance"][1]
    weights = np.where(has_index, weights, 0)
    if len(has_index) == 1 or not 0 < weights.sum() < np.inf:
        return by_output, coords
    weights /= weights.mean(axis=0).sum()
    overall = average_over_outputs(by_output, method.primary_index, weights)
    for name, (dims, values) in arrays.items():
        if name.endswith(OVERALL_SUFFIX):
            overall[name.removesuffix(OVERALL_SUFFIX)] = dims, values[..., [has_index.argmax()]]
    if is_confirmed is not None:
        is_confirmed = np.asarray(is_confirmed.any(axis=1, keepdims=True))
    overall, overall_coords = assess_inputs(overall, is_confirmed)
    by_output |= {get_overall_name(name): x for name, x in overall.items()}
    coords |= {get_overall_name(name): x for name, x in overall_coords.items()}
    return by_output, coords | {"variance_weight": weights.mean(axis=0)}
