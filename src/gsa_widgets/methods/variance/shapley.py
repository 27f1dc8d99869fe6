"""Shapley effects (Owen, 2014; Song, Nelson and Staum, 2016), with or without dependence.

A group's effect is the reduction of ``E Var[Y | X_S] / Var Y`` when it joins ``S``, averaged over
the orders of the groups. The reductions along one order telescope, so the effects sum to exactly 1.
"""

from dataclasses import replace
from functools import partial
from math import ceil, comb

import numpy as np

from ..._types import FloatArray, IndexArray
from ...designs.base_rows import generate_base_points
from ...designs.conditional import (
    ConditionalChainDesign,
    ConditionalDesign,
    ConditionalSubsetDesign,
    find_cross_group_constraints,
)
from ...designs.pick_freeze import TrajectoryDesign, compute_deltas_by_group
from ...designs.sequence import generate_random_points, generate_sobol_points
from ...results.intervals import create_interval_variables
from ...results.schema import Variable
from ..context import AnalysisContext
from ..method import AdviceRule, Method, Plan, Runs
from ..threads import estimate_in_output_chunks
from . import shares
from .constrained_roles import add_constrained_roles
from .region import Pairs, WorkingRegion, create_share_plan

#: Up to this count, enumerating the subsets is more accurate per run than sampling orders.
_MAX_ENUMERATED_GROUPS = 4
#: Roles need only approximate totals, so each group is probed in few base samples.
_MAX_PROBES, _MIN_PROBES, _GROUPS_PER_PROBE = 256, 16, 8
_ShapleyDesign = TrajectoryDesign | ConditionalDesign


def create_plan(context: AnalysisContext, n: int, *, roles: bool = True) -> Plan:
    """Plan every subset of a few groups, or trajectories through the groups in random order.

    With dependent inputs, ``roles`` adds a few rows in which one input is swapped for another
    row's, to detect proxies. Without it, the model sees realistic rows only.
    """
    design = _build_design(context, n, roles)
    notes = shares.create_approximation_notes(context)
    estimate = partial(estimate_in_output_chunks, context, partial(_estimate_indices, design))
    ends = (0, 1) if isinstance(design, ConditionalDesign) else (0, -1)
    in_region = partial(_estimate_in_region, design)
    plan = create_share_plan(context, design, ends, estimate, in_region, notes)
    if isinstance(design, ConditionalDesign) and roles and context.space.constraint is not None:
        return add_constrained_roles(plan, design, "_ST")
    return plan


def _build_design(context: AnalysisContext, n: int, roles: bool) -> _ShapleyDesign:
    sampler, grouping, group_count = context.sampler, context.grouping, len(context.grouping)
    points = generate_base_points(n, sampler.dimension_count, context.seed)
    if group_count > _MAX_ENUMERATED_GROUPS and not context.is_dependent:
        a, b = map(sampler.draw_rows, points)
        return TrajectoryDesign(b, a, grouping, _sample_permutations(context, n))
    has_probes = roles and context.is_dependent
    probes = _assign_probes(group_count, n, context.seed) if has_probes else np.empty((n, 0), int)
    is_swappable = np.ones(group_count, bool)
    for constrained_groups in find_cross_group_constraints(sampler, grouping):
        is_swappable[constrained_groups] = False
    # Only a swap shows which of two duplicates the model uses. Other constraints always hold.
    is_swappable |= grouping.sum_by_group(sampler.is_duplicate_column.astype(int)) == grouping.sizes
    is_swappable &= context.space.constraint is None
    arguments = sampler, grouping, *points, probes, is_swappable
    if group_count > _MAX_ENUMERATED_GROUPS:
        return ConditionalChainDesign(*arguments, _sample_permutations(context, n))
    subsets = np.arange(1, 2**group_count - 1)[:, None] >> np.arange(group_count) & 1 > 0
    return ConditionalSubsetDesign(*arguments, subsets)


def _estimate_indices(design: _ShapleyDesign, runs: Runs) -> dict[str, Variable]:
    y, totals = shares.standardize_outputs(runs), {}
    if isinstance(design, ConditionalDesign):
        totals = _approximate_total_indices(design, runs.block_indices, y)
        y = y[:, [*range(1, 2 + design.conditional_row_count), 0]]
    attribute_change = partial(_attribute_change, design, runs.block_indices)
    terms, squares = shares.compute_jansen_terms(y, y[:, -1:]), y * y
    controls = attribute_change(squares), squares[:, -1:] - squares[:, :1]
    if isinstance(design, TrajectoryDesign):  # These bound the share of the negligible inputs.
        totals = shares.estimate_variance_share("_ST", attribute_change(y) ** 2 / 2, terms[:, :1])
    ratio = shares.apply_control_variate(-attribute_change(terms), terms[:, :1], *controls, (0, 1))
    return shares.estimate_variance_share("shapley", *ratio) | totals


def _estimate_in_region(design: _ShapleyDesign, region: WorkingRegion) -> dict[str, Variable]:
    """Estimate the effects from the pairs of A with B and with each conditional draw."""
    block_indices, totals = region.runs.block_indices, {}

    def redraw_partners(u: FloatArray) -> _ShapleyDesign:
        if isinstance(design, ConditionalDesign):
            return replace(design, redraw_points=u)
        return replace(design, base=region.context.sampler.draw_rows(u))

    anchor, partners = design.block_size - 1, np.arange(design.block_size - 1)
    if isinstance(design, ConditionalDesign):
        anchor, partners = 0, 1 + np.arange(1 + design.conditional_row_count)
        is_complete = region.is_feasible.all(axis=1)
        totals = _approximate_total_indices(
            design, block_indices[is_complete], region.y[is_complete]
        )
    pairs = region.compare_pairs(anchor, partners, redraw_partners)
    terms = np.pad(pairs.terms, [(0, 0), (0, 1), (0, 0)])  # The last is that of A with itself.
    effects = -_attribute_change(design, block_indices, terms)
    if isinstance(design, TrajectoryDesign):
        steps = region.average_changes(_attribute_change(design, block_indices, region.y), anchor)
        totals = region.estimate_share("_ST", steps.terms, terms[:, :1], steps)
    # Every effect draws on all the partners.
    pooled = Pairs(effects, pairs.counts.min(keepdims=True), pairs.unresolved.mean(axis=0))
    return region.estimate_share("shapley", effects, terms[:, :1], pooled) | totals


def _attribute_change(
    design: _ShapleyDesign, block_indices: IndexArray, values: FloatArray
) -> FloatArray:
    """Return each group's part in the change of ``values`` from B to A."""
    if isinstance(design, TrajectoryDesign | ConditionalChainDesign):
        return compute_deltas_by_group(values, design.step_by_group[block_indices])
    weights = _compute_shapley_weights(len(design.grouping))
    return np.einsum("gs,nsk->ngk", weights, values, optimize=True)


def _compute_shapley_weights(group_count: int) -> FloatArray:
    """Return the weight of each subset's value in each group's Shapley value."""
    weights = np.zeros((group_count, 2**group_count))
    for group, subset in np.ndindex(weights.shape):
        if not subset >> group & 1:
            weight = 1 / (group_count * comb(group_count - 1, subset.bit_count()))
            weights[group, [subset, subset | 1 << group]] = -weight, weight
    return weights


def _sample_permutations(context: AnalysisContext, n: int) -> IndexArray:
    """Return quasi-random orders of the groups. Merging two groups keeps the others' order."""
    grouping, offset = context.grouping, 2 * context.sampler.dimension_count
    points = generate_sobol_points(n, offset + len(grouping.labels), context.seed)
    return points[:, offset + grouping.order[grouping.starts]].argsort(axis=1)


def _assign_probes(group_count: int, n: int, seed: int) -> IndexArray:
    """Return the groups that each base sample probes: shuffled rounds of all, and then -1."""
    probes = np.full((n, ceil(group_count / _GROUPS_PER_PROBE)), -1)
    round_count = min(_MAX_PROBES, ceil(probes.size / group_count))
    rounds = generate_random_points(round_count, group_count, seed, "shapley probes").argsort()
    probes.flat[: rounds.size] = rounds.ravel()[: probes.size]
    return probes


def _approximate_total_indices(
    design: ConditionalDesign, block_indices: IndexArray, y: FloatArray
) -> dict[str, Variable]:
    """Estimate the independent and swap totals of the groups with at least `_MIN_PROBES` probes."""
    probes, group_count = design.probe_groups[block_indices], len(design.grouping)
    if not probes.size:
        return {}
    terms, is_probed = shares.compute_jansen_terms(y, y[:, :1]), probes >= 0
    counts = np.bincount(probes[is_probed], minlength=group_count)[:, None]
    variance = terms[:, 1].mean(axis=0)
    scale = np.where((counts >= _MIN_PROBES) & (variance > 0), counts * variance, np.nan)
    sums = np.zeros((2, group_count, y.shape[2]))
    for i, part in enumerate(np.split(terms[:, 2 + design.conditional_row_count :], 2, axis=1)):
        np.add.at(sums[i], probes[is_probed], part[is_probed])
    total, swap = sums / scale
    swap[~design.is_swappable] = np.nan
    variables = create_interval_variables("_ST", total, total, total)
    return variables | create_interval_variables("_ST_swap", swap, swap, swap)


def _get_block_size(group_count: int, has_probes: bool = False) -> int:
    size = 2**group_count if group_count <= _MAX_ENUMERATED_GROUPS else group_count + 1
    return size + 2 * has_probes * ceil(group_count / _GROUPS_PER_PROBE)


def _check_dependence(context: AnalysisContext) -> str:
    if context.is_dependent:
        return shares.check_conditional_sampling(context)
    return "With independent inputs, Sobol says more for fewer runs."


_INDEPENDENT_METHOD = Method(
    key="shapley",
    title="Shapley effects",
    summary="Each input's fair share of the output's variance. The shares sum to 1.",
    create_plan=create_plan,
    count_runs=lambda n, groups, **_: n * _get_block_size(groups),
    variable_descriptions={"shapley": "fair share of the variance"},
    primary_index="shapley",
    get_default_n=lambda groups: shares.get_default_n(_get_block_size(groups), min_n=256),
    advice_rule=AdviceRule(
        "It shares the variance out fairly among dependent inputs.",
        get_exclusion_reason=_check_dependence,
        max_inputs=64,
        min_n=32,
    ),
    references=(
        "Owen (2014), SIAM/ASA J. Uncertain. Quantif. 2, 245-251",
        "Song, Nelson and Staum (2016), SIAM/ASA J. Uncertain. Quantif. 4, 1060-1083",
    ),
)
_DEPENDENT_METHOD = replace(
    _INDEPENDENT_METHOD,
    count_runs=lambda n, groups, roles=True, **_: n * _get_block_size(groups, bool(roles)),
    get_default_n=lambda groups: shares.get_default_n(_get_block_size(groups, True), min_n=256),
    dependence_support=True,
    assign_roles=partial(shares.assign_roles, index="shapley", prefix="_"),
)
METHOD = replace(_INDEPENDENT_METHOD, dependence_support=_DEPENDENT_METHOD)
