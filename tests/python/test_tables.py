import duckdb
import geopandas as gpd
import geoshard
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import shapely
from conftest import DATA, TOWNS, pairs, routes_of
from geoshard import Plan


def duck(table):
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    return database.from_arrow(table)


def places(frame):
    return pa.table({"lon": frame.geometry.x, "lat": frame.geometry.y})


FORMS = {
    "geopandas": lambda frame: frame,
    "geoseries": lambda frame: frame.geometry,
    "geometry array": lambda frame: frame.to_crs(3857).geometry.array,
    "geoarrow array": lambda frame: frame.to_crs(3857).geometry.to_arrow(),
    "geoarrow struct": lambda frame: frame.to_crs(3857).geometry.to_arrow("geoarrow", interleaved=False),
    "column": lambda frame: pa.chunked_array([frame.geometry.to_wkb()]),
    "projected": lambda frame: frame.to_crs(3857),
    "second geometry": lambda frame: frame.assign(geometry=shapely.Point(0, 0)).set_geometry(
        frame.geometry.rename("place")
    ),
    "geoarrow": lambda frame: frame.to_arrow(geometry_encoding="geoarrow"),
    "geoarrow apart": lambda frame: frame.to_arrow(geometry_encoding="geoarrow", interleaved=False),
    "pandas": lambda frame: pd.DataFrame(frame.to_wkb()),
    "pyarrow": places,
    "batch": lambda frame: places(frame).to_batches()[0],
    "reader": lambda frame: places(frame).to_reader(777),
    "polars": lambda frame: pl.from_arrow(places(frame)),
    "polars wkb": lambda frame: pl.DataFrame({"geometry": frame.geometry.to_wkb().tolist()}),
    "polars wkt": lambda frame: pl.DataFrame({"WKT": frame.geometry.to_wkt(rounding_precision=-1).tolist()}),
    "postgis": lambda frame: pa.table(
        {"geometry": shapely.to_wkb(shapely.set_srid(frame.to_crs(3857).geometry.array, 3857), include_srid=True)}
    ),
    "duckdb": lambda frame: duck(places(frame)),
    "duckdb geometry": lambda frame: duck(pa.table(frame.to_arrow())),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_table_is_routed_and_written_alike(form, towns, tmp_path):
    expected = routes_of(TOWNS)
    assert pairs(Plan().route_table(FORMS[form](towns))) == expected
    assert geoshard.lake.write(FORMS[form](towns), tmp_path / "lake")["rows"] == len(towns)
    assert sorted(routes_of(tmp_path / "lake")) == sorted(expected)


@pytest.mark.parametrize("anchor", ["surface", "bbox-center"])
def test_the_short_cut_for_wkb_agrees_with_the_gate(anchor, tmp_path):
    rng = np.random.default_rng(2)
    rings = [rng.integers(-3, 4, (rng.integers(3, 7), 2)) * rng.choice([0.1, 1, 70]) for _ in range(3000)]
    kinds = [shapely.Polygon, shapely.LineString, shapely.MultiPoint]
    odd = [None, shapely.Point(), shapely.Point(np.inf, 1), shapely.Point(1, 2, 3), shapely.GeometryCollection()]
    countries = gpd.read_parquet(DATA / "countries.parquet").geometry
    frame = gpd.GeoDataFrame(
        geometry=[*(kinds[i % 3](ring) for i, ring in enumerate(rings)), *odd, *countries], crs=4326
    )
    frame.to_parquet(tmp_path / "shapes.parquet")
    routed = Plan(anchor=anchor).route_table(frame)
    assert pairs(routed) == routes_of(tmp_path / "shapes.parquet", f"--anchor={anchor}", status=3)
    assert routed.num_rows == len(frame)
    assert 500 < routed["error"].null_count < len(frame) - 500
    assert routed["key"].is_null() == routed["partition"].is_null() == routed["error"].is_valid()


def test_columns_and_a_crs_can_be_named():
    table = pl.DataFrame({"a": [530268.5, None], "b": [179640.0, 1.0]})
    routed = Plan().route_table(table, lon_column="a", lat_column="b", crs=27700).to_pylist()
    assert routed[0] == {**Plan().route(shapely.Point(-0.12463, 51.50073))._asdict(), "error": None}
    assert routed[1] == {"key": None, "partition": None, "error": "the geometry is null"}
    with pytest.raises(geoshard.Error, match="geometry_column="):
        Plan().route_table(table)
    with pytest.raises(TypeError, match="not list"):
        Plan().route_table([1])


def test_columns_that_play_no_part_may_be_anything(towns):
    assert pairs(Plan().route_table(towns[:2].assign(mixed=[1, "a"]))) == routes_of(TOWNS)[:2]


@pytest.mark.parametrize("value", ["[union_value(a := 1)]", "INTERVAL 1 DAY"])
def test_a_column_that_cannot_be_saved_is_named(value, tmp_path):
    with pytest.raises(geoshard.Error, match='column "odd"'):
        geoshard.lake.write(duck(pa.table({"lon": [1], "lat": [2]})).select(f"*, {value} AS odd"), tmp_path / "lake")


def test_an_empty_table_has_the_columns(towns):
    assert Plan().route_table(towns[:0]).to_pydict() == {"key": [], "partition": [], "error": []}


def test_a_crs_that_cannot_be_handled_is_refused(towns):
    with pytest.raises(geoshard.Error, match="EPSG:4267"):
        Plan().route_table(towns.set_crs(4267, allow_override=True))
