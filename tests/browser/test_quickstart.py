"""An end-to-end run of the quickstart notebook."""

from importlib.util import find_spec

import pytest
from browser.jupyter_driver import REPOSITORY_ROOT, TIMEOUT_MS, ExplorerDriver, start_voila
from playwright.sync_api import expect

QUICKSTART_PATH = REPOSITORY_ROOT / "notebooks/quickstart.ipynb"
KERNEL_RANKING = "explorer.get_summary().table.importance.to_dict()"


def test_run_all_then_group_two_inputs_and_raise_n(server):
    notebook = server.open_notebook("quickstart.ipynb", QUICKSTART_PATH)
    notebook.execute_command("notebook:run-all-cells")
    widgets = notebook.page.locator(".gsa")
    expect(widgets).to_have_count(2)
    ExplorerDriver(widgets.last).wait_for_phase()
    explorer = ExplorerDriver(widgets.first).wait_for_phase()
    explorer.root.scroll_into_view_if_needed()
    before = explorer.get_ranking()
    assert len(before) == 7
    assert next(iter(before)) == "bill_length_mm"
    assert before == pytest.approx(notebook.evaluate_python(KERNEL_RANKING))

    explorer.select_inputs("bill_length_mm", "bill_depth_mm")
    explorer.get_button("Group").click()
    expect(explorer.get_sidebar_row("bill")).to_be_visible()
    grouped = explorer.wait_for_results().get_ranking()
    assert notebook.evaluate_python("explorer.groups") == {
        "bill": ["bill_length_mm", "bill_depth_mm"]
    }
    assert len(grouped) == 6
    assert grouped["bill"] > before["bill_length_mm"]
    assert grouped == pytest.approx(notebook.evaluate_python(KERNEL_RANKING))

    n, runs = notebook.evaluate_python("[explorer.n, explorer.study.evaluations]")
    explorer.root.get_by_label("Sample size", exact=True).fill(str(2 * n))
    notebook.page.keyboard.press("Enter")
    refined = explorer.wait_for_results().get_ranking()
    assert notebook.evaluate_python("explorer.results[explorer.methods[0]].n") == 2 * n
    assert notebook.evaluate_python("explorer.study.evaluations") > runs
    assert refined != grouped
    assert refined == pytest.approx(notebook.evaluate_python(KERNEL_RANKING))
    assert notebook.console_errors == []
    notebook.close()


@pytest.mark.skipif(find_spec("voila") is None, reason="Voila is not installed.")
def test_voila_shows_explorers_that_can_be_edited(browser):
    with start_voila(QUICKSTART_PATH) as url, browser.new_page() as page:
        page.set_default_timeout(TIMEOUT_MS)
        page.goto(url)
        widgets = page.locator(".gsa")
        expect(widgets).to_have_count(2)
        assert list(ExplorerDriver(widgets.last).wait_for_phase().get_ranking()) == [
            "x1",
            "x2",
            "x3",
        ]
        explorer = ExplorerDriver(widgets.first).wait_for_phase()
        before = explorer.get_ranking()
        assert (len(before), next(iter(before))) == (7, "bill_length_mm")
        expect(page.locator(".gsa-snapshot").first).to_be_hidden()

        explorer.select_inputs("bill_length_mm", "bill_depth_mm")
        explorer.get_button("Group").click()
        expect(explorer.get_sidebar_row("bill")).to_be_visible()
        grouped = explorer.wait_for_results().get_ranking()
        assert len(grouped) == 6 and grouped["bill"] > before["bill_length_mm"]
        size = explorer.root.get_by_label("Sample size", exact=True)
        size.fill(str(2 * int(size.input_value())))
        size.press("Enter")
        assert explorer.wait_for_results().get_ranking() != grouped
