"""Morris designs for dependent inputs: one-at-a-time steps between jointly sampled rows.

The radial design (Campolongo, Saltelli and Cariboni, 2011) steps from a base row x to a draw of
group g from p(x_g | x_~g). The trajectories go from one joint draw to another.
"""

import numpy as np

from .._types import BoolArray, EncodedRows, FloatArray, IndexArray
from ..inputs.dependence.block import is_different
from ..inputs.dependence.constraint_detection import find_connected_components
from ..inputs.grouping import Grouping
from ..inputs.sampler import Sampler
from ..inputs.space import InputSpace
from .conditional import find_cross_group_constraints
from .feasibility import revert_infeasible_steps
from .pick_freeze import PickFreezeDesign, TrajectoryDesign
from .sequence import generate_random_points
from .trajectories import compute_input_ranges, draw_distant_values, draw_group_order

_MAX_ATTEMPTS = 4
_CANDIDATE_COUNT = 4
#: Every group changes in at least one of this many trajectories.
_MAX_TRAJECTORIES_PER_MOVE = 5


def merge_constrained_groups(sampler: Sampler, grouping: Grouping) -> tuple[Grouping, IndexArray]:
    """Merge groups that a constraint links. Return the new grouping and each group's new index."""
    spans, merged = find_cross_group_constraints(sampler, grouping), np.arange(len(grouping))
    for groups in find_connected_components(spans, len(grouping)):
        merged[groups] = groups[0]
    roots, merged = np.unique(merged, return_inverse=True)
    return Grouping(tuple(grouping.names[g] for g in roots), merged[grouping.labels]), merged


def build_radial_design(
    sampler: Sampler, grouping: Grouping, n: int, seed: int
) -> PickFreezeDesign:
    """From each of ``n`` base rows, step each group to a conditional draw given the other groups.

    Where the other groups determine a group, it takes its values from another joint draw: a group
    that never changed would appear to have no effect.
    """

    def draw_points(stream: str) -> FloatArray:
        return generate_random_points(n, sampler.dimension_count, seed, f"morris {stream}")

    start = sampler.draw_rows(draw_points("row"))
    end, u = start.copy(), np.vstack([draw_points(f"redraw {i}") for i in range(_MAX_ATTEMPTS)])
    starts, labels = np.tile(start, (_MAX_ATTEMPTS, 1)), grouping.labels
    redrawn = np.empty_like(starts)
    for group in range(len(grouping)):
        free = labels == group
        redrawn[:, free] = sampler.draw_conditional(starts, free, u)[:, free]
    # The longer of two conditional steps is rarely near zero, and is still plausible.
    redrawn = redrawn.reshape(_MAX_ATTEMPTS, *start.shape)
    lengths = [
        grouping.sum_by_group(_compute_step_sizes(sampler.space, start, row)) for row in redrawn[:2]
    ]
    longer = np.where((lengths[1] > lengths[0])[:, labels], redrawn[1], redrawn[0])
    others = (sampler.draw_rows(draw_points(f"other {i}")) for i in range(_MAX_ATTEMPTS))
    for candidate in (longer, *redrawn[2:], *others):
        np.copyto(end, candidate, where=~find_changed_groups(grouping, start, end)[:, labels])
    unchanged = ~find_changed_groups(grouping, start, end)
    _force_group_steps(sampler, grouping, start, end, unchanged, seed)
    design = PickFreezeDesign(start, end, grouping, has_other_row=False)
    return revert_infeasible_steps(sampler.space, design)


def build_dependent_trajectories(
    sampler: Sampler, grouping: Grouping, n: int, seed: int
) -> TrajectoryDesign:
    """Build trajectories between joint draws, preferring end rows that change rare groups."""
    row_count = n * (1 + _CANDIDATE_COUNT)
    u = generate_random_points(row_count, sampler.dimension_count, seed, "morris rows")
    u = u.reshape(n, 1 + _CANDIDATE_COUNT, -1)
    start = sampler.draw_rows(u[:, 0])
    end, forced = np.empty_like(start), np.empty((n, len(grouping)), bool)
    move_counts = np.zeros(len(grouping), int)
    for i in range(n):
        candidates = sampler.draw_rows(u[i, 1:])
        changed = find_changed_groups(grouping, start[i], candidates)
        best = (changed @ 0.25 ** (move_counts - move_counts.min())).argmax()
        forced[i] = ~changed[best] & (move_counts < (i + 1) // _MAX_TRAJECTORIES_PER_MOVE)
        end[i] = candidates[best]
        move_counts += changed[best] | forced[i]
    _force_group_steps(sampler, grouping, start, end, forced, seed)
    return TrajectoryDesign(start, end, grouping, draw_group_order(grouping, n, seed))


def find_changed_groups(grouping: Grouping, start: EncodedRows, end: EncodedRows) -> BoolArray:
    """Return the mask of the groups in which ``start`` and ``end`` differ."""
    # The sum of booleans is their logical OR.
    return grouping.sum_by_group(is_different(start, end)).astype(bool)


def _compute_step_sizes(space: InputSpace, start: EncodedRows, end: EncodedRows) -> FloatArray:
    width = compute_input_ranges(space)
    sizes = np.abs(end.astype(float) - start) / np.where(width > 0, width, 1)
    return np.where(space.is_nominal | np.isnan(sizes), is_different(start, end), sizes)


def _force_group_steps(
    sampler: Sampler,
    grouping: Grouping,
    start: EncodedRows,
    end: EncodedRows,
    forced: BoolArray,
    seed: int,
) -> None:
    """Set the unconstrained columns of ``end``'s ``forced`` groups to distant marginal draws."""
    space, cells = sampler.space, forced[:, grouping.labels]
    grouped_pairs = (pair for pair in sampler.ordered_pairs if not np.ptp(grouping.labels[pair]))
    for columns in (*sampler.constrained_sets, *grouped_pairs):
        cells[:, columns] = False
    rows = np.flatnonzero(cells.any(axis=1))
    if len(rows):
        u = generate_random_points(rows[-1] + 1, len(space), seed, "morris step")[rows]
        end[rows] = np.where(cells[rows], draw_distant_values(space, start[rows], u), end[rows])
