"""The method: its rounds of runs, and the emulator that is fitted to them."""

from collections import OrderedDict
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr
from xxhash import xxh3_64_intdigest

from ..._types import EncodedRows, FloatArray
from ...designs.design import MatrixDesign
from ...designs.run_list import RunList
from ...errors import LimitError, MissingRunsError, ModelError
from ...inputs.space import InputSpace
from ...results.notes import Note
from ...results.schema import SensitivityIndices
from ..context import AnalysisContext
from ..method import AdviceRule, Method, Plan, Runs
from ..variance import shares, sobol
from .design import (
    MAX_INPUTS,
    MAX_RUNS,
    MIN_RUNS,
    build_candidates,
    get_input_basis,
    get_round_ends,
    suggest_rows,
)
from .model import Emulator, fit_emulator
from .summary import summarize_emulator

_MAX_CACHED_EMULATORS = 3


def create_plan(context: AnalysisContext, n: int) -> Plan:
    """Start from at most ``n`` stored runs, and add rounds of rows until there are ``n``."""
    get_input_basis(context)
    if n > MAX_RUNS:
        raise LimitError(
            f"The emulator takes at most n={MAX_RUNS:,} runs. With {n:,}, run 'sobol'."
        )

    def extend_runs(runs: RunList) -> Plan | None:
        count = min(n, *(end for end in get_round_ends(context) if end > len(runs)), n) - len(runs)
        if not count or not len(rows := suggest_rows(context, runs, count)):
            return None
        runs = context.append_rows(runs, rows)
        return Plan(runs, partial(_estimate_indices, context, runs), lambda _: extend_runs(runs))

    stored = _select_stored_runs(context, n)
    plan = Plan(stored, partial(_estimate_indices, context, stored))
    if not isinstance(stored, RunList):
        return plan
    # The stored runs go first, so that the probes can find that the model has changed.
    return (
        replace(plan, refine=lambda _: extend_runs(stored))
        if len(stored)
        else extend_runs(stored) or plan
    )


def load_emulator(context: AnalysisContext, result: xr.Dataset) -> Emulator:
    """Return the emulator of ``result``, for the outputs of ``context``, without a model run."""
    context = replace(context.restrict_to_stored_runs(), drop_failed=True)
    runs = _select_stored_runs(context, int(result.attrs["n"]), result.attrs.get("stored_runs"))
    if len(runs) < min(MIN_RUNS, result.sizes["run"]):
        raise MissingRunsError("The runs of this emulator are not stored. Run 'emulator' again.")
    return _get_emulator(context, runs.matrix, context.evaluate_mean_response(runs)[:, 0])


def _select_stored_runs(
    context: AnalysisContext, n: int, stored_count: int | None = None
) -> MatrixDesign:
    """Return at most ``n`` of the first ``stored_count`` runs."""
    if context.observed is not None:
        return context.get_shared_sample(n)
    runs = context.get_stored_runs().select_rows(slice(stored_count))
    # A design is best continued as it was made, but the start of a sorted table is biased.
    if len(runs) <= n or runs.keys[n - 1] in context.compute_keys(
        MatrixDesign(build_candidates(context))
    ):
        return runs.select_rows(slice(n))
    return runs.select_rows(np.sort(np.argsort(runs.keys)[:n]))


def _create_emulator_cache(space: InputSpace) -> OrderedDict[int, Emulator]:
    return OrderedDict()


def _get_emulator(context: AnalysisContext, rows: EncodedRows, y: FloatArray) -> Emulator:
    if (count := np.isfinite(y).all(axis=1).sum()) < min(MIN_RUNS, len(y)):
        raise ModelError(
            f"Only {count:,} of {len(y):,} runs succeeded, and the emulator needs {MIN_RUNS}. "
            "Raise n, or narrow the inputs to where the model works."
        )
    cache = context.space.compute_once(_create_emulator_cache)
    key = xxh3_64_intdigest(rows.tobytes() + y.tobytes() + str(context.seed).encode())
    if (emulator := cache.get(key)) is None:
        arguments = get_input_basis(context), rows, y, context.seed, context.raise_if_cancelled
        emulator = cache[key] = fit_emulator(*arguments)
        if len(cache) > _MAX_CACHED_EMULATORS:
            cache.popitem(last=False)
    return emulator


def _estimate_indices(
    context: AnalysisContext, design: MatrixDesign, runs: Runs
) -> SensitivityIndices:
    # An adaptive method receives every run, and NaN for those that failed.
    emulator = _get_emulator(context, design.matrix, runs.y[:, 0])
    indices = summarize_emulator(context, emulator)
    if context.observed is not None or (count := len(context.get_stored_runs())) <= len(design):
        return indices
    note = Note("text", {"text": f"It uses {len(design):,} of {count:,} stored runs."})
    return replace(
        indices, attrs=indices.attrs | {"stored_runs": count}, notes=(*indices.notes, note)
    )


_LEAVE_ONE_OUT_DESCRIPTIONS = {
    "loo_score": "share of the variance that the emulator predicts in left-out runs",
    "loo_observed": "each run's output",
    "loo_predicted": "each run's output, predicted from the other runs",
}
_INDEPENDENT_METHOD = Method(
    key="emulator",
    title="Emulator",
    summary="Sobol indices from few runs, through a Gaussian process that chooses them.",
    create_plan=create_plan,
    count_runs=lambda n, groups: n,
    variable_descriptions={**sobol.METHOD.variable_descriptions, **_LEAVE_ONE_OUT_DESCRIPTIONS},
    primary_index="ST",
    n_unit="runs",
    get_default_n=lambda groups: min(max(12 * groups, 48), 400),
    get_min_n=lambda groups: MIN_RUNS,
    is_adaptive=True,
    build_candidates=build_candidates,
    suggest_rows=suggest_rows,
    advice_rule=AdviceRule(
        "It gives each input's share of the variance from few runs.",
        opt_in_reason="It pays off when the model is too slow for Sobol's thousands of runs.",
        max_inputs=MAX_INPUTS,
    ),
    references=(
        "Oakley and O'Hagan (2004), Probabilistic sensitivity analysis of complex models",
        "Durrande et al. (2013), ANOVA kernels and RKHS of zero mean functions for model-based "
        "sensitivity analysis",
    ),
)
assert isinstance(sobol.METHOD.dependence_support, Method)
_DEPENDENT_METHOD = replace(
    _INDEPENDENT_METHOD,
    variable_descriptions={
        **sobol.METHOD.dependence_support.variable_descriptions,
        **_LEAVE_ONE_OUT_DESCRIPTIONS,
    },
    primary_index="ST_swap",
    dependence_support=True,
    assign_roles=partial(shares.assign_roles, index="S1"),
)
METHOD = replace(
    _INDEPENDENT_METHOD,
    dependence_support=_DEPENDENT_METHOD,
    constrained_variant=replace(_DEPENDENT_METHOD, primary_index="ST"),
)
