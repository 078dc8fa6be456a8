"""GeoParquet lakes, in a directory or at an `s3://`, `gs://` or `az://` URL.

Each function is the `geoshard lake` command of its name, and takes that command's options as keywords.
A report is what `--json` prints.
"""

import json as _json
import os as _os
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from geoshard import _inputs, _native, _options, _tables
from geoshard._errors import OptionError
from geoshard._errors import warn as _warn
from geoshard._options import words as _words
from geoshard._values import Record

__all__ = ["advise", "check", "scan", "where", "write"]

_Logs = _options.Path | Iterable[_options.Path] | None
_Queries = str | Iterable[str] | None
_Layout = _options.Path | Mapping[str, Any] | None


def advise(
    log: _Logs = None,
    *,
    queries: _Queries = None,
    data: _inputs.Source | None = None,
    **options: Unpack[_options.AdviseOptions],
) -> dict[str, Any]:
    """The layout that reads the fewest bytes for a query log, or for the SQL in `queries`.

    `data` is the rows that the lake will hold, in any form that `write` takes. Pass the report to
    `write` as `layout=`.
    """
    with _inputs.files() as files:
        line = _words(_options.AdviseOptions, options, *_logs(files, log, queries))
        inputs = [] if data is None else [f"--data={path}" for path in files.of(data)]
        report, left_out = _native.advise(inputs + line)
    _inputs.warn_of_left_out(left_out)
    return _of_log(files.without_folder(report))


def write(
    source: _inputs.Source, to: _options.Path, *, layout: _Layout = None, **options: Unpack[_options.WriteOptions]
) -> dict[str, Any]:
    """Writes a lake, whole or not at all. Ctrl-C leaves it as it was.

    `source` is a file, a topic, a table, a list of those, or an iterable of records. What Python holds
    goes through a temporary file. `layout` is a layout file, or the report of `advise`.
    """
    with _inputs.files() as files:
        _words(_options.WriteOptions, options)  # A misspelling is refused before a table is saved.
        line = _target(files, to, layout) + _words(_options.WriteOptions, options, *files.of(source))
        return _of_write(files.without_folder(_native.write(line)))


def where(
    lake: _options.Path, bbox: _options.Box | None = None, *, region: _inputs.Source | Record | None = None
) -> str:
    """A SQL condition that lets an engine skip all that is outside a window or a region.

    `bbox` is west, south, east and north. `region` is a file, a table or a geometry.
    """
    if (bbox is None) == (region is None):
        raise OptionError("give either bbox= or region=")
    with _inputs.files() as files:
        regions = [] if region is None else [f"--region={path}" for path in files.of(region)]
        return _native.condition(regions + _words(_options.ConsumerOptions, {"bbox": bbox}, lake))


def scan(
    lake: _options.Path, log: _Logs = None, *, queries: _Queries = None, **options: Unpack[_options.ScanOptions]
) -> dict[str, Any]:
    """How many bytes each query of a log, or of `queries`, would read from the lake. It runs none of them."""
    with _inputs.files() as files:
        _words(_options.ScanOptions, options)  # A misspelling is the likelier mistake.
        report = _native.scan(_words(_options.ScanOptions, options, lake, *_logs(files, log, queries)))
    return _of_log(files.without_folder(report))


def check(lake: _options.Path, **options: Unpack[_options.CheckOptions]) -> dict[str, Any]:
    """Checks any GeoParquet lake. What is wrong with it is in the report, and raises nothing."""
    report: dict[str, Any] = _json.loads(_native.check(_words(_options.CheckOptions, options, lake)))
    return report


def _target(files: _inputs.Files, to: _options.Path, layout: _Layout) -> list[str]:
    if isinstance(layout, Mapping):
        layout = files.of_text("layout.json", _json.dumps(layout.get("layout", layout)))
    return [f"--to={_options.located(to)}", *([] if layout is None else [f"--layout={_options.located(layout)}"])]


def _logs(files: _inputs.Files, log: _Logs, queries: _Queries) -> list[_options.Path]:
    if _tables.is_table(log):
        raise TypeError("the log is a path: give SQL as queries=, and rows as data=")
    paths: list[_options.Path] = [log] if isinstance(log, str | _os.PathLike) else list(log or ())
    if queries is not None:
        # On a line of its own, so that a comment cannot swallow it.
        paths.append(files.of_text("queries.sql", queries if isinstance(queries, str) else "\n;\n".join(queries)))
    if not paths:
        raise OptionError("give the path of a query log, or SQL as queries=")
    return paths


def _of_write(text: str) -> dict[str, Any]:
    report: dict[str, Any] = _json.loads(text)
    _inputs.warn_of_left_out(report.get("rejected", 0) + report.get("lost", 0))
    if 2 * report["placeless"] > report["rows"]:
        _warn("most rows were written with no place on Earth: if they are not in degrees, write them again with crs=")
    return report


def _of_log(text: str) -> dict[str, Any]:
    report: dict[str, Any] = _json.loads(text)
    if unparsed := report["unparsed"]:
        _warn(f"{unparsed} of the statements could not be parsed, and were left out")
    return report
