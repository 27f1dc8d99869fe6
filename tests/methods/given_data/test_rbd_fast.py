"""RBD-FAST against SALib, and properties common to the given-data methods."""

import numpy as np
import pytest
from exact import RecordingModel, create_uniform_inputs, ishigami, linear_model
from reference_problems import PROBLEMS
from SALib.analyze import rbd_fast

from gsa_widgets import InputError, Study


@pytest.mark.parametrize(("n", "harmonics"), [(1024, 10), (1001, 10), (50, 4)])
def test_indices_match_salib(n, harmonics):
    model = RecordingModel(ishigami)
    result = Study(model, create_uniform_inputs(3), probe_count=0).run(
        "rbd_fast", n, harmonics=harmonics
    )
    problem, x = {"num_vars": 3, "names": list(create_uniform_inputs(3))}, model.rows
    expected = rbd_fast.analyze(problem, x, ishigami(x), M=harmonics, num_resamples=2)
    np.testing.assert_allclose(result.S1, expected["S1"], atol=1e-10, rtol=0)


def test_discrete_inputs_use_conditional_means():
    problem = PROBLEMS["categorical"]
    result = Study(X=problem.inputs, y=problem.model(problem.inputs)).run("rbd_fast")
    np.testing.assert_allclose(result.S1, problem.reference_values["S1"], atol=0.003)


def test_missing_and_tied_values():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.random(8000), np.maximum(rng.normal(size=8000), 0)])
    x[::2, 0] = np.nan
    effects = np.nan_to_num(x, nan=0.0) + [1, 0] * np.isnan(x)
    result = Study(X=x, y=effects.sum(axis=1)).run("rbd_fast")
    np.testing.assert_allclose(
        result.S1, effects.var(axis=0) / effects.var(axis=0).sum(), atol=0.02
    )


@pytest.mark.parametrize("key", ["rbd_fast", "delta", "pawn", "pearson", "linear"])
def test_noise_floor_has_five_percent_false_positive_rate(key):
    rng = np.random.default_rng(0)
    x = np.hstack([rng.random((2000, 100)), rng.integers(0, 3, (2000, 100))])
    result = Study(X=x, y=rng.normal(size=2000), sampling="independent").run(key)
    assert 0.01 <= (abs(result[result.attrs["headline"]]) > result.noise_floor).mean() <= 0.09
    assert set(result.verdict.values) == {"cannot tell yet"}


def test_given_data_methods_share_model_runs():
    study = Study(linear_model, create_uniform_inputs(3))
    for key in ("rbd_fast", "delta", "pawn", "pearson", "linear"):
        study.run(key, 512)
    assert study.evaluations == 512


def test_too_many_harmonics_raise():
    with pytest.raises(InputError, match="Lower harmonics"):
        Study(linear_model, create_uniform_inputs(3)).run("rbd_fast", 100, harmonics=50)
