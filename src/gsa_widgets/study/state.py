"""A study's state: its settings, evaluator and results."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Self

import xarray as xr

from ..designs.rejection import select_feasible_sampler
from ..evaluation.observed import ObservedOutputs
from ..evaluation.scheduler import ProgressCallback
from ..inputs.sampler import Sampler
from ..inputs.space import InputSpace
from ..io.atomic import PathLike, validate_path
from ..methods import METHODS, get_method
from ..methods.context import AnalysisContext
from ..methods.request import Request, resolve_request
from ..report.view_source import ViewSource
from ..settings import EditableSettings
from ..surrogates.surrogate import Surrogate

if TYPE_CHECKING:
    pass

#: The default of an argument for which None is a value.
UNSET: Any = object()


class StudyState(EditableSettings):
    """What `Study` holds, and the forms in which methods and views take it."""

    _observed: ObservedOutputs | None
    _is_vectorized: bool
    _results_version: object
    _samplers: dict[tuple[InputSpace, str], Sampler]
    _view_cache: dict[str, Any]
    explorer_session: Any

    @property
    def results(self) -> xr.DataTree:
        """The latest result of each method under the present settings."""
        return xr.DataTree.from_dict(self._get_current_results())

    @property
    def latest_results(self) -> dict[str, xr.Dataset]:
        """The ``results`` of registered methods, as a dict. A file may also hold others."""
        return {key: item for key, item in self._get_current_results().items() if key in METHODS}

    @property
    def evaluations(self) -> int:
        """The number of stored model runs. Probe rows, which repeat some of them, do not count."""
        return 0 if self._is_data_only else self._evaluator.evaluation_count

    @property
    def model(self) -> Any:
        """The model, as it was given."""
        model = self._evaluator.model
        return None if model is None or self._is_data_only else model.source

    @property
    def outputs(self) -> Sequence[Hashable]:
        """The labels of the raw outputs. A model's are known once it has run."""
        schema = self._evaluator.schema
        if schema is None and self._observed is not None and self._is_data_only:
            schema = self._observed.schema
        return [] if schema is None else list(schema.labels)

    @property
    def device(self) -> str:
        """Where the model runs: "cpu", a torch device, or "4 workers"."""
        runner = self._evaluator.scheduler.runner or self._evaluator.model
        return "cpu" if runner is None else runner.device

    @property
    def executor(self) -> Any:
        """What the model runs on. Assign a new one, for example after a pool has lost a worker."""
        return self._evaluator.scheduler.executor

    @executor.setter
    def executor(self, executor: Any) -> None:
        self._evaluator.scheduler.set_executor(executor)

    @property
    def seconds_per_run(self) -> float | None:
        """The model's recent time for one row, once it has run."""
        controller = self._evaluator.scheduler.controller
        return None if controller is None else controller.seconds_per_row

    def retry_failed(self) -> int:
        """Remove the runs that failed, so that they are tried again.

        Returns
        -------
        int
            The number of runs removed.

        Examples
        --------
        >>> Study(X={"a": (0, 1)}).retry_failed()
        0
        """
        return self._evaluator.remove_failed_runs()

    def fork(self) -> Self:
        """Create a study that shares this one's model and evaluations, also across threads.

        Returns
        -------
        Study
            A study with its own settings and results.

        Examples
        --------
        >>> study = Study(X={"a": (0, 1)})
        >>> study.fork().seed = 1
        >>> study.seed
        0
        """
        fork = copy.copy(self)
        fork._results, fork.explorer_session = dict(self._results), None
        return fork

    def check_model(self) -> None:
        """Drop the results if the model has been refitted or edited. Every run does this first."""
        with self._evaluator.open_session():
            pass

    def share_probes(self) -> AbstractContextManager[None]:
        """Let the runs that this thread makes meanwhile share one set of probes."""
        return self._evaluator.share_probes()

    def add_result(self, result: xr.Dataset) -> None:
        """Add a result, such as one from a fork with the same settings, to ``results``."""
        self._get_current_results()[result.attrs["method"]] = result

    def create_context(self, progress: ProgressCallback | None = None) -> AnalysisContext:
        """Return the current settings, frozen, in the form that methods take."""
        settings = self._settings
        key = settings.space, settings.sampling
        if key not in self._samplers:
            self._samplers[key] = select_feasible_sampler(*key)
        return AnalysisContext(
            settings.space,
            settings.grouping,
            self._samplers[key],
            self._evaluator,
            seed=settings.seed,
            output=settings.output,
            drop_failed=settings.failed == "drop",
            observed=self._observed if self._is_data_only else None,
            has_unused_target=self._observed is not None and not self._is_data_only,
            progress=progress,
        )

    def create_view_source(self, progress: ProgressCallback | None = None) -> ViewSource:
        """Return the current state in the form that views and reports take."""
        return ViewSource(
            settings=self._settings,
            view_state=self.view_state,
            context=self.create_context(progress),
            results=self.latest_results,
            model=self.model,
            model_version=self._results_version,
            is_vectorized=self._is_vectorized,
            output_labels=self.outputs,
            evaluation_count=self.evaluations,
            seconds_per_run=self.seconds_per_run,
            device=self.device,
            cache=self._view_cache,
        )

    def resolve_request(self, method: str, n: int | None = None, **options: Any) -> Request:
        """Return the validated request that `run` would analyse."""
        return resolve_request(get_method(method), self.create_context(), n, options)

    def __repr__(self) -> str:
        results = ", ".join(self._get_current_results()) or "none"
        return (
            f"<Study of {len(self.inputs):,} inputs: {self.evaluations:,} runs; results: {results}>"
        )

    @property
    def _is_data_only(self) -> bool:
        return isinstance(self._evaluator.model, Surrogate)

    def _attach_cache(self, path: PathLike | None) -> None:
        if path is not None and not self._is_data_only:
            from ..io.cache import Cache

            cache = Cache(validate_path(path).resolve())
            self._evaluator.attach_cache(cache, cache.read_records(self.inputs), str(path))

    def _get_current_results(self) -> dict[str, xr.Dataset]:
        """Return the results, after dropping those of an earlier version of the model."""
        if self._results_version is not self._evaluator.version:
            self._results_version, self._results = self._evaluator.version, {}
        return self._results
