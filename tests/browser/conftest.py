"""One Chromium, one Jupyter server and one kernel are shared by all browser tests."""

import pytest
from browser.jupyter_driver import launch_chromium, start_jupyter

PRELUDE = """
import numpy as np
from gsa_widgets import GSAExplorer, Levels, Study, groups

def ishigami(x):
    return np.sin(x[:, 0]) + 7 * np.sin(x[:, 1]) ** 2 + 0.1 * x[:, 2] ** 4 * np.sin(x[:, 0])

ISHIGAMI = dict.fromkeys(["x1", "x2", "x3"], (-np.pi, np.pi))
"""


@pytest.fixture(scope="session")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def server(browser):
    with start_jupyter(browser) as server:
        yield server


@pytest.fixture(scope="session")
def shared_notebook(server):
    notebook = server.open_notebook()
    notebook.evaluate_python("0", setup_code=PRELUDE)
    return notebook


@pytest.fixture
def notebook(shared_notebook):
    """An empty notebook in JupyterLab. An error in the browser's console fails the test."""
    notebook = shared_notebook
    size = notebook.page.viewport_size
    notebook.page.bring_to_front()
    notebook.console_errors.clear()
    yield notebook
    errors = list(notebook.console_errors)
    notebook.clear_cells()
    notebook.set_theme("light")
    notebook.page.set_viewport_size(size)
    assert errors == []
