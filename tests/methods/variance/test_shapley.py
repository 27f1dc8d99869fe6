import numpy as np
import pandas as pd
import pytest
from dependent_cases import (
    DEPENDENT_CASES,
    compute_gaussian_shapley,
    create_ar1_correlation,
    create_block_diagonal_case,
    create_exact_case,
    sample_gaussian_rows,
    sample_parabola,
)
from exact import (
    EXACT_CASES,
    ISHIGAMI_INPUTS,
    RecordingModel,
    create_normal_inputs,
    create_uniform_inputs,
    ishigami,
    sobol_g,
)

from gsa_widgets import Study


@pytest.mark.parametrize("case", DEPENDENT_CASES)
def test_dependent_cases_match_exact_values(case):
    model, X, expected = create_exact_case(case)
    result = Study(model, X).run("shapley")
    np.testing.assert_allclose(result.shapley, expected["shapley"], atol=0.03)
    assert result.shapley.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("case", "model", "inputs"),
    [("ishigami", ishigami, ISHIGAMI_INPUTS), ("sobol_g", sobol_g, create_uniform_inputs(8))],
)
def test_independent_cases_match_exact_values(case, model, inputs):
    result = Study(model, inputs).run("shapley")
    np.testing.assert_allclose(result.shapley, EXACT_CASES[case]["values"]["shapley"], atol=0.015)


def test_fifty_inputs_are_accurate_within_fifty_thousand_runs():
    beta, covariance, expected = create_block_diagonal_case()
    study = Study(lambda x: x @ beta, sample_gaussian_rows(covariance, 5000))
    assert np.sqrt(np.mean((study.run("shapley").shapley.values - expected) ** 2)) <= 0.01
    assert study.evaluations <= 50_000


@pytest.mark.parametrize("d", [3, 6])
def test_intervals_reach_nominal_coverage(d):
    beta, covariance = np.linspace(1, 0, d), create_ar1_correlation(d, 0.7)
    study, expected = (
        Study(lambda x: x @ beta, create_normal_inputs(d), correlation=covariance),
        compute_gaussian_shapley(beta, covariance),
    )
    covered = []
    for study.seed in range(40):
        result = study.run("shapley", 128)
        covered.append((result.shapley_low <= expected) & (expected <= result.shapley_high))
    assert np.mean(covered) >= 0.9


def test_roles_show_proxies_and_redundant_inputs():
    for case, roles in {
        "linear_gaussian": ["", "", ""],
        "linear_gaussian_ignored_proxy": ["", "proxy only", ""],
        "linear_gaussian_near_duplicates": ["redundant", "redundant", ""],
    }.items():
        study = Study(*create_exact_case(case)[:2])
        for method in ("shapley", "sobol"):
            assert study.run(method, 1024).role.values.tolist() == roles


def test_without_roles_every_row_is_realistic():
    model = RecordingModel()
    result = Study(model, sample_parabola(2000)).run("shapley", 512, roles=False)
    assert np.abs(model.rows[:, 1] - model.rows[:, 0] ** 2).max() < 0.6
    assert set(result.role.values) == {""}


def test_constraints_hold_except_for_duplicates_which_share_equally():
    rng = np.random.default_rng(0)
    X = pd.get_dummies(rng.choice(list("pqr"), 400)).assign(a=rng.random(400), twin=lambda x: x.a)
    model = RecordingModel(lambda x: x.a)
    study = Study(model, X)
    study.run("shapley", roles=False)
    assert all(rows.a.equals(rows.twin) for rows in model.batches)
    result = study.run("shapley")
    assert (pd.concat(model.batches)[["p", "q", "r"]].sum(axis=1) == 1).all()
    assert result.role.values[3:].tolist() == ["redundant", "proxy only"]
    np.testing.assert_allclose(result.shapley, [0, 0, 0, 0.5, 0.5], atol=0.02)


def test_grouping_reuses_subsets_and_matches_exact_values():
    model, X, _ = create_exact_case("linear_gaussian_ignored_proxy")
    study = Study(model, X)
    study.run("shapley", roles=False)
    study.groups = {"pair": ["x0", "x1"]}
    assert study.cost("shapley", roles=False) == 0
    np.testing.assert_allclose(study.run("shapley").shapley, [0.5, 0.5], atol=0.03)
    study.groups = {"all": ["x0", "x1", "x2"]}
    assert study.run("shapley").shapley.item() == pytest.approx(1)


def test_no_row_is_run_twice_as_n_grows_and_groups_change():
    model = RecordingModel()
    study = Study(model, sample_gaussian_rows(create_ar1_correlation(8, 0.6), 1000), probe_count=0)
    study.run("shapley", 100)
    assert study.run("shapley", 256).model_runs == model.row_count
    study.groups = {"pair": ["x2", "x5"]}
    assert study.cost("shapley", 256) < 0.4 * study.resolve_request("shapley", 256).run_count
    study.run("shapley", 256)
    study.run("sobol", 64)
    assert len(np.unique(model.rows, axis=0)) == model.row_count


@pytest.mark.parametrize("method", ["shapley", "sobol", "morris"])
def test_outputs_are_estimated_independently(method):
    X = sample_gaussian_rows(create_ar1_correlation(5, 0.8), 500)
    joint = Study(lambda x: np.column_stack([x[:, 0], 1e6 + x[:, 3] ** 2]), X).run(method, 128)
    single = Study(lambda x: 1e6 + x[:, 3] ** 2, X).run(method, 128)
    for name in single.data_vars:
        np.testing.assert_allclose(joint[name][..., 1], single[name], atol=1e-7)


def test_failed_runs_can_be_dropped():
    beta, covariance = np.linspace(1, 0, 6), create_ar1_correlation(6, 0.7)

    def model(x):
        return np.where(x[:, 0] * 1e4 % 1 < 0.02, np.nan, x @ beta)

    result = Study(model, create_normal_inputs(6), correlation=covariance, failed="drop").run(
        "shapley"
    )
    assert result.failed_runs > 0
    np.testing.assert_allclose(
        result.shapley, compute_gaussian_shapley(beta, covariance), atol=0.02
    )
