"""A model fitted to ``X`` and ``y``, for the methods that evaluate their own designs."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._types import BoolArray, FloatArray, IndexArray
from ..designs.design import Design
from ..errors import InputError, ModelError
from ..evaluation.observed import ObservedOutputs, ObservedRows
from ..inputs.batch_formats import ArrayFormat, to_dense
from ..inputs.space import InputSpace
from ..inputs.standardize import DataMatrix
from ..models.base import BatchResult, ModelAdapter
from ..models.factory import create_adapter
from ..models.output_transform import OutputSelector, select_output_columns, transform_outputs
from .duplicate_rows import group_duplicate_rows
from .extrapolation import ObservedRange, raise_if_extrapolating
from .residuals import (
    MAX_RESIDUAL_ROWS,
    compute_design_effect,
    compute_kurtosis,
    compute_missed_share,
)
from .scoring import score_predictions
from .stability import STABILITY_ROWS, mark_stable_effects
from .validation import ValidationScheme, create_validation_scheme
from .wide import MAX_SCREENED_COLUMNS, WideTableAdapter

_MIN_TRAINING_ROWS, _MAX_TRAINING_ROWS, _MAX_TRAINING_CELLS = 10, 100_000, 20_000_000
#: Up to this many outputs, each gets its own model. More share one.
_MAX_SEPARATE_MODELS = 8
_UNSTORED_BATCH_BYTES = 1 << 22


@dataclass(frozen=True, eq=False)
class SurrogateFidelity:
    """A surrogate's accuracy on held-out rows, for the quantity of interest.

    ``observed`` and ``predicted`` have shape ``(rows, outputs)``. ``scores`` holds each output's
    R2, which for classes is the Brier skill score, and ``beats_baseline`` whether it is
    significantly over 0. ``excluded_row_count`` counts the rows where y is missing.
    ``is_effect_confirmed``, of shape ``(columns, outputs)``, marks the significant effects.
    ``validation`` says which rows were held out, and ``group_ids`` which of them together.
    ``row_count`` also counts the rows that were never held out. ``get_tested_rows(count)`` returns
    the inputs of the first ``count`` held-out rows.
    """

    name: str
    labels: Sequence[Hashable]
    observed: FloatArray
    predicted: FloatArray
    scores: FloatArray
    beats_baseline: BoolArray
    excluded_row_count: int
    is_effect_confirmed: BoolArray
    validation: str
    has_dependent_rows: bool
    group_ids: IndexArray
    row_count: int
    get_tested_rows: Callable[[int], DataMatrix]

    @property
    def mean_score(self) -> float:
        """The mean score of the outputs that get indices or, if none does, of all."""
        scores = self.scores[self.beats_baseline] if self.beats_baseline.any() else self.scores
        return float(np.nan_to_num(scores).mean())

    @property
    def attrs(self) -> dict[str, Any]:
        """The attributes of a result that rests on the surrogate."""
        return {
            "surrogate": self.name,
            "surrogate_score": self.mean_score,
            "surrogate_validation": self.validation,
        }

    @cached_property
    def missed_share(self) -> FloatArray:
        """A bound on the share of each true output's variance that the surrogate misses."""
        residuals = self.observed - self.predicted
        residuals /= np.fmax.reduce(np.abs(residuals)).clip(1e-300)
        row_count = self.row_count / compute_design_effect(residuals, self.group_ids)
        rows = self.get_tested_rows(MAX_RESIDUAL_ROWS)
        return compute_missed_share(rows, residuals[:MAX_RESIDUAL_ROWS], self.scores, row_count)

    @cached_property
    def relative_sampling_error(self) -> FloatArray:
        """The relative error of an effect's size, since the rows only sample the inputs."""
        predicted = self.predicted / np.fmax.reduce(np.abs(self.predicted)).clip(1e-300)
        row_count = self.row_count / compute_design_effect(predicted, self.group_ids)
        # One input's effect can have heavier tails than the sum of all.
        return np.sqrt((compute_kurtosis(predicted).clip(3) - 1) / (2 * row_count))


@dataclass(frozen=True, eq=False)
class _Submodel:
    """Predicts some outputs as ``center + scale * adapter``, or as ``center`` with no adapter."""

    output_indices: IndexArray
    name: str
    adapter: ModelAdapter | None
    center: FloatArray
    scale: FloatArray
    refits: Sequence[ModelAdapter] = ()
    refit_weights: FloatArray | float = 0

    def predict_rows(self, space: InputSpace, design: Design, index: IndexArray) -> FloatArray:
        from .model_selection import disable_multithreading

        outputs = np.zeros((len(index), len(self.center)))
        with disable_multithreading():
            batches = [*self.adapter.evaluate_rows(space, design, index)] if self.adapter else []
        for batch in batches:
            if batch.error is not None:
                raise ModelError(f"The surrogate failed: {batch.error}") from batch.error
            assert batch.values is not None and batch.schema is not None
            # A classifier has no column for a class that was absent from its training rows.
            classes = batch.schema.labels if batch.schema.kind == "classes" else None
            columns = np.array(classes or range(outputs.shape[1]))
            outputs[np.ix_(np.searchsorted(index, batch.row_indices), columns)] = batch.values
        return self.center + self.scale * outputs


class Surrogate(ModelAdapter):
    """A model that is fitted on first use. The fit depends only on the data and on ``cv``."""

    is_stateless = True

    def __init__(self, observed: ObservedOutputs, cv: Any = None) -> None:
        super().__init__(observed)
        self.observed, self.cv = observed, cv
        self._lock = threading.Lock()
        self._submodels: list[_Submodel] = []
        self._encoded_space_cache: tuple[InputSpace, InputSpace] | None = None
        self._fidelity_cache: tuple[OutputSelector, SurrogateFidelity] | None = None

    def validate_fit(
        self, output: OutputSelector, drop_failed: bool, raise_if_cancelled: Callable[[], None]
    ) -> None:
        """Raise `ModelError` unless the surrogate predicts ``output`` better than its mean."""
        if not drop_failed:
            self.observed.raise_if_incomplete(output)
        fidelity = self.get_fidelity(output, raise_if_cancelled)
        if np.isnan(fidelity.scores).all():
            raise ModelError(
                "The output is constant in the data, so no input has an effect to measure. "
                "Check y and output=."
            )
        if reason := self.get_spurious_fit_reason(output):
            raise ModelError(reason)
        if not fidelity.beats_baseline.any():
            raise ModelError(
                f"The best surrogate ({fidelity.name}) predicts y no better than its mean: its "
                f"cross-validated R² is {fidelity.mean_score:.2f}. Its indices would describe "
                "noise. Check that the rows of X and y are in the same order, or add rows or "
                "inputs. The given-data methods, such as 'delta' and 'pawn', still run."
            )

    @property
    def has_dependent_rows(self) -> bool:
        """Whether the rows are repeated subjects or a time series. This fits no model."""
        has_rows = len(self._order) > 0 and self._duplicate_ids.max() + 1 >= _MIN_TRAINING_ROWS
        return bool(has_rows) and self._scheme.has_dependent_rows

    def get_grouped_rows(self, n: int) -> tuple[ObservedRows, IndexArray]:
        """Return up to ``n`` training rows, and the ids of the groups that validation holds out."""
        order, observed = self._order[:n], self.observed
        rows, outputs = observed.space.get_data_rows(order), observed.raw_outputs[order]
        design = ObservedRows(rows, raw_outputs=outputs, schema=observed.schema)
        return design, self._scheme.group_ids[:n]

    def get_spurious_fit_reason(self, output: OutputSelector) -> str:
        """Return why every method would rank noise on dependent rows, or "" if none would."""
        if not self.has_dependent_rows:
            return ""
        fidelity = self.get_fidelity(output)
        if fidelity.beats_baseline.any() or np.isnan(fidelity.scores).all():
            return ""
        return (
            f"The rows are not independent, so validation held out {fidelity.validation}. There "
            f"the best surrogate ({fidelity.name}) predicts y no better than its mean or a chance "
            f"trend: its R² is {fidelity.mean_score:.2f}. Any ranking would describe noise. Add "
            "subjects, periods or inputs, or pass cv= to choose the held-out rows."
        )

    def get_fidelity(
        self, output: OutputSelector, raise_if_cancelled: Callable[[], None] = lambda: None
    ) -> SurrogateFidelity:
        """Return the held-out predictions of ``output``, and their scores."""
        submodels = self._get_submodels(raise_if_cancelled)
        cached = self._fidelity_cache
        if cached is not None and cached[0] is output and not callable(output):
            return cached[1]
        schema, is_tested = self.observed.schema, np.isfinite(self._predictions).any(axis=1)
        y, predicted = self._y[is_tested], self._predictions[is_tested]
        if callable(output):
            y, labels = transform_outputs(output, y, schema)
            predicted, _ = transform_outputs(output, predicted, schema)
            scores, beats_baseline = score_predictions(
                y, predicted, self._scheme.select_rows(is_tested)
            )
            is_confirmed = self._is_confirmed.any(axis=1, keepdims=True).repeat(len(labels), axis=1)
        else:  # Log-odds are scored as probabilities, since those of a label are infinite.
            columns = list(select_output_columns(output, schema))
            labels = [schema.labels[column] for column in columns]
            y, predicted = y[:, columns], predicted[:, columns]
            scores, beats_baseline = self._scores[columns], self._beats_baseline[columns]
            is_confirmed = self._is_confirmed[:, columns]
            submodels = [part for part in submodels if np.isin(part.output_indices, columns).any()]
        name = ", ".join(dict.fromkeys(submodel.name for submodel in submodels))
        excluded_row_count = int(self.observed.get_missing_mask(output).sum())
        data = self.observed.space.data
        assert data is not None
        fidelity = SurrogateFidelity(
            name,
            labels,
            y,
            predicted,
            scores,
            beats_baseline,
            excluded_row_count,
            is_confirmed & beats_baseline,
            self._scheme.description,
            self._scheme.has_dependent_rows,
            self._scheme.group_ids[is_tested],
            len(is_tested),
            lambda count: data[self._order[is_tested][:count]],
        )
        self._fidelity_cache = output, fidelity
        return fidelity

    def prepare_evaluation(self, design: Design, row_count: int, state: Hashable) -> None:
        raise_if_extrapolating(self.observed.space, self._observed_range, design)
        for adapter in self._get_adapters():
            adapter.prepare_evaluation(design, row_count, state)

    def get_max_batch_size(self, space: InputSpace, design: Design, max_bytes: int) -> int:
        adapters = self._get_adapters()
        sizes = (adapter.get_max_batch_size(space, design, max_bytes) for adapter in adapters)
        return min(sizes, default=super().get_max_batch_size(space, design, max_bytes))

    def get_min_batch_size(self, space: InputSpace, design: Design) -> int:
        space = self._get_encoded_space(space)
        sizes = (adapter.get_min_batch_size(space, design) for adapter in self._get_adapters())
        return max(sizes, default=1)

    def evaluate_rows(
        self, space: InputSpace, design: Design, index: IndexArray
    ) -> Iterator[BatchResult]:
        space = self._get_encoded_space(space)
        values = [part.predict_rows(space, design, index) for part in self._get_submodels()]
        yield BatchResult(index, np.hstack(values), self.observed.schema)

    def predict_rows(self, space: InputSpace, design: Design, index: IndexArray) -> FloatArray:
        """Return the raw outputs of the rows at ``index``, without storing them."""
        size = self.get_max_batch_size(space, design, _UNSTORED_BATCH_BYTES)
        batches = np.array_split(index, -(-len(index) // size))
        results = (result for i in batches for result in self.evaluate_rows(space, design, i))
        return np.vstack([np.asarray(result.values) for result in results])

    def iter_refits(self) -> Iterator[tuple["Surrogate", float]]:
        """Yield this surrogate as fitted to each subsample, with the weight of `SelectedModel`."""
        from .model_selection import REFIT_COUNT

        submodels = self._get_submodels()
        weights = np.max([part.refit_weights * np.ones(REFIT_COUNT) for part in submodels], axis=0)
        for k, weight in enumerate(weights):
            refit = copy(self)
            refit._submodels = [
                replace(part, adapter=part.refits[k]) if part.refits else part for part in submodels
            ]
            yield refit, weight

    def is_effect_stable(self, column: int, output: OutputSelector, output_index: int) -> bool:
        """Return whether held-out rows confirm an effect, and the refits agree on its direction."""
        if not self.get_fidelity(output).is_effect_confirmed[column, output_index]:
            return False
        if callable(output):
            return bool(self._is_stable[column].any())
        raw_index = select_output_columns(output, self.observed.schema)[output_index]
        return bool(self._is_stable[column, raw_index])

    @cached_property
    def _is_stable(self) -> BoolArray:
        space, is_stable = self.observed.space, self._is_confirmed.copy()
        columns = np.flatnonzero(is_stable.any(axis=1))
        rows = space.get_data_rows(self._order[:STABILITY_ROWS])
        refits = [(refit.predict_rows, weight) for refit, weight in self.iter_refits()]
        is_stable[columns] &= mark_stable_effects(space, rows, columns, self.predict_rows, refits)
        return is_stable

    def _get_adapters(self) -> list[ModelAdapter]:
        return [submodel.adapter for submodel in self._get_submodels() if submodel.adapter]

    def _get_encoded_space(self, space: InputSpace) -> InputSpace:
        """Return ``space`` with batches as arrays of codes, which the estimators were fitted to."""
        cached = self._encoded_space_cache
        if cached is None or cached[0] is not space:
            cached = self._encoded_space_cache = space, replace(space, layout=ArrayFormat())
        return cached[1]

    def _get_submodels(
        self, raise_if_cancelled: Callable[[], None] = lambda: None
    ) -> list[_Submodel]:
        with self._lock:
            self._submodels = self._submodels or self._fit_submodels(raise_if_cancelled)
            return self._submodels

    @cached_property
    def _order(self) -> IndexArray:
        """The shuffled indices of the training rows."""
        data, y = self.observed.space.data, self.observed.raw_outputs
        assert data is not None
        order = self.observed.get_shuffled_indices(0)
        # Model selection keeps several copies of y. A sparse matrix's size counts its non-zeros.
        cells_per_row = 4 * y.shape[1] + data.size // len(y)
        max_rows = np.clip(_MAX_TRAINING_CELLS // cells_per_row, 500, _MAX_TRAINING_ROWS)
        return order[np.isfinite(y[order]).any(axis=1)][:max_rows]

    @cached_property
    def _duplicate_ids(self) -> IndexArray:
        space, order = self.observed.space, self._order
        if len(space) <= MAX_SCREENED_COLUMNS:
            keys, is_discrete = space.get_data_rows(order), not space.is_continuous.any()
        else:  # So many columns never cover a grid, so each row's hash is enough.
            keys, is_discrete = space.row_hashes[order, None].view(np.int64), False
        return group_duplicate_rows(keys, self.observed.raw_outputs[order], is_discrete)

    @cached_property
    def _scheme(self) -> ValidationScheme:
        return create_validation_scheme(self.observed, self._order, self._duplicate_ids, self.cv)

    @cached_property
    def _observed_range(self) -> ObservedRange:
        data, has_output = self.observed.space.data, np.isfinite(self.observed.raw_outputs)
        assert data is not None
        return ObservedRange(data if has_output.all() else data[has_output.any(axis=1)])

    def _fit_submodels(self, raise_if_cancelled: Callable[[], None]) -> list[_Submodel]:
        space, self._y = self.observed.space, self.observed.raw_outputs[self._order]
        assert space.data is not None
        _raise_if_too_few_rows(self._duplicate_ids)
        rows, k = space.data[self._order], self._y.shape[1]
        rows = to_dense(rows) if len(space) <= MAX_SCREENED_COLUMNS else rows
        self._predictions = np.full(self._y.shape, np.nan)
        self._scores, self._beats_baseline = np.full(k, np.nan), np.zeros(k, bool)
        self._is_confirmed = np.zeros((len(space), k), bool)
        is_shared = self.observed.schema.kind == "classes" or k > _MAX_SEPARATE_MODELS
        output_sets = np.arange(k).reshape(1 if is_shared else k, -1)
        return [self._fit_submodel(rows, outputs, raise_if_cancelled) for outputs in output_sets]

    def _fit_submodel(
        self, rows: DataMatrix, outputs: IndexArray, raise_if_cancelled: Callable[[], None]
    ) -> _Submodel:
        from .model_selection import TrainingTask, select_model
        from .regressors import create_candidate_models

        is_complete = np.asarray(np.isfinite(self._y[:, outputs]).all(axis=1))
        cells = np.ix_(np.flatnonzero(is_complete), outputs)
        y, rows = self._y[cells], rows if is_complete.all() else rows[is_complete]
        _raise_if_too_few_rows(self._duplicate_ids[is_complete])
        scheme = self._scheme.select_rows(is_complete)
        if (y == y[0]).all():
            self._predictions[cells] = y
            return _Submodel(outputs, "constant", None, y[0], np.zeros(len(outputs)))
        mean, span = y.mean(axis=0), np.ptp(y, axis=0)
        span = np.where(span > 0, span, 1)  # Dividing by it first keeps the squares finite.
        center, scale = mean, span * np.maximum(((y - mean) / span).std(axis=0), 1e-9)
        if is_classification := self.observed.schema.kind == "classes":
            center, scale = np.zeros(len(outputs)), np.ones(len(outputs))
        is_nominal, budget_share = self.observed.space.is_nominal, len(outputs) / self._y.shape[1]
        candidates = create_candidate_models(rows, len(outputs), is_classification, budget_share)
        target = (y - center) / scale
        task = TrainingTask(rows, target, is_nominal, is_classification, scheme, raise_if_cancelled)
        selected = select_model(candidates, task)
        model, predictions = selected.model, center + scale * selected.predictions
        self._predictions[cells] = predictions
        self._scores[outputs], beats_baseline = score_predictions(y, predictions, scheme)
        self._beats_baseline[outputs] = beats_baseline
        self._is_confirmed[:, outputs] = selected.is_confirmed[:, None]
        if not beats_baseline.any():
            return _Submodel(outputs, model.name, None, mean, np.zeros(len(outputs)))
        if model.columns is not None and len(model.columns) == rows.shape[1]:
            adapter = create_adapter(model.estimator)
        else:
            adapter = WideTableAdapter(model.estimator, model.columns)
        # An output that cannot be predicted stays at its mean, and so gets no indices.
        center, scale = np.where(beats_baseline, center, mean), scale * beats_baseline
        refits = [WideTableAdapter(refit.estimator, refit.columns) for refit in selected.refits]
        return _Submodel(
            outputs, model.name, adapter, center, scale, refits, selected.refit_weights
        )


def _raise_if_too_few_rows(duplicate_ids: IndexArray) -> None:
    if (count := len(np.unique(duplicate_ids))) < _MIN_TRAINING_ROWS:
        raise InputError(
            f"A surrogate needs at least {_MIN_TRAINING_ROWS} distinct rows with a value of y, "
            f"but there are {count}. Add rows, or pass the model."
        )
