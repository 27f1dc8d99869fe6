"""A study's summary: that of its leading result, with the directions that its runs show."""

from typing import Any

from ..methods import METHODS
from ..methods.local.directions import compute_directions
from ..results.summary import Summary, create_summary, get_ranking, resolve_output
from ..results.verdicts import NEGLIGIBLE
from .view_source import ViewSource


def summarize_study(source: ViewSource, output: Any = None, method: str | None = None) -> Summary:
    """Summarize the result of ``method``: by default the explorer's, or the first of `METHODS`."""
    keys = source.view_state.sort_methods(key for key in METHODS if key in source.results)
    result = source.get_result(method or keys[0])
    output_index = resolve_output(result, output)
    values = get_ranking(result, output_index).values
    names = values["input"][values["verdict"] != NEGLIGIBLE].tolist()
    directions = compute_directions(source.context, source.results.values(), output_index, names)
    return create_summary(result, output_index, len(source.context.space), directions)
