"""One version of a model: its identity, its outputs and its probe rows."""

from __future__ import annotations

import secrets
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from .._types import BoolArray, FloatArray, IndexArray, KeyArray
from ..designs.design import Design, RepeatDesign
from ..designs.key_search import Corrections
from ..errors import InputError
from ..inputs.space import InputSpace
from .failures import get_finite_row_mask
from .identity import ModelIdentity
from .probes import MAX_PROBES, ProbeRows, compute_differences, find_smallest_keys
from .records import Journal, RunBatch, RunRecord
from .retained_rows import RetainedRows
from .store import OutputStore


class ModelVersion:
    """Each version has a store of its own, so that none is served another's outputs."""

    def __init__(self) -> None:
        self.store = OutputStore()
        self.rows = RetainedRows()
        self.identity = ModelIdentity()
        self.probes: ProbeRows | None = None
        self.max_probe_count = MAX_PROBES
        #: Ingested rows that the live model has yet to reproduce.
        self.unverified_probes: ProbeRows | None = None
        #: What `find_known_keys` has found, or None if no run is from a file.
        self.key_corrections: Corrections | None = None
        self.section: str | None = None
        self._journal: Journal | None = None
        self._merged_sections: list[str] = []
        # What the journal already has.
        self._written_count = 0
        self._written_identity: dict[str, object] | None = None
        self._written_probe_keys: KeyArray = np.empty(0, np.uint64)

    @classmethod
    def from_record(cls, record: RunRecord) -> ModelVersion:
        version = cls()
        store, version.key_corrections = version.store, {}
        for batch in record.batches:
            store.remove_rows(batch.keys)
            if not batch.is_removal:
                store.add_rows(batch.keys, batch.outputs, batch.schema, batch.is_ingested)
        for chunk in record.row_chunks:
            version.rows.add_chunk(chunk)
        if record.probe_rows is not None:
            # Rows from a space with another encoding have other keys.
            probes = ProbeRows.from_rows(*record.probe_rows)
            probes = probes.select_rows(store.find_indices(probes.keys) >= 0)
            version.probes = probes if len(probes) else None
        if record.identity is None:
            version.identity.has_exact_keys = True
            version.identity.is_rounded = any(batch.is_ingested for batch in record.batches)
            version.measure_stored_noise()
        else:
            identity = dict(record.identity)
            version._restore_unverified_probes(identity.pop("unverified_keys", []))
            version.identity = ModelIdentity(**identity)
        if record.section is not None:
            version.section, version._written_count = record.section, len(store)
            version._written_identity = version._serialize_identity()
            version.rows.unwritten_chunks = []
            version._written_probe_keys = version.probes.keys if version.probes else store.keys[:0]
        return version

    @property
    def is_journaled(self) -> bool:
        return self._journal is not None

    def count_runs(self) -> int:
        """Count the stored runs, without the repeats that measure an outside simulator's noise."""
        if not self.identity.is_rounded:
            return len(self.store)
        repeats = self.store.find_indices(RepeatDesign.derive_repeat_keys(self.store.keys))
        return int(np.count_nonzero(repeats < 0))

    def to_record(self, start: int = 0, has_probes: bool = True) -> RunRecord:
        """Return the version with the runs from index ``start`` on."""
        store, (keys, outputs) = self.store, self.store.get_snapshot()
        outputs_tail = None if store.schema is None else outputs[start:]
        batch = RunBatch(keys[start:], outputs_tail, store.schema, store.is_ingested)
        probe_rows = self.probes.to_rows() if self.probes and has_probes else None
        chunks = [*self.rows.chunks.values()]
        return RunRecord([batch], self._serialize_identity(), probe_rows, self.section, [], chunks)

    def _serialize_identity(self) -> dict[str, Any]:
        """Include the ingested runs that lie among a model's own, which its probes could miss."""
        probes = self.unverified_probes if self.identity.fingerprints else None
        return asdict(self.identity) | ({"unverified_keys": probes.keys.tolist()} if probes else {})

    def _restore_unverified_probes(self, keys: list[int]) -> None:
        if keys and self.probes is not None:
            runs = self.rows.get_runs(self.probes.space)
            probes = ProbeRows(self.probes.space, runs.matrix, runs.keys)
            is_unverified = np.isin(runs.keys, np.array(keys, np.uint64))
            is_unverified &= self.store.find_indices(runs.keys) >= 0
            self.unverified_probes = probes.select_rows(is_unverified) or None

    def attach_journal(self, journal: Journal | None) -> None:
        if journal is not None:
            self._journal, self.section = journal, self.section or secrets.token_hex(8)
            if self.rows.unwritten_chunks is None:
                self.rows.unwritten_chunks = [*self.rows.chunks.values()]

    def check_journal(self) -> None:
        """Raise now, before any run is made, if the journal cannot be written."""
        if self._journal is not None:
            self._journal.append_record(RunRecord())

    def flush_journal(self) -> None:
        """Write what the journal lacks. Only a failure to write runs is an error."""
        if self._journal is None or not len(self.store):
            return
        record, probes = self.to_record(self._written_count, has_probes=False), self.probes
        identity, row_count = record.identity, len(record.batches[0].keys)
        record.identity = None if identity == self._written_identity else identity
        record.merged_sections = self._merged_sections
        record.row_chunks = self.rows.unwritten_chunks or []
        if probes is not None:
            unwritten = probes.select_rows(~np.isin(probes.keys, self._written_probe_keys))
            record.probe_rows = unwritten.to_rows() if unwritten else None
        updates = record.identity, record.probe_rows, record.merged_sections, record.row_chunks
        if not (row_count or any(updates)):
            return
        with suppress(*() if row_count else (InputError,)):  # The cache may be read-only.
            self._journal.append_record(record)
            self._written_count += row_count
            self.rows.unwritten_chunks = []
            self._written_identity, self._merged_sections = identity, []
            self._written_probe_keys = probes.keys if probes else self._written_probe_keys

    def remove_runs(self, is_removed: BoolArray) -> None:
        """Remove the runs where ``is_removed``, a mask over the store, is true."""
        if not is_removed.any():
            return
        self.flush_journal()
        keys = self.store.keys[is_removed]
        if self._journal is not None:
            self._journal.append_record(
                RunRecord([RunBatch(keys, is_removal=True)], section=self.section)
            )
            self._written_count -= len(keys)
        self.store.retain_rows(~is_removed)
        if self.probes is not None:
            self.probes = self.probes.select_rows(~np.isin(self.probes.keys, keys)) or None

    def is_same_model(self, other: ModelVersion) -> bool:
        """Return whether both have one identity, or were both ingested with no model."""
        first, second = self.identity, other.identity
        if not (first.fingerprints or second.fingerprints):
            return first.is_rounded and second.is_rounded
        digests = second.files | second.dependencies
        items = (first.files | first.dependencies).items()
        has_same_files = all(digests.get(name, digest) == digest for name, digest in items)
        return has_same_files and not {*first.fingerprints}.isdisjoint(second.fingerprints)

    def is_continuation_of(self, other: ModelVersion, ignore_identity: bool) -> bool:
        """Return whether the two share runs, with identical outputs, and no edit lies between."""
        keys, outputs = other.store.get_snapshot()
        is_shared = self.store.find_indices(keys) >= 0
        is_known = bool(self.identity.fingerprints and other.identity.fingerprints)
        return (
            (ignore_identity or not is_known or self.is_same_model(other))
            and bool(is_shared.any())
            and np.array_equal(self.store.get_outputs(keys[is_shared]), outputs[is_shared], True)
        )

    def merge_version(self, other: ModelVersion) -> bool:
        """Add the runs of ``other``, unless the two have conflicting outputs or schemas."""
        keys, outputs = other.store.get_snapshot()
        indices = self.store.find_indices(keys)
        is_new, tolerance = indices < 0, max(self.tolerance, other.tolerance)
        if other.store.schema != self.store.schema:
            return False
        if not is_new.all() and not (self.identity.noise or other.identity.noise):
            shared = self.store.values[indices[~is_new]]
            if compute_differences(shared, outputs[~is_new]).max() > tolerance:
                return False
        self.flush_journal()
        self.store.add_rows(
            keys[is_new], outputs[is_new], other.store.schema, self.store.is_ingested
        )
        if self.is_journaled and other.section is not None:  # The cache has those runs already.
            other.flush_journal()
            self._merged_sections = [*self._merged_sections, other.section]
            self._written_count = len(self.store)
        for chunk in other.rows.chunks.values():
            self.rows.add_chunk(chunk)
        if other.probes is not None:
            self.add_probes(other.probes)
        if self.key_corrections is None:
            self.key_corrections = other.key_corrections
        self.identity.merge_identity(other.identity)
        return True

    def collect_rows(self, space: InputSpace, design: Design, indices: IndexArray) -> None:
        """Sample rows and probe rows from the last stored runs: ``indices`` of ``design``."""
        start, count, probes = len(self.store) - len(indices), self.max_probe_count, self.probes
        keys, outputs = self.store.keys[start:], self.store.values[start:]
        self.rows.retain_rows(space, design, indices, keys)
        chosen = find_smallest_keys(keys, 8 * count)
        chosen = chosen[np.isfinite(outputs[chosen]).any(axis=1)][:count]
        if probes is not None and len(probes) >= count and probes.has_encoding_of(space):
            chosen = chosen[keys[chosen] < probes.keys[count - 1]]
        if len(chosen):
            self.add_probes(ProbeRows.from_design(space, design, indices[chosen], keys[chosen]))

    def add_probes(self, probes: ProbeRows) -> None:
        self.probes = probes.merge_rows(self.probes, self.max_probe_count)

    @property
    def tolerance(self) -> float:
        """The relative difference between two runs of a row that rounding error can explain.

        Reduced precision makes outputs depend on the batch, so it grows with the measured noise.
        """
        return max(0.01 if self.identity.is_rounded else 1e-5, min(4 * self.identity.noise, 0.02))

    def get_repeated_runs(self, keys: KeyArray) -> tuple[FloatArray, FloatArray]:
        """Return both outputs of each of ``keys`` that has two successful stored runs."""
        second = self.store.find_indices(RepeatDesign.derive_repeat_keys(keys))
        first, second = self.store.find_indices(keys[second >= 0]), second[second >= 0]
        pairs = self.store.values[np.stack([first[first >= 0], second[first >= 0]])]
        pairs = pairs[:, get_finite_row_mask(pairs).all(axis=0)]
        return pairs[0], pairs[1]

    def measure_stored_noise(self) -> None:
        """Update the measured noise from the repeated runs in the store."""
        first, second = self.get_repeated_runs(self.store.keys)
        if len(first):
            self.identity.add_repeats(compute_differences(first, second).max(), len(first))
