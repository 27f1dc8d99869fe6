"""The forms that edit one input's range or distribution."""

import csv
import io
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from ..errors import InputError, create_unknown_name_error, format_names
from ..inputs.columns import ColumnEncoding
from ..inputs.from_declaration import Levels
from ..inputs.space import InputDescription, InputSpace
from ..report.codegen.source import format_declaration

_MAX_LISTED_LEVELS = 50


class DistributionForm(NamedTuple):
    title: str
    field_labels: tuple[str, ...]
    create_declaration: Callable[..., Any]
    is_valid: Callable[..., bool] = lambda *values: True
    error_message: str = ""


DISTRIBUTION_FORMS = {
    "uniform": DistributionForm(
        "A range, evenly", ("Lowest", "Highest"), lambda low, high: (low, high)
    ),
    "norm": DistributionForm(
        "A normal distribution",
        ("Mean", "Standard deviation"),
        stats.norm,
        lambda mean, std: std > 0,
        "The standard deviation must be above 0.",
    ),
    "triang": DistributionForm(
        "A triangular distribution",
        ("Lowest", "Most likely", "Highest"),
        lambda low, peak, high: stats.triang((peak - low) / (high - low), low, high - low),
        lambda low, peak, high: low <= peak <= high and low < high,
        "The most likely value must lie between the lowest and the highest, and those must differ.",
    ),
    "loguniform": DistributionForm(
        "A range, evenly on a log scale",
        ("Lowest", "Highest"),
        stats.loguniform,
        lambda low, high: 0 < low < high,
        "On a log scale, the lowest value must be above 0 and below the highest.",
    ),
    "fixed": DistributionForm("One fixed value", ("Value",), lambda value: (value, value)),
}


def describe_input(space: InputSpace, name: str) -> dict[str, Any]:
    """Describe an input's distribution, and the prefilled forms that can replace it.

    The initial form is one that expresses the distribution, or else "current", which has no fields.
    """
    j = space.get_index(name)
    current, column = space.input(j), space.columns[j]
    family = None if current.distribution is None else current.distribution.dist.name
    numeric_keys = list(DISTRIBUTION_FORMS) if _get_allowed_levels(column) is None else []
    if numeric_keys and space.data is not None and getattr(column.dtype, "kind", "") != "f":
        numeric_keys = ["uniform", "fixed"]  # The column holds integers.
    defaults, forms = _compute_field_defaults(current, family), {}
    for key in numeric_keys:
        title, labels, *_ = DISTRIBUTION_FORMS[key]
        forms[key] = title, [(label, f"{defaults[label]:.12g}") for label in labels]
    is_listable = current.levels is not None and len(current.levels) <= _MAX_LISTED_LEVELS
    bounds = [current.low, current.high] if numeric_keys else []
    # A truncated list of levels would be mistaken for the whole list.
    levels: Any = current.levels if is_listable else bounds
    fields = [("Values, with commas", ", ".join(map(_format_csv_field, levels)))]
    forms["levels"] = "A list of values, equally likely", fields
    selected = "uniform" if family == "randint" and space.data is not None else family
    if family == "loguniform" and current.distribution.args[2]:  # It is shifted.
        selected = None
    if current.kind == "fixed" and numeric_keys:
        selected = "fixed"
    elif is_listable and np.ptp(np.asarray(current.probabilities)) < 1e-12:
        selected = "levels"
    elif is_listable:
        selected = "subset"
        forms["subset"] = "Some of its values, in their present proportions", fields
    if pd.api.types.is_datetime64_any_dtype(column.dtype) and current.levels is not None:
        selected, dates = "dates", pd.DatetimeIndex(current.levels)
        fields = [("Earliest", _format_value(dates.min())), ("Latest", _format_value(dates.max()))]
        forms["dates"] = "The data's dates in a span", fields
    if selected not in forms:
        selected, forms = "current", {"current": ("Its present distribution", [])} | forms
    return {
        "description": _describe_distribution(current, is_listable),
        "distribution": selected,
        "distributions": [{"key": k, "title": t, "fields": f} for k, (t, f) in forms.items()],
    }


def is_form_unchanged(space: InputSpace, name: str, distribution: str, values: list[str]) -> bool:
    """Return whether the form is as it opened. Parsing its fields could round them."""
    description = describe_input(space, name)
    initial = next(
        f for f in description["distributions"] if f["key"] == description["distribution"]
    )
    return (distribution, values) == (initial["key"], [value for _, value in initial["fields"]])


def parse_declaration(space: InputSpace, name: str, distribution: str, values: list[str]) -> Any:
    """Convert a form's ``values`` to an argument of `Study.set_input`."""
    j = space.get_index(name)
    column = space.columns[j]
    if distribution == "dates":
        dates = _select_dates_between(column, *values)
        if space.data is None:
            return Levels(dates)
        return Levels(dates, column.decode_values(space.data[:, j]).value_counts()[dates])
    if distribution == "subset":
        current: Any = space.input(j)
        indices = _find_levels(name, current.levels, values)
        return Levels(current.levels.iloc[indices], current.probabilities[indices])
    if distribution == "levels":
        if (levels := _get_allowed_levels(column)) is not None:
            return Levels(levels[i] for i in _find_levels(name, levels, values))
        return Levels(np.nan if t == "missing" else _parse_number(t) for t in _split_list(values))
    form, numbers = DISTRIBUTION_FORMS[distribution], list(map(_parse_number, values))
    if not form.is_valid(*numbers):
        raise InputError(form.error_message)
    return form.create_declaration(*numbers)


def _split_list(values: list[str]) -> list[str]:
    return [text for text in next(csv.reader(values, skipinitialspace=True), []) if text]


def _find_levels(name: str, levels: Any, values: list[str]) -> list[int]:
    """Return the index in ``levels`` of each item of a form's list."""
    indices = {_format_value(level): i for i, level in enumerate(levels)}
    texts = [text if text in indices else text.strip() for text in _split_list(values)]
    for text in texts:
        if text not in indices:
            raise create_unknown_name_error(f"value of {name}:", text, indices)
    return [indices[text] for text in texts]


def _compute_field_defaults(current: InputDescription, family: str | None) -> dict[str, float]:
    sample = _compute_quantiles(current)
    statistics = {
        "Mean": sample.mean(),
        "Standard deviation": sample.std(),
        "Most likely": np.median(sample),
        "Value": np.quantile(sample, 0.5, method="lower"),
    }
    defaults = {label: float(f"{value:.4g}") for label, value in statistics.items()}
    if family == "triang":
        defaults["Most likely"] = current.low + current.distribution.args[0] * (
            current.high - current.low
        )
    if family == "norm":
        defaults["Mean"] = current.distribution.mean()
        defaults["Standard deviation"] = current.distribution.std()
    return defaults | {"Lowest": current.low, "Highest": current.high}


def _select_dates_between(column: ColumnEncoding, earliest: str, latest: str) -> pd.DatetimeIndex:
    """Select the column's dates in a range. A bound such as 2021-06 covers its whole month."""
    first, last = earliest.strip(), latest.strip()
    dates = pd.DatetimeIndex(column.levels).dropna()
    for text in (first, last):
        # Require the year first, because 03/04/2021 is ambiguous.
        if not re.match(r"\d{4}(-|$)", text) or pd.isna(pd.to_datetime(text, errors="coerce")):
            raise InputError(f"{text!r} is not a date. Write it like 2021-06-30.")
    dates = dates[dates.slice_indexer(first, last)]
    if dates.empty:
        raise InputError(f"The data has no date from {first} to {last}.")
    return dates


def _get_allowed_levels(column: ColumnEncoding) -> Any:
    """Return the only values that the column can hold, or None if it is numeric."""
    return (False, True) if pd.api.types.is_bool_dtype(column.dtype) else column.levels


def _compute_quantiles(description: InputDescription) -> np.ndarray:
    """Compute evenly spaced quantiles, excluding missing values."""
    u = (np.arange(1000) + 0.5) / 1000
    if description.distribution is not None:
        return description.distribution.ppf(u)
    assert description.codes is not None and description.probabilities is not None
    indices = description.probabilities.cumsum().searchsorted(u)
    sample = description.codes.take(indices, mode="clip").astype(float)
    return sample[~np.isnan(sample)] if not np.isnan(sample).all() else np.zeros(1)


def _describe_distribution(description: InputDescription, is_listable: bool) -> str:
    levels, span = description.levels, f"from {description.low:.6g} to {description.high:.6g}."
    if levels is None:
        is_uniform = description.distribution.dist.name == "uniform"
        return f"evenly {span}" if is_uniform else f"{format_declaration(description)}, {span}"
    if is_listable or description.kind == "nominal":
        return f"one of {len(levels):,}: {format_names(map(_format_value, levels))}"
    return f"{len(levels):,} values, each as often as it occurs."


def _format_value(value: Any) -> str:
    if pd.isna(value):
        return "missing"
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _format_csv_field(value: Any) -> str:
    stream = io.StringIO()
    csv.writer(stream, lineterminator="").writerow([_format_value(value)])
    return stream.getvalue()


def _parse_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{text!r} is not a number. Write it like 1.5 or 2e-3.") from None
