"""Reject a request that cannot fit in memory. Each limit corresponds to about 10 GB."""

from collections.abc import Mapping
from typing import Any

from scipy import sparse

from ..errors import LimitError
from .context import AnalysisContext
from .method import Method

MAX_RUNS = 50_000_000
MAX_BASE_CELLS = 100_000_000
MAX_SECOND_ORDER_INPUTS = 1000
#: Inputs squared, times outputs.
MAX_SECOND_ORDER_CELLS = 100_000_000
_GROUPING_HINT = "Group the inputs, as with groups.blocks(200), or run 'screen' or 'morris' first."


def check_design_size(
    method: Method, context: AnalysisContext, n: int, options: Mapping[str, Any]
) -> None:
    """Raise `LimitError`, with the size and a remedy, if the design exceeds a limit."""
    d, group_count = len(context.space), method.count_design_groups(context)
    check_second_order_size(group_count, 1, options)
    if (run_count := method.count_runs(n, group_count, **options)) > MAX_RUNS:
        max_n = min(n * MAX_RUNS // run_count, MAX_BASE_CELLS // d)
        remedy = _GROUPING_HINT
        if "budget" in options:
            remedy = "Reduce budget."
        elif (
            max_n >= method.get_min_n(group_count)
            and method.count_runs(max_n, group_count, **options) <= MAX_RUNS
        ):
            remedy = f"Use n={max_n:,} or less. {remedy}"
        raise LimitError(
            f"{method.title} with n={n:,} on {group_count:,} inputs takes {run_count:,} model "
            f"runs; the limit is {MAX_RUNS:,}. {remedy}"
        )
    reads_data = method.is_given_data and context.observed is not None
    if n * d > MAX_BASE_CELLS and (not reads_data or sparse.issparse(context.space.data)):
        raise LimitError(
            f"{method.title} with n={n:,} on {d:,} columns draws {n * d:,} values; the limit is "
            f"{MAX_BASE_CELLS:,}. Use n={MAX_BASE_CELLS // d:,} or less."
        )


def check_second_order_size(d: int, output_count: int, options: Mapping[str, Any]) -> None:
    """Reject too many pairs of ``d`` groups. ``output_count`` is known only after a model run."""
    if not options.get("second_order"):
        return
    pairs = f"second_order=True on {d:,} inputs means {d * (d - 1) // 2:,} pairs"
    if d > MAX_SECOND_ORDER_INPUTS:
        limit = f"the limit is {MAX_SECOND_ORDER_INPUTS:,} inputs"
        raise LimitError(f"{pairs}; {limit}. {_GROUPING_HINT}")
    if output_count > (max_outputs := MAX_SECOND_ORDER_CELLS // max(d * d, 1)):
        raise LimitError(
            f"{pairs} for each of {output_count:,} outputs; the limit is {max_outputs:,} outputs. "
            "Select some with output=, which needs no further model run."
        )
