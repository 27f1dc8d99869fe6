"""Which small inputs are safe to fix together, from a bound on the variance that a set holds.

Total indices add at worst linearly if the inputs are independent. Otherwise the changes that the
inputs cause may be correlated, and add at worst in their square roots (Minkowski's inequality).
"""

from collections.abc import Mapping

import numpy as np

from .._types import BoolArray, FloatArray
from .intervals import INTERVAL_SUFFIXES

#: The bound on an input's total index, as ``factor * index ** exponent``.
_TOTAL_INDEX_BOUNDS = {
    **dict.fromkeys(("ST", "ST_swap", "reliance", "bound"), (1.0, 1)),
    # A Shapley effect holds half of an interaction of two inputs, and a SHAP value half its root.
    "shapley": (2.0, 1),
    "mean_abs": (4.0, 2),
    # The variance of an input, in units of its range, is at most 1/4 (Popoviciu's inequality).
    "mu_star": (0.25, 2),
    "SRC": (1.0, 2),
    # Permuting an input adds twice its total index to the squared error.
    "permutation": (0.5, 1),
}
#: An input is tied with a larger one only if its bound is at least this fraction of the other's.
_MIN_TIE_RATIO = 0.1


def select_negligible_inputs(
    arrays: Mapping[str, FloatArray],
    index: str,
    magnitudes: tuple[FloatArray, ...],
    is_small: BoolArray,
    is_dependent: bool,
    max_share: float,
) -> tuple[BoolArray, FloatArray]:
    """Return the small inputs that can be fixed together, and a bound on their share by output.

    Inputs join from the smallest up. One whose interval overlaps that of an input which does not
    fit stays out too, since the sample cannot order them. Exact zeros always join.
    """
    if index == "shapley" and not is_dependent and "_ST" in arrays:
        index, magnitudes = "ST", tuple(arrays[f"_ST{x}"].clip(0) for x in INTERVAL_SUFFIXES)
    value, low, high = _bound_total_indices(arrays, index, magnitudes)
    unexplained = arrays.get("unexplained", 0)
    is_small = is_small & (arrays.get("_lacks_bound", 0) == 0)
    power = 2 if is_dependent and index != "shapley" else 1

    def accumulate_shares(value: FloatArray, high: FloatArray) -> FloatArray:
        roots, margins = value ** (1 / power), high ** (1 / power) - value ** (1 / power)
        return unexplained + (roots.cumsum(axis=0) + np.sqrt((margins**2).cumsum(axis=0))) ** power

    if "_can_fix" in arrays:
        can_fix = is_small & (arrays["_can_fix"] == 1)
    else:
        sizes = np.where(is_small, high, np.nan)
        order = np.argsort(sizes, axis=0)
        shares = accumulate_shares(*(np.take_along_axis(x, order, 0) for x in (value, sizes)))
        fits = np.empty_like(is_small)
        np.put_along_axis(fits, order, shares <= max_share, 0)
        min_low, min_value = (
            np.fmin.reduce(x, axis=0, where=is_small & ~fits, initial=np.inf) for x in (low, value)
        )
        is_tied = high >= np.maximum(0.99 * min_low, _MIN_TIE_RATIO * min_value)
        can_fix = (fits & ~is_tied) | (is_small & (high == 0))
    share = accumulate_shares(*(np.where(can_fix, x, 0) for x in (value, high)))[-1]
    return can_fix, np.where(can_fix.any(axis=0), share, 0)


def _bound_total_indices(
    arrays: Mapping[str, FloatArray], index: str, magnitudes: tuple[FloatArray, ...]
) -> FloatArray:
    """Return the bound on each input's total index, stacked with its interval. NaN is unknown."""
    sizes = np.array(magnitudes)
    if index not in _TOTAL_INDEX_BOUNDS:
        # ``unexplained`` is left by a fit without the small inputs, so it includes their share.
        return np.where((sizes[2] == 0) | ("unexplained" in arrays), 0 * sizes, np.nan)
    if index in ("mu_star", "mean_abs"):
        # An effect that is rare and large has a small mean, but not a small root mean square.
        sizes = np.fmax(sizes, _compute_rms_effects(arrays))
        sd = arrays.get("_output_sd", np.nan)
        sizes = np.where(sizes == 0, 0, sizes / np.where(sd > 0, sd, np.nan))
    factor, exponent = _TOTAL_INDEX_BOUNDS[index]
    return factor * sizes**exponent


def _compute_rms_effects(arrays: Mapping[str, FloatArray]) -> FloatArray | float:
    if "shap_values" in arrays:
        values = np.nan_to_num(arrays["shap_values"])
        return np.hypot.reduce(values, axis=0) / np.sqrt(len(values))
    return np.hypot(arrays.get("mu", 0), arrays.get("sigma", 0))
