"""Optimised Morris trajectories."""

import numpy as np
import pytest
from exact import RecordingModel, create_uniform_inputs, linear_model
from scipy.spatial.distance import pdist

from gsa_widgets import LimitError, Study


def run_morris(inputs, **options):
    model = RecordingModel()
    result = Study(model, inputs, probe_count=0).run("morris", 5, **options)
    return model.rows, result


def test_selected_trajectories_are_farther_apart_at_equal_cost():
    state = np.random.get_state()[1].copy()
    default, _ = run_morris(create_uniform_inputs(3))
    selected, result = run_morris(create_uniform_inputs(3), candidates=40)
    assert len(selected) == len(default) and pdist(selected).mean() > 1.1 * pdist(default).mean()
    np.testing.assert_allclose(result.mu_star, [1, 2, 0], atol=1e-9)
    np.testing.assert_array_equal(np.random.get_state()[1], state)


def test_selection_is_invariant_to_units():
    scaled, _ = run_morris(create_uniform_inputs(3) | {"x2": (0, 1000)}, candidates=20)
    expected, _ = run_morris(create_uniform_inputs(3), candidates=20)
    np.testing.assert_allclose(scaled / [1, 1, 1000], expected)


def test_expensive_search_raises_limit_error():
    with pytest.raises(LimitError, match="too long"):
        Study(linear_model, create_uniform_inputs(3)).run("morris", 128, candidates=1000)
