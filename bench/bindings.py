"""The benchmark's tables for the Python package, which must be installed, and for Spark."""

import json
import os
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Any

import h3
import numpy as np
import polars as pl
import polars_h3
import pyarrow as pa
import shapely
from shapely.geometry import shape

Work = Callable[[], object]
BY_COUNTRY: dict[str, Any] = {"by": "country_code", "max_rows": 250_000}


def partition_of(key: str) -> int:
    return int.from_bytes(sha256(key.encode()).digest()[:8], "big") % 12


def recipe(geometry: dict[str, Any]) -> tuple[str, int]:
    place = shape(geometry)
    if place.is_empty or not place.is_valid:
        raise ValueError("rejected")
    point = place if place.geom_type == "Point" else place.point_on_surface()
    key = h3.latlng_to_cell(point.y, point.x, 6)
    return key, partition_of(key)


def fastest(works: dict[str, tuple[Work, int]], rounds: int = 5) -> Iterator[list[str]]:
    """Each one's nanoseconds for an item. They take turns, so that a noisy spell hits them all."""
    costs: dict[str, list[tuple[float, float]]] = {name: [] for name in works}
    for _ in range(rounds):
        for name, (work, items) in works.items():
            cpu, wall = time.process_time(), time.perf_counter()
            work()
            costs[name].append(((time.process_time() - cpu) / items, (time.perf_counter() - wall) / items))
    for name, runs in costs.items():
        yield [name, *(f"{seconds * 1e9:,.0f}" for seconds in min(runs))]


def python(folder: Path) -> Iterator[list[str]]:
    import geoshard

    yield ["Call", "CPU ns a point", "Wall ns"]
    with (folder / "events.geojsonl").open("rb") as file:
        lines = list(islice(file, 1_000_000))
    points = shapely.from_geojson(lines)
    lon, lat = np.ascontiguousarray(shapely.get_coordinates(points).T)
    frame, table = pl.DataFrame({"lon": lon, "lat": lat}), pa.table({"geometry": shapely.to_wkb(points)})
    lines, pairs = lines[:100_000], list(zip(lat.tolist(), lon.tolist(), strict=True))[:100_000]
    geometries = [json.loads(line)["geometry"] for line in lines]
    plan = geoshard.Plan()
    assert list(map(plan.route, geometries)) == list(map(recipe, geometries))

    def each(route: Callable[[Any], object], items: list[Any]) -> tuple[Work, int]:
        return lambda: deque(map(route, items), 0), len(items)

    def produce() -> None:
        with geoshard.Producer(Path(scratch, "topic")) as producer:
            deque(map(producer.send, lines), 0)

    def consume() -> None:
        with geoshard.Consumer(Path(scratch, "topic")) as consumer:
            deque(islice(consumer, len(lines)), 0)

    works: dict[str, tuple[Work, int]] = {
        "A loop over h3-py with SHA-256": (
            lambda: [partition_of(h3.latlng_to_cell(y, x, 6)) for y, x in pairs],
            len(pairs),
        ),
        "polars-h3, the cells alone": (lambda: frame.select(polars_h3.latlng_to_cell("lat", "lon", 6)), len(lon)),
        "`partition_points`": (lambda: plan.partition_points(lon=lon, lat=lat), len(lon)),
        "`partition_points`, 1 thread": (lambda: plan.partition_points(lon=lon, lat=lat, threads=1), len(lon)),
        "`route_table`, on WKB": (lambda: plan.route_table(table), len(lon)),
        "The Shapely recipe, on a dict": each(recipe, geometries),
        "`route`, on a dict": each(plan.route, geometries),
        "The Shapely recipe, on a Feature's text": each(lambda line: recipe(json.loads(line)["geometry"]), lines),
        "`route`, on a Feature's text": each(plan.route, lines),
        "`Producer.send`, to a directory": (produce, len(lines)),
        "`Consumer`, from a directory": (consume, len(lines)),
    }
    with tempfile.TemporaryDirectory() as scratch:
        yield from fastest(works)


def busy_seconds() -> float:
    """Of the whole machine, since Spark's processes are not ours to wait for."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


def spark(folder: Path) -> Iterator[list[str]]:
    import geoshard
    from geoshard.spark import route, write_lake
    from pyspark.sql import SparkSession

    yield ["Job", "CPU s", "Wall s", "MB on disk", "KB a query"]
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    builder = SparkSession.builder.master("local-cluster[2,1,2048]").config("spark.executor.memory", "2g")
    builder = builder.config("spark.ui.enabled", "false").config("spark.ui.showConsoleProgress", "false")
    source = folder / "points.parquet"
    with builder.getOrCreate() as session, tempfile.TemporaryDirectory() as scratch:
        frame, lake = session.read.parquet(str(source)), Path(scratch, "lake")
        shuffled = frame.repartition("country_code").write.partitionBy("country_code").mode("overwrite")
        routed = frame.select(route(geoshard.Plan())).write.format("noop").mode("overwrite")
        jobs: dict[str, Work] = {
            "`lake.write`, with no Spark": lambda: geoshard.lake.write(source, lake, overwrite=True, **BY_COUNTRY),
            "`write_lake`": lambda: write_lake(frame, lake, overwrite=True, **BY_COUNTRY),
            "Spark's own shuffle and write, unclustered": lambda: shuffled.parquet(f"{scratch}/plain"),
            "The `route` column": routed.save,
        }
        for number, (name, job) in enumerate(jobs.items()):
            runs = []
            for _ in range(3):
                cpu, wall = busy_seconds(), time.perf_counter()
                job()
                runs.append((busy_seconds() - cpu, time.perf_counter() - wall))
            row = [name, *(f"{seconds:.1f}" for seconds in min(runs)), "", ""]
            if number == 0:
                # The table of formats has the cost of this write.
                row[1:3] = ["", ""]
            if number < 2:
                scan = geoshard.lake.scan(lake, folder / "countries-score.sql", no_fit=True)
                row[3:] = [f"{scan['lake_bytes'] / 1e6:.0f}", f"{scan['mean_bytes'] / 1e3:.0f}"]
            yield row
