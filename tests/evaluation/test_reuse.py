"""Within one study: only probe rows are repeated, and no model is served another's outputs."""

import functools
import os
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exact import RecordingModel, create_uniform_inputs, linear_model
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from gsa_widgets import GSAExplorer, InputError, Levels, ModelError, Study

INPUTS = create_uniform_inputs(3)
SLOPE = 2.0


def run_and_count(study, method, n, **options):
    """Return the rows that a `RecordingModel` evaluates, which `Study.cost` must predict."""
    previous_count, expected = study.model.row_count, study.cost(method, n, **options)
    study.run(method, n, **options)
    assert study.model.row_count - previous_count == expected
    return expected


def run_in_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_without_probes_each_edit_costs_only_its_new_rows():
    study = Study(RecordingModel(), create_uniform_inputs(5), probe_count=0)
    assert run_and_count(study, "sobol", 64) == 64 * 7
    assert run_and_count(study, "sobol", 128) == 64 * 7
    assert run_and_count(study, "sobol", 100) == 0
    study.groups = {"pair": ["x0", "x3"]}
    assert run_and_count(study, "sobol", 128) == 128
    study.groups = {"other name": ["x3", "x0"]}
    assert run_and_count(study, "sobol", 128) == 0
    study.groups = None
    assert run_and_count(study, "sobol", 128, second_order=True) == 128 * 5
    assert run_and_count(study, "morris", 10) == run_and_count(study, "morris", 20) == 60
    assert study.model.row_count == study.evaluations == len(np.unique(study.model.rows, axis=0))


def test_cost_includes_the_probes():
    study = Study(RecordingModel(), INPUTS)
    # One for every 25 new runs, and as many for the stored runs that they extend.
    assert run_and_count(study, "sobol", 100) == 500 + 20
    assert run_and_count(study, "sobol", 200) == 20 + 500 + 20
    assert run_and_count(study, "sobol", 2048) == 40 + 9240 + 64
    assert study.cost("sobol", 2048) == 0
    assert study.evaluations == 2048 * 5


@pytest.mark.parametrize("input_count", [1, 3, 20, 200])
@pytest.mark.parametrize("interface", ["analyze", "explorer", "sobol", "morris", "screen"])
def test_probes_add_at_most_5_percent(interface, input_count):
    study = Study(
        RecordingModel(lambda x: x[:, 0] + x[:, -1] ** 2), create_uniform_inputs(input_count)
    )
    if interface == "explorer":
        explorer = GSAExplorer(study)
        explorer.wait()
        explorer.close()
    else:
        study.analyze() if interface == "analyze" else study.run(interface)
    assert (
        study.evaluations
        < study.model.row_count
        <= max(1.05 * study.evaluations, study.evaluations + 4)
    )


@pytest.mark.parametrize("budget", [60, 300, 1280, 5000])
@pytest.mark.parametrize("noise", [0, 0.5])
def test_budget_includes_probes_and_repeats(budget, noise):
    generator = np.random.default_rng(0)
    model = RecordingModel(lambda x: linear_model(x) + generator.normal(0, noise, len(x)))
    Study(model, INPUTS).analyze(budget)
    assert budget / 3 < model.row_count <= budget


def test_repeating_an_analysis_of_a_slow_model_runs_nothing():
    model = RecordingModel(lambda x: time.sleep(0.26) or x[0])
    study = Study(model, {"a": (0, 1)}, vectorized=False)
    study.run("morris", 2)
    assert run_and_count(study, "morris", 2) == 0


@pytest.mark.parametrize("seed", range(4))
def test_results_do_not_depend_on_earlier_analyses(seed):
    generator, inputs = np.random.default_rng(seed), create_uniform_inputs(4)
    study = Study(RecordingModel(), inputs)
    for _ in range(8):
        study.groups = {"g": list(generator.choice([*inputs], generator.integers(1, 4), False))}
        method, n = generator.choice(["sobol", "morris"]), int(generator.integers(8, 80))
        expected = Study(linear_model, inputs, groups=study.groups).run(method, n)
        assert study.run(method, n).identical(expected)
    assert study.evaluations == len(np.unique(study.model.rows, axis=0))


def test_equal_rows_of_discrete_inputs_run_once():
    study = Study(linear_model, {"a": Levels([0, 1, 2]), "b": Levels([0, 1]), "c": Levels([0, 1])})
    assert study.run("sobol", 1024).model_runs == study.evaluations == 12


def test_distinct_rows_of_many_discrete_inputs_have_distinct_keys():
    study = Study(RecordingModel(), {f"x{j}": Levels([0, 1]) for j in range(120)}, probe_count=0)
    expected = study.run("sobol", 32, estimator="saltelli")
    assert len(np.unique(study.model.rows, axis=0)) == study.evaluations
    assert not expected.ST[2:].any()


def test_model_that_modifies_its_argument_corrupts_nothing():
    def overwrite_argument(x):
        y = linear_model(x)
        x[:] = np.nan
        return y

    for method in ("sobol", "morris"):
        expected = Study(linear_model, INPUTS).run(method)
        assert Study(overwrite_argument, INPUTS).run(method).identical(expected)


def test_model_that_reuses_its_output_array_corrupts_nothing():
    buffer = np.empty(1)

    def predict_row(x):
        buffer[0] = x[0] + 2 * x[1]
        return buffer

    result = Study(predict_row, INPUTS, vectorized=False).run("morris")
    assert result.mu_star.values == pytest.approx([1, 2, 0])


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        RandomForestRegressor(40, max_depth=3, random_state=0),
        make_pipeline(FunctionTransformer(lambda x: x), LinearRegression()),
    ],
)
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_refitted_model_is_evaluated_again(model, is_wrapped):
    X = np.random.default_rng(0).random((200, 3))
    model.fit(X, X[:, 0])
    study = Study((lambda x: model.predict(x)) if is_wrapped else model, INPUTS, probe_count=0)
    assert study.run("morris", 16).mu_star.argmax("input") == 0
    assert study.cost("morris", 16) == 0
    model.fit(X, X[:, 2])
    assert study.cost("morris", 16) == 64
    assert study.run("sobol", 64).ST.argmax("input") == 2
    assert list(study.results) == ["sobol"]


def test_undoing_an_edit_restores_the_earlier_runs(monkeypatch):
    def compute_term(x):
        return SLOPE * x[:, 1]

    study = Study(lambda x: x[:, 0] + compute_term(x), INPUTS)
    for slope in (2.0, 5.0, 2.0):
        monkeypatch.setattr(sys.modules[__name__], "SLOPE", slope)
        assert study.run("morris", 8).mu_star[1] == pytest.approx(slope)
    assert study.evaluations == 64


def read_database(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT k FROM t").fetchone()[0]


def write_database(path, value):
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(f"DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT {value} AS k")


def write_text(path, value):
    Path(path).write_text(str(value))


def write_array(path, value):
    with open(path, "wb") as file:
        np.save(file, value)


def read_with_program(path):
    program = "import sys; print(open(sys.argv[1]).read())"
    return subprocess.check_output([sys.executable, "-S", "-c", program, path])


#: How to read a number from a path, and how to write it.
FILE_FORMATS = {
    "text": (lambda path: Path(path).read_text(), write_text),
    "loadtxt": (np.loadtxt, write_text),
    "load": (np.load, write_array),
    "read_csv": (lambda path: pd.read_csv(path, header=None).iloc[0, 0], write_text),
    "sqlite": (read_database, write_database),
    "program": (read_with_program, write_text),
}


@pytest.mark.parametrize("file_format", FILE_FORMATS)
@pytest.mark.parametrize("has_executor", [False, True])
def test_change_to_a_file_is_noticed_without_probes(
    tmp_path, monkeypatch, file_format, has_executor
):
    monkeypatch.chdir(tmp_path)
    read_value, write_value = FILE_FORMATS[file_format]

    def model(x):
        with open("log.txt", "a") as log:
            log.write(".")
        return x[:, 0] + float(read_value(f"{'k'}{1}")) * x[:, 2]

    with ThreadPoolExecutor(1) as pool:
        study = Study(model, INPUTS, probe_count=0, executor=pool if has_executor else None)
        for value, n in ((0, 4), (5, 8)):
            write_value("k1", value)
            assert study.run("morris", n).mu_star.values == pytest.approx([1, 0, value])
            assert study.cost("morris", n) == 0


def test_file_that_the_model_writes_is_not_a_dependency(tmp_path):
    deck = tmp_path / "deck.txt"

    def simulate(x):
        slope = float(deck.read_text().split()[0])
        deck.write_text(f"{slope} {x[0]}")
        return x[0] + slope * x[1]

    study = Study(simulate, INPUTS, vectorized=False)
    for slope, evaluation_count in ((2, 32), (2, 32), (0, 64)):
        deck.write_text(str(slope))
        assert study.run("morris", 8).mu_star.values == pytest.approx([1, slope, 0])
        assert study.evaluations == evaluation_count


def test_depends_on_names_what_cannot_be_observed(tmp_path, monkeypatch):
    monkeypatch.setenv("SLOPE", "1")
    (tmp_path / "grid").write_text("0")
    dependencies = [tmp_path, lambda: os.environ["SLOPE"]]
    study = Study(linear_model, INPUTS, probe_count=0, depends_on=dependencies)
    for edit in (lambda: monkeypatch.setenv("SLOPE", "2"), (tmp_path / "grid").unlink):
        study.run("morris", 8)
        assert study.cost("morris", 8) == 0
        edit()
        assert study.cost("morris", 8) == 32


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depends_on": "absent.txt"}, "'absent.txt', which does not exist"),
        ({"depends_on": [3]}, "paths and functions"),
        ({"probe_count": -1}, "probe_count must be an integer"),
        ({"stochastic": "yes"}, "True, False or None"),
    ],
)
def test_invalid_reuse_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        Study(linear_model, INPUTS, **options).run("morris")


def predict_from_environment(x):
    """Depends on the environment in a tenth of the rows."""
    return x[:, 0] + float(os.environ["PEAT"]) * (x[:, 1] * 1e6 % 1 < 0.1)


def test_change_to_a_tenth_of_the_rows_is_noticed_when_runs_are_extended(monkeypatch):
    noticed_count = 0
    for seed in range(40):
        monkeypatch.setenv("PEAT", "0")
        study = Study(predict_from_environment, INPUTS, seed=seed)
        study.run("morris", 250)
        monkeypatch.setenv("PEAT", "3")
        result = study.run("morris", 260)
        expected = Study(predict_from_environment, INPUTS, seed=seed).run("morris", 260)
        noticed_count += result.identical(expected)
    assert noticed_count >= 38


def test_analysis_of_a_slow_model_restarts_when_a_later_method_notices_a_change(monkeypatch):
    monkeypatch.setattr("gsa_widgets.evaluation.evaluator._OPTIONAL_PROBE_SECONDS", 0)
    monkeypatch.setenv("PEAT", "0")
    study = Study(predict_from_environment, INPUTS)
    study.run("sobol")
    monkeypatch.setenv("PEAT", "3")
    assert study.analyze().identical(Study(predict_from_environment, INPUTS).analyze())


def test_stateful_model_keeps_its_runs_after_a_failure_in_the_explorer():
    parameters = {"b": 2}

    def simulate(row):
        parameters.update(a=row[0])
        assert parameters["a"] <= 0.9
        return parameters["a"] + parameters["b"] * row[1]

    explorer = GSAExplorer(simulate, INPUTS, vectorized=False, methods=["sobol"], n=128)
    with pytest.raises(ModelError):
        explorer.wait()
    explorer.study.failed = "drop"
    explorer.wait()
    assert explorer.results["sobol"].ST.values == pytest.approx([0.17, 0.83, 0], abs=0.03)
    assert explorer.study.evaluations == 128 * 5
    explorer.close()


@pytest.mark.parametrize("state", [{"x": 0, "slope": 0}, np.zeros(2)], ids=["dict", "array"])
def test_edit_beside_the_models_own_writes_is_noticed_without_probes(state):
    written, edited = ("x", "slope") if isinstance(state, dict) else (0, 1)

    def simulate(x):
        state[written] = x[0]
        return state[written] + state[edited] * x[1]

    study = Study(simulate, INPUTS, vectorized=False, probe_count=0)
    for state[edited] in (2, 0):
        assert study.run("morris", 8).mu_star.values == pytest.approx([1, state[edited], 0])
        assert study.cost("morris", 8) == 0


@pytest.mark.parametrize(
    "model", [LinearRegression(), RandomForestRegressor(5, max_depth=3, random_state=0)]
)
def test_refit_during_a_background_run_is_refused(model):
    X = np.random.default_rng(0).random((50, 3))
    study, refits = Study(model.fit(X, X[:, 0]), INPUTS), []

    def refit_once(done, total):
        if done and not refits:
            refits.append(model.fit(X, X[:, 2]))

    with pytest.raises(ModelError, match="changed while it was running"):
        run_in_thread(lambda: study.run("morris", 64, progress=refit_once))
    assert study.run("morris", 64).identical(Study(model, INPUTS).run("morris", 64))


def test_change_to_the_environment_during_a_run_is_refused(monkeypatch):
    def model(x):
        return x[:, 0] + float(os.environ["SLOPE"]) * x[:, 1]

    monkeypatch.setenv("SLOPE", "0")
    study = Study(model, INPUTS)
    with pytest.raises(ModelError, match="changed while it was running"):
        study.run("sobol", progress=lambda done, _: done and monkeypatch.setenv("SLOPE", "2"))
    assert study.run("sobol").ST.values == pytest.approx([0.2, 0.8, 0], abs=0.01)


def test_outputs_that_depend_on_the_batch_size_are_not_a_change():
    """Reduced precision on a GPU selects another kernel for another batch size."""

    def model(x):
        return linear_model(x) * (1 + 1e-3 * np.sin(len(x) + 1e4 * x[:, 0]))

    study = Study(model, INPUTS)
    study.run("sobol", 256)
    evaluation_count = study.evaluations
    for _ in range(3):
        assert study.run("sobol", 256).ST.values == pytest.approx([0.2, 0.8, 0], abs=0.01)
    assert study.evaluations == evaluation_count


def test_forks_in_threads_share_their_runs():
    study = Study(RecordingModel(), INPUTS, probe_count=0)
    threads = [threading.Thread(target=study.fork().run, args=("sobol", n)) for n in (64, 256, 128)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert study.model.row_count == study.evaluations == 256 * 5
    assert not study.results.children


@pytest.mark.filterwarnings("ignore:The cache holds")
def test_model_that_holds_the_old_contents_of_a_file_does_not_serve_a_new_one(tmp_path):
    path, options = tmp_path / "slope.txt", {"cache": tmp_path / "c", "probe_count": 0}

    class LazyModel:
        @functools.cached_property
        def slope(self):
            return float(path.read_text())

        def __call__(self, x):
            return x[:, 0] + self.slope * x[:, 1]

    study = Study(LazyModel(), INPUTS, **options)
    for slope in (1, 2, 2):
        write_text(path, slope)
        os.utime(path, (0, 0))
        assert study.run("sobol", 256).ST[1] == pytest.approx(0.5, abs=0.02)
    assert study.cost("sobol", 256) == 0
    result = Study(LazyModel(), INPUTS, **options).run("sobol", 256)
    assert result.ST[1] == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize("failed", ["raise", "drop"])
def test_outage_does_not_discard_runs(failed, monkeypatch):
    def model(row):
        if "OUTAGE" in os.environ:
            raise OSError("No license.")
        return row[0] + row[1]

    study = Study(model, INPUTS, vectorized=False, failed=failed)
    expected = study.run("sobol", 32)
    monkeypatch.setenv("OUTAGE", "1")
    assert study.run("sobol", 32).ST.equals(expected.ST)
    assert study.evaluations == 160


def test_studies_that_share_a_stateful_model_keep_their_runs(tmp_path):
    model = RecordingModel()
    study = Study(model, INPUTS)
    study.run("sobol", 32)
    study.save(tmp_path / "study.nc")
    Study(model, INPUTS, seed=3).run("morris")
    assert study.cost("sobol", 32) == 0
    assert Study.load(tmp_path / "study.nc", model).cost("sobol", 32) == 0


@pytest.mark.parametrize("budget", [30, 100])
def test_budget_includes_the_probes_of_a_cache(budget, tmp_path):
    Study(RecordingModel(), INPUTS, cache=tmp_path / "c").run("sobol", 512)
    study = Study(RecordingModel(), INPUTS, cache=tmp_path / "c")
    study.analyze(budget)
    assert 0 < study.model.row_count <= budget
