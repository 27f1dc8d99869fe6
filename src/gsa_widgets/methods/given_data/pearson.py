"""Pearson's (1895) correlation, r = Cov(x, y) / (std(x) std(y)), over the rows where x is present.

A nominal input gets the correlation ratio, sqrt(S1). Intervals are on Fisher's z scale, with
standard errors from the influence function x y - r (x^2 + y^2) / 2, so they assume no normality.
"""

from functools import partial

import numpy as np

from ..._types import EncodedRows, FloatArray
from ...results.intervals import get_t_quantile
from ...results.notes import create_input_notes
from ...results.schema import SensitivityIndices
from ..method import AdviceRule
from .advice_rules import check_input_count
from .first_order import build_marginal_indices, estimate_first_order
from .linear import NEGLIGIBLE_CORRELATION, R2_VARIABLE
from .ranks import iter_chunks
from .regression import iter_linear_fits
from .sample import DIAGNOSTIC_VARIABLES, GivenDataSample, create_method, create_sample_plan

_VARIABLE_NAMES = ("r", "r_low", "r_high", "noise_floor")
_MIN_ROWS = 8
_MAX_ABS_CORRELATION = 1 - 1e-15


def estimate_indices(sample: GivenDataSample) -> SensitivityIndices:
    space, x, y = sample.context.space, sample.x, sample.standardized_outputs
    indices = np.sqrt(estimate_first_order(sample, space.is_nominal).clip(0))
    has_missing = sample.ranks.has_missing & ~space.is_nominal
    is_varying = (sample.ranks.level_counts > 1) & ~space.is_nominal
    for columns in iter_chunks(np.flatnonzero(is_varying & ~has_missing), len(x)):
        sample.context.raise_if_cancelled()
        indices[:, columns] = _compute_correlations(x[:, columns].T, y)
    for j in np.flatnonzero(is_varying & has_missing):
        if (rows := ~np.isnan(x[:, j])).sum() < _MIN_ROWS:
            indices[:, j] = np.nan
        else:
            indices[:, [j]] = _compute_correlations(x[None, rows, j], _standardize_rows(y[:, rows]))
    variables = dict(zip(_VARIABLE_NAMES, indices, strict=True))
    variables["R2"] = np.concatenate([fit.r2 for fit in iter_linear_fits(sample)])
    notes = create_input_notes("pearson_nominal_inputs", space.names, space.is_nominal)
    notes += create_input_notes("pearson_missing_values", space.names, has_missing)
    return build_marginal_indices(METHOD, sample, variables, notes)


def _standardize_rows(values: EncodedRows) -> FloatArray:
    """Scale each row to mean 0 and variance 1, or to NaN if it is constant."""
    scores = np.array(values, float, order="C")
    value_range = np.ptp(scores, axis=1, keepdims=True)
    scores -= scores.mean(axis=1, keepdims=True)
    scores /= np.where(value_range > 0, value_range, np.nan)
    scores /= np.sqrt(np.einsum("jn,jn->j", scores, scores) / scores.shape[1])[:, None]
    return scores


def _compute_correlations(values: EncodedRows, y: FloatArray) -> FloatArray:
    """Return `_VARIABLE_NAMES` for each row of ``values`` and each row of a standardized ``y``."""
    x, n = _standardize_rows(values), y.shape[1]
    xx, yy = x * x, y * y
    r, xxyy = (x @ y.T / n).clip(-1, 1), xx @ yy.T
    fourth_powers = np.einsum("jn,jn->j", xx, xx)[:, None] + np.einsum("kn,kn->k", yy, yy)
    squares = xxyy - r * ((xx * x) @ y.T + x @ (yy * y).T) + r**2 * (fourth_powers + 2 * xxyy) / 4
    clipped = r.clip(-_MAX_ABS_CORRELATION, _MAX_ABS_CORRELATION)
    error = np.sqrt(squares.clip(0) / n / (n - 3)) / (1 - clipped**2).clip(1e-6)
    t, z = get_t_quantile(n - 1), np.arctanh(clipped)
    low, high = np.minimum(np.tanh(z - t * error), r), np.maximum(np.tanh(z + t * error), r)
    return np.array([r, low, high, np.full_like(r, t / np.sqrt(t**2 + n - 2))])


METHOD = create_method(
    key="pearson",
    title="Pearson",
    summary="How closely the output rises or falls along a straight line with each input.",
    create_plan=partial(create_sample_plan, estimate_indices),
    variable_descriptions={"r": "correlation", **R2_VARIABLE, **DIAGNOSTIC_VARIABLES},
    primary_index="r",
    get_min_n=lambda groups: _MIN_ROWS,
    get_negligible_threshold=lambda values: NEGLIGIBLE_CORRELATION,
    is_signed=True,
    advice_rule=AdviceRule(
        "It gives the direction of each effect.",
        get_exclusion_reason=lambda context: check_input_count(context, max_inputs=1024),
        min_n=16,
    ),
)
