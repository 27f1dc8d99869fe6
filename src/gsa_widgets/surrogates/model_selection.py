"""Model selection by cross-validation with racing (Maron and Moore, 1994).

Each fold eliminates the candidates that are significantly worse than the best, and the folds stop
once the score is precise. ``cross_val_predict`` would fit every candidate on every fold.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import PredefinedSplit
from threadpoolctl import ThreadpoolController

from .._threads import limit_blas_threads
from .._types import BoolArray, FloatArray, IndexArray
from ..designs.sequence import generate_random_points
from ..errors import InputError
from ..inputs.batch_formats import to_dense
from ..inputs.standardize import DataMatrix, compute_correlation_z_scores
from .regressors import CandidateModel
from .scoring import compute_within_group_slopes, is_mean_positive, is_significantly_positive
from .validation import ValidationScheme
from .wide import MAX_SCREENED_COLUMNS

_FOLD_COUNT = 5
#: No candidate is eliminated on fewer test rows than the first. The second gives a precise score.
_MIN_TEST_ROWS, _SUFFICIENT_TEST_ROWS, _MAX_TEST_ROWS = 60, 1000, 5000
_SUFFICIENT_TEST_GROUPS = 50
#: A model that was fitted to this many rows gains little from a refit to all rows.
_SUFFICIENT_TRAINING_ROWS = 25_000
#: The rate at which an unused column is confirmed. More columns get a Bonferroni correction.
_FALSE_POSITIVE_RATE, _MAX_UNCORRECTED_COLUMNS = 0.005, 32
_MAX_PERMUTED_COLUMNS, _PERMUTATION_COUNT = 64, 2
_MAX_WITHIN_GROUP_OUTPUTS = 8
_PERMUTATION_Z_THRESHOLD = -ndtri(_FALSE_POSITIVE_RATE)

REFIT_COUNT = _FOLD_COUNT
#: A refit to nearly the same rows shows the learner's randomness rather than the data's.
_MAX_REFIT_WEIGHT = 8
#: An additional refit costs at most half of a fit, and on a large table an eighth.
_REFIT_ROWS, _REFIT_SHARE_BOUNDS = 500, (1 / 8, 1 / 2)

_OPENMP_CONTROLLER = ThreadpoolController().select(user_api="openmp")


@contextmanager
def disable_multithreading() -> Iterator[None]:
    """Use one thread: boosting synchronizes at every split, 20 times slower on a busy machine."""
    with limit_blas_threads(), _OPENMP_CONTROLLER.limit(limits=1):
        yield


@dataclass(frozen=True, eq=False)
class TrainingTask:
    """A request to fit ``y`` (standardized outputs or class indicators) to shuffled rows."""

    rows: DataMatrix
    y: FloatArray
    is_nominal: BoolArray
    is_classification: bool
    scheme: ValidationScheme
    raise_if_cancelled: Callable[[], None] = lambda: None

    def select_cells(self, indices: IndexArray, columns: IndexArray | None) -> DataMatrix:
        return self.rows[indices] if columns is None else to_dense(self.rows[indices][:, columns])

    def predict_outputs(self, estimator: Any, rows: DataMatrix) -> FloatArray:
        """Return predictions with the columns of ``y``. A class absent from the fit gets 0."""
        if not self.is_classification:
            return estimator.predict(rows).reshape(-1, self.y.shape[1])
        probabilities = np.zeros((rows.shape[0], self.y.shape[1]))
        probabilities[:, estimator.classes_] = estimator.predict_proba(rows)
        return probabilities


@dataclass(frozen=True, eq=False)
class FittedModel:
    """An estimator of some ``columns`` or, if they are None, a `LinearModel` of the table."""

    name: str
    estimator: Any
    columns: IndexArray | None
    training_indices: IndexArray


@dataclass(frozen=True, eq=False)
class SelectedModel:
    """The best candidate, with its held-out ``predictions``, which are NaN for untested rows.

    ``is_confirmed`` marks the columns whose effect is significant on held-out rows. ``refits`` are
    the same candidate on subsamples. The squared difference between a statistic of a refit and that
    of ``model``, times the refit's weight, estimates the variance of the statistic of ``model``.
    """

    model: FittedModel
    predictions: FloatArray
    is_confirmed: BoolArray
    refits: list[FittedModel]
    refit_weights: FloatArray


@disable_multithreading()
def select_model(candidates: list[CandidateModel], task: TrainingTask) -> SelectedModel:
    """Fit the candidate with the lowest squared error on the rows that the scheme holds out."""
    y, group_ids = task.y, task.scheme.group_ids
    predictions = {candidate: np.full(y.shape, np.nan) for candidate in candidates}
    is_tested, folds = np.zeros(len(y), bool), []
    for train, test in _split_rows(task.scheme):
        models = _fit_candidates(predictions, task, train)
        folds.append((test[:_SUFFICIENT_TEST_ROWS], models))
        for candidate, model in models.items():
            test_rows = task.select_cells(test, model.columns)
            predictions[candidate][test] = task.predict_outputs(model.estimator, test_rows)
        is_tested[test] = True
        y_test = y[is_tested]
        errors = {key: ((p[is_tested] - y_test) ** 2).sum(axis=1) for key, p in predictions.items()}
        best, *others = sorted(errors, key=lambda candidate: errors[candidate].sum())
        is_precise = len(y_test) >= _SUFFICIENT_TEST_ROWS and task.scheme.folds is None
        if is_precise and (
            not task.scheme.has_dependent_rows
            or len(np.unique(group_ids[is_tested])) >= _SUFFICIENT_TEST_GROUPS
        ):
            break
        max_rank = len(others) if len(y_test) < _MIN_TEST_ROWS else 2 if len(folds) == 1 else 1
        for rank, candidate in enumerate(others, 1):
            excess_errors = errors[candidate] - errors[best]
            if rank > max_rank or is_significantly_positive(excess_errors, group_ids[is_tested]):
                del predictions[candidate]
    # A fold of dependent rows lacks whole subjects or periods, however many rows it has.
    is_partial = task.scheme.has_dependent_rows or task.scheme.folds is not None
    if is_partial or len(train) < min(best.max_rows, _SUFFICIENT_TRAINING_ROWS):
        models = _fit_candidates([best], task, np.arange(len(y)))
    best_folds = [(test, fold_models[best]) for test, fold_models in folds]
    is_confirmed = _confirm_effects(task, best_folds, predictions[best])
    refits = _collect_refits(best, task, models[best], [model for _, model in best_folds])
    weights = np.array([_compute_refit_weight(models[best], refit) for refit in refits])
    return SelectedModel(models[best], predictions[best], is_confirmed, refits, weights)


def _collect_refits(
    candidate: CandidateModel, task: TrainingTask, model: FittedModel, folds: list[FittedModel]
) -> list[FittedModel]:
    """Return `REFIT_COUNT` fits to subsamples of whole groups, reusing those of ``folds``."""
    refits = [fold for fold in folds if _compute_refit_weight(model, fold) <= _MAX_REFIT_WEIGHT]
    indices = model.training_indices
    group_ids = np.unique(task.scheme.group_ids[indices], return_inverse=True)[1]
    share = np.clip(_REFIT_ROWS / len(indices), *_REFIT_SHARE_BOUNDS)
    ranks = generate_random_points(group_ids.max() + 1, REFIT_COUNT, 0, "refits").argsort(axis=0)
    for is_kept in ranks.T[len(refits) :] < share * len(ranks):
        refits += _fit_candidates([candidate], task, indices[is_kept[group_ids]]).values()
    return refits[:REFIT_COUNT]


def _compute_refit_weight(model: FittedModel, refit: FittedModel) -> float:
    """Return the variance of a mean over the rows of ``model``, over that of the two means' gap."""
    unshared_count = len(np.setxor1d(model.training_indices, refit.training_indices, True))
    return len(refit.training_indices) / max(unshared_count, 1)


def _split_rows(scheme: ValidationScheme) -> Iterable[tuple[IndexArray, IndexArray]]:
    if scheme.folds is None:  # A large table gets more folds, to bound their size.
        fold_count = max(_FOLD_COUNT, (scheme.group_ids.max() + 1) // _MAX_TEST_ROWS)
        splits = PredefinedSplit(scheme.group_ids % fold_count).split()
    else:
        splits = (map(np.flatnonzero, masks) for masks in scheme.folds.transpose(1, 2, 0))
    if not (splits := [(train, test) for train, test in splits if len(train) and len(test)]):
        raise InputError("cv leaves no fold whose training and test rows both have values of y.")
    return splits


def _fit_candidates(
    candidates: Iterable[CandidateModel], task: TrainingTask, train: IndexArray
) -> dict[CandidateModel, FittedModel]:
    get_screened_columns, models = cache(lambda: _screen_columns(task, train)), {}
    for candidate in candidates:
        task.raise_if_cancelled()
        indices = train[: candidate.max_rows]
        columns = get_screened_columns() if candidate.uses_screening else None
        rows, y = task.select_cells(indices, columns), task.y[indices]
        target = y.argmax(axis=1) if task.is_classification else y[:, 0] if y.shape[1] == 1 else y
        if (y == y[0]).all():
            dummy = DummyClassifier() if task.is_classification else DummyRegressor()
            estimator = dummy.fit(rows, target)
            columns = np.arange(1) if columns is None else columns  # None marks a LinearModel.
        else:
            is_nominal = task.is_nominal if columns is None else task.is_nominal[columns]
            # A fit that has not converged is still judged by its predictions.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                warnings.filterwarnings("ignore", "The number of unique classes")
                estimator = candidate.fit_estimator(rows, target, is_nominal)
        models[candidate] = FittedModel(candidate.name, estimator, columns, indices)
    return models


def _screen_columns(task: TrainingTask, train: IndexArray) -> IndexArray:
    """Return the ``MAX_SCREENED_COLUMNS`` columns that are most correlated with ``y``."""
    if len(task.is_nominal) <= MAX_SCREENED_COLUMNS:
        return np.arange(len(task.is_nominal))
    z_scores = compute_correlation_z_scores(task.rows[train], task.y[train], include_nonlinear=True)
    return np.sort(np.argsort(-z_scores, kind="stable")[:MAX_SCREENED_COLUMNS])


def _confirm_effects(
    task: TrainingTask, folds: list[tuple[IndexArray, FittedModel]], predictions: FloatArray
) -> BoolArray:
    """Mark the columns that correlate with ``y``, or whose permutation raises the held-out loss.

    The test needs each row's loss, which ``permutation_importance`` does not return.
    """
    (n, d), y, scheme = task.rows.shape, task.y, task.scheme
    if scheme.times is None:
        distinct = np.unique(scheme.group_ids, return_index=True)[1][:_MAX_TEST_ROWS]
        z_scores = compute_correlation_z_scores(task.rows[distinct], y[distinct])
    else:  # Increments over disjoint pairs of rows are nearly independent. Levels are not.
        order = np.argsort(scheme.times, kind="stable")[: 2 * min(n // 2, _MAX_TEST_ROWS)]
        before, after = order[::2], order[1::2]
        increments = task.rows[after] - task.rows[before]
        z_scores = compute_correlation_z_scores(increments, y[after] - y[before])
    test_count = y.shape[1] * max(1, d / _MAX_UNCORRECTED_COLUMNS)
    z_threshold = -ndtri(_FALSE_POSITIVE_RATE / test_count)
    is_confirmed = z_scores > z_threshold
    if scheme.has_dependent_rows and scheme.times is None:
        # Differences between a few subjects can hide an effect that every subject shows.
        tested = np.argsort(-z_scores, kind="stable")[:MAX_SCREENED_COLUMNS]
        cells = task.select_cells(np.arange(n), tested)
        # The test is two-sided, and each column may follow a trend by chance: correct for both.
        z = -ndtri(_FALSE_POSITIVE_RATE / (2 * len(tested) * y.shape[1]))
        for column in y.T[:_MAX_WITHIN_GROUP_OUTPUTS]:
            within = compute_within_group_slopes(cells, column, scheme.group_ids)
            is_confirmed[tested] |= is_mean_positive(within * np.sign(within.sum(0)), z)
    used_columns = [model.columns for _, model in folds if model.columns is not None]
    if len(used_columns) < len(folds):  # A linear model uses nothing but the correlations.
        return is_confirmed
    ranked = np.argsort(-z_scores, kind="stable")
    pending = ranked[~is_confirmed[ranked] & np.isin(ranked, np.hstack(used_columns))]
    pending, increases = pending[:_MAX_PERMUTED_COLUMNS], []
    steps = np.arange(1, _PERMUTATION_COUNT + 1)[:, None]
    for test, model in folds:
        # A training subject's values would raise the loss by recalling that subject's output.
        pool = test if scheme.has_dependent_rows else np.arange(n)
        indices = np.searchsorted(pool, test) + steps * (len(pool) // (_PERMUTATION_COUNT + 1))
        rows = task.select_cells(np.tile(test, _PERMUTATION_COUNT), model.columns)
        donor_rows = task.select_cells(pool[indices.ravel() % len(pool)], model.columns)
        increases.append(np.zeros((len(pending), len(test))))
        for i, j in np.argwhere(pending[:, None] == model.columns):
            permuted = rows.copy()
            permuted[:, j] = donor_rows[:, j]
            outputs = task.predict_outputs(model.estimator, permuted).reshape(-1, *y[test].shape)
            loss = ((outputs - y[test]) ** 2).mean(axis=0)
            increases[-1][i] = (loss - (predictions[test] - y[test]) ** 2).sum(axis=1)
    group_ids = np.concatenate([scheme.group_ids[test] for test, _ in folds])
    for j, increase in zip(pending, np.hstack(increases), strict=True):
        is_confirmed[j] = is_significantly_positive(increase, group_ids, _PERMUTATION_Z_THRESHOLD)
    return is_confirmed
