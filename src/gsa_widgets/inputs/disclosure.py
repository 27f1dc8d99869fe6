"""Disclosure control: which values of the user's data may appear in a report or a saved notebook.

A value may appear if `MIN_SHARED_ROWS` rows share it, or if the user declared it. Any other is
left out, or replaced by the mean of that many neighboring values (microaggregation).
"""

import numpy as np
from numpy.typing import ArrayLike

from .._types import BoolArray, FloatArray
from .batch_formats import to_dense
from .space import InputSpace

MIN_SHARED_ROWS = 5


def is_disclosable(space: InputSpace, j: int, values: ArrayLike) -> BoolArray:
    """Return which encoded ``values`` of column ``j`` may appear. A missing value may."""
    values = np.asarray(values, float)
    if space.data is None:
        return np.ones(values.shape, bool)
    counts = _count_matches(_get_sorted_column(space, j), values)
    is_allowed = (counts >= MIN_SHARED_ROWS) | np.isnan(values)
    if any(j in columns for columns, _ in space.declared_marginals):
        is_allowed |= counts == 0
        # Declared text and dates may have been picked from the data, as by a span of dates.
        if space.columns[j].levels is None and (codes := space.input(j).codes) is not None:
            is_allowed |= np.isin(values, codes)
    return is_allowed


def is_shared(space: InputSpace, j: int, values: ArrayLike) -> bool:
    """Return whether an aggregate of the rows whose column ``j`` is in ``values`` may appear."""
    if space.data is None:
        return True
    values, reference = np.unique(np.asarray(values, float)), _get_sorted_column(space, j)
    present = values[~np.isnan(values)]
    missing_count = (space.data.shape[0] - len(reference)) * (len(present) < len(values))
    row_count = _count_matches(reference, present).sum() + missing_count
    return bool(row_count >= MIN_SHARED_ROWS or is_disclosable(space, j, present).any())


def mask_values(space: InputSpace, j: int, values: ArrayLike) -> FloatArray:
    """Microaggregate the encoded ``values`` of ordered column ``j`` that are not disclosable."""
    values = np.asarray(values, float)
    if (is_allowed := is_disclosable(space, j, values)).all():
        return values
    return np.where(is_allowed, values, microaggregate(values, _get_sorted_column(space, j)))


def microaggregate(values: FloatArray, reference: FloatArray) -> FloatArray:
    """Replace each value by the mean of its run in the sorted, finite array ``reference``."""
    if not len(means := compute_run_means(reference)):
        return np.full(values.shape, np.nan)
    runs = (reference.searchsorted(values) // MIN_SHARED_ROWS).clip(max=len(means) - 1)
    return np.where(np.isnan(values), np.nan, means[runs])


def compute_run_means(values: FloatArray) -> FloatArray:
    """Average runs of `MIN_SHARED_ROWS` along the last axis. The last run takes the remainder."""
    count = values.shape[-1]
    starts = np.arange(count // MIN_SHARED_ROWS) * MIN_SHARED_ROWS
    return np.add.reduceat(values, starts, axis=-1) / np.diff(starts, append=count)


def _count_matches(reference: FloatArray, values: FloatArray) -> np.ndarray:
    return reference.searchsorted(values, "right") - reference.searchsorted(values)


def _get_sorted_column(space: InputSpace, j: int) -> FloatArray:
    """Return the values that are present in column ``j`` of the data, sorted."""
    cache = space.compute_once(_create_column_cache)
    if j not in cache:
        assert space.data is not None
        column = to_dense(space.data[:, [j]])[:, 0].astype(float)
        cache[j] = np.sort(column[~np.isnan(column)])
    return cache[j]


def _create_column_cache(space: InputSpace) -> dict[int, FloatArray]:
    return {}
