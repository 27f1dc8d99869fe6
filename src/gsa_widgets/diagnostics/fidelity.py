"""Check the R² of a surrogate on held-out rows, or of an emulator on each left-out run."""

import numpy as np
import xarray as xr

from .context import TrustContext
from .trust import CheckResult, CheckSkipped, grade_metric

_MAX_PLOTTED_PREDICTIONS = 1000


def check_surrogate_fidelity(study: TrustContext, budget: int) -> CheckResult:
    context = study.context
    if context.surrogate is None and "emulator" in study.results:
        return check_leave_one_out(study.results["emulator"])
    if context.surrogate is None:
        raise CheckSkipped("The results come from the model's own runs, so there is no surrogate.")
    fidelity = context.surrogate.get_fidelity(context.output, context.raise_if_cancelled)
    scores, r2 = np.nan_to_num(fidelity.scores, nan=np.inf), fidelity.mean_score
    worst = int(scores.argmin())
    level = grade_metric(r2, 0.8, 0.5) if fidelity.beats_baseline.any() else "bad"
    message = f"The surrogate ({fidelity.name}) explains {max(r2, 0):.0%} of y's held-out variance"
    if len(scores) > 1:
        label = str(fidelity.labels[worst])
        label = context.surrogate.observed.rare_class_aliases.get(label, label)
        message += f", and least of {label}, at {max(scores[worst], 0):.0%}"
    if not fidelity.beats_baseline.any():
        message += ". That is no better than the mean, so it gives no indices."
    else:
        message += "." if level == "good" else ". Its indices do not describe the remainder."
    observed, predicted = fidelity.observed[:, worst], fidelity.predicted[:, worst]
    rows = np.flatnonzero(np.isfinite(observed + predicted))[:_MAX_PLOTTED_PREDICTIONS]
    is_class = context.surrogate.observed.schema.kind == "classes" and not callable(context.output)
    attrs = {"output": str(fidelity.labels[worst]), "kind": "probability" if is_class else "value"}
    variables = {"observed": ("row", observed[rows]), "predicted": ("row", predicted[rows])}
    return CheckResult(level, message, r2, xr.Dataset(variables, attrs=attrs))


def check_leave_one_out(result: xr.Dataset) -> CheckResult:
    """Grade an emulator's result by the output that it predicts worst."""
    message, scores = "", np.nan_to_num(result["loo_score"].to_numpy().ravel(), nan=np.inf)
    if "output" in result.dims:
        result = result.isel(output=int(scores.argmin()))
        message = f"Of its {len(scores):,} outputs it predicts {result['output'].item()} worst. "
    names = "observed", "predicted", "low", "high"
    values = np.array([result[f"loo_{name}"] for name in names])
    observed, _, low, high = values = values[:, np.isfinite(values[:2]).all(axis=0)]
    score, inside_count = float(scores.min()), int(((low <= observed) & (observed <= high)).sum())
    level = grade_metric(score, 0.9, 0.7)
    # Rounding down keeps an imperfect fit from reading as 100%.
    message += (
        f"Predicting each run from the others, the emulator explains "
        f"{np.floor(max(score, 0) * 1000) / 1000:.1%} of the variance, and {inside_count:,} of "
        f"{len(observed):,} runs lie in their 95% intervals."
    )
    if level != "good":
        message += " The intervals of the indices allow for this, and more runs would narrow them."
    attrs = {"output": str(result["output"].item()), "kind": "leave_one_out"}
    plotted = values[:, :_MAX_PLOTTED_PREDICTIONS]
    variables = {name: ("row", x) for name, x in zip(names, plotted, strict=True)}
    return CheckResult(level, message, score, xr.Dataset(variables, attrs=attrs))
