"""Match inputs to an estimator's features by name, because LightGBM and others use position."""

from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd

from .._types import IndexArray
from ..designs.design import Design
from ..errors import ModelError, format_names
from ..inputs.batch_formats import FrameFormat, PolarsFormat
from ..inputs.space import InputSpace
from .fitted_categories import convert_to_categorical, find_fitted_categories
from .sparse_batches import build_model_batch
from .wrappers import flatten_steps, get_library_name, get_tags

#: In scikit-learn, XGBoost's Booster, LightGBM's Booster, LightGBM's wrappers and CatBoost.
_FEATURE_NAME_ATTRIBUTES = (
    "feature_names_in_",
    "feature_names",
    "feature_name",
    "feature_name_",
    "feature_names_",
)


class FeatureAligner:
    """Builds an estimator's batches. ``column_order`` is None unless inputs must be reordered."""

    def __init__(self, estimator: Any, space: InputSpace) -> None:
        self._space, is_declared = space, space.data is None
        first = flatten_steps(estimator)[0]
        library = get_library_name(first)
        self._takes_documents = _takes_documents(first, space)
        #: The index and the value of a statsmodels intercept column that the inputs lack.
        self._intercept: tuple[int, float] | None = None
        # A declaration has no container type, so it gets the one that the estimator was fitted on.
        needs_dataframe = hasattr(estimator, "feature_names_in_")
        # An array's column names cannot be matched if they are generated.
        has_names = is_declared or isinstance(space.layout, FrameFormat | PolarsFormat)
        has_names = has_names or any(name != f"x{j}" for j, name in enumerate(space.names))
        feature_names: tuple[str, ...] = ()
        if library == "statsmodels" and hasattr(first, "model"):
            needs_dataframe = getattr(first.model, "formula", None) is not None
            if not needs_dataframe:  # A formula selects its columns by name.
                feature_names, self._intercept = _describe_exog(first.model, space.names)
        elif has_names:
            feature_names = _get_feature_names(estimator) or (
                _get_feature_names(first) if library else ()
            )
        order = _resolve_column_order(space.names, feature_names) if has_names else None
        self.column_order = order
        self._categories: dict[int, pd.Index] = {}
        if is_declared or isinstance(space.layout, FrameFormat):
            self._categories = find_fitted_categories(first, space, order)
        # Only a DataFrame holds categories. It gets the fitted names, as an array would.
        has_categories = self._categories or (
            library == "catboost" and first.get_cat_feature_indices()
        )
        replaces_array = is_declared and not needs_dataframe and bool(has_categories)
        is_relabelled = replaces_array and len(feature_names) == len(space)
        self._column_labels = list(feature_names) if is_relabelled else None
        self._needs_dataframe = is_declared and (needs_dataframe or replaces_array)

    def build_batch(self, design: Design, index: IndexArray) -> Any:
        space = self._space
        if self._takes_documents:
            return space.to_frame(design.build_rows(index)).iloc[:, 0]
        if self._needs_dataframe:
            batch = space.to_frame(design.build_rows(index))
        else:
            batch = build_model_batch(space, design, index)
        for j, categories in self._categories.items():
            batch.isetitem(j, convert_to_categorical(batch.iloc[:, j], categories, space.names[j]))
        if (order := self.column_order) is not None:
            batch = batch.take(order, axis=1) if hasattr(batch, "iloc") else batch[:, order]
        if self._column_labels is not None:
            batch.columns = self._column_labels
        if self._intercept is not None:
            batch = np.insert(np.asarray(batch, float), *self._intercept, axis=1)
        return batch


def _takes_documents(step: Any, space: InputSpace) -> bool:
    """Return whether ``step`` is a text vectorizer, which would iterate over a frame's names."""
    if hasattr(step, "transformer_list"):  # A FeatureUnion.
        return any(_takes_documents(flatten_steps(t)[0], space) for _, t in step.transformer_list)
    tags = get_tags(step) if hasattr(step, "transform") else None
    if tags is None or tags.input_tags.two_d_array or not tags.input_tags.string:
        return False
    if len(space) > 1:
        raise ModelError(
            f"The model takes one column of text, but X has {len(space):,}. Pass X[[column]] or, "
            "for one input per term, Study(model[-1], model[:-1].transform(texts))."
        )
    return True


def _describe_exog(
    model: Any, inputs: tuple[str, ...]
) -> tuple[tuple[str, ...], tuple[int, float] | None]:
    """Return a statsmodels model's column names, and the intercept if the inputs lack it."""
    data: Any = getattr(model, "data", None)
    if getattr(data, "xnames", None) is None:
        return (), None
    # exog_names also lists parameters that have no column, such as a dispersion.
    names = list(map(str, getattr(data.orig_exog, "columns", model.exog_names)))
    column_count = len(names) if data.exog is None else data.exog.shape[-1]
    index, intercept = getattr(data, "const_idx", None), None
    if index is not None and column_count == len(inputs) + 1 and names[index] not in inputs:
        intercept = int(index), 1.0 if data.exog is None else data.exog[0, index]
        del names[index]
    # The names of an array's columns are generated, so they cannot be matched.
    return () if isinstance(data.orig_exog, np.ndarray) else tuple(names), intercept


def _get_feature_names(estimator: Any) -> tuple[str, ...]:
    for attribute in _FEATURE_NAME_ATTRIBUTES:
        names = getattr(estimator, attribute, None)
        if names is not None:
            return tuple(map(str, names() if callable(names) else names))
    return ()


def _resolve_column_order(names: tuple[str, ...], fitted: tuple[str, ...]) -> IndexArray | None:
    # With another number of columns, an estimator either selects its own by name or raises.
    if len(fitted) != len(names) or fitted == names:
        return None
    indices = {name: j for j, name in enumerate(names)}
    for normalize in (_normalize_lightgbm_name, _normalize_alphanumeric_name):
        unused = {names[j]: j for j in set(range(len(names))) - set(map(indices.get, fitted))}
        inputs = _index_names(unused, normalize)
        features = _index_names([f for f in fitted if f not in indices], normalize)
        indices |= {name: unused[inputs[key]] for key, name in features.items() if key in inputs}
    order = np.array([indices.get(name, -1) for name in fitted])
    if ((order < 0) | (order == np.arange(len(names)))).all():
        return None
    if missing := [name for name in fitted if name not in indices]:
        raise ModelError(
            f"The model was fitted on the columns {format_names(fitted)}, but X has "
            f"{format_names(names)}, without {format_names(missing)}. Rename the inputs to match."
        )
    return order


def _index_names(names: Collection[str], normalize: Callable[[str], str]) -> dict[str, str]:
    """Map normalized names to the originals, leaving out those that collide."""
    counts = Counter(map(normalize, names))
    return {normalize(name): name for name in names if counts[normalize(name)] == 1}


def _normalize_lightgbm_name(name: str) -> str:
    return name.replace(" ", "_")


def _normalize_alphanumeric_name(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
