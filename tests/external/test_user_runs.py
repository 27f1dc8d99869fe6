"""The user's own runs: adding, listing, storing and suggesting them."""

import json
import os
from pathlib import Path

import format_1_cases
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gsa_widgets import InputError, Levels, ModelError, Study
from gsa_widgets.cli import main

UNIT = {"a": (0, 1), "b": (0, 1)}
MIXED = {"a": stats.norm(), "soil": Levels(["clay", "sand"]), "k": Levels([1, 2, 4])}
#: Of a + 2 b on the unit square.
EXACT_ST = [0.2, 0.8]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def linear_model(x):
    return x[:, 0] + 2 * x[:, 1]


def create_runs(count=30, seed=0, model=linear_model):
    """Return runs that crowd at low values of b, unlike the declared distribution."""
    x = np.random.default_rng(seed).random((count, 2)) ** [1, 4]
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": model(x)})


def create_mixed_runs():
    columns = {"a": [-9.0, 0.1, 2.5], "soil": ["sand", "clay", "sand"], "k": [4, 1, 2]}
    return pd.DataFrame(columns | {"cost": [1.0, 2.5, 3.5], "risk": [0.3, 0.2, 0.7]})


def test_indices_follow_declared_distributions_not_the_design():
    study, runs = Study(X=UNIT), create_runs()
    study.add_runs(runs[["b", "a"]], runs.y)
    np.testing.assert_allclose(study.run("emulator", n=30).ST, EXACT_ST, atol=0.005)


@pytest.mark.parametrize(
    "get_arguments",
    [
        lambda runs: (runs,),
        lambda runs: (runs, "y"),
        lambda runs: (runs[["a", "b"]].to_numpy(), runs.y.tolist()),
        lambda runs: (runs[["b", "a"]].to_dict("list"), runs[["y"]]),
        lambda runs: (runs[["b", "a"]].set_axis(["B", "A"], axis=1), runs.y.to_numpy()),
    ],
)
def test_argument_formats_store_the_same_runs(get_arguments):
    study, runs = Study(X=UNIT), create_runs()
    study.add_runs(*get_arguments(runs))
    study.add_runs(*get_arguments(runs))
    pd.testing.assert_frame_equal(study.get_runs(), runs)


def test_levels_and_named_outputs_survive_save_and_cache():
    study, runs = Study(X=MIXED, cache="runs.cache"), create_mixed_runs()
    study.add_runs(runs[:2])
    study.add_runs(runs[["k", "soil", "a"]][2:], runs[["risk", "cost"]][2:])
    for reopened in (Study.load(study.save("study.nc")), Study(X=MIXED, cache="runs.cache")):
        pd.testing.assert_frame_equal(reopened.get_runs(), runs)


def test_study_of_data_takes_runs_between_its_rows():
    dates = pd.to_datetime(["2024-01-01", "2024-06-01"] * 20)
    data = pd.DataFrame({"age": np.arange(40) * 2, "day": dates, "flag": [True, False] * 20})
    runs = data[:3].assign(age=[1, 3, 77], y=[0.5, 0.1, 0.9])
    study = Study(X=data)
    runs.to_csv("runs.csv", index=False)
    assert study.ingest("runs.csv").done == 3
    pd.testing.assert_frame_equal(study.get_runs(), runs)
    with pytest.raises(InputError, match="leave y out"):
        Study(X=data, y=np.arange(40.0)).add_runs(runs)


def test_output_with_an_inputs_name_stays_apart():
    study = Study(X={"x": (0, 1), "y": (0, 1)})
    study.add_runs({"x": 0.25, "y": 0.5}, 7.0)
    study.add_runs(pd.Series({"y": 0.5, "x": 0.25}), 7.0)
    assert study.get_runs().to_dict("records") == [{"x": 0.25, "y": 0.5, "y (output)": 7.0}]


@pytest.mark.parametrize(
    ("message", "get_arguments"),
    [
        ("row 1: 'peat' .* not one of", lambda r: (r.assign(soil=["sand", "peat", "clay"]),)),
        ("'a' is missing", lambda r: (r.assign(a=[0, np.nan, 1]),)),
        ("'1.5' .* not a finite int64", lambda r: (r.assign(k=1.5),)),
        ("no column for 'k'", lambda r: (r.drop(columns="k"),)),
        ("3 rows, but y has 2", lambda r: (r, [1.0, 2.0])),
        ("study's are 'cost'", lambda r: (r, ["cost"])),
        ("study's are 'cost'", lambda r: (r.rename(columns={"risk": "time"}), ["cost", "time"])),
        ("row 0: conflicting duplicate.*stochastic=True", lambda r: (r.assign(cost=9.5),)),
    ],
)
def test_invalid_runs_are_refused_and_nothing_is_stored(message, get_arguments):
    study, runs = Study(X=MIXED), create_mixed_runs()
    study.add_runs(runs[:1])
    with pytest.raises(InputError, match=message):
        study.add_runs(*get_arguments(runs))
    pd.testing.assert_frame_equal(study.get_runs(), runs[:1])


def test_runs_outside_the_support_count_only_after_widening():
    study, runs = Study(X={"a": (0, 1), "b": (0, 0.5)}), create_runs()
    outside_count = (runs.b > 0.5).sum()
    with pytest.warns(UserWarning, match=f"{outside_count} of 30 runs are outside .* 'b'"):
        study.add_runs(runs)
    assert study.status("emulator", n=30).missing == outside_count
    study = Study.load(study.save("study.nc"), X={"a": (0, 1), "b": stats.beta(1, 1)})
    study.add_runs(runs)
    assert study.evaluations == 30
    np.testing.assert_allclose(study.run("emulator", n=30).ST, EXACT_ST, atol=0.005)


def test_infeasible_runs_neither_count_nor_reach_the_model():
    def model(x):
        assert (x.sum(axis=1) < 1).all()
        return linear_model(x)

    study, runs = Study(model, UNIT, constraint="a + b < 1"), create_runs()
    infeasible = runs.query("a + b >= 1")
    for part in (infeasible[:1], runs):
        with pytest.warns(UserWarning, match="break the constraint"):
            study.add_runs(part)
    assert study.status("emulator", n=30).missing == len(infeasible)


def test_rounded_bounds_and_levels_count_but_other_levels_do_not():
    study = Study(X={"a": (0, np.pi), "b": Levels([1 / 3, 2 / 3])})
    runs = pd.DataFrame({"a": [3.1416, 1, 2], "b": [0.333333, 0.666667, 0.5], "y": [0.1, 0.5, 0.2]})
    assert study.ingest(runs).done == 2
    assert study.get_runs().b.tolist() == [1 / 3, 2 / 3, 0.5]


def test_failed_runs_are_kept_dropped_and_replaced():
    study, runs = Study(X=UNIT, failed="drop"), create_runs()
    with pytest.warns(UserWarning, match="2 of 30 runs .* failed"):
        study.add_runs(runs.assign(y=runs.y.mask(runs.index < 2, -999)), missing=-999)
    assert study.get_runs().y.isna().sum() == study.status("emulator", n=30).failed == 2
    np.testing.assert_allclose(study.run("emulator", n=30).ST, EXACT_ST, atol=0.005)
    study.add_runs(runs[:2])
    assert sorted(study.get_runs().y) == sorted(runs.y)


def test_stochastic_model_keeps_each_replicate_once():
    study = Study(X=UNIT, stochastic=True)
    runs = pd.DataFrame({"a": 0.5, "b": 0.25, "y": [1.1, 0.9, 1.3, 0.7]})
    for part in (runs[:3], runs[::-1]):
        study.add_runs(part)
    pd.testing.assert_frame_equal(study.get_runs(), runs)


def test_live_model_accepts_its_own_rounded_runs_at_the_cost_of_probes():
    batches = []

    def model(x):
        batches.append(len(x))
        return linear_model(x)

    study, runs = Study(model, UNIT), create_runs().round({"y": 6})
    study.add_runs(runs[:1])
    study.add_runs(runs)
    assert sum(batches) == 1 + 1 + 4
    study.run("emulator", n=34)
    assert study.evaluations == 34


@pytest.mark.parametrize(
    ("message", "changes"), [("it gives", {"y": 0.5}), ("other outputs than 'y', 'z'", {"z": 0.5})]
)
def test_live_model_refuses_runs_of_another_model(message, changes):
    study = Study(linear_model, UNIT)
    with pytest.raises(ModelError, match=message):
        study.add_runs(create_runs().assign(**changes))
    assert study.evaluations == 0
    np.testing.assert_allclose(study.run("morris", n=4).mu_star, [1, 2])


def test_added_runs_do_not_join_those_of_a_model_that_has_changed(monkeypatch):
    def model(x):
        return x[:, 0] + float(os.environ["SLOPE"]) * x[:, 1]

    monkeypatch.setenv("SLOPE", "1")
    study, runs = Study(model, UNIT), create_runs()
    study.run("morris", n=8)
    monkeypatch.setenv("SLOPE", "2")
    study.add_runs(runs)
    pd.testing.assert_frame_equal(study.get_runs(), runs)


@pytest.mark.parametrize("use_cache", [False, True])
def test_runs_added_without_the_model_are_checked_when_it_returns(use_cache):
    def open_study(model=None):
        return Study(model, UNIT, cache="runs.cache") if use_cache else Study.load("s.nc", model)

    study = Study(linear_model, UNIT, cache="runs.cache", probe_count=4)
    study.run("sobol", n=64)
    study.save("s.nc")
    study = open_study()
    study.add_runs(create_runs(2, model=lambda x: 9 * x[:, 0]))
    study.save("s.nc")
    with pytest.raises(ModelError, match="different model"):
        open_study(linear_model).run("emulator", n=258)


def test_runs_of_earlier_methods_count():
    study = Study(linear_model, UNIT)
    study.run("sobol", n=8)
    runs = study.get_runs()
    assert len(runs) == study.evaluations == 32
    np.testing.assert_array_equal(runs.y, runs.a + 2 * runs.b)
    np.testing.assert_allclose(study.run("emulator", n=32).ST, EXACT_ST, atol=0.005)
    assert study.evaluations == 32


def test_large_design_retains_a_uniform_sample_and_every_added_run():
    study, added = Study(linear_model, UNIT, cache="runs.cache"), create_runs()
    study.add_runs(added)
    study.run("sobol", n=4096)
    for reopened in (study, Study(X=UNIT, cache="runs.cache")):
        with pytest.warns(UserWarning, match="12,288 stored runs are not among these 4,126"):
            runs = reopened.get_runs()
        pd.testing.assert_frame_equal(runs[:30], added)
        np.testing.assert_array_equal(runs.y, runs.a + 2 * runs.b)
        assert stats.kstest(runs.b[30:], "uniform").statistic < 0.03


def test_rows_of_a_format_1_study_are_rebuilt():
    study = Study.load(Path(__file__).parents[1] / "io" / "format_1" / "study.nc")
    runs = study.get_runs()
    assert len(runs) == study.evaluations
    rerun = Study(format_1_cases.predict_crop, format_1_cases.CROP_INPUTS, probe_count=64)
    rerun.add_runs(runs)
    assert rerun.evaluations == study.evaluations


def test_export_loop_across_saved_studies():
    Study(X=UNIT).save("study.nc")
    late = []
    for n in (16, 24, 32):
        study = Study.load("study.nc")
        batch = pd.read_csv(study.export("batch.csv", "emulator", n))
        suggested = study.suggest_runs(n - study.evaluations)
        np.testing.assert_allclose(batch[[*UNIT]], suggested)
        outputs = batch.assign(y=batch.a + 2 * batch.b)[["run_id", "y"]]
        late.append(outputs[:1])
        study = Study.load("study.nc")
        status = study.ingest(outputs[1:])
        assert (status.method, status.done, status.missing) == ("emulator", n - 1, 1)
        study.save("study.nc")
    study = Study.load("study.nc")
    assert study.run("emulator", 32, partial=True).attrs["n"] == 31
    assert study.ingest(late).missing == 0
    runs = study.get_runs()
    np.testing.assert_allclose(runs.y, runs.a + 2 * runs.b)
    np.testing.assert_allclose(study.run("emulator", 32).ST, EXACT_ST, atol=0.005)
    with pytest.raises(InputError, match="n=32 is the total"):
        study.export("batch.csv", "emulator", 32)


def test_table_with_its_own_run_numbers_is_ingested():
    study, runs = Study(X=UNIT), create_runs()
    runs.assign(run_id=range(30)).to_csv("runs.csv", sep=";", decimal=",", index=False)
    status = study.ingest("runs.csv")
    assert (status.method, status.n, status.done) == ("emulator", 30, 30)
    pd.testing.assert_frame_equal(study.get_runs(), runs)


def test_command_reports_runs_under_the_problems_distributions():
    problem = {"num_vars": 2, "names": ["a", "b"], "bounds": [[0, 1]] * 2}
    Path("problem.json").write_text(json.dumps(problem))
    create_runs().assign(seconds=0.5).to_csv("runs.csv", index=False)
    main(["runs.csv", "-p", "problem.json", "--target", "y"])
    indices = pd.read_csv(next(Path("output").glob("*.csv"))).query("`index` == 'ST'")
    assert {*indices.method} == {"emulator"}
    np.testing.assert_allclose(indices.sort_values("input").value, EXACT_ST, atol=0.005)
