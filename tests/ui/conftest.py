import queue
import threading

import numpy as np
import pytest

from gsa_widgets import GSAExplorer

INPUTS = dict.fromkeys(["a", "b", "c", "d"], (0, 1))


class LinearModel:
    """The model y = a + 2b, which records its rows and can be blocked inside a call."""

    def __init__(self):
        rows, entered, unblocked = [], threading.Event(), threading.Event()
        unblocked.set()

        def model(x):
            entered.set()
            assert unblocked.wait(60)
            rows.append(np.array(x))
            return x[:, 0] + 2 * x[:, 1]

        self.model, self.rows, self.entered, self.unblocked = model, rows, entered, unblocked

    def block_calls(self):
        self.entered.clear()
        self.unblocked.clear()


def send_request(explorer, name, /, **args):
    """Send a request as the front end does, and return the reply."""
    replies = queue.Queue()
    explorer.send = lambda content, buffers=None: replies.put(
        content | ({"buffers": buffers} if buffers else {})
    )
    explorer._handle_custom_msg({"request": "r", "name": name, "args": args}, [])
    return replies.get(timeout=60)


@pytest.fixture
def linear():
    linear = LinearModel()
    yield linear
    linear.unblocked.set()


@pytest.fixture
def create_explorer(linear):
    """Create explorers, of the linear model by default, and close them after the test."""
    explorers = []

    def create_explorer(*args, **keywords):
        if not args:
            args, keywords = (linear.model, INPUTS), {"methods": ["sobol"], "n": 256} | keywords
        explorers.append(GSAExplorer(*args, **keywords))
        return explorers[-1]

    yield create_explorer
    for explorer in explorers:
        explorer.close()
