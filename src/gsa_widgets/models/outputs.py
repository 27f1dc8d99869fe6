"""Parse a model's return value into a matrix of floats with labelled columns."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd

from .._types import FloatArray, IndexArray
from ..errors import ModelError

ONE_ROW_HINT = "If the model takes one row at a time, pass vectorized=False."


@dataclass(frozen=True)
class OutputSchema:
    """The labels and kind of the raw outputs: plain numbers, named ones, or probabilities.

    Those of ``classes`` sum to 1, and those of a ``multilabel`` classifier are independent.
    With several replicates, the columns hold every output of the first, then of the second.
    """

    labels: Sequence[Hashable]
    kind: Literal["plain", "named", "classes", "multilabel"] = "plain"
    replicate_count: int = 1

    @property
    def column_count(self) -> int:
        return len(self.labels) * self.replicate_count

    def is_compatible_with(self, other: Self) -> bool:
        """Return whether both have the same outputs: named in any order, plain by position."""
        if {self.kind, other.kind} == {"classes", "multilabel"}:
            # Format 1 stores labels as classes, which changes the analysis only if there are two.
            return len(self.labels) != 2 and replace(self, kind=other.kind) == other
        same_kind = (self.kind, self.replicate_count) == (other.kind, other.replicate_count)
        if not same_kind or len(self.labels) != len(other.labels):
            return False
        if self.kind == "named" and self != other:
            return len({*self.labels} & {*other.labels}) == len(self.labels)
        return self.kind == "plain" or self == other

    def apply_output_names(self, names: tuple[str, ...] | None) -> Self:
        """Label plain outputs with a SALib problem's ``names``, if the counts match."""
        is_match = self.kind == "plain" and len(names or ()) == len(self.labels)
        return replace(self, labels=names) if names and is_match else self

    @classmethod
    def from_output_count(cls, count: int) -> Self:
        """Label one output ``y``, and several with their indices."""
        return cls(("y",) if count == 1 else range(count))


RawOutputs: TypeAlias = tuple[FloatArray, OutputSchema]


def get_column_names(schema: OutputSchema) -> list[str]:
    """Return the column names of the raw outputs in a file."""
    if schema.replicate_count == 1:
        return [str(label) for label in schema.labels]
    return [f"{label} #{r + 1}" for r in range(schema.replicate_count) for label in schema.labels]


def match_output_columns(names: list[str], schema: OutputSchema) -> IndexArray | None:
    """Return each output's index in ``names``: by name or, for unnamed outputs, by position."""
    order = pd.Index(names).get_indexer(get_column_names(schema))
    if len(names) != schema.column_count:
        return None
    if (order >= 0).all():
        return order
    return np.arange(len(names)) if schema.kind == "plain" or len(names) == 1 else None


def align_outputs_to_schema(
    target: OutputSchema | None, values: Any, schema: OutputSchema
) -> tuple[Any, OutputSchema]:
    """Reorder and relabel outputs to match ``target``, because a dict's key order can vary."""
    if target is None or schema == target or not schema.is_compatible_with(target):
        return values, schema
    order = match_output_columns(get_column_names(schema), target)
    return None if values is None else values[:, order], target


def parse_batch_output(returned: Any, n: int, hint: str = "") -> RawOutputs:
    """Parse the return value for ``n`` rows into shape ``(n, outputs)``, possibly as a view."""
    if isinstance(returned, Mapping):
        parts = {name: parse_batch_output(part, n, hint)[0] for name, part in returned.items()}
        labels = [x for name, part in parts.items() for x in _expand_labels(name, part.shape[1])]
        return np.hstack(list(parts.values())), OutputSchema(tuple(labels), "named")
    if isinstance(returned, tuple) and all(np.shape(part)[:1] == (n,) for part in returned):
        returned = np.hstack([parse_batch_output(part, n)[0] for part in returned])
    values = _convert_to_float_array(_restore_row_order(returned, n))
    if (values.shape[:1] != (n,) and n != 1) or not values.size:
        is_transposed = values.ndim == 2 and values.shape[1] == n
        raise ModelError(
            f"The model returned shape {values.shape} for {n} rows; it must return ({n},) or "
            f"({n}, outputs). " + ("Transpose the result." if is_transposed else hint)
        )
    values = values.reshape(n, -1)
    if hasattr(returned, "columns"):
        return values, OutputSchema(tuple(map(_normalize_label, returned.columns)), "named")
    return values, OutputSchema.from_output_count(values.shape[1])


def parse_row_output(returned: Any) -> tuple[FloatArray, OutputSchema | None]:
    """Parse the return value for one row into shape ``(outputs,)``.

    A single NaN or None has no schema: it marks a failed run for any number of outputs.
    """
    if isinstance(returned, Mapping):
        parts = {name: _convert_to_float_array(x).reshape(1, -1) for name, x in returned.items()}
        values, schema = parse_batch_output(parts, 1)
        return values[0], schema
    values = np.array([np.nan]) if returned is None else _convert_to_float_array(returned).flatten()
    if isinstance(returned, pd.Series):
        return values, OutputSchema(tuple(map(_normalize_label, returned.index)), "named")
    if len(values) == 1 and np.isnan(values[0]):
        return values, None
    return values, OutputSchema.from_output_count(len(values))


def _restore_row_order(returned: Any, n: int) -> Any:
    """Undo a sort or a groupby, which reorder a batch's rows but keep their index, 0 to n - 1."""
    if not isinstance(returned, pd.Series | pd.DataFrame):
        return returned
    rows = returned.index.get_level_values(-1)
    is_ordered = isinstance(rows, pd.RangeIndex) and rows.step == 1
    if is_ordered or rows.name is not None or rows.dtype.kind != "i":
        return returned
    order = np.argsort(rows)
    return returned.iloc[order] if np.array_equal(rows[order], np.arange(n)) else returned


def _expand_labels(name: Hashable, count: int) -> list[Hashable]:
    return [_normalize_label(name)] if count == 1 else [f"{name}[{i}]" for i in range(count)]


def _normalize_label(name: Any) -> Hashable:
    name = name.item() if isinstance(name, np.generic) else name
    return name if isinstance(name, int | float) else str(name)


def _convert_to_float_array(returned: Any) -> FloatArray:
    if returned is None:
        raise ModelError("The model returned None. It must return its outputs.")
    if hasattr(returned, "detach"):
        returned = returned.detach().cpu().double()
    elif hasattr(returned, "toarray"):
        returned = returned.toarray()
    elif isinstance(returned, pd.Series | pd.DataFrame):
        # pandas 2 rejects na_value for NumPy integers, even if no value is missing.
        has_missing = returned.isna().any(axis=None)
        returned = returned.to_numpy(na_value=np.nan) if has_missing else returned.to_numpy()
    elif isinstance(returned, np.ma.MaskedArray):
        returned = np.ma.filled(returned.astype(float), np.nan)
    try:
        values = np.asarray(returned)
        if values.dtype.kind in "biufO":
            return values.astype(float, copy=False)
        problem = f"it returned values of type {values.dtype}"
    except (TypeError, ValueError) as error:
        problem = str(error)
    raise ModelError(
        f"The model must return real numbers, as many for every row: {problem}. "
        "For a classifier, pass the estimator itself or return its probabilities."
    )
