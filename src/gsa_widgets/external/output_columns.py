"""Which columns of a simulator's table are its outputs."""

from collections.abc import Sequence

import numpy as np

from ..errors import format_names
from ..inputs.space import InputSpace
from ..io.cells import is_row_counter
from ..io.tables import Table

#: A number in brackets, or a decimal among other text, but no time, date or version.
_WRAPPED_NUMBER_PATTERN = r"[(\[]-?\d|(?:^|[^\d.:])\d+[.,]\d+(?:$|[^\d.])"


def rename_conflicting_outputs(space: InputSpace, names: Sequence[str]) -> list[str]:
    """Add a suffix to each output that shares an input's name, and would be read as that input."""
    return [f"{name} (output)" if space.has_input(name) else name for name in names]


def select_output_columns(table: Table, names: Sequence[str]) -> list[str]:
    """Return the columns of ``names`` that hold outputs, unlike row counters and remarks.

    If every run failed, these are the columns without other text.
    """
    parsed = {name: table.try_parse_numbers(name) for name in names}
    parsed = {name: pair for name, pair in parsed.items() if not is_row_counter(pair[0])}
    numeric = [name for name, (values, _) in parsed.items() if np.isfinite(values).any()]
    if not numeric:
        return [name for name, (_, is_text) in parsed.items() if not is_text.any()] or [*names]
    succeeded = np.any([np.isfinite(parsed[name][0]) for name in numeric], axis=0)
    for name in parsed.keys() - numeric:
        # Class labels or wrapped numbers may be the output, and the numbers only a run time.
        texts = table.get_text(name)[succeeded]
        is_wrapped = texts.str.contains(_WRAPPED_NUMBER_PATTERN).mean() > 0.5
        if texts.nunique() > 1 and (is_wrapped or texts.str.fullmatch(r"\D+").all()):
            problem = f"is not a number. If the outputs are {format_names(numeric)},"
            remedy = "name them in outputs=, or delete this column."
            raise table.create_cell_error(name, succeeded, f"{problem} {remedy}")
    return numeric
