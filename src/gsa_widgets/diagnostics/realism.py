"""A classifier two-sample test (Lopez-Paz and Oquab, 2017) of sampled rows against real rows."""

from dataclasses import replace

import numpy as np
import xarray as xr
from scipy.stats import rankdata

from .._types import BoolArray, EncodedRows, FloatArray
from ..designs.sequence import generate_random_bits, generate_random_points
from ..inputs.sampler import Sampler, select_sampler
from ..methods.given_data.ranks import compute_dense_ranks
from .context import TrustContext, compute_importance
from .trust import CheckResult, CheckSkipped, grade_metric

_FOLD_COUNT = 3
_MIN_ROWS, _MAX_ROWS = 20, 6000
_TARGET_HELD_OUT_ROWS = 500
_MAX_COLUMNS = 256
_MAX_PLOTTED_ROWS, _MAX_PLOTTED_COLUMNS = 400, 24


def check_realism(study: TrustContext, budget: int) -> CheckResult:
    context, space, sampler = study.context, study.context.space, study.context.sampler
    auc = compute_realism_auc(sampler, context.seed)
    if np.isnan(auc):
        raise CheckSkipped("The data has too few rows to hold some out.")
    level = grade_metric(auc, 0.7, 0.85)
    message = f"A classifier separates sampled from real rows with AUC {auc:.2f} (0.5 is ideal)"
    if level == "good":
        message += ", so the model is evaluated on realistic rows."
    else:
        message += f", so {'many' if level == 'bad' else 'some'} sampled rows are unrealistic. "
        if space.declared_marginals:
            message += "That is expected where an input has been given a new distribution."
        elif context.is_dependent:
            message += "Group the dependent inputs, and prefer the given-data methods."
        else:
            message += "Set sampling='data' to keep the dependence between inputs."

    importance: FloatArray = np.zeros(len(space))
    if study.results:
        importance = compute_importance(next(iter(study.results.values())))[context.grouping.labels]
    columns = np.argsort(-importance, kind="stable")[:_MAX_PLOTTED_COLUMNS]
    order = generate_random_bits(len(space.row_order), 1, context.seed, "trust")[:, 0].argsort()
    real = space.get_data_rows(space.row_order[order[:_MAX_PLOTTED_ROWS]])[:, columns].astype(float)
    points = generate_random_points(len(real), sampler.dimension_count, context.seed, "trust")
    sampled = sampler.draw_rows(points)[:, columns].astype(float)
    names = np.array(space.names)[columns]
    x, y = names[_find_most_correlated_pair(real, ~space.is_nominal[columns])].tolist()
    rows = {"real": (("row", "input"), real), "sampled": (("row", "input"), sampled)}
    return CheckResult(level, message, auc, xr.Dataset(rows, {"input": names}, {"x": x, "y": y}))


def compute_realism_auc(sampler: Sampler, seed: int = 0) -> float:
    """Return a random forest's AUC for sampled against real rows, or NaN with too few rows.

    The sampler is refitted without the held-out real rows, so copying the data does not help it.
    """
    space = sampler.space
    if space.data is None:
        raise CheckSkipped("The inputs are declared, so there are no real rows to compare with.")
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.metrics import roc_auc_score

    if space.constraint is not None:
        raise CheckSkipped("The constraint restricts the rows, so they need not resemble the data.")
    rows = space.sample_row_indices(_MAX_ROWS)
    if len(rows) < _MIN_ROWS:
        return float("nan")
    repeats = generate_random_bits(len(rows), 2, seed, "realism").argsort(axis=0).T % _FOLD_COUNT
    splits = [folds == fold for folds in repeats for fold in range(_FOLD_COUNT)]
    # For wide data, test only the central _MAX_COLUMNS adjacent columns.
    columns = slice(max(0, len(space) - _MAX_COLUMNS) // 2, (len(space) + _MAX_COLUMNS) // 2)
    scores = []
    for fold, held_out in enumerate(splits[: -(-_TARGET_HELD_OUT_ROWS * _FOLD_COUNT // len(rows))]):
        refit = select_sampler(replace(space, data=space.data[rows[~held_out]]), sampler.name)
        real = space.get_data_rows(rows[held_out][: 2 * _TARGET_HELD_OUT_ROWS])
        points = generate_random_points(len(real), refit.dimension_count, seed, f"realism {fold}")
        X = compute_dense_ranks(np.vstack([real[:, columns], refit.draw_rows(points)[:, columns]]))
        is_real = np.arange(len(X)) < len(real)
        forest = RandomForestClassifier(64, min_samples_leaf=2, oob_score=True, random_state=fold)
        scores.append(roc_auc_score(is_real, forest.fit(X, is_real).oob_decision_function_[:, 1]))
    return float(np.mean(scores))


def _find_most_correlated_pair(rows: EncodedRows, is_ordered: BoolArray) -> list[int]:
    """Return the two columns with the strongest rank correlation, preferring ordered columns."""
    ranks = rankdata(np.nan_to_num(rows, nan=np.inf), axis=0)
    ranks = (ranks - ranks.mean(axis=0)) / ranks.std(axis=0).clip(1e-9)
    scores = np.abs(ranks.T @ ranks) / len(rows) + np.outer(is_ordered, is_ordered)
    return list(divmod(int(np.triu(scores + 1, 1).argmax()), len(scores)))
