"""An emulator's result: the indices with their intervals, the validation and the notes."""

import numpy as np

from ..._types import FloatArray
from ...results.intervals import NORMAL_QUANTILE, create_interval_variables
from ...results.notes import Note
from ...results.schema import SensitivityIndices, Variable
from ..context import AnalysisContext
from ..variance.constrained_roles import mark_restricted_groups
from .indices import IndexDraws, draw_indices
from .model import Emulator
from .region import fit_regions

#: Below the first leave-one-out score a note warns, and below the second there is no finding.
_GOOD_SCORE, MIN_SCORE = 0.8, 0.1
#: A larger share of the variance that no input explains gets a note.
_MAX_SILENT_NOISE_SHARE = 0.01
#: The error of the quadrature, which omits the far tails.
_MIN_MARGIN = 5e-5


def summarize_emulator(context: AnalysisContext, emulator: Emulator) -> SensitivityIndices:
    regions, working_share = fit_regions(context, emulator)
    span = np.ptp(emulator.y[emulator.is_usable], axis=0).clip(1e-300)
    draws = draw_indices(context, emulator, regions)
    intervals, variance = _summarize_draws(
        draws, emulator.outputs.loadings / span, len(context.grouping)
    )
    noise_share = 1 - variance / (variance + (emulator.noise_sd / span) ** 2)
    # In a deterministic model, what looks like noise is the effect of unknown inputs.
    unresolved = noise_share * (not context.evaluator.is_stochastic)
    unresolved[emulator.score < MIN_SCORE] = 1

    is_varied = np.bincount(context.grouping.labels, ~context.space.is_fixed)[:, None] > 0
    variables: dict[str, Variable] = {"loo_score": emulator.score}
    for name, (value, low, high) in intervals.items():
        bounds = np.array([value, low * (1 - unresolved), high + (1 - high).clip(0) * unresolved])
        bounds = bounds.clip(0, None if name == "ST_swap" else 1)
        bounds *= is_varied & is_varied[:, None] if name == "S2" else is_varied
        variables |= create_interval_variables(name, *(bounds + 0.0))  # Not -0.0.
    by_run = zip(
        ("observed", "predicted", "low", "high"), [emulator.y, *emulator.leave_one_out], strict=True
    )
    variables |= {f"loo_{name}": (("run",), values) for name, values in by_run}
    if context.evaluator.is_stochastic:
        variables["noise_share"] = noise_share
    if context.space.constraint is not None:
        is_restricted = mark_restricted_groups(context.sampler, context.grouping)
        variables["_lacks_bound"] = np.outer(is_restricted, np.ones(len(span)))

    notes = _create_notes(context, emulator, noise_share.max())
    if not regions:
        return SensitivityIndices(variables, notes=tuple(notes))
    note = Note("working_region", {"share": working_share})
    attrs: dict[str, float | str] = {"working_share": working_share}
    if not context.is_dependent:
        attrs["sampling_reason"] = note.text
    return SensitivityIndices(variables, attrs=attrs, notes=(*notes, note))


def _summarize_draws(
    draws: IndexDraws, loadings: FloatArray, group_count: int
) -> tuple[dict[str, FloatArray], FloatArray]:
    """Return each index stacked with its bounds, and the variance of each output."""
    products = (loadings[:, None] * loadings).reshape(-1, loadings.shape[1])
    covariances, summaries = draws.covariances.reshape(*draws.covariances.shape[:3], -1), []
    variances = (covariances[:, :, 0] @ products).clip(1e-300)
    for part in range(1, covariances.shape[2]):
        indices = (covariances[:, :, part] @ products / variances).clip(-1, 2)
        # The draws' errors add variance to every part, so their distance from the mean counts too.
        deviations = indices[:, 1:] - indices[:, 0].mean(axis=0)
        margin = NORMAL_QUANTILE * np.sqrt((deviations**2).mean(axis=(0, 1))) + _MIN_MARGIN
        value = indices[:, 1:].mean(axis=(0, 1))
        summaries.append([value, value - margin, value + margin])
    ends = group_count * (1 + np.arange(len(draws.names)))
    *by_group, sampled = np.split(np.swapaxes(summaries, 0, 1), ends, axis=1)
    intervals, variance = dict(zip(draws.names, by_group, strict=True)), variances[:, 0].mean(0)
    if draws.pair_variances is not None:
        # An input's interactions together bound each of them.
        bound = intervals["ST"][2] - intervals["S1"][1].clip(0)
        bound = np.minimum(bound, bound[:, None])
        value = np.einsum("kij,ko->ijo", draws.pair_variances, loadings**2) / variance
        pairs, (first, second) = np.array([np.minimum(value, bound), 0 * bound, bound]), draws.pairs
        pairs[:, first, second] = pairs[:, second, first] = sampled
        pairs[:, np.eye(group_count, dtype=bool)] = np.nan
        intervals["S2"] = pairs
    return intervals, variance


def _create_notes(context: AnalysisContext, emulator: Emulator, noise_share: float) -> list[Note]:
    score, count, total = emulator.score.min(), emulator.is_usable.sum(), len(emulator.y)
    code = "emulator_fit" if score >= _GOOD_SCORE else "emulator_poor_fit"
    outputs = "the output" if len(emulator.score) == 1 else "the worst output"
    values = {"count": count, "score": np.floor(score * 1000) / 1000, "outputs": outputs}
    notes = [Note(code if score >= MIN_SCORE else "emulator_no_fit", values)]
    if context.evaluator.is_stochastic:
        notes.append(Note("noise_removed", {"share": noise_share}))
    elif score >= MIN_SCORE and noise_share > _MAX_SILENT_NOISE_SHARE:
        notes.append(Note("emulator_unresolved", {"share": noise_share}))
    if count < total:
        notes.append(
            Note("failed_runs", {"count": total - count, "total": total, "predictors": ""})
        )
    return notes
