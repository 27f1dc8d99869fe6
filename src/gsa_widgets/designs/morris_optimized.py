"""Optimised Morris trajectories (Campolongo, Cariboni and Saltelli, 2007).

Of many candidates, keep the n that maximise the sum of squared pairwise distances.
"""

from dataclasses import replace

import numpy as np

from ..errors import LimitError
from ..inputs.space import InputSpace
from .trajectories import MorrisDesign

MAX_CANDIDATES = 1000
_MAX_OPERATIONS = 2e10


def select_optimal_trajectories(
    space: InputSpace, candidates: MorrisDesign, n: int
) -> MorrisDesign:
    """Select ``n`` candidates by SALib's local optimisation (Ruano et al., 2012).

    Distances are between quantiles, so they do not depend on the inputs' units.
    """
    count, group_count = candidates.block_count, len(candidates.grouping)
    if count == n:
        return candidates
    from SALib.sample.morris.local import LocalOptimisation

    rows = candidates.build_rows(np.arange(len(candidates)))
    points = (space.cdf(rows) + space.cdf(rows, strict=True)) / 2
    selected = LocalOptimisation().find_local_maximum(points, count, len(space), n, group_count)
    fields = ("base", "other", "order", "length", "direction")
    return replace(candidates, **{name: getattr(candidates, name)[selected] for name in fields})


def validate_candidate_count(count: int, n: int, group_count: int, d: int) -> None:
    """Raise LimitError if selecting ``n`` of ``count`` candidates would exceed about a minute."""
    distances, search = (count * (group_count + 1)) ** 2 * d, 20 * count * n**4
    if count > n and (count > MAX_CANDIDATES or distances + search > _MAX_OPERATIONS):
        raise LimitError(
            f"Selecting n={n:,} of candidates={count:,} trajectories on {d:,} inputs would take "
            "too long. Use small values, such as n=10 and candidates=100, or omit candidates."
        )
