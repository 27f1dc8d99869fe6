"""Choose between a tree model's own ``predict`` and the kernel, by the size of the job."""

from __future__ import annotations

import copy
import importlib
from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._types import EncodedRows, FloatArray, IndexArray
from ...designs.design import Design, MatrixDesign
from ...designs.pick_freeze import is_standard_hybrid_design
from ...inputs.space import InputSpace
from ..estimators import EstimatorAdapter
from ..fitted_columns import FeatureAligner
from ..outputs import RawOutputs
from .cost import estimate_predict_seconds
from .flat_ensemble import UnsupportedModelError
from .pipelines import find_source_columns, get_final_estimator, is_columnwise, is_pipeline

if TYPE_CHECKING:
    from .libraries import ImportedEnsemble
    from .predictor import TreePredictor

_SUPPORTED_MODEL_CLASSES = {
    "sklearn": {
        f"{kind}{task}"
        for kind in ("RandomForest", "ExtraTrees", "GradientBoosting", "HistGradientBoosting")
        for task in ("Regressor", "Classifier")
    },
    "xgboost": {"Booster", "XGBRegressor", "XGBClassifier", "XGBRFRegressor", "XGBRFClassifier"},
    "lightgbm": {"Booster", "LGBMRegressor", "LGBMClassifier"},
}
#: Importing a model's trees takes about as long as its own ``predict`` on this many rows.
MIN_KERNEL_ROWS = 4096
#: The typical time to import numba and load the cached kernel.
_KERNEL_LOAD_SECONDS = 1.0
#: The limit on rows x features in memory. One-hot encoding can make very many features.
_MAX_FEATURE_CELLS = 1 << 25


class _KernelLoader:
    """Loads the kernel once the jobs of this process would cost more without it than loading."""

    is_ready = False
    _predict_seconds = 0.0

    def load_if_profitable(self, model: Any, row_count: int, input_count: int) -> bool:
        """Count a job that the kernel could evaluate, and return whether the kernel is loaded."""
        if not self.is_ready:
            self._predict_seconds += estimate_predict_seconds(model, row_count, input_count)
            if self._predict_seconds > _KERNEL_LOAD_SECONDS:
                self.load_kernel()
        return self.is_ready

    def load_kernel(self) -> None:
        importlib.import_module(f"{__package__}.predictor")
        self.is_ready = True


kernel_loader = _KernelLoader()


def is_tree_model(source: Any) -> bool:
    """Return whether the model has a supported class. A subclass may override ``predict``."""
    cls = type(get_final_estimator(source))
    return cls.__name__ in _SUPPORTED_MODEL_CLASSES.get(cls.__module__.partition(".")[0], ())


class TreeEnsembleAdapter(EstimatorAdapter):
    """A forest or boosted trees, optionally as the last step of a Pipeline."""

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        self.is_stateless = not is_pipeline(source)  # Its steps may be the user's own code.
        self._ensemble: ImportedEnsemble | None = None
        self._is_unsupported = False
        self._design: Design | None = None
        #: The size of the prepared job, until its first batch selects the kernel or ``predict``.
        self._undecided_row_count = 0
        self._predictor: TreePredictor | None = None

    def prepare_evaluation(self, design: Design, row_count: int, state: Hashable) -> None:
        if state != self._model_state:
            self._ensemble, self._is_unsupported = None, False
        super().prepare_evaluation(design, row_count, state)
        self._design, self._undecided_row_count, self._predictor = design, row_count, None

    def get_min_batch_size(self, space: InputSpace, design: Design) -> int:
        predictor = self._get_predictor(space, design)
        return 1 if predictor is None else predictor.rows_per_call

    def predict_batch(self, space: InputSpace, design: Design, index: IndexArray) -> RawOutputs:
        if predictor := self._get_predictor(space, design):
            return predictor.predict_rows(index), predictor.schema
        return super().predict_batch(space, design, index)

    def load_ensemble(self) -> ImportedEnsemble:
        """Import the current trees. Raise if the kernel cannot replace ``predict``."""
        from .libraries import import_ensemble

        if is_pipeline(self.source) and not is_columnwise(self.source[:-1]):
            raise UnsupportedModelError
        return import_ensemble(self.source)

    def compute_features(
        self, ensemble: ImportedEnsemble, space: InputSpace, rows: EncodedRows
    ) -> tuple[FloatArray, IndexArray]:
        """Return the features that the trees test for ``rows``, and each feature's input index."""
        aligner = FeatureAligner(self.source, space)

        def transform_rows(rows: EncodedRows) -> FloatArray:
            batch = aligner.build_batch(MatrixDesign(rows), np.arange(len(rows)))
            return ensemble.transform_batch(batch)

        if is_pipeline(self.source):
            feature_count = self.source[-1].n_features_in_
            probe_count = min(len(rows), feature_count) * len(space).bit_length()
            if max(len(rows), probe_count) * max(feature_count, len(space)) > _MAX_FEATURE_CELLS:
                raise UnsupportedModelError
            features = transform_rows(rows)
            return features, find_source_columns(transform_rows, rows, features)
        columns = np.arange(len(space)) if aligner.column_order is None else aligner.column_order
        order = ensemble.column_order
        return transform_rows(rows), columns if order is None else columns[order]

    def _get_predictor(self, space: InputSpace, design: Design) -> TreePredictor | None:
        """Return the prepared design's predictor, if it is worth creating and matches the model."""
        if design is not self._design or self._is_unsupported:
            return None
        row_count, self._undecided_row_count = self._undecided_row_count, 0
        min_row_count = MIN_KERNEL_ROWS if self._ensemble is None else MIN_KERNEL_ROWS // 4
        if row_count < min_row_count or not is_standard_hybrid_design(design):
            return self._predictor
        try:
            if kernel_loader.load_if_profitable(self.source, row_count, len(space)):
                from .predictor import TreePredictor

                ensemble = self._ensemble = self._ensemble or self.load_ensemble()
                reference = _make_single_threaded(self.source)
                predict = partial(self.predict_with_estimator, reference, space, design)
                rows = np.vstack([design.base, design.other])
                features = self.compute_features(ensemble, space, rows)
                self._predictor = TreePredictor(ensemble.flat_ensemble, design, *features, predict)
        except Exception:  # If the cause is the model itself, predict will raise it again.
            self._ensemble, self._is_unsupported = None, True
        return self._predictor


def _make_single_threaded(model: Any) -> Any:
    """Unset ``n_jobs`` in a copy: for a few rows, starting threads costs more than the work."""
    if is_pipeline(model):
        name, last = model.steps[-1]
        model = copy.copy(model)
        model.steps = [*model.steps[:-1], (name, _make_single_threaded(last))]
    elif hasattr(model, "estimators_") and getattr(model, "n_jobs", None) is not None:
        model = copy.copy(model)
        model.n_jobs = None
    return model
