"""Single records, and the values in them. The native module calls `record` and `plain`."""

import datetime
import decimal
import numbers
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
    """A value that JSON has no type for, as one that it has."""
    kind = type(value)
    if kind.__name__ in ("NAType", "NaTType"):
        return None
    if kind.__name__ == "datetime64":
        return value.astype("datetime64[us]").item()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, numbers.Integral) and kind.__name__ != "timedelta64":
        return int(value)
    if isinstance(value, decimal.Decimal) and value.is_finite() and value.as_tuple().exponent == 0:
        return int(value)
    if isinstance(value, decimal.Decimal | numbers.Real) and kind.__name__ != "timedelta64":
        return float(value)
    if isinstance(value, uuid.UUID):
        return str(value)
    if hasattr(value, "__geo_interface__"):
        return value.__geo_interface__
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist") and kind.__name__ != "timedelta64":
        return value.tolist()
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray):
        return list(value)
    raise TypeError(f"JSON has no type for {kind.__name__}")
