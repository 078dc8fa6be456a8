"""Single records, and the values in them. The native module calls `record` and `plain`."""

import datetime
import decimal
import math
import numbers
import re
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias


class HasGeoInterface(Protocol):
    @property
    def __geo_interface__(self) -> Mapping[str, Any]: ...


Record: TypeAlias = Mapping[str, Any] | str | bytes | bytearray | memoryview | HasGeoInterface


class Route(NamedTuple):
    """Where a record goes. `key` is `None` under a strategy that has no key."""

    key: str | None
    partition: int


def record(value: object) -> dict[str, Any] | bytes:
    """A record in one of its rarer forms."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if value is None:
        return {"type": "Feature", "geometry": None}
    raise TypeError(
        f"a record is a GeoJSON dict or text, WKB, WKT, or has __geo_interface__: not {type(value).__name__}"
    )


def plain(value: Any) -> object:
    """A value that JSON has no type for, spelled as it is in a table's row, so that it makes the same key.

    Bytes are the digits of a number.
    """
    name = type(value).__name__
    if name in ("NAType", "NaTType"):
        return None
    if name == "timedelta64" or isinstance(value, bytes | bytearray):
        raise TypeError(f"JSON has no type for {name}")
    if name == "datetime64":
        text = str(value.astype("datetime64[s]") if value.dtype.name[-3:] in ("[h]", "[m]") else value)
        return None if text == "NaT" else _without_idle_digits(text)
    if isinstance(value, datetime.date | datetime.time):
        return _without_idle_digits(value.isoformat()).replace("+00:00", "Z")
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, decimal.Decimal):
        return (str(value) if abs(value.adjusted()) > 100 else f"{value:f}").encode() if value.is_finite() else math.nan
    if isinstance(value, numbers.Real):
        return float(str(value) if name == "float32" else value)
    if isinstance(value, uuid.UUID):
        return str(value)
    if hasattr(value, "__geo_interface__"):
        return value.__geo_interface__
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) or getattr(value, "ndim", None):
        return list(value)
    if getattr(value, "dtype", None) == "bool":
        return bool(value)
    raise TypeError(f"JSON has no type for {name}")


def _without_idle_digits(time: str) -> str:
    """The fraction of a second has 0, 3, 6 or 9 digits."""
    return re.sub(r"\.(\d+)", lambda found: re.sub(r"(\.?000)+$", "", found[0]), time)
