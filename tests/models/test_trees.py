"""The tree kernel reproduces ``predict``, or falls back to it."""

import subprocess
import sys

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy import sparse
from sklearn import ensemble, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from gsa_widgets import ModelError, Study
from gsa_widgets.designs.pick_freeze import PickFreezeDesign, TrajectoryDesign
from gsa_widgets.inputs.grouping import Grouping
from gsa_widgets.inputs.read import read_space
from gsa_widgets.models.estimators import EstimatorAdapter
from gsa_widgets.models.factory import create_adapter
from gsa_widgets.models.trees import adapter

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")


@pytest.fixture(autouse=True)
def kernel_ready(monkeypatch):
    adapter.kernel_loader.load_kernel()
    assert adapter.kernel_loader.is_ready
    monkeypatch.setattr(adapter, "MIN_KERNEL_ROWS", 4)


@pytest.fixture
def kernel_batch_sizes(monkeypatch):
    """Record the row count of each kernel call."""
    from gsa_widgets.models.trees.predictor import TreePredictor

    counts, predict_rows = [], TreePredictor.predict_rows
    monkeypatch.setattr(
        TreePredictor,
        "predict_rows",
        lambda self, index: counts.append(len(index)) or predict_rows(self, index),
    )
    return counts


def make_table(missing=False, categories=False, rows=400):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcde"))
    X["count"] = rng.integers(0, 4, rows)
    y = X.a + X.b * X.c + X["count"] / 2
    if categories:
        soil = rng.choice(["peat", "clay", "sand", "loam", "silt", "rock"], rows)
        X.insert(2, "soil", pd.Categorical(soil))
        y += 2 * np.isin(soil, ["clay", "silt"])
    if missing:
        X = X.mask((rng.random(X.shape) < 0.1) & X.columns.isin(["a", "c", "soil"]))
        y += X.c.isna()
    return X, y


def make_target(y, task):
    if task == "two outputs":
        return np.column_stack([y, y * y])
    if task == "positive":
        return np.exp(y / 4)
    return y if task == "value" else pd.qcut(y, {"binary": 2, "classes": 3}[task], labels=False)


def iter_designs(space):
    rng = np.random.default_rng(1)
    base, other = space.quantile(rng.random((2 * 70, len(space)))).reshape(2, 70, -1)
    for groups in (None, {"pair": [space.names[0], space.names[3]]}):
        grouping = Grouping.from_groups(space, groups)
        yield PickFreezeDesign(base, other, grouping)
        yield PickFreezeDesign(base, other, grouping, has_reverse_swaps=True)
        yield PickFreezeDesign(base, other, grouping, has_other_row=False)
        yield PickFreezeDesign(base, other, grouping, has_reverse_swaps=True, has_other_row=False)
        yield TrajectoryDesign(
            base, other, grouping, rng.random((70, len(grouping))).argsort(axis=1)
        )


def assert_matches_predict(model, X, *, uses_kernel=True, rtol=0.0):
    space, tree_adapter = read_space(X), create_adapter(model)
    for design in iter_designs(space):
        all_rows = np.arange(len(design))
        expected, schema = EstimatorAdapter(model).predict_batch(space, design, all_rows)
        tree_adapter.prepare_evaluation(design, len(design), "fitted")
        assert (tree_adapter.get_min_batch_size(space, design) > 1) == uses_kernel
        for index in (all_rows, all_rows[5:-3], all_rows[::7]):
            values, actual_schema = tree_adapter.predict_batch(space, design, index)
            assert actual_schema == schema
            np.testing.assert_allclose(values, expected[index], rtol=rtol, atol=rtol)


SMALL_ENSEMBLE = {"n_estimators": 8, "random_state": 0}
LGB = SMALL_ENSEMBLE | {"verbose": -1, "min_data_per_group": 5, "min_child_samples": 5, "n_jobs": 1}
XGB = SMALL_ENSEMBLE | {"enable_categorical": True, "n_jobs": 1}
PLAIN, MISSING, MIXED = {}, {"missing": True}, {"missing": True, "categories": True}


@pytest.mark.parametrize(
    ("model", "task", "data", "rtol"),
    [
        (ensemble.RandomForestRegressor(**SMALL_ENSEMBLE), "value", MISSING, 0),
        (ensemble.RandomForestRegressor(**SMALL_ENSEMBLE), "two outputs", PLAIN, 0),
        (ensemble.RandomForestClassifier(**SMALL_ENSEMBLE), "classes", MISSING, 1e-15),
        (ensemble.ExtraTreesClassifier(**SMALL_ENSEMBLE), "binary", PLAIN, 0),
        (ensemble.GradientBoostingRegressor(**SMALL_ENSEMBLE), "value", PLAIN, 0),
        (ensemble.GradientBoostingClassifier(**SMALL_ENSEMBLE), "binary", PLAIN, 0),
        (ensemble.GradientBoostingClassifier(**SMALL_ENSEMBLE), "classes", PLAIN, 1e-15),
        (ensemble.HistGradientBoostingRegressor(max_iter=8), "value", MIXED, 0),
        (ensemble.HistGradientBoostingRegressor("poisson", max_iter=8), "positive", PLAIN, 0),
        (ensemble.HistGradientBoostingClassifier(max_iter=8), "classes", MIXED, 1e-15),
        (xgb.XGBRegressor(**XGB), "value", MIXED, 0),
        (xgb.XGBRegressor(**XGB, missing=2), "value", PLAIN, 0),
        (xgb.XGBRegressor(**XGB), "two outputs", MISSING, 0),
        (xgb.XGBRFRegressor(**XGB), "value", MISSING, 0),
        (xgb.XGBClassifier(**XGB), "binary", MIXED, 2e-7),
        (xgb.XGBClassifier(**XGB), "classes", MISSING, 2e-7),
        (lgb.LGBMRegressor(**LGB), "value", MIXED, 0),
        (lgb.LGBMRegressor(**LGB, objective="tweedie"), "positive", PLAIN, 1e-15),
        (lgb.LGBMClassifier(**LGB), "binary", MIXED, 1e-15),
        (lgb.LGBMClassifier(**LGB), "classes", MISSING, 1e-15),
    ],
    ids=lambda value: type(value).__name__ if hasattr(value, "fit") else None,
)
def test_matches_predict_on_every_design(model, task, data, rtol):
    X, y = make_table(**data)
    assert_matches_predict(model.fit(X, make_target(y, task)), X, rtol=rtol)


@pytest.mark.parametrize("model", [xgb.XGBRegressor(**XGB), lgb.LGBMRegressor(**LGB)])
def test_category_order_differs_from_fit(model):
    X, y = make_table(categories=True)
    model.fit(X, y)
    X["soil"] = X.soil.cat.reorder_categories(X.soil.cat.categories[::-1])
    assert_matches_predict(model, X)


@pytest.mark.parametrize(
    "model",
    [
        ensemble.RandomForestRegressor(**SMALL_ENSEMBLE),
        xgb.XGBRegressor(**XGB),
        lgb.LGBMRegressor(**LGB),
    ],
)
def test_columnwise_pipeline_uses_kernel(model):
    X, y = make_table(missing=True, categories=True)
    imputer = make_pipeline(SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
    steps = make_column_transformer(
        (preprocessing.OneHotEncoder(), ["soil", "count"]),
        (imputer, ["c", "a"]),
        ("drop", ["e"]),
        remainder="passthrough",
    )
    assert_matches_predict(make_pipeline(steps, model).fit(X, y), X)


@pytest.mark.parametrize("step", [PCA(), preprocessing.FunctionTransformer(lambda x: x + 0)])
def test_pipeline_that_may_mix_columns_uses_predict(step):
    X, y = make_table()
    assert_matches_predict(
        make_pipeline(step, ensemble.RandomForestRegressor(**SMALL_ENSEMBLE)).fit(X, y),
        X,
        uses_kernel=False,
    )


@pytest.mark.parametrize(
    "model", [ensemble.HistGradientBoostingRegressor(max_iter=8), lgb.LGBMRegressor(**LGB)]
)
def test_column_order_differs_from_fit(model):
    X, y = make_table(categories=True)
    assert_matches_predict(model.fit(X, y), X[["e", "count", "a", "soil", "c", "b", "d"]])


def test_native_boosters_and_early_stopping():
    X, y = make_table(missing=True)
    noise = np.random.default_rng(2).normal(size=len(y)) + y / 4
    stopped = xgb.XGBRegressor(early_stopping_rounds=2, n_jobs=1)
    stopped.fit(X, y, eval_set=[(X, noise)], verbose=False)
    assert stopped.best_iteration + 1 < stopped.get_booster().num_boosted_rounds()
    for model in (stopped, stopped.get_booster(), lgb.LGBMRegressor(**LGB).fit(X, y).booster_):
        assert_matches_predict(model, X)


def test_single_leaf_trees():
    X, y = make_table()
    assert_matches_predict(
        ensemble.RandomForestRegressor(3, min_impurity_decrease=1e9).fit(X, y), X
    )


def test_int8_and_sparse_inputs():
    X = np.random.default_rng(0).integers(0, 3, (200, 600), dtype=np.int8)
    y = X[:, 0] * X[:, 3] + X[:, 599]
    forest = ensemble.RandomForestRegressor(3, random_state=0).fit(X, y)
    assert_matches_predict(forest, X[:50])
    X = sparse.csr_matrix(X[:, :8].astype(float))
    assert_matches_predict(forest.fit(X, y), X)
    assert_matches_predict(xgb.XGBRegressor(**XGB).fit(X, y), X, uses_kernel=False)


@pytest.mark.parametrize(
    "model",
    [
        lgb.LGBMRegressor(**LGB, linear_tree=True),
        lgb.LGBMRegressor(**LGB, zero_as_missing=True),
        ensemble.GradientBoostingRegressor(
            **SMALL_ENSEMBLE, init=ensemble.RandomForestRegressor(2)
        ),
    ],
)
def test_unsupported_model_uses_predict(model):
    X, y = make_table()
    assert_matches_predict(model.fit(X, y), X, uses_kernel=False)


def test_mismatch_with_predict_disables_kernel():
    X, y = make_table()
    model = ensemble.RandomForestRegressor(**SMALL_ENSEMBLE).fit(X, y)
    predict = model.predict
    model.predict = lambda rows: predict(rows) + 1e-9 * rows.a.to_numpy()
    assert_matches_predict(model, X, uses_kernel=False)


def test_model_that_rejects_nan_still_raises():
    X, y = make_table()
    model = ensemble.GradientBoostingRegressor(**SMALL_ENSEMBLE).fit(X, y)
    X.loc[0, "e"] = np.nan
    with pytest.raises(ModelError, match="NaN"):
        Study(model, X, sampling="independent").run("sobol", 512)


@pytest.mark.parametrize(
    "model", [ensemble.RandomForestRegressor(**SMALL_ENSEMBLE), xgb.XGBRegressor(**XGB)]
)
@pytest.mark.parametrize("method", ["sobol", "morris"])
def test_results_are_identical_with_and_without_kernel(model, method, kernel_batch_sizes):
    X, y = make_table(missing=True)
    study = Study(model, X, sampling="independent")
    for target in (y, X.e):  # The second is a refit, which must not use the old trees.
        model.fit(X, target)
        plain = Study(lambda rows: model.predict(rows), X, sampling="independent")
        kernel_batch_sizes.clear()
        assert study.run(method, 128).equals(plain.run(method, 128))
        assert sum(kernel_batch_sizes) > 128 * 6


@pytest.mark.parametrize(
    "model",
    [
        ensemble.RandomForestRegressor(**SMALL_ENSEMBLE),
        ensemble.GradientBoostingRegressor(**SMALL_ENSEMBLE),
        make_pipeline(SimpleImputer(), ensemble.HistGradientBoostingRegressor(max_iter=8)),
        xgb.XGBRegressor(**XGB),
        xgb.XGBRegressor(**XGB, booster="dart"),
        lgb.LGBMRegressor(**LGB),
    ],
)
def test_job_size_decides_whether_kernel_is_loaded(model, monkeypatch):
    X, y = make_table()
    space, tree_adapter = read_space(X), create_adapter(model.fit(X, y))
    monkeypatch.setattr(adapter, "kernel_loader", type(adapter.kernel_loader)())
    design = next(iter_designs(space))
    for row_count, is_loaded in ((10**4, False), (10**9, True)):
        tree_adapter.prepare_evaluation(design, row_count, "fitted")
        tree_adapter.get_min_batch_size(space, design)
        assert adapter.kernel_loader.is_ready == is_loaded


def test_kernel_evaluates_every_row_of_a_large_job(monkeypatch, kernel_batch_sizes):
    X, y = make_table()
    model = ensemble.GradientBoostingRegressor(**SMALL_ENSEMBLE).fit(X, y)
    monkeypatch.setattr(adapter, "kernel_loader", type(adapter.kernel_loader)())
    monkeypatch.setattr(adapter, "_KERNEL_LOAD_SECONDS", 0)
    Study(model, X, sampling="independent").run("morris", 64)
    assert kernel_batch_sizes[-1] == 64 * 7


def test_small_job_does_not_import_numba():
    script = """
import sys, numpy as np
from sklearn.ensemble import GradientBoostingRegressor
from gsa_widgets import Study
X = np.random.default_rng(0).random((100, 4))
model = GradientBoostingRegressor(n_estimators=5).fit(X, X[:, 0])
Study(model, X, sampling="independent").run("morris", 32)
assert not {"numba", "treelite"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
