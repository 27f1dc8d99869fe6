"""Each view in JupyterLab: it shows the kernel's numbers, is linked, and is accessible."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import expect

CORRELATED_SETUP = """
import pandas as pd
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(200, 3)), columns=["used", "proxy", "other"])
X["proxy"] = X["used"] + 0.2 * X["proxy"]
def model(x):
    return 2 * x["used"] - x["other"]
"""
WIDE_CELL = """
snps = {f"s{j}": (0, 1) for j in range(400)}
models = [lambda x, k=k: (2 + k) * x[:, 300] + x[:, 40] ** 2 + x[:, 200:230].sum(1) / 20
          for k in range(3)]
e = GSAExplorer(models, snps, methods=["morris"], n=4, marks={"gene": 300}); e
"""


def open_ishigami_explorer(notebook, arguments="methods=['sobol'], n=256"):
    return notebook.open_explorer(f"e = GSAExplorer(ishigami, ISHIGAMI, {arguments}); e")


def locate_input(view, name):
    return view.locator(f'[data-input="{name}"]')


def drag_pointer(chart, start, end):
    """Drag between two points, each given as fractions of the chart's width and height."""
    chart.scroll_into_view_if_needed()
    box, mouse = chart.bounding_box(), chart.page.mouse
    for (x, y), press_or_release in ((start, mouse.down), (end, mouse.up)):
        mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=3)
        press_or_release()


def confirm_runs(explorer, button, result):
    """Click ``button`` if it appears. Runs that take under a second need no confirmation."""
    explorer.get_button(button).or_(result).first.wait_for()
    explorer.get_button(button).evaluate_all("buttons => buttons.forEach(button => button.click())")


def test_ranking_and_effects_are_linked_and_make_no_runs(notebook):
    explorer = open_ishigami_explorer(notebook, "methods=['sobol', 'pawn'], n=256")
    runs = notebook.evaluate_python("e.study.evaluations")
    ranking, effects = explorer.get_view("ranking"), explorer.get_view("effects")
    expect(locate_input(ranking, "x3").locator("[data-direction]")).to_have_text("flat on average")
    expect(locate_input(ranking, "x1")).to_contain_text("matters")
    expect(effects.locator("[data-effect]")).to_have_attribute("data-effect", "x1")
    locate_input(ranking, "x2").focus()
    notebook.page.keyboard.press("Enter")
    expect(effects.locator("[data-effect]")).to_have_text("As x2 grows, y goes up and down")
    expect(effects.locator("[data-slice]")).to_have_count(6)
    locate_input(ranking, "x3").hover()
    expect(explorer.get_sidebar_row("x3")).to_have_attribute("data-hover", "true")
    assert explorer.find_accessibility_violations() == []

    ranking.get_by_label("Index").select_option("S1")
    expect(ranking.locator("[data-value]").first).to_have_attribute("data-input", "x2")
    assert explorer.get_ranking() == pytest.approx(
        notebook.evaluate_python("dict(e.results['sobol'].S1.to_series())")
    )
    ranking.get_by_label("Rank by").select_option("pawn")
    expect(locate_input(ranking, "x2").locator(".gsa-noise-floor")).to_have_count(1)
    expect(ranking).to_contain_text("least to most")
    assert notebook.evaluate_python("e.study.evaluations") == runs

    # A dot is a zero-length stroke, which is visible only with a round cap.
    explorer.show_view("Effects")
    expect(effects.locator(".gsa-dots")).to_have_count(1)
    saved = ElementTree.fromstring(explorer.download_export("Chart as SVG"))
    assert saved.find(".//*[@class='gsa-dots']").get("stroke-linecap") == "round"
    assert "ishigami: y" in saved.itertext()


def test_slow_model_runs_only_after_confirmation(notebook):
    explorer = notebook.open_explorer(
        "import time\npause = 0.005\n"
        "def slow(x):\n    time.sleep(pause * len(x) * (len(x) < 40))\n    return ishigami(x)\n"
        "e = GSAExplorer(slow, ISHIGAMI, methods=['morris'], n=4); e"
    )
    effects = explorer.get_view("effects")
    expect(effects).to_contain_text(re.compile(r"\d{3} new model runs"))
    assert notebook.evaluate_python("e.study.evaluations") == 16
    explorer.get_button("Measure the curves").click()
    expect(effects.locator("[data-effect]")).to_be_visible()
    expect(explorer.root.locator(".gsa-status")).to_contain_text(re.compile(r"\d{3} model runs"))


def test_interactions_view_offers_and_draws_second_order(notebook):
    explorer = open_ishigami_explorer(notebook)
    explorer.show_view("Interactions")
    view = explorer.get_view("interactions")
    expect(view).to_contain_text("new model runs")
    explorer.get_button("Measure the pairs").click()
    expect(view).to_contain_text(re.compile(r"Strongest: x1 with x3, 2\d%"))
    explorer.wait_for_phase()
    expect(view.locator("[data-surface]")).to_have_attribute("data-surface", "x1, x3")
    view.locator('[data-pair="x2, x3"]').click()
    expect(view.locator("[data-surface]")).to_have_attribute("data-surface", "x2, x3")
    assert notebook.evaluate_python("e.selection") == ["x2", "x3"]
    assert explorer.find_accessibility_violations() == []
    explorer.get_button("Network").click()
    expect(view.locator('.gsa-edge[data-pair="x1, x3"]')).to_have_count(1)
    assert explorer.find_accessibility_violations() == []


def test_compare_convergence_and_table(notebook):
    explorer = open_ishigami_explorer(notebook, "n={'sobol': 512, 'pearson': 512}")
    runs = notebook.evaluate_python("e.study.evaluations")
    explorer.show_view("Compare")
    # Pearson's r misses x2, whose effect is an even function.
    expect(
        locate_input(explorer.get_view("compare"), "x1").locator('[data-rank="1"]')
    ).to_have_count(2)
    expect(locate_input(explorer.get_view("compare"), "x2").locator("[data-rank]")).to_have_count(2)
    assert explorer.find_accessibility_violations() == []

    explorer.show_view("Convergence")
    expect(locate_input(explorer.get_view("convergence"), "x1")).to_have_attribute(
        "data-points", "6"
    )
    expect(explorer.get_view("convergence")).to_contain_text("2,560")
    assert explorer.find_accessibility_violations() == []

    explorer.show_view("Table")
    table = explorer.get_view("table")
    expect(table.get_by_role("rowheader")).to_have_text(["x1", "x2", "x3"])
    table.get_by_role("button", name="alone (S1)").click()
    expect(table.get_by_role("rowheader")).to_have_text(["x2", "x1", "x3"])
    displayed = float(locate_input(table, "x2").locator("td").first.inner_text().split()[0])
    assert displayed == pytest.approx(
        notebook.evaluate_python("float(e.results['sobol'].ST[1])"), abs=1e-3
    )
    assert explorer.find_accessibility_violations() == []
    assert notebook.evaluate_python("e.study.evaluations") == runs


def test_dependent_inputs_show_roles_samplings_and_explanations(notebook):
    notebook.evaluate_python("0", setup_code=CORRELATED_SETUP)
    explorer = notebook.open_explorer(
        "e = GSAExplorer(model, X, n={'shapley': 256, 'sobol': 256, 'shap': 200}); e"
    )
    expect(locate_input(explorer.get_view("ranking"), "proxy")).to_contain_text("proxy only")
    expect(explorer.get_view("ranking")).to_contain_text("the model itself relies on it")

    explorer.show_view("Compare")
    expect(
        locate_input(explorer.get_view("compare"), "proxy").locator("[data-disagreement=verdict]")
    ).to_be_visible()
    explorer.get_button("Independent or data-like rows").click()
    proxy = locate_input(explorer.get_view("compare"), "proxy")
    confirm_runs(explorer, "Run it", proxy)
    expect(proxy).to_contain_text(re.compile(r"proxy0% → [34]\d%"))
    assert explorer.find_accessibility_violations() == []

    explorer.show_view("Effects")
    explorer.get_button("Row by row (SHAP)").click()
    explorer.get_view("effects").locator('[data-swarm="used"]').click()
    explanation = explorer.root.locator("[data-row]")
    confirm_runs(explorer, re.compile("^Sharpen"), explorer.root.locator("[data-refined=true]"))
    expect(explanation).to_have_attribute("data-refined", "true")
    value, mean = notebook.evaluate_python(
        f"[X.used[{explanation.get_attribute('data-row')}], X.used.mean()]"
    )
    expect(locate_input(explanation, "used")).to_contain_text(f"used = {value:.6g}")
    contribution = locate_input(explanation, "used").locator("text").last.text_content()
    assert float(contribution.replace("\N{MINUS SIGN}", "-")) == pytest.approx(
        2 * (value - mean), abs=0.02
    )
    assert explorer.find_accessibility_violations() == []


def test_trust_shows_each_check_and_row_scatter(notebook):
    notebook.evaluate_python("0", setup_code=CORRELATED_SETUP)
    explorer = notebook.open_explorer(
        "e = GSAExplorer(model, X, sampling='independent', n={'sobol': 128, 'morris': 32}); e"
    )
    explorer.show_view("Trust")
    checks = explorer.root.locator("[data-check]")
    confirm_runs(explorer, "Run the checks", checks)
    expect(checks).to_have_count(6)
    realism = explorer.root.locator("[data-check=realism]")
    expect(realism.locator("[data-level]")).to_have_attribute(
        "data-level", re.compile("bad|doubtful")
    )
    realism.get_by_label("Input across").select_option("proxy")
    realism.get_by_label("Input up").select_option("other")
    expect(realism.locator("[data-rows]")).to_have_attribute("data-rows", "proxy, other")
    expect(locate_input(explorer.root.locator("[data-check=stability]"), "used")).to_be_visible()
    assert explorer.find_accessibility_violations() == []


@pytest.mark.parametrize("count", [3, 20])
def test_outputs_view_selects_displayed_output(notebook, count):
    explorer = notebook.open_explorer(
        f"t = np.linspace(0, 1, {count})\n"
        "e = GSAExplorer(lambda x: x[:, :1] * (1 - t) + x[:, 1:] * t, dict(early=(0, 1), "
        "late=(0, 1)), methods=['sobol'], n=128); e"
    )
    runs = notebook.evaluate_python("e.study.evaluations")
    explorer.show_view("Outputs")
    view = explorer.get_view("outputs")
    if count == 3:
        bars = locate_input(view, "late").locator("[data-output-value]")
        expect(bars).to_have_count(3)
        values = bars.evaluate_all("bars => bars.map(bar => +bar.dataset.outputValue)")
        assert np.allclose(values, [0, 0.5, 1], atol=0.03)
        view.get_by_role("button", name="output 2").click()
    else:
        area = view.locator(".gsa-brush-area")
        box = area.bounding_box()
        area.click(position={"x": box["width"] - 3, "y": box["height"] / 2})
    expect(explorer.get_view("effects")).to_contain_text(f"As late grows, output {count - 1} rises")
    assert explorer.find_accessibility_violations() == []
    view.get_by_label("Quantity of interest").select_option("0")
    expect(explorer.get_view("effects")).to_contain_text("As early grows")
    assert notebook.evaluate_python("[e.study.output, e.study.evaluations]") == ["0", runs]


def test_position_and_screening_share_brush(notebook):
    explorer = notebook.open_explorer(WIDE_CELL)
    explorer.show_view("Position")
    view = explorer.get_view("position")
    expect(view.locator("[data-peak]").first).to_have_attribute("data-peak", "s300")
    expect(view).to_contain_text("median of 3 replicates")
    view.get_by_label("Marks: names or positions").fill("s40")
    expect(view.locator("[data-mark]")).to_have_count(2)
    drag_pointer(view.locator(".gsa-brush-area"), (0.701, 0.5), (0.799, 0.5))
    assert notebook.evaluate_python("e.selection") == [f"s{j}" for j in range(280, 320)]
    explorer.get_button("Zoom to the selection").click()
    expect(view.locator("[data-window]")).to_have_attribute("data-window", "276 324")
    expect(view.locator("[data-mark]")).to_have_attribute("data-mark", "gene")
    view.locator(".gsa-brush-area").hover()
    notebook.page.keyboard.down("Control")
    notebook.page.mouse.wheel(0, -100)
    notebook.page.keyboard.up("Control")
    expect(view.locator("[data-window]")).to_have_attribute("data-window", re.compile("28[12] 31"))
    assert explorer.find_accessibility_violations() == []

    explorer.show_view("Screening")
    drag_pointer(
        explorer.get_view("screening").locator(".gsa-brush-area"), (0.99, 0.05), (0.1, 0.999)
    )
    assert notebook.evaluate_python("e.selection") == ["s40", "s300"]
    assert explorer.find_accessibility_violations() == []


@pytest.mark.parametrize(
    "arguments",
    [
        "lambda x: x[:, 0], {'<img src=x onerror=alert(1)>' + 'long' * 40: (0, 1)}",
        "lambda x: np.c_[x[:, 0] * x[:, 2], 0 * x[:, 0]], {'a': (0, 1), 'b': (0, 1), '</b>': "
        "(0, 1), 'fixed': (1, 1)}, groups={'g': ['a', 'b']}, "
        "options={'sobol': {'second_order': True}}",
    ],
    ids=["one input", "a group and a constant output"],
)
def test_every_view_renders_in_narrow_dark_window(notebook, arguments):
    notebook.set_theme("dark")
    notebook.page.set_viewport_size({"width": 700, "height": 1100})
    explorer = notebook.open_explorer(
        f"GSAExplorer({arguments}, n=dict(sobol=64, morris=8, shap=16))"
    )
    picker = explorer.root.get_by_label("Output on show")
    for output in range(1 + picker.count()):
        if output:
            picker.select_option(index=output + 1)
        for tab in explorer.root.get_by_role("tab").all():
            tab.click()
            expect(explorer.root.get_by_text("Working it out")).to_have_count(0)
            html = explorer.root.locator(".gsa-panes").inner_html()
            assert not re.search(
                r'NaN(?!")|undefined|Error|could not be drawn|<img', html.replace('="<img', "")
            )
            assert explorer.root.evaluate("root => root.scrollWidth <= root.clientWidth")
    assert explorer.find_accessibility_violations() == []


def test_bqplot_figure_shares_selection(notebook):
    explorer = open_ishigami_explorer(notebook)
    figure = notebook.run_cell("e.figure('sobol')")
    error_bars, bars = figure.locator(".curve path.line"), figure.locator(".bar")
    expect(error_bars).to_have_count(3)
    expect(error_bars.first).to_have_css("stroke", re.compile(r"^rgba?\(0, 0, 0"))
    expect(bars).to_have_count(3)
    bars.nth(1).click(position={"x": 20, "y": 5})
    expect(explorer.get_sidebar_row("x2")).to_have_attribute("aria-selected", "true")
    explorer.get_sidebar_row("x3").click()
    expect(bars.nth(1)).to_have_css("opacity", "0.3")
    expect(bars.nth(2)).to_have_css("opacity", "1")
