"""Pseudo-random and Sobol' points in the unit cube. A sequence is a prefix of any longer one.

All randomness is a SplitMix64 hash of the seed, the stream's name, the row and the column. It does
not depend on the version of NumPy or SciPy, so an exported design can be rebuilt exactly. Sobol'
points get Owen's (1995) nested scrambling in its hash-based form (Burley, 2020).
"""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import qmc
from xxhash import xxh3_64_intdigest

from .._types import FloatArray, KeyArray
from .hashing import mix_bits

#: Columns past this many are pseudo-random: at usual sizes, later Sobol' columns repeat others.
MAX_SOBOL_COLUMNS = 256
_GOLDEN_GAMMA = 0x9E3779B97F4A7C15


def generate_random_bits(n: int, columns: int, seed: int, stream: str) -> KeyArray:
    """Return independent 64-bit integers, shape ``(n, columns)``."""
    origin = xxh3_64_intdigest(f"{stream}:{seed}".encode())
    by_column = mix_bits(np.arange(columns, dtype=np.uint64) * _GOLDEN_GAMMA + origin)
    return mix_bits(np.arange(n, dtype=np.uint64)[:, None] * _GOLDEN_GAMMA + by_column)


def generate_random_points(n: int, columns: int, seed: int, stream: str) -> FloatArray:
    """Return independent uniform points of the open unit cube, shape ``(n, columns)``."""
    return ((generate_random_bits(n, columns, seed, stream) >> 12).view(np.int64) + 0.5) / 2**52


def generate_sobol_points(n: int, columns: int, seed: int, stream: str = "base") -> FloatArray:
    """Return scrambled Sobol' points of the open unit cube, shape ``(n, columns)``."""
    d = min(columns, MAX_SOBOL_COLUMNS)
    unscrambled = qmc.Sobol(d, scramble=False, bits=32).random_base2((n - 1).bit_length())[:n]
    # On reversed digits, any bijection in which low bits decide high ones is a nested scramble.
    digits = _reverse_bits((unscrambled * 2.0**32).astype(np.uint32))
    round_keys = generate_random_bits(6, d, seed, stream).astype(np.uint32).reshape(3, 2, d)
    for offset, factor in round_keys:
        digits += offset
        digits ^= digits * (factor << 1)
    points = (_reverse_bits(digits) + 0.5) / 2**32
    if d == columns:
        return points
    return np.hstack([points, generate_random_points(n, columns - d, seed, f"{stream} padding")])


def _reverse_bits(values: NDArray[np.uint32]) -> NDArray[np.uint32]:
    values = values.byteswap()
    for shift, mask in ((4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
        high = values >> shift
        high &= mask
        values &= mask
        values <<= shift
        values |= high
    return values
