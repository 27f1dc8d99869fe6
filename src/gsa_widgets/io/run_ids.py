"""Run ids, which identify a design and a row of it.

``sobol-n1024-s0-k3vqa7i-0017-0v8k2m4d9f1xq7ab`` holds the method, ``n``, any options, the seed, a
digest of the settings, the row's index, and the row's key with three check characters. An id is
text to a spreadsheet and is safe as a file name, and ids sort in the design's order. Format 2 adds
the options ``sampler_version`` and ``trial``; an id without them has format 1. Format 2 also
rounds inexact values for the key (see `designs.hashing`). Ingestion tries both kinds of key.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from .._types import BoolArray, IndexArray, KeyArray
from ..designs.hashing import mix_bits
from ..inputs.grouping import Grouping
from ..inputs.sampler import Sampler
from .options import encode_options

RUN_ID_COLUMN = "run_id"
RUN_ID_PATTERN = r"^(?P<label>[a-z_0-9]+-n\d+(?:-[a-z_0-9]+\.[a-z0-9.]+)*-s\d+-[0-9a-z]{7})-(?P<index>\d{1,12})-(?P<code>[0-9a-v]{16})$"  # noqa: E501
_BASE32_DIGITS = np.frombuffer(b"0123456789abcdefghijklmnopqrstuv", np.uint8)
_BASE32_SHIFTS = np.arange(60, -1, -5, dtype=np.uint64)
_DIGEST_PROBABILITIES = np.array([0.03, 0.21, 0.47, 0.68, 0.94])[:, None]


@dataclass(frozen=True)
class DesignLabel:
    """The part of an id that all the rows of one design share.

    ``sampler_version`` is that of a dependent sampler, ``refinement_count`` counts the earlier
    designs of an adaptive method, and ``is_repeat`` marks the second runs of some rows.
    """

    method: str
    n: int
    options: tuple[tuple[str, str], ...]
    seed: int
    digest: str
    sampler_version: int = 0
    refinement_count: int = 0
    is_repeat: bool = False

    @classmethod
    def from_string(cls, text: str) -> DesignLabel:
        method, n, *pairs, seed, digest = text.split("-")
        options = dict(pair.partition(".")[::2] for pair in pairs)
        version, round_index = int(options.pop("sampler_version", 0)), int(options.pop("round", 1))
        extras = version, round_index - 1, options.pop("trial", "1") == "2"
        return cls(method, int(n[1:]), tuple(options.items()), int(seed[1:]), digest, *extras)

    def __str__(self) -> str:
        extras = {
            "round": self.refinement_count and self.refinement_count + 1,
            "sampler_version": self.sampler_version,
            "trial": self.is_repeat and 2,  # "t" sorts after the "s" of the seed.
        }
        pairs = [*self.options, *((name, str(value)) for name, value in extras.items() if value)]
        return "-".join(
            [self.method, f"n{self.n}", *map(".".join, pairs), f"s{self.seed}", self.digest]
        )

    def with_options(self, options: Mapping[str, Any], defaults: Mapping[str, Any]) -> DesignLabel:
        """Return the label with those ``options`` that differ from their ``defaults``."""
        encoded = ((name, _encode_option(value)) for name, value in options.items())
        changed = (pair for pair in encoded if pair[1] != _encode_option(defaults.get(pair[0])))
        return replace(self, options=tuple(changed))

    @property
    def decoded_options(self) -> dict[str, Any]:
        """The options, as `Study.run` takes them."""
        return {
            name: json.loads(bytes.fromhex(text[1:]) if text[0] == "x" else text)
            for name, text in self.options
        }

    def describe_differences(self, current: DesignLabel) -> list[str]:
        """Describe how the settings of this design differ from the ``current`` ones."""
        differences = {
            f"seed={self.seed}, where this study has seed={current.seed}": self.seed
            != current.seed,
            "other inputs, ranges or data, or another constraint": self.digest[:4]
            != current.digest[:4],
            "other groups": self.digest[4:6] != current.digest[4:6],
            "another choice of sampling=": self.digest[6] != current.digest[6],
            "a newer gsa-widgets": (self.sampler_version or 1) > (current.sampler_version or 1),
        }
        return [description for description, differs in differences.items() if differs]


def format_run_ids(
    label: DesignLabel, row_count: int, indices: IndexArray, keys: KeyArray
) -> list[str]:
    """Return the ids of the rows at ``indices`` of a design that has ``row_count`` rows."""
    prefix, width = str(label), len(str(row_count - 1))
    checksums = _compute_checksums(prefix, indices, keys)
    digits = [keys >> shift for shift in _BASE32_SHIFTS]
    digits += [checksums >> shift for shift in _BASE32_SHIFTS[-3:]]
    characters = np.column_stack([_BASE32_DIGITS[digit.astype(np.uint8) & 31] for digit in digits])
    codes = characters.view("S16")[:, 0].astype(str).tolist()
    return [f"{prefix}-{i:0{width}}-{c}" for i, c in zip(indices.tolist(), codes, strict=True)]


def decode_keys(label: str, indices: IndexArray, codes: list[str]) -> tuple[KeyArray, BoolArray]:
    """Return the keys in the ``codes`` of some ids, and which ids have a valid checksum."""
    characters = np.frombuffer("".join(codes).encode(), np.uint8).reshape(-1, 16)
    digits = np.searchsorted(_BASE32_DIGITS, np.arange(256)).astype(np.uint8)[characters.T]
    keys, checksums = np.zeros((2, len(indices)), np.uint64)
    for number, number_digits in ((keys, digits[:13]), (checksums, digits[13:])):
        for digit in number_digits:
            number <<= np.uint64(5)
            number |= digit
    return keys, (checksums == _compute_checksums(label, indices, keys)) & (digits[0] < 16)


def get_key_digits(run_id: str) -> str:
    """Return the part of an id that is equal for the same input row in any design."""
    return run_id[-16:-3]


def compute_settings_digest(grouping: Grouping, sampler: Sampler) -> str:
    """Return four characters for the inputs, two for the groups and one for the sampling."""
    space = sampler.space
    # Single precision hides most differences between machines. If the keys match, they decide.
    with np.errstate(over="ignore"):
        quantiles = space.quantile(np.tile(_DIGEST_PROBABILITIES, len(space))).astype("<f4")
    inputs = space.column_salts.astype("<u8").tobytes() + quantiles.tobytes()
    if space.data is not None:
        inputs += np.sort(space.row_hashes).astype("<u8").tobytes()
    if space.correlation is not None:
        inputs += np.asarray(space.correlation, "<f4").tobytes()
    if space.constraint is not None:
        # A function has no stable identity. If it changes the rows, their keys differ.
        text = space.constraint if isinstance(space.constraint, str) else "function"
        inputs += "".join(text.split()).encode(errors="replace")
    groups = grouping.labels.astype("<i8").tobytes()
    return xxh3_64_hexdigest(inputs)[:4] + xxh3_64_hexdigest(groups)[:2] + sampler.name[0]


def _compute_checksums(label: str, indices: IndexArray, keys: KeyArray) -> KeyArray:
    """Return fifteen bits that depend on all the rest of an id."""
    salt = np.uint64(xxh3_64_intdigest(label.encode()))
    return mix_bits(mix_bits(indices.astype(np.uint64) + salt) ^ keys) & np.uint64(0x7FFF)


def _encode_option(value: Any) -> str:
    text = encode_options(value)
    return text if re.fullmatch(r"[a-z0-9.]+", text) else "x" + text.encode().hex()
