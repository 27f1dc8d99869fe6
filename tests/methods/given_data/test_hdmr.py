"""HDMR against SALib and exact indices."""

import numpy as np
import pytest
from exact import (
    EXACT_CASES,
    categorical_model,
    create_categorical_table,
    create_uniform_inputs,
    ishigami,
    linear_model,
)
from reference_problems import compute_coverage, get_interval_bounds
from SALib.analyze import hdmr

from gsa_widgets import InputError, LimitError, Study


@pytest.mark.filterwarnings("ignore:This method will be retired")
def test_first_order_indices_match_salib():
    X = np.random.default_rng(0).random((500, 3))
    X[:, 1] = (X[:, 0] + X[:, 1]) / 2
    y = 1e4 * (np.sin(4 * X[:, 0]) + X[:, 1] ** 2 + X[:, 0] * X[:, 2])
    expected = hdmr.analyze({"num_vars": 3, "names": list("abc")}, X, y, maxorder=1, m=4, K=1)
    result = Study(X=X, y=y).run("hdmr", maxorder=1)
    for name in ("S", "Sa", "Sb"):
        # SALib divides covariances by n - 1, and variances by n.
        factor = 1 if name == "Sa" else 499 / 500
        np.testing.assert_allclose(result[name], expected[name] * factor, atol=1e-4)


def test_structural_and_correlative_indices():
    case = EXACT_CASES["linear_gaussian"]
    X = np.random.default_rng(0).multivariate_normal(np.zeros(3), case["cov"], 4000)
    study = Study(X=X, y=X.sum(axis=1))
    result = study.run("hdmr")
    np.testing.assert_allclose(result.Sa, [1 / 8, 1 / 8, 4 / 8], atol=0.015)
    np.testing.assert_allclose(result.Sb, [0, 1 / 8, 1 / 8], atol=0.015)
    study.groups = {"pair": ["x1", "x2"]}
    group_variances = np.array([X[:, 0].var(), X[:, 1:].sum(axis=1).var()])
    np.testing.assert_allclose(
        study.run("hdmr").Sa, group_variances / X.sum(axis=1).var(), atol=1e-5
    )


def test_interaction_is_counted_once_among_unused_inputs():
    inputs = {f"x{j}": (-np.pi, np.pi) for j in range(16)}
    result = Study(ishigami, inputs).run("hdmr", 2048)
    exact = EXACT_CASES["ishigami"]["values"]
    np.testing.assert_allclose(result.ST, exact["ST"] + [0] * 13, atol=0.04)
    assert result.S2.sel(input="x0", input_other="x2") == pytest.approx(0.244, abs=0.04)


def test_categorical_missing_and_constant_inputs():
    X = create_categorical_table().assign(constant=1.0)
    y = categorical_model(X)
    result = Study(X=X.assign(dose=X.dose.where(X.dose < 2)), y=y).run("hdmr")
    exact = EXACT_CASES["categorical_independent"]["values"]
    np.testing.assert_allclose(result.S, exact["S1"] + [0], atol=1e-5)
    np.testing.assert_allclose(result.ST, exact["ST"] + [0], atol=1e-5)


def test_third_order_raises():
    with pytest.raises(InputError, match="maxorder"):
        Study(linear_model, create_uniform_inputs(3)).run("hdmr", maxorder=3)


def test_intervals_cover_with_noise_and_correlation():
    def compute_bounds(seed):
        rng = np.random.default_rng(seed)
        X = rng.multivariate_normal(np.zeros(3), [[1, 0.7, 0], [0.7, 1, 0], [0, 0, 1]], 400)
        result = Study(X=X, y=X[:, 0] + rng.normal(size=400), sampling="independent").run("hdmr")
        return np.hstack([get_interval_bounds(result, "Sa"), get_interval_bounds(result, "ST")])

    intervals = np.array([compute_bounds(seed) for seed in range(200)])
    assert compute_coverage(intervals, np.tile([0.5, 0, 0], 2)).min() >= 0.9


def test_too_many_columns_raise_limit_error():
    with pytest.raises(LimitError, match="at most 200 columns"):
        Study(linear_model, create_uniform_inputs(500)).run("hdmr")
