"""Files as GDAL and pyarrow write them, whole and damaged, and each CRS beside PROJ."""

import gzip
import json
import random
import resource
import subprocess
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from conftest import BINARY, SHARED, geoshard, read_with_geopandas, write
from pyproj import CRS, Geod, Transformer
from shapely.geometry import shape

SYSTEMS = Path(__file__).parents[2] / "crates/geoshard-io/src/crs/systems.tsv"
NATIONAL = [3857, 3395, 27700, 29902, 2157, 2154, 27572, 25832, 31467, 28992, 31370, 2056, 21781, 31287, 5514, 2180]
NATIONAL += [3003, 23030, 3763, 3006, 3067, 3035, 2100, 23700, 3844, 2039, 2263, 2229, 26910, 5070, 3310, 3347, 31983]
NATIONAL += [28355, 7855, 2193, 6677, 5186, 3414, 2326, 3826, 3375, 2048, 32633, 32756, 3413, 3031, 4258, 4277]


def normalize(path, *flags, status=0):
    return [json.loads(line) for line in geoshard("normalize", path, *flags, status=status).stdout.splitlines()]


def metres_from_proj(crs, path, places=7):
    """For points all over the system's area. A point that is refused has NaN."""
    west, south, east, north = CRS(crs).area_of_use.bounds
    steps = np.linspace(0.05, 0.95, places)
    lon, lat = np.meshgrid(
        (west + ((east - west) % 360 or 360) * steps + 180) % 360 - 180, south + (north - south) * steps
    )
    x, y = Transformer.from_crs(4326, crs, always_xy=True).transform(lon.ravel(), lat.ravel())
    lon, lat = Transformer.from_crs(crs, 4326, always_xy=True).transform(x, y)
    pd.DataFrame({"n": range(len(x)), "x": x, "y": y}).to_csv(path, index=False)
    done = subprocess.run([BINARY, "normalize", path, f"--crs={crs}"], capture_output=True, text=True)
    assert done.returncode in (0, 2, 3), done.stderr
    ours = np.full((2, len(x)), np.nan)
    for record in map(json.loads, done.stdout.splitlines()):
        ours[:, record["properties"]["n"]] = record["geometry"]["coordinates"]
    return Geod(ellps="WGS84").inv(*ours, lon, lat)[2]


@pytest.mark.parametrize("code", NATIONAL)
def test_a_national_grid_is_within_five_metres_of_proj(code, tmp_path):
    metres = metres_from_proj(f"EPSG:{code}", tmp_path / "points.csv")
    assert np.isfinite(metres).mean() > 0.7 and np.nanmax(metres) < 5


def test_any_system_is_within_five_metres_or_is_refused(tmp_path, request):
    """One of each projection, and a seeded sample. `--every-crs` takes all of them, in some minutes."""
    rows = [line.split("\t") for line in SYSTEMS.read_text().splitlines()[1:]]
    kinds = {tuple(word.split("=")[0] for word in row[4].split()[1:]) + (row[4].split()[0],): row for row in rows}
    chosen = rows if request.config.getoption("--every-crs") else [*kinds.values(), *random.Random(1).sample(rows, 60)]
    codes = [row[0] if ":" in row[0] else f"EPSG:{row[0]}" for row in chosen]
    worst = {code: np.nan_to_num(metres_from_proj(code, tmp_path / "points.csv", 4)).max() for code in codes}
    assert {code: round(metres) for code, metres in worst.items() if metres >= 5} == {}


def frame(kind):
    holed = shapely.box(-1, 51, 0, 52).difference(shapely.box(-0.8, 51.2, -0.2, 51.8))
    shapes = {
        "points": [shapely.Point(-1, 51, 12.5), shapely.Point(0.5, 52, 7)],
        "groups": [shapely.MultiPoint([(-1, 51), (0, 52)]), shapely.MultiPoint([(1, 52)])],
        "lines": [
            shapely.MultiLineString([[(-1, 51), (0, 52)], [(0, 51), (1, 51)]]),
            shapely.LineString([(0, 53), (1, 52)]),
        ],
        "areas": [holed.union(shapely.box(-0.6, 51.4, -0.4, 51.6)), holed],
    }
    columns = {"name": ["Bâle", None], "zip": ["0123", "9"], "count": [3, -(2**40)], "share": [0.25, None]}
    return gpd.GeoDataFrame({**columns, "open": [True, False]}, geometry=shapes[kind], crs=4326)


def save(table, path, **options):
    if path.suffix == ".parquet":
        table.to_parquet(path, **options)
    else:
        table.to_file(path, **options, **({"SPATIAL_INDEX": "NO"} if path.suffix == ".fgb" else {}))
    return path


@pytest.mark.parametrize("kind", ["points", "groups", "lines", "areas"])
@pytest.mark.parametrize("ending", ["shp", "fgb", "parquet", "geojson"])
def test_a_file_keeps_its_values_and_is_reprojected(ending, kind, tmp_path):
    table = frame(kind)
    path = save(table.to_crs(27700), tmp_path / f"a.{ending}")
    records = normalize(path)
    assert [one["properties"] for one in records] == json.loads(
        table.drop(columns="geometry").to_json(orient="records")
    )
    write(path, tmp_path / "lake", "--by=zip")
    assert gpd.read_parquet(tmp_path / "lake").crs.equals("OGC:CRS84")
    in_lake = shapely.from_wkb(read_with_geopandas(tmp_path / "lake")["geometry"])
    for record, stored, expected in zip(records, in_lake, table.geometry, strict=True):
        assert shape(record["geometry"]) == stored and stored.hausdorff_distance(expected) < 1e-6
        assert stored.area == pytest.approx(expected.area, rel=1e-5) and stored.has_z == expected.has_z


@pytest.mark.parametrize("code", [4326, 4258, 3857, 2263, 2154, 2056, 28992, 31467, 25832, 32633, 2193, 5514, 3035])
def test_a_prj_file_is_known_by_its_numbers(code, tmp_path):
    west, south, east, north = CRS(code).area_of_use.bounds
    table = gpd.GeoDataFrame(geometry=[shapely.Point((west + east) / 2, (south + north) / 2)], crs=4326).to_crs(code)
    path, prj = save(table, tmp_path / "a.shp"), tmp_path / "a.prj"
    assert shape(normalize(path)[0]["geometry"]).distance(table.to_crs(4326).geometry[0]) < 2e-5
    if 'False_Easting",' in prj.read_text():
        prj.write_text(prj.read_text().replace('False_Easting",', 'False_Easting",17'))
        assert "give its code with --crs" in geoshard("normalize", path, status=1).stderr
        assert normalize(path, f"--crs={code}")


def test_a_shapefile_says_its_encoding_or_is_told_it(tmp_path):
    path = save(frame("points"), tmp_path / "a.shp", encoding="cp1252")
    assert normalize(path)[0]["properties"]["name"] == "Bâle"
    (tmp_path / "a.cpg").unlink()
    assert "give --encoding" in geoshard("normalize", path, status=3).stderr
    assert normalize(path, "--encoding=latin1")[0]["properties"]["name"] == "Bâle"


@pytest.mark.parametrize("ending", ["shp", "fgb"])
def test_areas_come_in_any_format(ending, tmp_path):
    countries = gpd.read_parquet(SHARED / "data" / "countries.parquet")[["ISO_A2_EH", "geometry"]]
    countries.to_file(tmp_path / f"countries.{ending}")
    quakes = SHARED / "data" / "earthquakes.csv"
    files = (tmp_path / f"countries.{ending}", SHARED / "data" / "countries.parquet")
    keys = [geoshard("key", quakes, "--areas", file, "--area-field=ISO_A2_EH", "--format=tsv").stdout for file in files]
    # FlatGeobuf's index reorders the countries, which decides where two overlap.
    assert sum(a != b for a, b in zip(*map(str.splitlines, keys), strict=True)) <= (ending == "fgb") * 5
    assert keys[0].count("\n") == 23_412


def test_plain_parquet_is_placed_by_its_columns(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(
        pa.table({"id": ["01", "02"], "LAT": pa.array([47.1, None], pa.float32()), "Lng": ["9,5", None]}), path
    )
    assert normalize(path, status=3)[0]["geometry"]["coordinates"] == [9.5, 47.1]
    assert write(path, tmp_path / "a")["rows"] == 2
    pq.write_table(
        pa.table({"id": [1, 2, 3], "geometry": ["nonsense", "POINT (530268 179640)", "POINT (9e9 0)"]}), path
    )
    assert [one["properties"] for one in normalize(path, "--crs=27700", status=3)] == [{"id": 2}]
    written = write(path, tmp_path / "b", "--crs=27700", status=3)
    assert (written["rows"], written["rejected"]) == (1, 2)


def test_repair_agrees_with_geos_on_tangled_polygons(tmp_path):
    chance = np.random.default_rng(1)
    tangled = [shapely.Polygon(chance.uniform(0, 9, (9, 2))) for _ in range(300)]
    (tmp_path / "a.json").write_text("\n".join(shapely.to_geojson(tangled)))
    for record, polygon in zip(normalize(tmp_path / "a.json", "--repair"), tangled, strict=True):
        probes = shapely.points(chance.uniform(0, 9, (200, 2)))
        # GEOS finds a point in a ring by the same odd-even rule.
        assert shape(record).is_valid and (shape(record).contains(probes) == polygon.contains(probes)).all()


def capped(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1_300_000_000, 1_300_000_000))

    command = [BINARY, *map(str, arguments), "--threads=1"]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=900, preexec_fn=cap)


@pytest.mark.parametrize(
    "name", ["a.shp", "a.dbf", "a.fgb", "a.shp.zip", "a.parquet", "a.osm.pbf", "a.csv.gz", "a.jsonl.zst"]
)
def test_a_damaged_file_is_named_and_never_a_panic(name, tmp_path):
    path, table, chance = tmp_path / name, frame("areas").to_crs(27700), random.Random(1)
    given = path.with_suffix(".shp") if name == "a.dbf" else path
    if name == "a.osm.pbf":
        path.write_bytes((SHARED / "corpus/osm-testdata/all.osm.pbf").read_bytes())
    elif name == "a.csv.gz":
        path.write_bytes(gzip.compress(frame("areas").to_csv().encode()))
    elif name == "a.jsonl.zst":
        path.write_bytes(pa.compress(b'{"lat":1,"lon":2}\n' * 9, "zstd", asbytes=True))
    elif name == "a.shp.zip":
        table.to_file(given, driver="ESRI Shapefile")
    else:
        table.to_file(given) if name == "a.fgb" else save(table, given)
    whole = path.read_bytes()
    assert capped("normalize", given).returncode == 0
    for _ in range(15):
        path.write_bytes(whole[: chance.randrange(2, len(whole) - 1)])
        done = capped("normalize", given)
        assert done.returncode == 1 and name in done.stderr, done.stderr
    for _ in range(60):
        damaged = bytearray(whole)
        for _ in range(3):
            damaged[chance.randrange(len(whole))] = chance.choice([0, 127, 255, chance.randrange(256)])
        path.write_bytes(damaged)
        done = capped("normalize", given)
        assert done.returncode == 0 or (done.returncode in (1, 3) and given.stem + "." in done.stderr), done.stderr


def test_input_past_a_limit_is_refused_in_bounded_memory(tmp_path):
    def refused(name, text, status, cause):
        (tmp_path / name).write_bytes(text)
        done = capped("normalize", tmp_path / name)
        assert done.returncode == status and cause in done.stderr, done.stderr[:500]

    endless = gzip.compress(b"x" * (1 << 20)) * 1500
    refused("a.csv.gz", gzip.compress(b'lon,lat,text\n1,2,"') + endless, 1, "over the limit of 256 MiB")
    refused("a.json.gz", gzip.compress(b'{"lon":1,"lat":2,"text":"') + endless, 3, "over the limit of 256 MiB")
    refused("a.csv", b"lon,lat" + b",a" * 5000 + b"\n", 1, "limit of 4096 columns")
    refused("a.csv", b"title\n" * 100 + b"lon,lat\n", 1, "no geometry column")
    refused("a.csv", b"wkt\n" + b"GEOMETRYCOLLECTION(" * 100_000 + b"\n", 3, "is not WKT")
    refused("a.csv", b"wkb\n" + b"010700000001000000" * 100_000 + b"\n", 3, "is not WKT")
    refused("a.json", b'{"lon":1,"lat":2,"a":' + b"[" * 100_000 + b"]" * 100_000 + b"}\n", 3, "nest")
    refused("a.pbf", b"\0\0\0\x0e\x0a\x07OSMData\x18\xff\xff\xff\x7f", 1, "damaged")
    refused("a.fgb", b"fgb\x03fgb\0\xff\xff\xff\xff", 1, "limit of 256 MiB")
