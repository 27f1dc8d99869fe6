"""Sobol indices (Sobol', 2001), on a pick-freeze design.

``S1 = Var E[Y | X_i] / Var Y`` and ``ST = E Var[Y | X_~i] / Var Y``. ``S2`` is the variance of a
pair's interaction over ``Var Y``.

With dependent inputs (Kucherenko, Tarantola and Annoni, 2012), these are the full first-order index
and the independent total. ``ST_swap`` is half the mean squared change when ``X_i`` comes from
another row, over ``Var Y``. Under a constraint, swaps may be infeasible, so it is omitted.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ...designs.base_rows import generate_base_points
from ...designs.conditional import ConditionalSubsetDesign
from ...designs.pick_freeze import PickFreezeDesign
from ...errors import InputError, create_unknown_name_error
from ...results.intervals import create_interval_variables
from ...results.notes import Note
from ...results.schema import SensitivityIndices, Variable
from ..context import AnalysisContext
from ..method import MIN_SAMPLES_PER_INPUT, AdviceRule, Method, Plan, Runs
from ..threads import estimate_in_output_chunks
from . import shares
from .batch_means import IntervalEstimate
from .constrained_roles import add_constrained_roles
from .region import WorkingRegion, create_region_plan, create_share_plan
from .saltelli import estimate_saltelli_indices
from .sobol_control_variate import estimate_with_control_variates
from .sobol_region import estimate_conditional_indices, estimate_pick_freeze_indices
from .tails import Tail

#: The output kurtosis up to which each estimator's own intervals hold.
_MAX_KURTOSIS = {"sharp": 4, "saltelli": 6}
_ESTIMATORS = tuple(_MAX_KURTOSIS)
#: A variance from fewer effective rows than this cannot be decomposed.
_MIN_EFFECTIVE_ROWS = 3


def create_plan(
    context: AnalysisContext, n: int, *, second_order: bool = False, estimator: str = "sharp"
) -> Plan:
    """Plan the pick-freeze design, in SALib's row order. Both estimators read the same runs."""
    if estimator not in _ESTIMATORS:
        raise create_unknown_name_error("estimator", estimator, _ESTIMATORS)
    points = generate_base_points(n, len(context.space), context.seed)
    a, b = map(context.sampler.draw_rows, points)
    design = PickFreezeDesign(a, b, context.grouping, has_reverse_swaps=bool(second_order))

    def estimate_complete(runs: Runs) -> SensitivityIndices:
        if estimator == "saltelli":
            estimates = estimate_saltelli_indices(runs, len(context.grouping))
        else:
            estimates = estimate_with_control_variates(runs, context, points)
        return _widen_intervals(context, design, runs, estimates, _MAX_KURTOSIS[estimator])

    def estimate_in_region(region: WorkingRegion) -> SensitivityIndices:
        estimates = estimate_pick_freeze_indices(design, region)
        indices = _widen_intervals(
            context, design, region.runs, estimates, _MAX_KURTOSIS["saltelli"]
        )
        if second_order and region.feasibility is not None:
            return replace(indices, notes=(*indices.notes, Note("second_order_undefined")))
        return indices

    return create_region_plan(context, design, (0, -1), estimate_complete, estimate_in_region)


def _widen_intervals(
    context: AnalysisContext,
    design: PickFreezeDesign,
    runs: Runs,
    estimates: dict[str, IntervalEstimate],
    max_kurtosis: float,
) -> SensitivityIndices:
    """Allow for unsampled effects. The intervals of ``estimates`` hold up to ``max_kurtosis``."""
    notes: tuple[Note, ...] = ()
    tail = Tail.from_runs(runs, (0, -1))
    effective_rows = tail.effective_rows
    is_undersampled = effective_rows < _MIN_EFFECTIVE_ROWS
    if count := is_undersampled.sum():
        outputs = "the output" if len(effective_rows) == 1 else f"{count:,} of the outputs"
        values = {"min_count": _MIN_EFFECTIVE_ROWS, "outputs": outputs}
        notes += (Note("few_effective_rows", values),)
    total, labels = estimates["ST"][0].clip(0, 1), context.grouping.labels
    is_fixed = is_unvaried = np.zeros((len(total), 1), bool)
    if (total == 0).any():
        is_varied = (design.base != design.other)[runs.block_indices].any(axis=0)
        is_fixed = np.bincount(labels, ~context.space.is_fixed)[:, None] == 0
        is_unvaried = np.bincount(labels, is_varied)[:, None] == 0
    variables: dict[str, Variable] = {}
    for name, estimate in estimates.items():
        scale, is_zero, is_unknown = total, is_fixed, is_unvaried | is_undersampled
        if name == "S2":
            scale = np.minimum(scale, scale[:, None])
            is_zero, is_unknown = is_zero | is_zero[:, None], is_unknown | is_unknown[:, None]
        value, low, high = tail.widen_interval(name, estimate, scale, max_kurtosis)
        value = np.where(effective_rows > 0, value, np.nan)
        low = np.minimum(np.where(is_unknown, 0, low.clip(0, 1)), value)
        high = np.maximum(np.where(is_unknown, 1, high.clip(0, 1)) * ~is_zero, value)
        variables |= create_interval_variables(name, value, low, high)
    return SensitivityIndices(variables, notes=notes)


def _create_dependent_plan(
    context: AnalysisContext, n: int, *, second_order: bool = False, estimator: str | None = None
) -> Plan:
    """Plan three rows for each group: all other groups redrawn, it redrawn, and it swapped."""
    has_swaps = context.space.constraint is None
    if second_order:
        raise InputError(
            "second_order=True requires independent inputs, and these are dependent. Group a pair "
            "to estimate its joint effect"
            + (", or set sampling='independent'." if has_swaps else " within the constraint.")
        )
    if estimator is not None and estimator not in _ESTIMATORS:
        raise create_unknown_name_error("estimator", estimator, _ESTIMATORS)
    identity = np.eye(len(context.grouping), dtype=bool)
    design = ConditionalSubsetDesign(
        context.sampler,
        context.grouping,
        *generate_base_points(n, context.sampler.dimension_count, context.seed),
        probe_groups=np.empty((n, 0), int),
        is_swappable=np.ones(len(identity), bool),
        kept_masks=np.vstack([identity, ~identity]),
        has_swaps=has_swaps,
    )
    notes = shares.create_constraint_notes(context, "constraint_broken") if has_swaps else ()
    notes += shares.create_approximation_notes(context)
    estimate = partial(
        estimate_in_output_chunks, context, partial(_estimate_dependent_indices, design)
    )
    in_region = partial(estimate_conditional_indices, design)
    plan = create_share_plan(context, design, (0, 1), estimate, in_region, notes)
    return plan if has_swaps else add_constrained_roles(plan, design, "ST")


def _estimate_dependent_indices(design: ConditionalSubsetDesign, runs: Runs) -> dict[str, Variable]:
    y = shares.standardize_outputs(runs)
    terms = shares.compute_jansen_terms(y[:, 1:], y[:, :1])
    variance, kept, redrawn, swapped = np.split(terms, 1 + np.arange(3) * len(design.grouping), 1)
    squares = y[:, : 2 + kept.shape[1]] ** 2 - y[:, 1:2] ** 2
    controls = squares[:, 2:], squares[:, :1]
    first_order = shares.apply_control_variate(variance - kept, variance, *controls, axis=(0,))
    variables = shares.estimate_variance_share("S1", *first_order)
    variables |= shares.estimate_variance_share("ST", redrawn, variance, lower_limit=0)
    if design.has_swaps:
        variables |= shares.estimate_variance_share("ST_swap", swapped, variance, lower_limit=0)
    return variables


_INDEPENDENT_METHOD = Method(
    key="sobol",
    title="Sobol",
    summary="Each input's share of the output's variance, alone and with its interactions.",
    create_plan=create_plan,
    count_runs=lambda n, d, second_order=False, **_: n * (d * (1 + bool(second_order)) + 2),
    variable_descriptions={
        "S1": "alone",
        "ST": "with interactions",
        "S2": "the pair's interaction",
    },
    primary_index="ST",
    advice_rule=AdviceRule(
        "It gives each input's share of the variance, with and without interactions.",
        get_exclusion_reason=shares.check_conditional_sampling,
        max_inputs=64,
        max_inputs_with_budget=256,
        samples_per_input=MIN_SAMPLES_PER_INPUT,
    ),
    references=(
        "Sobol' (2001), Global sensitivity indices for nonlinear mathematical models",
        "Saltelli et al. (2010), Variance based sensitivity analysis of model output",
    ),
)
_DEPENDENT_METHOD = replace(
    _INDEPENDENT_METHOD,
    summary="What each input tells about the output, what only it tells, and how much it is used.",
    create_plan=_create_dependent_plan,
    count_runs=lambda n, groups, **_: n * (3 * groups + 2),
    variable_descriptions={
        "S1": "alone, with what it implies",
        "ST": "what no other input tells",
        "ST_swap": "as the model uses it",
    },
    # The independent total is near 0 for any input that others imply, however much it is used.
    primary_index="ST_swap",
    get_default_n=lambda groups: shares.get_default_n(3 * groups + 2, min_n=1024),
    dependence_support=True,
    assign_roles=partial(shares.assign_roles, index="S1"),
    references=(
        "Kucherenko, Tarantola and Annoni (2012), Comput. Phys. Commun. 183, 937-946",
        "Hart and Gremaud (2018), An approximation theoretic perspective of Sobol' indices with "
        "dependent variables",
    ),
)
_CONSTRAINED_METHOD = replace(
    _DEPENDENT_METHOD,
    summary="What each input tells about the output, and what only it tells.",
    count_runs=lambda n, groups, **_: n * (2 * groups + 2),
    variable_descriptions={k: _DEPENDENT_METHOD.variable_descriptions[k] for k in ("S1", "ST")},
    primary_index="ST",
    get_default_n=lambda groups: shares.get_default_n(2 * groups + 2, min_n=1024),
    assign_roles=partial(shares.assign_roles, index="S1", prefix="_"),
)
METHOD = replace(
    _INDEPENDENT_METHOD,
    dependence_support=_DEPENDENT_METHOD,
    constrained_variant=_CONSTRAINED_METHOD,
)
