"""`run("emulator")` against exact indices."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gsa_widgets import Levels, Study
from gsa_widgets.errors import LimitError, ModelError

UNIT_INPUTS = dict.fromkeys("abc", (0, 1))


def assert_indices(result, name, expected, tolerance):
    np.testing.assert_allclose(result[name], expected, atol=tolerance)
    is_outside = (result[f"{name}_low"] > expected) | (result[f"{name}_high"] < expected)
    assert not is_outside.any()


def compute_sum(x):
    return x[:, 0] + 2 * x[:, 1]


def test_ishigami_indices_from_64_runs():
    def ishigami(x):
        return np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2

    result = Study(ishigami, dict.fromkeys("abc", (-np.pi, np.pi))).run("emulator", n=64)
    parts = np.array([(1 + np.pi**4 / 50) ** 2 / 2, 49 / 8, 8 * np.pi**8 / 22500])
    a, b, ac = parts / parts.sum()
    assert result.attrs["model_runs"] == 64
    assert_indices(result, "S1", [a, b, 0], 0.003)
    assert_indices(result, "ST", [a + ac, b, ac], 0.003)
    assert_indices(
        result, "S2", np.array([[np.nan, 0, ac], [0, np.nan, 0], [ac, 0, np.nan]]), 0.003
    )
    residuals = result.loo_observed - result.loo_predicted
    expected = 1 - (residuals**2).mean() / result.loo_observed.var()
    assert result.loo_score.item() == pytest.approx(expected.item(), abs=1e-4)


def test_product_of_lognormals_with_a_group():
    inputs = {name: stats.lognorm(sd) for name, sd in zip("abc", (0.3, 0.4, 0.6), strict=True)}
    result = Study(lambda x: x.prod(axis=1), inputs, groups={"ab": ["a", "b"]}).run("emulator", 32)
    variances = np.expm1([0.3**2 + 0.4**2, 0.6**2])
    first_order = variances / ((1 + variances).prod() - 1)
    assert_indices(result, "S1", first_order, 0.002)
    assert_indices(result, "ST", 1 - first_order[::-1], 0.002)


def test_levels_integers_and_a_fixed_input():
    def model(x):
        return x["soil"].map({"clay": 0.0, "loam": 3.0, "sand": 1.0}).astype(float) + x["count"]

    inputs = {
        "soil": Levels(["clay", "loam", "sand"]),
        "count": stats.poisson(2),
        "x": (0, 1),
        "g": 9.81,
    }
    result = Study(model, inputs).run("emulator", n=40)
    assert_indices(result, "ST", np.array([14, 18, 0, 0]) / 32, 0.003)


def test_small_discrete_space_is_run_once():
    inputs = dict.fromkeys("ab", stats.randint(0, 4))
    result = Study(compute_sum, inputs).run("emulator", n=40)
    assert result.attrs["model_runs"] == 16
    assert_indices(result, "ST", [0.2, 0.8], 0.003)


def test_correlated_inputs():
    inputs = dict.fromkeys("abc", stats.norm())
    result = Study(compute_sum, inputs, correlation={("a", "b"): 0.5}).run("emulator", n=24)
    assert_indices(result, "S1", np.array([4, 6.25, 0]) / 7, 0.01)
    assert_indices(result, "ST", np.array([0.75, 3, 0]) / 7, 0.01)
    assert_indices(result, "ST_swap", np.array([1, 4, 0]) / 7, 0.01)


def test_series_is_reduced_to_principal_components():
    times = np.linspace(0, 2, 50)
    result = Study(lambda x: x[:, :1] + x[:, 1:2] * times, UNIT_INPUTS).run("emulator", n=20)
    assert_indices(result, "ST", np.array([times**0, times**2, 0 * times]) / (1 + times**2), 0.01)
    assert result.loo_predicted.shape == (20, 50)


def test_noise_is_not_attributed_to_inputs():
    rng = np.random.default_rng(0)
    study = Study(lambda x: rng.normal(compute_sum(x), 0.2), UNIT_INPUTS, stochastic=True)
    result = study.run("emulator", n=64)
    assert_indices(result, "ST", [0.2, 0.8, 0], 0.08)
    assert result.noise_share == pytest.approx(0.04 / (0.04 + 5 / 12), rel=0.5)


def test_unpredictable_output_gives_no_finding():
    study = Study(lambda x: np.sin(1e6 * x.sum(axis=1)), dict.fromkeys("abcdefgh", (0, 1)))
    result = study.run("emulator", n=40)
    assert (result.verdict == "cannot tell yet").all()
    assert (result.ST_high - result.ST_low == 1).all()
    assert "gives no finding" in result.attrs["notes"]


def test_larger_design_extends_the_smaller_one():
    def record_rows(*sizes):
        rows = []
        study = Study(lambda x: (rows.append(x.copy()), compute_sum(x))[1], UNIT_INPUTS)
        for n in sizes:
            study.run("emulator", n=n)
        return pd.DataFrame(np.vstack(rows)).drop_duplicates().to_numpy()

    rows = record_rows(19, 30)
    assert len(rows) == 30
    assert set(map(tuple, rows)) == set(map(tuple, record_rows(30)))


def test_sizes_beyond_the_limits_are_refused_before_any_run():
    with pytest.raises(LimitError, match="at most n=2,000"):
        Study(pytest.fail, UNIT_INPUTS).run("emulator", n=2001)
    with pytest.raises(LimitError, match="at most 100 inputs"):
        Study(pytest.fail, {f"x{j}": (0, 1) for j in range(101)}).run("emulator")


def test_too_few_successful_runs():
    study = Study(lambda x: np.where(x[:, 0] < 0.3, x[:, 1], np.nan), UNIT_INPUTS, failed="drop")
    with pytest.raises(ModelError, match="of 12 runs succeeded"):
        study.run("emulator", n=12)


def test_indices_describe_the_working_region():
    def model(x):
        return np.where(x[:, 1] < 0.5, compute_sum(x), np.nan)

    result = Study(model, UNIT_INPUTS, failed="drop").run("emulator", n=48)
    assert result.attrs["working_share"] == pytest.approx(0.5, abs=0.07)
    assert_indices(result, "ST", [0.5, 0.5, 0], 0.07)


def test_scattered_failures_leave_the_space_whole():
    def model(x):
        return np.where(x[:, 2] * 1e6 % 1 > 0.2, compute_sum(x), np.nan)

    result = Study(model, UNIT_INPUTS, failed="drop").run("emulator", n=32)
    assert result.attrs["failed_runs"] > 0
    assert_indices(result, "ST", [0.2, 0.8, 0], 0.001)


def test_directions_and_curves_need_no_further_run():
    study = Study(lambda x: x[:, 0] ** 2 - x[:, 1] * (1 + x[:, 0] / 4), UNIT_INPUTS)
    study.run("emulator", n=32)
    directions = study.get_summary().table.direction
    assert directions[["b", "c"]].tolist() == ["falls", ""]
    curve = study.compute_effects("b")
    np.testing.assert_allclose(curve.effect, 1.125 * (0.5 - curve.value), atol=0.01)
    assert curve.attrs["source"] == "emulator"
    assert study.evaluations == 32
