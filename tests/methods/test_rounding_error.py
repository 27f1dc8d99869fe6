import numpy as np
import pytest
from scipy.special import expit

from gsa_widgets import ModelError, Study

BOX = dict.fromkeys("abc", (0.5, 2))


def simulate_total_mass(x, dtype=float):
    """Move mass between two pools for 2,000 steps. The total is 100 for any inputs."""
    x = x.astype(dtype) / 100
    first, second = np.full((2, len(x)), 50, dtype)
    for step in range(2000):
        flow = x[:, 0] * first - x[:, 1] * second + x[:, 2] * (step % 7)
        first, second = first - flow, second + flow
    return first + second


def compute_initial_growth(x):
    capacity, start = 100 * x[:, 0], x[:, 1]
    return capacity / (1 + (capacity / start - 1)) - start


ROUNDING_ERRORS = {
    "difference": compute_initial_growth,
    "float32 difference": lambda x: compute_initial_growth(x.astype("f4")),
    "relative difference": lambda x: compute_initial_growth(x) / x[:, 1],
    "accumulated": simulate_total_mass,
    "accumulated difference": lambda x: simulate_total_mass(x) - 100,
    "float32 accumulated": lambda x: simulate_total_mass(x, "f4"),
    "float32 accumulated difference": lambda x: simulate_total_mass(x, "f4") - 100,
}
REAL_OUTPUTS = {
    "small": lambda x: 1e-20 * x[:, 0],
    "small interaction": lambda x: 1e-20 * (x[:, 0] - 1.25) * (x[:, 1] - 1.25),
    "small count": lambda x: 1e-20 * np.round(x[:, 0] * 3),
    "small float32": lambda x: (1e-20 * x[:, 0]).astype("f4"),
    "large offset": lambda x: 1e13 + x[:, 0],
    "float32 offset": lambda x: (1e5 + x[:, 0]).astype("f4"),
    "exclusive or": lambda x: 1e5 + ((x[:, 0] > 1.25) ^ (x[:, 1] > 1.25)),
    "decayed": lambda x: np.exp(-80 * x[:, 0]),
}


@pytest.mark.parametrize(("method", "n"), [("sobol", None), ("morris", 32), ("pearson", None)])
def test_only_rounding_errors_are_constant(method, n):
    outputs = ROUNDING_ERRORS | REAL_OUTPUTS
    result = Study(lambda x: {name: f(x) for name, f in outputs.items()}, BOX).run(method, n)
    assert result.output.values[result.constant.values].tolist() == list(ROUNDING_ERRORS)


def test_single_output_of_rounding_error_is_refused():
    with pytest.raises(ModelError, match="every run gave 100 up to a rounding error"):
        Study(simulate_total_mass, BOX).run("sobol", 256)


OUTPUTS_ON_A_GRID = {
    "float32 interaction": lambda x: (101325 + 9 * (x[:, 0] - 1.25) * (x[:, 1] - 1.25)).astype(
        "f4"
    ),
    "float64 interaction": lambda x: 1e9 + 0.01 * (x[:, 0] - 1.25) * (x[:, 1] - 1.25),
    "timestamp": lambda x: 1.7e9 + np.round(3600 * np.sin(6 * x[:, 0]) * np.sin(6 * x[:, 1])),
    "rare event": lambda x: (1000 + 0.2 * (x[:, :3] > 1.7).all(axis=1)).astype("f4"),
    "saturated probability": lambda x: expit(25 - 2 * x[:, :3].prod(axis=1)).astype("f4"),
    "small with a cutoff": lambda x: 1e-15 * (x[:, 0] > 1) * (x[:, 1] - 1.25) * (x[:, 2] - 1.25),
    "few binary steps": lambda x: np.floor(4 * x[:, 0]) / 2**14,
}


@pytest.mark.parametrize("input_count", [3, 40])
def test_interactions_and_rare_events_on_a_grid_are_not_constant(input_count):
    outputs = ROUNDING_ERRORS | OUTPUTS_ON_A_GRID
    inputs = {f"x{j}": (0.5, 2) for j in range(input_count)}
    result = Study(lambda x: {name: f(x) for name, f in outputs.items()}, inputs).run("pearson")
    assert result.output.values[result.constant.values].tolist() == list(ROUNDING_ERRORS)
