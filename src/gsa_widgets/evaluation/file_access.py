"""The files that a model accesses, observed with an audit hook (PEP 578), and their digests."""

import functools
import hashlib
import os
import shlex
import shutil
import sqlite3
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

from xxhash import xxh3_64, xxh3_64_hexdigest

from .fingerprint import is_library_path

#: Maps each accessed path to whether it was opened for writing.
FileAccesses: TypeAlias = dict[str, bool]

_SQLITE_PREFIX = "sqlite:"
#: These differ between machines that run the same model.
_SYSTEM_DIRECTORIES = ("/bin/", "/dev/", "/etc/", "/lib/", "/proc/", "/sys/", "/usr/")
_MAX_TRACKED_FILES = 1000
#: A larger file is hashed again only if its size or times change; a huge one is never hashed.
_SMALL_BYTES, _HUGE_BYTES = 1 << 22, 1 << 31
_EVENTS = frozenset(["open", "sqlite3.connect", "subprocess.Popen", "os.system"])
_thread_state = threading.local()


@contextmanager
def record_file_accesses(accesses: FileAccesses | None) -> Iterator[None]:
    """Add the files that this thread accesses to ``accesses``. None suspends recording."""
    _install_audit_hook()
    previous, _thread_state.accesses = getattr(_thread_state, "accesses", None), accesses
    try:
        yield
    finally:
        _thread_state.accesses = previous


def report_file_accesses(accesses: FileAccesses) -> None:
    """Add ``accesses``, such as a worker's, to this thread's recording."""
    if (recording := getattr(_thread_state, "accesses", None)) is not None:
        for path, is_written in accesses.items():
            recording[path] = recording.get(path, False) or is_written


def update_file_digests(digests: dict[str, str], accesses: FileAccesses, start_ns: int) -> None:
    """Track the files that were read, except those written since ``start_ns``.

    Those are the model's own state, such as the input deck of a simulator.
    """
    for name, is_written in accesses.items():
        with suppress(OSError, ValueError):
            if is_written or os.stat(name.removeprefix(_SQLITE_PREFIX)).st_mtime_ns >= start_ns:
                digests.pop(name, None)
            elif name not in digests and len(digests) < _MAX_TRACKED_FILES:
                digests.update({name: digest} if (digest := hash_file(name)) else {})


def hash_file(name: str) -> str | None:
    """Return a digest of the file's contents, or None if it is not a readable file."""
    path = Path(name.removeprefix(_SQLITE_PREFIX))
    with suppress(OSError, ValueError, sqlite3.Error):
        if not path.is_file():
            return None
        stat = path.stat()
        if stat.st_size > _HUGE_BYTES:
            return f"{stat.st_size}:{stat.st_mtime_ns}"
        signature = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        # Times are too coarse to show two quick edits, so small files bypass the cache.
        hash_contents = (
            _hash_contents if stat.st_size > _SMALL_BYTES else _hash_contents.__wrapped__
        )
        return hash_contents(path.resolve(), name.startswith(_SQLITE_PREFIX), signature)
    return None


@functools.lru_cache(maxsize=_MAX_TRACKED_FILES)
def _hash_contents(path: Path, is_database: bool, _signature: tuple[int, ...]) -> str:
    if is_database:  # Closing it outside SQLite would release this process's locks on it.
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0)) as database:
            return xxh3_64_hexdigest(database.serialize())
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxh3_64).hexdigest()


@functools.cache
def _install_audit_hook() -> None:
    sys.addaudithook(_handle_audit_event)


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or getattr(_thread_state, "accesses", None) is None:
        return
    with suppress(Exception):  # An exception here would propagate into the model.
        if event == "open":
            # Warnings and tracebacks read the user's script through tokenize.
            if sys._getframe(1).f_globals.get("__name__") != "tokenize":
                _record_path(arguments[0], bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))
        elif event == "sqlite3.connect":
            path = os.fsdecode(arguments[0]).removeprefix("file:").partition("?")[0]
            _record_path(path, prefix=_SQLITE_PREFIX)
        else:
            command, directory = arguments[1:3] if event != "os.system" else (arguments[0], None)
            _record_command(command, directory or "")


def _record_command(command: Any, directory: Any) -> None:
    """Record the program and each argument as possible paths, also within a shell command."""
    parts = [command] if isinstance(command, str | bytes | os.PathLike) else command
    words = [*map(os.fsdecode, parts)]
    with suppress(ValueError):
        words += shlex.split(words[-1])
    _record_path(shutil.which(words[0]) or words[0])
    for word in words:
        _record_path(os.path.join(os.fsdecode(directory), word.rpartition("=")[2]))


def _record_path(path: Any, is_written: bool = False, prefix: str = "") -> None:
    name = os.fsdecode(path)
    is_excluded = name.startswith((*_SYSTEM_DIRECTORIES, sys.prefix + os.sep)) or ".pyc" in name
    if not (is_excluded or is_library_path(name)):
        report_file_accesses({prefix + name: is_written})
