"""Fill ``{name}`` and ``{name:format}`` in a text whose other braces are its own syntax."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ..errors import InputError, create_unknown_name_error, format_names

#: An escaped identifier, or a field.
_PLACEHOLDER_PATTERN = re.compile(r"\{(\{[^\W\d]\w*\})\}|\{([^{}\n]+)\}")


def fill_placeholders(text: str, inputs: Mapping[str, Any]) -> str:
    """Insert the values of ``inputs``. Without a format, a float keeps all of its digits."""

    def format_field(match: re.Match[str]) -> str:
        name, spec = _split_field(match[2] or "", inputs)
        if name not in inputs:
            return match[1] or match[0]
        try:
            return format(inputs[name], spec)
        except (TypeError, ValueError) as error:
            raise InputError(f"Cannot fill in {match[0]}: {error}.") from None

    return _PLACEHOLDER_PATTERN.sub(format_field, text)


def validate_placeholders(texts: Iterable[str], input_names: Collection[str]) -> None:
    """Raise if no input is used, or if one is unused and a placeholder names no input."""
    fields = (field for text in texts for _, field in _PLACEHOLDER_PATTERN.findall(text))
    names = dict.fromkeys(_split_field(field, input_names)[0] for field in fields)
    unused = [name for name in input_names if name not in names]
    unknown = [name for name in names if name.isidentifier() and name not in input_names]
    if unknown and unused:
        error = create_unknown_name_error("input in a placeholder:", unknown[0], unused)
        raise InputError(f"{error} If the braces are literal, write {{{{{unknown[0]}}}}}.")
    if unused and len(unused) == len(input_names):
        raise InputError(
            f"The command and the templates use none of the inputs {format_names(unused)}. "
            f"Write {{{unused[0]}}} where the value belongs."
        )


def _split_field(field: str, input_names: Collection[str]) -> tuple[str, str]:
    """Return the name and the format. A name may contain a colon, and a format no leading space."""
    match = None if field in input_names else re.fullmatch(r"(.+?):(\S+)", field)
    return (match[1], match[2]) if match else (field, "")
