"""The quickstart in an installed Firefox, which Selenium can drive and Playwright cannot."""

import shutil

import pytest
from browser.jupyter_driver import NOTEBOOK_JS, REPOSITORY_ROOT, TIMEOUT_MS

webdriver = pytest.importorskip("selenium.webdriver")
FIREFOX_PATH = shutil.which("firefox-esr") or shutil.which("firefox")
DRIVER_PATH = shutil.which("geckodriver")
pytestmark = pytest.mark.skipif(
    not (FIREFOX_PATH and DRIVER_PATH), reason="Firefox or geckodriver is not on the PATH."
)

RECORD_ERRORS_JS = """
window.errors = [];
addEventListener("error", event => errors.push(event.message));
addEventListener("unhandledrejection", event => errors.push(String(event.reason)));
console.error = (...values) => errors.push(values.join(" "));
"""
#: On a busy machine, an edit may need confirmation.
READ_RANKING_JS = """
[...arguments[0].querySelectorAll("button")].find(b => b.textContent === "Run it")?.click();
const bars = arguments[0].querySelectorAll("[data-view=ranking] [data-input][data-value]");
return arguments[0].dataset.phase === "done"
    && [...bars].map(bar => [bar.dataset.input, Number(bar.dataset.value)]);
"""


@pytest.fixture
def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = FIREFOX_PATH
    for argument in ("--headless", "--width=1200", "--height=1400"):
        options.add_argument(argument)
    with webdriver.Firefox(options, webdriver.FirefoxService(DRIVER_PATH)) as driver:
        yield driver


def wait_until(driver, condition):
    from selenium.webdriver.support.wait import WebDriverWait

    return WebDriverWait(driver, TIMEOUT_MS / 1000).until(lambda _: condition())


def test_run_all_group_raise_n_and_draw_every_view(server, firefox):
    shutil.copy(REPOSITORY_ROOT / "notebooks/quickstart.ipynb", server.root_directory / "fx.ipynb")
    firefox.get(f"{server.url}lab/workspaces/firefox/tree/fx.ipynb?token={server.token}")
    status = f"window.{NOTEBOOK_JS.replace('.', '?.')}?.sessionContext?.session?.kernel?.status"
    wait_until(firefox, lambda: firefox.execute_script(f"return {status} === 'idle'"))
    firefox.execute_script(
        f"{RECORD_ERRORS_JS} jupyterapp.commands.execute('notebook:run-all-cells')"
    )
    root, formula = wait_until(
        firefox, lambda: len(roots := firefox.find_elements("css selector", ".gsa")) == 2 and roots
    )

    def read_ranking(element=root):
        return dict(wait_until(firefox, lambda: firefox.execute_script(READ_RANKING_JS, element)))

    assert list(read_ranking(formula)) == ["x1", "x2", "x3"]
    firefox.execute_script("arguments[0].scrollIntoView()", root)
    before = read_ranking()
    assert (len(before), next(iter(before))) == (7, "bill_length_mm")

    clicks = webdriver.ActionChains(firefox).key_down(webdriver.Keys.CONTROL)
    for name in ("bill_length_mm", "bill_depth_mm"):
        clicks.click(root.find_element("xpath", f".//*[@role='treeitem'][contains(., '{name}')]"))
    clicks.key_up(webdriver.Keys.CONTROL).perform()
    root.find_element("xpath", ".//button[.='Group']").click()
    wait_until(firefox, lambda: "bill" in read_ranking())
    grouped = read_ranking()
    assert len(grouped) == 6 and grouped["bill"] > before["bill_length_mm"]

    size = root.find_element("css selector", "input[type=number]")
    doubled = str(2 * int(size.get_property("value")))
    size.send_keys(webdriver.Keys.CONTROL, "a")
    size.send_keys(doubled, webdriver.Keys.ENTER)
    wait_until(firefox, lambda: read_ranking() != grouped)

    content = "[role=tabpanel] :is(svg, table, .gsa-placeholder button)"
    for tab in root.find_elements("css selector", "[role=tab]"):
        tab.click()
        wait_until(firefox, lambda: root.find_elements("css selector", content))
    assert firefox.execute_script("return errors") == []
    firefox.execute_script(f"return {NOTEBOOK_JS}.sessionContext.shutdown()")
