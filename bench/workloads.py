"""Benchmark inputs: synthetic rows with real skew, scattered round the example's towns."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import polars as pl
import shapely
from numpy.typing import NDArray

Floats = NDArray[np.float64]
TOWNS = Path(__file__).resolve().parent.parent / "examples" / "towns.geojsonl"


def places(count: int, seed: int) -> tuple[Floats, list[dict[str, Any]]]:
    """Points, and the properties of the town that each lies near. Larger towns get more."""
    rng = np.random.default_rng(seed)
    towns = [json.loads(line) for line in TOWNS.read_text(encoding="utf-8").splitlines()]
    people = np.array([town["properties"]["population"] for town in towns], dtype=float)
    centres = np.array([town["geometry"]["coordinates"] for town in towns])
    picks = rng.choice(len(towns), size=count, p=people / people.sum())
    offsets = rng.standard_normal((count, 2)) * (people[picks, None] ** 0.5 / 30_000)
    points = np.clip(centres[picks] + offsets, [-179.9, -89], [179.9, 89]).round(7)
    return points, [towns[pick]["properties"] for pick in picks]


def footprints(points: Floats, seed: int) -> Any:
    """A polygon of 4 to 14 corners, about 20 m across, at each point."""
    rng = np.random.default_rng(seed)
    corners = rng.integers(4, 15, size=len(points))
    owner = np.repeat(np.arange(len(points)), corners)
    step = np.arange(len(owner)) - np.repeat(np.cumsum(corners) - corners, corners)
    ring = circle_at(2 * np.pi * step / corners[owner]) * rng.uniform(5e-5, 1e-4, (len(owner), 1))
    return shapely.polygons(shapely.linearrings((points[owner] + ring).round(7), indices=owner))


def circle_at(angles: Any) -> Floats:
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def write_features(path: Path, shapes: Any, properties: list[dict[str, Any]]) -> None:
    with path.open("w", encoding="utf-8") as file:
        for number, (shape, own) in enumerate(zip(shapely.to_geojson(shapes), properties, strict=True)):
            text = json.dumps({"id": number, **own}, separators=(",", ":"))
            file.write(f'{{"type":"Feature","properties":{text},"geometry":{shape}}}\n')


def write_plain_events(folder: Path) -> None:
    """The rows of `events.geojsonl` as plain JSON and as CSV, with `lon` and `lat` in place of a geometry."""
    as_json, as_csv = folder / "events.jsonl", folder / "events.csv"
    if as_json.exists() and as_csv.exists():
        return
    features = pl.read_ndjson(folder / "events.geojsonl")
    position = pl.col("geometry").struct.field("coordinates").list
    rows = features.select(pl.col("properties").struct.unnest(), lon=position.first(), lat=position.last())
    rows.write_ndjson(as_json)
    rows.write_csv(as_csv)


def write_days(path: Path, seed: int) -> None:
    """Two days of events in time order. Each place is busy in its own morning and evening."""
    points, _ = places(480_000, seed)
    rng = np.random.default_rng([seed, 1])
    local = rng.normal(rng.choice([9, 17], len(points)), 3)
    hours = (local - points[:, 0] / 15) % 24 + 24 * rng.integers(2, size=len(points))
    order = np.argsort(hours)
    write_features(path, shapely.points(points[order]), [{"second": int(hour * 3600)} for hour in hours[order]])


def write_all(folder: Path) -> None:
    """Writes the inputs that the folder lacks."""
    folder.mkdir(parents=True, exist_ok=True)
    sizes = {"events": 2_000_000, "buildings": 300_000, "world-learn": 250_000, "world-score": 250_000}
    for seed, (name, count) in enumerate(sizes.items()):
        if not (path := folder / f"{name}.geojsonl").exists():
            points, properties = places(count, seed)
            shapes = footprints(points, seed) if name == "buildings" else shapely.points(points)
            write_features(path, shapes, properties)
    for seed, half in enumerate(("learn", "score"), start=len(sizes)):
        if not (path := folder / f"sun-{half}.geojsonl").exists():
            write_days(path, seed)
    write_plain_events(folder)
    for seed, (name, count) in enumerate({"points": 6_000_000, "buildings": 2_000_000}.items()):
        if not (path := folder / f"{name}.parquet").exists():
            points, properties = places(count, seed)
            shapes = footprints(points, seed) if name == "buildings" else shapely.points(points)
            table = gpd.GeoDataFrame(properties, geometry=shapes, crs="OGC:CRS84")
            table["class"] = np.random.default_rng(seed).choice(["building", "road", "shop"], count, p=[0.7, 0.2, 0.1])
            table.reset_index(names="id").to_parquet(path, compression="zstd", row_group_size=122_880)
    if not (path := folder / "countries.parquet").exists():
        countries().to_parquet(path)
    if not (path := folder / "countries.geojsonl").exists():
        write_features(path, archipelagos(), [{}] * 4)
    write_logs(folder)


def query(condition: str) -> str:
    return f"SELECT max(name), count(geometry), max(id) FROM features WHERE {condition};\n"


def box(west: float, south: float, east: float, north: float) -> str:
    return f"bbox.xmax >= {west} AND bbox.ymax >= {south} AND bbox.xmin <= {east} AND bbox.ymin <= {north}"


def write_logs(folder: Path) -> None:
    """Windows of 2 to 40 km round places like the points', in three spellings."""
    spellings: dict[str, Callable[[Any, str], str]] = {
        "windows": lambda sides, _: box(*sides),
        "countries": lambda sides, country: f"country_code = '{country}' AND {box(*sides)}",
        "intersects": lambda sides, _: f"ST_Intersects(geometry, ST_MakeEnvelope({', '.join(map(str, sides))}, 4326))",
    }
    logs = [(f"{name}-{half}", spell, 40) for name, spell in spellings.items() for half in ("learn", "score")]
    for seed, (name, spell, count) in enumerate([*logs, ("many", spellings["countries"], 100_000)], start=10):
        if not (path := folder / f"{name}.sql").exists():
            centres, towns = places(count, seed)
            reach = np.random.default_rng(seed).choice([0.01, 0.05, 0.2], (count, 1))
            windows = np.hstack([centres - reach, centres + reach]).round(4)
            conditions = (spell(sides, town["country_code"]) for sides, town in zip(windows, towns, strict=True))
            path.write_text("".join(map(query, conditions)), encoding="utf-8")


def archipelagos() -> Any:
    """Stand-ins for coastlines: 300 ragged islands each."""
    rng = np.random.default_rng(0)
    turn = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    boundaries = circle_at(turn) * rng.uniform(0.3, 0.31, (4, 300, 200, 1))
    centres = np.stack(np.divmod(np.arange(300), 20), axis=1)[:, None]
    return shapely.multipolygons(shapely.polygons(boundaries + centres))


def countries() -> Any:
    """Stand-ins with long borders: each country is the land nearest to its towns."""
    towns = gpd.read_file(TOWNS).drop_duplicates("geometry")
    cells = shapely.voronoi_polygons(shapely.multipoints(towns.geometry.to_numpy()), ordered=True)
    towns["geometry"] = shapely.clip_by_rect(shapely.get_parts(cells), -180, -90, 180, 90)
    areas = towns[["country_code", "geometry"]].dissolve("country_code").reset_index(names="ADM0_A3")
    return areas.set_geometry(areas.segmentize(0.05))


def hard_polygons(scale: int) -> Iterator[tuple[str, Any]]:
    """Valid shapes that make a simple validity check quadratic."""
    rng = np.random.default_rng(0)
    vertices, parts = 100_000 * scale, 5_000 * scale
    turn = np.linspace(0, 2 * np.pi, vertices, endpoint=False)
    yield f"circle, {vertices:,} vertices", shapely.Polygon(circle_at(turn) * 10)
    waves = 10 + np.sin(300 * turn) / 5
    yield f"waves, {vertices:,} vertices", shapely.Polygon(circle_at(turn) * waves[:, None])
    ragged = 10 + np.sin(40 * turn) + rng.uniform(0, 400 / vertices, vertices)
    yield f"coast, {vertices:,} vertices", shapely.Polygon(circle_at(turn) * ragged[:, None])

    side = int(np.ceil(parts**0.5))
    x, y = np.divmod(np.arange(parts), side)
    squares = shapely.box(x / side, y / side, (x + 0.5) / side, (y + 0.5) / side)
    yield f"{parts:,} parts", shapely.MultiPolygon(list(squares))
    holes = [square.exterior for square in squares]
    yield f"{parts:,} holes", shapely.Polygon(shapely.box(-1, -1, 2, 2).exterior, holes)

    north = np.linspace(0, 10, vertices)
    for name, east in [("straight", np.ones(vertices)), ("jagged", 1 + rng.uniform(0, 1e-4, vertices))]:
        outline = np.vstack([np.stack([east, north], axis=1), [[0, 10], [0, 0]]])
        yield f"{name} north-south edge, {vertices:,} vertices", shapely.Polygon(outline)
