"""Intervals from a surrogate cover the indices of the function behind the data."""

import numpy as np
import pytest
from exact import EXACT_CASES, ishigami, linear_model
from scipy import stats
from sklearn.datasets import load_diabetes

from gsa_widgets import Study

ISHIGAMI_TOTALS = np.array(EXACT_CASES["ishigami"]["values"]["ST"])


def mark_covered(result, name, expected):
    low, high = result[f"{name}_low"].values, result[f"{name}_high"].values
    return (low <= expected) & (expected <= high)


def create_noisy_study(row_count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((row_count, 3))
    return Study(X=X, y=linear_model(X) + 0.4 * rng.normal(size=row_count), sampling="independent")


def test_few_rows_of_ishigami_function_cover_exact_totals():
    X = (2 * stats.qmc.LatinHypercube(6, seed=1).random(60) - 1) * np.pi
    result = Study(X=X, y=ishigami(X)).run("sobol")
    assert mark_covered(result, "ST", [*ISHIGAMI_TOTALS, 0, 0, 0]).all()


def test_coverage_with_noise():
    results = [create_noisy_study(100, seed).run("sobol") for seed in range(8)]
    assert np.mean([mark_covered(result, "ST", [0.2, 0.8, 0])[:2] for result in results]) >= 0.88


def test_intervals_shrink_with_rows():
    few, many = (create_noisy_study(count).run("sobol") for count in (100, 1600))
    assert ((many.ST_high - many.ST_low) < (few.ST_high - few.ST_low) / 2).all()
    assert (many.ST_high - many.ST_low).max() < 0.15
    assert mark_covered(many, "ST", [0.2, 0.8, 0]).all()


def test_structure_that_surrogate_misses_is_covered():
    X = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    result = Study(X=X, y=X[:, 0] + 0.5 * np.sign(np.sin(6 * X[:, 1:].sum(axis=1)))).run("sobol")
    assert result.surrogate_score < 0.8
    assert mark_covered(result, "ST", np.array([4, 3, 3]) / 7).all()


def test_exact_fit_leaves_unused_and_constant_inputs_negligible():
    X = np.random.default_rng(0).random((100, 4)) * [1, 1, 1, 0]
    result = Study(X=X, y=linear_model(X)).run("sobol")
    assert result.verdict.values.tolist() == ["matters"] * 2 + ["negligible"] * 2


@pytest.mark.parametrize(
    ("analyze", "name"),
    [
        (lambda study: study.run("morris"), "mu"),
        (lambda study: study.run("morris"), "mu_star"),
        (lambda study: study.run("efast"), "ST"),
        (lambda study: study.run("dgsm"), "nu"),
        (lambda study: study.run("shap"), "mean_abs"),
        (lambda study: study.explain([0.9, 0.1, 0.9]), "shap"),
        (lambda study: study.explain([0.9, 0.1, 0.9]), "lime"),
    ],
)
def test_other_methods_cover_indices_of_true_function(analyze, name):
    study = create_noisy_study(100)
    expected = analyze(Study(linear_model, study.inputs.data, sampling="independent"))[name]
    result = analyze(study)
    assert mark_covered(result, name, expected.values).all()
    assert result[f"{name}_low"][1] * result[f"{name}_high"][1] > 0


def test_collinear_inputs_get_no_finding_from_rows_unlike_data():
    z = np.random.default_rng(0).normal(size=(200, 3))
    X = np.column_stack([z[:, 0], z[:, 0] + 0.1 * z[:, 1], z[:, 2]])
    result = Study(X=X, y=z[:, 1] + z[:, 2]).run("sobol", 512)
    assert result.ST_swap.max() < 2 and "'x0', 'x1'" in result.notes.replace(" and", ",")
    assert result.verdict.values.tolist() == ["cannot tell yet"] * 2 + ["matters"]


def test_known_predictors_of_diabetes_matter_and_proxies_get_no_direction():
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    study = Study(X=X, y=y)
    study.run("shapley", 1024)
    table = study.get_summary().table
    predictors = table.loc[["bmi", "s5", "bp"]]
    assert (predictors.verdict == "matters").all() and (predictors.direction == "rises").all()
    # Their least-squares coefficients have p-values of 0.87 and 0.63.
    assert (table.direction[["age", "s3"]] == "unclear").all()


@pytest.mark.parametrize("kind", ["ale", "pdp"])
def test_effect_curve_covers_that_of_true_function(kind):
    study = create_noisy_study(100)
    exact = Study(linear_model, study.inputs.data, sampling="independent")
    curve, expected = (s.compute_effects("x1", kind=kind) for s in (study, exact))
    assert mark_covered(curve, "effect", expected.effect.values).all()
    assert curve.effect_low[-1] > curve.effect_high[0]
