"""Labels, levels and output schemas as JSON. Deserializing builds plain values only."""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from ..models.outputs import OutputSchema

_NA_CONSTANTS = {"NA": pd.NA, "NaT": pd.NaT}
#: For each tag: the type, its serializer and its deserializer. Subclasses come first.
_CODECS_BY_TAG: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "numpy": (
        np.number | np.bool_ | np.datetime64,
        lambda v: [v.dtype.str, v.tobytes().hex()],
        lambda r: np.frombuffer(bytes.fromhex(r[1]), r[0])[0],
    ),
    "Timestamp": (
        pd.Timestamp,
        lambda v: [v.isoformat(), getattr(v.tz, "key", None)],
        lambda r: pd.Timestamp(r[0]).tz_convert(r[1]) if r[1] else pd.Timestamp(r[0]),
    ),
    "Timedelta": (pd.Timedelta, str, pd.Timedelta),
    "Period": (
        pd.Period,
        lambda v: [v.ordinal, v.freqstr],
        lambda r: pd.Period(ordinal=r[0], freq=r[1]),
    ),
    "Interval": (
        pd.Interval,
        lambda v: [serialize_value(v.left), serialize_value(v.right), v.closed],
        lambda r: pd.Interval(deserialize_value(r[0]), deserialize_value(r[1]), r[2]),
    ),
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "timedelta": (
        dt.timedelta,
        lambda v: [v.days, v.seconds, v.microseconds],
        lambda r: dt.timedelta(*r),
    ),
    "Decimal": (Decimal, str, Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "tuple": (
        tuple,
        lambda v: [*map(serialize_value, v)],
        lambda r: tuple(map(deserialize_value, r)),
    ),
    "list": (list, lambda v: [*map(serialize_value, v)], lambda r: [*map(deserialize_value, r)]),
    "range": (range, lambda v: [v.start, v.stop, v.step], lambda r: range(*r)),
    # Any other object is kept as its text, which is all that a row's key depends on.
    "text": (object, str, str),
}


def serialize_value(value: Any) -> Any:
    """Serialize one label or level."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, np.str_):
        return str(value)
    for name, constant in _NA_CONSTANTS.items():
        if value is constant:
            return {"constant": name}
    return next(
        {tag: write(value)}
        for tag, (kind, write, _) in _CODECS_BY_TAG.items()
        if isinstance(value, kind)
    )


def deserialize_value(record: Any) -> Any:
    if not isinstance(record, dict):
        return record
    ((tag, content),) = record.items()
    return _NA_CONSTANTS[content] if tag == "constant" else _CODECS_BY_TAG[tag][2](content)


def serialize_schema(schema: OutputSchema | None) -> Any:
    if schema is None:
        return None
    return {
        "labels": serialize_value(schema.labels),
        "kind": schema.kind,
        "replicates": schema.replicate_count,
    }


def deserialize_schema(record: Any) -> OutputSchema | None:
    return record and OutputSchema(
        deserialize_value(record["labels"]), record["kind"], record["replicates"]
    )
