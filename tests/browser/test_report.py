import io
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from browser.jupyter_driver import ExplorerDriver
from exact import ISHIGAMI_INPUTS, ishigami
from playwright.sync_api import expect

from gsa_widgets import Study
from gsa_widgets.methods import METHODS

INJECTION_NAMES = [
    "</script><img src=x onerror=alert(1)>",
    '=HYPERLINK("a")',
    "{title} `${x}` \\ '\n",
]


@pytest.fixture
def open_report(browser, tmp_path):
    """Open a study's report offline. Any request, dialog or error fails the test."""
    context, events = browser.new_context(offline=True), []

    def open_report(study, **options):
        url = study.report(tmp_path / "report.html", **options).as_uri()
        page = context.new_page()
        page.on(
            "request",
            lambda r: r.url == url or r.url.startswith(("blob:", "data:")) or events.append(r.url),
        )
        page.on("console", lambda m: m.type == "error" and events.append(m.text))
        page.on("pageerror", lambda error: events.append(str(error)))
        page.on("dialog", lambda dialog: events.append(dialog.message))
        page.goto(url)
        expect(page.locator(".gsa-report svg").first).to_be_visible()
        return page

    yield open_report
    context.close()
    assert events == []


def test_report_has_every_view_and_method_offline(open_report):
    X = pd.DataFrame(
        np.random.default_rng(0).uniform(-np.pi, np.pi, (400, 3)), columns=INJECTION_NAMES
    )
    study = Study(X=X, y=ishigami(X.to_numpy()))
    study.run("sobol", 128, second_order=True)
    for method in ("morris", "rbd_fast", "delta", "pawn", "forest", "shap"):
        study.run(method, 64)
    page = open_report(study, title=INJECTION_NAMES[0], top=2)
    report = ExplorerDriver(page.locator(".gsa"))

    assert page.title() == INJECTION_NAMES[0]
    assert page.locator("img").count() == 0
    totals = study.latest_results["sobol"].ST.to_series().nlargest(2)
    assert report.get_ranking() == totals.to_dict()
    for key in study.latest_results:
        section = page.locator(f"#method-{key}")
        expect(section.locator("li").first).to_be_visible()
        assert section.locator("cite").count() == len(METHODS[key].references) > 0
        assert section.locator("tbody tr[data-input]").count() == 2
    expect(page.locator("#settings")).to_contain_text("cross-validated R²")
    assert "not in the report" not in page.locator("main").inner_text()
    assert page.locator(".gsa-empty").count() == 0
    for view in ("effects", "interactions", "compare", "screening", "trust"):
        expect(report.get_view(view).locator("svg").first).to_be_visible()
    expect(report.get_view("trust").locator("[data-check=stability]")).to_contain_text("skipped")
    expect(report.get_view("trust").locator("[data-check=stability]")).to_be_visible()
    expect(report.get_view("trust").locator(".gsa-density rect").first).to_be_visible()
    assert report.get_view("effects").locator(".gsa-dots").count() == 0
    expect(report.get_view("effects")).to_contain_text("the mean of five rows")
    assert page.locator("#method-sobol [data-pair]").count() == 2
    assert report.find_accessibility_violations() == []

    report.get_view("ranking").locator("[data-input]").first.hover()
    expect(page.get_by_role("tooltip")).to_contain_text(totals.index[0].strip())
    with page.expect_download() as download:
        report.get_button("Download the numbers").click()
    table = pd.read_csv(io.BytesIO(download.value.path().read_bytes()))
    total_rows = table[(table.method == "sobol") & (table["index"] == "ST")]
    np.testing.assert_allclose(total_rows.value, study.latest_results["sobol"].ST, rtol=1e-12)
    assert total_rows.input.tolist() == [
        INJECTION_NAMES[0],
        "'" + INJECTION_NAMES[1],
        INJECTION_NAMES[2],
    ]
    assert 3 < len(re.findall(rb"/Type /Page\b", page.pdf())) < 20


def test_report_with_rows_says_so_and_explains_them(open_report):
    X = pd.DataFrame(np.random.default_rng(0).random((16, 2)), index=list("abcdefghijklmnop"))
    study = Study(lambda x: x[0], X)
    study.run("shap", 16)
    page = open_report(study, include_rows=True)
    expect(page.get_by_role("note")).to_contain_text("includes rows of the data")
    page.get_by_role("button", name="Explain the highest row").click()
    expect(page.locator("[data-row] strong")).to_contain_text(f"Row {X[0].idxmax()}: ")


def test_report_script_reproduces_results(open_report, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = dict(zip(INJECTION_NAMES, ISHIGAMI_INPUTS.values(), strict=True))

    def model(x):
        return {"wave": ishigami(x), "plain": x[:, 2]}

    study = Study(model, X, groups={INJECTION_NAMES[1] + "g": INJECTION_NAMES[:2]}, seed=4)
    study.run("morris", 16, levels=6)
    page = open_report(study)
    namespace = {"model": model}
    exec(page.locator("#settings pre").text_content(), namespace)
    xr.testing.assert_identical(namespace["study"].results, study.results)
    page.get_by_label("Output on show").select_option("plain")
    expect(page.locator(".gsa-headline")).to_contain_text("plain")
