"""Queries of the views. None evaluates the model without a ``confirmation_id``."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.linear_model import LinearRegression
from ui.conftest import send_request

from gsa_widgets import GSAExplorer, InputError, Study, groups
from gsa_widgets.report.queries import precompute_responses
from gsa_widgets.ui.queries import run_query

BOUNDS = dict.fromkeys("abc", (0, 1))


def evaluate_linear(x):
    return np.asarray(x, float) @ [1, -2, 0]


def query_study(study, name, **args):
    return run_query(study.fork(), name, args)


@pytest.fixture
def correlated():
    rows = np.random.default_rng(0).normal(size=(300, 3))
    rows[:, 2] += 2 * rows[:, 0]
    return Study(evaluate_linear, pd.DataFrame(rows, columns=list("abc")))


def test_report_responses_make_no_model_runs(correlated):
    for method in ("shapley", "morris", "shap"):
        correlated.run(method, 128)
    runs = correlated.evaluations
    responses = list(precompute_responses(correlated.create_view_source()))
    assert correlated.evaluations == runs
    assert [response for response in responses if "error" in response] == []
    assert {a["name"] for a in responses} == {
        "convergence",
        "effects",
        "surface",
        "uncertainty",
        "beeswarm",
        "trust",
    }


def test_effects_follow_output_change():
    study = Study(evaluate_linear, BOUNDS)
    study.run("sobol", 256)
    directions = {
        effect["name"]: effect["direction"]
        for effect in query_study(study, "effects", output=0)["inputs"]
    }
    assert directions == {"b": "falls", "a": "rises", "c": "flat on average"}
    study.output = lambda y: -y
    study.run("sobol", 256)
    assert query_study(study, "effects", output=0, names=["b"])["inputs"][0]["direction"] == "rises"


def test_many_levels_are_sorted_and_insignificant_ones_pooled():
    rng = np.random.default_rng(0)
    level_means = dict(zip("abcdefgh", [3, 1, 4, 8, 5, 9, 2, 6], strict=True))
    X = pd.DataFrame(
        {"town": rng.choice(list(level_means), 400), "id": [f"r{i}" for i in range(400)]}
    )
    study = Study(lambda rows: rows.town.map(level_means).astype(float), X, sampling="independent")
    study.run("sobol", 512)
    response = query_study(study, "effects", output=0)
    (town, identifier), rows = response["inputs"], response["rows"]
    assert town["levels"] == list("fdhecagb")
    assert town["curve"][1] == pytest.approx(sorted(level_means.values(), reverse=True), abs=0.03)
    assert [level_means[town["levels"][int(i)]] for i in rows["x"][0]] == rows["y"].tolist()
    assert identifier["levels"] == ["any value"]


@pytest.mark.parametrize(
    ("method", "n", "name", "args"),
    [
        ("morris", 4, "effects", {"output": 0}),
        ("morris", 4, "effects", {"output": 0, "kind": "marginal"}),
        ("morris", 4, "surface", {"output": 0, "pair": ["a", "b"]}),
        ("shapley", 64, "alternate_sampling", {"method": "shapley"}),
        ("shap", 300, "explain", {"row": 7, "sampling": "independent"}),
        ("shapley", 64, "trust", {}),
    ],
)
def test_unconfirmed_query_returns_upper_bound_on_cost(correlated, method, n, name, args):
    correlated.run(method, n)
    before = correlated.evaluations
    estimated_runs = query_study(correlated, name, **args)["cost"]["runCount"]
    assert correlated.evaluations == before
    assert "cost" not in query_study(correlated, name, **args, confirmation_id=1)
    assert 0 < correlated.evaluations - before <= estimated_runs


def test_stop_cancels_query_and_keeps_its_runs():
    callbacks = []

    def model(x):
        if callbacks:
            callbacks.pop()()
        return evaluate_linear(x)

    explorer = GSAExplorer(model, BOUNDS, methods="sobol", n=256, background=False)
    before = explorer.study.evaluations
    callbacks.append(explorer.stop)
    assert "Stopped" in send_request(explorer, "trust", confirmation_id=1)["error"]
    assert before < explorer.study.evaluations < 3 * before
    assert len(send_request(explorer, "trust", confirmation_id=1)["value"]["checks"]) == 6
    explorer.close()


def test_alternate_sampling_equals_study_with_that_sampling(correlated):
    correlated.run("shapley", 64)
    alternate = query_study(correlated, "alternate_sampling", method="shapley", confirmation_id=1)[
        "data"
    ]
    assert correlated.sampling == "auto"
    correlated.sampling = "independent"
    xr.testing.assert_identical(alternate, correlated.run("shapley", 64))


def test_explain_uses_shap_row_of_declared_inputs():
    study = Study(evaluate_linear, BOUNDS)
    shap = study.run("shap", 32)
    explained = query_study(study, "explain", row=5, sampling="independent", confirmation_id=1)[
        "data"
    ]
    assert float(explained.prediction) == pytest.approx(float(shap.prediction.sel(row=5)))


def test_real_rows_precede_sampled_rows(correlated):
    correlated.sampling = "independent"
    response = query_study(correlated, "row_sample", names=["a", "c"])
    a, c = (effect["x"] for effect in response["inputs"])
    assert np.corrcoef(a[: response["realCount"]], c[: response["realCount"]])[0, 1] > 0.85
    assert abs(np.corrcoef(a[response["realCount"] :], c[response["realCount"] :])[0, 1]) < 0.15


def test_effects_of_grouped_inputs_cover_members_of_top_group():
    names = [f"s{j}" for j in range(3000)]
    study = Study(lambda x: x[:, 2001], dict.fromkeys(names, (0, 1)), groups=groups.blocks(500))
    study.run("morris", 64)
    assert "cost" in query_study(study, "effects", output=0)
    inputs = query_study(study, "effects", output=0, confirmation_id=1)["inputs"]
    assert [(effect["name"], effect["direction"]) for effect in inputs[:2]] == [
        ("s2000", "flat on average"),
        ("s2001", "rises"),
    ]


def test_cached_value_does_not_keep_study_alive():
    study = Study(evaluate_linear, BOUNDS)
    study.run("sobol", 64)
    query_study(study, "effects", output=0)
    evaluator = weakref.ref(study.create_context().evaluator)
    del study
    gc.collect()
    assert evaluator() is None


def test_marks_accept_names_or_indices():
    explorer = GSAExplorer(
        evaluate_linear, BOUNDS, methods="morris", n=4, marks=[2, "a"], background=False
    )
    assert explorer.marks == {"c": 2, "a": 0}
    explorer.marks = {"gene": "b"}
    for invalid_marks in ([3], [-1], ["z"]):
        with pytest.raises(InputError):
            explorer.marks = invalid_marks
    assert explorer.marks == {"gene": 1}
    explorer.close()


def test_report_holds_trust_checks_that_a_fork_has_run():
    study = Study(evaluate_linear, BOUNDS)
    study.run("sobol", 64)
    expected = query_study(study, "trust", confirmation_id=1)["summary"]
    *_, response = precompute_responses(study.create_view_source())
    assert response["value"]["summary"] == expected != study.trust(0).summary


def test_cached_effects_are_dropped_after_refit():
    X = np.random.default_rng(0).random((50, 2))
    model = LinearRegression().fit(X, X[:, 0])
    study = Study(model, X, sampling="independent")
    for sign, expected in [(1, "rises"), (-1, "falls")]:
        model.fit(X, sign * X[:, 0])
        study.run("sobol", 256)
        assert query_study(study, "effects", output=0)["inputs"][0]["direction"] == expected
