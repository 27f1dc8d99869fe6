"""Advice rules that several given-data methods share."""

from functools import partial

from ..context import AnalysisContext
from ..method import MIN_SAMPLES_PER_INPUT, AdviceRule

TOO_MANY_ROWS_REASON = "needs too many rows to tell an effect from chance"


def check_input_count(context: AnalysisContext, max_inputs: int = 256) -> str:
    """Return why the model has too many inputs for a given-data method, or an empty string."""
    if context.observed is not None or len(context.space) <= max_inputs:
        return ""
    return f"With over {max_inputs:,} inputs, it {TOO_MANY_ROWS_REASON}."


#: The advice rule of the methods that slice the sample along each input.
create_slicing_rule = partial(
    AdviceRule,
    get_exclusion_reason=check_input_count,
    max_inputs=1024,
    input_limit_reason="is slow: group the inputs, or run it by name",
    samples_per_input=MIN_SAMPLES_PER_INPUT,
)
