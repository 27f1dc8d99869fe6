"""The SQLite file behind ``cache=``."""

import errno
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from exact import create_uniform_inputs, linear_model

from gsa_widgets import InputError, Study

#: Makes ``fcntl.lockf`` fail with the error code in ``LOCK_ERRNO``, unless that is 0.
SCRIPT_PREAMBLE = """
import fcntl, os, sys

def raise_lock_error(*args):
    raise OSError(int(os.environ["LOCK_ERRNO"]), "No locks")

if int(os.environ["LOCK_ERRNO"]):
    fcntl.lockf = raise_lock_error

from exact import create_uniform_inputs, linear_model
from gsa_widgets import InputError, Study
"""

#: Is killed at its 100th row: in the model, or in the transaction that writes that batch.
KILLED_RUN_SCRIPT = """
import signal, sqlite3

path, kill_point = sys.argv[1:]
row_count = 0

def model(x):
    global row_count
    row_count += len(x)
    print(len(x), flush=True)
    if row_count >= 100 and kill_point == "model":
        os.kill(os.getpid(), signal.SIGKILL)
    return x[:, 0] + 2 * x[:, 1]

class KillingConnection(sqlite3.Connection):
    def execute(self, sql, *args):
        if sql == "BEGIN IMMEDIATE":  # Let changed pages reach the file before the commit.
            super().execute("PRAGMA synchronous = OFF")
        cursor = super().execute(sql, *args)
        if row_count >= 100 and sql.startswith("INSERT"):
            # Only a rollback of the journal undoes this, since it exceeds the page cache.
            super().execute("UPDATE records SET data = zeroblob(100)")
            super().execute("CREATE TABLE padding AS SELECT zeroblob(9000000)")
            os.kill(os.getpid(), signal.SIGKILL)
        return cursor

connect = sqlite3.connect
sqlite3.connect = lambda *args, **kwargs: connect(*args, factory=KillingConnection, **kwargs)
Study(model, create_uniform_inputs(3), cache=path).run("sobol", n=256)
"""

#: One task of a job array. It opens the cache, and writes once its standard input is closed.
WRITER_SCRIPT = """
import pandas as pd

path, source, seed = sys.argv[1:]
model = linear_model if source == "model" else None
study = Study(model, create_uniform_inputs(3), seed=int(seed), cache=path)
design = pd.read_csv(study.export(f"{path}-{seed}.csv", "sobol", 64), index_col=0)
print("ready", flush=True)
sys.stdin.read()
if model:
    for n in range(4, 65, 4):
        study.run("sobol", n)
else:
    outputs = pd.Series(linear_model(design.to_numpy()), design.index)
    for start in range(0, len(outputs), 20):
        study.ingest(outputs[start : start + 20])
"""

#: Uses a read-only cache. Permissions do not bind root, so root first changes its user id.
READER_SCRIPT = """
def read_cache(path):
    for model in (None, linear_model):
        study = Study(model, create_uniform_inputs(3), cache=path)
        mu_star = study.run("morris", 8).mu_star
        assert abs(mu_star - [1, 2, 0]).max() < 1e-12
    return study

read_cache("writable")  # Lazy imports may be unreadable to the other user.
if os.getuid() == 0:
    os.setuid(65534)
study = read_cache(sys.argv[1])
run_count = study.evaluations
try:
    study.run("morris", 16)
except InputError as error:
    print(error)
assert study.evaluations == run_count  # The refusal precedes the runs.
"""

requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fcntl and SIGKILL")


@pytest.fixture
def lock_errno(request, monkeypatch):
    """Make ``fcntl.lockf`` fail with the parameter, here and in scripts, unless it is 0."""
    error_code = getattr(request, "param", 0)

    def raise_lock_error(*args):
        raise OSError(error_code, "No locks")

    monkeypatch.setenv("LOCK_ERRNO", str(error_code))
    if error_code:
        monkeypatch.setattr("fcntl.lockf", raise_lock_error)


def parametrize_lock_errors(*error_codes):
    ids = [errno.errorcode.get(code, "locks") for code in error_codes]
    return pytest.mark.parametrize("lock_errno", error_codes, ids=ids, indirect=True)


def start_script(script, *args, **options):
    """Start ``script`` in a new interpreter, which can import the tests' models."""
    preamble = f"import sys; sys.path.append({str(Path(__file__).parents[1])!r})" + SCRIPT_PREAMBLE
    command = [sys.executable, "-c", preamble + script, *map(str, args)]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options
    )


class CountingModel:
    """`linear_model` plus ``weight * x2``. It counts its rows."""

    def __init__(self, weight=0.0):
        self.weight, self.row_count = weight, 0

    def __call__(self, x):
        self.row_count += len(x)
        return linear_model(x) + self.weight * x[:, 2]


@requires_posix
@parametrize_lock_errors(0, errno.ENOSYS)
@pytest.mark.parametrize("kill_point", ["model", "write"])
def test_killed_run_loses_only_its_last_batch(tmp_path, kill_point, lock_errno):
    path = tmp_path / "runs.cache"
    process = start_script(KILLED_RUN_SCRIPT, path, kill_point)
    batch_sizes = process.communicate(timeout=120)[0].split()
    assert process.returncode == -9
    for lock_directory in tmp_path.glob("*.lock"):
        os.utime(lock_directory, (0, 0))  # Skip the wait until it is stale.
    stored_count = sum(map(int, batch_sizes[:-1]))
    study = Study(linear_model, create_uniform_inputs(3), cache=path, same_model=True)
    assert study.status("sobol", 256).done == stored_count > 0
    xr.testing.assert_identical(
        study.run("sobol", 256), Study(linear_model, create_uniform_inputs(3)).run("sobol", 256)
    )


def test_each_model_reuses_only_its_own_outputs(tmp_path):
    path, results = tmp_path / "runs.cache", {}
    results[0] = Study(CountingModel(0), create_uniform_inputs(3), cache=path).run("morris", 16)
    with pytest.warns(UserWarning, match="different model"):
        results[3] = Study(CountingModel(3), create_uniform_inputs(3), cache=path).run("morris", 16)
    for weight, result in results.items():
        np.testing.assert_allclose(result.mu_star, [1, 2, weight], atol=1e-12)
        model = CountingModel(weight)
        study = Study(model, create_uniform_inputs(3), cache=path)
        xr.testing.assert_identical(study.run("morris", 16), result)
        assert model.row_count == 4  # The probes.
    with pytest.raises(InputError, match="2 models"):
        Study(X=create_uniform_inputs(3), cache=path)
    with pytest.raises(InputError, match="path of a file"):
        Study(linear_model, create_uniform_inputs(3), cache=True)


def test_changed_file_invalidates_cached_runs(tmp_path):
    weight_path = tmp_path / "weight"

    def model(x):
        return linear_model(x) + float(weight_path.read_text()) * x[:, 2]

    weight_path.write_text("0")
    Study(model, create_uniform_inputs(3), cache=tmp_path / "c").run("morris", 8)
    weight_path.write_text("5")
    with pytest.warns(UserWarning, match="different model"):
        result = Study(model, create_uniform_inputs(3), cache=tmp_path / "c").run("morris", 8)
    np.testing.assert_allclose(result.mu_star, [1, 2, 5])


def test_refitted_model_and_other_inputs_share_cache(tmp_path):
    model = CountingModel()
    study = Study(model, create_uniform_inputs(3), cache=tmp_path / "c")
    study.run("morris", 8)
    model.weight, model.row_count = 3, 0
    study.run("morris", 8)
    Study(linear_model, create_uniform_inputs(4), cache=tmp_path / "c").run("morris", 8)
    for weight in (0.0, 3):
        study = Study(CountingModel(weight), create_uniform_inputs(3), cache=tmp_path / "c")
        assert study.status("morris", 8).done == 32


def test_ingested_outputs_and_replacements_are_cached(tmp_path):
    study = Study(X=create_uniform_inputs(3), cache=tmp_path / "c")
    design = pd.read_csv(study.export(tmp_path / "d.csv", "morris", 8), index_col=0)
    outputs = pd.Series(linear_model(design.to_numpy()), design.index)
    study.ingest(outputs.mask(design.x0 > 0.5))
    Study(X=create_uniform_inputs(3), cache=tmp_path / "c").ingest(outputs[design.x0 > 0.5])
    for model in (None, linear_model):
        study = Study(model, create_uniform_inputs(3), cache=tmp_path / "c")
        assert study.status("morris", 8).done == 32
        np.testing.assert_allclose(study.run("morris", 8).mu_star, [1, 2, 0], atol=1e-12)


def test_failed_runs_are_cached_in_batches(tmp_path):
    def model(x):
        assert x[2] < 0.9
        return x[0] + 2 * x[1]

    options = {"vectorized": False, "failed": "drop", "cache": tmp_path / "c"}
    study = Study(model, create_uniform_inputs(3), **options)
    result = study.run("morris", 512)
    with closing(sqlite3.connect(tmp_path / "c")) as database:
        (records,) = database.execute("SELECT count(*) FROM records WHERE about LIKE '%\"rows\"%'")
    assert records[0] < result.dropped
    reopened = Study(model, create_uniform_inputs(3), **options)
    assert reopened.cost("morris", 512) == 0
    xr.testing.assert_identical(reopened.run("morris", 512), result)


def test_loaded_study_resumes_from_cache(tmp_path):
    study = Study(linear_model, create_uniform_inputs(3))
    study.run("morris", 8)
    study.save(tmp_path / "s.nc")
    Study.load(tmp_path / "s.nc", linear_model, cache=tmp_path / "c").run("morris", 16)
    assert Study.load(tmp_path / "s.nc", linear_model, cache=tmp_path / "c").cost("morris", 16) == 0


def test_truncated_damaged_or_foreign_file_is_rejected_unmodified(tmp_path):
    study = Study(linear_model, create_uniform_inputs(3), cache=tmp_path / "c")
    study.run("sobol", 512)
    contents = (tmp_path / "c").read_bytes()
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE t (a)")
    # Overwrite keys in every batch, since SQLite may leave stale copies of some in free space.
    damaged = re.sub(rb'(?s)("kind": "rows".{136}).{16}', lambda m: m[1] + bytes(16), contents)
    for data in (
        *(contents[:size] for size in (10, 100, 4096, len(contents) // 2, len(contents) - 1)),
        damaged,
        b"run_id,y\n",
        (tmp_path / "other").read_bytes(),
        study.save(tmp_path / "s.nc").read_bytes(),
    ):
        (tmp_path / "bad").write_bytes(data)
        with pytest.raises(InputError, match="left as it is"):
            Study(linear_model, create_uniform_inputs(3), cache=tmp_path / "bad")
        assert (tmp_path / "bad").read_bytes() == data
    with pytest.raises(InputError, match="not recognised as a study"):
        study.save(tmp_path / "c")


def test_two_studies_share_cache_without_losing_runs(tmp_path):
    def create_study(model):
        return Study(model, create_uniform_inputs(3), cache=tmp_path / "c")

    first, second = create_study(linear_model), create_study(linear_model)
    first.run("sobol", 128)
    morris = second.run("morris", 64)
    sobol = first.run("sobol", 256)
    # The first study with the model merges the two sections.
    for model in (None, linear_model, None, linear_model):
        study = create_study(model)
        assert study.cost("sobol", 256) == study.cost("morris", 64) == 0
        xr.testing.assert_equal(study.run("sobol", 256), sobol)
        xr.testing.assert_equal(study.run("morris", 64), morris)


@pytest.mark.parametrize("initial_count", [0, 5])
def test_two_ingesting_studies_share_cache_without_losing_runs(tmp_path, initial_count):
    def create_study(model=None):
        return Study(model, create_uniform_inputs(3), cache=tmp_path / "c")

    design = pd.read_csv(create_study().export(tmp_path / "d.csv", "morris", 8), index_col=0)
    outputs = pd.Series(linear_model(design.to_numpy()), design.index)
    if initial_count:
        create_study().ingest(outputs[:initial_count])
    first, second = create_study(), create_study()
    first.ingest(outputs[:20])
    second.ingest(outputs[15:])
    for model in (None, linear_model, None):
        study = create_study(model)
        assert study.status("morris", 8).done == 32
        np.testing.assert_allclose(study.run("morris", 8).mu_star, [1, 2, 0], atol=1e-12)


@requires_posix
@parametrize_lock_errors(0, errno.ENOLCK)
@pytest.mark.parametrize("source", ["model", "ingest"])
def test_concurrent_processes_lose_no_run(tmp_path, source, lock_errno):
    path, seeds = tmp_path / "c", range(4)
    with ExitStack() as stack:
        writers = [stack.enter_context(start_script(WRITER_SCRIPT, path, source, s)) for s in seeds]
        assert [writer.stdout.readline() for writer in writers] == ["ready\n"] * 4
        for writer in writers:
            writer.stdin.close()
        assert [writer.wait(120) for writer in writers] == [0] * 4
    for model in (None, linear_model, None):
        study = Study(model, create_uniform_inputs(3), cache=path)
        for seed in seeds:
            study.seed = seed
            assert study.cost("sobol", 64) == 0
            expected = Study(linear_model, create_uniform_inputs(3), seed=seed).run("sobol", 64)
            xr.testing.assert_allclose(study.run("sobol", 64).ST, expected.ST)


@requires_posix
@parametrize_lock_errors(errno.ENOSYS, errno.ENOLCK)
def test_lock_directory_replaces_unsupported_file_locks(tmp_path, lock_errno, monkeypatch):
    study = Study(linear_model, create_uniform_inputs(3), cache=tmp_path / "c")
    study.run("morris", 8)
    assert [path.name for path in tmp_path.iterdir()] == ["c"]
    (tmp_path / "c.lock").mkdir()
    monkeypatch.setattr("gsa_widgets.io.cache._LOCK_TIMEOUT_SECONDS", 0.05)
    with pytest.raises(InputError, match=r"c\.lock"):
        Study(X=create_uniform_inputs(3), cache=tmp_path / "c")
    os.utime(tmp_path / "c.lock", (0, 0))
    assert Study(X=create_uniform_inputs(3), cache=tmp_path / "c").status("morris", 8).done == 32
    assert [path.name for path in tmp_path.iterdir()] == ["c"]


@requires_posix
def test_opening_cache_keeps_locks_of_other_connections(tmp_path, lock_errno):
    path = tmp_path / "c"
    Study(linear_model, create_uniform_inputs(3), cache=path).run("morris", 8)
    script = "fcntl.lockf(open(sys.argv[1], 'r+b'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    with closing(sqlite3.connect(path)) as database:
        database.execute("BEGIN IMMEDIATE")
        Study(X=create_uniform_inputs(3), cache=path)
        process = start_script(script, path, stderr=subprocess.PIPE)
        assert "BlockingIOError" in process.communicate(timeout=120)[1]


@requires_posix
@parametrize_lock_errors(0, errno.ENOLCK)
@pytest.mark.parametrize("directory_mode", [0o555, 0o777], ids=["directory", "file"])
def test_read_only_cache_can_be_read_but_not_extended(directory_mode, lock_errno):
    with tempfile.TemporaryDirectory() as root:  # Only its owner can enter tmp_path.
        path = Path(root, "shared", "c")
        for cache in (path, Path(root, "writable")):
            Study(linear_model, create_uniform_inputs(3), cache=cache).run("morris", 8)
        contents = path.read_bytes()
        path.chmod(0o444)
        path.parent.chmod(directory_mode)
        Path(root).chmod(0o755)
        process = start_script(READER_SCRIPT, path, cwd=root)
        message = process.communicate(timeout=120)[0]
        assert process.returncode == 0
        assert re.search("read-only, so it cannot store new runs.*Copy it", message), message
        assert [file.read_bytes() for file in path.parent.iterdir()] == [contents]
