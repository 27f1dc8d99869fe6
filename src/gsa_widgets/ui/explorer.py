"""The widget: its public API and its traits."""

import sys
from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import anywidget
import traitlets
import xarray as xr
from IPython import get_ipython

from ..errors import InputError, create_unknown_name_error
from ..methods import METHODS, get_method
from ..report.codegen.namespace import read_arguments
from ..report.rare_classes import get_class_aliases, mask_datasets, rename_labels, unmask_output
from ..report.snapshot import find_displayed_label
from ..report.state import read_bundle, serialize_metadata
from ..results.summary import Summary
from ..settings import ViewState
from ..study import Study
from .arguments import (
    create_initial_config,
    filter_existing_names,
    parse_marks,
    parse_selection,
    parse_view,
)
from .config import IMMUTABLE_STUDY_SETTINGS, MUTABLE_STUDY_SETTINGS, ExplorerConfig
from .edits import EDITS, apply_edit, preview_edit, restore_output
from .file_transfer import FileTransfer
from .generated_code import ExplorerCode
from .input_forms import describe_input
from .notebook_display import NotebookDisplay
from .requests import Handlers, RequestDispatcher
from .session import Session
from .status import serialize_job_status

_CONFIG_TRAITS = ("groups", "methods", "n", "options", "budget")
_VIEW_TRAITS = ("title", "marks", "view")
_STUDY_SETTINGS = (*MUTABLE_STUDY_SETTINGS, *IMMUTABLE_STUDY_SETTINGS)

# The first Dataset triggers xarray's lazy imports, such as dask. Do not let them delay a preview.
xr.Dataset({"value": ("input", [0.0])}, {"input": ["x"]})


class _ValidatedTrait(traitlets.Any):
    """A trait that validates every value. `traitlets.Any` skips the validator for None."""

    allow_none = False


class _SyncedValue(NamedTuple):
    """A trait's value that comes from the session, and so is not an edit."""

    value: Any


def _create_published_trait(key: str) -> Any:
    """Create a trait that serializes the session's state. Never assigned, it is thread-safe."""
    return traitlets.Any(read_only=True).tag(
        sync=True, to_json=lambda _, explorer: explorer.session.published_state.get(key)
    )


class GSAExplorer(anywidget.AnyWidget):
    """A widget that ranks a model's inputs, and recomputes as they are regrouped or resampled.

    Parameters
    ----------
    model, X, y
        As for `Study`. Or pass a `Study` alone, to share its results and evaluations.
    methods : sequence of str, optional
        Method keys, the primary one first. The default is the methods of the study's results if
        it has any, and otherwise those of `Study.advise`.
    n : int or dict, optional
        The primary method's sample size, which the others follow in proportion; or a size for
        each method, as in ``{"sobol": 2048, "morris": 64}``.
    options : dict, optional
        Options by method, as in ``{"sobol": {"second_order": True}}``.
    budget : int, optional
        The most model runs that the explorer may make, probes, edits and views included. The
        default methods and sizes fit it. Without one, a slow model gets a preview and a prompt.
    selection : sequence of str, optional
        Names of the inputs and groups to select.
    marks : sequence or dict, optional
        Inputs to mark in the Position view: names or column indices, or a dict of those by label.
    title : str, optional
        The heading. The default is the model's name.
    view : dict, optional
        What to display: the ``"output"``'s label, the ``"method"`` to rank by, its ``"index"``,
        the ``"tab"``, the Position view's ``"zoom"``, and other views' ``"modes"``.
    background : bool, default True
        False evaluates the model on the kernel's thread, and blocks the cell.
    **settings
        The keyword arguments of `Study`: ``groups``, ``output``, ``sampling``, ``seed``, ...

    Attributes
    ----------
    groups, methods, n, options, budget, selection, marks, title, view
        Traits that can be assigned and observed. They follow the edits made in the widget.
    revision : int
        A read-only trait that is incremented whenever ``results`` change.

    Examples
    --------
    >>> explorer = GSAExplorer(lambda x: x[:, 0] + 2 * x[:, 1], {"a": (0, 1), "b": (0, 1)})
    >>> explorer.wait()
    >>> explorer.results["sobol"].ST.round(2).values
    array([0.2, 0.8])
    """

    groups = _ValidatedTrait()
    methods = _ValidatedTrait()
    n = _ValidatedTrait()
    options = _ValidatedTrait()
    budget = _ValidatedTrait()
    selection = _ValidatedTrait([]).tag(sync=True)
    title = _ValidatedTrait()
    marks = _ValidatedTrait()
    view = _ValidatedTrait()
    revision = traitlets.Int(0, read_only=True)

    # Text, not paths: anywidget watches a path, and keeps every widget that uses it alive.
    _esm = traitlets.Unicode().tag(sync=True)
    _css = traitlets.Unicode().tag(sync=True)
    _snapshot = traitlets.Any().tag(sync=True)
    _sequence = _create_published_trait("sequence")
    _view = _create_published_trait("view")
    _metadata = _create_published_trait("metadata")
    _settings = _create_published_trait("settings")
    _status = _create_published_trait("status")
    _results = _create_published_trait("results")

    def __init__(
        self,
        model: Any = None,
        X: Any = None,
        y: Any = None,
        *,
        methods: Sequence[str] | str | None = None,
        n: int | Mapping[str, int] | None = None,
        options: Mapping[str, Mapping[str, Any]] | None = None,
        budget: int | None = None,
        selection: Sequence[str] = (),
        marks: Any = None,
        title: str | None = None,
        view: Mapping[str, Any] | None = None,
        background: bool = True,
        **settings: Any,
    ) -> None:
        for key in settings.keys() - _STUDY_SETTINGS:
            raise create_unknown_name_error("argument", key, [*_CONFIG_TRAITS, *_STUDY_SETTINGS])
        values = {"study": model} if isinstance(model, Study) else {"model": model, "X": X}
        values |= {} if y is None else {"y": y}
        values |= {k: v for k, v in settings.items() if k in ("output", *IMMUTABLE_STUDY_SETTINGS)}
        caller, shell = sys._getframe(1), get_ipython()
        arguments = read_arguments(caller, values)
        choices = {"methods": methods, "n": n, "options": options, "budget": budget}
        study, config = create_initial_config(model, X, y, settings, choices)
        # Validate before the session takes control of the study.
        selection = parse_selection(config.settings, selection)
        given = {"title": title, "marks": marks, "view": view}
        shown = {k: _parse_view_trait(study, k, v) for k, v in given.items() if v is not None}
        self._synced_config: ExplorerConfig | None = None
        self._synced_view_state: ViewState | None = None
        self.session = Session(study, config, background)
        self.session.update_view_state(**shown)
        variables = caller.f_globals if shell is None else shell.user_ns
        self.generated_code = ExplorerCode(self.session, variables, arguments, config.settings)
        generate_cells = partial(self.generated_code.generate_round_trip_cells, self)
        self.file_transfer = FileTransfer(self.session, generate_cells)
        self._display = NotebookDisplay(self.session, partial(setattr, self, "_snapshot"))
        self._stage_metadata()
        self.add_traits(**self._create_result_traits())
        super().__init__(_esm=read_bundle("widget.js"), _css=read_bundle("widget.css"))
        self.selection = selection
        self._sync_traits()
        self._dispatcher = self._create_dispatcher()
        self.on_msg(self._dispatcher.handle_request)
        self.session.publish_state = self._publish_state
        self._display.register_hooks(after_cell=self._apply_external_changes)
        self.session.start_job()
        self._sync_traits()

    @property
    def study(self) -> Study:
        """The underlying `Study`. Changes to it are displayed when the cell ends."""
        return self.session.study

    @property
    def results(self) -> xr.DataTree:
        """The latest result of each method, which may be a preview until `wait` returns."""
        return self.study.results

    def wait(self) -> None:
        """Block until the results match the settings.

        Resume a stopped run, and start a long one without confirmation. An interrupt stops it.

        Raises
        ------
        GSAError
            If the model or a method failed, outputs are missing, or the budget is too small.

        Examples
        --------
        >>> explorer = GSAExplorer(lambda x: x[:, 0], {"a": (0, 1), "b": (0, 1)})
        >>> explorer.wait()
        >>> explorer.results["sobol"].ST.round(2).values
        array([1., 0.])
        """
        try:
            self._apply_external_changes()
            self.session.wait_for_results()
        finally:
            self._sync_traits()

    def get_summary(self, output: Hashable | None = None) -> Summary:
        """Wait for the results, and summarize the displayed method.

        Parameters
        ----------
        output : label, optional
            As for `Study.get_summary`. The default is the displayed output.

        Returns
        -------
        Summary
            The headline, the notes and the ranked table.

        Examples
        --------
        >>> explorer = GSAExplorer(lambda x: x[:, 0] - 2 * x[:, 1], {"a": (0, 1), "b": (0, 1)})
        >>> explorer.get_summary().table.direction.to_dict()
        {'b': 'falls', 'a': 'rises'}
        """
        self.wait()
        state, results = self.study.view_state, self.session.get_current_results()
        method = state.sort_methods(results)[0]
        output = find_displayed_label(results[method], state) if output is None else output
        return self.study.get_summary(output, method=method)

    def stop(self) -> None:
        """Stop after the current batch. Completed model runs are kept.

        Examples
        --------
        >>> explorer = GSAExplorer(X={"a": (0, 1), "b": (0, 1)}, n=64)
        >>> explorer.stop()
        """
        self.session.stop_job()

    def undo(self) -> None:
        """Revert the latest edit. Its earlier model runs are reused.

        Examples
        --------
        >>> explorer = GSAExplorer(X={"a": (0, 1), "b": (0, 1)}, n=64)
        >>> explorer.n = 128
        >>> explorer.undo()
        >>> explorer.n
        64
        """
        self.session.undo_edit()
        self._sync_traits()

    def redo(self) -> None:
        """Reapply the edit that `undo` last reverted.

        Examples
        --------
        >>> explorer = GSAExplorer(X={"a": (0, 1), "b": (0, 1)}, n=64)
        >>> explorer.n = 128
        >>> explorer.undo()
        >>> explorer.redo()
        >>> explorer.n
        128
        """
        self.session.redo_edit()
        self._sync_traits()

    def code(self) -> str:
        """Generate a cell that creates an explorer in this state.

        Returns
        -------
        str
            Python source that repeats ``model`` and ``X`` as they were written in the call. If
            their variables are out of scope or reassigned, it refers to this explorer's study.

        Examples
        --------
        >>> "n=64" in GSAExplorer(X={"a": (0, 1), "b": (0, 1)}, methods="sobol", n=64).code()
        True
        """
        keywords = {key: getattr(self, key) for key in ("selection", *_VIEW_TRAITS)}
        return self.generated_code.generate_explorer_cell(self, keywords)

    def figure(
        self,
        method: str | None = None,
        *,
        index: str | None = None,
        against: str | None = None,
        output: Any = None,
        top: int | None = None,
    ) -> Any:
        """Create a figure that follows the results and shares the selection, until it is closed.

        Parameters
        ----------
        method : str, optional
            One of ``methods``. The default is the primary one.
        index : str, optional
            The variable to draw, as bars with intervals. The default is the primary index.
        against : str, optional
            A second variable, such as ``"sigma"`` for Morris, to draw a scatter plot.
        output : optional
            The label of the output. The default is the first that is not constant.
        top : int, optional
            The number of top-ranked inputs, at most 1,000. The default is 20 bars or 1,000 points.

        Returns
        -------
        bqplot.Figure
            A widget to place in a dashboard.

        Examples
        --------
        >>> explorer = GSAExplorer(lambda x: x[:, 0], {"a": (0, 1), "b": (0, 1)}, methods="morris")
        >>> figure = explorer.figure(against="sigma")
        """
        from ..plotting.bqplot_figures import ResultChart

        key = self.methods[0] if method is None else get_method(method).key
        if key not in self.methods:
            raise InputError(f"The explorer does not run {key!r}. Add it to explorer.methods.")
        variables = self.study.resolve_request(key).method.variable_descriptions
        for name in {index, against} - {None, *variables}:
            raise create_unknown_name_error(f"index of {key}:", name, variables)
        aliases = get_class_aliases(self.study.create_context())
        chart = ResultChart(index, against, rename_labels(output, aliases), top)
        chart.follow_traits(
            self,
            lambda: mask_datasets(self.study.latest_results.get(key), aliases),
            self._select_existing,
        )
        return chart.figure

    def close(self) -> None:
        """Stop the computation and remove the widget. ``study`` remains usable.

        Examples
        --------
        >>> explorer = GSAExplorer(X={"a": (0, 1), "b": (0, 1)}, n=64)
        >>> explorer.close()
        """
        if self.comm is None:
            return
        self.session.close()
        self._display.unregister_hooks()
        self.on_msg(self._dispatcher.handle_request, remove=True)
        self.layout.close()
        super().close()

    @traitlets.validate(*_CONFIG_TRAITS)
    def _apply_trait_assignment(self, proposal: Any) -> Any:
        """Apply an assignment as an edit. `_sync_traits` then updates the other traits."""
        key, value = proposal["trait"].name, proposal["value"]
        if isinstance(value, _SyncedValue):
            return value.value
        apply_edit(self.session, "set_settings", {key: value})
        return _get_trait_value(self.session.config, key)

    @traitlets.validate("selection")
    def _validate_selection(self, proposal: Any) -> list[str]:
        return parse_selection(self.study.settings, proposal["value"])

    @traitlets.validate(*_VIEW_TRAITS)
    def _apply_view_assignment(self, proposal: Any) -> Any:
        key, value = proposal["trait"].name, proposal["value"]
        if isinstance(value, _SyncedValue):
            return value.value
        value = _parse_view_trait(self.study, key, value)
        self.session.update_view_state(**{key: value})
        return deepcopy(value)

    def _set_view(self, marks: list[tuple[str, int]], **view: Any) -> None:
        space = self.study.inputs
        view = unmask_output(view, self.study.create_context())
        self.session.update_view_state(
            marks=parse_marks(space, dict(marks)), view=parse_view(space, view)
        )
        self._sync_traits()

    def _select_existing(self, names: Sequence[str]) -> None:
        """Select ``names``, except any group that an edit has removed."""
        self.selection = filter_existing_names(self.study.settings, names)

    @traitlets.observe(*_CONFIG_TRAITS, *_VIEW_TRAITS)
    def _sync_traits(self, _: Any = None) -> None:
        """Update the traits and the snapshot from the session. Call it on the kernel's thread."""
        if self.session.config is not self._synced_config:
            self._synced_config = self.session.config
            self._select_existing(self.selection)
            for key in _CONFIG_TRAITS:
                setattr(self, key, _SyncedValue(_get_trait_value(self._synced_config, key)))
        if (state := self.study.view_state) is not self._synced_view_state:
            self._synced_view_state = state
            for key in _VIEW_TRAITS:
                setattr(self, key, _SyncedValue(deepcopy(getattr(state, key))))
        self.set_trait("revision", self.session.revision)
        self._display.refresh_snapshot()

    def _apply_external_changes(self) -> None:
        """Apply changes that bypassed validation: to the study, or in place to a trait's value."""
        if (config := self.session.config) is self._synced_config:
            for key, value in [(key, getattr(self, key)) for key in _CONFIG_TRAITS]:
                if value != _get_trait_value(config, key):
                    setattr(self, key, _SyncedValue(_get_trait_value(self.session.config, key)))
                    setattr(self, key, value)
        if (state := self.study.view_state) is self._synced_view_state:
            for key, value in [(key, getattr(self, key)) for key in _VIEW_TRAITS]:
                if value != getattr(state, key):
                    self._synced_view_state = None
                    setattr(self, key, value)
        self.session.sync_from_study()
        self._sync_traits()

    def _create_result_traits(self) -> dict[str, Any]:
        """Return a trait for each registered method that has none yet."""
        keys = [f"result_{method}" for method in METHODS if not self.has_trait(f"_result_{method}")]
        return {f"_{key}": _create_published_trait(key) for key in keys}

    def _stage_metadata(self) -> None:
        self._staged_title = self.study.view_state.title
        metadata = serialize_metadata(self.study.create_view_source(), self._staged_title)
        self.session.published_state["metadata"] = metadata | {"id": self._display.display_id}

    def _publish_state(self, keys: set[str]) -> None:
        traits = self._create_result_traits()  # A method was registered since the last call.
        if traits:
            self.add_traits(**traits)
        if traits or self._staged_title != self.study.view_state.title:
            self._stage_metadata()
            self.send_state("_metadata")
        self.send_state([f"_{key}" for key in (*keys, "sequence")])
        if keys != {"status"} or self.session.job.phase != "running":
            self._display.call_soon(self._sync_traits)

    def _create_dispatcher(self) -> RequestDispatcher:
        session, files = self.session, self.file_transfer
        actions: Handlers = {
            "ping": lambda: None,
            "failures": lambda: serialize_job_status(session.job, include_rows=True)["failures"],
            "select": self._select_existing,
            "set_view": self._set_view,
            "restore_output": partial(restore_output, session),
            "undo": self.undo,
            "redo": self.redo,
            "stop": self.stop,
            "resume": session.resume_job,
            "run_until_converged": session.run_until_converged,
            **{key: partial(self._apply_edit, key) for key in EDITS},
        }
        background_actions: Handlers = {
            "preview": partial(preview_edit, session),
            "describe_input": lambda name: describe_input(self.study.inputs, name),
            "generate_code": self.code,
            **files.get_request_handlers(),
        }
        return RequestDispatcher(
            session, lambda *reply: self.send(*reply), actions, background_actions
        )

    def _apply_edit(self, key: str, /, **args: Any) -> None:
        edit = apply_edit(self.session, key, args)
        self._sync_traits()
        if edit.selection is not None:
            self._select_existing(edit.selection)

    def _ipython_display_(self) -> None:
        self._display.display_widget(None if self.comm is None else self._repr_mimebundle_())

    def __repr__(self) -> str:
        return f"<GSAExplorer of {len(self.study.inputs):,} inputs: {self.session.job.phase}>"


def _parse_view_trait(study: Study, key: str, value: Any) -> Any:
    if key == "title":
        return None if value is None else str(value)
    return (parse_marks if key == "marks" else parse_view)(study.inputs, value)


def _get_trait_value(config: ExplorerConfig, key: str) -> Any:
    if key == "groups":
        grouping, space = config.settings.grouping, config.settings.space
        return {} if grouping.names == space.names else grouping.to_dict(space)
    if key == "options":
        return {method: dict(options) for method, options in config.options.items()}
    return list(config.methods) if key == "methods" else getattr(config, key)
