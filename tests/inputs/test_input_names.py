"""``input_names`` labels the columns of an array."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression

from gsa_widgets import InputError, Study

X = np.random.default_rng(0).random((500, 2))


@pytest.mark.parametrize("to_table", [np.asarray, sparse.csr_array])
def test_names_label_results_and_survive_saving(to_table, tmp_path):
    study = Study(lambda x: x @ np.array([1, 2]), to_table(X), input_names=["rain", "wind"])
    assert study.run("sobol").ST.sel(input="wind") == pytest.approx(0.8, abs=0.03)
    loaded = Study.load(study.save(tmp_path / "study.nc"))
    assert loaded.run("sobol").input.values.tolist() == ["rain", "wind"]


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("to_table", [np.asarray, sparse.csr_array])
def test_names_are_matched_to_those_of_a_fitted_estimator(to_table):
    model = LinearRegression().fit(pd.DataFrame(X, columns=["rain", "wind"]), X[:, 0])
    result = Study(model, to_table(X), input_names=["wind", "rain"]).run("sobol")
    np.testing.assert_allclose(result.ST, [0, 1], atol=0.01)


@pytest.mark.parametrize(
    ("table", "names", "message"),
    [
        (X, ["a"], "list of 2 names"),
        (X, "ab", "list of 2 names"),
        (X, {"a", "b"}, "in order"),
        (X, ["a", "a"], "share a name"),
        (pd.DataFrame(X), ["a", "b"], "has names already"),
    ],
)
def test_invalid_names_are_refused(table, names, message):
    with pytest.raises(InputError, match=message):
        Study(X=table, input_names=names)


def test_target_beside_a_model_is_reported_as_unused():
    assert "y is not used" in Study(lambda x: x[:, 0], X, X[:, 1]).run("sobol").attrs["notes"]
