"""Data that views request in addition to the results, and the responses that a report embeds.

A query evaluates the model only if ``confirmation_id`` is nonzero. Otherwise it returns the cost.
"""

import gzip
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ..diagnostics import run_trust_checks
from ..diagnostics.fidelity import check_leave_one_out
from ..diagnostics.trust import CheckResult
from ..errors import GSAError, InputError, MissingRunsError
from ..methods import METHODS
from ..methods.convergence import compute_convergence_history
from ..methods.local import effects
from ..methods.local.directions import (
    compute_directions,
    describe_own_direction,
    get_leading_result,
    select_result_outputs,
    select_view_context,
)
from ..methods.local.pairs import create_fallback_designs, load_steps, sort_paired_results
from ..methods.uncertainty.sample import OutputSample, load_output_sample
from ..plotting.beeswarm import build_beeswarm
from ..plotting.effects import build_marginal_arrays, build_own_arrays, build_surface_arrays
from ..plotting.ranking import rank_inputs
from ..plotting.trust import build_check_plot, build_row_sample
from ..plotting.uncertainty import build_fan_arrays, build_uncertainty_arrays
from ..results.long_table import format_results_csv
from ..results.overall import find_default_output
from ..results.summary import get_values_by_output
from .rare_classes import get_class_aliases, mask_datasets
from .serialization import serialize_value
from .view_source import ViewSource

_MAX_CONVERGENCE_INPUTS = 200
#: Refitting these methods at each smaller sample size would slow a report down.
_SLOW_CONVERGENCE_METHODS = ("forest", "hdmr", "rsa", "shap")
#: A limit on n * inputs * outputs.
_MAX_CONVERGENCE_WORK = 2_000_000
#: A query without ``names`` covers this many top-ranked inputs.
_MAX_TOP_INPUTS, _MAX_MEMBERS_PER_GROUP = 24, 4
_MIN_ROWS, _MAX_DRIVERS = 32, 12
_MAX_REPORT_OUTPUTS, _MAX_REPORT_PAIRS = 4, 10


def query_convergence(source: ViewSource, method: str) -> dict[str, Any]:
    """Return the top-ranked inputs' indices at each smaller ``n`` whose runs are stored."""
    result = source.get_result(method)
    # Cancellation would truncate the history without an error.
    steps = compute_convergence_history(replace(source.context, progress=None), result)
    magnitudes = np.nan_to_num(np.abs(get_values_by_output(result, result.attrs["headline"])))
    magnitudes /= magnitudes.max(axis=1, keepdims=True).clip(1e-300)
    top_inputs = np.argsort(-magnitudes.max(axis=0), kind="stable")[:_MAX_CONVERGENCE_INPUTS]
    names = [
        f"{name}{suffix}"
        for name, variable in result.data_vars.items()
        if f"{name}_low" in result and set(variable.dims) - {"output"} == {"input"}
        for suffix in ("", "_low", "_high")
    ]
    return {"method": method, "steps": [step[names].isel(input=top_inputs) for step in steps]}


def query_effects(
    source: ViewSource,
    output: int,
    names: Sequence[str] | None = None,
    kind: str = "ale",
    confirmation_id: int = 0,
) -> dict[str, Any]:
    """Return the model's own curves or, for ``kind="marginal"``, the rows' mean outputs."""
    results = source.results.values()
    source = replace(source, context=select_view_context(source.context, results))
    context, columns = source.context, _select_columns(source, output, names)
    is_independent = context.observed is None and not context.is_dependent
    response = {"output": output, "kind": kind, "isIndependent": is_independent}
    if kind == "marginal":
        if (sample := _load_sample(source, output, confirmation_id)) is None:
            return _estimate_sample_cost(source)
        names = [] if is_independent else [context.space.names[j] for j in columns]
        directions = compute_directions(context, results, output, names)
        own = {context.space.get_index(name): label for name, label in directions.items()}
        curves = _compute_marginal_curves(source, sample, output, columns)
        return response | build_marginal_arrays(sample, curves, own, source.can_show_rows)

    if confirmation_id:
        create_fallback_designs(context, columns).evaluate_designs(context)
    steps, can_evaluate = (
        load_steps(context, results, columns, output),
        context.evaluator.can_evaluate,
    )
    # Beside a paired result, the inputs without steps are members of groups, or were screened out.
    is_incomplete = len(steps) < len(columns) and not sort_paired_results(context, results)
    if can_evaluate and (not steps or is_incomplete):
        run_count = create_fallback_designs(context, columns).count_missing_runs(context)
        if run_count:
            return build_cost_response(source, run_count)
    if not steps:
        raise MissingRunsError("No two successful runs differ in this input alone.")
    own = {j: describe_own_direction(context, steps[j], output) for j in steps}
    sample = _load_stored_sample(source, output)
    marginal = {}
    if sample is not None and not is_independent:
        marginal = {
            j: c.shape
            for j, c in _compute_marginal_curves(source, sample, output, [*steps]).items()
        }
    return response | build_own_arrays(steps, own, sample, marginal, source.can_show_rows)


def query_surface(
    source: ViewSource, output: int, pair: Sequence[str], confirmation_id: int = 0
) -> dict[str, Any]:
    """Return the rows' mean output on a grid over two inputs."""
    source = replace(source, context=select_view_context(source.context, source.results.values()))
    if (sample := _load_sample(source, output, confirmation_id)) is None:
        return _estimate_sample_cost(source)
    i, j = _select_columns(source, output, pair)
    adjusted = _select_columns(source, output)
    arrays = build_surface_arrays(sample, (i, j), adjusted, source.can_show_rows)
    return {"pair": pair, "isIndependent": sample.is_independent} | arrays


def query_uncertainty(
    source: ViewSource, output: int, threshold: float | None = None, confirmation_id: int = 0
) -> dict[str, Any]:
    """Return one output's distribution, and the inputs that drive its exceeding each threshold."""
    if (sample := _load_output_sample(source, confirmation_id)) is None:
        return _estimate_sample_cost(source)
    space, columns = source.context.space, _select_columns(source, output)[:_MAX_DRIVERS]
    return build_uncertainty_arrays(space, sample, output, columns, source.can_show_rows, threshold)


def query_fan(source: ViewSource) -> dict[str, Any]:
    """Return the quantiles along a series of outputs."""
    if (sample := _load_output_sample(source, 0)) is None:
        return _estimate_sample_cost(source)
    return build_fan_arrays(source.context.space, sample, source.can_show_rows)


def query_beeswarm(source: ViewSource) -> dict[str, Any]:
    return build_beeswarm(source.context.space, source.get_result("shap"), source.can_show_rows)


def query_row_sample(source: ViewSource, names: Sequence[str] | None = None) -> dict[str, Any]:
    if not source.can_show_rows:
        raise InputError("The rows of the data are not in this report.")
    return build_row_sample(source.context, _select_columns(source, 0, names))


def query_cached_trust(source: ViewSource) -> dict[str, Any]:
    """Return the cached trust checks, or else those that need no model run."""
    if (trust := source.get_cached_value("trust")) is None:
        trust = run_trust_checks(source.context, source.results, 0)
    checks = [{"title": c.title} | _serialize_check(source, c.key, c) for c in trust]
    return {"summary": trust.summary, "checks": checks}


def query_leave_one_out(source: ViewSource) -> dict[str, Any]:
    """Return the emulator's check alone, which needs no run and so no confirmation."""
    check = check_leave_one_out(source.get_result("emulator"))
    return {"title": "Leave-one-out"} | _serialize_check(source, "surrogate", check)


#: ``handler(source, **args)`` returns a value for `serialize_value`. Views display a `GSAError`.
VIEW_QUERIES: dict[str, Callable[..., Any]] = {
    "convergence": query_convergence,
    "effects": query_effects,
    "surface": query_surface,
    "uncertainty": query_uncertainty,
    "fan": query_fan,
    "beeswarm": query_beeswarm,
    "row_sample": query_row_sample,
    "trust": query_cached_trust,
    "leave_one_out": query_leave_one_out,
}


def build_cost_response(source: ViewSource, run_count: int) -> dict[str, Any]:
    seconds = None if source.seconds_per_run is None else run_count * source.seconds_per_run
    return {"cost": {"runCount": run_count, "seconds": seconds}}


def compress_results_csv(results: Iterable[xr.Dataset]) -> bytes:
    """Return the gzipped CSV download. The byte-order mark makes Excel read it as UTF-8."""
    return gzip.compress(format_results_csv(results).encode("utf-8-sig"), compresslevel=1)


def precompute_responses(source: ViewSource) -> Iterator[dict[str, Any]]:
    """Yield the responses that an offline report embeds, without evaluating the model."""
    aliases = {} if source.include_rows else get_class_aliases(source.context)
    for name, args in _iter_report_requests(source):
        try:
            value = mask_datasets(VIEW_QUERIES[name](source, **args), aliases)
            response = {"value": serialize_value(value)}
        except GSAError as error:
            response = {"error": str(error)}
        yield {"name": name, "args": serialize_value(args), **response}


def _serialize_check(source: ViewSource, key: str, check: CheckResult) -> dict[str, Any]:
    plot = build_check_plot(source.context.space, key, check.data, source.can_show_rows)
    fields = {"level": check.level, "message": check.sentence, "data": check.data}
    return fields | {"key": key, "plot": plot}


def _iter_report_requests(source: ViewSource) -> Iterator[tuple[str, dict[str, Any]]]:
    results = source.results
    # A history costs as much as its result, so include the first and the cheap ones only.
    keys = [key for key in METHODS if key in results and key not in _SLOW_CONVERGENCE_METHODS]
    for key in keys:
        work = results[key].attrs["n"] * results[key]["verdict"].size
        if key == keys[0] or work <= _MAX_CONVERGENCE_WORK:
            yield "convergence", {"method": key}
    leading = get_leading_result(results.values())
    varying = np.flatnonzero(~leading["constant"].to_numpy()).tolist()
    for output in [*dict.fromkeys([find_default_output(leading), *varying])][:_MAX_REPORT_OUTPUTS]:
        for kind in ("ale", "marginal"):
            yield "effects", {"output": output, "kind": kind}
        for pair in dict.fromkeys(_iter_report_pairs(source, output)):
            yield "surface", {"output": output, "pair": list(pair)}
        if source.has_uncertain_inputs:
            yield "uncertainty", {"output": output}
    if source.has_uncertain_inputs and len(varying) > 1:
        yield "fan", {}
    if source.include_rows and source.context.space.data is not None:
        yield "row_sample", {}
    if "shap" in results:
        yield "beeswarm", {}
    yield "trust", {}


def _iter_report_pairs(source: ViewSource, output: int) -> Iterator[tuple[str, str]]:
    """Yield the pairs of top-ranked inputs, and those with the largest second-order indices."""
    names, grouping = source.context.space.names, source.context.grouping
    is_ungrouped = grouping.sizes[grouping.labels] == 1
    columns = _select_columns(source, output)
    yield from itertools.combinations([names[j] for j in sorted(columns[:4])], 2)
    for result in source.results.values():
        columns = [j for j in _rank_columns(source, result, output) if is_ungrouped[j]]
        yield from itertools.combinations([names[j] for j in sorted(columns[:2])], 2)
        if "S2" in result:
            values = result["S2"].isel(output=output, missing_dims="ignore").to_numpy()
            indices = np.triu_indices(len(values), 1)
            top_pairs = np.transpose(indices)[np.argsort(-values[indices])[:_MAX_REPORT_PAIRS]]
            pairs = result["input"].to_numpy()[top_pairs].tolist()
            yield from filter(set(names).issuperset, map(tuple, pairs))


def _compute_marginal_curves(
    source: ViewSource, sample: effects.EffectSample, output: int, columns: Sequence[int]
) -> dict[int, effects.EffectCurve]:
    """Return the curves of ``columns``, net of independent top-ranked inputs' effects."""
    adjusted = [*dict.fromkeys([*columns, *_select_columns(source, output)])]
    return dict(zip(columns, effects.compute_effect_curves(sample, adjusted), strict=False))


def _load_stored_sample(source: ViewSource, output: int) -> effects.EffectSample | None:
    """Load sampled rows with one output, or return None if too few are stored."""
    if (sample := source.get_cached_value("effect_sample")) is None:
        sample = effects.load_stored_sample(source.context, source.results.values())
        source.cache_value("effect_sample", sample)
    sample = sample and sample.select_output(output)
    return sample if sample is not None and sample.block_count >= _MIN_ROWS else None


def _load_sample(
    source: ViewSource, output: int, confirmation_id: int
) -> effects.EffectSample | None:
    """Load sampled rows with one output, or return None if that needs unconfirmed model runs."""
    context = source.context
    if confirmation_id:
        context.evaluate(effects.create_fallback_design(context))
        source.cache_value("effect_sample", None)
    sample = _load_stored_sample(source, output)
    if sample is None and (confirmation_id or context.observed is not None):
        raise InputError(f"This needs at least {_MIN_ROWS} rows with an output.")
    return sample


def _load_output_sample(source: ViewSource, confirmation_id: int) -> OutputSample | None:
    context = select_result_outputs(source.context, source.results.values())
    if confirmation_id:
        context.evaluate(effects.create_fallback_design(context))
    if confirmation_id or (sample := source.get_cached_value("output_sample")) is None:
        source.cache_value("output_sample", sample := load_output_sample(context, source.results))
    return sample


def _estimate_sample_cost(source: ViewSource) -> dict[str, Any]:
    if source.model is None:
        raise MissingRunsError("The study's runs hold too few random rows to draw this from.")
    context = source.context
    if (keys := source.get_cached_value("effect_sample_keys")) is None:
        keys = context.compute_keys(effects.create_fallback_design(context))
        source.cache_value("effect_sample_keys", keys)
    return build_cost_response(source, len(context.evaluator.find_missing_rows(keys)))


def _select_columns(
    source: ViewSource, output: int, names: Sequence[str] | None = None
) -> list[int]:
    """Return the columns of ``names`` or, by default, the top-ranked columns."""
    space = source.context.space
    if names is not None:
        return [space.get_index(name) for name in names]
    result = next((source.results[key] for key in METHODS if key in source.results), None)
    columns = [] if result is None else _rank_columns(source, result, output)
    padding = range(min(len(space), _MAX_TOP_INPUTS))
    return list(dict.fromkeys([*columns, *padding]))[:_MAX_TOP_INPUTS]


def _rank_columns(source: ViewSource, result: xr.Dataset, output: int) -> list[int]:
    """Return the columns of the top-ranked inputs. A group contributes its first members."""
    order = rank_inputs(result, result.attrs["headline"], output)[:_MAX_TOP_INPUTS]
    if "first" in result.coords:
        return result["first"].to_numpy()[order].tolist()
    grouping = source.context.grouping
    group_indices = {name: g for g, name in enumerate(grouping.names)}
    columns: list[int] = []
    for name in result["input"].to_numpy()[order].tolist():
        if name in group_indices:
            columns += grouping.get_members(group_indices[name])[:_MAX_MEMBERS_PER_GROUP].tolist()
        else:
            columns.append(source.context.space.get_index(name))
    return columns
