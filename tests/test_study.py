"""The `Study` facade: its results, settings, argument validation and imports."""

import importlib
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from exact import create_uniform_inputs, linear_model

import gsa_widgets
from gsa_widgets import InputError, LimitError, ModelError, Study


def test_results_round_trip_through_netcdf(tmp_path):
    study = Study(linear_model, create_uniform_inputs(3), seed=7)
    sobol = study.run("Sobol", 64, second_order=True)
    study.run("morris", 8)
    assert sobol.S2.dims == ("input", "input_other")
    assert sobol.output.dims == ()
    expected = {"method": "sobol", "n": 64, "seed": 7, "sampling": "independent", "model_runs": 512}
    assert sobol.attrs.items() >= (expected | {"version": gsa_widgets.__version__}).items()
    study.results.to_netcdf(tmp_path / "results.nc", engine="h5netcdf")
    with xr.open_datatree(tmp_path / "results.nc", engine="h5netcdf") as stored:
        assert set(stored.children) == {"sobol", "morris"}
        xr.testing.assert_identical(stored["sobol"].to_dataset(), sobol)


def test_changed_setting_clears_results():
    study = Study(linear_model, create_uniform_inputs(3))
    study.run("morris")
    study.seed, study.groups = 0, {}
    assert list(study.results) == ["morris"]
    study.seed = 1
    assert list(study.results) == []


def test_progress_is_monotonic_and_can_cancel_run():
    study, progress_calls = Study(linear_model, create_uniform_inputs(3), probe_count=0), []

    def cancel_after_30_rows(done, total):
        progress_calls.append((done, total))
        if done > 30:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        study.run("sobol", 1024, progress=cancel_after_30_rows)
    assert progress_calls == sorted(progress_calls)
    assert progress_calls[-1] == (study.evaluations, 5120)
    assert study.cost("sobol", 1024) == 5120 - study.evaluations


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda study: study.run("sobel"), "Did you mean 'sobol'"),
        (lambda study: study.run("sobol", secondorder=True), "Did you mean 'second_order'"),
        (lambda study: study.run("sobol", 0), "at least"),
        (lambda study: study.run("sobol", 10.5), "an integer"),
        (lambda study: setattr(study, "seed", -1), "seed"),
        (lambda study: setattr(study, "failed", "skip"), "'raise', 'drop'"),
        (lambda study: setattr(study, "sampling", "data"), "needs X to be data"),
        (lambda study: study.advise(0), "budget"),
    ],
)
def test_invalid_argument_raises_before_any_run(call, message):
    study = Study(linear_model, create_uniform_inputs(3))
    with pytest.raises(InputError, match=message):
        call(study)
    assert study.evaluations == 0


def test_oversized_n_raises_limit_error():
    with pytest.raises(LimitError, match="limit"):
        Study(linear_model, create_uniform_inputs(3)).run("sobol", 10**9)


def test_headless_study_imports_no_heavy_library():
    script = """
import sys, numpy, pandas, gsa_widgets
data = pandas.DataFrame(numpy.random.default_rng(0).random((200, 2))).cumsum(axis=1)
for X in ({"a": (0, 1), "b": (0, 1)}, data):
    gsa_widgets.Study(lambda x: x.sum(axis=1), X).analyze(5000)
heavy_modules = {"anywidget", "SALib", "shap", "bqplot", "sklearn", "numba", "torch"}
print(sorted(heavy_modules & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_analyze_continues_when_one_design_misses_rare_event():
    with pytest.warns(UserWarning, match="rows of Morris"):
        results = Study(lambda x: 1.0 * (x[:, 0] > 0.998), create_uniform_inputs(3)).analyze()
    assert {"sobol", "delta"} <= set(results)
    with pytest.raises(ModelError, match="constant"):
        Study(lambda x: 0 * x[:, 0], create_uniform_inputs(3)).analyze()


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("names", ["crop", ["crop", "straw"]])
def test_y_accepts_column_names_of_x(library, names):
    rain, sun, straw = np.random.default_rng(0).random((3, 50))
    columns = {"rain": rain, "crop": 2 * rain, "sun": sun, "straw": straw}
    table = importlib.import_module(library).DataFrame(columns)
    study = Study(X=table, y=names)
    assert list(study.inputs.names) == [name for name in columns if name not in names]
    assert study.run("pearson").r.values.flat[0] == pytest.approx(1)
    with pytest.raises(InputError, match="Did you mean 'crop'"):
        Study(X=table, y="Crop")


def test_notebook_traceback_shows_user_line_and_message():
    importlib.import_module("IPython")

    def render_traceback(call):
        with pytest.raises(ValueError) as error_info:
            call()
        return "\n".join(error_info.value._render_traceback_())

    text = render_traceback(lambda: Study(linear_model, create_uniform_inputs(3)).run("sobel"))
    assert 'run("sobel")' in text
    assert "Did you mean 'sobol'" in text
    assert "get_method" not in text
    failing_study = Study(lambda x: 1 / 0, create_uniform_inputs(3))
    assert "ZeroDivisionError" in render_traceback(lambda: failing_study.run("morris"))
