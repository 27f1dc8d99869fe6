"""The explorer's cap on model runs, and its preview of a slow model."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ui.conftest import INPUTS, send_request

from gsa_widgets import InputError, LimitError, Study
from gsa_widgets.evaluation.batch_size import BatchSizeController


def count_rows(linear):
    return sum(map(len, linear.rows))


def wait_for_phase(explorer):
    assert explorer.session.job.finished_event.wait(60)
    return explorer.session.job.phase


@pytest.fixture
def slow_clock(monkeypatch):
    """Report every model run as taking half a second, and every batch's progress."""

    def record_batch(self, row_count, seconds, is_full):
        self.seconds_per_row = 0.5

    monkeypatch.setattr(BatchSizeController, "record_batch", record_batch)
    monkeypatch.setattr("gsa_widgets.ui.job._PROGRESS_INTERVAL_SECONDS", 0)
    monkeypatch.setattr("gsa_widgets.ui.job._SECONDARY_METHOD_SECONDS", 0)


def test_budget_caps_edits_and_queries(create_explorer, linear):
    explorer = create_explorer(linear.model, INPUTS, budget=60)
    explorer.wait()
    assert explorer.methods == ["emulator"]
    np.testing.assert_allclose(explorer.results["emulator"].ST, [0.2, 0.8, 0, 0], atol=0.01)
    assert 50 <= (count := count_rows(linear)) <= 60
    explorer.groups = {"ab": ["a", "b"]}
    explorer.wait()
    for name, args in {"trust": {}, "uncertainty": {"output": 0}}.items():
        assert "cost" not in send_request(explorer, name, **args)["value"]
    reply = send_request(explorer, "alternate_sampling", method="morris", confirmation_id=1)
    assert "error" in reply
    explorer.methods = ["sobol"]
    with pytest.raises(LimitError, match="the budget of 60 leaves"):
        explorer.wait()
    assert explorer.session.job.phase == "limit"
    assert count_rows(linear) == count == explorer.session.run_budget.used


def test_raised_budget_reuses_runs_and_changes_method(create_explorer, linear):
    explorer = create_explorer(linear.model, INPUTS, budget=30)
    explorer.wait()
    first_n = explorer.n
    explorer.budget = 60
    explorer.wait()
    assert explorer.n > first_n + 15 and explorer.study.evaluations == explorer.n
    assert count_rows(linear) <= 60
    explorer.budget = 10  # Finished results stay.
    explorer.wait()
    assert explorer.n > first_n + 15
    explorer.budget = 5000
    explorer.wait()
    assert explorer.methods[0] == "sobol" and 2500 < count_rows(linear) <= 5000
    assert "budget=5000" in explorer.code()
    with pytest.raises(InputError, match="budget"):
        explorer.budget = 0


def test_explicit_size_starts_only_within_budget(create_explorer, linear):
    explorer = create_explorer(budget=500)
    assert wait_for_phase(explorer) == "limit" and not linear.rows
    required = explorer.session.job.cost.run_count
    explorer.budget = required
    explorer.wait()
    assert explorer.n == 256 and count_rows(linear) <= required


@pytest.mark.parametrize("methods", [None, ["sobol"], ["morris", "delta"]])
@pytest.mark.parametrize("worker_count", [0, 2])
def test_noisy_model_stays_within_budget(create_explorer, methods, worker_count):
    rng, calls = np.random.default_rng(0), []

    def model(x):
        calls.append(len(x))
        return x[:, 0] + 0.1 * rng.normal(size=len(x))

    with ThreadPoolExecutor(2) as pool:
        executor = pool if worker_count else None
        explorer = create_explorer(model, INPUTS, budget=1620, methods=methods, executor=executor)
        explorer.wait()
    assert 600 < sum(calls) == explorer.session.run_budget.used <= 1620


def test_budget_does_not_limit_the_study(create_explorer, linear):
    explorer = create_explorer(linear.model, INPUTS, methods="morris", budget=100)
    explorer.wait()
    assert explorer.study.fork().run("sobol", 64).attrs["model_runs"] > 100


def test_slow_model_is_previewed_and_wait_finishes_defaults(create_explorer, linear, slow_clock):
    explorer = create_explorer(linear.model, INPUTS)
    assert wait_for_phase(explorer) == "confirm"
    assert list(explorer.session.get_current_results()) == list(explorer.results) == ["emulator"]
    np.testing.assert_allclose(explorer.results["emulator"].ST, [0.2, 0.8, 0, 0], atol=0.02)
    assert (count := count_rows(linear)) <= 80
    explorer.groups = {"cd": ["c", "d"]}
    assert wait_for_phase(explorer) == "confirm"
    assert explorer.results["emulator"].sizes["input"] == 3 and count_rows(linear) <= 2 * count
    explorer.undo()
    explorer.wait()
    expected = Study(linear.model, INPUTS).analyze()
    assert set(explorer.results) == set(expected)
    np.testing.assert_array_equal(explorer.results["sobol"].ST, expected["sobol"].ST)


def test_slow_model_takes_a_budget_after_its_preview(create_explorer, linear, slow_clock):
    explorer = create_explorer(linear.model, INPUTS)
    assert wait_for_phase(explorer) == "confirm"
    explorer.budget = 100
    explorer.wait()
    assert explorer.methods == ["emulator"] and 80 < count_rows(linear) <= 100


def test_slow_model_with_many_inputs_asks_after_its_first_result(
    create_explorer, linear, slow_clock
):
    explorer = create_explorer(linear.model, {f"x{j}": (0, 1) for j in range(300)})
    assert wait_for_phase(explorer) == "confirm"
    assert len(explorer.results) == 1 and count_rows(linear) < explorer.session.job.cost.run_count
