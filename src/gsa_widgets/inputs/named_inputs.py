"""Pass inputs to a function by name: as its arguments, or in a row that names can index."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any, Self

import numpy as np

from .._types import EncodedRows
from ..errors import format_names
from .batch_formats import TensorFormat
from .space import InputSpace

_POSITIONAL_KINDS = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC_KINDS = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@dataclass(frozen=True)
class NamedCall:
    """Calls ``function`` with the inputs ``names``, the first ``positional_count`` by position."""

    function: Callable[..., Any]
    names: Sequence[str]
    positional_count: int

    @classmethod
    def from_signature(cls, function: Callable[..., Any], space: InputSpace) -> Self | None:
        """Return None if ``function`` takes all inputs in one argument, a batch or a row.

        A required first parameter is that argument, unless it and another are named after inputs:
        ``lambda x: x[:, 0]`` takes a batch even if an input is called ``x``.
        """
        if not (parameters := _get_parameters(function)):
            return None
        first = parameters[0]
        names = [p.name for p in parameters if p.kind not in _VARIADIC_KINDS]
        names = [name for name in names if space.has_input(name)]
        if first.kind in _POSITIONAL_KINDS and first.default is Parameter.empty:
            is_named = len(names) > 1 and names[0] == first.name
        elif first.kind in _POSITIONAL_KINDS:
            is_named = bool(names)
        else:
            is_named = first.kind is not Parameter.VAR_POSITIONAL
        if not is_named:
            return None
        pairs = zip(parameters, names, strict=False)
        count = sum(p.name == name and p.kind in _POSITIONAL_KINDS for p, name in pairs)
        if parameters[-1].kind is Parameter.VAR_KEYWORD:
            names = list(dict.fromkeys([*names, *space.names]))
        return cls(function, names, count) if names else None

    def __call__(self, values: Sequence[Any]) -> Any:
        count = self.positional_count
        keywords = dict(zip(self.names[count:], values[count:], strict=True))
        return self.function(*values[:count], **keywords)

    def build_columns(self, space: InputSpace, rows: EncodedRows) -> list[Any]:
        """Return a 1-D array, or tensor, of decoded values for each name."""
        return [decode_input(space, j, rows[:, j]) for j in map(space.get_index, self.names)]

    def iter_rows(self, space: InputSpace, rows: EncodedRows) -> Iterable[Sequence[Any]]:
        """Iterate over ``rows`` as a scalar, or 0-D tensor, for each name."""
        if isinstance(space.layout, TensorFormat):
            return zip(*self.build_columns(space, rows), strict=True)
        indices = map(space.get_index, self.names)
        return zip(*(space.columns[j].decode_values(rows[:, j]) for j in indices), strict=True)


def decode_input(space: InputSpace, j: int, values: EncodedRows) -> Any:
    """Return the encoded ``values`` of input ``j`` as the argument of a `NamedCall`."""
    if isinstance(space.layout, TensorFormat):
        return space.layout.build_batch(values)
    return space.columns[j].decode_values(values).to_numpy(copy=True)


class NamedRow(np.ndarray):
    """A 1-D array that an input's name can index too. Slices and results are plain arrays."""

    get_index: Callable[[str], int] | None = None

    def __array_finalize__(self, parent: Any) -> None:
        if isinstance(parent, NamedRow) and parent.shape == self.shape:
            self.get_index = parent.get_index

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[self._resolve_key(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        np.asarray(self)[self._resolve_key(key)] = value

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def _resolve_key(self, key: Any) -> Any:
        return self.get_index(key) if isinstance(key, str) and self.get_index else key


def describe_unbound_parameters(function: Callable[..., Any], space: InputSpace) -> str:
    """Return advice if ``function`` requires arguments that it does not get, or else ""."""
    required = [p for p in _get_parameters(function) if p.default is Parameter.empty]
    required = [p for p in required if p.kind not in _VARIADIC_KINDS]
    unknown = [p.name for p in required if not space.has_input(p.name)]
    takes_batch = NamedCall.from_signature(function, space) is None
    if not unknown or (
        takes_batch and len(required) == 1 and required[0].kind in _POSITIONAL_KINDS
    ):
        return ""
    return (
        f"No input matches the required parameters {format_names(unknown)}. Name them after the "
        f"inputs ({format_names(space.names)}), or set them with functools.partial."
    )


def _get_parameters(function: Callable[..., Any]) -> list[Parameter]:
    """Return a decorator's own parameters or, if it forwards ``*args``, those that it wraps."""
    function = function.pyfunc if isinstance(function, np.vectorize) else function
    for follow_wrapped in (False, True):
        with suppress(TypeError, ValueError):  # Compiled functions may have no signature.
            parameters = [*signature(function, follow_wrapped=follow_wrapped).parameters.values()]
            if follow_wrapped or any(p.kind not in _VARIADIC_KINDS for p in parameters):
                return parameters
    return []
