"""What is on screen survives tabs, reloads, code and files, and anything outdated says so."""

import json
from xml.etree import ElementTree

import pytest
from browser.conftest import PRELUDE
from browser.jupyter_driver import NOTEBOOK_JS, ExplorerDriver
from playwright.sync_api import expect

TWO_OUTPUTS = "lambda x: {'first': x[:, 0] * x[:, 1], 'last': x[:, 2] + x[:, 1] * x[:, 0] / 4}"
BLOCKABLE_SETUP = """
import threading
unblocked = threading.Event(); unblocked.set()
def blockable(x, wait=unblocked.wait):
    wait(120)
    return {"first": ishigami(x), "last": 1000 + x[:, 0] * x[:, 2]}
"""


def read_svg_texts(explorer):
    return list(ElementTree.fromstring(explorer.download_export("Chart as SVG")).itertext())


def assert_view_is_restored(root, ranking):
    expect(root.get_by_text("Wells", exact=True).first).to_be_visible()
    expect(root.get_by_label("Output on show")).to_have_value("last")
    expect(root.locator('[data-mark="x2"]')).to_be_attached()
    expect(root.locator("[data-window]")).to_have_attribute("data-window", "0 30")
    assert ExplorerDriver(root).get_ranking() == pytest.approx(ranking)


def test_view_survives_tabs_code_report_and_saving(notebook, server):
    explorer = notebook.open_explorer(
        "WIDE = ISHIGAMI | {f'u{j}': (0, 1) for j in range(27)}\n"
        f"e = GSAExplorer({TWO_OUTPUTS}, WIDE, n={{'morris': 8, 'sobol': 64}}, marks={{'pump': 5}},"
        " title='Wells'); e"
    )
    root = explorer.root
    root.get_by_label("Output on show").select_option("last")
    root.get_by_label("Rank by").first.select_option("sobol")
    root.get_by_label("Index").first.select_option("S1")
    ranking = explorer.get_ranking()
    explorer.show_view("Position")
    root.get_by_label("Marks: names or positions").fill("x2")
    explorer.get_button("Zoom in").click()
    expect(window := root.locator("[data-window]")).not_to_have_attribute("data-window", "0 30")
    zoom = window.get_attribute("data-window")
    explorer.show_view("Table")
    explorer.show_view("Position")
    expect(window).to_have_attribute("data-window", zoom)
    expect(root.get_by_label("Marks: names or positions")).to_have_value("x2")
    explorer.get_button("Show all").click()
    expected = notebook.evaluate_python(
        "e.results['sobol'].S1.sel(output='last').to_series().to_dict()"
    )
    assert ranking == pytest.approx({name: expected[name] for name in ranking})
    compact_ranking = dict(list(ranking.items())[:6])
    assert_view_is_restored(root, compact_ranking)
    expect(notebook.page.locator(".gsa-snapshot")).to_contain_text("by sobol with n = 64")

    explorer.click_export_item("Code for this state")
    code = root.get_by_label("Code", exact=True).input_value()
    explorer.get_button("Close").click()
    (server.root_directory / "view.nc").write_bytes(explorer.download_export("Study as netCDF"))
    report = explorer.download_export("Report as HTML").decode()
    for cell in (code, "loaded = Study.load('view.nc'); GSAExplorer(loaded)"):
        assert_view_is_restored(notebook.open_explorer(cell).root, compact_ranking)

    page = server.browser.new_page()
    page.set_content(report)
    assert_view_is_restored(page.locator(".gsa"), ranking)
    page.close()


def test_reload_keeps_view_and_saves_latest_ranking_then_restart_is_explained(server):
    notebook = server.open_notebook("reloaded.ipynb")
    cell = f"e = GSAExplorer({TWO_OUTPUTS}, ISHIGAMI, methods='sobol', n=64); e"
    explorer = notebook.open_explorer(PRELUDE + cell)
    explorer.root.get_by_label("Output on show").select_option("last")
    assert notebook.evaluate_python("e.view") == {"output": "last"}
    notebook.reload_page()
    explorer = ExplorerDriver(notebook.page.locator(".gsa"))
    expect(explorer.root.get_by_label("Output on show")).to_have_value("last")
    notebook.run_cell("e.groups = {'pair': ['x1', 'x2']}; e.wait()")
    expect(notebook.page.locator(".gsa-snapshot")).to_contain_text("pair")
    notebook.execute_command("docmanager:save")
    cells = json.loads((server.root_directory / "reloaded.ipynb").read_text())["cells"]
    saved = "".join(cells[-2]["outputs"][-1]["data"]["text/plain"])
    assert "pair" in saved and "x1" not in saved

    notebook.page.evaluate(f"void {NOTEBOOK_JS}.sessionContext.restartKernel()")
    expect(explorer.root.get_by_role("alert")).to_contain_text("Run its cell again")
    expect(explorer.get_view("ranking")).to_have_attribute("data-stale", "true")
    notebook.close()


def test_unchanged_range_dialog_changes_nothing(notebook):
    explorer = notebook.open_explorer(
        "from scipy import stats\n"
        "X = {'peak': stats.triang(0.1), 'soil': Levels(['clay', 'sand'], [0.9, 0.1])}\n"
        "GSAExplorer(lambda x: x.peak + (x.soil == 'clay'), X, methods='sobol', n=64)"
    )
    ranking = explorer.get_ranking()
    for name, label, value in [("peak", "Most likely", "0.1"), ("soil", "Draw from", "subset")]:
        explorer.get_sidebar_row(name).dblclick()
        expect(explorer.root.get_by_label(label)).to_have_value(value)
        assert explorer.submit_dialog().get_ranking() == ranking
    expect(explorer.get_button("Undo")).to_be_disabled()


def test_methods_dialog_recovers_from_refusals_and_undo_follows_group_button(notebook):
    explorer = notebook.open_explorer("GSAExplorer(ishigami, ISHIGAMI, methods='sobol', n=64)")
    dialog = explorer.root.get_by_role("dialog")
    explorer.get_button("Methods…").click()
    dialog.get_by_role("checkbox", name="Sobol").uncheck()
    explorer.get_button("Apply").click()
    expect(dialog.get_by_role("alert")).to_contain_text("at least one")
    dialog.get_by_role("checkbox", name="Morris").check()
    dialog.get_by_text("Options of Morris").click()
    dialog.get_by_label("levels").fill("many")
    explorer.get_button("Apply").click()
    expect(dialog.get_by_role("alert")).to_contain_text("levels")
    explorer.get_button("Cancel").click()

    explorer.select_inputs("x1", "x2")
    explorer.get_button("Group").click()
    expect(explorer.get_button("Group")).to_be_disabled()
    notebook.page.keyboard.press("ControlOrMeta+z")
    expect(explorer.get_sidebar_row("x1 + x2")).to_have_count(0)


def test_cell_errors_are_shown_once(notebook):
    cell = notebook.run_cell("%%gsa ISHIGAMI\n10*x1\n+ 2*x2", allow_errors=True)
    expect(cell).to_contain_text("Line 1 of the model, 10 * x1, has no effect")
    explorer = notebook.open_explorer("%gsa ishigami ISHIGAMI --output nope", wait=False)
    expect(explorer.wait_for_phase("failed").root.get_by_role("alert")).to_have_count(1)


def test_code_of_explorer_made_in_function_runs_and_keeps_variables(notebook):
    explorer = notebook.open_explorer(
        "def explore(model, rule):\n"
        "    return GSAExplorer(model, ISHIGAMI, groups=rule, methods='sobol', n=64)\n"
        "rules, groups = groups, 'mine'\n"
        "explore(lambda x: x[:, 2], rules.blocks(2))"
    )
    explorer.click_export_item("Code for this state")
    code = explorer.root.get_by_label("Code", exact=True).input_value()
    explorer.get_button("Close").click()
    assert notebook.open_explorer(code).get_ranking() == explorer.get_ranking()
    assert notebook.evaluate_python("kept", "kept, groups = groups, rules") == "mine"


def test_slow_model_is_drawn_from_first_runs_and_after_stop(notebook):
    # After 60 rows, the model blocks. The sample that an untimed model starts with has 640.
    explorer = notebook.open_explorer(
        BLOCKABLE_SETUP + "import time; unblocked.clear(); rows = []\n"
        "def slow(row, wait=unblocked.wait):\n"
        "    rows.append(time.sleep(0.05) if len(rows) < 60 else wait(120))\n"
        "    return row[1] + row[0] / 10\n"
        "GSAExplorer(slow, ISHIGAMI, vectorized=False, methods='sobol', probe_count=0)",
        wait=False,
    )
    assert next(iter(explorer.get_ranking())) == "x2"
    explorer.get_button("Stop").click()
    expect(explorer.wait_for_phase("stopped").root).to_contain_text("not yet 1,024")
    assert any(text.startswith("Unfinished") for text in read_svg_texts(explorer))
    notebook.evaluate_python("unblocked.set()")


def test_outdated_surface_and_exports_are_not_shown_as_current(notebook, server):
    explorer = notebook.open_explorer(
        BLOCKABLE_SETUP + "e = GSAExplorer(blockable, ISHIGAMI, methods='sobol', n=512,"
        " options={'sobol': {'second_order': True}}, selection=['x1', 'x3']); e"
    )
    explorer.show_view("Interactions")
    expect(surface := explorer.root.locator("[data-surface]")).to_contain_text("average first")
    notebook.start_cell("import os, time\nwhile not os.path.exists('idle'): time.sleep(0.05)")
    try:
        explorer.root.get_by_label("Output on show").select_option("last")
        expect(surface).to_have_count(0)
    finally:
        (server.root_directory / "idle").touch()
    expect(surface).to_contain_text("average last")

    explorer.show_view("Ranking")
    notebook.evaluate_python("0", "unblocked.clear(); e.study.seed = 1; e.n = 64")
    expect(explorer.get_view("ranking")).to_have_attribute("data-stale", "true")
    expect(notebook.page.locator(".gsa-snapshot")).to_contain_text("No results yet")
    assert any(text.startswith("Outdated") for text in read_svg_texts(explorer))
    explorer.get_button("Export").click()
    expect(explorer.root.get_by_role("menuitem", name="Chart as PNG")).to_be_visible()
    expect(explorer.root.get_by_role("menuitem", name="Report")).to_have_count(0)
    notebook.evaluate_python("unblocked.set()")


def test_exported_charts_keep_long_title_page_and_check_titles(notebook):
    title = "A title that is much wider than the chart " * 5 + "ends here"
    explorer = notebook.open_explorer(
        "GSAExplorer(lambda x: x @ np.arange(60), {f'v{j}': (0, 1) for j in range(60)},"
        f" methods='morris', n=4, title={title!r})"
    )
    explorer.get_ranking()
    texts = read_svg_texts(explorer)
    assert title in "".join(texts) and title not in texts[0]
    assert "1\N{EN DASH}10 of 60" in " ".join(texts)
    explorer.show_view("Trust")
    check, button = (
        explorer.root.locator(".gsa-check:has(svg) > strong"),
        explorer.get_button("Run the checks"),
    )
    expect(check.or_(button).first).to_be_visible()
    if button.count():
        button.click()
    expect(check.first).to_be_visible()
    assert set(check.all_inner_texts()) <= set(read_svg_texts(explorer))


def test_figure_keeps_highlight_after_edit(notebook):
    notebook.open_explorer(
        "e = GSAExplorer(ishigami, ISHIGAMI, methods='sobol', selection='x2'); e"
    )
    figure = notebook.run_cell("e.figure()")
    dimmed = figure.locator('.bargroup[style*="opacity: 0.3"], .bar[style*="opacity: 0.3"]')
    expect(dimmed).to_have_count(2)
    notebook.evaluate_python("0", "e.groups = {'odd': ['x1', 'x3']}; e.wait()")
    expect(figure.locator(".bar")).to_have_count(2)
    expect(dimmed).to_have_count(1)
    notebook.evaluate_python("0", "e.n = 128; e.wait()")
    notebook.page.evaluate("new Promise(requestAnimationFrame)")
    expect(dimmed).to_have_count(1)


def test_host_that_drops_background_messages_is_polled(notebook):
    explorer = notebook.open_explorer(
        BLOCKABLE_SETUP + "unblocked.clear()\n"
        "e = GSAExplorer(blockable, ISHIGAMI, methods='sobol', n=64)\n"
        "def send_from_kernel_thread(send=e.comm.send, **message):\n"
        "    if not threading.current_thread().name.startswith('gsa-'):\n"
        "        send(**message)\n"
        "e.comm.send = send_from_kernel_thread; e",
        wait=False,
    ).wait_for_phase("running")
    notebook.evaluate_python("unblocked.set()")
    assert len(explorer.wait_for_phase().get_ranking()) == 3
    explorer.click_export_item("Code for this state")
    expect(explorer.root.get_by_label("Code", exact=True)).to_be_visible()


def test_vs_code_themes_are_followed(notebook):
    explorer = notebook.open_explorer("GSAExplorer(X=ISHIGAMI, n=4)", wait=False)
    set_theme = "values => { Object.assign(document.body.dataset, values) }"
    for kind, theme in [("vscode-high-contrast", "dark"), ("vscode-high-contrast-light", "light")]:
        notebook.page.evaluate(set_theme, {"jpThemeLight": "", "vscodeThemeKind": kind})
        expect(explorer.root).to_have_attribute("data-theme", theme)
    notebook.page.evaluate(set_theme, {"jpThemeLight": "true", "vscodeThemeKind": ""})
