"""Elementary effects (Morris, 1991), with ``mu_star`` from Campolongo et al. (2007).

An elementary effect is the output's change over one step, divided by the step's fraction of the
input's range. ``mu`` and ``sigma`` are the effects' mean and standard deviation, and ``mu_star``
is the mean of their absolute values. Rows of dependent inputs follow their joint distribution.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._types import FloatArray, IndexArray
from ...designs.morris_dependent import (
    build_dependent_trajectories,
    build_radial_design,
    merge_constrained_groups,
)
from ...designs.morris_optimized import select_optimal_trajectories, validate_candidate_count
from ...designs.pick_freeze import HybridDesign, PickFreezeDesign, TrajectoryDesign
from ...designs.trajectories import MorrisDesign, build_morris_design, compute_signed_steps
from ...errors import InputError, validate_integer
from ...inputs.sampler import Sampler
from ...inputs.space import InputSpace
from ...results.intervals import (
    compute_sqrt_interval,
    create_interval_variables,
    create_t_interval_variables,
    get_t_quantile,
)
from ...results.notes import Note
from ...results.schema import SensitivityIndices
from ..context import AnalysisContext
from ..method import AdviceRule, Method, Plan, Runs
from ..variance.shares import create_constraint_notes

#: Above this fraction of zeros, the design is radial: each step starts from the same row.
_SPARSITY_THRESHOLD = 0.9
_MAX_RADIAL_GROUPS = 128
_MIN_TOTAL_STEP_LENGTH = 5


def create_plan(
    context: AnalysisContext, n: int, *, levels: int | None = None, candidates: int | None = None
) -> Plan:
    """Plan trajectories with random steps or, given ``levels``, on the classical grid.

    Given ``candidates``, select the ``n`` most widely spread of that many trajectories.
    """
    if levels is not None and validate_integer("levels", levels, 2) % 2:
        raise InputError(f"levels must be even, so that all are equally likely, not {levels}.")
    space, grouping = context.space, context.grouping
    count = n if candidates is None else validate_integer("candidates", candidates, n)
    validate_candidate_count(count, n, len(grouping), len(space))
    steps = build_morris_design(space, grouping, count, context.seed, levels)
    steps = select_optimal_trajectories(space, steps, n)
    design: HybridDesign = steps
    if levels is None and candidates is None and _is_sparse(space):
        # A trajectory would end in a dense row, which is unrealistic and takes much memory.
        design = PickFreezeDesign(steps.base, steps.other, grouping, has_other_row=False)
    return Plan(design, partial(estimate_indices, design, steps))


def _is_sparse(space: InputSpace) -> bool:
    if space.data is None:
        return False
    zero = np.zeros((1, len(space)))
    return bool((space.cdf(zero) - space.cdf(zero, strict=True)).mean() > _SPARSITY_THRESHOLD)


def estimate_indices(design: HybridDesign, steps: MorrisDesign, runs: Runs) -> SensitivityIndices:
    blocks, scale = runs.block_indices, runs.output_range
    effects = design.compute_output_deltas(runs.y, blocks) / scale / steps.length[blocks, :, None]
    statistics = _summarize_effects(effects, steps.direction[blocks, :, None])
    return SensitivityIndices({name: values * scale for name, values in statistics.items()})


def _summarize_effects(effects: FloatArray, direction: FloatArray) -> dict[str, Any]:
    """Return ``mu_star`` of all effects, and ``mu`` and ``sigma`` of those with a direction."""
    n, magnitudes = len(effects), np.abs(effects)
    mu_star = magnitudes.mean(axis=0)
    # Equal effects still differ by rounding, which the interval must cover.
    rounding = 1e-12 * mu_star
    # Student's interval undercovers with a few skewed or discrete effects.
    quantile = get_t_quantile(n) * (1 + np.clip((32 - n) / 100, 0, 0.2))
    margin = quantile * (magnitudes.std(axis=0, ddof=1) / np.sqrt(n) + rounding)
    mu_star_interval = compute_sqrt_interval(mu_star, margin)

    is_directed = ~np.isnan(direction)
    count = np.where(is_directed.sum(axis=0) > 1, is_directed.sum(axis=0), np.nan)
    signed = effects * np.nan_to_num(direction)
    mu = signed.sum(axis=0) / count
    squares = ((signed - mu) * is_directed) ** 2
    variance = squares.sum(axis=0) / (count - 1)
    sigma = np.sqrt(variance) * (variance > rounding**2)
    kurtosis = (squares**2).sum(axis=0) / count / np.maximum(variance**2, np.finfo(float).tiny)
    # The error of log(sigma) follows from the kurtosis. A sample that lacks the rare large
    # effects understates both, so the upper bound assumes a larger kurtosis.
    below, above = (
        np.exp(get_t_quantile(count) * np.sqrt((kurtosis.clip(3) * factor - 1) / (count - 1)) / 2)
        for factor in (1, 1 + 4 / np.sqrt(count))
    )
    return (
        create_t_interval_variables("mu", mu, sigma / np.sqrt(count) + rounding, count)
        | create_interval_variables("mu_star", mu_star, *mu_star_interval)
        | create_interval_variables("sigma", sigma, sigma / below, sigma * above)
    )


def _create_dependent_plan(
    context: AnalysisContext, n: int, *, levels: int | None = None, candidates: int | None = None
) -> Plan:
    """Plan conditional steps or, with very many inputs, trajectories between rows of the data."""
    is_constrained = context.space.constraint is not None
    if levels is not None or candidates is not None:
        if is_constrained:
            raise InputError("levels and candidates step on a grid, which breaks the constraint.")
        context = replace(context, sampler=Sampler(context.space))
        plan = create_plan(context, n, levels=levels, candidates=candidates)
        note = Note("dependence_ignored", {"method": "Morris with levels or candidates"})
        attrs = {"sampling": Sampler.name, "sampling_reason": note.text}
        add_note = partial(replace, attrs=attrs, notes=(note,))
        return Plan(plan.design, lambda runs: add_note(plan.estimate(runs)))
    grouping, merged_labels = merge_constrained_groups(context.sampler, context.grouping)
    is_radial = not context.sampler.is_resampling and len(grouping) <= _MAX_RADIAL_GROUPS
    build_design = (
        build_radial_design if is_radial or is_constrained else build_dependent_trajectories
    )
    design = build_design(context.sampler, grouping, n, context.seed)
    return Plan(design, partial(_estimate_dependent_indices, context, design, merged_labels))


def _estimate_dependent_indices(
    context: AnalysisContext,
    design: PickFreezeDesign | TrajectoryDesign,
    merged_labels: IndexArray,
    runs: Runs,
) -> SensitivityIndices:
    """Summarize the effects, per full range, over the steps in which each group moved.

    ``merged_labels`` maps the study's groups to the design's, which merges constrained groups.
    """
    space, grouping, blocks = context.space, design.grouping, runs.block_indices
    deltas = design.compute_output_deltas(runs.y / runs.output_range, blocks)
    steps = compute_signed_steps(space, design.base[blocks], design.other[blocks])
    # A group's step length is the mean over its inputs that moved.
    moved_counts = grouping.sum_by_group((steps != 0).astype(int))
    length = grouping.sum_by_group(np.nan_to_num(np.abs(steps), nan=1)) / moved_counts.clip(1)
    effects = deltas / np.where(moved_counts, length, np.inf)[..., None]

    is_fixed = grouping.sum_by_group((~space.is_fixed).astype(int)) == 0
    weights = np.where((moved_counts > 0) | is_fixed, 1.0, np.nan)
    first_steps = steps[:, grouping.order[grouping.starts]]
    is_undirected = (grouping.sizes > 1) | np.isnan(first_steps)
    direction = np.where(is_undirected, np.nan, np.copysign(weights, first_steps))
    statistics = _summarize_effects(effects, direction[..., None])
    if np.isnan(weights).any():
        absolute = _summarize_effects(np.abs(effects), weights[..., None])
        # A single step gives an estimate, but no interval.
        mean = np.abs(effects).sum(axis=0) / np.nansum(weights, axis=0).clip(1)[:, None]
        low = np.maximum(np.nan_to_num(absolute["mu_low"]), 0)
        high = np.nan_to_num(absolute["mu_high"], nan=np.inf)
        statistics |= create_interval_variables("mu_star", mean, low, high)
    if isinstance(design, PickFreezeDesign):
        # Short steps can all miss a jump, until together they span the range a few times.
        total_length = np.where(is_fixed, np.inf, length.sum(axis=0).clip(1e-9))[:, None]
        may_miss = ((deltas != 0).mean(axis=0) < 0.1) & (total_length < _MIN_TOTAL_STEP_LENGTH)
        high = statistics["mu_star_high"]
        statistics["mu_star_high"] = np.where(may_miss, np.maximum(high, 3 / total_length), high)
    variables = {name: x[merged_labels] * runs.output_range for name, x in statistics.items()}
    # Any one of several merged groups may have no effect of its own.
    variables["mu_star_low"][np.bincount(merged_labels)[merged_labels] > 1] = 0
    notes = create_constraint_notes(context, "constraint_shared_effect")
    return SensitivityIndices(variables, notes=notes)


_INDEPENDENT_METHOD = Method(
    key="morris",
    title="Morris",
    summary="How far the output moves when one input takes a large step. Cheap with many inputs.",
    create_plan=create_plan,
    count_runs=lambda n, groups, **_: n * (groups + 1),
    variable_descriptions={
        "mu_star": "size of effect",
        "mu": "signed effect",
        "sigma": "unevenness of effect",
    },
    primary_index="mu_star",
    n_unit="trajectories",
    get_default_n=lambda groups: 128 if groups <= 64 else 32 if groups <= 1024 else 10,
    # Variance is quadratic in the effect, so this is 1% of the largest input's.
    get_negligible_threshold=lambda values: 0.1 * np.fmax.reduce(values, axis=0),
    advice_rule=AdviceRule(
        "It ranks inputs reliably from few runs, however many there are.", min_n=4
    ),
    references=(
        "Morris (1991), Factorial sampling plans for preliminary computational experiments",
        "Campolongo, Cariboni and Saltelli (2007), An effective screening design",
    ),
)
_DEPENDENT_METHOD = replace(
    _INDEPENDENT_METHOD, create_plan=_create_dependent_plan, dependence_support=True
)
METHOD = replace(_INDEPENDENT_METHOD, dependence_support=_DEPENDENT_METHOD)
