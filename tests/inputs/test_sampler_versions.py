"""Runs that version 1 of the sampler designed are found, although version 2 draws other rows.

Release 0.1.0 wrote the files in sampler_version_1/, from Sobol with n=16 on `compute_output`.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dependent_cases import create_sampler, generate_points, sample_dependent_labels
from statsmodels.datasets import anes96

from gsa_widgets import Study
from gsa_widgets.inputs.dependence.chow_liu import ChowLiuTree
from gsa_widgets.methods.previous_draws import are_previous_draws_valid

DIRECTORY = Path(__file__).parent / "sampler_version_1"


def compute_output(x):
    return x.a + ((x.end - x.start).dt.days / 30 if "end" in x else 2 * x.b + x.scenario / 2)


@pytest.fixture(params=["repeated", "ordered"])
def path(request):
    return DIRECTORY / f"{request.param}.nc"


def assert_reproduces_saved_result(study, path):
    expected, result = Study.load(path).results["sobol"], study.run("sobol", 16)
    for name in ("S1", "ST", "ST_swap"):
        np.testing.assert_allclose(result[name], expected[name], atol=1e-9)
    assert "an earlier release designed" in result.notes


def test_saved_study_reuses_its_runs(path):
    study = Study.load(path)
    run_count = study.evaluations
    assert_reproduces_saved_result(study, path)
    assert study.evaluations == run_count


def test_cache_is_analysed_without_its_model(path, tmp_path):
    cache = shutil.copy(path.with_suffix(".cache"), tmp_path)
    assert_reproduces_saved_result(Study(X=Study.load(path).inputs, cache=cache), path)


def test_exported_design_is_finished_across_a_save(path, tmp_path):
    study, runs = Study(X=Study.load(path).inputs), pd.read_csv(path.with_suffix(".csv"))
    assert study.ingest(runs.iloc[::2]).missing == len(runs) // 2
    study = Study.load(study.save(tmp_path / "study.nc"))
    missing = pd.read_csv(study.export(tmp_path / "rest.csv", "sobol", 16, missing=True))
    assert study.status("sobol", 16).missing == len(runs) // 2
    assert set(missing.run_id.str[-16:-3]) >= set(runs.run_id.str[-16:-3].iloc[1::2])
    assert study.ingest(runs.iloc[1::2]).missing == 0
    assert_reproduces_saved_result(study, path)


@pytest.mark.parametrize("n", [16, 32])
def test_model_is_run_on_the_current_design(path, tmp_path, n):
    study, fresh = Study.load(path, compute_output), Study(compute_output, Study.load(path).inputs)
    result = study.run("sobol", n)
    assert result.S1.equals(fresh.run("sobol", n).S1)
    assert "earlier release" not in result.notes
    saved = Study.load(study.save(tmp_path / "study.nc"))
    assert saved.run("sobol", n).S1.equals(result.S1)
    assert saved.status("sobol", n).missing == 0
    assert saved.evaluations > max(Study.load(path).evaluations, fresh.evaluations)


def test_new_design_records_version_2(path, tmp_path):
    inputs = Study.load(path).inputs
    design = Study(X=inputs).export(tmp_path / "design.csv", "sobol", 16)
    assert pd.read_csv(design).run_id.str.contains("-sampler_version.2-").all()
    study = Study.load(path)
    outputs = Study(compute_output, inputs).evaluate(design, tmp_path / "outputs.csv")
    assert study.ingest(outputs).missing == 0
    assert study.run("sobol", 16).S1.equals(Study(compute_output, inputs).run("sobol", 16).S1)


def test_wide_block_keeps_the_tree_that_version_1_selects():
    sampler = create_sampler(sample_dependent_labels(600, 34).astype(str))
    u = generate_points(sampler, 200)
    np.testing.assert_array_equal(sampler.draw_rows(u), sampler.previous.draw_rows(u))
    assert isinstance(sampler.fitted_blocks[0].model, ChowLiuTree)


def test_previous_draws_are_valid_unless_they_memorize_units():
    z = np.random.default_rng(0).normal(size=(300, 3)) @ np.triu(np.ones((3, 3)))
    crossed = pd.DataFrame(z).merge(pd.DataFrame({"scenario": range(3)}), how="cross")
    for X, expected in ((crossed, False), (anes96.load_pandas().data, True)):
        sampler = create_sampler(X)
        assert are_previous_draws_valid(sampler.previous, sampler) == expected
