"""``timeout=``. A thread cannot be killed, so a Python model runs in a child process."""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import cloudpickle

from .._types import IndexArray
from ..designs.design import Design, MatrixDesign
from ..errors import InputError, ModelError
from ..inputs.space import InputSpace
from ..models.base import BatchResult, BatchResults, ModelAdapter
from ..models.command import CommandAdapter
from ..models.processes import describe_exit, kill_process_tree, start_process
from ..models.replicates import ReplicatesAdapter
from .executors import remove_data, run_task
from .file_access import record_file_accesses, report_file_accesses
from .fingerprint import compute_fingerprint
from .transport import Transport

_CHILD_SCRIPT = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as m; m.serve_calls()"


def apply_timeout(adapter: ModelAdapter | None, timeout: Any) -> ModelAdapter | None:
    """Return an adapter whose runs fail after ``timeout`` seconds each."""
    is_number = isinstance(timeout, Real) and not isinstance(timeout, bool)
    if timeout is not None and not (is_number and 0 < timeout < threading.TIMEOUT_MAX):
        raise InputError(f"timeout must be a positive number of seconds or None, not {timeout!r}.")
    return adapter if timeout is None or adapter is None else _wrap_adapter(adapter, float(timeout))


def _wrap_adapter(adapter: ModelAdapter, timeout: float) -> ModelAdapter:
    if isinstance(adapter, ReplicatesAdapter):
        adapter = ReplicatesAdapter([_wrap_adapter(member, timeout) for member in adapter.members])
    elif not isinstance(adapter, CommandAdapter):
        adapter = ChildProcessAdapter(adapter)
    adapter.timeout = timeout
    return adapter


class ChildProcessAdapter(ModelAdapter):
    """Evaluates another adapter, one row at a time, in a process for each concurrent caller."""

    is_vectorized = False

    def __init__(self, adapter: ModelAdapter) -> None:
        super().__init__(adapter.source)
        self._adapter, self._idle_children = adapter, list[_Child]()
        self._state: Hashable = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle_children": []}

    def get_call_hint(self, space: InputSpace) -> str:
        return self._adapter.get_call_hint(space)

    def prepare_evaluation(self, design: Design, row_count: int, state: Hashable) -> None:
        if state is None or state != self._state:
            self._adapter.prepare_evaluation(design, 0, state)
            modules = compute_fingerprint(self.source).user_modules
            try:
                self._handle: Any = Transport(None).broadcast_object(self._adapter, modules)
            except InputError as error:
                raise InputError(
                    f"timeout runs the model in a child process, but it cannot be pickled "
                    f"({error.__cause__}). Open connections, files and locks inside the function."
                ) from None
            self._state = state

    def evaluate_rows(self, space: InputSpace, design: Design, index: IndexArray) -> BatchResults:
        for row_index in index[:, None]:
            job = partial(tuple, (remove_data(space), MatrixDesign(design.build_rows(row_index))))
            child = self._acquire_child()
            try:
                task = child.call(self.timeout, run_task, child.handle, job, range(1), True)
            except (TimeoutError, ChildProcessError) as error:
                yield BatchResult(row_index, error=error)
                continue
            self._idle_children.append(child)
            report_file_accesses(task.file_accesses)
            if task.fatal_error is not None:
                raise task.fatal_error
            yield from (replace(result, row_indices=row_index) for result in task.batch_results)

    def _acquire_child(self) -> "_Child":
        """Return a child that has the current model, directory and environment."""
        state = self._handle.name, os.getcwd(), dict(os.environ)
        with contextlib.suppress(IndexError):
            while True:
                child = self._idle_children.pop()
                if child.state == state and child.process.poll() is None:
                    return child
        with record_file_accesses(None):
            return _Child(self._handle, state)


class _Child:
    """A Python process that holds the model. It is killed when this object is collected."""

    def __init__(self, handle: Any, state: Any) -> None:
        arguments = [sys.executable, "-c", _CHILD_SCRIPT, *map(str, sys.path)]
        self.process = start_process(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        weakref.finalize(self, kill_process_tree, self.process)
        try:  # Starting and loading count toward no run's timeout.
            message = self.call(None, _load_model, handle)
        except ChildProcessError as error:
            message = f"The model could not be loaded: {error}"
        if message:
            raise ModelError(message)
        self.state, self.handle = state, replace(handle, fetch_payload=bytes)

    def call(self, timeout: float | None, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return the function's result from the child, which is killed on any exception."""
        process, has_expired = self.process, threading.Event()
        assert process.stdin is not None and process.stdout is not None

        def expire_call() -> None:
            has_expired.set()
            kill_process_tree(process)

        timer = threading.Timer(timeout or threading.TIMEOUT_MAX, expire_call)
        timer.daemon = True
        timer.start()
        try:
            pickle.dump(cloudpickle.dumps(partial(function, *arguments)), process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except BaseException as error:
            kill_process_tree(process)
            if has_expired.is_set():
                raise TimeoutError(f"it was killed after timeout={timeout:g} seconds") from None
            if isinstance(error, EOFError | OSError | pickle.UnpicklingError):
                raise ChildProcessError(f"its process {describe_exit(process.wait())}") from None
            raise
        finally:
            timer.cancel()
            timer.join()


def serve_calls() -> None:
    """In the child, answer calls until the parent ends. The model's prints go to stderr."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    calls = queue.SimpleQueue[bytes]()

    def receive_calls() -> None:  # In a thread, so that a hung run does not outlive the parent.
        with contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                calls.put(pickle.load(requests))
        if sys.platform != "win32":
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(0)

    threading.Thread(target=receive_calls, daemon=True).start()
    while True:
        result = pickle.loads(calls.get())()
        sys.stdout.flush()
        pickle.dump(result, replies)
        replies.flush()


def _load_model(handle: Callable[[], ModelAdapter]) -> str:
    """Load the model into the cache of handles. Return an error message, or ""."""
    try:
        handle()
    except ModelError as error:
        return str(error)
    return ""
