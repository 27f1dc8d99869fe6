"""Encoding of Python values for ``js/serialization.ts``: JSON, with arrays as binary buffers."""

import json
import math
from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..results.schema import is_variance_share

#: A Dataset is stored in notebooks and reports, so only these dimensions of it are serialized.
#: Any other, such as SHAP's "row", could hold the user's records.
_AGGREGATE_DIMS = {"input", "input_other", "output", "replicate", "seed", "method", "resampled"}


def serialize_value(value: Any) -> Any:
    """Serialize nested dicts, lists, scalars, bytes, NumPy arrays and xarray Datasets.

    The result is JSON except for memoryviews, which a trait sends as binary buffers. A non-finite
    number outside an array becomes None.
    """
    if value is None or isinstance(value, str | bool | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, np.number | np.bool_):
        return serialize_value(value.item())
    if isinstance(value, bytes | bytearray | memoryview):
        return {"$": "bytes", "data": memoryview(value)}
    if isinstance(value, np.ndarray):
        return _serialize_array(value)
    if isinstance(value, xr.Dataset):
        return {
            "$": "dataset",
            "variables": _serialize_variables(value.data_vars),
            "coords": _serialize_variables(value.coords),
            "attrs": serialize_value(value.attrs),
        }
    if isinstance(value, Mapping):
        items = {str(key): serialize_value(item) for key, item in value.items()}
        # An input named "$" must not be read as a type tag.
        return {"$": "entries", "entries": list(items.items())} if "$" in items else items
    if isinstance(value, list | tuple | range):
        return [serialize_value(item) for item in value]
    return str(value)


def serialize_names(names: Sequence[str]) -> Any:
    """Join names into one string, because Jupyter traverses each item of a list several times."""
    joined = "\n".join(names)
    return {"$": "lines", "text": joined} if joined.count("\n") == len(names) - 1 else list(names)


def split_buffers(serialized: Any) -> tuple[Any, list[memoryview]]:
    """Return the content of a custom message, with an index for each buffer, and the buffers."""
    buffers: list[memoryview] = []

    def replace_buffers(node: Any) -> Any:
        if isinstance(node, memoryview):
            buffers.append(node)
            return len(buffers) - 1
        if isinstance(node, dict):
            return {key: replace_buffers(item) for key, item in node.items()}
        return list(map(replace_buffers, node)) if isinstance(node, list | tuple) else node

    return replace_buffers(serialized), buffers


def to_json(serialized: Any) -> str:
    """Return JSON that is safe inside a ``<script>`` element, with buffers in base64."""
    text = json.dumps(serialized, separators=(",", ":"), default=lambda b: b64encode(b).decode())
    return text.replace("<", "\\u003c")


def _serialize_variables(variables: Mapping[Any, xr.DataArray]) -> Any:
    fields = {}
    for name, array in variables.items():
        if _AGGREGATE_DIMS.issuperset(array.dims):
            attrs = array.attrs | {"isVarianceShare": is_variance_share(name)}
            fields[name] = {"dims": array.dims, "attrs": attrs, "values": array.to_numpy()}
    return serialize_value(fields)


def _serialize_array(array: np.ndarray) -> dict[str, Any]:
    shape = list(array.shape)
    if array.dtype.kind not in "biuf":
        items = pd.Index(array.ravel()).astype(str) if array.dtype.kind in "mM" else array.ravel()
        texts = list(map(str, items.tolist()))
        levels = {text: code for code, text in enumerate(dict.fromkeys(texts))}
        if 2 * len(levels) > len(texts):
            return {"$": "text", "shape": shape, "levels": serialize_names(texts)}
        codes = _serialize_array(np.fromiter(map(levels.__getitem__, texts), np.int32, len(texts)))
        return {"$": "text", "shape": shape, "levels": list(levels), "codes": codes}
    if array.dtype in (bool, np.uint8):
        dtype = "u1"
    elif array.dtype == np.float32:
        dtype = "f4"
    elif array.dtype.kind in "iu" and ((array > -(2**31)) & (array < 2**31)).all():
        dtype = "i4"
    else:
        dtype = "f8"
    data = memoryview(array.astype(f"<{dtype}", copy=False).tobytes())
    return {"$": "array", "dtype": dtype, "shape": shape, "data": data}
