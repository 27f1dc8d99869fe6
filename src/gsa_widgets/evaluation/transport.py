"""Send a model or a design to each worker once, however many tasks use it.

These pickles pass only from this process to the user's own workers. No saved file contains one.
"""

import contextlib
import io
import os
import pickle
import random
import sys
import tempfile
import threading
import uuid
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from threadpoolctl import threadpool_info

from ..errors import InputError, ModelError

_WORKER_CACHE_SIZE = 8
_MIN_TASK_LIMIT = 8
_object_cache: dict[str, Any] = {}
_object_cache_lock = threading.Lock()
_serialization_lock = threading.Lock()


@dataclass(frozen=True)
class ObjectHandle:
    """What a task carries instead of an object: its name, and a function to fetch its pickle."""

    name: str
    fetch_payload: Callable[[], bytes]
    sender_pid: int = field(default_factory=os.getpid)

    def __call__(self) -> Any:
        """Return the object, which each process unpickles once."""
        with _object_cache_lock:
            if self.name not in _object_cache:
                try:
                    _object_cache[self.name] = pickle.loads(self.fetch_payload())
                except Exception as error:
                    raise ModelError(
                        f"A worker could not load the model ({error!r}). Workers need the same "
                        "Python version and packages as this process."
                    ) from None
                if os.getpid() != self.sender_pid:
                    _reseed_global_generators()
            value = _object_cache[self.name] = _object_cache.pop(self.name)
            while len(_object_cache) > _WORKER_CACHE_SIZE:
                del _object_cache[next(iter(_object_cache))]
            return value


class Transport:
    """Supports any executor, by including the pickle in every task."""

    def __init__(self, executor: Any) -> None:
        self.executor = executor

    def submit_task(self, function: Callable[..., Any], *args: Any) -> Future[Any]:
        return self.executor.submit(function, *args)

    def get_worker_count(self) -> int:
        """Return how many tasks can run concurrently."""
        return int(self.executor._max_workers)

    def get_task_limit(self, use_queue: bool) -> int:
        """Return how many tasks to keep submitted: per worker one running, and one queued."""
        return self.get_worker_count() * (2 if use_queue else 1)

    def record_task(self, start_time: float, end_time: float) -> None:
        """Record when a task ran, by its worker's clock."""

    def broadcast_object(self, value: Any, module_names: Iterable[str] = ()) -> Callable[[], Any]:
        """Return a handle that gives ``value`` on a worker, valid while the caller holds it."""
        payload = _serialize_with_modules(value, module_names)
        return self._publish_payload(f"gsa-{uuid.uuid4().hex}", payload)

    def _publish_payload(self, name: str, payload: bytes) -> ObjectHandle:
        return ObjectHandle(name, partial(bytes, payload))


class MeasuringTransport(Transport):
    """For an executor of unknown size: the worker count is the largest overlap of finished tasks.

    Twice that many tasks stay submitted, so the count doubles until some have to wait. One worker's
    tasks never overlap, so a skew between the workers' clocks cannot inflate the count.
    """

    def __init__(self, executor: Executor) -> None:
        super().__init__(executor)
        self._max_overlap = 1
        self._intervals: list[tuple[float, float]] = []

    def get_worker_count(self) -> int:
        return self._max_overlap

    def get_task_limit(self, use_queue: bool) -> int:
        return max(2 * self._max_overlap, os.cpu_count() or 1, _MIN_TASK_LIMIT)

    def record_task(self, start_time: float, end_time: float) -> None:
        self._intervals.append((start_time, end_time))
        del self._intervals[: -4 * self.get_task_limit(True)]
        starts, ends = np.sort(self._intervals, axis=0).T
        overlaps = np.arange(1, len(starts) + 1) - ends.searchsorted(starts, side="right")
        self._max_overlap = max(self._max_overlap, int(overlaps.max()))


class ThreadTransport(Transport):
    """Threads share the objects themselves."""

    def broadcast_object(self, value: Any, module_names: Iterable[str] = ()) -> Callable[[], Any]:
        return lambda: value


class FileTransport(Transport):
    """Processes on this machine read a temporary file that only this user can open."""

    def submit_task(self, function: Callable[..., Any], *args: Any) -> Future[Any]:
        if self.executor._mp_context.get_start_method() == "fork":
            return super().submit_task(_call_in_forked_worker, function, *args)
        return super().submit_task(function, *args)

    def _publish_payload(self, name: str, payload: bytes) -> ObjectHandle:
        with tempfile.NamedTemporaryFile(prefix=name, delete=False) as file:
            file.write(payload)
        handle = ObjectHandle(name, Path(file.name).read_bytes)
        weakref.finalize(handle, _remove_payload_file, Path(file.name), os.getpid())
        return handle


def _call_in_forked_worker(function: Callable[..., Any], *args: Any) -> Any:
    """Keep a forked worker from hanging in GNU OpenMP (LightGBM, XGBoost, scikit-learn, torch).

    The thread that forked still refers to its OpenMP threads, which do not exist in the child, and
    would wait for them forever. A new thread starts its own.
    """
    thread = _get_task_thread(os.getpid())
    return function(*args) if thread is None else thread.submit(function, *args).result()


@cache
def _get_task_thread(pid: int) -> Executor | None:
    """Return None if no GNU OpenMP is inherited: only the main thread can set signal handlers."""
    has_openmp = any(library["prefix"] == "libgomp" for library in threadpool_info())
    return ThreadPoolExecutor(1) if has_openmp else None


def _remove_payload_file(path: Path, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # A forked worker inherits the handles of its parent.
        path.unlink(missing_ok=True)


def _serialize_with_modules(value: Any, module_names: Iterable[str]) -> bytes:
    """Pickle the user's modules by value, because a worker's copy may be outdated or absent."""
    package = __name__.partition(".")[0]
    user_modules = {name for name in module_names if name.partition(".")[0] != package}
    with _serialization_lock:
        user_modules -= cloudpickle.list_registry_pickle_by_value()
        with contextlib.ExitStack() as stack, contextlib.suppress(Exception):
            for module in (sys.modules[name] for name in user_modules & sys.modules.keys()):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
            return _serialize_object(value)
        try:  # A module that holds a lock or a connection is left for the worker to import.
            return _serialize_object(value)
        except Exception as error:
            raise InputError(
                f"The model cannot be sent to other processes ({error}). Open connections, files "
                "and locks inside the function, or use a ThreadPoolExecutor."
            ) from error


def _serialize_object(value: Any) -> bytes:
    buffer = io.BytesIO()
    _ReseedingPickler(buffer).dump(value)
    return buffer.getvalue()


class _ReseedingPickler(cloudpickle.Pickler):
    """Gives each worker newly seeded random generators. Copies would all draw the same noise."""

    def reducer_override(self, value: Any) -> Any:
        cls = type(value)
        if cls is np.random.Generator:
            return np.random.default_rng, ()
        if cls in (np.random.RandomState, random.Random):
            return cls, ()
        if "torch" in sys.modules and cls is sys.modules["torch"].Generator:
            return _create_torch_generator, (value.device,)
        return super().reducer_override(value)


def _create_torch_generator(device: Any) -> Any:
    generator = sys.modules["torch"].Generator(device)
    generator.seed()
    return generator


def _reseed_global_generators() -> None:
    """Workers otherwise share the state that they inherited, or a seed that an import sets."""
    random.seed()
    np.random.seed()  # noqa: NPY002
    if "torch" in sys.modules:
        sys.modules["torch"].seed()
