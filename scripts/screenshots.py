"""Regenerate the screenshots in docs/images/ in a real JupyterLab.

python scripts/screenshots.py            # all of them
python scripts/screenshots.py penguins   # one scene
"""

import sys
from pathlib import Path

import nbformat
from playwright.sync_api import expect

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from browser.jupyter_driver import launch_chromium, start_jupyter  # noqa: E402

IMAGE_DIRECTORY = ROOT / "docs" / "images"
#: Use the same font on every machine, and keep the tabs' border out of a pane's screenshot.
STYLE = """
.gsa { --jp-ui-font-family: Arial, "Liberation Sans", sans-serif }
.gsa-tabs { margin-bottom: 2px }
"""

OSCILLATOR = """
t = np.linspace(0, 10, 101)[1:].round(1)

def oscillator(x):
    amplitude, damping, frequency, drift = x.T[:, :, None]
    height = amplitude * np.exp(-damping * t) * np.cos(frequency * t) + drift * t / 10
    return pd.DataFrame(height, columns=[f"{time:g} s" for time in t])

ranges = {"amplitude": (1, 2), "damping": (0.1, 0.4), "frequency": (0.9, 1.1), "drift": (0, 0.6)}
GSAExplorer(oscillator, ranges, methods=["sobol"], n=512)
"""

REACTOR = """
def reactor(x):
    heat, pressure, flow, catalyst, stirring, purity = x.T
    pairs = 2.2 * np.sin(2 * heat) * pressure + 1.6 * flow * catalyst + heat * stirring
    return pd.DataFrame({"yield": pairs + heat - 1.5 * flow**2 + 0.5 * catalyst + 0.1 * purity})

names = ["heat", "pressure", "flow", "catalyst", "stirring", "purity"]
GSAExplorer(
    reactor,
    dict.fromkeys(names, (-1, 1)),
    methods=["sobol", "morris", "delta", "pawn", "pearson"],
    options={"sobol": {"second_order": True}},
)
"""

GENOME = """
sites, causal = np.arange(3000), [210, 760, 1290, 1370, 2240, 2780]

def fitted(seed):
    rng = np.random.default_rng(seed)
    near = [np.exp(-np.abs(sites - j) / 18) * rng.uniform(0.6, 1) * (1 + j % 7) for j in causal]
    weights = np.sum(near, axis=0) * rng.uniform(0.4, 1, 3000) + rng.normal(0, 0.15, 3000)
    bends = weights * (0.15 + 0.5 * np.cos(sites) ** 2)
    return lambda x: x @ (weights - bends) + x**2 @ bends

snps = {f"snp{j}": (-1, 1) for j in sites}
GSAExplorer([fitted(seed) for seed in range(6)], snps, methods=["morris"], n=8, marks=causal)
"""


def read_code_cells(name):
    cells = nbformat.read(ROOT / "notebooks" / name, 4).cells
    return [cell.source for cell in cells if cell.cell_type == "code"]


def save_screenshot(explorer, name, selector, include_sidebar=False):
    """Save the upper pane, or the whole explorer, once ``selector`` is on the page."""
    expect(explorer.root.locator(selector).first).to_be_attached()
    explorer.wait_for_phase()
    expect(explorer.root.locator(".gsa-placeholder, [data-stale=true]")).to_have_count(0)
    explorer.root.page.mouse.move(0, 0)
    explorer.root.page.evaluate("document.activeElement.blur()")
    target = explorer.root if include_sidebar else explorer.root.locator(".gsa-pane").first
    target.screenshot(path=IMAGE_DIRECTORY / f"{name}.png")


def capture_penguins(notebook):
    notebook.evaluate_python("0", setup_code=read_code_cells("quickstart.ipynb")[0])
    explorer = notebook.open_explorer("GSAExplorer(pipeline, penguins, title='penguins')")
    save_screenshot(explorer, "explorer", "[data-direction]", include_sidebar=True)
    explorer.show_view("Effects")
    explorer.get_button("Side by side").click()
    save_screenshot(explorer, "effects", '[data-view="effects"] [data-input]')
    explorer.get_button("Row by row (SHAP)").click()
    explorer.get_button("Explain the highest row").click()
    save_screenshot(explorer, "shap", "[data-refined=true]")
    explorer.show_view("Compare")
    explorer.get_button("Independent or data-like rows").click()
    confirm_runs(explorer, "Run it", '[data-view="compare"] [data-input]')
    save_screenshot(explorer, "sampling", '[data-view="compare"] [data-input]')
    explorer.show_view("Trust")
    confirm_runs(explorer, "Run the checks", "[data-check]")
    save_screenshot(explorer, "trust", "[data-check] [data-rows]")


def confirm_runs(explorer, button, selector):
    """Click ``button`` if it appears. Runs that take under a second need no confirmation."""
    explorer.get_button(button).or_(explorer.root.locator(selector)).first.wait_for()
    if explorer.get_button(button).count():
        explorer.get_button(button).click()


def capture_reactor(notebook):
    explorer = notebook.open_explorer(REACTOR)
    save_screenshot(explorer, "ranking", "[data-direction]")
    explorer.show_view("Interactions")
    save_screenshot(explorer, "interactions", "[data-surface]")
    explorer.show_view("Compare")
    save_screenshot(explorer, "compare", "[data-rank]")
    explorer.show_view("Uncertainty")
    save_screenshot(explorer, "uncertainty", '[data-view="uncertainty"] [data-input]')
    explorer.show_view("Convergence")
    save_screenshot(explorer, "convergence", "[data-points]")
    explorer.show_view("Table")
    explorer.root.get_by_label("Methods in the table").select_option("sobol")
    save_screenshot(explorer, "table", "table")
    notebook.set_theme("dark")
    explorer.show_view("Interactions")
    explorer.get_button("Network").click()
    save_screenshot(explorer, "dark", "[data-surface]", include_sidebar=True)
    notebook.set_theme("light")


def capture_oscillator(notebook):
    explorer = notebook.open_explorer(OSCILLATOR)
    explorer.show_view("Outputs")
    explorer.root.get_by_label("Output on show").select_option("3 s")
    save_screenshot(explorer, "outputs", "[data-points]")


def capture_genome(notebook):
    explorer = notebook.open_explorer(GENOME)
    explorer.show_view("Position")
    save_screenshot(explorer, "position", "[data-peak]")
    explorer.show_view("Screening")
    save_screenshot(explorer, "screening", '[data-view="screening"] [data-input]')


SCENES = {
    "penguins": capture_penguins,
    "reactor": capture_reactor,
    "oscillator": capture_oscillator,
    "genome": capture_genome,
}


def main():
    with launch_chromium() as browser, start_jupyter(browser) as server:
        notebook = server.open_notebook(viewport_size=(1240, 1500), device_scale_factor=1.75)
        notebook.page.add_style_tag(content=STYLE)
        imports = "import numpy as np, pandas as pd; from gsa_widgets import GSAExplorer"
        notebook.evaluate_python("0", setup_code=imports)
        for name in sys.argv[1:] or SCENES:
            notebook.clear_cells()
            SCENES[name](notebook)
        if notebook.console_errors:
            sys.exit("\n".join(notebook.console_errors))


if __name__ == "__main__":
    main()
