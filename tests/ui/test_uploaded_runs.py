"""Uploads of the user's own runs."""

import numpy as np
import pandas as pd
import pytest
from ui.conftest import send_request
from ui.test_uploads import upload_frame


def test_uploaded_runs_give_emulator_result_and_can_be_undone(create_explorer):
    explorer = create_explorer(None, {"a": (0, 1), "b": (0, 1)})
    runs = pd.DataFrame(np.random.default_rng(0).random((24, 2)), columns=["a", "b"])
    runs["y"] = runs.a + 2 * runs.b
    preview = upload_frame(explorer, runs, "preview_upload")["value"]
    assert "all 24 runs are in" in preview["summary"]
    assert explorer.study.get_runs().empty
    upload_frame(explorer, runs)
    explorer.wait()
    assert explorer.results["emulator"].ST.values == pytest.approx([0.2, 0.8], abs=0.005)
    assert send_request(explorer, "design_progress", method="emulator")["value"]["runCount"] == 24
    explorer.undo()
    assert explorer.session.job.finished_event.wait(60)
    assert explorer.study.get_runs().empty
    explorer.redo()
    explorer.wait()
    pd.testing.assert_frame_equal(explorer.study.get_runs(), runs)
