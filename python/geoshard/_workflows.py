"""Comparing strategies, normalizing an input, and watching a topic."""

import json
from collections.abc import Iterator
from typing import Any, Unpack, overload

from geoshard import _inputs, _native
from geoshard._options import (
    BrokerOptions,
    CompareOptions,
    NormalizeOptions,
    Path,
    WatchOptions,
    absolute,
    keywords,
    located,
)
from geoshard._plan import Plan


@overload
def compare(source: _inputs.Source, **options: Unpack[CompareOptions]) -> dict[str, Any]: ...
@overload
def compare(source: Plan | Path, other: Plan | Path, **options: Unpack[BrokerOptions]) -> dict[str, Any]: ...
def compare(source: Any, other: Plan | Path | None = None, **options: Any) -> dict[str, Any]:
    """Sets strategies and keys side by side, as `geoshard compare` does and with its options.

    `source` is a file, a topic, a table or records, in the order of the stream. Each `key_field` is tried
    as a key, and one with commas as a composite key. `output=` saves the recommended plan.

    Given two plans, plan files or topics, it says whether they are `joinable` partition by partition, or the `reason`.
    """
    if other is not None:
        keywords(BrokerOptions, options)
        one, two = (each if isinstance(each, Plan) else Plan.load(each, **options) for each in (source, other))
        report = one._native.joinability(two._native)
    elif isinstance(source, Plan):
        raise TypeError("a plan is compared with another: give two")
    else:
        given = keywords(CompareOptions, options)
        with _inputs.files() as files:
            report, left_out = _native.compare(files.one(source), given)
        _inputs.warn_of_left_out(left_out)
    return dict(json.loads(report))


@overload
def normalize(source: _inputs.Source, **options: Unpack[NormalizeOptions]) -> list[dict[str, Any]]: ...
@overload
def normalize(source: _inputs.Source, *, output: Path, **options: Unpack[NormalizeOptions]) -> dict[str, int]: ...
def normalize(
    source: _inputs.Source, *, output: Path | None = None, **options: Unpack[NormalizeOptions]
) -> list[dict[str, Any]] | dict[str, int]:
    """Any input as WGS 84 GeoJSON that passes validation, as `geoshard normalize` gives it and with its options.

    It gives a list of dicts. With `output=` it writes that file of lines instead, whole or not at all, and
    gives the counts of `records`, `changed` and `left_out`. Each change is logged at the level INFO.
    Rejected records are left out with a `DataWarning`.
    """
    given = keywords(NormalizeOptions, options)
    with _inputs.files() as files:
        address = files.one(source)
        path = files.new("normalized.geojsonl") if output is None else located(output)
        records, changed, left_out = _native.normalize(address, path, given)
        _inputs.warn_of_left_out(left_out)
        if output is not None:
            return {"records": records, "changed": changed, "left_out": left_out}
        with open(path, "rb") as lines:
            return [json.loads(line) for line in lines]


def watch(topic: Path, **options: Unpack[WatchOptions]) -> Iterator[dict[str, Any]]:
    """A live topic's load, hot cells and lag, as `geoshard watch --json` prints them and with its options.

    It gives one view each `interval`, for as long as you ask. While a broker does not answer, it logs that
    and waits. With `once=True` it gives one view, and raises for any failure. It joins no group.
    """
    monitor = _native.Monitor(absolute(topic), keywords(WatchOptions, options))
    return map(json.loads, iter(monitor.view, None))
