"""Invariances of every registered method."""

import copy

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from every_method import (
    assert_intervals_overlap,
    assert_results_close,
    get_index_names,
    get_primary_index,
    is_given_data,
    parametrize_methods,
    run_method,
)
from exact import create_uniform_inputs, linear_model

from gsa_widgets.methods.registry import METHODS

#: Methods that draw nothing at random once they have their rows.
DETERMINISTIC_METHODS = ("rbd_fast", "delta", "pawn", "pearson", "linear")
OUTPUT_UNIT_EXPONENTS = {
    "mu": 1,
    "mu_star": 1,
    "sigma": 1,
    "mean_abs": 1,
    "coefficient": 1,
    "nu": 2,
}
INPUT_UNIT_EXPONENTS = {"coefficient": -1, "nu": -2}


def nonlinear_model(x):
    x = np.asarray(x)
    return x[:, 0] + 2 * x[:, 1] ** 2 + x[:, 0] * x[:, 1]


def mixed_type_model(frame):
    colour = frame.colour.map(lambda name: {"red": 0, "green": 2, "blue": 1}[name[1:]])
    return colour.astype(float) + 3 * frame.width + frame.dose * (1 + frame.width.round())


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "colour": rng.choice(["1red", "2green", "3blue"], 400, p=[0.5, 0.3, 0.2]),
            "width": rng.random(400),
            "dose": rng.integers(0, 3, 400),
            "unused": np.where(rng.random(400) < 0.2, np.nan, rng.integers(0, 40, 400)),
        }
    )


def run_on_table(key, table):
    """Run a given-data method on the data alone, and any other on the model."""
    if METHODS[key].is_given_data:
        return run_method(key, None, table, mixed_type_model(table))
    return run_method(key, mixed_type_model, table)


def assert_unchanged(key, first, second):
    if key in DETERMINISTIC_METHODS:
        assert_results_close(first, second)
    else:
        assert_intervals_overlap(first, second)


@parametrize_methods()
def test_invariant_to_row_order(key, table):
    by_output = table.iloc[mixed_type_model(table).argsort().to_numpy()]
    first = run_on_table(key, table)
    assert_results_close(first, run_on_table(key, by_output), get_index_names(first))


@parametrize_methods()
def test_invariant_to_column_order(key, table):
    reordered = run_on_table(key, table[table.columns[::-1]]).sel(input=list(table))
    assert_unchanged(key, run_on_table(key, table), reordered)


@parametrize_methods()
def test_invariant_to_category_labels(key, table):
    recoded = table.replace({"colour": {"1red": "2red", "2green": "3green", "3blue": "1blue"}})
    assert_unchanged(key, run_on_table(key, table), run_on_table(key, recoded))


@parametrize_methods()
def test_invariant_to_input_names(key):
    renamed = run_method(key, nonlinear_model, dict.fromkeys(["z", "größe", "a b"], (0, 1)))
    assert renamed.input.values.tolist() == ["z", "größe", "a b"]
    assert_results_close(run_method(key, nonlinear_model, create_uniform_inputs(3)), renamed)


@parametrize_methods()
@pytest.mark.parametrize(("shift", "scale"), [(1e4, 8), (0, 2.0**-300)])
def test_equivariant_to_affine_output_transform(key, shift, scale):
    first, transformed = (
        run_method(key, nonlinear_model, create_uniform_inputs(3)),
        run_method(key, lambda x: shift + scale * nonlinear_model(x), create_uniform_inputs(3)),
    )
    for name in get_index_names(first):
        restored = transformed[name] / scale ** OUTPUT_UNIT_EXPONENTS.get(name, 0)
        # Rounding breaks the ties between a forest's equally good splits.
        atol = 0.02 if key == "forest" else 1e-6
        np.testing.assert_allclose(restored, first[name], atol=atol, err_msg=name)
    assert (first.verdict == transformed.verdict).all()


@parametrize_methods()
def test_equivariant_to_affine_input_transform(key):
    first = run_method(key, nonlinear_model, create_uniform_inputs(3))
    shift, scale = np.array([1000, 0, -5]), np.array([64, 2.0**-30, 1])
    ranges = {f"x{j}": (shift[j], shift[j] + scale[j]) for j in range(3)}
    transformed = run_method(key, lambda x: nonlinear_model((x - shift) / scale), ranges)
    for name in get_index_names(first):
        restored = transformed[name].values / scale ** INPUT_UNIT_EXPONENTS.get(name, 0)
        atol = 0.02 if key == "forest" else 1e-5
        np.testing.assert_allclose(restored, first[name], atol=atol, err_msg=name)


@pytest.mark.parametrize("key", ["delta", "pawn"])
@pytest.mark.parametrize("monotone", [lambda y: np.exp(9 * y), lambda y: -np.sqrt(y)])
def test_invariant_to_monotone_output_transform(key, monotone, table):
    for y in (mixed_type_model(table), mixed_type_model(table).round()):
        first, mapped = run_method(key, None, table, y), run_method(key, None, table, monotone(y))
        assert_results_close(
            first, mapped, [name for name in get_index_names(first) if name != "S1"]
        )


@parametrize_methods()
def test_unused_and_fixed_inputs_do_not_matter(key):
    result = run_method(key, linear_model, create_uniform_inputs(3) | {"fixed": (2, 2)})
    scores = np.abs(get_primary_index(result).values)
    floor = result.noise_floor.values[2] if "noise_floor" in result else 0
    assert scores[2] <= max(1.5 * floor, 0.002)
    assert scores[3] < 1e-15
    assert result.verdict.values[:2].tolist() == ["matters", "matters"]
    assert "matters" not in result.verdict.values[2:]


#: The score for y = x, where it is not 1. PAWN's is limited by the width of its slices.
SINGLE_INPUT_SCORES = {"dgsm": 12 / np.pi**2, "pawn": 0.7, "shap": 0.25, "forest": 2}


@parametrize_methods(lambda method: method.key != "rsa")
def test_single_input_has_known_score(key):
    result = run_method(key, lambda x: x[:, 0], create_uniform_inputs(1))
    assert get_primary_index(result).item() == pytest.approx(
        SINGLE_INPUT_SCORES.get(key, 1), rel=0.1 if key in SINGLE_INPUT_SCORES else 0.01
    )


@parametrize_methods(
    lambda method: method.supports_groups and method.primary_index in ("ST", "shapley", "SRC")
)
def test_single_group_scores_one(key):
    result = run_method(
        key, linear_model, create_uniform_inputs(3), groups={"all": ["x0", "x1", "x2"]}
    )
    assert get_primary_index(result).sel(input="all") == pytest.approx(1, abs=0.02)


@parametrize_methods(lambda method: not method.supports_groups)
def test_method_without_group_support_adds_note(key):
    result = run_method(key, linear_model, create_uniform_inputs(3), groups={"pair": ["x0", "x1"]})
    assert result.input.values.tolist() == ["x0", "x1", "x2"]
    assert "does not support groups" in result.attrs["notes"]


# A method that suggests rows chooses them for all the outputs together.
@parametrize_methods(lambda method: method.suggest_rows is None)
def test_outputs_are_estimated_independently(key):
    models = nonlinear_model, lambda x: 1e6 * (x[:, 2] > 0.7) - x[:, 0]
    joint = run_method(
        key, lambda x: np.column_stack([f(x) for f in models]), create_uniform_inputs(3)
    )
    for k, model in enumerate(models):
        single = run_method(key, model, create_uniform_inputs(3))
        assert_results_close(single, joint.isel(output=k))
        assert (single.verdict.values == joint.verdict.values[:, k]).all()


@parametrize_methods()
def test_seed_determines_result_without_side_effects(key, table):
    before, state = table.copy(deep=True), copy.deepcopy(np.random.get_state())
    first = run_method(key, mixed_type_model, table, seed=0)
    np.testing.assert_equal(np.random.get_state(), state)
    pd.testing.assert_frame_equal(table, before)
    np.random.random()
    xr.testing.assert_identical(first, run_method(key, mixed_type_model, table, seed=0))
    assert not get_primary_index(first).equals(
        get_primary_index(run_method(key, mixed_type_model, table, seed=1))
    )
    np.random.set_state(state)


@parametrize_methods()
def test_intervals_contain_estimates(key, table):
    result = run_on_table(key, table)
    assert np.isfinite(get_primary_index(result)).all()
    for name in get_index_names(result):
        tolerance = 1e-12 + 0.01 * (name in ("ST", "S1"))
        assert not (result[f"{name}_low"] > result[name] + tolerance).any(), name
        assert not (result[f"{name}_high"] < result[name] - tolerance).any(), name


@parametrize_methods(is_given_data)
def test_given_data_methods_have_a_noise_floor(key, table):
    assert (run_on_table(key, table).noise_floor >= 0).all()
