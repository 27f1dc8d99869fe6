import threading
import time

import pytest
from exact import create_uniform_inputs, linear_model

from gsa_widgets import Study
from gsa_widgets.evaluation import progress_bar


def run_study(**options):
    def model(x):
        time.sleep(0.11)  # tqdm redraws every 0.1 s at most.
        return linear_model(x)

    Study(model, create_uniform_inputs(3)).run("morris", 4, **options)


@pytest.fixture
def short_delay(monkeypatch):
    monkeypatch.setattr(progress_bar, "DELAY_SECONDS", 0.01)


def test_slow_run_shows_total(short_delay, capsys):
    run_study()
    assert "/16" in capsys.readouterr().err


def test_run_shorter_than_delay_prints_nothing(monkeypatch, capsys):
    monkeypatch.setattr(progress_bar, "DELAY_SECONDS", 3600)
    run_study()
    assert capsys.readouterr() == ("", "")


def test_no_bar_with_callback_or_in_background_thread(short_delay, capsys):
    run_study(progress=lambda done, total: None)
    thread = threading.Thread(target=run_study)
    thread.start()
    thread.join()
    assert capsys.readouterr() == ("", "")
