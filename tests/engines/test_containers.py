"""Every reader beside pyogrio, and the files in GeoPackages, zip archives and on a web server."""

import http.server
import io
import json
import os
import re
import sqlite3
import ssl
import subprocess
import threading
import zipfile

import geopandas as gpd
import pandas as pd
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely
from conftest import SHARED, duck, geoshard, write
from shapely.geometry import shape


def normalize(path, *flags, **options):
    return [json.loads(line) for line in geoshard("normalize", path, *flags, **options).stdout.splitlines()]


def places(count=3, **columns):
    points = shapely.points([(9 + n / count, 47) for n in range(count)])
    return gpd.GeoDataFrame({"n": range(count), **columns}, geometry=points, crs=4326)


@pytest.fixture(scope="module")
def real(towns, countries):
    """Points with names in many scripts, and shapes with holes and islands."""
    points, shapes = gpd.read_parquet(towns).iloc[::50], gpd.read_parquet(countries)
    shapes = shapes[shapes.is_valid][["NAME", "ISO_A2_EH", "geometry"]]
    return [table.rename(columns=lambda name: name[:10]).reset_index(drop=True) for table in (points, shapes)]


@pytest.mark.parametrize("kind", [0, 1], ids=["towns", "countries"])
@pytest.mark.parametrize("ending", ["gpkg", "shp", "shp.zip", "fgb", "geojson", "geojsonl", "csv", "parquet"])
def test_each_reader_agrees_with_pyogrio(ending, kind, real, tmp_path):
    path, table, options = tmp_path / f"a.{ending}", real[kind].assign(row=real[kind].index), {}
    if ending == "parquet":
        # pyogrio's GDAL has no Parquet, so it reads the same rows from FlatGeobuf.
        table.to_parquet(path)
        table.to_file(tmp_path / "a.fgb", promote_to_multi=False)
    elif ending == "csv":
        table.to_wkt(rounding_precision=-1).rename(columns={"geometry": "WKT"}).to_csv(path, index=False)
        options = {"AUTODETECT_TYPE": "YES", "KEEP_GEOM_COLUMNS": "NO", "EMPTY_STRING_AS_NULL": "YES"}
        options["AUTODETECT_SIZE_LIMIT"] = "0"
    else:
        table.to_file(path, **({"driver": "ESRI Shapefile"} if "shp" in ending else {}))
    theirs = pyogrio.read_dataframe(path.with_suffix(".fgb") if ending == "parquet" else path, **options)
    theirs = theirs.sort_values("row")
    ours = sorted(normalize(path), key=lambda record: record["properties"]["row"])
    values = theirs.drop(columns="geometry").astype(object)
    expected = values.where(values.notna(), None).to_dict("records")
    assert [{name: one["properties"][name] for name in values} for one in ours] == expected
    same = shapely.equals_exact(
        *(shapely.normalize(own) for own in ([shape(one["geometry"]) for one in ours], theirs.geometry.values)), 0
    )
    assert same.all() and len(ours) == len(table)


def test_osm_agrees_with_pyogrio():
    path = SHARED / "data" / "liechtenstein.osm.pbf"
    theirs = pyogrio.read_dataframe(path, layer="points").dropna(subset="name")
    records = (json.loads(line) for line in geoshard("normalize", path).stdout.splitlines() if '"node"' in line)
    ours = {one["properties"]["osm_id"]: one for one in records if one["properties"]["osm_type"] == "node"}
    assert len(theirs) > 500
    for node in theirs.itertuples():
        own = ours[int(node.osm_id)]
        assert own["properties"]["name"] == node.name and shape(own["geometry"]).distance(node.geometry) < 1e-9


def test_a_geopackage_has_layers_and_views_and_keeps_its_types(tmp_path):
    path, lake = tmp_path / "a b?.gpkg", tmp_path / "lake"
    times = pd.to_datetime(["2026-01-05T10:00:00.25Z", None, "2026-01-06T00:00:00.00Z"])
    places(at=times, big=[2**60 + 1, 2, 3], open=[True, False, True]).to_crs(2056).to_file(path, layer='the "stops"')
    assert write(path, lake)["rows"] == 3
    stored = pq.read_table(lake).sort_by("n").to_pandas()
    assert stored["at"].equals(pd.Series(times).astype("datetime64[us, UTC]")) and stored["big"][0] == 2**60 + 1
    assert shapely.from_wkb(stored["geometry"][0]).distance(shapely.Point(9, 47)) < 1e-6

    places(5000).to_file(path, layer="many", SPATIAL_INDEX="NO")
    assert '"many", "the \\"stops\\""' in geoshard("key", path, status=1).stderr
    assert "geoshard normalize" in geoshard("key", lake, "--areas", path, "--area-field=n", status=1).stderr
    assert "no layer" in geoshard("key", path, "--layer=few", status=1).stderr
    assert [write(path, lake, "--append", "--layer=many")["rows"] for _ in range(2)] == [5000, 0]

    database = sqlite3.connect(path)
    database.executescript("""PRAGMA journal_mode = WAL; CREATE VIEW odd AS SELECT n, geom FROM many WHERE n % 2;
        INSERT INTO gpkg_geometry_columns VALUES ('odd', 'geom', 'POINT', 4326, 0, 0);
        UPDATE many SET n = 'first' WHERE n = 0""")
    for _ in range(2):
        assert [one["properties"]["n"] for one in normalize(path, "--layer=odd")] == [*range(1, 5000, 2)]
        assert [one["properties"]["n"] for one in normalize(path, "--layer=many")[:2]] == ["first", "1"]
        database.close()
    assert sorted(file.name for file in tmp_path.iterdir()) == [path.name, "lake"]


def test_an_export_that_is_numbered_afresh_adds_only_its_new_rows(tmp_path):
    path, table, taken = tmp_path / "a.gpkg", places(500), []
    for rows in (table[1:], table):
        path.unlink(missing_ok=True)
        rows.to_file(path)
        taken.append(write(path, tmp_path / "lake", "--append")["rows"])
    assert taken == [499, 1]


def test_parquet_has_pairs_structs_and_infinite_times(tmp_path):
    path = tmp_path / "a.parquet"
    duck().sql("""SELECT [47.0, 9.0]::DOUBLE[] AS pair, 1 AS lon, 2 AS lat, ['infinity'::TIMESTAMP] AS ends,
        '-infinity'::DATE AS day, {'type': 'LineString', 'coordinates': [[0, 0], [1, 1]]} AS way""").to_parquet(
        str(path)
    )
    assert 'shapes in "way"' in geoshard("key", path, status=1).stderr
    assert normalize(path, "--geometry-column=way")[0]["geometry"]["type"] == "LineString"
    [record] = normalize(path, "--geometry-column=pair", "--pair-order=lat-lon")
    assert record["geometry"]["coordinates"] == [9, 47]
    assert (record["properties"]["ends"], record["properties"]["day"]) == (["infinity"], "-infinity")


def zipped(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        for name, content in files.items():
            writer.writestr(name, content)
    return archive.getvalue()


@pytest.mark.parametrize("ending", ["shp", "csv", "geojson", "gpkg", "parquet"])
def test_a_zip_stands_for_its_data_set(ending, tmp_path):
    source, archive = tmp_path / "source" / f"stops.{ending}", tmp_path / "a.zip"
    source.parent.mkdir()
    savers = {"csv": places().to_csv, "parquet": places().to_parquet}
    savers.get(ending, places().to_crs(2056).to_file)(source)
    files = {f"../export/{file.name}": file.read_bytes() for file in source.parent.iterdir()}
    files |= {f"__MACOSX/export/._{source.name}": "junk", "README.txt": "Stops"}
    archive.write_bytes(zipped(files))
    assert normalize(archive) == normalize(source) == normalize(source.parent)
    assert [write(one, tmp_path / "lake", "--append")["rows"] for one in (archive, archive, source)] == [3, 0, 0]

    archive.write_bytes(zipped(files | {"other.csv": "lat,lon\n1,2\n"}))
    assert "choose one with --layer" in geoshard("key", archive, status=1).stderr
    assert normalize(archive, "--layer=stops") == normalize(source)
    archive.write_bytes(
        zipped({"a.csv": "lat,lon\n1,2\n"}).replace(zipped({"a.csv": "lat,lon\n1,2\n"})[14:18], b"0000")
    )
    assert "checksum" in geoshard("key", archive, status=1).stderr


def test_wide_shapefile_numbers_keep_their_digits(tmp_path):
    path = tmp_path / "a.shp"
    places(2, id=[2**62 + 1, 2**62 + 3], area=[123456789012.12346, 0.1], whole=[1.0, 2.0]).to_file(path)
    assert [list(one["properties"].values())[1:] for one in normalize(path)] == [
        [2**62 + 1, 123456789012.12346, 1.0],
        [2**62 + 3, 0.1, 2.0],
    ]


def test_plain_parquet_with_centres_and_shapes_asks(tmp_path):
    table = pd.DataFrame({"lon": [0.5], "lat": [0.5], "outline": [shapely.box(0, 0, 1, 1).wkb]})
    table.to_parquet(tmp_path / "a.parquet")
    assert 'shapes in "outline"' in geoshard("key", tmp_path / "a.parquet", status=1).stderr
    assert normalize(tmp_path / "a.parquet", "--geometry-column=outline")[0]["geometry"]["type"] == "Polygon"


class Files(http.server.BaseHTTPRequestHandler):
    """It has ranges, but under /portal it sends a whole file with no length."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        path = self.path.split("?")[0]
        body, wanted = self.server.files.get(path), re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        is_ranged = body and wanted and not path.startswith("/portal")
        self.send_response(403 if path == "/private.csv" else 404 if body is None else 206 if is_ranged else 200)
        if is_ranged:
            start, end = map(int, wanted.groups())
            self.send_header("Content-Range", f"bytes {start}-{end}/{len(body)}")
            self.send_header("ETag", f'"{hash(body)}"')
            body = body[start : end + 1]
            self.send_header("Content-Length", str(len(body)))
        else:
            self.send_header("Transfer-Encoding", "chunked")
            body = (b"%x\r\n%b\r\n" % (len(body), body) if body else b"") + b"0\r\n\r\n"
        self.end_headers()
        self.server.sent.append(len(body))
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def web(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    request += " -addext basicConstraints=critical,CA:FALSE"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.files, server.sent, server.url = {}, [], f"https://127.0.0.1:{server.server_port}"
        server.env = os.environ | {"SSL_CERT_FILE": str(certificate), "NO_PROXY": "127.0.0.1"}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_file_on_the_web_is_read_in_ranges_or_whole(web, tmp_path):
    places(20_000).to_parquet(tmp_path / "a.parquet")
    places().to_file(tmp_path / "a.shp")
    places().to_file(tmp_path / "a.gpkg")
    web.files = {
        f"{folder}/{file.name}": file.read_bytes() for file in tmp_path.glob("a.*") for folder in ("", "/portal")
    }
    web.files["/portal/download"] = zipped({"a.gpkg": web.files["/a.gpkg"]})
    assert normalize(f"{web.url}/a.parquet", env=web.env) == normalize(tmp_path / "a.parquet")
    assert max(web.sent) < len(web.files["/a.parquet"])
    for name in ["a.shp", "a.gpkg", "portal/a.shp", "portal/a.parquet"]:
        assert normalize(f"{web.url}/{name}?key=1", env=web.env) == normalize(tmp_path / name.split("/")[-1])
    assert normalize(f"{web.url}/portal/download", env=web.env) == normalize(tmp_path / "a.gpkg")

    for name in ["rows.csv", "portal/rows.csv"]:
        lake, taken = tmp_path / name.replace("/", "-"), []
        for text in [b"lat,lon\n1,2\n", b"lat,lon\n1,2\n", b"lat,lon\n1,2\n3,4\n"]:
            web.files[f"/{name}"] = text
            taken.append(write(f"{web.url}/{name}?key=secret", lake, "--append", env=web.env)["rows"])
        assert taken == [1, 0, 1] and "secret" not in (lake / "_geoshard.json").read_text()

    for name, cause in [("none.csv", "no such file"), ("private.csv", "403")]:
        said = geoshard("key", f"{web.url}/{name}?key=secret", env=web.env, status=1).stderr
        assert cause in said and "secret" not in said
    assert (
        "can only be read"
        in geoshard("lake", "write", tmp_path / "a.shp", "--to", f"{web.url}/lake", env=web.env, status=1).stderr
    )
