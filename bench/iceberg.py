"""The benchmark's table for Iceberg."""

import sys
import tempfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from lakes import write_each
from timing import GEOSHARD, ROOT, Command, output_of

FILES = 1000


def iceberg(folder: Path) -> Iterator[list[str]]:
    yield ["Format", "CPU s", "Wall s", "Peak MB", "MB on disk", "Files", "Planned by PyIceberg", "By Spark"]
    sys.path.append(str(ROOT / "tests" / "engines"))
    engines = import_module("iceberg_engines")
    hive: Command = [GEOSHARD, "lake", "write", folder / "points.parquet", f"--max-rows={6_000_000 // FILES}"]
    table: Command = [*hive, "--table-format=iceberg"]
    costs = list(write_each({"Hive": [*hive, "--to"], "Iceberg": [*table, "--to"]}, 5))
    lines = (folder / "windows-score.sql").read_text(encoding="utf-8").splitlines()[:40]
    windows = [line.partition(" WHERE ")[2].rstrip(";") for line in lines]
    with tempfile.TemporaryDirectory() as scratch:
        output_of([*table, "--to", path := Path(scratch, "db", "points")])
        spark, stored = engines.Spark(Path(scratch)), engines.in_pyiceberg(path)
        try:
            planned = [
                [len(list(stored.scan(window).plan_files())) for window in windows],
                [spark(f"/* files */ SELECT name FROM disk.db.points WHERE {window}") for window in windows],
            ]
        finally:
            spark.close()
        files = [
            f"{len(list(path.rglob('*.parquet'))):,}",
            *(f"{sum(own) / len(own):.1f}, at most {max(own)}" for own in planned),
        ]
    for (name, cost, size), more in zip(costs, ([""] * 3, files), strict=True):
        yield [name, *cost.cells(), f"{size:.0f}", *more]
