import numpy as np
import pandas as pd
import pytest
from exact import (
    EXACT_CASES,
    RecordingModel,
    create_normal_inputs,
    create_uniform_inputs,
    linear_model,
)
from scipy import stats

from gsa_widgets import InputError, Levels, Study

MATRIX = [[1, 0, 0], [0, 1, 0.5], [0, 0.5, 1]]


@pytest.mark.parametrize(
    "correlation",
    [MATRIX, {("x2", "x1"): 0.5}, pd.DataFrame([[0.5, 1], [1, 0.5]], ["x1", "x2"], ["x2", "x1"])],
)
def test_each_correlation_form_gives_exact_indices(correlation):
    inputs = create_normal_inputs(2) | {"x2": stats.norm(3, 2)}
    study = Study(lambda x: x.sum(axis=1), inputs, correlation=correlation)
    exact, result = EXACT_CASES["linear_gaussian"]["values"], study.run("sobol")
    np.testing.assert_allclose(result.S1, exact["S1_full"], atol=0.004)
    np.testing.assert_allclose(result.ST, exact["ST_independent"], atol=0.004)
    np.testing.assert_allclose(result.ST_swap, exact["ST_marginal_swap"], atol=0.004)
    np.testing.assert_allclose(study.run("shapley").shapley, exact["shapley"], atol=0.004)


def test_copula_preserves_marginals():
    model = RecordingModel()
    inputs = {"a": (2, 3), "b": stats.lognorm(1), "c": stats.norm(1, 2), "d": (0, 1), "e": (0, 1)}
    matrix = 0.6 + 0.4 * np.eye(5)
    Study(model, inputs, correlation=matrix).run("shapley", 1024, roles=False)
    marginals = [stats.uniform(2, 1), inputs["b"], inputs["c"], stats.uniform(), stats.uniform()]
    scores = [stats.norm.ppf(m.cdf(x)) for m, x in zip(marginals, model.rows.T, strict=True)]
    np.testing.assert_allclose(np.cov(scores), matrix, atol=0.04)


def test_discrete_input_conditions_on_score_interval():
    inputs = {"flag": Levels([0, 1]), "z": stats.norm(), "w": stats.norm()}
    study = Study(lambda x: x[:, 1], inputs, correlation={("flag", "z"): 0.9, ("z", "w"): 0.1})
    assert study.run("sobol", 2048).S1[0] == pytest.approx(0.81 * 2 / np.pi, abs=0.015)


def test_perfect_correlation_gives_equal_shapley_effects():
    study = Study(linear_model, create_uniform_inputs(2), correlation={("x0", "x1"): 1})
    np.testing.assert_allclose(study.run("shapley", 256).shapley, 0.5, atol=1e-3)


def test_identity_matrix_selects_independent_sampling():
    study = Study(linear_model, create_uniform_inputs(3), correlation=np.eye(3))
    assert study.run("sobol", 8).sampling == "independent"


@pytest.mark.parametrize(
    ("correlation", "message"),
    [
        ({("x0", "x9"): 0.5}, "Unknown input 'x9'"),
        ({("x0", "x1"): 1.5}, "between -1 and 1"),
        ({("x0", "x1"): np.nan}, "between -1 and 1"),
        ({("x0", "x1"): 0.5, ("x1", "x0"): 0.4}, "symmetric"),
        ({("x0", "x1"): 0.9, ("x1", "x2"): 0.9}, "omitted pair counts as 0"),
        (np.eye(2), "3 inputs"),
        (0.5 * np.eye(3), "diagonal"),
        ("high", "must be a square matrix"),
        ({"x0": 0.5}, "must be a square matrix"),
    ],
)
def test_invalid_correlation_raises_input_error(correlation, message):
    with pytest.raises(InputError, match=message):
        Study(linear_model, create_uniform_inputs(3), correlation=correlation)


def test_correlation_is_rejected_for_data_and_nominal_inputs():
    with pytest.raises(InputError, match="X is data"):
        Study(linear_model, np.eye(3), correlation=MATRIX)
    with pytest.raises(InputError, match="no order"):
        Study(
            linear_model,
            create_uniform_inputs(2) | {"soil": Levels(["clay", "sand"])},
            correlation=MATRIX,
        )
