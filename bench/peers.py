"""What a Python user would run instead of geoshard. Usage: peers.py PEER ARGUMENT..."""

import json
import sys
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any

# Each peer imports its own libraries, so that none is charged for another's.


def print_routes(places: Any) -> None:
    """Hashes each distinct cell once, which is the fastest way in Python."""
    import polars as pl
    import polars_h3

    cells = places.select(cell=polars_h3.latlng_to_cell("lat", "lon", 6))
    routes = cells.unique()
    keys = [format(cell, "x") for cell in routes["cell"]]
    partitions = [int.from_bytes(sha256(key.encode()).digest()[:8], "big") % 12 for key in keys]
    routes = routes.with_columns(key=pl.Series(keys), partition=pl.Series(partitions))
    joined = cells.join(routes, on="cell", maintain_order="left").drop("cell")
    joined.write_csv(sys.stdout.buffer, separator="\t", include_header=False)


def with_polars(path: str) -> None:
    """For points only, with no validation."""
    import polars as pl

    if path.endswith(".csv"):
        places = pl.scan_csv(path).select("lon", "lat").collect()
    elif path.endswith(".jsonl"):
        places = pl.read_ndjson(path, schema={"lon": pl.Float64, "lat": pl.Float64})
    elif path.endswith(".parquet"):
        # Little-endian WKB points are five bytes of header and two doubles, so Shapely is not needed.
        geometry = pl.read_parquet(path, columns=["geometry"])["geometry"]
        wkb = geometry.ext.storage() if isinstance(geometry.dtype, pl.BaseExtension) else geometry
        lon, lat = (wkb.bin.slice(start, 8).bin.reinterpret(dtype=pl.Float64) for start in (5, 13))
        places = pl.DataFrame({"lon": lon, "lat": lat})
    else:
        schema: Any = {"geometry": pl.Struct({"coordinates": pl.List(pl.Float64)})}
        position = pl.col("geometry").struct.field("coordinates").list
        places = pl.read_ndjson(path, schema=schema).select(lon=position.first(), lat=position.last())
    print_routes(places)


def with_shapely(path: str) -> None:
    import polars as pl
    import shapely

    shapes = shapely.from_geojson(Path(path).read_bytes().splitlines())
    anchors = shapely.get_coordinates(shapely.point_on_surface(shapes[shapely.is_valid(shapes)]))
    print_routes(pl.DataFrame({"lon": anchors[:, 0], "lat": anchors[:, 1]}))


def routed(path: str) -> Iterator[tuple[str, int, bytes]]:
    """The usual recipe, one event at a time: each valid line with its key and partition."""
    import h3
    from shapely.geometry import shape

    with open(path, "rb") as file:
        for line in file:
            geometry = shape(json.loads(line)["geometry"])
            if geometry.is_valid and not geometry.is_empty:
                point = geometry if geometry.geom_type == "Point" else geometry.point_on_surface()
                key = h3.latlng_to_cell(point.y, point.x, 6)
                yield key, int.from_bytes(sha256(key.encode()).digest()[:8], "big") % 12, line.rstrip()


def with_kafka(path: str, servers: str) -> None:
    from confluent_kafka import Producer

    producer = Producer({"bootstrap.servers": servers, "enable.idempotence": True})
    for count, (key, partition, line) in enumerate(routed(path)):
        producer.produce("events", line, key, partition)
        if count % 1000 == 0:
            producer.poll(0)
    producer.flush()


def with_redis(path: str, server: str) -> None:
    import redis

    pipeline = redis.Redis.from_url(f"redis://{server}").pipeline(transaction=False)
    for count, (key, partition, line) in enumerate(routed(path)):
        pipeline.xadd(f"events:{partition}", {"key": key, "value": line})
        if count % 1000 == 0:
            pipeline.execute()
    pipeline.execute()


SIDES = ["xmin", "ymin", "xmax", "ymax"]
COVERING = f"struct_pack({', '.join(f'{side} := ST_{side}(geometry)' for side in SIDES)}) AS bbox"
DESCRIBED = {"encoding": "WKB", "geometry_types": [], "covering": {"bbox": {side: ["bbox", side] for side in SIDES}}}
GEO = json.dumps({"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": DESCRIBED}})
GEOPARQUET = f"FORMAT parquet, COMPRESSION zstd, GEOPARQUET_VERSION 'NONE', KV_METADATA {{geo: '{GEO}'}}"


def spatial_duckdb() -> Any:
    import duckdb

    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.load_extension("spatial")
    return database


def with_duckdb(source: str, lake: str) -> None:
    """Countries, the large ones cut into tiles, in Hilbert order, as GeoParquet 1.1 with a covering."""
    database = spatial_duckdb()
    # The query reads its source twice, so text is parsed once, into a table.
    if source.endswith(".parquet"):
        database.read_parquet(source).create_view("source")
    elif source.endswith(".geojsonl"):
        point = "ST_Point(feature.geometry.coordinates[1], feature.geometry.coordinates[2])"
        features = f"SELECT properties.*, {point} AS geometry FROM read_json($path) feature"
        database.execute(f"CREATE TABLE source AS {features}", {"path": source})
    else:
        reader = "read_csv" if source.endswith(".csv") else "read_json"
        rows = f"SELECT *, ST_Point(lon, lat) AS geometry FROM {reader}($path)"
        database.execute(f"CREATE TABLE source AS {rows}", {"path": source})
    database.sql("CREATE TABLE heavy AS SELECT country_code FROM source GROUP BY ALL HAVING count() > 250000")
    tile = "ST_QuadKey(ST_XMin(geometry), ST_YMin(geometry), 5)"
    query = f"""
        COPY (
            SELECT * REPLACE (ST_AsWKB(geometry)::BLOB AS geometry),
                {COVERING},
                if(country_code IN (FROM heavy), 't' || {tile}, 'all') AS cell
            FROM source
            ORDER BY country_code, cell, ST_Hilbert(source.geometry, ST_Extent(ST_MakeEnvelope(-180, -90, 180, 90)))
        ) TO $lake ({GEOPARQUET}, PARTITION_BY (country_code, cell), ROW_GROUP_SIZE 49152)"""
    database.execute(query, {"lake": lake})


def with_duckdb_by(source: str, keys: str, group_rows: str, lake: str) -> None:
    """By any keys or none, in Hilbert order over the data's extent. `day` and `month` are those of `event_time`."""
    database = spatial_duckdb()
    # With several threads, a partition's rows do not stay in order.
    database.execute("SET threads = 1")
    database.read_parquet(source).create_view("source")
    period = f", date_trunc('{keys}', event_time)::DATE AS {keys}" if keys in ("day", "month") else ""
    query = f"""
        COPY (
            SELECT * REPLACE (ST_AsWKB(geometry)::BLOB AS geometry), {COVERING} {period} FROM source
            ORDER BY {keys and keys + ","}
                ST_Hilbert(source.geometry, (SELECT ST_Extent(ST_Extent_Agg(geometry)) FROM source))
        ) TO $lake ({GEOPARQUET}, ROW_GROUP_SIZE {int(group_rows)} {keys and f", PARTITION_BY ({keys})"})"""
    Path(lake).mkdir()
    database.execute(query, {"lake": lake if keys else f"{lake}/all.parquet"})


def with_geopandas(source: str, areas: str, *_: str) -> None:
    import geopandas

    places = geopandas.read_parquet(source, columns=["geometry"])
    places.sindex.query(geopandas.read_parquet(areas).explode().geometry, predicate="intersects")


def with_quackosm(extract: str, scratch: str) -> None:
    import quackosm

    # The spatial extension comes from its wheel, and none is downloaded.
    offline = {"provisioning_queries": [f"SET custom_extension_repository = '{scratch}'"]}
    quackosm.convert_pbf_to_parquet(
        extract, working_directory=scratch, verbosity_mode="silent", ignore_cache=True, duckdb_conn_kwargs=offline
    )


if __name__ == "__main__":
    globals()[f"with_{sys.argv[1]}"](*sys.argv[2:])
