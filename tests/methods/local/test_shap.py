"""SHAP values against closed forms, the shap package, and Shapley's formula."""

import numpy as np
import pandas as pd
import pytest
from exact import ISHIGAMI_INPUTS, RecordingModel, create_uniform_inputs, ishigami, linear_model
from lightgbm import LGBMClassifier
from reference_problems import compute_coverage, get_interval_bounds
from scipy.special import expit
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from gsa_widgets import InputError, Study
from gsa_widgets.diagnostics.exact_shap import compute_exact_shap
from gsa_widgets.methods.local import shap as shap_method

X = np.random.default_rng(0).random((60, 4))
Y = X[:, 0] + 3 * X[:, 1] * X[:, 2]


def create_study(model, data=X, **settings):
    return Study(model, data, sampling="independent", **settings)


def compute_reference_values(study):
    rows = study.inputs.data
    return compute_exact_shap(study.create_context(), rows[:5], rows)


def test_additive_pipeline_is_exact_on_original_columns():
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = make_pipeline(StandardScaler(), LinearRegression()).fit(frame, linear_model(X))
    result = create_study(model, frame).run("shap")
    np.testing.assert_allclose(result.shap_values, (X - X.mean(0)) * [1, 2, 0, 0], atol=1e-10)
    np.testing.assert_array_equal(result.feature_values, X)
    assert result.attrs["n"] == 60 and result.row.values.tolist() == list(range(60))


def test_values_sum_to_prediction_in_output_units():
    model = XGBClassifier(n_estimators=10, n_jobs=1).fit(X, Y > 1.2)
    result = create_study(model).run("shap")
    total = result.shap_values.sum("input") + result.base_value
    np.testing.assert_allclose(total, model.predict_proba(X)[:, 1], atol=1e-10)
    assert result.attrs["explainer"] == "permutation"


def test_exact_and_all_partner_values_match_shap_package():
    import shap

    model = GradientBoostingRegressor(n_estimators=10, max_depth=2, random_state=0).fit(X, Y)
    expected = shap.TreeExplainer(model, X).shap_values(X)
    study = create_study(model)
    np.testing.assert_allclose(compute_reference_values(study)[..., 0], expected[:5], atol=1e-6)
    for options in ({}, {"explainer": "permutation", "partners": 59}):
        np.testing.assert_allclose(study.run("shap", **options).shap_values, expected, atol=1e-6)


MIXED_FRAME = pd.DataFrame(X, columns=list("abcd")).assign(
    b=np.where(X[:, 3] < 0.2, np.nan, X[:, 1]), c=pd.cut(X[:, 2], 4, labels=list("wxyz"))
)
MIXED_FRAME["c"] = MIXED_FRAME.c.cat.as_unordered()
TREE_CASES = {
    "forest": (RandomForestClassifier(8, random_state=0), X, Y.round(), None),
    "one class": (RandomForestClassifier(8, random_state=0), X, Y > 1.2, False),
    "categories": (
        HistGradientBoostingRegressor(max_iter=8, min_samples_leaf=3),
        MIXED_FRAME,
        Y,
        None,
    ),
    "log-odds": (
        LGBMClassifier(n_estimators=8, min_child_samples=3, verbose=-1, n_jobs=1),
        MIXED_FRAME,
        Y > 1.2,
        "logit",
    ),
}


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("case", TREE_CASES)
def test_shallow_trees_are_exact_with_one_run_per_row(case, grouped):
    model, data, y, output = TREE_CASES[case]
    study = create_study(model.fit(data, y), data, output=output)
    study.groups = {"pair": study.inputs.names[1:3]} if grouped else None
    result = study.run("shap")
    assert result.attrs["explainer"] == "tree" and study.evaluations == len(X)
    exact = compute_reference_values(study)
    np.testing.assert_allclose(result.shap_values[:5].values.reshape(exact.shape), exact, atol=1e-9)


def test_non_additive_tree_values_fall_back_to_permutations(monkeypatch):
    model = GradientBoostingRegressor(n_estimators=5).fit(X, Y)
    incorrect_values = np.ones((len(X), 4, 1))
    monkeypatch.setattr(shap_method, "create_tree_explainer", lambda *_: lambda: incorrect_values)
    result = create_study(model).run("shap")
    assert result.attrs["explainer"] == "permutation"
    np.testing.assert_allclose(
        result.shap_values.sum("input") + result.base_value, model.predict(X)
    )


def test_runs_are_reused_after_interrupt_or_larger_n():
    def interrupt(done, total):
        if done > 500:
            raise KeyboardInterrupt

    model = RecordingModel(ishigami)
    study = Study(model, ISHIGAMI_INPUTS, probe_count=0)
    with pytest.raises(KeyboardInterrupt):
        study.run("shap", 64, progress=interrupt)
    study.run("shap", 64)
    assert study.run("shap", 128).attrs["model_runs"] == model.row_count


def test_failed_runs_are_dropped():
    def model(x):
        return np.where(x[:, 2] > 0.9, np.nan, linear_model(x))

    result = Study(model, create_uniform_inputs(3), failed="drop").run("shap")
    np.testing.assert_allclose(result.mean_abs, [0.25, 0.5, 0], atol=0.01)
    assert (result.shap_values[:, 0].isnull() == (result.feature_values[:, 2] > 0.9)).all()


def test_intervals_cover_pure_interaction():
    def compute_bounds(seed):
        rows = np.random.default_rng(seed).normal(size=(128, 3))
        return get_interval_bounds(
            create_study(lambda x: x[:, 0] * x[:, 1], rows).run("shap"), "mean_abs"
        )

    # x0 and x1 each get half of the product.
    expected = np.array([1, 1, 0]) / np.pi
    assert (
        compute_coverage(np.array([compute_bounds(seed) for seed in range(40)]), expected).min()
        >= 0.9
    )


@pytest.mark.parametrize("options", [{"partners": 1}, {"explainer": "kernel"}])
def test_invalid_options_raise(options):
    with pytest.raises(InputError):
        create_study(linear_model).run("shap", **options)


def test_tree_pipeline_is_explained_on_original_columns():
    """Skipping the scaler would pass unscaled rows to the trees and give incorrect values."""
    model = make_pipeline(StandardScaler(), GradientBoostingRegressor(max_depth=1))
    model.fit(X, linear_model(X))
    result = create_study(model).run("shap")
    total = result.shap_values.sum("input") + result.base_value
    np.testing.assert_allclose(total, model.predict(X), atol=1e-10)
    unscaled_model = GradientBoostingRegressor(max_depth=1).fit(X, linear_model(X))
    np.testing.assert_allclose(
        result.mean_abs, create_study(unscaled_model).run("shap").mean_abs, atol=0.01
    )


def test_control_variate_reduces_error_on_saturated_probability():
    rows = np.random.default_rng(0).uniform(-1, 1, (64, 6))
    study = create_study(lambda x: expit(6 * x.sum(axis=1)), rows)
    result = study.run("shap")
    exact = compute_exact_shap(study.create_context(), rows, rows)[..., 0]
    error = np.linalg.norm(result.shap_values - exact) / np.linalg.norm(exact)
    assert error < 0.1  # It is about 0.25 without the control variate.
    assert result.row_error == pytest.approx(error, rel=0.35)
    total = result.shap_values.sum("input") + result.base_value
    np.testing.assert_allclose(total, result.prediction, atol=1e-10)
