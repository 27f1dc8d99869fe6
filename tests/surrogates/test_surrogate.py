"""Data without a model: how y is interpreted, and the surrogate that is fitted to it."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from exact import EXACT_CASES, categorical_model, create_categorical_table, ishigami, linear_model
from scipy import sparse
from sklearn.datasets import load_iris

from gsa_widgets import InputError, ModelError, Study
from gsa_widgets.designs.pick_freeze import PickFreezeDesign, TrajectoryDesign
from gsa_widgets.surrogates.regressors import create_candidate_models
from gsa_widgets.surrogates.wide import WideTableAdapter


def create_study(X, y, **settings):
    return Study(X=X, y=y, sampling="independent", **settings)


def sample_uniform(n=200, d=3, seed=0):
    return np.random.default_rng(seed).random((n, d))


def sample_noise(n, seed=1):
    return np.random.default_rng(seed).normal(size=n)


def test_indices_match_generating_function():
    X = (2 * sample_uniform(1000) - 1) * np.pi
    study = create_study(X, ishigami(X))
    result = study.run("sobol")
    np.testing.assert_allclose(result.ST, EXACT_CASES["ishigami"]["values"]["ST"], atol=0.04)
    assert result.attrs["surrogate_score"] > 0.95 and result.attrs["surrogate"] in result.notes
    assert study.model is None and "surrogate" not in study.run("forest").attrs


def test_repeated_rows_of_small_grid_are_not_duplicates():
    X = create_categorical_table()
    result = create_study(X, categorical_model(X)).run("sobol")
    exact = EXACT_CASES["categorical_independent"]["values"]["ST"]
    np.testing.assert_allclose(result.ST, exact, atol=0.02)
    assert create_study(X[["flag"]], 2.5 * X.flag).run("sobol").attrs["surrogate_score"] > 0.99


@pytest.mark.parametrize("kind", ["continuous", "binary"])
def test_duplicated_noise_gets_no_indices(kind):
    X = sample_uniform(60) if kind == "continuous" else sample_uniform(60, 12) > 0.5
    study = create_study(np.tile(X, (6, 1)), np.tile(sample_noise(60), 6))
    with pytest.raises(ModelError, match="no better than its mean"):
        study.run("sobol")
    assert "matters" not in study.run("forest").verdict.values
    assert "sobol" not in study.advise().chosen


def test_result_is_invariant_to_row_order():
    X = pd.DataFrame(sample_uniform(120)).assign(colour=list("abc") * 40)
    X.loc[::9, 1] = np.nan
    y = X[0] + (X.colour == "b") > 0.8
    order = np.random.default_rng(0).permutation(len(X))
    first, second = (create_study(X.iloc[o], y.iloc[o]).run("morris") for o in (order, order[::-1]))
    assert first.identical(second)
    assert first.mu_star.sel(input=["1", "2"]).max() < first.mu_star.sel(input="colour") / 3


def test_each_output_gets_its_own_surrogate_or_none():
    X = sample_uniform(100)
    y = pd.DataFrame({"signal": 1e6 + linear_model(X), "noise": sample_noise(100), "flat": 1.0})
    study = create_study(X, y)
    assert study.explain(0).shap.isnull().all("input").values.tolist() == [False, True, True]
    result = study.run("sobol")
    np.testing.assert_allclose(result.ST.sel(output="signal"), [0.2, 0.8, 0], atol=0.06)
    assert result.ST.sel(output=["noise", "flat"]).isnull().all()
    assert "'noise' no better than the mean" in result.notes


def test_many_outputs_share_one_surrogate():
    X = sample_uniform(100)
    result = create_study(X, X[:, :1] + X[:, 1:2] * np.arange(12)).run("morris")
    np.testing.assert_allclose(result.mu.sel(input="x1") / np.ptp(X[:, 1]), range(12), atol=0.01)


def test_score_refers_to_quantity_of_interest():
    X = sample_uniform(150)
    study = create_study(X, linear_model(X) + 0.3 * sample_noise(150))
    threshold_score = study.run("morris", output=lambda y: y > 2).attrs["surrogate_score"]
    assert 0 < threshold_score < study.run("morris").attrs["surrogate_score"] - 0.1


def test_missing_outputs_follow_failed_setting():
    X = sample_uniform(100)
    y = np.where(np.arange(100) < 7, np.nan, linear_model(X))
    study = create_study(X, y)
    with pytest.raises(ModelError, match=r"(?s)7 of 100.*failed='drop'"):
        study.run("sobol")
    study.failed = "drop"
    result = study.run("sobol")
    assert result.attrs["surrogate_score"] > 0.999 and "7 rows lack" in result.notes


def test_too_few_rows_and_constant_output_raise():
    with pytest.raises(InputError, match="at least 10 distinct rows"):
        create_study(sample_uniform(6), sample_noise(6)).run("sobol")
    with pytest.raises(ModelError, match="constant"):
        create_study(sample_uniform(50), np.full(50, 0.1)).run("sobol")


def test_spurious_effect_does_not_get_verdict_matters():
    rng = np.random.default_rng(3)
    X = rng.random((100, 6))
    result = create_study(X, linear_model(X) + 0.6 * rng.normal(size=100)).run("sobol")
    assert result.ST[2:].max() > 0.02 and result.ST_low[2:].max() == 0
    assert result.verdict[1] == "matters" and "matters" not in result.verdict[2:].values


def test_integer_labels_are_classes():
    X, y = load_iris(return_X_y=True)
    result = create_study(X, y).run("morris")
    assert result.output.values.tolist() == [0, 1, 2] and "3 classes" in result.notes
    assert (result.mu_star[2:].min("input") > result.mu_star[:2].max("input")).all()


@pytest.mark.parametrize(
    ("y", "outputs"),
    [
        (np.random.default_rng(0).poisson(2, 200), ["y"]),
        (np.arange(200) % 4 + 3, ["y"]),
        (np.arange(200) % 5 + 1, ["y"]),
        (np.arange(200) % 5, [0, 1, 2, 3, 4]),
        (np.arange(200) % 3 * 1.0, ["y"]),
        (np.arange(200) % 3 + 1, [1, 2, 3]),
        (pd.array([0, 1, None, 1] * 50), [0, 1]),
        (["a", "b"] * 100, ["a", "b"]),
    ],
)
def test_target_type_is_inferred(y, outputs):
    assert create_study(sample_uniform(), y).outputs == outputs


@pytest.mark.parametrize("offset", [0, 1, 10])
def test_ordered_ratings_are_numeric_and_permuted_ratings_are_classes(offset):
    X = sample_uniform(400)
    ratings = pd.qcut(linear_model(X) + 0.3 * sample_noise(400), 5, labels=False)
    assert create_study(X, ratings + offset).outputs == ["y"]
    permuted = np.array([3, 0, 4, 1, 2])[ratings] + offset
    assert create_study(X, permuted).outputs == list(range(offset, offset + 5))
    assert create_study(X, permuted.astype(float)).outputs == ["y"]


def test_wide_sparse_table_is_not_densified():
    rng = np.random.default_rng(0)
    common = rng.random((1500, 3)) * (rng.random((1500, 3)) < 0.5)
    X = sparse.hstack([common, sparse.random(1500, 20_000, 1e-3, random_state=rng)], "csr")
    surrogate = create_study(X, linear_model(common)).create_context().surrogate
    tracemalloc.start()
    fidelity = surrogate.get_fidelity(None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fidelity.mean_score > 0.999 and peak < 1500 * 20_000 * 8 / 4
    assert np.flatnonzero(fidelity.is_effect_confirmed).tolist() == [0, 1]


def test_screening_finds_quadratic_effect():
    X = sample_uniform(400, 300)
    result = create_study(X, (X[:, 217] - 0.5) ** 2).run("morris", 8)
    assert result.surrogate_score > 0.95 and result.mu_star.idxmax("input") == "x217"


def test_degenerate_columns_and_singleton_class():
    X = pd.DataFrame(sample_uniform(90)).assign(
        empty=np.nan,
        same=1,
        name=[f"row {i}" for i in range(90)],
        day=pd.date_range("2020-01-01", periods=90),
    )
    y = np.where(X[0] > 0.5, "high", "low").astype(object)
    y[0] = "once"
    result = create_study(X, y, output="high").run("sobol", 128)
    assert result.ST.idxmax("input") == "0" and result.ST.sel(input=["empty", "same"]).max() == 0


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("class_count", [0, 2, 3])
def test_wide_adapter_matches_prediction_on_built_rows(container, class_count):
    X = sample_uniform(80, 140) * (sample_uniform(80, 140, seed=1) < 0.3)
    y = pd.qcut(X.sum(axis=1), class_count, labels=False) if class_count else X.sum(axis=1)
    X[::7, 5] = np.nan
    study = create_study(container(X), y, groups={"pair": ["x3", "x77"]})
    order = np.random.default_rng(0).permuted(np.tile(np.arange(139), (4, 1)), axis=1)
    design_arguments = X[:4], X[4:8], study.grouping
    screened, is_nominal = np.arange(128) + 3, np.zeros(140, bool)
    for candidate in create_candidate_models(
        container(X), max(class_count, 1), bool(class_count), 1
    )[:2]:
        columns = screened if candidate.uses_screening else None
        rows = X[:, screened] if candidate.uses_screening else container(X)
        estimator = candidate.fit_estimator(rows, y, is_nominal[: rows.shape[1]])
        predict = estimator.predict_proba if class_count else estimator.predict
        fitted = predict(rows)[:, -1] if class_count else predict(rows).ravel()
        assert np.corrcoef(fitted, y)[0, 1] > 0.7
        for design in (
            PickFreezeDesign(*design_arguments, has_reverse_swaps=True),
            TrajectoryDesign(*design_arguments, order),
        ):
            index = np.arange(len(design))[::3]
            built = design.build_rows(index)
            actual, _ = WideTableAdapter(estimator, columns).predict_batch(
                study.inputs, design, index
            )
            expected = predict(built if columns is None else built[:, columns])
            np.testing.assert_allclose(actual, expected.reshape(actual.shape), atol=1e-9)


def test_few_rows_of_smooth_function_are_fitted_closely():
    X = (2 * sample_uniform(100, 5) - 1) * np.pi
    result = create_study(X, ishigami(X)).run("morris", 8)
    assert result.surrogate == "Gaussian process" and result.surrogate_score > 0.98


def test_categories_with_many_levels_leave_smooth_fit():
    X = pd.DataFrame(sample_uniform(150)).assign(a=np.arange(150) % 30, b=np.arange(150) % 29)
    result = create_study(X.astype({"a": str, "b": str}), np.sin(6 * X[0])).run("morris", 8)
    assert result.surrogate == "Gaussian process" and result.surrogate_score > 0.99
