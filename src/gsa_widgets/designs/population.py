"""A finite set of rows that stands for the inputs' joint distribution.

With dependent data these are the data's own rows, so no model of the dependence is fitted.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._types import BoolArray, EncodedRows, FloatArray, IndexArray
from ..inputs.sampler import Sampler
from ..inputs.space import InputSpace
from .sequence import generate_random_bits, generate_sobol_points

_MAX_CELLS = 1 << 24
_MIN_ROWS, _MAX_DRAWN_ROWS, _MAX_DATA_ROWS = 512, 1 << 14, 1 << 15
_CHUNK_CELLS = 1 << 20


@dataclass(frozen=True, eq=False)
class Population:
    """``rows``, in an order in which every prefix is a fair sample.

    ``is_sample`` is False if they are all the rows of the data, and so have no sampling error.
    """

    rows: EncodedRows
    is_nominal: BoolArray
    is_sample: bool

    def __len__(self) -> int:
        return len(self.rows)

    def get_indices(self, count: int) -> IndexArray:
        """Return the indices of the first ``count`` rows, which repeat in a small population."""
        return np.arange(count) % len(self)

    @cached_property
    def leverage(self) -> FloatArray:
        """How unusual each cell is in its column, scaled so that each column's mean is 1.

        It is the squared z-score of a number, and the inverse frequency of a level or of a gap.
        """
        leverage: FloatArray = np.empty(self.rows.shape, np.float32)
        step = max(1, _CHUNK_CELLS // len(self))
        for start in range(0, leverage.shape[1], step):
            columns = slice(start, start + step)
            leverage[:, columns] = _compute_numeric_leverage(self.rows[:, columns].astype(float))
        for j in np.flatnonzero(self.is_nominal):
            _, levels, counts = np.unique(self.rows[:, j], return_inverse=True, return_counts=True)
            leverage[:, j] = len(self) / (len(counts) * counts[levels])
        return leverage


def get_population(sampler: Sampler, seed: int) -> Population:
    """Return the population that ``sampler`` describes. The space keeps it."""
    return sampler.space.compute_once(_PopulationBuilder(sampler, sampler.name, seed))


@dataclass(frozen=True)
class _PopulationBuilder:
    """A function of the space that is equal for equal settings, as a key of its cache."""

    sampler: Sampler = field(compare=False)
    sampler_name: str
    seed: int

    def __call__(self, space: InputSpace) -> Population:
        row_count = max(_MAX_CELLS // len(space), _MIN_ROWS)
        if space.data is None or space.declared_marginals or self.sampler_name != "data":
            # Sobol' points are balanced at powers of two.
            row_count = min(1 << (row_count.bit_length() - 1), _MAX_DRAWN_ROWS)
            u = generate_sobol_points(row_count, self.sampler.dimension_count, self.seed)
            return Population(self.sampler.draw_rows(u), space.is_nominal, True)
        keys = generate_random_bits(len(space.row_order), 1, self.seed, "population")[:, 0]
        order = space.row_order[keys.argsort()[: min(row_count, _MAX_DATA_ROWS)]]
        return Population(space.get_data_rows(order), space.is_nominal, len(order) < len(keys))


def _compute_numeric_leverage(x: FloatArray) -> FloatArray:
    is_missing = ~np.isfinite(x)
    missing_count = is_missing.sum(axis=0)
    x[is_missing] = 0
    x /= np.abs(x).max(axis=0).clip(np.finfo(float).tiny)
    x -= x.sum(axis=0) / (len(x) - missing_count).clip(1)
    x[is_missing] = 0
    x *= x
    x /= x.mean(axis=0).clip(np.finfo(float).tiny)
    x += is_missing * (len(x) / missing_count.clip(1))
    mean = x.mean(axis=0)
    return np.divide(x, mean, out=np.ones_like(x), where=mean > 0)
