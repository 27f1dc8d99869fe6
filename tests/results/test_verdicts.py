from dataclasses import replace

import numpy as np
import pytest
from every_method import parametrize_methods, run_method
from exact import create_uniform_inputs, ishigami, linear_model
from reference_problems import PROBLEMS

from gsa_widgets import Study
from gsa_widgets.methods.registry import METHODS

SLOW_METHODS = ("forest", "hdmr", "shapley", "rsa")


def compute_verdict(value, low, high, n=1000, **diagnostics):
    method = replace(METHODS["pearson"], get_negligible_threshold=lambda values: 0.1)
    arrays = {"r": value, "r_low": low, "r_high": high, "unexplained": 0} | diagnostics
    return method.compute_verdicts({k: np.array([[v]]) for k, v in arrays.items()}, n)[0].item()


def test_verdict_follows_interval_noise_floor_and_unexplained_variance():
    assert compute_verdict(0.3, 0.2, 0.4) == compute_verdict(-0.3, -0.4, -0.2) == "matters"
    assert (
        compute_verdict(0, -0.1, 0.1)
        == compute_verdict(0, -0.1, 0.1, unexplained=0.04)
        == "negligible"
    )
    assert {
        compute_verdict(0.3, 0.05, 0.4),
        compute_verdict(0, -0.2, 0.05),
        compute_verdict(0.3, 0.2, 0.4, noise_floor=0.25),
        compute_verdict(0, 0, 0, unexplained=0.2),
        compute_verdict(0, 0, 0, unexplained=np.nan),
        compute_verdict(0, 0, 0, n=8),
        compute_verdict(np.nan, np.nan, np.nan),
    } == {"cannot tell yet"}


@parametrize_methods()
def test_unused_input_has_low_false_positive_rate(key):
    inputs = PROBLEMS["ishigami"].inputs | {f"also {j}": (0, 1) for j in range(3)}
    seeds = range(2 if key in (*SLOW_METHODS, "emulator") else 10)
    verdicts = [run_method(key, ishigami, inputs, seed=seed).verdict.values[3:] for seed in seeds]
    assert (np.array(verdicts) == "matters").mean() <= 0.05


@parametrize_methods()
def test_unused_input_is_negligible_at_default_n(key):
    seeds = range(1 if key in (*SLOW_METHODS, "emulator") else 5)
    verdicts = [
        Study(linear_model, create_uniform_inputs(3), seed=seed).run(key).verdict.values[2]
        for seed in seeds
    ]
    assert (np.array(verdicts) == "negligible").mean() >= 0.6


@parametrize_methods()
def test_rare_effect_is_not_negligible_at_small_n(key):
    """x2 has most of the variance, in a tenth of its range."""
    n = max(METHODS[key].get_min_n(3), 8)
    for seed in range(2 if key in SLOW_METHODS else 10):
        study = Study(
            lambda x: linear_model(x) + 5 * (x[:, 2] > 0.9), create_uniform_inputs(3), seed=seed
        )
        assert study.run(key, n).verdict.values[2] != "negligible"


HARD_MODELS = {
    "exclusive or": lambda x: x[:, 0] + ((x[:, 1] > 0.5) ^ (x[:, 2] > 0.5)),
    "three-way": lambda x: x[:, 0] + 12 * (x[:, 1:] - 0.5).prod(axis=1),
    "bowl": lambda x: x[:, 0] + 4 * ((x[:, 1:3] - 0.5) ** 2).sum(axis=1),
    "ripple": lambda x: x[:, 0] + np.cos(50 * np.pi * x[:, 1:3]).sum(axis=1) / 3,
}


@parametrize_methods()
@pytest.mark.parametrize("model", HARD_MODELS)
def test_undetectable_effect_is_not_negligible(key, model):
    result = Study(HARD_MODELS[model], create_uniform_inputs(4)).run(
        key, 512 if key in SLOW_METHODS else None
    )
    assert "negligible" not in result.verdict.values[1:3]
