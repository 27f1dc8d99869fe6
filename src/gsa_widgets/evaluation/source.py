"""The interface through which analyses get outputs."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from .._types import BoolArray, FloatArray, IndexArray, KeyArray
from ..designs.design import Design
from ..designs.feasibility import validate_feasibility
from ..designs.hashing import get_hasher
from ..designs.key_search import find_known_keys
from ..errors import MissingRunsError
from ..inputs.space import InputSpace
from ..models.base import ModelAdapter
from ..models.outputs import OutputSchema
from .failures import create_all_failed_error
from .identity import ReusePolicy
from .scheduler import ProgressCallback
from .store import find_first_occurrences
from .version import ModelVersion


class OutputSource(ABC):
    """The stored outputs of one version of a model. `Evaluator` can also add to them."""

    #: Whether `evaluate` computes the runs that are not stored.
    can_evaluate = False
    policy = ReusePolicy()
    #: Whether runs that are not stored count as failed.
    allows_missing = False

    @property
    @abstractmethod
    def model(self) -> ModelAdapter | None: ...

    @property
    @abstractmethod
    def version(self) -> ModelVersion:
        """Outside this package, it serves only as a token that changes when the model does."""

    @property
    @abstractmethod
    def is_stochastic(self) -> bool: ...

    @property
    def schema(self) -> OutputSchema | None:
        return self.version.store.schema

    @property
    def evaluation_count(self) -> int:
        return len(self.version.store)

    @property
    def has_ingested_runs(self) -> bool:
        return self.version.identity.is_rounded

    @property
    def has_previous_designs(self) -> bool:
        """Whether an earlier version of the sampler may have drawn some of the stored runs."""
        return self.version.identity.has_exact_keys or self.version.identity.has_previous_designs

    def open_session(self) -> AbstractContextManager[None]:
        """Keep `version` fixed for one analysis."""
        return nullcontext()

    def count_probes(self, new_run_count: int) -> int:
        """Return the probe runs that making ``new_run_count`` runs would add."""
        return 0

    def compute_keys(self, space: InputSpace, design: Design) -> KeyArray:
        """Return the key under which each row of ``design`` is, or would be, stored."""
        version, hasher = self.version, get_hasher(space)
        if version.key_corrections is None:
            return design.compute_keys(hasher)
        is_exact = version.identity.has_exact_keys
        return find_known_keys(design, hasher, self.is_stored, version.key_corrections, is_exact)

    def is_stored(self, keys: KeyArray) -> BoolArray:
        return self.version.store.find_indices(keys) >= 0

    def find_missing_rows(self, keys: KeyArray) -> IndexArray:
        """Return the first index of each key that is not stored."""
        indices = find_first_occurrences(keys)
        return indices[~self.is_stored(keys[indices])]

    def get_outputs(self, keys: KeyArray) -> FloatArray:
        """Return the raw outputs of ``keys``, with NaN for failed or missing runs."""
        return self.version.store.get_outputs(keys)

    def get_repeated_runs(self, keys: KeyArray | None = None) -> tuple[FloatArray, FloatArray]:
        """Return both raw outputs of the rows, among ``keys`` or all, that were stored twice."""
        return self.version.get_repeated_runs(self.version.store.keys if keys is None else keys)

    def evaluate(
        self,
        space: InputSpace,
        design: Design,
        drop_failed: bool = False,
        progress: ProgressCallback | None = None,
    ) -> tuple[FloatArray, KeyArray]:
        """Return the raw outputs of every row, read-only, and the distinct keys of their runs.

        A failed run's outputs are NaN. A row that raises ends the call, unless ``drop_failed``.
        """
        with self.open_session():
            keys = self.compute_keys(space, design)
            indices = find_first_occurrences(keys)
            if self.can_evaluate:
                validate_feasibility(space, design, indices)
            self._complete_runs(space, design, keys, indices, drop_failed, progress)
            if self.schema is None:
                raise create_all_failed_error(len(indices), None)
            return self.get_outputs(keys), keys if len(indices) == len(keys) else keys[indices]

    def _complete_runs(
        self,
        space: InputSpace,
        design: Design,
        keys: KeyArray,
        indices: IndexArray,
        drop_failed: bool,
        progress: ProgressCallback | None,
    ) -> None:
        """Ensure that the distinct rows at ``indices`` are stored."""
        missing_count = np.count_nonzero(~self.is_stored(keys[indices]))
        if missing_count and not self.allows_missing:
            raise MissingRunsError(
                f"This needs {missing_count:,} runs that the study lacks, and it has no model. "
                "Give it one, or export the design, run it elsewhere and ingest the outputs. "
                "If some are in, run(..., partial=True) analyses the complete blocks."
            )


class StoredOutputs(OutputSource):
    """The outputs that ``source`` has stored. It never calls the model, so it needs no lock."""

    def __init__(self, source: OutputSource | None = None, allow_missing: bool = False) -> None:
        self._model = source.model if source else None
        self._version = source.version if source else ModelVersion()
        self._is_stochastic = source is not None and source.is_stochastic
        self.policy, self.allows_missing = source.policy if source else self.policy, allow_missing

    @property
    def model(self) -> ModelAdapter | None:
        return self._model

    @property
    def version(self) -> ModelVersion:
        return self._version

    @property
    def is_stochastic(self) -> bool:
        return self._is_stochastic
