"""Inputs for judging advice: real OpenStreetMap features, and 60 days of positions. Each has two logs."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely
from timing import GEOSHARD, output_of
from workloads import box, places, query

FEATURES, VEHICLES, TOWNS, DAYS, QUERIES = 1_000_000, 2_000, 10, 60, 100
START = np.datetime64("2026-01-01T00:00:00", "s")

# The condition of a query, from a row of the data.
Condition = Callable[[np.random.Generator, dict[str, Any]], str]


def save(table: pa.Table, path: Path) -> None:
    described = {"geometry": {"encoding": "WKB", "geometry_types": []}}
    geo = json.dumps({"version": "1.1.0", "primary_column": "geometry", "columns": described})
    pq.write_table(table.replace_schema_metadata({"geo": geo}), path, compression="zstd", row_group_size=122_880)


def features_of(extract: Path) -> pa.Table:
    """In the extract's order: nodes, ways and relations."""
    with tempfile.TemporaryDirectory() as scratch:
        output_of([GEOSHARD, "lake", "write", extract, "--to", f"{scratch}/lake"])
        table = pq.read_table(f"{scratch}/lake").rename_columns({"osm_id": "id"})
    table = table.select(["id", "osm_type", "name", "class", "subclass", "tags", "geometry"])
    kinds = [["node", "way", "relation"].index(kind) for kind in table["osm_type"].to_pylist()]
    return table.take(np.lexsort([table["id"].to_numpy(), kinds]))


def copies_of(extracts: list[pa.Table]) -> pa.Table:
    """Copies on a grid, each a country with names of its own."""
    copies: list[pa.Table] = []
    while sum(map(len, copies)) < FEATURES:
        number = len(copies)
        table = extracts[number % len(extracts)]
        shapes = shapely.from_wkb(table["geometry"].to_pylist())
        corners = shapely.get_coordinates(shapes)
        offset = (np.array(divmod(number, 5)) / 2 + [5, 45] - np.median(corners, axis=0)).round(2)
        shapes = shapely.set_coordinates(shapes, (corners + offset).round(7))
        country = "".join(ascii_uppercase[letter] for letter in divmod(number, 26))
        columns = {name: table[name] for name in table.column_names} | {
            "name": [name and f"{name} {country}" for name in table["name"].to_pylist()],
            "geometry": shapely.to_wkb(shapes),
            "country_code": [country] * len(table),
        }
        copies.append(pa.table(columns))
    return pa.concat_tables(copies).slice(0, FEATURES)


def positions() -> pa.Table:
    """Each vehicle roams round one of a few towns, and reports about once an hour. The rows are in time order."""
    rng, hours = np.random.default_rng(0), 24 * DAYS
    homes = np.resize(places(TOWNS, 30)[0], (VEHICLES, 2))
    away = np.zeros((hours, VEHICLES, 2))
    for hour in range(1, hours):
        away[hour] = 0.9 * away[hour - 1] + rng.normal(0, 0.04, (VEHICLES, 2))
    points = np.clip(homes + away, [-180, -90], [180, 90]).round(6).reshape(-1, 2)
    seconds = np.repeat(3600 * np.arange(hours), VEHICLES) + rng.integers(3600, size=len(points))
    order = np.argsort(seconds, kind="stable")
    return pa.table(
        {
            "id": np.arange(len(points)),
            "name": np.array([f"vehicle-{number:04}" for number in range(VEHICLES)])[order % VEHICLES],
            "event_time": (START + seconds[order]).astype("datetime64[us]"),
            "speed": rng.gamma(2, 15, len(points)).round(1),
            "geometry": shapely.to_wkb(shapely.points(points[order])),
        }
    )


def window(row: dict[str, Any], reach: float) -> str:
    lon, lat = shapely.get_coordinates(shapely.from_wkb(row["geometry"]))[0]
    return box(*np.round([lon - reach, lat - reach, lon + reach, lat + reach], 4))


def small_window(rng: np.random.Generator, row: dict[str, Any]) -> str:
    return window(row, rng.choice([0.001, 0.0025, 0.005]))


def time_and_window(rng: np.random.Generator, row: dict[str, Any]) -> str:
    hours = rng.choice([1, 24, 7 * 24])
    start = np.datetime64(row["event_time"], "h") - rng.integers(hours)
    start, end = (str(time.astype("datetime64[s]")).replace("T", " ") for time in (start, start + hours))
    during = f"event_time >= TIMESTAMP '{start}' AND event_time < TIMESTAMP '{end}'"
    return f"{during} AND {window(row, rng.choice([0.01, 0.05, 0.2]))}"


def mixed(table: pa.Table) -> Condition:
    """Two in five are windows. The rest ask for an area, a class, both, or a name."""
    names = [name.replace("'", "''") for name in table["name"].drop_null().to_pylist()]
    classes = sorted(table["class"].unique().to_pylist())

    def condition(rng: np.random.Generator, row: dict[str, Any]) -> str:
        area, kind = f"country_code = '{row['country_code']}'", f"class = '{rng.choice(classes)}'"
        named, near = f"name = '{names[rng.integers(len(names))]}'", window(row, rng.choice([0.0025, 0.01, 0.025]))
        return str(rng.choice([near, area, kind, f"{area} AND {kind}", named], p=[0.4, 0.1, 0.1, 0.2, 0.2]))

    return condition


def write_logs(stem: Path, table: pa.Table, condition: Condition) -> None:
    for seed, half in enumerate(("learn", "score")):
        rng = np.random.default_rng(seed)
        rows = table.take(rng.integers(len(table), size=QUERIES)).to_pylist()
        text = "".join(query(condition(rng, row)) for row in rows)
        stem.with_name(f"{stem.name}-{half}.sql").write_text(text, encoding="utf-8")


def write_all(folder: Path) -> list[str]:
    """Writes what the folder lacks, and gives the names of the extracts."""
    paths = {path.name.removesuffix(".osm.pbf"): path for path in sorted(folder.glob("*.osm.pbf"))}
    if not paths:
        raise SystemExit(f"this table needs OpenStreetMap extracts: put some *.osm.pbf in {folder}")
    if not all((folder / f"{name}.parquet").exists() for name in [*paths, "features"]):
        extracts = {name: features_of(path) for name, path in paths.items()}
        for name, table in extracts.items():
            write_logs(folder / name, table, small_window)
            save(table, folder / f"{name}.parquet")
        table = copies_of(list(extracts.values()))
        write_logs(folder / "features", table, mixed(table))
        save(table, folder / "features.parquet")
    if not (path := folder / "positions.parquet").exists():
        table = positions()
        write_logs(folder / "positions", table, time_and_window)
        save(table, path)
    return list(paths)
