"""Results as one long table."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr

from ..io.cells import escape_formula
from .schema import OVERALL_SUFFIX

_DIMS = ("output", "input", "input_other")
_CSV_COLUMNS = ("method", *_DIMS, "index", "value", "low", "high", "verdict")


def format_results_csv(results: Iterable[xr.Dataset]) -> str:
    """Return a CSV row for each index of each input, pair and output, with its 95% interval."""
    frames = [
        _build_index_frame(result, name)
        for result in results
        for name in map(str, result.data_vars)
        if not name.endswith(("_low", "_high")) and set(result.variables[name].dims) <= set(_DIMS)
    ]
    return str(pd.concat(frames).to_csv(index=False, lineterminator="\n"))


def _build_index_frame(result: xr.Dataset, name: str) -> pd.DataFrame:
    variables = result.variables
    suffix = OVERALL_SUFFIX if name.endswith(OVERALL_SUFFIX) else ""
    dims = [x for x in _DIMS if x in variables[name].dims or (x == "output" and not suffix)]
    sizes = {dim: variables[dim].size for dim in dims}
    labels = (np.ravel(variables[dim].values).tolist() for dim in dims)
    levels = [[escape_formula(str(label)) for label in along_dim] for along_dim in labels]
    frame = pd.DataFrame(index=[0])
    if dims:
        frame = pd.MultiIndex.from_product(levels, names=dims).to_frame(index=False)
    sources = {"value": name, "low": f"{name}_low", "high": f"{name}_high"}
    if name == result.attrs["headline"] + suffix:
        sources["verdict"] = f"verdict{suffix}"
    for column, source in sources.items():
        if source in variables and set(variables[source].dims) <= set(dims):
            frame[column] = variables[source].set_dims(sizes).values.ravel()
    if "input_other" in dims:
        frame = frame[frame["input"] != frame["input_other"]]
    return frame.assign(method=result.attrs["method"], index=name).reindex(columns=_CSV_COLUMNS)
