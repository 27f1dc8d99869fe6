"""Choose the methods, run them, and write the report with its numbers."""

import os
import re
import sys
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from itertools import chain, count
from typing import Any

import xarray as xr

from ..errors import GSAError, InputError
from ..external.gsareport import write_samples
from ..io.overwrite import OutputFile
from ..methods.given_data.forest import MAX_FOREST_OUTPUTS
from ..methods.registry import METHODS, get_method
from ..report.page import render_report
from ..report.rare_classes import mask_source
from ..results.long_table import format_results_csv
from ..study import Study
from .sources import ReportSource, load_problem_space, load_source

_DEFAULT_MODELSIZE = 1000
#: Unless --modelsize says otherwise, a design on a surrogate has at most this many cells.
_MAX_SURROGATE_CELLS = 10_000_000
_MAX_SHAP_INPUTS = 256
_FILE_SUFFIXES = "report.html", "indices.csv"


def run_command(arguments: Namespace) -> None:
    if arguments.sample:
        _write_designs(arguments)
        return
    if arguments.output.exists() and not arguments.output.is_dir():
        raise InputError(f"-o must name a directory, but {str(arguments.output)!r} is a file.")
    _print_message("Reading the data")
    source = load_source(arguments)
    study, design_methods = source.study, list(source.study.latest_results)
    _run_methods(source, arguments)
    for note in source.notes:
        _print_message(f"Note: {note}")

    results: Mapping[str, xr.Dataset] = study.latest_results
    # eFAST's single curves have no intervals, so that method is never first.
    methods = sorted(results, key=lambda key: (key == "efast", key not in design_methods))
    _print_message("Writing the report")
    view, title = study.create_view_source(), arguments.name
    options = {"command": arguments.command, "include_rows": arguments.include_rows}
    html = render_report(view, title, arguments.top, methods, source.notes, **options)
    name = re.sub(r"[^\w. -]+", "_", title)[:60]
    stem = f"{datetime.now():%Y-%m-%dT%H-%M}-{name}"
    stems = chain([stem], (f"{stem}-{copy}" for copy in count(2)))
    candidates = ([arguments.output / f"{each}-{end}" for end in _FILE_SUFFIXES] for each in stems)
    paths = next(pair for pair in candidates if not any(map(os.path.lexists, pair)))
    results = mask_source(replace(view, include_rows=arguments.include_rows)).results
    numbers = format_results_csv(results[key] for key in methods)
    _print_message(f"\n{study.get_summary(method=methods[0])}\n")
    for path, text in zip(paths, (html, numbers), strict=True):
        with OutputFile(path, "part of this report", lambda _: False).open_stream() as stream:
            stream.write(text.encode())
        _print_message(str(path))


def _write_designs(arguments: Namespace) -> None:
    space = load_problem_space(arguments)
    written = write_samples(
        space, arguments.data, arguments.samplesize, arguments.seed, arguments.overwrite
    )
    for path, row_count in written.items():
        _print_message(f"{path}: {row_count:,} rows. Put one output a line in y{path.name[1:]}.")


def _run_methods(source: ReportSource, arguments: Namespace) -> None:
    study = source.study
    context = study.create_context()
    if context.surrogate is not None:
        _print_message("Fitting a surrogate to the rows")
        if reason := context.get_surrogate_exclusion_reason():
            # Shuffled outputs have this symptom, and any method would still rank the inputs.
            reason = reason.partition(" The methods that read")[0]
            if not study.latest_results:
                raise InputError(f"There is nothing to report on {source.sample_name}. {reason}")
            source.notes.append(
                f"Only the designs are analysed, not {source.sample_name} as data. {reason}"
            )
            return
        fidelity = context.surrogate.get_fidelity(study.output)
        _print_message(f"  {fidelity.name}, cross-validated R2 {fidelity.mean_score:.2f}")
        _print_message(f"  held out: {fidelity.validation}")
    sizes = _select_methods(source, arguments)
    for step, (key, n) in enumerate(sizes.items(), 1):
        _print_message(f"[{step}/{len(sizes)}] {METHODS[key].title}")
        n, options = _resolve_method_settings(study, key, n, arguments.modelsize)
        try:
            study.run(key, n, **options)
        except GSAError as error:
            if arguments.methods or (step == len(sizes) and not study.latest_results):
                raise
            source.notes.append(f"{METHODS[key].title} is left out. {error}")


def _select_methods(source: ReportSource, arguments: Namespace) -> dict[str, int | None]:
    """Return n for the advised methods, the forest and SHAP, except those with a result."""
    study = source.study
    advice = study.advise()
    keys = [*advice.chosen, "forest", *["shap"] * (len(study.grouping) <= _MAX_SHAP_INPUTS)]
    if arguments.methods:
        keys = [get_method(name).key for name in arguments.methods.split(",")]
    else:
        keys = list(keys if source.allowed_methods is None else source.allowed_methods)
        if "forest" in keys and len(study.outputs) > MAX_FOREST_OUTPUTS:
            keys = [key for key in keys if key != "forest"]
            source.notes.append(
                f"The forest is slow on {len(study.outputs):,} outputs, so it is left out. "
                "Name it in --methods to run it."
            )
    return {key: advice.chosen.get(key) for key in keys if key not in study.latest_results}


def _resolve_method_settings(
    study: Study, key: str, n: int | None, modelsize: int | None
) -> tuple[int | None, dict[str, Any]]:
    if key not in ("sobol", "morris"):
        return n, {}
    is_dependent = study.create_context().is_dependent
    has_pairs = key == "sobol" and not is_dependent and len(study.grouping) > 1
    options = {"second_order": True} if has_pairs else {}
    run_count = study.resolve_request(key, _DEFAULT_MODELSIZE, **options).run_count
    max_n = _DEFAULT_MODELSIZE * _MAX_SURROGATE_CELLS // (run_count * len(study.inputs))
    return modelsize or min(_DEFAULT_MODELSIZE, max(n or 2, max_n)), options


def _print_message(text: str) -> None:
    encoding = sys.stdout.encoding or "ascii"
    print(text.encode(encoding, "replace").decode(encoding), flush=True)
