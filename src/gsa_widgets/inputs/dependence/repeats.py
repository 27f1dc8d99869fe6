"""Detection of units: draws repeated for each scenario, subjects over visits, or duplicate rows.

A unit is a set of rows that share their values in several columns. Those values are one
observation, however many rows repeat them. Tests allow for that by the design effect (Kish, 1965;
Rao and Scott, 1981), and fits hold out whole units.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd

from ..._types import BoolArray, FloatArray, IndexArray
from .constraint_detection import MAX_TURNING_POINTS

_T = TypeVar("_T")
#: Fewer units are the levels of a factor, whose combinations are kept as they are.
_MIN_UNITS = 20
_MIN_REPEAT_SHARE = 0.15
_MAX_KEY_CANDIDATES, _MAX_KEY_SIZE, _MAX_COMPARED_PAIRS = 16, 4, 1000
#: Cohen's kappa, among the rows of a unit, of a column that belongs to the unit.
_MIN_KAPPA = 0.75
_MIN_Z_SCORE = 4
#: The share of units that may coincide by chance. With more, they are the cells of a table.
_MAX_COLLISION_SHARE = 0.25
#: A column with more levels than this share of the units identifies them.
_MIN_IDENTIFIER_SHARE = 0.8
#: With fewer units for each row of a unit, text that names them is a category, such as a town.
_MIN_LABELED_UNIT_RATIO = 16


class RepeatedUnits:
    """The unit of each row. Within one, the ``is_unit_level`` columns are constant.

    ``ids`` numbers the units in order of first appearance.
    """

    def __init__(self, ids: IndexArray, is_unit_level: BoolArray) -> None:
        self.ids, self.is_unit_level = ids, is_unit_level

    @classmethod
    def from_rows(cls, data: FloatArray, is_unit_level: BoolArray) -> "RepeatedUnits":
        return cls(compute_unit_ids(data[:, is_unit_level]), is_unit_level)

    @cached_property
    def first_rows(self) -> IndexArray:
        """The index of one row of each unit."""
        return np.unique(self.ids, return_index=True)[1]

    @cached_property
    def repeat_count(self) -> float:
        """The mean size of a row's unit."""
        return float(np.bincount(self.ids)[self.ids].mean())

    def mark_labels(self, data: FloatArray, nominal: BoolArray) -> BoolArray:
        """Mark the nominal columns that name the units. Like row ids, they depend on nothing."""
        is_label = nominal & self.is_unit_level
        for j in np.flatnonzero(is_label):
            is_label[j] = len(np.unique(data[:, j])) > _MIN_IDENTIFIER_SHARE * len(self.first_rows)
        return is_label

    def compute_intraclass_correlations(self, values: FloatArray) -> FloatArray:
        """Return each column's correlation between two rows of one unit, clipped at 0."""
        centered = values - values.mean(axis=0)
        sums = pd.DataFrame(centered).groupby(self.ids).sum().to_numpy()
        inflation = (sums**2).sum(axis=0) / np.maximum((centered**2).sum(axis=0), 1e-12)
        correlations = (inflation - 1) / max(self.repeat_count - 1, 1e-12)
        return np.where(self.is_unit_level, 1, correlations.clip(0, 1))


def find_repeated_units(data: FloatArray, nominal: BoolArray) -> list[BoolArray]:
    """Return the mask of the unit-level columns of each kind of unit in the shuffled ``data``."""
    codes = _factorize_columns(data)
    counts = [np.bincount(column) for column in codes.T]
    level_counts = np.array([*map(len, counts)])
    chance = np.array([count @ count for count in counts]) / len(data) ** 2
    max_units, masks = (1 - _MIN_REPEAT_SHARE) * len(data), list[BoolArray]()

    def grow_key(key: list[int]) -> BoolArray | None:
        """Add the columns in which rows with equal ``key`` agree, until they form units."""
        for _ in range(_MAX_KEY_SIZE):
            ids = _factorize_codes(codes[:, key])
            if ids.max() + 1 > max_units:
                return None
            order = np.argsort(ids, kind="stable")
            pairs = np.flatnonzero(np.diff(ids[order]) == 0)[:_MAX_COMPARED_PAIRS]
            agreement = (codes[order[pairs]] == codes[order[pairs + 1]]).mean(axis=0)
            kappa = (agreement - chance) / np.maximum(1 - chance, 1e-12)
            z = kappa * np.sqrt(len(pairs) * (1 - chance) / chance)
            is_unit_level = (kappa >= _MIN_KAPPA) & (z > _MIN_Z_SCORE / 2)
            is_unit_level[key] = True
            # A column of scenarios or visits never repeats within a unit.
            has_scenarios = ((z < -_MIN_Z_SCORE) & (agreement < chance / 10)).any()
            sizes = np.bincount(ids)
            identifiers = is_unit_level & (level_counts > _MIN_IDENTIFIER_SHARE * len(sizes))
            is_label = identifiers & nominal
            are_draws = has_scenarios and len(sizes) >= _MIN_LABELED_UNIT_RATIO * sizes.mean()
            if (
                len(sizes) >= _MIN_UNITS
                and len(sizes) * chance[is_unit_level].prod() < _MAX_COLLISION_SHARE
                and (is_unit_level & ~is_label).sum() > 1
                # Otherwise a label and its attributes are a lookup table, which rows must keep.
                and (not is_label.any() or is_unit_level.all() or are_draws)
            ):
                is_designed = has_scenarios or _is_balanced(sizes)
                columns = is_unit_level if is_designed else identifiers & ~nominal
                rows = data[np.ix_(np.unique(ids, return_index=True)[1], columns)]
                if _has_separate_draws(rows):
                    return is_unit_level
            kappa[key] = 0
            if not (kappa := kappa * (z > _MIN_Z_SCORE)).any():
                return None
            key = [*key, int(kappa.argmax())]
        return None

    def iter_keys() -> Iterator[list[int]]:
        candidates = np.flatnonzero((level_counts <= max_units) & (level_counts >= _MIN_UNITS))
        candidates = candidates[np.argsort(-level_counts[candidates], kind="stable")]
        yield from ([j] for j in candidates[:_MAX_KEY_CANDIDATES].tolist())
        # Columns with few levels identify a unit only together: all but those of the scenarios.
        yield [j for j, count in enumerate(counts) if not _is_balanced(count)]

    for key in filter(None, iter_keys()):
        if not any(mask[key].any() for mask in masks) and (mask := grow_key(key)) is not None:
            masks.append(mask)
    return masks


def confirm_on_units(
    find: Callable[[IndexArray | slice], Sequence[_T]],
    is_per_unit: Callable[[_T, BoolArray], bool | np.bool_],
    units: Sequence[RepeatedUnits],
) -> list[_T]:
    """Return the relations that ``find(rows)`` detects.

    One for which ``is_per_unit(relation, is_unit_level)`` must show in one row of each unit.
    """
    relations = list(find(slice(None)))
    for unit in units:
        others = [r for r in relations if not is_per_unit(r, unit.is_unit_level)]
        if len(others) < len(relations):
            confirmed = find(unit.first_rows)
            relations = others + [r for r in confirmed if is_per_unit(r, unit.is_unit_level)]
    return relations


def compute_unit_ids(keys: FloatArray) -> IndexArray:
    """Number the distinct rows of ``keys`` in order of first appearance."""
    return _factorize_codes(_factorize_columns(keys))


def _is_balanced(sizes: IndexArray) -> bool:
    """Return whether ``sizes`` are much more even than those of random draws with replacement."""
    return bool(sizes.var() < 0.25 * (sizes.mean() - 1))


def _has_separate_draws(rows: FloatArray) -> bool:
    """Return whether the columns are not all smooth functions of one, like an age and its band."""
    if rows.shape[1] < 2:
        return False
    parent = _factorize_columns(rows).max(axis=0).argmax()
    steps = np.diff(np.nan_to_num(rows[np.argsort(rows[:, parent], kind="stable")]), axis=0)
    turns = (np.count_nonzero(np.diff(column[column != 0] > 0)) for column in steps.T)
    return any(count > MAX_TURNING_POINTS for count in turns)


def _factorize_columns(data: FloatArray) -> IndexArray:
    # Bit patterns factorize faster than floats, and make NaN a level.
    columns = np.ascontiguousarray(data.T).view(np.int64)
    return np.column_stack([pd.factorize(column)[0] for column in columns])


def _factorize_codes(codes: IndexArray) -> IndexArray:
    multipliers = np.random.default_rng(0).integers(2**62, size=codes.shape[1]) * 2 + 1
    return pd.factorize(codes @ multipliers)[0]
