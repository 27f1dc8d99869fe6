"""What a method may use: the inputs, the settings and a source of outputs."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from .._types import BoolArray, EncodedRows, FloatArray, KeyArray
from ..designs.base_rows import build_sample_design
from ..designs.design import Design, MatrixDesign, StackedDesign
from ..designs.run_list import RunList
from ..errors import GSAError
from ..evaluation.failures import create_failed_rows_error, get_finite_row_mask
from ..evaluation.observed import ObservedOutputs, ObservedRows
from ..evaluation.scheduler import ProgressCallback
from ..evaluation.source import OutputSource, StoredOutputs
from ..evaluation.stored_runs import list_stored_runs
from ..inputs.constraint import mark_feasible_rows
from ..inputs.grouping import Grouping
from ..inputs.sampler import Sampler
from ..inputs.space import InputSpace
from ..inputs.support import find_unsupported_cells
from ..models.output_transform import (
    OutputSelector,
    is_failure_indicator,
    is_logit,
    transform_outputs,
)
from ..models.outputs import OutputSchema
from ..surrogates.surrogate import Surrogate

_MISSING_Y_HINT = "Fill in y, or pass failed='drop' to exclude those rows."


@dataclass(frozen=True, eq=False)
class AnalysisContext:
    """A study's settings, frozen for one analysis.

    ``observed`` is set when there is data and no model. ``evaluator`` then holds a surrogate.
    """

    space: InputSpace
    grouping: Grouping
    sampler: Sampler
    evaluator: OutputSource
    seed: int = 0
    output: OutputSelector = None
    drop_failed: bool = False
    observed: ObservedOutputs | None = None
    #: Whether the study has ``y`` as well as a model.
    has_unused_target: bool = False
    progress: ProgressCallback | None = None
    _used_keys: list[KeyArray] = field(default_factory=list)

    @property
    def is_dependent(self) -> bool:
        """Whether rows are drawn with the dependence between inputs."""
        return self.sampler.name != "independent"

    @property
    def allows_failures(self) -> bool:
        """Whether evaluation continues past a failed run: to drop it, or to analyse failure."""
        return self.drop_failed or is_failure_indicator(self.output, self.evaluator.schema)

    @property
    def surrogate(self) -> Surrogate | None:
        """The model fitted to the data, if the study has no other."""
        model = self.evaluator.model
        return model if isinstance(model, Surrogate) else None

    def get_surrogate_exclusion_reason(self) -> str:
        """Return why no surrogate can replace the missing model, or "" if one can."""
        try:
            if self.surrogate is not None:
                self.surrogate.validate_fit(self.output, True, self.raise_if_cancelled)
        except GSAError as error:
            return str(error)
        return ""

    def get_shared_sample(self, n: int) -> MatrixDesign:
        """Return the ``n`` rows that given-data methods share: observed ones, with no model."""
        if self.observed is not None:
            return self.observed.sample_rows(n, self.seed)
        return build_sample_design(self.sampler, n, self.seed)

    def get_stored_runs(self) -> RunList:
        """Return the retained runs within the inputs' support, failed ones too, as they arrived."""
        runs = list_stored_runs(self.evaluator, self.space)
        is_outside = find_unsupported_cells(self.space, runs.matrix).any(axis=1)
        is_outside |= ~mark_feasible_rows(self.space, runs.matrix)
        return runs.select_rows(np.flatnonzero(~is_outside))

    def append_rows(self, runs: RunList, rows: EncodedRows) -> RunList:
        """Return ``runs`` followed by ``rows``, which need not be stored."""
        return runs.concatenate_runs(RunList(rows, keys=self.compute_keys(MatrixDesign(rows))))

    def restrict_to_stored_runs(self, allow_missing: bool = False) -> AnalysisContext:
        """Return a context that never calls the model. A missing run raises or has failed."""
        stored = StoredOutputs(self.evaluator, allow_missing)
        drop_failed = self.drop_failed or allow_missing
        return replace(self, evaluator=stored, drop_failed=drop_failed, _used_keys=[])

    def compute_keys(self, design: Design) -> KeyArray:
        return self.evaluator.compute_keys(self.space, design)

    def count_missing_runs(self, design: Design) -> int:
        return len(self.evaluator.find_missing_rows(self.compute_keys(design)))

    def find_missing_runs(self, design: Design) -> BoolArray:
        """Return the mask of the rows that an evaluated design lacks, by block and slot."""
        is_missing = np.zeros(len(design), bool)
        if self.evaluator.allows_missing and not isinstance(design, ObservedRows):
            is_missing = ~self.evaluator.is_stored(self.compute_keys(design))
        return is_missing.reshape(design.block_count, -1)

    def evaluate(self, design: Design) -> tuple[FloatArray, Sequence[Hashable]]:
        """Return the quantity of interest and its labels.

        It is read-only, with shape ``(blocks, block_size, outputs)``, and replicates count as
        further outputs. A failed run raises or, with ``drop_failed``, is not finite.
        """
        if isinstance(design, StackedDesign):
            # Adapters have faster paths for the parts than for their rows in a mixture.
            parts = [self.evaluate(part) for part in design.parts]
            return np.concatenate([values for values, _ in parts], axis=1), parts[0][1]
        if isinstance(design, ObservedRows):
            raw = design.raw_outputs
        else:
            if self.surrogate is not None:
                self.surrogate.validate_fit(self.output, self.drop_failed, self.raise_if_cancelled)
            raw, keys = self.evaluator.evaluate(
                self.space, design, self.allows_failures, self.progress
            )
            self._used_keys.append(keys)
        values, labels = self.transform_outputs(raw, design)
        if self.evaluator.allows_missing:  # output=np.isnan would count a missing run as failed.
            values = np.where(self.find_missing_runs(design).reshape(-1, 1), np.nan, values)
        if not self.drop_failed and not np.isfinite(values).all():
            hint = _MISSING_Y_HINT if isinstance(design, ObservedRows) else ""
            raise create_failed_rows_error(self.space, design, ~get_finite_row_mask(values), hint)
        return values.reshape(design.block_count, design.block_size, -1), labels

    def evaluate_mean_response(self, design: Design) -> FloatArray:
        """Return the values of `evaluate`, averaged over replicates."""
        y = self.evaluate(design)[0]
        return y.reshape(*y.shape[:2], self.count_replicates(design), -1).mean(axis=2)

    def transform_outputs(
        self, raw: FloatArray, design: Design
    ) -> tuple[FloatArray, Sequence[Hashable]]:
        """Compute the quantity of interest, and its labels, from raw outputs of ``design``."""
        schema = self._get_schema(design)
        values, labels = transform_outputs(self.output, raw.reshape(-1, len(schema.labels)), schema)
        if schema.replicate_count == 1:
            return values, labels
        return values.reshape(len(raw), -1), [*labels] * schema.replicate_count

    def count_replicates(self, design: Design) -> int:
        """Return the number of replicates in the outputs of an evaluated design."""
        return self._get_schema(design).replicate_count

    def get_output_kind(self, design: Design) -> str:
        """Return "probability", "logit" or "value", for an evaluated design."""
        schema = self._get_schema(design)
        if is_logit(self.output, schema):
            return "logit"
        is_probability = schema.kind in ("classes", "multilabel")
        return "probability" if is_probability and not callable(self.output) else "value"

    def raise_if_cancelled(self) -> None:
        """Let the user cancel a long computation that does not call the model."""
        if self.progress is not None:
            self.progress(0, 0)

    @property
    def model_runs(self) -> int:
        """The distinct model runs that this analysis has used, whenever they were made."""
        if len(self._used_keys) < 2:
            return sum(map(len, self._used_keys))
        return len(pd.unique(np.concatenate(self._used_keys)))

    def _get_schema(self, design: Design) -> OutputSchema:
        schema = design.schema if isinstance(design, ObservedRows) else self.evaluator.schema
        assert schema is not None
        return schema
