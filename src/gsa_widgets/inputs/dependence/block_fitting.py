"""Selection and fitting of each block's model, within limits on its rows and columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._threads import limit_blas_threads
from ..._types import BoolArray, IndexArray
from ..space import InputSpace
from .block import BlockModel
from .constraint_detection import find_connected_components, find_constraints, get_standalone_mask
from .constraints import ConstrainedModel, Constraint
from .gaussian_copula import GaussianCopula
from .hot_deck import HotDeckModel
from .inequalities import OrderedModel
from .one_hot import fit_one_hot_mixture
from .repeats import RepeatedUnits, compute_unit_ids, confirm_on_units
from .structure import MAX_MODELED_COLUMNS, DependenceStructure, find_dependence
from .structure_learning import select_mixture_or_tree

_MAX_MIXTURE_COLUMNS = 256
_MAX_FULL_SEARCH_COLUMNS = 32
_MAX_FIT_ROWS = 20_000
_MAX_FIT_CELLS = 1_000_000


@dataclass(frozen=True, eq=False)
class FittedBlock:
    """A block's columns, their model, and the sets of them under an exact constraint."""

    columns: IndexArray
    model: BlockModel
    constrained_sets: Sequence[IndexArray] = ()


@limit_blas_threads()
def fit_blocks(space: InputSpace, version: int) -> list[FittedBlock]:
    """Fit a model to each block of dependent columns. The result does not depend on a seed."""
    structure = space.compute_once(find_dependence, version)
    if space.data is None:
        return [FittedBlock(block, GaussianCopula(space, block)) for block in structure.blocks]
    return [_fit_block(space, block, structure, version) for block in structure.blocks]


def is_search_shortened(columns: IndexArray, version: int) -> bool:
    """Return whether the sampler's ``version`` may stop the search for the block's tree early."""
    return version > 1 and _MAX_FULL_SEARCH_COLUMNS < len(columns) <= MAX_MODELED_COLUMNS


def get_precision(space: InputSpace, columns: IndexArray) -> float:
    """Return the relative rounding error of a formula among ``columns``."""
    return 2e-7 if any(space.columns[j].dtype == np.float32 for j in columns) else 1e-13


def _fit_block(
    space: InputSpace, columns: IndexArray, structure: DependenceStructure, version: int
) -> FittedBlock:
    assert space.data is not None
    nominal, d = space.is_nominal[columns], len(columns)
    if d > MAX_MODELED_COLUMNS:
        rows = space.sample_row_indices(_MAX_FIT_ROWS)
        return FittedBlock(columns, HotDeckModel(space.data, rows, nominal))
    rows = space.sample_row_indices(min(_MAX_FIT_ROWS, _MAX_FIT_CELLS // d))
    data = space.get_submatrix(rows, columns)
    one_hot = _to_local_indices(structure.one_hot_blocks, columns)
    inequalities = [
        replace(inequality, columns=columns.searchsorted(inequality.columns))
        for inequality in structure.inequalities
        if inequality.columns[0] in columns
    ]
    # Dates in text are ordered if they bound each other.
    nominal &= get_standalone_mask([inequality.columns for inequality in inequalities], d)
    standalone = get_standalone_mask(one_hot, d)
    variable_count = standalone.sum() + len(one_hot)
    model: BlockModel = HotDeckModel(data, np.arange(len(data)), nominal)
    if variable_count > _MAX_MIXTURE_COLUMNS:
        return FittedBlock(
            columns, OrderedModel(model, inequalities, data) if inequalities else model
        )
    units = [_select_units(space, rows, columns, mask) for mask in structure.unit_masks]
    # The fit holds out the kind of unit that most of the block's columns belong to.
    main_units = max(units, key=lambda unit: unit.is_unit_level.sum(), default=None)
    unit_ids = np.arange(len(data)) if main_units is None else main_units.ids

    def find_exact_constraints(index: IndexArray | slice) -> list[Constraint]:
        return find_constraints(data[index], nominal, standalone, get_precision(space, columns))

    constraints = confirm_on_units(
        find_exact_constraints, lambda constraint, mask: mask[constraint.columns].all(), units
    )
    constrained = [constraint.columns for constraint in constraints]
    pairs = [pair for pair in constrained if len(pair) == 2]

    def fit_subset(indices: tuple[int, ...], score_nominal: bool) -> BlockModel:
        subset = np.array(indices)
        sets = _to_local_indices(one_hot, subset), _to_local_indices(pairs, subset)
        return fit_one_hot_mixture(
            data.take(subset, axis=1), nominal[subset], *sets, score_nominal, unit_ids
        )

    if len(data) >= 2 * variable_count:
        stops_early = is_search_shortened(columns, version)
        model = select_mixture_or_tree(fit_subset, data, nominal, one_hot, unit_ids, stops_early)
    if inequalities:
        model = OrderedModel(model, inequalities, data)
    if constraints:
        model = ConstrainedModel(model, constraints, data, inequalities)
    components = find_connected_components([*one_hot, *constrained], d)
    return FittedBlock(columns, model, [columns[component] for component in components])


def _select_units(
    space: InputSpace, rows: IndexArray, columns: IndexArray, is_unit_level: BoolArray
) -> RepeatedUnits:
    """Return the units of a block's ``rows``, which columns outside the block may identify."""
    keys = space.get_submatrix(rows, np.flatnonzero(is_unit_level))
    return RepeatedUnits(compute_unit_ids(keys), is_unit_level[columns])


def _to_local_indices(sets: Sequence[IndexArray], columns: IndexArray) -> list[IndexArray]:
    """Return the ``sets`` that lie within the sorted ``columns``, as indices into ``columns``."""
    return [columns.searchsorted(members) for members in sets if np.isin(members, columns).all()]
