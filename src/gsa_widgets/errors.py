"""The errors that the package raises. Each names the cause and the remedy."""

import difflib
import sys
import traceback
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any


class GSAError(ValueError):
    """Base class of the package's errors, and a subclass of `ValueError`.

    Examples
    --------
    >>> from gsa_widgets import GSAError, Study
    >>> try:
    ...     Study(X={})
    ... except GSAError as error:
    ...     print(type(error).__name__)
    InputError
    """

    def _render_traceback_(self) -> list[str]:
        """Return IPython's traceback: the user's frames and the message only."""
        internal = (str(Path(__file__).parent), *sys.modules["IPython"].__path__)
        frames = traceback.extract_tb(self.__traceback__)
        lines = [
            f"Line {f.lineno}: {f.line}" for f in frames if not f.filename.startswith(internal)
        ]
        if isinstance(self, ModelError) and self.__cause__ is not None:
            lines = ["".join(traceback.format_exception(self.__cause__)), *lines]
        return [*lines, f"\x1b[31m{type(self).__name__}\x1b[39m: {self}"]


class InputError(GSAError):
    """An argument, a declaration or a file is invalid.

    Examples
    --------
    >>> from gsa_widgets import Study
    >>> Study(X={"rate": (1, 0)})  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    gsa_widgets.errors.InputError: Input 'rate' has the range (1, 0)...
    """


class LimitError(InputError):
    """A request exceeds a documented limit, such as a method's maximum number of inputs.

    Examples
    --------
    >>> import numpy as np
    >>> from gsa_widgets import Study, groups
    >>> Study(X=np.zeros((2, 6000)), groups=groups.clusters())  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    gsa_widgets.errors.LimitError: groups.clusters ... at most 5,000 inputs, not 6,000...
    """


class ModelError(GSAError):
    """The model failed, or its outputs cannot be analysed.

    If the model raised an exception, that is the ``__cause__``.

    Parameters
    ----------
    message : str
        The cause and the remedy.
    row : mapping, optional
        The value of each input in a row that failed, if one is known. Kept as ``row``.
    summary : str, optional
        The message without the values of ``row``; by default ``message``. Kept as ``summary``.

    Examples
    --------
    >>> from gsa_widgets import ModelError, Study
    >>> try:
    ...     Study(lambda x: 1 / 0, {"rate": (0, 1)}).run("morris")
    ... except ModelError as error:
    ...     print(type(error.__cause__).__name__)
    ZeroDivisionError
    """

    def __init__(
        self, message: str, row: Mapping[str, Any] | None = None, summary: str = ""
    ) -> None:
        super().__init__(message)
        self.row, self.summary = row, summary or message


class NoVariationError(ModelError):
    """The output is constant over one method's design. It may vary over another design."""


class MissingRunsError(GSAError):
    """The analysis needs outputs that the study lacks, and it has no model to compute them.

    Examples
    --------
    >>> from gsa_widgets import Study
    >>> Study(X={"rate": (0, 1)}).run("morris")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    gsa_widgets.errors.MissingRunsError: ...
    """


def format_names(items: Iterable[object], max_count: int = 8) -> str:
    """Format the ``repr`` of the first ``max_count`` items as a list for a message."""
    first = list(islice(items, max_count + 1))
    return ", ".join(map(repr, first[:max_count])) + (", ..." if len(first) > max_count else "")


def create_unknown_name_error(kind: str, name: object, known: Iterable[object]) -> InputError:
    """Create the error for a ``name`` that is not in ``known``, suggesting the closest match."""
    by_text = {str(item).lower(): item for item in known}
    closest = difflib.get_close_matches(str(name).lower(), by_text, n=1)
    hint = f" Did you mean {by_text[closest[0]]!r}?" if closest else ""
    choices = f"Choose from {format_names(by_text.values(), 16)}." if by_text else "There are none."
    return InputError(f"Unknown {kind} {name!r}.{hint} {choices}")


def validate_integer(name: str, value: Any, minimum: int) -> int:
    """Return ``value`` as an int; raise InputError unless it is an integer >= ``minimum``."""
    try:
        valid = not isinstance(value, bool) and value == int(value) and value >= minimum
    except (TypeError, ValueError, OverflowError):
        valid = False
    if not valid:
        raise InputError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
    return int(value)
