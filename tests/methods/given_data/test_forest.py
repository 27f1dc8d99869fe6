"""Random forest importances against scikit-learn and the total Sobol indices."""

import numpy as np
import pandas as pd
from exact import create_uniform_inputs, linear_model
from sklearn.ensemble import RandomForestRegressor

from gsa_widgets import Study


def test_permutation_importance_is_twice_total_index():
    result = Study(linear_model, create_uniform_inputs(3)).run("forest")
    np.testing.assert_allclose(result.permutation / 2, [0.2, 0.8, 0], atol=0.03)
    assert result.R2 > 0.98
    assert result.verdict.values.tolist() == ["matters", "matters", "negligible"]


def test_impurity_matches_scikit_learn():
    X = np.random.default_rng(0).random((800, 4))
    y = np.sin(6 * X[:, 0]) + 2 * X[:, 1] * X[:, 2]
    expected = RandomForestRegressor(30, random_state=0).fit(X, y).feature_importances_
    np.testing.assert_allclose(Study(X=X, y=y).run("forest").impurity, expected, atol=0.03)


def test_group_columns_are_permuted_jointly():
    study = Study(linear_model, create_uniform_inputs(3), groups={"both": ["x0", "x1"]})
    result = study.run("forest", 512)
    np.testing.assert_allclose(result.permutation, [2, 0], atol=0.15)
    np.testing.assert_allclose(result.impurity, [1, 0], atol=0.01)


def test_duplicate_rows_and_identifier_do_not_leak_target():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(150), "id": [f"r{i}" for i in range(150)]})
    y = rng.choice(["a", "b"], 150)
    result = Study(X=pd.concat([X] * 3), y=np.tile(y, 3)).run("forest")
    assert result.R2 < 0 and result.impurity.isnull().all()
    assert "no better than the mean" in result.notes
