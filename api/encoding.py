"""Turn pandas indexes and frames into JSON and back, keeping their types and running no code."""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

# Type, writer and reader of the labels that JSON lacks. Subclasses come before their bases.
_LABELS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "na": (type(pd.NA), str, lambda _: pd.NA),
    "nat": (type(pd.NaT), str, lambda _: pd.NaT),
    "timestamp": (pd.Timestamp, str, pd.Timestamp),
    "datetime": (dt.datetime, str, dt.datetime.fromisoformat),
    "date": (dt.date, str, dt.date.fromisoformat),
    "time": (dt.time, str, dt.time.fromisoformat),
    "timedelta": (dt.timedelta, lambda x: str(pd.Timedelta(x)), pd.Timedelta),
    "period": (pd.Period, lambda x: [str(x), x.freqstr], lambda x: pd.Period(*x)),
    "interval": (
        pd.Interval,
        lambda x: encode_label((x.left, x.right, x.closed)),
        lambda x: pd.Interval(*decode_label(x)),
    ),
    "decimal": (Decimal, str, Decimal),
    "complex": (complex, str, complex),
    "uuid": (UUID, str, UUID),
    "path": (Path, str, Path),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "tuple": (tuple, lambda x: [*map(encode_label, x)], lambda x: (*map(decode_label, x),)),
}


def encode_index(index: pd.Index) -> dict[str, Any]:
    """Describe an index in plain types. Labels of any class not listed above become text."""
    fields: dict[str, Any]
    if isinstance(index, pd.MultiIndex):
        levels = [encode_index(index.get_level_values(i)) for i in range(index.nlevels)]
        return {"kind": "multi", "levels": levels}
    if isinstance(index, pd.RangeIndex):
        fields = {"kind": "range", "range": [index.start, index.stop, index.step]}
    elif isinstance(index, pd.CategoricalIndex):
        fields = {"kind": "categorical", "codes": index.codes.tolist(), "ordered": index.ordered}
        fields["categories"] = encode_index(index.categories)
    elif isinstance(index, pd.IntervalIndex):
        ends = [encode_index(index.left), encode_index(index.right)]
        fields = {"kind": "interval", "ends": ends, "closed": index.closed}
    elif isinstance(index, pd.PeriodIndex):
        fields = {"kind": "period", "ordinals": index.asi8.tolist(), "freq": index.freqstr}
    elif isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        dtype = f"{index.dtype.kind}8[{index.unit}]"
        fields = {"kind": "time", "ticks": index.asi8.tolist(), "dtype": dtype}
        fields |= {"zone": _zone_name(index), "regular": index.freq is not None}
    else:
        values = [encode_label(label) for label in index.tolist()]
        fields = {"kind": "plain", "values": values, "dtype": str(index.dtype)}
    return fields | {"name": encode_label(index.name)}


def decode_index(fields: dict[str, Any]) -> pd.Index:
    """Invert `encode_index`."""
    match fields["kind"]:
        case "multi":
            return pd.MultiIndex.from_arrays([decode_index(level) for level in fields["levels"]])
        case "range":
            index = pd.RangeIndex(*fields["range"])
        case "categorical":
            dtype = pd.CategoricalDtype(decode_index(fields["categories"]), fields["ordered"])
            index = pd.Index(pd.Categorical.from_codes(fields["codes"], dtype=dtype))
        case "interval":
            index = pd.IntervalIndex.from_arrays(
                *map(decode_index, fields["ends"]), fields["closed"]
            )
        case "period":
            index = pd.PeriodIndex.from_ordinals(fields["ordinals"], freq=fields["freq"])
        case "time":
            index = pd.Index(np.array(fields["ticks"], np.int64).view(fields["dtype"]))
            if fields["zone"] is not None:
                index = index.tz_localize("UTC").tz_convert(fields["zone"])
            if fields["regular"]:
                index = type(index)(index, freq="infer")
        case _:
            labels = [decode_label(value) for value in fields["values"]]
            index = pd.Index(labels, dtype=fields["dtype"], tupleize_cols=False)
    return index.set_names([decode_label(fields["name"])])


def encode_frame(frame: pd.DataFrame) -> dict[str, Any]:
    """Describe a small frame in plain types."""
    columns = [encode_index(pd.Index(column, tupleize_cols=False)) for _, column in frame.items()]
    return {"index": encode_index(frame.index), "columns": columns}


def decode_frame(fields: dict[str, Any]) -> pd.DataFrame:
    """Invert `encode_frame`."""
    columns = {column.name: column for column in map(decode_index, fields["columns"])}
    return pd.DataFrame(columns, decode_index(fields["index"]))


def _zone_name(index: pd.Index) -> str | None:
    """Name an index's time zone. One without an IANA name or a fixed offset becomes UTC."""
    zone = getattr(index, "tz", None)
    if zone is None:
        return None
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return name
    return str(dt.timezone(zone.utcoffset(None) or dt.timedelta(0)))


def encode_label(label: Any) -> Any:
    if isinstance(label, np.number | np.bool_):
        label = label.item()
    if label is None or isinstance(label, str | int | float):
        return label
    for tag, (kind, write, _) in _LABELS.items():
        if isinstance(label, kind):
            return [tag, write(label)]
    return str(label)


def decode_label(value: Any) -> Any:
    return _LABELS[value[0]][2](value[1]) if isinstance(value, list) else value
