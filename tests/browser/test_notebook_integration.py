"""The explorer's interaction with cells, themes, saved notebooks and nbconvert."""

import csv
import io
import struct
from xml.etree import ElementTree

import nbformat
import pytest
from browser.conftest import PRELUDE
from browser.jupyter_driver import NOTEBOOK_JS, ExplorerDriver
from nbclient import NotebookClient
from nbconvert import HTMLExporter
from playwright.sync_api import expect

EXPLORER_CELL = "e = GSAExplorer(ishigami, ISHIGAMI, methods=['sobol', 'morris'], n=256); e"
SPECIAL_NAMES = [
    '<img src=x onerror="console.error(1)">',
    "=1+1",
    "$a$ & 'b', \"c\"",
    "long " * 40 + "end",
]


def test_selection_is_shared_by_sidebar_views_and_python(notebook):
    explorer = notebook.open_explorer(EXPLORER_CELL)
    explorer.get_view("ranking").locator('[data-input="x2"]').click()
    expect(explorer.get_sidebar_row("x2")).to_have_attribute("aria-selected", "true")
    assert notebook.evaluate_python("e.selection") == ["x2"]
    notebook.evaluate_python("0", setup_code="e.selection = ['x3']")
    expect(explorer.get_sidebar_row("x3")).to_have_attribute("aria-selected", "true")
    bar = explorer.get_view("ranking").locator('[data-input="x3"]')
    expect(bar).to_have_attribute("aria-pressed", "true")


def test_inserted_cell_reproduces_state(notebook):
    explorer = notebook.open_explorer(EXPLORER_CELL)
    explorer.select_inputs("x1", "x3")
    explorer.get_button("Group").click()
    first = explorer.wait_for_phase().get_ranking()
    notebook.run_cell("'another cell is now the active one'")
    explorer.click_export_item("Code for this state")
    code = explorer.root.get_by_label("Code", exact=True).input_value()
    assert "ishigami" in code and "'x1 + x3'" in code
    explorer.get_button("Insert as a cell").click()
    notebook.page.wait_for_function(
        f"code => {NOTEBOOK_JS}.content.activeCell.model.sharedModel.source === code", arg=code
    )
    sources = notebook.page.evaluate(
        f"{NOTEBOOK_JS}.content.widgets.map(cell => cell.model.sharedModel.source)"
    )
    assert sources[sources.index(EXPLORER_CELL) + 1] == code
    notebook.execute_command("notebook:run-cell")
    second = ExplorerDriver(notebook.page.locator(".gsa").nth(1)).wait_for_phase()
    assert second.get_ranking() == first


def test_special_names_are_escaped_on_screen_and_in_exports(notebook):
    explorer = notebook.open_explorer(
        f"e = GSAExplorer(lambda x: x @ [4, 3, 2, 1], dict.fromkeys({SPECIAL_NAMES!r}, (0, 1)),"
        " methods=['sobol'], n=64); e"
    )
    ranking = explorer.get_ranking()
    assert list(ranking) == SPECIAL_NAMES
    expect(explorer.root.locator(".gsa-headline")).to_contain_text("<img src=x")
    assert notebook.page.locator(".jp-OutputArea img").count() == 0
    assert explorer.root.evaluate("root => root.scrollWidth <= root.clientWidth")

    text = explorer.download_export("Numbers as CSV").decode("utf-8-sig")
    rows = [row for row in csv.DictReader(io.StringIO(text)) if row["index"] == "ST"]
    assert [row["input"] for row in rows] == [SPECIAL_NAMES[0], "'=1+1", *SPECIAL_NAMES[2:]]
    assert [float(row["value"]) for row in rows] == list(ranking.values())

    svg = ElementTree.fromstring(explorer.download_export("Chart as SVG"))
    assert "=1+1" in svg.itertext()
    png = explorer.download_export("Chart as PNG")
    assert png.startswith(b"\x89PNG")
    assert struct.unpack(">II", png[16:24]) == (
        2 * int(svg.get("width")),
        2 * int(svg.get("height")),
    )


@pytest.mark.parametrize(("theme", "width"), [("light", 700), ("dark", 1600)])
def test_explorer_fits_page_and_follows_theme(notebook, theme, width):
    notebook.page.set_viewport_size({"width": width, "height": 1100})
    explorer = notebook.open_explorer(EXPLORER_CELL)
    notebook.set_theme(theme)
    expect(explorer.root).to_have_attribute("data-theme", theme)
    assert len(explorer.get_ranking()) == 3
    assert explorer.root.evaluate(
        "root => root.scrollWidth <= root.clientWidth"
        " && root.getBoundingClientRect().right <= innerWidth"
    )
    assert explorer.find_accessibility_violations() == []


def test_two_explorers_are_independent(notebook):
    first = notebook.open_explorer(EXPLORER_CELL)
    second = notebook.open_explorer(
        "%load_ext gsa_widgets\n%gsa ishigami ISHIGAMI -m sobol -n 64 --as f"
    )
    second.select_inputs("x1", "x2")
    second.get_button("Group").click()
    assert len(second.wait_for_phase().get_ranking()) == 2
    assert len(first.get_ranking()) == 3
    assert notebook.evaluate_python("[e.groups, e.selection]") == [{}, []]
    notebook.evaluate_python("e.close()")
    expect(notebook.page.locator(".gsa")).to_have_count(1)
    expect(notebook.page.locator(".gsa-snapshot").first).to_be_visible()
    expect(notebook.page.locator(".gsa-snapshot").last).to_be_hidden()


def test_rerunning_cell_stops_previous_explorer(notebook):
    notebook.evaluate_python(
        "0", setup_code="import threading; unblocked = threading.Event(); explorers = []"
    )
    notebook.open_explorer(
        "model = lambda x, wait=unblocked.wait: wait(120) * ishigami(x)\n"
        "explorers.append(GSAExplorer(model, ISHIGAMI, methods=['sobol'], n=64)); explorers[-1]",
        wait=False,
    )
    notebook.execute_command("notebook:run-cell")
    phases = notebook.evaluate_python("[e.session.job.phase for e in explorers]")
    notebook.evaluate_python("unblocked.set()")
    assert phases == ["stopped", "running"]


def test_edit_during_busy_cell_is_applied(notebook, server):
    explorer = notebook.open_explorer(EXPLORER_CELL)
    sentinel_path = server.root_directory / "sentinel"
    notebook.start_cell("import os, time\nwhile not os.path.exists('sentinel'): time.sleep(0.05)")
    try:
        explorer.root.get_by_role("slider", name="Sample size").fill("9")
        # Some versions of JupyterLab handle comms on a subshell, where the edit applies at once.
        setting = f"{NOTEBOOK_JS}.sessionContext.session.kernel.commsOverSubshells ?? 'disabled'"
        if notebook.page.evaluate(setting) == "disabled":
            expect(explorer.root.locator(".gsa-status")).to_contain_text("Waiting for the kernel")
    finally:
        sentinel_path.touch()
    explorer.wait_for_phase()
    assert notebook.evaluate_python("e.results['sobol'].n") == 512


def test_notebook_7_and_snapshot_after_reopening(server):
    notebook = server.open_notebook("saved.ipynb", app="notebook")
    explorer = notebook.open_explorer(PRELUDE + EXPLORER_CELL)
    explorer.get_sidebar_row("x3").drag_to(explorer.get_sidebar_row("x1"))
    expect(explorer.get_sidebar_row("x1 + x3")).to_be_visible()
    assert list(explorer.wait_for_phase().get_ranking()) == ["x1 + x3", "x2"]
    snapshot = notebook.page.locator(".gsa-snapshot")
    expect(snapshot).to_contain_text("x1 + x3")
    expect(snapshot).to_be_hidden()
    notebook.execute_command("docmanager:save")
    assert notebook.console_errors == []
    notebook.close()

    reopened = server.open_notebook("saved.ipynb")
    expect(reopened.page.get_by_role("rowheader", name="x1 + x3")).to_be_visible()
    expect(reopened.page.get_by_text("model not found")).to_be_attached()
    expect(reopened.page.get_by_text("model not found")).to_be_hidden()
    reopened.close()


def test_nbconvert_shows_final_ranking_offline(browser):
    cells = [PRELUDE + EXPLORER_CELL, "e.groups = {'odd': ['x1', 'x3']}; e.wait()"]
    document = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(document, kernel_name="python3").execute()
    page = browser.new_page(offline=True, java_script_enabled=False)
    page.set_content(HTMLExporter().from_notebook_node(document)[0])
    expect(page.get_by_role("rowheader", name="odd")).to_be_visible()
    assert "had not finished" not in page.locator(".gsa-snapshot").inner_text()
    page.close()
