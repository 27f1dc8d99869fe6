"""Find or evaluate the pairs of runs that differ in one input, from which its curve is fitted."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from ..._types import BoolArray, FloatArray
from ...designs.conditional import ConditionalDesign
from ...designs.design import Design
from ...designs.feasibility import find_redraws, revert_infeasible_steps
from ...designs.local_steps import Bins, Units, create_local_steps, create_swaps
from ...designs.pick_freeze import HybridDesign, TrajectoryDesign
from ...designs.population import get_population
from ...designs.sequence import generate_random_points
from ...inputs.dependence.block import is_different
from ...inputs.grouping import Grouping
from ..context import AnalysisContext
from ..convergence import is_recomputable, reconstruct_request
from .accumulation import Steps
from .effects import evaluate_labeled_response

#: With independent inputs, these methods change one group at a time between independent draws.
#: Under a constraint, they redraw one group given the others.
_PAIRED_METHODS = ("sobol", "shapley", "morris", "screen")
#: The base rows to evaluate for a view when no result has pairs.
_FALLBACK_ROWS, _SURROGATE_ROWS = 128, 512
_MIN_BLOCKS, _MIN_STEPS, _MAX_STEPS = 8, 2, 8192
#: A change within this share of the output's magnitude is rounding error.
_ROUNDING_TOLERANCE = 1e-13
#: The weight at which a swap fills in what no local step shows, and alters nothing else.
_SWAP_WEIGHT = 1e-6


@dataclass(frozen=True, eq=False)
class Pairs:
    """In each block, one input goes from ``start`` to ``end``, and the outputs from ``before``."""

    start: FloatArray
    end: FloatArray
    before: FloatArray
    after: FloatArray

    def select_output(self, output: int) -> FloatArray:
        """Return start, end and change of the pairs that differ and did not fail, as three rows."""
        before, after = self.before[:, output], self.after[:, output]
        is_kept = np.isfinite(before) & np.isfinite(after) & is_different(self.start, self.end)
        kept = np.flatnonzero(is_kept)[:_MAX_STEPS]
        deltas = after[kept] - before[kept]
        deltas[np.abs(deltas) <= _ROUNDING_TOLERANCE * np.abs(before[kept])] = 0
        return np.array([self.start[kept], self.end[kept], deltas], float)


@dataclass(frozen=True, eq=False)
class InputPairs:
    """One input's ``swaps`` with independent values, and its ``local`` steps across ``bins``."""

    context: AnalysisContext
    column: int
    #: The outputs of rows that follow the inputs' distribution.
    base_outputs: FloatArray
    labels: Sequence[Hashable]
    swaps: Pairs | None
    local: Pairs | None = None
    bins: Bins | None = None

    def compute_steps(self, output: int) -> Steps | None:
        """Return the steps of one output, or None if they are too few for a curve."""
        swaps, local = (
            pairs.select_output(output) if pairs else np.empty((3, 0))
            for pairs in (self.swaps, self.local)
        )
        edges = None
        if local.size and self.bins is not None and self.bins.is_ordered:
            edges = self.bins.edges
            swaps = swaps[:, _mark_needed_swaps(edges, local[0], swaps[:2])]
        start, end, deltas = np.hstack([local, swaps])
        y = self.base_outputs[np.isfinite(self.base_outputs[:, output]), output]
        if len(deltas) < _MIN_STEPS or not len(y):
            return None
        weights = np.where(np.arange(len(deltas)) < local.shape[1], 1, _SWAP_WEIGHT)
        space, is_stochastic = self.context.space, self.context.evaluator.is_stochastic
        arrays = start, end, deltas, weights
        steps = Steps(space, self.column, *arrays, edges, y.mean(), y.std(), is_stochastic)
        if space.constraint is None:
            return steps
        population = get_population(self.context.sampler, self.context.seed)
        return replace(steps, sample=population.rows[:, self.column])


class LocalDesigns:
    """The rows that reliance gives ``columns``, which do not depend on the other columns."""

    def __init__(self, context: AnalysisContext, columns: Sequence[int], n: int) -> None:
        self._columns, population = columns, get_population(context.sampler, context.seed)
        self._units = Units.from_selection(Grouping.from_groups(context.space), np.array(columns))
        self._swaps = create_swaps(population, self._units, n, context.seed).design
        # Repeated base rows would repeat their steps, and narrow the intervals.
        self._steps = create_local_steps(population, self._units, min(n, len(population)))
        if is_constrained := context.space.constraint is not None:
            self._restrict_to_feasible_rows(context)
        indices = population.get_indices(n)
        needs_swaps = [
            is_constrained
            or not bins.is_ordered
            or bins.indices.min() < 0
            or len(np.unique(bins.indices[indices])) < len(bins)
            for bins in self._steps.bins
        ]
        is_swapped = np.isin(np.arange(len(context.space)), np.array(columns)[needs_swaps])
        needed = replace(
            self._swaps, other=np.where(is_swapped, self._swaps.other, self._swaps.base)
        )
        self.designs: tuple[Design, ...] = needed, self._steps.lower, self._steps.upper

    def _restrict_to_feasible_rows(self, context: AnalysisContext) -> None:
        """Replace the swaps with conditional draws, and omit the steps that are infeasible."""
        space, sampler, base = context.space, context.sampler, self._swaps.base
        u = generate_random_points(len(base), sampler.dimension_count, context.seed, "effects")
        other = base.copy()
        for j in self._columns:
            other[:, j] = sampler.draw_conditional(base, np.arange(len(space)) == j, u)[:, j]
        self._swaps, steps = replace(self._swaps, other=other), self._steps
        lower, upper = (revert_infeasible_steps(space, x) for x in (steps.lower, steps.upper))
        self._steps = replace(steps, lower=lower, upper=upper)

    def count_missing_runs(self, context: AnalysisContext) -> int:
        keys = np.concatenate([context.compute_keys(design) for design in self.designs])
        return len(context.evaluator.find_missing_rows(keys))

    def evaluate_designs(self, context: AnalysisContext) -> None:
        with context.evaluator.open_session():
            for design in self.designs:
                context.evaluate(design)

    def load_pairs(self, context: AnalysisContext) -> Iterator[InputPairs]:
        """Yield each column's swaps and steps, where all of their runs are stored."""
        stored = context.restrict_to_stored_runs(allow_missing=True)
        designs = self._swaps, self._steps.lower, self._steps.upper
        is_stored = np.array(
            [
                stored.evaluator.is_stored(stored.compute_keys(x)).reshape(-1, x.block_size).all(0)
                for x in designs
            ]
        )
        if not is_stored[0, 0]:
            return
        swapped, labels = evaluate_labeled_response(stored, self._swaps)
        lower, upper = map(stored.evaluate_mean_response, designs[1:])
        for j, slot, bins in zip(
            self._columns, 1 + self._units.labels, self._steps.bins, strict=True
        ):
            swaps = local = None
            if is_stored[0, slot]:
                values = self._swaps.base[:, j], self._swaps.other[:, j]
                swaps = Pairs(*values, swapped[:, 0], swapped[:, slot])
            if is_stored[1:, slot].all():
                values = self._steps.lower.other[:, j], self._steps.upper.other[:, j]
                local = Pairs(*values, lower[:, slot], upper[:, slot])
            yield InputPairs(context, j, swapped[:, 0], labels, swaps, local, bins)


def create_fallback_designs(context: AnalysisContext, columns: Sequence[int]) -> LocalDesigns:
    """Return the rows to evaluate for a view of ``columns`` whose pairs no result has."""
    return LocalDesigns(context, columns, _SURROGATE_ROWS if context.surrogate else _FALLBACK_ROWS)


def load_steps(
    context: AnalysisContext,
    results: Iterable[xr.Dataset],
    columns: Sequence[int],
    output: int,
    uses_fallback: bool = True,
) -> dict[int, Steps]:
    """Return the steps of those ``columns`` that have any, without running the user's model."""
    found: dict[int, Steps] = {}
    for result in [*sort_paired_results(context, results), *[None] * uses_fallback]:
        if not (remaining := [j for j in columns if j not in found]):
            break
        for pairs in iter_stored_pairs(context, result, remaining):
            if output < pairs.base_outputs.shape[1] and (steps := pairs.compute_steps(output)):
                found[pairs.column] = steps
    return {j: found[j] for j in columns if j in found}


def sort_paired_results(
    context: AnalysisContext, results: Iterable[xr.Dataset]
) -> list[xr.Dataset]:
    """Return the results whose designs have pairs under the study's sampling, the best first."""
    has_pairs = not context.is_dependent or context.space.constraint is not None
    methods = ("reliance", *(_PAIRED_METHODS if has_pairs else ()))
    usable = [
        result
        for result in results
        if result.attrs["method"] in methods
        and result.attrs["sampling"] == context.sampler.name
        and result.attrs["n"] >= _MIN_BLOCKS
        and is_recomputable(result)
    ]
    return sorted(usable, key=lambda result: -result.attrs["n"])


def iter_stored_pairs(
    context: AnalysisContext, result: xr.Dataset | None, columns: Sequence[int]
) -> Iterator[InputPairs]:
    """Yield the pairs of ``columns`` in the design of ``result`` or, for None, in the fallback."""
    if result is None:
        designs = create_fallback_designs(context, columns)
        if context.surrogate is not None:  # Its runs are free.
            designs.evaluate_designs(context)
        yield from designs.load_pairs(context)
        return
    if result.attrs["method"] == "reliance":
        yield from LocalDesigns(context, columns, int(result.attrs["n"])).load_pairs(context)
        return
    stored = context.restrict_to_stored_runs(allow_missing=True)
    design = reconstruct_request(stored, result).find_next_plan()[0].design
    if not isinstance(design, HybridDesign | ConditionalDesign) or stored.evaluator.schema is None:
        return
    (y, labels), blocks = evaluate_labeled_response(stored, design), np.arange(design.block_count)
    for j in columns:
        if design.grouping.sizes[group := design.grouping.labels[j]] > 1:
            continue
        if isinstance(design, ConditionalDesign):
            paired, slots, start, end = find_redraws(design, group)
            swaps = Pairs(start[:, 0], end[:, 0], y[paired, 0], y[paired, slots])
        else:
            before, after = y[:, 0], y[:, 1 + group]
            if isinstance(design, TrajectoryDesign):
                slots = design.step_by_group[:, group]
                before, after = y[blocks, slots], y[blocks, slots + 1]
            swaps = Pairs(design.base[:, j], design.other[:, j], before, after)
        yield InputPairs(context, j, y[:, 0], labels, swaps)


def _mark_needed_swaps(edges: FloatArray, lower_edges: FloatArray, swaps: FloatArray) -> BoolArray:
    """Mark the swaps that hold a missing value, or cross a bin that has no local step."""
    empty_counts = np.r_[0, (~np.isin(edges[:-1], lower_edges)).cumsum()]
    first = (edges.searchsorted(swaps.min(axis=0), "right") - 1).clip(0, len(edges) - 1)
    last = edges.searchsorted(swaps.max(axis=0)).clip(max=len(edges) - 1)
    return np.isnan(swaps).any(axis=0) | (empty_counts[last] > empty_counts[first])
