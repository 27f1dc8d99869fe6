"""Partition of a data set's columns into blocks: the components of its dependence graph."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ..._threads import limit_blas_threads
from ..._types import BoolArray, FloatArray, IndexArray
from ..space import InputSpace
from .constraint_detection import (
    find_connected_components,
    find_one_hot_blocks,
    get_standalone_mask,
)
from .independence_tests import FAMILYWISE_ERROR_RATE, IndependenceTests
from .inequalities import Inequality, drop_implied_inequalities, find_inequalities
from .repeats import RepeatedUnits, confirm_on_units, find_repeated_units

#: Above this many columns, only some pairs are tested, and rows are sampled by hot deck.
MAX_MODELED_COLUMNS = 512
_MAX_TEST_CELLS = 1_000_000
_MAX_TEST_ROWS = 5000
_CANDIDATE_PAIRS = 32


@dataclass(frozen=True, eq=False)
class DependenceStructure:
    """The ``blocks`` of dependent columns. ``example`` describes a significant dependence.

    ``unit_masks`` marks the unit-level columns of each kind of repeated unit.
    """

    example: str
    blocks: Sequence[IndexArray]
    one_hot_blocks: Sequence[IndexArray] = ()
    inequalities: Sequence[Inequality] = ()
    unit_masks: Sequence[BoolArray] = ()


@limit_blas_threads()
def find_dependence(space: InputSpace, version: int) -> DependenceStructure:
    """Split the columns into independent blocks, by the declared correlation or by tests.

    The sampler's ``version`` 1 detects neither repeated units nor inequalities.
    """
    d = len(space)
    if space.correlation is not None:
        correlated = (space.correlation != 0) & ~space.is_fixed & ~space.is_fixed[:, None]
        blocks = find_connected_components(map(np.flatnonzero, correlated), d)
        return DependenceStructure("", blocks)
    if d > MAX_MODELED_COLUMNS:
        return _find_wide_dependence(space, version)
    columns = np.arange(d)
    data = space.get_submatrix(space.sample_row_indices(_MAX_TEST_CELLS // max(d, 50)), columns)
    masks = find_repeated_units(data, space.is_nominal) if version > 1 else []
    units = [RepeatedUnits.from_rows(data, mask) for mask in masks]
    one_hot = confirm_on_units(
        lambda rows: find_one_hot_blocks(data[rows]), lambda block, mask: mask[block].all(), units
    )
    inequalities = find_minimal_inequalities(space, data, one_hot, units) if version > 1 else []
    tested = (data if masks else _drop_resampled_rows(data))[:_MAX_TEST_ROWS]
    tests = _run_tests(tested, space.is_nominal, masks)
    # A missed edge costs more than a false one, so edges use a less strict threshold.
    is_linked = np.triu(tests.p_values < 0.05 / d) | np.eye(d, dtype=bool)
    links = [*map(np.flatnonzero, is_linked), *tests.triples, *one_hot]
    links += [inequality.columns for inequality in inequalities]
    blocks = _extend_blocks_by_pca(find_connected_components(links, d), tests)
    example = _describe_dependence(space, columns, tests, d * (d - 1) / 2)
    if one_hot:
        example = f"{_format_input_names(space, one_hot[0])} form a one-hot block"
    if inequalities and not example:
        example = " never exceeds ".join(space.names[j] for j in inequalities[0].columns)
    return DependenceStructure(example, blocks, one_hot, inequalities, masks)


def _run_tests(
    data: FloatArray, nominal: BoolArray, unit_masks: Sequence[BoolArray]
) -> IndependenceTests:
    return IndependenceTests(data, nominal, [RepeatedUnits.from_rows(data, m) for m in unit_masks])


def find_minimal_inequalities(
    space: InputSpace,
    data: FloatArray,
    one_hot: Sequence[IndexArray],
    units: Sequence[RepeatedUnits],
) -> list[Inequality]:
    """Return the inequalities outside the ``one_hot`` blocks that no others imply."""
    standalone = get_standalone_mask(one_hot, len(space))
    inequalities = confirm_on_units(
        lambda rows: find_inequalities(space, data[rows], standalone),
        lambda inequality, mask: mask[inequality.columns].any(),
        units,
    )
    is_complete = np.asarray(~np.isnan(data).any(axis=0))
    return inequalities and drop_implied_inequalities(inequalities, is_complete)


def _drop_resampled_rows(data: FloatArray) -> FloatArray:
    """Drop duplicate rows that form no repeated units, since they would appear as dependence.

    Rows also repeat if all inputs have few levels; there the counts are real, and are kept.
    """
    rows = pd.Series([row.tobytes() for row in data])
    distinct = data[~rows.duplicated().to_numpy()]
    if len(distinct) < 30 or (rows.value_counts() > 1).mean() < 0.2:
        return data
    has_continuous = any(len(np.unique(column)) > 0.8 * len(distinct) for column in distinct.T)
    return distinct if has_continuous else data


def _extend_blocks_by_pca(blocks: list[IndexArray], tests: IndependenceTests) -> list[IndexArray]:
    """Add to each block the columns that correlate with its first principal component."""
    ranks, (n, d) = tests.ranks, tests.ranks.shape
    for _ in range(3):
        links = []
        for block in (block for block in blocks if 2 < len(block) < d):
            pc = ranks[:, block] @ np.linalg.eigh(ranks[:, block].T @ ranks[:, block])[1][:, -1]
            statistic = (pc @ ranks) ** 2 * (n - 1) / max(pc @ pc, 1e-12)
            statistic /= tests.design_effects[block].max(axis=0)
            links.append(np.union1d(block, np.flatnonzero(chdtrc(1, statistic) < 0.1 / d)))
        blocks = find_connected_components(blocks + links, d)
    return blocks


def _find_wide_dependence(space: InputSpace, version: int) -> DependenceStructure:
    """Return one block, and the first significant dependence among the candidate columns."""
    rows, all_columns = space.sample_row_indices(1000), np.arange(len(space))
    example, unit_masks = "", []
    for columns, pairs in _iter_candidate_columns(space, rows):
        data, nominal = space.get_submatrix(rows, columns), space.is_nominal[columns]
        masks = find_repeated_units(data, nominal) if version > 1 else []
        unit_masks += [np.isin(all_columns, columns[mask]) for mask in masks]
        tests = _run_tests(data, nominal, masks)
        if example := _describe_dependence(space, columns, tests, 2 * pairs):
            break
    return DependenceStructure(example, [all_columns], unit_masks=unit_masks)


def _iter_candidate_columns(
    space: InputSpace, rows: IndexArray
) -> Iterator[tuple[IndexArray, float]]:
    """Yield sets of columns to test, each with the number of pairs that it was selected from."""
    assert space.data is not None
    d, pair_count = len(space), 2.0 * _CANDIDATE_PAIRS**2
    starts = np.linspace(0, d - 2, _CANDIDATE_PAIRS).astype(int)
    yield np.union1d(starts, starts + 1), pair_count
    if not isinstance(space.data, np.ndarray):
        nonzeros = np.bincount(space.data.indices, minlength=d)
        yield np.sort(np.argsort(-nonzeros, kind="stable")[: 4 * _CANDIDATE_PAIRS]), 4 * pair_count
        return
    values = np.nan_to_num(space.data[rows[: max(64, 2**22 // d)]].astype(np.float32))
    values -= values.mean(axis=0)
    values /= np.maximum(np.sqrt(np.einsum("ij,ij->j", values, values)), 1e-30)
    # Sorting by a random projection makes duplicate columns adjacent.
    projection = np.random.default_rng(0).standard_normal(len(values), np.float32) @ values
    selected = []
    for order in (np.arange(d), np.argsort(np.abs(projection), kind="stable")):
        ordered = values.take(order, axis=1)
        similarity = np.abs(np.einsum("ij,ij->j", ordered[:, :-1], ordered[:, 1:]))
        best = np.argsort(-similarity, kind="stable")[: _CANDIDATE_PAIRS // 2]
        selected += [order[best], order[best + 1]]
    yield np.unique(selected), 2 * d + pair_count


def _describe_dependence(
    space: InputSpace, columns: IndexArray, tests: IndependenceTests, pair_count: float
) -> str:
    """Describe the strongest dependence that is significant among ``pair_count`` pairs."""
    significant = tests.p_values * pair_count < 0.75 * FAMILYWISE_ERROR_RATE
    if not significant.any():
        if len(tests.triples) == 0:
            return ""
        names = _format_input_names(space, columns[tests.triples[0]])
        return f"{names} depend on each other jointly"
    i, j = divmod(int(np.where(significant, tests.effect_size.round(9), -1).argmax()), len(columns))
    names, r = _format_input_names(space, columns[[i, j]]), tests.correlation[i, j]
    if space.is_nominal[columns[[i, j]]].any() or r == 0:
        return f"{names} go together"
    if r * r < tests.effect_size[i, j] / 2:
        return f"{names} are related, though not along a line"
    return f"{names} have a rank correlation of {r:.2f}"


def _format_input_names(space: InputSpace, columns: IndexArray) -> str:
    names = [space.names[j] for j in columns]
    names = names if len(names) <= 3 else [*names[:2], f"{len(names) - 2} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}"
