"""Sobol indices from a design in which single runs failed, within the working region."""

from dataclasses import replace

import numpy as np

from ..._types import FloatArray
from ...designs.conditional import ConditionalSubsetDesign
from ...designs.pick_freeze import PickFreezeDesign
from ...results.intervals import INTERVAL_SUFFIXES, get_t_quantile
from ...results.schema import Variable
from .batch_means import IntervalEstimate, build_pair_matrices
from .region import WorkingRegion


def estimate_pick_freeze_indices(
    design: PickFreezeDesign, region: WorkingRegion
) -> dict[str, IntervalEstimate]:
    """Estimate ``S1`` from the pairs (B, AB_i), and ``ST`` from the pairs (A, AB_i)."""
    draw_rows, last = region.context.sampler.draw_rows, design.block_size - 1
    swaps = 1 + np.arange(len(design.grouping))
    given_group = region.compare_pairs(
        last, np.r_[0, swaps], lambda u: replace(design, base=draw_rows(u))
    )
    given_others = region.compare_pairs(
        0, np.r_[swaps, last], lambda u: replace(design, other=draw_rows(u))
    )
    variance, first, total = given_group.terms[:, :1], given_group[1:], given_others[:-1]
    variables = region.estimate_share("S1", variance - first.terms, variance, first)
    variables |= region.estimate_share("ST", total.terms, given_others.terms[:, -1:], total)
    estimates = {
        name: np.array([variables[name + suffix] for suffix in INTERVAL_SUFFIXES]).clip(0, 1)
        for name in ("S1", "ST")
    }
    if region.feasibility is None:  # The inputs are independent, so S1 cannot exceed ST.
        estimates["S1"] = np.minimum(estimates["S1"], estimates["ST"])
        if design.has_reverse_swaps:
            estimates["S2"] = _estimate_second_order(region.y, len(swaps))
    elif design.has_reverse_swaps:
        estimates["S2"] = np.full((3, len(swaps), *total.terms.shape[1:]), np.nan)
    return estimates


def estimate_conditional_indices(
    design: ConditionalSubsetDesign, region: WorkingRegion
) -> dict[str, Variable]:
    """Estimate the indices of dependent inputs. ``ST_swap`` is the mean over feasible swaps."""
    count = len(design.grouping)
    pairs = region.compare_pairs(
        0, np.arange(1, 2 + 2 * count), lambda u: replace(design, redraw_points=u)
    )
    variance, first, total = pairs.terms[:, :1], pairs[1 : 1 + count], pairs[1 + count :]
    variables = region.estimate_share("S1", variance - first.terms, variance, first)
    variables |= region.estimate_share("ST", total.terms, variance, total)
    if design.has_swaps:
        swaps = region.average_changes(region.y[:, -count:] - region.y[:, :1], 0)
        variables |= region.estimate_share("ST_swap", swaps.terms, variance, swaps)
    return variables


def _estimate_second_order(y: FloatArray, group_count: int) -> IntervalEstimate:
    """Average ``(f(AB_i) - f(A)) (f(BA_j) - f(B))`` over the blocks in which those runs worked."""
    y = (y / np.nanstd(y, axis=(0, 1))).transpose(2, 0, 1)
    forward, reverse = y[..., 1 : 1 + group_count] - y[..., :1], y[..., -1 - group_count : -1]
    left, right = (
        np.stack([~np.isnan(x), np.nan_to_num(x), np.nan_to_num(x) ** 2])
        for x in (forward, reverse - y[..., -1:])
    )

    def estimate_rows(rows: slice) -> IntervalEstimate:
        count, total, squares = np.moveaxis(left[..., rows].swapaxes(2, 3) @ right, 1, -1)
        count = np.where(count > 1, count, np.nan)
        mean = total / count
        margin = get_t_quantile(count) * np.sqrt((squares / count - mean**2).clip(0) / (count - 1))
        return np.array([mean, mean - margin, mean + margin]).clip(0, 1)

    return build_pair_matrices(estimate_rows, group_count, len(y))
