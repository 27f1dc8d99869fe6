"""The offline report: one HTML file with the results and the front end that draws them."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from html import escape
from typing import Any

import xarray as xr

from .._version import __version__
from ..inputs.constraint import describe_constraint
from ..methods import METHODS
from ..methods.method import Method
from ..results.summary import create_summary
from . import state
from .codegen.script import generate_study_script, get_nondefault_options
from .method_guides import DEPENDENT_SOBOL_TIPS, METHOD_TIPS
from .queries import compress_results_csv, precompute_responses
from .rare_classes import mask_source
from .serialization import serialize_value, to_json
from .snapshot import find_displayed_output
from .view_source import ViewSource

_DEFAULT_PAGE_SIZE = 10
_SAMPLING_DESCRIPTIONS = {
    "independent": "each input on its own",
    "data": "like the data",
    "constrained": "each input on its own, within the constraint",
    "data, constrained": "like the data, within the constraint",
}
_AGGREGATES_ONLY = ". This page omits them, and any value that fewer than five of them share."
#: The policy allows no origin, so the page cannot make a network request.
_CONTENT_SECURITY_POLICY = "default-src 'unsafe-inline' 'unsafe-eval' data: blob:"
_PAGE_TEMPLATE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="gsa-widgets {version}">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{style}</style>
</head>
<body class="gsa-page">
<noscript><h1>{title}</h1>{summary}<p>The charts need JavaScript.</p></noscript>
<script type="application/json" data-gsa-report>{data}</script>
<script type="module">{script}</script>
</body>
</html>
"""


def render_report(
    source: ViewSource,
    title: str | None = None,
    page_size: int | None = None,
    methods: Sequence[str] = (),
    notes: Sequence[str] = (),
    command: str | None = None,
    include_rows: bool = False,
) -> str:
    """Render the page. ``methods[0]`` is the primary method; ``command`` replaces the script."""
    source = replace(source, include_rows=include_rows)
    responses, source = list(precompute_responses(source)), mask_source(source)
    view_state = source.view_state
    keys = methods or view_state.sort_methods(key for key in METHODS if key in source.results)
    results = {key: source.results[key] for key in keys}
    sizes = {key: int(result.attrs["n"]) for key, result in results.items()}
    options = {key: get_nondefault_options(source.context, results[key]) for key in keys}
    csv = serialize_value(compress_results_csv(results.values()))
    responses.append({"name": "download_csv", "args": {}, "value": csv})
    report_metadata = {
        "createdAt": f"{datetime.now():%Y-%m-%d %H:%M}",
        "version": __version__,
        "pageSize": page_size or _DEFAULT_PAGE_SIZE,
        "notes": notes,
        "hasRows": include_rows and source.context.space.data is not None,
        "methods": list(map(_describe_method, results.values())),
        "settings": _build_settings_table(source, list(results.values())),
        "code": command or generate_study_script(source, options),
    }
    report: dict[str, Any] = {
        "metadata": state.serialize_metadata(source, title or view_state.title),
        "settings": state.serialize_settings(source.settings, sizes, options),
        "status": state.serialize_status(source),
        "results": [state.serialize_result(r, len(source.context.space)) for r in results.values()],
        "selection": [],
        "view": view_state.serialize_view() | {"method": None},  # The first result is displayed.
        "responses": responses,
        "reportMetadata": serialize_value(report_metadata),
    }
    primary = next(iter(results.values()))
    output_index = find_displayed_output(primary, source.view_state)
    return _PAGE_TEMPLATE.format(
        policy=_CONTENT_SECURITY_POLICY,
        version=__version__,
        title=escape(report["metadata"]["title"]),
        summary=create_summary(primary, output_index, len(source.context.space))._repr_html_(),
        style=state.read_bundle("widget.css"),
        data=to_json(report),
        script=state.read_bundle("widget.js"),
    )


def _describe_method(result: xr.Dataset) -> dict[str, Any]:
    attrs, method = result.attrs, METHODS[result.attrs["method"]]
    tips = METHOD_TIPS.get(method.key, ())
    if attrs["sampling"] != "independent" and isinstance(method.dependence_support, Method):
        variant = method.constrained_variant if "constrained" in attrs["sampling"] else None
        method = variant or method.dependence_support
        if method.key == "sobol":  # There is a tip for each index.
            tips = DEPENDENT_SOBOL_TIPS[: len(method.variable_descriptions)]
    sample = f"{attrs['n']:,} {method.n_unit}"
    if attrs["model_runs"] not in (0, attrs["n"]):
        evaluated = "surrogate" if "surrogate" in attrs else "model"
        sample += f", {attrs['model_runs']:,} {evaluated} runs"
    return {
        "key": method.key,
        "summary": method.summary,
        "sampleDescription": sample,
        "tips": tips,
        "references": method.references,
    }


def _build_settings_table(source: ViewSource, results: list[xr.Dataset]) -> list[tuple[str, str]]:
    context, all_attrs = source.context, [result.attrs for result in results]
    space, grouping = context.space, context.grouping
    groups = f", in {len(grouping):,} groups" if grouping.has_groups else ""
    surrogates = (
        f"{attrs['surrogate']}, cross-validated R² {attrs['surrogate_score']:.2f}"
        f" on {attrs.get('surrogate_validation', 'random rows')}"
        for attrs in all_attrs
        if "surrogate" in attrs
    )
    file_runs = sum(attrs["model_runs"] for attrs in all_attrs if attrs.get("design") == "file")
    run_count = source.evaluation_count if context.observed is None else file_runs
    disclosure = "" if source.include_rows else _AGGREGATES_ONLY
    rows = {
        "Inputs": f"{len(space):,}{groups}",
        "Rows of data": space.data is not None and f"{space.data.shape[0]:,}{disclosure}",
        "Model runs": run_count and f"{run_count:,}",
        "Surrogate": next(surrogates, None),
        "Quantity": state.format_output_name(source.settings.output),
        "Sampling": _SAMPLING_DESCRIPTIONS[context.sampler.name],
        "Constraint": space.constraint is not None and describe_constraint(space),
        "Failed runs": any(attrs["dropped"] or attrs.get("failed_runs") for attrs in all_attrs)
        and "left out",
        "Seed": str(context.seed),
    }
    return [(name, str(value)) for name, value in rows.items() if value]
