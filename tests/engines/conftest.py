"""The lakes that geoshard writes, opened in the engines that people use. CONTRIBUTING.md says what they need."""

import json
import os
import subprocess
from pathlib import Path

import duckdb
import geopandas as gpd
import polars as pl
import pyarrow.parquet as pq
import pytest
import sedonadb
from iceberg_engines import catalog, sql  # noqa: F401 (fixtures)
from seaweed import store  # noqa: F401 (a fixture)

SHARED = Path(os.environ["GEOSHARD_SHARED"])
BINARY = os.environ["GEOSHARD_BINARY"]


def geoshard(*arguments, status=0, env=None):
    done = subprocess.run([BINARY, *map(str, arguments)], capture_output=True, text=True, env=env)
    assert done.returncode == status, done.stderr + done.stdout[-3000:]
    return done


def write(source, lake, *flags, **options):
    return json.loads(geoshard("lake", "write", source, "--to", lake, "--json", *flags, **options).stdout)


def duck():
    return duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})


def scan(lake):
    return f"read_parquet('{lake}/**/*.parquet', hive_partitioning = true)"


def read_with_duckdb(lake):
    return duck().sql(f"FROM {scan(lake)}").to_arrow_table().to_pydict()


def read_with_geopandas(lake):
    frame = gpd.read_parquet(lake).to_wkb().astype(object)
    return frame.where(frame.notna(), None).to_dict("list")


# Each gives a dictionary of columns, with geometries as WKB.
READERS = {
    "duckdb": read_with_duckdb,
    "sedonadb": lambda lake: plain(sedonadb.connect().read_parquet(str(lake)).to_arrow_table()),
    "pyarrow": lambda lake: plain(pq.read_table(lake)),
    "geopandas": read_with_geopandas,
    "polars": lambda lake: (
        pl.scan_parquet(f"{lake}/**/*.parquet", hive_partitioning=True).collect().to_dict(as_series=False)
    ),
}


def plain(table):
    def values(column):
        return [value for chunk in column.chunks for value in getattr(chunk, "storage", chunk).to_pylist()]

    return {name: values(table[name]) for name in table.column_names}


def rows(columns, names):
    """The rows in the order of their first column."""

    def value(cell):
        return getattr(cell, "wkb", cell)

    return sorted(
        zip(*([value(cell) for cell in columns[name]] for name in names), strict=True), key=lambda row: row[0]
    )


@pytest.fixture(params=READERS)
def read(request):
    return READERS[request.param]


@pytest.fixture(scope="session")
def towns():
    return SHARED / "data" / "towns.parquet"


@pytest.fixture(scope="session")
def countries():
    return SHARED / "data" / "countries.parquet"


def pytest_addoption(parser):
    parser.addoption("--every-crs", action="store_true", help="compare every known CRS with PROJ, and not a sample")
