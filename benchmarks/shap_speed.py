"""SHAP values of 256 rows: the time beside the shap package's, at equal or better accuracy.

    scripts/benchmark shap_speed

Errors are relative RMS errors of the values of single rows, against exact interventional values
with all 256 rows as background. shap runs at its defaults, with a background of 100 rows; it is
timed on a few rows, once warm, and scaled to 256. gsa-widgets doubles `partners` until it is as
accurate, and its time includes creating the Study and all model runs.
"""

import time
import warnings

import numpy as np
import shap
from sklearn.datasets import load_breast_cancer, load_diabetes, make_friedman1
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from gsa_widgets import Study

ROW_COUNT = 256
REPEAT_COUNT = 3


def iter_cases():
    X, y = make_friedman1(5000, 10, noise=1, random_state=0)
    forest = RandomForestRegressor(50, random_state=0).fit(X, y)
    yield "Deep forest, 10 inputs", forest, X, True
    yield "XGBoost, 10 inputs", XGBRegressor(n_jobs=1).fit(X, y), X, True
    X, y = load_breast_cancer(return_X_y=True)
    yield "Boosting, 30 inputs", GradientBoostingRegressor(random_state=0).fit(X, y), X, True
    classifier = XGBClassifier(n_jobs=1).fit(X[:, :10], y)
    yield "XGBoost's probability, 10 inputs", classifier, X[:, :10], False
    X, y = load_diabetes(return_X_y=True)
    network = MLPRegressor(hidden_layer_sizes=(32,), max_iter=100, random_state=0)
    pipeline = make_pipeline(StandardScaler(), network).fit(X, y / y.std())
    yield "Network in a Pipeline, 10 inputs", pipeline, X, False


def create_shap_explainer(model, background, is_tree_model, exact=False):
    masker = shap.maskers.Independent(background, max_samples=len(background))
    if is_tree_model:
        explainer = shap.TreeExplainer(model, masker, feature_perturbation="interventional")
        return lambda rows: explainer.shap_values(rows, check_additivity=False)
    explainer_type = shap.ExactExplainer if exact else shap.PermutationExplainer
    is_classifier = hasattr(model, "predict_proba")
    explainer = explainer_type(
        (lambda x: model.predict_proba(x)[:, 1]) if is_classifier else model.predict, masker
    )
    return lambda rows: explainer(rows, silent=True).values


def time_call(function, *arguments):
    started = time.perf_counter()
    return function(*arguments), time.perf_counter() - started


def run_study(model, X, partners, seed):
    study = Study(model, X, sampling="independent", seed=seed)
    return study.run("shap", ROW_COUNT, partners=partners, progress=lambda *_: None)


def compare_explainers(model, X, is_tree_model):
    rng = np.random.default_rng(0)
    X = X[rng.permutation(len(X))[:ROW_COUNT]].astype(np.float32).astype(float)
    test_rows = X[: 16 if is_tree_model else 8]
    exact = create_shap_explainer(model, X, is_tree_model, exact=True)(test_rows)

    def score_runs(runs):
        errors = [np.mean((values[: len(test_rows)] - exact) ** 2) for values, _ in runs]
        return np.sqrt(np.mean(errors) / np.mean(exact**2)), min(seconds for _, seconds in runs)

    backgrounds = (X[rng.permutation(ROW_COUNT)[:100]] for _ in range(REPEAT_COUNT))
    explainers = (create_shap_explainer(model, rows, is_tree_model) for rows in backgrounds)
    error, seconds = score_runs([time_call(explain, test_rows) for explain in explainers])
    for partners in (2, 4, 8, 16, 32, 64, 128):
        runs = [time_call(run_study, model, X, partners, seed) for seed in range(REPEAT_COUNT)]
        study_scores = score_runs(
            [(result.shap_values.values, seconds) for result, seconds in runs]
        )
        if study_scores[0] <= error:
            break
    explainer_name = "exact" if runs[0][0].attrs["explainer"] == "tree" else f"{partners} partners"
    return error, seconds * ROW_COUNT / len(test_rows), explainer_name, *study_scores


def main():
    warnings.simplefilter("ignore")
    print(
        "| model | shap's explainer | its error | its time | ours | our error | our time | gain |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for name, model, X, is_tree_model in iter_cases():
        error, seconds, explainer_name, study_error, study_seconds = compare_explainers(
            model, X, is_tree_model
        )
        print(
            f"| {name} | {'Tree' if is_tree_model else 'Permutation'} | {error:.1%} "
            f"| {seconds:.2f} s | {explainer_name} | {study_error:.1%} | {study_seconds:.2f} s "
            f"| {seconds / study_seconds:.1f}x |",
            flush=True,
        )


if __name__ == "__main__":
    main()
