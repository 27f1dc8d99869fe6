"""Reliance: the share of the output's variance that changing an input causes, near the data.

With independent inputs it is the total Sobol index. With dependent ones it is the total index of
swaps between real rows (the model reliance of Fisher, Rudin and Dominici, 2019, on the output in
place of a loss), unless steps that stay near the data give less. An unread input scores 0.

Each round adds to the design: swaps of every input, steps of those that had an effect, and swaps of
the lowest-ranked inputs together.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..._types import BoolArray, FloatArray, IndexArray
from ...designs.design import Design, StackedDesign
from ...designs.local_steps import LocalSteps, Swaps, Units, create_local_steps, create_swaps
from ...designs.population import Population, get_population
from ...evaluation.source import StoredOutputs
from ...results.intervals import create_interval_variables
from ...results.notes import Note
from ...results.schema import SensitivityIndices, Variable
from ..context import AnalysisContext
from ..method import AdviceRule, Method, Plan, Runs
from ..variance import shapley, sobol
from .paths import estimate_capped_total, relax_caps
from .roles import assign_roles
from .screening import (
    MAX_UNSCREENED_GROUPS,
    SURVIVOR_COUNT,
    count_screening_rows,
    count_screening_runs,
    plan_screening,
)
from .sets import MAX_OUTPUTS_WITH_SETS, NestedSets, count_set_rows, create_nested_sets
from .totals import OutputScale, count_reference_rows, create_reference_design

#: A smaller total from swaps needs no cap.
_MIN_STEPPED_TOTAL = 0.002
_MAX_STEPPED_GROUPS = 128
_DEFAULT_RUN_BUDGET = 320_000


@dataclass(frozen=True, eq=False)
class _Round:
    """The design so far. Unit ``i`` of ``swaps`` is group ``groups[i]``."""

    context: AnalysisContext
    population: Population
    reference: Design
    groups: IndexArray
    swaps: Swaps
    #: The estimates of the groups that the screening left out, of shape ``(3, groups, outputs)``.
    screened: FloatArray | None
    #: Unit ``i`` of ``steps`` is unit ``stepped[i]`` of ``swaps``.
    stepped: IndexArray | None = None
    steps: LocalSteps | None = None
    #: The sets of each output, if they are few, and then those of all outputs together.
    sets: tuple[NestedSets, ...] = ()
    output_count: int = 1

    @cached_property
    def design(self) -> StackedDesign:
        steps = (self.steps.lower, self.steps.upper) if self.steps else ()
        sets = (nested.design for nested in self.sets)
        return StackedDesign((self.reference, self.swaps.design, *steps, *sets))

    def create_plan(self) -> Plan:
        return Plan(self.design, self._estimate_indices, self._refine_plan)

    def _refine_plan(self, y: FloatArray) -> Plan | None:
        if self.sets:
            return None
        y = np.where(np.isfinite(y), y, np.nan)
        scale, estimates = self._estimate_groups(y, np.arange(len(y)), np.arange(y.shape[2]))
        refined = None
        if self.context.is_dependent and self.stepped is None:
            refined = self._add_steps(estimates)
        refined = refined or self._add_sets(scale, estimates)
        return refined.create_plan() if refined else None

    def _add_steps(self, estimates: FloatArray) -> _Round | None:
        totals = np.nan_to_num(estimates[0, self.groups]).max(axis=1)
        stepped = np.argsort(-totals, kind="stable")[:_MAX_STEPPED_GROUPS]
        stepped = np.sort(stepped[totals[stepped] > _MIN_STEPPED_TOTAL])
        steps = self._create_steps(stepped)
        if isinstance(self.context.evaluator, StoredOutputs):
            # A smaller sample, as in a convergence history, may select other inputs.
            is_stored = self._mark_stored_slots(steps.lower) & self._mark_stored_slots(steps.upper)
            stepped = stepped[is_stored[1 + steps.units.labels]]
            steps = self._create_steps(stepped)
        return replace(self, stepped=stepped, steps=steps) if len(stepped) else None

    def _mark_stored_slots(self, design: Design) -> BoolArray:
        is_stored = self.context.evaluator.is_stored(self.context.compute_keys(design))
        return np.asarray(is_stored.reshape(design.block_count, -1).all(axis=0))

    def _create_steps(self, stepped: IndexArray) -> LocalSteps:
        units = Units.from_selection(self.context.grouping, self.groups[stepped])
        return create_local_steps(self.population, units, self.reference.block_count)

    def _add_sets(self, scale: OutputScale, estimates: FloatArray) -> _Round | None:
        context, output_count = self.context, estimates.shape[2]
        # Noise would inflate a set's total, so the verdicts then rest on bounds.
        if context.evaluator.is_stochastic or context.count_replicates(self.reference) > 1:
            return None
        rankings = [*np.moveaxis(estimates, 2, 0)] * (1 < output_count <= MAX_OUTPUTS_WITH_SETS)
        rankings.append(_average_outputs(estimates, scale))
        n = self.reference.block_count
        sets = create_nested_sets(self.population, context.grouping, rankings, n, context.seed)
        is_stored_only = isinstance(context.evaluator, StoredOutputs)
        if is_stored_only and not all(self._mark_stored_slots(x.design).all() for x in sets):
            return None
        return replace(self, sets=sets, output_count=output_count)

    def _estimate_groups(
        self, y: FloatArray, blocks: IndexArray, outputs: IndexArray
    ) -> tuple[OutputScale, FloatArray]:
        """Return the outputs' scale, and estimates of shape ``(4, groups, outputs)``.

        They are the value, its interval, and the value from swaps alone.
        """
        y_reference, y_swaps, *y_steps = self.design.split_outputs(y)
        scale = OutputScale.from_reference(self.population, y_reference, blocks)
        deltas, weights = (
            self.swaps.units.compute_output_deltas(y_swaps),
            self.swaps.weights[blocks],
        )
        totals = scale.estimate_total(scale.compute_terms(deltas, weights))
        uncapped = self._include_screened(totals, outputs)
        if self.steps and self.stepped is not None:
            lower, upper = map(self.steps.units.compute_output_deltas, y_steps[:2])
            rows, donors = blocks % len(self.population), self.swaps.donors[blocks]
            for i, (unit, bins) in enumerate(zip(self.stepped, self.steps.bins, strict=True)):
                changes = np.stack([deltas[:, unit], lower[:, i], upper[:, i]], axis=1)
                if bins.is_discrete:
                    # A step between levels is long, so it too can leave the data.
                    steps = changes[:, 1:]
                    steps[scale.mark_far_outputs(y_swaps[:, :1] + steps)] = np.nan
                arguments = rows, donors[:, unit], weights[:, unit], changes
                capped = estimate_capped_total(scale, bins, *arguments)
                # An output gets what it would get alone.
                is_stepped = totals[0, unit] > _MIN_STEPPED_TOTAL
                totals[:, unit] = np.where(is_stepped, capped, totals[:, unit])
        estimates = relax_caps(self._include_screened(totals, outputs), uncapped)
        return scale, np.concatenate([estimates, uncapped[:1]])

    def _include_screened(self, totals: FloatArray, outputs: IndexArray) -> FloatArray:
        if self.screened is None:
            return totals.copy()
        estimates = self.screened[..., outputs]
        estimates[:, self.groups] = totals
        return estimates

    def _estimate_indices(self, runs: Runs) -> SensitivityIndices:
        scale, estimates = self._estimate_groups(runs.y, runs.block_indices, runs.output_indices)
        variables = create_interval_variables("reliance", *estimates[:3])
        variables |= self._summarize_sets(runs, scale) | {"_variance": scale.sd**2}
        notes, attrs = [], {}
        if self.screened is not None:
            attrs["screening_n"] = count_screening_rows(self.reference.block_count)
            notes.append(Note("reliance_screened", {"count": len(self.groups)}))
        if failed_count := np.isnan(runs.y).any(axis=2).sum():
            notes.append(Note("failed_pairs", {"count": failed_count}))
        return SensitivityIndices(variables, attrs=attrs, notes=tuple(notes))

    def _summarize_sets(self, runs: Runs, scale: OutputScale) -> dict[str, Variable]:
        if not self.sets:
            return {}
        y_sets = self.design.split_outputs(runs.y)[-len(self.sets) :]
        totals = [
            scale.estimate_total(scale.compute_terms(nested.compute_output_deltas(y)))
            for nested, y in zip(self.sets, y_sets, strict=True)
        ]
        overall = self.sets[-1].summarize_totals(_average_outputs(totals[-1], scale))
        if self.output_count == 1:
            return _stack_outputs([overall])
        by_output = [
            self.sets[output].summarize_totals(totals[output][..., k])
            for k, output in enumerate(runs.output_indices if len(self.sets) > 1 else ())
        ]
        for_all = _stack_outputs([overall] * len(runs.output_indices))
        return _stack_outputs(by_output) | {f"{name}_overall": x for name, x in for_all.items()}


def create_plan(context: AnalysisContext, n: int) -> Plan:
    """Plan the first round: swaps of every group or, if they are many, their screening."""
    population, group_count = get_population(context.sampler, context.seed), len(context.grouping)
    if group_count <= MAX_UNSCREENED_GROUPS:
        return _plan_swaps(context, population, n, np.arange(group_count), None)
    return plan_screening(context, population, n, partial(_plan_swaps, context, population, n))


def _plan_swaps(
    context: AnalysisContext,
    population: Population,
    n: int,
    groups: IndexArray,
    screened: FloatArray | None,
) -> Plan:
    swaps = create_swaps(
        population, Units.from_selection(context.grouping, groups), n, context.seed
    )
    reference = create_reference_design(population, n, len(context.grouping))
    return _Round(context, population, reference, groups, swaps, screened).create_plan()


def _stack_outputs(summaries: Sequence[Mapping[str, FloatArray]]) -> dict[str, Variable]:
    names = summaries[0] if summaries else ()
    return {name: np.stack([summary[name] for summary in summaries], axis=-1) for name in names}


def _average_outputs(estimates: FloatArray, scale: OutputScale) -> FloatArray:
    """Average along the last axis, weighted by the outputs' variances."""
    weights = np.nan_to_num(scale.sd / np.fmax.reduce(scale.sd)) ** 2
    return np.nan_to_num(estimates) @ weights / (weights.sum() or np.nan)


def _count_runs(n: int, group_count: int, has_steps: bool) -> int:
    """Return the maximum. Inputs with no effect need no steps, and equal rows run once."""
    swap_count = group_count if group_count <= MAX_UNSCREENED_GROUPS else SURVIVOR_COUNT
    step_count = 2 * min(swap_count, _MAX_STEPPED_GROUPS) * has_steps
    set_count = count_set_rows(group_count)
    block_size = count_reference_rows(group_count) + 1 + swap_count + step_count + set_count
    return n * block_size + count_screening_runs(n, group_count)


def _get_default_n(group_count: int) -> int:
    sizes = (n for n in (1024, 512) if _count_runs(n, group_count, True) <= _DEFAULT_RUN_BUDGET)
    return next(sizes, 256)


def _get_exclusion_reason(context: AnalysisContext) -> str:
    """Leave the lead to Sobol indices or Shapley effects where those answer the question."""
    rule = (shapley if context.is_dependent else sobol).METHOD.advice_rule
    if context.observed is None and context.evaluator.model is None:
        return "It takes several rounds of runs, and there is no model to make them."
    if len(context.grouping) > rule.max_inputs or rule.get_exclusion_reason(context):
        return ""
    if not context.is_dependent:
        return "With independent inputs it is Sobol's total index, and Sobol gives more."
    return "There is no model whose reliance it could measure." * (context.observed is not None)


_INDEPENDENT_METHOD = Method(
    key="reliance",
    title="Reliance",
    summary="How much the model's output depends on each input. An input that it never reads is 0.",
    create_plan=create_plan,
    count_runs=partial(_count_runs, has_steps=False),
    variable_descriptions={"reliance": "what the model relies on"},
    primary_index="reliance",
    n_unit="base rows",
    get_default_n=_get_default_n,
    is_adaptive=True,
    constraint_conflict="swaps values between rows",
    advice_rule=AdviceRule(
        "It measures what the model itself relies on, however many or dependent the inputs are.",
        get_exclusion_reason=_get_exclusion_reason,
        min_n=32,
    ),
    references=(
        "Fisher, Rudin and Dominici (2019), J. Mach. Learn. Res. 20(177), 1-81",
        "Apley and Zhu (2020), J. R. Stat. Soc. B 82, 1059-1086",
    ),
)
_DEPENDENT_METHOD = replace(
    _INDEPENDENT_METHOD,
    count_runs=partial(_count_runs, has_steps=True),
    dependence_support=True,
    assign_roles=assign_roles,
)
METHOD = replace(_INDEPENDENT_METHOD, dependence_support=_DEPENDENT_METHOD)
