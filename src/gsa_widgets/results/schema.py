"""The schema of the Dataset that every method returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from .._types import FloatArray, IndexArray
from .notes import Note

#: The names of an array's axes, except the last, which is along outputs; and the array.
LabeledArray: TypeAlias = tuple[tuple[str, ...], Any]
#: The names can be omitted if they are (), ("input",) or ("input", "input_other").
Variable: TypeAlias = FloatArray | LabeledArray

#: The indices that are fractions of the output variance, whichever method returns them.
VARIANCE_SHARES = ("S1", "ST", "S2", "ST_swap", "reliance", "shapley", "S", "Sa", "Sb", "bound")
#: Marks a variable that describes all outputs together, and so has no axis along them.
OVERALL_SUFFIX = "_overall"
#: Coordinates and diagnostics, whose names an index cannot have.
RESERVED_NAMES = (
    *("input", "input_other", "output", "replicate", "constant", "verdict", "role"),
    *("noise_floor", "noise_share", "unexplained"),
    *("negligible_share", "leading_count", "explained_share", "related_input", "variance_weight"),
)
_INPUT_DIMS = ("input", "input_other")
_SHARED_DESCRIPTIONS = {
    "noise_floor": "what a shuffled column scores",
    "noise_share": "share of the variance that is the model's own noise",
    "negligible_share": "share of the variance that the negligible inputs hold together",
    "leading_count": "number of top-ranked inputs that the headline counts",
    "explained_share": "share of the variance that the leading inputs explain",
}


@dataclass(frozen=True, eq=False)
class SensitivityIndices:
    """An estimator's return value. ``coords`` labels extra dimensions, or replaces ``input``."""

    variables: dict[str, Variable]
    coords: dict[str, Any] = field(default_factory=dict)
    attrs: dict[str, Any] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()


def is_variance_share(name: str) -> bool:
    """Return whether an index, or its internal form with a leading "_", is a variance share."""
    return name.removeprefix("_").removesuffix(OVERALL_SUFFIX) in VARIANCE_SHARES


def merge_indices(
    parts: Sequence[tuple[IndexArray, SensitivityIndices]], output_count: int
) -> dict[str, LabeledArray]:
    """Merge the indices of subsets of the outputs. An output in no subset is NaN."""
    arrays: dict[str, LabeledArray] = {}
    for output_indices, indices in parts:
        for name, variable in indices.variables.items():
            dims, values = _add_dims(variable)
            if len(output_indices) == output_count:
                arrays[name] = dims, values
                continue
            arrays.setdefault(name, (dims, np.full((*values.shape[:-1], output_count), np.nan)))
            arrays[name][1][..., output_indices] = values
    return arrays


def build_dataset(
    arrays: dict[str, LabeledArray],
    descriptions: Mapping[str, str],
    coords: dict[str, Any],
    output_coords: dict[str, Any],
    attrs: dict[str, Any],
) -> xr.Dataset:
    """Build a result. ``output_coords`` have the shape ``(outputs,)`` or ``(inputs, outputs)``."""

    def label_axes(dims: tuple[str, ...], values: Any) -> LabeledArray:
        return ((*dims, "output"), values) if values.shape[-1] > 1 else (dims, values[..., 0])

    coords = coords | {name: label_axes(*_add_dims(x)) for name, x in output_coords.items()}
    descriptions, variables = {**_SHARED_DESCRIPTIONS, **descriptions}, {}
    descriptions |= {x + OVERALL_SUFFIX: f"{text}, overall" for x, text in descriptions.items()}
    for name, (dims, values) in arrays.items():
        if "input_other" in dims:
            coords.setdefault("input_other", coords["input"])
        if "replicate" in dims:
            coords["replicate"] = np.arange(values.shape[-2])
        if not name.startswith("_"):
            variable_attrs = {"long_name": descriptions[name]} if name in descriptions else {}
            variables[name] = (*label_axes(dims, values), variable_attrs)
    return xr.Dataset(variables, coords, attrs)


def _add_dims(variable: Variable) -> LabeledArray:
    return variable if isinstance(variable, tuple) else (_INPUT_DIMS[: variable.ndim - 1], variable)
