import re

import numpy as np
import pandas as pd
import pytest
from exact import ISHIGAMI_INPUTS, ishigami
from playwright.sync_api import expect

from gsa_widgets import Study


def create_upload(name, frame):
    return {
        "name": name,
        "mimeType": "text/csv",
        "buffer": frame.to_csv(sep=";", decimal=",").encode(),
    }


def compute_total_indices(n):
    return Study(ishigami, ISHIGAMI_INPUTS).run("sobol", n).ST.to_series().to_dict()


def open_explorer_without_model(notebook):
    """Return the explorer, and its design with the outputs."""
    explorer = notebook.open_explorer("e = GSAExplorer(X=ISHIGAMI, n=64); e", wait=False)
    path = explorer.wait_for_phase("missing").download_file("Download 336 rows")
    design = pd.read_csv(path, index_col="run_id")
    assert len(design) == 336
    return explorer, design.assign(y=ishigami(design.to_numpy()))


def upload_files(explorer, **frames):
    uploads = [create_upload(f"{name}.csv", frame) for name, frame in frames.items()]
    explorer.root.get_by_label("Files of outputs").set_input_files(uploads)
    expect(preview := explorer.root.get_by_label("Preview of the upload")).to_contain_text(
        uploads[0]["name"]
    )
    return preview


def ingest_files(explorer, **frames):
    upload_files(explorer, **frames)
    explorer.get_button("Add these runs").click()


def test_round_trip_without_model(notebook, server):
    explorer, outputs = open_explorer_without_model(notebook)
    panel = explorer.root.locator(".gsa-file-transfer")
    preview = upload_files(explorer, bad=outputs.assign(x2=0.5))
    expect(preview.get_by_role("alert")).to_contain_text("the input 'x2' was altered")
    explorer.get_button("Discard").click()
    # The padding exceeds the size limit of one message.
    ingest_files(explorer, first=outputs[:200].assign(remark="x" * 60_000))
    expect(explorer.get_button("Analyse the 40 complete blocks")).to_be_visible()
    assert explorer.find_accessibility_violations() == []

    path = server.root_directory / "sobol-design-missing.csv"
    path.write_text("the user's data")
    explorer.get_button("Save there").click()
    expect(panel.get_by_role("alert")).to_contain_text("Replace it?")
    assert path.read_text() == "the user's data"
    explorer.get_button("Replace it").click()
    expect(panel).to_contain_text("Saved as")
    row_count = 120 + outputs[200:].duplicated().sum()  # With their repeats.
    assert len(pd.read_csv(path)) == row_count
    expect(explorer.get_button(f"Download {row_count} rows")).to_be_visible()
    explorer.get_button("Analyse the 40 complete blocks").click()
    expect(explorer.root.locator(".gsa-result-summary")).to_contain_text("24 of 64 base samples")

    ingest_files(explorer, b=outputs[200:260], c=outputs[260:])
    expect(panel).to_have_count(0)
    assert explorer.wait_for_phase().get_ranking() == pytest.approx(
        compute_total_indices(64), abs=1e-12
    )
    assert explorer.download_export("Report as HTML").startswith(b"<!doctype html>")
    assert explorer.download_export("Study as netCDF").startswith(b"\x89HDF")


def test_upload_is_previewed_assigned_undone_and_saved_part_way(notebook):
    explorer, outputs = open_explorer_without_model(notebook)
    part = outputs[:200].assign(seconds=np.linspace(1, 2, 200))
    preview = upload_files(explorer, first=part)
    expect(preview.get_by_role("status")).to_contain_text("200 of 320 runs are in")
    assert notebook.evaluate_python("e.study.evaluations") == 0
    assert explorer.find_accessibility_violations() == []
    explorer.get_button("Add these runs").click()
    explorer.get_button("Undo the upload").click()
    expect(explorer.get_button("Download 336 rows")).to_be_visible()

    upload_files(explorer, again=part).get_by_label("Use seconds as").select_option("")
    explorer.get_button("Add these runs").click()
    saved = explorer.download_file("Save the study so far")
    assert (Study.load(saved).outputs, Study.load(saved).evaluations) == (["y"], 200)

    explorer = notebook.open_explorer(f"GSAExplorer(Study.load({str(saved)!r}))", wait=False)
    expect(explorer.root).to_contain_text("Sobol with n=64: 200 of 320 runs are in")
    rest = outputs[200:].rename(columns={"y": "result"}).assign(seconds=1.5)
    upload_files(explorer, rest=rest).get_by_label("Use result as").select_option("y")
    explorer.get_button("Add these runs").click()
    assert explorer.wait_for_phase().get_ranking() == pytest.approx(compute_total_indices(64))


def test_failed_run_keeps_transfer_panel_visible_and_downloads_alone(notebook):
    explorer, outputs = open_explorer_without_model(notebook)
    outputs.loc[outputs.index[3], "y"] = np.nan
    ingest_files(explorer, first=outputs[:200])
    explorer.get_button("Analyse the 39 complete blocks").click()
    expect(explorer.root.locator(".gsa-result-summary")).to_contain_text("25 of 64 base samples")
    ingest_files(explorer, rest=outputs[200:])
    expect(explorer.wait_for_phase("failed").root.get_by_role("alert")).to_contain_text("1 of 320")
    assert pd.read_csv(explorer.download_file("Download 1 row")).run_id.tolist() == [
        outputs.index[3]
    ]
    explorer.get_button("Leave out failed runs").click()
    expect(explorer.wait_for_phase().root.locator(".gsa-result-summary")).to_contain_text(
        "1 of 64 base samples"
    )


@pytest.mark.parametrize("assignment", ["named :=", ""])
def test_generated_cells_complete_round_trip_with_model(notebook, assignment):
    call = "GSAExplorer(ishigami, ISHIGAMI, methods=['sobol'], n=32)"
    explorer = notebook.open_explorer(f"({assignment} {call})")
    explorer.click_export_item("Design, to run elsewhere…")
    explorer.root.get_by_text("Ready cells that do the same").click()
    code = explorer.root.get_by_label("Code", exact=True).input_value()
    assert ("named.study.export" in code) == bool(assignment)
    explorer.get_button("Close").click()
    expect(notebook.run_cell(code)).to_contain_text("all 160 runs are in")
    variable = re.search(r"(\w+) = \S+\.run\(", code)[1]
    np.testing.assert_allclose(
        notebook.evaluate_python(f"{variable}.ST.values"), [*compute_total_indices(32).values()]
    )


def test_magic_exports_and_ingests(notebook):
    cell = notebook.run_cell("%gsa None ISHIGAMI -m sobol -n 16 --export 'my design.csv' --cells")
    expect(cell).to_contain_text("my design.csv")
    expect(notebook.page.locator(".jp-Cell").last).to_contain_text("def simulate(row)")
    notebook.run_cell("Study(ishigami, ISHIGAMI).evaluate('my design.csv', 'back.csv')")
    explorer = notebook.open_explorer("%gsa None ISHIGAMI --ingest back.csv")
    assert explorer.get_ranking() == pytest.approx(compute_total_indices(16), abs=1e-12)
