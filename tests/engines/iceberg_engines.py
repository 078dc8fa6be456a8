"""Iceberg's own REST catalog and Spark runtime, from Maven and on loopback, and the readers of a table."""

import json
import os
import subprocess
import sys
from pathlib import Path

import duckdb
import duckdb_extensions
import polars as pl
import pytest
from pyiceberg.table import StaticTable

os.environ["POLARS_ICEBERG_PLANNER"] = "pyiceberg"
JAVA = Path(__file__).resolve().parent / "java"
JARS = JAVA.parents[2] / "target" / "iceberg"


def jars(name):
    if not (JARS / name / "resolved").exists():
        maven = ["mvn", "--batch-mode", "--quiet", "--file", JAVA / f"{name}-pom.xml", "dependency:copy-dependencies"]
        subprocess.run([*maven, f"-DoutputDirectory={JARS / name}"], check=True)
        (JARS / name / "resolved").touch()
    return JARS / name


def run_in_pyspark(program, warehouse, *arguments):
    """Iceberg has no runtime for the PySpark of the other tests."""
    package = JARS / "pyspark"
    if not package.exists():
        install = ["pip", "install", "--quiet", "--no-deps", "--target", package, "pyspark==4.1.4"]
        subprocess.run([sys.executable, "-m", *install], check=True)
    runtime = next(jars("spark").glob("iceberg-spark-runtime-*.jar"))
    env = {"PYTHONPATH": package, "SPARK_HOME": package / "pyspark", "PYSPARK_PYTHON": sys.executable}
    env |= {"SPARK_LOCAL_IP": "127.0.0.1", "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
    command = [sys.executable, JAVA.parent / program, warehouse, runtime, *arguments]
    subprocess.run(command, env=os.environ | env, cwd=warehouse, check=True)


def java(name, program, folder, *arguments, settings=None):
    opened = [f"--add-opens=java.base/{each}=ALL-UNNAMED" for each in ("sun.nio.ch", "java.nio", "sun.util.calendar")]
    flags = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx2g", "-Dfile.encoding=UTF-8", *opened]
    flags += [f"-D{key}={value}" for key, value in (settings or {}).items()]
    with (folder / f"{name}.log").open("w") as log:
        return subprocess.Popen(
            ["java", *flags, "-cp", jars(name) / "*", JAVA / program, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            cwd=folder,
            env=os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"},
        )


class Spark:
    """It has the tables in `warehouse`'s folder `db` as `disk.db.NAME`, and a REST catalog's as `rest.…`."""

    def __init__(self, warehouse, catalog=None):
        settings = {
            "driver.host": "127.0.0.1",
            "driver.bindAddress": "127.0.0.1",
            "ui.enabled": "false",
            "sql.shuffle.partitions": "1",
            "sql.adaptive.enabled": "false",
            "sql.session.timeZone": "UTC",
            "sql.geospatial.enabled": "true",
            "sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        }
        catalogs = {"disk": {"type": "hadoop", "warehouse": warehouse}}
        if catalog:
            catalogs["rest"] = {"type": "rest", "uri": catalog, "io-impl": "org.apache.iceberg.hadoop.HadoopFileIO"}
        for name, own in catalogs.items():
            settings[f"sql.catalog.{name}"] = "org.apache.iceberg.spark.SparkCatalog"
            settings |= {
                f"sql.catalog.{name}.{key}": value for key, value in (own | {"cache-enabled": "false"}).items()
            }
        self.folder = warehouse / "db"
        self.process = java("spark", "Sql.java", warehouse, settings={f"spark.{k}": v for k, v in settings.items()})

    def __call__(self, sql):
        print(sql, file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        assert not isinstance(answer, dict), answer
        return answer

    def close(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    folder = tmp_path_factory.mktemp("catalog")
    with java("catalog", "Catalog.java", folder, folder) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


@pytest.fixture(scope="module")
def sql(catalog, tmp_path_factory):
    spark = Spark(tmp_path_factory.mktemp("warehouse"), catalog)
    yield spark
    spark.close()


def in_pyiceberg(table):
    return StaticTable.from_metadata(str(table))


def in_duckdb(table):
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    for name in ("avro", "iceberg"):
        duckdb_extensions.import_extension(name, con=database)
        database.load_extension(name)
    database.execute(f"SET TimeZone = 'UTC'; CREATE VIEW t AS FROM iceberg_scan('{table}')")
    return database


# Each gives an Arrow table.
TABLE_READERS = {
    "pyiceberg": lambda table: in_pyiceberg(table).scan().to_arrow(),
    "polars": lambda table: pl.scan_iceberg(in_pyiceberg(table)).collect().to_arrow(),
    "duckdb": lambda table: in_duckdb(table).sql("FROM t").to_arrow_table(),
}
