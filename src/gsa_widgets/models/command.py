"""A program as the model: one process, in a temporary directory, for each run."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

from .._types import IndexArray
from ..designs.design import Design
from ..errors import GSAError, InputError, ModelError, format_names
from ..inputs.space import InputSpace
from .base import BatchResult, BatchResults, ModelAdapter
from .outputs import parse_row_output
from .placeholders import fill_placeholders, validate_placeholders
from .processes import describe_exit, kill_process_tree, start_process

_STDOUT_NAME, _STDERR_NAME = "stdout.txt", "stderr.txt"
_MAX_EXCERPT_BYTES = 2000
_NUMBER_PATTERN = r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[ed][-+]?\d+)?|nan|inf|infinity)"
_PAIR_PATTERN = re.compile(rf"(?im)^[ \t]*([^\W\d][^=:\n]*)(?:=|:\s)[ \t]*({_NUMBER_PATTERN})\s*$")
#: Bytes that are not UTF-8, and line ends, pass through a template unchanged.
_TEMPLATE_CODEC = "utf-8", "surrogateescape"


class CommandModel:
    """A model that runs a program once for each row, with no shell, in a new directory.

    ``{rate}`` or ``{rate:.4e}`` in an argument or a template stands for the input ``rate``.
    Other braces are left as they are.

    Parameters
    ----------
    command : list of str or pathlib.Path
        The program and its arguments. A ``Path`` is made absolute, so that a run can find it.
    templates : dict or list of paths, optional
        Files to fill in and write to the run's directory: ``{file name: a Path, or the text}``.
        The files in a list keep their names.
    read_outputs : str or callable, optional
        The name of the file that the program writes its outputs to; by default, its standard
        output. That holds JSON, lines of numbers, or lines of ``name = number``. Or a function
        that takes the run's directory, which has ``stdout.txt``, and returns the outputs.

    Examples
    --------
    >>> import sys
    >>> model = CommandModel([sys.executable, "-Sc", "print({a} + 2 * {b})"])
    >>> model(a=1, b=3)
    [7.0]
    >>> Study(model, {"a": (0, 1), "b": (0, 1)}, timeout=60).run("morris", 4).mu_star.values
    array([1., 2.])
    """

    def __init__(
        self,
        command: Sequence[Any],
        templates: Any = None,
        read_outputs: str | os.PathLike[str] | Callable[[Path], Any] | None = None,
    ) -> None:
        if not isinstance(command, list | tuple) or not command:
            raise InputError(
                "command must be a list of the program and its arguments, such as "
                f"['solver', '--rate', '{{rate}}'], not {command!r}. No shell is used."
            )
        self.templates = _parse_templates(templates)
        if os.path.normpath(command[0]) in self.templates:
            raise InputError(f"{command[0]!r} is a template. Put its interpreter first in command.")
        program = Path(command[0]) if os.path.dirname(command[0]) else command[0]
        self.command = [
            str(part.expanduser().absolute() if isinstance(part, Path) else part)
            for part in (program, *command[1:])
        ]
        if not callable(read_outputs):
            read_outputs = _validate_file_name(read_outputs or _STDOUT_NAME, "read_outputs")
        self.read_outputs = read_outputs

    def __call__(self, /, **inputs: Any) -> Any:
        """Make one run with the given value of each input, and return its outputs."""
        return _run_program(self, self.read_templates(), inputs, None)

    def __repr__(self) -> str:
        return f"CommandModel({self.command!r})"

    def read_templates(self) -> dict[str, str]:
        """Return the current text of each template."""
        try:
            return {
                name: item.read_bytes().decode(*_TEMPLATE_CODEC) if isinstance(item, Path) else item
                for name, item in self.templates.items()
            }
        except OSError as error:
            problem = f"Cannot read the template {error.filename!r}: {error.strerror}."
            raise InputError(problem) from None


class CommandAdapter(ModelAdapter):
    """Runs a `CommandModel` with the templates as they were when the analysis started."""

    is_vectorized = False
    _state: Hashable = None

    def list_programs(self) -> list[str]:
        return [*filter(None, [shutil.which(self.source.command[0])])]

    def prepare_evaluation(self, design: Design, row_count: int, state: Hashable) -> None:
        if state is None or state != self._state:
            self._templates, self._state = self.source.read_templates(), state

    def evaluate_rows(self, space: InputSpace, design: Design, index: IndexArray) -> BatchResults:
        frame = space.to_frame(design.build_rows(index))
        for row_index, row in zip(index[:, None], frame.to_dict("records"), strict=True):
            try:
                returned = _run_program(self.source, self._templates, row, self.timeout)
            except GSAError:
                raise
            except Exception as error:
                yield BatchResult(row_index, error=error)
            else:
                values, schema = parse_row_output(returned)
                yield BatchResult(row_index, None if schema is None else values[None], schema)


def _run_program(
    model: CommandModel, templates: dict[str, str], inputs: Mapping[str, Any], timeout: float | None
) -> Any:
    """Make one run. A `GSAError` is a fault of the set-up, and any other error a failed run."""
    validate_placeholders([*model.command[1:], *templates.values()], inputs)
    program, *arguments = model.command
    arguments = [fill_placeholders(argument, inputs) for argument in arguments]
    with tempfile.TemporaryDirectory(prefix="gsa-run-", ignore_cleanup_errors=True) as name:
        directory = Path(name)
        try:
            for file_name, text in templates.items():
                (path := directory / file_name).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(fill_placeholders(text, inputs).encode(*_TEMPLATE_CODEC))
            with (
                (directory / _STDOUT_NAME).open("wb") as stdout,
                (directory / _STDERR_NAME).open("wb") as stderr,
            ):
                streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
                environment = os.environ | {"LC_NUMERIC": "C", "PWD": name}
                process = start_process([program, *arguments], cwd=name, env=environment, **streams)
        except OSError as error:
            raise ModelError(f"Cannot start {program!r}: {error.strerror}.") from None
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            problem = f"was killed after timeout={timeout:g} seconds."
            raise TimeoutError(_describe_failure(model, directory, problem)) from None
        finally:
            kill_process_tree(process)
        if status:
            raise RuntimeError(_describe_failure(model, directory, f"{describe_exit(status)}."))
        if callable(model.read_outputs):
            return model.read_outputs(directory)
        path = directory / model.read_outputs
        if path.is_file() and (outputs := _parse_outputs(path.read_text("utf-8-sig", "replace"))):
            return outputs
        problem = f"wrote no JSON, line of numbers or 'name = number' to {model.read_outputs!r}."
        problem += " For another file or format, pass read_outputs."
        raise RuntimeError(_describe_failure(model, directory, problem))


def _parse_outputs(text: str) -> Any:
    """Return a JSON object or array, or else the lines of numbers, or else the named numbers."""
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict | list):
            return value

    def parse_float(field: str) -> float:
        return float(field.lower().replace("d", "e"))

    numbers: list[float] = []
    for line in text.splitlines():
        fields = re.findall(r"[^\s,;]+", line)
        if all(re.fullmatch(_NUMBER_PATTERN, field, re.IGNORECASE) for field in fields):
            numbers += map(parse_float, fields)
    return numbers or {name.strip(): parse_float(x) for name, x in _PAIR_PATTERN.findall(text)}


def _describe_failure(model: CommandModel, directory: Path, problem: str) -> str:
    """Return ``problem`` with the end of stderr or, if that is empty, of stdout."""
    lines = [f"{os.path.basename(model.command[0])!r} {problem}"]
    for name in (_STDERR_NAME, _STDOUT_NAME):
        with suppress(OSError), (directory / name).open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _MAX_EXCERPT_BYTES, 0))
            if excerpt := file.read().decode(errors="replace").strip():
                lines.append(f"Its {name.removesuffix('.txt')} ends with:\n{excerpt}")
                break
    absent = [s for s in model.command[1:] if os.path.isfile(s) and not (directory / s).exists()]
    if absent:
        lines.append(
            f"Each run has its own directory, which lacks {format_names(absent)}. If the program "
            f"reads that, pass Path({absent[0]!r}) in command."
        )
    return "\n".join(lines)


def _parse_templates(templates: Any) -> dict[str, str | Path]:
    """Return each template's text, or its absolute path. A string of one plain line is a path."""
    if not isinstance(templates, Mapping):
        paths = templates if isinstance(templates, list | tuple) else filter(None, [templates])
        items = [(os.path.basename(str(path)), Path(str(path))) for path in paths]
        if len(templates := dict(items)) < len(items):
            raise InputError("Two templates have one file name. Pass a dict of {file name: Path}.")
    parsed: dict[str, str | Path] = {}
    for name, item in templates.items():
        is_text = isinstance(item, str) and re.search(r"[{\n]", item)
        path = None if is_text else Path(str(item)).expanduser().absolute()
        parsed[_validate_file_name(name, "A template's name")] = path or item
    return parsed


def _validate_file_name(name: Any, parameter: str) -> str:
    path = PurePath(name) if isinstance(name, str | os.PathLike) else PurePath()
    if not path.parts or path.anchor or ".." in path.parts:
        raise InputError(f"{parameter} must be a path within the run's directory, not {name!r}.")
    return str(path)
