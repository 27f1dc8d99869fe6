"""The data sources of a report: a table, pairs of x and y files, or the demo model."""

from argparse import Namespace
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._types import FloatArray, IndexArray
from ..errors import InputError, format_names
from ..evaluation.observed import ObservedOutputs, ObservedRows
from ..external import gsareport
from ..external.gsareport import FilePair, read_file_pair, validate_design_rows
from ..external.salib_designs import DetectedDesign, analyze_design, detect_design, diagnose_shuffle
from ..inputs.from_data import build_space_from_data
from ..inputs.grouping import Grouping
from ..inputs.salib_problem import build_space_from_problem, read_problem
from ..inputs.space import InputSpace
from ..io.cells import is_row_counter
from ..io.tables import Table, read_table
from ..models.outputs import OutputSchema
from ..study import Study

_MIN_IDENTIFIER_ROWS = 20
#: scikit-learn's trees convert their inputs to float32.
_MAX_INPUT = 3e38
#: Candidates for the training sample, in order of preference.
_RANK_LHS, _RANK_DATA, _RANK_DESIGN, _RANK_GRID = range(4)


@dataclass
class ReportSource:
    """A study with the results of any design files, and notes for the report.

    ``sample_name`` is the file with the study's training rows.
    """

    study: Study
    sample_name: str = ""
    notes: list[str] = field(default_factory=list)
    allowed_methods: tuple[str, ...] | None = None


def load_source(arguments: Namespace) -> ReportSource:
    if arguments.demo:
        inputs = {f"x{j}": (0, 1) for j in range(20)}
        return ReportSource(Study(evaluate_demo, inputs, seed=arguments.seed))
    if not arguments.table:
        return load_pairs_source(arguments)
    return load_runs_source(arguments) if arguments.problem else load_table_source(arguments)


def evaluate_demo(x: FloatArray) -> FloatArray:
    """Sum an interaction, a quadratic, a step and decaying linear terms; x12 to x19 are inert."""
    pair = 6 * x[:, 0] * (1 + 1.5 * np.sin(2 * np.pi * x[:, 1]))
    tail = x[:, 4:12] @ (4 * 0.6 ** np.arange(8))
    return pair + 24 * (x[:, 2] - 0.5) ** 2 + 4 * (x[:, 3] > 0.7) * x[:, 4] + tail


def load_table_source(arguments: Namespace) -> ReportSource:
    options = _get_read_options(arguments)
    table = read_table(arguments.table, arguments.target, sheet=arguments.sheet, **options)
    targets, dropped, kept = (
        _resolve_columns(table, names)
        for names in (arguments.target, arguments.drop, arguments.keep)
    )
    if not targets:
        columns = format_names(table.columns, 30)
        raise InputError(f"Name the output with --target. The columns are {columns}.")
    cv = arguments.cv and table.require_column(arguments.cv)
    if cv in targets:
        raise InputError(f"--cv and --target both name {cv!r}. Give --cv another column.")
    y: Any
    if len(targets) > 1 or arguments.target_is == "amount":
        y = pd.DataFrame({name: table.parse_numbers(name) for name in targets})
    elif arguments.target_is == "classes":
        y = table.get_text(targets[0]).replace(dict.fromkeys(["", *table.missing]))
    else:
        y = table.parse_series(targets[0], allow_mixed=False).rename(targets[0])
    has_target = pd.DataFrame(y).replace([np.inf, -np.inf], np.nan).notna().any(axis=1).to_numpy()
    if not has_target.any():
        raise InputError(f"The target {format_names(targets)} is empty in {table.source_name}.")

    inputs = {}
    left_out: dict[str, list[str]] = {}
    for name in [name for name in table.columns if name not in [*targets, *dropped, cv]]:
        values = table.parse_series(name)
        table.columns[name] = None  # The text takes several times the memory of its numbers.
        if values.dtype == float and (too_large := abs(values.to_numpy()) > _MAX_INPUT).any():
            location = table.format_location(too_large.argmax())
            raise InputError(f"{location}: {name!r} exceeds {_MAX_INPUT:g}. Rescale or empty it.")
        if pd.isna(values.array).all():
            left_out.setdefault("are empty", []).append(name)
        elif name not in kept and _is_identifier(values):
            left_out.setdefault("count or name the rows (--keep restores one)", []).append(name)
        else:
            inputs[name] = values
    notes = [
        f"Left out, as they {why}: {format_names(names, 30)}." for why, names in left_out.items()
    ]
    if not inputs:
        problem = f"{table.source_name} has no inputs beside the target."
        raise InputError(" ".join([problem, *notes]))
    X = pd.DataFrame(inputs | ({cv: table.parse_series(cv)} if cv else {}), copy=False)
    if len(lines := table.line_numbers[~has_target].tolist()):
        X, y = X[has_target], y[has_target]
        notes.append(
            f"{len(lines):,} of {len(table):,} rows have no target, and are left out: "
            f"{table.location_unit} {format_names(lines)}."
        )
    study = Study(X=X, y=y, seed=arguments.seed, failed="drop", cv=cv or None)
    return ReportSource(study, table.source_name, table.notes + notes)


def load_runs_source(arguments: Namespace) -> ReportSource:
    """Analyse a table of model runs under the distributions of the problem file."""
    space, options = load_problem_space(arguments), _get_read_options(arguments)
    table = read_table(arguments.table, space.names, sheet=arguments.sheet, **options)
    for name in _resolve_columns(table, arguments.drop):
        del table.columns[name]
    stochastic = arguments.stochastic or None
    study = Study(X=space, seed=arguments.seed, failed="drop", stochastic=stochastic)
    status = study.ingest(table, _resolve_columns(table, arguments.target) or None)
    study.run(status.method, status.n, partial=status.missing > 0, **status.options)
    return ReportSource(study, table.source_name, list(status.notes), allowed_methods=())


def _get_read_options(arguments: Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("decimal", "missing", "encoding")}


def _resolve_columns(table: Table, arguments: list[str]) -> list[str]:
    """Return the columns that ``arguments`` name, each one name or a comma-separated list."""
    lists = ([text] if table.find_column(text) else text.split(",") for text in arguments)
    return list(dict.fromkeys(table.require_column(name) for names in lists for name in names))


def _is_identifier(values: pd.Series) -> bool:
    """Return whether ``values`` are a row counter or nearly all distinct strings."""
    min_count = 0.9 * len(values)
    if values.dtype.kind in "iuf":
        return is_row_counter(values.dropna().to_numpy(float)) and values.count() > min_count
    is_text = pd.api.types.infer_dtype(values) == "string"
    return is_text and len(values) >= _MIN_IDENTIFIER_ROWS and values.nunique() > min_count


def load_problem_space(arguments: Namespace) -> InputSpace:
    path = arguments.problem or Path("problem.json")
    return build_space_from_problem(read_problem(path, arguments.encoding))


def load_pairs_source(arguments: Namespace) -> ReportSource:
    paths, notes = {"": (arguments.x, arguments.y)}, list[str]()
    if not arguments.x:
        paths, notes = gsareport.find_file_pairs(arguments.data)
    is_declared = arguments.problem or Path("problem.json").exists() or list(paths) != [""]
    space = load_problem_space(arguments) if is_declared else None
    options = _get_read_options(arguments)
    pairs = {suffix: read_file_pair(*files, space, **options) for suffix, files in paths.items()}
    notes += [note for pair in pairs.values() for note in pair.notes]
    pairs = _unify_schemas(pairs)

    results = []
    samples: list[tuple[int, FilePair, IndexArray]] = []
    for suffix, pair in pairs.items():
        design = None if space is None else _detect_pair_design(suffix, pair, space)
        if space is None or design is None:
            samples.append((_RANK_LHS if suffix else _RANK_DATA, pair, np.arange(len(pair.y))))
            continue
        x = validate_design_rows(pair, space)
        runs = ObservedRows(x, design.block_size, raw_outputs=pair.y, schema=pair.schema)
        results.append(analyze_design(design, runs, space))
        if not arguments.trust_order and (evidence := diagnose_shuffle(design, runs, results[-1])):
            raise InputError(
                f"The outputs in {str(pair.y_path)!r} look shuffled: {evidence}. They must be in "
                f"the order of the rows of {pair.x_path.name}. If they are, pass --trust-order."
            )
        rank = _RANK_GRID if design.method == "morris" else _RANK_DESIGN
        samples.append((rank, pair, design.get_independent_rows(len(x))))

    (rank, pair, rows), *others = sorted(samples, key=lambda sample: sample[0])
    unused = [other.x_path.name for other_rank, other, _ in others if other_rank <= _RANK_DATA]
    notes += [f"{name} is left out in favour of {pair.x_path.name}." for name in unused]
    if space is not None and rank != _RANK_DATA:
        data = replace(space, data=validate_design_rows(pair, space)[rows])
    else:  # A data set follows its own distribution, which may not fill the problem's bounds.
        groups = None if space is None else space.groups
        data = replace(build_space_from_data(pair.input_frame), groups=groups)
    observed = ObservedOutputs(data, pair.y[rows], pair.schema)
    sampling: Any = "auto" if rank == _RANK_DATA and not results else "independent"
    study = Study(X=data, y=observed, sampling=sampling, seed=arguments.seed, failed="drop")
    for result in results:
        study.add_result(result)
    # Rows on a coarse grid are a biased sample for the other methods.
    allowed_methods = ("forest",) if rank == _RANK_GRID else None
    return ReportSource(study, repr(str(pair.y_path)), notes, allowed_methods)


def _unify_schemas(pairs: dict[str, FilePair]) -> dict[str, FilePair]:
    """Give all pairs the output names and order of the first file that names its outputs."""
    default = OutputSchema.from_output_count
    first = max(pairs.values(), key=lambda pair: pair.schema != default(pair.y.shape[1]))
    unified, expected = {}, first.schema.labels
    for suffix, pair in pairs.items():
        labels = list(pair.schema.labels)
        has_same_labels = set(labels) == set(expected)
        if len(labels) != len(expected) or (pair.schema.kind == "named" and not has_same_labels):
            raise InputError(
                f"{pair.y_path.name} has the outputs {format_names(labels)}, but "
                f"{first.y_path.name} has {format_names(expected)}. Use the same columns."
            )
        order = [*map(labels.index, expected)] if has_same_labels else slice(None)
        unified[suffix] = replace(pair, y=pair.y[:, order], schema=first.schema)
    return unified


def _detect_pair_design(suffix: str, pair: FilePair, space: InputSpace) -> DetectedDesign | None:
    """Return the design in ``pair``. A suffix that names a method requires its design."""
    method = gsareport.METHOD_BY_SUFFIX[suffix]
    is_numeric = all(dtype.kind in "iuf" for dtype in pair.input_frame.dtypes)
    if suffix == "_lhs" or (method is None and not is_numeric):
        return None
    x = validate_design_rows(pair, space) if method else pair.input_frame.to_numpy(float)
    design = detect_design(x, space, method)
    if design is None and method is not None:
        grouping = Grouping.from_groups(space, space.groups)
        g = len(grouping)
        blocks = f"{g + 1}" if method == "morris" else f"{2 * g + 2} or {g + 2}"
        raise InputError(
            f"The {len(x):,} rows of {str(pair.x_path)!r} are not a {method.title()} design for "
            f"{g:,} {'groups' if grouping.has_groups else 'inputs'}, which has blocks of {blocks} "
            "related rows. Keep every row, in its order, and the groups that it was made with."
        )
    return design
