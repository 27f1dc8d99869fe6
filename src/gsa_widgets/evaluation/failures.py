"""Errors that explain failed runs: how many, where, and what to do."""

from itertools import islice
from typing import Any

import numpy as np
from scipy import stats

from .._types import BoolArray, FloatArray, IndexArray
from ..designs.design import Design
from ..designs.hashing import get_hasher
from ..errors import ModelError
from ..inputs.disclosure import is_disclosable, mask_values
from ..inputs.space import InputSpace
from ..models.base import BatchResult

_DRIVERS_HINT = "output=np.isnan shows what drives failure."
_DROP_HINT = (
    "Finished runs are kept. Fix the model, or pass failed='drop' to exclude failed runs. "
    f"{_DRIVERS_HINT}"
)
_RETRY_HINT = (
    "Finished runs are kept. Fix the model or ingest new outputs for the failed runs, or pass "
    f"failed='drop' to exclude them. {_DRIVERS_HINT}"
)
_MAX_CELLS = 1 << 21
_MAX_ROWS = 2000
#: ks_2samp takes a millisecond per column, so it gets those whose mean ranks differ most.
_MAX_TESTED_COLUMNS = 32
#: Replaces NaN, so that missing values sort last.
_MISSING = np.finfo(float).max


def get_finite_row_mask(outputs: FloatArray) -> BoolArray:
    """Return which runs are finite in every output, along the last axis."""
    return np.asarray(np.isfinite(outputs).all(axis=-1))


def create_model_raised_error(
    space: InputSpace, design: Design, result: BatchResult, finished_count: int, call_hint: str
) -> ModelError:
    message = f"The model raised {type(result.error).__name__}: {result.error}"
    # A function raises these when its arguments have another form than it expects.
    is_call_error = type(result.error) in (TypeError, IndexError, KeyError, ValueError)
    advice = f" {call_hint}".rstrip() if is_call_error else ""
    if not len(result.row_indices):
        hint = f"No single row reproduces it. Finished runs are kept.{advice}"
        return ModelError(f"{message}\n{hint}")
    row = _decode_first_row(space, design, result.row_indices)
    hint = _DROP_HINT if finished_count else f"That was its first row.{advice}"
    summary = f"{message}\n{hint}"
    return ModelError(f"{message}\nThe row was {_format_row(space, row)}.\n{hint}", row, summary)


def create_all_failed_error(count: int, cause: Exception | None) -> ModelError:
    outcome = "returned NaN" if cause is None else f"failed, the last with {cause!r}"
    return ModelError(f"All {count:,} runs so far {outcome}. Check the model on one row of X.")


def create_failed_rows_error(
    space: InputSpace, design: Design, failed: BoolArray, missing_data_hint: str = ""
) -> ModelError:
    """Create the error for runs, or rows of the data, that have no finite output."""
    row = _decode_first_row(space, design, np.flatnonzero(failed))
    # A design may repeat a run, which counts once. Every row of the data counts.
    keys = np.arange(len(design)) if missing_data_hint else design.compute_keys(get_hasher(space))
    failed_count, total = len(np.unique(keys[failed])), len(np.unique(keys))
    problem = "rows have no value of y" if missing_data_hint else "runs failed"
    predictors = describe_failure_predictors(space, design, failed)
    message = f"{failed_count:,} of {total:,} {problem} (NaN or infinite output). {predictors}"
    hint = missing_data_hint or _RETRY_HINT
    summary = f"{message}\n{hint}"
    return ModelError(f"{message} The first was {_format_row(space, row)}.\n{hint}", row, summary)


def _decode_first_row(space: InputSpace, design: Design, index: IndexArray) -> dict[str, Any]:
    return space.to_frame(design.build_rows(index[:1])).to_dict("records")[0]


def describe_failure_predictors(space: InputSpace, design: Design, failed: BoolArray) -> str:
    """Name the inputs that separate failed runs from the others (Kolmogorov-Smirnov splits)."""
    if failed.all():
        return "No run succeeded."
    max_rows = min(_MAX_ROWS, max(32, _MAX_CELLS // len(space)))
    # Rows of a block share most values, so each block counts once.
    index = np.flatnonzero(failed)
    index = index[np.unique(index // design.block_size, return_index=True)[1]]
    failures = _build_subsample(design, index, max_rows)
    successes = _build_subsample(design, np.flatnonzero(~failed), max_rows)
    count = len(failures)
    ranks = stats.rankdata(np.vstack([failures, successes]), axis=0)
    shifts = np.abs(ranks[:count].mean(axis=0) - ranks[count:].mean(axis=0))
    columns = np.argsort(-shifts)[:_MAX_TESTED_COLUMNS]
    with np.errstate(all="ignore"):  # The p-values, unused, are undefined for tiny samples.
        tests = stats.ks_2samp(failures[:, columns], successes[:, columns], method="asymp")
    clauses = []
    for k in np.argsort(-tests.statistic)[:3]:
        j, split = columns[k], (tests.statistic_location[k], tests.statistic_sign[k])
        text, rate, other_rate = _describe_split(space, j, *split, failures[:, j], successes[:, j])
        null_rate = max(other_rate, 1 / (len(successes) + 1))
        p_value = stats.binom.sf(round(rate * count) - 1, count, null_rate)
        if p_value * 2 * len(space) * min(count, 20) < 0.05 and rate - other_rate > 0.2:
            clauses.append(f"{text} ({rate:.0%} of failed runs, {other_rate:.0%} of others)")
    if not clauses:
        return "No single input predicts them."
    return f"They are associated with {' and '.join(clauses)}."


def _build_subsample(design: Design, index: IndexArray, max_rows: int) -> FloatArray:
    """Build evenly spaced rows of ``index``, with `_MISSING` for NaN."""
    chosen = np.linspace(0, len(index) - 1, min(max_rows, len(index))).astype(int)
    return np.nan_to_num(design.build_rows(index[chosen]).astype(float), nan=_MISSING)


def _describe_split(
    space: InputSpace, j: int, value: Any, sign: int, failures: FloatArray, successes: FloatArray
) -> tuple[str, float, float]:
    """Return a condition on column ``j``, and the fractions of both samples that satisfy it."""
    symbol = "<="
    if space.is_nominal[j]:
        symbol, value = "=", stats.mode(failures).mode
    elif sign < 0:
        symbol, value = ">=", failures[failures > value].min(initial=_MISSING)
    if value == _MISSING:
        return f"{space.names[j]} missing", np.mean(failures == value), np.mean(successes == value)
    # A report holds the condition, so it names no value that only a few rows of the data share.
    is_named = space.columns[j].levels is None or is_disclosable(space, j, value)
    if space.columns[j].levels is None:
        value = np.nan_to_num(mask_values(space, j, value)).astype(space.columns[j].dtype.type)
    compare = {"<=": np.less_equal, "=": np.equal, ">=": np.greater_equal}[symbol]
    rates = [np.mean(compare(x, value) & (x != _MISSING)) for x in (failures, successes)]
    decoded = space.columns[j].decode_values(np.array([value], space.dtype))[0]
    text = _format_value(decoded) if is_named else "a rare value"
    return f"{space.names[j]} {symbol} {text}", rates[0], rates[1]


def _format_row(space: InputSpace, row: dict[str, Any]) -> str:
    if space.data is not None:  # A notebook saves the message.
        return "drawn from the data; this error's attribute `row` holds its values"
    shown = ", ".join(f"{name}={_format_value(value)}" for name, value in islice(row.items(), 12))
    return shown + (", ..." if len(row) > 12 else "")


def _format_value(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.4g}"
    return repr(value) if isinstance(value, str) else str(value)
