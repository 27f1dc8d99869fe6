import numpy as np
import pandas as pd
import pytest
from exact import (
    ISHIGAMI_INPUTS,
    RecordingModel,
    create_normal_inputs,
    create_uniform_inputs,
    ishigami,
    linear_model,
)
from SALib.analyze import morris as salib_morris

from gsa_widgets import InputError, Levels, Study, groups


def build_design_rows(study, n, **options):
    design = study.resolve_request("morris", n, **options).create_plan().design
    return design.build_rows(np.arange(len(design)))


@pytest.mark.parametrize("levels", [None, 4, 6])
def test_linear_model_gives_slopes_times_range(levels):
    study = Study(lambda x: x[:, 0] - 2 * x[:, 1], {"a": (0, 1), "b": (-3, 2), "c": (0, 1)})
    result = study.run("morris", levels=levels)
    assert result.mu.values == pytest.approx([1, -10, 0])
    assert result.mu_star.values == pytest.approx([1, 10, 0])
    assert result.sigma.values == pytest.approx([0, 0, 0], abs=1e-12)
    assert (result.mu_star_low <= [1, 10, 0]).all()
    assert (result.mu_star_high >= [1, 10, 0]).all()


@pytest.mark.parametrize("levels", [4, 8])
@pytest.mark.parametrize("grouped", [False, True])
def test_grid_design_equals_salib(levels, grouped):
    problem = {"num_vars": 3, "names": ["x1", "x2", "x3"], "bounds": [[-np.pi, np.pi]] * 3}
    problem |= {"groups": ["a", "b", "a"]} if grouped else {}
    study = Study(ishigami, problem)
    result, rows = (
        study.run("morris", 50, levels=levels),
        build_design_rows(study, 50, levels=levels),
    )
    expected = salib_morris.analyze(problem, rows, ishigami(rows), num_levels=levels, seed=1)
    for name in ["mu_star"] if grouped else ["mu", "mu_star", "sigma"]:
        np.testing.assert_allclose(result[name], expected[name], atol=1e-10)
    assert np.isnan(result.sigma[0]) == grouped


def test_random_step_intervals_cover_exact_integral():
    # x2's effect depends on x2 alone: average it over every start and every allowed end.
    grid = (np.arange(2000) + 0.5) / 2000
    height, step = 7 * np.sin(2 * np.pi * grid) ** 2, np.abs(grid[:, None] - grid)
    slopes = np.abs(height[:, None] - height) / np.maximum(step, 0.25)
    exact = np.average(slopes, axis=1, weights=step >= 0.25).mean()
    results = [Study(ishigami, ISHIGAMI_INPUTS, seed=seed).run("morris") for seed in range(40)]
    assert np.mean([r.mu_star_low[1] <= exact <= r.mu_star_high[1] for r in results]) >= 0.9


def test_steps_span_at_least_quarter_of_range():
    steps = np.abs(
        np.diff(
            build_design_rows(Study(X=create_uniform_inputs(4)), 200).reshape(200, 5, 4), axis=1
        )
    )
    assert ((steps > 0).sum(axis=2) == 1).all()
    assert steps[steps > 0].min() >= 0.25


@pytest.mark.parametrize("levels", [None, 4])
def test_normal_inputs_stay_finite(levels):
    model = RecordingModel()
    mu_star = Study(model, create_normal_inputs(3)).run("morris", levels=levels).mu_star.values
    assert np.isfinite(model.rows).all()
    assert mu_star / mu_star[0] == pytest.approx([1, 2, 0])


def test_steps_use_only_declared_levels():
    model = RecordingModel()
    result = Study(model, dict.fromkeys("abc", Levels([0, 1, 2]))).run("morris", levels=4)
    assert set(model.rows.ravel()) == {0, 1, 2}
    assert result.mu_star.values == pytest.approx([2, 4, 0])


def test_periodic_effect_is_not_aliased():
    result = Study(
        lambda x: np.sin(3 * np.pi * x[:, 0]) + 0.1 * x[:, 1], create_uniform_inputs(2)
    ).run("morris")
    assert result.mu_star[0] > 10 * result.mu_star[1]


def test_categories_and_missing_values_have_no_direction():
    X = pd.DataFrame({"kind": list("abc") * 20, "depth": [0, 1, 2, np.nan] * 15})
    heights = {"a": 0, "b": 3, "c": 6}

    def model(frame):
        return frame.kind.map(heights).astype(float) + frame.depth.fillna(10)

    result = Study(model, X, sampling="independent").run("morris", 512)
    assert result.mu_star_low[0] <= 4 <= result.mu_star_high[0]
    assert np.isnan(result.mu[0])
    assert result.mu[1] == pytest.approx(2)
    assert result.mu_star[1] > 4


def test_block_effect_scores_like_single_column_effect():
    founders = np.random.default_rng(0).integers(0, 3, (300, 3), dtype=np.int8)
    study = Study(
        lambda x: x[:, :50].mean(axis=1) + x[:, 70],
        np.repeat(founders, 50, axis=1),
        groups=groups.blocks(50),
        sampling="independent",
    )
    assert study.run("morris", 64).mu_star.values == pytest.approx([2, 2, 0], abs=0.15)


def test_odd_levels_raise():
    with pytest.raises(InputError, match="even"):
        Study(linear_model, create_uniform_inputs(3)).run("morris", levels=3)


def test_outlier_does_not_inflate_effect():
    X = np.random.default_rng(0).random((2000, 3))
    X[0, 0] = 1000
    result = Study(linear_model, X, sampling="independent").run("morris")
    np.testing.assert_allclose(result.mu_star, [1, 2, 0], atol=0.02)


def test_sparse_data_gives_sparse_rows():
    X = 1.0 * (np.random.default_rng(0).random((500, 200)) < 0.02)
    model = RecordingModel(linear_model)
    result = Study(model, X, sampling="independent").run("morris")
    assert model.rows.mean() < 0.03
    np.testing.assert_allclose(result.mu, [1, 2] + [0] * 198)
