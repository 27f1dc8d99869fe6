"""Derivative-based global sensitivity measures (Sobol' and Kucherenko, 2009).

``nu = E[(df/dx_i)^2]``, and ``bound = C * nu / Var Y >= ST``, where ``C`` is the input's Poincare
constant (Lamboni et al., 2013). Both are summed within groups.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from ..._types import BoolArray, EncodedRows, FloatArray, IndexArray
from ...designs.base_rows import generate_base_points
from ...designs.design import MatrixDesign
from ...designs.pick_freeze import FiniteDifferenceDesign
from ...designs.trajectories import compute_nonmissing_fraction
from ...errors import InputError
from ...inputs.grouping import Grouping
from ...inputs.space import InputSpace
from ...results.intervals import compute_sqrt_interval, create_interval_variables, get_t_quantile
from ...results.notes import Note, create_input_notes
from ...results.schema import SensitivityIndices
from ...results.verdicts import MAX_UNEXPLAINED
from ..context import AnalysisContext
from ..given_data.ranks import iter_chunks
from ..given_data.sample import DIAGNOSTIC_VARIABLES
from ..method import AdviceRule, Method, Plan, Runs
from ..variance.batch_means import RatioEstimate
from .poincare import compute_poincare_constants

#: Each segment of a Sobol' sequence has low discrepancy itself, so batch means give the error.
_BATCH_COUNT = 16
#: Up to this many discrete inputs, their exact treatment is worth giving up a model's gradients.
_MAX_EXACT_DISCRETE_INPUTS = 64

#: Derivatives of shape ``(rows, inputs, outputs)``, in units of the output's range; then, with
#: shape ``(rows, inputs)``, whether their squares count towards nu, and their weights in the bound.
_Derivatives: TypeAlias = tuple[FloatArray, BoolArray, FloatArray]
_Differentiator: TypeAlias = Callable[[Runs, IndexArray], _Derivatives]


def create_plan(context: AnalysisContext, n: int, *, step: float = 0.01) -> Plan:
    """Plan Sobol's base rows, and a ``step`` along each input unless the model has gradients."""
    if not isinstance(step, int | float) or not 0 < step <= 0.5:
        raise InputError(f"step must be a fraction of the range in (0, 0.5], not {step!r}.")
    space = context.space
    a, b = generate_base_points(n, len(space), context.seed)
    base = space.quantile(a)
    if has_gradients(context):
        variances = np.nan_to_num(base).var(axis=0)
        weights = np.where(space.is_continuous, compute_poincare_constants(space), variances)
        differentiate = partial(_compute_gradients, context, base, weights)
        return Plan(MatrixDesign(base), partial(_estimate_indices, context, differentiate, 0.0))
    return create_finite_difference_plan(context, base, *_perturb_rows(space, base, b, step), step)


def create_finite_difference_plan(
    context: AnalysisContext, base: EncodedRows, other: EncodedRows, local: BoolArray, step: float
) -> Plan:
    """Plan to move each cell of ``base`` in turn to ``other``; ``local`` marks the small steps."""
    design = FiniteDifferenceDesign(
        base, other, Grouping.from_groups(context.space), has_other_row=False
    )
    constants = compute_poincare_constants(context.space)

    def differentiate(runs: Runs, rows: IndexArray) -> _Derivatives:
        blocks, y = runs.block_indices[rows], runs.y[rows[0] : rows[-1] + 1]
        steps = other[blocks].astype(float) - base[blocks]
        is_local = local[blocks] & (steps != 0)
        slopes = (y[:, 1:] - y[:, :1]) / runs.output_range
        slopes /= np.where(is_local, steps, 1)[:, :, None]
        return slopes, is_local, np.where(is_local, constants, 0.5)

    return Plan(design, partial(_estimate_indices, context, differentiate, step))


def has_gradients(context: AnalysisContext) -> bool:
    """Return whether the model's own gradients apply, so that only ``n`` rows are evaluated."""
    space, model = context.space, context.evaluator.model
    if model is None or space.is_nominal.any() or (compute_nonmissing_fraction(space) < 1).any():
        return False
    if 0 < (~space.is_continuous & ~space.is_fixed).sum() <= _MAX_EXACT_DISCRETE_INPUTS:
        return False
    medians = space.quantile(np.full((2, len(space)), 0.5))
    return model.compute_gradients(space, medians, context.output) is not None


def _perturb_rows(
    space: InputSpace, base: EncodedRows, u: FloatArray, step: float
) -> tuple[EncodedRows, BoolArray]:
    """Return each cell's new value, and whether it is a small step away.

    A level or a missing value has no derivative. It is resampled, which measures its part of ST.
    """
    resampled = space.quantile(u)
    is_local = space.is_continuous & ~np.isnan(base) & ~np.isnan(resampled)
    if not is_local.any():
        return resampled, is_local
    # Outliers inflate a range, so twice the interquartile range caps it. For a uniform they agree.
    quartiles = space.quantile(np.outer([0.25, 0.75], compute_nonmissing_fraction(space)))
    span, iqr = np.diff(space.span, axis=0)[0], np.diff(quartiles.astype(float), axis=0)[0]
    length = step * np.where(iqr > 0, np.minimum(span, 2 * iqr), span)
    # Steps in both directions cancel the first-order error of a one-sided difference.
    low, high = space.support
    is_up = ((u < 0.5) | (base - length < low)) & (base + length <= high)
    moved = (base + (2.0 * is_up - 1) * length).clip(low, high)
    itemsizes = np.array([getattr(column.dtype, "itemsize", 8) for column in space.columns])
    for itemsize in (2, 4):  # A step must survive rounding to the column's dtype.
        if (is_narrow := space.is_continuous & (itemsizes == itemsize)).any():
            start, end = (x[:, is_narrow].astype(f"f{itemsize}") for x in (base, moved))
            limit = np.where(is_up, high, low)[:, is_narrow].astype(start.dtype)
            moved[:, is_narrow] = np.where(end == start, np.nextafter(start, limit), end)
    return np.where(is_local, moved, resampled).astype(space.dtype, copy=False), is_local


def _compute_gradients(
    context: AnalysisContext, base: EncodedRows, weights: FloatArray, runs: Runs, rows: IndexArray
) -> _Derivatives:
    model, x = context.evaluator.model, base[runs.block_indices[rows]]
    assert model is not None
    gradients = model.compute_gradients(context.space, x, context.output)
    assert gradients is not None
    slopes = gradients[..., runs.output_indices] / runs.output_range
    is_local = np.broadcast_to(~context.space.is_fixed, x.shape)
    return slopes, is_local, np.broadcast_to(weights, x.shape)


def _estimate_indices(
    context: AnalysisContext, differentiate: _Differentiator, step: float, runs: Runs
) -> SensitivityIndices:
    """Estimate ``nu`` and ``bound``. ``step`` is 0 for the model's own gradients."""
    space, grouping = context.space, context.grouping
    n, d, k = len(runs.y), len(space), len(runs.output_range)
    y = runs.y[:, 0] / runs.output_range
    variance_terms = (y - y.mean(axis=0)) ** 2 * n / (n - 1)

    batch_count = min(n, _BATCH_COUNT)
    nu_sums, bound_sums = np.zeros((2, batch_count, k, d))
    step_counts, variance = np.zeros((batch_count, 1, d)), np.zeros((batch_count, k, 1))
    fourth_powers, nonzero_counts = np.zeros((2, k, d))
    for batch, (start, stop) in enumerate(pairwise(np.arange(batch_count + 1) * n // batch_count)):
        for rows in iter_chunks(np.arange(start, stop), max(d * k // 16, 1)):
            context.raise_if_cancelled()
            slopes, is_local, weights = differentiate(runs, rows)
            squares = slopes**2
            bound_sums[batch] += np.einsum("ndk,nd->kd", squares, weights)
            squares *= is_local[:, :, None]
            nu_sums[batch] += squares.sum(axis=0).T
            fourth_powers += np.einsum("ndk,ndk->kd", squares, squares)
            nonzero_counts += np.count_nonzero(squares, axis=0).T
            step_counts[batch] += is_local.sum(axis=0)
            variance[batch, :, 0] += variance_terms[rows].sum(axis=0)

    total_steps = step_counts.sum(axis=0).clip(1)
    mean = nu_sums.sum(axis=0) / total_steps
    # Unless the derivative is constant, the truncation error is proportional to the step.
    cv = np.sqrt((fourth_powers / total_steps - mean**2).clip(0)) / np.where(mean > 0, mean, 1)
    truncation_error = step * np.maximum(cv, cv > 1e-4)
    lacks_derivative = ~space.is_fixed & (step_counts.sum(axis=(0, 1)) < 2)
    nu_sums[..., lacks_derivative] = np.nan
    scaled_nu = _estimate_ratio(grouping, nu_sums, step_counts + space.is_fixed, truncation_error)
    with np.errstate(over="ignore"):
        nu = scaled_nu * runs.output_range * runs.output_range
    bound = _estimate_ratio(grouping, bound_sums, variance, truncation_error)

    # ST sums to 1 or more, and short steps can all miss a jump.
    unexplained = np.maximum(1 - bound[2].sum(axis=0), np.exp(-n * step) if step else 0)
    has_jumps = ((nonzero_counts > 0) & (nonzero_counts < total_steps / 2)).any(axis=1) & (step > 0)
    unexplained = np.where(has_jumps, 1, unexplained.clip(0))
    is_linearized = ~space.is_continuous & ~space.is_fixed & (step == 0)
    is_unreliable = has_jumps[:, None] & space.is_continuous | is_linearized
    is_unreliable = grouping.sum_by_group(is_unreliable.astype(int)).T > 0
    bound[2] = np.where(is_unreliable, np.maximum(bound[2], 1), bound[2])
    variables = create_interval_variables("bound", *bound) | create_interval_variables("nu", *nu)

    notes = create_input_notes("dgsm_discrete_inputs", space.names, lacks_derivative)
    notes += create_input_notes("dgsm_discrete_gradients", space.names, is_linearized)
    if has_jumps.any():
        notes += (Note("dgsm_piecewise_constant"),)
    elif (unexplained > MAX_UNEXPLAINED).any():
        notes += (Note("dgsm_missed_jump"),)
    if (np.isinf(nu[0]) | (nu[0] == 0) & (scaled_nu[0] > 0)).any():
        notes += (Note("dgsm_overflow"),)
    attrs = {"derivatives": "steps" if step else "gradients"}
    return SensitivityIndices(variables | {"unexplained": unexplained}, attrs=attrs, notes=notes)


def _estimate_ratio(
    grouping: Grouping, numerators: FloatArray, denominators: FloatArray, relative_bias: FloatArray
) -> FloatArray:
    """Return each group's ratio of two sums over batches, stacked with its interval."""
    count, ratios = len(numerators), RatioEstimate.from_sums(numerators, denominators)
    value, residuals = grouping.sum_by_group(ratios.value), grouping.sum_by_group(ratios.errors)
    error = np.sqrt((residuals**2).sum(axis=0) * count / (count - 1))
    margin = get_t_quantile(count) * error + grouping.sum_by_group(ratios.value * relative_bias)
    return np.array([value, *compute_sqrt_interval(value, margin)]).swapaxes(1, 2)


METHOD = Method(
    key="dgsm",
    title="DGSM",
    summary="How steep the output is along each input, which limits its share of the variance.",
    create_plan=create_plan,
    count_runs=lambda n, groups, **_: n * (groups + 1),
    variable_descriptions={
        "bound": "most it can explain",
        "nu": "mean squared slope",
        "unexplained": DIAGNOSTIC_VARIABLES["unexplained"],
    },
    primary_index="bound",
    count_design_groups=lambda context: 0 if has_gradients(context) else len(context.space),
    advice_rule=AdviceRule(opt_in_reason="It suits smooth models only, and Morris ranks as well."),
    references=(
        "Sobol' and Kucherenko (2009), Derivative based global sensitivity measures and their "
        "link with global sensitivity indices",
    ),
)
