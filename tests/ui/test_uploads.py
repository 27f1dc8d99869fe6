"""Previews of uploads, and their undoing."""

import numpy as np
import pandas as pd
import pytest
from ui.conftest import INPUTS, send_request

from gsa_widgets import MissingRunsError, Study


@pytest.fixture
def runs(tmp_path):
    design = pd.read_csv(Study(X=INPUTS).export(tmp_path / "design.csv", n=32))
    return design.assign(y=design.a + 2 * design.b)


def upload_frame(explorer, frame, request="ingest_upload", outputs=None, **options):
    explorer.file_transfer.uploads.receive_chunk(0, 0, [frame.to_csv(index=False).encode()])
    return send_request(explorer, request, names=["runs.csv"], outputs=outputs, options=options)


def get_summary(explorer):
    assert explorer.session.job.finished_event.wait(60)
    return explorer.study.status("sobol", 32).summary


def test_preview_reports_status_or_error_and_stores_nothing(create_explorer, runs):
    explorer = create_explorer(None, INPUTS)
    runs.loc[:2, "y"] = -999
    preview = upload_frame(explorer, runs, "preview_upload")["value"]
    assert "-999" in preview["error"] and preview["outputs"] == [["y", "y"]]
    preview = upload_frame(explorer, runs, "preview_upload", missing=["-999"])["value"]
    assert "189 of 192 runs are in, 3 failed" in preview["summary"]
    assert explorer.study.evaluations == 0


def test_undo_and_redo_restore_replaced_runs_results_and_cache(create_explorer, runs, tmp_path):
    explorer = create_explorer(None, INPUTS, cache=tmp_path / "cache")
    upload_frame(explorer, runs[:100].assign(y=runs.y.mask(runs.index < 2)))
    first = get_summary(explorer)
    assert "2 failed" in first
    upload_frame(explorer, runs)
    explorer.wait()
    explorer.undo()
    assert get_summary(explorer) == first
    assert not explorer.results and explorer.get_state()["_results"] == []
    assert Study(X=INPUTS, cache=tmp_path / "cache").status("sobol", 32).summary == first
    explorer.redo()
    explorer.wait()
    assert explorer.results["sobol"].ST[:2].values == pytest.approx([0.2, 0.8], abs=0.02)
    assert Study(X=INPUTS, cache=tmp_path / "cache").status("sobol", 32).done == 192


def test_undone_upload_leaves_neither_its_names_nor_its_noise(create_explorer, runs):
    explorer = create_explorer(None, INPUTS)
    noisy = np.random.default_rng(0).random(len(runs))
    upload_frame(explorer, runs.assign(seconds=noisy), outputs=[["seconds", "seconds"]])
    explorer.undo()
    with pytest.raises(MissingRunsError):
        explorer.wait()
    upload_frame(explorer, runs)
    explorer.wait()
    assert explorer.study.outputs == ["y"]
    assert "noise_share" not in explorer.results["sobol"]


def test_columns_are_assigned_to_named_outputs(create_explorer, runs):
    explorer = create_explorer(None, INPUTS)
    upload_frame(explorer, runs[:100].assign(z=runs.c))
    swapped = runs[100:].assign(z=runs.y, y=runs.c)
    assert "error" not in upload_frame(explorer, swapped, outputs=[["y", "z"], ["z", "y"]])
    explorer.wait()
    assert explorer.results["sobol"].ST.idxmax("input").values.tolist() == ["b", "c"]


def test_undo_keeps_runs_that_model_made(create_explorer, linear, runs):
    explorer = create_explorer(methods=["morris"], n=8)
    explorer.wait()
    run_count = explorer.study.evaluations
    upload_frame(explorer, runs)
    explorer.wait()
    explorer.undo()
    explorer.wait()
    assert (explorer.methods, explorer.study.evaluations) == (["morris"], run_count)


def test_renamed_column_is_assigned_to_model_output_but_not_to_uploaded_one(create_explorer, runs):
    renamed, with_model = runs.rename(columns={"y": "result"}), create_explorer()
    with_model.wait()
    preview = upload_frame(with_model, renamed, "preview_upload")["value"]
    assert preview["outputs"] == [["y", "result"]] and "error" not in preview
    without_model = create_explorer(None, INPUTS)
    upload_frame(without_model, runs[:100])
    preview = upload_frame(without_model, renamed[100:], "preview_upload")["value"]
    assert preview["outputs"] == [] and "choose the column of 'y'" in preview["error"]
