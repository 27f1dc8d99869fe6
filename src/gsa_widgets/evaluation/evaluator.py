"""Outputs for a design: from the store where the reuse rule allows, otherwise from the model."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from .._types import IndexArray, KeyArray
from ..designs.design import Design, MatrixDesign, RepeatDesign
from ..designs.run_list import RunList
from ..errors import ModelError
from ..inputs.space import InputSpace
from ..models.base import ModelAdapter
from ..models.budget import BudgetError, get_active_budget
from .added_runs import verify_added_runs
from .failures import get_finite_row_mask
from .identity import ModelState, ReusePolicy
from .noise_probes import FIRST_ROW_COUNT, measure_noise
from .probes import MAX_RERUNS, ProbeRows, count_probes, find_smallest_keys
from .progress_bar import ProgressBar
from .records import Journal, RunBatch, RunRecord
from .reuse import VersionTracker
from .scheduler import ProgressCallback, Scheduler
from .source import OutputSource
from .version import ModelVersion

_T = TypeVar("_T")
#: An analysis that needs no new run is verified too, if that takes less time than this.
_OPTIONAL_PROBE_SECONDS = 1.0


class _VersionChanged(Exception):
    """Probe rows rejected the outputs that the analysis has used so far."""


@dataclass
class _ProbeScope:
    """What has been probed during one call by the user, which may hold several sessions."""

    verified_version: ModelVersion | None = None
    new_run_count: int = 0
    repeat_count: int = 0
    min_repeat_count: int = 0


@dataclass
class _Session:
    """One exclusive use of the model. ``first_rows`` are the first that it evaluated."""

    state: ModelState | None
    progress_bar: ProgressBar
    can_restart: bool = False
    first_rows: ProbeRows | None = None
    initial_run_count: int = 0


class Evaluator(OutputSource):
    """Serializes the use of one model, and decides when its probe rows are evaluated."""

    def __init__(
        self, model: ModelAdapter | None, executor: Any = None, policy: ReusePolicy | None = None
    ) -> None:
        self.scheduler = Scheduler(model, executor)
        self.policy, self.can_evaluate = policy or ReusePolicy(), model is not None
        self._tracker = VersionTracker(self.scheduler, self.policy)
        self._lock, self._thread_state = threading.RLock(), threading.local()
        self._session: _Session | None = None

    @property
    def model(self) -> ModelAdapter | None:
        return self.scheduler.model

    @property
    def version(self) -> ModelVersion:
        return self._tracker.current

    @property
    def is_stochastic(self) -> bool:
        return self._tracker.is_stochastic

    @property
    def evaluation_count(self) -> int:
        """The stored runs of every version of the model. Probes are not stored."""
        return sum(version.count_runs() for version in self._tracker.versions)

    @contextmanager
    def share_probes(self) -> Iterator[None]:
        """Let all the sessions that this thread opens meanwhile share one set of probes."""
        outer = self._get_scope()
        self._thread_state.scope = outer or _ProbeScope()
        try:
            yield
        finally:
            self._thread_state.scope = outer

    @contextmanager
    def open_session(self, max_probe_count: int | None = None) -> Iterator[None]:
        """Lock the model, select the version that it matches, and record its state afterwards."""
        with self._lock, self.share_probes():
            if self._session is not None:
                yield
                return
            with self._start_session() as state:
                self._tracker.max_probe_count = max_probe_count
                if state is not None and self._tracker.select_version(state):
                    self._scope.verified_version = self.version
                self._tracker.max_probe_count = None
                yield

    def run_analysis(self, analyze: Callable[[], _T], budget: int | None = None) -> _T:
        """Call ``analyze`` in a session, and again if probe rows show that the model changed."""
        with self.open_session(None if budget is None else max(budget // MAX_RERUNS, 1)):
            session = self._session
            assert session is not None
            if session.can_restart:
                return analyze()
            is_unlimited = budget is None and get_active_budget().limit is None
            if is_unlimited and self._is_verification_quick():
                self._verify_version()
            session.can_restart = True
            try:
                return analyze()
            except _VersionChanged:
                return analyze()
            finally:
                session.can_restart = False

    def subtract_probes(self, budget: int | None) -> int | None:
        """Return what the probes of the open session leave of ``budget``."""
        return budget and max(budget - self.scheduler.probe_run_count, 1)

    def refresh_version(self) -> None:
        """Notice an edit to the model, unless it is in use or this thread has just checked it."""
        if self._get_scope() is None and self._lock.acquire(blocking=False):
            try:
                with self.open_session():
                    pass
            finally:
                self._lock.release()

    def count_probes(self, new_run_count: int) -> int:
        scope, version = self._get_scope() or _ProbeScope(), self.version
        probe_count = self._count_noise_probes(scope, new_run_count)
        if new_run_count and scope.verified_version is not version and version.probes is not None:
            count = min(self._tracker.count_probes(len(version.store)), len(version.probes))
            probe_count += count * (1 + self.is_stochastic)
        return probe_count

    def probe_noise(
        self, space: InputSpace, design: Design, drop_failed: bool, budget: int
    ) -> None:
        """Measure the noise on a few rows of ``design``, before ``budget`` runs are allocated."""
        with self.open_session():
            # The last quarter is for outliers, which only the whole design shows.
            probe_count = self._count_noise_probes(self._scope, budget) * 3 // 4
            if probe_count:
                indices = np.sort(find_smallest_keys(self.compute_keys(space, design), probe_count))
                scope, sample = self._scope, MatrixDesign(design.build_rows(indices))
                scope.min_repeat_count = probe_count
                self.evaluate(space, sample, drop_failed)

    def remove_failed_runs(self) -> int:
        """Remove the failed runs of the current version, and return their number."""
        with self.open_session():
            is_failed = ~get_finite_row_mask(self.version.store.values)
            self.version.remove_runs(is_failed)
        return int(is_failed.sum())

    @property
    def has_ingested_names(self) -> bool:
        """Whether `schema` is from a file's header, or is yet to be set."""
        return self.version.store.is_ingested or self.schema is None

    def has_finite_output(self) -> bool:
        return bool(np.isfinite(self.version.store.values).any())

    def verify_stored_runs(self) -> None:
        """Probe the current version, as before any other runs are added to it."""
        if self.can_evaluate:
            self._verify_version()

    def verify_added_runs(self, batch: RunBatch, probes: ProbeRows) -> None:
        """Raise unless the model reproduces ``probes``, a sample of the unstored ``batch``."""
        verify_added_runs(self._tracker, batch, probes)

    def retain_rows(
        self, space: InputSpace, design: Design, indices: IndexArray, keys: KeyArray
    ) -> None:
        """Retain the rows at ``indices`` of ``design``, whose runs are about to be ingested."""
        self.version.rows.retain_rows(space, design, indices, keys)

    def add_ingested_runs(
        self,
        batch: RunBatch,
        samples: Sequence[ProbeRows],
        has_previous_designs: bool = False,
        verified: ProbeRows | None = None,
    ) -> None:
        """Store runs from a file in place of any with the same keys.

        ``samples`` are among them, and so are ``verified``, which passed `verify_added_runs`.
        """
        version, store = self.version, self.version.store
        if len(batch.keys):
            version.check_journal()
        version.remove_runs(np.isin(store.keys, batch.keys))
        store.add_rows(batch.keys, batch.outputs, batch.schema, batch.is_ingested)
        version.identity.is_rounded |= len(batch.keys) > 0
        version.identity.has_previous_designs |= has_previous_designs
        version.measure_stored_noise()
        probe_count = count_probes(len(batch.keys))
        if verified is not None:
            version.add_probes(verified)
        for probes in samples:
            version.add_probes(probes)
            version.unverified_probes = probes.merge_rows(version.unverified_probes, probe_count)
        version.flush_journal()

    def export_records(self) -> list[RunRecord]:
        """Return the versions that have runs, and the current one last."""
        others = [v for v in self._tracker.versions if len(v.store) and v is not self.version]
        return [version.to_record() for version in (*others, self.version)]

    def restore_records(self, records: list[RunRecord], name: str) -> bool:
        """Take the runs of the saved study ``name``. Return whether its results are the model's."""
        with self._lock, self.share_probes(), self._start_session() as state:
            return self._tracker.restore_records(records, state, name)

    def attach_cache(self, journal: Journal, records: list[RunRecord], name: str) -> None:
        self._tracker.attach_cache(journal, records, name)

    def _complete_runs(
        self,
        space: InputSpace,
        design: Design,
        keys: KeyArray,
        indices: IndexArray,
        drop_failed: bool,
        progress: ProgressCallback | None,
    ) -> None:
        if self.model is None:
            super()._complete_runs(space, design, keys, indices, drop_failed, progress)
            return self.version.rows.retain_rows(space, design, indices, keys[indices])
        session, scope, tracker = self._session, self._scope, self._tracker
        assert session is not None
        self.scheduler.wait_for_pending_tasks(self.version, keys, progress or session.progress_bar)
        missing = indices[~self.is_stored(keys[indices])] if len(self.version.store) else indices
        if total := len(missing):
            get_active_budget().check_affordable(total + self.count_probes(total))
            self.version.check_journal()
        tracker.poll = lambda: progress(0, total) if progress and total else None
        # A run list may mix ingested runs with the model's own, even if it needs no new run.
        is_mixed = isinstance(design, RunList) and self.version.unverified_probes is not None
        if (total or is_mixed) and not self._verify_version():
            if session.can_restart:
                raise _VersionChanged
            missing = indices[~self.is_stored(keys[indices])]
        version, initial_run_count = self.version, len(self.version.store)
        probe_count = self._count_noise_probes(scope, len(missing))
        if len(missing):
            report = progress or session.progress_bar
            # A model that is seeded in each call draws its noise by the row's index in the batch.
            offset = design.block_size if isinstance(design, RepeatDesign) else 0
            for part in filter(len, np.split(missing, [offset])):
                self.scheduler.evaluate_rows(
                    version, space, design, keys, part, drop_failed, report
                )
            if session.first_rows is None and _is_background_thread():
                first = missing[:FIRST_ROW_COUNT]
                session.first_rows = ProbeRows.from_design(space, design, first, keys[first])
                session.initial_run_count = initial_run_count
        if len(missing) < len(indices):  # Format 1 stored runs without their rows.
            version.rows.retain_rows(space, design, indices, keys[indices])
        scope.new_run_count += len(missing)
        scope.repeat_count += probe_count
        tracker.poll = lambda: progress(total, total) if progress and total else None
        sampled = missing if len(missing) else indices
        if probe_count and not measure_noise(tracker, space, design, keys, sampled, probe_count):
            raise self._discard_runs(initial_run_count)
        tracker.has_failed = False
        return None

    def _get_scope(self) -> _ProbeScope | None:
        return getattr(self._thread_state, "scope", None)

    @property
    def _scope(self) -> _ProbeScope:
        return self._thread_state.scope

    @contextmanager
    def _start_session(self) -> Iterator[ModelState | None]:
        tracker = self._tracker
        state = None if self.model is None else tracker.capture_state()
        self.scheduler.start_session(state and state.fingerprint.digest)
        session = self._session = _Session(state, ProgressBar())
        try:
            yield state
        except ModelError as error:
            is_failure = error.row is not None or error.__cause__ is not None
            tracker.has_failed |= is_failure or not len(self.version.store)
            session.first_rows = None
            raise
        except BaseException:
            session.first_rows = None  # Cancellation must be prompt.
            raise
        finally:
            self._session, tracker.poll, tracker.max_probe_count = None, lambda: None, None
            session.progress_bar.close()
            tracker.clear_reruns()
            if self.scheduler.has_called_model and session.state is not None:
                self._record_final_state(session)

    def _record_final_state(self, session: _Session) -> None:
        """Attribute a new fingerprint to the model's own writes, unless probe rows show an edit."""
        tracker, version, first_rows = self._tracker, self.version, session.first_rows
        assert self.model is not None and session.state is not None
        if first_rows is not None or not self.model.is_stateless:
            state = tracker.capture_state()
            # Other cells, which may refit the model, run only while this is a background thread.
            if first_rows is not None and state != session.state:
                if self.model.is_stateless or not self._is_unedited(first_rows, state):
                    raise self._discard_runs(session.initial_run_count)
                state = tracker.capture_state()
            tracker.add_final_state(session.state, state.fingerprint)
        self.scheduler.update_files(version)
        version.flush_journal()

    def _is_unedited(self, first_rows: ProbeRows, state: ModelState) -> bool:
        """Return whether the model, whose state changed while it ran, reproduces its outputs."""
        tracker, version = self._tracker, self.version
        if self.policy.probe_count == 0 or version.probes is None:
            return True
        first_rows = first_rows.select_rows(get_finite_row_mask(self.get_outputs(first_rows.keys)))
        try:
            if len(first_rows) and not tracker.matches_probes(version, first_rows):
                return False
            # If running it does not change its state, something else did.
            is_stateful = len(first_rows) and tracker.capture_state() != state
            return bool(is_stateful) or tracker.matches_probes(version, version.probes)
        except BudgetError:  # The version is still verified before any further run.
            return True
        finally:
            tracker.clear_reruns()

    def _discard_runs(self, start: int) -> ModelError:
        """Remove the runs from index ``start`` on, which may be from either of two models."""
        self.version.remove_runs(np.arange(len(self.version.store)) >= start)
        self._scope.verified_version = None
        if self._session is not None:
            self._session.state = None
        return ModelError("The model changed while it was running. Run the analysis again.")

    def _verify_version(self) -> bool:
        """Probe the current version, once in a scope. Return False if it was replaced."""
        scope, session = self._scope, self._session
        assert session is not None and session.state is not None
        is_valid = scope.verified_version is self.version and not self.version.unverified_probes
        is_valid = is_valid or self._tracker.verify_version(session.state)
        scope.verified_version = self.version
        return is_valid

    def _is_verification_quick(self) -> bool:
        controller, version = self.scheduler.controller, self.version
        if controller is None or controller.seconds_per_row is None or version.unverified_probes:
            return False
        probe_count = self._tracker.count_probes(len(version.store)) * (1 + self.is_stochastic)
        seconds = max(probe_count * controller.seconds_per_row, self.scheduler.probe_seconds)
        return seconds < _OPTIONAL_PROBE_SECONDS

    def _count_noise_probes(self, scope: _ProbeScope, new_run_count: int) -> int:
        """Return the repeats that are due: for this scope's new runs, or for the whole store."""
        if self.is_stochastic or self.policy.stochastic is not None:
            return 0
        count, version = self._tracker.count_probes, self.version
        target = max(count(scope.new_run_count + new_run_count), scope.min_repeat_count)
        for_scope = target - scope.repeat_count
        for_store = count(len(version.store) + new_run_count) - version.identity.repeat_count
        return max(min(for_scope, new_run_count), for_store, 0)


def _is_background_thread() -> bool:
    return threading.current_thread() is not threading.main_thread()
