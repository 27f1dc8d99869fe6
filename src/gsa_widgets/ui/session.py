"""The explorer's state without the widget: configuration, undo history, job and results."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import xarray as xr

from ..errors import GSAError, InputError, validate_integer
from ..evaluation.scheduler import ProgressCallback
from ..io.options import normalize_options
from ..models.budget import RunBudget
from ..report.rare_classes import get_class_aliases, mask_datasets, mask_view_state, rename_labels
from ..report.state import serialize_result, serialize_settings
from ..study import Study
from .config import ExplorerConfig, UploadStep, get_min_sample_size, has_matching_options
from .cost import AnalysisTimings
from .job import Job, JobPhase
from .status import serialize_job_status
from .worker import Worker

_MAX_UNDO_STEPS = 100
#: The primary method replaces an emulator's preview once it has this multiple of its runs.
_PREVIEW_RUN_FACTOR = 16
_History = deque[tuple[str, ExplorerConfig]]


class Session:
    """Keeps a study's results consistent with a configuration.

    Edits come from the kernel's thread and results from the worker's, both under one lock. The
    callbacks of a replaced job are ignored, so an outdated result is never published.
    """

    def __init__(self, study: Study, config: ExplorerConfig, background: bool) -> None:
        self.study, self.config, self.is_background = study, config, background
        #: A notebook saves the published state, so that has aliases for the rare classes of y.
        self._class_aliases = get_class_aliases(study.create_context())
        self.timings: AnalysisTimings = {}
        self.run_budget = RunBudget(config.budget)
        #: Whether a slow model's default analysis still needs the user's confirmation.
        self._may_preview = background
        self._preview: xr.Dataset | None = None
        self.published_state: dict[str, Any] = {"results": [], "sequence": [0, 0]}
        #: Called under the lock with the keys of ``published_state`` that have changed.
        self.publish_state: Callable[[set[str]], None] = lambda keys: None
        #: Incremented by each change of the published results.
        self.revision = 0
        self._epoch = self._query_generation = 0
        self._lock = threading.RLock()
        self._changed_keys: set[str] = set()
        self._worker = Worker("gsa-job", background)
        self._undo_stack, self._redo_stack = _History(maxlen=_MAX_UNDO_STEPS), _History()
        self._published_results: dict[str, xr.Dataset] = {}
        #: Every upload so far, those that were undone included.
        self._uploads: list[UploadStep] = []
        #: The number of the latest message, and of the latest that changed each key.
        self._sequence, self._sequence_by_key = 0, dict[str, int]()
        # Two sessions would overwrite each other's settings, so the previous one gets a fork.
        if (previous := study.explorer_session) is not None:
            with previous._lock:
                previous.study = previous.config.fork_study(study)
                previous.study.explorer_session = previous
        study.explorer_session, study.settings = self, config.settings
        self.job = self._create_job()
        self._stage_settings()
        self._stage_results()
        self._stage_status()
        self._stage_view()
        self._changed_keys.clear()

    def start_job(self) -> None:
        self._worker.submit_task(self.job.run)

    def close(self) -> None:
        self.stop_job()
        self.publish_state = lambda keys: None
        self.study.explorer_session = None

    def apply_edit(self, label: str, config: ExplorerConfig) -> None:
        with self._open_transaction():
            if config != self.config:
                self._push_undo_step(label)
                self._uploads = [*dict.fromkeys([*self._uploads, *config.uploads])]
                self._apply_config(config)

    def undo_edit(self) -> None:
        self._restore_from_history(self._undo_stack, self._redo_stack)

    def redo_edit(self) -> None:
        self._restore_from_history(self._redo_stack, self._undo_stack)

    def apply_uploads(self) -> None:
        """Add or remove uploaded runs to match the configuration. It waits for the model's lock."""
        uploads = self.config.uploads
        for step in reversed(self._uploads):
            if step not in uploads:
                step.ingestion.set_applied(False)
        for step in uploads:
            step.ingestion.set_applied(True)

    def update_view_state(self, **changes: Any) -> None:
        with self._open_transaction():
            self.study.view_state = replace(self.study.view_state, **changes)
            self._stage_view()

    def republish_state(self, sequence: int) -> None:
        """Publish what has changed after message ``sequence``, the last that a front end has."""
        with self._lock:
            if keys := {key for key, last in self._sequence_by_key.items() if last > sequence}:
                self.published_state["sequence"] = [sequence, self._sequence]
                self.publish_state(keys)

    def resume_job(self) -> None:
        """Compute the missing results without asking for confirmation."""
        with self._open_transaction():
            self._may_preview = False
            self._replace_job()

    def run_until_converged(self, budget: int, output: int = 0) -> None:
        budget = validate_integer("The budget", budget, 1)
        with self._open_transaction():
            self._push_undo_step("run until settled")
            self._stage_settings()
            self._may_preview = False
            self._replace_job(convergence_budget=budget, output_index=output)

    def stop_job(self) -> None:
        """Cancel the job and any running query after their current batch."""
        self._query_generation += 1
        self.on_finish(self.job, "stopped")

    def create_query_progress(self) -> ProgressCallback:
        """Return a callback that cancels a query at the next stop or edit, to free the model."""
        generation = self._query_generation

        def raise_if_cancelled(completed_count: int, total_count: int) -> None:
            if self._query_generation != generation:
                raise GSAError("Stopped. The finished runs are kept.")

        return raise_if_cancelled

    def wait_for_results(self) -> None:
        """Block until the results match the configuration, or raise the job's first failure."""
        self._may_preview = self.job.may_preview = False
        if self.job.phase == "done":
            with self.run_budget.enforce_limit():
                self.study.check_model()
            if self.study.latest_results.keys() >= set(self.config.methods):
                return
        if self.job.phase != "running":
            self.resume_job()
        try:
            while self.job.phase in ("running", "confirm"):
                if self.job.phase == "confirm":
                    self.resume_job()
                # On Windows, a wait without a timeout cannot be interrupted.
                self.job.finished_event.wait(0.2)
        except KeyboardInterrupt:
            self.stop_job()
            raise
        for error in self.job.failures.values():
            raise error

    def sync_from_study(self) -> None:
        """Adopt the settings and results that were set or computed directly on the study."""
        config = initial_config = self.config
        if self.study.settings != config.settings:
            config = replace(config, settings=self.study.settings).with_changes(self.study)
        with self._lock:
            results = self.study.latest_results
            new_methods = [k for k in results if results[k] is not self._published_results.get(k)]
        if new_methods:
            config = config.with_results(self.study, new_methods)
        if config is not initial_config:  # The job may have changed self.config meanwhile.
            self.apply_edit("the change to the study", config)
        if new_methods:
            with self._open_transaction():
                self._stage_results()

    def get_current_results(self) -> dict[str, xr.Dataset]:
        """Return the published results that are not outdated, the primary method's first."""
        with self._lock:
            headers = self.published_state["results"]
            keys = [header["method"] for header in headers if header["epoch"] == self._epoch]
            return {key: self._published_results[key] for key in keys}

    def get_earlier_configs(self) -> list[ExplorerConfig]:
        """Return the configurations that undo would restore, the latest first."""
        with self._lock:
            return [config for _, config in reversed(self._undo_stack)]

    def get_design_arguments(self, method: str) -> tuple[Study, int, dict[str, Any]]:
        """Return a fork with the configured settings, and the method's ``n`` and options."""
        config = self.config
        study = config.fork_study(self.study)
        return study, config.resolve_sizes(study)[method], dict(config.get_method_options(method))

    def refresh_run_count(self) -> None:
        """Publish the model runs that were made outside the job."""
        with self._open_transaction():
            status = self.published_state["status"]
            counts = status["evaluationCount"], status["usedRunCount"]
            if counts != (self.study.evaluations, self.run_budget.used):
                self._stage_status()

    def on_update(self, job: Job, result: xr.Dataset | None = None) -> None:
        """Publish the job's progress, its configuration if it has changed it, and ``result``."""
        with self._open_transaction():
            if job.phase != "running":
                return
            if self.config is not job.config:
                self._epoch += job.config.settings != self.config.settings
                if self.study.settings == self.config.settings:
                    self.study.settings = job.config.settings
                self.config = job.config
                self._stage_settings()
            if result is not None and self.study.settings == job.config.settings:
                self._add_result(job, result)
                self._stage_results()
            self._stage_status()

    def on_finish(self, job: Job, phase: JobPhase) -> None:
        with self._open_transaction():
            if job.phase == "running":
                job.phase = phase
                self._may_preview &= phase != "done"
                self._stage_status()
                job.finished_event.set()

    def _get_preview(self) -> xr.Dataset | None:
        """Return the emulator's result that stands in for the configured methods, if any."""
        is_current = self.study.latest_results.get("emulator") is self._preview
        return self._preview if is_current and "emulator" not in self.config.methods else None

    def _add_result(self, job: Job, result: xr.Dataset) -> None:
        """Add a result of ``job``. A preview excludes the others, until those are more accurate."""
        key, preview, added = result.attrs["method"], self._get_preview(), [result]
        if key not in self.config.methods:
            self._preview = result
        elif preview is not None:
            is_larger = result.attrs["model_runs"] >= _PREVIEW_RUN_FACTOR * preview.attrs["n"]
            is_final = result.attrs["n"] == self.config.n
            if key != self.config.methods[0] or not (is_larger or is_final):
                return
            added = [r for k, r in job.study.latest_results.items() if k in self.config.methods]
        if preview is not None or result is self._preview:
            self.study.retain_results(())
            self._published_results.clear()
        for item in added:
            self.study.add_result(item)

    def _push_undo_step(self, label: str) -> None:
        self._undo_stack.append((label, self.config))
        self._redo_stack.clear()

    def _restore_from_history(self, source: _History, target: _History) -> None:
        with self._open_transaction():
            if not source:
                raise InputError("There is no such step in the history of edits.")
            label, config = source.pop()
            target.append((label, self.config))
            for step in {*config.uploads} ^ {*self.config.uploads}:
                self.study.retain_results(step.unaffected_methods)
                for key in self._published_results.keys() - step.unaffected_methods:
                    del self._published_results[key]
            self._apply_config(config)

    def _apply_config(self, config: ExplorerConfig) -> None:
        self._query_generation += 1
        self._epoch += config.settings != self.config.settings
        self.config, self.study.settings = config, config.settings
        self.run_budget.limit = config.budget
        self._replace_job(is_confirmed=False)
        self._stage_settings()
        self._stage_results()

    def _create_job(self, **options: Any) -> Job:
        arguments = self.study.fork(), self.config, self, self.timings, self.run_budget
        return Job(*arguments, may_preview=self._may_preview, **options)

    def _replace_job(self, **job_options: Any) -> None:
        previous = self.job
        self.job = self._create_job(**job_options)
        if previous.phase == "running":
            previous.phase = "stopped"
            previous.finished_event.set()
        self._stage_status()

    @contextmanager
    def _open_transaction(self) -> Iterator[None]:
        """Hold the lock, then publish all changes in one message, since each causes a redraw.

        A job that the transaction creates starts outside the lock, even after an exception.
        """
        old_job = new_job = None
        try:
            with self._lock:
                old_job = self.job
                try:
                    yield
                finally:
                    new_job = self.job
                changed_keys, self._changed_keys = self._changed_keys, set()
                if changed_keys:
                    self._sequence += 1
                    self._sequence_by_key |= dict.fromkeys(changed_keys, self._sequence)
                    self.published_state["sequence"] = [self._sequence - 1, self._sequence]
                    self.publish_state(changed_keys)
        finally:
            if new_job is not None and new_job is not old_job:
                self._worker.submit_task(new_job.run)

    def _stage_state(self, key: str, value: Any) -> None:
        self.published_state[key] = value
        self._changed_keys.add(key)

    def _stage_settings(self) -> None:
        sizes = self.config.resolve_sizes(self.study)
        output = rename_labels(self.study.output, self._class_aliases)
        masked = replace(self.study.settings, output=output)
        settings = serialize_settings(masked, sizes, self.config.options) | {
            "epoch": self._epoch,
            "budget": self.config.budget,
            "minSampleSize": get_min_sample_size(self.study, self.config.methods[0]),
            "undoLabel": self._undo_stack[-1][0] if self._undo_stack else None,
            "redoLabel": self._redo_stack[-1][0] if self._redo_stack else None,
        }
        self._stage_state("settings", settings)
        options = normalize_options(dict(self.config.options))
        sizes = {} if self.config.uses_advised_methods else sizes
        self.study.view_state = replace(self.study.view_state, sample_sizes=sizes, options=options)

    def _stage_view(self) -> None:
        state = mask_view_state(self.study.view_state, self._class_aliases)
        self._stage_state("view", state.serialize_view())

    def _stage_status(self) -> None:
        self._stage_state("status", serialize_job_status(self.job))

    def _stage_results(self) -> None:
        """Stage the study's results and, for a method that has none, its outdated one."""
        results, headers = self.study.latest_results, []
        for key, result in results.items():
            if self._published_results.get(key) is not result:
                self._published_results[key] = result
                masked = mask_datasets(result, self._class_aliases)
                serialized = serialize_result(masked, len(self.study.inputs), self._epoch)
                self._stage_state(f"result_{key}", serialized)
        if self._get_preview() is not None:
            serialized = self.published_state["result_emulator"]
            headers.append({key: serialized[key] for key in ("method", "resultId", "epoch")})
        for key, request in self.config.build_requests(self.study).items():
            if key not in self._published_results:
                continue
            result, serialized = self._published_results[key], self.published_state[f"result_{key}"]
            is_refitted = key not in results and serialized["epoch"] == self._epoch
            is_valid = not is_refitted and has_matching_options(result, request)
            epoch = serialized["epoch"] if is_valid else -1
            headers.append({"method": key, "resultId": serialized["resultId"], "epoch": epoch})
        if headers != self.published_state["results"]:
            self.revision += 1
            self._stage_state("results", headers)
