"""Whether the sampler's version 1 represents a table well enough to reuse its designs."""

import numpy as np

from .._types import BoolArray, EncodedRows
from ..designs.sequence import generate_sobol_points
from ..inputs.dependence.repeats import compute_unit_ids
from ..inputs.dependence.structure import find_dependence
from ..inputs.sampler import Sampler

_DRAWN_ROWS, _MAX_DATA_CELLS = 1024, 1 << 22
#: The share of rows that must keep each inequality.
_MIN_VALID_SHARE = 0.99
#: A model that copies a unit of the data in so many more of its rows has memorized the units.
_MAX_EXTRA_COPY_SHARE = 0.5


def are_previous_draws_valid(previous: Sampler, current: Sampler) -> bool:
    """Return whether ``previous`` keeps the inequalities, and takes no repeats for dependence."""
    if previous.name != current.name:
        return False
    space = current.space
    structure = space.compute_once(find_dependence, current.version)
    data = space.get_data_rows(space.sample_row_indices(_MAX_DATA_CELLS // len(space)))
    previous_rows, current_rows = (
        sampler.draw_rows(generate_sobol_points(_DRAWN_ROWS, sampler.dimension_count, 0))
        for sampler in (previous, current)
    )
    return all(
        inequality.is_satisfied(previous_rows).mean() >= _MIN_VALID_SHARE
        for inequality in structure.inequalities
    ) and all(
        _measure_copy_share(data, previous_rows, mask)
        <= _measure_copy_share(data, current_rows, mask) + _MAX_EXTRA_COPY_SHARE
        for mask in structure.unit_masks
    )


def _measure_copy_share(data: EncodedRows, rows: EncodedRows, mask: BoolArray) -> float:
    """Return the share of ``rows`` that equal a row of ``data`` in the columns of ``mask``."""
    ids = compute_unit_ids(np.r_[data[:, mask], rows[:, mask]].astype(float))
    return float(np.isin(ids[len(data) :], ids[: len(data)]).mean())
