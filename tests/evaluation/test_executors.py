"""Executors, on real pools and a real local Dask cluster."""

import gc
import importlib
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from dask import config
from distributed import Client
from exact import ISHIGAMI_INPUTS, create_uniform_inputs, ishigami, linear_model
from sklearn.ensemble import RandomForestRegressor

from gsa_widgets import InputError, ModelError, Study
from gsa_widgets.evaluation.batch_size import BatchSizeController

LOCAL_CLUSTER = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "silence_logs": 50,
    # The scheduler serves HTTP even with no dashboard, on port 8787 unless it is given another.
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}


def create_process_pool():
    # A fork server has imported the package already, and none of the test's own state.
    context = get_context("forkserver")
    context.set_forkserver_preload(["gsa_widgets"])
    return ProcessPoolExecutor(2, context)


class UnknownExecutor(Executor):
    """An executor of a class that the package does not recognise."""

    def __init__(self, pool):
        self.submit = pool.submit


@pytest.fixture(scope="module")
def pool():
    with create_process_pool() as pool:
        yield pool


@pytest.fixture(scope="module")
def dask():
    # On a busy machine, the cluster would give up on a worker that is slow to restart.
    with (
        config.set({"distributed.deploy.lost-worker-timeout": "300s"}),
        Client(n_workers=2, threads_per_worker=1, **LOCAL_CLUSTER) as client,
    ):
        yield client


@pytest.fixture
def threads():
    with ThreadPoolExecutor(2) as pool:
        yield pool


@pytest.fixture
def unknown_executor(pool):
    return UnknownExecutor(pool)


@pytest.fixture(params=["threads", "pool", "dask", "unknown_executor"])
def executor(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["pool", "dask"])
def processes(request):
    return request.getfixturevalue(request.param)


def define_in_notebook(code, **names):
    """Define ``model`` as a notebook cell would, so that no worker can import it."""
    namespace = {"__name__": "__main__", "os": os, "time": time, "np": np, **names}
    exec(code, namespace)
    return namespace["model"]


def make_logging_model(log, body="pass"):
    """Return a model of one row that appends each finished row to ``log``."""
    code = f"""
def model(x):
    {body}
    with open(log, "a") as file:
        print(os.getpid(), *x, file=file)
    return x[0] + 2 * x[1]
"""
    return define_in_notebook(code, log=str(log))


def read_logged_rows(log):
    return [line.split(maxsplit=1)[1] for line in log.read_text().splitlines()]


class CancelledByTest(Exception):
    pass


def cancel_after(rows):
    def progress(done, total):
        if done >= rows:
            raise CancelledByTest

    return progress


def test_results_do_not_depend_on_the_executor(executor):
    by_row = define_in_notebook("model = lambda x: {'y': x[0] * x[2], 'z': x[1]}")
    for model, vectorized in ((ishigami, True), (by_row, False), ([ishigami, linear_model], True)):
        serial = Study(model, ISHIGAMI_INPUTS, vectorized=vectorized)
        parallel = Study(model, ISHIGAMI_INPUTS, vectorized=vectorized, executor=executor)
        for method, n in (("sobol", 32), ("sobol", 64), ("morris", 8)):
            assert parallel.run(method, n).identical(serial.run(method, n))
        assert parallel.evaluations == serial.evaluations


@pytest.mark.parametrize("worker_count", [1, 24])
def test_concurrency_of_unknown_executor_is_measured(worker_count, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)

    def model(x):
        time.sleep(0.2 if worker_count > 1 else 0.001)
        return x[0]

    with ThreadPoolExecutor(worker_count) as pool:
        study = Study(
            model, create_uniform_inputs(3), vectorized=False, executor=UnknownExecutor(pool)
        )
        study.run("morris", 32)
    assert study.device.split()[0] == str(worker_count)


def test_all_threads_of_dask_executor_are_used(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    model = define_in_notebook("model = lambda x: time.sleep(0.3) or x[0]")
    with Client(n_workers=1, threads_per_worker=16, **LOCAL_CLUSTER) as client:
        executor = client.get_executor()
        study = Study(model, create_uniform_inputs(3), vectorized=False, executor=executor)
        study.run("morris", 24)
    assert study.device == "16 workers"


def test_refitted_estimator_is_sent_again(pool):
    X = pd.DataFrame(np.random.default_rng(0).random((50, 3)), columns=list("abc"))
    model = RandomForestRegressor(3, random_state=0)
    study = Study(model, X, executor=pool, sampling="independent")
    for column in "ab":
        model.fit(X, X[column])
        assert study.run("morris", 8).equals(
            Study(model, X, sampling="independent").run("morris", 8)
        )


def test_each_worker_loads_the_model_once_and_again_after_an_edit(processes, tmp_path):
    code = """
class Model:
    slope = 2
    def __init__(self):
        self.size = 1
    def __setstate__(self, state):
        self.__dict__.update(state)
        with open(log, "a") as file:
            print(os.getpid(), file=file)
    def __call__(self, x):
        time.sleep(0.003)
        return x[0] + self.slope * x[1]
model = Model()
"""
    model = define_in_notebook(code, log=str(tmp_path / "loads"))
    study = Study(model, create_uniform_inputs(3), vectorized=False, executor=processes)
    for slope in (2, 3):
        model.slope = slope
        for n in (8, 32):
            np.testing.assert_allclose(study.run("morris", n).mu_star, [1, slope, 0], atol=1e-12)
        loads = (tmp_path / "loads").read_text().split()
        assert 1 <= len(loads) == len(set(loads)) <= 2
        assert str(os.getpid()) not in loads
        (tmp_path / "loads").unlink()
    assert study.device == "2 workers"


def test_tasks_contain_only_row_ranges(pool, monkeypatch):
    import pickle

    sizes, submit = [], pool.submit
    monkeypatch.setattr(pool, "submit", lambda *a: sizes.append(len(pickle.dumps(a))) or submit(*a))
    weights = np.arange(2000.0)
    result = Study(lambda x: x @ weights, create_uniform_inputs(2000), executor=pool).run(
        "morris", 2
    )
    np.testing.assert_allclose(result.mu_star, weights, atol=1e-6)
    assert len(sizes) > 2 and max(sizes) < 1000


def test_workers_get_current_state_of_user_module(pool, tmp_path, monkeypatch):
    (tmp_path / "own_simulator.py").write_text("SLOPE = 2\ndef f(x): return SLOPE * x[:, 1]\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("own_simulator")
    study = Study(module.f, create_uniform_inputs(2), executor=pool)
    for module.SLOPE in (2, 5):
        np.testing.assert_allclose(study.run("morris", 4).mu_star, [0, module.SLOPE])


def run_with_forked_pool(setup, **environment):
    """Run a script whose ``setup`` defines ``model``, and return what it prints."""
    script = f"""
import multiprocessing, os, random, signal, sys, time
from concurrent.futures import ProcessPoolExecutor
import numpy as np
from gsa_widgets import Study
{setup}
with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
    Study(model, dict.fromkeys("abc", (0, 1)), vectorized=False, executor=pool).run("morris", 8)
"""
    command, environment = [sys.executable, "-c", script], os.environ | environment
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=environment, start_new_session=True
    ) as process:
        try:
            output = process.communicate(timeout=120)[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)  # The workers too.
            raise
    assert process.returncode == 0
    return output


needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")


@needs_fork
def test_forked_workers_draw_different_noise():
    setup = """
import torch
random.seed(0), np.random.seed(0), torch.manual_seed(0)
rngs = [np.random.default_rng(0), np.random.RandomState(0), random.Random(0)]
generator = torch.Generator().manual_seed(0)
def model(x):
    time.sleep(0.02)
    draws = [rng.random() for rng in (*rngs, np.random, random)]
    draws += [torch.rand((), dtype=torch.float64, generator=g).item() for g in (None, generator)]
    os.write(1, f"{os.getpid()} {' '.join(map(str, draws))}\\n".encode())
    return x[0] + sum(draws)
"""
    log = np.loadtxt(run_with_forked_pool(setup).splitlines())
    assert len(set(log[:, 0])) == 2
    assert [len(set(draws)) for draws in log[:, 1:].T] == [len(log)] * 7


@needs_fork
def test_fork_after_openmp_does_not_hang():
    setup = """
import lightgbm, torch, xgboost
from sklearn.ensemble import HistGradientBoostingRegressor
X = np.random.default_rng(0).random((2000, 3))
estimators = [
    lightgbm.LGBMRegressor(n_estimators=2, n_jobs=2, verbose=-1).fit(X, X[:, 0]),
    xgboost.XGBRegressor(n_estimators=2, n_jobs=2).fit(X, X[:, 0]),
    HistGradientBoostingRegressor(max_iter=2).fit(X, X[:, 0]),
]
def model(x):
    torch.ones(100_000).exp()
    return sum(estimator.predict(np.tile(x, (200, 1)))[0] for estimator in estimators)
model(X[0])
"""
    run_with_forked_pool(setup, OMP_NUM_THREADS="2", OMP_WAIT_POLICY="passive")


@needs_fork
def test_forked_worker_without_openmp_can_set_signal_handlers():
    run_with_forked_pool("model = lambda x: [signal.signal(signal.SIGALRM, print), x[0]][1]")


def test_dask_plugins_are_removed_with_the_study(dask):
    Study(linear_model, create_uniform_inputs(3), executor=dask).run("morris", 4)
    deadline = time.monotonic() + 60
    while any("gsa-" in name for name in dask.cluster.scheduler.worker_plugins):
        assert time.monotonic() < deadline
        gc.collect()


def test_cancellation_loses_and_repeats_no_run(executor, tmp_path):
    log, progress_calls = tmp_path / "rows", []
    study = Study(
        make_logging_model(log, "time.sleep(0.004)"),
        create_uniform_inputs(3),
        vectorized=False,
        executor=executor,
        probe_count=0,
    )
    with pytest.raises(CancelledByTest):
        study.run("morris", 64, progress=cancel_after(10))
    assert 10 <= study.evaluations < 256
    result = study.run("morris", 64, progress=lambda *counts: progress_calls.append(counts))
    np.testing.assert_allclose(result.mu_star, [1, 2, 0], atol=1e-12)
    assert len(read_logged_rows(log)) == len(set(read_logged_rows(log))) == 256
    assert progress_calls[-1][0] == progress_calls[-1][1] and progress_calls == sorted(
        progress_calls
    )


def test_task_running_at_cancellation_is_not_repeated(threads):
    release, started = threading.Event(), []

    def model(x):
        started.append(tuple(x))
        assert release.wait(60)
        return x[0] + 2 * x[1]

    def stop_once_started(done, total):
        if started:
            raise CancelledByTest

    study = Study(
        model, create_uniform_inputs(3), vectorized=False, executor=threads, probe_count=0
    )
    with pytest.raises(CancelledByTest):
        study.run("morris", 4, progress=stop_once_started)
    assert study.evaluations == 0
    result = study.run("morris", 4, progress=lambda *_: release.set())
    np.testing.assert_allclose(result.mu_star, [1, 2, 0], atol=1e-12)
    assert len(started) == len(set(started)) == 16


def test_cache_resumes_cancelled_run(processes, tmp_path):
    log = tmp_path / "rows"
    settings = {
        "vectorized": False,
        "executor": processes,
        "cache": tmp_path / "cache",
        "probe_count": 0,
    }
    first = Study(
        make_logging_model(log, "time.sleep(0.004)"), create_uniform_inputs(3), **settings
    )
    with pytest.raises(CancelledByTest):
        first.run("morris", 64, progress=cancel_after(40))
    finished = set(read_logged_rows(log)[:20])
    del first
    result = Study(
        make_logging_model(log, "time.sleep(0.004)"), create_uniform_inputs(3), **settings
    ).run("morris", 64)
    np.testing.assert_allclose(result.mu_star, [1, 2, 0], atol=1e-12)
    assert sum(row in finished for row in read_logged_rows(log)) == len(finished)


def test_worker_error_reports_its_row(processes):
    code = """
class Diverged(Exception):
    def __init__(self, step, why):
        super().__init__(f"step {step}: {why}")
def model(x):
    if x[2] > 0.9:
        raise Diverged(7, "too hot")
    return x[0] + 2 * x[1]
"""
    study = Study(
        define_in_notebook(code), create_uniform_inputs(3), vectorized=False, executor=processes
    )
    with pytest.raises(ModelError, match="Diverged: step 7: too hot") as caught:
        study.run("morris", 32)
    assert caught.value.row["x2"] > 0.9
    assert "in model" in caught.value.__cause__.__notes__[0]
    study.failed = "drop"
    serial = Study(study.model, create_uniform_inputs(3), vectorized=False, failed="drop")
    assert study.run("morris", 32).identical(serial.run("morris", 32))


CRASH_ONCE = """
    if x[2] > 0.95 and not os.path.exists(log + ".died"):
        open(log + ".died", "w").close()
        os._exit(1)
"""


def test_broken_pool_keeps_finished_runs(pool, tmp_path):
    log = tmp_path / "rows"
    with create_process_pool() as crashing_pool:
        study = Study(
            make_logging_model(log, CRASH_ONCE),
            create_uniform_inputs(3),
            vectorized=False,
            executor=crashing_pool,
            probe_count=0,
        )
        (tmp_path / "rows.died").touch()
        study.run("morris", 4)
        (tmp_path / "rows.died").unlink()
        with pytest.raises(ModelError, match=r"lost a worker.*study\.executor"):
            study.run("morris", 64)
    stored_count, log_length = study.evaluations, len(read_logged_rows(log))
    assert stored_count >= 16
    study.executor = pool
    np.testing.assert_allclose(study.run("morris", 64).mu_star, [1, 2, 0], atol=1e-12)
    assert len(read_logged_rows(log)) - log_length == 256 - stored_count


def test_dask_continues_after_worker_loss(dask, tmp_path):
    study = Study(
        make_logging_model(tmp_path / "rows", CRASH_ONCE),
        create_uniform_inputs(3),
        vectorized=False,
        executor=dask,
    )
    np.testing.assert_allclose(study.run("morris", 64).mu_star, [1, 2, 0], atol=1e-12)
    assert (tmp_path / "rows.died").exists()
    assert study.evaluations == 256


def test_only_row_that_kills_workers_fails(threads, monkeypatch):
    class KilledWorker(Exception):
        """Dask's error for a crashing task, and on others that shared its workers."""

    submit, tasks = threads.submit, []

    def submit_crashing(function, model, job, rows, drop):
        def crash():
            raise KilledWorker

        is_collateral = 30 in rows and 30 not in tasks
        tasks.extend(rows)
        return (
            submit(crash)
            if 41 in rows or is_collateral
            else submit(function, model, job, rows, drop)
        )

    monkeypatch.setattr(threads, "submit", submit_crashing)
    study = Study(linear_model, create_uniform_inputs(3), executor=threads, failed="drop")
    monkeypatch.setattr(BatchSizeController, "record_batch", lambda *_: None)
    result = study.run("morris", 16)
    np.testing.assert_allclose(result.mu_star, [1, 2, 0], atol=1e-12)
    assert study.retry_failed() == result.attrs["dropped"] == 1


def test_invalid_executor_and_unpicklable_model_are_rejected(pool):
    with pytest.raises(InputError, match="ProcessPoolExecutor"):
        Study(linear_model, create_uniform_inputs(3), executor=4)
    lock = threading.Lock()
    with pytest.raises(InputError, match=r"cannot be sent.*ThreadPoolExecutor"):
        Study(lambda x: lock and x[:, 0], create_uniform_inputs(3), executor=pool).run("morris")
