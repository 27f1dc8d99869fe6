"""Serialization of an `InputSpace` to a JSON record and numeric arrays, and back."""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.special import expit

from .._types import IndexArray
from ..inputs import batch_formats as formats
from ..inputs.columns import ColumnEncoding
from ..inputs.constraint import MissingFunction, describe_constraint
from ..inputs.marginals import Marginals, ParametricMarginals, TabulatedMarginals, UniformMarginals
from ..inputs.random_variables import (
    RandomVariableFamily,
    parse_random_variable,
    wrap_random_variable,
)
from ..inputs.space import InputSpace
from .json_codec import deserialize_value, serialize_value

_PROBABILITY_GRID = expit(np.linspace(-14, 14, 4097))[:, None]

ArrayGetter = Callable[[Any], Any]


@dataclass
class SpaceSerializer:
    """Serializes spaces to records, and collects each of their arrays once in ``arrays``.

    ``approximated_inputs`` lists the inputs whose distribution or levels cannot be stored exactly.
    """

    arrays: dict[str, Any] = field(default_factory=dict)
    approximated_inputs: list[str] = field(default_factory=list)
    _array_names_by_id: dict[int, str] = field(default_factory=dict)

    def register_array(self, values: Any) -> str | None:
        if values is None:
            return None
        name = self._array_names_by_id.setdefault(id(values), f"a{len(self._array_names_by_id)}")
        self.arrays[name] = values
        return name

    def serialize_space(self, space: InputSpace) -> dict[str, Any]:
        names = dict(zip(space.columns, space.names, strict=True))
        indices = {column: i for i, column in enumerate(names)}
        return {
            "names": space.names,
            "columns": [self._serialize_column(column, name) for column, name in names.items()],
            "column_of": [indices[column] for column in space.columns],
            "layout": self._serialize_batch_format(space.layout),
            "dtype": space.dtype.str,
            "data": self._serialize_data(space.data),
            "declared": [self._serialize_marginals(space, *s) for s in space.declared_marginals],
            "groups": space.groups and {name: list(group) for name, group in space.groups.items()},
            "correlation": self.register_array(space.correlation),
            "outputs": space.outputs,
            "constraint": None if callable(space.constraint) else space.constraint,
            "constraint_function": callable(space.constraint) and describe_constraint(space),
        }

    def _serialize_data(self, data: Any) -> Any:
        if not sparse.issparse(data):
            return self.register_array(data)
        parts = data.data, data.indices, data.indptr
        return {"csr": [*map(self.register_array, parts)], "shape": data.shape}

    def _serialize_column(self, column: ColumnEncoding, name: str) -> dict[str, Any]:
        dtype = column.dtype
        record: dict[str, Any] = {"dtype": _serialize_dtype(dtype)}
        if isinstance(dtype, pd.CategoricalDtype):
            record |= {"categories": _serialize_index(dtype.categories), "ordered": dtype.ordered}
        if column.levels is not None:
            assert column.codes is not None
            levels = [*map(serialize_value, pd.Series(column.levels, dtype=dtype).tolist())]
            if any(isinstance(level, dict) and "text" in level for level in levels):
                self.approximated_inputs.append(name)
            record.update(levels=levels, codes=column.codes.tolist(), nominal=column.is_nominal)
        return record

    def _serialize_batch_format(self, layout: formats.BatchFormat) -> dict[str, Any]:
        if isinstance(layout, formats.ObjectArrayFormat):
            labels = _serialize_index(layout.frame_format.column_labels)
            return {"kind": "objects", "labels": labels, "dtype": layout.dtype.str}
        if isinstance(layout, formats.FrameFormat):
            return {"kind": "frame", "labels": _serialize_index(layout.column_labels)}
        if isinstance(layout, formats.SparseFormat):
            return {"kind": "sparse", "container": layout.container_type.__name__}
        if isinstance(layout, formats.PolarsFormat):
            buffers = [series.to_frame().write_ipc(None).getvalue() for series in layout.templates]
            name = self.register_array(np.frombuffer(b"".join(buffers), np.uint8))
            return {"kind": "polars", "templates": name, "sizes": [*map(len, buffers)]}
        return {"kind": "array"}

    def _serialize_marginals(
        self, space: InputSpace, columns: IndexArray, marginals: Marginals
    ) -> dict[str, Any]:
        def build_record(kind: str, *arrays: Any) -> dict[str, Any]:
            names = [*map(self.register_array, arrays)]
            return {"kind": kind, "at": columns.tolist(), "arrays": names}

        if isinstance(marginals, UniformMarginals):
            return build_record("uniform", marginals.low, marginals.high)
        if isinstance(marginals, TabulatedMarginals):
            return build_record("table", marginals.values, marginals.cdf_values, marginals.offsets)
        assert isinstance(marginals, ParametricMarginals)
        quantiles = marginals.quantile(_PROBABILITY_GRID[::64])
        for spec in _list_family_specs(marginals.family):
            try:
                rebuilt = ParametricMarginals(_build_family(spec), marginals.parameters)
            except ValueError:  # The source names a class of the user's.
                continue
            if np.array_equal(rebuilt.quantile(_PROBABILITY_GRID[::64]), quantiles):
                return build_record("scipy", marginals.parameters) | {"family": spec}
        self.approximated_inputs += [space.names[j] for j in columns]
        index = np.arange(len(columns)).repeat(len(_PROBABILITY_GRID))
        values = marginals.quantile(_PROBABILITY_GRID).T.ravel()
        weights = np.tile(np.gradient(_PROBABILITY_GRID[:, 0]), len(columns))
        table = TabulatedMarginals.from_entries(index, values, weights)
        return self._serialize_marginals(space, columns, table)


def deserialize_space(record: dict[str, Any], get_array: ArrayGetter) -> InputSpace:
    """Invert `SpaceSerializer.serialize_space`. ``get_array`` looks up an array by name."""
    encodings = [*map(_deserialize_column, record["columns"])]
    columns = [encodings[i] for i in record["column_of"]]
    data = record["data"]
    if isinstance(data, dict):
        data = sparse.csr_array(tuple(map(get_array, data["csr"])), shape=tuple(data["shape"]))
    else:
        data = get_array(data)

    def build_marginals(entry: dict[str, Any]) -> Marginals:
        kind, arrays = entry["kind"], [*map(get_array, entry["arrays"])]
        if kind == "scipy":
            return ParametricMarginals(_build_family(entry["family"]), *arrays)
        return UniformMarginals(*arrays) if kind == "uniform" else TabulatedMarginals(*arrays)

    function_name = record.get("constraint_function")
    return InputSpace(
        tuple(record["names"]),
        columns,
        _deserialize_batch_format(record["layout"], columns, record["names"], get_array),
        np.dtype(record["dtype"]),
        data,
        tuple((np.array(entry["at"]), build_marginals(entry)) for entry in record["declared"]),
        record["groups"],
        get_array(record["correlation"]),
        outputs=tuple(record.get("outputs") or ()) or None,
        constraint=MissingFunction(function_name) if function_name else record.get("constraint"),
    )


def _deserialize_batch_format(
    record: dict[str, Any], columns: list[ColumnEncoding], names: list[str], get_array: ArrayGetter
) -> formats.BatchFormat:
    match record["kind"]:
        case "frame":
            return formats.FrameFormat(_deserialize_index(record["labels"]), columns)
        case "objects":
            frame = formats.FrameFormat(_deserialize_index(record["labels"]), columns)
            return formats.ObjectArrayFormat(frame, np.dtype(record["dtype"]))
        case "sparse":
            valid = re.fullmatch(r"\w{3}_(array|matrix)", record["container"])
            return formats.SparseFormat(getattr(sparse, valid[0] if valid else "csr_matrix"))
        case "polars":
            try:
                import polars as pl
            except ImportError:  # Without polars, no model can require a polars frame.
                return formats.FrameFormat(pd.Index(names), columns)
            parts = np.split(get_array(record["templates"]), np.cumsum(record["sizes"])[:-1])
            templates = [pl.read_ipc(io.BytesIO(part.tobytes())).to_series() for part in parts]
            return formats.PolarsFormat(templates, columns)
    return formats.ArrayFormat()


def _deserialize_column(record: dict[str, Any]) -> ColumnEncoding:
    if "categories" in record:
        dtype = pd.CategoricalDtype(_deserialize_index(record["categories"]), record["ordered"])
    else:
        dtype = _deserialize_dtype(record["dtype"])
    if "levels" not in record:
        return ColumnEncoding(dtype)
    levels = pd.Series([*map(deserialize_value, record["levels"])], dtype=object).astype(dtype)
    return ColumnEncoding(dtype, levels.array, np.array(record["codes"]), record["nominal"])


def _serialize_dtype(dtype: Any) -> str:
    # The name of the default text dtype depends on the version of pandas.
    is_default_text = isinstance(dtype, pd.StringDtype) and dtype.na_value is not pd.NA
    return "text" if is_default_text else str(dtype)


def _deserialize_dtype(name: str) -> Any:
    try:
        return pd.Series([""]).dtype if name == "text" else pd.api.types.pandas_dtype(name)
    except (TypeError, NotImplementedError):
        return np.dtype(object)


def _serialize_index(index: pd.Index) -> dict[str, Any]:
    values = [*map(serialize_value, index.tolist())]
    return {"values": values, "dtype": _serialize_dtype(index.dtype)}


def _deserialize_index(record: dict[str, Any]) -> pd.Index:
    values = [*map(deserialize_value, record["values"])]
    if values and all(isinstance(value, tuple) for value in values):
        return pd.MultiIndex.from_tuples(values)
    return pd.Index(values, dtype=object).astype(_deserialize_dtype(record["dtype"]))


def _list_family_specs(family: Any) -> list[dict[str, Any]]:
    """List the specs from which scipy alone might rebuild ``family``."""
    name = str(family.name)
    if type(family) is type(vars(stats).get(name)):
        return [{"name": name}]
    if type(family) is stats.rv_histogram:
        heights, edges = family._histogram
        histogram = [np.asarray(heights).tolist(), np.asarray(edges).tolist()]
        return [{"histogram": histogram, "density": density} for density in (True, False)]
    if hasattr(family, "xk"):
        return [{"values": [family.xk.tolist(), family.pk.tolist()]}]
    return [{"source": name}] if isinstance(family, RandomVariableFamily) else []


def _build_family(spec: dict[str, Any]) -> Any:
    if "histogram" in spec:
        return stats.rv_histogram(tuple(map(np.array, spec["histogram"])), density=spec["density"])
    if "values" in spec:
        return stats.rv_discrete(values=spec["values"])
    if "source" in spec:
        return wrap_random_variable(parse_random_variable(spec["source"]))
    family = getattr(stats, spec.get("name") or spec["variable"])
    if isinstance(family, stats.rv_continuous | stats.rv_discrete):
        return family
    if not (isinstance(family, type) and hasattr(family, "icdf")):
        raise ValueError(f"{family!r} is not a distribution")
    return wrap_random_variable(family(**spec["arguments"]))
