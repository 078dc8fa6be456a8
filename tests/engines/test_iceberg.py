"""Iceberg tables, in the engines that read them and beside the engines that change them."""

import datetime as dt
import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from conftest import geoshard, write
from iceberg_engines import TABLE_READERS, in_duckdb, in_pyiceberg, run_in_pyspark
from pyiceberg.catalog import load_catalog
from pyiceberg.table import StaticTable
from test_lake_model import Model

ICEBERG = "--table-format=iceberg"
WINDOW = "bbox.xmin <= 9.7 AND bbox.xmax >= 9.4 AND bbox.ymin <= 47.3 AND bbox.ymax >= 47"


def saved(folder, ids, **columns):
    path = folder / f"{uuid.uuid4()}.jsonl"
    rows = ({"id": id, "city": f"c{id % 3}", "lon": id % 170, "lat": id % 80} | columns for id in ids)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read(table, *flags, **options):
    lines = geoshard("lake", "read", table, *flags, **options).stdout.splitlines()
    return sorted((json.loads(line)["properties"] for line in lines), key=lambda row: row["id"])


def ids(table, *flags, **options):
    return [row["id"] for row in read(table, *flags, **options)]


def refusal(*arguments, status=1, **options):
    return geoshard("lake", *arguments, status=status, **options).stderr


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


def test_the_work_of_another_engine_is_kept(sql, tmp_path):
    table, name = sql.folder / "shared", "disk.db.shared"
    first = saved(tmp_path, range(1, 7), old="stale", speed=1)
    write(first, table, ICEBERG, "--by=city")
    point = shapely.Point(100, 50).wkb_hex
    sql(f"INSERT INTO {name} (id, city, geometry) VALUES (100, 'new', X'{point}')")
    for change in ("RENAME COLUMN speed TO pace", "DROP COLUMN old", "ADD COLUMN old STRING"):
        sql(f"ALTER TABLE {name} {change}")
    assert ids(table, "--bbox=99,49,101,51") == [100]
    assert (read(table)[0]["pace"], read(table)[0].get("old"), read(table)[0].get("speed")) == (1, None, None)
    assert "no bbox" in geoshard("lake", "check", table, status=3).stdout
    assert "lake compact" in refusal("write", saved(tmp_path, [8]), "--to", table, "--append", "--replace-partitions")

    write(saved(tmp_path, [7], pace=2), table, "--append")
    sql("CALL disk.system.rewrite_data_files(table => 'db.shared', options => map('rewrite-all', 'true'))")
    sql("CALL disk.system.expire_snapshots(table => 'db.shared', older_than => TIMESTAMP '2100-01-01 00:00:00')")
    assert write(first, table, "--append")["rows"] == 0
    write(saved(tmp_path, [2], pace=9), table, "--append", "--upsert-by=id")
    geoshard("lake", "delete", table, "--where=id = 3")
    geoshard("lake", "compact", table)
    geoshard("lake", "expire", table, "--older-than=0s")
    geoshard("lake", "check", table)
    assert sql(f"SELECT sum(id) id, sum(pace) pace, count(bbox) n FROM {name}") == [{"id": 125, "pace": 15, "n": 7}]
    assert len(list(table.rglob("*.parquet"))) == len(sql(f"SELECT file_path FROM {name}.files"))

    sql(f"ALTER TABLE {name} SET TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')")
    sql(f"DELETE FROM {name} WHERE id = 4")
    assert "delete files" in refusal("read", table) and "delete files" in refusal("compact", table)
    options = "map('rewrite-all', 'true', 'remove-dangling-deletes', 'true')"
    sql(f"CALL disk.system.rewrite_data_files(table => 'db.shared', options => {options})")
    sql("CALL disk.system.rewrite_position_delete_files(table => 'db.shared', options => map('rewrite-all', 'true'))")
    assert ids(table) == [1, 2, 5, 6, 7, 100]


def test_a_rollback_takes_the_receipts_back_and_a_tag_keeps_its_files(sql, tmp_path):
    table, second = sql.folder / "undone", saved(tmp_path, [2])
    write(saved(tmp_path, [1]), table, ICEBERG)
    first = in_pyiceberg(table).current_snapshot().snapshot_id
    write(second, table, "--append")
    sql("ALTER TABLE disk.db.undone CREATE TAG both")
    sql(f"CALL disk.system.rollback_to_snapshot('db.undone', {first})")
    assert ids(table) == [1] and write(second, table, "--append")["rows"] == 1
    geoshard("lake", "compact", table)
    geoshard("lake", "expire", table, "--older-than=0s")
    assert sql("SELECT sum(id) n FROM disk.db.undone VERSION AS OF 'both'") == [{"n": 3}]


class Undoer:
    """Spark, at work on one table."""

    def __init__(self, sql, name):
        self.sql, self.name, self.table = sql, f"disk.db.{name}", sql.folder / name

    def now(self):
        return in_pyiceberg(self.table).current_snapshot().snapshot_id

    def call(self, procedure, *arguments):
        self.sql(f"CALL disk.system.{procedure}({', '.join(map(str, [f'table => {self.name!r}', *arguments]))})")

    def roll_back(self, snapshot):
        self.call("rollback_to_snapshot", f"snapshot_id => {snapshot}")

    def copy_a_row(self):
        self.sql(f"INSERT INTO {self.name} SELECT * FROM {self.name} WHERE id = 1 LIMIT 1")

    def set(self, name, value):
        self.sql(f"ALTER TABLE {self.name} SET TBLPROPERTIES ('{name}' = '{value}')")

    def compact(self):
        self.call("rewrite_data_files", "options => map('rewrite-all', 'true')")

    def expire(self):
        self.call("expire_snapshots", "older_than => TIMESTAMP '2100-01-01 00:00:00'")

    def append(self, path):
        return write(path, self.table, "--append", ICEBERG)["rows"]


def test_engines_refuse_to_roll_back_across_another_type(sql, tmp_path):
    spark, wider = Undoer(sql, "retyped"), saved(tmp_path, [2], n=1.5)
    write(saved(tmp_path, [1], n=1), spark.table, ICEBERG, "--by=n")
    spark.copy_a_row()
    theirs = spark.now()
    geoshard("lake", "expire", spark.table, "--older-than=0s")
    spark.append(wider)
    with pytest.raises(AssertionError, match="not an ancestor"):
        spark.roll_back(theirs)
    assert sql(f"SELECT sum(n) n FROM {spark.name} VERSION AS OF {theirs}") == [{"n": 2}]

    spark.call("set_current_snapshot", f"snapshot_id => {theirs}")
    assert [row["n"] for row in read(spark.table)] == [1, 1]
    assert geoshard("normalize", spark.table).stdout.count('"n":1') == 2
    assert "lake compact" in geoshard("lake", "check", spark.table, status=3).stdout
    geoshard("lake", "compact", spark.table)
    assert sql(f"SELECT sum(n) n FROM {spark.name}") == [{"n": 2}] and spark.append(wider) == 1
    spark.expire()
    assert sql(f"SELECT sum(n) n FROM {spark.name}") == [{"n": 3.5}]


def test_a_rollback_is_known_after_more_commits_and_an_expiry(sql, tmp_path):
    spark, (first, second) = Undoer(sql, "back"), (saved(tmp_path, [n]) for n in (1, 2))
    spark.append(first)
    for expire in spark.expire, lambda: geoshard("lake", "expire", spark.table, "--older-than=0s"):
        before = spark.now()
        assert spark.append(second) == 1
        spark.roll_back(before)
        spark.copy_a_row()
        spark.compact()
        expire()
        assert spark.append(first) == 0
    assert spark.append(second) == 1

    # With no rollback, the same history takes nothing back.
    for expire in spark.expire, lambda: geoshard("lake", "expire", spark.table, "--older-than=0s"):
        spark.copy_a_row()
        spark.compact()
        expire()
        assert spark.append(second) == 0
    assert ids(spark.table) == [1] * 5 + [2]


def test_a_table_whose_history_is_gone_is_refused_unless_its_files_tell(sql, tmp_path):
    spark, (first, second) = Undoer(sql, "gone"), (saved(tmp_path, [n]) for n in (1, 2))

    def forget():
        spark.expire()
        spark.set("comment", spark.now())

    spark.append(first)
    spark.set("write.metadata.previous-versions-max", 1)
    for change in spark.copy_a_row, spark.compact:
        spark.append(saved(tmp_path, [len(ids(spark.table)) + 10]))
        change()
        spark.copy_a_row()
        forget()
        assert spark.append(first) == 0
    before = spark.now()
    spark.append(second)
    spark.roll_back(before)
    # It then has as many rows as before the rollback.
    spark.copy_a_row()
    spark.compact()
    forget()
    assert "geoshard.trust-state" in refusal("write", second, "--to", spark.table, "--append")
    assert second.name in geoshard("lake", "info", spark.table, "--json").stdout
    geoshard("lake", "check", spark.table, status=3)
    spark.set("geoshard.trust-state", "true")
    assert write(second, spark.table, "--append", "--again")["rows"] == 1
    assert in_pyiceberg(spark.table).properties["geoshard.trust-state"] == "false"


def test_a_cherry_picked_input_is_known(sql, tmp_path):
    spark, inputs, snapshots = Undoer(sql, "picked"), [saved(tmp_path, [n]) for n in range(4)], []
    for path in inputs:
        spark.append(path)
        snapshots.append(spark.now())
    spark.roll_back(snapshots[0])
    spark.call("cherrypick_snapshot", f"snapshot_id => {snapshots[2]}")
    assert [spark.append(path) for path in inputs[:3]] == [0, 1, 0]
    spark.call("cherrypick_snapshot", f"snapshot_id => {snapshots[3]}")
    spark.expire()
    assert spark.append(inputs[3]) == 0 and ids(spark.table) == [0, 1, 2, 3]

    growing, before = tmp_path / "growing.jsonl", spark.now()
    for rows in [7], [7, 8]:
        saved(tmp_path, rows).replace(growing)
        spark.append(growing)
    last = spark.now()
    spark.roll_back(before)
    spark.call("cherrypick_snapshot", f"snapshot_id => {last}")
    assert "cherry-picked" in refusal("write", growing, "--to", spark.table, "--append")
    spark.set("geoshard.trust-state", "true")
    assert [spark.append(saved(tmp_path, [n])) for n in (20, 21)] == [1, 1]


@pytest.mark.parametrize("is_in_catalog", [False, True])
def test_a_changed_type_leaves_no_order_key_or_branch_without_its_column(catalog, sql, tmp_path, is_in_catalog):
    name = "rest.db.ordered" if is_in_catalog else "disk.db.ordered"
    table, flags = ("db.ordered", [f"--catalog={catalog}"]) if is_in_catalog else (sql.folder / "ordered", [])
    wider = saved(tmp_path, [2], n=1.5)
    write(saved(tmp_path, [1], n=1), table, ICEBERG, *flags)
    for change in "WRITE ORDERED BY n", "ADD PARTITION FIELD bucket(4, n)", "CREATE BRANCH side":
        sql(f"ALTER TABLE {name} {change}")
    sql(f"INSERT INTO {name} SELECT * FROM {name}")
    assert '"side"' in refusal("write", wider, "--to", table, "--append", *flags)
    sql(f"ALTER TABLE {name} DROP BRANCH side")
    assert any("sort order" in note for note in write(wider, table, "--append", *flags)["notes"])
    assert sql(f"SELECT sum(n) n FROM {name}") == [{"n": 3.5}]
    if not is_in_catalog:
        assert all(sum(reader(table)["n"].to_pylist()) == 3.5 for reader in TABLE_READERS.values())


def test_every_reader_opens_a_table_that_has_lost_the_column_of_its_key(tmp_path):
    table = tmp_path / "table"
    write(saved(tmp_path, [1], zone=1), table, ICEBERG, "--by=zone")
    write(saved(tmp_path, [2]), table, "--overwrite")
    assert all(reader(table)["id"].to_pylist() == [2] for reader in TABLE_READERS.values())


def test_write_lake_from_the_table_itself_keeps_its_layout_and_receipts(tmp_path):
    table, inputs = tmp_path / "db" / "own", [saved(tmp_path, [1, 2]), saved(tmp_path, [3])]
    write(inputs[0], table, ICEBERG, "--by=city")
    earlier = in_pyiceberg(table).current_snapshot().snapshot_id
    write(inputs[1], table, "--append")
    columns = in_pyiceberg(table).schema()
    run_in_pyspark("rewrite_in_spark.py", tmp_path, str(earlier))
    assert [write(path, table, "--append")["rows"] for path in inputs] == [0, 0] and ids(table) == [1, 3]
    assert (in_pyiceberg(table).schema(), in_pyiceberg(table).spec().fields[0].name) == (columns, "city")


def test_another_engines_table_is_an_input_and_no_target(sql, tmp_path):
    sql(
        "CREATE TABLE disk.db.theirs (id INT, kind STRING, lon DOUBLE, lat DOUBLE) PARTITIONED BY (kind, bucket(4, id))"
    )
    sql("INSERT INTO disk.db.theirs VALUES (1, 'a', 1, 1), (2, 'a', 2, 2), (3, 'b', 3, 3)")
    sql("DELETE FROM disk.db.theirs WHERE id = 2")
    table = sql.folder / "theirs"
    write(table, tmp_path / "lake")
    assert read(tmp_path / "lake") == [{"id": n, "kind": kind, "lon": n, "lat": n} for n, kind in ((1, "a"), (3, "b"))]
    assert len(geoshard("key", table).stdout.splitlines()) == 2
    assert ids(table / "metadata" / "v2.metadata.json") == [1, 2, 3]
    assert "another engine created" in refusal("write", saved(tmp_path, [4]), "--to", table, "--overwrite")


def test_the_model_holds_with_spark_as_the_second_writer(sql, tmp_path):
    model = Model(0, sql.folder / "model", tmp_path, None, [ICEBERG])
    model.append()

    def insert(row):
        x, y = row["lon"], row["lat"]
        box = f"named_struct('xmin', {x} - 0.01, 'ymin', {y} - 0.01, 'xmax', {x} + 0.01, 'ymax', {y} + 0.01)"
        values = f"{row['id']}, '{row['city']}', DATE '{row['day']}', {x}, {y}, X'{shapely.Point(x, y).wkb_hex}', {box}"
        sql(f"INSERT INTO disk.db.model (id, city, day, lon, lat, geometry, bbox) VALUES ({values})")

    def compact():
        model.run("lake", "compact", model.lake)

    for step in [model.append, compact, model.upsert, model.two_writers, model.grow, compact]:
        row = model.row() | {"id": 10**6 + model.next_id, "speed": None, "seen": None}
        with ThreadPoolExecutor(1) as pool:
            inserted = pool.submit(insert, row)
            step()
            inserted.result()
        model.rows[row["id"]] = row
        model.delete()
        model.check_a_read()
    model.check(model.lake, TABLE_READERS)
    assert sql("SELECT count(*) n FROM disk.db.model") == [{"n": len(model.rows)}]


def test_every_command_commits_through_the_rest_catalog(catalog, sql, tmp_path):
    name, at = "geo.eu.places", f"--catalog={catalog}"
    batches = [saved(tmp_path, range(n, n + 10)) for n in range(0, 40, 10)]
    # They race to create it, and two have the same rows.
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda path: write(path, name, at, "--append", "--by=city"), [*batches, batches[0]]))
    assert ids(name, at) == list(range(40))
    write(saved(tmp_path, [5], note="new"), name, at, "--append", "--upsert-by=id")
    sql(f"DELETE FROM rest.{name} WHERE id = 6")
    geoshard("lake", "delete", name, at, "--where=id >= 30")
    geoshard("lake", "compact", name, at)
    write(f"iceberg+{catalog}/{name}", name, at, "--overwrite", "--by=lat")
    assert json.loads(geoshard("lake", "expire", name, at, "--older-than=0s", "--json").stdout)["snapshots"] > 6
    assert write(batches[1], name, at, "--append")["rows"] == 0
    geoshard("lake", "check", name, at)
    table = load_catalog("test", type="rest", uri=catalog).load_table(name)
    assert (len(table.snapshots()), table.spec().fields[0].name, table.scan().to_arrow().num_rows) == (1, "lat", 29)
    assert sql(f"SELECT id FROM rest.{name} WHERE note = 'new'") == [{"id": 5}]
    assert "catalog" in refusal("read", table.location().removeprefix("file://"))
    write(batches[0], "geo.native", at, "--iceberg-version=3")
    write(batches[1], "geo.native", at, "--append")
    assert sql("SELECT count(DISTINCT _row_id) n FROM rest.geo.native") == [{"n": 20}]


def test_a_login_is_sent_and_a_lost_answer_adds_nothing_twice(catalog, tmp_path):
    class Gateway(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.path == "/v1/oauth/tokens":
                status, answer = 200 if b"client_secret=s%2Fcret" in body else 401, b'{"access_token":"granted"}'
            elif self.headers["Authorization"] != "Bearer granted":
                status, answer = 401, b"{}"
            else:
                try:
                    reply = urlopen(Request(catalog + self.path, body or None, {"Content-Type": "application/json"}))
                except HTTPError as error:
                    reply = error
                with reply:
                    status, answer = 504 if b"add-snapshot" in body else reply.status, reply.read()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(answer)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        at = f"--catalog=http://127.0.0.1:{server.server_port}"
        assert "GEOSHARD_CATALOG_TOKEN" in refusal("info", "geo.guarded", at, env={})
        assert "wrong" not in refusal("info", "geo.guarded", at, env={"GEOSHARD_CATALOG_CREDENTIAL": "me:wrong"})
        write(saved(tmp_path, [1]), "geo.guarded", at, env={"GEOSHARD_CATALOG_CREDENTIAL": "me:s/cret"})
        write(saved(tmp_path, [2]), "geo.guarded", at, "--append", env={"GEOSHARD_CATALOG_TOKEN": "granted"})
        server.shutdown()
    assert ids("geo.guarded", f"--catalog={catalog}") == [1, 2]


def test_a_reader_in_a_store_sees_only_committed_counts(store, tmp_path):
    (env, _), table = store, "s3://bucket/watched"
    login = {"access-key-id": "ACCESS_KEY_ID", "secret-access-key": "SECRET_ACCESS_KEY", "endpoint": "ENDPOINT"}
    settings = {f"s3.{name}": env[f"AWS_{own}"] for name, own in (login | {"region": "REGION"}).items()}
    write(saved(tmp_path, range(100)), table, ICEBERG, "--by=city", env=env)

    def change():
        for turn in range(1, 7):
            write(saved(tmp_path, range(100 * turn, 100 * turn + 100)), table, "--append", env=env)
            geoshard("lake", "delete", table, f"--where=id BETWEEN {100 * turn} AND {100 * turn + 9}", env=env)
            geoshard("lake", "compact", table, env=env)

    seen = set()
    with ThreadPoolExecutor(1) as pool:
        changing = pool.submit(change)
        while not changing.done():
            seen.add(StaticTable.from_metadata(table, settings).scan(selected_fields=["id"]).to_arrow().num_rows)
        changing.result()
    assert len(seen) > 2 and seen <= {100 + 90 * turn + more for turn in range(7) for more in (0, 100)}

    write(saved(tmp_path, range(9)), "s3://bucket/listed", env=env)
    assert "--table-format iceberg" in refusal("delete", "s3://bucket/listed", "--where=id = 1", env=env)
    geoshard("lake", "delete", "s3://bucket/listed", "--where=id = 1", "--no-readers", env=env)
