"""Effect curves, surfaces and convergence histories, computed from stored runs."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from exact import ISHIGAMI_INPUTS, ishigami

from gsa_widgets import Levels, Study
from gsa_widgets.inputs.columns import ColumnEncoding
from gsa_widgets.methods.convergence import compute_convergence_history
from gsa_widgets.methods.local import effects
from gsa_widgets.methods.local.slices import slice_column


def run_and_load_sample(study, method="sobol", n=1024):
    study.run(method, n)
    run_count = study.evaluations
    sample = effects.load_stored_sample(study.create_context(), study.latest_results.values())
    assert study.evaluations == run_count
    return sample.select_output(0)


def get_curve_shapes(sample):
    return [
        curve.shape for curve in effects.compute_effect_curves(sample, range(len(sample.space)))
    ]


def test_curves_match_conditional_means():
    sample = run_and_load_sample(Study(ishigami, ISHIGAMI_INPUTS))
    x1, x2, _ = sample.x.T
    exact = [3.5 + (1 + np.pi**4 / 50) * np.sin(x1), 7 * np.sin(x2) ** 2, np.full(len(x1), 3.5)]
    for curve, values in zip(effects.compute_effect_curves(sample, range(3)), exact, strict=True):
        expected = curve.slices.compute_means(values)
        assert curve.mean == pytest.approx(expected, abs=0.45)
        assert ((curve.low <= expected) & (expected <= curve.high)).mean() >= 0.9


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_shape_labels_are_scale_invariant(scale):
    def model(x):
        a, b, c, d, e, _ = x.T
        return scale * (a - b**3 - 4 * (c - 0.5) ** 2 + 4 * (d - 0.5) ** 2 + np.sin(14 * e) / 2)

    assert get_curve_shapes(run_and_load_sample(Study(model, dict.fromkeys("abcdef", (0, 1))))) == [
        *("rises", "falls", "rises, then falls", "falls, then rises"),
        *("goes up and down", "flat on average"),
    ]


def test_shape_labels_for_oscillation_and_pure_interaction():
    assert get_curve_shapes(run_and_load_sample(Study(ishigami, ISHIGAMI_INPUTS))) == [
        "goes up and down"
    ] * 2 + ["flat on average"]


def test_categorical_shape_names_highest_level():
    def model(x):
        return x["kind"].map({"a": 0.0, "b": 3.0, "c": 1.0}).astype(float) + x["size"]

    sample = run_and_load_sample(
        Study(model, {"kind": Levels(["a", "b", "c"]), "size": (0, 1)}), n=256
    )
    kind = effects.compute_effect_curves(sample, [0, 1])[0]
    assert (kind.shape, kind.slices.labels) == ("highest: b", ["a", "b", "c"])
    assert kind.mean == pytest.approx([0.5, 3.5, 1.5], abs=0.03)


def test_rare_influential_level_is_reported_but_noise_is_not():
    rng = np.random.default_rng(0)
    towns = [f"town {k}" for k in range(60)]
    X = pd.DataFrame({name: rng.choice(towns, 1500) for name in ("used", "unused")})
    X.loc[:7, "used"] = "rare"
    sample = run_and_load_sample(
        Study(X=X, y=5.0 * (X["used"] == "rare") + rng.normal(size=1500)), "pawn"
    )
    used, unused = effects.compute_effect_curves(sample, [0, 1])
    assert (used.shape, unused.shape) == ("highest: rare", "flat on average")
    assert {"rare", "(other)"} < set(used.slices.labels)


def test_missing_values_get_separate_slice():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.random(500), "b": rng.random(500)})
    X.loc[::5, "a"] = np.nan
    study = Study(lambda x: 2.0 * x["a"].isna() + x["b"], X, sampling="independent")
    curve = effects.compute_effect_curves(run_and_load_sample(study), [0, 1])[0]
    assert (curve.shape, curve.slices.labels[-1]) == ("differs if missing", "missing")
    assert curve.mean[-1] - curve.mean[:-1].mean() == pytest.approx(2, abs=0.03)


def test_curve_is_conditional_mean_under_dependence():
    X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 3000)
    sample = run_and_load_sample(Study(lambda x: x[:, 0], X), n=2048)
    assert np.corrcoef(sample.x.T)[0, 1] == pytest.approx(0.8, abs=0.03)
    proxy = effects.compute_effect_curves(sample, [0, 1])[1]
    slope = np.polyfit(proxy.slices.compute_means(sample.x[:, 1]), proxy.mean, 1)[0]
    assert slope == pytest.approx(0.8, abs=0.06)


def test_surface_recovers_product_term():
    study = Study(lambda x: x[:, 0] * x[:, 1] + 5 * x[:, 2], dict.fromkeys("abc", (-1, 1)))
    sample = run_and_load_sample(study)
    x_slices, y_slices, mean = effects.compute_effect_surface(sample, (0, 1), [2])
    exact = np.outer(x_slices.compute_means(sample.x[:, 0]), y_slices.compute_means(sample.x[:, 1]))
    assert mean == pytest.approx(exact, abs=0.1)


def test_failed_runs_are_excluded_and_replicates_averaged():
    def failing_model(x):
        return np.where(x[:, 0] > 0.9, np.nan, x[:, 0])

    sample = run_and_load_sample(
        Study(failing_model, {"a": (0, 1), "b": (0, 1)}, failed="drop"), n=256
    )
    assert sample.y[:, 0] == pytest.approx(sample.x[:, 0])
    models = [lambda x: x[:, 0], lambda x: 3 * x[:, 0]]
    sample = run_and_load_sample(Study(models, {"a": (0, 1), "b": (0, 1)}), n=256)
    assert sample.y[:, 0] == pytest.approx(2 * sample.x[:, 0])


@pytest.mark.parametrize("seed", range(5))
def test_slices_partition_rows_in_order_without_splitting_ties(seed):
    rng = np.random.default_rng(seed)
    x = np.round(rng.lognormal(size=400), seed) * (rng.random(400) < 0.7)
    slices = slice_column(ColumnEncoding(np.dtype(float)), x, 8)
    assert slices.counts.min() > 0
    assert len(set(slices.labels)) == len(slices)
    if not slices.is_discrete:
        assert (np.diff(slices.slice_indices[x.argsort()]) >= 0).all()
    assert pd.Series(slices.slice_indices).groupby(x).nunique().max() == 1
    frequencies = effects.compute_histograms(slices, x, np.histogram_bin_edges(x, 10))
    assert frequencies.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("method", ["sobol", "morris", "shapley", "pawn"])
def test_history_matches_smaller_samples_without_new_runs(method):
    study = Study(ishigami, ISHIGAMI_INPUTS)
    result = study.run(method, 256)
    run_count = study.evaluations
    history = compute_convergence_history(study.create_context(), result)
    assert study.evaluations == run_count
    assert [step.attrs["n"] for step in history][-3:] == [64, 128, 256]
    xr.testing.assert_identical(history[-2], Study(ishigami, ISHIGAMI_INPUTS).run(method, 128))


def test_history_stops_where_runs_are_missing():
    study = Study(ishigami, ISHIGAMI_INPUTS)
    result = study.run("sobol", 256)
    study.seed = 1
    run_count = study.evaluations
    assert compute_convergence_history(study.create_context(), result) == [result]
    assert study.evaluations == run_count


def test_boolean_input_is_ordered():
    X = pd.DataFrame({"flag": np.arange(400) % 2 == 0, "size": np.arange(400.0)})
    study = Study(lambda rows: rows["size"] - 300 * rows.flag, X, sampling="independent")
    assert get_curve_shapes(run_and_load_sample(study, n=256)) == ["falls", "rises"]
