"""Formatters of Python source, shared by generated cells and report scripts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...inputs.random_variables import RandomVariableFamily
from ...inputs.space import InputDescription, InputSpace
from ...settings import Settings

_MAX_LINE_LENGTH = 76


def format_call(function: str, arguments: Sequence[str], keywords: Mapping[str, str]) -> str:
    """Format a call on one line or, if that is too long, with one argument per line."""
    parts = [*arguments, *(f"{key}={code}" for key, code in keywords.items())]
    line = f"{function}({', '.join(parts)})"
    if len(line) <= _MAX_LINE_LENGTH:
        return line
    return "\n".join([f"{function}(", *(f"    {part}," for part in parts), ")"])


def format_dict(items: Mapping[str, Any]) -> str:
    """Format a dict, indented as an argument of `format_call`."""
    if len(repr(items)) <= _MAX_LINE_LENGTH:
        return repr(items)
    lines = "".join(f"        {key!r}: {value!r},\n" for key, value in items.items())
    return f"{{\n{lines}    }}"


def format_settings(
    settings: Settings, output_code: str | None = None, include_defaults: bool = False
) -> dict[str, str]:
    """Format the keyword arguments of `Study`. ``output_code`` stands for an output function."""
    space, grouping = settings.space, settings.grouping
    defaults, keywords = Settings(space, grouping), {}
    if include_defaults or grouping.names != space.names or space.groups:
        keywords["groups"] = format_dict(grouping.to_dict(space))
    for key in ("output", "sampling", "seed", "failed"):
        value = getattr(settings, key)
        if callable(value):
            name = getattr(value, "__name__", "")
            name = name if name.isidentifier() else "output_function"
            keywords[key] = output_code or (f"np.{name}" if is_numpy_function(value) else name)
        elif include_defaults or value != getattr(defaults, key):
            keywords[key] = repr(value)
    return keywords


def format_design_arguments(method: str, n: int, options: Mapping[str, Any]) -> str:
    """Format the arguments that `Study.run` and `Study.export` share."""
    return ", ".join([f'"{method}"', f"n={n}", *(f"{k}={v!r}" for k, v in options.items())])


def format_declaration(description: InputDescription) -> str:
    """Format an input's distribution as an argument of `Study.set_input`."""
    if description.levels is not None:
        probabilities = description.probabilities
        assert probabilities is not None
        values = ", ".join(map(_format_literal, description.levels.tolist()))
        is_uniform = np.allclose(probabilities, probabilities[0], 1e-12, 0)
        return f"Levels([{values}]{'' if is_uniform else f', {probabilities.tolist()}'})"
    distribution = description.distribution
    if isinstance(distribution.dist, RandomVariableFamily):
        return distribution.dist.name
    if distribution.dist.name == "uniform":
        return repr((description.low, description.high))
    return f"stats.{distribution.dist.name}({', '.join(repr(float(a)) for a in distribution.args)})"


def format_changed_inputs(before: InputSpace, after: InputSpace) -> dict[str, str]:
    """Format the declaration of each input that `Study.set_input` has changed, by name."""
    if after is before:
        return {}
    columns = sorted(int(block[0]) for block, _ in after.declared_marginals if len(block) == 1)
    return {
        after.names[j]: code
        for j in columns
        if (code := format_declaration(after.input(j))) != format_declaration(before.input(j))
    }


def is_numpy_function(value: Any) -> bool:
    return callable(value) and vars(np).get(getattr(value, "__name__", "")) is value


def _format_literal(value: Any) -> str:
    if pd.isna(value):
        return 'float("nan")'
    return f"pd.{value!r}" if isinstance(value, pd.Timestamp | pd.Timedelta) else repr(value)
