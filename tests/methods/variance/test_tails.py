"""Intervals of heavy-tailed outputs."""

import numpy as np
import pytest
from scipy import stats

from gsa_widgets import Study

SIGMAS = np.array([1.5, 1, 0.5])


@pytest.mark.parametrize(
    ("method", "index", "correlation"),
    [("sobol", "ST", None), ("sobol", "ST", {("x0", "x1"): 1e-6}), ("shapley", "shapley", None)],
    ids=["sobol", "dependent sobol", "shapley"],
)
def test_intervals_cover_product_of_lognormals(method, index, correlation):
    relative = np.expm1(SIGMAS**2)
    first, second = np.roll(relative, 1), np.roll(relative, 2)
    # An interaction counts in full towards a total index, and is shared in Shapley effects.
    pair, triple = (1, 1) if index == "ST" else (1 / 2, 1 / 3)
    expected = relative * (1 + pair * (first + second) + triple * first * second)
    expected /= np.prod(1 + relative) - 1
    inputs = {f"x{j}": stats.lognorm(sigma) for j, sigma in enumerate(SIGMAS)}
    is_covered = []
    for seed in range(30):
        study = Study(lambda x: x.prod(axis=1), inputs, seed=seed, correlation=correlation)
        result = study.run(method, 256)
        is_covered += [(result[f"{index}_low"] <= expected) & (expected <= result[f"{index}_high"])]
    assert np.mean(is_covered) >= 0.9
