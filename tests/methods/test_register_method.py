"""A method that is added through the public API works wherever a built-in one does."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gsa_widgets import GSAExplorer, InputError, Study, register_method
from gsa_widgets.methods import METHODS

BOUNDS = {"a": (0, 1), "b": (0, 1), "c": (0, 1)}
KEYS = ["spearman", "jansen"]


def evaluate_model(x):
    x = np.asarray(x)
    return 2 * x[:, 0] - x[:, 1]


def estimate_spearman(X, y, *, scale=1):
    return scale * np.corrcoef(stats.rankdata(X, axis=0).T, stats.rankdata(y))[-1, :-1]


def create_radial_design(n, input_count, rng):
    base, other = rng.random((2, n, 1, input_count))
    return np.where(np.eye(input_count + 1, input_count, -1, dtype=bool), other, base)


def estimate_jansen(X, y):
    return ((y[:, 1:] - y[:, :1]) ** 2).mean(axis=0) / (2 * y.var())


@pytest.fixture(autouse=True)
def register_methods():
    register_method("spearman", estimate_spearman, index="rho", signed=True, threshold=0.1)
    register_method("jansen", estimate_jansen, design=create_radial_design, index="ST")


def test_given_data_method_has_intervals_verdicts_and_options():
    study = Study(evaluate_model, BOUNDS)
    assert study.cost("spearman", 4096) == 4096 + 64  # The probes.
    result = study.run("spearman", 4096)
    assert result.verdict.values.tolist() == ["matters", "matters", "negligible"]
    assert result.rho_low[1] < result.rho[1] < result.rho_high[1] < 0
    np.testing.assert_allclose(study.run("spearman", 4096, scale=2).rho, 2 * result.rho)
    assert study.cost("pearson", 4096) == 0


def test_given_data_method_reads_data_with_several_outputs():
    X = np.random.default_rng(0).random((200, 3))
    result = Study(X=X, y=X[:, :2]).run("spearman")
    np.testing.assert_allclose(np.diag(result.rho), 1)


def test_method_with_design_estimates_total_indices():
    study = Study(evaluate_model, BOUNDS)
    assert study.cost("jansen") == 4096 + 64  # The probes.
    np.testing.assert_allclose(study.run("jansen").ST, [0.8, 0.2, 0], atol=0.06)


def test_estimator_may_return_its_own_interval():
    register_method("fixed", lambda X, y: (np.full(3, 0.5), np.full(3, 0.4), np.ones(3)))
    assert (Study(evaluate_model, BOUNDS).run("fixed", 64).fixed_low == 0.4).all()


def test_note_says_when_noise_is_not_subtracted():
    register_method("total", estimate_jansen, design=create_radial_design)
    study = Study(lambda x: evaluate_model(x) + np.random.default_rng().random(len(x)), BOUNDS)
    assert "does not subtract" in study.run("total", 64).notes
    assert "noise subtracted" in study.run("jansen", 64).notes


def test_advice_is_opt_in():
    study = Study(evaluate_model, BOUNDS)
    assert not study.advise()["spearman"].suits
    register_method("spearman", estimate_spearman, advised=True)
    assert "spearman" in study.advise(budget=20_000).chosen


@pytest.mark.parametrize("key", KEYS)
def test_export_and_ingest(key, tmp_path):
    study = Study(X=BOUNDS)
    study.export(tmp_path / "design.csv", key, 32)
    design = pd.read_csv(tmp_path / "design.csv")
    study.ingest(pd.DataFrame({"run_id": design.run_id, "y": evaluate_model(design[[*BOUNDS]])}))
    result, expected = study.run(key, 32), Study(evaluate_model, BOUNDS).run(key, 32)
    np.testing.assert_allclose(result[result.headline], expected[result.headline], atol=1e-9)


@pytest.mark.parametrize("key", KEYS)
def test_explorer_report_and_trust(key, tmp_path):
    explorer = GSAExplorer(evaluate_model, BOUNDS, methods=[key], n=64, background=False)
    assert explorer.results[key].attrs["n"] == 64
    assert key in explorer.study.report(tmp_path / "report.html").read_text()
    explorer.study.trust()


def test_open_explorer_sends_method_that_is_registered_later():
    explorer = GSAExplorer(evaluate_model, BOUNDS, methods=["pearson"], n=64, background=False)
    register_method("later", estimate_spearman)
    explorer.methods = ["later"]
    state = explorer.get_state()
    assert state["_result_later"]["method"] == "later"
    assert "later" in [method["key"] for method in state["_metadata"]["methods"]]


def test_study_keeps_result_of_unregistered_method(tmp_path):
    study = Study(evaluate_model, BOUNDS)
    expected = study.run("spearman", 64).rho
    study.run("morris", 8)
    study.save(tmp_path / "first.nc")
    del METHODS["spearman"]
    loaded = Study.load(tmp_path / "first.nc")
    assert list(GSAExplorer(loaded, background=False).methods) == ["morris"]
    loaded.report(tmp_path / "report.html")
    loaded.save(tmp_path / "second.nc")
    np.testing.assert_array_equal(
        Study.load(tmp_path / "second.nc").results["spearman"].rho, expected
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"key": "sobol"}, "built-in"),
        ({"key": "study"}, "reserved"),
        ({"key": "My-method"}, "key must be"),
        ({"index": "verdict"}, "reserves"),
        ({"estimate": 3}, "must be a function"),
        ({"estimate": lambda X, y, *, bins: 0}, "needs a default"),
        ({"estimate": lambda X, y, *, output=0: 0}, "Rename"),
        ({"estimate": lambda X, y: 0}, "must return 3 values"),
        ({"design": lambda n, d, rng: rng.random((n, d))}, "must return the shape"),
        ({"design": lambda n, d, rng: np.full((n, 1, d), 2)}, "unit cube"),
    ],
)
def test_invalid_method_raises(arguments, message):
    with pytest.raises(InputError, match=message):
        register_method(**{"key": "invalid", "estimate": estimate_spearman} | arguments)
        Study(evaluate_model, BOUNDS).run("invalid", 16)
