"""The file behind ``cache=``: an append-only log of model runs in an SQLite database.

Each batch is one transaction, so a killed process leaves all of a batch or none of it, and several
processes can share the file. Each version of a model has a section. Format 1 differs in its keys
(see `designs.hashing`) and in the records that identify a model: their digests are ignored, and
their probe rows are used.
"""

import json
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_hexdigest

from ..errors import InputError
from ..evaluation.records import RunBatch, RunRecord
from ..evaluation.retained_rows import RowChunk
from ..inputs.space import InputSpace
from .json_codec import deserialize_schema, serialize_schema

FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"GSAW")
_MAX_RECORD_BYTES = 1 << 26
_LOCK_TIMEOUT_SECONDS = 120
#: A lock directory outlives a killed process. No transaction takes this long.
_STALE_LOCK_SECONDS = 60
#: With nolock=1 instead, SQLite still queries a lock before it rolls back a killed writer.
_NO_LOCKS = "vfs=unix-none"


@dataclass(frozen=True)
class Cache:
    """One file. It implements `Journal`."""

    path: Path

    def read_records(self, space: InputSpace) -> list[RunRecord]:
        """Return a record for each section, the most recently used last."""
        sections: dict[str, RunRecord] = {}
        aliases: dict[str, str] = {}

        def resolve_alias(name: str) -> str:
            return resolve_alias(aliases[name]) if name in aliases else name

        with self._open_database() as database:
            query = "SELECT section, about, data, checksum FROM records ORDER BY rowid"
            rows = database.execute(query) if self._get_format(database) else ()
            for name, text, data, checksum in rows:
                if checksum != _compute_checksum(text, data):
                    raise self._create_error("is damaged")
                name, header = resolve_alias(name), json.loads(text)
                record = sections[name] = sections.pop(name, RunRecord(section=name))
                _apply_entry(record, space, header, data)
                for merged in {*map(resolve_alias, header.get("sections", ()))} - {name}:
                    aliases[merged], other = name, sections.pop(merged, RunRecord())
                    record.batches[:0] = other.batches
                    record.row_chunks[:0] = other.row_chunks
        return list(sections.values())

    def append_record(self, record: RunRecord) -> None:
        entries = [(json.dumps(header), data) for header, data in _iter_entries(record)]
        with self._open_database() as database, database:
            database.execute("BEGIN IMMEDIATE")
            if self._get_format(database) < FORMAT_VERSION:
                database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                database.execute(
                    "CREATE TABLE IF NOT EXISTS records (section, about, data, checksum)"
                )
            # Always a write, so that even an empty record shows whether the file is read-only.
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            for text, data in entries:
                values = record.section, text, data, _compute_checksum(text, data)
                database.execute("INSERT INTO records VALUES (?, ?, ?, ?)", values)

    @contextmanager
    def _open_database(self) -> Iterator[sqlite3.Connection]:
        """Open a connection for one use, so that threads and forks share none.

        Only SQLite may open the file: closing it elsewhere would release the process's locks.
        """
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            uri = f"{self.path.as_uri()}?{self._uri_query}"
            with (
                _hold_lock_directory(self.path) if self._uri_query == _NO_LOCKS else nullcontext(),
                closing(sqlite3.connect(uri, _LOCK_TIMEOUT_SECONDS, uri=True)) as database,
            ):
                yield database
        except (OSError, sqlite3.OperationalError) as error:
            reason = getattr(error, "strerror", None) or error
            if getattr(error, "sqlite_errorname", None) == "SQLITE_READONLY":
                reason = (
                    "it or its directory is read-only, so it cannot store new runs. "
                    "Copy it to a writable directory, and pass that path as cache="
                )
            raise InputError(f"Cannot use the cache {str(self.path)!r}: {reason}.") from error
        except sqlite3.DatabaseError as error:
            raise self._create_error("is not a cache, or is truncated or damaged") from error

    @cached_property
    def _uri_query(self) -> str:
        """How to open the file, found by trying to write and to lock a file in its directory."""
        if sys.platform == "win32":
            return ""
        import fcntl

        try:
            file = tempfile.TemporaryFile(dir=self.path.parent)  # noqa: SIM115
        except OSError:
            return f"mode=ro&{_NO_LOCKS}"
        with file, suppress(OSError):
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return ""
        return _NO_LOCKS

    def _get_format(self, database: sqlite3.Connection) -> int:
        """Return the format version, or 0 for an empty file. Raise if it is no usable cache."""
        if not database.in_transaction:
            database.execute("BEGIN")
        names = "schema_version", "application_id", "user_version", "page_count", "page_size"
        schema, application, version, page_count, page_size = (
            database.execute(f"PRAGMA {name}").fetchone()[0] for name in names
        )
        size = self.path.stat().st_size
        if size and (application != _APPLICATION_ID or not schema):
            raise self._create_error("is not a cache of gsa-widgets, or is truncated")
        if version > FORMAT_VERSION:
            raise self._create_error("is from a newer gsa-widgets")
        if size and size < page_count * page_size:
            raise self._create_error("is truncated")
        return version

    def _create_error(self, problem: str) -> InputError:
        return InputError(
            f"The cache {str(self.path)!r} {problem}. It is left as it is. "
            "Give cache= another path, or move the file away."
        )


@contextmanager
def _hold_lock_directory(path: Path) -> Iterator[None]:
    """Exclude other users of ``path``. Lustre and some NFS mounts have no locks, but have mkdir.

    SQLite's unix-dotfile VFS does the same, but in 3.40 it does not roll back a killed writer.
    """
    lock, deadline = Path(f"{path}.lock"), time.monotonic() + _LOCK_TIMEOUT_SECONDS
    while True:
        with suppress(FileExistsError):
            lock.mkdir()
            break
        if time.monotonic() > deadline:
            raise TimeoutError(f"it is locked. If no process is using it, delete {str(lock)!r}")
        _remove_stale_lock(lock)
        time.sleep(0.01)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):
            lock.rmdir()


def _remove_stale_lock(lock: Path) -> None:
    """Remove a killed process's lock. A second directory stops two waiters from both doing so."""
    with suppress(FileNotFoundError, FileExistsError):
        if time.time() - (modified := lock.stat().st_mtime) > _STALE_LOCK_SECONDS:
            (guard := Path(f"{lock}.{modified:.0f}")).mkdir()
            with suppress(FileNotFoundError):
                if lock.stat().st_mtime == modified:
                    lock.rmdir()
            guard.rmdir()


def _iter_entries(record: RunRecord) -> Iterator[tuple[dict[str, Any], bytes]]:
    """Yield the header and the data of each database row."""
    for batch in record.batches:
        outputs, schema = batch.outputs, serialize_schema(batch.schema)
        kind = "forget" if batch.is_removal else "rows"
        step = max(1, _MAX_RECORD_BYTES // 8 // (1 if outputs is None else outputs.shape[1]))
        for start in range(0, len(batch.keys), step):
            keys = batch.keys[start : start + step].astype("<u8")
            values = (
                b"" if outputs is None else outputs[start : start + step].astype("<f8").tobytes()
            )
            header = {"kind": kind, "schema": schema, "outside": batch.is_ingested}
            yield header | {"rows": len(keys)}, keys.tobytes() + values
    if record.probe_rows is not None:
        _, rows, offsets = record.probe_rows
        header = {"kind": "model", "dtype": rows.dtype.str, "shape": rows.shape}
        yield header | {"key_offsets": offsets.tolist()}, rows.tobytes()
    for chunk in record.row_chunks:
        step = max(1, _MAX_RECORD_BYTES // chunk.rows[:1].nbytes)
        for start in range(0, len(chunk.keys), step):
            part = chunk.select_rows(slice(start, start + step))
            header = {"kind": "inputs", "dtype": part.rows.dtype.str, "shape": part.rows.shape}
            arrays = part.keys.astype("<u8"), part.rows, part.is_pinned
            yield header | {"encoding": part.encoding}, b"".join(a.tobytes() for a in arrays)
    if record.identity is not None:
        yield {"kind": "identity", "identity": record.identity}, b""
    if record.merged_sections:
        yield {"kind": "merge", "sections": record.merged_sections}, b""


def _apply_entry(record: RunRecord, space: InputSpace, header: dict[str, Any], data: bytes) -> None:
    if header["kind"] == "rows":
        keys = np.frombuffer(data, "<u8", header["rows"])
        values = np.frombuffer(data, "<f8", offset=keys.nbytes).reshape(len(keys), -1)
        schema = deserialize_schema(header["schema"])
        record.batches.append(
            RunBatch(keys, values if values.size else None, schema, header["outside"])
        )
    elif header["kind"] == "forget":
        record.batches.append(RunBatch(np.frombuffer(data, "<u8"), is_removal=True))
    elif header["kind"] == "inputs":
        row_count, input_count = header["shape"]
        keys = np.frombuffer(data, "<u8", row_count)
        rows = np.frombuffer(data, header["dtype"], row_count * input_count, keys.nbytes)
        is_pinned = np.frombuffer(data, bool, offset=keys.nbytes + rows.nbytes)
        rows = rows.reshape(row_count, input_count)
        record.row_chunks.append(RowChunk(header["encoding"], rows, keys, is_pinned))
    elif header["kind"] == "identity":
        record.identity = header["identity"]
    elif header["kind"] == "model":
        rows = np.frombuffer(data, header["dtype"]).reshape(header["shape"])
        if rows.shape[1] == len(space) and rows.dtype == space.dtype:
            offsets = np.array(header.get("key_offsets", [0] * len(rows)), np.uint64)
            _, old_rows, old_offsets = record.probe_rows or (space, rows[:0], offsets[:0])
            record.probe_rows = space, np.vstack([old_rows, rows]), np.append(old_offsets, offsets)


def _compute_checksum(text: str, data: bytes) -> str:
    return xxh3_64_hexdigest(text.encode() + data)
