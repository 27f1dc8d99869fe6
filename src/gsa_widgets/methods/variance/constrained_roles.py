"""What verdicts and roles need under a constraint, where no input is swapped between rows."""

from dataclasses import replace

import numpy as np

from ..._types import BoolArray
from ...designs.conditional import ConditionalDesign
from ...designs.feasibility import mark_moved_groups
from ...designs.rejection import ConstrainedSampler
from ...inputs.grouping import Grouping
from ...inputs.sampler import Sampler
from ...results.intervals import create_interval_variables
from ...results.schema import SensitivityIndices
from ..method import Plan, Runs


def mark_restricted_groups(sampler: Sampler, grouping: Grouping) -> BoolArray:
    """Mark the groups whose distribution the sampler's constraint may change."""
    assert isinstance(sampler, ConstrainedSampler)
    return np.isin(np.arange(len(grouping)), grouping.labels[sampler.restricted_columns])


def add_constrained_roles(plan: Plan, design: ConditionalDesign, total_name: str) -> Plan:
    """Derive private variables from the independent total index, which ``total_name`` holds.

    In a narrow region that total is small for every restricted input, however much they matter
    together. Only an input that moved without changing the output is known to be unread.
    """
    is_restricted = mark_restricted_groups(design.sampler, design.grouping)

    def estimate(runs: Runs) -> SensitivityIndices:
        indices = plan.estimate(runs)
        if total_name not in indices.variables:
            return indices
        total = np.asarray(indices.variables[total_name])
        is_unread = total == 0
        if is_unread.any():
            is_unread &= mark_moved_groups(design)[:, None]
        swap_total = np.where(is_unread, 0, np.nan)
        variables = create_interval_variables("_ST", total, total, total)
        variables |= create_interval_variables("_ST_swap", swap_total, swap_total, swap_total)
        if total_name == "ST":
            variables["_lacks_bound"] = (is_restricted[:, None] & ~is_unread).astype(float)
        return replace(indices, variables=indices.variables | variables)

    return replace(plan, estimate=estimate)
