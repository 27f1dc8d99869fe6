"""Linear regression and Pearson's correlation."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from exact import create_uniform_inputs, linear_model
from reference_problems import PROBLEMS

from gsa_widgets import Study


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 3)) @ rng.normal(size=(3, 3)) * [1, 100, 0.01] + [0, 1e6, 0]
    return x, x @ [1, -0.02, 0] + rng.normal(size=500)


def test_coefficients_match_lstsq(data):
    x, y = data
    result = Study(X=x, y=y).run("linear")
    slopes, residual = np.linalg.lstsq(x - x.mean(axis=0), y - y.mean())[:2]
    np.testing.assert_allclose(result.coefficient, slopes)
    np.testing.assert_allclose(result.SRC, slopes * x.std(axis=0) / y.std())
    for method_result in (result, Study(X=x, y=y).run("pearson")):
        assert method_result.R2.item() == pytest.approx(1 - residual[0] / 500 / y.var())


def test_correlations_exclude_missing_values(data):
    x, y = data
    x[::3, 1] = np.nan
    result = Study(X=x, y=y).run("pearson")
    np.testing.assert_allclose(result.r, pd.DataFrame(x).corrwith(pd.Series(y)))
    assert "'x1'" in result.attrs["notes"]


def test_missing_values_do_not_bias_slopes(data):
    x = data[0]
    x[::3, 0] = x[::3, 1] = np.nan
    result = Study(X=x, y=np.nan_to_num(-2 * x[:, 0], nan=7) + x[:, 2]).run("linear")
    np.testing.assert_allclose(result.coefficient, [-2, 0, 1], atol=1e-8)


@pytest.mark.parametrize(("key", "name"), [("pearson", "r"), ("linear", "SRC")])
def test_categorical_index_is_unsigned(key, name):
    problem = PROBLEMS["categorical"]
    result = Study(X=problem.inputs, y=-problem.model(problem.inputs)).run(key)
    np.testing.assert_allclose(
        result[name], problem.reference_values[name] * [1, -1, -1], atol=0.002
    )
    assert "'colour'" in result.attrs["notes"]


def test_group_has_src_but_no_coefficient():
    study = Study(linear_model, create_uniform_inputs(3), groups={"rest": ["x0", "x2"]})
    result = study.run("linear")
    np.testing.assert_allclose(result.SRC**2, [0.2, 0.8], atol=0.02)
    np.testing.assert_allclose(result.coefficient, [np.nan, 2])


def test_collinear_inputs_are_unidentifiable_unless_grouped(data):
    x, y = data
    study = Study(X=np.column_stack([x, 2 * x[:, 0]]), y=y)
    result, baseline = study.run("linear"), Study(X=x, y=y).run("linear")
    assert result.SRC.isnull().values.tolist() == [True, False, False, True]
    assert "not identifiable" in result.attrs["notes"]
    study.groups = {"both": ["x0", "x3"]}
    np.testing.assert_allclose(study.run("linear").SRC[0], abs(baseline.SRC[0]), rtol=0.01)


@pytest.fixture(scope="module")
def genotypes():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 3, (400, 4000), np.int8)
    return x, 2.0 * x[:, 7] - x[:, 3000] + 0.3 * rng.normal(size=400)


def test_more_inputs_than_rows(genotypes):
    x, y = genotypes
    result = Study(X=x, y=y, sampling="independent").run("linear")
    np.testing.assert_allclose(result.coefficient[[7, 3000]], [2, -1], atol=0.1)
    assert np.flatnonzero(result.verdict == "matters").tolist() == [7, 3000]
    assert result.SRC.count() < 10
    assert "too many" in result.attrs["notes"]
    noise = np.random.default_rng(1).normal(size=400)
    assert Study(X=x, y=noise, sampling="independent").run("linear").R2 < 0.1


@pytest.mark.parametrize("key", ["rbd_fast", "delta", "pawn", "pearson", "linear"])
def test_wide_data_builds_no_square_matrix(key, genotypes):
    study = Study(X=genotypes[0], y=genotypes[1], sampling="independent")
    tracemalloc.start()
    result = study.run(key)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000**2 * 4
    assert abs(result[result.attrs["headline"]]).argmax("input") == 7
