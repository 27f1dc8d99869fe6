"""`CommandModel` and ``timeout=``, on small shell scripts."""

import json
import os
import shutil
import signal
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

from gsa_widgets import CommandModel, InputError, Levels, ModelError, Study

pytestmark = pytest.mark.skipif(not shutil.which("awk"), reason="needs sh and awk")
X = {"a": (0, 1), "b": (0, 1)}
AWK_SCRIPT = 'BEGIN { printf "%.17g", {a} + 2 * {b} }'
#: Starts an orphan and a child, records their ids, and hangs, on the rows where a is 1.
HANGING_SCRIPT = """case {a} in 1*)
(sleep 600 & echo $! >> "$1"); sleep 600 & echo $! >> "$1"; echo stuck >&2; wait;; esac; echo {b}"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "runs"))


def create_shell_model(script, *arguments, **options):
    return CommandModel(["sh", "-c", script, "sh", *arguments], **options)


def get_slopes(study):
    return study.run("morris", 2).mu_star.values


def is_running(process_id):
    try:
        return psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def assert_processes_end(path):
    ids = [*map(int, path.read_text().split())]
    assert ids
    for _ in range(1000):  # A signal is delivered asynchronously.
        if not any(map(is_running, ids)):
            return
        time.sleep(0.01)
    pytest.fail(f"Some of the processes {ids} still run.")


@pytest.mark.parametrize("create_executor", [None, ThreadPoolExecutor, ProcessPoolExecutor])
def test_each_run_has_own_directory_and_all_digits(create_executor):
    script = "test ! -e out && awk -f model/input.awk > out"
    model = CommandModel(["sh", "-c", script], {"model/input.awk": AWK_SCRIPT}, "out")
    executor = create_executor and create_executor(2)
    result = Study(model, X, executor=executor).run("sobol", 8)
    expected = Study(lambda x: x[:, 0] + 2 * x[:, 1], X).run("sobol", 8)
    np.testing.assert_allclose(result.ST, expected.ST, rtol=1e-13)
    assert not list(Path("runs").glob("gsa-run-*"))
    if executor:
        executor.shutdown()


def test_values_reach_program_verbatim_and_other_braces_are_kept():
    Path("in.json").write_bytes(b'{"x":{x:.2f}, "n": {n}, "s": "{{n}} \xe9 {a b}"}\r\n')
    received = []

    def read_outputs(directory):
        received.append([(directory / name).read_bytes() for name in ("stdout.txt", "in.json")])
        return 1

    text = "$(touch x); {n} *"
    model = CommandModel(["printf", "%s", "{a b}"], ["in.json"], read_outputs)
    inputs = {"x": (0.5, 0.5), "n": Levels([3]), "a b": Levels([text])}
    study = Study(model, inputs, probe_count=0)
    study.evaluate(study.export("design.csv", "sobol", 4), "outputs.csv")
    template = b'{"x":0.50, "n": 3, "s": "{n} \xe9 %s"}\r\n' % text.encode()
    assert received == [[text.encode(), template]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1.5", [1.5]),
        ("Solver 2.1, step 3\n 1.5D+01, -2\n\n3e-1\ndone", [15, -2, 0.3]),
        ("started at 12:30\npeak flow = 1.5\ndepth: 2\n", {"peak flow": 1.5, "depth": 2}),
        (json.dumps({"peak": 1.5, "curve": [1, 2]}, indent=1), {"peak": 1.5, "curve": [1, 2]}),
    ],
)
def test_standard_output_is_parsed(text, expected):
    assert CommandModel(["printf", "%s", "{text}"])(text=text) == expected


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo {a}; echo singular matrix >&2; exit 3", "(?s)status 3.*stderr.*singular matrix"),
        ("echo result {a} m", "(?s)wrote no JSON.*stdout ends with:\nresult 0"),
        (": {a}; kill -9 $$", "ended by signal 9"),
        (': {a}; cat "$1"', r"lacks 'table.txt'.*Path\('table.txt'\)"),
    ],
)
def test_failed_run_is_explained(script, message):
    Path("table.txt").write_text("1")
    with pytest.raises(ModelError, match=message):
        get_slopes(Study(create_shell_model(script, "table.txt"), X))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["echo {a}"], "must be a list"),
        ([["echo", "{a}", "{bb}"]], "'bb'. Did you mean 'b'"),
        ([["echo", "1"]], "use none of the inputs"),
        ([["echo", "{a:d}"]], "Cannot fill in {a:d}"),
        ([["./absent", "{a}"]], "Cannot start.*No such file"),
        ([["echo"], ["absent.txt"]], "Cannot read the template"),
        ([["echo"], {"../x": "{a}"}], "within the run's directory"),
        ([["echo", "{a}"], None, "/out"], "within the run's directory"),
        ([["./run.sh"], {"run.sh": "echo {a}"}], "interpreter"),
    ],
)
def test_invalid_setup_is_refused_even_if_failed_runs_are_dropped(arguments, message):
    with pytest.raises((InputError, ModelError), match=message):
        get_slopes(Study(CommandModel(*arguments), X, failed="drop"))


@pytest.mark.filterwarnings("ignore:The cache holds")
@pytest.mark.parametrize("name", ["solver", "template.awk", "factor.txt"])
def test_cache_is_reused_until_program_template_or_argument_file_changes(name):
    Path("solver").write_text('#!/bin/sh\nawk -v p=1 -v f=$(cat "$1") -f template.awk')
    Path("solver").chmod(0o755)
    Path("template.awk").write_text("BEGIN { print 1 * p * f * {a} + 0 * {b} }")
    Path("factor.txt").write_text("1")

    def create_study():  # With no probe rows, only the fingerprint can show a change.
        model = CommandModel(["./solver", Path("factor.txt")], Path("template.awk"))
        return Study(model, X, cache="cache", probe_count=0)

    np.testing.assert_allclose(get_slopes(study := create_study()), [1, 0], 1e-4)
    assert create_study().cost("morris", 2) == 0
    Path(name).write_text(Path(name).read_text().replace("=1", "=3").replace("1 *", "3 *"))
    Path("factor.txt").write_text("3" if name == "factor.txt" else "1")
    for each in (create_study(), study):
        np.testing.assert_allclose(get_slopes(each), [3, 0], 1e-4)


def test_timeout_kills_program_with_its_descendants_and_is_saved():
    model = create_shell_model(HANGING_SCRIPT, Path("ids"))
    study = Study(model, X | {"a": Levels([1])}, timeout=1)
    with pytest.raises(ModelError, match=r"(?s)TimeoutError.*timeout=1 seconds.*stuck"):
        get_slopes(Study.load(study.save("study.nc"), model))
    assert_processes_end(Path("ids"))


def test_interrupt_kills_program_with_its_descendants():
    script = HANGING_SCRIPT.replace("echo stuck >&2", f"sleep 0.2; kill -INT {os.getpid()}")
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        create_shell_model(script, Path("ids"))(a=1, b=0)
    signal.signal(signal.SIGINT, previous)
    assert_processes_end(Path("ids"))


def test_function_that_hangs_or_crashes_has_failed_runs():
    hanging_program = create_shell_model(HANGING_SCRIPT, Path("ids"))

    def model(a, b):
        print("A print does not disturb the replies.")
        if b == 1:
            hanging_program(a=1, b=0)
        if b == 2:
            os._exit(7)
        return a + b

    inputs = {"a": Levels([0]), "b": Levels([0, 1, 2, 3])}
    study = Study(model, inputs, vectorized=False, failed="drop", timeout=2, probe_count=0)
    study.evaluate(study.export("design.csv", "sobol", 16), "outputs.csv")
    outputs = np.genfromtxt("outputs.csv", delimiter=",", skip_header=1, usecols=1)
    np.testing.assert_array_equal(np.sort(outputs), [0, 3, np.nan, np.nan])
    assert_processes_end(Path("ids"))


def test_function_with_timeout_sees_new_file_and_environment(monkeypatch):
    def model(x):
        return x @ [float(Path("slope").read_text()), float(os.environ["SLOPE"])]

    study = Study(model, X, timeout=60)
    for first, second in [(1, 2), (3, 2), (3, 4)]:
        Path("slope").write_text(str(first))
        monkeypatch.setenv("SLOPE", str(second))
        np.testing.assert_allclose(study.run("morris", first + second).mu_star, [first, second])


@pytest.mark.parametrize("timeout", [0, -1, "60", True, np.nan, sys.float_info.max])
def test_invalid_timeout_is_refused(timeout):
    with pytest.raises(InputError, match="positive number of seconds"):
        Study(X=X, timeout=timeout)
