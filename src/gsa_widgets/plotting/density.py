"""Two-dimensional histograms, which replace scatter plots where rows may not be disclosed."""

from typing import Any

import numpy as np

from .._types import FloatArray
from ..inputs.disclosure import MIN_SHARED_ROWS

#: The numbers of bins along an axis that a density tries, from the finest.
BIN_COUNTS = (24, 16, 12, 9, 7, 5, 4, 3)
_MAX_SUPPRESSED_SHARE = 0.2
_ROUND_STEPS = np.array([1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10])


def compute_round_edges(values: FloatArray, row_count: int) -> list[FloatArray]:
    """Return sets of round bin edges, from fine to coarse, that do not depend on the extremes.

    ``values`` derive from ``row_count`` rows of data, and may repeat them.
    """
    present = values[np.isfinite(values)]
    tail = (MIN_SHARED_ROWS - 1) / max(row_count * len(present) / max(len(values), 1) - 1, 1)
    low, high = np.quantile(present, [tail, 1 - tail]) if tail <= 0.5 else (0, 0)

    def round_edges(width: float) -> FloatArray:
        steps = _ROUND_STEPS * 10 ** np.floor(np.log10(width))
        step = steps[steps.searchsorted(width).clip(max=len(steps) - 1)]
        return np.arange(np.floor(low / step), np.floor(high / step) + 2) * step

    return [round_edges((high - low or abs(high) or 1) / count) for count in BIN_COUNTS]


def build_density(
    x: FloatArray,
    y: FloatArray,
    x_edges: list[FloatArray],
    y_edges: list[FloatArray],
    row_count: int,
) -> dict[str, Any]:
    """Build each cell's share of the points, or 0 below `MIN_SHARED_ROWS` of ``row_count``.

    Use the first pair of ``x_edges`` and ``y_edges`` that suppresses few points, or else the last.
    """
    for edges in zip(x_edges, y_edges, strict=True):
        shares = np.histogram2d(x, y, edges)[0] / len(x)
        is_suppressed = shares < get_min_share(min(row_count, len(x)))
        if shares[is_suppressed].sum() <= _MAX_SUPPRESSED_SHARE * shares.sum():
            break
    return {"edges": edges, "shares": np.where(is_suppressed, 0, shares).astype(np.float32)}


def get_min_share(row_count: int) -> float:
    """Return the smallest share of a sample that stands for `MIN_SHARED_ROWS` of ``row_count``."""
    return MIN_SHARED_ROWS / row_count
