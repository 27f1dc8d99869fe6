"""Serialization of a job's progress and failures."""

import itertools
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import GSAError, MissingRunsError, ModelError
from ..report.rare_classes import mask_source
from ..report.state import serialize_status
from .job import Job

_MAX_ROW_VALUES = 60
_PACKAGE_DIRECTORY = str(Path(__file__).parents[1])


def serialize_job_status(job: Job, include_rows: bool = False) -> dict[str, Any]:
    """A notebook saves the status, so by default it omits failures' details if ``X`` is data."""
    is_detailed = include_rows or job.study.inputs.data is None
    failures = job.failures if job.phase in ("failed", "missing") else {}
    missing = [error for error in failures.values() if isinstance(error, MissingRunsError)]
    return serialize_status(mask_source(job.study.create_view_source())) | {
        "phase": job.phase,
        "cost": job.cost and job.cost.serialize(),
        "completedRunCount": job.completed_runs,
        "usedRunCount": job.run_budget.used,
        "isPreview": job.is_preview,
        "progress": job.progress_fraction,
        "method": job.current_method,
        "elapsedSeconds": job.elapsed_seconds,
        "failures": [
            _serialize_failure(key, error) if is_detailed else {"method": key}
            for key, error in failures.items()
            if error not in missing
        ],
        "note": str(missing[0]) if missing else job.note,
    }


def format_error(error: BaseException) -> str:
    return str(error) if isinstance(error, GSAError) else f"{type(error).__name__}: {error}"


def _serialize_failure(method: str, error: BaseException) -> dict[str, Any]:
    row = error.row if isinstance(error, ModelError) else None
    return {
        "method": method,
        "message": error.summary if isinstance(error, ModelError) else format_error(error),
        "traceback": _format_traceback(error),
        "row": None if row is None else _format_row(row),
    }


def _format_traceback(error: BaseException) -> str | None:
    """Format an unexpected error in full, and a `GSAError`'s cause from the user's first frame."""
    if not isinstance(error, GSAError):
        return "".join(traceback.format_exception(error))
    if (cause := error.__cause__) is None:
        return None
    frames = cause.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_PACKAGE_DIRECTORY):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(cause), cause, frames))


def _format_row(row: Mapping[str, Any]) -> list[list[str]]:
    pairs = [
        [str(name), f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)]
        for name, value in itertools.islice(row.items(), _MAX_ROW_VALUES)
    ]
    return pairs + [["…", f"{len(row) - len(pairs):,} more"]] * (len(row) > len(pairs))
