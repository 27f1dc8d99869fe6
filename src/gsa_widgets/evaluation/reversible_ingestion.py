"""Ingestion that can be tried on a copy of the runs, and undone."""

from collections.abc import Callable
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np

from .._types import FloatArray, KeyArray
from .evaluator import Evaluator
from .records import RunBatch

_T = TypeVar("_T")
#: The fields of a model's identity that ingestion changes.
_IDENTITY_FIELDS = ("is_rounded", "noise", "repeat_count")


def copy_stored_runs(evaluator: Evaluator) -> Evaluator:
    """Return an evaluator with the current runs, and neither a model nor a cache."""
    copy = Evaluator(None, policy=evaluator.policy)
    copy.restore_records([evaluator.version.to_record()], "")
    return copy


class ReversibleIngestion(Generic[_T]):
    """Calls ``ingest``, and keeps what the runs that it stored have replaced."""

    def __init__(self, evaluator: Evaluator, ingest: Callable[[], _T]) -> None:
        with evaluator.open_session():
            self._evaluator, self._version = evaluator, evaluator.version
            store = self._version.store
            keys, outputs = store.get_snapshot()
            before = self._capture_state(keys, outputs)
            self.result, self.is_applied = ingest(), True
            # Ingestion adds runs, and replaces those for which it has more finite outputs.
            is_replaced = _count_finite(store.get_outputs(keys)) > _count_finite(outputs)
            self._keys = np.concatenate([np.setdiff1d(store.keys, keys), keys[is_replaced]])
            batch, *rest = before
            batch = replace(batch, keys=keys[is_replaced], outputs=outputs[is_replaced])
            self._other_state = batch, *rest

    def set_applied(self, is_applied: bool) -> None:
        """Undo or redo the ingestion. Runs that the model has made on other rows are kept."""
        with self._evaluator.open_session():
            if is_applied == self.is_applied:
                return
            version, store = self._version, self._version.store
            is_affected = np.isin(store.keys, self._keys)
            current = self._capture_state(store.keys[is_affected], store.values[is_affected])
            batch, identity, probes, version.unverified_probes = self._other_state
            version.remove_runs(is_affected)
            if len(batch.keys):
                store.add_rows(batch.keys, batch.outputs, batch.schema, batch.is_ingested)
            if probes is not None and is_applied:
                version.add_probes(probes.select_rows(store.find_indices(probes.keys) >= 0))
            vars(version.identity).update(identity)
            version.flush_journal()
            self._other_state, self.is_applied = current, is_applied

    def _capture_state(self, keys: KeyArray, outputs: FloatArray) -> tuple:
        version, store = self._version, self._version.store
        batch = RunBatch(keys, outputs, store.schema, store.is_ingested)
        identity = {name: getattr(version.identity, name) for name in _IDENTITY_FIELDS}
        return batch, identity, version.probes, version.unverified_probes


def _count_finite(outputs: FloatArray) -> FloatArray:
    return np.isfinite(outputs).sum(axis=1)
