import math
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial, wraps

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats

from gsa_widgets import Levels, ModelError, Study

BOX = dict.fromkeys("abc", (0, 1))


def compute_total_indices(model, X=BOX, **options):
    return Study(model, X, **options).run("sobol", 128).ST.values


def assert_linear_indices(model, X=BOX, **options):
    """Assert the indices of a + 2 * b."""
    actual = compute_total_indices(model, X, **options)
    np.testing.assert_allclose(actual, [0.2, 0.8, 0], atol=0.02)


def add_weighted(weight, a, b):
    return a + weight * b


@wraps(add_weighted)
def forward_arguments(*args, **kwargs):
    return add_weighted(*args, **kwargs)


@wraps(add_weighted)
def unpack_columns(x):
    return add_weighted(2, x.T[0], x.T[1])


class Simulator:
    def __call__(self, b, a):
        return a + 2 * b


MODELS = {
    "required": lambda a, b, c: a + 2 * b,
    "defaults": lambda a=1, b=2, c=3: a + 2 * b,
    "reordered subset": lambda b, a: a + 2 * b,
    "keyword-only": lambda *, c, b, a: a + 2 * b,
    "positional-only": lambda b, a, /: a + 2 * b,
    "constant between": lambda a, weight=2, b=0: a + weight * b,
    "constant first": lambda weight=2, a=0, b=0: a + weight * b,
    "kwargs": lambda **inputs: inputs["a"] + 2 * inputs["b"],
    "remaining kwargs": lambda a, c, **inputs: a + 2 * inputs["b"],
    "positional partial": partial(add_weighted, 2),
    "keyword partial": partial(add_weighted, weight=2),
    "decorated": partial(forward_arguments, 2),
    "vectorize": np.vectorize(lambda a, b: math.fsum([a, 2 * b])),
    "object": Simulator(),
    "method": Simulator().__call__,
    "replicates": [Simulator(), lambda x: x.T[0] + 2 * x.T[1]],
    # These take the whole batch or row.
    "batch named as an input": lambda a: a.T[0] + 2 * a.T[1],
    "batch with constants named as inputs": lambda x, a=1, b=2: a * x.T[0] + b * x.T[1],
    "batch with kwargs": lambda a, **options: a.T[0] + 2 * a.T[1],
    "batch in args": lambda *args: args[0].T[0] + 2 * args[0].T[1],
    "batch decorator": unpack_columns,
}


@pytest.mark.parametrize("vectorized", [True, False])
@pytest.mark.parametrize("name", MODELS)
def test_signature_decides_how_inputs_are_passed(name, vectorized):
    assert_linear_indices(MODELS[name], vectorized=vectorized)


@pytest.mark.parametrize(
    ("model", "vectorized"),
    [(lambda x: x[:, 0], True), (lambda x: x[0], False), (lambda *, x: math.exp(x), False)],
)
def test_single_input_named_as_the_parameter(model, vectorized):
    actual = compute_total_indices(model, {"x": (0, 1)}, vectorized=vectorized)
    np.testing.assert_allclose(actual, [1], atol=0.02)


@pytest.mark.parametrize("vectorized", [True, False])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame])
def test_named_inputs_are_decoded(convert, vectorized):
    rng = np.random.default_rng(0)
    X = convert({"soil": rng.choice(["clay", "sand"], 40), "count": rng.integers(0, 3, 40)})

    def model(count, soil):
        count += 1  # Arguments are writable, and integers can index.
        return np.array([0, 1, 2, 4])[count] * (soil == "clay")

    def batch_model(x):
        return model(np.array(x["count"]), np.array(x["soil"]))

    actual = compute_total_indices(model, X, vectorized=vectorized)
    np.testing.assert_array_equal(actual, compute_total_indices(batch_model, X))


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_matrix_columns_are_passed_by_name(convert):
    X = np.random.default_rng(0).random((40, 3))
    actual = compute_total_indices(lambda x1, x0: x0 + 2 * x1, convert(X))
    np.testing.assert_allclose(actual, compute_total_indices(lambda x: x[:, 0] + 2 * x[:, 1], X))


def test_wide_trajectory_passes_inputs_by_name():
    result = Study(lambda x0, x1: x0 + 2 * x1, {f"x{j}": (0, 1) for j in range(5000)}).run(
        "morris", 2
    )
    np.testing.assert_allclose(result.mu_star[:3] / result.mu_star[0], [1, 2, 0])


@pytest.mark.parametrize("executor_type", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_names_work_on_executors(executor_type):
    X = BOX | {"c": stats.truncate(stats.Normal(), lb=0)}
    with executor_type(2) as executor:
        assert_linear_indices(MODELS["keyword partial"], X, executor=executor)
        for model in (MODELS["defaults"], lambda row: row["a"] + 2 * row["b"]):
            assert_linear_indices(model, X, vectorized=False, executor=executor)


@pytest.mark.parametrize("X", [BOX, BOX | {"c": Levels(["clay", "sand"])}])
def test_row_is_read_by_name(X):
    assert_linear_indices(lambda row: row["a"] + 2 * row["b"], X, vectorized=False)


def test_named_row_works_as_an_array():
    def model(row):
        a, b, _ = row
        assert isinstance(row, np.ndarray) and row.copy()["b"] == row[1] == b
        for array in (row[::-1], 2 * row, pickle.loads(pickle.dumps(row))):
            assert type(array) is np.ndarray
        assert type(row.sum()) is np.float64
        row["b"] *= 2
        row *= [1, 1, 0]
        return row @ np.ones(3) + a - row["a"]

    assert_linear_indices(model, vectorized=False)


def test_only_some_rows_are_read_by_name():
    def model(row):
        row[1] *= 2
        return row[1] + (row["a"] if row[2] > 0.99 else row[0])

    expected = compute_total_indices(lambda x: x[:, 0] + 2 * x[:, 1])
    np.testing.assert_array_equal(compute_total_indices(model, vectorized=False), expected)


class RowPredictor:
    def predict(self, row):
        return row.sum()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda row: row[:, 0], "too many indices"),
        (lambda row: row["aa"], "Did you mean 'a'"),
        (lambda row: {"y": []}, "shape"),
        (lambda p, q, r: p, "required parameters 'p', 'q'"),
        (lambda a, b, weight: a, "required parameters 'weight'"),
        (add_weighted, "required parameters 'weight'"),
        ([lambda row: row[:, 0]] * 2, "too many indices"),
        (RowPredictor(), "shape"),
    ],
)
def test_advice_omits_option_that_was_passed(model, message):
    with pytest.raises(ModelError, match=message) as error:
        compute_total_indices(model, vectorized=False)
    assert "vectorized" not in str(error.value)


@pytest.mark.parametrize(
    "model", [lambda a, b: math.sin(a), lambda a, b: a if a > b else b, lambda row: row["a"]]
)
def test_scalar_function_is_advised_to_run_by_row(model):
    with pytest.raises(ModelError, match="vectorized=False"):
        compute_total_indices(model)
