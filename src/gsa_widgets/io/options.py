"""A method's options as JSON, the form in which results and run ids store them."""

import json
from typing import Any

import numpy as np
import xarray as xr


def encode_options(options: Any) -> str:
    """Return a dict of options, or the value of one option, as JSON. Arrays become lists."""
    return json.dumps(options, default=lambda value: np.asarray(value).tolist())


def read_options(result: xr.Dataset) -> dict[str, Any]:
    """Return the options that ``result`` was computed with."""
    return json.loads(result.attrs["options"])


def normalize_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return ``options`` as `read_options` would return them, for comparison."""
    return json.loads(encode_options(options))
