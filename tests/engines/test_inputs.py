"""Public Parquet suites as inputs, and other tools' lakes under `lake check`."""

import csv
import datetime
import json
import subprocess
import sys

import geopandas as gpd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from conftest import READERS, SHARED, duck, geoshard, plain, rows, scan, write

CORPUS = SHARED / "corpus"
FILES = sorted(CORPUS.rglob("*.parquet"))
PROJECTED = {"vermont-utm": 32618, "crs-arbitrary-value": 5070, "crs-projjson": 5070, "crs-srid": 5070}


def test_the_corpus_is_whole():
    assert len(FILES) == 72


def expected_shapes(path):
    if "encoding_native" in path.name:
        with open(path.with_name(path.name.replace("encoding_native.parquet", "wkt.csv"))) as file:
            return shapely.from_wkt([row["geometry"] or None for row in csv.DictReader(file)])
    if path.stem.endswith("_native"):
        return gpd.read_parquet(path).geometry.to_numpy()
    table = pq.read_table(path)
    return shapely.from_wkb(plain(table)["geography" if "geography" in table.column_names else "geometry"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(CORPUS)))
@pytest.mark.parametrize("version", ["1.1", "2.0"])
def test_each_corpus_file_is_kept_whole_or_refused_for_its_crs(path, version, tmp_path):
    if "vermont-custom" in path.name:
        assert "to within 5 m" in geoshard("lake", "write", path, "--to", tmp_path / "lake", status=1).stderr
        return
    write(path, tmp_path / "lake", "--geoparquet", version)
    columns = plain(pq.read_table(tmp_path / "lake"))
    written = shapely.from_wkb(columns.get("geometry") or columns["geography"])
    if crs := next((crs for name, crs in PROJECTED.items() if name in path.name), None):
        expected = gpd.GeoSeries(expected_shapes(path), crs=crs).to_crs(4326).to_numpy()
        assert shapely.equals_exact(written, expected, tolerance=3e-5).all()
    else:
        assert sorted(map(str, written)) == sorted(map(str, expected_shapes(path)))
    assert set(columns) == {*pq.read_schema(path).names, "bbox", "cell"}
    geoshard("lake", "check", tmp_path / "lake")


def codes(lake):
    return {
        finding["code"]
        for finding in json.loads(geoshard("lake", "check", lake, "--json", status=3).stdout)["findings"]
    }


@pytest.mark.parametrize("peer", ["lake-duckdb", "lake-sedona"])
def test_a_peers_lake_has_faults_that_writing_it_afresh_mends(peer, towns, tmp_path):
    lake = tmp_path / "lake"
    subprocess.run([sys.executable, SHARED / "bench/peers.py", peer, towns, lake], check=True)
    assert codes(lake) >= {"skew", "missing_file_bbox", "no_geometry_types", "tiny_files"}
    theirs = sorted(path.relative_to(lake) for path in lake.rglob("*.parquet"))
    write(lake, lake, "--overwrite", "--by", "country_code")
    geoshard("lake", "check", lake)
    source = plain(pq.read_table(towns))
    assert rows(READERS["duckdb"](lake), source) == rows(source, source)
    assert all((tmp_path / "lake.before-geoshard-1" / path).exists() for path in theirs)


def test_each_trap_is_found(towns, tmp_path):
    frame = gpd.read_parquet(towns).sample(3000, random_state=1)

    def put(path, frame=frame, **options):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        frame.to_parquet(tmp_path / path, index=False, **{"write_covering_bbox": True, **options})

    put("k=a/shuffled.parquet", row_group_size=300)
    put("k=A/_hidden.parquet", write_covering_bbox=False)
    put("k=0123/deeper=1/x.parquet", frame.to_crs(3857))
    put("k=a%2Fb/x.parquet", frame.assign(k="a/b"))
    put("k=__HIVE_DEFAULT_PARTITION__/x.parquet")
    (tmp_path / "k=a/cut.parquet").write_bytes((tmp_path / "k=a/shuffled.parquet").read_bytes()[:-9])
    table = pq.ParquetFile(tmp_path / "k=a/shuffled.parquet", arrow_extensions_enabled=False).read()
    geo = json.loads(table.schema.metadata[b"geo"])
    geo["columns"]["geometry"]["bbox"] = [0, 0, 1, 1]
    pq.write_table(table.replace_schema_metadata({"geo": json.dumps(geo)}), tmp_path / "k=a/wrong.parquet")
    wrapped = pa.array([{"xmin": 179.0, "ymin": 0.0, "xmax": -179.0, "ymax": 1.0}] * len(table))
    pq.write_table(table.drop_columns("bbox").append_column("bbox", wrapped), tmp_path / "k=a/wrapped.parquet")
    assert codes(tmp_path) >= {
        *("unclustered", "hidden_file", "no_bbox_statistics", "case_clash", "guessed_type", "mixed_depth", "mixed_crs"),
        *(
            "escaped_value",
            "key_is_column",
            "mixed_schema",
            "null_partition",
            "unreadable",
            "wrong_file_bbox",
            "wrapped_bbox",
        ),
    }


def test_legacy_timestamps_keep_their_years(tmp_path):
    times = [datetime.datetime(9999, 12, 31), datetime.datetime(1500, 1, 1, 0, 0, 0, 1)]
    table = pa.table({"n": [1, 2], "t": times, "nested": [[{"t": t}] for t in times]})
    table = table.append_column("geometry", [[shapely.Point(1, 2).wkb] * 2])
    pq.write_table(table, tmp_path / "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    write(tmp_path / "in.parquet", tmp_path / "lake")
    assert pq.read_table(tmp_path / "lake").select(table.column_names).sort_by("n").to_pylist() == table.to_pylist()


def test_types_that_arrow_lacks_survive_a_write_an_append_and_a_rewrite(tmp_path):
    db, source, lake = duck(), tmp_path / "in.parquet", tmp_path / "lake"
    db.sql("""SELECT n, INTERVAL '14 months 3 days 2 ms' AS age, [INTERVAL 1 MONTH] AS ages,
        '01:02:03+00'::TIMETZ AS zoned,
        '01:02:03'::TIME AS local, {'a': n, 'b': ['x']}::VARIANT AS anything, {'at': '01:02:03+00'::TIMETZ} AS nested,
        'POINT(1 2)'::GEOMETRY AS geometry FROM range(3) t(n)""").to_parquet(str(source))
    write(source, lake)
    write(source, lake, "--append", "--again")
    write(lake, lake, "--overwrite")
    given, kept = db.sql(f"FROM '{source}'"), db.sql(f"SELECT * EXCLUDE (bbox, cell) FROM {scan(lake)}")
    assert kept.types[:-1] == given.types[:-1]
    texts = "COLUMNS(*)::VARCHAR"
    assert sorted(kept.select(texts).fetchall()) == sorted(2 * given.select(texts).fetchall())
