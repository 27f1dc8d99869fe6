"""Stored runs serve an unchanged model after a restart, and an edited one only on request."""

import os
import sys

import numpy as np
import pytest
from exact import RecordingModel, create_uniform_inputs, linear_model
from sklearn.tree import DecisionTreeRegressor

from gsa_widgets import Levels, ModelError, Study

INPUTS = create_uniform_inputs(3)
#: The spike is too narrow for any probe row. Each edit below switches it on.
CELL = """
from types import SimpleNamespace
import numpy as np
from scipy.interpolate import interp1d
from sklearn.preprocessing import FunctionTransformer

steps, mode, flag, table, kinds = 0, "off", False, np.zeros(1000), {"a", "b"}
options, settings = SimpleNamespace(gain=0), {"gian": 1}
curve = interp1d([0, 1], [0, 0])
step = FunctionTransformer(lambda gain: gain * 0)

def model(x):
    "A docstring."
    near = abs(x[:, 2] - 0.4) < 0.003
    gain = steps + (mode == "on") + flag + table[500] + ("c" in kinds) + options.gain + curve(1)
    gain += settings.get("gain", 0) + step.transform(1) + (len(mode) > 3) + 0.0 * len(mode)
    return x[:, 0] + 2 * x[:, 1] + 50 * near * gain
"""
EDITS = [
    ("> 3", ">= 3"),
    ("> 3", "> 2"),
    ("0.0 * len", "0.5 * len"),
    ('= 0, "off"', '= 1, "off"'),
    ('"off"', '"on"'),
    ("False", "True"),
    ("np.zeros(1000)", "np.eye(1000)[500]"),
    ('"b"}', '"c"}'),
    ("gain=0", "gain=1"),
    ("gian", "gain"),
    ("[0, 0])", "[0, 1])"),
    ("gain * 0)", "gain + 0)"),
]


def define_model(code):
    namespace = {"__name__": "__main__"}
    exec(code, namespace)
    return namespace["model"]


@pytest.fixture
def directory(tmp_path):
    study = Study(define_model(CELL), INPUTS, cache=tmp_path / "runs")
    assert study.run("sobol", 512, estimator="saltelli").ST[2] == 0
    study.save(tmp_path / "study.nc")
    return tmp_path


@pytest.mark.parametrize(("old", "new"), EDITS)
def test_edit_that_affects_few_rows_is_another_model(directory, old, new):
    model = define_model(CELL.replace(old, new))
    study = Study(model, INPUTS, cache=directory / "runs")
    with pytest.warns(UserWarning, match="different model.*It was edited"):
        assert study.run("sobol", 512, estimator="saltelli").ST[2] > 0.9
    with pytest.raises(ModelError, match="It was edited"):
        Study.load(directory / "study.nc", model)


def test_comments_docstrings_and_local_names_are_not_edits(directory):
    code = CELL.replace("A docstring.", "Another.").replace("near", "close")
    model = define_model(code.replace("    return", "    # A comment.\n\n    return"))
    assert Study(model, INPUTS, cache=directory / "runs").cost("sobol", 512) == 0
    assert Study.load(directory / "study.nc", model).cost("sobol", 512) == 0


def test_same_model_accepts_an_edit_but_not_other_outputs(directory):
    model = define_model(CELL.replace("    return", "    assert len(x)\n    return"))
    assert Study.load(directory / "study.nc", model, same_model=True).cost("sobol", 512) == 0
    with pytest.warns(UserWarning, match="same_model=True"):
        Study(model, INPUTS, cache=directory / "runs").run("sobol", 16)
    for same_model in (True, False):  # The cache records it.
        study = Study(model, INPUTS, cache=directory / "runs", same_model=same_model)
        assert study.cost("sobol", 512) == 0
    other_model = define_model(CELL.replace("2 * x", "3 * x"))
    with pytest.raises(ModelError, match="outputs differ"):
        Study.load(directory / "study.nc", other_model, same_model=True)


def test_probe_rows_alone_decide_under_other_package_versions(directory, monkeypatch):
    monkeypatch.setattr(sys.implementation, "cache_tag", "cpython-399")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    model = define_model(CELL.replace("    return", "    assert len(x)\n    return"))
    assert Study.load(directory / "study.nc", model).cost("sobol", 512) == 0
    with pytest.raises(ModelError, match="outputs differ"):
        Study.load(directory / "study.nc", define_model(CELL.replace("2 * x", "3 * x")))


@pytest.mark.parametrize(
    "statement",
    [
        "import rare_corner",
        "import subprocess, sys; subprocess.run([sys.executable, '-S', 'rare_corner.py'])",
        "import os, sys; os.system(f'{sys.executable} -S rare_corner.py {len(x)}')",
    ],
)
def test_edit_to_a_program_or_a_late_import_is_another_model(tmp_path, monkeypatch, statement):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "rare_corner.py").write_text("limit = 0.999")
    model = define_model(f"def model(x):\n    {statement}\n    return x[:, 0]")
    study = Study(model, INPUTS)
    study.run("morris", 4)
    assert Study.load(study.save("study.nc"), model).cost("morris", 4) == 0
    (tmp_path / "rare_corner.py").write_text("limit = 0.998")
    with pytest.raises(ModelError, match=r"edited: .*rare_corner\.py"):
        Study.load("study.nc", model)
    sys.modules.pop("rare_corner", None)


def test_tree_refitted_to_one_changed_row_is_another_model(tmp_path):
    X = np.random.default_rng(0).random((2000, 3))
    y = X[:, 0].round(1)
    study = Study(DecisionTreeRegressor(random_state=0).fit(X, y), INPUTS)
    study.run("sobol", 64)
    y[7] += 0.01
    with pytest.raises(ModelError, match="It was edited"):
        Study.load(study.save(tmp_path / "s.nc"), DecisionTreeRegressor(random_state=0).fit(X, y))


@pytest.mark.parametrize("seed", range(5))
def test_cache_is_not_used_after_a_change_to_a_quarter_of_the_rows(tmp_path, monkeypatch, seed):
    def model(x):
        return x.rain * np.where(x.soil == "peat", float(os.environ["PEAT"]), 1)

    def run_sobol(**options):
        inputs = {"rain": (1, 2), "soil": Levels(["clay", "loam", "peat", "sand"])}
        return Study(model, inputs, seed=seed, **options).run("sobol")

    monkeypatch.setenv("PEAT", "1")
    first = run_sobol(cache=tmp_path / "runs")
    monkeypatch.setenv("PEAT", "9")
    with pytest.warns(UserWarning, match="outputs differ"):
        assert run_sobol(cache=tmp_path / "runs").identical(run_sobol())
    monkeypatch.setenv("PEAT", "1")
    assert run_sobol(cache=tmp_path / "runs").identical(first)


def test_stateful_model_is_recognized_before_and_after_it_ran(tmp_path):
    model = RecordingModel()
    Study(model, INPUTS, cache=tmp_path / "runs").run("morris", 8)
    Study(model, INPUTS, cache=tmp_path / "runs").run("morris", 16)
    for candidate in (model, RecordingModel()):
        assert Study(candidate, INPUTS, cache=tmp_path / "runs").cost("morris", 16) == 0


def test_reuse_options_are_saved(tmp_path):
    (tmp_path / "grid").write_text("1")
    study = Study(linear_model, INPUTS, probe_count=0, depends_on=tmp_path / "grid")
    study.run("morris", 8)
    path = study.save(tmp_path / "study.nc")
    assert Study.load(path, linear_model).cost("morris", 16) == 32
    assert Study.load(path, linear_model, probe_count=5).cost("morris", 16) == 5 + 32 + 5
    (tmp_path / "grid").write_text("2")
    with pytest.raises(ModelError, match=r"dependency .*grid"):
        Study.load(path, linear_model)


NOISES = {
    "normal": lambda rng, y: y + rng.normal(0, 0.3, y.shape),
    "cauchy": lambda rng, y: y + 0.01 * rng.standard_cauchy(y.shape),
    "intermittent": lambda rng, y: y + (rng.random(y.shape) < 0.1),
    "poisson": lambda rng, y: rng.poisson(20 * y) / 20,
    "one draw per call": lambda rng, y: y + rng.normal(0, 0.05),
}


@pytest.mark.parametrize("noise", NOISES)
def test_stochastic_model_keeps_its_runs_until_it_changes(tmp_path, monkeypatch, noise):
    generator = np.random.default_rng(0)

    def model(x):
        return NOISES[noise](generator, 3 * x[:, int(os.environ["COLUMN"])])

    monkeypatch.setenv("COLUMN", "0")
    study = Study(model, INPUTS)
    study.run("morris", 256)
    path = study.save(tmp_path / "study.nc")
    for _ in range(8):
        assert Study.load(path, model).cost("morris", 256) == 0
    monkeypatch.setenv("COLUMN", "2")  # The mean output is the same.
    with pytest.raises(ModelError, match="outputs differ"):
        Study.load(path, model)
