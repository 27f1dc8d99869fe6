"""`Study.estimate_uncertainty`, against exact distributions."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gsa_widgets import InputError, MissingRunsError, ModelError, Study

NORMALS = dict.fromkeys("abc", stats.norm())
#: The distribution of `lognormal_model`.
LOGNORMAL = stats.lognorm(0.5)


def lognormal_model(x):
    return np.exp(0.3 * x[:, 0] + 0.4 * x[:, 1])


def get_exact_values(distribution, result):
    return {
        "mean": distribution.mean(),
        "sd": distribution.std(),
        "quantiles": distribution.ppf(result["quantile"].values),
        "exceedance": distribution.sf(result["threshold"].values),
    }


def is_covered(result, name, expected):
    return ((result[f"{name}_low"] <= expected) & (expected <= result[f"{name}_high"])).values


def test_estimates_match_exact_distribution():
    result = Study(lognormal_model, NORMALS).estimate_uncertainty(100_000, threshold=[1, 2])
    for name, expected in get_exact_values(LOGNORMAL, result).items():
        np.testing.assert_allclose(result[name], expected, rtol=0.02)
        np.testing.assert_allclose(result[f"{name}_high"], result[f"{name}_low"], rtol=0.05)


def test_intervals_match_scipy_on_independent_rows():
    y = np.random.default_rng(0).normal(size=200)
    y = np.r_[y, -y]  # No skewness, so that Student's interval applies.
    X = np.random.default_rng(1).random((400, 1))
    result = Study(X=X, y=y).estimate_uncertainty(threshold=1.5, quantiles=[0.9]).squeeze()
    expected = {
        "mean": stats.ttest_1samp(y, 0).confidence_interval(),
        "quantiles": stats.quantile_test(y, p=0.9).confidence_interval(),
        "exceedance": stats.binomtest((y > 1.5).sum(), 400).proportion_ci(),
    }
    for name, bounds in expected.items():
        np.testing.assert_allclose([result[f"{name}_low"], result[f"{name}_high"]], bounds)
    assert result.sd == pytest.approx(y.std(ddof=1))
    assert result.attrs["source"] == "data"


@pytest.mark.parametrize(("method", "n"), [(None, 128), ("sobol", 64), ("morris", 64)])
def test_intervals_cover(method, n):
    hits = []
    for seed in range(40):
        study = Study(lognormal_model, NORMALS, seed=seed, probe_count=0)
        if method:
            study.run(method, n)
        result = study.estimate_uncertainty(None if method else n, threshold=[2, 5])
        exact = get_exact_values(LOGNORMAL, result)
        hits.append([is_covered(result, name, x).mean() for name, x in exact.items()])
    assert (np.mean(hits, axis=0) >= 0.88).all()


def test_repeated_subjects_count_once():
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(40), 20)
    y = rng.normal(size=40)[subjects] + 0.01 * rng.normal(size=800)
    X = pd.DataFrame({"subject": subjects, "a": rng.random(800)})
    result = Study(X=X, y=y, cv="subject").estimate_uncertainty()
    low, high = stats.ttest_1samp(y[::20], 0).confidence_interval()
    assert result.mean_high - result.mean_low == pytest.approx(high - low, rel=0.1)


def test_stored_runs_are_used_before_new_ones():
    study = Study(lognormal_model, NORMALS)
    study.run("morris", 4)
    with pytest.raises(MissingRunsError, match="Pass n"):
        study.estimate_uncertainty()
    study.run("sobol", 64)
    count = study.evaluations
    assert study.estimate_uncertainty().attrs["n"] == 64 * 5
    assert study.evaluations == count
    first = study.estimate_uncertainty(500)
    assert study.estimate_uncertainty().identical(first)
    assert study.evaluations == count + 500
    assert Study(lognormal_model, NORMALS).estimate_uncertainty().attrs["n"] == 1024


def test_correlation_changes_the_spread():
    study = Study(lambda x: x[:, 0] + x[:, 1], NORMALS, correlation={("a", "b"): 0.8})
    study.get_summary()
    count, result = study.evaluations, study.estimate_uncertainty()
    assert is_covered(result, "sd", np.sqrt(3.6)) and result.sd_low > np.sqrt(2)
    assert study.evaluations == count


def test_each_output_has_its_own_failures():
    def model(x):
        part = np.where(x[:, 0] < 0.75, x[:, 0], np.nan)
        return {"whole": 1e160 * x[:, 0], "part": part, "constant": np.full(len(x), 0.1)}

    study = Study(model, {"a": (0, 1)}, failed="drop")
    result = study.estimate_uncertainty(20_000, threshold=0.1)
    np.testing.assert_allclose(result["mean"], [0.5e160, 0.375, 0.1], rtol=0.02)
    np.testing.assert_allclose(result.sd, np.array([1e160, 0.75, 0]) / 12**0.5, rtol=0.02)
    np.testing.assert_allclose(result.exceedance, [1, 0.65 / 0.75, 0], atol=0.01)
    np.testing.assert_allclose(result.failed_share, [0, 0.25, 0], atol=0.01)
    assert study.estimate_uncertainty(output="part").output == "part"
    with pytest.raises(ModelError):
        Study(model, {"a": (0, 1)}).estimate_uncertainty(100)


def test_quantile_beyond_the_sample_is_unbounded():
    result = Study(lognormal_model, NORMALS).estimate_uncertainty(50, quantiles=[0.999])
    assert result.quantiles_high == np.inf and np.isfinite(result.quantiles_low)


@pytest.mark.parametrize(
    "arguments", [{"n": 5}, {"threshold": "high"}, {"threshold": np.nan}, {"quantiles": [95]}]
)
def test_invalid_argument_costs_no_run(arguments):
    study = Study(lognormal_model, NORMALS)
    with pytest.raises(InputError, match=next(iter(arguments))):
        study.estimate_uncertainty(**arguments)
    assert study.evaluations == 0


def test_emulator_gives_the_distribution_without_new_runs():
    study = Study(lambda x: {"y": lognormal_model(x), "z": 2 * x[:, 2]}, NORMALS)
    study.run("emulator", 40)
    result = study.estimate_uncertainty(threshold=[2])
    assert result.attrs["source"] == "emulator" and study.evaluations == 40
    for output, distribution in {"y": LOGNORMAL, "z": stats.norm(0, 2)}.items():
        for name, expected in get_exact_values(distribution, result).items():
            np.testing.assert_allclose(result[name].sel(output=output), expected, 0.03, 0.02)
            assert is_covered(result.sel(output=output), name, expected).all()


def test_poor_emulator_has_wide_intervals():
    # The output is uniform from 0 to 1, but too rough to learn from these runs.
    study = Study(lambda x: (37 * x[:, 0] + 53 * x[:, 1]) % 1, {"a": (0, 1), "b": (0, 1)})
    study.run("emulator", 24)
    result = study.estimate_uncertainty(threshold=0.7)
    for name, expected in {"mean": 0.5, "sd": 12**-0.5, "exceedance": 0.3}.items():
        assert is_covered(result, name, expected)
    assert result.mean_high - result.mean_low > 0.1


def test_emulator_describes_the_working_region():
    inputs = {"a": (0, 1), "b": (0, 1)}
    study = Study(lambda x: np.where(x[:, 0] < 0.7, x[:, 0], np.nan), inputs, failed="drop")
    study.run("emulator", 48)
    result = study.estimate_uncertainty()
    assert result["mean"] == pytest.approx(0.35, abs=0.03)
    assert result.failed_share == pytest.approx(0.3, abs=0.06)
