"""Convert inputs to the pandas categories that LightGBM or XGBoost was fitted on.

Both libraries read a plain number in such a column as a category's index, not as its value.
"""

from typing import Any

import numpy as np
import pandas as pd

from .._types import IndexArray
from ..errors import ModelError, format_names
from ..inputs.columns import ColumnEncoding
from ..inputs.space import InputSpace
from .wrappers import get_library_name

_RANGE_KEYS = ("min_value", "max_value")


def find_fitted_categories(
    estimator: Any, space: InputSpace, order: IndexArray | None
) -> dict[int, pd.Index]:
    """Return the fitted categories by input index, for inputs that lack a categorical dtype."""
    library, fitted = get_library_name(estimator), {}
    if library == "xgboost":
        booster = estimator.get_booster() if hasattr(estimator, "get_booster") else estimator
        if booster.num_features() == len(space):
            fitted = get_xgboost_categories(booster)
    elif library == "lightgbm":
        booster = getattr(estimator, "booster_", estimator)
        count = len(getattr(booster, "pandas_categorical", None) or ())
        is_incomplete = count and sum(map(_is_categorical, space.columns)) != count
        if is_incomplete and booster.num_feature() == len(space):
            fitted = _find_lightgbm_categories(booster)
    by_input = {i if order is None else int(order[i]): x for i, x in fitted.items()}
    return {j: x for j, x in by_input.items() if not _is_categorical(space.columns[j])}


def get_xgboost_categories(booster: Any) -> dict[int, pd.Index]:
    """Return the categories by feature index. XGBoost stores them since version 3.1."""
    if "c" not in (booster.feature_types or ()) or not hasattr(booster, "get_categories"):
        return {}
    stored = booster.get_categories(export_to_arrow=True).to_arrow() or ()
    return {i: pd.Index(x.to_pandas()) for i, (_, x) in enumerate(stored) if x is not None}


def convert_to_categorical(values: pd.Series, categories: pd.Index, name: str) -> pd.Categorical:
    """Convert ``values``, which are categories or, where that is unambiguous, their indices."""
    codes, indices = categories.get_indexer(values), np.arange(len(categories))
    is_unknown = (codes < 0) & values.notna().to_numpy()
    if is_unknown.any() and values.dtype.kind in "iuf":
        as_values = categories.get_indexer(indices)
        if ((as_values < 0) | (as_values == indices)).all():
            numbers = values.to_numpy(float, na_value=np.nan)
            is_index = is_unknown & (numbers >= 0) & (numbers < len(categories))
            codes[is_index], is_unknown[is_index] = numbers[is_index], False
    if is_unknown.any():
        raise ModelError(
            f"Input {name!r} takes the value {values[is_unknown].tolist()[0]!r}, but the model was "
            f"fitted on the categories {format_names(categories)}. Use only those values."
        )
    return pd.Categorical.from_codes(codes, categories)


def _find_lightgbm_categories(booster: Any) -> dict[int, pd.Index]:
    """LightGBM stores the categories in column order, but indices only for unordered columns."""
    stored = [pd.Index(categories) for categories in booster.pandas_categorical]
    features = booster.params.get("categorical_column") or booster.params.get("categorical_feature")
    features = sorted(i for i in features or () if isinstance(i, int))
    if len(features) == len(stored):
        return dict(zip(features, stored, strict=True))
    infos = booster.dump_model(num_iteration=1)["feature_infos"]
    ranges = [(i, infos.get(name, {})) for i, name in enumerate(booster.feature_name())]
    matches = _match_in_order(ranges, stored)
    is_unique = matches.keys() == _match_in_order(ranges[::-1], stored[::-1]).keys()
    if is_unique and len(matches) == len(stored):
        return matches
    if any(c.dtype.kind in "iuf" and c.tolist() != list(range(len(c))) for c in stored):
        raise ModelError(
            "LightGBM does not record which columns were ordered categoricals, and several could "
            "be. Pass X as a DataFrame with the dtypes of the training data."
        )
    return {}


def _match_in_order(ranges: list[tuple[int, Any]], stored: list[pd.Index]) -> dict[int, pd.Index]:
    """Assign each of ``stored`` to the next feature whose fitted range could be its indices."""
    matches: dict[int, pd.Index] = {}
    for i, info in ranges:
        if len(matches) < len(stored):
            categories = stored[len(matches)]
            # A feature that was constant has no range.
            if all(info.get(key, 0) in range(-1, len(categories)) for key in _RANGE_KEYS):
                matches[i] = categories
    return matches


def _is_categorical(column: ColumnEncoding) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)
