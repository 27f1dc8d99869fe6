"""The state of the display: its traits, and its way into snapshots and saved studies."""

import numpy as np
import pytest
from ui.conftest import INPUTS, send_request

from gsa_widgets import InputError, Study
from gsa_widgets.report.snapshot import render_snapshot


def evaluate_two_outputs(x):
    return {"first": x[:, 0], "last": x[:, 3]}


def test_traits_follow_front_end_and_are_published(create_explorer):
    explorer = create_explorer(view={"index": "S1"})
    observed = []
    explorer.observe(lambda change: observed.append(change.name), ["view", "marks", "title"])
    send_request(explorer, "set_view", marks=[["pump", 2]], tab="table", index=None, modes={})
    assert (explorer.view, explorer.marks) == ({"tab": "table"}, {"pump": 2})
    explorer.title = "Wells"
    explorer.view["zoom"] = (1, 3)
    explorer.wait()
    state = explorer.get_state()
    assert state["_view"] == {"tab": "table", "zoom": [1, 3], "marks": [("pump", 2)]}
    assert state["_metadata"]["title"] == "Wells"
    assert set(observed) == {"view", "marks", "title"}


@pytest.mark.parametrize(
    ("view", "message"),
    [
        ("S1", "must be a dict"),
        ({"indx": "S1"}, "Did you mean 'index'"),
        ({"method": "sobel"}, "Did you mean 'sobol'"),
        ({"zoom": (0, 5)}, "stop <= 4"),
        ({"modes": "all"}, "must be a dict"),
    ],
)
def test_invalid_view_raises_and_changes_nothing(create_explorer, view, message):
    explorer = create_explorer(view={"tab": "table"})
    with pytest.raises(InputError, match=message):
        explorer.view = view
    assert explorer.view == explorer.study.view_state.view == {"tab": "table"}


def test_saved_study_keeps_order_of_methods_and_view(create_explorer, tmp_path):
    explorer = create_explorer(evaluate_two_outputs, INPUTS, n={"sobol": 32, "morris": 8})
    explorer.wait()
    explorer.methods, explorer.title, explorer.view = (
        ["morris", "sobol"],
        "Wells",
        {"output": "last"},
    )
    explorer.wait()
    loaded = create_explorer(Study.load(explorer.study.save(tmp_path / "study.nc")))
    assert (loaded.methods, loaded.n) == (["morris", "sobol"], 8)
    assert (loaded.title, loaded.view) == ("Wells", {"output": "last"})
    summary = loaded.get_summary()
    assert "last: d." in summary.headline and "by morris" in summary.caption


@pytest.mark.parametrize(("label", "expected"), [(2.0, "output 2: d"), ("absent", "all outputs")])
def test_snapshot_shows_displayed_output(create_explorer, label, expected):
    explorer = create_explorer(None, INPUTS, methods="sobol", n=32, view={"output": label})
    study = explorer.study
    result = Study(lambda x: {1.0: x[:, 0], 2.0: x[:, 3]}, INPUTS).run("sobol", 32)
    assert np.issubdtype(result.output.dtype, np.floating)
    assert expected in render_snapshot(result, 4, study.view_state, "id", True)["text/plain"]
