"""The scikit-learn models that are candidates for a surrogate. All take encoded rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import ensemble
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectFromModel
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from .._types import BoolArray, EncodedRows, FloatArray
from ..inputs.standardize import DataMatrix, center_columns, zero_fill_nan
from .gaussian_process import GaussianProcess
from .wide import MAX_SCREENED_COLUMNS, LinearModel

_MIN_ENCODED_LEVELS, _MAX_ENCODED_LEVELS, _MAX_ONE_HOT_COLUMNS = 8, 32, 800
_MAX_BOOSTING_LEVELS, _MAX_BOOSTING_CLASSES = 250, 12
#: With more rows than this, boosting is more accurate and faster than a forest.
_MAX_EXTRA_TREES_ROWS = 250
_MAX_NYSTROEM_COMPONENTS, _MAX_PCA_COMPONENTS = 300, 8
_MAX_GAUSSIAN_PROCESS_ROWS, _MAX_GAUSSIAN_PROCESS_COLUMNS = 600, 24
_RIDGE_PENALTIES = np.logspace(-8, 4, 13)


@dataclass(frozen=True)
class CandidateModel:
    """``fit_estimator(rows, y, is_nominal)`` fits an estimator to at most ``max_rows`` rows.

    If it ``uses_screening``, the rows are dense, with at most ``MAX_SCREENED_COLUMNS`` columns.
    """

    name: str
    fit_estimator: Callable[[Any, Any, BoolArray], Any]
    max_rows: int
    uses_screening: bool


def create_candidate_models(
    table: DataMatrix, output_count: int, is_classification: bool, budget_share: float
) -> list[CandidateModel]:
    """Return the candidates, simplest first. Each fit takes about ``budget_share`` seconds."""
    (n, d), candidates = table.shape, []
    width = min(d, MAX_SCREENED_COLUMNS)

    def add_candidate(
        name: str, fit: Callable[..., Any], row_budget: float, cap: int, screened: bool = True
    ) -> None:
        max_rows = np.clip(budget_share * min(row_budget, cap, 2e6 / output_count), 500, cap)
        fit = partial(fit, is_classification)
        candidates.append(CandidateModel(name, fit, int(max_rows), screened))

    add_candidate("linear model", _fit_linear_model, 1e6 / width, 20_000)
    # Many small effects, as of words or genes, need all the columns.
    if d > width and isinstance(table, np.ndarray):
        add_candidate("linear model", _fit_dense_linear_model, 1e6 / d, 20_000, screened=False)
    elif d > width:
        for penalty in (1, 20):
            fit = partial(_fit_sparse_linear_model, penalty)
            add_candidate("linear model", fit, 1e5 / output_count, 20_000, screened=False)
    has_gaussian_process = not is_classification and d <= _MAX_GAUSSIAN_PROCESS_COLUMNS
    if has_gaussian_process:
        add_candidate("Gaussian process", _fit_gaussian_process, n, _MAX_GAUSSIAN_PROCESS_ROWS)
    # Kernel ridge regression is a Gaussian process with cruder length scales, for larger tables.
    is_superseded = has_gaussian_process and n <= _MAX_GAUSSIAN_PROCESS_ROWS
    for gamma in () if is_classification or is_superseded else (0.15, 0.6):
        fit = partial(_fit_kernel_ridge, gamma)
        add_candidate("kernel ridge regression", fit, 2e5 / width, 4000)
    can_boost = output_count <= (_MAX_BOOSTING_CLASSES if is_classification else 1)
    if can_boost:
        trees_per_step = output_count if output_count > 2 else 1
        fit = partial(_fit_gradient_boosting, trees_per_step)
        add_candidate("gradient boosting", fit, 2e6 / width / trees_per_step, 50_000)
    if n <= _MAX_EXTRA_TREES_ROWS or not can_boost:
        row_budget = 1.5e5 / width / max(1, output_count / 8)
        add_candidate("extra trees", partial(_fit_extra_trees, 48), row_budget, 10_000)
    return candidates


class FeatureEncoder(TransformerMixin, BaseEstimator):
    """Standard scores, with indicators of the common levels and of missing values.

    The equivalent ``ColumnTransformer`` makes a whole analysis 12 to 15% slower.
    """

    def __init__(self, is_nominal: BoolArray) -> None:
        self.is_nominal = is_nominal

    def fit(self, rows: EncodedRows, y: Any = None) -> Self:
        _, self.center_, self.scale_ = center_columns(rows[:, ~self.is_nominal])
        self.nan_columns_ = np.flatnonzero(np.isnan(rows).any(axis=0))
        level_budget = _MAX_ONE_HOT_COLUMNS // max(self.is_nominal.sum(), 1)
        max_levels = np.clip(level_budget, _MIN_ENCODED_LEVELS, _MAX_ENCODED_LEVELS)
        self.levels_ = {}
        for j in np.flatnonzero(self.is_nominal):
            levels, counts = np.unique(rows[:, j], return_counts=True)
            common = np.argsort(-counts, kind="stable")[:max_levels]
            self.levels_[j] = levels[common[counts[common] > 1]]
        return self

    def transform(self, rows: EncodedRows) -> FloatArray:
        scores = zero_fill_nan((rows[:, ~self.is_nominal] - self.center_) / self.scale_)
        one_hot = [rows[:, [j]] == levels for j, levels in self.levels_.items()]
        padding = np.zeros((len(rows), 1))  # Estimators reject a matrix with no column.
        return np.hstack([scores, *one_hot, np.isnan(rows[:, self.nan_columns_]), padding])


class NystroemRidge(RegressorMixin, BaseEstimator):
    """Ridge regression on Nystroem features, folded into one weight per landmark for speed.

    Each column is scaled by its importance in a small forest, so the kernel ignores unused ones.
    """

    def __init__(self, gamma: float) -> None:
        self.gamma = gamma

    def fit(self, rows: FloatArray, y: Any) -> Self:
        target = y
        if y.ndim > 1 and min(y.shape) > _MAX_PCA_COMPONENTS:  # A tree's cost grows with outputs.
            target = PCA(_MAX_PCA_COMPONENTS, random_state=0).fit_transform(y)
        importances = _fit_extra_trees(8, False, rows, target).feature_importances_
        self.columns_ = np.flatnonzero(importances >= 0.002 * importances.max())
        weights = np.sqrt(importances[self.columns_]) + 1e-12
        self.scale_ = np.sqrt(weights / weights.sum())
        landmark_count = min(_MAX_NYSTROEM_COMPONENTS, len(rows))
        basis = Nystroem(gamma=self.gamma, n_components=landmark_count, random_state=0)
        features = basis.fit_transform(rows[:, self.columns_] * self.scale_)
        ridge = RidgeCV(_RIDGE_PENALTIES, gcv_mode="svd").fit(features, y)
        self.landmarks_, self.intercept_ = basis.components_, ridge.intercept_
        self.weights_ = basis.normalization_.T @ ridge.coef_.T
        return self

    def predict(self, rows: FloatArray) -> FloatArray:
        kernel = rbf_kernel(rows[:, self.columns_] * self.scale_, self.landmarks_, self.gamma)
        return kernel @ self.weights_ + self.intercept_


def _create_linear_estimator(is_classification: bool, rows: EncodedRows) -> Any:
    if is_classification:
        return LogisticRegression(max_iter=200)
    # On a tall matrix the default mode repeats its largest product for every penalty.
    return RidgeCV(_RIDGE_PENALTIES, gcv_mode="svd" if len(rows) > rows.shape[1] else None)


def _fit_linear_model(is_classification: bool, rows: Any, y: Any, is_nominal: BoolArray) -> Any:
    estimator = _create_linear_estimator(is_classification, rows)
    return make_pipeline(FeatureEncoder(is_nominal), estimator).fit(rows, y)


def _fit_dense_linear_model(
    is_classification: bool, rows: EncodedRows, y: Any, is_nominal: BoolArray
) -> LinearModel:
    values, center, scale = center_columns(rows)
    scale[is_nominal] = np.inf
    values /= scale
    estimator = _create_linear_estimator(is_classification, rows).fit(values, y)
    return LinearModel(estimator, center, scale)


def _fit_sparse_linear_model(
    penalty: float, is_classification: bool, rows: DataMatrix, y: Any, _: BoolArray
) -> LinearModel:
    values = sparse.csr_array(rows, dtype=float, copy=True)
    zero_fill_nan(values.data)
    scaler = MaxAbsScaler(copy=False).fit(values)
    estimator = LogisticRegression(max_iter=50) if is_classification else Ridge(penalty)
    if is_classification:  # scikit-learn 1.10 replaces C with its inverse.
        has_alpha = "alpha" in estimator.get_params()
        estimator.set_params(**({"alpha": penalty / 10} if has_alpha else {"C": 10 / penalty}))
    estimator.fit(scaler.transform(values), y)
    return LinearModel(estimator, 0 * scaler.scale_, scaler.scale_)


def _fit_gaussian_process(_: bool, rows: Any, y: Any, is_nominal: BoolArray) -> Any:
    steps: list[Any] = [FeatureEncoder(is_nominal), GaussianProcess()]
    max_features = 2 * _MAX_GAUSSIAN_PROCESS_COLUMNS
    if steps[0].fit_transform(rows).shape[1] > max_features:  # Categories have many levels.
        forest = ensemble.ExtraTreesRegressor(8, min_samples_leaf=3, random_state=0)
        steps.insert(1, SelectFromModel(forest, threshold=-np.inf, max_features=max_features))
    return make_pipeline(*steps).fit(rows, y)


def _fit_kernel_ridge(gamma: float, _: bool, rows: Any, y: Any, is_nominal: BoolArray) -> Any:
    return make_pipeline(FeatureEncoder(is_nominal), NystroemRidge(gamma)).fit(rows, y)


def _fit_gradient_boosting(
    trees_per_step: int, is_classification: bool, rows: EncodedRows, y: Any, is_nominal: BoolArray
) -> Any:
    n, is_categorical = len(rows), is_nominal.copy()
    for j in np.flatnonzero(is_nominal):
        is_categorical[j] = np.unique(rows[:, j]).size <= min(_MAX_BOOSTING_LEVELS, n / 4)
    is_large = n >= 2000
    types = ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier
    estimator = types[is_classification](
        learning_rate=0.12 if is_large else 0.2,
        max_iter=max(40, (400 if is_large else 80) // trees_per_step),
        max_leaf_nodes=24 if is_large else 8,
        min_samples_leaf=int(np.clip(n // 40, 2, 20)),
        l2_regularization=1.0,
        categorical_features=is_categorical if is_categorical.any() else None,
        # Its stratified validation split needs a few rows of each class.
        early_stopping=is_large and not (is_classification and np.bincount(y)[y].min() < 10),
        random_state=0,
    )
    # A column that is all NaN cannot be binned.
    return estimator.fit(np.where(np.isnan(rows).all(axis=0), 0, rows), y)


def _fit_extra_trees(tree_count: int, is_classification: bool, rows: Any, y: Any, *_: Any) -> Any:
    forest = (ensemble.ExtraTreesClassifier if is_classification else ensemble.ExtraTreesRegressor)(
        tree_count,
        min_samples_leaf=1 if len(rows) < 50 else 3,
        max_features=min(rows.shape[1], 2 * MAX_SCREENED_COLUMNS),
        random_state=0,
    )
    return forest.fit(rows, y)
