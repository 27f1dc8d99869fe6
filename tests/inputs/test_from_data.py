import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from exact import RecordingModel, linear_model
from scipy import sparse, stats

from gsa_widgets import InputError, Levels, Study

N = 60


def create_mixed_frame():
    rng = np.random.default_rng(0)
    missing = rng.random(N) < 0.2
    return pd.DataFrame(
        {
            "float": np.where(missing, np.nan, rng.lognormal(size=N)),
            "single": rng.normal(size=N).astype("float32"),
            "small": rng.integers(-3, 3, N).astype("int8"),
            "huge": 2**60 + rng.integers(0, 5, N),
            "flag": rng.random(N) < 0.3,
            "nullable": pd.array(np.where(missing, None, rng.integers(0, 4, N)), dtype="Int64"),
            "maybe": pd.array(np.where(missing, None, rng.random(N) < 0.5), dtype="boolean"),
            "text": pd.Series(
                np.where(missing, None, rng.choice(["a", "b", "c"], N)), dtype="string"
            ),
            "objects": pd.Series(np.where(missing, None, rng.choice(["u", "v"], N)), dtype=object),
            "mixed": pd.Series([1, "one", 2.5] * (N // 3), dtype=object),
            "money": [Decimal(int(v)) / 4 for v in rng.integers(0, 9, N)],
            "category": pd.Categorical(rng.choice(["x", "y"], N), categories=["z", "y", "x"]),
            "grade": pd.Categorical(rng.choice(["lo", "hi"], N), ["lo", "hi"], ordered=True),
            "when": pd.Timestamp("2020-01-01", tz="UTC")
            + pd.to_timedelta(rng.integers(0, 9, N), "D"),
            "day": [dt.date(2020, 1, int(d)) for d in rng.integers(1, 9, N)],
            "wait": pd.to_timedelta(np.where(missing, np.nan, rng.integers(0, 5, N)), "s"),
            "arrow": pd.array(rng.integers(0, 5, N), dtype="int64[pyarrow]"),
            "same": "always",
            "empty": np.nan,
            "never": pd.NaT,
            7: rng.random(N),
        }
    )


@pytest.mark.parametrize("sampling", ["independent", "data"])
@pytest.mark.parametrize("method", ["sobol", "morris"])
def test_model_receives_original_columns_dtypes_and_values(method, sampling):
    X = create_mixed_frame()
    before = X.copy(deep=True)
    model = RecordingModel(lambda frame: frame["single"] + frame["flag"])
    result = Study(model, X, sampling=sampling).run(method, n=16)
    assert list(result.input.values) == [str(label) for label in X]
    for batch in model.batches:
        pd.testing.assert_series_equal(batch.dtypes, X.dtypes)
    received = pd.concat(model.batches)
    for label in X:
        assert set(map(repr, received[label])) <= set(map(repr, X[label])), label
    assert received["float"].isna().any()
    pd.testing.assert_frame_equal(X, before)


def test_polars_frames_keep_their_schema_and_nulls():
    rng = np.random.default_rng(0)
    X = pl.DataFrame(
        {
            "a": rng.random(N),
            "count": pl.Series([1, 2, None] * 20, dtype=pl.Int16),
            "text": ["p", None, "q", "r"] * 15,
            "grade": pl.Series(["lo", "hi"] * 30, dtype=pl.Enum(["lo", "hi"])),
            "flag": [True, None, False] * 20,
            "day": [dt.date(2020, 1, d) for d in range(1, 7)] * 10,
            "nan": [1.5, float("nan")] * 30,
        }
    )
    model = RecordingModel(lambda frame: frame["a"])
    result = Study(model, X, sampling="independent").run("sobol", n=64)
    assert all(batch.schema == X.schema for batch in model.batches)
    received = pl.concat(model.batches)
    for name in X.columns[1:]:
        assert set(map(repr, received[name])) == set(map(repr, X[name]))
    assert result.ST.values == pytest.approx([1, 0, 0, 0, 0, 0, 0], abs=0.05)


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint64", "bool", "object", "U3"])
def test_arrays_keep_their_dtype(dtype):
    X = np.random.default_rng(0).integers(0, 3, (N, 3)).astype(dtype)
    model = RecordingModel(lambda x: x[:, 0] == X[0, 0])
    result = Study(model, X, sampling="independent").run("morris", n=16)
    assert {batch.dtype for batch in model.batches} == {X.dtype}
    assert set(model.rows.ravel()) <= set(X.ravel())
    assert list(result.input.values) == ["x0", "x1", "x2"]
    assert list(result.mu_star > 0) == [True, False, False]


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array, sparse.coo_matrix])
def test_sparse_data_gives_the_dense_result(container):
    rng = np.random.default_rng(0)
    dense = np.where(rng.random((200, 4)) < 0.3, rng.normal(size=(200, 4)), 0)
    model = RecordingModel(lambda x: linear_model(x.toarray()))
    actual = Study(model, container(dense), sampling="independent").run("sobol", n=128)
    expected = Study(linear_model, dense, sampling="independent").run("sobol", n=128)
    assert {type(batch) for batch in model.batches} == {container}
    np.testing.assert_allclose(actual.ST, expected.ST, atol=1e-12)


def test_data_is_sampled_from_empirical_marginals():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random(2000), rng.random(2000) < 0.01])
    expected = X.var(axis=0) / X.var(axis=0).sum()
    result = Study(lambda x: x.sum(axis=1), X, sampling="independent").run("sobol", n=4096)
    assert result.ST.values == pytest.approx(expected, abs=0.01)


def test_row_function_receives_original_value_types():
    X = pd.DataFrame({"count": [1, 2, 3, 4], "weight": [0.5, 1.5, 0.5, 2.5]})
    model = RecordingModel(lambda row: range(row["count"])[-1] + row["weight"])
    Study(model, X, vectorized=False, sampling="independent").run("sobol", n=16)
    assert {type(row["count"]) for row in model.batches} == {int}


def test_study_copies_data():
    X = np.random.default_rng(0).random((50, 3))
    study = Study(linear_model, X, sampling="independent")
    expected = Study(linear_model, X.copy(), sampling="independent").run("morris")
    X[:] = 0
    assert study.run("morris").identical(expected)


def test_set_input_preserves_dtype_and_levels():
    model = RecordingModel(lambda frame: frame["single"])
    study = Study(model, create_mixed_frame(), sampling="independent")
    study.set_input("small", (10, 12))
    study.set_input("text", Levels(["c", "a"]))
    study.set_input("single", stats.norm(100, 1))
    study.run("sobol", n=32)
    received = pd.concat(model.batches)
    pd.testing.assert_series_equal(received.dtypes, create_mixed_frame().dtypes)
    assert set(received["small"]) == {10, 11, 12}
    assert set(received["text"]) == {"a", "c"}
    assert received["single"].min() > 90
    for name, declaration, message in [
        ("small", (0, 1000), "cannot hold"),
        ("small", stats.norm(), "cannot hold"),
        ("text", Levels(["d"]), "no level 'd'"),
        ("text", (0, 1), "not numeric"),
    ]:
        with pytest.raises(InputError, match=message):
            study.set_input(name, declaration)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (None, "X is missing"),
        (np.ones(5), "reshape"),
        (np.ones((5, 2, 2)), "Flatten"),
        (np.ones((1, 3)), "at least two rows"),
        ([[1, 2], [3]], "differ in length"),
        (3.5, "cannot be a float"),
        (pd.DataFrame([[1, 2], [3, 4]], columns=["a", "a"]), "share a name: 'a'"),
        (pd.DataFrame({"a": [1, 2], "b": [[1], [2]]}), "'b' holds values that cannot"),
        (pd.DataFrame({"a": [1, 2], "b": [0, np.inf]}), "'b' holds an infinite"),
        (pd.DataFrame({"a": [1, 2], "z": [1j, 2j]}), "'z' is complex"),
    ],
)
def test_invalid_data_raises_input_error(X, message):
    with pytest.raises(InputError, match=message):
        Study(linear_model, X)


def test_duplicate_rows_are_not_detected_as_dependence():
    X = np.random.default_rng(0).random((300, 3))
    assert Study(linear_model, np.tile(X, (5, 1))).run("morris", 8).sampling == "independent"
    assert (
        Study(linear_model, np.tile(X.cumsum(axis=1), (5, 1))).run("morris", 8).sampling == "data"
    )


def test_numeric_strings_in_y_raise_input_error():
    X = np.random.default_rng(0).random((300, 3))
    with pytest.raises(InputError, match="to_numeric"):
        Study(X=X, y=X[:, 0].round(3).astype(str))


@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
@pytest.mark.parametrize(
    "last", ["2021-10-31", "2021-06-01 10:00:00.25", "2021-06-01 10:00:00.000000001"]
)
def test_format_levels_matches_str(last, zone):
    times = pd.to_datetime(["1969-01-02 03:04:05", None, last], format="ISO8601").tz_localize(zone)
    X = pd.DataFrame({"time": times, "text": ["b", None, "a"]})
    for column in Study(X=X.assign(nullable=X.text.astype("string"))).inputs.columns:
        assert list(column.format_levels()) == [str(level) for level in column.levels]
