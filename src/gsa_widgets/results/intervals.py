"""95% intervals, named as the result schema names them."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from .._types import FloatArray
from .schema import Variable

#: The suffixes of an index and of its interval's bounds.
INTERVAL_SUFFIXES = ("", "_low", "_high")
#: The half-width of a 95% interval, in standard errors, for a known variance.
NORMAL_QUANTILE = 1.959963984540054


def get_t_quantile(n: ArrayLike) -> FloatArray:
    """Return the half-width of a 95% interval, in standard errors estimated from ``n`` samples."""
    return stdtrit(np.asarray(n) - 1, 0.975)


def create_interval_variables(
    name: str, value: FloatArray, low: FloatArray, high: FloatArray
) -> dict[str, Variable]:
    return {name: value, f"{name}_low": low, f"{name}_high": high}


def create_t_interval_variables(
    name: str, value: FloatArray, error: FloatArray, n: ArrayLike, lower_limit: float = -np.inf
) -> dict[str, Variable]:
    """Return an index with Student's interval for the standard ``error`` of ``n`` samples."""
    margin = get_t_quantile(n) * error
    low = np.maximum(value - margin, lower_limit)
    return create_interval_variables(name, value, low, value + margin)


def compute_sqrt_interval(value: FloatArray, margin: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return an interval that is symmetric in the square root, for a mean of positive terms."""
    root = np.sqrt(value)
    step = margin / (2 * np.where(root > 0, root, 1))
    return np.minimum((root - step).clip(0) ** 2, value), np.maximum((root + step) ** 2, value)
