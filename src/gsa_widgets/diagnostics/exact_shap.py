"""Compare sampled SHAP values with Shapley's (1953) formula over all coalitions S.

phi_i = sum over S without i of (v(S + {i}) - v(S)) / (d * C(d - 1, |S|))
"""

import numpy as np
import xarray as xr
from scipy.special import comb

from .._types import EncodedRows, FloatArray
from ..designs.coalitions import CoalitionDesign
from ..methods.analysis import analyze_request
from ..methods.context import AnalysisContext
from ..methods.local.shap import select_explained_rows
from .context import TrustContext, create_budget_error
from .trust import CheckResult, CheckSkipped, grade_metric

MAX_INPUTS = 12
_MIN_ROWS, _MAX_ROWS = 3, 12
_MIN_BACKGROUND_ROWS = 16
_MAX_RUNS = 150_000


def check_shap_accuracy(study: TrustContext, budget: int) -> CheckResult:
    """Compare a few rows, on the largest shared background that fits ``budget``."""
    context, d = study.context, len(study.context.grouping)
    if d > MAX_INPUTS:
        raise CheckSkipped(
            f"Exact values enumerate all subsets, so they are limited to {MAX_INPUTS} inputs; "
            f"there are {d:,}. Group them to include this check."
        )
    study.require_model()
    existing = study.results.get("shap")
    n = len(select_explained_rows(context, existing.attrs["n"] if existing else 128)[0])

    def count_runs(n: int, row_count: int) -> int:
        return row_count * n * 2**d + (0 if existing else study.create_request("shap", n).run_count)

    min_n = min(n, _MIN_BACKGROUND_ROWS)
    if (min_cost := count_runs(min_n, _MIN_ROWS)) > budget:
        raise create_budget_error(min_cost, budget)
    budget = min(budget, max(_MAX_RUNS, min_cost))
    while n > min_n and count_runs(n, 2 * _MIN_ROWS) > budget:
        n = max(min_n, n // 2)
    row_count = min(_MAX_ROWS, n, (budget - count_runs(n, 0)) // (n * 2**d))

    result = analyze_request(study.create_request("shap", n))
    background, indices = select_explained_rows(context, n)
    # Later rows have fewer partners, so select evenly spaced rows.
    rows = np.linspace(0, n - 1, row_count).round().astype(int)
    sampled = result["shap_values"].sel(row=indices[rows]).values.reshape(row_count, d, -1)
    exact = compute_exact_shap(context, background[rows], background)
    scale = np.abs(np.nan_to_num(exact)).max(axis=(0, 1))
    outputs = np.flatnonzero(np.isfinite(sampled + exact).all(axis=(0, 1)) & (scale > 0))
    if not len(outputs):
        raise CheckSkipped("Exact values need every run to succeed, and the output to vary.")
    sampled, exact, scale = sampled[..., outputs], exact[..., outputs], scale[outputs]
    error = float(np.linalg.norm((sampled - exact) / scale) / np.linalg.norm(exact / scale))
    level = grade_metric(error, 0.2, 0.4)
    message = (
        f"On {row_count} rows, against a background of {n:,}, the sampled SHAP values differ from "
        f"the exact ones by {error:.0%}."
    )
    if level != "good":
        message += " For single rows, use explain(row), or raise the option partners."
    dims = "row", "input"
    data = xr.Dataset(
        {"sampled": (dims, sampled[..., 0]), "exact": (dims, exact[..., 0])},
        {"row": indices[rows], "input": list(context.grouping.names)},
        {"output": str(np.atleast_1d(result["output"])[outputs[0]])},
    )
    return CheckResult(level, message, error, data)


def compute_exact_shap(
    context: AnalysisContext, rows: EncodedRows, background: EncodedRows
) -> FloatArray:
    """Return the exact values, with shape ``(rows, groups, outputs)``."""
    grouping, d, n = context.grouping, len(context.grouping), len(background)
    is_member = (np.arange(2**d)[:, None] >> np.arange(d)) & 1 == 1
    other_counts = is_member.sum(axis=1, keepdims=True) - is_member
    weights = np.where(is_member, 1, -1) / (d * comb(d - 1, other_counts))
    masks = np.broadcast_to(is_member, (n, *is_member.shape))
    designs = (CoalitionDesign(background, np.tile(x, (n, 1)), grouping, masks) for x in rows)
    payoffs = (context.evaluate_mean_response(design).mean(axis=0) for design in designs)
    return np.array([weights.T @ (payoff - payoff[0]) for payoff in payoffs])
