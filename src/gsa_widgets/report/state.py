"""The state that the front end reads. ``js/protocol.ts`` declares its types."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ..errors import GSAError
from ..methods import METHODS
from ..results.headline import describe_roles
from ..results.overall import (
    find_default_output,
    get_overall_name,
    has_overall_ranking,
    is_overall_default,
)
from ..results.summary import collect_notes, format_output_titles, get_ranking, iter_rankings
from ..settings import Settings
from .serialization import serialize_names, serialize_value
from .view_source import ViewSource

_MAX_OUTPUTS = 1000
_result_id_counter = itertools.count()


def read_bundle(name: str) -> str:
    """Read ``widget.js`` or ``widget.css``."""
    path = Path(__file__).parents[1] / "ui" / "static" / name
    if not path.exists():
        raise GSAError(f"{path} is not built. Run `npm ci && npm run build` in the checkout.")
    return path.read_text(encoding="utf-8")


def serialize_metadata(source: ViewSource, title: str | None) -> dict[str, Any]:
    methods = [
        {
            "key": method.key,
            "title": method.title,
            "summary": method.summary,
            "sampleUnit": method.n_unit,
            "options": method.default_options,
        }
        for method in METHODS.values()
    ]
    source_without_model = "files" if source.context.surrogate is None else "surrogate"
    return {
        "id": "report",
        "title": title or _get_model_name(source.model),
        "inputs": serialize_names(source.settings.space.names),
        "methods": serialize_value(methods),
        "source": source_without_model if source.model is None else "model",
        "hasUncertainInputs": source.has_uncertain_inputs,
        "hasData": source.settings.space.data is not None,
    }


def serialize_settings(
    settings: Settings, target_sizes: Mapping[str, int], options: Mapping[str, Any]
) -> dict[str, Any]:
    """Serialize the settings of a session without edits. The primary method's size comes first."""
    grouping, names = settings.grouping, settings.space.names
    first_members = grouping.order[grouping.starts].tolist() if grouping.names != names else []
    groups = [
        {"name": grouping.names[g], "members": grouping.get_members(g).tolist()}
        for g, first_member in enumerate(first_members)
        if grouping.names[g] != names[first_member] or grouping.sizes[g] > 1
    ]
    return {
        "epoch": 0,
        "groups": groups,
        "methods": list(target_sizes),
        "n": next(iter(target_sizes.values())),
        "targetSizes": target_sizes,
        "budget": None,
        "minSampleSize": 1,
        "options": serialize_value(options),
        "sampling": settings.sampling,
        "seed": settings.seed,
        "failed": settings.failed,
        "output": format_output_name(settings.output),
        "explainsFailures": settings.output is np.isnan,
        "undoLabel": None,
        "redoLabel": None,
    }


def serialize_status(source: ViewSource) -> dict[str, Any]:
    """Serialize the status of a session without a job."""
    outputs = [str(label) for label in source.output_labels[:_MAX_OUTPUTS]]
    kinds = {result.attrs.get("output_kind") for result in source.results.values()}
    return {
        "phase": "done",
        "cost": None,
        "completedRunCount": 0,
        "usedRunCount": 0,
        "isPreview": False,
        "progress": 1,
        "method": None,
        "elapsedSeconds": 0,
        "evaluationCount": source.evaluation_count,
        "runsPerSecond": 1 / source.seconds_per_run if source.seconds_per_run else None,
        "device": str(source.device),
        "outputs": [*outputs, "logit"] if kinds & {"probability", "logit"} else outputs,
        "failures": [],
        "note": None,
    }


def serialize_result(result: xr.Dataset, input_count: int, epoch: int = 0) -> dict[str, Any]:
    rankings = list(iter_rankings(result, input_count))
    rankings += [get_ranking(result, None, input_count)] if has_overall_ranking(result) else []
    return {
        "method": result.attrs["method"],
        "epoch": epoch,
        "resultId": next(_result_id_counter),
        "data": serialize_value(_name_related_inputs(result)),
        "primaryIndex": result.attrs["headline"],
        "outputTitles": format_output_titles(result),
        "summary": [ranking.format_headline() for ranking in rankings],
        "findings": [ranking.format_notes() for ranking in rankings],
        "defaultOutput": find_default_output(result),
        "isOverallDefault": is_overall_default(result),
        "notes": collect_notes(result),
    }


def format_output_name(output: Any) -> str | None:
    """Format the quantity of interest for the settings dialog."""
    if callable(output):
        return f"{getattr(output, '__name__', 'function')}(outputs)"
    return None if output is None else str(output)


def _name_related_inputs(result: xr.Dataset) -> xr.Dataset:
    """Return ``result`` with the roles of the summary's table, such as "proxy of age"."""
    pair = "role", "related_input"
    for role, related in (pair, map(get_overall_name, pair)):
        if related in result.coords:
            variables = (result[name].variable for name in ("input", role, related))
            roles = xr.apply_ufunc(describe_roles, *variables)
            result = result.drop_vars(related).assign_coords({role: roles})
    return result


def _get_model_name(model: Any) -> str:
    if model is None:
        return "Sensitivity"
    if isinstance(model, list | tuple):
        return f"{len(model)} x {_get_model_name(model[0])}"
    model = model.steps[-1][1] if hasattr(model, "steps") else model
    name = getattr(model, "__name__", type(model).__name__)
    return name if name.isidentifier() else "Model"
