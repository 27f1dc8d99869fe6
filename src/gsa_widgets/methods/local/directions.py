"""Each input's direction: how the model's own curve runs, read from stored runs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from ..._types import IndexArray
from ...errors import GSAError, InputError
from ...models.output_transform import select_output_columns
from ...results.summary import format_output_titles
from ..context import AnalysisContext
from ..emulator.views import EmulatedContext, emulate_context
from ..registry import METHODS
from .accumulation import Steps, describe_direction
from .pairs import load_steps
from .shapes import FALLS, FLAT, RISES, UNCLEAR

#: A direction for all outputs is that of at most this many.
_MAX_COMPARED_OUTPUTS = 8
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_DIFFERS_BY_OUTPUT = "differs by output"


def compute_directions(
    context: AnalysisContext,
    results: Iterable[xr.Dataset],
    output: int | None,
    names: Sequence[str] | None = None,
) -> dict[str, str]:
    """Return the direction of each input among ``names`` that has stored pairs of runs.

    ``output`` indexes the outputs of the leading result. None compares those that vary.
    """
    results, space, grouping = list(results), context.space, context.grouping
    group_names = set(grouping.to_dict(space))
    columns = [
        space.get_index(name)
        for name in (grouping.names if names is None else names)
        if space.has_input(name) and name not in group_names
    ]
    if not results or not columns:
        return {}
    leading = get_leading_result(results)
    outputs = np.flatnonzero(~leading["constant"].to_numpy().ravel())
    labels: dict[int, dict[int, str]] = {}
    try:
        context = select_view_context(context, results)
        for k in _select_compared_outputs(leading, outputs) if output is None else [output]:
            for j, steps in load_steps(context, results, columns, k).items():
                labels.setdefault(j, {})[k] = describe_own_direction(context, steps, k)
    except GSAError:  # No surrogate predicts the data, or the output is unknown.
        return {}
    has_classes = output is None and len(outputs) > 1
    has_classes &= leading.attrs.get("output_kind") == "probability"
    titles = format_output_titles(leading) if has_classes else None
    return {space.names[j]: _merge_directions(labels[j], titles) for j in columns if j in labels}


def describe_own_direction(context: AnalysisContext, steps: Steps, output: int) -> str:
    """Return the direction of ``steps``. On a surrogate, validation must confirm it."""
    direction, j = describe_direction(steps), steps.column
    if isinstance(context, EmulatedContext):
        return context.confirm_direction(direction, j, output)
    if context.surrogate is None or direction == FLAT:
        return direction
    return direction if context.surrogate.is_effect_stable(j, context.output, output) else UNCLEAR


def select_view_context(context: AnalysisContext, results: Iterable[xr.Dataset]) -> AnalysisContext:
    """Select the leading result's outputs and, if that result is an emulator's, its predictions."""
    if isinstance(context, EmulatedContext) or not (results := list(results)):
        return context
    return emulate_context(select_result_outputs(context, results), get_leading_result(results))


def select_result_outputs(
    context: AnalysisContext, results: Iterable[xr.Dataset]
) -> AnalysisContext:
    """Select the leading result's outputs, which ``run(output=...)`` may have chosen."""
    schema, results = context.evaluator.schema, list(results)
    if results and "output_override" in get_leading_result(results).attrs:
        raise InputError(
            "The result is of run(output=...), and a function is not stored. Set study.output to "
            "that quantity and run the method again, which reuses its runs."
        )
    if schema is None or not results or callable(context.output):
        return context
    labels = get_leading_result(results)["output"].to_numpy().ravel().tolist()
    selected = [str(schema.labels[k]) for k in select_output_columns(context.output, schema)]
    is_selected = selected == list(map(str, labels))
    is_raw = set(map(str, schema.labels)).issuperset(map(str, labels))
    return replace(context, output=labels) if is_raw and not is_selected else context


def get_leading_result(results: Iterable[xr.Dataset]) -> xr.Dataset:
    return min(results, key=lambda result: list(METHODS).index(result.attrs["method"]))


def _select_compared_outputs(result: xr.Dataset, outputs: IndexArray) -> list[int]:
    """Select some of ``outputs``, half by variance, at steps that no period of a series matches."""
    if len(outputs) <= _MAX_COMPARED_OUTPUTS:
        return outputs.tolist()
    weights = np.full(len(outputs), 1 / len(outputs))
    if "variance_weight" in result.coords:
        weights += result["variance_weight"].to_numpy()[outputs]
    points = np.arange(_MAX_COMPARED_OUTPUTS) * _GOLDEN_RATIO % 1 * weights.sum()
    return np.unique(outputs[weights.cumsum().searchsorted(points)]).tolist()


def _merge_directions(by_output: dict[int, str], class_titles: Sequence[str] | None) -> str:
    """Merge the outputs' labels. Class probabilities sum to 1, so they share no direction."""
    labels = set(by_output.values())
    effects = labels - {FLAT, UNCLEAR}
    if not effects:
        return UNCLEAR if UNCLEAR in labels else FLAT
    if class_titles is None:
        is_shared = len({label.removeprefix("mostly ") for label in effects}) == 1
        return max(effects, key=len) if is_shared else _DIFFERS_BY_OUTPUT
    for direction, verb in ((RISES, "raises"), (FALLS, "lowers")):
        if titles := [class_titles[k] for k, label in by_output.items() if label == direction]:
            return f"{verb} {', '.join(titles)}"
    return _DIFFERS_BY_OUTPUT
