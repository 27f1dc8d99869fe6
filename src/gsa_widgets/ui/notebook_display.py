"""An explorer's notebook outputs, and its hooks on cell execution."""

import asyncio
import contextlib
import uuid
from collections.abc import Callable
from typing import Any

from IPython import get_ipython
from IPython.display import display, update_display

from ..report.rare_classes import get_class_aliases, mask_datasets, mask_view_state
from ..report.snapshot import render_snapshot
from .job import Job
from .session import Session


class NotebookDisplay:
    """Displays the widget and, below it, the static snapshot that a saved notebook keeps.

    A reloaded page ignores `update_display`, so ``publish_snapshot`` also sends each snapshot to
    the front end, which writes it into the notebook.
    """

    def __init__(self, session: Session, publish_snapshot: Callable[[Any], None]) -> None:
        self.display_id = uuid.uuid4().hex[:12]
        self._session, self._publish_snapshot = session, publish_snapshot
        self._shell: Any = get_ipython()
        self._hooks: dict[str, Callable[..., None]] = {}
        self._snapshot_version: object = None
        self._cell_id: str | None = None
        self._paused_job: Job | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        if hasattr(self._shell, "kernel"):
            with contextlib.suppress(RuntimeError):  # This is not the kernel's thread.
                self._loop = asyncio.get_running_loop()

    def register_hooks(self, after_cell: Callable[[], None]) -> None:
        if self._shell is not None:
            self._hooks = {
                "pre_run_cell": self._on_pre_run_cell,
                "post_run_cell": lambda _: after_cell(),
            }
        for event, hook in self._hooks.items():
            self._shell.events.register(event, hook)

    def unregister_hooks(self) -> None:
        while self._hooks:
            with contextlib.suppress(ValueError):
                self._shell.events.unregister(*self._hooks.popitem())

    def call_soon(self, function: Callable[[], None]) -> None:
        """Schedule ``function`` on the kernel's event loop, if there is one. Thread-safe."""
        if self._loop is not None and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(function)

    def display_widget(self, widget: tuple[dict[str, Any], dict[str, Any]] | None) -> None:
        """Display the widget's MIME bundle and metadata (None if closed), and the snapshot."""
        if widget is not None:
            display(widget[0], metadata=widget[1], raw=True)
            request = getattr(self._shell, "parent_header", None) or {}
            self._cell_id = request.get("metadata", {}).get("cellId")
            if self._paused_job is self._session.job:
                self._session.resume_job()
        self._show_snapshot(display)

    def refresh_snapshot(self) -> None:
        if self._snapshot_version not in (None, self._get_current_version()):
            self._show_snapshot(update_display)

    def _get_current_version(self) -> object:
        """A running job has one version, since an update for each preview would slow the page."""
        session, job, state = self._session, self._session.job, self._session.study.view_state
        choices = state.title, *map(state.view.get, ("output", "method"))
        return choices, job.phase, session.config if job.phase == "running" else session.revision

    def _show_snapshot(self, show: Callable[..., Any]) -> None:
        self._snapshot_version, session = self._get_current_version(), self._session
        study, results = session.study, session.get_current_results()
        result = next((results[key] for key in study.view_state.sort_methods(results)), None)
        is_finished = session.job.phase == "done"
        aliases = get_class_aliases(study.create_context())
        result, state = mask_datasets(result, aliases), mask_view_state(study.view_state, aliases)
        bundle = render_snapshot(result, len(study.inputs), state, self.display_id, is_finished)
        show(bundle, raw=True, display_id=self.display_id)
        self._publish_snapshot(bundle)

    def _on_pre_run_cell(self, info: Any) -> None:
        # Rerunning the explorer's cell removes its Stop button, so stop the job.
        job = self._session.job
        if self._cell_id is not None and info.cell_id == self._cell_id and job.phase == "running":
            self._paused_job = job
            self._session.stop_job()
