"""GeoParquet lakes and Iceberg tables, in a directory, at an `s3://`, `gs://` or `az://` URL, or in a `catalog=`.

Each function is the `geoshard lake` command of its name, and takes that command's options as keywords.
A report is what `--json` prints, except that its sentences name keywords and not flags. Notes also go to the
logger `geoshard`.
"""

import json as _json
import os as _os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Unpack, overload

from geoshard import _geoparquet, _inputs, _lake_options, _native, _options, _tables
from geoshard._errors import OptionError
from geoshard._errors import warn as _warn
from geoshard._options import keywords as _keywords
from geoshard._options import located as _located
from geoshard._values import Record

if TYPE_CHECKING:
    import pyarrow as pa

__all__ = ["advise", "check", "compact", "delete", "expire", "info", "read", "scan", "where", "write"]

_Logs = _options.Path | Iterable[_options.Path] | None
_Queries = str | Iterable[str] | None
_Layout = _options.Path | Mapping[str, Any] | None


def advise(
    log: _Logs = None,
    *,
    queries: _Queries = None,
    data: _inputs.Source | None = None,
    **options: Unpack[_lake_options.AdviseOptions],
) -> dict[str, Any]:
    """The layout that reads the fewest bytes for a query log, or for the SQL in `queries`.

    `data` is the rows that the lake will hold, in any form that `write` takes. Pass the report to
    `write` as `layout=`.
    """
    given = _keywords(_lake_options.AdviseOptions, options)
    with _inputs.files() as files:
        report, left_out = _native.advise(_logs(files, log, queries), [] if data is None else files.of(data), given)
    _inputs.warn_of_left_out(left_out)
    return _of_log(files.without_folder(report))


def write(
    source: _inputs.Source, to: _options.Path, *, layout: _Layout = None, **options: Unpack[_lake_options.WriteOptions]
) -> dict[str, Any]:
    """Writes a lake, whole or not at all. Ctrl-C leaves it as it was.

    `source` is a file, a topic, a table, a list of those, or an iterable of records. What Python holds
    goes through a temporary file, and an append adds it each time, unless `batch_id=` names it.
    `layout` is a layout file, or the report of `advise`.
    """
    given = _keywords(_lake_options.WriteOptions, options)
    with _inputs.files() as files:
        given |= _layout_keyword(files, layout) | {"temporary": files.folder}
        return _of_write(files.without_folder(_native.write(files.of(source), _address(to, given), given)))


@overload
def read(
    lake: _options.Path, *, bbox: _options.Box | None = None, where: str | None = None, catalog: str | None = None
) -> "pa.Table": ...
@overload
def read(lake: _options.Path, **options: Unpack[_lake_options.LakeReadOptions]) -> dict[str, Any]: ...
def read(lake: _options.Path, **options: Any) -> Any:
    """The rows whose box meets `bbox`, and for which the SQL in `where` is true, as a pyarrow table.

    `geopandas.GeoDataFrame.from_arrow` takes it. With `output=` they go to that GeoParquet file, and with
    `dry_run=True` none is read. The result is then a report.
    """
    given = _keywords(_lake_options.LakeReadOptions, options)
    if "output" in given or given.get("dry_run"):
        return _json.loads(_native.read(_address(lake, given), given))
    with _inputs.files() as files:
        path = files.new("rows.parquet")
        _native.read(_address(lake, given), given | {"output": path})
        return _geoparquet.load(path)


def delete(lake: _options.Path, where: str, **options: Unpack[_lake_options.UpkeepOptions]) -> dict[str, Any]:
    """Deletes the rows for which the SQL in `where` is true. The report's `rows_removed` counts them."""
    given = _keywords(_lake_options.UpkeepOptions, options)
    return _report(_native.delete(_address(lake, given), where, given))


def compact(lake: _options.Path, **options: Unpack[_lake_options.UpkeepOptions]) -> dict[str, Any]:
    """Merges small files and clusters them again. It leaves good files alone, so a second run does nothing."""
    given = _keywords(_lake_options.UpkeepOptions, options)
    return _report(_native.compact(_address(lake, given), given))


def expire(lake: _options.Path, **options: Unpack[_lake_options.ExpireOptions]) -> dict[str, Any]:
    """Removes an Iceberg table's snapshots that were replaced over `older_than` ago, or 7 days, and their files."""
    given = {"older_than": "7d"} | _keywords(_lake_options.ExpireOptions, options)
    return _report(_native.expire(_address(lake, given), given))


def info(lake: _options.Path, *, catalog: str | None = None) -> dict[str, Any]:
    """The schema, layout, extent, sources and recent commits."""
    return _report(_native.info(_address(lake, {"catalog": catalog})))


def where(
    lake: _options.Path,
    bbox: _options.Box | None = None,
    *,
    region: _inputs.Source | Record | None = None,
    catalog: str | None = None,
) -> str:
    """A SQL condition that lets an engine skip all that is outside a window or a region.

    `bbox` is west, south, east and north. `region` is a file, a table or a geometry.
    """
    given = _keywords(_lake_options.WhereOptions, {"bbox": bbox, "catalog": catalog})
    with _inputs.files() as files:
        return _native.condition(_address(lake, given), [] if region is None else files.of(region), given)


def scan(
    lake: _options.Path, log: _Logs = None, *, queries: _Queries = None, **options: Unpack[_lake_options.ScanOptions]
) -> dict[str, Any]:
    """How many bytes each query of a log, or of `queries`, would read from the lake. It runs none of them.

    With `max_bytes`, the report's `over_max_bytes` counts the queries that read more, and any is a `DataWarning`.
    """
    given = _keywords(_lake_options.ScanOptions, options)
    with _inputs.files() as files:
        report = _of_log(files.without_folder(_native.scan(_address(lake, given), _logs(files, log, queries), given)))
    if over := report.get("over_max_bytes"):
        _warn(f"{over} of the queries would read more than max_bytes={given['max_bytes']}")
    return report


def check(lake: _options.Path, **options: Unpack[_lake_options.CheckOptions]) -> dict[str, Any]:
    """Checks any GeoParquet lake. What is wrong with it is in the report, and raises nothing."""
    given = _keywords(_lake_options.CheckOptions, options)
    return _report(_native.check(_address(lake, given), given))


def _address(lake: _options.Path, given: Mapping[str, Any]) -> str:
    catalog = given.get("catalog")
    return _located(lake) if catalog is None else _native.in_catalog(catalog, _os.fspath(lake))


def _report(text: str) -> dict[str, Any]:
    report: dict[str, Any] = _json.loads(text)
    return report


def _layout_keyword(files: _inputs.Files, layout: _Layout) -> dict[str, str]:
    if isinstance(layout, Mapping):
        layout = files.of_text("layout.json", _json.dumps(layout.get("layout", layout)))
    return {} if layout is None else {"layout": _located(layout)}


def _logs(files: _inputs.Files, log: _Logs, queries: _Queries) -> list[str]:
    if _tables.is_table(log):
        raise TypeError("the log is a path: give SQL as queries=, and rows as data=")
    paths = [_located(log)] if isinstance(log, str | _os.PathLike) else [_located(path) for path in log or ()]
    if queries is not None:
        # On a line of its own, so that a comment cannot swallow it.
        paths.append(files.of_text("queries.sql", queries if isinstance(queries, str) else "\n;\n".join(queries)))
    if not paths:
        raise OptionError("give the path of a query log, or SQL as queries=")
    return paths


def _of_write(text: str) -> dict[str, Any]:
    report = _report(text)
    _inputs.warn_of_left_out(report.get("rejected", 0) + report.get("lost", 0))
    if 2 * report["placeless"] > report["rows"]:
        _warn("most rows were written with no place, since their geometries are null, empty or not on Earth")
    return report


def _of_log(text: str) -> dict[str, Any]:
    report = _report(text)
    if unparsed := report["unparsed"]:
        _warn(f"{unparsed} of the statements could not be parsed, and were left out")
    return report
