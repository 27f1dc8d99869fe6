"""Borgonovo's delta against exact values."""

import numpy as np
import pandas as pd
import pytest
from reference_problems import PROBLEMS
from scipy import integrate, stats

from gsa_widgets import Study


@pytest.mark.parametrize("problem_name", ["linear", "normal", "step", "categorical"])
@pytest.mark.parametrize("transform", [lambda y: y, lambda y: np.exp(2 * y)])
def test_delta_matches_reference_under_monotone_transforms(problem_name, transform):
    problem = PROBLEMS[problem_name]
    study = Study(lambda x: transform(problem.model(x)), problem.inputs, sampling="independent")
    for study.seed in range(3):
        np.testing.assert_allclose(
            study.run("delta", 8192).delta, problem.reference_values["delta"], atol=0.04
        )


def test_first_order_indices_match_reference():
    problem = PROBLEMS["ishigami"]
    result = Study(problem.model, problem.inputs).run("delta", 8192)
    np.testing.assert_allclose(result.S1, problem.reference_values["S1"], atol=0.025)


def test_class_labels_match_closed_form():
    """For a binary output, delta = E|P(y = 1 | x) - P(y = 1)|."""
    slopes = np.array([2.0, 1.0, 0.0])
    x = np.random.default_rng(0).normal(size=(8192, 3))
    result = Study(X=x, y=np.where(x @ slopes > 1, "yes", "no")).run("delta")

    def compute_exact_delta(slope):
        def integrand(x):
            conditional = stats.norm.sf((1 - slope * x) / np.sqrt(5 - slope**2))
            return abs(conditional - stats.norm.sf(1 / np.sqrt(5))) * stats.norm.pdf(x)

        return integrate.quad(integrand, -8, 8)[0]

    np.testing.assert_allclose(
        result.delta, [compute_exact_delta(slope) for slope in slopes], atol=0.02
    )


def test_output_with_point_mass():
    """y is 0 or x1 with equal probability, so either input determines half of its mass."""
    x = np.random.default_rng(0).random((8192, 3))
    result = Study(X=x, y=(x[:, 0] > 0.5) * x[:, 1]).run("delta")
    np.testing.assert_allclose(result.delta, [0.5, 0.5, 0], atol=0.04)


def test_high_cardinality_inputs():
    rng = np.random.default_rng(0)
    used, unused = rng.integers(0, 8000, (2, 60_000))
    X = pd.DataFrame({"used": used, "unused": unused}).astype(str)
    result = Study(X=X, y=rng.random(8000)[used], sampling="independent").run("delta")
    np.testing.assert_allclose(result.delta, [1, 0], atol=0.04)
