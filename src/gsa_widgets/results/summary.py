"""The `Summary` of a result, which every front end shows, and the labels of its parts."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._types import FloatArray
from ..errors import create_unknown_name_error
from .headline import Ranking, describe_roles
from .intervals import INTERVAL_SUFFIXES
from .overall import (
    find_default_output,
    get_overall_name,
    has_overall_ranking,
    is_overall_default,
    select_overall,
)
from .verdicts import MATTERS, NEGLIGIBLE, UNDECIDED, compute_magnitudes

#: Inputs whose intervals together span less than this fraction of the largest index are tied.
_TIE_TOLERANCE = 0.1
_MAX_PRINTED_ROWS = 12
_BAR_WIDTH = 160
_OVERALL_TITLE = "all outputs together"


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """The answer for one output, or for all outputs together. It prints as text and as HTML.

    Attributes
    ----------
    headline : str
        The finding, in a sentence.
    notes : str
        Minor inputs, proxies, near duplicates, and what else affects the interpretation.
    table : pandas.DataFrame
        The inputs, ranked: ``importance``, its 95% interval from ``low`` to ``high``, ``verdict``,
        ``role`` and ``direction``.
    negligible_share : float
        The share of the variance that the negligible inputs hold together: their total index if
        the method measures it, and otherwise an upper bound.
    caption : str
        The index, method and sample size that ``importance`` comes from.

    Examples
    --------
    >>> study = Study(lambda x: x[:, 0] + 6 * x[:, 1], dict.fromkeys("abc", (0, 1)))
    >>> study.get_summary().headline
    '1 of 3 inputs explains 97% of the variation in y: b.'
    """

    headline: str
    notes: str
    table: pd.DataFrame
    negligible_share: float
    caption: str

    def __repr__(self) -> str:
        table = self._format_table().rename_axis(None).to_string()
        return f"{self.headline}\n\n{table}\n\n{textwrap.fill(self._format_footer(), 100)}"

    def _repr_html_(self) -> str:
        table, sizes = self._format_table(), self.table["importance"].abs().fillna(0)
        header = "".join(f"<th>{name}</th>" for name in ["input", "", *table])
        rows = "".join(
            f"<tr><th>{escape(name)}</th>"
            f'<td style="width:{_BAR_WIDTH}px"><div style="height:12px;background-color:#0072b2;'
            f'width:{_BAR_WIDTH * size / (sizes.max() or 1):.0f}px"></div></td>'
            f"{''.join(f'<td>{escape(cell)}</td>' for cell in cells)}</tr>"
            for (name, *cells), size in zip(table.itertuples(), sizes, strict=False)
        )
        # The classes keep MathJax from reading dollar signs in names.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.headline)}</b></p>'
            f'<table style="margin-left:0"><thead><tr>{header}</tr></thead><tbody>{rows}</tbody>'
            f"</table><p><small>{escape(self._format_footer())}</small></p></div>"
        )

    def _format_table(self) -> pd.DataFrame:
        """Return the first rows as text, without the columns that are empty."""
        table = self.table.head(_MAX_PRINTED_ROWS).copy()
        # Three significant digits of the largest index, so that the columns align.
        largest = np.nan_to_num(table["importance"].abs().max(), posinf=0) or 1
        spec = f"z.{max(0, 2 - int(np.floor(np.log10(largest))))}f"
        spec = spec if 1e-4 <= largest < 1e7 else ".2e"
        for name in ("importance", "low", "high"):
            table[name] = [format(value, spec) for value in table[name]]
        return table.loc[:, (table != "").any()]

    def _format_footer(self) -> str:
        parts = [self.caption]
        if len(self.table) > _MAX_PRINTED_ROWS:
            parts.append(f"The top {_MAX_PRINTED_ROWS} of {len(self.table):,} are shown.")
        if (self.table["verdict"] == NEGLIGIBLE).any() and self.negligible_share >= 0.0005:
            parts.append(f"The negligible inputs hold up to {self.negligible_share:.1%} together.")
        return " ".join([*parts, self.notes]).strip()


def create_summary(
    result: xr.Dataset,
    output_index: int | None,
    input_count: int | None = None,
    directions: Mapping[str, str] | None = None,
) -> Summary:
    """Summarize the output at ``output_index`` or, with None, all outputs together."""
    ranking = get_ranking(result, output_index, input_count)
    values, order, index = ranking.values, ranking.order, result.attrs["headline"]
    names, no_labels = values["input"], np.full(len(order), "")
    columns = zip(("importance", "low", "high"), INTERVAL_SUFFIXES, strict=True)
    labels = (values.get(name, no_labels) for name in ("role", "related_input"))
    table = pd.DataFrame(
        {column: values[index + suffix] for column, suffix in columns}
        | {"verdict": values["verdict"], "role": describe_roles(names, *labels)}
        | {"direction": [(directions or {}).get(name, "") for name in names]},
        index=pd.Index(names, name="input"),
    )
    label = format_index_label(result, get_overall_name(index) if output_index is None else index)
    method = "" if result.attrs["method"] == index else f", by {result.attrs['method']}"
    return Summary(
        headline=ranking.format_headline(),
        notes=" ".join([*ranking.format_notes(), *collect_notes(result)]),
        table=table.iloc[order],
        negligible_share=float(values.get("negligible_share", np.nan)),
        caption=f"Importance: {label}{method} with n = {result.attrs['n']:,}.",
    )


def resolve_output(result: xr.Dataset, output: Any = None) -> int | None:
    """Return the index of the label ``output``, or None for all outputs together ("overall")."""
    if output is None:
        return None if is_overall_default(result) else find_default_output(result)
    labels = np.atleast_1d(result["output"].to_numpy()).tolist()
    indices: dict[Any, int | None] = {"overall": None} if has_overall_ranking(result) else {}
    indices |= {str(label): k for k, label in enumerate(labels)}
    if np.isscalar(output) and output in labels:
        return int(labels.index(output))
    if str(output) not in indices:
        raise create_unknown_name_error("output", output, indices)
    return indices[str(output)]


def get_ranking(
    result: xr.Dataset, output_index: int | None, input_count: int | None = None
) -> Ranking:
    """Return the ranking for one output or, with None, for all outputs together."""
    if output_index is None:
        return next(iter_rankings(select_overall(result), input_count))
    return next(iter_rankings(result, input_count, output_index))


def iter_rankings(
    result: xr.Dataset, input_count: int | None = None, start: int = 0
) -> Iterator[Ranking]:
    """Yield each output's ranking. Given the study's ``input_count``, groups are "factors"."""
    noun = "input" if input_count in (None, result.sizes["input"]) else "factor"
    titles = format_output_titles(result) if "output" in result.coords else [_OVERALL_TITLE]
    if len(titles) == 1 and titles[0] in result["input"].to_numpy():
        titles = ["the output"]  # An input may have the default name of an output, "y".
    arrays = [
        (str(name), x.transpose("output", ..., missing_dims="ignore").values, "output" in x.dims)
        for name, x in result.variables.items()
        if set(x.dims) <= {"input", "output"}
    ]
    for k in range(start, len(titles)):
        values = {name: array[k] if has_outputs else array for name, array, has_outputs in arrays}
        yield Ranking(values, result.attrs, titles[k], noun)


def format_output_titles(result: xr.Dataset) -> list[str]:
    """Return each output's title, such as "P(Adelie)" for the probability of a class."""
    templates = {"probability": "P({})", "logit": "logit P({})"}
    labels = np.atleast_1d(result["output"].to_numpy())
    default = "output {}" if labels.dtype.kind in "iuf" else "{}"
    template = templates.get(result.attrs.get("output_kind", ""), default)
    texts = (f"{x:.12g}" if labels.dtype.kind == "f" else str(x) for x in labels)
    return [template.format(text.removesuffix(" 00:00:00")) for text in texts]


def collect_notes(result: xr.Dataset) -> list[str]:
    """Return the texts to display with a result: the sampling reason and the notes."""
    reason, text = result.attrs.get("sampling_reason", ""), result.attrs.get("notes", "")
    # A method that ignores dependence gives that note as its sampling reason too.
    return list(filter(None, ["" if reason in text else reason, text]))


def is_ranking_converged(result: xr.Dataset, output: int) -> bool:
    """Return whether each input has a verdict, and those that matter are ordered or tied."""
    verdicts = get_values_by_output(result, "verdict")
    output = min(output, len(verdicts) - 1)
    magnitude, low, high = (values[output] for values in _get_magnitudes(result))
    order = np.argsort(-magnitude)
    order = order[verdicts[output][order] == MATTERS]
    tolerance = _TIE_TOLERANCE * magnitude[order].max(initial=0)
    larger, smaller = order[:-1], order[1:]
    is_ordered = (low[larger] > high[smaller]) | (high[larger] - low[smaller] < tolerance)
    # An index on the negligible threshold would otherwise never converge.
    is_decided = (verdicts[output] != UNDECIDED) | (high - low <= tolerance / 5)
    return bool(is_ordered.all() and is_decided.all())


def get_values_by_output(result: xr.Dataset, name: str) -> np.ndarray:
    """Return a variable along ``input`` as an array of shape ``(outputs, inputs)``."""
    return np.atleast_2d(result.variables[name].transpose(..., "input").to_numpy())


def format_index_label(result: xr.Dataset, index: str) -> str:
    return f"{result[index].attrs.get('long_name', index)} ({index})"


def _get_magnitudes(result: xr.Dataset) -> tuple[FloatArray, ...]:
    names = [result.attrs["headline"] + suffix for suffix in INTERVAL_SUFFIXES]
    return compute_magnitudes({x: get_values_by_output(result, x) for x in names}, names[0])
