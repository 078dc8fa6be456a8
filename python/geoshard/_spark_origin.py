"""Whether a DataFrame's rows come from the lake that they are written to."""

import contextlib
import io
import os
import re
import urllib.parse

from pyspark.sql import DataFrame

from geoshard import lake
from geoshard._errors import Error, OptionError
from geoshard._options import Path, located

_COVERING = "struct<xmin:float,ymin:float,xmax:float,ymax:float>"
_DERIVED_KEY = re.compile(r"_(hour|day|month|year|key)(_\d+)?$")


def _plan(df: DataFrame) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as text:
        df.explain("formatted")
    return text.getvalue()


def _roots(df: DataFrame) -> list[str]:
    """The first URL that each of its relations was opened with."""
    return re.findall(r"^Location: \w+ \[(.*?)(?:, \.\.\. \d+ entries)?\]$", _plan(df), re.MULTILINE)


def _files(df: DataFrame) -> list[str]:
    """`inputFiles` leaves out those of cached rows, and Spark Connect has nothing else."""
    urls = set(df.inputFiles())
    if hasattr(df.sparkSession, "_jsc"):
        leaves = df._jdf.queryExecution().analyzed().collectLeaves()
        for leaf in map(leaves.apply, range(leaves.size())):
            if (
                leaf.nodeName() == "LogicalRelation"
                and leaf.relation().getClass().getSimpleName() == "HadoopFsRelation"
            ):
                urls.update(leaf.relation().inputFiles())
    return [urllib.parse.unquote(url) for url in urls]


def _paths_in(lake: str, urls: list[str]) -> list[str]:
    """Of the URLs that lie there. Spark spells schemes in its own way, as `s3a` for `s3`."""
    folder = (lake.partition("://")[2] or os.path.realpath(lake)).rstrip("/") + "/"
    paths = (url.partition(":")[2] for url in urls)
    places = (f"{path.lstrip('/') if '://' in lake else os.path.realpath(path)}/" for path in paths)
    return [place.removeprefix(folder) for place in places if place.startswith(folder)]


def inputs_of(df: DataFrame) -> list[str]:
    return _files(df) + _roots(df)


def reads(df: DataFrame, lake: str) -> bool:
    """Whether the rows come from that lake's files."""
    return bool(_paths_in(lake, inputs_of(df)))


def refuse_stale(df: DataFrame, path: str) -> None:
    """Spark lists a lake when it is opened. The rows of a later append would go, and their receipts would stay."""
    if "" not in _paths_in(path, _roots(df)):
        return
    try:
        stored = lake.info(path)
    except Error:
        # Another tool wrote those files.
        return
    listed = _paths_in(path, _files(df))
    changes = [commit for commit in stored["commits"] if commit["files_added"] or commit["files_removed"]]
    lacks_last = any(last["files_added"] and last["id"] not in "".join(listed) for last in changes[-1:])
    if len(listed) < stored["files"] or lacks_last:
        raise Error(
            "the lake has files that these rows may not have been read from, and would lose them: "
            "read it again, and on Spark Connect do not cache it"
        )


def snapshots(df: DataFrame) -> list[int]:
    """Those of the Iceberg tables that the rows come from. Spark lists none of their files."""
    return [int(found) for found in re.findall(r"\bschemaId=\d+, snapshotId=(-?\d+)", _plan(df))]


def refuse_untraced(df: DataFrame, path: Path) -> None:
    """Rows that have the lake's covering may be its own, which a checkpoint has cut off from their source."""
    boxes = {field.name for field in df.schema if field.dataType.simpleString() == _COVERING}
    try:
        covering = lake.info(path)["layout"]["covering"] if boxes else None
    except Error:
        # There is no lake, so it has nothing to lose.
        return
    if covering in boxes:
        raise OptionError(
            f"these rows may be the lake's own, but Spark no longer knows where they were read. "
            f"To keep its layout and sources, use cache() and no checkpoint. To replace those too, drop {covering!r}"
        )


def derived_keys(df: DataFrame, path: Path) -> set[str]:
    """If the rows are read from that lake, its keys that are no columns of it. Spark has typed those of times."""
    if not any(_DERIVED_KEY.search(name) for name in df.columns) or not reads(df, located(path)):
        return set()
    try:
        stored = lake.info(path)
    except Error:
        # Another tool wrote those files, so their keys are data.
        return set()
    keys = stored["layout"]["keys"][: len(stored["layout"]["by_keys"])]
    return set(keys) - {column["name"] for column in stored["schema"]}
