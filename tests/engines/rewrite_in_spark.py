"""A Spark job that replaces an Iceberg table with some of its own rows."""

import sys

import pytest
from geoshard import Error
from geoshard.spark import write_lake
from pyspark.sql import SparkSession

warehouse, runtime, earlier = sys.argv[1:]
settings = {
    "driver.host": "127.0.0.1",
    "driver.bindAddress": "127.0.0.1",
    "driver.extraClassPath": runtime,
    "ui.enabled": "false",
    "sql.shuffle.partitions": "1",
    "sql.catalog.disk": "org.apache.iceberg.spark.SparkCatalog",
    "sql.catalog.disk.type": "hadoop",
    "sql.catalog.disk.warehouse": warehouse,
}
builder = SparkSession.builder.master("local[1]").config(map={f"spark.{name}": own for name, own in settings.items()})
with builder.getOrCreate() as spark:
    with pytest.raises(Error, match="earlier snapshot"):
        write_lake(spark.sql(f"FROM disk.db.own VERSION AS OF {earlier}"), f"{warehouse}/db/own", overwrite=True)
    with pytest.raises(Error, match="no checkpoint"):
        write_lake(spark.table("disk.db.own").localCheckpoint(), f"{warehouse}/db/own", overwrite=True)
    write_lake(spark.table("disk.db.own").where("id != 2").cache(), f"{warehouse}/db/own", overwrite=True)
