"""The explorer's latency, in a real JupyterLab and Chromium.

Each timing ends with the browser's paint. Run `python benchmarks/explorer.py [case ...]`.
"""

import json
import sys
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from browser.jupyter_driver import ExplorerDriver, launch_chromium, start_jupyter  # noqa: E402

REPEATS = 3
BAR_SELECTOR = '.gsa-view[data-view="ranking"][data-stale="false"] [data-value]'

# The kernel and the browser are on one machine, and both read its clock in milliseconds.
TIMING_SCRIPT = """() => {
    window.clock = (at = performance.now()) => performance.timeOrigin + at;
    const painted = () => new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    window.whenShown = async selector => {
        let changed;
        const observer = new MutationObserver(() => changed());
        observer.observe(document.body, {subtree: true, childList: true, attributes: true});
        while (!document.querySelector(selector)) await new Promise(done => { changed = done });
        observer.disconnect();
        await painted();
        return clock();
    };
    window.latencies = [];
    for (const type of ["pointermove", "pointerup"])
        addEventListener(type, async event => {
            window.lastPointer = clock(event.timeStamp);
            await painted();
            latencies.push(performance.now() - event.timeStamp);
        }, true);
}"""

CANCER = """
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import HistGradientBoostingClassifier
cancer, malignant = load_breast_cancer(return_X_y=True, as_frame=True)
boosted = HistGradientBoostingClassifier(random_state=0).fit(cancer, malignant)
"""

FAST_MODEL = """
import time, numpy as np
end_times = []
def fast(x, record=end_times.append):
    y = np.sin(x[..., None] * np.arange(1, 30)).sum(axis=(1, 2)) ** 3
    record(time.time() * 1000)
    return y
"""

WIDE = """
import time, numpy as np
from gsa_widgets import Study
rng = np.random.default_rng(0)
causal, effects = rng.choice(27_205, 2000, replace=False), rng.exponential(size=2000) ** 3
snps = {f"snp{j}": (0, 1) for j in range(27_205)}
wide = Study(lambda x: x[:, causal] ** 3 @ effects, snps)
wide.run("morris", n=2)
"""

SCROLL_SCRIPT = """async list => {
    const frames = [];
    for (let step = 0, before = await new Promise(requestAnimationFrame); step < 120; step++) {
        list.scrollTop += 500;
        const now = await new Promise(requestAnimationFrame);
        frames.push(now - before);
        before = now;
    }
    return frames;
}"""


def watch_selector(notebook, selector):
    """Start watching for an element. Return a function that gives the time of its first paint."""
    notebook.page.evaluate("selector => { window.shown = whenShown(selector) }", selector)
    return lambda: notebook.page.evaluate("shown")


def time_first_paint(notebook, code):
    """Return the time from running the cell to the first bar, and the explorer."""
    notebook.clear_cells()
    get_paint_time = watch_selector(notebook, BAR_SELECTOR)
    started = notebook.page.evaluate("clock()")
    cell = notebook.start_cell(code)
    return get_paint_time() - started, ExplorerDriver(cell.locator(".gsa"))


def time_click(notebook, button, selector):
    get_paint_time = watch_selector(notebook, selector)
    button.click()
    return get_paint_time() - notebook.page.evaluate("lastPointer")


def measure_penguins(notebook):
    cells = json.loads((ROOT / "notebooks/quickstart.ipynb").read_text())["cells"]
    fit, explore = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"][:2]
    notebook.run_cell(fit)
    cold, explorer = time_first_paint(notebook, explore)
    yield "Penguins: first picture in a new kernel, with the imports that it sets off", cold, None
    explorer.wait_for_phase()
    first_paint_times = []
    for _ in range(REPEATS):
        milliseconds, explorer = time_first_paint(notebook, explore)
        first_paint_times.append(milliseconds)
    yield "Penguins: first picture, imports aside", median(first_paint_times), 1000
    regroup_times = []
    for pair in [("bill_length_mm", "bill_depth_mm"), ("sex", "year"), ("island", "body_mass_g")]:
        explorer.wait_for_phase().select_inputs(*pair)
        name = "bill" if "bill" in pair[0] else " + ".join(pair)
        regroup_times.append(
            time_click(
                notebook, explorer.get_button("Group"), f'{BAR_SELECTOR}[data-input="{name}"]'
            )
        )
    yield "Penguins: regroup redrawn", median(regroup_times), 300


def measure_breast_cancer(notebook):
    notebook.clear_cells()
    notebook.run_cell(CANCER)
    times = [time_first_paint(notebook, "GSAExplorer(boosted, cancer)")[0] for _ in range(REPEATS)]
    yield "Breast cancer, boosted trees: first picture", median(times), 2000


def measure_stop(notebook):
    times = []
    for _ in range(REPEATS):
        code = "GSAExplorer(fast, dict.fromkeys('abcdefgh', (0, 1)), methods=['sobol'], n=2**20)"
        notebook.evaluate_python("0", setup_code=FAST_MODEL)
        _, explorer = time_first_paint(notebook, code)
        on_screen = time_click(notebook, explorer.get_button("Stop"), '.gsa[data-phase="stopped"]')
        last_call = notebook.evaluate_python("time.sleep(0.5) or end_times[-1]")
        times.append(max(on_screen, last_call - notebook.page.evaluate("lastPointer")))
    yield "Stop: shown, and the model's last call over", median(times), 200


def measure_pointer_latency(notebook, perform_gesture):
    """Return the 95th percentile of the time from a pointer event to the next paint."""
    notebook.page.evaluate("latencies.length = 0")
    perform_gesture(notebook.page.mouse)
    return compute_percentile_95(notebook.page.evaluate("whenShown('body').then(() => latencies)"))


def compute_percentile_95(values):
    return sorted(values)[int(0.95 * len(values))]


def measure_wide(notebook):
    notebook.clear_cells()
    notebook.run_cell(WIDE)
    times = []
    for _ in range(REPEATS):
        notebook.clear_cells()
        get_paint_time = watch_selector(notebook, BAR_SELECTOR)
        cell = notebook.start_cell("ready = time.time() * 1000; GSAExplorer(wide)")
        times.append(get_paint_time() - notebook.evaluate_python("ready"))
    yield "27,205 inputs: first paint, from a finished result", median(times), 500

    explorer = ExplorerDriver(cell.locator(".gsa")).wait_for_phase()
    explorer.show_view("Screening")
    plane = explorer.get_view("screening")
    plane.scroll_into_view_if_needed()
    box = plane.locator("svg").last.bounding_box()

    def get_point(x, y):
        return box["x"] + x * box["width"], box["y"] + y * box["height"]

    def hover_points(mouse):
        mouse.move(*get_point(0.08, 0.86))
        mouse.move(*get_point(0.4, 0.7), steps=60)

    def drag_brush(mouse):
        mouse.move(*get_point(0.95, 0.08))
        mouse.down()
        mouse.move(*get_point(0.01, 0.99), steps=40)
        mouse.up()

    yield (
        "27,205 inputs: linked hover, 95th percentile",
        measure_pointer_latency(notebook, hover_points),
        50,
    )
    milliseconds = measure_pointer_latency(notebook, drag_brush)
    release = notebook.page.evaluate("latencies.at(-1)")
    selected = notebook.evaluate_python("len(Out[max(Out)].selection)")
    yield "27,205 inputs: dragging a brush, 95th percentile", milliseconds, 50
    yield f"27,205 inputs: releasing it on {selected:,} inputs", release, 50
    frames = explorer.root.get_by_role("tree").evaluate(SCROLL_SCRIPT)
    yield (
        "27,205 inputs: a frame of scrolling the list, 95th percentile",
        compute_percentile_95(frames),
        34,
    )


CASES = {
    "penguins": measure_penguins,
    "breast_cancer": measure_breast_cancer,
    "stop": measure_stop,
    "wide": measure_wide,
}


def main():
    print("| measure | result | target |\n|---|--:|--:|")
    with launch_chromium() as browser, start_jupyter(browser) as server:
        notebook = server.open_notebook()
        notebook.page.evaluate(TIMING_SCRIPT)
        notebook.evaluate_python("0", setup_code="from gsa_widgets import GSAExplorer")
        for name in sys.argv[1:] or CASES:
            for measure, milliseconds, target in CASES[name](notebook):
                print(
                    f"| {measure} | {milliseconds:,.0f} ms | {f'{target:,} ms' if target else ''} |"
                )
    size = sum(file.stat().st_size for file in (ROOT / "src/gsa_widgets/ui/static").iterdir())
    print(f"| Bundle, script and styles | {size / 1000:.0f} kB | 300 kB |")


if __name__ == "__main__":
    main()
