"""Files in format 1 must open, and serve their runs, in every later release.

Only the public API is used. format_1_cases.py has the inputs and models of the fixtures, and
``expected.json`` has what each study held when it was written.
"""

import json
import logging
import shutil
import sys
from pathlib import Path

import format_1_cases as cases
import numpy as np
import pandas as pd
import pytest

from gsa_widgets import ModelError, Study

DIRECTORY = Path(__file__).parent / "format_1"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())
CROP_EFFECTS = [[2, 0], [6, 0], [0, 3]]
#: A model may be run again on this many stored rows, to check that it is the same model.
MAX_PROBE_ROWS = 64
#: The stored digests are of Python 3.11 bytecode, so other versions need ``same_model=True``.
DIGEST_OVERRIDE = {} if sys.version_info[:2] == (3, 11) else {"same_model": True}
EXPORTED = [(name, method) for name, case in cases.DESIGNS.items() for method in case.analyses]


@pytest.fixture
def count_model_rows(caplog):
    """A function that gives the number of rows that the models have been called on."""
    caplog.set_level(logging.DEBUG, cases.LOGGER_NAME)
    return lambda: sum(r.args[0] for r in caplog.records if r.name == cases.LOGGER_NAME)


def assert_equals_record(result, record):
    for name, expected in record["variables"].items():
        np.testing.assert_array_equal(result[name].values, expected, err_msg=name)
    assert {name: result.attrs[name] for name in record["attrs"]} == record["attrs"]


def assert_reproduces_results(study, analyses, records, atol=1e-6):
    """Run each analysis again, and compare its headline index and run counts with the record."""
    for method, record in records.items():
        result, headline = study.run(method, **analyses[method]), record["attrs"]["headline"]
        expected = record["variables"][headline]
        np.testing.assert_allclose(result[headline], expected, atol=atol, err_msg=method)
        for name in ("model_runs", "dropped", "sampling"):
            assert result.attrs[name] == record["attrs"][name], (method, name)


def assert_has_crop_runs(study):
    assert study.status("morris", 8).missing == study.status("sobol", 16).missing == 0
    np.testing.assert_allclose(study.run("morris", 8).mu_star, CROP_EFFECTS, atol=1e-9)


@pytest.mark.parametrize("model", [None, cases.predict_crop])
def test_crop_study_has_its_runs(model):
    study = Study.load(DIRECTORY / "study.nc", model)
    assert list(study.results) == ["morris", "sobol"]
    np.testing.assert_allclose(study.results["morris"].mu_star, CROP_EFFECTS, atol=1e-9)
    assert_has_crop_runs(study)


def test_crop_cache_has_its_runs(tmp_path):
    cache = shutil.copy(DIRECTORY / "runs.cache", tmp_path)
    assert_has_crop_runs(Study(cases.predict_crop, cases.CROP_INPUTS, seed=cases.SEED, cache=cache))


def test_crop_designs_are_ingested():
    study = Study(X=cases.CROP_INPUTS, seed=cases.SEED)
    study.ingest([DIRECTORY / "morris.csv", DIRECTORY / "sobol.csv"])
    assert_has_crop_runs(study)


@pytest.mark.parametrize("name", cases.STUDIES)
def test_study_opens_and_is_analysed_again_without_its_model(name):
    case, expected = cases.STUDIES[name], EXPECTED[f"{name}.nc"]
    study = Study.load(DIRECTORY / f"{name}.nc")
    assert list(study.inputs.names) == expected["inputs"]
    assert (study.seed, study.sampling, study.output) == (cases.SEED, "auto", None)
    assert study.failed == case.arguments.get("failed", "raise")
    assert dict(study.groups or {}) == case.arguments.get("groups", {})
    assert list(study.results) == list(expected["results"])
    for method, record in expected["results"].items():
        assert_equals_record(study.results[method], record)
    # With data alone the surrogate is fitted again, and depends on scikit-learn's version.
    atol = 1e-6 if case.model else 0.05
    assert_reproduces_results(study, case.analyses, expected["results"], atol)
    assert list(study.outputs) == expected["outputs"]


@pytest.mark.parametrize("name", [name for name, case in cases.STUDIES.items() if case.model])
def test_study_reuses_its_runs_with_its_model(name, count_model_rows):
    case, expected = cases.STUDIES[name], EXPECTED[f"{name}.nc"]
    model = cases.make_noisy_model(seed=1) if name == "noisy" else case.model
    study = Study.load(DIRECTORY / f"{name}.nc", model, **DIGEST_OVERRIDE)
    assert list(study.results) == list(expected["results"])
    if name != "screen":  # Its cost is an upper bound, from the budget.
        for method, options in case.analyses.items():
            assert study.cost(method, **options) <= MAX_PROBE_ROWS
    assert_reproduces_results(study, case.analyses, expected["results"])
    # Each replicate runs every probe row, and a noisy model runs each several times.
    repeat_count = {"replicates": 3, "noisy": 4}.get(name, 1)
    call_count = 1 + len(case.analyses)  # The load, and each analysis.
    assert count_model_rows() <= call_count * repeat_count * MAX_PROBE_ROWS
    assert study.evaluations == expected["evaluations"]
    assert expected["evaluations"] > 4 * MAX_PROBE_ROWS


def test_skewed_study_is_extended_by_the_new_rows_only(count_model_rows):
    study = Study.load(DIRECTORY / "skewed.nc", cases.predict_interaction, **DIGEST_OVERRIDE)
    load_row_count, cost = count_model_rows(), study.cost("sobol", n=256)
    new_row_count = study.run("sobol", n=256).attrs["model_runs"] // 2
    assert load_row_count <= MAX_PROBE_ROWS
    assert new_row_count <= count_model_rows() - load_row_count == cost
    assert cost <= new_row_count + MAX_PROBE_ROWS


def test_study_refuses_a_different_model():
    with pytest.raises(ModelError):
        Study.load(DIRECTORY / "groups.nc", lambda x: x[:, 0]).run("sobol", n=128)


def test_failed_runs_are_stored_as_failed():
    status = Study.load(DIRECTORY / "failed.nc").status("sobol", 128)
    assert (status.failed, status.missing) == (62, 0)


@pytest.mark.parametrize(
    ("name", "slope"), [(name, s) for name, slopes in cases.CACHE_SLOPES.items() for s in slopes]
)
def test_cache_serves_each_model_its_user_runs(name, slope, tmp_path, count_model_rows):
    cache = shutil.copy(DIRECTORY / f"{name}.cache", tmp_path)
    model = cases.make_closure_model(slope)
    study = cases.CACHED.create_study(model, cache=cache, **DIGEST_OVERRIDE)
    records = EXPECTED[f"{name}.cache, slope={slope}"]["results"]
    assert_reproduces_results(study, cases.CACHED.analyses, records)
    assert count_model_rows() <= MAX_PROBE_ROWS


def test_cache_is_analysed_without_its_model(tmp_path):
    study = cases.CACHED.create_study(cache=shutil.copy(DIRECTORY / "closure.cache", tmp_path))
    records = EXPECTED["closure.cache, slope=2.0"]["results"]
    assert_reproduces_results(study, cases.CACHED.analyses, records)


def test_cache_keeps_its_runs_after_a_different_model_appends(tmp_path, count_model_rows):
    cache = shutil.copy(DIRECTORY / "closure.cache", tmp_path)
    records = EXPECTED["two_versions.cache, slope=5.0"]["results"]
    with pytest.warns(UserWarning):
        study = cases.CACHED.create_study(cases.make_closure_model(5.0), cache=cache)
        assert_reproduces_results(study, cases.CACHED.analyses, records)
    previous_row_count = count_model_rows()
    assert previous_row_count >= records["sobol"]["attrs"]["model_runs"]

    study = cases.CACHED.create_study(cases.make_closure_model(2.0), cache=cache, **DIGEST_OVERRIDE)
    records = EXPECTED["closure.cache, slope=2.0"]["results"]
    assert_reproduces_results(study, cases.CACHED.analyses, records)
    assert count_model_rows() - previous_row_count <= MAX_PROBE_ROWS


@pytest.mark.parametrize("has_input_columns", [False, True])
@pytest.mark.parametrize(("name", "method"), EXPORTED)
def test_design_is_ingested_with_no_run_missing(name, method, has_input_columns):
    case, path = cases.DESIGNS[name], DIRECTORY / f"{name}_{method}.csv"
    outputs = pd.read_csv(path, usecols=["run_id", "y"])
    study = case.create_study()
    status = study.ingest(path if has_input_columns else outputs)
    assert (status.done, status.failed, status.missing) == (len(outputs), 0, 0)
    assert_reproduces_results(study, case.analyses, EXPECTED[path.name]["results"])


@pytest.mark.parametrize("is_saved", [False, True])
def test_screen_continues_from_its_exported_round(is_saved, tmp_path):
    case = cases.STUDIES["screen"]
    *earlier_rounds, last_round = sorted(DIRECTORY.glob("screen_round_*.csv"))
    if is_saved:
        study = Study.load(DIRECTORY / "screen_partial.nc")
    else:
        study = case.create_study()
        study.ingest(earlier_rounds)
    run_ids = pd.read_csv(last_round).run_id
    assert study.status("screen", **cases.SCREEN).missing == len(run_ids)
    study.ingest(last_round)

    ingested_row_count = sum(len(pd.read_csv(path)) for path in [*earlier_rounds, last_round])
    while missing_count := study.status("screen", **cases.SCREEN).missing:
        ingested_row_count += missing_count
        assert ingested_row_count <= EXPECTED["screen.nc"]["evaluations"]
        path = study.export(tmp_path / "round.csv", "screen", missing=True, **cases.SCREEN)
        study.ingest(cases.add_outputs(case, path))
    assert_reproduces_results(study, case.analyses, EXPECTED["screen.nc"]["results"])
