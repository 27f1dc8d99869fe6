"""Trajectories for elementary effects (Morris, 1991): EE_g = (f(x + step_g) - f(x)) / |step_g|.

A trajectory starts at a draw from the marginals and changes each group once, in random order.
Steps are measured as fractions of the input's range.
"""

from dataclasses import dataclass

import numpy as np

from .._types import EncodedRows, FloatArray, IndexArray
from ..inputs.grouping import Grouping
from ..inputs.marginals import MAX_DISCRETE_LEVELS, TAIL_PROBABILITY
from ..inputs.space import InputSpace
from .pick_freeze import TrajectoryDesign
from .sequence import generate_random_points

#: The minimum step, as a fraction of the range. It bounds the denominator of an effect.
MIN_STEP = 0.25
_LONG_TAIL_RATIO = 1.75
_MAX_DONOR_ATTEMPTS = 4
_MAX_PROBABILITY = 1 - 2.0**-40


@dataclass(frozen=True, eq=False)
class MorrisDesign(TrajectoryDesign):
    """Trajectories with each step's ``length`` and ``direction``, both of shape ``(n, groups)``.

    ``direction`` is 1 or -1, or NaN where it is undefined: for a group of several inputs, between
    nominal levels, and to or from a missing value.
    """

    length: FloatArray
    direction: FloatArray


def build_morris_design(
    space: InputSpace, grouping: Grouping, n: int, seed: int, level_count: int | None = None
) -> MorrisDesign:
    """Build ``n`` trajectories with random steps or, given ``level_count``, on Morris's grid."""
    u = generate_random_points(n, len(space), seed, "morris start")
    start = space.quantile(u)
    step_points = generate_random_points(n, len(space), seed, "morris step")
    end = draw_distant_values(space, start, step_points)
    steps = None
    if level_count is not None:
        start, end, steps = _snap_to_grid(space, u, level_count, start, end)
    if space.data is not None and grouping.has_groups:
        steps = _substitute_donor_values(space, grouping, seed, start, end, steps)
    order = draw_group_order(grouping, n, seed)
    return build_trajectories_between(space, grouping, start, end, order, steps)


def build_trajectories_between(
    space: InputSpace,
    grouping: Grouping,
    start: EncodedRows,
    end: EncodedRows,
    order: IndexArray,
    steps: FloatArray | None = None,
) -> MorrisDesign:
    """Build trajectories from ``start`` to ``end``. ``steps`` overrides the measured steps."""
    steps = compute_signed_steps(space, start, end) if steps is None else steps
    length = np.maximum(_compute_mean_step_length(space, grouping, steps), MIN_STEP)
    direction = np.where(steps < 0, -1.0, 1.0)[:, grouping.order[grouping.starts]]
    direction[(grouping.sum_by_group(np.isnan(steps)) > 0) | (grouping.sizes > 1)] = np.nan
    return MorrisDesign(start, end, grouping, order, length, direction)


def draw_group_order(grouping: Grouping, n: int, seed: int) -> IndexArray:
    """Draw ``n`` permutations of the groups. Merging two groups preserves the others' order."""
    draws = generate_random_points(n, len(grouping.labels), seed, "morris order")
    return np.argsort(draws[:, grouping.order[grouping.starts]], axis=1)


def compute_input_ranges(space: InputSpace) -> FloatArray:
    """Return the width of each input's range.

    A long tail or an outlier in data would inflate the width, and with it every effect. Such a
    column is truncated at ``TAIL_PROBABILITY``, like an unbounded distribution.
    """
    width = np.diff(space.span, axis=0)[0]
    can_truncate = space.is_continuous | (~space.is_nominal & (width > MAX_DISCRETE_LEVELS))
    for columns, _ in space.declared_marginals:
        can_truncate[columns] = False
    if space.data is None or not can_truncate.any():
        return width
    u = np.outer([TAIL_PROBABILITY, 1 - TAIL_PROBABILITY], compute_nonmissing_fraction(space))
    tails = space.quantile(u).astype(float)
    truncated = tails[1] - tails[0]
    has_long_tail = (truncated > 0) & (width > _LONG_TAIL_RATIO * truncated)
    return np.where(can_truncate & has_long_tail, truncated, width)


def compute_nonmissing_fraction(space: InputSpace) -> FloatArray:
    """Return the probability that each input is not missing."""
    return space.cdf(space.support[1:])[0]


def compute_signed_steps(space: InputSpace, start: EncodedRows, end: EncodedRows) -> FloatArray:
    """Return each cell's step as a fraction of its input's range; NaN if it has no direction."""
    width = compute_input_ranges(space)
    steps = (end.astype(float) - start) / np.where(width > 0, width, 1)
    steps[:, space.is_nominal & (width > 1)] = np.nan
    steps[(start == end) | (np.isnan(start) & np.isnan(end))] = 0
    return steps


def draw_distant_values(space: InputSpace, start: EncodedRows, u: FloatArray) -> EncodedRows:
    """Draw each cell from its marginal, restricted to at least ``MIN_STEP`` from ``start``."""
    width = compute_input_ranges(space)
    # Any other level of a nominal input is distant, and so is any value from a missing one.
    min_distance = np.where(space.is_nominal | (width == 0), 0.5, MIN_STEP * width)
    missing = np.isnan(start)
    below = np.where(missing, space.cdf(start, strict=True), space.cdf(start - min_distance))
    above = np.where(missing, 0, 1 - space.cdf(start + min_distance, strict=True))
    drawn = u * (below + above)
    drawn = np.where(drawn < below, drawn, 1 - (drawn - below))
    return space.quantile(drawn.clip(1 - _MAX_PROBABILITY, _MAX_PROBABILITY))


def _compute_mean_step_length(
    space: InputSpace, grouping: Grouping, steps: FloatArray
) -> FloatArray:
    """Return the mean step length over each group's inputs, excluding fixed inputs."""
    counts = np.maximum(grouping.sum_by_group((~space.is_fixed).astype(int)), 1)
    return grouping.sum_by_group(np.nan_to_num(np.abs(steps), nan=1)) / counts


def _snap_to_grid(
    space: InputSpace, u: FloatArray, level_count: int, start: EncodedRows, end: EncodedRows
) -> tuple[EncodedRows, EncodedRows, FloatArray]:
    """Move the continuous inputs to a grid of quantiles, with steps of ``level_count // 2``."""
    origin = np.floor(u * level_count)
    target = (origin + level_count // 2) % level_count
    bounded = np.isfinite(space.support).all(axis=0)

    def get_grid_values(level: FloatArray, default: EncodedRows) -> EncodedRows:
        quantiles = np.where(bounded, level / (level_count - 1), (level + 0.5) / level_count)
        return np.where(space.is_continuous, space.quantile(quantiles), default)

    start, end = get_grid_values(origin, start), get_grid_values(target, end)
    measured = compute_signed_steps(space, start, end)
    grid_step = (target - origin) / (level_count - 1)
    return start, end, np.where(space.is_continuous & ~np.isnan(measured), grid_step, measured)


def _substitute_donor_values(
    space: InputSpace,
    grouping: Grouping,
    seed: int,
    start: EncodedRows,
    end: EncodedRows,
    steps: FloatArray | None,
) -> FloatArray:
    """Make each group step between the values of two data rows, modifying ``start`` and ``end``.

    Steps drawn independently per input would cancel within a group and hide a diffuse effect.
    """
    from_data = grouping.sizes[grouping.labels] > 1
    for columns, _ in space.declared_marginals:
        from_data[columns] = False
    n, labels, columns = len(start), grouping.labels, np.arange(len(space))

    def draw_donor_values(stream: str) -> EncodedRows:
        u = generate_random_points(n, len(space), seed, stream)[:, grouping.order[grouping.starts]]
        rows = space.row_order[(u * len(space.row_order)).astype(int)]
        assert space.data is not None
        cells = space.data[rows[:, labels].ravel(), np.tile(columns, n)]
        return np.asarray(cells).reshape(start.shape)

    np.copyto(start, draw_donor_values("morris donor"), where=from_data)
    longest = np.full((n, len(grouping)), -1.0)
    for attempt in range(_MAX_DONOR_ATTEMPTS):
        candidate = np.where(from_data, draw_donor_values(f"morris donor {attempt}"), end)
        candidate_steps = compute_signed_steps(space, start, candidate)
        length = _compute_mean_step_length(space, grouping, candidate_steps)
        better = (longest < MIN_STEP) & (length > longest)
        np.copyto(end, candidate, where=better[:, labels])
        longest[better] = length[better]
    measured = compute_signed_steps(space, start, end)
    return measured if steps is None else np.where(from_data, measured, steps)
