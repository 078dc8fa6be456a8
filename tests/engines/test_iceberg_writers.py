"""Iceberg tables, beside the engines that change them and roll them back."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import shapely
from conftest import geoshard, write
from iceberg_engines import TABLE_READERS, in_pyiceberg, run_in_pyspark
from iceberg_tables import ICEBERG, ids, read, refusal, saved
from test_lake_model import Model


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
