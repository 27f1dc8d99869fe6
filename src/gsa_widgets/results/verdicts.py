"""A verdict on each input, from its interval, the noise floor and the unexplained variance."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from .._types import FloatArray
from .intervals import INTERVAL_SUFFIXES
from .negligible import select_negligible_inputs

MATTERS, MINOR, NEGLIGIBLE, UNDECIDED = "matters", "minor", "negligible", "cannot tell yet"
#: The values of the coordinate ``role``, besides "".
PROXY, REDUNDANT = "proxy only", "redundant"
#: The share of the variance that the negligible inputs may hold together.
MAX_NEGLIGIBLE_SHARE = 0.05
#: With a larger ``unexplained`` share of the variance, an input with a low index may cause it.
MAX_UNEXPLAINED = 0.05
#: With probability 0.95, this many samples hit an effect that is confined to a tenth of the space.
MIN_SAMPLES_FOR_SMALL = 30


def compute_magnitudes(arrays: Mapping[str, FloatArray], index: str) -> tuple[FloatArray, ...]:
    """Return ``abs(index)`` and its interval, which starts at 0 if the signed one contains 0."""
    value, low, high = (arrays[index + suffix] for suffix in INTERVAL_SUFFIXES)
    return np.abs(value), np.maximum(np.maximum(low, -high), 0), np.maximum(high, -low)


def compute_verdicts(
    arrays: Mapping[str, FloatArray],
    index: str,
    threshold: FloatArray | float,
    has_enough_samples: bool,
    is_dependent: bool,
) -> tuple[NDArray[np.str_], FloatArray]:
    """Return the verdicts on ``index``, of shape ``(inputs, outputs)``, and ``negligible_share``.

    An input matters if its whole interval is above both the noise floor and ``threshold``. It is
    small if the interval is below ``threshold``, unless samples are few or much is unexplained. The
    small inputs that are safe to fix together are negligible, and the others are minor. A method
    that measures sets itself supplies the arrays ``_can_fix`` and ``negligible_share``.
    """
    _, low, high = magnitudes = compute_magnitudes(arrays, index)
    matters = low > np.maximum(arrays.get("noise_floor", 0), threshold)
    is_small = (high <= threshold) & (arrays.get("unexplained", 0) <= MAX_UNEXPLAINED)
    is_small &= has_enough_samples
    can_fix, bound = select_negligible_inputs(
        arrays, index, magnitudes, is_small, is_dependent, MAX_NEGLIGIBLE_SHARE
    )
    verdicts = np.select([matters, can_fix, is_small], [MATTERS, NEGLIGIBLE, MINOR], UNDECIDED)
    measured = arrays.get("negligible_share", np.nan)
    return verdicts, np.where(np.isnan(measured), bound, measured)
