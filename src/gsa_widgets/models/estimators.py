"""The adapter for fitted estimators. Class and cluster ids are never analysed as numbers."""

import json
import sys
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from .._types import FloatArray, IndexArray
from ..designs.design import Design
from ..inputs.space import InputSpace
from .base import BatchModelAdapter
from .fitted_columns import FeatureAligner
from .outputs import OutputSchema, RawOutputs, parse_batch_output
from .wrappers import flatten_steps, get_library_name, get_tags


class EstimatorAdapter(BatchModelAdapter):
    """An object with ``predict``. A classifier's outputs are its class probabilities."""

    _model_state: Hashable = None
    #: Whether ``predict`` returns several labels for a row. Measured once for each model state.
    _is_multilabel: bool | None = None

    def __reduce__(self) -> Any:
        # Workers get few rows at a time, which suits predict rather than a subclass's kernel.
        return EstimatorAdapter, (self.source,)

    def prepare_evaluation(self, design: Design, row_count: int, state: Hashable) -> None:
        if state != self._model_state:
            self._model_state, self._is_multilabel = state, None

    def predict_batch(self, space: InputSpace, design: Design, index: IndexArray) -> RawOutputs:
        return self.predict_with_estimator(self.source, space, design, index)

    def predict_with_estimator(
        self, estimator: Any, space: InputSpace, design: Design, index: IndexArray
    ) -> RawOutputs:
        """Evaluate rows with the own methods of ``estimator``, which is ``source`` or a copy."""
        aligner, row_count = FeatureAligner(estimator, space), len(index)
        batch = aligner.build_batch(design, index)
        classes = getattr(estimator, "classes_", None)
        if classes is None or not len(classes):  # CatBoost's regressors have an empty array.
            return _predict_without_classes(estimator, batch, row_count)
        if np.ndim(classes[0]):
            return _predict_several_targets(estimator, batch, classes)
        predict, predict_proba = estimator.predict, getattr(estimator, "predict_proba", None)
        if predict_proba is None and get_library_name(estimator) == "catboost":
            predict_proba = partial(predict, prediction_type="Probability")
            predict = partial(predict, prediction_type="Class")
        labels = tuple(pd.Index(classes).tolist())
        if predict_proba is None:
            predicted = np.asarray(predict(batch))
            if predicted.ndim == 2 and predicted.shape[1] > 1:
                return parse_batch_output(predicted, row_count)
            return _encode_one_hot(predicted, classes), OutputSchema(labels, "classes")
        values = parse_batch_output(predict_proba(batch), row_count)[0]
        if getattr(flatten_steps(estimator)[-1], "n_outputs_", None) == 1:
            self._is_multilabel = False
        elif self._is_multilabel is None:
            # Two labels and two classes have the same classes_ and the same probability shape.
            row = aligner.build_batch(design, index[:1])
            self._is_multilabel = _predicts_indicators(predict, row, values.shape[1])
        if not self._is_multilabel:
            return values, OutputSchema(labels, "classes")
        if len(labels) != values.shape[1]:  # classes_ holds the values of one label, 0 and 1.
            labels = tuple(range(values.shape[1]))
        return values, OutputSchema(labels, "multilabel")


def _predict_without_classes(estimator: Any, batch: Any, row_count: int) -> RawOutputs:
    """Evaluate a regressor, a ranker, a Booster, a clusterer, a mixture or an outlier detector."""
    if get_library_name(estimator) == "xgboost" and hasattr(estimator, "inplace_predict"):
        return _predict_with_xgboost_booster(estimator, batch, row_count)
    final = flatten_steps(estimator)[-1]
    estimator_type = getattr(get_tags(final), "estimator_type", None)
    if estimator_type == "outlier_detector" and hasattr(estimator, "decision_function"):
        scores = parse_batch_output(estimator.decision_function(batch), row_count)[0]
        return scores, OutputSchema(("score",))
    if estimator_type not in (None, "regressor") and hasattr(estimator, "predict_proba"):
        return _label_by_index(parse_batch_output(estimator.predict_proba(batch), row_count)[0])
    if estimator_type == "clusterer" and (ids := _get_cluster_ids(final)):
        return _encode_one_hot(estimator.predict(batch), ids), OutputSchema(ids, "classes")
    return parse_batch_output(estimator.predict(batch), row_count)


def _predict_several_targets(estimator: Any, batch: Any, classes: Any) -> RawOutputs:
    """Return one output for each 0/1 label, or for each class of each other target."""
    *transformers, final = flatten_steps(estimator)
    if is_chain := hasattr(final, "order_"):  # Its classes are in the order of the chain.
        classes = [classes[i] for i in np.argsort(final.order_)]
    is_binary = all(len(target) == 2 for target in classes)
    is_indicator = all({*target} <= {0, 1} for target in classes)
    # A ClassifierChain has probabilities only for binary targets.
    has_probabilities = hasattr(estimator, "predict_proba") and (is_binary or not is_chain)
    parts = estimator.predict_proba(batch) if has_probabilities else None
    if isinstance(parts, np.ndarray) and parts.ndim == 2:  # Only each target's second class.
        parts = [np.column_stack([1 - p, p]) for p in parts.T]
    if parts is None and is_binary:
        members = (
            [final] if hasattr(final, "decision_function") else getattr(final, "estimators_", ())
        )
        if len(members) and all(hasattr(member, "decision_function") for member in members):
            for transformer in transformers:
                batch = transformer.transform(batch) if hasattr(transformer, "transform") else batch
            scores = np.column_stack([member.decision_function(batch) for member in members])
            return parse_batch_output(scores, len(scores))
    if parts is None:
        parts = list(map(_encode_one_hot, np.asarray(estimator.predict(batch)).T, classes))
    if is_indicator:
        positive = [part @ np.equal(target, 1) for part, target in zip(parts, classes, strict=True)]
        return np.column_stack(positive), OutputSchema(tuple(range(len(classes))), "multilabel")
    labels = [f"{i}: {label}" for i, target in enumerate(classes) for label in target]
    return np.hstack(parts), OutputSchema(tuple(labels), "named")


def _predicts_indicators(predict: Callable[[Any], Any], row: Any, count: int) -> bool:
    """Return whether ``predict`` gives ``count`` values of 0 or 1 for ``row``, not one class."""
    try:
        values = parse_batch_output(predict(row), 1)[0]
    except Exception:  # The class is text, or only predict_proba is implemented.
        return False
    return values.size == count > 1 and {*values.flat} <= {0, 1}


def _predict_with_xgboost_booster(booster: Any, batch: Any, row_count: int) -> RawOutputs:
    config = json.loads(booster.save_config())["learner"]
    is_softmax = config["objective"]["name"] == "multi:softmax"
    if config["gradient_booster"]["name"] == "gblinear":  # It has no faster inplace_predict.
        matrix = sys.modules["xgboost"].DMatrix(batch)
        has_names = matrix.feature_names is not None
        returned = booster.predict(matrix, output_margin=is_softmax, validate_features=has_names)
    else:
        returned = booster.inplace_predict(batch, predict_type="margin" if is_softmax else "value")
    values, schema = parse_batch_output(returned, row_count)
    return _label_by_index(softmax(values, axis=1)) if is_softmax else (values, schema)


def _get_cluster_ids(clusterer: Any) -> tuple[int, ...]:
    if hasattr(clusterer, "cluster_centers_"):
        return tuple(range(len(clusterer.cluster_centers_)))
    labels = getattr(clusterer, "subcluster_labels_", getattr(clusterer, "labels_", ()))
    return tuple(np.unique(labels).tolist())


def _encode_one_hot(predicted: Any, classes: Any) -> FloatArray:
    return (np.reshape(np.asarray(predicted), (-1, 1)) == np.asarray(classes)).astype(float)


def _label_by_index(probabilities: FloatArray) -> RawOutputs:
    return probabilities, OutputSchema(tuple(range(probabilities.shape[1])), "classes")
