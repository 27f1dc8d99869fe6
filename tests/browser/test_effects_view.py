"""The Effects view with correlated inputs, in JupyterLab."""

from playwright.sync_api import expect

HOUSES_CELL = """
import pandas as pd
rows = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 1000)
X = pd.DataFrame(rows, columns=["size", "beds"])
e = GSAExplorer(lambda x: 2 * x["size"] - x["beds"], X, methods=["shapley"], n=512); e
"""


def test_own_curve_leads_and_marginal_curve_is_flagged(notebook):
    explorer = notebook.open_explorer(HOUSES_CELL)
    ranking, effects = explorer.get_view("ranking"), explorer.get_view("effects")
    # Shapley effects hold no steps, so the view measures them, and the ranking shares them.
    explorer.get_button("Measure the curves").or_(effects.locator("[data-effect]")).first.wait_for()
    explorer.get_button("Measure the curves").evaluate_all("all => all.forEach(x => x.click())")
    expect(ranking.locator('[data-input="beds"] [data-direction]')).to_have_text("falls")
    explorer.select_inputs("beds")
    expect(effects.locator("[data-effect]")).to_have_text("As beds grows, y falls")
    expect(effects.locator("[data-disagreement]")).to_contain_text("own: falls. Marginal: rises")
    explorer.get_button("Marginal").click()
    expect(effects.locator("[data-effect]")).to_have_text("As beds grows, y rises (marginal)")
    expect(ranking.locator('[data-input="beds"] [data-direction]')).to_have_text("falls")
    assert explorer.find_accessibility_violations() == []
