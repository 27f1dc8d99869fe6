import json
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from exact import ishigami, linear_model
from SALib.analyze import dgsm, fast, morris, sobol
from SALib.sample import fast_sampler, finite_diff, latin
from SALib.sample import morris as morris_sampler
from SALib.sample import sobol as sobol_sampler

from gsa_widgets.cli import main
from gsa_widgets.cli.arguments import parse_arguments
from gsa_widgets.cli.sources import load_table_source

pytestmark = pytest.mark.filterwarnings("ignore::Warning:SALib", "ignore:FAST confidence")
PROBLEM = {"num_vars": 3, "names": ["a", "b", "c"], "bounds": [[-np.pi, np.pi]] * 3}
GROUPED = PROBLEM | {"groups": ["g", "h", "g"]}
#: One cheap method beside those of the design files.
FAST_METHODS = ("--methods", "pearson")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    Path("problem.json").write_text(json.dumps(PROBLEM))


@pytest.fixture
def skip_surrogate_and_page(monkeypatch):
    """Skip the surrogate and the page, which take most of the time and have their own tests."""
    monkeypatch.setattr("gsa_widgets.cli.command._run_methods", lambda *_: None)
    monkeypatch.setattr("gsa_widgets.cli.command.render_report", lambda *_, **__: "")


def sample_design(kind, problem=PROBLEM, **options):
    samplers = {"sobol": sobol_sampler, "morris": morris_sampler, "lhs": latin}
    return samplers[kind].sample(dict(problem), 256 if kind == "lhs" else 64, seed=1, **options)


def write_pair(kind, x, y=None, **options):
    np.savetxt(f"data/x{kind and '_'}{kind}.csv", x, **options)
    np.savetxt(f"data/y{kind and '_'}{kind}.csv", ishigami(x) if y is None else y, **options)


def run_report(*arguments):
    """Run the command, and return its numbers by method and index."""
    for old in Path("output").glob("*"):
        old.unlink()
    assert main(arguments) == 0
    (numbers,) = Path("output").glob("*-indices.csv")
    return pd.read_csv(numbers).set_index(["method", "index"]).sort_index(kind="stable")


def read_page():
    return next(Path("output").glob("*.html")).read_text("utf-8")


def get_error(capsys, *arguments):
    assert main(arguments) == 1
    error = capsys.readouterr().err
    assert len(error.splitlines()) == 1
    assert not list(Path("output").glob("*"))
    return error


def assert_indices_equal(numbers, method, expected, names, tolerance=1e-10):
    for name in names:
        np.testing.assert_allclose(numbers.loc[method, name].value, expected[name], 0, tolerance)


@pytest.mark.parametrize("problem", [PROBLEM, GROUPED])
@pytest.mark.parametrize("second_order", [True, False])
@pytest.mark.usefixtures("skip_surrogate_and_page")
def test_sobol_pair_equals_salib(problem, second_order):
    Path("problem.json").write_text(json.dumps(problem))
    write_pair("sobol", x := sample_design("sobol", problem, calc_second_order=second_order))
    expected = sobol.analyze(dict(problem), ishigami(x), second_order, num_resamples=2)
    numbers = run_report()
    assert_indices_equal(numbers, "sobol", expected, ["S1", "ST"])
    if second_order:
        assert numbers.loc["sobol", "S2"].value.iloc[0] == pytest.approx(
            expected["S2"][0, 1], abs=1e-10
        )


@pytest.mark.parametrize(("problem", "levels"), [(PROBLEM, 4), (PROBLEM, 10), (GROUPED, 4)])
@pytest.mark.usefixtures("skip_surrogate_and_page")
def test_morris_pair_equals_salib(problem, levels):
    Path("problem.json").write_text(json.dumps(problem))
    write_pair("morris", x := sample_design("morris", problem, num_levels=levels))
    expected = morris.analyze(dict(problem), x, ishigami(x), num_levels=levels, num_resamples=2)
    names = ["mu_star"] if "groups" in problem else ["mu", "mu_star", "sigma"]
    assert_indices_equal(run_report(), "morris", expected, names)


@pytest.mark.parametrize("x_options", [None, {}, {"index": False}])
@pytest.mark.parametrize(
    "y_options", [{}, {"index": False}, {"header": False}, {"index_label": "run"}]
)
@pytest.mark.parametrize("name", [None, "y"])
@pytest.mark.usefixtures("skip_surrogate_and_page")
def test_pandas_header_and_index_are_dropped(x_options, y_options, name):
    write_pair("morris", x := sample_design("morris"))
    pd.Series(linear_model(x), name=name).to_csv("data/y_morris.csv", **y_options)
    if x_options is not None:
        pd.DataFrame(x).to_csv("data/x_morris.csv", **x_options)
    np.testing.assert_allclose(run_report().loc["morris", "mu_star"].value / np.pi, [2, 4, 0])


@pytest.mark.usefixtures("skip_surrogate_and_page")
def test_first_output_of_zero_is_not_a_header():
    write_pair("morris", x := sample_design("morris"))
    np.savetxt("data/y_morris.csv", linear_model(x) - linear_model(x)[0], "%.15g")
    np.testing.assert_allclose(run_report().loc["morris", "mu_star"].value / np.pi, [2, 4, 0])


@pytest.mark.usefixtures("skip_surrogate_and_page")
def test_report_does_not_overwrite_earlier_report():
    write_pair("morris", sample_design("morris"))
    assert main([]) == main([]) == 0
    assert len(list(Path("output").iterdir())) == 4


@pytest.mark.parametrize("kind", ["sobol", "morris", "lhs"])
def test_single_pair_gives_report(kind):
    write_pair(kind, x := sample_design(kind), linear_model(x))
    methods = run_report(*FAST_METHODS).index.get_level_values(0)
    assert set(methods) == {kind, "pearson"} - {"lhs"}
    assert re.search(r"of 3 inputs (drive|explain|predict|account)|All 3 inputs", read_page())


def test_three_pairs_give_all_gsareport_methods(capsys):
    for kind in ("sobol", "morris", "lhs"):
        write_pair(kind, sample_design(kind))
    numbers = run_report(
        "-p", "problem.json", "-d", "data", "-o", "output", "--name", "a/b", "--top", "2"
    )
    methods = {"sobol", "morris", "rbd_fast", "delta", "pawn", "forest", "shap"}
    assert methods <= set(numbers.index.get_level_values(0))
    assert numbers.loc["forest", "R2"].value.item() > 0.3
    (html,) = Path("output").glob("*.html")
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d-\d\d-a_b-report\.html", html.name)
    assert re.search(
        r"(?s)\[1/\d+\].*inputs drive y.*importance.*report\.html", capsys.readouterr().out
    )


@pytest.mark.parametrize("problem", [PROBLEM, GROUPED])
@pytest.mark.usefixtures("skip_surrogate_and_page")
def test_salib_analyses_sampled_designs(problem, capsys):
    Path("problem.json").write_text(json.dumps(problem))
    assert main(["--sample", "-n", "128"]) == 0
    x = {kind: np.loadtxt(f"data/x_{kind}.csv") for kind in ("lhs", "morris", "sobol")}
    groups = len(set(problem.get("groups", "abc")))
    assert [*map(len, x.values())] == [384, 128 * (groups + 1), 64 * (2 * groups + 2)]
    assert (np.arange(384) == np.sort((x["lhs"] / np.pi + 1) * 192 // 1, axis=0).T).all()
    for kind, rows in x.items():
        np.savetxt(f"data/y_{kind}.csv", ishigami(rows))
    assert main(["--sample", "-n", "128"]) == 0
    assert "would replace" in get_error(capsys, "--sample", "-n", "64")
    numbers = run_report()
    assert_indices_equal(
        numbers, "sobol", sobol.analyze(dict(problem), ishigami(x["sobol"])), ["S1", "ST"]
    )
    expected = morris.analyze(dict(problem), x["morris"], ishigami(x["morris"]))
    assert_indices_equal(numbers, "morris", expected, ["mu_star"])


@pytest.mark.usefixtures("skip_surrogate_and_page")
def test_morris_on_unbounded_inputs_is_finite():
    Path("p.txt").write_text("a 0 1 NA norm\nb 0 1 NA norm\nc 0 1\nd 2 2\n")
    assert main(["-p", "p.txt", "--sample", "-n", "16"]) == 0
    write_pair("morris", x := np.loadtxt("data/x_morris.csv"), linear_model(x) + x[:, 2])
    a, b, c, d = run_report("-p", "p.txt").loc["morris", "mu_star"].value
    assert (b / a, c, d) == pytest.approx((2, 1, 0))


@pytest.mark.parametrize("method", ["sobol", "morris", "efast", "dgsm"])
@pytest.mark.usefixtures("skip_surrogate_and_page")
def test_salib_design_files_are_detected(method):
    Path("params.txt").write_text("# name low high\na 1 2\nb 1 4\nc 1 3\n")
    problem = {"num_vars": 3, "names": [*"abc"], "bounds": [[1, 2], [1, 4], [1, 3]]}
    if method == "efast":
        x = fast_sampler.sample(problem, 257, seed=1)
    else:
        x = (
            finite_diff.sample(problem, 64, 1e-3)
            if method == "dgsm"
            else sample_design(method, problem)
        )
    np.savetxt("X.txt", x, "%.8e")
    np.savetxt("Y.txt", y := ishigami(x := np.loadtxt("X.txt")))
    expected, names = {
        "sobol": lambda: (sobol.analyze(problem, y), ["S1", "ST"]),
        "morris": lambda: (morris.analyze(problem, x, y), ["mu_star"]),
        "efast": lambda: (fast.analyze(problem, y), ["S1", "ST"]),
        "dgsm": lambda: ({"nu": dgsm.analyze(problem, x, y)["vi"]}, ["nu"]),
    }[method]()
    assert_indices_equal(
        run_report("-p", "params.txt", "-X", "X.txt", "-Y", "Y.txt"), method, expected, names
    )


def test_pair_with_header_failed_run_and_two_outputs():
    x = sample_design("sobol")
    y = np.column_stack([ishigami(x), linear_model(x)])
    y[8 * 63 + 2] = np.nan
    pd.DataFrame(x, columns=[*"abc"])[[*"cab"]].to_csv("data/x_sobol.csv", index=False)
    pd.DataFrame(y, columns=["wave", "=line"]).to_csv("data/y_sobol.csv", index=False)
    np.savetxt("data/x_morris.csv", sample_design("morris"))
    numbers = run_report(*FAST_METHODS)
    for k, name in enumerate(["wave", "'=line"]):
        expected = sobol.analyze(dict(PROBLEM), y[: 8 * 63, k])
        assert_indices_equal(numbers[numbers.output == name], "sobol", expected, ["S1", "ST"])
    assert "1 of 64 base samples had failed runs" in read_page()
    assert "x_morris.csv has no y_morris.csv" in read_page()


@pytest.mark.parametrize(
    ("kind", "message"),
    [("sobol", "look shuffled"), ("morris", "look shuffled"), ("lhs", "no better than its mean")],
)
def test_shuffled_outputs_are_refused(capsys, kind, message):
    write_pair(kind, x := sample_design(kind), np.random.default_rng(0).permutation(ishigami(x)))
    assert message in get_error(capsys)


def test_reversed_outputs_are_refused(capsys):
    write_pair("sobol", x := sample_design("sobol"), linear_model(x)[::-1])
    assert "do not predict" in get_error(capsys)


def test_sorted_outputs_are_refused(capsys):
    write_pair("sobol", x := sample_design("sobol"), np.sort(ishigami(x)))
    assert "sorted by value" in get_error(capsys)


@pytest.mark.usefixtures("skip_surrogate_and_page")
def test_pure_interactions_are_not_reported_as_shuffled():
    write_pair("sobol", x := sample_design("sobol"), x.prod(axis=1))
    assert run_report().loc["sobol", "ST"].value.min() > 0.7


def test_pair_of_64_columns_needs_no_problem_file():
    x = np.random.default_rng(0).random((150, 64))
    write_pair("", x, linear_model(x))
    Path("problem.json").unlink()
    numbers = run_report("--methods", "morris", "--modelsize", "8").loc["morris", "mu_star"]
    assert numbers.nlargest(2, "value").input.tolist() == ["x1", "x0"]
    assert "cross-validated R" in read_page()


def create_field_trial():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"plot id": range(200), "rain": rng.random(200), "soil": rng.choice(["clay", "sand"], 200)}
    )
    frame["remark"] = [f"seen by {i}" for i in range(200)]
    frame["yield"] = (frame.rain + 2 * (frame.soil == "clay")).mask(frame.index == 7)
    return frame


@pytest.mark.parametrize("name", ["t.csv", "t.XLSX", "t.parquet"])
def test_table_gives_exact_total_indices(name):
    frame = create_field_trial()
    if name == "t.csv":
        Path(name).write_text("Trial 7\n\n" + frame.to_csv(sep=";", decimal=",", index=False))
    else:
        with open(name, "wb") as file:
            frame.to_parquet(file) if name == "t.parquet" else frame.to_excel(file)
    totals = run_report(name, "--target", "Yield", "--methods", "sobol").loc["sobol", "ST"]
    assert totals.input.tolist() == ["rain", "soil"]
    np.testing.assert_allclose(totals.value, [1 / 13, 12 / 13], atol=0.02)
    assert "1 of 200 rows have no target" in read_page()


def load_table(text, *arguments):
    Path("t.csv").write_text(text, "utf-8")
    return load_table_source(parse_arguments(["t.csv", "--target", "y", *arguments]))


def create_family_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"temp": rng.uniform(15, 25, 60).round(1), "kids": rng.integers(0, 4, 60)})
    return table.assign(y=(3 * table.temp + table.kids).round(2))


@pytest.mark.parametrize(
    ("template", "options"),
    [
        ("{}", {"sep": ";", "decimal": ","}),
        ("{}", {"sep": "\t", "decimal": ","}),
        ("${:.2f}", {}),
        ("{} kg", {}),
        ("{}°C", {}),
    ],
)
def test_localized_first_column_and_target_give_clean_result(template, options):
    table = create_family_table()
    expected = load_table(table.to_csv(index=False)).study.run("pearson")
    if not options:
        table[["temp", "y"]] = table[["temp", "y"]].map(template.format)
    actual = load_table(table.to_csv(index=False, **options)).study.run("pearson")
    xr.testing.assert_equal(actual, expected)


@pytest.mark.parametrize(("name", "row_count"), [("SampleID", 60), ("day", 15)])
def test_row_counter_is_left_out_unless_kept(name, row_count):
    table = create_family_table()[:row_count].sort_values("y")
    text = table.assign(**{name: range(1, row_count + 1)}).to_csv(index=False)
    source = load_table(text)
    assert list(source.study.inputs.names) == ["temp", "kids"]
    assert re.search(f"--keep.*'{name}'", *source.notes)
    assert name in load_table(text, "--keep", name).study.inputs.names


def test_input_beyond_single_precision_is_refused(capsys):
    create_family_table().eval("temp = temp * 1e300").to_csv("t.csv", index=False)
    assert "line 2: 'temp' exceeds" in get_error(capsys, "t.csv", "-t", "y")


def test_dates_with_month_names_are_an_input():
    days = pd.date_range("2024-01-05", periods=60).strftime("%B %d, %Y")
    assert "day" in load_table(create_family_table().assign(day=days).to_csv()).study.inputs.names


@pytest.mark.parametrize(("marker", "rows"), [("pending", [3, 8]), ("-999", [3])])
def test_marker_in_target_is_refused_until_named(capsys, marker, rows):
    table = create_family_table()
    table["y"] = table.kids.astype(str).mask(table.index.isin(rows), marker)
    table.to_csv("t.csv", index=False)
    assert re.search(f"line 5: '{marker}'.*--missing", get_error(capsys, "t.csv", "-t", "y"))
    source = load_table(table.to_csv(index=False), "--missing", marker)
    assert f"{len(rows)} of 60 rows have no target, and are left out: line 5" in source.notes[0]


def test_parquet_decimals_are_numbers_and_lists_and_bytes_are_text(capsys):
    table = create_family_table()
    expected = load_table(table.to_csv(index=False)).study.run("pearson")
    extra = {"list": [[i] for i in range(60)], "bytes": [b"\xff%d" % i for i in range(60)]}
    table.map(lambda value: Decimal(str(value))).assign(**extra).to_parquet("t.parquet")
    source = load_table_source(parse_arguments(["t.parquet", "-t", "y"]))
    xr.testing.assert_equal(source.study.run("pearson"), expected)
    assert "'list', 'bytes'" in source.notes[0]
    assert "not numeric" in get_error(capsys, "t.parquet", "-t", "list")


def test_encoding_applies_to_problem_file():
    Path("p.txt").write_text("âge 0 1\nb 0 1\n", "cp1252")
    assert main(["-p", "p.txt", "--sample", "-n", "4"]) == 1
    assert main(["-p", "p.txt", "--sample", "-n", "4", "--encoding", "cp1252"]) == 0


def test_demo_separates_active_and_inert_inputs():
    totals = run_report("--demo", "--methods", "sobol").loc["sobol", "ST"]
    assert len(totals) == 20
    assert (totals.value[:4] > 0.01).all()
    assert (totals.value[12:] == 0).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("t.csv --target yeild", "Did you mean 'yield'"),
        ("t.csv", "--target. The columns are 'plot id'"),
        ("absent.csv --target yield", "No such file"),
        ("t.csv --target yield --methods sobel", "Did you mean 'sobol'"),
        ("t.csv --target yield --encoding utf-99", "unknown encoding"),
        ("t.csv --target yield -o t.csv", "is a file"),
        ("-d absent", "no data directory"),
        ("-d .", "no pair of files"),
        ("-p absent.json", "Cannot read the problem file"),
        ("-p wide.txt", "has 3 columns, but the problem has 4"),
        ("-p narrow.txt", "allows finite numbers from 0 to 1"),
        ("-p groups.txt", "not a Sobol design for 2 groups"),
        ("-X data/x_sobol.csv -Y short.txt", "512 rows, but 'short.txt' has 511"),
        ("--sample -n 100000000", "limited to"),
    ],
)
def test_invalid_input_prints_one_error(capsys, arguments, message):
    create_field_trial().to_csv("t.csv", index=False)
    write_pair("sobol", x := sample_design("sobol"))
    np.savetxt("short.txt", ishigami(x)[1:])
    Path("wide.txt").write_text("a 0 1\nb 0 1\nc 0 1\nd 0 1\n")
    Path("narrow.txt").write_text("a 0 1\nb 0 1\nc 0 1\n")
    Path("groups.txt").write_text("a -4 4 g\nb -4 4 g\nc -4 4 h\n")
    assert message in get_error(capsys, *arguments.split())


def test_process_exits_non_zero_without_traceback():
    process = subprocess.run(
        [sys.executable, "-m", "gsa_widgets.cli"], capture_output=True, text=True
    )
    assert process.returncode == 1
    assert process.stderr.startswith("gsa-report: error:")
    assert len(process.stderr.splitlines()) == 1
