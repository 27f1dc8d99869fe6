"""Stored runs must be found on a machine whose sampled values differ in their last bits."""

from pathlib import Path

import format_1_cases as cases
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from gsa_widgets import Study

FORMAT_1 = Path(__file__).parent / "format_1"
SKEWED = [stats.lognorm(0.4), stats.gamma(2, scale=1.5), stats.norm(1, 2), stats.weibull_min(1.5)]
SKEWED += [stats.gamma(0.1), stats.beta(2, 5), stats.norm(300, 2), stats.lognorm(2)]
ANALYSES = {"sobol": 128, "morris": 64, "efast": 1857, "dgsm": 128, "pawn": 2048, "screen": 8}
OPTIONS = {"efast": {"repeats": 1}}
DEPENDENT_ANALYSES = {"sobol": 64, "morris": 32, "shapley": 32, "pawn": 512}
#: The probabilities that a value moves up and down.
SHIFTS = {"all up": (1, 0), "all down": (0, 1), "all mixed": (0.5, 0.5), "some": (0.03, 0.03)}


def create_inputs(input_count):
    return {f"x{j}": SKEWED[j % len(SKEWED)] for j in range(input_count)}


def predict(x):
    return x[:, 0] * x[:, 1] + x[:, 2]


@pytest.fixture
def shift_values(monkeypatch):
    """A function that moves SciPy's quantiles and the copula's probabilities by one bit."""
    ppf = stats.rv_continuous.ppf

    def apply_shift(name):
        up, down = SHIFTS[name]

        def shift(x):
            x = np.asarray(x, float)
            u = x.view(np.uint64) % 1009 / 1009  # Equal values move alike, as on a real machine.
            return np.nextafter(x, np.where(u < up, np.inf, np.where(u < up + down, -np.inf, x)))

        monkeypatch.setattr(stats.rv_continuous, "ppf", lambda *a, **k: shift(ppf(*a, **k)))
        target = "gsa_widgets.inputs.dependence.gaussian_copula.ndtr"
        monkeypatch.setattr(target, lambda z: shift(special.ndtr(z)))

    return apply_shift


def run_analyses(study, analyses):
    """Return the headline index of each analysis."""
    results = {
        method: study.run(method, n, **OPTIONS.get(method, {})) for method, n in analyses.items()
    }
    return {method: result[result.attrs["headline"]].values for method, result in results.items()}


def assert_has_runs(study, analyses, expected):
    missing_counts = {
        method: study.status(method, n, **OPTIONS.get(method, {})).missing
        for method, n in analyses.items()
    }
    assert missing_counts == dict.fromkeys(analyses, 0)
    for method, values in run_analyses(study, analyses).items():
        np.testing.assert_allclose(values, expected[method], atol=1e-6, err_msg=method)


@pytest.mark.parametrize("shift", SHIFTS)
@pytest.mark.parametrize("is_correlated", [False, True])
@pytest.mark.parametrize("input_count", [3, 30])
def test_study_and_cache_keep_every_run(input_count, is_correlated, shift, shift_values, tmp_path):
    analyses, settings = ANALYSES, {"X": create_inputs(input_count), "cache": tmp_path / "cache"}
    if is_correlated:
        analyses = DEPENDENT_ANALYSES
        settings["X"]["range"] = (1, 3)
        settings["correlation"] = {("x0", "x1"): 0.6, ("x1", "x2"): 0.3, ("x0", "range"): -0.4}
    study = Study(predict, **settings)
    expected, path = run_analyses(study, analyses), study.save(tmp_path / "study.nc")

    shift_values(shift)
    assert_has_runs(Study.load(path), analyses, expected)
    assert_has_runs(Study(predict, **settings), analyses, expected)
    assert Study(**settings).evaluations == study.evaluations

    loaded, extended = Study.load(path, predict), {"sobol": 2 * analyses["sobol"]}
    expected_extension = run_analyses(loaded, extended)
    new_run_count = loaded.status("sobol", extended["sobol"]).runs // 2
    assert loaded.evaluations == study.evaluations + new_run_count
    reloaded = Study.load(loaded.save(tmp_path / "extended.nc"))
    assert_has_runs(reloaded, analyses, expected)
    assert_has_runs(reloaded, extended, expected_extension)


def test_wide_study_keeps_rows_in_which_several_values_cross_a_boundary(shift_values, tmp_path):
    study, analyses = Study(predict, create_inputs(400)), {"morris": 8}
    expected, path = run_analyses(study, analyses), study.save(tmp_path / "study.nc")
    shift_values("all mixed")
    assert_has_runs(Study.load(path), analyses, expected)


@pytest.mark.parametrize("shift", SHIFTS)
@pytest.mark.parametrize("input_count", [3, 30])
def test_outputs_are_ingested_by_id_in_any_order(input_count, shift, shift_values, tmp_path):
    inputs, rounds = create_inputs(input_count), []
    study, analyses = Study(X=inputs), ANALYSES.copy()
    del analyses["efast"]  # Its design is large.
    for method, n in analyses.items():
        while study.status(method, n).missing:
            path = study.export(tmp_path / f"{len(rounds)}.parquet", method, n, missing=True)
            design = pd.read_parquet(path)
            rounds.append(design[["run_id"]].assign(y=predict(design[[*inputs]].to_numpy())))
            study.ingest(rounds[-1])
    expected = run_analyses(study, analyses)

    shift_values(shift)
    other = Study(X=inputs)
    for outputs in rounds:
        shuffled = outputs.sample(frac=1, random_state=0)
        for part in (shuffled[:1], shuffled[1::2], shuffled[2::2]):
            assert not other.ingest(part).notes
    assert other.evaluations == study.evaluations
    assert_has_runs(other, analyses, expected)


@pytest.mark.parametrize("shift", SHIFTS)
def test_format_1_keeps_every_run(shift, shift_values, tmp_path):
    case = cases.STUDIES["skewed"]
    analyses = {method: options["n"] for method, options in case.analyses.items()}
    expected = run_analyses(case.create_study(case.model), analyses)

    shift_values(shift)
    assert_has_runs(Study.load(FORMAT_1 / "skewed.nc"), analyses, expected)
    study = Study.load(FORMAT_1 / "skewed.nc", case.model, same_model=True)
    study.run("sobol", 256)
    reloaded = Study.load(study.save(tmp_path / "extended.nc"))
    assert_has_runs(reloaded, analyses, expected)
    assert reloaded.status("sobol", 256).missing == 0
    assert Study.load(FORMAT_1 / "correlation.nc").status("sobol", 64).missing == 0
    for method in analyses:
        outputs = pd.read_csv(FORMAT_1 / f"skewed_{method}.csv", usecols=["run_id", "y"])
        assert case.create_study().ingest(outputs).missing == 0


@pytest.mark.parametrize("shift", SHIFTS)
def test_values_with_no_spare_bits_keep_their_runs(shift, shift_values, tmp_path):
    study = Study(predict, dict.fromkeys("abc", stats.norm(1e9, 1)))
    expected = run_analyses(study, {"sobol": 128})
    path = study.save(tmp_path / "study.nc")
    shift_values(shift)
    assert_has_runs(Study.load(path), {"sobol": 128}, expected)


@pytest.mark.parametrize("input_count", [1, 2])
@pytest.mark.parametrize(
    "distribution",
    [stats.norm(1e9, 1), stats.gamma(0.1), stats.beta(1, 0.1), stats.dgamma(0.1), stats.lognorm(5)],
    ids=lambda distribution: distribution.dist.name,
)
def test_different_rows_never_share_a_run(distribution, input_count, tmp_path):
    inputs, path = dict.fromkeys("ab"[:input_count], distribution), tmp_path / "study.nc"
    Study(lambda x: x[:, 0], inputs).save(path)
    analyses = [("sobol", 512, {}), ("sobol", 1024, {}), ("pawn", 4096, {})]
    if input_count > 1:  # Alone, 1e-30 + step and 1e-20 + step are one row within rounding.
        analyses += [("dgsm", 256, {"step": step}) for step in (1e-6, 1e-9, 1e-13, 2e-13)]
    rows = set()
    for method, n, options in analyses:
        study = Study.load(path, lambda x: x[:, 0], same_model=True)
        design = pd.read_parquet(study.export(tmp_path / "design.parquet", method, n, **options))
        plan = study.resolve_request(method, n, **options).create_plan()
        design_rows = set(map(tuple, plan.design.build_rows(np.arange(len(plan.design)))))
        assert len(design[[*inputs]].drop_duplicates()) == len(design_rows)
        study.run(method, n, **options)
        rows |= design_rows
        assert study.evaluations >= len(rows)
        study.save(path)


def test_cache_serves_runs_after_a_distribution_is_edited(tmp_path):
    cache, edited = tmp_path / "cache", create_inputs(3) | {"x0": stats.norm(5, 100)}
    Study(predict, create_inputs(3), cache=cache).run("sobol", 2048)
    Study(predict, edited, cache=cache).run("morris", 4)
    assert Study(X=edited, cache=cache).status("morris", 4).missing == 0
