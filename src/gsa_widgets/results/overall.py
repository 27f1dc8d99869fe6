"""Variance shares of several outputs together (Lamboni, Monod and Makowski, 2011).

An overall share is the mean of the outputs' shares, weighted by the outputs' variances.
"""

import re
from collections.abc import Mapping

import numpy as np
import xarray as xr

from .._types import FloatArray
from .intervals import INTERVAL_SUFFIXES, get_t_quantile
from .schema import OVERALL_SUFFIX, LabeledArray, is_variance_share

#: Diagnostics that are shares of the variance whenever the primary index is one.
_AVERAGED_DIAGNOSTICS = ("_lacks_bound", "noise_floor", "noise_share", "unexplained", "R2")
_BATCH_COUNT = 16
#: More outputs than this, if only their numbers differ, are a series. Fewer may differ in unit.
_MAX_UNRELATED_OUTPUTS = 6


def measure_variances(y: FloatArray, replicate_count: int) -> tuple[FloatArray, FloatArray]:
    """Return each output's standard deviation, and its weight in each batch of the rows ``y``.

    The weights have the shape ``(batches, outputs)``, and are proportional to the variances.
    """
    values = np.ma.masked_invalid(y)
    deviations = (values - values.mean(axis=0)).reshape(len(y), replicate_count, -1)
    # Scaling keeps the squares within the range of floats.
    scale = np.abs(deviations).max(axis=(0, 1)).filled(0).clip(np.finfo(float).tiny)
    squares = ((deviations.filled(0) / scale) ** 2).mean(axis=1)
    squares *= len(y) / deviations.count(axis=0).max(axis=0).clip(1)
    batches = np.array([x.mean(axis=0) for x in np.array_split(squares, min(len(y), _BATCH_COUNT))])
    return np.sqrt(squares.mean(axis=0)) * scale, batches * (scale / scale.max()) ** 2


def average_over_outputs(
    arrays: Mapping[str, LabeledArray], index: str, weights: FloatArray
) -> dict[str, LabeledArray]:
    """Return the variance shares of all outputs together, as arrays with one output.

    The outputs come from the same runs, so their errors are taken as fully correlated. The error
    of the ``weights``, whose means over batches sum to 1, comes from those batches.
    """
    is_counted = weights.any(axis=0)
    weights = weights[:, is_counted]
    mean_weights, batch_count = weights.mean(axis=0)[:, None], len(weights)
    averages: dict[str, LabeledArray] = {}
    for name, (dims, values) in arrays.items():
        if name in _AVERAGED_DIAGNOSTICS and is_variance_share(index):
            averages[name] = dims, values[..., is_counted] @ mean_weights
        elif is_variance_share(name) and f"{name}_low" in arrays:
            value, low, high = (arrays[name + x][1][..., is_counted] for x in INTERVAL_SUFFIXES)
            mean = value @ mean_weights
            error = ((value - mean) @ weights.T).std(axis=-1, keepdims=True, ddof=1)
            margin = get_t_quantile(batch_count) * error / np.sqrt(batch_count)
            # No weights can move a bound beyond those of the outputs.
            low = np.maximum(low @ mean_weights - margin, low.min(axis=-1, keepdims=True))
            high = np.minimum(high @ mean_weights + margin, high.max(axis=-1, keepdims=True))
            bounds = mean, np.minimum(low, mean), np.maximum(high, mean)
            averages |= {
                name + x: (dims, b) for x, b in zip(INTERVAL_SUFFIXES, bounds, strict=True)
            }
    return averages


def get_overall_name(name: str) -> str:
    """Return "ST_overall" for "ST", and "ST_overall_low" for "ST_low"."""
    stem = name.removesuffix("_low").removesuffix("_high")
    return stem + OVERALL_SUFFIX + name[len(stem) :]


def select_overall(result: xr.Dataset) -> xr.Dataset:
    """Return the overall variables of ``result`` as a result with one output."""
    overall = result.drop_dims("output")
    names = [name for name in map(str, overall.variables) if OVERALL_SUFFIX in name]
    return overall.rename_vars({name: name.replace(OVERALL_SUFFIX, "") for name in names})


def has_overall_ranking(result: xr.Dataset) -> bool:
    return get_overall_name("verdict") in result.coords


def is_overall_default(result: xr.Dataset) -> bool:
    """Return whether a summary opens on all outputs together."""
    return has_overall_ranking(result) and _have_common_unit(result)


def find_default_output(result: xr.Dataset) -> int:
    """Return the output that varies most or, if their units may differ, the first that varies."""
    if "variance_weight" in result.coords and _have_common_unit(result):
        return int(result["variance_weight"].to_numpy().argmax())
    return int(np.atleast_1d(result["constant"].to_numpy()).argmin())


def _have_common_unit(result: xr.Dataset) -> bool:
    """Return whether the outputs are probabilities, a series, or the elements of one array."""
    labels = result["output"].to_numpy()
    if result.attrs["output_kind"] != "value" or labels.dtype.kind == "f":
        return True
    texts = labels.astype(str).tolist()
    # A dict's array is labelled "name[0]", "name[1]" and so on.
    is_array = texts == [f"{texts[0].removesuffix('[0]')}[{k}]" for k in range(len(texts))]
    is_numbered = len({re.sub(r"-?[\d.]+", "0", text) for text in texts}) == 1
    return is_array or (is_numbered and len(texts) > _MAX_UNRELATED_OUTPUTS)
