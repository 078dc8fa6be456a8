"""Measures geoshard beside its peers. docs/benchmarks.md has the method and the results."""

import argparse
import tempfile
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import duckdb_extensions
import shapely
import workloads
from advice import advice, advice_time, one_query
from bindings import python, spark
from distant import distant
from formats import formats
from iceberg import iceberg
from lakes import PEER, areas, lakes, row_groups
from layouts import layouts
from migration import migration
from osm import osm
from plans import plan_costs, plans, replans
from services import relay, sink
from sink_commits import commits
from timing import GEOSHARD, MICRO, ROOT, Command, best_of, output_of, print_table
from topics import chunks, topics
from upkeep import appends, compaction


def keys(folder: Path) -> Iterator[list[str]]:
    yield ["Program", "CPU s", "Wall s", "Peak MB", "Peer's CPU over this", "Answer"]
    source = folder / "buildings.geojsonl"
    commands: dict[str, Command] = {
        "Shapely": [*PEER, "shapely", source],
        "geoshard, 1 thread": [GEOSHARD, "key", source, "--format", "tsv", "--threads", "1"],
        "geoshard, 2 threads": [GEOSHARD, "key", source, "--format", "tsv", "--threads", "2"],
    }
    costs = best_of(list(commands.values()))
    for program, cost in zip(commands, costs, strict=True):
        yield [program, *cost.cells(), f"{costs[0].cpu / cost.cpu:.1f}", cost.answer]


def compare(folder: Path) -> Iterator[list[str]]:
    yield ["Input", "compare: CPU s", "Peak MB", "key: CPU s"]
    for name in ("events", "buildings", "world-learn"):
        source = folder / f"{name}.geojsonl"
        ours, keyed = best_of([[GEOSHARD, "compare", source], [GEOSHARD, "key", source]])
        yield [name, ours.cells()[0], ours.cells()[2], keyed.cells()[0]]


def encoder(_: Path) -> Iterator[list[str]]:
    yield ["Resolution", "geoshard ns", "h3o ns", "Ratio"]
    for resolution, ours, theirs in map(str.split, output_of(MICRO).splitlines()):
        yield [resolution, ours, theirs, f"{float(theirs) / float(ours):.1f}"]


def validity(_: Path) -> Iterator[list[str]]:
    yield ["Shape", "geoshard ms", "GEOS ms", "Ours over GEOS"]
    for name, shape in [*workloads.hard_polygons(1), *workloads.hard_polygons(10)]:
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(shapely.to_wkt(shape, rounding_precision=-1))
            file.flush()
            ours = float(output_of([*MICRO, file.name]))
        theirs = min(timeit.repeat(partial(shapely.is_valid, shape), number=1, repeat=7))
        yield [name, f"{ours * 1000:.1f}", f"{theirs * 1000:.1f}", f"{ours / theirs:.2f}"]


def main() -> None:
    of_lakes = (lakes, iceberg, areas, row_groups, compaction, appends, advice, layouts, one_query, advice_time)
    of_streams = (keys, encoder, validity, plans, plan_costs, replans, compare, topics, migration, distant, chunks)
    of_services = (relay, sink, commits)
    tables = {table.__name__: table for table in (formats, *of_streams, *of_services, *of_lakes, osm, python, spark)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(tables), action="append", help="print just this table")
    parser.add_argument(
        "--workloads", type=Path, default=ROOT / "target" / "workloads", help="missing inputs are written here"
    )
    arguments = parser.parse_args()
    output_of(["cargo", "build", "--release", "--quiet"])
    duckdb_extensions.import_extension("spatial")
    workloads.write_all(arguments.workloads)
    for name in arguments.only or tables:
        rows = tables[name](arguments.workloads.resolve())
        print_table(next(rows), rows)


if __name__ == "__main__":
    main()
