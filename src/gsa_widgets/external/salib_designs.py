"""Detection and analysis of SALib's and GSAreport's designs, which have no run ids."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from .._types import FloatArray, IndexArray
from ..designs.pick_freeze import PickFreezeDesign
from ..designs.trajectories import build_trajectories_between
from ..evaluation.observed import ObservedRows
from ..evaluation.source import StoredOutputs
from ..inputs.grouping import Grouping
from ..inputs.sampler import Sampler
from ..inputs.space import InputSpace
from ..methods import METHODS
from ..methods.analysis import analyze_request
from ..methods.context import AnalysisContext
from ..methods.method import Plan
from ..methods.request import resolve_request
from ..methods.screening import dgsm, morris

#: Files hold as few as six digits.
_GRID_TOLERANCE = 1e-4
_MAX_MORRIS_LEVELS = 100
_MIN_EFAST_CURVE_POINTS = 17
_MAX_FOREST_ROWS = 4000
_MIN_FOREST_R2 = 0.05


@dataclass(frozen=True, eq=False)
class DetectedDesign:
    """The structure of a design matrix: ``n`` blocks of ``block_size`` rows for ``method``.

    The rows at ``independent_offsets`` in each block are an unbiased sample of the inputs.
    """

    method: str
    n: int
    block_size: int
    options: dict[str, Any]
    create_plan: Callable[[AnalysisContext], Plan]
    independent_offsets: list[int]

    def get_independent_rows(self, row_count: int) -> IndexArray:
        starts = np.arange(0, row_count, self.block_size)
        return (starts[:, None] + self.independent_offsets).ravel()


def detect_design(x: FloatArray, space: InputSpace, method: str | None) -> DetectedDesign | None:
    """Return the structure of ``x``, or None. ``method`` restricts the search to its design."""
    grouping = Grouping.from_groups(space, space.groups)
    detectors = _detect_sobol, _detect_morris, _detect_dgsm, _detect_efast
    for key, detect in zip(("sobol", "morris", "dgsm", "efast"), detectors, strict=True):
        if method in (None, key) and (detected := detect(x, space, grouping)):
            return detected
    return None


def analyze_design(detected: DetectedDesign, runs: ObservedRows, space: InputSpace) -> xr.Dataset:
    """Estimate the indices. Blocks with a failed run are excluded, with a note."""
    grouping = Grouping.from_groups(space, space.groups)
    sampler = Sampler(space, "The rows are those of the design file.")
    context = AnalysisContext(space, grouping, sampler, StoredOutputs(), drop_failed=True)
    request = resolve_request(METHODS[detected.method], context, detected.n, detected.options)
    plan = Plan(runs, detected.create_plan(request.context).estimate)
    method = replace(request.method, create_plan=lambda *_, **__: plan)
    result = analyze_request(replace(request, method=method))
    return result.assign_attrs(model_runs=len(runs), design="file")


def _split_into_blocks(x: FloatArray, size: int) -> FloatArray | None:
    return x.reshape(-1, size, x.shape[1]) if len(x) % size == 0 and len(x) > size else None


def _matches_design(design: PickFreezeDesign, x: FloatArray) -> bool:
    row_counts = 2 * design.block_size, len(x)  # The first two blocks reject most matrices cheaply.
    return all(np.array_equal(design.build_rows(np.arange(n)), x[:n]) for n in row_counts)


def _detect_sobol(x: FloatArray, space: InputSpace, grouping: Grouping) -> DetectedDesign | None:
    for second_order in (True, False):
        blocks = _split_into_blocks(x, len(grouping) * (1 + second_order) + 2)
        if blocks is None:
            continue
        design = PickFreezeDesign(blocks[:, 0], blocks[:, -1], grouping, second_order)
        if _matches_design(design, x):
            n, size = blocks.shape[:2]
            options = {"second_order": second_order, "estimator": "saltelli"}
            plan = partial(METHODS["sobol"].create_plan, n=n, **options)
            return DetectedDesign("sobol", n, size, options, plan, [0, size - 1])
    return None


def _detect_morris(x: FloatArray, space: InputSpace, grouping: Grouping) -> DetectedDesign | None:
    blocks = _split_into_blocks(x, len(grouping) + 1)
    if blocks is None:
        return None
    is_moved = grouping.sum_by_group((blocks[:, 1:] != blocks[:, :-1]).astype(np.int32)) > 0
    if (is_moved.sum(axis=1) > 1).any() or (is_moved.sum(axis=2) > 1).any():
        return None
    # A fixed input never changes, so it is assigned a step at which no input does.
    unmoved_groups, empty_steps = ~is_moved.any(axis=1), ~is_moved.any(axis=2)
    if (unmoved_groups & (grouping.sum_by_group((~space.is_fixed).astype(int)) > 0)).any():
        return None
    order = is_moved.argmax(axis=2)
    order[empty_steps] = np.nonzero(unmoved_groups)[1]
    start, end = blocks[:, 0], blocks[:, -1]
    steps, levels = _infer_grid_steps(space, start, end)
    design = build_trajectories_between(space, grouping, start, end, order, steps)
    if levels is None and not grouping.has_groups:
        design = replace(design, length=np.where(steps == 0, 1, np.abs(steps)))
    plan = Plan(design, partial(morris.estimate_indices, design, design))
    options = {"levels": levels}
    return DetectedDesign("morris", len(blocks), design.block_size, options, lambda _: plan, [0])


def _infer_grid_steps(
    space: InputSpace, start: FloatArray, end: FloatArray
) -> tuple[FloatArray, int | None]:
    """Return the steps in probability, and the level count if they lie on a grid."""
    steps = space.cdf(end) - space.cdf(start)
    sizes, varies, bounded = np.abs(steps), ~space.is_fixed, np.isfinite(space.support).all(axis=0)
    is_close: Callable[..., bool] = partial(np.allclose, rtol=0, atol=_GRID_TOLERANCE)
    for levels in range(2, _MAX_MORRIS_LEVELS):
        step = levels / (2 * (levels - 1))
        # An unbounded input has levels at the midpoints of equal strata, and steps of 0.5.
        midpoints = space.cdf(start[:2])[:, ~bounded] * levels - 0.5
        if is_close(sizes[:2, bounded & varies], step) and is_close(midpoints, midpoints.round()):
            is_grid = is_close(sizes[:, varies], np.where(bounded, step, 0.5)[varies])
            return (np.sign(steps) * step, levels) if is_grid else (steps, None)
    return steps, None


def _detect_dgsm(x: FloatArray, space: InputSpace, grouping: Grouping) -> DetectedDesign | None:
    blocks = _split_into_blocks(x, len(space) + 1)
    if blocks is None:
        return None
    base, other = blocks[:, 0], blocks[:, 1:].diagonal(axis1=1, axis2=2)
    design = PickFreezeDesign(base, other, Grouping.from_groups(space), has_other_row=False)
    if not _matches_design(design, x):
        return None
    width = np.diff(space.span, axis=0)[0]
    step = float(np.mean(np.abs(other - base) / np.where(width > 0, width, 1)))
    plan = partial(
        dgsm.create_finite_difference_plan, base=base, other=other, local=other != base, step=step
    )
    return DetectedDesign("dgsm", len(blocks), len(space) + 1, {"step": step}, plan, [0])


def _detect_efast(x: FloatArray, space: InputSpace, grouping: Grouping) -> DetectedDesign | None:
    d, n = len(space), len(x) // len(space)
    if n * d != len(x) or n < _MIN_EFAST_CURVE_POINTS:
        return None
    # Along its own curve, each input is a triangle wave of the one highest frequency.
    waves = space.cdf(x.reshape(d, n, d).diagonal(axis1=0, axis2=2)) - 0.5
    power = np.abs(np.fft.rfft(waves, axis=0)[1:]) ** 2
    frequency = int(power[:, 0].argmax()) + 1
    harmonics = (n - 1) // (2 * frequency)
    is_dominant = not (power[frequency - 1] <= 0.95 * power.sum(axis=0)).any()
    if not harmonics or (n - 1) // (2 * harmonics) != frequency or not is_dominant:
        return None
    options = {"harmonics": harmonics, "repeats": 1}
    plan = partial(METHODS["efast"].create_plan, n=n, **options)
    return DetectedDesign("efast", n, n, options, plan, [*range(n)])


def diagnose_shuffle(detected: DetectedDesign, runs: ObservedRows, result: xr.Dataset) -> str:
    """Describe the evidence that the outputs are not in the order of the rows, or return "".

    A model of pure interactions also decorrelates at every step, but a forest can learn it.
    """
    x, y = runs.matrix, runs.raw_outputs
    blocks = y.reshape(-1, detected.block_size, y.shape[1])
    reasons = []
    for k in range(y.shape[1]):
        outputs = blocks[np.isfinite(blocks[..., k]).all(axis=1), :, k]
        if detected.method == "efast" or len(outputs) < 2 or not np.ptp(outputs):
            continue
        outputs = outputs / np.ptp(outputs)
        before_step = outputs[:, :-1] if detected.method == "morris" else outputs[:, :1]
        total = np.mean((outputs[:, 1:] - before_step) ** 2) / (2 * outputs.var())
        increments = np.diff(outputs.ravel())
        if len(outputs) > 8 and (increments.min() >= 0 or increments.max() <= 0):
            return "the outputs are sorted by value"
        evidence = "every step changes the output as much as a fresh row does"
        if detected.method == "sobol":
            evidence = "every total index is near 1, the first-order indices are near 0"
            total *= _get_index_column(result, "S1_low", k).mean() < 0.1
        if total > 0.7 and (r2 := _compute_forest_r2(x, y[:, k])) < _MIN_FOREST_R2:
            reasons.append(f"{evidence}, and a forest predicts nothing (R² {r2:.2f})")
        elif detected.method == "sobol" and _has_shuffled_blocks(detected, x, y, result, k):
            reasons.append("inputs with large first-order indices do not predict the outputs")
        else:
            reasons.append("")
    # All outputs share one row order, so one consistent output rules out a shuffle.
    return reasons[0] if reasons and all(reasons) else ""


def _has_shuffled_blocks(
    detected: DetectedDesign, x: FloatArray, y: FloatArray, result: xr.Dataset, k: int
) -> bool:
    """Return whether whole blocks were permuted, which leaves the indices plausible.

    Sorted by an input, neighbouring outputs correlate by its first-order index.
    """
    rows = detected.get_independent_rows(len(x))
    rows = rows[np.isfinite(y[rows, k])]
    first, low = (_get_index_column(result, name, k) for name in ("S1", "S1_low"))
    if len(first) != x.shape[1] or not np.ptp(y[rows, k]):
        return False
    expected = np.where(low > 0, first.clip(0, 1), 0)
    values = (y[rows, k] - y[rows, k].mean()) / np.ptp(y[rows, k])
    ordered = (values / values.std())[x[rows].argsort(axis=0)]
    observed = (ordered[1:] * ordered[:-1]).mean(axis=0)
    error = np.linalg.norm(expected) / np.sqrt(len(rows))
    return bool(expected @ expected > 4.5 * error and expected @ observed < 1.5 * error)


def _get_index_column(result: xr.Dataset, name: str, k: int) -> FloatArray:
    return np.asarray(result[name]).reshape(len(result["input"]), -1)[:, k]


def _compute_forest_r2(x: FloatArray, y: FloatArray) -> float:
    from sklearn.ensemble import ExtraTreesRegressor

    is_finite = np.isfinite(y)
    rows, values = x[is_finite][:_MAX_FOREST_ROWS], y[is_finite][:_MAX_FOREST_ROWS]
    forest = ExtraTreesRegressor(
        60, min_samples_leaf=2, max_features=0.5, bootstrap=True, oob_score=True, random_state=0
    )
    spread = np.ptp(rows, axis=0)
    rows = (rows - rows.min(axis=0)) / np.where(spread > 0, spread, 1)
    return float(forest.fit(rows, values / np.ptp(values)).oob_score_)
