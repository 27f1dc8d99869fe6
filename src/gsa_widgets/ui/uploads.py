"""Uploads of a simulator's outputs: received in chunks, previewed, and ingested as one edit."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from ..errors import GSAError, InputError, format_names
from ..evaluation.evaluator import Evaluator
from ..evaluation.reversible_ingestion import ReversibleIngestion, copy_stored_runs
from ..external.ingest import find_output_columns, ingest_outputs
from ..external.run_matching import find_input_columns
from ..external.run_status import Status
from ..io.run_ids import RUN_ID_COLUMN
from ..io.tables import Table, Upload, read_table
from ..models.outputs import OutputSchema, get_column_names, match_output_columns
from .config import UploadStep
from .session import Session

#: Pairs of an output and its column, or None for the default columns.
Assignment = list[tuple[str, str]] | None

_PREVIEW_ROW_COUNT, _PREVIEW_CELL_LENGTH = 4, 24


class Uploads:
    """The files that the front end has sent, until they are ingested or discarded."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._contents: defaultdict[int, bytearray] = defaultdict(bytearray)

    def receive_chunk(self, index: int, offset: int, buffers: Sequence[memoryview] = ()) -> None:
        self._contents[index][offset:] = b"".join(buffers)

    def discard_files(self) -> None:
        self._contents.clear()

    def preview_files(
        self, names: list[str], outputs: Assignment, options: dict[str, Any]
    ) -> dict[str, Any]:
        """Return the first file's columns, and the status or error that ingestion would give."""
        files, context = self._get_files(names), self._session.study.create_context()
        evaluator = copy_stored_runs(cast(Evaluator, context.evaluator))
        is_unnamed = evaluator.has_ingested_names and not evaluator.has_finite_output()
        schema = None if is_unnamed else evaluator.schema
        known = [] if schema is None else get_column_names(schema)
        preview: dict[str, Any] = {"studyOutputs": known, "columns": [], "outputs": []}
        try:
            table = read_table(files[0], [RUN_ID_COLUMN], **options)
            input_columns = find_input_columns(table, context)
            excluded = {table.find_column(RUN_ID_COLUMN), *input_columns.values()}
            preview["columns"] = [
                {"name": name, "cells": _read_first_cells(table, name)}
                for name in table.columns
                if name not in excluded
            ]
            context = replace(context, evaluator=evaluator)
            if (assignment := outputs) is None:
                columns = find_output_columns(table, input_columns, schema)
                assignment = _assign_columns(table, columns, schema, evaluator.has_ingested_names)
                preview["outputs"] = assignment
            if unassigned := [name for name in known if name not in dict(assignment or ())]:
                raise InputError(
                    f"Under 'Use as', choose the column of {format_names(unassigned)}."
                )
            status = ingest_outputs(evaluator, context, files, _to_dict(outputs), **options)
        except GSAError as error:
            return preview | {"error": str(error)}
        return preview | {"summary": " ".join([status.summary, *status.notes])}

    def ingest_files(self, names: list[str], outputs: Assignment, options: dict[str, Any]) -> None:
        self.ingest_sources(self._get_files(names), _to_dict(outputs), **options)
        self.discard_files()

    def ingest_sources(self, sources: list[Any], outputs: Any = None, **options: Any) -> Status:
        """Ingest outputs, and make the method of their design the primary one."""
        session, study = self._session, self._session.study
        session.sync_from_study()
        session.apply_uploads()
        evaluator = cast(Evaluator, study.create_context().evaluator)
        ingestion = ReversibleIngestion(
            evaluator, lambda: study.ingest(sources, outputs, **options)
        )
        status, config = ingestion.result, session.config
        method, sizes = status.method, {status.method: status.n}
        step = UploadStep(ingestion, frozenset(study.latest_results) - {method})
        for key, n in config.resolve_sizes(study).items():
            # Without a model, a method whose design was never exported would never finish.
            if study.model is not None or key in study.latest_results:
                sizes.setdefault(key, n)
        if method in study.latest_results:  # That result lacks the new outputs.
            with contextlib.suppress(GSAError):
                study.run(method, status.n, partial=status.missing > 0, **status.options)
        config = config.with_changes(
            study, n=sizes, options={**config.options, method: status.options}
        )
        session.apply_edit("the upload", replace(config, uploads=(*config.uploads, step)))
        session.sync_from_study()
        session.resume_job()
        return status

    def _get_files(self, names: list[str]) -> list[Upload]:
        return [Upload(name, bytes(self._contents[i])) for i, name in enumerate(names)]


def _assign_columns(
    table: Table, columns: list[str], schema: OutputSchema | None, must_match_names: bool
) -> list[tuple[str, str]]:
    """Pair outputs with ``columns`` as ingestion does: by name, or a model's by position."""
    outputs = columns if schema is None else get_column_names(schema)
    order = None if schema is None or must_match_names else match_output_columns(columns, schema)
    pairs = [(name, table.find_column(name) or "") for name in outputs]
    by_name = [pair for pair in pairs if pair[1] in columns]
    if order is None or len(by_name) == len(outputs):
        return by_name
    return [(name, columns[k]) for name, k in zip(outputs, order, strict=True)]


def _read_first_cells(table: Table, name: str) -> list[str]:
    return [text[:_PREVIEW_CELL_LENGTH] for text in table.get_text(name)[:_PREVIEW_ROW_COUNT]]


def _to_dict(outputs: Assignment) -> dict[str, str] | None:
    return None if outputs is None else dict(outputs)
