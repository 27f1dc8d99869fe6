"""The magics, the generated code and the snapshot."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config
from ui.conftest import send_request

from gsa_widgets import GSAExplorer
from gsa_widgets.ui.magic import split_arguments

PRELUDE = """
%load_ext gsa_widgets
import numpy as np, pandas as pd
from gsa_widgets import GSAExplorer, Levels, Study, groups
problem = {"a": (0, 1), "b": (0, 1), "c": (0, 1)}
def model(x): return x[:, 0] + 2 * x[:, 1]
def squared(y): return y**2
"""


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path))
    run_cell(shell, PRELUDE)
    yield shell
    for value in list(shell.user_ns.values()):
        if isinstance(value, GSAExplorer):
            value.close()
    shell.cleanup()
    InteractiveShell.clear_instance()


def run_cell(shell, code):
    with capture_output() as captured:
        shell.run_cell(code, store_history=True).raise_error()
    return captured


def test_split_arguments_keeps_expressions_whole():
    line = """f.predict df.drop(columns=["a b", ")"]) --groups {'g': ['x', 'y']}  # why"""
    assert split_arguments(line) == [
        "f.predict",
        'df.drop(columns=["a b", ")"])',
        "--groups",
        "{'g': ['x', 'y']}",
    ]


def test_line_magic(shell):
    run_cell(
        shell, "%gsa model problem --methods sobol,morris -n 128 --groups blocks(2) --as e --wait"
    )
    explorer = shell.user_ns["e"]
    assert (explorer.methods, explorer.n) == (["sobol", "morris"], 128)
    assert explorer.results["sobol"].ST.values == pytest.approx([1, 0], abs=0.03)


@pytest.mark.parametrize("probe_count", [0, 3])
def test_probe_count_flag_sets_repeated_rows_and_is_kept_in_code(shell, linear, probe_count):
    shell.user_ns["model"] = linear.model
    run_cell(shell, f"%gsa model problem -m morris -n 4 --probe-count {probe_count} --as e --wait")
    rows = np.concatenate(linear.rows)
    assert (len(rows) > len(np.unique(rows, axis=0))) == (probe_count > 0)
    assert f"probe_count={probe_count}" in shell.user_ns["e"].code()


@pytest.mark.parametrize(("answer", "is_stochastic"), [("yes", True), ("no", False)])
def test_stochastic_flag_equals_keyword_and_is_kept_in_code(shell, answer, is_stochastic):
    run_cell(shell, "def noisy(x): return model(x) + np.random.default_rng().random(len(x))")
    run_cell(shell, f"%gsa noisy problem -m sobol -n 64 --stochastic {answer} --as e --wait")
    explorer = shell.user_ns["e"]
    assert ("noise subtracted" in explorer.results["sobol"].attrs.get("notes", "")) == is_stochastic
    assert f"stochastic={is_stochastic}" in explorer.code()


def test_depends_on_flag_tracks_each_file_and_is_kept_in_code(shell, tmp_path):
    paths = [str(tmp_path / name) for name in ("first.txt", "with space.txt")]
    for path in paths:
        Path(path).write_text("before")
    flags = f"--depends-on {paths[0]} --depends-on '{paths[1]}'"
    run_cell(shell, f"%gsa model problem -m pearson -n 64 {flags} --as e --wait")
    explorer = shell.user_ns["e"]
    assert f"depends_on={paths!r}" in explorer.code()
    for path in paths:
        Path(path).write_text("after the edit")
        explorer.study.check_model()
        assert not explorer.results
        explorer.wait()


def test_cell_magic_resolves_statements_globals_and_shadowing_inputs(shell):
    run_cell(shell, "k = 2; pi = 'hidden by the input'")
    body = "twice = [k * v for v in [inputs['my b']]][0]\npi + twice + 0 * sin(e)"
    run_cell(shell, f"%%gsa {{'pi': (0, 1), 'my b': (0, 1)}} -m sobol --as x --wait\n{body}")
    assert shell.user_ns["x"].results["sobol"].ST.values == pytest.approx([0.2, 0.8], abs=0.01)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("%gsa modle problem", "Cannot evaluate modle: NameError"),
        ("%gsa model", "inputs too"),
        ("%gsa model problem -n many", "invalid int value"),
        ("%gsa model problem --methods sobel", "Did you mean 'sobol'"),
        ("%gsa model problem --stochastic maybe", "invalid choice"),
        ("%gsa model problem --probe-count -1", "probe_count"),
        ("%gsa model problem --as 2x", "variable name"),
        ("%%gsa model problem\na", "inputs alone"),
        ("%%gsa problem\na + bb", "Unknown name 'bb'. Did you mean 'b'"),
        ("%%gsa problem\ny = a + b", "last line"),
        ("%%gsa problem\na^2", r"Write \*\* instead"),
        ("%%gsa problem\na +", "Line 1"),
    ],
)
def test_invalid_magic_raises_usage_error(shell, code, message):
    with pytest.raises(UsageError, match=message):
        run_cell(shell, code)


@pytest.mark.parametrize("code", ["%gsa", "%gsa --help"])
def test_magic_prints_help(shell, code):
    assert "--methods" in run_cell(shell, code).stdout


INJECTION_NAME = "x\"'); raise SystemExit #\n\\"


@pytest.mark.parametrize(
    "first_cell",
    [
        "e = GSAExplorer(lambda x: model(x) * x[:, 2], dict(problem), methods=['sobol'], n=64)",
        "e = GSAExplorer(model, problem, output=lambda y: y**3, methods=['sobol'], n=64)",
        "e = GSAExplorer(lambda r: r[0] * r[1], problem, vectorized=False, methods='sobol', n=32)",
        "e = GSAExplorer(model, problem, correlation=np.eye(3) / 2 + 0.5, methods='sobol', n=32)",
        "s = Study(model, problem, seed=4); s.run('sobol', 64); e = GSAExplorer(s)",
        "def make(): return GSAExplorer(model, problem, methods=['sobol'], n=64)\ne = make()",
        "def make(f): return GSAExplorer(f, problem, output=lambda y: f(y[:, None] * [1, 2]), n=64)"
        "\ne = make(model)",
        "m = model; e = GSAExplorer(lambda x: m(x), dict(problem), n=64); problem = None",
        "groups = stats = Levels = Study = 0\n%gsa model problem -m sobol -n 64 --as e",
        "%gsa model problem --output squared -m sobol -n 64 --as e",
        "%%gsa problem -m sobol -n 64 --as e\nz = a * b\nz + exp(c)",
    ],
)
def test_generated_cell_reproduces_state(shell, first_cell):
    run_cell(shell, first_cell)
    first = shell.user_ns["e"]
    for name, args in [
        ("set_input", {"name": "a", "distribution": "triang", "values": ["0.1", "0.2", "0.7"]}),
        ("set_input", {"name": "b", "distribution": "levels", "values": ["1, 2.5, 4"]}),
        ("set_input", {"name": "c", "distribution": "uniform", "values": ["0.1", "0.3"]}),
        ("set_settings", {"methods": ["morris", "sobol"], "seed": 7, "n": 12, "failed": "drop"}),
        ("set_settings", {"options": {"morris": {"levels": 4}}}),
        ("group", {"names": ["a", "c"]}),
        ("rename", {"name": "a + c", "new_name": INJECTION_NAME}),
    ]:
        assert "error" not in send_request(first, name, **args)
    first.marks = {"a gene": 1}
    first.wait()
    run_cell(shell, first.code())
    second = shell.user_ns["explorer"]
    second.wait()
    for trait in ("groups", "n", "methods", "options", "selection", "marks"):
        assert getattr(second, trait) == getattr(first, trait)
    xr.testing.assert_identical(second.results, first.results)


def test_generated_cell_keeps_grouping_rule(shell):
    run_cell(
        shell, "e = GSAExplorer(model, problem, groups=groups.blocks(2), methods=['morris'], n=4)"
    )
    assert "groups=groups.blocks(2)" in shell.user_ns["e"].code()


def test_generated_cells_replace_no_variable(shell):
    run_cell(shell, "formula = 0")
    run_cell(shell, "%%gsa problem -m sobol -n 16 --groups blocks(2) --as e\na + b")
    explorer = shell.user_ns.pop("e")
    send_request(explorer, "set_input", name="a", distribution="norm", values=["0", "1"])
    names = ["groups", "stats", "formula", "explorer", "edited", "study", "result", "Study"]
    shell.user_ns.update(dict.fromkeys(names, "the user's"))
    run_cell(shell, explorer.code())
    assert shell.user_ns["explorer_2"].groups == explorer.groups
    for cell in send_request(explorer, "design_progress", method="sobol")["value"]["cells"]:
        run_cell(shell, cell["code"])
    assert {shell.user_ns[name] for name in names} == {"the user's"}
    explorer.close()


def test_generated_cell_runs_for_explorer_without_variable(shell):
    run_cell(shell, "def show(f): return [GSAExplorer(f, problem, methods='sobol', n=64)]")
    run_cell(shell, "explorers = show(lambda x: x[:, 2])")
    run_cell(shell, shell.user_ns["explorers"][0].code() + ".wait()")
    assert shell.user_ns["explorer"].results["sobol"].ST.idxmax() == "c"


def test_generated_cell_imports_numpy_output_function(shell):
    run_cell(shell, "e = GSAExplorer(model, problem, n=16); e.study.output = np.sqrt; del np")
    assert "import numpy as np" in (code := shell.user_ns["e"].code()) and "=np.sqrt" in code


def test_snapshot_holds_escaped_ranking(shell):
    names = "{'<img src=x>': (0, 1), 'b': (0, 1)}"
    captured = run_cell(
        shell, f"e = GSAExplorer(model, {names}, methods='sobol'); e.wait(); display(e)"
    )
    widget, snapshot = (output.data for output in captured.outputs)
    assert "application/vnd.jupyter.widget-view+json" in widget
    assert "&lt;img src=x&gt;" in snapshot["text/html"] and "<img" not in snapshot["text/html"]
    values = [float(line[11:].split()[0]) for line in snapshot["text/plain"].splitlines()[3:5]]
    np.testing.assert_allclose(values, [0.8, 0.2], atol=0.01)
