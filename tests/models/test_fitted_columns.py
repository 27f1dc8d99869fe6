"""An estimator gets its columns in the order that it was fitted on, whatever the order of X."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost as xgb
from sklearn.linear_model import LinearRegression

from gsa_widgets import ModelError, Study

X = pd.DataFrame(np.random.default_rng(0).random((300, 3)), columns=["soil depth", "b", "c"])
Y = X["soil depth"]
ROTATED = ["b", "c", "soil depth"]
LGB = {"n_estimators": 8, "verbose": -1, "n_jobs": 1}
MODELS = {
    "linear": lambda: LinearRegression().fit(X, Y),
    "LightGBM": lambda: lgb.LGBMRegressor(**LGB).fit(X, Y),
    "LightGBM's Booster": lambda: lgb.LGBMRegressor(**LGB).fit(X, Y).booster_,
    "XGBoost": lambda: xgb.XGBRegressor(n_estimators=8, n_jobs=1).fit(X, Y),
    "XGBoost's Booster": lambda: xgb.train({"nthread": 1}, xgb.DMatrix(X, Y), 8),
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "inputs",
    [dict.fromkeys(ROTATED, (0, 1)), X[ROTATED], pl.from_pandas(X[ROTATED])],
    ids=["declared", "pandas", "polars"],
)
def test_inputs_are_matched_by_name(model, inputs):
    result = Study(MODELS[model](), inputs, sampling="independent").run("sobol", 128)
    assert list(result.input) == ROTATED
    np.testing.assert_allclose(result.ST, [0, 0, 1], atol=0.05)


def test_tree_shap_matches_inputs_by_name():
    mean_abs = (
        Study(MODELS["LightGBM"](), X[ROTATED], sampling="independent").run("shap", 32).mean_abs
    )
    assert mean_abs[2] > 20 * mean_abs[:2].max()


def test_partial_match_in_another_order_is_rejected():
    with pytest.raises(ModelError, match="without 'soil_depth'"):
        Study(MODELS["LightGBM"](), dict.fromkeys(["b", "c", "depth"], (0, 1))).run("morris", 4)


def test_array_is_matched_by_position():
    model = lgb.LGBMRegressor(**LGB).fit(X.set_axis(["x1", "x2", "x3"], axis=1), Y).booster_
    assert Study(model, X.to_numpy(), sampling="independent").run("sobol", 64).ST[0] > 0.9


@pytest.mark.parametrize("names", [["B", "C", "Soil Depth"], [" B", "C ", "soil-depth"]])
def test_matching_ignores_case_and_spacing(names):
    result = Study(MODELS["LightGBM"](), dict.fromkeys(names, (0, 1))).run("sobol", 128)
    np.testing.assert_allclose(result.ST, [0, 0, 1], atol=0.05)


def test_names_differing_only_in_case_stay_distinct():
    model = lgb.LGBMRegressor(**LGB).fit(X.set_axis(["T", "t", "c"], axis=1), Y)
    result = Study(model, dict.fromkeys(["C", "t", "T"], (0, 1))).run("sobol", 128)
    np.testing.assert_allclose(result.ST, [0, 0, 1], atol=0.05)
