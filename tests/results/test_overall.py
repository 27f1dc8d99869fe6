import io

import numpy as np
import pandas as pd
import pytest
from exact import create_uniform_inputs

from gsa_widgets import Study
from gsa_widgets.results.long_table import format_results_csv
from gsa_widgets.results.summary import create_summary, resolve_output


def model(x):
    """The variances are 1, 8 and 0 twelfths, of which x0 causes 1 and 4, and x1 causes 4."""
    return np.column_stack([x[:, 0], 2 * x[:, 0] + 2 * x[:, 1], np.ones(len(x))])


@pytest.mark.parametrize(
    ("method", "index"),
    [("sobol", "ST"), ("sobol", "S1"), ("shapley", "shapley"), ("efast", "ST"), ("rbd_fast", "S1")],
)
def test_overall_index_is_weighted_by_variances(method, index):
    result = Study(model, create_uniform_inputs(3)).run(method)
    np.testing.assert_allclose(result[f"{index}_overall"], [5 / 9, 4 / 9, 0], atol=0.02)
    np.testing.assert_allclose(result.variance_weight, [1 / 9, 8 / 9, 0], atol=0.01)
    assert result.verdict_overall.values.tolist() == ["matters", "matters", "negligible"]


def test_overall_interval_includes_error_of_weights():
    """Each output's indices are exactly 0 and 1, so only the weights are uncertain."""
    results = [
        Study(lambda x: x**4, create_uniform_inputs(2), seed=seed).run("sobol", 100)
        for seed in range(20)
    ]
    assert sum(r.ST_overall_low[0] <= 0.5 <= r.ST_overall_high[0] for r in results) >= 18


def test_overall_index_of_replicates_with_extreme_scale():
    models = [lambda x: 1e200 * model(x), lambda x: 1e200 * model(x) + 1e200]
    result = Study(models, create_uniform_inputs(3)).run("sobol", 256)
    np.testing.assert_allclose(result.ST_overall, [5 / 9, 4 / 9, 0], atol=0.01)


@pytest.mark.parametrize(
    ("labels", "is_series"),
    [
        (range(7), True),
        (range(3), False),
        ([0.5, 1.0], True),
        (["level[0]", "level[1]"], True),
        ([f"{time / 2:g} s" for time in range(7)], True),
        (pd.date_range("2024-01-28", periods=7), True),
        (list("abcdefg"), False),
    ],
)
def test_only_series_open_on_all_outputs(labels, is_series):
    weights = np.arange(2 * len(labels)).reshape(2, -1)
    study = Study(lambda x: pd.DataFrame(x @ weights, columns=labels), create_uniform_inputs(2))
    assert (resolve_output(study.run("sobol", 64)) is None) == is_series


def test_overall_headline_takes_share_that_reliance_measures():
    t = np.linspace(0, 1, 9)
    result = Study(lambda x: x[:, :1] * t, create_uniform_inputs(3)).run("reliance")
    assert create_summary(result, None).headline.startswith("1 of 3 inputs explains 100%")


def test_csv_has_one_overall_row_for_each_input():
    result = Study(model, create_uniform_inputs(3)).run("sobol", 64)
    rows = pd.read_csv(io.StringIO(format_results_csv([result]))).query("index == 'ST_overall'")
    np.testing.assert_allclose(rows[["value", "low"]].T, [result.ST_overall, result.ST_overall_low])
    assert (
        rows.output.isna().all() and rows.verdict.tolist() == result.verdict_overall.values.tolist()
    )
