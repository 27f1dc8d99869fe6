"""The arrays of the Uncertainty view."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from gsa_widgets import Study
from gsa_widgets.report.queries import VIEW_QUERIES, precompute_responses

UNIFORMS = dict.fromkeys("abc", (0, 1))


def run_query(study, name, **args):
    return VIEW_QUERIES[name](study.create_view_source(), **args)


def test_drivers_depend_on_the_threshold():
    # Only a can take the output above 1, and b decides its lower tail.
    study = Study(lambda x: np.where(x[:, 0] > 0.9, 2, x[:, 1]), UNIFORMS)
    study.run("sobol", 2048)
    count, view = study.evaluations, run_query(study, "uncertainty", output=0, threshold=1.2345)
    low, high = (view["thresholds"].tolist().index(value) for value in (0.2, 1.2345))
    a, b, c = sorted(view["drivers"], key=lambda driver: driver["name"])
    np.testing.assert_allclose(view["exceedance"][0, [low, high]], [0.82, 0.1], atol=0.01)
    np.testing.assert_allclose(a["exceedance"][0, :, high], [0, 0, 0, 0, 0.5], atol=0.02)
    np.testing.assert_allclose(b["exceedance"][0, :, low], [0.1, 1, 1, 1, 1], atol=0.02)
    assert a["share"][high] == pytest.approx(0.04 / 0.09, abs=0.02)
    assert b["share"][low] > 10 * a["share"][low]
    assert b["share"][high] == 0 and not c["share"].any()
    assert study.evaluations == count


def test_fan_follows_the_series():
    times = np.arange(1, 301)
    study = Study(lambda x: x[:, :1] * times, UNIFORMS)
    study.run("morris", 1024)
    fan = run_query(study, "fan")
    assert fan["outputs"][[0, -1]].tolist() == [0, 299]
    scaled = fan["quantiles"] / times[fan["outputs"], None]
    np.testing.assert_allclose(scaled, [[0.05, 0.25, 0.5, 0.75, 0.95]] * len(scaled), atol=0.04)


def test_report_discloses_no_single_row():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"income": rng.normal(50, 5, 200), "town": ["rare"] + ["common"] * 199})
    X.loc[0, "income"] = 98765.0
    study = Study(lambda x: x["income"], X)
    study.run("pawn", 4096)
    view = run_query(study, "uncertainty", output=0)
    assert view["thresholds"].max() < 98765 / 2
    steps = -np.diff(view["exceedance"][0])
    assert steps[steps > 0].min() > 3 / 200  # The sample holds each row about equally often.
    labels = str([driver["labels"] for driver in view["drivers"]])
    assert "rare" not in labels and "common" in labels and "98" not in labels


def test_view_is_left_out_for_a_fitted_predictor():
    X = np.random.default_rng(0).random((200, 2))
    for model, expected in ((LinearRegression().fit(X, X[:, 0]), False), (lambda x: x[:, 0], True)):
        study = Study(model, X)
        study.run("linear", 256)
        names = [response["name"] for response in precompute_responses(study.create_view_source())]
        assert ("uncertainty" in names) == expected


def test_leave_one_out_check_grades_the_worst_output():
    study = Study(lambda x: {"smooth": x[:, 0], "rough": 997 * x[:, 1] % 1}, UNIFORMS)
    result = study.run("emulator", 24).sel(output="rough")
    check, view = study.trust(budget=0)["surrogate"], run_query(study, "leave_one_out")
    observed, predicted, low, high = view["plot"]["points"]
    np.testing.assert_allclose(observed, study.get_runs()["rough"])
    assert check.figure == pytest.approx(r2_score(observed, predicted)) == result.loo_score.item()
    assert check.level == "bad" and "rough worst" in view["message"]
    assert (low < predicted).all() and (predicted < high).all() and study.evaluations == 24
