"""Explain one prediction with SHAP values (Lundberg and Lee, 2017) and LIME.

An input's SHAP value is the mean change in y when it switches from a background row's value to the
explained row's, over random input orders, each paired with its reverse (Mitchell et al., 2022).
"""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ..._types import EncodedRows, FloatArray, IndexArray
from ..._version import __version__
from ...designs.design import Design, MatrixDesign
from ...designs.pick_freeze import TrajectoryDesign, compute_deltas_by_group
from ...designs.sequence import generate_sobol_points
from ...designs.shap_permutations import generate_antithetic_orders
from ...errors import InputError, LimitError, ModelError, validate_integer
from ...inputs.read import read_row
from ...results.intervals import create_interval_variables, create_t_interval_variables
from ...results.notes import Note, encode_notes
from ..analysis import create_surrogate_notes
from ..context import AnalysisContext
from ..surrogate_error import REFIT_SAMPLE_SIZE, compute_surrogate_margin
from ..tied_groups import create_tied_group_notes
from .lime import MAX_COLUMNS, fit_lime
from .shap import select_explained_rows

_DEFAULT_RUNS = 16_384
_MAX_CELLS = 50_000_000
_MIN_FIDELITY = 0.7
_LONG_NAMES = {
    "shap": "effect on this row's output",
    "lime": "effect according to the local linear fit",
    "slope": "the local fit's slope; for a category, the effect of having this row's level",
    "fidelity": "the local fit's R² on fresh neighbours",
    "prediction": "this row's output",
    "base_value": "the mean output",
}


def explain_row(
    context: AnalysisContext, row: Any, n: int | None = None, locality: float = 0.05
) -> xr.Dataset:
    """Implement `Study.explain`, which documents the parameters."""
    space, grouping = context.space, context.grouping
    x, default_n = read_row(space, row), max(4, min(1024, _DEFAULT_RUNS // len(grouping)))
    n = default_n if n is None else validate_integer("n", n, 2)
    if not isinstance(locality, int | float) or not 0.001 <= locality <= 1:
        raise InputError(f"locality must be a fraction from 0.001 to 1, not {locality!r}.")
    with context.evaluator.open_session():
        design = MatrixDesign(x)
        # With data alone, drop_failed is about the rows that lack y.
        drop_failed = context.drop_failed and context.surrogate is not None
        prediction, labels = replace(context, drop_failed=drop_failed).evaluate(design)
        labels = labels[: len(labels) // context.count_replicates(design)]
        variables = _estimate_row_shap(context, x, n) | fit_lime(context, x, 2 * n, locality)
        if context.surrogate is not None:
            _add_surrogate_error(context, variables, x, min(n, REFIT_SAMPLE_SIZE), locality)
    variables["prediction"] = prediction.reshape(-1, len(labels)).mean(axis=0)

    attrs = {
        "method": "explain",
        "headline": "shap",
        "n": n,
        "seed": context.seed,
        "sampling": context.sampler.name,
        "sampling_reason": context.sampler.reason,
        "locality": locality,
        "model_runs": context.model_runs,
        "output_kind": context.get_output_kind(design),
        "version": __version__,
    }
    notes = create_tied_group_notes(grouping)
    if len(space) > MAX_COLUMNS:
        notes.append(Note("lime_too_many_columns", {"max_count": MAX_COLUMNS}))
    elif (min_fidelity := variables["fidelity"].min()) < _MIN_FIDELITY:
        notes.append(Note("lime_low_fidelity", {"share": max(min_fidelity, 0)}))
    if context.surrogate is not None:
        fidelity = context.surrogate.get_fidelity(context.output)
        attrs |= fidelity.attrs
        notes += create_surrogate_notes(fidelity)
        variables = {k: np.where(fidelity.beats_baseline, v, np.nan) for k, v in variables.items()}
    cells = space.to_frame(x).astype(object).iloc[0].tolist()
    values = [
        _format_value(cells[grouping.get_members(g)[0]]) if size == 1 else f"{size} inputs"
        for g, size in enumerate(grouping.sizes)
    ]
    data = {
        name: (("input", "output")[-v.ndim :], v, {"long_name": _LONG_NAMES.get(name, name)})
        for name, v in variables.items()
    }
    coords = {"input": list(grouping.names), "value": ("input", values), "output": list(labels)}
    result = xr.Dataset(data, coords, attrs | encode_notes(notes))
    return result if len(labels) > 1 else result.squeeze("output")


def _add_surrogate_error(
    context: AnalysisContext, variables: dict[str, Any], x: EncodedRows, n: int, locality: float
) -> None:
    def compute_effects(refit: AnalysisContext) -> FloatArray:
        shap, lime = _estimate_row_shap(refit, x, n), fit_lime(refit, x, 2 * n, locality)
        return np.array([shap["shap"], lime["lime"]])

    margins = compute_surrogate_margin(context, compute_effects)
    for name, margin in zip(("shap", "lime"), margins, strict=True):
        value = variables[name]
        margin = np.hypot(variables[f"{name}_high"] - value, margin)
        variables |= create_interval_variables(name, value, value - margin, value + margin)


def _estimate_row_shap(context: AnalysisContext, x: EncodedRows, n: int) -> dict[str, Any]:
    grouping, sampler, seed = context.grouping, context.sampler, context.seed
    d = len(grouping)
    if 2 * n * len(context.space) * (d + 1 if context.is_dependent else 1) > _MAX_CELLS:
        raise LimitError(
            f"Explaining a row with n={n:,} on {d:,} inputs exceeds the memory limit. "
            "Lower n, group the inputs, or use sampling='independent'."
        )
    steps: IndexArray
    if context.is_dependent:
        steps = generate_antithetic_orders(grouping, n, seed, "explain").argsort(axis=1)
        u = generate_sobol_points(n, sampler.dimension_count, seed, "explain").repeat(2, axis=0)
        rows = sampler.draw_chain(x, steps[:, grouping.labels], u, np.arange(d + 1))
        design: Design = MatrixDesign(rows.reshape(-1, x.shape[1]), d + 1)
    else:
        background = select_explained_rows(context, n)[0]
        # Whole copies of a small data set keep the rows equally weighted.
        background = np.tile(background, (n // len(background), 1)).repeat(2, axis=0)
        orders = generate_antithetic_orders(grouping, len(background) // 2, seed, "explain")
        design = TrajectoryDesign(background, x.repeat(len(background), axis=0), grouping, orders)
        steps = design.step_by_group
    y = context.evaluate_mean_response(design)
    deltas = compute_deltas_by_group(y, steps).reshape(-1, 2, d, y.shape[2]).mean(axis=1)
    is_finite = np.isfinite(deltas).all(axis=(1, 2))
    if len(deltas := deltas[is_finite]) < 2:
        raise ModelError("Too many runs failed to estimate SHAP values. Fix the model, or raise n.")
    scale = np.abs(deltas).max(axis=(0, 1)) + np.finfo(float).tiny
    error = (deltas / scale).std(axis=0, ddof=1) / np.sqrt(len(deltas)) * scale
    variables = create_t_interval_variables("shap", deltas.mean(axis=0), error, len(deltas))
    return variables | {"base_value": y[is_finite.repeat(2), 0].mean(axis=0)}


def _format_value(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)
