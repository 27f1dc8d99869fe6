"""An upper bound on a total index, from steps that stay near the data.

A path joins the same quantile of every bin's local effects, so the mean variance along paths counts
interactions, which an accumulated local effect averages away. What lies between the edges of a bin
is added as a standard deviation. Swaps and paths are both 0 for an unread input, and they
overstate in different cases, so reliance is the smaller.
"""

import numpy as np

from ..._types import BoolArray, FloatArray, IndexArray
from ...designs.local_steps import Bins
from .totals import OutputScale

_PATH_COUNT = 256
#: A few rows cannot show where the output changes in an outer bin with less than this share of the
#: population, so all of its rows count as at the outer edge.
_TAIL_SHARE = 0.01
#: Base rows seldom hold the values of a donor whose swap has a smaller weight than this.
_RARE_DONOR_WEIGHT = 0.25
_BATCH_COUNT = 4


def estimate_capped_total(
    scale: OutputScale,
    bins: Bins,
    rows: IndexArray,
    donors: IndexArray,
    weights: FloatArray,
    deltas: FloatArray,
) -> FloatArray:
    """Estimate one unit's reliance, with its interval.

    ``rows`` and ``donors`` index the population. ``deltas`` has the shape ``(rows, 3, outputs)``:
    the change from the base row to its swap, its lower edge and its upper edge.
    """
    terms = scale.compute_terms(deltas[:, :1], weights[:, None])[:, 0]
    total = scale.estimate_total(terms)
    steps = deltas[:, 1:] / scale.sd
    is_usable = (bins.indices[rows] >= 0) & ~np.isnan(steps).any(axis=(1, 2))
    if not is_usable.any():
        return total
    is_spanned = _mark_spanned_swaps(bins, rows, donors, is_usable)
    is_spanned &= bins.is_ordered | (weights > _RARE_DONOR_WEIGHT)
    rest = scale.estimate_total(terms * ~is_spanned[:, None])
    rows, steps = rows[is_usable], steps[is_usable]
    bound = _compute_path_variance(bins, rows, steps)
    if not (is_capped := bound + rest[0] < total[0]).any():
        return total
    batches = np.array_split(np.arange(len(rows)), min(_BATCH_COUNT, len(rows)))
    by_batch = [_compute_path_variance(bins, rows[i], steps[i]) for i in batches]
    # The batches scatter as do the terms of a mean, whose interval they then give.
    interval = scale.estimate_total(np.array(by_batch) - np.mean(by_batch, axis=0) + bound)
    return np.where(is_capped, np.fmin(interval + rest, total), total)


def relax_caps(capped: FloatArray, uncapped: FloatArray) -> FloatArray:
    """Move ``capped`` toward ``uncapped``, both ``(3, groups, outputs)``, to cover the variance.

    Effects that add up to the output have standard deviations that sum to at least the output's
    (Minkowski's inequality). With a smaller sum, the output changes between clusters of the data,
    as a classifier's does, where steps do not reach.
    """
    roots = np.sqrt(capped)
    gaps = np.sqrt(uncapped) - roots
    deficit, slack = 1 - np.nansum(roots[0], axis=0), np.nansum(gaps[0], axis=0)
    fraction = (deficit / np.where(slack > 0, slack, np.inf)).clip(0, 1)
    return np.where(fraction * gaps > 0, (roots + fraction * gaps) ** 2, capped)


def _mark_spanned_swaps(
    bins: Bins, rows: IndexArray, donors: IndexArray, is_usable: BoolArray
) -> BoolArray:
    """Mark the swaps between present values that cross no bin without a step."""
    is_empty = np.bincount(bins.indices[rows[is_usable]], minlength=len(bins)) == 0
    empty_counts = np.r_[0, is_empty.cumsum()]
    low, high = np.sort([bins.indices[rows], bins.indices[donors]], axis=0)
    return (low >= 0) & (empty_counts[high + 1] == empty_counts[low])


def _compute_path_variance(bins: Bins, rows: IndexArray, steps: FloatArray) -> FloatArray:
    """Return the bound from the changes to the lower and upper edges, ``(rows, 2, outputs)``."""
    edges, is_present = bins.edges, bins.indices >= 0
    fractions = (bins.positions - edges[bins.indices]) / np.diff(edges)[bins.indices]
    effects = steps[:, 1] - steps[:, 0]
    residuals = steps[:, 0] + fractions[rows, None] * effects

    indices = np.where(is_present, bins.indices, len(bins))
    row_bins = indices[rows]
    for k, edge in ((0, 0), (len(bins) - 1, 1)):
        distances = np.abs(fractions - edge)
        is_tail = (indices == k) & (distances < 1)
        if is_tail.mean() < _TAIL_SHARE:
            # The step to an extreme value is long, except from the rows that are nearest to it.
            is_far = distances[rows] > distances[rows[row_bins == k]].min(initial=1)
            row_bins[(row_bins == k) & is_far] = -1
            fractions[is_tail] = edge
    indices, fractions = indices[is_present], fractions[is_present]
    moments = [np.bincount(indices, fractions**k, len(bins)) / len(indices) for k in range(3)]

    quantiles = (np.arange(_PATH_COUNT) + 0.5) / _PATH_COUNT
    level, mean, square = np.zeros((3, _PATH_COUNT, effects.shape[1]))
    for k, (share, first, second) in enumerate(zip(*moments, strict=True)):
        local = np.sort(effects[row_bins == k], axis=0)
        step = local[(quantiles * len(local)).astype(int)] if len(local) else 0
        mean += share * level + first * step
        square += share * level**2 + 2 * first * level * step + second * step**2
        level += step
    residual_variance = (residuals[row_bins >= 0] ** 2).mean(axis=0)
    variance = (square - mean**2).mean(axis=0).clip(0)
    return (np.sqrt(variance) + np.sqrt(residual_variance)) ** 2 * is_present.mean() ** 2
