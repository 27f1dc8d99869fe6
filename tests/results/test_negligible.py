import numpy as np
import pandas as pd
import pytest
from every_method import parametrize_methods, run_method
from exact import create_uniform_inputs

from gsa_widgets import Study


@pytest.mark.parametrize("leader", [149**0.5, 1])
def test_equal_small_inputs_are_all_minor(leader):
    weights = np.r_[leader, np.ones(149), 0]
    result = Study(lambda x: x @ weights, create_uniform_inputs(151)).run("sobol")
    assert set(result.verdict.values[1:-1]) == {"minor"}
    assert (result.verdict[-1], result.negligible_share) == ("negligible", 0)


def test_smallest_inputs_are_negligible_and_their_share_is_reported():
    variances = np.r_[0.87, np.full(20, 0.006), np.full(10, 0.001)]
    result = Study(lambda x: x @ variances**0.5, create_uniform_inputs(31)).run("sobol")
    assert result.verdict.values.tolist() == ["matters"] + ["minor"] * 20 + ["negligible"] * 10
    assert result.negligible_share == pytest.approx(0.01, abs=0.001)


@parametrize_methods(lambda method: method.key != "rsa")
def test_negligible_inputs_hold_at_most_five_percent(key):
    variances = np.r_[0.91, np.full(15, 0.006)]
    result = run_method(key, lambda x: x @ variances**0.5, create_uniform_inputs(16))
    share = variances[result.verdict.values == "negligible"].sum()
    assert share <= result.negligible_share + 0.005 <= 0.055


def test_correlated_small_inputs_are_not_negligible_together():
    """Each has a swap total of 0.3%, and their sum has a variance of 22%."""
    rng = np.random.default_rng(0)
    small = rng.normal(size=(2000, 1)) + 0.3 * rng.normal(size=(2000, 9))
    X = pd.DataFrame(small).add_prefix("x").assign(main=rng.normal(size=2000))
    result = Study(lambda x: x.to_numpy() @ np.r_[np.full(9, 0.06), 1], X).run("sobol", 512)
    assert result.ST_swap[:9].sum() < 0.05
    assert set(result.verdict.values[:9]) == {"minor"}
