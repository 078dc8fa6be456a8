"""The keywords of each call. The native module makes them the options that the command has too."""

import datetime
import difflib
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from geoshard._errors import OptionError

Path: TypeAlias = str | os.PathLike[str]
Size: TypeAlias = int | str  # Bytes, or text such as "256MiB".
Time: TypeAlias = float | str | datetime.timedelta  # Seconds, or text such as "5m".
Distance: TypeAlias = str  # With its unit, such as "500m" or "1.5km".
Names: TypeAlias = str | Sequence[str]
Box: TypeAlias = Iterable[float] | str  # West, south, east and north.


class CellOptions(TypedDict, total=False):
    grid: str
    resolution: int


class AreaOptions(TypedDict, total=False):
    areas: Path
    area_field: str
    snap: float


class CandidateOptions(CellOptions, total=False):
    partitions: int
    hash: str
    anchor: str
    seed: int
    key_field: Names
    spread: str
    salts: int
    batch_bytes: Size


class KeyOptions(CandidateOptions, total=False):
    strategy: Literal["hash", "range", "round-robin", "random", "sticky"]
    bounds: Sequence[str | float] | str


class PlanOptions(KeyOptions, AreaOptions, total=False):
    pass


class ColumnOptions(TypedDict, total=False):
    crs: str | int
    lon_column: str
    lat_column: str
    geometry_column: str
    pair_order: str


class RecordOptions(ColumnOptions, total=False):
    input_format: str
    layer: str
    records_path: str
    encoding: str
    memory: Size
    threads: int
    rejects: Path


class ReadOptions(RecordOptions, total=False):
    """For a call that reads its inputs as one table."""

    type: Mapping[str, str] | Names  # As {"zip": "VARCHAR"}, or as "zip=VARCHAR".


class BrokerOptions(TypedDict, total=False):
    settings: Mapping[str, str | int | bool]
    settings_file: Path
    timeout: Time


class ClaimOptions(TypedDict, total=False):
    claim_store: Path


class InputTopicOptions(BrokerOptions, ClaimOptions, total=False):
    schema_registry: str
    schema: Path
    schema_message: str


class MapOptions(TypedDict, total=False):
    report: Path
    geojson: Path


class HaloOptions(TypedDict, total=False):
    halo: Distance


class TerritoryOptions(TypedDict, total=False):
    clip: Box
    tolerance: Distance


class WindowOptions(TypedDict, total=False):
    bbox: Box


class LearningOptions(TypedDict, total=False):
    assign: str
    max_imbalance: float
    ranges_per_partition: int
    salt: bool
    max_salts: int
    rate: float
    capacity: float
    sample: int
    radius: float


class LearnOptions(LearningOptions, KeyOptions, RecordOptions, InputTopicOptions, MapOptions, HaloOptions, total=False):
    last: int
    since: Time


class CompareOptions(CandidateOptions, RecordOptions, InputTopicOptions, MapOptions, total=False):
    order_by: str
    group_by: str
    scan_by: str
    sample: int
    radius: float
    output: Path


class NormalizeOptions(RecordOptions, InputTopicOptions, total=False):
    repair: bool
    split_antimeridian: bool


class WatchOptions(BrokerOptions, total=False):
    group: str
    once: bool
    interval: Time
    window: Time
    max_imbalance: float
    stalled_after: Time


class MigrateOptions(BrokerOptions, total=False):
    accept_risk: bool


class StepOptions(MigrateOptions, total=False):
    force: bool


class SendOptions(BrokerOptions, ClaimOptions, ColumnOptions, total=False):
    id_field: Names
    cover: int
    max_message_bytes: Size


class ReplayOptions(SendOptions, InputTopicOptions, total=False):
    pass


class DismissOptions(BrokerOptions, total=False):
    all: bool


class CutOptions(ClaimOptions, ColumnOptions, total=False):
    pass


class ChunkOptions(CutOptions, total=False):
    budget: Size


class AssemblyOptions(ClaimOptions, total=False):
    reassembly_timeout: Time
    max_held_bytes: Size


class ProducerOptions(SendOptions, HaloOptions, total=False):
    accept_risk: bool


class ProduceOptions(
    ProducerOptions, PlanOptions, LearningOptions, RecordOptions, AssemblyOptions, InputTopicOptions, total=False
):
    balance: bool
    keep_key: bool
    max_rejects: int | str
    source_settings: Mapping[str, str | int | bool]
    source_settings_file: Path
    target_settings: Mapping[str, str | int | bool]
    target_settings_file: Path
    group: str
    until_end: bool


class ConsumerOptions(InputTopicOptions, AssemblyOptions, WindowOptions, ColumnOptions, total=False):
    group: str
    until_end: bool
    follow: bool
    partition: int | Sequence[int]
    parts: bool
    with_halo: bool


_JOINED_BY_COMMAS = ("bounds", "bbox", "clip", "partition")


def located(path: Path) -> str:
    """As a shell or Spark would read it."""
    text = os.fspath(path)
    return "/" + text.removeprefix("file:").lstrip("/") if text.startswith("file:/") else os.path.expanduser(text)


def absolute(path: Path) -> str:
    """For what stays open while the working directory may change."""
    text = located(path)
    return text if "://" in text or not text else os.path.join(os.getcwd(), text)


def keywords(allowed: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Keywords of the class `allowed`, as the native module reads them."""
    for name in options.keys() - allowed.__annotations__.keys():
        close = difflib.get_close_matches(name, allowed.__annotations__, n=1)
        raise TypeError(f"unexpected keyword {name!r}" + (f": did you mean {close[0]!r}?" if close else ""))
    given = {name: value for name, value in options.items() if value is not None}
    return {name: _plain(name, value, allowed.__annotations__[name]) for name, value in given.items()}


def _plain(name: str, value: Any, declared: object) -> object:
    if declared is bool:
        if value not in (True, False):
            raise OptionError(f"{name}= takes True or False, not {value!r}")
        return bool(value)
    if name.endswith("settings"):
        return [(key, str(item).lower() if isinstance(item, bool) else str(item)) for key, item in value.items()]
    if name == "type":
        pairs = [f"{column}={kind}" for column, kind in value.items()] if isinstance(value, Mapping) else value
        return _plain("types", pairs, Names)
    if declared == Path:
        return absolute(value) if name == "claim_store" else located(value)
    if name == "crs":
        return _crs(value)
    if declared == Time and not isinstance(value, str):
        seconds = value.total_seconds() if isinstance(value, datetime.timedelta) else value
        return f"{seconds * 1000:.0f}ms"
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return [_text(value)] if declared == Names else _text(value)
    items = [_text(item) for item in value]
    if declared == Names:
        return items
    if name not in _JOINED_BY_COMMAS:
        raise OptionError(f"{name}= takes one value, not {value!r}")
    if not items or any("," in item for item in items):
        raise OptionError(f"{name}= takes one or more values, with no comma in any")
    return ",".join(items)


def _text(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)


def _crs(value: Any) -> str:
    code = value.to_epsg() if hasattr(value, "to_epsg") else value
    return f"EPSG:{code}" if isinstance(code, int) else str(value)
