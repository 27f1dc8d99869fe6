"""Check the ranking's stability over seeds (Warnecke et al., 2019) and agreement across methods."""

import numpy as np
import xarray as xr

from .._types import FloatArray
from ..methods.analysis import analyze_request
from ..methods.registry import METHODS
from ..results.headline import credits_proxies
from .context import TrustContext, compute_importance
from .trust import CheckResult, CheckSkipped, grade_metric

_EXTRA_SEED_COUNT = 3
_TOP_INPUT_COUNT = 10
_MAX_PLOTTED_INPUTS = 12
#: Inputs whose relative importances differ by less than this are tied.
_TIE_TOLERANCE = 0.05
#: A pair that is tied in one ranking still counts if it differs by this much in the other.
_DISCORDANCE_THRESHOLD = 0.25


def compute_concordance(first: FloatArray, second: FloatArray) -> float:
    """Return the fraction of concordant pairs among the top inputs, excluding near ties."""
    top = np.unique(np.argsort([-first, -second], kind="stable")[:, :_TOP_INPUT_COUNT])
    a, b = first[top, None] - first[top], second[top, None] - second[top]
    smaller, larger = np.sort(np.abs([a, b]), axis=0)
    is_untied = (smaller > _TIE_TOLERANCE) | (larger > _DISCORDANCE_THRESHOLD)
    return float(((1 + np.sign(a * b)) / 2)[is_untied].mean()) if is_untied.any() else 1.0


def check_stability(study: TrustContext, budget: int) -> CheckResult:
    """Rerun the primary method with other seeds."""
    context, primary = study.context, study.primary_result
    key, original_n = primary.attrs["method"], int(primary.attrs["n"])
    if key == "emulator":
        raise CheckSkipped("Another seed would fit the emulator to the same runs.")
    reads_data = context.observed is not None and METHODS[key].is_given_data
    if not reads_data:
        study.require_model()
    # The full data gives the same result for every seed, but half-samples vary as new data would.
    n = min(original_n, len(context.observed or ()) // 2) if reads_data else original_n
    # A much smaller n would overstate the noise in the original ranking.
    n = study.select_sample_size(key, [n, n // 2, n // 4], budget, _EXTRA_SEED_COUNT)
    seeds = [context.seed + offset for offset in range(_EXTRA_SEED_COUNT + 1)]
    reruns = [analyze_request(study.create_request(key, n, seed)) for seed in seeds[1:]]
    importance = np.array([compute_importance(result) for result in (primary, *reruns)])
    score = float(np.mean([compute_concordance(importance[0], row) for row in importance[1:]]))
    level = grade_metric(score, 0.9, 0.75)

    size = "" if n == original_n else f" at n={n:,} rather than {original_n:,}"
    message = (
        f"With {_EXTRA_SEED_COUNT} other seeds{size}, {METHODS[key].title} keeps {score:.0%} of "
        f"the pairs of leading inputs in the same order. {_describe_top_input(study, importance)}"
    )
    if level != "good":
        message += " More rows would stabilize it." if reads_data else " Raise n to stabilize it."
    data = _build_dataset(study, importance, "seed", seeds).assign_attrs(method=key)
    return CheckResult(level, message, score, data)


def check_agreement(study: TrustContext, budget: int) -> CheckResult:
    """Compare the primary result with those that ask its question, or else run a cheap method."""
    primary_key, results = study.primary_result.attrs["method"], dict(study.results)
    if study.context.observed is None and not credits_proxies(study.primary_result.attrs):
        results = {key: x for key, x in results.items() if not credits_proxies(x.attrs)}
    if len(results) < 2:
        if study.context.observed is None:
            study.require_model()
        keys = ("morris", "forest") if study.context.observed is None else ("forest", "hdmr")
        key = next(key for key in keys if key != primary_key)
        default_n = study.create_request(key, None).n
        sizes = [default_n, *(n for n in (512, 128, 64, 32, 16) if n < default_n)]
        n = study.select_sample_size(key, sizes, budget, repeats=1)
        results[key] = analyze_request(study.create_request(key, n))
    importance = np.array([compute_importance(result) for result in results.values()])
    scores = np.array([compute_concordance(importance[0], row) for row in importance])
    score, titles = float(scores[1:].mean()), [METHODS[key].title for key in results]
    others = titles[1] if len(titles) == 2 else f"the {len(titles) - 1} other methods"
    message = (
        f"{titles[0]} and {others} put {score:.0%} of the pairs of leading inputs in the same "
        f"order. {_describe_top_input(study, importance)}"
    )
    if len(titles) > 2 and scores.min() < 0.85:
        message += f" {titles[scores.argmin()]} differs most, at {scores.min():.0%}."
    data = _build_dataset(study, importance, "method", list(results))
    data["agreement"] = "method", scores
    return CheckResult(grade_metric(score, 0.85, 0.65), message, score, data)


def _describe_top_input(study: TrustContext, importance: FloatArray) -> str:
    names, top_inputs = study.context.grouping.names, importance.argmax(axis=1)
    top = top_inputs[0]
    counts = np.bincount(top_inputs[importance[:, top] < 1 - _TIE_TOLERANCE])
    if counts.any():
        other = names[counts.argmax()]
        return f"In {counts.max()} of {len(importance)}, {other} comes before {names[top]}."
    tie = ", or tied for first," if (top_inputs != top).any() else ""
    return f"{names[top]} is first{tie} in all."


def _build_dataset(study: TrustContext, values: FloatArray, dim: str, labels: list) -> xr.Dataset:
    ranks = np.argsort(-values, axis=1, kind="stable").argsort(axis=1) + 1
    top, dims = np.argsort(ranks[0])[:_MAX_PLOTTED_INPUTS], (dim, "input")
    coords = {dim: labels, "input": np.array(study.context.grouping.names)[top]}
    return xr.Dataset({"importance": (dims, values[:, top]), "rank": (dims, ranks[:, top])}, coords)
