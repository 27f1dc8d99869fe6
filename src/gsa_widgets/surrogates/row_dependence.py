"""Detection of rows that are not independent: repeated subjects and time series.

A model can recognize a row's subject or time from its inputs, and recall the outputs of its
neighbours (Roberts et al., 2017). That needs a dependence in both the inputs and the outputs.
All functions take shuffled rows, with ``positions`` as their indices in the table.
"""

from collections.abc import Iterator
from itertools import permutations

import numpy as np
import pandas as pd

from .._types import BoolArray, EncodedRows, FloatArray, IndexArray
from .duplicate_rows import factorize_rows

_MAX_SUBJECT_CELLS, _MAX_SERIES_ROWS, _MAX_SERIES_COLUMNS = 200_000, 4000, 32
_MAX_KEY_COLUMNS, _MAX_TESTED_OUTPUTS = 8, 8
#: A column with fewer levels is a factor, not the key of subjects or a series.
_MIN_LEVELS = 8
#: Fewer subjects than `_MIN_LEVELS` need stronger evidence, and two cannot be validated.
_MIN_SUBJECTS = 3
_MIN_REPEAT_SHARE, _MAX_SUBJECT_SHARE = 0.25, 0.25
#: Random rows agree too often in a rare flag or a one-hot column for it to identify a subject.
_MAX_CHANCE_AGREEMENT = 0.75
#: Cohen's kappa of a column that may belong to the subject, and of one that the subject determines.
_MIN_KAPPA, _DETERMINED_KAPPA = 0.15, 0.6
_MIN_SERIES_ROWS, _SHORT_LAG, _Z_THRESHOLD = 30, 4, 2.5
_MIN_PANEL_FILL, _MIN_INTRACLASS_CORRELATION, _MIN_JUMP_RATIO = 0.5, 0.3, 1.5


def find_subject_columns(
    rows: EncodedRows,
    y: FloatArray,
    positions: IndexArray,
    duplicate_ids: IndexArray,
    is_nominal: BoolArray,
) -> IndexArray | None:
    """Return the columns that identify repeated subjects, the coarsest if there are several sets.

    From each key column, add the column in which rows of one group agree most, until the groups
    determine a further column. In a factorial design they never do.
    """
    count = _MAX_SUBJECT_CELLS // rows.shape[1]
    rows, scores, positions = rows[:count], _rank_outputs(y[:count]), positions[:count]
    n, distinct_count = len(rows), len(np.unique(duplicate_ids[:count]))
    max_subjects = distinct_count - _MIN_REPEAT_SHARE * n
    codes = np.column_stack([pd.factorize(column, use_na_sentinel=False)[0] for column in rows.T])
    level_counts = codes.max(axis=0) + 1
    chance = np.array([((np.bincount(column) / n) ** 2).sum() for column in codes.T])
    is_usable = (chance <= _MAX_CHANCE_AGREEMENT) & (level_counts <= max_subjects)
    if not is_usable.any():
        return None

    def compute_kappa(first: IndexArray, second: IndexArray) -> FloatArray:
        agreement = (codes[first] == codes[second]).mean(axis=0)
        return is_usable * (agreement - chance) / np.maximum(1 - chance, 1e-9)

    def grow_key(columns: list[int]) -> Iterator[tuple[int, list[int]]]:
        while (ids := factorize_rows(rows[:, columns])).max() < max_subjects:
            order = np.argsort(ids, kind="stable")
            is_pair = np.diff(ids[order]) == 0
            first, second = order[:-1][is_pair], order[1:][is_pair]
            kappa = compute_kappa(first, second)
            kappa[columns] = 0
            determined = np.flatnonzero(kappa >= _DETERMINED_KAPPA).tolist()
            # Two columns may be a factor and its label or category.
            is_key = bool(determined) and len(columns + determined) > 2
            numeric = [j for j in columns + determined if not is_nominal[j]]
            is_key = is_key or any(_is_repeated_measurement(rows[:, j]) for j in numeric)
            sizes = np.bincount(ids)
            if len(sizes) >= _MIN_LEVELS:
                is_key = is_key and sizes.max() <= _MAX_SUBJECT_SHARE * n
            else:
                distinct = [j for j in numeric if level_counts[j] == len(sizes)]
                is_key = _are_separate_measurements(rows[np.unique(ids, True)[1]][:, distinct])
            if is_key:
                if _is_correlated(scores[first], scores[second]):
                    yield len(sizes), columns
                return
            if kappa.max() < _MIN_KAPPA:
                return
            columns = [*columns, int(kappa.argmax())]

    usable = np.flatnonzero(is_usable)
    keys = [[int(j)] for j in usable[np.argsort(-level_counts[usable], kind="stable")]]
    # Columns with few levels identify a subject only together. Adjacent rows show which they are.
    order = np.argsort(positions)
    persistent = np.flatnonzero(compute_kappa(order[:-1], order[1:]) > 2 * _MIN_KAPPA).tolist()
    keys = keys[:_MAX_KEY_COLUMNS] + [persistent[:-1]] * (len(persistent) > 2)
    matches = [match for key in keys for match in grow_key(key)]
    matches = [match for match in matches if match[0] >= _MIN_LEVELS] or matches
    return np.sort(min(matches)[1]) if matches else None


def find_panel_column(rows: EncodedRows, y: FloatArray, is_nominal: BoolArray) -> IndexArray | None:
    """Return the column that identifies the units of a panel, such as firms observed every year.

    It and a column of times identify each row, and other inputs and ``y`` jump between units. In a
    factorial design no other input does, and a single series is continuous from year to year.
    """
    n, head = len(rows), rows[:_MAX_SERIES_ROWS]
    whole = np.flatnonzero((head == head.round()).all(axis=0)).tolist()
    counts = {j: len(pd.unique(rows[:, j])) for j in whole}
    counts = {
        j: count for j, count in counts.items() if _MIN_SUBJECTS <= count <= n / _MIN_SUBJECTS
    }
    pairs = [
        (unit, time)
        for unit, time in permutations(counts, 2)
        if not is_nominal[time] and n <= counts[unit] * counts[time] <= n / _MIN_PANEL_FILL
    ]
    matches = []
    for unit, time in pairs[: 2 * _MAX_KEY_COLUMNS]:
        order = np.lexsort((rows[:, time], rows[:, unit]))[:_MAX_SERIES_ROWS]
        is_boundary = np.diff(rows[order, unit]) != 0
        if not is_boundary.any() or not (is_boundary | (np.diff(rows[order, time]) != 0)).all():
            continue
        others = np.setdiff1d(np.flatnonzero(~is_nominal), [unit, time])
        scores = np.hstack([_rank_columns(rows[order][:, others]), _rank_outputs(y[order])])
        unit_means = pd.DataFrame(scores).groupby(rows[order, unit]).transform("mean").to_numpy()
        chance = (is_boundary.sum() + 1) / len(order)
        is_clustered = unit_means.var(axis=0) > chance + (1 - chance) * _MIN_INTRACLASS_CORRELATION
        if is_clustered[: len(others)].any() and is_clustered[len(others) :].any():
            steps = np.abs(np.diff(scores[:, is_clustered], axis=0))
            jumps = steps[is_boundary] / (steps[~is_boundary].mean(axis=0) + 1e-9)
            matches.append((np.median(jumps), unit))
    return np.array([max(matches)[1]]) if matches and max(matches)[0] > _MIN_JUMP_RATIO else None


def find_time_order(
    rows: EncodedRows,
    y: FloatArray,
    positions: IndexArray,
    is_nominal: BoolArray,
    is_date: list[bool],
) -> tuple[IndexArray, int | None] | None:
    """Return an order in which the rows are a time series, and the column that gives it, if any.

    The candidates are the table's order, and its stable sort by each column of ids or times.
    """
    if len(rows) < _MIN_SERIES_ROWS:
        return None
    table_order, scores = np.argsort(positions), _rank_outputs(y)
    sample = rows[table_order[:_MAX_SERIES_ROWS]]
    levels = [np.unique(column[np.isfinite(column)]) for column in sample.T]
    keys = [j for j, column in enumerate(sample.T) if is_date[j] or _is_index_column(column)]
    keys = sorted(keys, key=lambda j: -len(levels[j]))[:_MAX_KEY_COLUMNS]
    clocks = [j for j in keys if not is_nominal[j] and len(levels[j]) == len(sample)]
    numeric = [j for j, x in enumerate(levels) if not is_nominal[j] and len(x) >= _MIN_LEVELS]
    numeric = numeric[:: len(numeric) // _MAX_SERIES_COLUMNS + 1]
    for key in (None, *keys):
        order = table_order
        if key is not None:
            order = order[np.argsort(rows[order, key], kind="stable")]
        head = order[:_MAX_SERIES_ROWS]
        steps = np.diff(scores[order], axis=0)
        is_sorted_by_y = ((steps >= 0).all(axis=0) ^ (steps <= 0).all(axis=0)).any()
        if is_sorted_by_y or not _is_correlated(scores[order[:-1]], scores[order[1:]]):
            continue
        series = _rank_columns(rows[head][:, numeric])
        lags = (_SHORT_LAG, max(_SHORT_LAG, len(head) // 40))
        # With the time among the inputs, it is enough that y is a random walk.
        if _has_random_walk(series, lags) or (
            key in clocks and _has_random_walk(scores[head], lags[:1])
        ):
            return order, key
    return None


def _rank_columns(values: FloatArray) -> FloatArray:
    """Return standardized ranks, with 0 for missing values and constant columns."""
    ranks = pd.DataFrame(values, dtype=float).rank().to_numpy()
    ranks = np.nan_to_num(ranks - (np.isfinite(ranks).sum(axis=0) + 1) / 2)
    return ranks / np.maximum(ranks.std(axis=0), 1e-9)


def _rank_outputs(y: FloatArray) -> FloatArray:
    return _rank_columns(y[:, :: (y.shape[1] - 1) // _MAX_TESTED_OUTPUTS + 1])


def _is_correlated(first: FloatArray, second: FloatArray) -> bool:
    return bool(((first * second).sum(axis=0) > _Z_THRESHOLD * np.sqrt(len(first))).any())


def _is_index_column(column: FloatArray) -> bool:
    """Return whether the values are evenly spaced, and more evenly frequent than by chance."""
    levels, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    if len(levels) < _MIN_LEVELS or counts.var() > 0.25 * max(counts.mean() - 1, 0.1):
        return False
    return bool(np.median(gaps := np.diff(levels)) < 1.2 * gaps.min())


def _are_separate_measurements(values: FloatArray) -> bool:
    """Return whether two columns order the subjects differently, unlike two codings of a factor."""
    if len(values) < _MIN_SUBJECTS or values.shape[1] < 2:
        return False
    steps = np.diff(values[np.argsort(values[:, 0])], axis=0)
    return bool(((steps > 0).any(axis=0) & (steps < 0).any(axis=0)).any())


def _is_repeated_measurement(column: FloatArray) -> bool:
    """Return whether most values repeat, although they are too far apart to do so by rounding."""
    levels, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    if len(levels) < _MIN_LEVELS or counts[counts > 1].sum() < 0.75 * len(column):
        return False
    # Rounded values lie on a lattice, so adjacent gaps are often equal, also after a transform.
    return bool((np.abs(np.diff(np.log(np.diff(levels)))) < 0.1).mean() < 0.25)


def _has_random_walk(series: FloatArray, lags: tuple[int, ...]) -> bool:
    """Return whether a column moves both ways, and its second differences grow with their lag.

    In a sorted table a column is monotone, or a smooth trend plus noise, which has no such growth.
    """

    def compute_roughness(lag: int) -> FloatArray:
        differences = series[2 * lag :] - 2 * series[lag:-lag] + series[: -2 * lag]
        return np.median(np.abs(differences), axis=0)

    min_ratio = 1 + max(0.4, 5 / np.sqrt(len(series)))
    roughness = np.max([compute_roughness(lag) for lag in lags], axis=0)
    for column in series.T[roughness > min_ratio * compute_roughness(1) + 1e-9]:
        steps = np.diff(column)
        is_rising = steps[steps != 0] > 0
        reversal_count = (is_rising[1:] != is_rising[:-1]).sum()
        if 0.2 < is_rising.mean() < 0.8 and reversal_count > max(4, 0.05 * len(is_rising)):
            return True
    return False
