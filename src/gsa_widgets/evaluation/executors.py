"""Run a model on an executor. Workers receive it and the design once, then ranges of rows."""

import pickle
import sys
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass, replace
from time import time
from typing import Any

import cloudpickle
import numpy as np

from .._types import IndexArray
from ..designs.design import Design
from ..errors import GSAError, InputError, ModelError
from ..inputs.space import InputSpace
from ..models.base import BatchResult, BatchResults, ModelAdapter
from .batch_size import MAX_BATCH_BYTES, BatchSizeController
from .file_access import FileAccesses, record_file_accesses, report_file_accesses
from .fingerprint import compute_fingerprint
from .transport import FileTransport, MeasuringTransport, ThreadTransport, Transport

#: How often the progress callback, which may cancel the run, is called while no task finishes.
POLL_INTERVAL_SECONDS = 0.1
#: Shorter tasks are queued to hide their latency. Queuing longer ones would delay cancellation.
_MAX_QUEUED_TASK_SECONDS = 1.0
#: Scheduling a task costs milliseconds, so tasks are longer than calls in this process.
_TASK_DURATION_MULTIPLIER = 3.0


@dataclass(frozen=True, eq=False)
class TaskResult:
    """A worker's reply, timed by its own clock. ``fatal_error`` followed ``batch_results``."""

    batch_results: list[BatchResult]
    start_time: float
    end_time: float
    file_accesses: FileAccesses
    fatal_error: GSAError | None = None

    def __reduce__(self) -> Any:
        # Labels and errors can be instances of classes defined in a notebook.
        return _deserialize_task_result, (cloudpickle.dumps(vars(self)),)


@dataclass(frozen=True, eq=False)
class WorkerTask:
    """A submitted batch. ``is_full`` is true if it has the controller's full batch size."""

    future: futures.Future[TaskResult]
    row_indices: IndexArray
    is_full: bool

    def get_successful_results(self) -> list[BatchResult]:
        """Return the results with outputs from a finished task, without raising its errors."""
        if self.future.cancelled() or self.future.exception() is not None:
            return []
        results = self.future.result().batch_results
        return [result for result in results if result.values is not None]

    def has_killed_workers(self) -> bool:
        """Return whether Dask abandoned the finished task because workers died running it."""
        future = self.future
        return not future.cancelled() and type(future.exception()).__name__ == "KilledWorker"


class ExecutorRunner:
    """Evaluates a model's batches on an executor."""

    def __init__(self, model: ModelAdapter, executor: Any) -> None:
        self.model = model
        self.transport = create_transport(executor)
        self._model_handle_cache: tuple[str, Callable[[], ModelAdapter]] | None = None

    @property
    def device(self) -> str:
        count = self.transport.get_worker_count()
        return f"{count} worker{'s' * (count != 1)}"

    def stream_results(
        self,
        space: InputSpace,
        design: Design,
        row_indices: IndexArray,
        controller: BatchSizeController,
        drop_failed: bool,
        progress: Callable[[int], None],
        running: list[WorkerTask],
    ) -> Generator[BatchResult, None, None]:
        """Yield results as they arrive. On an early exit, unfinished tasks stay in ``running``."""
        model_handle = self._get_model_handle(design)
        with _translate_executor_errors():
            job_handle = self.transport.broadcast_object((remove_data(space), design))

        def submit_task(index: IndexArray, is_full: bool) -> None:
            is_contiguous = index[-1] - index[0] == len(index) - 1
            rows = range(index[0], index[-1] + 1) if is_contiguous else index
            arguments = model_handle, job_handle, rows, drop_failed
            with _translate_executor_errors():
                future = self.transport.submit_task(run_task, *arguments)
            running.append(WorkerTask(future, index, is_full))

        # A crash also kills other tasks, so a row is marked as failed only if it crashes alone.
        retry_queue: deque[IndexArray] = deque()
        unsent, done_count, is_isolated = row_indices, 0, False
        controller.duration_multiplier = _TASK_DURATION_MULTIPLIER
        try:
            while done_count < len(row_indices):
                progress(done_count)
                controller.worker_count = self.transport.get_worker_count()
                is_short = 0 < controller.last_batch_seconds < _MAX_QUEUED_TASK_SECONDS
                limit = 0 if retry_queue or is_isolated else self.transport.get_task_limit(is_short)
                while len(running) < limit and len(unsent):
                    size = self._get_task_size(space, design, len(unsent), controller)
                    submit_task(unsent[:size], size == controller.batch_size)
                    unsent = unsent[size:]
                if retry_queue and not running:
                    is_isolated = True
                    submit_task(retry_queue.popleft(), False)
                pending = [task.future for task in running]
                futures.wait(pending, POLL_INTERVAL_SECONDS, futures.FIRST_COMPLETED)
                for task in [task for task in running if task.future.done()]:
                    if task.has_killed_workers() and not is_isolated:
                        retry_queue.extend(task.row_indices[:, None])
                    else:
                        yield from self._iter_task_results(task, controller)
                        done_count += len(task.row_indices)
                    running.remove(task)
                    is_isolated = False
            progress(done_count)
        finally:
            for task in running:
                task.future.cancel()

    def _get_model_handle(self, design: Design) -> Callable[[], ModelAdapter]:
        """Return the model's handle, broadcasting it again if it was refitted or edited."""
        current = compute_fingerprint(self.model.source)
        if self._model_handle_cache is None or self._model_handle_cache[0] != current.digest:
            self.model.prepare_evaluation(design, 0, current.digest)  # Threads share the adapter.
            with _translate_executor_errors():
                handle = self.transport.broadcast_object(self.model, current.user_modules)
            self._model_handle_cache = current.digest, handle
        return self._model_handle_cache[1]

    def _get_task_size(
        self, space: InputSpace, design: Design, unsent_count: int, controller: BatchSizeController
    ) -> int:
        # The last tasks are smaller, so that all workers finish together.
        task_count = 2 * controller.worker_count if controller.last_batch_seconds else 1
        max_size = self.model.get_max_batch_size(space, design, MAX_BATCH_BYTES)
        return min(controller.batch_size, max_size, -(-unsent_count // task_count))

    def _iter_task_results(self, task: WorkerTask, controller: BatchSizeController) -> BatchResults:
        if task.has_killed_workers():
            crash = RuntimeError("every worker that ran this row died")
            yield BatchResult(task.row_indices, error=crash)
            return
        with _translate_executor_errors():
            result = task.future.result()
        report_file_accesses(result.file_accesses)
        yield from result.batch_results
        if result.fatal_error is not None:
            raise result.fatal_error
        self.transport.record_task(result.start_time, result.end_time)
        seconds = max(result.end_time - result.start_time, 1e-6)  # Some clocks are coarse.
        controller.record_batch(len(task.row_indices), seconds, task.is_full)


def remove_data(space: InputSpace) -> InputSpace:
    """Return the space for a worker. Building rows needs the columns' types, but no data."""
    empty_data = None if space.data is None else space.data[:0]
    return replace(space, declared_marginals=(), data=empty_data, row_labels=None)


def create_transport(executor: Any) -> Transport:
    """Return the transport for a ``concurrent.futures.Executor`` or a Dask ``Client``."""
    if "distributed" in sys.modules and isinstance(executor, sys.modules["distributed"].Client):
        from .dask_transport import DaskTransport

        return DaskTransport(executor)
    if not isinstance(executor, futures.Executor):
        description = "a class" if isinstance(executor, type) else f"a {type(executor).__name__}"
        raise InputError(
            f"executor cannot be {description}. Pass a concurrent.futures.Executor, such as "
            "ProcessPoolExecutor(4), or a Dask Client, such as Client(cluster)."
        )
    if isinstance(executor, futures.ThreadPoolExecutor):
        return ThreadTransport(executor)
    if isinstance(executor, futures.ProcessPoolExecutor):
        return FileTransport(executor)
    has_size = getattr(executor, "_max_workers", None)
    return Transport(executor) if has_size else MeasuringTransport(executor)


@contextmanager
def _translate_executor_errors() -> Iterator[None]:
    try:
        yield
    except GSAError:
        raise
    except Exception as error:
        raise ModelError(
            f"The executor lost a worker or was shut down ({type(error).__name__}: {error}). "
            "Finished runs are kept: assign a new executor to study.executor, and run again."
        ) from error


def run_task(
    model_handle: Callable[[], ModelAdapter],
    job_handle: Callable[[], tuple[InputSpace, Design]],
    rows: range | IndexArray,
    drop_failed: bool,
) -> TaskResult:
    """Evaluate ``rows`` on a worker."""
    adapter, (space, design) = model_handle(), job_handle()
    index = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
    results, accesses, start_time = [], FileAccesses(), time()
    try:
        with record_file_accesses(accesses):
            for result in adapter.evaluate_rows(space, design, index):
                values = None if result.values is None else result.values.copy()
                picklable_error = None if result.error is None else _make_picklable(result.error)
                results.append(replace(result, values=values, error=picklable_error))
                if result.error is not None and not drop_failed:
                    break
    except GSAError as error:
        return TaskResult(results, start_time, time(), accesses, error)
    return TaskResult(results, start_time, time(), accesses)


def _make_picklable(error: Exception) -> Exception:
    """Return an error that can be unpickled, with the original traceback as a note."""
    formatted_traceback = "".join(traceback.format_tb(error.__traceback__))
    try:
        error = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"On the worker:\n{formatted_traceback}")
    return error


def _deserialize_task_result(payload: bytes) -> TaskResult:
    return TaskResult(**pickle.loads(payload))
