"""Estimators, roles and notes that Shapley effects and the dependent Sobol indices share."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from ..._types import FloatArray
from ...designs.conditional import find_cross_group_constraints
from ...errors import format_names
from ...results.intervals import create_t_interval_variables
from ...results.notes import Note
from ...results.schema import Variable
from ...results.verdicts import PROXY, REDUNDANT
from ..context import AnalysisContext
from ..method import Runs

#: Default sizes fit in this many model runs, unless that leaves too few base samples.
_DEFAULT_RUN_BUDGET = 50_000
_MIN_CONTROL_VARIATE_SAMPLES = 32
_MAX_CONDITIONAL_COLUMNS = 512


def get_default_n(block_size: int, min_n: int) -> int:
    sizes = (4096, 2048, 1024, 768, 512)
    return max([min_n, *(n for n in sizes if n * block_size <= _DEFAULT_RUN_BUDGET)])


def standardize_outputs(runs: Runs) -> FloatArray:
    return (runs.y - runs.y.mean(axis=0).mean(axis=0)) / runs.output_range


def apply_control_variate(
    terms: FloatArray,
    variance: FloatArray,
    control: FloatArray,
    variance_control: FloatArray,
    axis: tuple[int, ...],
) -> tuple[FloatArray, FloatArray]:
    """Add to ``terms`` and ``variance`` the multiple of their controls that steadies their ratio.

    The controls are differences of squared outputs, with mean 0 since all rows are identically
    distributed. The coefficient, shared along ``axis``, is 0 for large shares and 0.5 for small.
    """
    ratio = terms.mean(axis=0) / variance.mean(axis=0).clip(1e-300)
    error, regressor = terms - ratio * variance, control - ratio * variance_control
    cross, squares = ((regressor * x).sum(axis=axis, keepdims=True) for x in (error, regressor))
    coefficient = (-cross / (squares + 1e-20)).clip(0, 0.5)
    # From few samples the coefficient is itself noisy, and could make the variance negative.
    coefficient *= len(terms) >= _MIN_CONTROL_VARIATE_SAMPLES
    coefficient *= variance_control.mean(axis=0) > -variance.mean(axis=0)
    return terms + coefficient * control, variance + coefficient * variance_control


def compute_jansen_terms(y: FloatArray, a: FloatArray) -> FloatArray:
    """Return terms whose mean is the variance given the inputs that ``y`` and ``a`` share."""
    return (y - a) ** 2 / 2


def estimate_variance_share(
    name: str, terms: FloatArray, variance: FloatArray, lower_limit: float = -np.inf
) -> dict[str, Variable]:
    """Estimate ``mean(terms) / mean(variance)`` over independent samples, by the delta method."""
    n, denominator = len(terms), variance.mean(axis=0)
    denominator = np.where(denominator > 0, denominator, np.nan)
    value = terms.mean(axis=0) / denominator
    error = (terms - value * variance).std(axis=0, ddof=1) / (denominator * np.sqrt(n))
    return create_t_interval_variables(name, value, error + 1e-12 * np.abs(value), n, lower_limit)


def assign_roles(
    context: AnalysisContext,
    arrays: Mapping[str, FloatArray],
    verdicts: ArrayLike,
    index: str,
    prefix: str = "",
) -> dict[str, ArrayLike]:
    """Label proxies and redundant inputs, from ``index`` and the totals named with ``prefix``.

    A proxy has a nonzero ``index`` but no swap total. A redundant input's independent total is
    under a tenth of its swap total or, where that is unknown, of ``index``.
    """
    value = arrays[index]
    total, swap_total = (arrays.get(prefix + name, np.nan) for name in ("ST", "ST_swap"))
    is_significant = (value > 0.01) & (arrays[f"{index}_low"] > 0)
    is_proxy = is_significant & (swap_total < np.minimum(0.002, value / 20))
    reliance = np.where(np.isnan(swap_total), value, swap_total)
    is_redundant = (total < reliance / 10) & (is_significant | (reliance > 0.01))
    return {"role": np.where(is_proxy, PROXY, np.where(is_redundant, REDUNDANT, ""))}


def create_approximation_notes(context: AnalysisContext) -> tuple[Note, ...]:
    return (Note("approximate_conditionals"),) if context.sampler.is_resampling else ()


def create_constraint_notes(context: AnalysisContext, code: str) -> tuple[Note, ...]:
    """Return a note with ``code`` if an exact constraint spans several groups."""
    constraints = find_cross_group_constraints(context.sampler, context.grouping)
    if not constraints:
        return ()
    names = format_names((context.grouping.names[group] for group in constraints[0]), 4)
    others = " (as are some others)" if len(constraints) > 1 else ""
    return (Note(code, {"inputs": names, "others": others}),)


def check_conditional_sampling(context: AnalysisContext) -> str:
    """Return why there are too many dependent columns to sample, or an empty string."""
    if not context.is_dependent or len(context.space) <= _MAX_CONDITIONAL_COLUMNS:
        return ""
    limit = f"{_MAX_CONDITIONAL_COLUMNS:,} dependent columns"
    return f"With over {limit} it is slow and rough; Morris is neither."
