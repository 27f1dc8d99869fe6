"""Each trust check passes a valid study, detects its failure mode and respects the budget."""

import numpy as np
import pandas as pd
import pytest
from exact import ISHIGAMI_INPUTS, RecordingModel, create_uniform_inputs, ishigami, linear_model

from gsa_widgets import Study
from gsa_widgets.diagnostics.rankings import compute_concordance


def test_valid_study_passes_and_second_call_reuses_runs():
    model = RecordingModel(ishigami)
    study = Study(model, ISHIGAMI_INPUTS, probe_count=0)
    result = study.run("sobol", 512)
    initial_row_count, trust = model.row_count, study.trust()
    assert {check.key: check.level for check in trust} == {
        **dict.fromkeys(["realism", "surrogate"], "skipped"),
        **dict.fromkeys(["stability", "agreement", "descriptive", "shap"], "good"),
    }
    assert model.row_count - initial_row_count == trust.model_runs <= trust.budget == 6 * 512 * 5
    assert sum(check.model_runs for check in trust) == trust.model_runs
    repeated = study.trust()
    assert repeated.model_runs == 0
    assert [c.sentence for c in repeated] == [c.sentence for c in trust]
    assert list(study.latest_results) == ["sobol"] and study.latest_results["sobol"] is result
    # The curve's value for the top input is its total index.
    assert trust["descriptive"].data.top[1] == pytest.approx(0.558, abs=0.1)


@pytest.mark.parametrize("budget", [50, 700, 9000])
@pytest.mark.parametrize("noise", [0, 1])
def test_budget_is_never_exceeded(budget, noise):
    rng = np.random.default_rng(0)
    study = Study(lambda x: ishigami(x) + noise * rng.normal(size=len(x)), ISHIGAMI_INPUTS)
    trust = study.trust(budget)
    assert study.evaluations == trust.model_runs <= budget
    assert budget > 50 or "budget" in trust["shap"].sentence


def test_independent_rows_of_dependent_data_are_unrealistic():
    rng = np.random.default_rng(0)
    a = rng.normal(size=300)
    X = pd.DataFrame({"c": rng.random(300), "a": a, "b": a + 0.05 * rng.normal(size=300)})
    independent, dependent = (
        Study(linear_model, X, sampling=sampling).trust(0)["realism"]
        for sampling in ("independent", "data")
    )
    assert (independent.level, dependent.level) == ("bad", "good")
    assert "sampling='data'" in independent.sentence
    assert independent.data.attrs == {"x": "a", "y": "b"} and independent.data.sampled.shape == (
        300,
        3,
    )


def test_too_few_runs_are_unstable():
    study = Study(
        lambda x: np.sin(9 * x).prod(axis=1) + x @ np.linspace(0, 0.2, 6), create_uniform_inputs(6)
    )
    study.run("sobol", 8, estimator="saltelli")
    check = study.trust()["stability"]
    assert check.level == "bad" and "Raise n" in check.sentence
    assert check.data["rank"].shape == (4, 6)


def test_method_that_misses_nonlinear_effect_fails_checks():
    study = Study(
        lambda x: 20 * (x[:, 0] - 0.5) ** 2 + x[:, 1] + 0.5 * x[:, 2], create_uniform_inputs(3)
    )
    study.run("pearson")
    trust = study.trust(20_000)
    assert trust["agreement"].level == trust["descriptive"].level == "bad" == trust.level


def test_equally_important_inputs_pass():
    study = Study(lambda x: x.sum(axis=1), create_uniform_inputs(4))
    assert study.trust().level == "good"


def test_shap_error_is_measured():
    study = Study(lambda x: np.sign(x - 0.5).prod(axis=1), create_uniform_inputs(5))
    study.run("shap", 64, partners=2)
    check = study.trust(100_000)["shap"]
    # The model is symmetric in its five inputs, so each SHAP value has magnitude about 1/5.
    assert np.abs(check.data.exact).mean() == pytest.approx(0.2, abs=0.03)
    assert check.level == "bad"
    assert "12 inputs" in Study(linear_model, create_uniform_inputs(13)).trust(0)["shap"].sentence


def test_uninformative_surrogate_fails_and_skips_dependent_checks():
    rng = np.random.default_rng(0)
    X = rng.random((160, 3))
    good, uninformative = (Study(X=X, y=y).trust() for y in (linear_model(X), rng.normal(size=160)))
    assert good["surrogate"].figure > 0.999 and good.model_runs == 0
    np.testing.assert_allclose(*good["surrogate"].data.to_dataarray(), atol=1e-3)
    assert uninformative["surrogate"].level == "bad" and uninformative["shap"].level == "skipped"


def test_stored_results_are_compared_without_model(tmp_path):
    study = Study(linear_model, create_uniform_inputs(3))
    study.run("sobol", 64)
    study.run("morris", 8)
    trust = Study.load(study.save(tmp_path / "study.nc")).trust()
    assert trust["agreement"].level == "good" and "no model" in trust["stability"].sentence
    assert Study(X=create_uniform_inputs(3)).trust().level == "skipped"


def test_input_names_are_escaped_in_html():
    trust = Study(linear_model, {"a": (0, 1), "<b>b</b>": (0, 1)}).trust()
    assert "&lt;b&gt;b" in trust._repr_html_()
    assert "<b>b</b> is first" in trust["stability"].sentence
    assert repr(trust).startswith(trust.summary) and len(trust.to_frame()) == 6


def test_concordance_ignores_near_ties():
    assert compute_concordance(np.array([1, 0.5, 0.01, 0.02]), np.array([1, 0.4, 0.02, 0.01])) == 1
    assert compute_concordance(np.array([1, 0.98, 0]), np.array([0.85, 1, 0])) == 1
    assert compute_concordance(np.array([1, 0.5, 0]), np.array([0.5, 1, 0])) == pytest.approx(2 / 3)
