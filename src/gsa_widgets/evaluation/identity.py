"""What identifies one version of a model: its fingerprints and the files that it depends on."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path
from typing import Any

from ..errors import InputError, validate_integer
from .file_access import hash_file
from .fingerprint import Fingerprint, compute_fingerprint

_MAX_FINGERPRINTS = 32


@dataclass(frozen=True)
class ReusePolicy:
    """The arguments of `Study` that control reuse. ``depends_on`` is normalized to a tuple."""

    stochastic: bool | None = None
    probe_count: int | None = None
    depends_on: Any = ()
    same_model: bool = False

    def __post_init__(self) -> None:
        if self.stochastic not in (None, True, False):
            raise InputError(f"stochastic must be True, False or None, not {self.stochastic!r}.")
        if self.probe_count is not None:
            count = validate_integer("probe_count", self.probe_count, 0)
            object.__setattr__(self, "probe_count", count)
        items = self.depends_on or ()
        items = items if isinstance(items, Iterable) and not isinstance(items, str) else [items]
        items = tuple(os.fspath(item) if isinstance(item, os.PathLike) else item for item in items)
        for item in items:
            if not (isinstance(item, str) or callable(item)):
                raise InputError(f"depends_on takes paths and functions, not {item!r}.")
        object.__setattr__(self, "depends_on", items)

    def hash_dependencies(self) -> dict[str, str]:
        """Return a digest of each path in ``depends_on``, and of each function's return value."""
        functions = enumerate(filter(callable, self.depends_on), 1)
        digests = {f"function {i}": compute_fingerprint(call()).digest for i, call in functions}
        for item in filterfalse(callable, self.depends_on):
            path = Path(item).expanduser()
            if not path.exists():
                raise InputError(
                    f"depends_on names {item!r}, which does not exist. For a value other than a "
                    "file or a directory, pass a function, such as lambda: os.environ['NAME']."
                )
            files = sorted(path.rglob("*")) if path.is_dir() else [path]
            contents = [(file.relative_to(path).parts, hash_file(str(file))) for file in files]
            digests[item] = compute_fingerprint(contents).digest
        return digests


@dataclass(frozen=True)
class ModelState:
    """The model's fingerprint and the digests of ``depends_on``, at one moment."""

    fingerprint: Fingerprint
    dependencies: dict[str, str]


@dataclass
class ModelIdentity:
    """What is known of one version of a model. The fields are stored in files, as JSON.

    Attributes
    ----------
    fingerprints
        Those taken before and after it ran. They differ if the model writes to its own state.
    files, dependencies
        The digests of the files that it read, and of ``depends_on``.
    unread_files
        Files that an earlier version read and this one has not, so it may hold their old contents.
    noise, repeat_count
        The largest relative difference between two runs of one row, and the rows compared.
    is_rounded
        Whether some outputs were ingested from a file, which may have few digits.
    has_exact_keys
        Whether some runs are from format 1, whose keys hash unrounded values.
    has_previous_designs
        Whether some ingested runs are from a design that an earlier version of the sampler drew.
    """

    fingerprints: list[str] = field(default_factory=list)
    package_versions: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    dependencies: dict[str, str] = field(default_factory=dict)
    unread_files: dict[str, str] = field(default_factory=dict)
    noise: float = 0.0
    repeat_count: int = 0
    is_rounded: bool = False
    has_exact_keys: bool = False
    has_previous_designs: bool = False

    def is_comparable(self, state: ModelState) -> bool:
        """Return whether a different fingerprint would imply a different model."""
        versions = state.fingerprint.package_versions
        is_same = all(versions.get(name, old) == old for name, old in self.package_versions.items())
        return bool(self.fingerprints) and is_same

    def find_changed_dependency(self, state: ModelState) -> str | None:
        """Return the name of a changed file or dependency. An absent one is left to the probes."""
        for name, digest in self.dependencies.items():
            if state.dependencies.get(name, digest) != digest:
                return name
        is_own_state = state.fingerprint.digest in self.fingerprints
        files = self.files if is_own_state else self.files | self.unread_files
        changed = (name for name, old in files.items() if hash_file(name) not in (old, None))
        return next(changed, None)

    def add_state(self, state: ModelState) -> None:
        """Record that ``state`` is a state of this version."""
        if state.fingerprint.digest not in self.fingerprints:
            self.fingerprints.append(state.fingerprint.digest)
            del self.fingerprints[_MAX_FINGERPRINTS // 2 : -_MAX_FINGERPRINTS // 2]
        self.package_versions = self.package_versions | state.fingerprint.package_versions
        self.dependencies = self.dependencies | state.dependencies

    def add_repeats(self, noise: float, repeat_count: int) -> None:
        """Record the largest relative difference among ``repeat_count`` repeated rows."""
        self.noise = max(self.noise, float(noise))
        self.repeat_count = max(self.repeat_count, repeat_count)

    def merge_identity(self, other: ModelIdentity) -> None:
        """Include what is known of ``other``, which is the same model."""
        self.fingerprints = list(dict.fromkeys([*self.fingerprints, *other.fingerprints]))
        self.files = other.files | self.files
        self.unread_files = other.unread_files | self.unread_files
        self.is_rounded |= other.is_rounded
        self.has_exact_keys |= other.has_exact_keys
        self.has_previous_designs |= other.has_previous_designs
        self.add_repeats(other.noise, other.repeat_count)
