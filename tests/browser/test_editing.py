"""Each edit, made through the user interface."""

import random
import re

import pytest
from playwright.sync_api import expect

LINEAR_SETUP = """
names = ["bill_length", "bill_depth", "mass", "age", "wing_left", "wing_right"]
weights = np.array([1.0, 2, 3, 0, 4, 5])
linear = lambda x: np.asarray(x) @ weights
problem = dict.fromkeys(names, (0, 1))
"""
EXPLORER_CELL = "e = GSAExplorer(linear, problem, methods=['sobol'], n=256); e"


@pytest.fixture
def explorer(notebook):
    notebook.evaluate_python("0", setup_code=LINEAR_SETUP)
    return notebook.open_explorer(EXPLORER_CELL)


def approximate_share(*weights, total=55):
    return pytest.approx(sum(w * w for w in weights) / total, abs=0.03)


def test_drag_and_drop_rename_split_and_undo(notebook, explorer):
    # The effects of a group's members would add runs of their own.
    explorer.root.get_by_label("Second view").select_option("")
    explorer.get_sidebar_row("bill_depth").drag_to(explorer.get_sidebar_row("bill_length"))
    expect(explorer.get_sidebar_row("bill")).to_be_visible()
    explorer.get_sidebar_row("mass").drag_to(explorer.get_sidebar_row("bill"))
    expect(explorer.get_sidebar_row("mass")).to_have_attribute("aria-level", "2")
    assert explorer.wait_for_phase().get_ranking()["bill"] == approximate_share(1, 2, 3)
    runs = notebook.evaluate_python("e.study.evaluations")
    assert runs <= 256 * 10

    explorer.get_button("Rename…").click()
    explorer.root.get_by_label("Name", exact=True).fill("age")
    explorer.get_button("Rename").click()
    expect(explorer.root.get_by_role("alert")).to_contain_text("has the name of an input")
    assert explorer.find_accessibility_violations() == []
    explorer.root.get_by_label("Name", exact=True).fill("body")
    assert "body" in explorer.submit_dialog("Rename").get_ranking()

    tree = explorer.root.get_by_role("tree")
    blank_position = {"x": 50, "y": tree.bounding_box()["height"] - 5}
    explorer.get_sidebar_row("mass").drag_to(tree, target_position=blank_position)
    expect(explorer.get_sidebar_row("mass")).to_have_attribute("aria-level", "1")
    assert notebook.evaluate_python("e.groups") == {"body": ["bill_length", "bill_depth"]}

    explorer.select_inputs("body")
    explorer.get_button("Split").click()
    assert len(explorer.wait_for_phase().get_ranking()) == 6
    explorer.get_button("Undo").click()
    explorer.get_button("Undo").click()
    assert explorer.wait_for_phase().get_ranking()["body"] == approximate_share(1, 2, 3)
    explorer.get_button("Redo").click()
    assert explorer.wait_for_phase().get_ranking()["body"] == approximate_share(1, 2)
    assert notebook.evaluate_python("e.study.evaluations") <= 256 * 10


def test_group_by_rule_dialog(notebook):
    notebook.evaluate_python(
        "0",
        setup_code=LINEAR_SETUP
        + "import pandas as pd\n"
        + "z = np.random.default_rng(0).normal(size=(300, 6))\n"
        + "z[:, 1] = z[:, 0] + z[:, 1] / 10; z[:, 5] = z[:, 2] + z[:, 5]\n"
        + "data = pd.DataFrame(z, columns=names)",
    )
    explorer = notebook.open_explorer(
        EXPLORER_CELL.replace("problem", "data, sampling='independent'")
    )
    dialog = explorer.root.get_by_role("dialog")

    def group_by_rule(rule, label, value, preview):
        explorer.get_button("Group by…").click()
        dialog.get_by_label("Rule").select_option(label=rule)
        dialog.get_by_label(label, exact=True).fill(value)
        expect(dialog.get_by_role("status")).to_contain_text(preview)
        expect(dialog).to_contain_text("new model runs")
        groups = explorer.submit_dialog() and notebook.evaluate_python("e.groups")
        assert set(groups) <= set(explorer.get_ranking())
        return list(groups.values())

    bill, wings = ["bill_length", "bill_depth"], ["wing_left", "wing_right"]
    assert group_by_rule("Name pattern", "Pattern", "(*)_*", "2 groups and 2 lone") == [bill, wings]
    assert group_by_rule("Correlation", "Correlation", "0.9", "1 group and 4 lone") == [bill]
    assert group_by_rule("Correlation", "Correlation", "0.5", "2 groups") == [
        bill,
        ["mass", wings[1]],
    ]
    assert group_by_rule("Correlation of neighbours", "Correlation", "0.5", "1 group") == [bill]
    assert group_by_rule("Blocks", "Inputs in a block", "3", "2 groups and 0")[1] == ["age", *wings]

    explorer.get_button("Settings…").click()
    dialog.get_by_label("Sampling").select_option("data")
    explorer.submit_dialog()
    assert notebook.evaluate_python("e.results['sobol'].sampling") == "data"


def test_double_click_splits_group_and_evaluates_only_halves(notebook):
    explorer = notebook.open_explorer(
        "e = GSAExplorer(lambda x: x[:, 3], {f'v{j}': (0, 1) for j in range(40)},"
        " groups=groups.blocks(10), methods=['sobol'], n=64); e"
    )
    runs = notebook.evaluate_python("e.study.evaluations")
    explorer.get_sidebar_row("v0..v9").dblclick()
    expect(explorer.get_sidebar_row("v5..v9")).to_be_visible()
    assert next(iter(explorer.wait_for_phase().get_ranking())) == "v0..v4"
    assert notebook.evaluate_python("e.study.evaluations") == runs + 2 * 64
    explorer.get_view("ranking").locator('[data-input="v0..v4"]').dblclick()
    expect(explorer.get_sidebar_row("v2..v4")).to_be_visible()
    assert next(iter(explorer.wait_for_phase().get_ranking())) == "v2..v4"


REGISTER_METHOD_SETUP = """
from gsa_widgets import register_method
def estimate_slopes(X, y):
    return np.linalg.lstsq(np.c_[X, np.ones(len(y))], y)[0][:-1]
register_method("slope", estimate_slopes, title="Slopes")
"""


def test_registered_method_can_be_chosen_and_is_ranked(notebook, request):
    unregister = "from gsa_widgets.methods import METHODS; METHODS.pop('slope')"
    notebook.evaluate_python("0", setup_code=LINEAR_SETUP + REGISTER_METHOD_SETUP)
    request.addfinalizer(lambda: notebook.evaluate_python("0", setup_code=unregister))
    explorer = notebook.open_explorer(EXPLORER_CELL)
    explorer.get_button("Methods…").click()
    explorer.root.get_by_role("dialog").get_by_role("checkbox", name="Slopes").check()
    explorer.get_button("Lead with Slopes").click()
    ranking = explorer.submit_dialog().get_ranking()
    assert list(ranking) == ["wing_right", "wing_left", "mass", "bill_depth", "bill_length", "age"]
    assert list(ranking.values()) == pytest.approx([5, 4, 3, 2, 1, 0], abs=1e-6)
    assert notebook.evaluate_python("e.methods") == ["slope", "sobol"]


def test_edit_size_methods_seed_and_range(notebook, explorer):
    root, dialog = explorer.root, explorer.root.get_by_role("dialog")
    # The costs include probe rows.
    expect(root.locator(".gsa-cost")).to_contain_text("Doubling it: 2,176 new model runs")
    explorer.select_inputs("mass", "age")
    expect(root.locator(".gsa-cost")).to_contain_text("Grouping these: 331 new model runs")
    root.get_by_role("slider", name="Sample size").fill("10")
    explorer.wait_for_phase()
    assert notebook.evaluate_python("[e.n, e.study.evaluations]") == [1024, 1024 * 8]

    size = root.get_by_label("Sample size", exact=True)
    size.fill("0")
    size.press("Enter")
    expect(root.get_by_role("alert")).to_contain_text("at least")
    expect(size).to_have_value("1024")

    explorer.get_button("Methods…").click()
    dialog.get_by_role("checkbox", name="Morris").check()
    explorer.get_button("Lead with Morris").click()
    dialog.get_by_text("Options of Morris").click()
    dialog.get_by_label("levels").fill("4")
    expect(dialog).to_contain_text("new model runs")
    assert explorer.find_accessibility_violations() == []
    assert explorer.submit_dialog().get_ranking()["wing_right"] == pytest.approx(5)
    assert notebook.evaluate_python("e.methods") == ["morris", "sobol"]
    assert notebook.evaluate_python("e.options") == {"morris": {"levels": 4}}

    explorer.get_button("Settings…").click()
    dialog.get_by_label("Random seed").fill("7")
    assert explorer.find_accessibility_violations() == []
    explorer.submit_dialog()
    assert notebook.evaluate_python("e.results['sobol'].seed") == 7

    expect(root.locator(".gsa-cost")).to_contain_text("Last change")
    explorer.get_sidebar_row("mass").dblclick()
    expect(dialog.get_by_label("Highest")).to_have_value("1")
    dialog.get_by_label("Highest").fill("10")
    assert explorer.submit_dialog().get_ranking()["mass"] == pytest.approx(30)

    explorer.select_inputs("wing_left")
    explorer.get_button("Range…").click()
    dialog.get_by_label("Draw from").select_option("norm")
    dialog.get_by_label("Standard deviation").fill("-1")
    expect(dialog).to_contain_text("must be above 0")
    dialog.get_by_label("Standard deviation").fill("100")
    assert next(iter(explorer.submit_dialog().get_ranking())) == "wing_left"


def test_select_displayed_output_and_quantity_of_interest(notebook):
    explorer = notebook.open_explorer(
        "e = GSAExplorer(lambda x: {'first': x[:, 0], 'last': x[:, 2]}, ISHIGAMI,"
        " methods=['sobol'], n=64); e"
    )
    assert next(iter(explorer.get_ranking())) == "x1"
    explorer.root.get_by_label("Output on show").select_option("last")
    expect(explorer.root.locator(".gsa-headline")).to_contain_text("in last: x3")
    explorer.get_button("Settings…").click()
    explorer.root.get_by_label("Explain").select_option("first")
    expect(explorer.root.get_by_role("dialog")).to_contain_text("no new model runs")
    assert next(iter(explorer.submit_dialog().get_ranking())) == "x1"
    assert notebook.evaluate_python("[e.study.output, e.study.evaluations]") == ["first", 64 * 5]


def test_run_until_converged(notebook):
    explorer = notebook.open_explorer(
        "e = GSAExplorer(ishigami, ISHIGAMI, methods=['sobol'], n=16,"
        " options={'sobol': {'estimator': 'saltelli'}}); e"
    )
    explorer.get_button("Run until settled…").click()
    explorer.root.get_by_label("Most model runs").fill("100000")
    explorer.submit_dialog("Run")
    expect(explorer.root.locator(".gsa-notice")).to_contain_text("The ranking is settled")
    assert list(explorer.get_ranking()) == ["x1", "x2", "x3"]
    n = notebook.evaluate_python("e.n")
    assert n > 16
    expect(explorer.root.get_by_label("Sample size", exact=True)).to_have_value(str(n))


def test_stale_results_stay_dimmed_across_stop_and_resume(notebook):
    explorer = notebook.open_explorer(
        "import threading\nunblocked = threading.Event(); unblocked.set()\n"
        "def blocking_model(x, wait=unblocked.wait):\n    wait(120)\n    return ishigami(x)\n"
        "e = GSAExplorer(blocking_model, ISHIGAMI, methods=['sobol'], n=256); e"
    )
    before = explorer.get_ranking()
    notebook.evaluate_python("0", setup_code="unblocked.clear(); e.groups = {'odd': ['x1', 'x3']}")
    expect(explorer.root.get_by_role("progressbar")).to_be_visible()
    expect(explorer.get_view("ranking")).to_have_attribute("data-stale", "true")
    explorer.get_button("Stop").click()
    assert explorer.wait_for_phase("stopped").get_ranking() == before
    notebook.evaluate_python("unblocked.set()")
    explorer.get_button("Resume").click()
    assert list(explorer.wait_for_phase().get_ranking()) == ["odd", "x2"]
    expect(explorer.get_view("ranking")).to_have_attribute("data-stale", "false")


def test_slow_edit_needs_confirmation(notebook):
    explorer = notebook.open_explorer(
        "import time\n"
        "def slow(row):\n    time.sleep(0.002)\n    return row[0] + row[1]\n"
        "e = GSAExplorer(slow, ISHIGAMI, vectorized=False, methods=['sobol'], n=16); e"
    )
    explorer.root.get_by_role("slider", name="Sample size").fill("13")
    explorer.wait_for_phase("confirm")
    expect(explorer.root.locator(".gsa-notice")).to_contain_text("40,948 new model runs, about")
    assert notebook.evaluate_python("e.study.evaluations") == 80
    assert explorer.find_accessibility_violations() == []
    explorer.get_button("Run it").click()
    expect(explorer.root.locator(".gsa-status")).not_to_contain_text("80 model runs ·")
    expect(explorer.root.locator(".gsa-status")).to_contain_text(
        re.compile("(about|up to) .* left")
    )
    explorer.get_button("Undo").click()
    explorer.wait_for_phase()
    assert notebook.evaluate_python("e.results['sobol'].n") == 16


def test_model_error_shows_row_and_traceback(notebook):
    explorer = notebook.open_explorer(
        "def failing_model(x):\n"
        "    assert (x[:, 0] < 3).all(), '<b>too hot</b>'\n"
        "    return ishigami(x)\n"
        "e = GSAExplorer(failing_model, ISHIGAMI, methods=['sobol'], n=256); e",
        wait=False,
    ).wait_for_phase("failed")
    alert = explorer.root.get_by_role("alert")
    expect(alert).to_contain_text("AssertionError: <b>too hot</b>")
    expect(alert).to_contain_text("x1 = 3.")
    alert.get_by_text("Traceback", exact=True).click()
    expect(alert.locator("pre")).to_contain_text("assert (x[:, 0] < 3)")
    assert explorer.find_accessibility_violations() == []
    explorer.get_button("What drives failure?").click()
    expect(explorer.wait_for_phase().root.locator(".gsa-headline")).to_contain_text("failure: x1")
    explorer.get_button("Back to the output").click()
    explorer.get_button("Leave out failed runs").click()
    assert len(explorer.wait_for_phase().get_ranking()) == 3
    expect(alert).to_have_count(0)


def test_keyboard_edits_do_not_trigger_notebook_shortcuts(notebook, explorer):
    cells = notebook.page.locator(".jp-Cell").count()
    explorer.root.get_by_role("tree").focus()
    for key in ["Enter", "Shift+ArrowDown", "g", "d", "d", "a", "m"]:
        notebook.page.keyboard.press(key)
    expect(explorer.get_sidebar_row("bill")).to_have_attribute("aria-selected", "true")
    notebook.page.keyboard.press("F2")
    expect(explorer.root.get_by_label("Name", exact=True)).to_be_focused()
    notebook.page.keyboard.type("beak\n")
    expect(explorer.get_sidebar_row("beak")).to_be_visible()
    expect(explorer.root.get_by_role("tree")).to_be_focused()
    notebook.page.keyboard.press("s")
    expect(explorer.get_sidebar_row("beak")).to_have_count(0)
    notebook.page.keyboard.press("ControlOrMeta+z")
    expect(explorer.get_sidebar_row("beak")).to_be_visible()
    assert notebook.page.locator(".jp-CodeCell").count() == cells


def test_27205_inputs_can_be_searched_scrolled_and_grouped(notebook):
    explorer = notebook.open_explorer(
        "e = GSAExplorer(lambda x: x[:, 27_000], {f'snp{j}': (0, 1) for j in range(27_205)},"
        " groups=groups.blocks(200), methods=['morris'], n=2); e.groups = None; e",
        wait=False,
    )
    notebook.evaluate_python("e.wait()")
    assert next(iter(explorer.wait_for_phase().get_ranking())) == "snp27000"
    tree = explorer.root.get_by_role("tree")
    tree.press("End")
    expect(explorer.get_sidebar_row("snp27204")).to_be_in_viewport()
    assert tree.get_by_role("treeitem").count() < 100
    explorer.root.get_by_role("searchbox").fill("SNP2720*")
    expect(tree.get_by_role("treeitem")).to_have_count(6)
    tree.press("ControlOrMeta+a")
    explorer.get_button("Group").click()
    expect(explorer.get_sidebar_row("snp2720 + 5 more")).to_be_visible()


def test_rapid_random_edits_match_headless_study(notebook, explorer):
    rng = random.Random(0)
    notebook.evaluate_python("0", setup_code="e.methods = ['sobol', 'morris']")
    # Dispatch events directly, so that no edit waits for the previous one.
    edit = """async (root, [kind, a, b, size]) => {
        const frame = () => new Promise(requestAnimationFrame);
        const rows = [...root.querySelectorAll("[role=treeitem]")];
        const press = name => [...root.querySelectorAll("button")]
            .find(button => (button.ariaLabel ?? button.textContent) === name)?.click();
        if (kind === "size") {
            const slider = root.querySelector(".gsa-size [type=range]");
            slider.value = size;
            return slider.dispatchEvent(new Event("change"));
        }
        if (kind === "Group" || kind === "Split") {
            press("Clear");
            for (const index of [a, b]) {
                const click = new MouseEvent("click", {ctrlKey: true, bubbles: true});
                rows[index % rows.length].dispatchEvent(click);
            }
            await frame();
        }
        press(kind);
    }"""
    root = explorer.root.element_handle()
    for step in range(50):
        kind = rng.choice(["Group", "Group", "Group", "Split", "size", "Undo", "Redo", "python"])
        if kind == "python":
            notebook.evaluate_python(
                "0", setup_code=f"e.study.seed = {step}; e.n = {rng.choice([64, 300])}"
            )
        else:
            root.evaluate(edit, [kind, *rng.sample(range(12), 2), rng.randint(6, 11)])
    displayed = explorer.wait_for_phase().get_ranking()
    reference = notebook.evaluate_python(
        "reference.run('sobol', e.n).ST.to_series().to_dict()",
        setup_code="reference = Study(linear, problem, groups=e.groups, seed=e.study.seed)",
    )
    assert (
        displayed
        == reference
        == notebook.evaluate_python("e.results['sobol'].ST.to_series().to_dict()")
    )
    assert notebook.evaluate_python(
        "reference.run('morris', e.results['morris'].n).equals(e.study.latest_results['morris'])"
    )
    size = explorer.root.get_by_label("Sample size", exact=True)
    expect(size).to_have_value(str(notebook.evaluate_python("e.n")))
    rows = explorer.root.locator('[role=treeitem][aria-level="1"]')
    listed = rows.evaluate_all("rows => rows.map(row => row.ariaLabel)")
    assert listed == list(reference)
    assert int(explorer.root.get_attribute("data-epoch")) > 10
