"""A budget, the Uncertainty view and the leave-one-out plot, in JupyterLab."""

import pytest
from playwright.sync_api import expect

CELL = """
inputs = dict.fromkeys(["a", "b", "c"], (0, 1))
e = GSAExplorer(lambda x: x[:, 0] + x[:, 1], inputs, budget=30); e
"""


def test_emulator_answers_every_view_within_budget(notebook):
    explorer = notebook.open_explorer(CELL)
    used_runs = explorer.root.locator("[data-used-runs]")
    used_text = used_runs.inner_text()
    explorer.show_view("Uncertainty")
    view = explorer.get_view("uncertainty")
    view.get_by_role("spinbutton").fill("1.603")
    view.get_by_role("spinbutton").press("Enter")
    slider = view.get_by_role("slider")
    expect(slider).to_have_attribute("aria-valuenow", "1.603")
    chance = view.locator("[data-exceedance]")
    assert float(chance.get_attribute("data-exceedance")) == pytest.approx(0.397**2 / 2, abs=0.01)
    expect(view.locator("[data-input]")).to_have_count(2)
    box = slider.bounding_box()
    slider.drag_to(slider, target_position={"x": box["width"] * 0.01, "y": 50})
    expect(chance).to_contain_text("99.")
    assert explorer.find_accessibility_violations() == []

    explorer.show_view("Trust")
    expect(explorer.root.locator("[data-intervals]")).to_have_count(1)
    expect(used_runs).to_have_text(used_text)

    explorer.root.get_by_label("Sample size", exact=True).fill("40")
    explorer.root.get_by_label("Sample size", exact=True).press("Enter")
    explorer.wait_for_phase("limit")
    expect(used_runs).to_have_text(used_text)
    explorer.root.get_by_role("button", name="Raise it to").click()
    explorer.wait_for_phase()
    assert notebook.evaluate_python("e.study.evaluations") == 40
    assert (
        40 < int(used_runs.get_attribute("data-used-runs")) <= notebook.evaluate_python("e.budget")
    )
