"""The categorical variables (states) of a mixture: categories, small counts and missingness."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._types import BoolArray, FloatArray, IndexArray
from .block import Chain, sample_categorical


def encode_states(rows: FloatArray, is_indicator: BoolArray) -> FloatArray:
    """Return ``isnan(rows)`` in the ``is_indicator`` columns; elsewhere ``rows``, inf for NaN."""
    missing = np.isnan(rows)
    return np.where(is_indicator, missing, np.where(missing, np.inf, rows))


@dataclass(frozen=True, eq=False)
class CategoricalVariable:
    """Columns that jointly take one of ``levels``, so no other combination is drawn.

    ``is_missing_indicator`` marks the columns of which only the missingness is modeled here.
    ``probabilities`` has shape ``(components, levels)``.
    """

    columns: IndexArray
    is_missing_indicator: BoolArray
    levels: FloatArray
    probabilities: FloatArray

    def compute_log_likelihood(
        self, rows: FloatArray, chain: Chain
    ) -> tuple[FloatArray, BoolArray | None]:
        """Return the kept cells' log likelihood by component, and the compatible levels."""
        given = encode_states(rows[:, self.columns], self.is_missing_indicator)
        chain = chain.select_columns(self.columns)
        if len(self.columns) == 1:
            index = self.levels[:, 0].searchsorted(given[:, 0]).clip(max=len(self.levels) - 1)
            is_evidence = chain.kept & (self.levels[index] == given)[:, None]
            return is_evidence * np.log(self.probabilities.T[index])[:, None], None
        # mismatch: the number of steps from a level's first mismatch with the row to the last stop.
        last = int(chain.stops.max())
        lead = (last - chain.steps).clip(0).astype(np.min_scalar_type(last))
        mismatch = np.zeros((len(rows), len(self.levels)), lead.dtype)
        for j in np.flatnonzero(lead.any(axis=0)):
            np.maximum(mismatch, (given[:, [j]] != self.levels[:, j]) * lead[:, [j]], out=mismatch)
        # An unobserved combination gets the levels that match it for the most steps.
        allowed = np.maximum(last - chain.stops, mismatch.min(axis=1, keepdims=True)).clip(max=last)
        compatible = mismatch[:, None] <= allowed.astype(mismatch.dtype)[:, :, None]
        return np.log(compatible @ self.probabilities.T), compatible

    def draw_levels(
        self, rows: FloatArray, components: IndexArray, compatible: BoolArray | None, u: FloatArray
    ) -> None:
        """Draw a level in each of ``components`` into ``rows``, shape ``(n, stops, columns)``."""
        index: IndexArray
        if compatible is None:
            index = self._stacked_cdf.searchsorted(components + u[:, None])
            index = (index - components * len(self.levels)).clip(0, len(self.levels) - 1)
        else:
            index = sample_categorical(self.probabilities[components] * compatible, u[:, None])
        drawn = self.levels[index]
        missing = np.where(self.is_missing_indicator, drawn == 1, np.isinf(drawn))
        drawn = np.where(self.is_missing_indicator, rows[..., self.columns], drawn)
        rows[..., self.columns] = np.where(missing, np.nan, drawn)

    @cached_property
    def _stacked_cdf(self) -> FloatArray:
        """The components' CDFs, concatenated, with that of component ``k`` shifted by ``k``."""
        cdf = self.probabilities.cumsum(axis=1)
        return (cdf / cdf[:, -1:] + np.arange(len(cdf))[:, None]).ravel()
