"""Plot-ready arrays for the beeswarm of a SHAP result."""

from typing import Any

import numpy as np
import xarray as xr

from .._types import FloatArray
from ..inputs.disclosure import MIN_SHARED_ROWS, compute_run_means, is_disclosable
from ..inputs.space import InputSpace

_MAX_COLORED_LEVELS = 8
_COLOR_PERCENTILES = (5, 95)


def build_beeswarm(space: InputSpace, result: xr.Dataset, include_rows: bool) -> dict[str, Any]:
    """Build each dot's SHAP value and color, with the shape ``(outputs, inputs, dots)``.

    A color is a fraction of the input's range, an index into its ``levels``, or NaN for grey.
    Without ``include_rows`` a dot is the mean of several rows, chosen separately for each input.
    """

    def read_variable(name: str, *dims: str) -> FloatArray:
        values = result[name].transpose(..., *dims).to_numpy()
        return values.reshape(-1, *values.shape[-len(dims) :])

    names, values = (
        result["input"].to_numpy().tolist(),
        read_variable("shap_values", "input", "row"),
    )
    colors, levels = np.empty(values.shape), {}
    for i, x in enumerate(np.fmax.reduce(read_variable("feature_values", "input", "row"))):
        column = space.columns[space.get_index(names[i])] if space.has_input(names[i]) else None
        if column is not None and column.is_nominal:
            codes = _select_levels(space, names[i], x, include_rows)
            colors[:, i] = np.where(np.isin(x, codes), codes.searchsorted(x), np.nan)
            levels[names[i]] = list(map(str, column.decode_values(codes)))
        else:
            colors[:, i] = _scale_to_unit_range(x)
    if not include_rows:
        dots = np.full((2, *values.shape[:2], values.shape[2] // MIN_SHARED_ROWS), np.nan, "f4")
        for k, i in np.ndindex(values.shape[:2]):
            means = _aggregate_dots(values[k, i], colors[k, i], names[i] in levels)
            dots[:, k, i, : means.shape[1]] = means
        return {"inputs": names, "values": dots[0], "colors": dots[1], "levels": levels}
    positions = result["row"].to_numpy()
    is_sampled = space.data is None or space.declared_marginals
    labels = result["row_label"].to_numpy() if "row_label" in result.coords else positions
    rows = {
        "positions": positions,
        "titles": [f"{'Sampled row' if is_sampled else 'Row'} {label}" for label in labels],
        "predictions": read_variable("prediction", "row"),
    }
    colors = colors.astype(np.float32)
    return {"inputs": names, "values": values, "colors": colors, "levels": levels, "rows": rows}


def _select_levels(space: InputSpace, name: str, x: FloatArray, include_rows: bool) -> FloatArray:
    """Return the sorted codes of the most frequent levels in ``x``."""
    codes, counts = np.unique(x[~np.isnan(x)], return_counts=True)
    if not include_rows:
        is_kept = (counts >= MIN_SHARED_ROWS) & is_disclosable(space, space.get_index(name), codes)
        codes, counts = codes[is_kept], counts[is_kept]
    return np.sort(codes[np.argsort(-counts, kind="stable")[:_MAX_COLORED_LEVELS]])


def _scale_to_unit_range(x: FloatArray) -> FloatArray:
    if not len(present := x[~np.isnan(x)]):
        return x
    low, high = np.percentile(present, _COLOR_PERCENTILES)
    low, high = (low, high) if low < high else (present.min(), present.max())
    return ((x - low) / (high - low or 1)).clip(0, 1)


def _aggregate_dots(values: FloatArray, colors: FloatArray, is_nominal: bool) -> FloatArray:
    """Average runs of rows with adjacent ``values``, within each level and among the grey rows."""
    # Ties are ordered by color: the order of the rows would link the dots of different inputs.
    order = np.lexsort([colors, values])[: np.isfinite(values).sum()]
    dots = np.array([values[order], colors[order]])
    keys = np.nan_to_num(dots[1] * is_nominal, nan=-1)
    parts = [compute_run_means(dots[:, keys == key]) for key in np.unique(keys)]
    return np.hstack([dots[:, :0], *parts])
