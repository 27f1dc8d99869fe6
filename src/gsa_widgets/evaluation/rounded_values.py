"""Comparison of numbers that a file may hold with fewer digits."""

import numpy as np

from .._types import BoolArray, FloatArray

#: A spreadsheet's general format keeps six digits at least.
RELATIVE_TOLERANCE = 1e-5


def compare_outputs(first: FloatArray, second: FloatArray) -> BoolArray:
    """Return a mask of the values that are equal, or equal after rounding to six or more digits."""
    is_equal = first == second
    a, b = first[~is_equal], second[~is_equal]
    is_close = np.abs(a - b) <= RELATIVE_TOLERANCE * np.abs(a)
    is_equal[~is_equal] = is_close & (is_rounded_to(a, b) | is_rounded_to(b, a))
    return is_equal


def is_rounded_to(exact: FloatArray, received: FloatArray) -> BoolArray:
    """Return where ``received`` is ``exact`` rounded to its last digit, or to single precision."""
    with np.errstate(over="ignore", invalid="ignore"):
        is_fractional = exact != exact.round()
        is_float32 = is_fractional & (exact.astype(np.float32) == received.astype(np.float32))
        error = np.abs(exact - received)
    tolerance = np.maximum(0.500001 * get_decimal_precision(received)[0], 1e-13 * np.abs(exact))
    return is_float32 | (error <= tolerance)


def get_decimal_precision(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the unit of each value's last digit, and its count of significant digits."""
    size = np.where(np.isfinite(values) & (values != 0), np.abs(values), 1)
    scale = 10 ** np.floor(np.log10(size))
    digits = np.full(values.shape, 17.0)
    for count in range(15, 0, -1):
        digits[np.abs(np.round(size / scale, count - 1) - size / scale) < 4e-15] = count
    last_digit = scale * 10 ** (1 - digits)
    # Trailing zeros of an integer are digits, until it is long enough to get an exponent.
    return np.where(size < 1e11, np.minimum(last_digit, 1), last_digit), digits
