"""Detection of values far outside the data, where nothing validates a surrogate."""

import numpy as np

from .._types import BoolArray, FloatArray
from ..designs.design import Design
from ..designs.sequence import generate_random_points
from ..errors import InputError
from ..inputs.batch_formats import to_dense
from ..inputs.space import InputSpace
from ..inputs.standardize import DataMatrix

#: A value is far outside the data if it is this share of the range beyond either end.
_RANGE_MARGIN = 0.1
_MAX_OUTSIDE_SHARE = 0.1
_CHECKED_CELLS, _CHECKED_ROW_BOUNDS = 1 << 18, (32, 1024)


class ObservedRange:
    """The range of each column of ``rows``, and whether it has missing values."""

    def __init__(self, rows: DataMatrix) -> None:
        if isinstance(rows, np.ndarray):
            bounds = np.fmin.reduce(rows), np.fmax.reduce(rows)
        else:
            bounds = to_dense(rows.nanmin(axis=0)).ravel(), to_dense(rows.nanmax(axis=0)).ravel()
        self.low, self.high = np.array(bounds, float)
        self.has_missing = np.isnan(np.ravel(rows.sum(axis=0)))

    def mark_far_values(self, values: FloatArray) -> BoolArray:
        """Mark the ``values`` far outside their column's range. The last axis is the columns."""
        margin = _RANGE_MARGIN * (self.high - self.low)
        is_near = (values >= self.low - margin) & (values <= self.high + margin)
        return ~(is_near | (np.isnan(values) & self.has_missing))


def raise_if_extrapolating(space: InputSpace, observed: ObservedRange, design: Design) -> None:
    """Raise `InputError` if, for some input, many rows of ``design`` are far outside the data."""
    count, index = (
        np.clip(_CHECKED_CELLS // len(space), *_CHECKED_ROW_BOUNDS),
        np.arange(len(design)),
    )
    if len(index) > count:
        points = generate_random_points(int(count), 1, 0, "extrapolation")
        index = np.unique((points * len(index)).astype(int))
    rows = design.build_rows(index)
    # The codes of labels have no range, and a label that X lacks cannot be requested.
    is_far = observed.mark_far_values(rows) & ~space.is_nominal
    shares = is_far.mean(axis=0)
    if shares.max() <= _MAX_OUTSIDE_SHARE:
        return
    j = int(shares.argmax())
    name, column = space.names[j], space.columns[j]
    values = np.array([observed.low[j], observed.high[j], rows[is_far[:, j], j][0]])
    decoded = values if column.levels is None else column.decode_values(values)
    low, high, example = (f"{x:.6g}" if isinstance(x, float) else x for x in decoded)
    if len(design) == 1:
        cause = f"This row has {name!r} = {example}, which is"
        remedy = "Choose a row within that range"
    else:
        cause = f"{shares[j]:.0%} of the requested values of {name!r}, such as {example}, are"
        remedy = "Keep the input within that range with set_input"
    raise InputError(
        f"{cause} far outside the data: rows with a value of y range from {low} to {high}. "
        f"There is no model, and a surrogate would extrapolate. {remedy}, add rows that cover "
        "the new values, or pass the model."
    )
