"""Which values the inputs' distributions can take."""

import numpy as np

from .._types import BoolArray, EncodedRows
from .space import InputSpace

#: A bound that was written with six digits may be off by this share of the input's range.
_BOUND_TOLERANCE = 1e-5


def find_unsupported_cells(space: InputSpace, rows: EncodedRows) -> BoolArray:
    """Return the mask of the cells of ``rows`` that are outside the support of their input.

    An input of a data set supports any value between its extremes.
    """
    if not len(rows):
        return np.zeros(rows.shape, bool)
    (low, high), width = space.support, np.ptp(space.span, axis=0)
    tolerance = _BOUND_TOLERANCE * np.where(width > 0, width, np.abs(low))
    is_outside = (rows < low - tolerance) | (rows > high + tolerance)
    is_declared = np.zeros(len(space), bool)
    for columns, _ in space.declared_marginals:
        is_declared[columns] = True
    needs_mass = (is_declared & ~space.is_continuous & (width > 0)) | np.isnan(rows)
    if needs_mass.any():
        is_outside |= needs_mass & ~(space.cdf(rows) > space.cdf(rows, strict=True))
    return is_outside
