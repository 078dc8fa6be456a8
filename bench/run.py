"""Measures geoshard beside its peers. docs/benchmarks.md has the method and the results."""

import argparse
import json
import tempfile
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import duckdb_extensions
import numpy as np
import shapely
import workloads
from advice import advice, advice_time, one_query
from bindings import python, spark
from distant import distant
from formats import formats
from lakes import PEER, areas, lakes, row_groups
from migration import migration
from numpy.typing import NDArray
from osm import osm
from scipy.spatial import KDTree
from timing import GEOSHARD, MICRO, ROOT, Command, best_of, output_of, print_table
from topics import chunks, topics
from upkeep import appends, compaction

PLANS = [("world", 12, 5.0), ("world", 64, 5.0), ("valley", 12, 0.2), ("quakes", 64, 50.0)]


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


def neighbour_pairs(source: Path, radius_km: float) -> list[tuple[int, int]]:
    """Random records, each with a random other record within the radius."""
    with source.open(encoding="utf-8") as file:
        lon, lat = np.radians([json.loads(line)["geometry"]["coordinates"] for line in file]).T
    tree = KDTree(6371 * np.column_stack([workloads.circle_at(lon) * np.cos(lat)[:, None], np.sin(lat)]))
    rng = np.random.default_rng(0)
    pairs = []
    for probe in rng.integers(len(lon), size=10_000):
        near = tree.query_ball_point(tree.data[probe], radius_km)
        near.remove(probe)
        if near:
            pairs.append((probe, near[rng.integers(len(near))]))
    return pairs


def partitions_of(source: Path, choice: str) -> NDArray[np.int64]:
    return np.array(output_of([GEOSHARD, "key", source, choice, "--format=tsv"]).split()[1::2], dtype=np.int64)


def plans(folder: Path) -> Iterator[list[str]]:
    yield ["Workload", "Partitions", "Radius km", "Plan: imbalance", "Plan: split", "Hash: imbalance", "Hash: split"]
    for name, count, radius_km in PLANS:
        learn, score = (folder / f"{name}-{half}.geojsonl" for half in ("learn", "score"))
        if not learn.exists():
            continue
        first, second = np.array(neighbour_pairs(score, radius_km)).T
        row = [name, str(count), f"{radius_km:g}"]
        with tempfile.NamedTemporaryFile() as plan:
            output_of([GEOSHARD, "plan", learn, f"--partitions={count}", "-o", plan.name])
            for choice in (f"--plan={plan.name}", f"--partitions={count}"):
                placed = partitions_of(score, choice)
                row.append(f"{np.bincount(placed).max() * count / len(placed):.3f}")
                row.append(f"{np.mean(placed[first] != placed[second]):.1%}")
        yield row


def replans(folder: Path) -> Iterator[list[str]]:
    yield ["From 12 partitions to 13", "Moved", "Imbalance", "Split"]
    learn, score = (folder / f"world-{half}.geojsonl" for half in ("learn", "score"))
    first, second = np.array(neighbour_pairs(score, 5.0)).T
    with tempfile.TemporaryDirectory() as plans:
        output_of([GEOSHARD, "plan", learn, "-o", f"{plans}/old"])
        output_of([GEOSHARD, "plan", learn, "--partitions=13", "-o", f"{plans}/afresh"])
        output_of([GEOSHARD, "plan", learn, "--partitions=13", f"--from={plans}/old", "-o", f"{plans}/near"])
        changes = {
            "The hash": ("--partitions=12", "--partitions=13"),
            "A plan learned afresh": (f"--plan={plans}/old", f"--plan={plans}/afresh"),
            "`plan --from`": (f"--plan={plans}/old", f"--plan={plans}/near"),
        }
        for name, choices in changes.items():
            old, new = (partitions_of(score, choice) for choice in choices)
            imbalance = np.bincount(new).max() * 13 / len(new)
            yield [name, f"{np.mean(old != new):.1%}", f"{imbalance:.3f}", f"{np.mean(new[first] != new[second]):.1%}"]


def main() -> None:
    of_lakes = (lakes, areas, row_groups, compaction, appends, advice, one_query, advice_time)
    of_streams = (keys, encoder, validity, plans, replans, compare, topics, migration, distant, chunks)
    tables = {table.__name__: table for table in (formats, *of_streams, *of_lakes, osm, python, spark)}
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
