"""A study in one netCDF file: a group for each result, and the group ``study`` for the rest.

``study`` holds a JSON document, ``state``, and the numeric arrays that it names. Nothing in the
file is code or a pickle. Format 1 has no reuse policy, and its digests of the model are ignored.
Its keys hash unrounded values (see `designs.hashing`), so its probe rows have no key offsets.
"""

import json
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import xarray as xr

from .._types import FloatArray, KeyArray
from .._version import __version__
from ..errors import GSAError, InputError, format_names
from ..evaluation.identity import ReusePolicy
from ..evaluation.observed import ObservedOutputs
from ..evaluation.probes import compute_differences
from ..evaluation.records import RunBatch, RunRecord
from ..evaluation.retained_rows import RowChunk
from ..inputs.constraint import apply_constraint
from ..inputs.grouping import Grouping
from ..inputs.space import ConstraintSpec, InputSpace
from ..models.output_transform import OutputSelector
from .atomic import PathLike, validate_path
from .json_codec import deserialize_schema, deserialize_value, serialize_schema, serialize_value
from .overwrite import OutputFile
from .space_codec import SpaceSerializer, deserialize_space

FORMAT_VERSION = 2
_FILE_TITLE = "gsa-widgets study"
_STUDY_GROUP = "study"
_COMPRESSION_THRESHOLD = 1 << 12
#: Two runs of a row are the same run if they differ by less than this share of the output's range.
_RUN_TOLERANCE = 1e-5
_PLAIN_SETTINGS = ("sampling", "seed", "failed")
_DAMAGE_ERRORS = (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError)


@dataclass(frozen=True)
class StudySnapshot:
    """All of a study but its model. ``settings`` has the fields of `Settings`.

    ``records`` has one item for each version of the model, the latest last. ``cv_column`` has
    the fields of `ValidationColumn`, and ``splitter_name`` names a ``cv`` that is code.
    """

    settings: Mapping[str, Any]
    vectorized: bool
    policy: ReusePolicy
    observed: ObservedOutputs | None
    records: list[RunRecord]
    results: Mapping[str, xr.Dataset]
    cv_column: dict[str, Any] | None = None
    splitter_name: str | None = None
    timeout: float | None = field(default=None, kw_only=True)
    #: The fields of `ViewState`. Format 1 has none.
    view_state: Mapping[str, Any] = field(default_factory=dict, kw_only=True)


def save_study(snapshot: StudySnapshot, path: PathLike, overwrite: bool = False) -> Path:
    """Write the whole file, or leave whatever is at ``path`` unchanged.

    Without ``overwrite``, a study at ``path`` that has runs which ``snapshot`` lacks is renamed.
    """
    lost_count = 0

    def is_study(stream: IO[bytes]) -> bool:
        nonlocal lost_count
        lost_count = _count_lost_runs(_read_study(stream, str(path))[0], snapshot)
        return True

    contents, state = _serialize_snapshot(snapshot)
    file = OutputFile(path, "a study that this gsa-widgets can open", is_study, overwrite)
    backup = file.find_backup_path() if lost_count else None
    with file.open_stream(backup) as stream:
        stream.write(contents)
    if backup is not None:
        warnings.warn(
            f"The study that was in {str(path)!r} has {lost_count:,} runs that this one lacks, so "
            f"it is kept as {backup.name!r}. To replace a study outright, pass overwrite=True.",
            stacklevel=3,
        )
    _warn_if_unserializable(state, "are saved")
    return validate_path(path)


def _count_lost_runs(old: StudySnapshot, new: StudySnapshot) -> int:
    """Count the successful runs and observed rows of ``old`` that ``new`` lacks or differs on."""
    lost_count = 0
    for keys, outputs in _list_runs(old):
        is_lost = np.asarray(np.isfinite(outputs).any(axis=1))
        for new_keys, new_outputs in _list_runs(new):
            indices = pd.Index(new_keys).get_indexer(keys)
            rows = np.flatnonzero(is_lost & (indices >= 0))
            if len(rows) and outputs.shape[1] == new_outputs.shape[1]:
                first, second = outputs[rows], new_outputs[indices[rows]]
                is_lost[rows] = (np.isfinite(first) > np.isfinite(second)).any(axis=1)
                is_lost[rows] |= compute_differences(first, second) > _RUN_TOLERANCE
        lost_count += int(is_lost.sum())
    return lost_count


def _list_runs(snapshot: StudySnapshot) -> list[tuple[KeyArray, FloatArray]]:
    """Return distinct keys and their outputs, for each version of the model and for ``y``."""
    batches = (batch for record in snapshot.records for batch in record.batches)
    runs = [(batch.keys, batch.outputs) for batch in batches if batch.outputs is not None]
    if (observed := snapshot.observed) is not None:
        hashes = pd.Series(observed.space.row_hashes)
        occurrences = hashes.groupby(hashes).cumcount().to_numpy(np.uint64)
        runs.append((hashes.to_numpy() + occurrences, observed.raw_outputs))
    return runs


def _serialize_snapshot(snapshot: StudySnapshot) -> tuple[memoryview, dict[str, Any]]:
    """Return the contents of the file, and its ``state``."""
    serializer, settings, observed = SpaceSerializer(), snapshot.settings, snapshot.observed
    spaces: dict[InputSpace, int] = {settings["space"]: 0}
    register_array, policy = serializer.register_array, snapshot.policy

    def register_space(space: InputSpace) -> int:
        return spaces.setdefault(space, len(spaces))

    def serialize_record(record: RunRecord) -> dict[str, Any]:
        (batch,), probes = record.batches, record.probe_rows
        outputs = np.full((len(batch.keys), 1), np.nan) if batch.outputs is None else batch.outputs
        return {
            "identity": record.identity,
            "keys": register_array(batch.keys),
            "values": register_array(outputs),
            "schema": serialize_schema(batch.schema),
            "outside": batch.is_ingested,
            "witnesses": probes and [register_space(probes[0]), *map(register_array, probes[1:])],
            "inputs": [
                [chunk.encoding, *map(register_array, (chunk.rows, chunk.keys, chunk.is_pinned))]
                for chunk in record.row_chunks
            ],
        }

    grouping, output, column = settings["grouping"], settings["output"], snapshot.cv_column
    state = {name: settings[name] for name in _PLAIN_SETTINGS} | {
        "groups": {"names": grouping.names, "labels": register_array(grouping.labels)},
        "output": None if callable(output) else serialize_value(output),
        "output_function": getattr(output, "__name__", "a function") if callable(output) else None,
        "vectorized": snapshot.vectorized,
        "reuse": {
            "stochastic": policy.stochastic,
            "probe_count": policy.probe_count,
            "depends_on": [item for item in policy.depends_on if isinstance(item, str)],
        },
        "observed": None,
        "cv_column": column and column | {"codes": register_array(column["codes"])},
        "splitter_name": snapshot.splitter_name,
        "versions": [*map(serialize_record, snapshot.records)],
        "timeout": snapshot.timeout,
        "view_state": snapshot.view_state,
        "results": list(snapshot.results),
    }
    if observed is not None:
        state["observed"] = {
            "space": register_space(observed.space),
            "raw": register_array(observed.raw_outputs),
            "schema": serialize_schema(observed.schema),
            "note": observed.note,
        }
    state["spaces"] = [*map(serializer.serialize_space, spaces)]
    state["inexact"] = list(dict.fromkeys(serializer.approximated_inputs))
    state["dtypes"] = {name: array.dtype.str for name, array in serializer.arrays.items()}
    return _encode_netcdf(state, serializer.arrays, snapshot.results), state


def load_study(
    path: PathLike,
    X: InputSpace | None = None,
    output: OutputSelector = None,
    has_splitter: bool = False,
    constraint: ConstraintSpec = None,
) -> StudySnapshot:
    """Read a file. The other arguments restore what only code can hold."""
    name = repr(str(path))
    try:
        file = validate_path(path).open("rb")  # HDF5 takes no lock on a file object.
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None
    with file:
        snapshot, state = _read_study(file, name, X, output, has_splitter, constraint)
    _warn_if_unserializable(state, "were saved")
    return snapshot


def _read_study(
    stream: IO[bytes], name: str, *replacements: Any
) -> tuple[StudySnapshot, dict[str, Any]]:
    """Return a file's study and its ``state``. ``replacements`` are those of `load_study`."""
    try:
        with xr.open_datatree(stream, engine="h5netcdf", decode_timedelta=False) as tree:
            if tree.attrs.get("title") != _FILE_TITLE:
                raise InputError(f"{name} is a netCDF file, but not a study that save() wrote.")
            if tree.attrs["format"] > FORMAT_VERSION:
                raise InputError(
                    f"{name} was saved by gsa-widgets {tree.attrs['version']}, in a newer format. "
                    "Upgrade gsa-widgets to open it."
                )
            return _read_snapshot(tree, *replacements)
    except GSAError:
        raise
    except _DAMAGE_ERRORS as error:
        raise InputError(
            f"{name} is not a saved study, or is truncated or damaged. It is left as it is. "
            "Give the path that study.save wrote, or copy the file again."
        ) from error


def _encode_netcdf(
    state: dict[str, Any], arrays: dict[str, Any], results: Mapping[str, xr.Dataset]
) -> memoryview:
    """Build the file in memory: HDF5 locks a path, and can crash if a file object's disk fills."""
    arrays = arrays | {"state": np.frombuffer(json.dumps(state).encode(), np.uint8)}
    variables = {}
    for name, array in arrays.items():
        stored = array.astype(np.float32) if array.dtype == np.float16 else array
        encoding = {"_FillValue": None, "fletcher32": array.size > 0}
        # Floats barely shrink, and are slow to compress.
        if array.itemsize < 8 and array.size > _COMPRESSION_THRESHOLD:
            encoding |= {"zlib": True, "complevel": 1}
        dims = [f"{name}_{i}" for i in range(array.ndim)]
        variables[name] = xr.Variable(dims, stored, None, encoding)
    attrs = {"title": _FILE_TITLE, "format": FORMAT_VERSION, "version": __version__}
    groups = {key: result.drop_encoding() for key, result in results.items()}
    groups |= {"/": xr.Dataset(attrs=attrs), _STUDY_GROUP: xr.Dataset(variables)}
    return xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf")


def _read_snapshot(
    tree: xr.DataTree,
    X: InputSpace | None = None,
    output: OutputSelector = None,
    has_splitter: bool = False,
    constraint: ConstraintSpec = None,
) -> tuple[StudySnapshot, dict[str, Any]]:
    group = tree.children[_STUDY_GROUP].dataset
    state = json.loads(group["state"].values.tobytes())
    dtypes = state["dtypes"].items()
    arrays = {name: group[name].values.astype(dtype, copy=False) for name, dtype in dtypes}
    spaces = [deserialize_space(record, arrays.get) for record in state["spaces"]]
    saved_constraint = spaces[0].constraint
    if X is not None:
        if not np.array_equal(X.column_salts, spaces[0].column_salts):
            names = format_names(spaces[0].names)
            raise InputError(f"X must have the saved study's inputs: {names}.")
        spaces[0], state["inexact"] = apply_constraint(X, saved_constraint), []
    has_results = output is None or (callable(output) and state["output_function"] is not None)
    if output is not None:
        state["output_function"] = None
    if constraint is not None:  # The probe rows' spaces get it too.
        spaces = [apply_constraint(space, constraint) for space in spaces]
        are_functions = callable(constraint) and callable(saved_constraint)
        has_results &= are_functions or constraint == saved_constraint
        state["spaces"][0]["constraint_function"] = None
    if has_splitter:  # The saved results hold only if it restores one.
        has_results &= state.pop("splitter_name", None) is not None
    if column := state.get("cv_column"):
        column["codes"] = arrays[column["codes"]]

    def deserialize_record(record: dict[str, Any]) -> RunRecord:
        schema, probes = deserialize_schema(record["schema"]), record["witnesses"]
        batch = RunBatch(
            arrays[record["keys"]], arrays[record["values"]], schema, record["outside"]
        )
        if probes:
            rows = arrays[probes[1]]
            offsets = arrays[probes[2]] if probes[2:] else np.zeros(len(rows), np.uint64)
            probes = spaces[probes[0]], rows, offsets
        chunks = [
            RowChunk(encoding, *(arrays[name] for name in names))
            for encoding, *names in record.get("inputs", ())
        ]
        return RunRecord([batch], record.get("identity"), probes, row_chunks=chunks)

    settings = {name: state[name] for name in _PLAIN_SETTINGS} | {
        "space": spaces[0],
        "grouping": Grouping(tuple(state["groups"]["names"]), arrays[state["groups"]["labels"]]),
        "output": deserialize_value(state["output"]) if output is None else output,
    }
    if observed := state["observed"]:
        schema: Any = deserialize_schema(observed["schema"])
        observed = ObservedOutputs(
            spaces[observed["space"]], arrays[observed["raw"]], schema, observed["note"]
        )
    reuse = state.get("reuse", {})
    # On another machine, the probe rows stand in for a dependency that is absent.
    reuse["depends_on"] = [path for path in reuse.get("depends_on", ()) if os.path.exists(path)]
    records = [*map(deserialize_record, state["versions"])]
    results = {key: _load_result(tree[key]) for key in state["results"] if has_results}
    snapshot = StudySnapshot(
        settings, state["vectorized"], ReusePolicy(**reuse), observed, records, results, column
    )
    view_state, timeout = state.get("view_state", {}), state.get("timeout")
    return replace(snapshot, view_state=view_state, timeout=timeout), state


def _load_result(node: Any) -> xr.Dataset:
    result = node.to_dataset().load().drop_encoding()
    items = result.attrs.items()
    result.attrs = {
        key: value.item() if isinstance(value, np.generic) else value for key, value in items
    }
    return result


def _warn_if_unserializable(state: dict[str, Any], verb: str) -> None:
    if state["output_function"]:
        warnings.warn(
            f"A file cannot hold the output function ({state['output_function']}). The raw outputs "
            f"and the results {verb}. Give it again: Study.load(path, output=...).",
            stacklevel=4,
        )
    if name := state["spaces"][0].get("constraint_function"):
        warnings.warn(
            f"A file cannot hold the constraint function ({name}). The runs and results {verb}, "
            "but no row can be drawn without it. Give it again: Study.load(path, constraint=...).",
            stacklevel=4,
        )
    if name := state.get("splitter_name"):
        warnings.warn(
            f"A file cannot hold the splitter ({name}). The results {verb}, but new ones use the "
            "default validation. Give it again: Study.load(path, cv=...).",
            stacklevel=4,
        )
    if state["inexact"]:
        warnings.warn(
            f"A file cannot hold the distributions or levels of {format_names(state['inexact'])}, "
            f"which are code. They {verb} as tables, which describe them but draw other rows. "
            "Give them again to reuse the runs: Study.load(path, X=...).",
            stacklevel=4,
        )
