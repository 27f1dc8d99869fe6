"""PAWN against SALib, SciPy and exact values."""

import numpy as np
import pandas as pd
import pytest
from exact import RecordingModel, create_uniform_inputs, ishigami, linear_model
from reference_problems import PAWN_STATISTICS, PROBLEMS
from SALib.analyze import pawn
from scipy import stats

from gsa_widgets import InputError, Study


@pytest.mark.parametrize(("n", "slices"), [(1024, 10), (1001, 10), (4096, 10), (257, 4), (90, 5)])
@pytest.mark.parametrize("function", [ishigami, lambda x: ishigami(x).round()])
def test_statistics_match_salib(n, slices, function):
    model = RecordingModel(function)
    result = Study(model, create_uniform_inputs(5), probe_count=0).run("pawn", n, slices=slices)
    problem, x = {"num_vars": 5, "names": list(create_uniform_inputs(5))}, model.rows
    expected = pawn.analyze(problem, x, function(x), S=slices)
    for name in PAWN_STATISTICS:
        np.testing.assert_allclose(result[name], expected[name], atol=1e-10, rtol=0)


def test_discrete_inputs_give_exact_values():
    problem = PROBLEMS["categorical"]
    result = Study(X=problem.inputs, y=problem.model(problem.inputs)).run("pawn")
    for name in PAWN_STATISTICS:
        np.testing.assert_allclose(result[name], problem.reference_values[name], atol=1e-12)


def test_distances_match_scipy_with_tied_outputs():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 4, 300)
    y = np.round(x / 2 + rng.normal(size=300), 1)
    result = Study(X=x[:, None], y=y).run("pawn")
    distances = [stats.ks_2samp(y[x == level], y).statistic for level in range(4)]
    assert result["mean"].item() == pytest.approx(np.mean(distances))


@pytest.mark.parametrize(("low", "high"), [(2.5, None), (None, 0.4), (1, 1.2)])
def test_output_range_restricts_ks_distance(low, high):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 4, (300, 1))
    y = x[:, 0] / 2 + rng.normal(size=300)
    result = Study(X=x, y=y).run("pawn", output_range=(low, high))
    grid = np.clip(np.append(y, [-99, 99]), low, high)[:, None]
    distances = [
        np.abs((y[x[:, 0] == v] <= grid).mean(1) - (y <= grid).mean(1)).max() for v in range(4)
    ]
    assert result["mean"].item() == pytest.approx(np.mean(distances))


@pytest.mark.parametrize(
    "options",
    [{"slices": 1}, {"slices": 99}, *({"output_range": r} for r in [(2, 1), 3, "ab", (7, 9)])],
)
def test_invalid_options_raise(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Study(linear_model, create_uniform_inputs(3)).run("pawn", 100, **options)


@pytest.mark.parametrize("classes", [False, True])
def test_many_unused_levels_do_not_outrank_a_real_effect(classes):
    rng = np.random.default_rng(0)
    used, unused = rng.integers(0, 200, (2, 3000))
    X = pd.DataFrame({"used": used, "unused": unused, "id": np.arange(3000)}).astype(str)
    X["weak"] = rng.random(3000)
    y = rng.normal(size=200)[used] + 1.5 * X.weak
    result = Study(X=X, y=y > y.median() if classes else y, sampling="independent").run("pawn")
    assert result["median"][0] > result["median"][3] > result["median"][1:3].max()
    assert (result["median"] <= result.noise_floor)[1:3].all()
