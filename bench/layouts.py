"""The benchmark's table for advised layouts, beside grids of layouts by hand and of DuckDB's `COPY`."""

import json
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import layout_workloads
from advice import mean_really_read
from lakes import PEER
from timing import GEOSHARD, Command, output_of, run_once

# For each workload: the flags to try by hand, and the keys for DuckDB.
GRIDS = {
    "features": (
        ["", "--by=country_code", "--by=class", "--by=country_code --by=class", "--by=country_code --cluster-by=class"],
        ["", "country_code", "class", "country_code,class"],
    ),
    "positions": (
        [
            "",
            "--by=day(event_time)",
            "--by=month(event_time)",
            "--cluster-by=event_time:0.5",
            "--cluster-by=event_time",
        ],
        ["", "day", "month"],
    ),
}
OF_EXTRACT = (["", "--by=class", "--by=osm_type"], ["", "class"])
GROUP_ROWS = [256, 1024, 4096, 16_384]
# DuckDB makes none smaller than 2,048.
PEER_GROUP_ROWS = [2048, 8192, 32_768]


def least_read(writes: dict[str, Command], log: Path) -> tuple[float, str]:
    """The lake's path is added as each command's last argument."""
    results = []
    for label, command in writes.items():
        with tempfile.TemporaryDirectory() as scratch:
            run_once([*command, f"{scratch}/lake"])
            results.append((mean_really_read("duckdb", Path(scratch, "lake"), log), label))
    return min(results)


def advised(source: Path, learn: Path, score: Path) -> tuple[float, list[str]]:
    """What the advised lake really reads, and what else the table says of it."""
    with tempfile.TemporaryDirectory() as scratch:
        layout, lake = Path(scratch, "layout.json"), Path(scratch, "lake")
        command: Command = [GEOSHARD, "lake", "advise", learn, "--data", source, "-o", layout, "--json"]
        cost, best = run_once(command), json.loads(output_of(command))["candidates"][0]
        output_of([GEOSHARD, "lake", "write", source, "--layout", layout, "--to", lake])
        error = best["mean_bytes"] / mean_really_read("duckdb", lake, learn) - 1
        saving = json.loads(output_of([GEOSHARD, "lake", "scan", lake, learn, "--json"]))["fit"]["saving"]
        chosen = json.dumps([best["layout"].get(field) for field in ("by", "cluster_by", "row_group_rows")])
        return mean_really_read("duckdb", lake, score), [chosen, f"{error:+.0%}", f"{saving:.0%}", *cost.cells()]


def layouts(folder: Path) -> Iterator[list[str]]:
    header = "Workload|KB|Layout|Error|Saving by `scan`|CPU s|Wall s|Peak MB|By hand: KB|Its flags|DuckDB: KB|Its keys"
    yield header.split("|")
    for name in [*layout_workloads.write_all(folder), *GRIDS]:
        source, score = folder / f"{name}.parquet", folder / f"{name}-score.sql"
        read, cells = advised(source, folder / f"{name}-learn.sql", score)
        flags, keys = GRIDS.get(name, OF_EXTRACT)
        # Row groups of 256 would be mostly footer in a large lake.
        sizes = [f"--row-group-rows={rows}" for rows in GROUP_ROWS[name in GRIDS :]]
        by_hand: dict[str, Command] = {
            f"{own} {size}": [GEOSHARD, "lake", "write", source, *own.split(), size, "--no-page-indexes", "--to"]
            for own, size in product(flags, sizes)
        }
        copies: dict[str, Command] = {
            f"{own} {rows}": [*PEER, "duckdb_by", source, own, str(rows)]
            for own, rows in product(keys, PEER_GROUP_ROWS)
        }
        for least, label in (least_read(by_hand, score), least_read(copies, score)):
            cells += [f"{least / 1000:,.0f}", label]
        yield [name, f"{read / 1000:,.0f}", *cells]
