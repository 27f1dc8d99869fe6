"""Import the trees of scikit-learn, XGBoost and LightGBM, with each library's input conversion."""

import copy
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import treelite

from ..._types import FloatArray, IndexArray
from ..fitted_categories import get_xgboost_categories
from .flat_ensemble import FlatEnsemble, UnsupportedModelError, flatten_ensemble
from .pipelines import is_pipeline


@dataclass(frozen=True, eq=False)
class ImportedEnsemble:
    """A model's trees. ``transform_batch`` converts a batch to the features that they test.

    ``column_order`` gives each feature's column in the batch, if the orders differ.
    """

    flat_ensemble: FlatEnsemble
    transform_batch: Callable[[Any], FloatArray]
    column_order: IndexArray | None = None


def import_ensemble(model: Any) -> ImportedEnsemble:
    """Import a fitted tree model, or a Pipeline that ends in one."""
    if is_pipeline(model):
        last, steps = import_ensemble(model[-1]), model[:-1]
        transform = last.transform_batch
        return ImportedEnsemble(last.flat_ensemble, lambda batch: transform(steps.transform(batch)))
    loaders = {"sklearn": _import_sklearn, "xgboost": _import_xgboost, "lightgbm": _import_lightgbm}
    return loaders[type(model).__module__.partition(".")[0]](model)


def _import_sklearn(model: Any) -> ImportedEnsemble:
    if not type(model).__name__.startswith("Hist"):
        flat = flatten_ensemble(treelite.sklearn.import_model(model))
        return ImportedEnsemble(flat, lambda batch: _convert_to_array(batch, np.float32))
    # Treelite cannot import the model's encoder of text categories, so it is applied here.
    unwrapped = copy.copy(model)
    unwrapped._preprocessor = None
    flat = flatten_ensemble(treelite.sklearn.import_model(unwrapped))
    categorical = model.is_categorical_
    columns = None if categorical is None else np.argsort(~categorical, kind="stable")
    return ImportedEnsemble(flat, lambda batch: model._preprocess_X(batch, reset=False), columns)


def _import_xgboost(model: Any) -> ImportedEnsemble:
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    levels = get_xgboost_categories(booster)
    if booster is not model and booster.attr("best_iteration") is not None:
        booster = booster[: model.best_iteration + 1]
    if levels:  # Treelite rejects a model that stores category names.
        saved = json.loads(booster.save_raw("json"))
        del saved["learner"]["gradient_booster"]["model"]["cats"]
        trees = treelite.frontend.from_xgboost_json(json.dumps(saved))
    else:
        trees = treelite.frontend.from_xgboost(booster)
    missing = getattr(model, "missing", np.nan)

    def transform(batch: Any) -> FloatArray:
        if hasattr(batch, "toarray"):  # XGBoost treats absent sparse cells as missing.
            raise UnsupportedModelError
        values = _convert_to_array(batch, np.float32, levels)
        return values if missing != missing else np.where(values == missing, np.nan, values)

    return ImportedEnsemble(flatten_ensemble(trees), transform)


def _import_lightgbm(model: Any) -> ImportedEnsemble:
    booster = getattr(model, "booster_", model)
    if booster.params.get("zero_as_missing") or booster.params.get("linear_tree"):
        raise UnsupportedModelError

    def transform(batch: Any) -> FloatArray:
        if not isinstance(batch, pd.DataFrame):
            is_double = getattr(batch, "dtype", np.float64) == np.float64
            return _convert_to_array(batch, np.float64 if is_double else np.float32)
        categorical = _find_categorical_columns(batch)
        levels = dict(zip(categorical, booster.pandas_categorical or (), strict=False))
        numeric = {dtype.type for dtype in set(batch.dtypes) if dtype.kind != "O"}
        return _convert_to_array(batch, np.result_type(np.float32, *numeric), levels)

    return ImportedEnsemble(flatten_ensemble(treelite.frontend.from_lightgbm(booster)), transform)


def _convert_to_array(
    batch: Any, dtype: Any, known_levels: Mapping[int, Sequence[Any]] | None = None
) -> FloatArray:
    """Convert a batch to an array. With ``known_levels``, a category becomes its index there."""
    if hasattr(batch, "toarray"):
        batch = batch.toarray()
    elif hasattr(batch, "to_pandas"):
        batch = batch.to_pandas()
    if not isinstance(batch, pd.DataFrame):
        return np.asarray(batch, dtype)
    for j in _find_categorical_columns(batch) if known_levels is not None else ():
        column = batch.iloc[:, j]
        if known_levels and j in known_levels:
            column = column.cat.set_categories(known_levels[j])
        batch.isetitem(j, column.cat.codes.where(column.notna()))
    return batch.to_numpy(dtype=dtype, na_value=np.nan)


def _find_categorical_columns(frame: pd.DataFrame) -> list[int]:
    return [j for j, dtype in enumerate(frame.dtypes) if isinstance(dtype, pd.CategoricalDtype)]
