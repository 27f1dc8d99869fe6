"""Select or compute the quantity of interest from the raw outputs."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import logit

from .._types import FloatArray
from ..errors import InputError, ModelError, create_unknown_name_error
from .outputs import OutputSchema, RawOutputs, parse_batch_output

OutputSelector: TypeAlias = Hashable | Sequence[Hashable] | Callable[[Any], Any] | None
_Quantity: TypeAlias = tuple[FloatArray, Sequence[Hashable]]

#: Forests return exactly 0 and 1, whose logits are infinite.
_MIN_PROBABILITY = 1e-6
#: An output function that cannot tell these apart ignores the values of successful runs.
_PROBE_VALUES = (-1e30, -1e3, -1.0, 0.0, 1e-3, 0.5, 1.0, 1e3, 1e30)


def transform_outputs(output: OutputSelector, raw: FloatArray, schema: OutputSchema) -> _Quantity:
    """Return the values and labels that ``output`` selects or computes from raw outputs."""
    if callable(output):
        return _apply_output_function(output, raw, schema)
    columns = select_output_columns(output, schema)
    labels = [schema.labels[column] for column in columns]
    values = raw if list(columns) == list(range(raw.shape[1])) else raw[:, columns]
    if not is_logit(output, schema):
        return values, labels
    if (np.abs(values[np.isfinite(values)] - 0.5) > 0.5 + _MIN_PROBABILITY).any():
        raise InputError("output='logit' needs probabilities, but some outputs are outside [0, 1].")
    logits = logit(values.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY))
    return np.where(np.isfinite(values), logits, np.nan), labels


def is_logit(output: OutputSelector, schema: OutputSchema) -> bool:
    """Return whether ``output`` requests log-odds, rather than an output of that name."""
    return isinstance(output, str) and output == "logit" and output not in schema.labels


def is_failure_indicator(output: OutputSelector, schema: OutputSchema | None) -> bool:
    """Return whether ``output`` tells NaN from numbers and nothing else, as ``np.isnan`` does."""
    if not callable(output):
        return False
    # Before the first successful run, the number of outputs is unknown.
    for candidate in [schema] if schema else map(OutputSchema.from_output_count, (1, 2)):
        raw = np.repeat([*_PROBE_VALUES, np.nan], len(candidate.labels))
        with suppress(InputError), warnings.catch_warnings(action="ignore"):
            values, _ = _call_function(output, raw.reshape(-1, len(candidate.labels)), candidate)
            is_binary = np.isin(values, (0, 1)).all()
            return bool(is_binary and (values[:-1] == 1 - values[-1]).all())
    return False


def select_output_columns(output: OutputSelector, schema: OutputSchema) -> Sequence[int]:
    """Return the columns that a non-callable ``output`` selects."""
    if output is None or is_logit(output, schema):
        is_binary = schema.kind == "classes" and len(schema.labels) == 2
        return [1] if is_binary else range(len(schema.labels))
    requested: list[Any] = list(output) if isinstance(output, list | tuple | range) else [output]
    if not requested:
        raise InputError("output is an empty list. Name at least one, or pass None for all.")
    columns = {key: j for j, label in enumerate(schema.labels) for key in (str(label), label)}
    for label in requested:
        if not isinstance(label, Hashable) or (label not in columns and str(label) not in columns):
            raise create_unknown_name_error("output", label, schema.labels)
    return list(dict.fromkeys(columns[key if key in columns else str(key)] for key in requested))


def _apply_output_function(
    function: Callable[[Any], Any], raw: FloatArray, schema: OutputSchema
) -> _Quantity:
    is_finite = np.isfinite(raw)
    values, new_schema = _call_function(function, raw, schema)
    is_success = np.asarray(is_finite.all(axis=1))
    successes = values[is_success]
    if (successes == successes[:1]).all() and is_failure_indicator(function, schema):
        # An infinite output is a failure too. The last row shows how a failure is coded.
        raw = np.vstack([np.where(is_finite, raw, np.nan), np.full(raw.shape[1], np.nan)])
        values, _ = _call_function(function, raw, schema)
        events = np.where(values[-1], "failure", "success").tolist()
        labels = schema.labels if len(events) == len(schema.labels) else new_schema.labels
        titles = [f"{event} of output {x}" for event, x in zip(events, labels, strict=True)]
        return values[:-1], titles if len(events) > 1 else events
    # A threshold would turn a failed run into a plausible 0.
    values = np.where(is_success[:, None], values, np.nan)
    name = getattr(function, "__name__", "")
    use_name = new_schema == OutputSchema.from_output_count(1) and name.isidentifier()
    return values, [name] if use_name else new_schema.labels


def _call_function(
    function: Callable[[Any], Any], raw: FloatArray, schema: OutputSchema
) -> RawOutputs:
    argument: Any = raw[:, 0].copy() if raw.shape[1] == 1 else raw.copy()
    if schema.kind == "named":
        argument = pd.DataFrame(raw, columns=list(schema.labels), copy=True)
    try:
        return parse_batch_output(function(argument), len(raw))
    except Exception as error:
        is_shape_error = isinstance(error, ModelError)
        problem = "returned the wrong shape" if is_shape_error else f"raised {error!r}"
        raise InputError(
            f"The output function {problem}. It gets the outputs of all runs at once, with shape "
            f"{argument.shape}, and returns numbers for each run, as in lambda y: y.max(axis=1)."
        ) from error
