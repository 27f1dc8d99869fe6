"""Study.explain against closed forms."""

import numpy as np
import pandas as pd
import pytest
from exact import (
    categorical_model,
    create_categorical_table,
    create_normal_inputs,
    create_uniform_inputs,
    linear_model,
)

from gsa_widgets import InputError, ModelError, Study


def test_shap_and_lime_are_exact_for_linear_model():
    result = Study(linear_model, create_uniform_inputs(3)).explain(
        {"x1": 0.2, "x0": 0.9, "x2": 0.5}
    )
    for name in ("shap", "lime"):
        np.testing.assert_allclose(result[name], [0.4, -0.6, 0], atol=1e-3)
    np.testing.assert_allclose(result.slope, [1, 2, 0], atol=1e-9)
    assert result.fidelity == pytest.approx(1) and result.prediction == pytest.approx(1.3)
    assert result.value.values.tolist() == ["0.9", "0.2", "0.5"]


def test_dependent_sampling_gives_conditional_shap_values():
    study = Study(lambda x: x[:, 0], create_normal_inputs(2), correlation=[[1, 0.8], [0.8, 1]])
    # E[y | x1 = 1] = 0.8, and x1 is first in half of the permutations.
    np.testing.assert_allclose(study.explain([2, 1], sampling="data").shap, [1.6, 0.4], atol=0.02)
    np.testing.assert_allclose(study.explain([2, 1]).shap, [2, 0], atol=0.02)
    assert study.sampling == "auto"


def test_fidelity_is_low_at_kink():
    study = Study(lambda x: np.abs(x[:, 0] - 0.5), create_uniform_inputs(2))
    slope, peak = study.explain([0.15, 0.5]), study.explain([0.5, 0.5])
    assert slope.fidelity > 0.99 and slope.slope[0] == pytest.approx(-1) and not slope.notes
    assert peak.fidelity < 0.1 and "do not rely" in peak.notes


def test_row_formats_give_identical_results():
    X = create_categorical_table()
    study = Study(categorical_model, X, groups={"g": ["dose", "flag"]})
    first = study.explain(500)
    for row in (-300, X.iloc[500], X.iloc[[500]], X.iloc[500].to_dict(), X.iloc[500].tolist()):
        assert study.explain(row).identical(first)
    assert first.base_value == pytest.approx(categorical_model(X).mean())
    assert first.shap.sum() + first.base_value == pytest.approx(categorical_model(X)[500])


def test_missing_values_several_outputs_and_replicates():
    X = pd.DataFrame(np.random.default_rng(0).random((80, 2)), columns=["a", "b"])
    X.loc[::4, "b"] = np.nan

    def create_model(scale):
        return lambda x: {"missing": scale * x.b.isna(), "a": x.a}

    result = Study([create_model(1), create_model(3)], X).explain(0)
    for name in ("shap", "lime"):
        np.testing.assert_allclose(result[name].sel(output="missing"), [0, 1.5], atol=1e-9)
    assert result.shap.sel(output="a", input="a") == pytest.approx(X.a[0] - X.a.mean())


def test_data_only_study_reports_surrogate_score():
    X = np.random.default_rng(0).random((60, 3))
    result = Study(X=X, y=linear_model(X)).explain(3)
    np.testing.assert_allclose(result.shap, (X[3] - X.mean(axis=0)) * [1, 2, 0], atol=1e-4)
    assert result.attrs["surrogate_score"] > 0.999


def test_failed_explained_row_raises_despite_failed_drop():
    study = Study(
        lambda x: np.where(x[:, 2] > 0.9, np.nan, linear_model(x)),
        create_uniform_inputs(3),
        failed="drop",
    )
    np.testing.assert_allclose(study.explain([1, 1, 0.85]).shap, [0.5, 1, 0], atol=0.01)
    with pytest.raises(ModelError):
        study.explain([1, 1, 0.95])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (800, "800 rows"),
        (["z", 0, 0], "never 'z'"),
        (["a", 0.5, 0], "cannot be 0.5"),
        (["a", None, 0], "cannot be None"),
        (["a", "two", 0], "cannot be 'two'"),
        (["a", 0], "each of the 3 inputs"),
        ({"colour": "a"}, "no value for 'dose', 'flag'"),
        ({"color": "a"}, "Did you mean 'colour'"),
    ],
)
def test_invalid_rows_raise(row, message):
    with pytest.raises(InputError, match=message):
        Study(categorical_model, create_categorical_table(), sampling="independent").explain(row)


def test_data_alone_with_missing_targets_is_explained_when_they_are_dropped():
    X = np.random.default_rng(0).random((200, 3))
    y = np.where(np.arange(200) < 5, np.nan, linear_model(X))
    result = Study(X=X, y=y, failed="drop").explain(9, n=64)
    assert result.prediction == pytest.approx(y[9], abs=0.02)
