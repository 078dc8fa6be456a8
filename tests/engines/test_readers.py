import datetime
import decimal
import json

import geopandas as gpd
import jsonschema
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
import sedonadb
import shapely
from conftest import READERS, SHARED, duck, geoshard, plain, rows, scan, write

LAYOUTS = {
    "split": ["--by", "country_code", "--max-rows", "1800"],
    "adaptive": ["--max-file-size", "400KB", "--plain-encoding"],
    "fixed": ["--by-cell", "--grid", "quadkey", "--resolution", "2"],
    "by_column_too": ["--by", "country_code", "--cluster-by", "population", "--row-group-rows", "500"],
    "native": ["--by", "country_code", "--geoparquet", "2.0"],
}


@pytest.fixture(scope="module")
def some_towns(towns, tmp_path_factory):
    """A fifth of them, since each engine's rows are compared in Python."""
    path, table = tmp_path_factory.mktemp("towns") / "towns.parquet", pq.read_table(towns)
    pq.write_table(table.take(np.arange(0, len(table), 5)), path)
    return path


@pytest.fixture(scope="module", params=LAYOUTS)
def lake(request, some_towns, tmp_path_factory):
    path = tmp_path_factory.mktemp("lakes") / request.param
    write(some_towns, path, *LAYOUTS[request.param])
    return path


def save(path, geometries, **columns):
    table = pa.table(
        {
            "id": range(len(geometries)),
            **columns,
            "geometry": pa.array(shapely.to_wkb(geometries, flavor="iso"), pa.binary()),
        }
    )
    geo = {
        "version": "1.0.0",
        "primary_column": "geometry",
        "columns": {"geometry": {"encoding": "WKB", "geometry_types": []}},
    }
    pq.write_table(table.replace_schema_metadata({"geo": json.dumps(geo)}), path)
    return table


def points(count):
    return shapely.points(np.random.default_rng(1).uniform(-80, 80, (count, 2)))


def test_every_engine_reads_the_same_rows(lake, some_towns, read):
    if lake.name == "native" and read is READERS["polars"]:
        with pytest.raises(Exception, match="LogicalType"):
            read(lake)
        return
    source, columns = plain(pq.read_table(some_towns)), read(lake)
    assert rows(columns, source) == rows(source, source)
    assert all(isinstance(cell, str) for cell in columns.get("cell", []))


def test_each_file_has_true_metadata_that_passes_the_schema(lake):
    for path in lake.rglob("*.parquet"):
        file = pq.ParquetFile(path)
        geo = json.loads(file.metadata.metadata[b"geo"])
        # The corpus has 2.0's schema from before its release, when its version had another name.
        folder, name = {"1.1.0": ("v1.1.0", "1.1.0"), "2.0.0": ("v2.0-dev", "2.0-dev")}[geo["version"]]
        jsonschema.validate(
            {**geo, "version": name}, json.loads((SHARED / "corpus/geoparquet" / folder / "schema.json").read_text())
        )
        columns = plain(file.read())
        shapes = shapely.from_wkb(columns["geometry"])
        assert geo["columns"]["geometry"]["bbox"] == list(shapely.total_bounds(shapes))
        assert geo["columns"]["geometry"]["geometry_types"] == ["Point"]
        slack = (shapely.bounds(shapes) - [list(box.values()) for box in columns["bbox"]]) * [1, 1, -1, -1]
        assert slack.min() >= 0 and slack.max() < 2e-5
        last = file.metadata.row_group(0).column(file.metadata.num_columns - 1)
        assert last.has_column_index and last.has_offset_index
        assert any("Geometry" in str(column.logical_type) for column in file.schema) == (lake.name == "native")
    geoshard("lake", "check", lake)


AWKWARD = ["01", "1", "1e5", "0x1", "NULL", "null", "true", "inf", "NaN", "epoch", "2024-01-02", "", " ", "a b", "a/b"]
AWKWARD += [
    "../../up",
    "..",
    "a=b",
    "a%2Fb",
    "_x",
    ".x",
    "CON",
    "a\\b",
    "a:b*?",
    "it's",
    "x\ny",
    "\xe9",
    "e\u0301",
    "東京",
    "x" * 300,
]
AWKWARD += ["de", "DE", "v_01", "no_value", "__HIVE_DEFAULT_PARTITION__", None]


@pytest.mark.parametrize("values", [AWKWARD, ["01", "02"], ["true"], ["de", "DE"], ["NA", "T", "e5", "None"], [7, -1]])
def test_partition_values_come_back_exactly(values, read, tmp_path):
    save(tmp_path / "in.parquet", points(len(values)), code=values)
    summary = write(tmp_path / "in.parquet", tmp_path / "lake", "--by", "code")
    assert rows(read(tmp_path / "lake"), ["id", "code"]) == list(enumerate(values))
    assert summary["keys"] == (["code"] if "NA" in values else ["code_key"])
    assert len({path.name.lower() for path in (tmp_path / "lake").glob("code*")}) == len(values)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.parquet", "lake"]


TIMES = [datetime.datetime(2025, 12, 31, 23, 59, 59), datetime.datetime(2026, 1, 1), datetime.datetime(2026, 2, 1, 13)]
SPELLINGS = {"hour": "%Y-%m-%dT%H", "day": "%Y-%m-%d", "month": "%Y-%m", "year": "%Y"}


@pytest.mark.parametrize("times", [TIMES, [*TIMES, None]], ids=["whole", "with_null"])
@pytest.mark.parametrize("period", SPELLINGS)
def test_a_time_key_reads_as_it_is_spelled_and_its_column_stays(period, times, tmp_path):
    kinds, lake = ["bus", "a/b", None, "bus"][: len(times)], tmp_path / "lake"
    save(tmp_path / "in.parquet", points(len(times)), seen=times, kind=kinds)
    summary = write(tmp_path / "in.parquet", lake, "--by", f"{period}(seen)", "--by", "kind")
    assert summary["keys"] == [f"seen_{period}", "kind_key"]
    names = [time.strftime(SPELLINGS[period]) if time else "no_value" for time in times]
    for reader, read in READERS.items():
        found = rows(read(lake), ["id", "seen", "kind", f"seen_{period}"])
        assert [(*row[1:3], str(row[3])) for row in found] == list(zip(times, kinds, names, strict=True)), reader
    condition = geoshard("lake", "where", lake, "--bbox=-90,-90,90,90").stdout
    sedona = sedonadb.connect()
    sedona.read_parquet(str(lake)).to_view("lake")
    assert sedona.sql(f"SELECT id FROM lake WHERE {condition}").count() == len(times)
    assert len(duck().sql(f"FROM {scan(lake)} WHERE {condition}").fetchall()) == len(times)
    geoshard("lake", "check", lake)


@pytest.mark.parametrize(("by", "key"), [("day", "day"), ("day(seen)", "seen_day")])
def test_every_engine_prunes_on_an_iso_date(by, key, tmp_path):
    lake, day = tmp_path / "lake", TIMES[0].date()
    save(tmp_path / "in.parquet", points(3), seen=TIMES, day=[time.date() for time in TIMES])
    write(tmp_path / "in.parquet", lake, "--by", by)
    for reader, read in READERS.items():
        assert [str(own) for _, own in rows(read(lake), ["id", key])] == [str(time.date()) for time in TIMES], reader
    sedona = sedonadb.connect()
    sedona.read_parquet(str(lake)).to_view("lake")
    # A reader that opened this file would fail.
    [spoiled] = (lake / f"{key}=2026-02-01").iterdir()
    spoiled.write_bytes(b"no Parquet")
    condition, filters = f"{key} = DATE '{day}'", [(key, "=", str(day))]
    assert duck().sql(f"SELECT id FROM {scan(lake)} WHERE {condition}").fetchall() == [(0,)]
    assert sedona.sql(f"SELECT id FROM lake WHERE {condition}").to_arrow_table().to_pylist() == [{"id": 0}]
    assert pq.read_table(lake, filters=filters)["id"].to_pylist() == [0]
    assert list(gpd.read_parquet(lake, filters=filters)["id"]) == [0]
    frame = pl.scan_parquet(f"{lake}/**/*.parquet", hive_partitioning=True)
    assert frame.filter(pl.col(key) == day).collect()["id"].to_list() == [0]


def test_a_time_key_that_an_engine_exported_is_not_taken_for_a_column(tmp_path):
    lake, exported = tmp_path / "lake", tmp_path / "exported.parquet"
    save(tmp_path / "in.parquet", points(3), seen=TIMES)
    write(tmp_path / "in.parquet", lake, "--by", "day(seen)")
    duck().sql(f"SELECT * REPLACE (id + 10 AS id) FROM {scan(lake)}").to_parquet(str(exported))
    appended = write(exported, lake, "--append")
    assert (appended["keys"], appended["rows"], appended["rows_rewritten"]) == (["seen_day"], 3, 0)
    assert write(exported, lake, "--append")["rows"] == 0
    assert write(exported, tmp_path / "new", "--by", "day(seen)")["keys"] == ["seen_day"]
    save(tmp_path / "own.parquet", points(3), seen=TIMES, seen_day=["Wed", "Thu", "Sun"])
    assert write(tmp_path / "own.parquet", lake, "--append")["keys"] == ["seen_day_key"]
    assert set(pq.read_table(lake)["seen_day"].to_pylist()) == {None, "Wed", "Thu", "Sun"}


@pytest.mark.parametrize("memory", ["16MB", "2GB"])
def test_every_column_keeps_its_type(memory, tmp_path):
    count = 60_000

    def column(kind, *values):
        return pa.array([*values, None] * (count // (len(values) + 1)), kind)

    names = pa.struct([("primary", pa.string()), ("rules", pa.list_(pa.struct([("between", pa.list_(pa.float64()))])))])
    source = save(
        tmp_path / "in.parquet",
        points(count),
        tiny=column(pa.int8(), -128, 127),
        huge=pa.array(np.random.default_rng(1).integers(0, 2**64, count, dtype=np.uint64)),
        flag=column(pa.bool_(), True),
        price=column(pa.decimal128(30, 4), decimal.Decimal("1.2500")),
        seen=column(pa.timestamp("us", "Europe/Vaduz"), datetime.datetime(2024, 1, 2, tzinfo=datetime.UTC)),
        day=column(pa.date32(), datetime.date(1900, 1, 1)),
        took=column(pa.duration("ms"), 5),
        uuid=pa.ExtensionArray.from_storage(pa.uuid(), column(pa.binary(16), b"0123456789abcdef")),
        kind=column(pa.string(), "a", "b").dictionary_encode(),
        view=column(pa.string_view(), "a text that is longer than twelve bytes"),
        tags=column(pa.map_(pa.string(), pa.string()), [("k", "v")], []),
        names=column(names, {"primary": "x", "rules": [{"between": [0.0, 0.5]}, None]}, {"primary": None, "rules": []}),
        vector=pa.array([[1.0, 2.0]] * count, pa.list_(pa.float32(), 2)),
        nothing=pa.nulls(count),
    )
    write(tmp_path / "in.parquet", tmp_path / "lake", "--memory", memory, "--max-rows", "25000")
    expected, written = (
        pq.read_table(tmp_path / name).select(source.column_names[:-1]) for name in ("in.parquet", "lake")
    )
    assert written.schema.types == expected.schema.types
    assert sorted(written.to_pylist(), key=lambda row: row["id"]) == expected.to_pylist()
    record = json.loads(geoshard("key", tmp_path / "in.parquet").stdout.partition("\n")[0])["value"]["properties"]
    assert (record["tags"], record["kind"], record["price"]) == ({"k": "v"}, "a", 1.25)


def test_odd_geometries_are_kept_as_they_are(read, tmp_path):
    texts = [
        "POLYGON((0 0,2 2,2 0,0 2,0 0))",
        None,
        "LINESTRING EMPTY",
        "POINT Z (1 2 3)",
        "POINT(500 500)",
        "POINT(1 1)",
    ]
    source = plain(save(tmp_path / "in.parquet", shapely.from_wkt(texts)))
    write(tmp_path / "in.parquet", tmp_path / "lake")
    kept = rows(read(tmp_path / "lake"), ["id", "geometry", "cell"])
    assert [shapely.to_wkt(shapely.from_wkb(row[1])) for row in kept] == list(
        shapely.to_wkt(shapely.from_wkb(source["geometry"]))
    )
    assert [row[2] for row in kept] == ["all", "no_place", "no_place", "all", "no_place", "all"]


@pytest.mark.parametrize(
    "flags", [["--max-rows", "300"], ["--by", "Order", "--max-rows", "200"], ["--resolution", "0"]]
)
def test_the_condition_misses_no_row_in_duckdb(flags, tmp_path):
    rng = np.random.default_rng(2)
    starts = rng.uniform([-180, -85], [180, 85], (3000, 2)).round(1)
    ends = (starts + rng.normal(size=(3000, 2)) * 10 ** rng.uniform(-3, 1.7, (3000, 1))).clip([-180, -90], [180, 90])
    roads = shapely.linestrings(np.stack([starts, ends], axis=1))
    save(tmp_path / "in.parquet", roads, Order=rng.choice(["a", "b"], 3000))
    write(tmp_path / "in.parquet", tmp_path / "lake", *flags)
    db = duck()
    for round_ in range(60):
        # Each window has a road's first vertex exactly on its corner.
        (west, south), size = starts[round_], 10 ** rng.uniform(-2, 1.5)
        east, north = (west + size * (1 + 9 * (round_ % 3 == 0)) + 180) % 360 - 180, min(south + size, 90)
        parts = [(west, east)] if west <= east else [(west, 180), (-180, east)]
        window = shapely.MultiPolygon([shapely.box(low, south, high, north) for low, high in parts])
        (tmp_path / "region.json").write_text(shapely.to_geojson(window))
        place = f"--bbox={west},{south},{east},{north}" if round_ % 2 else f"--region={tmp_path / 'region.json'}"
        condition = geoshard("lake", "where", tmp_path / "lake", place).stdout
        found = {row[0] for row in db.sql(f"SELECT id FROM {scan(tmp_path / 'lake')} WHERE {condition}").fetchall()}
        assert set(np.flatnonzero(shapely.intersects(roads, window))) <= found, condition
        assert found <= set(np.flatnonzero(shapely.dwithin(shapely.envelope(roads), window, 1e-3))), condition


def test_areas_agree_with_geopandas(towns, countries, tmp_path):
    write(towns, tmp_path / "lake", "--areas", countries, "--area-field", "ADM0_A3")
    ours = dict(rows(READERS["duckdb"](tmp_path / "lake"), ["geonameid", "ADM0_A3"]))
    places = gpd.read_parquet(towns)
    joined = gpd.sjoin(gpd.read_parquet(countries).explode(), places).groupby("geonameid").ADM0_A3.agg(set).to_dict()
    assert len(ours) == len(places) and all(area in joined.get(town, {"no_area"}) for town, area in ours.items())

    keyed = geoshard("key", towns, "--areas", countries, "--area-field", "ADM0_A3", "--format", "tsv").stdout
    assert keyed.split()[::2] == [ours[town] for town in places.geonameid]

    summary = write(towns, tmp_path / "snapped", "--areas", countries, "--area-field", "ISO_A2", "--snap", "20")
    assert any('placeholder "-99"' in note for note in summary["notes"])
    snapped = READERS["pyarrow"](tmp_path / "snapped")["ISO_A2"]
    assert "-99" in snapped and snapped.count("no_area") < list(ours.values()).count("no_area") / 20


def test_pyarrow_prunes_on_the_covering(towns, tmp_path):
    write(towns, tmp_path / "lake", "--row-group-rows", "1000")
    [file] = ds.dataset(tmp_path / "lake").get_fragments()
    east = ds.field("bbox", "xmin") > 170
    assert 0 < len(file.split_by_row_group(east)) < file.num_row_groups / 20
    assert file.to_table(filter=east).num_rows == (gpd.read_parquet(towns).geometry.x > 170).sum()


@pytest.mark.parametrize("has_covering", [True, False])
def test_a_lake_in_metres_that_claims_degrees_is_a_problem_which_the_fix_mends(tmp_path, has_covering):
    def findings(lake, status):
        report = json.loads(geoshard("lake", "check", lake, "--json", status=status).stdout)
        return {finding["code"]: finding for finding in report["findings"]}

    def save(name, xs, crs):
        (tmp_path / name).mkdir()
        frame = gpd.GeoDataFrame(geometry=gpd.points_from_xy(xs, [x / 10 for x in xs]), crs=crs)
        frame.to_parquet(tmp_path / name / "a.parquet", write_covering_bbox=has_covering)
        return tmp_path / name

    # Both boxes are the same, so only the rows tell them apart.
    metres = [-9e5, -5e5, 5, 5e5, 9e5]
    strays = [-9e5, -5, 0, 5, 9e5]
    assert "--crs" in findings(save("metres", metres, 4326), 3)["not_degrees"]["fix"]
    for sound in (save("strays", strays, 4326), save("declared", metres, 3857)):
        assert "not_degrees" not in findings(sound, 0 if has_covering else 3)
    write(tmp_path / "metres", tmp_path / "mended", "--crs=EPSG:3857")
    assert "not_degrees" not in findings(tmp_path / "mended", 0)
