"""The methods and sample sizes that `Study.advise` recommends and `Study.analyze` runs."""

import numpy as np
import pytest
from exact import ISHIGAMI_INPUTS, create_uniform_inputs, ishigami, linear_model
from scipy import sparse

from gsa_widgets import InputError, LimitError, Study, groups
from gsa_widgets.methods import METHODS


def test_every_method_has_reason_and_sobol_is_first_for_few_inputs():
    study = Study(linear_model, create_uniform_inputs(8))
    advice = study.advise()
    assert {suggestion.method for suggestion in advice} == set(METHODS)
    assert all(suggestion.reason.endswith(".") for suggestion in advice)
    assert next(iter(advice.chosen)) == "sobol"
    assert not {"efast", "dgsm", "shapley"} & set(advice.chosen)
    assert "sobol" in repr(advice)
    assert study.evaluations == 0


def test_many_inputs_exclude_sobol_unless_grouped_or_budgeted():
    study = Study(linear_model, create_uniform_inputs(65))
    assert "over 64" in study.advise()["sobol"].reason
    assert next(iter(study.advise(5000).chosen)) == "emulator"
    assert study.advise(20_000)["sobol"].suits
    wide_study = Study(linear_model, create_uniform_inputs(257))
    assert list(wide_study.advise(10**6).chosen) == ["reliance", "morris", "linear", "pearson"]
    study.groups = groups.blocks(5)
    assert next(iter(study.advise().chosen)) == "sobol"


def test_few_rows_exclude_slicing_methods_but_not_surrogate():
    X = np.random.default_rng(0).random((90, 3))
    advice = Study(X=X, y=linear_model(X)).advise()
    for method in ("rbd_fast", "delta", "pawn"):
        assert not advice[method].suits
        assert "32 rows for each input" in advice[method].reason
    assert next(iter(advice.chosen)) == "sobol"
    assert advice.chosen["linear"] == 90
    assert advice.runs == 0


def test_dependent_inputs_lead_with_reliance_or_without_a_model_with_shapley():
    X = np.random.default_rng(0).normal(size=(300, 3)).cumsum(axis=1)
    advice = Study(linear_model, X).advise()
    assert list(advice.chosen)[:2] == ["reliance", "shapley"]
    assert next(iter(Study(X=X, y=linear_model(X)).advise().chosen)) == "shapley"
    assert next(iter(Study(X=X).advise().chosen)) == "shapley"
    assert "independent" in advice["efast"].reason


def test_unpredictive_surrogate_leaves_given_data_methods():
    rng = np.random.default_rng(0)
    results = Study(X=rng.random((200, 3)), y=rng.random(200)).analyze()
    assert "delta" in results
    assert not {"sobol", "morris", "shap"} & set(results)


@pytest.mark.parametrize("input_count", [2, 8, 30])
def test_small_budget_goes_to_emulator_and_leader_never_shrinks(input_count):
    study, previous_runs = Study(linear_model, create_uniform_inputs(input_count)), 0
    for budget in np.geomspace(50, 200_000, 60).astype(int).tolist():
        advice = study.advise(budget)
        leader = advice.suggestions[0]
        assert previous_runs <= leader.runs and advice.runs <= budget
        if budget <= 300:
            assert list(advice.chosen) == ["emulator"] and leader.n >= 0.9 * budget
        assert (leader.method == "sobol") == ("emulator" not in advice.chosen)
        previous_runs = leader.runs
    assert leader.method == "sobol" and "emulator" not in study.advise().chosen


def test_error_falls_as_budget_grows():
    errors = []
    for budget in (30, 120):
        result = Study(ishigami, ISHIGAMI_INPUTS).analyze(budget)["emulator"]
        errors.append(np.abs(result.ST - [0.5576, 0.4424, 0.2437]).max())
    assert errors[1] < min(errors[0], 0.003)


@pytest.mark.parametrize(
    ("input_count", "budget"),
    [(3, 100), (3, 700), (3, 6000), (12, 100), (12, 7000), (101, 100), (101, 700), (101, 6000)],
)
def test_analyze_uses_over_half_of_budget_and_never_exceeds_it(input_count, budget):
    study = Study(linear_model, create_uniform_inputs(input_count))
    advice = study.advise(budget)
    assert set(study.analyze(budget)) == set(advice.chosen)
    assert budget / 2 <= study.evaluations <= advice.runs <= budget


def test_screen_replaces_morris_under_small_budget():
    study = Study(linear_model, create_uniform_inputs(5000))
    assert list(study.advise().chosen) == ["reliance", "morris"]
    assert list(study.advise(3000).chosen) == ["screen"]
    with pytest.raises(InputError, match="No method suits"):
        study.analyze(10)


def test_forest_is_excluded_for_many_outputs():
    X = np.random.default_rng(0).random((60, 2))
    study = Study(X=X, y=X[:, :1] * np.linspace(1, 2, 17))
    assert "17 outputs" in study.advise()["forest"].reason
    study.output = study.outputs[0]
    assert study.advise()["forest"].suits


def test_large_sparse_table_is_subsampled_before_densifying():
    X = sparse.random_array((20_000, 20_000), density=1e-4, format="csr", rng=0)
    study = Study(X=X, y=X[:, :50].sum(axis=1), sampling="independent")
    assert study.resolve_request("pearson").n * 20_000 <= 2**25
    with pytest.raises(LimitError, match="Use n=5,000"):
        study.run("pearson", 20_000)


def test_reliance_is_first_for_blocks_of_wide_dependent_data():
    X = np.random.default_rng(0).normal(size=(100, 1000)).cumsum(axis=1)
    advice = Study(linear_model, X, groups=groups.blocks(50)).advise()
    assert next(iter(advice.chosen)) == "reliance"
    assert "dependent columns" in advice["shapley"].reason


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("budget", [300, 3000, 20_000])
def test_analyze_keeps_budget_with_dependent_inputs(budget, noise):
    rng, calls = np.random.default_rng(0), []

    def model(x):
        calls.append(len(x))
        return x.sum(axis=1) + noise * rng.normal(size=len(x))

    results = Study(model, rng.normal(size=(5000, 5)).cumsum(axis=1)).analyze(budget)
    assert sum(calls) <= budget
    assert ("reliance" in results) == (budget >= 3000)
