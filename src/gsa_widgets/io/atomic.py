"""Atomic file writes."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeAlias

from ..errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


def validate_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"Give the path of a file, not {repr(path)[:60]}.")
    return Path(os.path.expanduser(path))


@contextmanager
def replace_atomically(path: Path, backup_path: Path | None = None) -> Iterator[IO[bytes]]:
    """Yield a temporary file that replaces any file at ``path``. Writers use `OutputFile`.

    The existing file passes on its mode and group, and is renamed to ``backup_path``, if given.
    """
    target = path.resolve()
    temporary = target.with_name(f".{target.name[:48]}.{secrets.token_hex(4)}.part")
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with temporary.open("xb") as stream:
            if target.exists():
                _copy_permissions(target, temporary)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if backup_path is not None:
            target.rename(backup_path)
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
        if backup_path is not None and backup_path.exists() and not target.exists():
            backup_path.rename(target)


def _copy_permissions(source: Path, target: Path) -> None:
    """Copy what the file system and the user's privileges allow."""
    status = source.stat()
    for owner in (-1, status.st_uid) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(target, owner, status.st_gid)
    with suppress(OSError):
        shutil.copymode(source, target)
