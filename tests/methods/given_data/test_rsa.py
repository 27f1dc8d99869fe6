"""Regional sensitivity analysis against SALib, and with tied values."""

import numpy as np
import pandas as pd
import pytest
from exact import create_uniform_inputs, linear_model
from SALib.analyze import rsa

from gsa_widgets import InputError, Study

X = np.random.default_rng(0).random((600, 3))


@pytest.mark.parametrize("target", ["X", "Y"])
def test_statistics_match_salib(target):
    problem = {"num_vars": 3, "names": list("abc")}
    expected = rsa.analyze(problem, X, linear_model(X), bins=10, target=target).to_df()
    result = Study(X=X, y=linear_model(X)).run("rsa", bins=10, target=target)
    np.testing.assert_allclose(result.cvm, expected, atol=1e-10)


def test_discrete_inputs_and_class_labels():
    frame = pd.DataFrame({"used": X[:, 0], "flag": X[:, 1] > 0.5, "id": np.arange(600) % 90})
    result = Study(X=frame.astype({"id": str}), y=X[:, 0] > 0.5).run("rsa")
    # Each class covers half of the input's range, so the distance is 1/12; the maximum is 1/6.
    np.testing.assert_allclose(result.separation, [0.5, 0, 0], atol=0.03)
    assert (result.verdict == "matters").values.tolist() == [True, False, False]


@pytest.mark.parametrize("options", [{"bins": 1}, {"bins": 5000}, {"target": "Z"}])
def test_invalid_options_raise(options):
    with pytest.raises(InputError):
        Study(linear_model, create_uniform_inputs(3)).run("rsa", **options)
