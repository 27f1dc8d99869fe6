"""Batch sizes, with simulated call times."""

import numpy as np
import pytest
from exact import ISHIGAMI_INPUTS, ishigami

from gsa_widgets import Study
from gsa_widgets.evaluation.batch_size import BatchSizeController


def simulate_call_times(initial_size, overhead, per_row, row_count=10_000):
    """Return the duration of each call needed to evaluate ``row_count`` rows."""
    controller, times = BatchSizeController(initial_size), []
    while row_count:
        size = min(controller.batch_size, row_count)
        times.append(overhead + per_row * size)
        controller.record_batch(size, times[-1], size == controller.batch_size)
        row_count -= size
    return times


@pytest.mark.parametrize("overhead", [0.001, 0.05, 0.15, 0.3, 5])
def test_overhead_bound_model_gets_few_calls(overhead):
    assert len(simulate_call_times(8, overhead, 1e-6)) <= 10


@pytest.mark.parametrize("initial_size", [1, 8])
@pytest.mark.parametrize("per_row", [0.001, 0.02, 0.1, 3])
def test_calls_stay_short_for_prompt_cancellation(initial_size, per_row):
    assert max(simulate_call_times(initial_size, 0, per_row)[3:]) <= max(0.2, per_row)


def test_results_do_not_depend_on_batch_size(monkeypatch):
    expected = Study(ishigami, ISHIGAMI_INPUTS).run("sobol", 64)
    rng = np.random.default_rng(0)
    monkeypatch.setattr(
        BatchSizeController,
        "record_batch",
        lambda controller, *_: setattr(controller, "batch_size", rng.integers(1, 9)),
    )
    assert Study(ishigami, ISHIGAMI_INPUTS).run("sobol", 64).identical(expected)
