import numpy as np
import pandas as pd
import pytest
from dependent_cases import (
    DEPENDENT_CASES,
    compute_explained_variance,
    create_ar1_correlation,
    create_exact_case,
    sample_gaussian_rows,
    sample_parabola,
)
from exact import EXACT_CASES, create_normal_inputs, linear_model
from scipy.stats import qmc

from gsa_widgets import InputError, Study


@pytest.mark.parametrize("case", DEPENDENT_CASES)
def test_indices_match_exact_values(case):
    model, X, expected = create_exact_case(case)
    study = Study(model, X)
    result = study.run("sobol")
    assert result.sampling == "data"
    for name in expected.keys() - {"shapley"}:
        np.testing.assert_allclose(result[name], expected[name], atol=0.03)
    if "groups_zero_based" in EXACT_CASES[case]:
        members, exact = EXACT_CASES[case]["groups_zero_based"], EXACT_CASES[case]["values"]
        study.groups = {f"g{i}": [f"x{j}" for j in group] for i, group in enumerate(members)}
        result = study.run("sobol")
        np.testing.assert_allclose(result.S1, exact["group_S1_full"], atol=0.03)
        np.testing.assert_allclose(result.ST, exact["group_ST_independent"], atol=0.03)
        np.testing.assert_allclose(study.run("shapley").shapley, exact["group_shapley"], atol=0.03)


@pytest.mark.parametrize("model", [lambda x: x[:, 1], lambda x: x[:, 0] + 2 * x[:, 1]])
def test_nonlinear_dependence_matches_brute_force(model):
    population = sample_parabola(400_000, 1)
    expected = [
        compute_explained_variance(model(population), pd.qcut(column, 200, labels=False))
        for column in population.T
    ]
    np.testing.assert_allclose(
        Study(model, sample_parabola(5000)).run("sobol").S1, expected, atol=0.03
    )


@pytest.mark.parametrize("rounded", [lambda z: z.round().clip(-2, 2), lambda z: z.clip(0).round(1)])
def test_heavily_tied_columns_match_brute_force(rounded):
    population = rounded(sample_gaussian_rows(create_ar1_correlation(8, 0.85), 100_000))
    expected = [
        compute_explained_variance(population[:, 2] + population[:, 3], column)
        for column in population.T
    ]
    result = Study(lambda x: x[:, 2] + x[:, 3], population[:5000]).run("sobol", 4096)
    np.testing.assert_allclose(result.S1, expected, atol=0.03)


def test_indices_reduce_to_classical_under_independence():
    X = qmc.Sobol(3, rng=0).random(4096)
    result = Study(linear_model, X, sampling="data").run("sobol")
    for name in ("S1", "ST", "ST_swap"):
        np.testing.assert_allclose(result[name], [0.2, 0.8, 0], atol=0.005)


def test_used_input_with_near_duplicate_matters():
    result = Study(*create_exact_case("linear_gaussian_near_duplicates")[:2]).run("sobol")
    assert result.ST_high[0] < 0.01
    assert set(result.verdict.values) == {"matters"}


def test_intervals_reach_nominal_coverage():
    beta, covariance = np.array([1, 0.5, 0.2]), create_ar1_correlation(3, 0.7)
    shares = [(covariance @ beta) ** 2, beta**2 / np.diag(np.linalg.inv(covariance)), beta**2]
    expected = np.array(shares) / (beta @ covariance @ beta)
    study, covered = Study(lambda x: x @ beta, create_normal_inputs(3), correlation=covariance), []
    for study.seed in range(40):
        result = study.run("sobol", 128)
        low, high = (
            [result[k + suffix] for k in ("S1", "ST", "ST_swap")] for suffix in ("_low", "_high")
        )
        covered.append((low <= expected) & (expected <= high))
    assert np.mean(covered, axis=(0, 2)).min() >= 0.9


def test_second_order_raises_before_any_run():
    study = Study(linear_model, sample_parabola(300))
    with pytest.raises(InputError, match="sampling='independent'"):
        study.run("sobol", second_order=True)
    assert study.evaluations == 0
