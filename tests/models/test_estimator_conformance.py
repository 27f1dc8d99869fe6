"""A study's outputs equal the estimator's own predictions, for every kind of estimator."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import catboost as cb
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost as xgb
from scipy.special import softmax
from sklearn.cluster import Birch, KMeans
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier, RegressorChain
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC, OneClassSVM

from gsa_widgets import Levels, ModelError, Study
from gsa_widgets.models.trees.adapter import kernel_loader

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.random((200, 2)), columns=["a", "b"]).assign(k=RNG.choice([10, 20, 30], 200))
CATEGORICAL = X.astype({"k": "category"})
ORDERED = X.assign(k=CATEGORICAL.k.cat.as_ordered())
DECLARED = {"k": Levels([10, 20, 30]), "a": (0, 1), "b": (0, 1)}
Y = X.a + 3 * (X.k == 20)
BINARY = (X.a + RNG.normal(0, 0.3, 200) > 0.5) * 1
CLASSES = (3 * X.b + RNG.normal(0, 0.5, 200)).clip(0, 2).astype(int)
TWO_LABELS = np.column_stack([BINARY, X.b > 0.5])
THREE_LABELS = np.column_stack([TWO_LABELS, X.k > 15])
TARGETS = np.column_stack([BINARY, CLASSES])
LGB = {"n_estimators": 4, "verbose": -1, "n_jobs": 1}
XGB = {"n_estimators": 4, "n_jobs": 1}
CAT = {"iterations": 4, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
FOREST = {"n_estimators": 4, "random_state": 0}


def predict(model, rows):
    return model.predict(rows)


def predict_proba(model, rows):
    return model.predict_proba(rows)


def predict_second_class(model, rows):
    return model.predict_proba(rows)[:, 1]


def predict_label_probabilities(model, rows):
    return np.column_stack([part[:, 1] for part in model.predict_proba(rows)])


def predict_one_hot(model, rows):
    return np.eye(3)[model.predict(rows)]


def predict_one_hot_targets(model, rows):
    first, second = model.predict(rows).astype(int).T
    return np.hstack([np.eye(2)[first], np.eye(3)[second]])


def predict_score(model, rows):
    return model.decision_function(rows)


def predict_member_scores(model, rows):
    scaled = model[0].transform(rows)
    return np.column_stack([member.decision_function(scaled) for member in model[1].estimators_])


def predict_categorical(model, rows, dtype=CATEGORICAL.k.dtype):
    return getattr(model, "inplace_predict", model.predict)(rows.astype({"k": dtype}))


def predict_with_intercept(model, rows):
    return model.predict(sm.add_constant(rows, has_constant="add"))


def train_lightgbm(data, y=Y, **parameters):
    return lgb.train({"verbose": -1, "num_threads": 1, **parameters}, lgb.Dataset(data, y), 4)


def train_xgboost(data, y=Y, **parameters):
    return xgb.train({"nthread": 1, **parameters}, xgb.DMatrix(data, y, enable_categorical=True), 4)


def fit_scaled(estimator, y=None):
    return make_pipeline(StandardScaler(), estimator).fit(X, y)


def fit_statsmodels(model_class, y, **options):
    return model_class(y, sm.add_constant(X)).fit(**options)


#: For each kind: a function that fits it, and one that returns its own predictions.
CASES = {
    "regressor": (lambda: LinearRegression().fit(X, Y), predict),
    "regressor chain": (lambda: RegressorChain(LinearRegression()).fit(X, TARGETS), predict),
    "binary": (lambda: LogisticRegression().fit(X, BINARY), predict_second_class),
    "multiclass": (lambda: fit_scaled(LogisticRegression(), CLASSES), predict_proba),
    "no probabilities": (lambda: LinearSVC().fit(X, CLASSES), predict_one_hot),
    "two labels": (
        lambda: fit_scaled(OneVsRestClassifier(LogisticRegression()), TWO_LABELS),
        predict_proba,
    ),
    "three labels": (
        lambda: OneVsRestClassifier(LogisticRegression()).fit(X, THREE_LABELS),
        predict_proba,
    ),
    "MLP labels": (
        lambda: MLPClassifier(4, max_iter=5, random_state=0).fit(X, TWO_LABELS),
        predict_proba,
    ),
    "ridge labels": (lambda: RidgeClassifier().fit(X, TWO_LABELS), predict),
    "forest labels": (
        lambda: RandomForestClassifier(**FOREST).fit(X, TWO_LABELS),
        predict_label_probabilities,
    ),
    "neighbors labels": (
        lambda: KNeighborsClassifier().fit(X, THREE_LABELS),
        predict_label_probabilities,
    ),
    "forest targets": (
        lambda: RandomForestClassifier(**FOREST).fit(X, TARGETS),
        lambda model, rows: np.hstack(model.predict_proba(rows)),
    ),
    "chain": (
        lambda: ClassifierChain(LogisticRegression(), order=[1, 0]).fit(X, TWO_LABELS),
        predict_proba,
    ),
    "chain scores": (lambda: ClassifierChain(LinearSVC()).fit(X, TWO_LABELS), predict_score),
    "chain targets": (
        lambda: ClassifierChain(LogisticRegression(), order=[1, 0]).fit(X, TARGETS),
        predict_one_hot_targets,
    ),
    "label scores": (
        lambda: fit_scaled(MultiOutputClassifier(LinearSVC()), TWO_LABELS),
        predict_member_scores,
    ),
    "targets without probabilities": (
        lambda: MultiOutputClassifier(LinearSVC()).fit(X, TARGETS),
        predict_one_hot_targets,
    ),
    "KMeans": (lambda: fit_scaled(KMeans(3, random_state=0)), predict_one_hot),
    "KMeans search": (
        lambda: GridSearchCV(KMeans(random_state=0), {"n_clusters": [3]}, cv=2).fit(X),
        predict_one_hot,
    ),
    "Birch": (lambda: Birch().fit(X), predict_one_hot),
    "mixture": (lambda: fit_scaled(GaussianMixture(3, random_state=0)), predict_proba),
    "IsolationForest": (lambda: IsolationForest(**FOREST).fit(X), predict_score),
    "OneClassSVM": (lambda: fit_scaled(OneClassSVM()), predict_score),
    "novelty": (lambda: fit_scaled(LocalOutlierFactor(novelty=True)), predict_score),
    "XGBRegressor": (
        lambda: xgb.XGBRegressor(**XGB, enable_categorical=True).fit(CATEGORICAL, Y),
        predict_categorical,
    ),
    "XGBClassifier": (lambda: xgb.XGBClassifier(**XGB).fit(X, BINARY), predict_second_class),
    "XGBClassifier two labels": (
        lambda: xgb.XGBClassifier(**XGB).fit(X, TWO_LABELS),
        predict_proba,
    ),
    "XGBClassifier three labels": (
        lambda: xgb.XGBClassifier(**XGB).fit(X, THREE_LABELS),
        predict_proba,
    ),
    "XGBRanker": (lambda: xgb.XGBRanker(**XGB).fit(X, CLASSES, group=[200]), predict),
    "XGBoost Booster": (lambda: train_xgboost(CATEGORICAL), predict_categorical),
    "XGBoost linear": (
        lambda: train_xgboost(X, booster="gblinear"),
        lambda model, rows: model.predict(xgb.DMatrix(rows)),
    ),
    "XGBoost softmax": (
        lambda: train_xgboost(X, CLASSES, objective="multi:softmax", num_class=3),
        lambda model, rows: softmax(model.predict(xgb.DMatrix(rows), output_margin=True), axis=1),
    ),
    "LGBMRegressor": (lambda: lgb.LGBMRegressor(**LGB).fit(CATEGORICAL, Y), predict_categorical),
    "LGBMClassifier": (lambda: lgb.LGBMClassifier(**LGB).fit(X, CLASSES), predict_proba),
    "LGBMRanker": (lambda: lgb.LGBMRanker(**LGB).fit(X, CLASSES, group=[200]), predict),
    "LightGBM Booster": (lambda: train_lightgbm(CATEGORICAL), predict_categorical),
    "LightGBM reloaded": (
        lambda: lgb.Booster(model_str=train_lightgbm(CATEGORICAL).model_to_string()),
        predict_categorical,
    ),
    "LightGBM ordered": (
        lambda: train_lightgbm(ORDERED),
        partial(predict_categorical, dtype=ORDERED.k.dtype),
    ),
    "LightGBM integer categories": (
        lambda: lgb.LGBMRegressor(**LGB).fit(X, Y, categorical_feature=["k"]),
        predict,
    ),
    "LightGBM multiclass": (
        lambda: train_lightgbm(X, CLASSES, objective="multiclass", num_class=3),
        predict,
    ),
    "CatBoostRegressor": (lambda: cb.CatBoostRegressor(**CAT).fit(X, Y), predict),
    "CatBoost categories": (
        lambda: cb.CatBoostRegressor(**CAT, cat_features=["k"]).fit(X, Y),
        predict,
    ),
    "CatBoostClassifier": (lambda: cb.CatBoostClassifier(**CAT).fit(X, CLASSES), predict_proba),
    "CatBoost labels": (
        lambda: cb.CatBoostClassifier(**CAT, loss_function="MultiLogloss").fit(X, TWO_LABELS),
        predict_proba,
    ),
    "CatBoostRanker": (
        lambda: cb.CatBoostRanker(**CAT).fit(X, CLASSES, group_id=np.arange(200) // 20),
        predict,
    ),
    "CatBoost base class": (
        lambda: cb.CatBoost({**CAT, "loss_function": "MultiClass"}).fit(X, CLASSES),
        lambda model, rows: model.predict(rows, "Probability"),
    ),
    "OLS": (lambda: sm.OLS(Y, X).fit(), predict),
    "OLS intercept": (lambda: fit_statsmodels(sm.OLS, Y), predict_with_intercept),
    "OLS formula": (lambda: smf.ols("y ~ a * b + C(k)", X.assign(y=Y)).fit(), predict),
    "GLM": (
        lambda: fit_statsmodels(partial(sm.GLM, family=sm.families.Poisson()), CLASSES),
        predict_with_intercept,
    ),
    "Logit": (lambda: fit_statsmodels(sm.Logit, BINARY, disp=0), predict_with_intercept),
    "MNLogit": (lambda: fit_statsmodels(sm.MNLogit, CLASSES, disp=0), predict_with_intercept),
    "NegativeBinomial": (
        lambda: fit_statsmodels(sm.NegativeBinomial, CLASSES**4, disp=0),
        predict_with_intercept,
    ),
}


def assert_same_effects(model, reference, inputs, n=8, **options):
    """Compare with a function on the same design. Morris's effects keep signs and units."""
    actual = Study(model, inputs, sampling="independent", **options).run("morris", n)
    expected = Study(reference, inputs, sampling="independent").run("morris", n)
    assert expected.mu_star.max() > 0
    for name in ("mu", "mu_star"):
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-4, atol=1e-6)
    return actual


def make_reference(model, predict_own, names):
    def predict_rows(batch):
        rows = pd.DataFrame(batch, columns=list(names))[list(X)].astype(X.dtypes)
        return np.asarray(predict_own(model, rows))

    return predict_rows


@pytest.mark.parametrize("kind", CASES)
def test_outputs_match_own_predictions(kind):
    fit_model, predict_own = CASES[kind]
    model = fit_model()
    for inputs in (DECLARED, X[list(DECLARED)]):
        assert_same_effects(model, make_reference(model, predict_own, inputs), inputs)


@pytest.mark.parametrize(
    "kind",
    [
        "forest labels",
        "XGBClassifier two labels",
        "XGBoost softmax",
        "XGBoost Booster",
        "LightGBM Booster",
    ],
)
def test_tree_kernels_match_own_predictions(kind):
    kernel_loader.load_kernel()
    fit_model, predict_own = CASES[kind]
    model = fit_model()
    reference = make_reference(model, predict_own, DECLARED)
    assert_same_effects(model, reference, DECLARED, n=1100)
    result = Study(model, X, sampling="independent").run("shap", 16)
    expected = np.squeeze(predict_own(model, X.iloc[result.row.values]))
    np.testing.assert_allclose(result.prediction, expected, atol=1e-5)
    total = result.shap_values.sum("input") + result.base_value
    np.testing.assert_allclose(total, expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["two labels", "forest labels", "chain", "CatBoost labels"])
def test_multilabel_classifier_has_one_output_per_label(kind, tmp_path):
    model = CASES[kind][0]()
    study = Study(model, DECLARED)
    result = study.run("morris", 16)
    assert (list(result.output.values), result.output_kind) == ([0, 1], "probability")
    loaded = Study.load(study.save(tmp_path / "study.nc"), model)
    assert list(loaded.run("morris", 32).output.values) == [0, 1]


@pytest.mark.parametrize("uses_executor", [False, True])
def test_refit_from_binary_to_multilabel_adds_an_output(uses_executor):
    model = OneVsRestClassifier(LogisticRegression()).fit(X, BINARY)
    with ThreadPoolExecutor(2) as executor:
        study = Study(model, DECLARED, executor=executor if uses_executor else None)
        assert study.run("morris", 4).output.size == 1
        model.fit(X, TWO_LABELS)
        assert study.run("morris", 4).output.size == 2


@pytest.mark.parametrize("train", [train_lightgbm, train_xgboost])
@pytest.mark.parametrize("categories", [[10, 20, 30], [1, 2, 3], ["p", "q", "r"]])
def test_booster_accepts_categories_or_their_indices(train, categories):
    model = train(X.assign(k=CATEGORICAL.k.cat.rename_categories(categories)))
    for levels in [categories] if 1 in categories else [categories, [0, 1, 2]]:
        with ThreadPoolExecutor(1) as executor:
            study = Study(model, DECLARED | {"k": Levels(levels)}, executor=executor)
            result = study.run("sobol", 256)
        assert result.ST.sel(input="k") == pytest.approx(2 / (2 + 1 / 12), abs=0.03)
    with pytest.raises(ModelError, match=r"'k' takes the value .* fitted on the categories"):
        Study(model, DECLARED | {"k": (10, 30)}).run("morris", 4)


def test_ambiguous_ordered_category_is_rejected():
    model = train_lightgbm(ORDERED.assign(b=CLASSES))
    with pytest.raises(ModelError, match="which columns were ordered categoricals"):
        Study(model, DECLARED).run("morris", 4)


def test_indices_that_overlap_categories_are_rejected():
    model = train_lightgbm(X.assign(k=CATEGORICAL.k.cat.rename_categories([1, 2, 3])))
    with pytest.raises(ModelError, match="'k' takes the value 0"):
        Study(model, DECLARED | {"k": Levels([0, 1, 2])}).run("sobol", 16)


def test_statsmodels_intercept_column_may_be_an_input():
    model = fit_statsmodels(sm.OLS, X.a + 2 * X.b)
    result = Study(model, DECLARED | {"const": (1, 1)}).run("morris", 4)
    np.testing.assert_allclose(result.mu_star, [0, 1, 2, 0], atol=1e-9)


def test_statsmodels_fitted_on_array_is_matched_by_position():
    model = sm.OLS((X.a + 2 * X.b).to_numpy(), sm.add_constant(X.to_numpy())).fit()
    result = Study(model, dict.fromkeys(["x3", "x2", "x1"], (0, 1))).run("morris", 4)
    np.testing.assert_allclose(result.mu, [1, 2, 0], atol=1e-9)


def test_text_pipeline_takes_one_column_or_its_terms():
    texts = pd.Series(["good film", "bad film", "good plot", "bad plot"] * 10, name="text")
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, [1, 0] * 20)
    result = Study(model, texts.to_frame()).run("shap", 8)
    expected = model.predict_proba(texts[result.row.values])[:, 1]
    np.testing.assert_allclose(result.prediction, expected)
    assert Study(model, texts.to_numpy().reshape(-1, 1)).run("sobol", 64).ST > 0.9
    with pytest.raises(ModelError, match=r"one column of text.*model\[:-1\]\.transform"):
        Study(model, texts.to_frame().assign(length=texts.str.len())).run("morris", 4)
    terms = Study(model[-1], model[:-1].transform(texts), sampling="independent").run("sobol", 64)
    assert list(model[0].get_feature_names_out()[terms.ST > 0.1]) == ["bad", "good"]
