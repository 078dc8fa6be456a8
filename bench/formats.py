"""The benchmark's table of keying and writing the same points from each format."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq
from lakes import BY_COUNTRY, PEER, write_each
from timing import GEOSHARD, Cost, best_of

ROUNDS = 3
SOURCES = ["events.jsonl", "events.csv", "events.geojsonl", "points.parquet"]


def cells(ours: Cost, peer: Cost, rows: int) -> list[str]:
    return [*ours.cells(), f"{ours.cpu * 1e9 / rows:.0f}", *peer.cells(), f"{peer.cpu / ours.cpu:.1f}"]


def rows_in(source: Path) -> int:
    if source.suffix == ".parquet":
        return int(pq.read_metadata(source).num_rows)
    with source.open("rb") as lines:
        return sum(1 for _ in lines) - (source.suffix == ".csv")


def formats(folder: Path) -> Iterator[list[str]]:
    costs = ["CPU s", "Wall s", "Peak MB"]
    yield ["Command", "Input", *costs, "CPU ns a row", *(f"Peer: {name}" for name in costs), "Times faster"]
    sources = {folder / name: rows_in(folder / name) for name in SOURCES}
    for source, rows in sources.items():
        ours, peer = best_of([[GEOSHARD, "key", source, "--format=tsv"], [*PEER, "polars", source]], ROUNDS)
        if ours.answer != peer.answer:
            raise SystemExit(f"geoshard and Polars give different keys for {source}")
        yield ["`key`", f"`{source.name}`", *cells(ours, peer, rows)]
    for source, rows in sources.items():
        (_, ours, _), (_, peer, _) = write_each(
            {"ours": [GEOSHARD, "lake", "write", source, *BY_COUNTRY, "--to"], "peer": [*PEER, "duckdb", source]},
            ROUNDS,
        )
        yield ["`lake write`", f"`{source.name}`", *cells(ours, peer, rows)]
