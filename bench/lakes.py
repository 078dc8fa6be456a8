"""The benchmark's tables for lakes."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from timing import GEOSHARD, ROOT, Command, Cost, best_of, output_of

PEER: Command = [sys.executable, ROOT / "bench" / "peers.py"]
BY_COUNTRY = ["--by=country_code", "--max-rows=250000"]


def write_each(commands: dict[str, Command], rounds: int = 3) -> Iterator[tuple[str, Cost, float]]:
    """Each command's cost and megabytes on disk. The lake's path is added as its last argument."""
    with tempfile.TemporaryDirectory() as scratch:
        lakes = [Path(scratch, str(index)) for index in range(len(commands))]
        whole: list[Command] = [[*command, lake] for command, lake in zip(commands.values(), lakes, strict=True)]
        costs = best_of(whole, rounds, before=lambda index: shutil.rmtree(lakes[index], ignore_errors=True))
        for name, cost, lake in zip(commands, costs, lakes, strict=True):
            yield name, cost, sum(file.stat().st_size for file in lake.rglob("*.parquet")) / 1e6


def lakes(folder: Path) -> Iterator[list[str]]:
    yield ["Input", "Program", "CPU s", "Wall s", "Peak MB", "MB on disk"]
    for name in ("points", "buildings"):
        source = folder / f"{name}.parquet"
        ours: Command = [GEOSHARD, "lake", "write", source, *BY_COUNTRY]
        commands: dict[str, Command] = {
            "DuckDB": [*PEER, "duckdb", source],
            "geoshard": [*ours, "--to"],
            "geoshard, `--memory 256MB`": [*ours, "--memory=256MB", "--to"],
        }
        for program, cost, size in write_each(commands):
            # The table of formats has the cost of the points' two plain writes.
            is_stated = name == "points" and "--memory" not in program
            yield [name, program, *([""] * 3 if is_stated else cost.cells()), f"{size:.0f}"]
    tenfold: Command = [GEOSHARD, "lake", "write", *[folder / "points.parquet"] * 10, *BY_COUNTRY]
    for program, cost, size in write_each({"geoshard, `--memory 256MB`": [*tenfold, "--memory=256MB", "--to"]}, 1):
        yield ["points, ten times", program, *cost.cells(), f"{size:.0f}"]


def areas(folder: Path) -> Iterator[list[str]]:
    yield ["Program", "CPU s", "Wall s", "Peak MB"]
    source, countries = folder / "points.parquet", folder / "countries.parquet"
    ours: Command = [GEOSHARD, "lake", "write", source]
    commands: dict[str, Command] = {
        "geoshard, `--areas`": [*ours, "--areas", countries, "--area-field=ADM0_A3", "--max-rows=250000", "--to"],
        "GeoPandas, the join alone": [*PEER, "geopandas", source, countries],
    }
    for program, cost, _ in write_each(commands):
        yield [program, *cost.cells()]


def row_groups(folder: Path) -> Iterator[list[str]]:
    """What a reader fetches for a window: the footer of each file that it meets, and each such row group."""
    sides = (0.01, 0.1, 1.0)
    yield ["Rows a group", "MB on disk", *(f"KB for {side:g}°" for side in sides)]
    for rows in (1024, 2048, 4096, 8192, 16384, 49152):
        with tempfile.TemporaryDirectory() as scratch:
            flags = [*BY_COUNTRY, f"--row-group-rows={rows}", f"--to={scratch}/lake"]
            output_of([GEOSHARD, "lake", "write", folder / "points.parquet", *flags])
            files = sorted(Path(scratch).rglob("*.parquet"))
            boxes = np.array([box for file in files for box in boxes_and_bytes(file)])
            size = sum(file.stat().st_size for file in files)
        places = pq.read_table(folder / "points.parquet", columns=["geometry"])[0].take(np.arange(0, 6_000_000, 6000))
        centres = np.array([np.frombuffer(place.as_py()[5:]) for place in places])[:, None]
        met = [((boxes[:, :2] <= centres + s / 2) & (boxes[:, 2:4] >= centres - s / 2)).all(axis=2) for s in sides]
        yield [str(rows), f"{size / 1e6:.0f}", *(f"{(each @ boxes[:, 4]).mean() / 1000:.0f}" for each in met)]


def boxes_and_bytes(path: Path) -> Iterator[list[float]]:
    """The box and size of each row group, then the file's box with the size of its footer."""
    footer, groups = pq.read_metadata(path), []
    for group in map(footer.row_group, range(footer.num_row_groups)):
        columns = {column.path_in_schema: column for column in map(group.column, range(group.num_columns))}
        low = [columns[f"bbox.{axis}min"].statistics.min for axis in "xy"]
        high = [columns[f"bbox.{axis}max"].statistics.max for axis in "xy"]
        groups.append([*low, *high, sum(column.total_compressed_size for column in columns.values())])
    yield from groups
    yield [*np.min(groups, axis=0)[:2], *np.max(groups, axis=0)[2:4], footer.serialized_size]
