"""The default summary against planted truths on real tables, beside shap and scikit-learn.

    scripts/benchmark truths [table ...]

The truths come from the fitted models and from brute force, without this package: which columns a
model reads, the sign of its monotone columns, and the total index of a column or a set from 20,000
random swaps. The peers give no verdicts, so an input counts as theirs if it has 1% of the variance.
"""

import sys
import warnings
from time import perf_counter

import numpy as np
import pandas as pd
import shap
from real_tables import TABLES, fit_boosted_trees, fit_lasso, load_table
from scipy import stats
from sklearn.inspection import permutation_importance

from gsa_widgets import Study

SWAP_COUNT, EXPLAINED_ROWS, BACKGROUND_ROWS = 20_000, 1000, 100
SIGNS = {"rises": 1, "mostly rises": 1, "falls": -1, "mostly falls": -1}


class Truth:
    def __init__(self, model, X):
        self.model, self.X = model, X
        self.features = model.pipeline[0].transform(X).astype(float)
        self.predict = model.pipeline[-1].predict
        self.outputs = self.predict(self.features)
        self.rows, self.donors = np.random.default_rng(0).integers(len(X), size=(2, SWAP_COUNT))
        estimator = model.pipeline[-1]
        weights = getattr(estimator, "coef_", None)
        weights = estimator.feature_importances_ if weights is None else weights
        self.is_read = pd.Series(X.columns.isin(model.feature_columns[weights != 0]), X.columns)
        self.totals = pd.Series({c: self.measure_total([c]) if self.is_read[c] else 0 for c in X})

    def measure_total(self, columns):
        swapped = np.isin(self.model.feature_columns, columns)
        rows = np.where(swapped, self.features[self.donors], self.features[self.rows])
        return ((self.predict(rows) - self.outputs[self.rows]) ** 2).mean() / 2 / self.outputs.var()

    def score_answer(self, matters, negligible, signs=None):
        """Count unread inputs that matter, and monotone effects above 1% without their sign."""
        planted = self.model.signs[(self.model.signs != 0) & (self.totals > 0.01)]
        return {
            "unread matter": (matters & ~self.is_read).sum(),
            "wrong sign": np.nan if signs is None else (signs[planted.index] == -planted).sum(),
            "no sign": np.nan if signs is None else (signs[planted.index] == 0).sum(),
            "negligible share": self.measure_total(negligible.index[negligible]),
        }


def compute_shap_values(truth):
    """Return interventional SHAP values, summed over each column's features, and their rows."""
    order = np.random.default_rng(1).permutation(len(truth.X))
    rows, background = order[:EXPLAINED_ROWS], truth.features[order[-BACKGROUND_ROWS:]]
    estimator = truth.model.pipeline[-1]
    if hasattr(estimator, "coef_"):
        values = shap.LinearExplainer(estimator, background).shap_values(truth.features[rows])
    else:
        explainer = shap.TreeExplainer(estimator, background, feature_perturbation="interventional")
        values = explainer.shap_values(truth.features[rows], check_additivity=False)
    by_column = pd.DataFrame(values.T).groupby(truth.model.feature_columns).sum().T
    return by_column.reindex(columns=truth.X.columns, fill_value=0).set_axis(rows)


def correlate_top_ten(reference, scores):
    top = reference[reference > 0].nlargest(10).index
    return stats.spearmanr(reference[top], scores[top]).statistic


def time_call(function, *arguments, **options):
    start = perf_counter()
    return function(*arguments, **options), perf_counter() - start


def score_model(model, X, y):
    truth = Truth(model, X)
    summary, seconds = time_call(lambda: Study(model.pipeline, X).get_summary())
    table = summary.table.loc[X.columns]
    signs = table.direction.map(SIGNS).fillna(0)
    ours = truth.score_answer(table.verdict == "matters", table.verdict == "negligible", signs)

    values, shap_seconds = time_call(compute_shap_values, truth)
    shares = values.var() / truth.outputs.var()
    numbers = X[model.signs.index].loc[values.index]
    signs = np.sign(numbers.corrwith(values, method="spearman")).fillna(0)
    by_shap = truth.score_answer(shares > 0.01, shares <= 0.01, signs)

    result, permutation_seconds = time_call(
        permutation_importance, model.pipeline, X, y, random_state=0
    )
    drops = pd.Series(result.importances_mean / 2 / truth.outputs.var(), X.columns)
    by_permutation = truth.score_answer(drops > 0.01, drops <= 0.01)

    mean_shap = values.abs().mean()
    answers = {
        "gsa-widgets": (ours, table.importance, seconds),
        "shap": (by_shap, mean_shap, shap_seconds),
        "permutation_importance": (by_permutation, drops, permutation_seconds),
    }
    return summary.headline, {
        tool: scores
        | {
            "rank vs mean |SHAP|": correlate_top_ten(mean_shap, importance),
            "rank vs SHAP's variance": correlate_top_ten(shares, importance),
            "rank vs truth": correlate_top_ten(truth.totals, importance),
            "seconds": seconds,
        }
        for tool, (scores, importance, seconds) in answers.items()
    }


def main():
    warnings.simplefilter("ignore")
    rows = {}
    for name in sys.argv[1:] or TABLES:
        X, y = load_table(name)
        for kind, fit_model in (("lasso", fit_lasso), ("trees", fit_boosted_trees)):
            headline, scores = score_model(fit_model(X, y), X, y)
            print(f"{name} ({X.shape[0]:,} x {X.shape[1]}), {kind}: {headline}", flush=True)
            rows |= {(tool, name, kind): row for tool, row in scores.items()}
    table = pd.DataFrame(rows).T.sort_index(level=0, sort_remaining=False)
    print(table.round(3).to_string())
    counts, ranks = table.columns[:3], table.columns[4:7]
    statistics = dict.fromkeys(counts, "sum") | {"negligible share": "max"}
    statistics |= {rank: ["median", "min"] for rank in ranks} | {"seconds": "median"}
    print(table.groupby(level=0).agg(statistics).round(3).T.to_string())


if __name__ == "__main__":
    main()
