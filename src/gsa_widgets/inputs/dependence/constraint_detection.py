"""Detection of exact constraints: one-hot blocks, formulas, and functional dependencies."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..._types import BoolArray, EncodedRows, FloatArray, IndexArray
from .constraints import Constraint, FormulaConstraint, LookupConstraint

#: The log odds against chance above which a functional dependency is accepted.
_MIN_LOG_ODDS = 20
MAX_TURNING_POINTS = 8
_SCREENING_ROWS = 400


def factorize_rows(rows: EncodedRows) -> IndexArray:
    """Return the rank of each row among the distinct rows."""
    codes = np.zeros(len(rows), int)
    for column in rows.T:
        ranks = np.unique(column, return_inverse=True)[1]
        codes = pd.factorize(codes * (ranks.max() + 1) + ranks, sort=True)[0]
    return codes


def find_connected_components(
    links: Iterable[IndexArray], d: int, min_size: int = 2
) -> list[IndexArray]:
    """Return the sets of at least ``min_size`` of the ``d`` columns that ``links`` connect."""
    links = [link for link in links if len(link)]
    if not links:
        return []
    members = np.concatenate(links)
    sources = np.repeat([link[0] for link in links], list(map(len, links)))
    graph = sparse.coo_array((np.ones(len(sources)), (sources, members)), shape=(d, d))
    labels = connected_components(graph, directed=False)[1]
    members = np.unique(members)
    sets = (members[labels[members] == label] for label in pd.unique(labels[members]))
    return [columns for columns in sets if len(columns) >= min_size]


def get_standalone_mask(sets: Iterable[IndexArray], d: int) -> BoolArray:
    """Return the mask of the ``d`` columns that are in none of ``sets``."""
    return ~np.isin(np.arange(d), np.concatenate([[], *sets]))


def find_one_hot_blocks(data: FloatArray) -> list[IndexArray]:
    """Find sets of binary columns of which no two are high in the same row."""
    high, low = data == data.max(axis=0), data == data.min(axis=0)
    columns = np.flatnonzero((high ^ low).all(axis=0))
    hot = high[:, columns].astype(np.float32)
    counts, disjoint = hot.sum(axis=0), hot.T @ hot == 0
    indices, unassigned = np.arange(len(columns)), np.ones(len(columns), bool)
    log_count, blocks = np.log(max(len(columns), 1)), list[IndexArray]()
    for first in indices:
        block, evidence = [first], 0.0
        eligible = unassigned & disjoint[first] & unassigned[first]
        while True:
            # The overlaps expected under independence. One-hot columns are usually adjacent.
            expected = counts * counts[block].sum() / len(data)
            joins = eligible & ((indices == block[-1] + 1) | (expected > 6 + 2 * log_count))
            if not joins.any():
                break
            block.append(joins.argmax())
            eligible &= disjoint[block[-1]]
            evidence += expected[block[-1]]
        if evidence > 6 + log_count:
            blocks.append(np.sort(columns[block]))
            unassigned[block] = False
    return blocks


def find_constraints(
    data: FloatArray, nominal: BoolArray, standalone: BoolArray, precision: float
) -> list[Constraint]:
    """Find formulas among the ``standalone`` columns, and functions of one such column."""
    numeric = standalone & ~nominal
    constraints: list[Constraint] = list(find_formulas(data, numeric, precision, logs=False))
    for constraint in constraints:
        # A rescaled copy would only duplicate the products of its original.
        numeric[constraint.columns[-1]] &= len(constraint.columns) > 2
    constraints += find_formulas(data, numeric, precision, logs=True)
    explained = {frozenset(constraint.columns.tolist()) for constraint in constraints}
    for parent in np.flatnonzero(standalone).tolist():
        screened = _find_dependents(data[:_SCREENING_ROWS], parent, nominal, confirm=False)
        for child in np.flatnonzero(screened).tolist():
            pair = np.array([parent, child])
            if child == parent or frozenset((parent, child)) in explained:
                continue
            if _find_dependents(data[:, pair], 0, nominal[pair], confirm=True)[1]:
                explained.add(frozenset((parent, child)))
                constraints.append(LookupConstraint(pair, data, nominal))
    return constraints


def find_formulas(
    data: FloatArray, numeric: BoolArray, precision: float, logs: bool
) -> Iterator[FormulaConstraint]:
    """Yield the columns that are a weighted sum or, with ``logs``, a product of powers.

    Gram-Schmidt orthogonalization leaves such a column no residual on the preceding columns.
    """
    with np.errstate(divide="ignore"):
        terms = np.log(np.abs(data)) if logs else data
    usable = np.isfinite(terms)
    candidates = np.flatnonzero(numeric & (usable.mean(axis=0) > 0.5))
    # Drop the columns with the most missing values until enough complete rows remain.
    while len(candidates) and usable[:, candidates].all(axis=1).sum() < len(candidates) + 12:
        candidates = np.delete(candidates, usable[:, candidates].sum(axis=0).argmin())
    terms = terms[usable[:, candidates].all(axis=1)][:, candidates]
    means, sds = terms.mean(axis=0), terms.std(axis=0)
    noise = precision * (np.abs(terms).max(axis=0, initial=0) + logs)
    basis, used = np.empty((len(candidates), len(terms))), list[int]()
    for j in np.flatnonzero(sds > 100 * noise):
        residual = terms[:, j] - means[j]
        for _ in range(2):
            residual = residual - (basis[: len(used)] @ residual) @ basis[: len(used)]
        if residual.std() > noise[j] + sds[j] * 10 * precision:
            basis[len(used)] = residual / np.linalg.norm(residual)
            used.append(int(j))
            continue
        scaled = (terms[:, used] - means[used]) / sds[used]
        slopes = np.linalg.lstsq(scaled, terms[:, j] - means[j])[0]
        parents = np.array(used)[np.abs(slopes) > 10 * (noise[j] + precision * sds[j])]
        formula = FormulaConstraint(candidates[[*parents, j]], data, logs, precision)
        if len(parents) and formula.is_satisfied(data).all():
            yield formula


def _find_dependents(data: FloatArray, parent: int, nominal: BoolArray, confirm: bool) -> BoolArray:
    """Return the mask of the columns that are a function of column ``parent``.

    With ``confirm``, ``data`` is one (parent, child) pair, which must be significant.
    """
    rows = np.fmin(data[np.argsort(data[:, parent], kind="stable")], np.finfo(float).max)
    rises, falls = rows[1:] > rows[:-1], rows[1:] < rows[:-1]
    changes = rises | falls
    repeats = ~changes[:, parent]
    consistent = ~changes[repeats].any(axis=0)
    # If the parent's values do not repeat, only a curve with few turning points is evidence.
    simple = np.minimum(rises.sum(axis=0), falls.sum(axis=0)) <= MAX_TURNING_POINTS
    for j in np.flatnonzero(consistent & ~simple):
        simple[j] = np.count_nonzero(np.diff(rises[changes[:, j], j])) <= MAX_TURNING_POINTS
    simple &= not nominal[parent]
    if not confirm:
        return consistent & (simple | nominal[parent] | (repeats.sum() > 2))
    _, codes, counts = np.unique(rows[:, 1], return_inverse=True, return_counts=True)
    surprisal = -np.log(counts[codes] / len(rows))
    by_repeats = surprisal[1:][repeats].sum() > _MIN_LOG_ODDS and repeats.mean() > 0.5
    by_shape = surprisal.sum() > _MIN_LOG_ODDS + MAX_TURNING_POINTS * np.log(len(rows))
    return consistent & (by_repeats | (simple & by_shape))
