"""Results are bitwise identical for any number of threads."""

import time
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from exact import create_uniform_inputs
from threadpoolctl import threadpool_limits

from gsa_widgets import Study
from gsa_widgets.methods.threads import map_in_threads


@pytest.mark.parametrize(
    ("key", "n", "output_count"),
    [("sobol", 64, 600), ("shapley", 1024, 150), ("delta", 256, 5), ("forest", 64, 1)],
)
def test_thread_count_does_not_change_results(key, n, output_count):
    def model(x):
        return np.sin(x[:, :1] * np.arange(output_count) / 50 + x[:, 1:2])

    results = []
    for thread_count in (1, 3):
        with threadpool_limits(thread_count):
            results.append(Study(model, create_uniform_inputs(3)).run(key, n))
    xr.testing.assert_identical(*results)


def test_cancellation_skips_pending_work():
    def cancel(completed, total):
        raise KeyboardInterrupt

    completed, context = (
        [],
        replace(Study(X=create_uniform_inputs(1)).create_context(), progress=cancel),
    )
    with threadpool_limits(2), pytest.raises(KeyboardInterrupt):
        map_in_threads(context, lambda item: completed.append(time.sleep(0.02)), range(200))
    assert len(completed) < 200
