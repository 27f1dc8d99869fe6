"""Call the model in batches, in this thread or on an executor, and store each result."""

from collections.abc import Callable, Generator, Hashable
from concurrent.futures import wait
from contextlib import closing
from time import perf_counter, time_ns
from typing import Any, TypeAlias

import numpy as np

from .._types import FloatArray, IndexArray, KeyArray
from ..designs.design import Design, MatrixDesign
from ..errors import LimitError
from ..inputs.space import InputSpace
from ..models.base import BatchResult, ModelAdapter
from ..models.budget import get_active_budget
from .batch_size import BatchSizeController
from .executors import POLL_INTERVAL_SECONDS, ExecutorRunner, WorkerTask, create_transport
from .failures import create_all_failed_error, create_model_raised_error
from .file_access import FileAccesses, record_file_accesses, update_file_digests
from .probes import ProbeRows
from .store import OutputStore
from .version import ModelVersion

#: Called with the finished and the total row count. An exception raised from it cancels the run.
ProgressCallback: TypeAlias = Callable[[int, int], None]

#: A model that fails in this many blocks before its first success is not evaluated further.
_MAX_INITIAL_FAILED_BLOCKS = 64
#: How long a cancelled run waits for running tasks. The next run stores those that end later.
_CANCEL_TIMEOUT_SECONDS = 0.5
#: Runs times outputs in one design.
MAX_OUTPUT_CELLS = 200_000_000


class Scheduler:
    """Owns the model's adapter, its executor and its batch size."""

    def __init__(self, model: ModelAdapter | None, executor: Any) -> None:
        self.model = model
        #: Tasks that outlived a cancelled run, each with its design's keys and the model's version.
        self._pending_tasks: list[tuple[WorkerTask, KeyArray, ModelVersion]] = []
        self.set_executor(executor)
        self.start_session(None)

    def set_executor(self, executor: Any) -> None:
        """Use a ``concurrent.futures.Executor``, a Dask client or, for None, the calling thread."""
        if executor is not None:
            create_transport(executor)  # Reject another type now, not at the first run.
        model = None if executor is None else self.model
        self.runner = None if model is None else ExecutorRunner(model, executor)
        self.executor, self.probe_seconds = executor, 0.0
        self.controller: BatchSizeController | None = None
        self._pending_tasks = [item for item in self._pending_tasks if item[0].future.done()]

    def start_session(self, model_state: Hashable) -> None:
        """Reset what is recorded per session. ``model_state`` changes when the model does."""
        self.has_called_model, self._model_state = False, model_state
        self.probe_run_count = 0
        self._start_ns, self._file_accesses = time_ns(), FileAccesses()

    def update_files(self, version: ModelVersion) -> None:
        """Add the files that were accessed since the last call to the version's identity."""
        update_file_digests(version.identity.files, self._file_accesses, self._start_ns)
        for name in self._file_accesses:
            version.identity.unread_files.pop(name, None)
        self._file_accesses.clear()

    def rerun_probes(
        self, probes: ProbeRows, store: OutputStore, call_count: int, poll: Callable[[], None]
    ) -> FloatArray:
        """Return new outputs of ``probes`` in the columns of ``store``, from ``call_count`` parts.

        They are NaN where the model fails, and infinite where it returns other columns.
        """
        space, design, start = probes.space, MatrixDesign(probes.rows), perf_counter()
        outputs = np.full((len(probes), store.values.shape[1]), np.nan)
        for part in np.array_split(np.arange(len(probes)), min(call_count, len(probes))):
            with closing(
                self._iter_results(space, design, part, True, lambda _: poll(), [])
            ) as run:
                for result in run:
                    schema = result.schema and result.schema.apply_output_names(space.outputs)
                    columns = store.get_column_indices(schema)
                    if result.values is not None and columns is not None:
                        values = np.where(np.isfinite(result.values), result.values, np.nan)
                        outputs[result.row_indices[:, None], columns] = values
                    elif result.values is not None:
                        outputs[result.row_indices] = np.inf
        self.probe_run_count += len(probes)
        self.probe_seconds = perf_counter() - start
        return outputs

    def evaluate_rows(
        self,
        version: ModelVersion,
        space: InputSpace,
        design: Design,
        keys: KeyArray,
        indices: IndexArray,
        drop_failed: bool,
        progress: ProgressCallback,
    ) -> None:
        """Evaluate ``indices`` of ``design``, and add the outputs to ``version`` under ``keys``."""
        store, running, unsampled = version.store, list[WorkerTask](), list[IndexArray]()
        has_succeeded = bool(version.probes or np.isfinite(store.values).any())
        failed_blocks, cause = set[int](), None

        def save_progress(is_final: bool) -> None:
            self.update_files(version)
            # A journal needs probe rows with each batch, since the process may be killed.
            if unsampled and (is_final or version.is_journaled):
                version.collect_rows(space, design, np.concatenate(unsampled))
                unsampled.clear()
            version.flush_journal()

        def report_progress(done_count: int) -> None:
            save_progress(is_final=False)
            progress(done_count, len(indices))

        _check_output_size(len(design), store)
        final_size = len(store) + len(indices)
        results = self._iter_results(space, design, indices, drop_failed, report_progress, running)
        try:
            with closing(results):
                for result in results:
                    if result.error is not None and not drop_failed:
                        hint = self.model.get_call_hint(space) if self.model else ""
                        error = create_model_raised_error(space, design, result, len(store), hint)
                        raise error from result.error
                    schema = result.schema and result.schema.apply_output_names(space.outputs)
                    store.add_rows(keys[result.row_indices], result.values, schema)
                    unsampled.append(result.row_indices)
                    _check_output_size(len(design), store)
                    if store.schema is not None:
                        store.reserve_rows(final_size - len(store))
                    if has_succeeded or (has_succeeded := _has_finite_output(result)):
                        continue
                    failed_blocks.update((result.row_indices // design.block_size).tolist())
                    cause = result.error or cause
                    if len(failed_blocks) >= _MAX_INITIAL_FAILED_BLOCKS:
                        break
        finally:
            save_progress(is_final=True)
            if running:
                self._pending_tasks += [(task, keys, version) for task in running]
                wait([task.future for task in running], _CANCEL_TIMEOUT_SECONDS)
                self._store_pending_results(version)
        if not has_succeeded:
            failed_count = len(store)
            version.remove_runs(np.ones(failed_count, bool))
            raise create_all_failed_error(failed_count, cause) from cause

    def wait_for_pending_tasks(
        self, version: ModelVersion, keys: KeyArray, progress: ProgressCallback
    ) -> None:
        """Wait for those of ``keys`` that a cancelled run left running, rather than rerun them."""
        self._store_pending_results(version)
        while futures := [
            task.future
            for task, task_keys, _ in self._pending_tasks
            if np.isin(keys, task_keys[task.row_indices]).any()
        ]:
            while wait(futures, POLL_INTERVAL_SECONDS).not_done:
                progress(0, 0)
            self._store_pending_results(version)

    def _store_pending_results(self, version: ModelVersion) -> None:
        pending, store = [item for item in self._pending_tasks if item[2] is version], version.store
        finished = [item for item in pending if item[0].future.done()]
        self._pending_tasks = [item for item in pending if not any(item is f for f in finished)]
        for task, keys, _ in finished:
            for result in task.get_successful_results():
                assert result.values is not None
                new_keys = keys[result.row_indices]
                is_new = (store.find_indices(new_keys) < 0) & np.isfinite(result.values).any(axis=1)
                if store.schema is None or store.get_column_indices(result.schema) is not None:
                    store.add_rows(new_keys[is_new], result.values[is_new], result.schema)
            version.flush_journal()

    def _iter_results(
        self,
        space: InputSpace,
        design: Design,
        indices: IndexArray,
        drop_failed: bool,
        progress: Callable[[int], None],
        running: list[WorkerTask],
    ) -> Generator[BatchResult, None, None]:
        (budget := get_active_budget()).check_affordable(len(indices))
        adapter, self.has_called_model = self.model, True
        assert adapter is not None
        controller = self.controller or BatchSizeController.from_model(adapter, space)
        self.controller = controller

        def report_progress(done_count: int) -> None:
            with record_file_accesses(None):
                progress(done_count)

        with record_file_accesses(self._file_accesses):
            if self.runner is not None:
                results = self.runner.stream_results(
                    space, design, indices, controller, drop_failed, report_progress, running
                )
                try:
                    with closing(results):
                        for result in results:
                            budget.used += len(result.row_indices)
                            yield result
                finally:
                    started = (task for task in running if not task.future.cancelled())
                    budget.used += sum(len(task.row_indices) for task in started)
                return
            adapter.prepare_evaluation(design, len(indices), self._model_state)
            done_count = 0
            while done_count < len(indices):
                report_progress(done_count)
                max_size = adapter.get_max_batch_size(space, design, controller.max_bytes)
                size = min(controller.batch_size, max_size)
                batch = indices[done_count:][: max(size, adapter.get_min_batch_size(space, design))]
                budget.spend_runs(len(batch))
                start = perf_counter()
                yield from adapter.evaluate_rows(space, design, batch)
                controller.record_batch(len(batch), perf_counter() - start, len(batch) == size)
                done_count += len(batch)
            report_progress(done_count)


def _has_finite_output(result: BatchResult) -> bool:
    return result.values is not None and bool(np.isfinite(result.values).any())


def _check_output_size(run_count: int, store: OutputStore) -> None:
    output_count = store.values.shape[1]
    if run_count * output_count > MAX_OUTPUT_CELLS:
        raise LimitError(
            f"{run_count:,} runs of a model with {output_count:,} outputs take "
            f"{run_count * output_count * 8e-9:,.1f} GB; the limit is "
            f"{MAX_OUTPUT_CELLS * 8e-9:.1f} GB. Lower n, group the inputs, or return fewer outputs."
        )
