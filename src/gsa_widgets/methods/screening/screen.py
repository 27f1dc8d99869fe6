"""Adaptive screening by sequential bifurcation (Bettonvil and Kleijnen 1997).

A Morris trajectory moves between two rows, one range of columns at a time. A range's index is
``mu_star = mean(|change in y| / step length)``. Bisecting a range adds one row to each trajectory
and keeps all the others, so finding k inputs among d takes about ``n * k * log2(d / k)`` runs.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ..._types import EncodedRows, FloatArray, IndexArray
from ...designs.pick_freeze import TrajectoryDesign
from ...designs.sequence import generate_random_points
from ...designs.trajectories import (
    MIN_STEP,
    build_trajectories_between,
    compute_signed_steps,
    draw_distant_values,
)
from ...errors import InputError, validate_integer
from ...evaluation.probes import count_probes
from ...inputs.grouping import Grouping
from ...inputs.space import InputSpace
from ...results.intervals import create_t_interval_variables
from ...results.notes import Note
from ...results.schema import SensitivityIndices
from ..context import AnalysisContext
from ..method import AdviceRule, Method, Plan, Runs
from . import morris

_RUNS_PER_TRAJECTORY = 312
_INITIAL_BISECTIONS = 3
#: One round bisects every range with at least this share of the largest divisible effect.
_BISECTION_THRESHOLD = 0.5
#: An effect below this share of the output's range is rounding, even in single precision.
_EFFECT_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class ColumnRanges:
    """The columns, ordered by group and split at ``boundaries``, which include both ends."""

    grouping: Grouping
    boundaries: IndexArray

    def __len__(self) -> int:
        return len(self.boundaries) - 1

    @cached_property
    def sizes(self) -> IndexArray:
        return np.diff(self.boundaries)

    def bisect_ranges(self, indices: IndexArray) -> ColumnRanges:
        """Split some ranges in the middle or, if they span several groups, between two groups."""
        starts, boundaries = self.grouping.starts, self.boundaries.tolist()
        for low, high in zip(self.boundaries[indices], self.boundaries[indices + 1], strict=True):
            middle = (low + high) // 2
            inner = starts[np.searchsorted(starts, low, "right") : np.searchsorted(starts, high)]
            boundaries.append(inner[np.abs(inner - middle).argmin()] if len(inner) else middle)
        return ColumnRanges(self.grouping, np.unique(boundaries))

    def create_design(self, start: EncodedRows, end: EncodedRows) -> TrajectoryDesign:
        """Create the trajectories whose step ``t`` moves range ``t``."""
        range_by_column = np.empty(len(self.grouping.labels), int)
        range_by_column[self.grouping.order] = np.repeat(np.arange(len(self)), self.sizes)
        labels, ranges = pd.factorize(range_by_column)
        order = np.tile(np.argsort(ranges), (len(start), 1))
        return TrajectoryDesign(start, end, Grouping(tuple(map(str, ranges)), labels), order)

    def build_coords(self, space: InputSpace) -> dict[str, Any]:
        """Build the coordinates of a result, with the ranges in order of first appearance."""
        members = [self.grouping.order[low:high] for low, high in pairwise(self.boundaries)]
        members.sort(key=np.min)
        return {
            "input": np.array([self._format_range_name(space, columns) for columns in members]),
            "first": ("input", [columns.min() for columns in members]),
            "last": ("input", [columns.max() for columns in members]),
            "columns": ("input", [len(columns) for columns in members]),
        }

    def _format_range_name(self, space: InputSpace, columns: IndexArray) -> str:
        names, (first, last) = self.grouping.names, self.grouping.labels[columns[[0, -1]]]
        span = f"{space.names[columns[0]]}..{space.names[columns[-1]]}"
        if len(columns) == 1:
            return space.names[columns[0]]
        if first == last and len(columns) == self.grouping.sizes[first]:
            return names[first]
        if (np.diff(columns) == 1).all():
            return span
        return f"{names[first]}[{span}]" if first == last else f"{names[first]}..{names[last]}"


def create_plan(context: AnalysisContext, n: int, *, budget: int | None = None) -> Plan:
    """Start from a few wide ranges, and bisect them within ``budget`` model runs in all."""
    source, run_limit = context.evaluator, _resolve_budget(n, budget)
    initial = ColumnRanges(context.grouping, np.array([0, len(context.space)]))
    for _ in range(_INITIAL_BISECTIONS):
        initial = initial.bisect_ranges(np.flatnonzero(initial.sizes > 1))
    if run_limit < (min_budget := n * (len(initial) + 2)):
        raise InputError(
            f"A budget of {run_limit:,} runs cannot start {n:,} trajectories. "
            f"Raise it to {min_budget:,} or more, or lower n."
        )
    start, end = _sample_endpoints(context.space, n, context.seed)

    def count_max_ranges() -> int:
        if source.has_ingested_runs:  # Exported rounds must not depend on the optional repeats.
            return run_limit // n - 1
        probe_count = 0 if budget is None else count_probes(run_limit, source.policy.probe_count)
        # Measuring a stochastic model's noise repeats every run.
        return (run_limit - probe_count) // (n * (1 + source.is_stochastic)) - 1

    def plan_ranges(ranges: ColumnRanges) -> Plan:
        def refine_plan(y: FloatArray) -> Plan | None:
            # One search serves all the outputs, so that they are reported on the same ranges.
            effects = _compute_divisible_effects(ranges, y)
            best = np.argsort(-effects, kind="stable")[: max(count_max_ranges() - len(ranges), 0)]
            threshold = max(_BISECTION_THRESHOLD * effects.max(), _EFFECT_TOLERANCE)
            best = best[effects[best] > threshold]
            return plan_ranges(ranges.bisect_ranges(best)) if len(best) else None

        design = ranges.create_design(start, end)
        return Plan(design, partial(_estimate_indices, context.space, ranges, design), refine_plan)

    return plan_ranges(initial)


def _resolve_budget(n: int, budget: int | None) -> int:
    return n * _RUNS_PER_TRAJECTORY if budget is None else validate_integer("budget", budget, 1)


def _sample_endpoints(space: InputSpace, n: int, seed: int) -> tuple[EncodedRows, EncodedRows]:
    """Sample where the trajectories start and end. Each input takes a long step, or none.

    With data, both are real rows, so that correlated inputs move together and their effects add.
    An input that is similar in both still steps in half of the trajectories, which separates
    correlated inputs that cancel. In the rest it stays, since flipping two switches can cancel too.
    """
    start, end = (_sample_rows(space, n, seed, f"screen {stream}") for stream in ("start", "end"))
    is_similar = np.abs(compute_signed_steps(space, start, end)) < MIN_STEP
    replacement = start.copy()
    u = generate_random_points((n + 1) // 2, len(space), seed, "screen step")
    replacement[::2] = draw_distant_values(space, start[::2], u)
    return start, np.where(is_similar, replacement, end)


def _sample_rows(space: InputSpace, n: int, seed: int, stream: str) -> EncodedRows:
    if space.data is None:
        return space.quantile(generate_random_points(n, len(space), seed, stream))
    ranks = generate_random_points(n, 1, seed, stream)[:, 0] * len(space.row_order)
    rows = space.get_data_rows(space.row_order[ranks.astype(int)])
    for columns, marginals in space.declared_marginals:
        u = generate_random_points(n, len(space), seed, stream)
        rows[:, columns] = marginals.quantile(u[:, columns])
    return rows


def _compute_divisible_effects(ranges: ColumnRanges, y: FloatArray) -> FloatArray:
    """Return each range's largest mean step relative to an output's range; 0 for one column."""
    y = np.where(np.isfinite(y), y, np.nan)
    output_range = np.fmax.reduce(y, axis=(0, 1)) - np.fmin.reduce(y, axis=(0, 1))
    steps = np.abs(np.diff(y, axis=1)) / np.where(output_range > 0, output_range, np.inf)
    means = np.nansum(steps, axis=0) / np.maximum(np.isfinite(steps).sum(axis=0), 1)
    return np.where(ranges.sizes > 1, means.max(axis=1), 0)


def _estimate_indices(
    space: InputSpace, ranges: ColumnRanges, design: TrajectoryDesign, runs: Runs
) -> SensitivityIndices:
    """Estimate Morris's mean absolute effect, over the trajectories in which each range moved."""
    blocks, grouping = runs.block_indices, design.grouping
    steps = build_trajectories_between(space, grouping, design.base, design.other, design.order)
    start, end = design.base[blocks], design.other[blocks]
    differs = (start != end) & ((start == start) | (end == end))
    has_moved = grouping.sum_by_group(differs.astype(int)) > 0
    effects = np.abs(design.compute_output_deltas(runs.y, blocks))
    effects /= steps.length[blocks, :, None]
    # A range that never moves is fixed, and its effect is exactly zero.
    is_counted = np.isfinite(effects) & (has_moved | ~has_moved.any(axis=0))[..., None]
    count = np.where(is_counted.sum(axis=0) > 1, is_counted.sum(axis=0), np.nan)
    mean = np.where(is_counted, effects, 0).sum(axis=0) / count
    deviations = np.where(is_counted, (effects - mean) / np.where(mean > 0, mean, 1), 0)
    error = mean * (np.sqrt((deviations**2).sum(axis=0) / (count - 1) / count) + 1e-12)
    notes = []
    if open_count := (_compute_divisible_effects(ranges, runs.y) > _EFFECT_TOLERANCE).sum():
        notes.append(Note("screen_budget_exhausted", {"count": open_count}))
    if failed_count := np.isnan(runs.y).any(axis=2).sum():
        notes.append(Note("screen_failed_steps", {"count": failed_count}))
    variables = create_t_interval_variables("mu_star", mean, error, count, lower_limit=0)
    return SensitivityIndices(variables, ranges.build_coords(space), notes=tuple(notes))


METHOD = Method(
    key="screen",
    title="Adaptive screening",
    summary="Finds the few inputs that matter among thousands, by halving the ranges that do.",
    create_plan=create_plan,
    count_runs=lambda n, groups, budget=None: _resolve_budget(n, budget),
    variable_descriptions={"mu_star": "size of effect"},
    primary_index="mu_star",
    n_unit="trajectories",
    get_default_n=lambda groups: 16,
    get_min_n=lambda groups: 4,
    get_negligible_threshold=morris.METHOD.get_negligible_threshold,
    is_nested=False,
    is_adaptive=True,
    advice_rule=AdviceRule(
        "It finds the few inputs that matter, in fewer runs than there are inputs.",
        opt_in_reason="It pays off when few of many inputs matter, and Morris costs too much.",
        fallback_for="morris",
    ),
    references=morris.METHOD.references,
)
