"""Pipelines whose transformers compute each feature from a single input column."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._types import EncodedRows, FloatArray, IndexArray

_COLUMNWISE_TRANSFORMERS = {
    *("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"),
    *("PowerTransformer", "QuantileTransformer", "KBinsDiscretizer", "Binarizer"),
    *("OneHotEncoder", "OrdinalEncoder", "TargetEncoder", "SimpleImputer", "MissingIndicator"),
    *("VarianceThreshold", "SelectKBest", "SelectPercentile", "SelectFromModel", "RFE", "RFECV"),
}


def is_pipeline(model: Any) -> bool:
    return _get_sklearn_class_name(model) == "Pipeline"


def get_final_estimator(model: Any) -> Any:
    return model.steps[-1][1] if is_pipeline(model) else model


def is_columnwise(step: Any) -> bool:
    """Return whether a fitted transformer is known never to mix columns or rows."""
    name = _get_sklearn_class_name(step)
    if name == "Pipeline":
        return all(is_columnwise(child) for _, child in step.steps)
    if name == "ColumnTransformer":
        return all(is_columnwise(child) for _, child, _ in step.transformers_)
    if name == "FunctionTransformer":  # What "passthrough" becomes when it is fitted.
        return step.func is None or isinstance(step.func, np.ufunc)
    return name in _COLUMNWISE_TRANSFORMERS or step is None or isinstance(step, str)


def find_source_columns(
    transform: Callable[[EncodedRows], FloatArray], rows: EncodedRows, values: FloatArray
) -> IndexArray:
    """Return the input column of each feature, given the features' ``values`` on ``rows``.

    For each feature, take a row in which it differs from row 0, and reset half of that row's
    columns to row 0. Whether the feature still differs gives one bit of its column's index.
    A constant feature is assigned to column 0, which has no effect.
    """
    differs = ~_is_equal_or_both_nan(values, values[0])
    probes, probe_of = np.unique(differs.argmax(axis=0), return_inverse=True)
    columns, d = np.zeros(values.shape[1], int), rows.shape[1]
    bits = np.arange((d - 1).bit_length())
    if len(bits):
        kept = (np.arange(d) >> bits[:, None, None] & 1).astype(bool)
        mixed = transform(np.where(kept, rows[probes], rows[0]).reshape(-1, d))
        probed = mixed.reshape(len(bits), len(probes), -1)[:, probe_of, np.arange(len(probe_of))]
        columns = (1 << bits) @ ~_is_equal_or_both_nan(probed, values[0])
    return columns


def _is_equal_or_both_nan(first: FloatArray, second: FloatArray) -> Any:
    return (first == second) | (np.isnan(first) & np.isnan(second))


def _get_sklearn_class_name(model: Any) -> str:
    return type(model).__name__ if type(model).__module__.startswith("sklearn.") else ""
