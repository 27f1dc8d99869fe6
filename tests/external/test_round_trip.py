"""Export a design, evaluate it outside the study, and ingest the outputs."""

import csv
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from exact import ISHIGAMI_INPUTS, create_uniform_inputs, ishigami, linear_model
from scipy import sparse, stats

from gsa_widgets import InputError, Levels, LimitError, MissingRunsError, ModelError, Study
from gsa_widgets.methods import METHODS

INPUT_NAMES = list(ISHIGAMI_INPUTS)


def simulate_design(tmp_path, method="sobol", n=64, probe_count=None, **options):
    """Export a design, and return it with the Ishigami function's outputs in column ``y``."""
    study = Study(X=ISHIGAMI_INPUTS, probe_count=probe_count)
    path = study.export(tmp_path / "design.csv", method, n=n, **options)
    frame = pd.read_csv(path, engine="pyarrow")  # Exact to the last bit in any pandas.
    return frame.assign(y=ishigami(frame[INPUT_NAMES].to_numpy()))


def run_with_model(method="sobol", n=64, **options):
    return Study(ishigami, ISHIGAMI_INPUTS).run(method, n, **options)


@pytest.mark.parametrize("method", METHODS)
def test_ingested_outputs_give_same_result_as_model(tmp_path, method):
    n = max(METHODS[method].get_min_n(3), 64)
    study = Study(X=ISHIGAMI_INPUTS)
    # The emulator exports any number of runs at once. With a model, it refits at these sizes.
    sizes = [16, 24, 32, 48] if method == "emulator" else []
    for size in [*sizes, *[n] * 40]:
        frame = pd.read_parquet(study.export(tmp_path / "d.parquet", method, size, missing=True))
        if frame.empty:
            break
        study.ingest(frame.assign(y=ishigami(frame[INPUT_NAMES].to_numpy())))
    xr.testing.assert_allclose(study.run(method, n), run_with_model(method, n))


def test_shuffled_parts_in_several_formats_are_ingested(tmp_path):
    frame = simulate_design(tmp_path, probe_count=0, second_order=True).sample(
        frac=1, random_state=0
    )
    frame[:150].to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    frame[150:300].round(dict.fromkeys(INPUT_NAMES, 2)).to_excel(tmp_path / "b.xlsx")
    frame[300:400].set_index("run_id")[["y"]].to_parquet(tmp_path / "c.parquet")
    last_part = frame[400:].rename(columns=str.upper).to_csv(index=False, lineterminator="\r\n")
    (tmp_path / "d.csv").write_text("\ufeffResults of Monday\n\n" + last_part.upper(), "utf-8")

    study = Study(X=ISHIGAMI_INPUTS, probe_count=0)
    status = study.ingest(tmp_path / "a.csv")
    assert (status.runs, status.done, status.missing) == (512, 150, 362)
    assert sorted(status.missing_ids) == sorted(frame.run_id[150:])
    assert "362 are missing" in repr(status)
    assert "second_order=True, missing=True" in repr(status)
    with pytest.raises(MissingRunsError, match="362"):
        study.run("sobol", 64, second_order=True)
    missing_path = study.export(
        tmp_path / "missing.csv", "sobol", 64, second_order=True, missing=True
    )
    assert pd.read_csv(missing_path).run_id.tolist() == status.missing_ids
    assert not study.ingest([tmp_path / name for name in ("b.xlsx", "c.parquet", "d.csv")]).missing
    result = study.run("sobol", 64, second_order=True)
    xr.testing.assert_allclose(result, run_with_model(second_order=True), atol=1e-12)
    assert study.evaluations == 512


@pytest.mark.parametrize("number_format", ["%.15g", "%.9g", "%.6g", "%.5E", "%.3f", "float32"])
def test_rounded_inputs_are_accepted(tmp_path, number_format):
    frame = simulate_design(tmp_path)
    for name in INPUT_NAMES:
        values = frame[name]
        frame[name] = (
            values.astype(number_format)
            if number_format == "float32"
            else values.map(number_format.__mod__)
        )
    frame.to_csv(tmp_path / "out.csv", index=False)
    assert Study(X=ISHIGAMI_INPUTS).ingest(tmp_path / "out.csv").done == 320


def replace_cell(frame, column, transform, row=7):
    """Return a copy of ``frame`` with ``transform`` applied to one cell."""
    frame = frame.copy()
    frame.loc[row, column] = transform(frame.loc[row, column])
    return frame


#: A pattern of the expected error message, and the corruption that causes it.
CORRUPTIONS = {
    "unknown run id. 'run 12'": lambda f: replace_cell(f, "run_id", lambda _: "run 12"),
    "unknown run id. '.*-008-": lambda f: replace_cell(
        f, "run_id", lambda i: i.replace("-007-", "-008-")
    ),
    "unknown run id. '.*n65": lambda f: replace_cell(
        f, "run_id", lambda i: i.replace("n64", "n65")
    ),
    "unknown run id. ''": lambda f: replace_cell(f, "run_id", lambda _: None),
    "no 'run_id' column": lambda f: f.drop(columns=["run_id", f.columns[1]]),
    "no outputs": lambda f: f.drop(columns="y"),
    "row 7: the input 'x2' was altered": lambda f: replace_cell(f, "x2", lambda x: x + 1e-5),
    "row 7: the input 'x3' was altered": lambda f: replace_cell(f, "x3", lambda x: round(x, 2)),
    "row 7: the input 'x1' was altered": lambda f: replace_cell(f, "x1", lambda x: np.nan),
    "the input 'x1' was altered.*320 rows": lambda f: f.assign(x1=f.x1 * 1.01),
    "the input 'x2' was altered": lambda f: f.assign(x2=f.x2.round()),
    "the input 'x3' was altered": lambda f: f.assign(x3=np.sort(f.x3)),
    "conflicting duplicate.*-007-": lambda f: pd.concat(
        [f, replace_cell(f, "y", lambda y: y + 1e-4)]
    ),
    "conflicting duplicate.*-000-.*in the study": lambda f: replace_cell(f, "y", lambda y: -y, 0),
    "'oops' in column 'y' is not a number": lambda f: replace_cell(
        f.astype({"y": str}), "y", lambda _: "oops"
    ),
    "outputs in the table are 'cost'": lambda f: f.rename(columns={"y": "cost"}),
}


@pytest.mark.parametrize("message", CORRUPTIONS)
def test_corrupt_table_is_rejected_atomically(tmp_path, message):
    frame, study = simulate_design(tmp_path), Study(X=ISHIGAMI_INPUTS)
    study.ingest(frame[:5])
    with pytest.raises(InputError, match=message):
        study.ingest([frame[300:], CORRUPTIONS[message](frame)])
    assert study.evaluations == 5
    study.ingest(frame)
    xr.testing.assert_allclose(study.run("sobol", 64), run_with_model())


@pytest.mark.parametrize(
    ("message", "settings"),
    [
        ("seed=0, where this study has seed=1", {"seed": 1}),
        ("other groups", {"groups": {"g": ["x1", "x2"]}}),
        ("other inputs, ranges or data", {"X": ISHIGAMI_INPUTS | {"x3": (-3.14, 3.14)}}),
        ("other inputs, ranges or data", {"X": ISHIGAMI_INPUTS | {"x3": stats.norm()}}),
        ("other inputs, ranges or data", {"X": dict(reversed(ISHIGAMI_INPUTS.items()))}),
        ("other inputs, ranges or data", {"X": ISHIGAMI_INPUTS | {"x4": (0, 1)}}),
    ],
)
@pytest.mark.parametrize("columns", [["run_id", "y"], ["run_id", *INPUT_NAMES, "y"]])
def test_file_of_another_design_is_rejected(tmp_path, message, settings, columns):
    study = Study(**{"X": ISHIGAMI_INPUTS} | settings)
    with pytest.raises(InputError, match=f"another design, made with {message}"):
        study.ingest(simulate_design(tmp_path)[columns])
    assert study.evaluations == 0


def test_changed_design_keeps_runs_under_their_original_rows(tmp_path, monkeypatch):
    frame, method = simulate_design(tmp_path, probe_count=0), METHODS["sobol"]

    def create_reseeded_plan(context, n):
        return method.create_plan(replace(context, seed=5), n)

    monkeypatch.setitem(METHODS, "sobol", replace(method, create_plan=create_reseeded_plan))
    study = Study(X=ISHIGAMI_INPUTS)
    status = study.ingest(frame)
    assert (status.done, study.evaluations) == (0, 320)
    assert "builds their design differently" in repr(status)
    monkeypatch.undo()
    xr.testing.assert_allclose(study.run("sobol", 64), run_with_model())


def test_rows_that_differ_in_last_bits_are_matched(tmp_path):
    perturbed_inputs = {
        name: (low, np.nextafter(high, 4)) for name, (low, high) in ISHIGAMI_INPUTS.items()
    }
    study = Study(X=perturbed_inputs | {"x1": (-np.pi, np.pi + 4e-15)})
    assert study.ingest(simulate_design(tmp_path)).done == 320


def test_duplicate_outputs_are_accepted_within_rounding(tmp_path):
    frame, study = simulate_design(tmp_path), Study(X=ISHIGAMI_INPUTS)
    study.ingest(pd.concat([frame, frame]))
    study.ingest(frame.assign(y=frame.y.map("{:.7g}".format)))
    xr.testing.assert_equal(study.run("sobol", 64), run_with_model())


def test_failed_runs_follow_failed_setting_and_can_be_replaced(tmp_path):
    frame, study = simulate_design(tmp_path), Study(X=ISHIGAMI_INPUTS)
    with_failures = frame.astype({"y": object})
    with_failures.loc[[3, 50, 51], "y"] = ["", "NaN", "#DIV/0!"]
    with_failures.to_csv(tmp_path / "out.csv", index=False)
    status = study.ingest(tmp_path / "out.csv")
    assert status.failed_ids == frame.run_id[[3, 50, 51]].tolist()
    with pytest.raises(ModelError, match="3 of 320 runs failed"):
        study.run("sobol", 64)
    study.failed = "drop"
    assert study.run("sobol", 64).attrs["dropped"] == 2
    assert study.ingest(frame.loc[[3, 50, 51]]).failed == 0
    assert study.ingest(with_failures).failed == 0
    xr.testing.assert_equal(study.run("sobol", 64), run_with_model())


@pytest.mark.parametrize("error_text", ["", "failed", "diverged"])
def test_error_column_is_not_output_after_all_failed_part(tmp_path, error_text):
    frame, study = simulate_design(tmp_path).assign(error=""), Study(X=ISHIGAMI_INPUTS)
    frame.loc[100, "error"] = error_text
    frame[:3].assign(y=np.nan).to_csv(tmp_path / "a.csv", index=False)
    frame[1:].to_csv(tmp_path / "b.csv", index=False)
    assert study.ingest(tmp_path / "a.csv").failed == 3
    status = study.ingest(tmp_path / "b.csv")
    assert (status.done, status.failed, study.outputs) == (319, 1, ["y"])


def test_partial_run_analyzes_complete_blocks(tmp_path):
    frame, study = simulate_design(tmp_path), Study(X=ISHIGAMI_INPUTS)
    assert study.ingest(frame[: 32 * 5 + 3]).complete_blocks == 32
    result = study.run("sobol", 64, partial=True, estimator="saltelli")
    xr.testing.assert_allclose(result, run_with_model(n=32, estimator="saltelli"))
    assert "32 of 64 base samples had missing or failed runs" in result.attrs["notes"]
    assert study.status("sobol", 64).missing == 157


def test_export_has_distinct_rows_then_probe_rows(tmp_path):
    X = {"a": Levels([0, 1]), "b": Levels([0, 1, 2])}
    study = Study(X=X)
    frame = pd.read_csv(study.export(tmp_path / "d.csv", "sobol", 256))
    is_repeat = frame.run_id.str.contains("trial.2")
    assert is_repeat.tolist() == [False] * 6 + [True] * 4
    assert not frame[~is_repeat].duplicated(["a", "b"]).any()
    study.ingest(frame.assign(y=frame.a + frame.b))
    xr.testing.assert_equal(study.run("sobol", 256), Study(lambda x: x.sum(1), X).run("sobol", 256))


def test_model_extends_ingested_outputs(tmp_path):
    def model(x):
        return {"low": linear_model(x), "high": x[:, 2] ** 2}

    study = Study(model, create_uniform_inputs(3))
    frame = pd.read_csv(study.export(tmp_path / "d.csv", "sobol", 32), index_col="run_id")
    outputs = pd.DataFrame(model(frame.to_numpy()), frame.index)
    study.ingest(outputs[["high", "low"]].assign(host="node 1"))
    result = study.run("sobol", 64, estimator="saltelli")
    xr.testing.assert_allclose(
        result, Study(model, create_uniform_inputs(3)).run("sobol", 64, estimator="saltelli")
    )


def test_different_model_cannot_extend_ingested_outputs(tmp_path):
    study = Study(linear_model, ISHIGAMI_INPUTS)
    study.ingest(simulate_design(tmp_path, probe_count=0))
    for _ in range(2):
        with pytest.raises(ModelError, match="different model"):
            study.run("sobol", 128)
        assert study.evaluations == 320


@pytest.mark.parametrize("method_name", ["save", "export", "report", "load"])
def test_non_path_argument_is_rejected(method_name):
    with pytest.raises(InputError, match="path of a file"):
        getattr(Study(linear_model, create_uniform_inputs(3)), method_name)(None)


def test_output_function_gets_ingested_series_as_array(tmp_path):
    frame = simulate_design(tmp_path)
    series = pd.DataFrame(np.outer(frame.y, [1, 3, 2]), frame.run_id, [0, 7, 14])
    study = Study(X=ISHIGAMI_INPUTS)
    study.ingest(series)
    assert study.outputs == [0, 7, 14]
    result = study.run("sobol", 64, output=lambda y: y[:, 1])
    np.testing.assert_allclose(result.ST, run_with_model().ST)


def test_ingested_repeats_are_not_counted_as_evaluations(tmp_path):
    study = Study(X=dict.fromkeys("ab", (0, 1)))
    runs = pd.read_csv(study.export(tmp_path / "d.csv", "sobol", 64))
    study.ingest(runs.assign(y=runs.a))
    assert len(runs) > study.evaluations == 256
    assert Study.load(study.save(tmp_path / "s.nc")).evaluations == 256


def test_output_can_have_name_of_input(tmp_path):
    X = {"x": (0, 1), "y": (0, 1), "z": (0, 1)}
    model_study, study = Study(linear_model, X), Study(X=X)
    design = study.export(tmp_path / "d.csv", "morris", 8)
    outputs = pd.read_csv(model_study.evaluate(design, tmp_path / "o.csv"))
    assert Study(X=X).ingest(outputs).missing == 0
    study.ingest(outputs.set_axis(["run_id", "y"], axis=1), outputs="y")
    np.testing.assert_allclose(study.run("morris", 8).mu_star, [1, 2, 0])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_special_names_and_levels_are_escaped_and_round_trip(tmp_path, suffix):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "=SUM(A1:A9)": rng.normal(size=60),
            '<b>"a", b</b>': rng.choice(["=1+1", "@x", "-ve", "NA", "007", "a,b\nc", None], 60),
            "+count": pd.array(rng.choice([1, 2, None], 60), "Int64"),
            "'=é": pd.Categorical(rng.choice(["lo", "hi"], 60)),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 40, 60), "D"),
            "flag": rng.random(60) < 0.5,
            "single": rng.random(60).astype(np.float32),
        }
    )

    def model(frame):
        return {"=out": frame.iloc[:, 0] + frame.flag + frame.day.dt.day, "b": frame.single}

    model_study = Study(model, X, sampling="independent")
    design = model_study.export(tmp_path / f"d.{suffix}", "sobol", 32)
    outputs = model_study.evaluate(design, tmp_path / "o.csv")
    if suffix == "csv":
        for path in (design, outputs):
            with path.open(encoding="utf-8") as file:
                cells = [cell for row in csv.reader(file) for cell in row]
            assert not [cell for cell in cells if re.match(r"[=@]|[-+]\D", cell)]
        exported = pd.read_csv(design, parse_dates=["day"])
    else:
        exported = pd.read_parquet(design)
        assert list(exported) == ["run_id", *X]
    returned = exported.merge(pd.read_csv(outputs))
    returned.to_csv(tmp_path / "returned.csv", index=False, date_format="%m/%d/%Y")
    study = Study(X=X, sampling="independent")
    study.ingest(tmp_path / "returned.csv")
    run_count = model_study.evaluations
    xr.testing.assert_allclose(study.run("sobol", 32), model_study.run("sobol", 32))
    assert model_study.evaluations == run_count
    with pytest.raises(InputError, match="'day' was altered"):
        study.ingest(returned.assign(day=returned.day + pd.Timedelta("1D")))


def test_oversized_export_raises_before_building_rows(tmp_path):
    study = Study(X=sparse.eye_array(4, 27205), sampling="independent")
    with pytest.raises(LimitError, match=r"272,060 runs.*59 GB.*groups.blocks"):
        study.export(tmp_path / "d.csv", "morris", 10)
    assert not list(tmp_path.iterdir())
