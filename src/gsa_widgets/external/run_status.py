"""The distinct runs of a design, as an external simulator sees them, and which have returned."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._types import BoolArray, EncodedRows, IndexArray, KeyArray
from ..designs.design import Design, MatrixDesign, RepeatDesign
from ..designs.run_list import RunList
from ..errors import InputError, MissingRunsError
from ..evaluation.failures import get_finite_row_mask
from ..evaluation.store import find_first_occurrences
from ..inputs.space import InputSpace
from ..io.run_ids import DesignLabel, compute_settings_digest, format_run_ids
from ..methods import get_method
from ..methods.analysis import analyze_request
from ..methods.context import AnalysisContext
from ..methods.method import Method
from ..methods.request import Request, get_default_sample_size, resolve_request
from ..results.notes import encode_notes, read_notes

#: The method that analyses runs from any design.
USER_RUNS_METHOD = "emulator"


@dataclass(frozen=True, eq=False)
class RunSet:
    """One design of a request, with the label that its run ids start with."""

    request: Request
    design: Design
    label: DesignLabel

    @classmethod
    def from_request(cls, request: Request, refinement_count: int | None = None) -> RunSet:
        """Use an adaptive method's design after ``refinement_count``, or its first open one."""
        context = request.context
        raise_if_data_only(context)
        if request.method.build_candidates is not None:
            rows = request.method.build_candidates(context)
            candidates = RunList(rows, keys=context.compute_keys(MatrixDesign(rows)))
            return CandidateRunSet(request, candidates, create_design_label(request))
        plan, reached_count = request.find_next_plan(refinement_count)
        if refinement_count not in (None, reached_count):
            raise MissingRunsError(
                "These runs are from a later round of an adaptive method. "
                "Ingest the earlier rounds first."
            )
        label = replace(create_design_label(request), refinement_count=reached_count)
        return cls(request, plan.design, label)

    @property
    def space(self) -> InputSpace:
        return self.request.context.space

    @cached_property
    def keys(self) -> KeyArray:
        return self.request.context.compute_keys(self.design)

    @cached_property
    def unique_indices(self) -> IndexArray:
        return find_first_occurrences(self.keys)

    @cached_property
    def repeats(self) -> RunSet:
        """The same rows, as second runs."""
        design = RepeatDesign(self.design, self.design.block_count)
        return RunSet(self.request, design, replace(self.label, is_repeat=True))

    def get_run_ids(self, indices: IndexArray) -> list[str]:
        return format_run_ids(self.label, len(self.design), indices, self.keys[indices])

    def get_status(self) -> Status:
        source = self.request.context.evaluator
        is_finite = get_finite_row_mask(source.get_outputs(self.keys))
        return Status(self, source.is_stored(self.keys), is_finite)


class CandidateRunSet(RunSet):
    """The candidates of a method that reads any stored runs, and needs ``n`` of them in all.

    An id holds a candidate's index, so it stays valid whatever is stored after the export.
    """

    @staticmethod
    def from_stored_runs(context: AnalysisContext) -> RunSet:
        """Return the run set whose ``n`` needs no new run, unless the stored ones are too few."""
        method, group_count = get_method(USER_RUNS_METHOD), len(context.grouping)
        default_n = get_default_sample_size(method, context, group_count)
        n = max(min(len(context.get_stored_runs()), default_n), method.get_min_n(group_count))
        return RunSet.from_request(resolve_request(method, context, n, {}))

    @cached_property
    def unique_indices(self) -> IndexArray:
        """The candidates that would bring the stored runs up to ``n``, most informative first."""
        context = self.request.context
        count = self.request.n - len(context.get_stored_runs())
        if count <= 0:
            return np.empty(0, int)
        rows = suggest_rows(self.request.method, context, count)
        first = find_first_occurrences(self.keys)
        keys = context.compute_keys(MatrixDesign(rows))
        return pd.Series(first, self.keys[first]).loc[keys].to_numpy()

    def get_status(self) -> Status:
        context = self.request.context
        keys = context.get_stored_runs().keys
        is_finite = get_finite_row_mask(context.evaluator.get_outputs(keys))
        padding = np.zeros(max(self.request.n - len(keys), 0), bool)
        masks = (np.append(mask, padding) for mask in (np.ones(len(keys), bool), is_finite))
        return _CandidateStatus(self, next(masks), next(masks))


def suggest_rows(method: Method, context: AnalysisContext, count: int) -> EncodedRows:
    """Return the next ``count`` rows of ``method``, given the stored runs. No model is called."""
    assert method.suggest_rows is not None
    context = replace(context.restrict_to_stored_runs(), drop_failed=True)
    return method.suggest_rows(context, context.get_stored_runs(), count)


def raise_if_data_only(context: AnalysisContext) -> None:
    if context.observed is not None:
        raise InputError(
            "This study analyses the data and y that it was given, so it has no runs to make. "
            "For an outside simulator, leave y out: Study(X=X)."
        )


def create_design_label(request: Request) -> DesignLabel:
    """Return the label of the request's first design."""
    context, method = request.context, request.method
    digest = compute_settings_digest(context.grouping, context.sampler)
    label = DesignLabel(method.key, request.n, (), context.seed, digest, context.sampler.version)
    return label.with_options(request.options, method.default_options)


@dataclass(frozen=True, eq=False)
class Status:
    """Which of a design's runs the study has. The optional repeated rows are not counted.

    `Study.status` and `Study.ingest` return it.

    Attributes
    ----------
    method, n, options
        The arguments to pass to `Study.run`.
    runs, done, failed, missing : int
        Counts of distinct runs: all of them, those with outputs, those that returned without a
        number, and those that have not returned.
    missing_ids, failed_ids : list of str
        The ids of those runs.
    blocks, complete_blocks : int
        The design's blocks, and those in which every run is done.

    Examples
    --------
    >>> from gsa_widgets import Study
    >>> status = Study(X={"a": (0, 1), "b": (0, 1)}).status("sobol", n=64)
    >>> status.done, status.missing
    (0, 256)
    """

    _run_set: RunSet
    _is_stored: BoolArray
    _is_finite: BoolArray
    notes: tuple[str, ...] = ()

    @property
    def method(self) -> str:
        """The method's key."""
        return self._run_set.label.method

    @property
    def n(self) -> int:
        """The design's sample size."""
        return self._run_set.label.n

    @property
    def options(self) -> dict[str, Any]:
        """The method's options that differ from their defaults."""
        return self._run_set.label.decoded_options

    @property
    def runs(self) -> int:
        """The number of distinct runs."""
        return len(self._select_indices(np.ones_like(self._is_stored)))

    @property
    def done(self) -> int:
        """The number of runs with finite outputs."""
        return len(self._select_indices(self._is_finite))

    @property
    def failed(self) -> int:
        """The number of runs that returned without a number."""
        return self.runs - self.done - self.missing

    @property
    def missing(self) -> int:
        """The number of runs that have not returned."""
        return len(self._select_indices(~self._is_stored))

    @property
    def missing_ids(self) -> list[str]:
        """The ids of the missing runs."""
        return self._run_set.get_run_ids(self._select_indices(~self._is_stored))

    @property
    def failed_ids(self) -> list[str]:
        """The ids of the failed runs."""
        return self._run_set.get_run_ids(self._select_indices(self._is_stored & ~self._is_finite))

    @property
    def blocks(self) -> int:
        """The number of blocks."""
        return self._run_set.design.block_count

    @property
    def complete_blocks(self) -> int:
        """The number of blocks in which every run is done."""
        return int(self._is_finite.reshape(self.blocks, -1).all(axis=1).sum())

    @property
    def summary(self) -> str:
        """The counts, as a sentence."""
        title = f"{self._run_set.request.method.title} with n={self.n:,}"
        if self.done == self.runs:
            return f"{title}: all {self.runs:,} runs are in."
        counts = [f"{self.done:,} of {self.runs:,} runs are in"]
        counts += [f"{self.failed:,} failed"] if self.failed else []
        counts += [f"{self.missing:,} are missing"] if self.missing else []
        complete = f" {self.complete_blocks:,} of {self.blocks:,} blocks are complete."
        return f"{title}: {', '.join(counts)}.{complete * (self.blocks < len(self._is_stored))}"

    def __repr__(self) -> str:
        options = (f"{name}={value!r}" for name, value in self.options.items())
        arguments = ", ".join([f'"{self.method}"', f"n={self.n}", *options])
        lines = [self.summary, *self.notes]
        if self.missing:
            lines.append(f"export(path, {arguments}, missing=True) writes the missing runs.")
        if self.failed:
            lines.append(
                "Ingest new outputs for failed runs, or set failed='drop' to exclude them."
            )
        if self.missing and self.complete_blocks > 1:
            lines.append(f"run({arguments}, partial=True) analyses the complete blocks now.")
        return "\n".join(lines)

    def _select_indices(self, mask: BoolArray) -> IndexArray:
        indices = self._run_set.unique_indices
        return indices[mask[indices]]


class _CandidateStatus(Status):
    """Its masks have an item for each stored run, then for each run that ``n`` still needs."""

    @property
    def missing_ids(self) -> list[str]:
        return self._run_set.get_run_ids(self._run_set.unique_indices)

    @property
    def failed_ids(self) -> list[str]:
        """The ids of the failed candidates. Runs from elsewhere have none."""
        source, keys = self._run_set.request.context.evaluator, self._run_set.keys
        is_failed = source.is_stored(keys) & ~get_finite_row_mask(source.get_outputs(keys))
        indices = find_first_occurrences(keys)
        return self._run_set.get_run_ids(indices[is_failed[indices]])

    @property
    def blocks(self) -> int:
        return len(self._is_stored)

    def _select_indices(self, mask: BoolArray) -> IndexArray:
        return np.flatnonzero(mask)


def analyze_complete_blocks(request: Request) -> xr.Dataset:
    """Analyse the blocks whose runs are all stored, without calling the model."""
    status = RunSet.from_request(request, 0).get_status()
    if status.complete_blocks < 2:
        raise MissingRunsError(f"{status.summary} That is too few to analyse: ingest more.")
    if isinstance(status, _CandidateStatus):
        n = min(request.n, status.runs - status.missing)
        context = replace(request.context.restrict_to_stored_runs(), drop_failed=True)
        return analyze_request(resolve_request(request.method, context, n, request.options))
    context = request.context.restrict_to_stored_runs(allow_missing=True)
    result = analyze_request(replace(request, context=context))
    if status.missing:
        notes = (
            replace(note, code="incomplete_blocks") if note.code == "failed_blocks" else note
            for note in read_notes(result)
        )
        result.attrs |= encode_notes(notes) | {"missing": status.missing}
        result.attrs["model_runs"] = status.runs - status.missing
    return result
