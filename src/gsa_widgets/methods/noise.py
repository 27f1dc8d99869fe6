"""Subtract a stochastic model's noise from the indices of methods that compare two runs.

Such a method attributes the noise to whichever input changed between the runs. The difference
between two runs of the same row, over the square root of 2, is distributed like the noise alone.
The method's estimator applied to it measures the spurious effect, which is then subtracted:
``(index - spurious * share) / (1 - share)`` for shares of variance, where ``share`` is that of the
noise, and in squares for elementary effects.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from .._types import FloatArray
from ..designs.design import Design, RepeatDesign, StackedDesign
from ..designs.sequence import generate_random_points
from ..models.replicates import ReplicatesAdapter
from ..results.intervals import INTERVAL_SUFFIXES, create_interval_variables
from ..results.notes import Note
from ..results.schema import SensitivityIndices, is_variance_share
from .context import AnalysisContext
from .method import Plan, Runs

#: Indices whose powers add up, as the squares of independent errors do.
_ADDITIVE_EXPONENTS = {"mu_star": 2, "sigma": 2, "mean_abs": 2, "nu": 1}
_MIN_REPEATED_BLOCKS, _MIN_NOISE_BLOCKS = 128, 32
_MIN_SIGNAL_SHARE = 0.02
#: A mean of the noise within this many standard errors of 0 is sampling error.
_MIN_OFFSET_ERRORS = 5
#: With fewer repeated runs in a design, those of the study's other designs are used too.
_MIN_DESIGN_REPEATS = 16
#: The probability beyond each bound of the noise's variance. It is under 0.025 because samples
#: of rare or skewed noise understate their own error.
_VARIANCE_TAIL = 0.005


@dataclass(frozen=True, eq=False)
class NoiseSample:
    """Noise for the first blocks of a design, with shape ``(blocks, block_size, outputs)``.

    If it has few distinct draws, ``variance_factors`` bound the ratio of the true variance to its
    own, with shape ``(2, outputs)``. ``repeat_count`` is their number if it was resampled.
    """

    values: FloatArray
    variance_factors: FloatArray | None = None
    repeat_count: int = 0


def count_repeated_blocks(block_count: int) -> int:
    """Return how many of a design's blocks a stochastic model runs twice."""
    return min(block_count, max(_MIN_REPEATED_BLOCKS, block_count // 4))


def create_repeat_design(context: AnalysisContext, design: Design) -> RepeatDesign | None:
    """Return the runs that measure the noise in ``design``, or None if it needs none."""
    is_noisy = design.block_size > 1 and context.evaluator.is_stochastic
    if not is_noisy or _count_identical_replicates(context) > 1:
        return None
    return RepeatDesign(design, count_repeated_blocks(design.block_count))


def sample_noise(context: AnalysisContext, design: Design, y: FloatArray) -> NoiseSample | None:
    """Return noise like that in ``y``, the outputs of ``design``, or None if there is none."""
    if design.block_size == 1:  # No runs are compared, so no noise is mistaken for an effect.
        return None
    if (replicate_count := _count_identical_replicates(context)) > 1:
        repeated = np.roll(y, y.shape[2] // replicate_count, axis=2)
    elif (repeats := create_repeat_design(context, design)) is None:
        return None
    elif context.evaluator.can_evaluate or not context.count_missing_runs(repeats):
        repeated = context.evaluate(repeats)[0]
    else:
        return _resample_noise(context, design)
    noise = (y[: len(repeated)] - repeated) / np.sqrt(2)
    if not np.nan_to_num(noise).any():
        return None
    # An offset that all the rows of a call share is not in the differences between them.
    draws = np.ma.masked_invalid(noise).reshape(-1, noise.shape[2])
    offset, standard_error = draws.mean(axis=0), draws.std(axis=0) / np.sqrt(len(draws))
    noise -= (offset * (abs(offset) > _MIN_OFFSET_ERRORS * standard_error)).filled(0)
    # Equal rows of discrete inputs share one draw, so their blocks are not independent.
    _, first = np.unique(context.compute_keys(design)[: noise[..., 0].size], return_index=True)
    if len(first) >= len(noise):
        return NoiseSample(noise)
    distinct = noise.reshape(draws.shape)[first]
    # An effect is a difference of two draws.
    return NoiseSample(noise, _bound_variance(_square_noise(distinct), max_dof=len(first) / 2))


def estimate_without_noise(plan: Plan, runs: Runs, sample: NoiseSample) -> SensitivityIndices:
    """Estimate the indices of the model's mean response, and the share of variance in its noise."""
    indices = plan.estimate(runs)
    blocks = runs.block_indices[runs.block_indices < len(sample.values)]
    noise = sample.values[blocks][..., runs.output_indices]
    is_finite = np.isfinite(noise).all(axis=(1, 2))
    if plan.select_blocks is not None and is_finite.sum() < min(_MIN_NOISE_BLOCKS, len(noise)):
        # The plan reads incomplete blocks, so the noise of their runs is packed into whole ones.
        draws, block_size = noise[np.isfinite(noise).all(axis=2)], noise.shape[1]
        is_finite = np.arange(len(noise)) < len(draws) // block_size
        noise = np.resize(draws, noise.shape)
    blocks, noise = blocks[is_finite], noise[is_finite]
    if len(blocks) < 2:
        return indices
    y = plan.design.split_outputs(runs.y)[0] if isinstance(plan.design, StackedDesign) else runs.y
    total_variance = np.nanvar(y / runs.output_range, axis=(0, 1))
    block_shares = ((noise / runs.output_range) ** 2).mean(axis=1) / total_variance
    share = block_shares.mean(axis=0)
    variables, is_noisy = indices.variables | {"noise_share": share.clip(max=1)}, share > 0
    if not is_noisy.any():
        return replace(indices, variables=variables)
    if sample.variance_factors is None:
        share_factors = _bound_variance(block_shares)
        factors = np.ones_like(share_factors)  # The spurious indices have intervals of their own.
    else:
        factors = share_factors = sample.variance_factors[:, runs.output_indices]
    noise = noise[..., is_noisy]
    noise_runs = Runs(noise, blocks, runs.output_indices[is_noisy], np.ptp(noise, axis=(0, 1)))
    noise_indices = plan.estimate(noise_runs)
    names = [name for name in variables if f"{name}_low" in variables]
    names = [name for name in names if is_variance_share(name) or name in _ADDITIVE_EXPONENTS]
    for name in names:
        observed = _stack_interval(indices, name)
        spurious = np.zeros_like(observed)
        spurious[..., is_noisy] = np.nan_to_num(_stack_interval(noise_indices, name))
        if is_variance_share(name):
            corrected = _correct_share(observed, spurious, share, share * share_factors)
        else:
            power = _ADDITIVE_EXPONENTS[name]
            spurious = spurious**power * np.stack([np.ones_like(share), *factors])[:, None]
            corrected = _subtract_estimates(observed**power, spurious).clip(0) ** (1 / power)
        variables |= create_interval_variables(name, *corrected)
    notes = [Note("noise_removed" if names else "noise_included", {"share": min(share.max(), 1)})]
    if sample.repeat_count:
        notes.append(Note("noise_from_few_repeats", {"count": sample.repeat_count}))
    return replace(indices, variables=variables, notes=(*indices.notes, *notes))


def _count_identical_replicates(context: AnalysisContext) -> int:
    model = context.evaluator.model
    is_repeated = isinstance(model, ReplicatesAdapter) and model.has_identical_members
    return len(model.members) if is_repeated else 1  # type: ignore[union-attr]


def _resample_noise(context: AnalysisContext, design: Design) -> NoiseSample | None:
    """Bootstrap noise from the few repeats that an exported design carries."""
    pairs = context.evaluator.get_repeated_runs(np.unique(context.compute_keys(design)))
    if len(pairs[0]) < _MIN_DESIGN_REPEATS:
        pairs = context.evaluator.get_repeated_runs()
    if len(pairs[0]) < 2:
        return None
    first, second = (context.transform_outputs(raw, design)[0] for raw in pairs)
    noise = np.nan_to_num((first - second) / np.sqrt(2), posinf=0, neginf=0)
    if not noise.any():
        return None
    u = generate_random_points(design.block_count, design.block_size, context.seed, "noise")
    values = np.concatenate([noise, -noise])[(u * 2 * len(noise)).astype(int)]
    return NoiseSample(values, _bound_variance(_square_noise(noise)), len(noise))


def _square_noise(noise: FloatArray) -> FloatArray:
    noise = np.nan_to_num(noise, posinf=0, neginf=0)
    return (noise / np.abs(noise).max(axis=0).clip(np.finfo(float).tiny)) ** 2


def _bound_variance(squares: FloatArray, max_dof: float = 1e6) -> FloatArray:
    """Return the factors that bound the mean of ``squares``, by Satterthwaite's chi-square."""
    dof = 2 * len(squares) * squares.mean(axis=0) ** 2 / squares.var(axis=0).clip(1e-300)
    dof = dof.clip(1, max(max_dof, 1))
    return dof / chdtri(dof, np.array([[_VARIANCE_TAIL], [1 - _VARIANCE_TAIL]]))


def _stack_interval(indices: SensitivityIndices, name: str) -> FloatArray:
    return np.array([indices.variables[name + suffix] for suffix in INTERVAL_SUFFIXES])


def _correct_share(
    observed: FloatArray, spurious: FloatArray, share: FloatArray, share_bounds: FloatArray
) -> FloatArray:
    """Correct a share of variance, and widen its interval by the error of the noise's ``share``."""
    signal = np.where(share < 1 - _MIN_SIGNAL_SHARE, 1 - share, np.nan)
    corrected: FloatArray = _subtract_estimates(observed, spurious * share) / signal
    bounds = share_bounds.clip(0, 1 - _MIN_SIGNAL_SHARE)
    shifts = [corrected[0] - (observed[0] - spurious[0] * s) / (1 - s) for s in bounds]
    error = np.array([0 * corrected[0], np.minimum(*shifts), np.maximum(*shifts)])
    corrected = _subtract_estimates(corrected, error)
    # As in Fieller's theorem, the interval excludes 0 only if that of the numerator does.
    margin = np.hypot(observed[0] - observed[1], spurious[0] * (share_bounds[1] - share))
    numerator_low = observed[0] - spurious[0] * share - margin
    corrected[1] = np.where(numerator_low < 0, np.minimum(corrected[1], 0), corrected[1])
    return corrected


def _subtract_estimates(first: FloatArray, second: FloatArray) -> FloatArray:
    """Subtract independent estimates, each stacked as its value, lower bound and upper bound."""
    value = first[0] - second[0]
    below = np.hypot(first[0] - first[1], second[2] - second[0])
    above = np.hypot(first[2] - first[0], second[0] - second[1])
    return np.array([value, value - below, value + above])
