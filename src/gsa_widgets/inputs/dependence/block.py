"""The interface of a block's joint distribution, and the sampling primitives that it uses."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ..._types import BoolArray, EncodedRows, FloatArray, IndexArray


class Chain(NamedTuple):
    """Nested conditioning sets: each stop keeps the columns with ``steps < stop``.

    ``steps`` has one row for all rows, or one for each.
    """

    steps: IndexArray
    stops: IndexArray

    @property
    def kept(self) -> BoolArray:
        """The mask of the columns that each stop keeps, shape ``(len(steps), stops, d)``."""
        return self.steps[:, None] < self.stops[:, None]

    def select_columns(self, columns: IndexArray | slice) -> "Chain":
        return Chain(self.steps[:, columns], self.stops)


class BlockModel(ABC):
    """The joint distribution of a block of columns. Arguments hold only those columns."""

    #: The number of uniform variates that one row consumes.
    dimension_count: int
    #: The approximate array size per row and stop, which determines the batch size.
    cells_per_draw: int

    @abstractmethod
    def draw_chain(self, rows: EncodedRows, chain: Chain, u: FloatArray) -> EncodedRows:
        """Draw given each stop's kept columns, which the caller restores; ``(n, stops, d)``."""

    def draw_conditional(self, rows: EncodedRows, free: BoolArray, u: FloatArray) -> EncodedRows:
        """Return ``rows`` with the ``free`` cells drawn given the others."""
        drawn = self.draw_chain(rows, Chain(free.astype(int), np.ones(1, int)), u)[:, 0]
        return np.where(free, drawn, rows)

    def draw_for_masks(self, rows: EncodedRows, kept: BoolArray, u: FloatArray) -> EncodedRows:
        """Like `draw_chain`, given each mask in ``kept``. The masks need not be nested."""
        slots = np.zeros((len(rows), *kept.shape), rows.dtype)
        for slot in np.flatnonzero(~kept.all(axis=1)):
            slots[:, slot] = self.draw_chain(rows, Chain(1 - kept[[slot]], np.ones(1, int)), u)[
                :, 0
            ]
        return slots


class RepairedModel(BlockModel):
    """A model that corrects the draws of ``inner_model``, whose variates come first in ``u``."""

    inner_model: BlockModel

    @abstractmethod
    def repair_draws(
        self, drawn: EncodedRows, rows: EncodedRows, kept: BoolArray, u: FloatArray
    ) -> EncodedRows:
        """Correct ``drawn``, which holds ``rows`` where ``kept``; both are ``(n, slots, d)``."""

    def draw_chain(self, rows: EncodedRows, chain: Chain, u: FloatArray) -> EncodedRows:
        drawn = self.inner_model.draw_chain(rows, chain, u[:, : self.inner_model.dimension_count])
        return self._finish_draws(drawn, rows, chain.kept, u)

    def draw_for_masks(self, rows: EncodedRows, kept: BoolArray, u: FloatArray) -> EncodedRows:
        points = u[:, : self.inner_model.dimension_count]
        return self._finish_draws(
            self.inner_model.draw_for_masks(rows, kept, points), rows, kept, u
        )

    def _finish_draws(
        self, drawn: EncodedRows, rows: EncodedRows, kept: BoolArray, u: FloatArray
    ) -> EncodedRows:
        kept = np.broadcast_to(kept, drawn.shape)
        return self.repair_draws(np.where(kept, rows[:, None], drawn), rows, kept, u)


def sample_categorical(weights: FloatArray | BoolArray, u: FloatArray) -> IndexArray:
    """Sample an index along the last axis, with probability proportional to ``weights``."""
    cumulative = weights.cumsum(axis=-1)
    return (cumulative < u[..., None] * cumulative[..., -1:]).sum(axis=-1)


def sample_exponential_race(logs: FloatArray, weights: FloatArray, u: FloatArray) -> IndexArray:
    """Sample an index proportionally to ``weights * exp(logs)``, of shape ``(n, stops, K)``.

    This is the Gumbel-max trick with K exponential variates that all stops share, so the index
    rarely changes between stops. With equal ``logs`` it equals ``sample_categorical(weights, u)``.
    """
    odd = np.random.default_rng(0).integers(2**63, size=len(weights) + 1, dtype=np.uint64) * 2 + 1
    hashes = ((u * 2**53).astype(np.uint64)[:, None] | 1) * odd >> 11
    variates = -np.log(hashes / 2**53 + 2.0**-55)
    is_first = np.arange(len(weights)) == sample_categorical(weights, u)[:, None]
    times = variates[:, -1:] + np.where(is_first, 0, variates[:, :-1] / weights)
    return (logs - np.log(times + 1e-300)[:, None]).argmax(axis=2)


def is_different(left: EncodedRows, right: EncodedRows) -> BoolArray:
    """Return ``left != right``, with NaN equal to NaN."""
    unequal = left != right
    if left.dtype.kind == "f":
        unequal &= (left == left) | (right == right)
    return unequal
