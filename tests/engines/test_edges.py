"""Edges that are arcs, beside S2 in SedonaDB and the geodesics of PROJ."""

import json

import jsonschema
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sedonadb
import shapely
from conftest import SHARED, geoshard, plain, write
from pyproj import Geod
from shapely.geometry import shape

FIJI = "POLYGON ((179 -17, -179 -17, -179 -16, 179 -16, 179 -17))"
NOT_FIJI = "POLYGON ((179 -17, 179 -16, -179 -16, -179 -17, 179 -17))"
FLIGHT = "LINESTRING (139.8 35.5, -122.4 37.6)"
ZAMBIA = "POINT (28 -16.5)"


def save(path, shapes, **members):
    column = {"encoding": "WKB", "geometry_types": [], **members}
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    names = [f"{path.stem}{n}" for n in range(len(shapes))]
    table = pa.table({"name": names, "geometry": shapely.to_wkb(shapely.from_wkt(shapes))})
    pq.write_table(table.replace_schema_metadata({"geo": json.dumps(geo)}), path)
    return path


def lines(*arguments, status=0):
    return [json.loads(line) for line in geoshard(*arguments, status=status).stdout.splitlines()]


def shapes_of(*arguments):
    return [shape(record["geometry"]) for record in lines(*arguments)]


def column_of(lake):
    (geo,) = {pq.read_metadata(path).metadata[b"geo"] for path in lake.rglob("*.parquet")}
    return json.loads(geo)


@pytest.fixture
def fiji(tmp_path):
    return save(tmp_path / "fiji.parquet", [FIJI], edges="spherical")


@pytest.mark.parametrize(
    "name",
    ["parquet-testing/geography-polygons", "geoarrow-data/natural-earth/natural-earth_countries-geography"],
)
def test_polygons_hold_the_points_that_they_do_in_s2(name):
    path = SHARED / "corpus" / f"{name}.parquet"
    ours, originals = shapes_of("normalize", path), plain(pq.read_table(path))["geometry"]
    assert len(ours) == len(originals) and shapely.is_valid(ours).all()
    # Each polygon gets points from just round its own vertices, where a wrong edge would show.
    chance, owners, points = np.random.default_rng(1), [], []
    for owner, polygon in enumerate(ours):
        near = chance.choice(shapely.get_coordinates(polygon), 20) + chance.normal(0, 0.02, (20, 2))
        near = shapely.points((near[:, 0] + 180) % 360 - 180, near[:, 1].clip(-89.999, 89.999))
        clear = near[shapely.distance(near, polygon.boundary) > 1e-3]
        owners += [owner] * len(clear)
        points += list(clear)
    engine = sedonadb.connect()
    pairs = {"n": range(len(points)), "a": [originals[owner] for owner in owners], "b": shapely.to_wkb(points)}
    engine.create_data_frame(pa.table(pairs)).to_view("pairs")
    query = "SELECT ST_Intersects(ST_GeogFromWKB(a), ST_GeogFromWKB(b)) AS holds FROM pairs ORDER BY n"
    expected = engine.sql(query).to_arrow_table()["holds"].to_numpy()
    assert 0.3 < expected.mean() < 0.7
    assert (shapely.intersects(np.take(ours, owners), points) == expected).all()


@pytest.mark.parametrize(("edges", "earth"), [("spherical", Geod(a=6371008, f=0)), ("karney", Geod(ellps="WGS84"))])
def test_a_line_follows_its_geodesic_and_a_lake_covers_it(edges, earth, tmp_path):
    path = save(tmp_path / "a.parquet", [FLIGHT], edges=edges)
    (line,) = shapes_of("normalize", path)
    on_arc = np.array(earth.npts(139.8, 35.5, -122.4, 37.6, 999))
    nearest = shapely.get_coordinates(shapely.shortest_line(line, shapely.points(on_arc)))[::2]
    assert len(line.geoms) == 2 and earth.inv(*on_arc.T, *nearest.T)[2].max() < 5
    write(path, tmp_path / "lake")
    assert 0 <= pq.read_table(tmp_path / "lake")["bbox"][0]["ymax"].as_py() - on_arc[:, 1].max() < 1e-3


def test_fiji_is_keyed_covered_and_produced_at_the_antimeridian(fiji, tmp_path):
    planar = tmp_path / "planar.geojsonl"
    planar.write_text(geoshard("normalize", fiji).stdout)
    flags = ["--grid=quadkey", "--resolution=5", "--cover=2"]
    (keyed,) = lines("key", fiji, *flags)
    assert keyed["key"] in ("20002", "31113") and sorted(keyed["cover"]) == ["20", "31"]
    assert [keyed] == lines("key", planar, *flags)
    geoshard("produce", fiji, "--to", tmp_path / "topic")
    assert shapes_of("normalize", tmp_path / "topic") == shapes_of("normalize", planar)


def test_fiji_as_an_area_or_a_region_does_not_take_in_zambia(fiji, tmp_path):
    towns = save(tmp_path / "town.parquet", [ZAMBIA, "POINT (-179.5 -16.5)"])
    write(towns, tmp_path / "lake", "--areas", fiji, "--area-field=name")
    read = plain(pq.read_table(tmp_path / "lake"))
    (areas,) = [values for name, values in read.items() if name not in ("name", "geometry", "bbox", "cell")]
    assert {name for name, area in zip(read["name"], areas, strict=True) if area == "fiji0"} == {"town1"}
    write(save(tmp_path / "zambia.parquet", [ZAMBIA]), tmp_path / "zambia")
    assert geoshard("lake", "where", tmp_path / "zambia", "--region", fiji).stdout.strip() == "FALSE"


@pytest.mark.parametrize("version", ["1.1", "2.0"])
def test_a_lake_keeps_the_arcs_and_reads_them_as_planar(version, fiji, tmp_path):
    lake = tmp_path / "lake"
    write(fiji, lake, "--geoparquet", version, "--by-cell", "--grid=quadkey", "--resolution=3")
    stored = plain(pq.read_table(lake))
    assert shapely.from_wkb(stored["geometry"][0]).wkt == FIJI and stored["cell"][0][-3:] in ("200", "311")
    assert column_of(lake)["columns"]["geometry"]["edges"] == "spherical"
    assert shapes_of("lake", "read", lake, "--bbox=-179.6,-16.6,-179.4,-16.4") == shapes_of("normalize", fiji)
    assert shapes_of("lake", "read", lake, "--bbox=27,-17,29,-16") == []
    geoshard("lake", "check", lake)


def test_edges_are_named_as_the_version_allows(tmp_path):
    path = save(tmp_path / "a.parquet", [FLIGHT], edges="vincenty")
    for version, edges in [("1.1", "spherical"), ("2.0", "vincenty")]:
        lake = tmp_path / version
        write(path, lake, "--geoparquet", version)
        assert column_of(lake)["columns"]["geometry"]["edges"] == edges
        assert shapes_of("normalize", lake) == shapes_of("normalize", path)
    schema = json.loads((SHARED / "corpus/geoparquet/v1.1.0/schema.json").read_text())
    jsonschema.validate(column_of(tmp_path / "1.1"), schema)
    unknown = save(tmp_path / "b.parquet", [FLIGHT], edges="rhumb")
    assert '"rhumb"' in geoshard("normalize", unknown, status=1).stderr


def test_mixed_edges_are_joined_only_where_no_shape_changes(fiji, tmp_path):
    def refusal(*arguments):
        return geoshard("lake", "write", *arguments, status=1).stderr

    point, line = save(tmp_path / "p.parquet", [ZAMBIA]), save(tmp_path / "l.parquet", [ZAMBIA, FLIGHT])
    for inputs in ([fiji, point], [point, fiji]):
        assert "fiji.parquet: row 1 would become another shape" in refusal(*inputs, "--to", tmp_path / "new")
    lake = tmp_path / "lake"
    write(fiji, lake)
    write(point, lake, "--append")
    assert "l.parquet: row 2 would become another shape" in refusal(line, "--to", lake, "--append")
    assert len(shapes_of("lake", "read", lake)) == 2


def test_records_each_take_their_own_files_edges(tmp_path):
    save(tmp_path / "a.parquet", [FLIGHT])
    save(tmp_path / "b.parquet", [FLIGHT], edges="spherical")
    assert [one.geom_type for one in shapes_of("normalize", tmp_path)] == ["LineString", "MultiLineString"]


def test_an_orientation_can_make_a_polygon_most_of_the_globe(fiji, tmp_path):
    rest = save(tmp_path / "rest.parquet", [NOT_FIJI], edges="spherical", orientation="counterclockwise")
    assert shapes_of("normalize", rest)[0].contains(shapely.from_wkt(ZAMBIA))
    lake = tmp_path / "lake"
    write(rest, lake)
    assert len(lines("lake", "read", lake, "--bbox=0,50,1,51")) == 1
    assert "orientation" in geoshard("lake", "write", fiji, "--to", lake, "--append", status=1).stderr


def test_bad_shapes_are_rejected_or_repaired_and_a_lake_keeps_them(tmp_path):
    bow = "POLYGON ((179 0, -177 1, -177 0, 179 1, 179 0))"
    path = save(tmp_path / "a.parquet", [bow, "LINESTRING (0 10, 180 -10)"], edges="spherical")
    assert lines("key", path, status=3) == []
    done = geoshard("normalize", path, "--repair", status=3)
    assert "opposite points" in done.stderr
    assert shape(json.loads(done.stdout)["geometry"]).area == pytest.approx(2, rel=0.01)
    assert write(path, tmp_path / "lake")["rows"] == 2
