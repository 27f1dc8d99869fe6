"""SALib problems: dicts, ``ProblemSpec`` objects, parameter files and ``problem.json``."""

import csv
import json
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pandas import isna
from pandas.api.types import is_list_like
from scipy import stats

from ..errors import InputError, create_unknown_name_error, format_names
from .dependence.gaussian_copula import apply_correlation
from .from_declaration import DistributionSpec, build_space_from_declaration
from .space import InputSpace

_COLUMN_KEYS = ("names", "bounds", "groups", "dists")
_PROBLEM_KEYS = ("num_vars", *_COLUMN_KEYS, "correlation", "outputs", "sample_scaled")
_MAX_FILE_BYTES = 100_000_000
_NUMBER_PATTERN = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
_AMBIGUOUS_COMMA_PATTERN = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_QUOTED_FIELD_PATTERN = re.compile(r"""(?:^|[\s,;])(['"]).*?\1(?:[\s,;]|$)""")
_LINE_FORMAT = "'name lower upper [group [dist]]'"
_DATA_FILE_HINT = "Pass a table of data as a DataFrame, or to gsa-report with --target."
_BOUNDS_BY_DIST = {
    "unif": "low, high",
    "logunif": "low, high",
    "norm": "mean, sd",
    "lognorm": "the mean and sd of ln x",
    "triang": "low, high, the peak as a fraction of the range",
    "truncnorm": "low, high, mean, sd",
    "weibull": "shape, scale and an optional location",
}
_MAX_BOUND_COUNTS = {"triang": 3, "truncnorm": 4, "weibull": 3}


def is_salib_problem(declaration: Mapping[Any, Any]) -> bool:
    """Return whether a dict is a SALib problem, rather than ``{name: range}``."""
    names, bounds = declaration.get("names", ()), declaration.get("bounds", ())
    return (
        isinstance(declaration.get("num_vars"), int)
        or (is_list_like(names) and any(isinstance(name, str) for name in names))
        or (is_list_like(bounds) and any(is_list_like(pair) for pair in bounds))
    )


def build_space_from_problem(problem: Mapping[str, Any]) -> InputSpace:
    """Build the input space of a SALib problem dict."""
    for key in problem:
        if key not in _PROBLEM_KEYS:
            raise create_unknown_name_error("key in the problem:", key, _PROBLEM_KEYS)
    if not is_list_like(problem.get("bounds")):
        raise InputError("The problem has no 'bounds'. Add a [low, high] for each input.")
    d = len(problem["bounds"])
    given = {key: problem[key] for key in _COLUMN_KEYS if problem.get(key) is not None}
    if is_list_like(given.get("groups")) and not len(given["groups"]):
        del given["groups"]
    for key, values in given.items():
        if not is_list_like(values) or len(values) != d:
            raise InputError(f"The problem has {d} bounds, so {key!r} must be a list of {d} too.")
    if problem.get("num_vars", d) not in (d, str(d)):
        raise InputError(f"The problem has {d} bounds, but 'num_vars' is {problem['num_vars']!r}.")
    names = [str(name).strip() for name in given.get("names", (f"x{j}" for j in range(d)))]
    entries = zip(names, given.get("dists", ["unif"] * d), given["bounds"], strict=True)
    # Bounds of one length may be padded. SALib reads only the entries that a distribution takes.
    is_padded = len({len(row) for row in given["bounds"] if isinstance(row, Sized)}) == 1
    declaration = {
        name: _build_declaration(name, dist, row, is_padded) for name, dist, row in entries
    }
    if len(declaration) < d:
        duplicate = next(name for name in names if names.count(name) > 1)
        raise InputError(f"Several inputs of the problem are named {duplicate!r}. Rename them.")
    groups = defaultdict(list)
    for name, group in zip(names, given.get("groups", ()), strict=False):
        if group is not None and str(group).strip() not in ("", "NA"):
            groups[str(group).strip()].append(name)
    outputs = _parse_output_names(problem.get("outputs"))
    space = build_space_from_declaration(declaration)
    space = replace(space, groups=dict(groups) or None, outputs=outputs)
    return apply_correlation(space, problem.get("correlation"))


def _parse_output_names(outputs: Any) -> tuple[str, ...] | None:
    if outputs is None:
        return None
    names = tuple(str(name).strip() for name in (outputs if is_list_like(outputs) else [outputs]))
    if len(set(names)) < len(names):
        raise InputError(f"The problem names an output twice: {format_names(names)}. Rename it.")
    return names or None


def read_problem(path: Path, encoding: str | None = None) -> Mapping[str, Any]:
    """Read the problem dict from a ``problem.json`` or a SALib parameter file."""
    try:
        path = path.expanduser()
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise ValueError(f"it has over {_MAX_FILE_BYTES // 10**6} MB. {_DATA_FILE_HINT}")
        text = unicodedata.normalize("NFC", path.read_text(encoding or "utf-8").lstrip("\ufeff"))
        if not text.strip():
            raise ValueError("it is empty.")
        if path.suffix.lower() != ".json" and not text.lstrip().startswith("{"):
            return _validate_group_names(_parse_parameters(text.replace("\xa0", " ")))
        problem = json.loads(text, object_pairs_hook=_reject_duplicate_keys)
        if isinstance(problem, dict) and problem:
            return _validate_group_names(problem)
        reason = "it must hold a JSON object with 'names' and 'bounds'."
    except json.JSONDecodeError as error:
        near = error.doc[max(error.pos - 20, 0) : error.pos + 20]
        reason = f"line {error.lineno} is not valid JSON ({error.msg}), near {near!r}."
    except UnicodeError:
        reason = f"it is not {encoding or 'UTF-8'} text. {_DATA_FILE_HINT}"
    except (OSError, ValueError, LookupError, RecursionError, csv.Error) as error:
        reason = f"{error.strerror}." if isinstance(error, OSError) else str(error)
    raise InputError(f"Cannot read the problem file {str(path)!r}: {reason}")


def _validate_group_names(problem: dict[str, Any]) -> dict[str, Any]:
    """Reject group names of 3 or more characters that differ only in case or a final dot."""
    spellings: dict[str, str] = {}
    groups = problem.get("groups", ())
    for name in (str(group).strip() for group in (groups if is_list_like(groups) else ())):
        key = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if spellings.setdefault(key, name) != name and len(key) > 2:
            first = spellings[key]
            raise ValueError(f"the groups {first!r} and {name!r} look like one. Use one spelling.")
    return problem


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = {key.strip().lower(): value for key, value in pairs}
    if len(result) < len(pairs):
        raise ValueError(f"a key occurs twice among {format_names(key for key, _ in pairs)}.")
    return result


def _parse_parameters(text: str) -> dict[str, Any]:
    problem: dict[str, list[Any]] = {key: [] for key in _COLUMN_KEYS}
    for number, line in enumerate(text.splitlines(), 1):
        fields = _split_fields(re.split(r"(?:^|\s)#", line)[0].strip())
        is_number = [_NUMBER_PATTERN.fullmatch(field) for field in fields[1:3]]
        numbers = [word for word in re.split(r"[\s,;]+", line) if _NUMBER_PATTERN.fullmatch(word)]
        is_header = not problem["names"] and len(numbers) < 2 and not any(is_number)
        if not fields or is_header or line.startswith("```"):
            continue
        if not 3 <= len(fields) <= 5 or not all(is_number):
            excerpt = line.strip()[:80]
            raise ValueError(f"line {number} is {excerpt!r}, not {_LINE_FORMAT}. {_DATA_FILE_HINT}")
        for field in filter(_AMBIGUOUS_COMMA_PATTERN.fullmatch, fields[1:3]):
            raise ValueError(
                f"on line {number}, the comma in {field!r} could be a decimal or a thousands "
                "separator. Write the number with a decimal point or with no separator."
            )
        bounds = [float(field.replace(",", ".").replace("\u2212", "-")) for field in fields[1:3]]
        name, _, _, group, dist = [*fields, "", ""][:5]
        for key, value in zip(_COLUMN_KEYS, (name, bounds, group, dist or "unif"), strict=True):
            problem[key].append(value)
    if not problem["names"]:
        raise ValueError(f"no line is {_LINE_FORMAT}. {_DATA_FILE_HINT}")
    *others, last = problem["bounds"]
    if len(others) > 2 and np.allclose(np.sum(others, axis=0), last, atol=0):
        message = f"The bounds of the input {problem['names'][-1]!r} are the sums of all others."
        warnings.warn(f"{message} If its line holds totals, delete it.", stacklevel=2)
    return problem


def _split_fields(line: str) -> list[str]:
    """Split ``line`` at the first delimiter that yields a name and two numbers."""
    splits, quoted = [], _QUOTED_FIELD_PATTERN.search(line)
    quote = quoted[1] if quoted else '"'
    for delimiter in "\t;, ":
        text = line.replace("\t", " ") if delimiter == " " else line
        reader = csv.reader([text], delimiter=delimiter, quotechar=quote, skipinitialspace=True)
        fields = [field.strip() for field in next(reader, [])]
        while fields and not fields[-1]:
            fields.pop()
        splits.append(fields)
    valid = (f for f in splits if len(f) > 2 and all(map(_NUMBER_PATTERN.fullmatch, f[1:3])))
    return next(valid, max(splits, key=len) if line.strip("\t;, ") else [])


def _build_declaration(name: str, dist: str, bounds: Any, is_padded: bool) -> Any:
    """Convert one input's ``dists`` and ``bounds`` entries to a declaration."""
    dist = str(dist).strip().lower()
    if dist not in _BOUNDS_BY_DIST:
        raise create_unknown_name_error(f"distribution for input {name!r}:", dist, _BOUNDS_BY_DIST)
    try:
        entries = list(bounds)[: _MAX_BOUND_COUNTS.get(dist, 2) if is_padded else None]
        while entries and isna(entries[-1]):
            entries.pop()
        numbers = [float(entry) for entry in entries]
    except (TypeError, ValueError):
        numbers = []
    match dist, numbers:
        case "logunif", [low, high] if low != high:
            return DistributionSpec(stats.loguniform, (low, high, 0, 1))
        case "unif" | "logunif", [low, high]:
            return low, high
        case "norm", [mean, sd]:
            return DistributionSpec(stats.norm, (mean, sd))
        case "lognorm", [mean, sd]:
            return DistributionSpec(stats.lognorm, (sd, 0, np.exp(mean)))
        case "triang", [low, high, peak]:
            return DistributionSpec(stats.triang, (peak, low, high - low))
        case "triang", [high, peak] if 0 <= peak <= 1:  # A parameter file holds two numbers.
            return DistributionSpec(stats.triang, (peak, 0, high))
        case "truncnorm", [low, high, mean, sd] if sd > 0:
            a, b = (low - mean) / sd, (high - mean) / sd
            return DistributionSpec(stats.truncnorm, (a, b, mean, sd))
        case "weibull", [shape, scale, *location] if len(location) < 2:
            return DistributionSpec(stats.weibull_min, (shape, sum(location), scale))
    raise InputError(
        f"Input {name!r} has bounds {bounds!r}, but {dist!r} takes: {_BOUNDS_BY_DIST[dist]}."
    )
