"""Plot-ready arrays for the trust checks that compare rows."""

from typing import Any

import numpy as np
import xarray as xr

from .._types import FloatArray
from ..designs.base_rows import build_sample_design
from ..designs.sequence import generate_random_bits
from ..errors import InputError
from ..inputs.space import InputSpace
from ..methods.context import AnalysisContext
from ..methods.local.slices import slice_column
from .axes import InputAxis
from .density import build_density, compute_round_edges

_MAX_REAL_ROWS, _MAX_REAL_CELLS = 400, 2_000_000
#: The two variables that should be equal, by the key of the check.
_PARITY_VARIABLES = {"surrogate": ("observed", "predicted"), "shap": ("exact", "sampled")}


def build_row_sample(context: AnalysisContext, columns: list[int]) -> dict[str, Any]:
    """Build the columns' values in rows of the data, followed by as many sampled rows."""
    space = context.space
    if space.data is None:
        raise InputError("X is a declaration, so there are no real rows to compare with.")
    shuffle_keys = generate_random_bits(len(space.row_order), 1, context.seed, "shown rows")[:, 0]
    row_count = min(_MAX_REAL_ROWS, _MAX_REAL_CELLS // len(space))
    real = space.get_data_rows(space.row_order[shuffle_keys.argsort()[:row_count]])
    sampled = build_sample_design(context.sampler, len(real), context.seed).matrix
    axes = (_create_axis(space, j, np.r_[real[:, j], sampled[:, j]], True) for j in columns)
    inputs = [axis.describe_axis() | {"x": x} for axis, x in axes]
    return {"realCount": len(real), "sampling": context.sampler.name, "inputs": inputs}


def build_check_plot(
    space: InputSpace, key: str, data: xr.Dataset, include_rows: bool
) -> dict[str, Any] | None:
    """Build the points of the check ``key`` or, without ``include_rows``, their density."""
    if "row" not in data.dims:
        return None
    if key == "realism":
        return None if include_rows else _build_realism_densities(space, data)
    x, y = (data[name].to_numpy().ravel() for name in _PARITY_VARIABLES[key])
    if include_rows:
        bounds = [data[name].to_numpy() for name in ("low", "high") if name in data]
        return {"points": [x, y, *bounds]}
    x_edges = y_edges = compute_round_edges(np.r_[x, y], len(x))
    if data.attrs.get("kind") == "probability":
        x_edges = [np.array([-0.1, 0.1, 0.9, 1.1])] * len(y_edges)
    return {"density": build_density(x, y, x_edges, y_edges, len(x))}


def _build_realism_densities(space: InputSpace, data: xr.Dataset) -> dict[str, Any]:
    """Build the densities of the real and of the sampled rows, for the check's pair of inputs."""

    def create_axis(name: str) -> tuple[InputAxis, FloatArray]:
        values = np.concatenate([data[kind].sel(input=name) for kind in ("real", "sampled")])
        return _create_axis(space, space.get_index(name), values, False)

    (x_axis, x), (y_axis, y) = create_axis(data.attrs["x"]), create_axis(data.attrs["y"])
    n = data.sizes["row"]
    # The sampled rows choose the grid, because they are the more scattered.
    sampled = build_density(x[n:], y[n:], x_axis.compute_edges(x, n), y_axis.compute_edges(y, n), n)
    x_edges, y_edges = sampled["edges"]
    inputs = [x_axis.describe_axis() | {"x": x_edges}, y_axis.describe_axis() | {"x": y_edges}]
    real = build_density(x[:n], y[:n], [x_edges], [y_edges], n)
    return {"inputs": inputs, "densities": [real, sampled]}


def _create_axis(
    space: InputSpace, j: int, values: FloatArray, include_rows: bool
) -> tuple[InputAxis, FloatArray]:
    """Return the axis for ``values`` of input ``j``, and their coordinates on it."""
    axis = InputAxis(space, j, slice_column(space.columns[j], values, 1), include_rows)
    return axis, axis.convert_positions(axis.slices.axis_positions)
