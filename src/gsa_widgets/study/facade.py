"""`Study`: its construction, and its files."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import xarray as xr

from ..designs.rejection import validate_feasible_region
from ..errors import InputError, validate_integer
from ..evaluation.evaluator import Evaluator
from ..evaluation.identity import ReusePolicy
from ..evaluation.observed import ObservedOutputs
from ..evaluation.timeout import apply_timeout
from ..inputs.constraint import apply_constraint
from ..inputs.dependence.gaussian_copula import apply_correlation
from ..inputs.grouping import Grouping
from ..inputs.read import drop_row_index, read_space, split_outputs
from ..inputs.sampler import Sampler
from ..inputs.space import ConstraintSpec, InputSpace
from ..io.atomic import PathLike
from ..io.overwrite import create_report_file
from ..methods.format_1 import update_stored_result
from ..models.base import ModelAdapter
from ..models.factory import create_adapter
from ..models.output_transform import OutputSelector
from ..models.replicates import ReplicatesAdapter
from ..settings import GroupSpec, Settings, ViewState
from ..surrogates.surrogate import Surrogate
from ..surrogates.validation import ValidationColumn, split_validation_column
from .analyses import Analyses
from .external_runs import ExternalRuns
from .state import UNSET

if TYPE_CHECKING:
    pass


class Study(Analyses, ExternalRuns):
    """A model, its inputs, and every evaluation made so far.

    Parameters
    ----------
    model : callable, estimator, list or None
        A function of a batch of rows, a fitted estimator or Pipeline, a torch module, a
        `CommandModel`, a list of models as replicates, or None for data alone or outside runs.
    X : table or dict
        Data (a pandas or polars DataFrame, an array, a sparse matrix) or a declaration: a SALib
        problem or its file, or ``{name: (low, high) or a scipy distribution or Levels([...])}``.
    y : array-like or str, optional
        Observed outputs, for data without a model, or the name of their column in ``X``.
    groups : dict or rule, optional
        ``{name: [inputs]}``, or a rule such as ``groups.blocks(200)``.
    output : label, list or callable, optional
        The quantity of interest: a class, an output's name, a list of those, ``"logit"``, or a
        function of the raw outputs. Changing it costs no model run.
    sampling : {"auto", "independent", "data"}
        ``"data"`` keeps the dependence in ``X``, and ``"auto"`` does so if it finds any.
    seed : int
        Determines every random draw.
    vectorized : bool
        False if the model takes one row at a time.
    failed : {"raise", "drop"}
        Whether a run that raises or gives NaN stops the analysis, or drops its block.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the model.
    cache : path, optional
        A file that keeps evaluations across restarts.
    same_model : bool
        True states that edits to the model since the cache was written change no output. The
        probe rows are still checked.
    correlation : array-like or dict, optional
        For declared inputs: a matrix, a DataFrame labelled by input, or ``{(a, b): r}``.
    constraint : str or callable, optional
        A condition such as ``"a + b < 1"``, or a function of a batch that returns a mask. Only
        rows that satisfy it are drawn, evaluated or exported.
    stochastic : bool, optional
        Whether the model gives different outputs for the same row. By default, it is measured.
    probe_count : int, optional
        The rows to evaluate again, to detect noise or a changed model. The default is one for
        every 25 runs, from 4 to 64. With 0, no row of a model is evaluated twice.
    depends_on : path, callable or a list of those
        Files and directories that the model reads out of Python's sight, and functions that
        return any other state that it depends on. Runs are reused only while these are unchanged.
    timeout : float, optional
        The seconds after which one run is killed, with its child processes, and has failed. A
        model other than a `CommandModel` then runs in a child process, one row at a time.
    cv : str or scikit-learn splitter, optional
        For data without a model, the rows that validate the surrogate. A name takes that column out
        of the inputs, and holds out its groups, or blocks of its dates or distinct numbers. By
        default, repeated subjects and time series are detected in the data.
    input_names : list of str, optional
        The names of the columns of an array or a sparse matrix. The default is ``x0``, ``x1``, ...

    Examples
    --------
    >>> study = Study(lambda x: x[:, 0] + 2 * x[:, 1], {"a": (0, 1), "b": (0, 1)})
    >>> study.run("sobol", n=1024).ST.round(2).values
    array([0.2, 0.8])
    """

    def __init__(
        self,
        model: Any = None,
        X: Any = None,
        y: Any = None,
        *,
        groups: GroupSpec = None,
        output: OutputSelector = None,
        sampling: Literal["auto", "independent", "data"] = "auto",
        seed: int = 0,
        vectorized: bool = True,
        failed: Literal["raise", "drop"] = "raise",
        executor: Any = None,
        cache: PathLike | None = None,
        same_model: bool = False,
        correlation: Any = None,
        constraint: ConstraintSpec = None,
        stochastic: bool | None = None,
        probe_count: int | None = None,
        depends_on: Any = (),
        timeout: float | None = None,
        cv: Any = None,
        input_names: Iterable[str] | None = None,
    ) -> None:
        adapter = apply_timeout(_create_model_adapter(model, vectorized), timeout)
        self._timeout = None if timeout is None else float(timeout)
        policy = ReusePolicy(stochastic, probe_count, depends_on, same_model)
        X, y = split_outputs(X, y)
        is_data_only = adapter is None and y is not None
        if cv is not None and not is_data_only:
            raise InputError("cv validates a surrogate, so it needs X and y, and no model.")
        if constraint is not None and is_data_only:
            raise InputError("constraint restricts a model's runs. With data alone, filter X.")
        X, cv = split_validation_column(X, cv)
        space = apply_correlation(read_space(X, input_names), correlation)
        space = apply_constraint(space, constraint)
        if y is not None and not isinstance(y, ObservedOutputs):
            y = ObservedOutputs.from_target(space, drop_row_index(y, X))
        self._observed, self._is_vectorized = y, vectorized
        self._evaluator = (
            Evaluator(Surrogate(y, cv)) if is_data_only else Evaluator(adapter, executor, policy)
        )
        grouping = Grouping.from_groups(space, space.groups if groups is None else groups)
        self._settings = Settings(space, grouping)
        self._results: dict[str, xr.Dataset] = {}
        self._results_version = self._evaluator.version
        self._samplers: dict[tuple[InputSpace, str], Sampler] = {}
        self._view_cache: dict[str, Any] = {}
        #: The session of the open explorer that controls this study's settings, if any.
        self.explorer_session: Any = None
        self.output, self.sampling, self.seed, self.failed = output, sampling, seed, failed
        if constraint is not None:
            validate_feasible_region(space, sampling)
        self._attach_cache(cache)

    def save(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Write the inputs, settings, evaluations and results, but not the model.

        Parameters
        ----------
        path : path
            The netCDF file.
        overwrite : bool
            Replace any file. By default, only a saved study is replaced, and one that has runs
            which this study lacks is kept under another name, with a warning.

        Returns
        -------
        pathlib.Path
            The file.

        Examples
        --------
        >>> Study(X={"a": (0, 1)}).save("study.nc").name
        'study.nc'
        """
        from ..io.netcdf import StudySnapshot, save_study

        records = [] if self._is_data_only else self._evaluator.export_records()
        results, policy = dict(self._get_current_results()), self._evaluator.policy
        cv = model.cv if isinstance(model := self._evaluator.model, Surrogate) else None
        snapshot = StudySnapshot(
            vars(self._settings),
            self._is_vectorized,
            policy,
            self._observed,
            records,
            results,
            vars(cv) if isinstance(cv, ValidationColumn) else None,
            None if cv is None or isinstance(cv, ValidationColumn) else type(cv).__name__,
            view_state=vars(self.view_state),
            timeout=self._timeout,
        )
        return save_study(snapshot, path, overwrite)

    @classmethod
    def load(
        cls,
        path: PathLike,
        model: Any = None,
        *,
        X: Any = None,
        output: OutputSelector = None,
        cv: Any = None,
        constraint: ConstraintSpec = None,
        vectorized: bool | None = None,
        executor: Any = None,
        cache: PathLike | None = None,
        same_model: bool = False,
        timeout: float | None = UNSET,
        **reuse_options: Any,
    ) -> Study:
        """Open a saved study: alone to explore it, or with its model to extend it.

        Parameters
        ----------
        path : path
            The file that `save` wrote.
        model : optional
            As for `Study`. A different model is refused.
        X, output, cv, constraint : optional
            Restore what a file cannot hold: a custom distribution, a function or a splitter.
        vectorized, executor, cache, same_model, timeout : optional
            As for `Study`.
        **reuse_options
            ``stochastic``, ``probe_count`` or ``depends_on``, in place of the saved values.

        Returns
        -------
        Study
            The study, with its runs and results.

        Examples
        --------
        >>> Study.load(Study(X={"a": (0, 1)}, seed=3).save("study.nc")).seed
        3
        """
        from ..io.netcdf import load_study

        space = None if X is None else read_space(X)
        saved = load_study(path, space, output, cv is not None, constraint)
        if cv is None and model is None and saved.cv_column:
            cv = ValidationColumn(**saved.cv_column)
        policy = replace(saved.policy, same_model=same_model, **reuse_options)
        vectorized = saved.vectorized if vectorized is None else vectorized
        # A model's stored runs take precedence over a surrogate of y.
        y = None if saved.records else saved.observed
        study = cls(
            model,
            saved.settings["space"],
            y,
            vectorized=vectorized,
            executor=executor,
            cv=cv,
            constraint=constraint,
            timeout=saved.timeout if timeout is UNSET else timeout,
            **vars(policy),
        )
        study._observed, has_results = saved.observed, model is None
        if saved.records:
            has_results = study._evaluator.restore_records(saved.records, str(path))
        study._attach_cache(cache)
        study.settings, study.view_state = Settings(**saved.settings), ViewState(**saved.view_state)
        for result in saved.results.values() if has_results else ():
            study.add_result(update_stored_result(study.create_context, result))
        return study

    def report(
        self,
        path: PathLike,
        *,
        title: str | None = None,
        top: int | None = None,
        include_rows: bool = False,
        overwrite: bool = False,
    ) -> Path:
        """Write the results as one interactive page that works offline.

        With no results, the recommended methods run first.

        Parameters
        ----------
        path : path
            The .html file.
        title : str, optional
            The page's title.
        top : int, optional
            How many inputs each view shows at once.
        include_rows : bool
            Draw the rows of the data. By default the page holds only aggregates of them, and no
            value that fewer than five rows share.
        overwrite : bool
            Replace any file. By default, only a report is replaced.

        Returns
        -------
        pathlib.Path
            The file.

        Examples
        --------
        >>> Study(lambda x: x[:, 0], {"a": (0, 1), "b": (0, 1)}).report("report.html").name
        'report.html'
        """
        from ..report.page import render_report

        file = create_report_file(path, overwrite)
        top = None if top is None else validate_integer("top", top, 1)
        self._ensure_results()
        html = render_report(self.create_view_source(), title, top, include_rows=include_rows)
        with file.open_stream() as stream:
            stream.write(html.encode())
        return Path(path)


def _create_model_adapter(model: Any, vectorized: bool) -> ModelAdapter | None:
    if isinstance(model, list | tuple):
        return ReplicatesAdapter([create_adapter(member, vectorized) for member in model])
    return None if model is None else create_adapter(model, vectorized)
