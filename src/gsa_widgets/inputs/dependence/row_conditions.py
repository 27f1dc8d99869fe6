"""All the conditions that a data set's rows satisfy, found without fitting its distribution."""

from dataclasses import dataclass

import numpy as np

from ..._threads import limit_blas_threads
from ..._types import BoolArray, FloatArray, IndexArray
from ..space import InputSpace
from .block_fitting import get_precision
from .constraint_detection import (
    find_constraints,
    find_formulas,
    find_one_hot_blocks,
    get_standalone_mask,
)
from .constraints import RowCondition
from .structure import MAX_MODELED_COLUMNS, find_minimal_inequalities

_MAX_COLUMNS, _MAX_ROWS = 2000, 5000
#: The relative error of a sum whose terms were rounded, for example to three decimals.
_ROUNDED_PRECISION = 3e-4


@dataclass(frozen=True, eq=False)
class OneHotCondition:
    """At least ``min_count`` and at most one of ``columns`` has its ``high`` value."""

    columns: IndexArray
    high: FloatArray
    min_count: int

    @classmethod
    def from_data(cls, data: FloatArray, columns: IndexArray) -> "OneHotCondition":
        high = data[:, columns].max(axis=0)
        return cls(columns, high, (data[:, columns] == high).sum(axis=1).min())

    def is_satisfied(self, rows: FloatArray) -> BoolArray:
        counts = (rows[:, self.columns] == self.high).sum(axis=1)
        return (self.min_count <= counts) & (counts <= 1)


@limit_blas_threads()
def find_row_conditions(space: InputSpace) -> list[RowCondition]:
    """Return the one-hot blocks, inequalities, formulas and functional dependencies of the data."""
    if space.data is None or len(space) > _MAX_COLUMNS:
        return []
    columns, nominal = np.arange(len(space)), space.is_nominal
    data = space.get_submatrix(space.sample_row_indices(_MAX_ROWS), columns)
    one_hot = find_one_hot_blocks(data)
    conditions: list[RowCondition] = [OneHotCondition.from_data(data, block) for block in one_hot]
    conditions += find_minimal_inequalities(space, data, one_hot, ())
    standalone = get_standalone_mask(one_hot, len(space))
    if standalone.sum() <= MAX_MODELED_COLUMNS:
        conditions += find_constraints(data, nominal, standalone, get_precision(space, columns))
        conditions += find_formulas(data, standalone & ~nominal, _ROUNDED_PRECISION, logs=False)
    return conditions
