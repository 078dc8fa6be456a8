"""Iceberg tables, in the engines that read them."""

import datetime as dt
import json
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from conftest import geoshard, write
from iceberg_engines import TABLE_READERS, in_duckdb, in_pyiceberg
from iceberg_tables import ICEBERG, WINDOW, ids, read, refusal, saved
from pyiceberg.catalog import load_catalog

TYPED = {
    "id": pa.array([1, 2, 3], pa.int16()),
    "city": pa.array(["São Paulo/" + "x" * 100, "", None]).dictionary_encode(),
    "large": pa.array([2**64 - 1, 0, None], pa.uint64()),
    "fare": pa.array([Decimal("-1.28"), Decimal("12.50"), None], pa.decimal128(9, 2)),
    "ratio": pa.array([0.5, -2.0, None], pa.float32()),
    "open": [True, False, None],
    "day": [dt.date(1969, 12, 31), dt.date(2026, 1, 5), None],
    "seen": pa.array([dt.datetime(1969, 12, 31, 23), dt.datetime(2026, 1, 5, 8), None], pa.timestamp("ns", "UTC")),
    "local": pa.array([dt.datetime(2026, 1, 5), dt.datetime(2026, 2, 5), None], pa.timestamp("ms")),
    "tags": [["a", None], [], None],
    "user": [{"name": "a", "scores": [1.5]}, {"name": None, "scores": None}, None],
    "a name.": [1, 2, 3],
    "geometry": [shapely.Point(9.5, 47.1).wkb, shapely.box(0, 0, 1, 1).wkb, None],
}


@pytest.mark.parametrize(
    "keys",
    [
        [],
        ["city", "large", "fare", "ratio", "open", "day", "local", "a name."],
        ["hour(seen)", "year(seen)", "month(local)", "day(day)"],
        ["user.name"],
    ],
)
def test_every_reader_gets_every_type_under_any_keys(keys, sql, tmp_path):
    source, name = pa.table(TYPED), f"typed{len(keys)}"
    pq.write_table(source, tmp_path / "in.parquet")
    write(tmp_path / "in.parquet", table := sql.folder / name, ICEBERG, *(f"--by={key}" for key in keys))
    for reader, rows in TABLE_READERS.items():
        assert rows(table).select(list(TYPED)).sort_by("id").to_pylist() == source.to_pylist(), reader
    first = sql(f"SELECT * FROM disk.db.{name} ORDER BY id")[0]
    assert (first["large"], first["fare"], first["user"], first["day"]) == (
        2**64 - 1,
        -1.28,
        TYPED["user"][0],
        "1969-12-31",
    )
    conditions = ["city = ''", "fare > 0", "ratio < 0", "NOT open", "day = '2026-01-05'", "large = 0"]
    for condition in [*conditions, "seen >= '2026-01-05 08:00:00'", "local >= '2026-02-01'"]:
        assert sql(f"SELECT id FROM disk.db.{name} WHERE {condition}") == [{"id": 2}], condition
        assert in_duckdb(table).sql(f"SELECT id FROM t WHERE {condition}").fetchall() == [(2,)], condition
        assert ids(table, "--where", condition.replace("NOT open", "open = false")) == [2]
    geoshard("lake", "check", table)


def test_a_window_and_a_plain_time_rule_files_out(towns, sql, tmp_path):
    table = sql.folder / "towns"
    assert write(towns, table, ICEBERG, "--max-rows=2000")["files"] > 100
    scan = in_pyiceberg(table).scan(WINDOW)
    count = len(read_lines := geoshard("lake", "read", table, "--bbox=9.4,47,9.7,47.3").stdout.splitlines())
    assert read_lines and scan.to_arrow().num_rows == count
    assert sql(f"SELECT count(*) n FROM disk.db.towns WHERE {WINDOW}") == [{"n": count}]
    condition = geoshard("lake", "where", table, "--bbox=9.4,47,9.7,47.3").stdout
    assert in_duckdb(table).sql(f"FROM t WHERE {condition}").shape[0] == count
    assert pl.scan_iceberg(in_pyiceberg(table)).filter(pl.col("country_code") == "LI").collect().height > 0
    assert len(list(scan.plan_files())) == sql(f"/* files */ SELECT name FROM disk.db.towns WHERE {WINDOW}") <= 6

    for day in range(1, 20):
        write(
            saved(tmp_path, [day], seen=f"2026-01-{day:02}T12:00:00Z"),
            tmp_path / "days",
            ICEBERG,
            "--append",
            "--by=day(seen)",
        )
    days = in_pyiceberg(tmp_path / "days")
    assert str(days.spec().fields[0].transform) == "day"
    assert len(list(days.scan("seen >= '2026-01-18T00:00:00+00:00'").plan_files())) == 2
    assert len(days.current_snapshot().manifests(days.io)) < 17
    (log := tmp_path / "log.sql").write_text("SELECT id FROM days WHERE seen >= '2026-01-18'")
    scanned = json.loads(geoshard("lake", "scan", tmp_path / "days", log, "--no-fit", "--json").stdout)
    assert scanned["by_kind"]["none"]["mean_files"] == 2


def test_a_new_column_rewrites_nothing_and_another_type_everything(sql, tmp_path):
    table = sql.folder / "evolving"
    write(saved(tmp_path, [1], n=1, user={"a": 1}), table, ICEBERG, "--by=n", "--type=id=INTEGER")
    wider = write(saved(tmp_path, [2**40], n=2, user={"b": "x"}, note="new"), table, "--append")
    assert wider["files_removed"] == 0
    assert write(saved(tmp_path, [3], n=2.5), table, "--append")["files_removed"] == 2
    expected = [(1, 1, None, {"a": 1, "b": None}), (3, 2.5, None, None), (2**40, 2, "new", {"a": None, "b": "x"})]
    for reader, rows in TABLE_READERS.items():
        found = rows(table).select(["id", "n", "note", "user"]).sort_by("id").to_pylist()
        assert [tuple(row.values()) for row in found] == expected, reader
    assert sql("SELECT sum(n) n FROM disk.db.evolving WHERE n > 1") == [{"n": 4.5}]
    first = in_pyiceberg(table).snapshots()[0].snapshot_id
    assert sql(f"SELECT id, n FROM disk.db.evolving VERSION AS OF {first}") == [{"id": 1, "n": 1}]


@pytest.mark.parametrize("layout", [[], ["--by=city"], ["--resolution=3"]])
def test_a_new_column_may_have_the_name_of_what_geoshard_adds(layout, tmp_path):
    write(saved(tmp_path, range(20)), table := tmp_path / "table", ICEBERG, "--max-rows=3", *layout)
    assert write(saved(tmp_path, [20], cell="tower"), table, "--append")["files_removed"] == 0
    assert ids(table, "--where=cell IS NULL") == list(range(20))
    geoshard("lake", "compact", table)
    write(saved(tmp_path, [21], bbox="text"), table, "--append")
    for reader, rows in TABLE_READERS.items():
        found = rows(table).sort_by("id").select(["cell", "bbox"]).to_pylist()
        assert [tuple(row.values()) for row in found] == [*[(None, None)] * 20, ("tower", None), (None, "text")], reader
    assert ids(table, "--where=cell = 'tower'", "--bbox=19,19,21,21") == [20]
    geoshard("lake", "check", table)


@pytest.mark.parametrize("period", ["hour", "day", "month", "year"])
def test_a_filter_finds_times_before_1970(period, catalog, sql, tmp_path):
    times = ["1900-02-28T05:10:00", "1965-03-15T12:30:00", "1969-12-31T23:59:59", "1970-01-01T00:00:01"]
    inputs = [saved(tmp_path, [id], seen=seen) for id, seen in enumerate(times)]
    name, table, keys = f"early_{period}", sql.folder / f"early_{period}", ["--by=city", f"--by={period}(seen)"]
    for target in ([table, ICEBERG], [f"geo.{name}", f"--catalog={catalog}"]):
        write(inputs[0], *target, *keys)
        for later in inputs[1:]:
            write(later, *target, "--append")
    assert (
        str(load_catalog("test", type="rest", uri=catalog).load_table(f"geo.{name}").spec().fields[1].transform)
        == period
    )
    database = in_duckdb(table)
    for id, seen in enumerate(times):
        condition = f"seen >= '{seen}' AND seen <= '{seen}'"
        assert database.sql(f"SELECT id FROM t WHERE {condition}").fetchall() == [(id,)]
        assert len(list(in_pyiceberg(table).scan(condition).plan_files())) == 1
        for place in ("disk.db", "rest.geo"):
            assert sql(f"SELECT id FROM {place}.{name} WHERE {condition}") == [{"id": id}]


def test_nanoseconds_are_cut_only_on_request(tmp_path):
    seen = pa.array([1_000_001_999, -1], pa.timestamp("ns", "UTC"))
    pq.write_table(
        pa.table({"id": [1, 2], "seen": seen, "lon": [1, 2], "lat": [1, 2]}), path := tmp_path / "in.parquet"
    )
    assert "--type" in refusal("write", path, "--to", table := tmp_path / "table", ICEBERG)
    write(path, table, ICEBERG, "--type=seen=TIMESTAMPTZ")
    assert [row["seen"] for row in read(table)] == ["1970-01-01T00:00:01.000001Z", "1969-12-31T23:59:59.999999Z"]


def test_version_3_has_the_geometry_type_and_row_ids(sql, tmp_path):
    table = sql.folder / "native"
    write(saved(tmp_path, range(1, 10)), table, "--iceberg-version=3", "--by=city")
    write(saved(tmp_path, range(10, 20)), table, "--append")
    row_ids = "SELECT id, _row_id FROM disk.db.native WHERE city <> 'c0' ORDER BY id"
    before = sql(row_ids)
    geoshard("lake", "delete", table, "--where=id = 3")
    assert sql(row_ids) == before
    assert sql("SELECT count(DISTINCT _row_id) n FROM disk.db.native") == [{"n": 18}]
    [row] = sql("SELECT typeof(geometry) t, hex(st_asbinary(geometry)) wkb FROM disk.db.native WHERE id = 5")
    assert row["t"].startswith("geometry") and shapely.from_wkb(row["wkb"]) == shapely.Point(5, 5)
    found = in_duckdb(table).sql("SELECT geometry::VARCHAR FROM t WHERE geometry && 'POINT (5 5)'::GEOMETRY")
    assert found.fetchall() == [("POINT (5 5)",)]
    assert ids(table, "--bbox=4.5,4.5,5.5,5.5") == [5]
