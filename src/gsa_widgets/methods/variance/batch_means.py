"""Ratio estimates with errors from batch means.

A batch is an aligned segment of the Sobol' sequence, so it has low discrepancy itself. The scatter
between batches therefore reflects the design's accuracy, which resampling single rows cannot.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from ..._types import FloatArray, IndexArray
from ...results.intervals import get_t_quantile

TINY = np.finfo(float).tiny
FOLD_COUNT = 4
_MIN_BATCHES = 24
_CHUNK_CELLS = 1 << 18
_sum_batch_products = partial(np.einsum, "b...,b...->...")
#: Indices stacked with the lower and upper bounds of their 95% intervals. Outputs come last.
IntervalEstimate: TypeAlias = FloatArray


class Batches:
    """Consecutive ranges of rows. Batch ``i`` is ``boundaries[i]:boundaries[i + 1]``."""

    def __init__(self, boundaries: IndexArray) -> None:
        self.boundaries, self.sizes = boundaries, np.diff(boundaries)
        #: The cross-fitting fold of each batch.
        self.folds = np.arange(len(self)) * FOLD_COUNT // len(self)

    @classmethod
    def from_blocks(cls, block_indices: IndexArray) -> Batches:
        """Split the base samples at these indices of the sequence into about 32 batches."""
        labels = block_indices >> max(0, (len(block_indices) // _MIN_BATCHES).bit_length() - 1)
        return cls(np.append(np.flatnonzero(np.diff(labels, prepend=-1)), len(block_indices)))

    def __len__(self) -> int:
        return len(self.sizes)

    def sum_terms(self, terms: FloatArray) -> FloatArray:
        """Return each batch's sum along the last axis, as a new first axis."""
        return np.moveaxis(np.add.reduceat(terms, self.boundaries[:-1], axis=-1), -1, 0)

    def sum_products(self, left: FloatArray, right: FloatArray) -> FloatArray:
        if np.ptp(self.sizes):
            return self.sum_terms(left * right)
        left, right = (side.reshape(*side.shape[:-1], len(self), -1) for side in (left, right))
        return np.moveaxis(np.vecdot(left, right), -1, 0)

    def sum_outer_products(self, left: FloatArray, right: FloatArray) -> FloatArray:
        """Map two arrays ``(groups, outputs, samples)`` to ``(batches, i, j, outputs)``."""
        left, right = left.transpose(1, 0, 2), right.transpose(1, 2, 0)
        sums = [left[..., i:j] @ right[:, i:j] for i, j in pairwise(self.boundaries.tolist())]
        return np.moveaxis(np.stack(sums), 1, -1)


@dataclass(frozen=True, eq=False)
class RatioEstimate:
    """An estimate, and each batch's contribution to its error along the first axis."""

    value: FloatArray
    errors: FloatArray

    @classmethod
    def from_sums(cls, numerators: FloatArray, denominators: FloatArray) -> RatioEstimate:
        """Estimate the ratio of two totals from batch sums, with errors by the delta method."""
        total = denominators.sum(axis=0)
        total = np.where(total > 0, total, np.nan)
        value = numerators.sum(axis=0) / total
        return cls(value, (numerators - value * denominators) / total)

    @cached_property
    def variance(self) -> FloatArray:
        count = len(self.errors)
        return _sum_batch_products(self.errors, self.errors) * count / (count - 1)

    def __sub__(self, other: RatioEstimate) -> RatioEstimate:
        return RatioEstimate(self.value - other.value, self.errors - other.errors)

    def combine_with(self, other: RatioEstimate, weight: FloatArray | None = None) -> RatioEstimate:
        """Return the weighted mean, by default that of minimum variance. NaN values are skipped."""
        weight = self.compute_optimal_weight(other) if weight is None else weight
        is_missing, is_other_missing = np.isnan(self.value), np.isnan(other.value)

        def interpolate(x: FloatArray, y: FloatArray) -> FloatArray:
            return np.where(is_missing, y, np.where(is_other_missing, x, x + weight * (y - x)))

        value = interpolate(self.value, other.value)
        return RatioEstimate(value, interpolate(self.errors, other.errors))

    def compute_optimal_weight(self, other: RatioEstimate) -> FloatArray:
        """Return the weight of ``other`` that minimizes the variance of the weighted mean."""
        difference = self.errors - other.errors
        covariance = _sum_batch_products(self.errors, difference)
        return (covariance / _sum_batch_products(difference, difference).clip(TINY)).clip(0, 1)

    def compute_interval(self, width_factor: float) -> IntervalEstimate:
        """Return Student's interval, scaled by ``width_factor`` and adjusted for skewness."""
        standard_error = np.sqrt(self.variance)
        margin = width_factor * (get_t_quantile(len(self.errors)) * standard_error)
        scaled = self.errors / standard_error.clip(TINY)
        skewness = _sum_batch_products(scaled * scaled, scaled)
        below, above = (margin * (1 + np.where(s > 0, 2, 0.6) * s) for s in (-skewness, skewness))
        return np.array([self.value, self.value - below, self.value + above])


def build_pair_matrices(
    estimate_rows: Callable[[slice], IntervalEstimate], group_count: int, output_count: int
) -> IntervalEstimate:
    """Build symmetric matrices with a NaN diagonal from chunks of rows of the upper triangle."""
    step = max(1, _CHUNK_CELLS // (_MIN_BATCHES * group_count * output_count))
    chunks = [estimate_rows(slice(start, start + step)) for start in range(0, group_count, step)]
    matrices = np.concatenate(chunks, axis=1)
    is_upper = np.triu(np.ones((group_count, group_count), bool), 1)[..., None]
    lower = np.where(is_upper.swapaxes(0, 1), matrices.swapaxes(1, 2), np.nan)
    return np.where(is_upper, matrices, lower)
