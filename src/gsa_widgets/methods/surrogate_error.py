"""Intervals that hold for the function behind the data, and not only for its surrogate.

Any estimator's interval gains three errors. The surrogate's variance is the spread of the same
estimator over refits to subsamples, a grouped jackknife. Its bias is bounded by the variance that
it may have missed. And the inputs' distribution is itself estimated from the rows.
benchmarks/learned_coverage.py measures the result.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._types import BoolArray, FloatArray
from ..designs.design import Design
from ..errors import format_names
from ..evaluation.evaluator import Evaluator
from ..inputs.standardize import center_columns
from ..results.intervals import INTERVAL_SUFFIXES, NORMAL_QUANTILE
from ..results.notes import Note
from ..results.schema import SensitivityIndices, Variable, is_variance_share
from ..surrogates.extrapolation import ObservedRange
from .context import AnalysisContext
from .method import Runs

Estimator = Callable[[Runs], SensitivityIndices]

#: The refits share the design's first blocks, so that its sampling error cancels between them.
_REFIT_BLOCK_BOUNDS, _REFIT_CELLS, _REFIT_BLOCK_DIVISOR = (16, 128), 1_500_000, 8
#: Below the normal quantile, since a jackknife overstates a variance (Efron and Stein, 1981), and
#: the bound on the bias is added in full.
_REFIT_QUANTILE = 1.5
_SHARES_UP_TO_ONE = ("S1", "ST", "S2", "shapley")
#: Mean squared derivatives. What a surrogate misses is rough, so its slope outweighs its size.
_SQUARED_SLOPES, _ROUGHNESS_FACTOR = ("nu", "bound"), 4
#: The sample size at which `compute_surrogate_margin` compares the refits.
REFIT_SAMPLE_SIZE = 64
#: An index is extrapolated if predictions outside the range of y change it by this factor.
_EXTRAPOLATION_FACTOR = 2


def estimate_with_surrogate_error(
    context: AnalysisContext, design: Design, estimate: Estimator, is_signed: bool, runs: Runs
) -> SensitivityIndices:
    """Run ``estimate`` on the outputs of a surrogate for ``design``, and widen its intervals."""
    assert context.surrogate is not None
    indices, fidelity = estimate(runs), context.surrogate.get_fidelity(context.output)
    missed_share = fidelity.missed_share[runs.output_indices]
    relative_error = fidelity.relative_sampling_error[runs.output_indices]
    with np.errstate(all="ignore"):  # A refit can be constant.
        paired, refits = _estimate_refits(context, design, estimate, runs, indices)
        within_range = _estimate_within_range(context, design, estimate, runs)
    names = indices.coords.get("input", context.grouping.names)
    is_free = context.grouping.sum_by_group((~context.space.is_fixed).astype(int)) > 0
    is_fixed = np.isin(names, np.array(context.grouping.names)[~is_free])
    variables, is_extrapolated = dict(indices.variables), np.zeros(len(names), bool)
    for name in [name for name in variables if f"{name}_low" in variables]:
        interval = _get_interval(indices, name)
        is_squared = is_variance_share(name) or name in _SQUARED_SLOPES
        transform = _compute_root if is_squared else np.asarray
        margin = _compute_refit_margin(
            transform(_get_values(paired.variables[name])),
            [(transform(_get_values(refit.variables[name])), weight) for refit, weight in refits],
        )
        errors = margin, relative_error
        if name in _SQUARED_SLOPES:
            slope_share = _ROUGHNESS_FACTOR**2 * missed_share
            roots = _widen_effect(transform(interval), *errors, slope_share, False)
            widened = np.array([interval[0], *roots[1:] ** 2])
        elif is_squared:
            widened = _widen_share(interval, *errors, missed_share, name in _SHARES_UP_TO_ONE)
        else:
            widened = _widen_effect(interval, *errors, missed_share, is_signed or name == "mu")
        is_marked = np.zeros(interval.shape[1:], bool)
        if within_range is not None:
            is_marked = _replace_extrapolated(widened, _get_interval(within_range, name))
        if interval.ndim > 2 and interval.shape[1] == len(names):
            widened[:, is_fixed] = interval[:, is_fixed]
            is_extrapolated |= is_marked.reshape(len(names), -1).any(axis=1)
        for suffix, values in zip(INTERVAL_SUFFIXES, widened, strict=True):
            old = variables[name + suffix]
            variables[name + suffix] = (old[0], values) if isinstance(old, tuple) else values
    notes = indices.notes
    if is_extrapolated.any():
        inputs = format_names(np.array(names, object)[is_extrapolated])
        notes += (Note("surrogate_extrapolated", {"inputs": inputs}),)
    return replace(indices, variables=variables, notes=notes)


def compute_surrogate_margin(
    context: AnalysisContext, compute_effects: Callable[[AnalysisContext], FloatArray]
) -> FloatArray:
    """Return the surrogate's part of the margin of effects that are in the output's units.

    ``compute_effects`` runs for each refit, so it should use `REFIT_SAMPLE_SIZE`. Its last axis is
    along the outputs. Combine the result with the estimator's own margin by `numpy.hypot`.
    """
    assert context.surrogate is not None
    surrogate, context = context.surrogate, replace(context, _used_keys=[])
    refits = [
        (compute_effects(replace(context, evaluator=Evaluator(refit))), weight)
        for refit, weight in surrogate.iter_refits()
    ]
    design = context.get_shared_sample(4 * REFIT_SAMPLE_SIZE)
    raw = surrogate.predict_rows(context.space, design, np.arange(len(design)))
    sd = center_columns(context.transform_outputs(raw, design)[0])[2]
    missed_share = surrogate.get_fidelity(context.output).missed_share
    # The inputs share the missed variance.
    bias = np.sqrt(missed_share / len(context.space)) * np.where(np.isfinite(sd), sd, 0)
    return np.hypot(_compute_refit_margin(compute_effects(context), refits), NORMAL_QUANTILE * bias)


def _compute_refit_margin(values: FloatArray, refits: list[tuple[FloatArray, float]]) -> FloatArray:
    gaps = [np.sqrt(weight) * np.nan_to_num(np.abs(refit - values)) for refit, weight in refits]
    return _REFIT_QUANTILE * np.hypot.reduce(gaps) / np.sqrt(len(gaps))


def _compute_root(values: FloatArray) -> FloatArray:
    return np.sqrt(values.clip(0))


def _get_values(variable: Variable) -> FloatArray:
    return variable[1] if isinstance(variable, tuple) else variable


def _get_interval(indices: SensitivityIndices, name: str) -> FloatArray:
    return np.array([_get_values(indices.variables[name + end]) for end in INTERVAL_SUFFIXES])


def _count_missing_indices(indices: SensitivityIndices) -> int:
    names = (name for name in indices.variables if f"{name}_low" in indices.variables)
    return sum(np.isnan(_get_values(indices.variables[name])).sum() for name in names)


def _estimate_refits(
    context: AnalysisContext,
    design: Design,
    estimate: Estimator,
    runs: Runs,
    indices: SensitivityIndices,
) -> tuple[SensitivityIndices, list[tuple[SensitivityIndices, float]]]:
    """Return the surrogate's indices on the first blocks, and each refit's with its weight."""
    assert context.surrogate is not None
    count = np.clip(_REFIT_CELLS // (design.block_size * len(context.space)), *_REFIT_BLOCK_BOUNDS)
    count = max(count, len(runs.y) // _REFIT_BLOCK_DIVISOR) // 2 * 2  # Keep antithetic pairs.
    while count < len(runs.y):
        first = replace(runs, y=runs.y[:count], block_indices=runs.block_indices[:count])
        # Where each block serves one input, as in eFAST, the first blocks may omit some.
        if _count_missing_indices(paired := estimate(first)) <= _count_missing_indices(indices):
            runs, indices = first, paired
        count *= 2
    rows = (runs.block_indices[:, None] * design.block_size + np.arange(design.block_size)).ravel()
    refits = []
    for refit, weight in context.surrogate.iter_refits():
        context.raise_if_cancelled()
        raw = refit.predict_rows(context.space, design, rows)
        y = context.transform_outputs(raw, design)[0][:, runs.output_indices].reshape(runs.y.shape)
        refits.append((estimate(replace(runs, y=np.where(np.isfinite(y), y, runs.y))), weight))
    return indices, refits


def _estimate_within_range(
    context: AnalysisContext, design: Design, estimate: Estimator, runs: Runs
) -> SensitivityIndices | None:
    """Estimate with the mean of y in place of predictions far outside its range, if there are any.

    Collinear inputs, changed one at a time, leave the data although each stays within its range.
    """
    assert context.observed is not None
    if context.observed.schema.kind == "classes":  # Probabilities are bounded.
        return None
    y = context.transform_outputs(context.observed.raw_outputs, design)[0][:, runs.output_indices]
    y = np.where(np.isfinite(y), y, np.nan)
    is_far = ObservedRange(y).mark_far_values(runs.y) & np.isfinite(runs.y)
    if not is_far.any():
        return None
    return estimate(replace(runs, y=np.where(is_far, np.nanmean(y, axis=0), runs.y)))


def _replace_extrapolated(interval: FloatArray, within_range: FloatArray) -> BoolArray:
    """Where the two estimates conflict, take the second, with an interval over both and 0."""
    smaller, larger = np.sort(np.abs([interval[0], within_range[0]]), axis=0)
    is_disjoint = (interval[1] > within_range[2]) | (interval[2] < within_range[1])
    is_marked = is_disjoint & (larger > _EXTRAPOLATION_FACTOR * smaller)
    is_marked &= larger > 0.01 * np.fmax.reduce(larger.reshape(-1, larger.shape[-1]))
    low, high = np.minimum(interval[1], within_range[1]), np.maximum(interval[2], within_range[2])
    np.copyto(interval, [within_range[0], low.clip(max=0), high.clip(0)], where=is_marked)
    return is_marked


def _widen_share(
    interval: FloatArray,
    root_margin: FloatArray,
    relative_error: FloatArray,
    missed_share: FloatArray,
    is_bounded: bool,
) -> FloatArray:
    """Widen a variance share. ``root_margin`` is the refits' margin on its square root."""
    value, low, high = interval
    share = value.clip(0)
    rest = (1 - share).clip(0) if is_bounded else np.maximum(1 - share, share.clip(1) / 2)
    # This is the error of the ratio of two sample variances. It cannot make a share vanish.
    above = NORMAL_QUANTILE * relative_error * np.sqrt(share * rest)
    below = -share * np.expm1(-above / share.clip(1e-300))
    refit_low, refit_high = (np.sqrt(share) - root_margin).clip(0), np.sqrt(share) + root_margin
    new_low = value - np.linalg.norm([value - low, share - refit_low**2, below], axis=0)
    new_high = value + np.linalg.norm([high - value, refit_high**2 - share, above], axis=0)
    # The missed variance belongs to the other inputs at one extreme, and to this one at the other.
    new_low = new_low.clip(0) * (1 - missed_share)
    new_high += missed_share * (1 - new_high).clip(0)
    new_high = new_high.clip(max=1 if is_bounded else None)
    return np.array([value, np.minimum(low, new_low), np.maximum(high, new_high)])


def _widen_effect(
    interval: FloatArray,
    margin: FloatArray,
    relative_error: FloatArray,
    missed_share: FloatArray,
    is_signed: bool,
) -> FloatArray:
    """Widen an index in the output's units. The effects of all inputs set the bias's scale."""
    value, low, high = interval
    margin = np.hypot(margin, NORMAL_QUANTILE * relative_error * value)
    effects = np.nan_to_num(value).reshape(-1, value.shape[-1])
    bias = np.sqrt(missed_share) * np.hypot.reduce(np.abs(effects))
    low, high = value - np.hypot(value - low, margin), value + np.hypot(high - value, margin)
    mean_bias = bias / np.sqrt(len(effects))
    if is_signed:  # A missed effect shifts a mean less than a magnitude, since its sign varies.
        below, above = np.hypot(value - low, mean_bias), np.hypot(high - value, mean_bias)
        return np.array([value, value - below, value + above])
    # Fitted noise inflates every magnitude.
    low = low.clip(0) * np.sqrt(1 - (mean_bias / np.maximum(low, mean_bias).clip(1e-300)) ** 2)
    return np.array([value, np.minimum(low, interval[1]), np.hypot(high, bias)])
