"""Total indices from the changes of the output in swaps: ``E[change^2] / 2 Var Y`` (Jansen, 1999).

Estimates are stacked as value, lower bound and upper bound. A failed run is NaN, and only the
changes that need it are excluded.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._types import BoolArray, FloatArray, IndexArray
from ...designs.design import MatrixDesign
from ...designs.population import Population
from ...results.intervals import compute_sqrt_interval, get_t_quantile

#: An output beyond the population's, by more than this share of their range, is far outside.
_MAX_RANGE_EXCESS = 0.1


def create_reference_design(population: Population, n: int, group_count: int) -> MatrixDesign:
    """Return rows of the population for the output's variance, which every index divides by."""
    block_size = count_reference_rows(group_count)
    return MatrixDesign(population.rows[population.get_indices(n * block_size)], block_size)


def count_reference_rows(group_count: int) -> int:
    """Return the reference rows in a block: about a quarter as many as its swaps."""
    return min(max(group_count // 4, 2), 16)


@dataclass(frozen=True, eq=False)
class OutputScale:
    """Each output's standard deviation ``sd``, and the squared relative error of its variance."""

    sd: FloatArray
    variance_error: FloatArray
    #: The inverse size of a population that is itself a sample, or 0.
    population_error: float
    #: The smallest and largest outputs of the population's rows, of shape ``(2, outputs)``.
    bounds: FloatArray

    @classmethod
    def from_reference(cls, population: Population, y: FloatArray, blocks: IndexArray) -> Self:
        """Estimate it from the outputs of ``blocks`` of the reference design."""
        indices = (blocks[:, None] * y.shape[1] + np.arange(y.shape[1])) % len(population)
        y = y.reshape(-1, y.shape[2])[np.unique(indices, return_index=True)[1]]
        bounds = np.array([np.fmin.reduce(y), np.fmax.reduce(y)])
        scale = np.where(bounds[1] > bounds[0], bounds[1] - bounds[0], np.nan)
        squares = ((y - average_finite(y)) / scale) ** 2
        variance, count = average_finite(squares), np.isfinite(y).sum(axis=0).clip(1)
        error = average_finite((squares / variance - 1) ** 2) / count
        error *= 1 if population.is_sample else 1 - len(y) / len(population)
        return cls(scale * np.sqrt(variance), error, population.is_sample / len(population), bounds)

    def estimate_total(self, terms: FloatArray) -> FloatArray:
        """Return the mean of ``terms`` over base rows, with its interval."""
        value, count = average_finite(terms), np.isfinite(terms).sum(axis=0)
        count = np.where(count > 1, count, np.nan)
        error = average_finite((terms - value) ** 2) * (1 / (count - 1) + self.population_error)
        margin = get_t_quantile(count) * np.sqrt(error + value**2 * self.variance_error)
        return np.array([value, *compute_sqrt_interval(value, margin)])

    def mark_far_outputs(self, y: FloatArray) -> BoolArray:
        """Mark the outputs that lie far outside those of the population's rows."""
        margin = _MAX_RANGE_EXCESS * (self.bounds[1] - self.bounds[0])
        return (y < self.bounds[0] - margin) | (y > self.bounds[1] + margin)

    def compute_terms(self, deltas: FloatArray, weights: FloatArray | None = None) -> FloatArray:
        """Return Jansen's terms, as shares of the variance, for ``(rows, units, outputs)``."""
        terms = (deltas / self.sd) ** 2 / 2
        return terms if weights is None else terms * weights[..., None]


def average_finite(values: FloatArray) -> FloatArray:
    """Return the mean along the first axis without NaN, or NaN if nothing else is left."""
    is_finite = ~np.isnan(values)
    count = is_finite.sum(axis=0)
    return values.sum(axis=0, where=is_finite) / np.where(count, count, np.nan)
