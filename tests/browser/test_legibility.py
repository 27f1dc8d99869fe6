"""Charts of awkward data in JupyterLab: long names, narrow ranges, dates, thousands of inputs."""

import re

import numpy as np
import pytest
from browser.test_views import confirm_runs, drag_pointer, locate_input
from playwright.sync_api import expect

LONG_NAMES = [
    f"volumetric_soil_moisture_at_{side}_field_boundary_daily_mean" for side in ("north", "south")
]
TABLE_CELL = f"""
import pandas as pd
rng = np.random.default_rng(0)
north, south = {LONG_NAMES}
table = pd.DataFrame({{
    north: rng.random(200), south: rng.random(200), "year": rng.integers(1995, 2025, 200),
    "sown": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1400, 200), "D"),
    "soil": rng.choice(["clay", "loam", "peat"], 200),
}}, index=[f"plot {{i}}" for i in rng.permutation(200)])
table["proxy"] = table[north] + rng.normal(0, 0.05, 200)
def pressure(x):
    return (1013 + x[north] + x[south] * (x[north] + 0.3) + (x.year - 2010) / 100
            + 0.3 * (x.soil == "peat") + (x.sown - pd.Timestamp("2022")).dt.days / 5000)
e = GSAExplorer(pressure, table, sampling="independent", n=dict(sobol=256, morris=16, shap=100),
                options=dict(sobol=dict(second_order=True))); e
"""


def get_tick_positions(view):
    """Return the horizontal centre of each label on a chart's axes, by its text."""
    return dict(
        view.locator(".gsa-axis text").evaluate_all(
            "texts => texts.map(t => [t.textContent, t.getBoundingClientRect()])"
            ".map(([text, box]) => [text, box.x + box.width / 2])"
        )
    )


def check_names_differ(explorer):
    for title in ("Table", "Compare", "Screening", "Convergence", "Interactions", "Ranking"):
        explorer.show_view(title)
        view = explorer.get_view(title.lower())
        for side in ("north", "south"):
            expect(view.locator("text, th").filter(has_text=side).first).to_be_visible()
    for name, side in zip(LONG_NAMES, ("north", "south"), strict=True):
        expect(explorer.get_sidebar_row(name)).to_have_text(re.compile(f"^v.*….*{side}.*….*n$"))


def check_digits_and_dates(explorer):
    effects, tooltip = explorer.get_view("effects"), explorer.root.get_by_role("tooltip")
    explorer.select_inputs("year")
    expect(effects.locator("[data-effect]")).to_have_attribute("data-effect", "year")
    effects.locator("svg").hover(position={"x": 200, "y": 100})
    expect(tooltip).to_contain_text(re.compile(r"year: about 20\d\d"))
    expect(tooltip).to_contain_text(re.compile(r"1,01\d\.\d+ to 1,01\d\.\d+"))
    explorer.select_inputs("sown")
    expect(effects.locator("[data-effect]")).to_have_attribute("data-effect", "sown")
    ticks = get_tick_positions(effects)
    assert ticks["2022"] - ticks["2021"] == pytest.approx(ticks["2023"] - ticks["2022"], abs=1)


def check_row_labels_and_level_colors(notebook, explorer):
    explorer.show_view("Effects")
    explorer.get_button("Row by row (SHAP)").click()
    legend = explorer.root.locator("[data-levels=soil]")
    expect(legend.locator("text")).to_have_text(["clay", "loam", "peat"])
    peat_color = legend.locator("rect").last.get_attribute("fill")
    has_color = """(canvas, hex) => new Uint32Array(
        canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer
    ).some(pixel => [0, 1, 2].every(k => Math.abs(
        (pixel >> 8 * k & 255) - parseInt(hex.slice(1 + 2 * k, 3 + 2 * k), 16)) < 3))"""
    assert explorer.get_view("effects").locator("canvas").evaluate(has_color, peat_color)
    explorer.get_button("Explain the highest row").click()
    label = notebook.evaluate_python("pressure(table.iloc[e.results['shap'].row.values]).idxmax()")
    expect(explorer.root.locator("[data-row] strong")).to_contain_text(f"Row {label}: ")


def check_pair_indices(notebook, explorer):
    explorer.show_view("Table")
    pairs = explorer.get_view("table").locator("[data-pair]")
    expect(pairs).to_have_count(10)
    displayed = float(pairs.first.locator("td").nth(1).inner_text().replace("\N{MINUS SIGN}", "-"))
    expected = notebook.evaluate_python("float(e.results['sobol'].S2.max())")
    assert displayed == pytest.approx(expected, abs=5e-4)
    assert displayed > 0.01
    expect(pairs.first).to_have_attribute("data-pair", ", ".join(LONG_NAMES))


def check_sampling_comparison(explorer):
    explorer.show_view("Compare")
    view = explorer.get_view("compare")
    expect(view).to_contain_text("none can reveal a proxy")
    explorer.get_button("Independent or data-like rows").click()
    confirm_runs(explorer, "Run it", locate_input(view, "proxy"))
    expect(locate_input(view, "proxy")).to_contain_text(re.compile(r"proxy0% → [234]\d%"))


def test_table_with_long_names_narrow_output_dates_and_labeled_rows(notebook):
    explorer = notebook.open_explorer(TABLE_CELL)
    check_names_differ(explorer)
    check_digits_and_dates(explorer)
    check_row_labels_and_level_colors(notebook, explorer)
    check_pair_indices(notebook, explorer)
    check_sampling_comparison(explorer)
    with_rows = explorer.download_export("Report with the data's rows")
    assert b"Row plot " in with_rows
    assert b"plot 1" not in explorer.download_export("Report as HTML")


def test_series_and_log_uniform_input_have_real_axes(notebook):
    explorer = notebook.open_explorer(
        "import pandas as pd; from scipy import stats\n"
        "t = [0.1, 0.2, 0.1 + 0.2, 1, 2, 4, 8, 24, 96]\n"
        "decay = lambda x: pd.DataFrame(x[:, :1] * np.exp(-x[:, 1:] * t), columns=t)\n"
        "GSAExplorer(decay, dict(dose=(1, 2), rate=stats.loguniform(1e-4, 1)), n=dict(sobol=256))"
    )
    explorer.show_view("Outputs")
    view = explorer.get_view("outputs")
    path = locate_input(view, "rate").locator(".gsa-dots").get_attribute("d")
    x = np.array(re.findall(r"M([\d.]+),", path), float)
    assert (x[-2] - x[0]) / (x[-1] - x[0]) == pytest.approx(23.9 / 95.9, abs=0.002)
    assert "0000000" not in explorer.root.text_content()
    explorer.select_inputs("rate")
    effects = explorer.get_view("effects")
    expect(effects.locator("[data-effect]")).to_have_attribute("data-effect", "rate")
    ticks = get_tick_positions(effects)
    assert ticks["0.1"] - ticks["0.01"] == pytest.approx(ticks["0.01"] - ticks["0.001"], abs=1)


def test_selection_among_thousands_of_screened_inputs(notebook):
    explorer = notebook.open_explorer(
        "e = GSAExplorer(lambda x: x[:, 100] + x[:, 2900] + x[:, 700] / 2,"
        " {f's{j}': (0, 1) for j in range(3000)}, n=dict(screen=2),"
        " groups=dict(g=['s100', 's2900']),"
        " selection=['s5', 's700', 's1500', 's2200', 's2999']); e"
    )
    explorer.show_view("Position")
    view = explorer.get_view("position")
    area = view.locator(".gsa-brush-area")
    bands = view.locator(".gsa-selection path").first.get_attribute("d")
    assert [int(width) >= 4 for width in re.findall(r"h(\d+)V", bands)] == [True] * 5
    explorer.get_button("List only these").click()
    expect(explorer.root.get_by_role("treeitem")).to_have_text(
        ["s5", "s700", "s1500", "s2200", "s2999"]
    )

    peak = view.locator('[data-peak="g"] circle, [data-peak="s100"] circle').first
    fraction = float(peak.get_attribute("cx")) - float(area.get_attribute("x"))
    assert 3000 * fraction / float(area.get_attribute("width")) == pytest.approx(100.5)
    drag_pointer(area, (0.4, 0.5), (0.5, 0.5))
    selection = set(notebook.evaluate_python("e.selection"))
    assert selection >= {f"s{j}" for j in range(1210, 1490)}
    assert not selection & {"s100", "s700", "s2900"}


def test_failure_on_data_shows_its_row_only_in_live_widget(notebook):
    explorer = notebook.open_explorer(
        "e = GSAExplorer(lambda x: 1 / 0, 0.25 + np.eye(8, 2), methods='morris'); e",
        wait=False,
    )
    expect(explorer.root.locator(".gsa-row-values")).to_contain_text(re.compile(r"x0 = [01]\.25"))
    assert notebook.evaluate_python("e.get_state()['_status']['failures']") == [
        {"method": "morris"}
    ]
