"""Total indices of the lowest-ranked inputs as one group.

Reliance need not add up, so single indices do not tell which inputs can be fixed together, or how
much the leaders explain. One trajectory swaps a nested series of such sets.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._types import EncodedRows, FloatArray, IndexArray
from ...designs.local_steps import Units
from ...designs.pick_freeze import TrajectoryDesign
from ...designs.population import Population
from ...designs.sequence import generate_random_points
from ...inputs.grouping import Grouping
from ...results.verdicts import MAX_NEGLIGIBLE_SHARE

#: With more outputs, sets are measured only for all outputs together.
MAX_OUTPUTS_WITH_SETS = 4
#: The candidate sets are all the small inputs, all that do not matter, and the lowest-ranked inputs
#: whose reliance sums to each limit. Several rankings get fewer limits each.
_SUM_LIMITS, _FEWER_SUM_LIMITS = (0, 0.003, 0.008, 0.015, 0.025, 0.04), (0, 0.003, 0.015)
#: An input matters if its interval is above this reliance, and is small if it is below.
MIN_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class NestedSets:
    """Set ``i`` holds the first ``sizes[i]`` groups of ``order``, the lowest-ranked first."""

    order: IndexArray
    sizes: IndexArray
    #: The largest size of a negligible set, and the size of the set of all that do not matter.
    max_negligible_size: int
    remainder_size: int
    #: The share of the remainder's total from swaps that its members' caps leave.
    remainder_factor: float
    design: TrajectoryDesign

    @classmethod
    def from_estimates(
        cls,
        grouping: Grouping,
        estimates: FloatArray,
        sum_limits: Sequence[float],
        base: EncodedRows,
        other: EncodedRows,
    ) -> Self:
        """Choose the sets from one output's reliance, its interval and its uncapped value."""
        value, low, high, uncapped = np.nan_to_num(estimates, nan=np.inf)
        # Small inputs come first, then undecided ones, then those that matter.
        tiers = (high > MIN_SHARE).astype(int) + (low > MIN_SHARE)
        order = np.lexsort((-np.arange(len(value)), value, tiers))
        small_count, remainder_size = np.searchsorted(tiers[order], [1, 2]).tolist()
        sums = value[order].cumsum()
        sizes = np.r_[sums.searchsorted(sum_limits, "right"), small_count, remainder_size]
        sizes = np.unique(sizes[(sizes > 0) & (sizes < len(value))])
        set_by_group = np.empty(len(value), int)
        set_by_group[order] = sizes.searchsorted(np.arange(len(value)), "right")
        units = Units.from_groups(grouping, set_by_group)
        steps = np.tile(units.labels, (len(base), 1))
        design = TrajectoryDesign(base, other, units.grouping, steps)
        # A fair sample of donors misses rare values, which the sum of single indices includes.
        max_size = min(small_count, int(sums.searchsorted(MAX_NEGLIGIBLE_SHARE, "right")))
        capped_sd, sd = (np.sqrt(x[order[:remainder_size]]).sum() for x in (value, uncapped))
        factor = (capped_sd / sd) ** 2 if 0 < sd < np.inf else 1
        return cls(order, sizes, max_size, remainder_size, factor, design)

    def compute_output_deltas(self, y: FloatArray) -> FloatArray:
        """Return the change that swapping each set causes."""
        return y[:, 1 : 1 + len(self.sizes)] - y[:, :1]

    def summarize_totals(self, totals: FloatArray) -> dict[str, FloatArray]:
        """Return the negligible set and the leaders' share, from ``totals`` of shape (3, sets)."""
        sizes, (value, _, high) = np.r_[0, self.sizes], np.c_[np.zeros(3), totals]
        is_safe = (sizes <= self.max_negligible_size) & (high <= MAX_NEGLIGIBLE_SHARE)
        negligible = np.flatnonzero(is_safe)[-1]
        can_fix = np.zeros(len(self.order))
        can_fix[self.order[: sizes[negligible]]] = 1
        leading_count, share = len(self.order) - self.remainder_size, np.nan
        if leading_count:
            # Swapping the set leaves the data, as swapping its members does.
            remainder = value[sizes.searchsorted(self.remainder_size)] * self.remainder_factor
            share = max(1 - remainder, 0)
        return {
            "_can_fix": can_fix,
            "negligible_share": value[negligible],
            "leading_count": np.float64(leading_count),
            "explained_share": np.float64(share),
        }


def create_nested_sets(
    population: Population, grouping: Grouping, rankings: Sequence[FloatArray], n: int, seed: int
) -> tuple[NestedSets, ...]:
    """Choose the sets for each of ``rankings``, which are estimates of shape ``(4, groups)``."""
    donors = (generate_random_points(n, 1, seed, "sets")[:, 0] * len(population)).astype(int)
    base, other = population.rows[population.get_indices(n)], population.rows[donors]
    limits = _SUM_LIMITS if len(rankings) == 1 else _FEWER_SUM_LIMITS
    return tuple(NestedSets.from_estimates(grouping, x, limits, base, other) for x in rankings)


def count_set_rows(group_count: int) -> int:
    """Return the maximum of distinct rows that the sets add to a block, the donor included."""
    by_ranking = min(len(_FEWER_SUM_LIMITS) + 2, group_count - 1)
    return 1 + min(by_ranking * (1 + MAX_OUTPUTS_WITH_SETS), 2 ** min(group_count, 8) - 2)
