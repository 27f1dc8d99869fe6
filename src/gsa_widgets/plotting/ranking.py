"""An index of a result as ranked arrays."""

import numpy as np
import xarray as xr

from .._types import FloatArray, IndexArray
from ..results.summary import get_values_by_output


def rank_inputs(result: xr.Dataset, index: str, output: int) -> IndexArray:
    """Return positions along ``input`` by descending magnitude of ``index``, with NaN last."""
    magnitudes = np.abs(get_values_by_output(result, index))
    return np.argsort(-magnitudes[min(output, len(magnitudes) - 1)], kind="stable")


def get_estimate_with_bounds(result: xr.Dataset, index: str, output: int) -> list[FloatArray]:
    """Return ``[value, low, high]``. The bounds of an index without an interval are its value."""
    names = [index + end if index + end in result else index for end in ("", "_low", "_high")]
    return [get_values_by_output(result, name)[output] for name in names]
