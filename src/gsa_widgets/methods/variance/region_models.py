"""Cheap models, fitted to a design's own runs, of where the model works and what it returns."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import sparse

from ..._types import BoolArray, EncodedRows, FloatArray

#: Maps rows to the probability that each is feasible. A known constraint gives 0 or 1.
Feasibility: TypeAlias = Callable[[EncodedRows], FloatArray]
#: Maps rows to predicted outputs, shape ``(rows, outputs)``.
Regression: TypeAlias = Callable[[EncodedRows], FloatArray]

_MAX_KNOTS = 12
_MAX_ERROR_RATE = 0.02
_RIDGE_PENALTY, _LOGISTIC_PENALTY = 0.1, 0.001


def fit_feasibility(rows: EncodedRows, is_feasible: BoolArray) -> Feasibility:
    """Fit an additive logistic model and, unless it separates the rows, boosted trees on top."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    if is_feasible.all() or not is_feasible.any():
        return lambda x: np.ones(len(x))
    build_features = partial(_build_hat_functions, _find_knots(rows))
    features = build_features(rows)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        logistic = LogisticRegression(C=1 / _LOGISTIC_PENALTY).fit(features, is_feasible)
    minority_count = min(is_feasible.sum(), (~is_feasible).sum())
    if (logistic.predict(features) != is_feasible).sum() <= _MAX_ERROR_RATE * minority_count:
        return lambda x: logistic.predict_proba(build_features(x))[:, 1]

    def append_score(x: EncodedRows) -> FloatArray:
        # A column of NaN alone cannot be binned.
        filled = np.where(np.isnan(x), np.finfo(np.float32).min, x)
        return np.column_stack([logistic.decision_function(build_features(x)), filled])

    trees = HistGradientBoostingClassifier(
        learning_rate=0.5,
        max_iter=24,
        max_leaf_nodes=12,
        min_samples_leaf=5,
        l2_regularization=1,
        early_stopping=False,
        random_state=0,
    ).fit(append_score(rows), is_feasible)
    return lambda x: trees.predict_proba(append_score(x))[:, 1]


def fit_additive_regression(rows: EncodedRows, y: FloatArray) -> Regression:
    """Fit a sum of piecewise linear functions of single columns, to all outputs at once."""
    from sklearn.linear_model import Ridge

    if len(rows) < 2:
        return lambda x: np.zeros((len(x), y.shape[1]))
    build_features = partial(_build_hat_functions, _find_knots(rows))
    ridge = Ridge(_RIDGE_PENALTY, solver="lsqr").fit(build_features(rows), y)
    coefficients = ridge.coef_.reshape(y.shape[1], -1).T
    return lambda x: build_features(x) @ coefficients


def _find_knots(rows: EncodedRows) -> list[FloatArray]:
    """Return distinct quantiles of each column."""
    # The rows of a block share most values, so a column has far fewer values than rows.
    levels = np.linspace(0, 1, int(np.clip(np.sqrt(len(rows) / rows.shape[1]) / 2, 2, _MAX_KNOTS)))
    columns = (column[~np.isnan(column)] for column in rows.T)
    return [np.unique(np.quantile(x if len(x) else 0, levels, method="nearest")) for x in columns]


def _build_hat_functions(knots: list[FloatArray], rows: EncodedRows) -> sparse.csr_array:
    """Return each column's linear B-splines, followed by its indicator of a missing value."""
    knot_count, pairs = max(map(len, knots)), zip(rows.T, knots, strict=True)
    position = np.column_stack([np.interp(column, x, np.arange(len(x))) for column, x in pairs])
    fraction, left = np.modf(np.where(np.isnan(rows), knot_count, position))
    width = knot_count + 2
    left = left.astype(np.int32) + width * np.arange(len(knots), dtype=np.int32)
    values, columns = np.hstack([1 - fraction, fraction]), np.hstack([left, left + 1])
    starts = np.arange(len(rows) + 1, dtype=np.int32) * values.shape[1]
    shape = len(rows), width * len(knots)
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), shape)
