"""Keys that identify rows by their contents.

A row's key is the sum, modulo 2^64, of a hash of each cell. A row that differs from another in a
few cells therefore gets its key in a few operations, without being built.

The last bits of an *inexact* column (a continuous SciPy distribution, or a continuous input with a
stated correlation) depend on the CPU. Format 2 rounds such a value x, for its hash only, to about
2^-38 of its local scale, min(IQR + |x - median|, distance to a bound of the support), so values
that crowd at a bound or far from 0 keep all their bits. Format 1 hashed every value exactly.
Stored studies hold these keys, so the hashes must never change.
"""

from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pandas as pd

from .._types import EncodedRows, FloatArray, IndexArray, KeyArray
from ..inputs.marginals import ParametricMarginals
from ..inputs.space import InputSpace

#: The spacing of the rounding grid, relative to the local scale.
RESOLUTION = 2.0**-38
_EXPONENT_MASK = np.uint64(0x7FF << 52)
_ALL = slice(None)
_Selection: TypeAlias = IndexArray | slice


def mix_bits(values: KeyArray) -> KeyArray:
    """Scramble 64-bit integers in place with SplitMix64's finaliser (Steele et al., 2014)."""
    values ^= values >> 30
    values *= 0xBF58476D1CE4E5B9
    values ^= values >> 27
    values *= 0x94D049BB133111EB
    values ^= values >> 31
    return values


def hash_cells(rows: EncodedRows, salts: KeyArray) -> KeyArray:
    """Hash each cell's exact value together with its column's salt."""
    values = rows.astype(np.float64 if rows.dtype.kind == "f" else np.int64, copy=False)
    return mix_bits(values.view(np.uint64) ^ salts)


@dataclass(frozen=True, eq=False)
class CellHasher:
    """Hashes the cells of rows for their keys.

    ``statistics`` has the median, IQR and support of ``inexact_columns``, shape ``(4, columns)``.
    ``corrections`` maps the exact hash of a cell to the hash that it had on another machine.
    """

    salts: KeyArray
    inexact_columns: IndexArray = field(default_factory=lambda: np.empty(0, int))
    statistics: FloatArray = field(default_factory=lambda: np.empty((4, 0)))
    is_rounding: bool = True
    corrections: pd.Series | None = None

    def hash_cells(self, rows: EncodedRows) -> KeyArray:
        columns = self.inexact_columns
        if len(columns) == len(self.salts):
            hashes = self.hash_inexact_cells(rows.astype(float, copy=False))
        else:
            hashes = hash_cells(rows, self.salts)
            if len(columns):
                hashes[:, columns] = self.hash_inexact_cells(rows[:, columns].astype(float))
        if self.corrections is not None:
            exact = hash_cells(rows, self.salts).ravel()
            indices = self.corrections.index.get_indexer(exact).reshape(hashes.shape)
            hashes[indices >= 0] = self.corrections.to_numpy()[indices[indices >= 0]]
        return hashes

    def hash_inexact_cells(self, x: FloatArray, selection: _Selection = _ALL) -> KeyArray:
        """Hash values of ``inexact_columns[selection]``, without ``corrections``."""
        salts = self.salts[self.inexact_columns[selection]]
        if not self.is_rounding:
            return hash_cells(x, salts)
        spacings = _convert_to_spacings(self.compute_scales(x, selection), x)
        rounded = x / spacings
        np.rint(rounded, out=rounded)
        rounded *= spacings
        rounded += 0.0  # Replaces -0.0.
        # Inverted salts keep a rounded value apart from an exact value that lies on the grid.
        bits = rounded.view(np.uint64)
        bits ^= ~salts
        return mix_bits(bits)

    def compute_scales(self, x: FloatArray, selection: _Selection = _ALL) -> FloatArray:
        """Return the local scale at values of ``inexact_columns[selection]``."""
        median, iqr, low, high = self.statistics[:, selection]
        scales = x - median
        np.abs(scales, out=scales)
        scales += iqr
        if np.isfinite(low).any():
            np.minimum(scales, x - low, out=scales)
        if np.isfinite(high).any():
            np.minimum(scales, high - x, out=scales)
        return scales

    def compute_spacings(self, x: FloatArray) -> FloatArray:
        """Return the distance from ``x`` to the next value that has another hash."""
        spacings = _convert_to_spacings(self.compute_scales(x), x) if self.is_rounding else 0
        return np.maximum(spacings, np.spacing(np.abs(x)))


def _convert_to_spacings(scales: FloatArray, x: FloatArray) -> FloatArray:
    """Overwrite ``scales`` with the spacings of the grid at ``x``, which are powers of 2."""
    scales *= RESOLUTION
    bits = scales.view(np.uint64)
    bits &= _EXPONENT_MASK
    if bits.min(initial=1) == 0:  # On a bound of the support, or near underflow.
        is_zero = bits == 0
        scales[is_zero] = np.spacing(np.abs(x[is_zero]))
    return scales


def get_hasher(space: InputSpace) -> CellHasher:
    """Return the hasher that defines the keys of rows of ``space``."""
    return space.compute_once(_create_hasher)


def _create_hasher(space: InputSpace) -> CellHasher:
    is_inexact = np.zeros(len(space), bool)
    if space.correlation is not None:
        is_inexact = np.count_nonzero(space.correlation, axis=0) > 1
    for columns, marginals in space.declared_marginals:
        is_inexact[columns] |= isinstance(marginals, ParametricMarginals)
    if not is_inexact.any() or not (is_inexact := is_inexact & space.is_continuous).any():
        return CellHasher(space.column_salts)
    probabilities = np.tile([[0.25], [0.5], [0.5 + 2.0**-12], [0.75]], len(space))
    lower, median, above_median, upper = space.quantile(probabilities).astype(float)
    # With a pole at the median, as in dgamma(0.1), the IQR overstates the scale there.
    iqr = np.minimum(upper - lower, (above_median - median) * 2.0**14)
    statistics = np.vstack([median, iqr, space.support])[:, is_inexact]
    return CellHasher(space.column_salts, np.flatnonzero(is_inexact), statistics)
