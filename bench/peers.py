"""What a Python user would run instead of `geoshard key --format tsv`. Usage: peers.py PEER FILE"""

import sys
from hashlib import sha256
from pathlib import Path
from typing import Any

import polars as pl
import polars_h3


def print_routes(places: pl.DataFrame) -> None:
    """Hashes each distinct cell once, which is the fastest way in Python."""
    cells = places.select(cell=polars_h3.latlng_to_cell("lat", "lon", 6))
    routes = cells.unique()
    keys = [format(cell, "x") for cell in routes["cell"]]
    partitions = [int.from_bytes(sha256(key.encode()).digest()[:8], "big") % 12 for key in keys]
    routes = routes.with_columns(key=pl.Series(keys), partition=pl.Series(partitions))
    joined = cells.join(routes, on="cell", maintain_order="left").drop("cell")
    joined.write_csv(sys.stdout.buffer, separator="\t", include_header=False)


def with_polars(path: str) -> None:
    """For points only, with no validation."""
    schema: Any = {"geometry": pl.Struct({"coordinates": pl.List(pl.Float64)})}
    position = pl.col("geometry").struct.field("coordinates").list
    print_routes(pl.read_ndjson(path, schema=schema).select(lon=position.first(), lat=position.last()))


def with_shapely(path: str) -> None:
    import shapely

    shapes = shapely.from_geojson(Path(path).read_bytes().splitlines())
    anchors = shapely.get_coordinates(shapely.point_on_surface(shapes[shapely.is_valid(shapes)]))
    print_routes(pl.DataFrame({"lon": anchors[:, 0], "lat": anchors[:, 1]}))


if __name__ == "__main__":
    {"polars": with_polars, "shapely": with_shapely}[sys.argv[1]](sys.argv[2])
