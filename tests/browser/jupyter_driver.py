"""A real Jupyter server and Chromium, for the browser tests, the benchmark and the screenshots."""

import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

REPOSITORY_ROOT = Path(__file__).parents[2]
TIMEOUT_MS = 1000 * int(os.environ.get("GSA_TEST_TIMEOUT", 90))
CHROMIUM_ARGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
JUPYTERLAB_SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/extensionmanager-extension/plugin": {"enabled": False},
    "@jupyterlab/docmanager-extension/plugin": {"autosave": False},
}
NOTEBOOK_JS = "jupyterapp.shell.currentWidget"

expect.set_options(timeout=TIMEOUT_MS)


@contextmanager
def launch_chromium():
    """Launch the Chromium on the PATH, or else Playwright's."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=CHROMIUM_ARGS)
        yield browser
        browser.close()


@contextmanager
def start_jupyter(browser):
    """Start a server on a free local port, in a temporary directory, with default settings."""
    arguments = [
        *("jupyterlab", "--allow-root", "--ip=127.0.0.1", "--port=0"),
        f"--IdentityProvider.token=t{secrets.token_hex(16)}",
        "--LabApp.expose_app_in_browser=True",
        "--JupyterNotebookApp.expose_app_in_browser=True",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
        "--ServerApp.jpserver_extensions=jupyter_lsp=False",
    ]
    with _start_server(arguments) as home:
        info = json.loads(next((home / "runtime").glob("jpserver-*.json")).read_text())
        yield JupyterServer(browser, home / "work", info["url"], info["token"])


@contextmanager
def start_voila(notebook_path):
    """Serve a notebook with Voila on a free local port, and yield its URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, token = listener.getsockname()[1], f"t{secrets.token_hex(16)}"
    options = ["--Voila.ip=127.0.0.1", f"--port={port}", f"--Voila.token={token}"]
    with _start_server(["voila", str(notebook_path), *options]):
        yield f"http://127.0.0.1:{port}/?token={token}"


@contextmanager
def _start_server(arguments):
    """Run ``python -m`` with ``arguments`` until the server listens, and yield its directory."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
        home = Path(temporary_directory)
        for plugin, values in JUPYTERLAB_SETTINGS.items():
            file = home / "settings" / f"{plugin}.jupyterlab-settings"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(values))
        (home / "work").mkdir()
        directories = {
            "JUPYTER_CONFIG_DIR": "config",
            "JUPYTER_DATA_DIR": "data",
            "JUPYTER_RUNTIME_DIR": "runtime",
            "JUPYTERLAB_SETTINGS_DIR": "settings",
            "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
            "IPYTHONDIR": "ipython",
        }
        env = os.environ | {key: str(home / directory) for key, directory in directories.items()}
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
        command = [sys.executable, "-m", *arguments, "--no-browser"]
        with open(home / "log", "w") as log:
            process = subprocess.Popen(command, cwd=home / "work", env=env, stdout=log, stderr=log)
        try:
            while "is running at" not in (log_text := (home / "log").read_text()):
                if process.poll() is not None:
                    raise RuntimeError(f"{arguments[0]} did not start:\n{log_text}")
                time.sleep(0.1)
            yield home
        finally:
            process.terminate()
            process.wait(60)


class JupyterServer:
    def __init__(self, browser, directory, url, token):
        self.browser, self.root_directory, self.url, self.token = browser, directory, url, token

    def open_notebook(
        self,
        name="test.ipynb",
        source_path=None,
        app="lab",
        viewport_size=(1200, 1100),
        device_scale_factor=1,
    ):
        """Open a copy of ``source_path``, the saved notebook or an empty one, in a new page."""
        path = self.root_directory / name
        if source_path is not None:
            shutil.copy(source_path, path)
        elif not path.exists():
            kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
            empty = {"cells": [], "metadata": kernel, "nbformat": 4, "nbformat_minor": 5}
            path.write_text(json.dumps(empty))
        page = self.browser.new_page(
            viewport={"width": viewport_size[0], "height": viewport_size[1]},
            device_scale_factor=device_scale_factor,
        )
        page.set_default_timeout(TIMEOUT_MS)
        route = f"lab/workspaces/{secrets.token_hex(4)}/tree" if app == "lab" else "notebooks"
        page.goto(f"{self.url}{route}/{name}?token={self.token}")
        return NotebookPage(page)


class NotebookPage:
    """An open notebook. ``console_errors`` collects the browser console's errors."""

    def __init__(self, page):
        self.page, self.console_errors = page, []
        self._wait_for_kernel()
        page.on("pageerror", lambda error: self.console_errors.append(str(error)))
        page.on("console", lambda m: m.type == "error" and self.console_errors.append(m.text))

    def _wait_for_kernel(self):
        self.page.wait_for_function(
            f"window.{NOTEBOOK_JS.replace('.', '?.')}?.sessionContext?.session?.kernel?.status"
            " === 'idle'"
        )
        self.page.evaluate(
            "async () => { await jupyterapp.restored; jupyterapp.shell.collapseLeft?.() }"
        )

    def reload_page(self):
        """Save the notebook and reload the page. The kernel keeps running."""
        self.execute_command("docmanager:save")
        self.page.reload()
        self._wait_for_kernel()

    def execute_command(self, name, **args):
        self.page.evaluate(
            "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }",
            [name, args],
        )

    def start_cell(self, code):
        """Add a cell at the end and run it, without waiting. Returns the cell."""
        index = self.page.evaluate(
            f"""source => {{
                const notebook = {NOTEBOOK_JS}.content, index = notebook.widgets.length;
                notebook.model.sharedModel.addCell(
                    {{cell_type: "code", source, metadata: {{trusted: true}}}});
                notebook.activeCellIndex = index;
                notebook.deselectAll();
                window.cellRun = jupyterapp.commands.execute("notebook:run-cell");
                return index;
            }}""",
            code,
        )
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index)

    def run_cell(self, code, allow_errors=False):
        """Run code in a new cell, and return the cell. Fail on an error, unless allowed."""
        cell = self.start_cell(code)
        self.page.evaluate("async () => { await window.cellRun }")
        failure = self.page.evaluate(
            f"{NOTEBOOK_JS}.content.widgets.at(-1).model.outputs.toJSON()"
            ".find(output => output.output_type === 'error')?.traceback.join('\\n')"
        )
        assert allow_errors or not failure, failure
        return cell

    def open_explorer(self, code, wait=True):
        """Run a cell that shows an explorer, and return it once its job is done."""
        explorer = ExplorerDriver(self.run_cell(code).locator(".gsa"))
        explorer.root.scroll_into_view_if_needed()
        return explorer.wait_for_phase() if wait else explorer

    def evaluate_python(self, expression, setup_code=""):
        """Evaluate an expression in the kernel, without a cell, and return it through JSON."""
        text = f"__import__('json').dumps({expression}, default=lambda x: x.tolist())"
        reply = self.page.evaluate(
            f"""async ([code, value]) => (await {NOTEBOOK_JS}.sessionContext.session.kernel
                .requestExecute({{code, silent: true, user_expressions: {{value}}}})
                .done).content""",
            [setup_code, f"{text}.encode().hex()"],
        )
        value = reply["user_expressions"]["value"] if reply["status"] == "ok" else reply
        assert value["status"] == "ok", "\n".join(value["traceback"])
        return json.loads(bytes.fromhex(value["data"]["text/plain"].strip("'")))

    def set_theme(self, name):
        """Switch to "light" or "dark"."""
        light = str(name == "light").lower()
        if self.page.locator("body").get_attribute("data-jp-theme-light") != light:
            self.execute_command("apputils:change-theme", theme=f"JupyterLab {name.title()}")
            expect(self.page.locator("body")).to_have_attribute("data-jp-theme-light", light)
            expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def clear_cells(self):
        """Close every widget and remove every cell. The kernel keeps its variables."""
        self.evaluate_python("0", setup_code="import ipywidgets; ipywidgets.Widget.close_all()")
        self.page.evaluate(
            f"""() => {{
                const cells = {NOTEBOOK_JS}.content.model.sharedModel;
                cells.deleteCellRange(0, cells.cells.length);
            }}"""
        )
        expect(self.page.locator(".gsa")).to_have_count(0)

    def close(self):
        """Shut the kernel down, and close the page."""
        self.page.evaluate(f"{NOTEBOOK_JS}.sessionContext.shutdown()")
        self.page.close()


class ExplorerDriver:
    """One explorer on the page. ``root`` is its element."""

    def __init__(self, root):
        self.root = root

    def wait_for_phase(self, phase="done"):
        """Wait until every edit is acknowledged and the job is in ``phase``."""
        expect(self.root).to_have_attribute("data-phase", phase)
        return self

    def wait_for_results(self):
        """Wait until the job is done. On a busy machine, an edit may first need confirmation."""
        expect(self.root).to_have_attribute("data-phase", re.compile("done|confirm"))
        if self.root.get_attribute("data-phase") == "confirm":
            self.get_button("Run it").click()
        return self.wait_for_phase()

    def get_button(self, name):
        return self.root.get_by_role("button", name=name, exact=True).and_(
            self.root.locator("button")
        )

    def get_sidebar_row(self, name):
        """Locate an input or a group in the sidebar."""
        return self.root.get_by_role("treeitem", name=name, exact=True)

    def get_view(self, name):
        """Locate a view, by its id, in either pane."""
        return self.root.locator(f'.gsa-view[data-view="{name}"]')

    def show_view(self, title):
        """Click a view's tab."""
        self.root.get_by_role("tab", name=title, exact=True).click()

    def select_inputs(self, *names):
        if self.get_button("Clear").count():
            self.get_button("Clear").click()
        for name in names:
            self.get_sidebar_row(name).click(modifiers=["ControlOrMeta"])

    def get_ranking(self):
        """Return the value of each bar in the ranking, from the top."""
        bars = self.get_view("ranking").locator("[data-input][data-value]")
        expect(bars.first).to_be_attached()
        pairs = bars.evaluate_all("bars => bars.map(b => [b.dataset.input, b.dataset.value])")
        return {name: float(value) for name, value in pairs}

    def click_export_item(self, item):
        self.get_button("Export").click()
        self.root.get_by_role("menuitem", name=item).click()

    def download_file(self, button):
        with self.root.page.expect_download() as download:
            self.get_button(button).click()
        return download.value.path()

    def submit_dialog(self, button="Apply"):
        self.get_button(button).click()
        expect(self.root.get_by_role("dialog")).to_have_count(0)
        return self.wait_for_phase()

    def download_export(self, item):
        """Return the bytes of a file from the Export menu."""
        with self.root.page.expect_download() as download:
            self.click_export_item(item)
        return download.value.path().read_bytes()

    def find_accessibility_violations(self):
        """Return the violations that axe-core rates serious or critical."""
        if not self.root.page.evaluate("'axe' in window"):
            source = (REPOSITORY_ROOT / "node_modules/axe-core/axe.min.js").read_text(
                encoding="utf-8"
            )
            self.root.page.evaluate(f"define => {{ {source} }}")
        violations = self.root.evaluate(
            "async root => (await axe.run(root, {resultTypes: ['violations']})).violations"
        )
        return [
            f"{violation['id']}: {node['html'][:200]} {node['failureSummary']}"
            for violation in violations
            if violation["impact"] in ("serious", "critical")
            for node in violation["nodes"]
        ]
