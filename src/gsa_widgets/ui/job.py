"""Computes a configuration's results, with small sample sizes first as previews."""

import contextlib
import threading
from collections import Counter
from dataclasses import dataclass, field, replace
from statistics import mean
from time import perf_counter
from typing import Literal, Protocol

import xarray as xr

from ..errors import GSAError, InputError, MissingRunsError, ModelError
from ..evaluation.scheduler import ProgressCallback
from ..methods import METHODS
from ..methods.request import Request
from ..models.budget import BudgetError, RunBudget
from ..results.summary import is_ranking_converged
from ..study import Study
from .budget import fit_to_budget
from .config import ExplorerConfig, get_completed_size, get_min_sample_size
from .cost import AnalysisTimings, CostEstimate, count_new_runs, estimate_cost, requires_model_runs

JobPhase = Literal["running", "done", "stopped", "confirm", "limit", "failed", "missing"]

#: An edit whose estimated time is longer needs confirmation.
CONFIRM_THRESHOLD_SECONDS = 30
#: Time limits for the primary method's first preview, its later ones, and other methods' previews.
_FIRST_RESULT_SECONDS, _REFINEMENT_SECONDS, _SECONDARY_METHOD_SECONDS = 0.06, 0.5, 1.5
#: The limit on a preview's model runs until the model and the method have been timed.
_MAX_UNTIMED_RUNS = 1500
#: The smallest preview, and that of a model which would take too long over it.
_MIN_PREVIEW_SIZE, _MIN_SLOW_PREVIEW_SIZE = 16, 4
#: The primary method runs alone for this long, and then gets this multiple of the others' time.
_PRIMARY_EXCLUSIVE_SECONDS, _PRIMARY_TIME_WEIGHT = 3.0, 3
_PROGRESS_INTERVAL_SECONDS = 0.25
#: A model's time for one run is trusted after this long, when its batches have grown.
_MIN_TIMING_SECONDS = 2.0
#: The most runs of the emulator that previews a slow model.
_MAX_EMULATOR_RUNS = 128


class JobCancelled(BaseException):
    """Ends a job. It is not an `Exception`, so that no handler treats it as a failed run."""


class _SampleTooLarge(BaseException):
    """Ends an analysis whose size was chosen before the model proved slow. Its runs are kept."""


class _ModelTooSlow(BaseException):
    """Ends the default analysis of a model that proved slow, to ask the user first."""


class JobListener(Protocol):
    """Callbacks of a job, called on the job's thread."""

    def apply_uploads(self) -> None: ...
    def on_update(self, job: "Job", result: xr.Dataset | None = None) -> None: ...
    def on_finish(self, job: "Job", phase: JobPhase) -> None: ...


@dataclass(eq=False)
class Job:
    """One attempt to compute ``config``, on its own fork of the study."""

    study: Study
    config: ExplorerConfig
    listener: JobListener
    timings: AnalysisTimings
    run_budget: RunBudget
    is_confirmed: bool = True
    #: Whether to stop at a preview if the default analysis proves slow.
    may_preview: bool = False
    #: Within this many model runs, ``n`` doubles until the ranking for ``output_index`` converges.
    convergence_budget: int | None = None
    output_index: int = 0

    #: Changing it from "running" cancels the job.
    phase: JobPhase = "running"
    current_method: str | None = None
    #: The total cost, including ``completed_runs``.
    cost: CostEstimate | None = None
    completed_runs: int = 0
    progress_fraction: float = 0.0
    elapsed_seconds: float = 0.0
    note: str | None = None
    #: Whether it stops, or has stopped, at a preview.
    is_preview: bool = False
    failures: dict[str, BaseException] = field(default_factory=dict)
    finished_event: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        self._start_time = self._last_progress_time = perf_counter()
        #: Messages on advised secondary methods whose output was constant, as for a rare event.
        self._exclusion_reasons: dict[str, str] = {}
        self._sample_size_fraction = 0.0
        self._is_cost_estimated = False

    def run(self) -> None:
        try:
            self.listener.apply_uploads()
            self._raise_if_cancelled()
            self._initial_evaluation_count = self.study.evaluations
            with self.study.share_probes(), self.run_budget.enforce_limit():
                phase = self._run_analyses()
            self._update_progress()
        except JobCancelled:
            return
        except KeyboardInterrupt:
            self.listener.on_finish(self, "stopped")
            raise
        except BaseException as error:
            self.failures[self.current_method or self.config.methods[0]] = error
            phase = "failed"
        self.listener.on_finish(self, phase)

    def _run_analyses(self) -> JobPhase:
        surrogate_note = self._fit_surrogate()
        try:
            self._check_budget()
            if not self.is_confirmed and self._needs_confirmation():
                return self._preview_with_emulator() if self._can_preview() else "confirm"
            self._update_results_within_budget()
            while (budget := self.convergence_budget) and not self.failures:
                if not self._double_sample_size(budget):
                    break
                self._update_results()
        except _ModelTooSlow:
            return self._preview_with_emulator()
        except BudgetError as error:
            self.cost = estimate_cost(self.study, self.config, self.timings)
            self.failures[self.config.methods[0]] = error
            return "limit"
        notes = [surrogate_note, self.note, *self._exclusion_reasons.values()]
        self.note = " ".join(filter(None, notes)) or None
        if not self.failures:
            return "done"
        lacks_runs = all(isinstance(error, MissingRunsError) for error in self.failures.values())
        return "missing" if lacks_runs else "failed"

    def _fit_surrogate(self) -> str:
        """If the surrogate is unusable, drop the advised methods that need it, and return why."""
        given_data_methods = [key for key in self.config.methods if METHODS[key].is_given_data]
        if len(given_data_methods) == len(self.config.methods):
            return ""
        context = self.study.create_context(lambda *_: self._raise_if_cancelled())
        reason = context.get_surrogate_exclusion_reason()
        if not (reason and given_data_methods and self.config.uses_advised_methods):
            return ""
        # The given-data methods take rows as independent, so they would rank the same noise.
        if context.surrogate and context.surrogate.get_spurious_fit_reason(context.output):
            raise ModelError(reason)
        config = self.config.with_changes(self.study, methods=given_data_methods)
        self.config = replace(config, uses_advised_methods=True)
        self.listener.on_update(self)
        return reason

    def _check_budget(self) -> None:
        """Start nothing that the budget cannot finish."""
        self.run_budget.check_affordable(self._count_budgeted_runs())

    def _count_budgeted_runs(self) -> int:
        if self.config.budget is None or self.study.model is None:
            return 0
        return estimate_cost(self.study, self.config, self.timings).run_count

    def _update_results_within_budget(self) -> None:
        try:
            self._update_results()
        except BudgetError:  # The model has proved noisy, and its repeated runs cost more.
            self.config = fit_to_budget(self.study, self.config, self.run_budget.used)
            self.listener.on_update(self)
            self._check_budget()
            self._update_results()

    def _can_preview(self) -> bool:
        config = self.config
        is_default = config.uses_advised_methods and config.uses_advised_sizes
        return (
            self.may_preview and is_default and not config.budget and self.study.model is not None
        )

    def _raise_if_too_slow(self) -> None:
        """Stop a long default analysis as soon as the emulator, or a result, can preview it."""
        model_seconds = self._estimate_model_seconds(self.completed_runs)
        if self.cost is None or self.is_preview or not self._can_preview():
            return
        remaining_seconds = self._estimate_model_seconds(self.cost.run_count) - model_seconds
        is_slow = remaining_seconds > CONFIRM_THRESHOLD_SECONDS
        is_timed = model_seconds > _MIN_TIMING_SECONDS
        if is_slow and is_timed and (self.study.latest_results or self._get_emulator_size()):
            raise _ModelTooSlow

    def _get_emulator_size(self) -> int:
        """Return the most runs of a preview, or 0 if the emulator does not suit the study."""
        return self.study.advise(_MAX_EMULATOR_RUNS).chosen.get("emulator", 0)

    def _preview_with_emulator(self) -> JobPhase:
        """Double the emulator's runs from its minimum, until they would need confirmation."""
        self.is_preview, self.current_method, self.cost = True, "emulator", None
        max_n = self._get_emulator_size()
        n = max_n and get_min_sample_size(self.study, "emulator")
        is_first = self.is_confirmed  # After an edit, even the smallest one needs confirmation.
        while max_n and self.may_preview:
            self._update_progress()
            run_count = self.completed_runs + self.study.cost("emulator", n)
            if not is_first and self._estimate_model_seconds(run_count) > CONFIRM_THRESHOLD_SECONDS:
                break
            self._run_method("emulator", n, False, self._report_progress)
            if n >= max_n:
                break
            n, is_first = min(2 * n, max_n), False
        self.cost = estimate_cost(self.study, self.config, self.timings)
        return "confirm"

    def _needs_confirmation(self) -> bool:
        for count_exactly in (False, True):
            self.cost = estimate_cost(self.study, self.config, self.timings, count_exactly)
            if (self.cost.seconds or 0) <= CONFIRM_THRESHOLD_SECONDS:
                return False
        return True

    def _update_results(self) -> None:
        self.study.check_model()
        self._exclusion_reasons.clear()
        self._is_cost_estimated = False
        requests = self.config.build_requests(self.study)
        attempted_n, final_attempts = Counter[str](), Counter[str]()
        seconds_used = dict.fromkeys(requests, 0.0)
        while True:
            completed_n = {k: get_completed_size(self.study, r) for k, r in requests.items()}
            fractions = (min(1, completed_n[key] / requests[key].n) for key in requests)
            self._sample_size_fraction = mean(fractions)
            # A refit of the model drops finished results. Retry those at most twice.
            pending = [
                key
                for key, request in requests.items()
                if completed_n[key] != request.n
                and key not in {*self.failures, *self._exclusion_reasons}
                and final_attempts[key] < (1 if key in self.study.latest_results else 3)
            ]
            if not pending:
                return
            self._raise_if_cancelled()
            self.current_method = key = self._select_next_method(pending, seconds_used)
            start_time, previous_n = perf_counter(), max(attempted_n[key], completed_n[key])
            try:
                attempted_n[key] = n = self._run_next_size(key, requests[key], previous_n)
            except _SampleTooLarge:
                continue
            final_attempts[key] += n == requests[key].n
            seconds_used[key] += perf_counter() - start_time
            self._estimate_cost_once()

    def _select_next_method(self, pending: list[str], seconds_used: dict[str, float]) -> str:
        primary, *others = self.config.methods
        quota = _PRIMARY_TIME_WEIGHT * sum(seconds_used[key] for key in others)
        if primary in pending and seconds_used[primary] < _PRIMARY_EXCLUSIVE_SECONDS + quota:
            return primary
        others = [key for key in pending if key != primary]
        return min(others, key=seconds_used.__getitem__, default=primary)

    def _run_next_size(self, method: str, request: Request, previous_n: int) -> int:
        n = self._select_next_size(method, request, previous_n)
        is_timed = self.study.seconds_per_run is not None

        def report_progress(completed_count: int, total_count: int) -> None:
            self._report_progress(completed_count, total_count)
            remaining_seconds = self._estimate_model_seconds(total_count - completed_count)
            is_slow = not is_timed and remaining_seconds > _SECONDARY_METHOD_SECONDS
            if is_slow and self._select_next_size(method, request, previous_n) < n:
                raise _SampleTooLarge

        self._run_method(method, n, n == request.n, report_progress)
        return n

    def _select_next_size(self, method: str, request: Request, previous_n: int) -> int:
        """Halve the target ``n`` until it meets the time limit, but stay well above the last."""
        n, time_limit = request.n, _SECONDARY_METHOD_SECONDS
        if request.context.evaluator.model is None or not request.method.is_nested:
            return n
        if self._count_budgeted_runs() > self.run_budget.remaining:  # A preview may cost probes.
            return n
        if method == self.config.methods[0]:
            time_limit = _REFINEMENT_SECONDS if previous_n else _FIRST_RESULT_SECONDS
        # Runs are reused at the next size but analysis is repeated, so slow analysis grows faster.
        run_count = request.run_count if requires_model_runs(request) else 0
        analysis_seconds = self.timings.get(method, [0])[-1] * n
        growth = 4 if analysis_seconds > self._estimate_model_seconds(run_count) else 1.5
        min_seconds = self._estimate_model_seconds(run_count) * _MIN_PREVIEW_SIZE / n
        is_slow = min_seconds > _SECONDARY_METHOD_SECONDS
        min_n = min(_MIN_SLOW_PREVIEW_SIZE if is_slow else _MIN_PREVIEW_SIZE, n // 4)
        min_n = max(min_n, get_min_sample_size(self.study, method), int(previous_n * growth) + 1)
        while n // 2 >= min_n and not self._is_within_time_limit(method, n, time_limit):
            n //= 2
        return n

    def _is_within_time_limit(self, method: str, n: int, time_limit: float) -> bool:
        request = self.study.resolve_request(method, n, **self.config.get_method_options(method))
        per_run = self.study.seconds_per_run
        max_model_seconds = self._estimate_model_seconds(request.run_count)
        if per_run is None or method not in self.timings:
            is_small = request.run_count <= _MAX_UNTIMED_RUNS and n <= 128
            return is_small and max_model_seconds <= time_limit
        time_limit -= self.timings[method][-1] * n
        if time_limit < 0 or max_model_seconds <= time_limit:
            return time_limit >= 0
        return count_new_runs(self.study, request)[0] * per_run <= time_limit

    def _estimate_model_seconds(self, run_count: int) -> float:
        return run_count * (self.study.seconds_per_run or 0)

    def _run_method(self, method: str, n: int, is_final: bool, progress: ProgressCallback) -> None:
        start_time, initial_count = perf_counter(), self.study.evaluations
        options = self.config.get_method_options(method)
        try:
            result = self.study.run(method, n, progress=progress, **options)
        except BudgetError:
            raise
        except Exception as error:
            # A failing model or a constant output would fail every other method too.
            is_primary = is_final and method == self.config.methods[0]
            if isinstance(error, ModelError) and (is_primary or error.row or error.__cause__):
                raise
            if isinstance(error, InputError) and not self._is_output_valid():
                raise
            # A preview's error is ignored: a rare event can look constant in a small sample.
            if is_final and isinstance(error, ModelError) and self.config.uses_advised_methods:
                self._exclusion_reasons[method] = f"{METHODS[method].title} is left out. {error}"
            elif is_final:
                self.failures[method] = error
            return
        if self.study.settings != self.config.settings:  # The run has grouped tied columns.
            self.config = replace(self.config, settings=self.study.settings)
        model_seconds = self._estimate_model_seconds(self.study.evaluations - initial_count)
        analysis_seconds = max(0, perf_counter() - start_time - model_seconds)
        self.timings[method] = [*self.timings.get(method, [])[-1:], analysis_seconds / n]
        self._update_progress()
        self.listener.on_update(self, result)

    def _is_output_valid(self) -> bool:
        """Return whether ``output`` applies to the model's outputs. If not, every method fails."""
        context = self.study.create_context().restrict_to_stored_runs(allow_missing=True)
        try:
            context.evaluate(context.get_shared_sample(2))
        except GSAError as error:
            return not isinstance(error, InputError)
        return True

    def _estimate_cost_once(self) -> None:
        """Called after the first preview, so as not to delay it, or during it if it is slow."""
        if not self._is_cost_estimated:
            self._is_cost_estimated = True
            self._raise_if_cancelled()
            with contextlib.suppress(Exception):  # The method reports the error when it runs.
                self._update_total_cost(estimate_cost(self.study, self.config, self.timings))

    def _update_total_cost(self, remaining: CostEstimate) -> None:
        self._update_progress()
        seconds = None if remaining.seconds is None else self.elapsed_seconds + remaining.seconds
        run_count = self.completed_runs + remaining.run_count
        self.cost = CostEstimate(run_count, seconds, remaining.is_exact)

    def _double_sample_size(self, budget: int) -> bool:
        """Double ``n`` and return True, or set ``note`` to the reason for stopping."""
        n, result = self.config.n, self.study.latest_results[self.config.methods[0]]
        if is_ranking_converged(result, self.output_index):
            self.note = f"The ranking is settled at a sample size of {n:,}."
            return False
        doubled = self.config.with_changes(self.study, n=2 * n)
        cost = estimate_cost(self.study, doubled, self.timings)
        if doubled.n == n:
            self.note = "The ranking is not settled, and every row of the data is in use."
        elif (
            self.completed_runs + cost.run_count > budget
            or cost.run_count > self.run_budget.remaining
        ):
            self.note = (
                f"The ranking is not settled at a sample size of {n:,}. Doubling it needs "
                f"{cost.run_count:,} more model runs, which is past the budget."
            )
        else:
            self.config, self.progress_fraction = doubled, 0
            self._update_total_cost(cost)
            self.listener.on_update(self)
        return self.note is None

    def _report_progress(self, completed_count: int, total_count: int) -> None:
        self._raise_if_cancelled()
        if perf_counter() - self._last_progress_time >= _PROGRESS_INTERVAL_SECONDS:
            self._update_progress()
            self.listener.on_update(self)
            if self.elapsed_seconds > _SECONDARY_METHOD_SECONDS:
                self._estimate_cost_once()
            self._raise_if_too_slow()

    def _update_progress(self) -> None:
        self._last_progress_time = perf_counter()
        self.completed_runs = self.study.evaluations - self._initial_evaluation_count
        self.elapsed_seconds = self._last_progress_time - self._start_time
        # Run counts measure the progress of a slow model, and sample sizes that of a slow analysis.
        model_seconds = self._estimate_model_seconds(self.completed_runs)
        weight = min(1, model_seconds / (self.elapsed_seconds or 1))
        total_runs = self.cost.run_count if self.cost else 0
        run_fraction = min(1, self.completed_runs / total_runs) if total_runs else 0
        fraction = weight * run_fraction + (1 - weight) * self._sample_size_fraction
        self.progress_fraction = max(self.progress_fraction, fraction)

    def _raise_if_cancelled(self) -> None:
        if self.phase != "running":
            raise JobCancelled
