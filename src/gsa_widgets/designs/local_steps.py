"""Designs that change one group of a population's rows: to another row's values, or by a step.

A swap may leave the data. A step goes to an edge of the row's own bin, so it stays near the data,
as in accumulated local effects (Apley and Zhu, 2020).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from .._threads import limit_blas_threads
from .._types import EncodedRows, FloatArray, IndexArray
from ..inputs.grouping import Grouping
from .pick_freeze import PickFreezeDesign
from .population import Population
from .sequence import generate_sobol_points

#: Even spacing in normal scores keeps the steps short in the tails, where the data are sparse.
_EDGE_PROBABILITIES = np.r_[0, ndtr(np.linspace(-2.5, 2.5, 15)), 1]
_MAX_PCA_ROWS, _MAX_PCA_COLUMNS = 2048, 128


@dataclass(frozen=True, eq=False)
class Units:
    """Sets of columns that change as one. Unit ``i`` is group ``labels[i]`` of ``grouping``.

    Columns outside every unit form one more group.
    """

    grouping: Grouping
    labels: IndexArray

    @classmethod
    def from_groups(cls, grouping: Grouping, unit_by_group: IndexArray) -> Self:
        """Merge the groups with equal values in ``unit_by_group``, where -1 means no unit."""
        labels, units = pd.factorize(unit_by_group[grouping.labels])
        merged = Grouping(tuple(map(str, units)), labels)
        return cls(merged, np.argsort(units)[int((units < 0).any()) :])

    @classmethod
    def from_selection(cls, grouping: Grouping, groups: IndexArray) -> Self:
        """Make a unit of each of ``groups``."""
        unit_by_group = np.full(len(grouping), -1)
        unit_by_group[groups] = np.arange(len(groups))
        return cls.from_groups(grouping, unit_by_group)

    def __len__(self) -> int:
        return len(self.labels)

    def get_columns(self, unit: int) -> IndexArray:
        return self.grouping.get_members(self.labels[unit])

    def create_design(self, population: Population, donors: IndexArray) -> PickFreezeDesign:
        """Give unit ``u`` of base row ``i`` the values of population row ``donors[i, u]``."""
        base = population.rows[population.get_indices(len(donors))]
        unit_by_label = np.full(len(self.grouping), -1)
        unit_by_label[self.labels] = np.arange(len(self))
        units, other = unit_by_label[self.grouping.labels], base.copy()
        columns = np.flatnonzero(units >= 0)
        other[:, columns] = population.rows[donors[:, units[columns]], columns]
        return PickFreezeDesign(base, other, self.grouping, has_other_row=False)

    def compute_output_deltas(self, y: FloatArray) -> FloatArray:
        """Return the change that each unit causes, from the outputs of `create_design`."""
        return y[:, 1 + self.labels] - y[:, :1]


@dataclass(frozen=True, eq=False)
class Swaps:
    """Each unit of each base row from a donor row, which is more often one with unusual values.

    A level that one row in a thousand has can hold much of the variance, and a fair sample would
    miss it. ``weights``, by base row and unit, undo the preference (the balance heuristic of Veach
    and Guibas, 1995, on the two orders of a pair of values).
    """

    units: Units
    donors: IndexArray
    weights: FloatArray
    design: PickFreezeDesign


def create_swaps(
    population: Population, units: Units, n: int, seed: int, is_stratified: bool = True
) -> Swaps:
    """Draw the swaps of ``n`` base rows. Stratifying costs a sort of each unit's values."""
    grouping, d = units.grouping, population.rows.shape[1]
    leverage = grouping.sum_by_group(population.leverage)[:, units.labels].T
    first_columns = grouping.order[grouping.starts[units.labels]]
    points = generate_sobol_points(n, 2 * d, seed)[:, d + first_columns]
    base_indices = population.get_indices(n)
    donors, weights = np.empty(points.shape, int), np.empty(points.shape)
    order = np.arange(len(population))
    for unit, (label, j) in enumerate(zip(units.labels, first_columns, strict=True)):
        density = (1 + leverage[unit].astype(float) / grouping.sizes[label]) / 2
        if is_stratified:
            order = np.argsort(population.rows[:, j], kind="stable")
        cumulative = density[order].cumsum()
        donors[:, unit] = order[cumulative.searchsorted(points[:, unit] * cumulative[-1])]
        weights[:, unit] = 2 / (density[base_indices] + density[donors[:, unit]])
    return Swaps(units, donors, weights, units.create_design(population, donors))


@dataclass(frozen=True, eq=False)
class Bins:
    """Quantile bins along one unit's ``positions``, which run over the population's rows.

    ``edge_rows`` are the population's rows at the edges. ``indices`` is each row's bin, or -1 if
    its value is missing. Rows on an edge alternate between the two bins that share it.
    """

    positions: FloatArray
    edge_rows: IndexArray
    indices: IndexArray
    is_ordered: bool

    def __len__(self) -> int:
        return max(len(self.edge_rows) - 1, 0)

    @property
    def edges(self) -> FloatArray:
        return self.positions[self.edge_rows]

    @property
    def is_discrete(self) -> bool:
        """Whether every value is an edge."""
        return bool(np.isin(self.positions[self.indices >= 0], self.edges).all())


def create_bins(population: Population, columns: IndexArray) -> Bins:
    """Bin a number by its value, and a nominal input or a group in an order of similarity."""
    is_ordered = len(columns) == 1 and not population.is_nominal[columns[0]]
    if is_ordered:
        positions = population.rows[:, columns[0]].astype(float)
    else:
        positions = _compute_similarity_positions(population, columns)
    present = np.flatnonzero(np.isfinite(positions))
    values, first = np.unique(positions[present], return_index=True)
    if len(values) > len(_EDGE_PROBABILITIES):
        edges = np.quantile(positions[present], _EDGE_PROBABILITIES, method="inverted_cdf")
        kept = values.searchsorted(np.unique(edges))
        values, first = values[kept], first[kept]
    indices = np.full(len(positions), -1)
    if len(values) > 1:
        below, above = (values.searchsorted(positions[present], side) for side in ("left", "right"))
        indices[present] = (np.where(present % 2, below, above) - 1).clip(0, len(values) - 2)
    return Bins(positions, present[first], indices, is_ordered)


@dataclass(frozen=True, eq=False)
class LocalSteps:
    """Each unit of each base row at the ``lower`` and at the ``upper`` edge of its bin."""

    units: Units
    bins: Sequence[Bins]
    lower: PickFreezeDesign
    upper: PickFreezeDesign


def create_local_steps(population: Population, units: Units, n: int) -> LocalSteps:
    """Create the steps of ``n`` base rows. A unit's rows do not depend on the other units."""
    bins = [create_bins(population, units.get_columns(unit)) for unit in range(len(units))]
    base_indices = population.get_indices(n)
    donors = np.tile(base_indices[:, None], (2, 1, len(units)))
    for unit, unit_bins in enumerate(bins):
        indices: IndexArray = unit_bins.indices[base_indices]
        is_binned = indices >= 0
        donors[:, is_binned, unit] = unit_bins.edge_rows[indices[is_binned] + np.c_[:2]]
    return LocalSteps(units, bins, *(units.create_design(population, rows) for rows in donors))


def _compute_similarity_positions(population: Population, columns: IndexArray) -> FloatArray:
    """Order a group by its first principal component, and levels by that of the other columns."""
    if len(columns) > 1:
        return _compute_principal_scores(population.rows, columns)
    levels: IndexArray = np.unique(population.rows[:, columns[0]], return_inverse=True)[1]
    scores = _compute_principal_scores(population.rows, np.flatnonzero(~population.is_nominal))
    means = np.bincount(levels, scores) / np.bincount(levels)
    return means.argsort(kind="stable").argsort()[levels].astype(float)


@limit_blas_threads()
def _compute_principal_scores(rows: EncodedRows, columns: IndexArray) -> FloatArray:
    if not len(columns):
        return np.zeros(len(rows))
    step = -(-len(columns) // _MAX_PCA_COLUMNS)
    x = np.nan_to_num(rows[:, columns[::step]].astype(float), posinf=0, neginf=0)
    x /= np.abs(x).max(axis=0).clip(np.finfo(float).tiny)
    x -= x.mean(axis=0)
    x /= x.std(axis=0).clip(1e-12)
    sample = x[:_MAX_PCA_ROWS]
    component = np.linalg.eigh(sample.T @ sample)[1][:, -1]
    # Rounding keeps the order, and so the design, the same on every machine.
    return (x @ component * np.copysign(1, component @ np.arange(1, len(component) + 1))).round(6)
