"""The script in a report, which reproduces its results."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from ...inputs.constraint import describe_constraint
from ...inputs.disclosure import is_disclosable
from ...inputs.space import InputSpace
from ...io.options import normalize_options, read_options
from ...methods import get_method
from ...methods.context import AnalysisContext
from ...methods.request import resolve_request
from ...surrogates.validation import ValidationColumn
from ..view_source import ViewSource
from .namespace import Namespace
from .source import format_call, format_declaration, format_design_arguments, format_settings

_MAX_DECLARED_INPUTS = 60


def generate_study_script(source: ViewSource, options_by_method: Mapping[str, Any]) -> str:
    space, is_data_only = source.context.space, source.context.observed is not None
    arguments = ["X=X"] if source.model is None else ["model", "X"]
    if is_data_only:
        arguments.append("y=y")
    if (surrogate := source.context.surrogate) and (cv := surrogate.cv) is not None:
        arguments.append(f"cv={cv.name!r}" if isinstance(cv, ValidationColumn) else "cv=cv")
    if space.correlation is not None:
        correlation = repr(space.correlation.tolist()) if len(space) <= 8 else "correlation"
        arguments.append(f"correlation={correlation}")
    if space.constraint is not None:
        code = describe_constraint(space) if callable(space.constraint) else repr(space.constraint)
        arguments.append(f"constraint={code}")
    if source.model is not None and not source.is_vectorized:
        arguments.append("vectorized=False")
    for name in ("stochastic", "probe_count"):
        if (value := getattr(source.context.evaluator.policy, name)) is not None:
            arguments.append(f"{name}={value!r}")
    if timeout := getattr(source.context.evaluator.model, "timeout", None):
        arguments.append(f"timeout={timeout!r}")
    constructor = format_call("Study", arguments, format_settings(source.settings))
    lines = [_format_input_space(space), f"study = {constructor}"]
    if space.data is not None:
        declared_columns = sorted(int(j) for block, _ in space.declared_marginals for j in block)
        for j in declared_columns[:_MAX_DECLARED_INPUTS]:
            description = space.input(j)
            declaration = format_declaration(description)
            codes = () if source.include_rows or description.codes is None else description.codes
            if not is_disclosable(space, j, codes).all():
                declaration = "..."
                lines.append("# Fill in the levels: they are rare values of the data.")
            lines.append(f"study.set_input({space.names[j]!r}, {declaration})")
    if source.model is None and not is_data_only:
        lines.append('study.ingest("outputs.csv")')
    for method, options in options_by_method.items():
        attrs = source.results[method].attrs
        options = options | {"partial": True} if attrs.get("missing") else options
        lines.append(f"study.run({format_design_arguments(method, int(attrs['n']), options)})")
    namespace = Namespace()
    body = namespace.import_names("\n".join([*lines, 'study.report("report.html")']))
    return "\n".join([*namespace.format_imports(), "", body])


def get_nondefault_options(context: AnalysisContext, result: xr.Dataset) -> dict[str, Any]:
    request = resolve_request(get_method(result.attrs["method"]), context, None, {})
    defaults, options = normalize_options(request.options), read_options(result)
    return {key: value for key, value in options.items() if defaults.get(key) != value}


def _format_input_space(space: InputSpace) -> str:
    if space.data is not None:
        return f"# X is the data: {space.data.shape[0]:,} rows of {len(space):,} columns."
    if len(space) > _MAX_DECLARED_INPUTS:
        return f"# X declares the {len(space):,} inputs."
    declarations = {name: format_declaration(space.input(j)) for j, name in enumerate(space.names)}
    return "\n".join(["X = {", *(f"    {k!r}: {code}," for k, code in declarations.items()), "}"])
