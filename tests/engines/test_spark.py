"""Real Spark, with two executor processes on loopback."""

import datetime
import decimal
import os
import sys
from pathlib import Path

import geoshard.spark
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from conftest import plain, rows
from geoshard import Error, OptionError, Plan, lake
from geoshard.spark import route, write_lake
from iceberg_engines import TABLE_READERS
from pyspark import TaskContext, cloudpickle
from pyspark.sql import SparkSession, functions

# The optimising compiler would take more time than it saves.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


@pytest.fixture(scope="module")
def spark(store, tmp_path_factory):
    credentials = {name: value for name, value in store[0].items() if name.startswith("AWS_")}
    folder = tmp_path_factory.mktemp("spark")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.sql.warehouse.dir": str(folder),
        "spark.local.dir": str(folder),
        "spark.network.timeout": "600s",
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.executor.extraJavaOptions": QUICK_JVM,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (credentials | {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}).items():
            patch.setenv(name, value)
        cloudpickle.register_pickle_by_value(sys.modules[__name__])
        with SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate() as session:
            yield session


@pytest.fixture
def frame(spark, towns):
    return spark.read.parquet(str(towns)).repartition(3)


def contents(path, names, **options):
    return rows(plain(pq.read_table(path, **options)), names)


def strays(path):
    """All that is neither a file of the manifest nor the lake's own record."""
    listed = {each.relative_to(path) for each in path.rglob("*.parquet")}
    found = {each.relative_to(path.parent) for each in path.parent.rglob("*") if each.is_file()}
    return {str(each) for each in found - {path.name / each for each in listed}}


def windows(towns, with_country):
    table = pq.read_table(towns).take(np.random.default_rng(4).integers(200_000, size=60))
    columns = plain(table)
    for country, place in zip(columns["country_code"], shapely.from_wkb(columns["geometry"]), strict=True):
        sides = f"bbox.xmin <= {place.x + 0.2} AND bbox.xmax >= {place.x - 0.2}"
        sides += f" AND bbox.ymin <= {place.y + 0.2} AND bbox.ymax >= {place.y - 0.2}"
        yield f"SELECT name, geometry FROM t WHERE {sides}" + f" AND country_code = '{country}'" * with_country


def assert_alike(ours, theirs, towns, with_country=False):
    names = pq.read_schema(towns).names
    assert contents(ours, names) == contents(theirs, names)
    checked = lake.check(ours)
    assert checked["problems"] == 0, checked["findings"]
    assert checked["files"] == len(list(ours.rglob("*.parquet")))
    assert strays(ours) == strays(theirs)
    queries = list(windows(towns, with_country))
    read, expected = (lake.scan(path, queries=queries, no_fit=True)["total_bytes"] for path in (ours, theirs))
    print(f"Spark's lake scans {read / expected:.3f} of the bytes")
    assert read <= 1.2 * expected


@pytest.mark.parametrize("layout", ["by column", "by cell", "by area", "unpartitioned"])
def test_a_lake_is_like_one_machines(frame, towns, countries, tmp_path, layout):
    options = {
        "by column": {"by": "country_code", "max_rows": 5000},
        "by cell": {"by_cell": True, "grid": "s2", "resolution": 1, "max_rows": 30_000},
        "by area": {"areas": countries, "area_field": "name", "max_rows": 20_000},
        "unpartitioned": {"max_file_size": "1MB", "min_file_size": "100KB", "row_group_rows": 2048},
    }[layout]
    ours, theirs = tmp_path / "ours" / "lake", tmp_path / "theirs" / "lake"
    written = write_lake(frame, f"file://{ours}", tasks=5, **options)
    assert written["rows"] == lake.write(towns, theirs, **options)["rows"]
    assert_alike(ours, theirs, towns, layout == "by column")


@pytest.mark.parametrize("version", ["1.1", "2.0"])
def test_spark_reads_a_lake_and_can_write_it_afresh(spark, towns, tmp_path, version):
    names = pq.read_schema(towns).names
    lake.write(towns, tmp_path / "lake", by="country_code", max_rows=5000, geoparquet=version)
    write_lake(spark.read.parquet(str(tmp_path / "lake")), tmp_path / "lake", overwrite=True)
    read = plain(spark.read.parquet(str(tmp_path / "lake")).toArrow())
    if version == "2.0":
        # The lake keeps its version, so Spark still finds Parquet's geometry type, and its CRS.
        assert {geometry["srid"] for geometry in read["geometry"]} == {4326}
        read["geometry"] = [geometry["wkb"] for geometry in read["geometry"]]
    assert rows(read, names) == contents(towns, names)


def test_failed_and_repeated_tasks_leave_no_trace(frame, towns, tmp_path, monkeypatch):
    log = tmp_path / "attempts"
    log.mkdir()

    def stage_and_fail(batches, *arguments):
        from geoshard.spark import _write_task

        context, batches = TaskContext.get(), list(batches)
        attempt = (context.partitionId(), context.attemptNumber())
        (log / "-".join(map(str, attempt))).write_text(str(os.getppid()))
        report = _write_task(batches, *arguments)
        if attempt == (0, 0):
            raise RuntimeError("this task fails after it has staged its files")
        if attempt == (1, 0):
            os._exit(1)
        # As a speculative attempt would, it stages the same rows again.
        return _write_task(batches, *arguments) if attempt == (2, 0) else report

    monkeypatch.setattr(geoshard.spark, "_write_task", stage_and_fail)
    ours, theirs = tmp_path / "ours" / "lake", tmp_path / "theirs" / "lake"
    write_lake(frame, ours, by="country_code", max_rows=5000, tasks=4)
    lake.write(towns, theirs, by="country_code", max_rows=5000)
    assert sorted(each.name for each in log.iterdir()) == ["0-0", "0-1", "1-0", "1-1", "2-0", "3-0"]
    assert len({each.read_text() for each in log.iterdir()}) == 2, "both executors took part"
    assert_alike(ours, theirs, towns, with_country=True)


def test_a_staged_file_that_is_gone_fails_the_commit(frame, tmp_path, monkeypatch):
    def write_and_lose(*arguments):
        reports = write(*arguments)
        next(tmp_path.rglob("*.staged")).unlink()
        return reports

    write = geoshard.spark._write
    monkeypatch.setattr(geoshard.spark, "_write", write_and_lose)
    with pytest.raises(Error, match="cannot write"):
        write_lake(frame.where("country_code = 'CH'"), tmp_path / "lake", tasks=1)
    assert list(tmp_path.iterdir()) == []


def test_a_job_that_fails_leaves_the_lake_as_it_was(frame, towns, tmp_path, monkeypatch):
    def stage_and_fail(*arguments):
        from geoshard.spark import _write_task

        _write_task(*arguments)
        raise RuntimeError("every attempt fails")

    def files():
        return {each: each.read_bytes() for each in tmp_path.rglob("*") if each.is_file()}

    lake.write(towns, tmp_path / "lake")
    before = files()
    with pytest.raises(Error, match="already a lake"):
        write_lake(frame, tmp_path / "lake")
    monkeypatch.setattr(geoshard.spark, "_write_task", stage_and_fail)
    with pytest.raises(Exception, match="every attempt fails"):
        write_lake(frame.where("country_code = 'CH'"), tmp_path / "lake", overwrite=True, tasks=1)
    assert files() == before


def test_metres_with_no_crs_fail_the_write(spark, tmp_path):
    rows = [(number, shapely.Point(500_000 + number, 5_200_000).wkb) for number in range(9)]
    metres = spark.createDataFrame(rows, "id long, geometry binary")
    with pytest.raises(Error, match="not in degrees.*crs="):
        write_lake(metres, tmp_path / "lake")
    assert list(tmp_path.iterdir()) == []
    assert write_lake(metres, tmp_path / "lake", crs=32632)["placeless"] == 0


def test_cached_rows_of_the_lake_itself_keep_its_layout_and_sources(spark, tmp_path):
    source, path = tmp_path / "in.csv", tmp_path / ("a long name " * 10 + "100%")
    source.write_text("id,kind,lon,lat\n1,a,1,1\n2,b,2,2\n")
    lake.write(source, path, by="kind")
    cached = spark.read.parquet(str(path)).where("id = 1").cache()
    assert cached.count() == 1
    with pytest.raises(OptionError, match="no checkpoint"):
        write_lake(cached.localCheckpoint(), path, overwrite=True)
    write_lake(cached, path, overwrite=True)
    assert (lake.write(source, path, append=True)["rows"], lake.info(path)["layout"]["column"]) == (0, "kind")

    cached.unpersist()
    stale = spark.read.parquet(str(path))
    lake.write(source, path, append=True, again=True)
    for make in lambda: stale, stale.cache:
        with pytest.raises(Error, match="read it again"):
            write_lake(make(), path, overwrite=True)
    # It then has no more files than Spark has listed.
    assert stale.count() == 1 and lake.compact(path)["files_removed"] == 2
    lake.delete(path, where="id = 2")
    lake.write(path, path, overwrite=True)
    with pytest.raises(Error, match="read it again"):
        write_lake(stale, path, overwrite=True)


def test_an_iceberg_table_is_written_widened_and_replaced(frame, store, towns, tmp_path):
    table, names = tmp_path / "table", pq.read_schema(towns).names
    write_lake(frame.where("geonameid % 2 = 0"), table, table_format="iceberg", by="country_code", max_rows=20_000)
    wider = frame.where("geonameid % 2 = 1").withColumn("small", functions.lit(1).cast("tinyint"))
    assert write_lake(wider, table, append=True, batch_id=1)["files_removed"] == 0
    assert write_lake(wider, table, append=True, batch_id=1)["rows"] == 0
    assert rows(TABLE_READERS["pyiceberg"](table).to_pydict(), names) == contents(towns, names)
    for _ in range(2):
        write_lake(frame.limit(10), "s3://bucket/spark table", table_format="iceberg", overwrite=True)
    assert lake.read("s3://bucket/spark table").num_rows == 10


def test_an_object_store_is_written_and_appended_to(frame, store, towns):
    url, names = "s3://bucket/from spark", pq.read_schema(towns).names
    write_lake(frame.where("geonameid % 2 = 0"), url, by_cell=True, grid="s2", resolution=0)
    write_lake(frame.where("geonameid % 2 = 1"), url, append=True)
    assert contents(url.removeprefix("s3://"), names, filesystem=store[1]) == contents(towns, names)
    assert lake.check(url)["problems"] == 0
    stored = store[1].get_file_info(pa.fs.FileSelector("bucket", recursive=True))
    assert [file.path for file in stored if file.path.endswith(".staged")] == []


def test_every_type_of_column_survives_and_order_is_kept_on_request(spark, tmp_path):
    moment = datetime.datetime(2026, 1, 2, 3, tzinfo=datetime.UTC)
    places = [shapely.Point(-13873.75 + n, 6710349.6 - n).wkb for n in range(100)]
    table = pa.table(
        {
            "id": range(100),
            "a.b `c`": ["x/y", None] * 50,
            "at": [moment] * 100,
            "nested": [{"times": [moment], "price": decimal.Decimal("1.50")}] * 100,
            "tags": pa.array([[("k", "v")]] * 100, pa.map_(pa.string(), pa.string())),
            "place": places,
        }
    )
    typed = spark.createDataFrame(table).withColumn("place", functions.st_geomfromwkb("place", 3857))
    write_lake(typed, tmp_path / "lake", by="a.b `c`", no_cluster=True)
    stored = plain(pq.read_table(tmp_path / "lake"))
    names = table.column_names[:-1]
    assert rows(stored, names) == rows(plain(table), names)
    assert stored["id"] in ([*range(0, 100, 2), *range(1, 100, 2)], [*range(1, 100, 2), *range(0, 100, 2)])
    assert shapely.from_wkb(stored["place"][0]).distance(shapely.Point(-0.12463, 51.50073)) < 1e-4
    assert typed.select(route(Plan(key_field="at"), "place")).first().route.key == "2026-01-02T03:00:00Z"
    routed = typed.select(route(Plan(), "place")).first().route
    assert (routed.key, routed.partition) == Plan().route(shapely.Point(-0.12463, 51.50073))
    with pytest.raises(Error, match="no rows"):
        write_lake(typed.limit(0), tmp_path / "empty")
    assert not Path(tmp_path / "empty").exists()


def test_a_column_routes_as_a_plan_does(spark, frame, towns):
    source = pq.read_table(towns)
    plans = [Plan.learn(towns), Plan(key_field="country_code")]
    routed = frame.select("geonameid", *(route(plan).alias(f"r{n}") for n, plan in enumerate(plans))).toArrow()
    for number, plan in enumerate(plans):
        expected = dict(zip(source["geonameid"].to_pylist(), plan.route_table(source).to_pylist(), strict=True))
        assert dict(zip(routed["geonameid"].to_pylist(), routed[f"r{number}"].to_pylist(), strict=True)) == expected
    points = spark.createDataFrame([(-122.4194, 37.7749), (500.0, 0.0)], "x double, y double")
    good, bad = points.select(route(Plan(), lon="x", lat=points.y)).select("route.*").collect()
    assert tuple(good) == ("86283082fffffff", 3, None)
    assert (bad.key, bad.partition, "out of range" in bad.error) == (None, None, True)
    with pytest.raises(OptionError):
        route(Plan(), lon="x")


def test_a_batch_that_runs_twice_lands_once_and_each_query_has_ids_of_its_own(spark, towns, tmp_path):
    source, path = tmp_path / "source", tmp_path / "lake"
    source.mkdir()
    pq.write_table(pq.read_table(towns)[:100], source / "first.parquet")

    def twice(batch, number):
        for _ in range(2):
            write_lake(batch, path, append=True, batch_id=number)

    for query in "ab":
        stream = spark.readStream.schema(spark.read.parquet(str(source)).schema).parquet(str(source)).writeStream
        stream = stream.option("checkpointLocation", str(tmp_path / query)).trigger(availableNow=True)
        stream.foreachBatch(twice).start().awaitTermination()
    assert lake.info(path)["rows"] == 200


def test_a_new_column_and_an_odd_value_rewrite_the_older_files_and_a_rewrite_keeps_the_layout(spark, towns, tmp_path):
    path, few = tmp_path / "lake", spark.read.parquet(str(towns)).where("country_code = 'LI'")
    count = write_lake(few, path, by="country_code", append=True, batch_id="first")["rows"]
    later = few.withColumns({"country_code": functions.lit("São Tomé"), "rank": functions.lit(1)})
    assert write_lake(later, path, append=True)["rows_rewritten"] == count
    assert lake.read(path, where="rank IS NULL AND country_code = 'LI'").num_rows == count
    write_lake(spark.read.parquet(str(path)), path, overwrite=True)
    info = lake.info(path)
    assert (info["rows"], info["layout"]["keys"]) == (2 * count, ["country_code_key"])
    assert (info["sources"]["batches"], lake.check(path)["problems"]) == (["first"], 0)


def test_time_keys_are_in_utc_and_a_rewrite_keeps_them(spark, towns, tmp_path):
    path, few = tmp_path / "lake", spark.read.parquet(str(towns)).where("country_code = 'LI'")
    # In the session's zone it is the next day.
    few = few.withColumn("seen", functions.lit(datetime.datetime(2026, 1, 1, 23, tzinfo=datetime.UTC)))
    count = write_lake(few, path, by=["day(seen)", "country_code"], cluster_by="population:2")["rows"]
    write_lake(few, path, append=True)
    write_lake(spark.read.parquet(str(path)), path, overwrite=True)
    [file] = path.rglob("*.parquet")
    assert file.parent == path / "seen_day=2026-01-01" / "country_code=LI"
    info = lake.info(path)
    assert (info["rows"], info["layout"]["cluster_by"]) == (2 * count, ["population:2"])
