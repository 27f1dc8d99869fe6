"""A least-squares fit to the neighbors of one row, after LIME (Ribeiro et al., 2016).

lime = slope * (x - E[x]), which equals the SHAP value for a linear model of independent inputs.
"""

from typing import Any

import numpy as np

from ..._types import EncodedRows, FloatArray, IndexArray
from ...designs.design import MatrixDesign
from ...designs.rejection import select_feasible_sampler
from ...designs.sequence import generate_random_points
from ...errors import ModelError
from ...inputs.marginals import MAX_DISCRETE_LEVELS
from ...inputs.space import InputSpace
from ...results.intervals import create_t_interval_variables
from ..context import AnalysisContext
from .shap import select_explained_rows

MAX_COLUMNS = 500
_DEFAULT_NEIGHBORS = 1000
_MAX_POOL_CELLS = 4_000_000
_BACKGROUND_ROWS = 2048


def fit_lime(context: AnalysisContext, x: EncodedRows, n: int, locality: float) -> dict[str, Any]:
    """Fit to the even rows of about ``n`` neighbors of ``x``, and score on the odd rows."""
    space, grouping, d = context.space, context.grouping, len(context.space)
    if d > MAX_COLUMNS:
        output_count = context.evaluate_mean_response(MatrixDesign(x)).shape[2]
        nan = np.full((len(grouping), output_count), np.nan)
        return create_t_interval_variables("lime", nan, nan, 2) | {"slope": nan, "fidelity": nan[0]}
    rows = _sample_neighbors(context, x, max(min(n, _DEFAULT_NEIGHBORS), 8 * d + 8), locality)
    y = context.evaluate_mean_response(MatrixDesign(rows))[:, 0]
    is_finite = np.isfinite(y).all(axis=1)
    if len(y := y[is_finite]) < 2 * d + 4:
        raise ModelError("Too many runs near the row failed to fit LIME. Raise n or locality.")
    features, columns = _build_features(space, x, rows[is_finite])
    y_range = np.ptp(y, axis=0)
    y = (y - y[0]) / np.where(y_range > 0, y_range, 1)

    is_varying = np.ptp(features[::2], axis=0) > 0
    std = np.where(is_varying, features[::2].std(axis=0), np.inf)
    standardized = (features - features[::2].mean(axis=0)) / std
    pseudoinverse = np.linalg.pinv(standardized[::2], rcond=1e-8)
    weights = pseudoinverse @ y[::2]
    weights[np.isclose(weights, 0, atol=1e-12)] = 0
    squares = (y - y[::2].mean(axis=0) - standardized @ weights) ** 2
    fidelity = 1 - squares[1::2].mean(axis=0) / np.maximum(y[1::2].var(axis=0), 1e-12)

    # Features are differences from x, so x - E[x] is minus their mean over the background.
    background = _build_features(space, x, select_explained_rows(context, _BACKGROUND_ROWS)[0])[0]
    contrasts = np.zeros((len(grouping), len(columns)))
    contrasts[grouping.labels[columns], np.arange(len(columns))] = -background.mean(axis=0) / std
    dof = len(y[::2]) - int(is_varying.sum())
    error = np.sqrt((contrasts @ pseudoinverse) ** 2 @ squares[::2] * len(y[::2]) / max(dof, 1))
    slope = (weights / np.where(is_varying, std, np.nan)[:, None])[grouping.order[grouping.starts]]
    slope[grouping.sizes > 1] = np.nan
    value, error = contrasts @ weights * y_range, (error + 1e-12) * y_range
    variables = create_t_interval_variables("lime", value, error, max(dof, 2))
    return variables | {"slope": slope * y_range, "fidelity": fidelity}


def _sample_neighbors(
    context: AnalysisContext, x: EncodedRows, n: int, locality: float
) -> EncodedRows:
    """Return the ``n`` rows of a sampled pool nearest to ``x`` by quantile, in sampling order."""
    space, sampler, d = context.space, context.sampler, len(context.space)
    if context.grouping.tied_names:  # The model rejects rows of independent values.
        sampler = select_feasible_sampler(space, "data")
    pool_size = max(n, min(int(n / locality), _MAX_POOL_CELLS // d))
    points = generate_random_points(pool_size, sampler.dimension_count, context.seed, "neighbours")
    pool = sampler.draw_rows(points)
    rows = np.vstack([x, pool])
    quantiles = (space.cdf(rows) + space.cdf(rows, strict=True)) / 2
    is_different = (pool != x) & ~(np.isnan(pool) & np.isnan(x))
    distances = np.where(space.is_nominal, is_different / 2, quantiles[1:] - quantiles[:1]) ** 2
    # Neighbors would all share x's levels, which hides their effect, so each ignores one column.
    level_counts = np.array([len(np.unique(column)) for column in pool[:1000].T])
    is_discrete = space.is_nominal | (level_counts <= MAX_DISCRETE_LEVELS)
    is_discrete |= (distances == 0).mean(axis=0) > 1 / MAX_DISCRETE_LEVELS**2
    ignored_columns = np.arange(pool_size) % (d + 1)
    distances[(ignored_columns[:, None] == np.arange(d)) & is_discrete] = 0
    return pool[np.sort(np.argsort(distances.sum(axis=1), kind="stable")[:n])]


def _build_features(
    space: InputSpace, x: EncodedRows, rows: EncodedRows
) -> tuple[FloatArray, IndexArray]:
    """Return differences from ``x``, then missing indicators, and each feature's input column."""
    is_missing, is_categorical = np.isnan(rows), space.is_nominal | np.isnan(x[0])
    is_equal = (rows == x) | (is_missing & np.isnan(x))
    differences = np.where(is_categorical, is_equal - 1.0, np.nan_to_num(rows.astype(float) - x))
    is_nullable = np.isnan(space.quantile(np.full(x.shape, 1 - 1e-12)))[0]
    nullable = np.flatnonzero(is_nullable & ~is_categorical)
    return np.hstack([differences, is_missing[:, nullable]]), np.r_[: len(space), nullable]
