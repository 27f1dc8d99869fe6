"""Downloads of designs, results, reports and studies."""

import io
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..errors import InputError, LimitError
from ..evaluation.failures import get_finite_row_mask
from ..external.export import ExportedRuns, select_export_rows, write_design, write_design_file
from ..io.overwrite import OverwriteError
from ..report.page import render_report
from ..report.queries import compress_results_csv
from .session import Session
from .uploads import Uploads

#: About 100 MB as CSV, which a browser receives from the kernel in a few seconds.
MAX_DOWNLOAD_CELLS = 5_000_000


class FileTransfer:
    """The handlers of one session's file requests. ``subset`` is "all", "missing" or "failed"."""

    def __init__(self, session: Session, generate_cells: Callable[[str], Any]) -> None:
        self._session, self._generate_cells = session, generate_cells
        self.uploads = Uploads(session)

    def get_request_handlers(self) -> dict[str, Callable[..., Any]]:
        return {
            "design_progress": self.get_design_progress,
            "download_design": self.download_design,
            "save_design": self._save_design_if_allowed,
            "upload_chunk": self.uploads.receive_chunk,
            "preview_upload": self.uploads.preview_files,
            "ingest_upload": self.uploads.ingest_files,
            "discard_upload": self.uploads.discard_files,
            "analyze_partial": self.analyze_partial_outputs,
            "download_csv": self.download_csv,
            "download_report": self.download_report,
            "download_study": self.download_study,
        }

    def get_design_progress(self, method: str) -> dict[str, Any]:
        study, n, options = self._session.get_design_arguments(method)
        status, subsets = study.status(method, n, **options), self._select_subsets(method)
        return {
            "cells": self._generate_cells(method),
            "maxDownloadRows": MAX_DOWNLOAD_CELLS // len(study.inputs),
            "rowCounts": {key: _count_rows(runs) for key, runs in subsets.items()},
            "summary": status.summary,
            "runCount": status.runs,
            "completedCount": status.done,
            "missingCount": status.missing,
            "completeBlockCount": status.complete_blocks,
        }

    def download_design(self, method: str, format: str, subset: str) -> memoryview:
        runs = self._select_subsets(method)[subset]
        if _count_rows(runs) * len(self._session.study.inputs) > MAX_DOWNLOAD_CELLS:
            raise LimitError("This design is too large to download. Save it beside the notebook.")
        stream = io.BytesIO()
        write_design(stream, format, runs)
        return stream.getbuffer()

    def save_design(
        self, method: str, path: str, subset: str = "all", overwrite: bool = False
    ) -> str:
        return str(
            write_design_file(self._select_subsets(method)[subset], path, overwrite).resolve()
        )

    def analyze_partial_outputs(self, method: str) -> None:
        _, n, options = self._session.get_design_arguments(method)
        self._session.study.run(method, n, partial=True, **options)
        self._session.sync_from_study()
        self._session.resume_job()

    def download_csv(self) -> bytes:
        return compress_results_csv(self._require_current_results().values())

    def download_report(self, include_rows: bool = False) -> bytes:
        source = self._session.study.create_view_source()
        methods = source.view_state.sort_methods(self._require_current_results())
        return render_report(source, methods=methods, include_rows=include_rows).encode()

    def download_study(self) -> bytes:
        with tempfile.TemporaryDirectory() as directory:
            return self._session.study.fork().save(Path(directory) / "study.nc").read_bytes()

    def _save_design_if_allowed(self, **args: Any) -> str | None:
        """Return None if the user must confirm that another file is to be replaced."""
        try:
            return self.save_design(**args)
        except OverwriteError:
            return None

    def _require_current_results(self) -> dict[str, Any]:
        if not (results := self._session.get_current_results()):
            raise InputError("There are no results under these settings yet.")
        return results

    def _select_subsets(self, method: str) -> dict[str, ExportedRuns]:
        study, n, options = self._session.get_design_arguments(method)
        request = study.resolve_request(method, n, **options)
        runs, source = select_export_rows(request, False), request.context.evaluator
        subsets: dict[str, ExportedRuns] = {"all": runs, "missing": [], "failed": []}
        for run_set, indices in runs:
            keys = runs[0][0].keys[indices]  # A repeat is missing or failed if its first run is.
            is_stored = source.is_stored(keys)
            subsets["missing"].append((run_set, indices[~is_stored]))
            if not run_set.label.is_repeat:
                is_failed = is_stored & ~get_finite_row_mask(source.get_outputs(keys))
                subsets["failed"].append((run_set, indices[is_failed]))
        return subsets


def _count_rows(runs: ExportedRuns) -> int:
    return sum(len(indices) for _, indices in runs)
