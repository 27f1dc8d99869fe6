"""Indices within the region where the model works, against exact values."""

import numpy as np
import pandas as pd
import pytest
from exact import RecordingModel, create_uniform_inputs
from scipy import stats

from gsa_widgets import Levels, Study

INPUTS = create_uniform_inputs(3)
#: On the triangle x0 + x1 < 1, for x0 + sign * x1 + x2.
EXPECTED_BY_SIGN = {
    1: {"S1": [0.1, 0.1, 0.6], "ST": [0.3, 0.3, 0.6], "shapley": [0.2, 0.2, 0.6]},
    -1: {"S1": [0.5, 0.5, 1 / 3], "ST": [1 / 6, 1 / 6, 1 / 3], "shapley": [1 / 3] * 3},
}


def create_triangle_model(sign):
    return lambda x: np.where(x[:, 0] + x[:, 1] < 1, x[:, 0] + sign * x[:, 1] + x[:, 2], np.nan)


def mark_scattered_failures(x, rate=0.1):
    return x.sum(axis=1) * 1e6 % 1 < rate


def assert_matches(result, expected, atol=0.03):
    for name in expected.keys() & result.data_vars.keys():
        values = np.pad(expected[name], (0, result.sizes["input"] - len(expected[name])))
        np.testing.assert_allclose(result[name], values, atol=atol, err_msg=name)
        assert (result[f"{name}_low"] <= values).all(), name
        assert (values <= result[f"{name}_high"]).all(), name


@pytest.mark.parametrize("sign", [1, -1])
def test_sobol_indices_are_those_of_working_region(sign):
    model = RecordingModel(create_triangle_model(sign))
    study = Study(model, INPUTS, failed="drop")
    cost, result = study.cost("sobol"), study.run("sobol")
    assert_matches(result, EXPECTED_BY_SIGN[sign])
    assert model.row_count == cost
    assert result.working_share == pytest.approx(0.5, abs=0.01)
    assert "where the model works" in study.get_summary().headline.lower()


@pytest.mark.parametrize("input_count", [3, 5], ids=["subsets", "permutations"])
def test_shapley_effects_are_those_of_working_region(input_count):
    study = Study(create_triangle_model(1), create_uniform_inputs(input_count), failed="drop")
    result = study.run("shapley", 1024)
    assert_matches(result, EXPECTED_BY_SIGN[1])
    assert result.shapley.sum() == pytest.approx(1)
    assert (result.verdict[3:] != "matters").all()


@pytest.mark.parametrize("method", ["sobol", "shapley"])
def test_region_restricts_dependent_inputs(method):
    """x3 is unread, and explains 0.64 of the variance of x2."""
    inputs = create_uniform_inputs(2) | dict.fromkeys(["x2", "x3"], stats.norm(0, 12**-0.5))
    study = Study(create_triangle_model(1), inputs, correlation={("x2", "x3"): 0.8}, failed="drop")
    expected = {
        "S1": [0.1, 0.1, 0.6, 0.384],
        "ST": [0.3, 0.3, 0.216, 0],
        "shapley": [0.2, 0.2, 0.408, 0.192],
    }
    assert_matches(study.run(method, 1024), expected, atol=0.04)


def test_region_of_another_shape_and_nonadditive_model():
    """On the band x1 = x0 + d with d in (0, 0.25), cyclically, the output is a function of d."""

    def model(x):
        difference = (x[:, 1] - x[:, 0]) % 1
        return np.where(difference < 0.25, 4 * difference + x[:, 2], np.nan)

    result = Study(model, INPUTS, failed="drop").run("sobol", 4096)
    assert_matches(result, {"S1": [0, 0, 0.5], "ST": [0.5, 0.5, 0.5]}, atol=0.06)


def test_region_over_levels():
    """Three of the four cells work, with the outputs 0, 1 and 1."""
    inputs = {"soil": Levels(["clay", "peat"]), "crop": Levels(["oat", "rye"]), "rain": (0, 1)}

    def model(x):
        score = (x.soil == "peat").astype(float) + (x.crop == "rye")
        return score.where(score < 2) + x.rain * (8 / 3) ** 0.5

    result = Study(model, inputs, failed="drop").run("sobol")
    assert_matches(result, {"S1": [0.125, 0.125, 0.5], "ST": [0.375, 0.375, 0.5]})


def test_each_output_has_its_own_region():
    def model(x):
        return np.column_stack([x.sum(axis=1), create_triangle_model(-1)(x)])

    result = Study(model, INPUTS, failed="drop").run("sobol", 512)
    assert_matches(result.isel(output=0), {"ST": [1 / 3] * 3}, atol=1e-3)
    assert_matches(result.isel(output=1), EXPECTED_BY_SIGN[-1])


def test_ingested_design_gives_the_same_indices_and_missing_runs_have_not_failed(tmp_path):
    model, study = create_triangle_model(1), Study(X=INPUTS, failed="drop")
    runs = pd.read_csv(study.export(tmp_path / "design.csv", n=1024))
    runs["y"] = model(runs[list(INPUTS)].to_numpy())
    study.ingest(runs[:2560])
    partial = study.run("sobol", 1024, partial=True)
    assert_matches(partial, EXPECTED_BY_SIGN[1])
    assert partial.working_share == pytest.approx(0.5, abs=0.02)
    failure = study.run("sobol", 1024, partial=True, output=np.isnan)
    assert_matches(failure, {"ST": [2 / 3, 2 / 3, 0]})
    study.ingest(runs[2560:])
    assert_matches(study.run("sobol", 1024), EXPECTED_BY_SIGN[1])


def test_noise_is_subtracted_within_region():
    rng, model = np.random.default_rng(0), create_triangle_model(1)
    study = Study(lambda x: model(x) + rng.normal(0, 0.15, len(x)), INPUTS, failed="drop")
    assert_matches(study.run("sobol", 2048), {"ST": EXPECTED_BY_SIGN[1]["ST"]}, atol=0.05)


def test_noise_is_subtracted_when_no_block_is_complete():
    rng = np.random.default_rng(0)

    def model(x):
        y = x[:, 0] + rng.normal(0, 0.15, len(x))
        return np.where(mark_scattered_failures(x, 0.3), np.nan, y)

    result = Study(model, create_uniform_inputs(12), failed="drop").run("sobol")
    assert_matches(result, {"ST": [1]}, atol=0.08)


def test_scattered_failures_cost_no_whole_blocks():
    weights = np.r_[4, 3, 2, 1, 1, 1, 1, 1, 0, 0]
    study = Study(
        lambda x: np.where(mark_scattered_failures(x), np.nan, x @ weights),
        create_uniform_inputs(10),
        failed="drop",
    )
    result, expected = study.run("sobol"), weights**2 / (weights @ weights)
    assert_matches(result, {"S1": expected, "ST": expected}, atol=0.015)
    assert result.dropped == 0
    assert result.failed_runs / result.model_runs == pytest.approx(0.1, abs=0.01)
    assert "working_share" not in result.attrs
    assert not result.ST[8:].any()
    assert (result.verdict[8:] == "negligible").all()


def test_second_order_indices_need_independent_inputs():
    def model(x):
        return np.where(mark_scattered_failures(x), np.nan, (x[:, 0] - 0.5) * x[:, 1])

    result = Study(model, INPUTS, failed="drop").run("sobol", 2048, second_order=True)
    assert result.S2_low[0, 1] < 0.25 < result.S2_high[0, 1] < 0.33
    assert result.S2[0, 2] == 0
    study = Study(create_triangle_model(1), INPUTS, failed="drop")
    result = study.run("sobol", 128, second_order=True)
    assert result.S2.isnull().all()
    assert "S2 requires independent inputs" in result.notes


@pytest.mark.parametrize(("method", "n"), [("sobol", 4), ("sobol", 128), ("shapley", 128)])
def test_few_feasible_pairs_give_no_verdict(method, n):
    def model(x):
        return np.where(x.sum(axis=1) < (0.7 if n > 4 else 1.3), x[:, 0] + x[:, 1], np.nan)

    result = Study(model, INPUTS, failed="drop").run(method, n)
    assert not (result.verdict == "negligible").any()


@pytest.mark.parametrize(
    ("method", "scope"),
    [("morris", "under-represents the edge"), ("pawn", "where the model works")],
)
def test_other_methods_say_what_they_describe(method, scope):
    result = Study(create_triangle_model(1), INPUTS, failed="drop").run(method)
    assert scope in result.notes
    assert "output=np.isnan" in result.notes
