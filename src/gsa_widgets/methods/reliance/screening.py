"""Select the inputs to measure among thousands, from swaps of a few base rows.

Blocks of adjacent inputs are swapped first, and then the single inputs of the largest blocks
(two-stage group screening; Watson, 1961).
"""

from collections.abc import Callable
from typing import NoReturn

import numpy as np

from ..._types import FloatArray, IndexArray
from ...designs.design import StackedDesign
from ...designs.local_steps import Units, create_swaps
from ...designs.population import Population
from ..context import AnalysisContext
from ..method import Plan, Runs
from .totals import OutputScale, count_reference_rows, create_reference_design

MAX_UNSCREENED_GROUPS, SURVIVOR_COUNT = 512, 192
#: The units in one round, and the ratio of the survivors' base rows to a round's.
_MAX_UNITS, _ROW_RATIO = 2048, 8


def count_screening_runs(n: int, group_count: int) -> int:
    if group_count <= MAX_UNSCREENED_GROUPS:
        return 0
    block_size = min(group_count, _MAX_UNITS) + 2 + count_reference_rows(group_count)
    return count_screening_rows(n) * block_size * (1 + (group_count > _MAX_UNITS))


def plan_screening(
    context: AnalysisContext,
    population: Population,
    n: int,
    plan_survivors: Callable[[IndexArray, FloatArray], Plan],
) -> Plan:
    """Plan the rounds, and then ``plan_survivors(groups, estimates of all groups)``."""
    group_count, row_count = len(context.grouping), count_screening_rows(n)
    reference = create_reference_design(population, row_count, group_count)
    block_size = -(-group_count // _MAX_UNITS)

    def plan_round(unit_by_group: IndexArray, earlier: FloatArray | None) -> Plan:
        units = Units.from_groups(context.grouping, unit_by_group)
        swaps = create_swaps(population, units, row_count, context.seed, is_stratified=False)
        design = StackedDesign((reference, swaps.design))

        def refine_plan(y: FloatArray) -> Plan:
            y_reference, y_swaps = design.split_outputs(np.where(np.isfinite(y), y, np.nan))
            scale = OutputScale.from_reference(population, y_reference, np.arange(row_count))
            terms = scale.compute_terms(units.compute_output_deltas(y_swaps), swaps.weights)
            estimates = scale.estimate_total(terms)[:, unit_by_group]
            # So few rows, selected for being small, cannot show that an input matters.
            estimates[1] = 0
            if earlier is not None:
                estimates[:, unit_by_group < 0] = earlier[:, unit_by_group < 0]
            scores = np.nan_to_num(estimates[0]).max(axis=1)
            if earlier is None and block_size > 1:
                estimates[0] /= np.bincount(unit_by_group)[unit_by_group, None]
                selected = _select_largest(scores, _MAX_UNITS // block_size * block_size)
                singles = np.full(group_count, -1)
                singles[selected] = np.arange(len(selected))
                return plan_round(singles, estimates)
            return plan_survivors(_select_largest(scores, SURVIVOR_COUNT), estimates)

        return Plan(design, _reject_unfinished_plan, refine_plan)

    return plan_round(np.arange(group_count) // block_size, None)


def count_screening_rows(n: int) -> int:
    return max(n // _ROW_RATIO, 2)


def _select_largest(scores: FloatArray, count: int) -> IndexArray:
    """Return the indices of up to ``count`` of the largest scores. Only the first may be 0."""
    count = min(count, max(int(np.count_nonzero(scores)), 1))
    return np.sort(np.argsort(-scores, kind="stable")[:count])


def _reject_unfinished_plan(runs: Runs) -> NoReturn:
    raise AssertionError("A screening round is always refined.")
