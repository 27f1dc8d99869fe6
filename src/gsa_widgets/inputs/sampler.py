"""Samplers: deterministic maps from points u of the unit cube to rows of inputs.

`Sampler` draws independent inputs by inverse transform sampling, x_j = F_j^-1(u_j).
`DependentSampler` draws each block of dependent columns from a model in `dependence`. Both sample
conditionally, from p(x_free | x_kept). Exported designs are rebuilt from these draws, so a change
to any draw needs a new `SAMPLER_VERSION`. Version 2 adds repeated units and inequalities, and
can shorten the search for a wide block's model. Otherwise it draws as version 1 does.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from .._threads import limit_blas_threads
from .._types import BoolArray, EncodedRows, FloatArray, IndexArray
from .dependence.block import Chain
from .dependence.block_fitting import FittedBlock, fit_blocks, is_search_shortened
from .dependence.constraint_detection import get_standalone_mask
from .dependence.hot_deck import HotDeckModel
from .dependence.structure import MAX_MODELED_COLUMNS, find_dependence
from .marginals import Marginals, TabulatedMarginals
from .space import InputSpace

SAMPLING_MODES = ("auto", "independent", "data")
SAMPLER_VERSION = 2
_CHUNK_CELLS = 1 << 21
_DUPLICATE_CHECK_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Sampler:
    """Draws each input from its marginal. ``reason`` explains why this sampler was selected.

    A sampler has no random state: ``u`` holds one point of the open unit cube per row, shape
    ``(n, dimension_count)``.
    """

    name: ClassVar[str] = "independent"
    space: InputSpace
    reason: str = ""
    #: Run ids record it. It is 0 if the draws are independent in every version.
    version: int = 0
    #: The ``sampling`` mode with which version 1 may draw other rows, or None if it draws the same.
    previous_mode: str | None = None

    @property
    def previous(self) -> "Sampler | None":
        """The sampler of version 1, if its draws may differ."""
        if self.previous_mode is None:
            return None
        return self.space.compute_once(select_sampler, self.previous_mode, 1)

    def select_version(self, version: int) -> "Sampler":
        """Return the sampler that drew the designs whose run ids record ``version``."""
        previous = self.previous if version < SAMPLER_VERSION else None
        return previous or replace(self, previous_mode=None)

    @property
    def dimension_count(self) -> int:
        """The number of uniform variates that one row consumes."""
        return len(self.space)

    @property
    def constrained_sets(self) -> tuple[IndexArray, ...]:
        """Sets of columns under an exact constraint, such as duplicates or a one-hot block."""
        return ()

    @property
    def ordered_pairs(self) -> tuple[IndexArray, ...]:
        """Pairs of columns of which the first never exceeds the second."""
        return ()

    @property
    def is_duplicate_column(self) -> BoolArray:
        """The mask of columns whose constrained set holds only exact duplicates."""
        is_duplicate = np.zeros(len(self.space), bool)
        for columns in self.constrained_sets:
            rows = self.space.sample_row_indices(_DUPLICATE_CHECK_ROWS)
            cells = np.nan_to_num(self.space.get_submatrix(rows, columns))
            is_duplicate[columns] = np.ptp(cells, axis=1).max() == 0
        return is_duplicate

    @property
    def is_resampling(self) -> bool:
        """Whether a block is sampled by hot deck, which copies values from rows of the data."""
        return False

    def draw_rows(self, u: FloatArray) -> EncodedRows:
        """Draw one row for each point of ``u``."""
        return self.space.quantile(u)

    def draw_conditional(self, rows: EncodedRows, free: BoolArray, u: FloatArray) -> EncodedRows:
        """Return ``rows`` with the ``free`` columns drawn conditionally on the others.

        ``rows`` and ``free`` each have one row for all points, or one per point. With every column
        free, the result is ``draw_rows(u)``.
        """
        return self.draw_chain(rows, np.asarray(free).astype(int), u, np.array([1]))[:, 0]

    def draw_chain(
        self, rows: EncodedRows, steps: IndexArray, u: FloatArray, stops: IndexArray
    ) -> EncodedRows:
        """Draw given nested sets of columns, shape ``(n, stops, d)``, at about one draw's cost.

        Each stop keeps the columns of ``rows`` with ``steps < stop`` and draws the others.
        """
        kept = Chain(np.atleast_2d(steps), np.asarray(stops)).kept
        return np.where(kept, rows[:, None], self.draw_rows(u)[:, None])

    def draw_for_masks(self, rows: EncodedRows, free: BoolArray, u: FloatArray) -> EncodedRows:
        """Apply `draw_conditional` for each mask in ``free``, shape ``(n, masks, d)``."""
        return np.where(free, self.draw_rows(u)[:, None], rows[:, None])


@dataclass(frozen=True, eq=False)
class DependentSampler(Sampler):
    """Draws the columns of each dependent block jointly, and the others independently."""

    name: ClassVar[str] = "data"
    version: int = SAMPLER_VERSION

    @cached_property
    def fitted_blocks(self) -> Sequence[FittedBlock]:
        """The model of each block, fitted on first use and shared by all samplers of the space."""
        return self.space.compute_once(fit_blocks, self.version)

    @cached_property
    def dimension_count(self) -> int:
        block_total = sum(block.model.dimension_count for block in self.fitted_blocks)
        return block_total + len(self._independent_columns) + len(self._redeclared_marginals)

    @property
    def constrained_sets(self) -> tuple[IndexArray, ...]:
        sets = (columns for block in self.fitted_blocks for columns in block.constrained_sets)
        unpinned = (columns[~self._is_pinned[columns]] for columns in sets)
        return tuple(columns for columns in unpinned if len(columns) > 1)

    @property
    def ordered_pairs(self) -> tuple[IndexArray, ...]:
        structure = self.space.compute_once(find_dependence, self.version)
        return tuple(inequality.columns for inequality in structure.inequalities)

    @property
    def is_resampling(self) -> bool:
        return any(isinstance(block.model, HotDeckModel) for block in self.fitted_blocks)

    def draw_rows(self, u: FloatArray) -> EncodedRows:
        placeholder = np.zeros((1, len(self.space)), self.space.dtype)
        return self.draw_conditional(placeholder, np.ones(len(self.space), bool), u)

    def draw_chain(
        self, rows: EncodedRows, steps: IndexArray, u: FloatArray, stops: IndexArray
    ) -> EncodedRows:
        steps = np.where(self._is_pinned, np.max(stops), np.atleast_2d(steps))
        chain = Chain(steps, np.asarray(stops))
        return self._fill_slots(rows, chain.kept, u, chain)

    def draw_for_masks(self, rows: EncodedRows, free: BoolArray, u: FloatArray) -> EncodedRows:
        return self._fill_slots(rows, ~(free | self._is_pinned)[None], u)

    @limit_blas_threads()
    def _fill_slots(
        self, rows: EncodedRows, kept: BoolArray, u: FloatArray, chain: Chain | None = None
    ) -> EncodedRows:
        """Return ``rows`` where ``kept`` and draws elsewhere, shape ``(n, slots, d)``.

        With the ``chain`` of nested masks ``kept``, a block draws all its slots at once.
        """
        n, (slot_count, d) = len(u), kept.shape[1:]
        slots = np.zeros((n, slot_count, d), self.space.dtype)
        sizes = [block.model.dimension_count for block in self.fitted_blocks]
        sizes.append(len(self._independent_columns))
        *u_blocks, u_independent, u_ties = np.split(u, np.cumsum(sizes), axis=1)
        if len(self._independent_columns):
            points = np.full((n, d), 0.5)
            points[:, self._independent_columns] = u_independent
            slots[:] = self.space.quantile(points)[:, None]
        # A redeclared column enters its block's model as the data's value of the same rank.
        given = np.broadcast_to(rows, (n, d)).copy()
        for (j, empirical, declared), v in zip(self._redeclared_marginals, u_ties.T, strict=True):
            given[:, j] = _map_quantiles(given[:, j], declared, empirical, v)
        for block, points in zip(self.fitted_blocks, u_blocks, strict=True):
            columns = slice(None) if len(block.columns) == d else block.columns
            if kept[..., columns].all():
                continue
            model = block.model
            cells_per_row = model.cells_per_draw * (slot_count + 3 if chain else 4)
            size = max(1, _CHUNK_CELLS // max(cells_per_row, slot_count * len(block.columns) // 4))
            for i in (slice(start, start + size) for start in range(0, n, size)):
                if chain:
                    steps = chain.steps[i if len(chain.steps) > 1 else slice(1), columns]
                    drawn = model.draw_chain(
                        given[i, columns], Chain(steps, chain.stops), points[i]
                    )
                else:
                    drawn = model.draw_for_masks(given[i, columns], kept[0][:, columns], points[i])
                slots[i, :, columns] = drawn
        for (j, empirical, declared), v in zip(self._redeclared_marginals, u_ties.T, strict=True):
            drawn = _map_quantiles(slots[..., j].ravel(), empirical, declared, v.repeat(slot_count))
            slots[..., j] = drawn.reshape(n, -1)
        np.copyto(slots, rows[:, None], where=kept, casting="unsafe")
        return slots

    @cached_property
    def _independent_columns(self) -> IndexArray:
        blocks = [block.columns for block in self.fitted_blocks]
        return np.flatnonzero(get_standalone_mask(blocks, len(self.space)))

    @cached_property
    def _is_pinned(self) -> BoolArray:
        """The mask of columns redeclared as a constant, on which no draw is conditioned."""
        pinned = np.zeros(len(self.space), bool)
        for j, _, _ in self._redeclared_marginals:
            pinned[j] = self.space.is_fixed[j]
        return pinned

    @cached_property
    def _redeclared_marginals(self) -> list[tuple[int, Marginals, Marginals]]:
        """``(column, empirical, declared)`` for each dependent column with a declared marginal."""
        data = self.space.data
        return [
            (j, TabulatedMarginals.from_rows(data[:, [j]]), marginals.select_columns(np.array([i])))
            for columns, marginals in self.space.declared_marginals
            for i, j in enumerate(columns.tolist())
            if data is not None and j not in self._independent_columns
        ]


def _map_quantiles(
    values: EncodedRows, source: Marginals, target: Marginals, u: FloatArray
) -> EncodedRows:
    """Map ``values`` from ``source`` to ``target`` by rank. ``u`` breaks ties."""
    low, high = source.cdf(values[:, None], strict=True), source.cdf(values[:, None])
    return target.quantile((low + (high - low) * u[:, None]).clip(1e-12, 1 - 1e-12))[:, 0]


def select_sampler(space: InputSpace, sampling: str, version: int = SAMPLER_VERSION) -> Sampler:
    """Return the sampler for the mode ``sampling``. Neither the choice nor the fit has a seed."""
    if sampling == "independent" or (space.data is None and space.correlation is None):
        return Sampler(space, "Each input is drawn from its own distribution.")
    structure = space.compute_once(find_dependence, version)
    if space.correlation is not None:
        if sampling == "auto" and not structure.blocks:
            return Sampler(space, "The stated correlations are all 0, so inputs are drawn alone.")
        return DependentSampler(space, "Rows are drawn with the stated correlations.", version)
    previous_mode = sampling if structure.unit_masks or structure.inequalities else None
    if sampling == "auto" and not structure.example:
        tested = "the pairs of inputs tested" if len(space) > MAX_MODELED_COLUMNS else "the inputs"
        reason = f"The data show no dependence among {tested}, so each is drawn alone."
        return Sampler(space, reason, version if previous_mode else 0, previous_mode)
    reason = "Rows are drawn like the data, as asked, though it shows no clear dependence."
    if structure.example:
        reason = f"The inputs are dependent ({structure.example}), so rows are drawn like the data."
    if any(is_search_shortened(block, version) for block in structure.blocks):
        previous_mode = sampling
    return DependentSampler(space, reason, version, previous_mode)
