"""The guard on every file that the package writes: it replaces only files of its own."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO

from ..errors import InputError
from .atomic import PathLike, replace_atomically, validate_path


class OverwriteError(InputError):
    """The path holds a file that only ``overwrite=True`` may replace."""


class OutputFile:
    """A file to write. Creating one checks the path, so do that before any costly work.

    ``is_package_file`` recognizes, by its content, the kind of file that ``description`` names.
    A file on which it raises an exception is protected.
    """

    def __init__(
        self,
        path: PathLike,
        description: str,
        is_package_file: Callable[[IO[bytes]], bool],
        overwrite: bool = False,
    ) -> None:
        self._path, self._name = validate_path(path), repr(str(path))
        self._description, self._is_package_file, self._overwrite = (
            description,
            is_package_file,
            overwrite,
        )
        self._checked_version: tuple[int, int] | None = None
        with self._translate_errors():
            self._check_existing_file()

    @contextmanager
    def open_stream(self, backup_path: Path | None = None) -> Iterator[IO[bytes]]:
        """Yield the stream of `replace_atomically`. The path is checked again at the end."""
        with self._translate_errors(), replace_atomically(self._path, backup_path) as stream:
            yield stream
            self._check_existing_file()

    def find_backup_path(self) -> Path:
        """Return the first unused path such as ``study.backup-1.nc``."""
        target = self._path.resolve()
        paths = (target.with_stem(f"{target.stem}.backup-{number}") for number in count(1))
        return next(path for path in paths if not os.path.lexists(path))

    def _check_existing_file(self) -> None:
        """Raise unless the file at the path may be replaced. An unchanged file is read once."""
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return
        if not stat.S_ISREG(status.st_mode):
            raise OSError("it is not a regular file")
        version = status.st_size, status.st_mtime_ns
        if self._overwrite or not status.st_size or version == self._checked_version:
            return
        with suppress(Exception), self._path.open("rb") as stream:
            if self._is_package_file(stream):
                self._checked_version = version
                return
        raise OverwriteError(
            f"{self._name} exists, and is not recognised as {self._description}. It is left as it "
            "is. Choose another path, or replace it with overwrite=True or --overwrite."
        )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = error.strerror or error
            raise InputError(f"Cannot write {self._name}: {reason}. Choose another path.") from None


def create_report_file(path: PathLike, overwrite: bool = False) -> OutputFile:
    """Return the output file for a page from `render_report`."""
    if validate_path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{str(path)!r} must end in .html.")
    return OutputFile(path, "a report from gsa-widgets", _is_report, overwrite)


def _is_report(stream: IO[bytes]) -> bool:
    pattern = rb'(?s)<!doctype html>.*<meta name="generator" content="gsa-widgets '
    return re.match(pattern, stream.read(2048)) is not None
