"""`lake scan` against the bytes that real engines read, and its rewrites against their results."""

import json
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
import sedonadb
from conftest import SHARED, duck, geoshard, scan, write

SELECT = "SELECT count(*), max(name), sum(population) FROM features f WHERE "
BOX = "ST_MakeEnvelope(9.1, 47.2, 10.3, 48.4)"


def read_so_far():
    return int(Path("/proc/self/io").read_text().split()[1])


def on_duckdb(lake, query):
    settings = ["autoinstall_known_extensions", "autoload_known_extensions", "enable_external_file_cache"]
    with duckdb.connect(config=dict.fromkeys(settings, False)) as db:
        if "ST_" in query:
            db.load_extension("spatial")
        before = read_so_far()
        return db.execute(query.replace("FROM features", f"FROM {scan(lake)}")).fetchall(), read_so_far() - before


def on_sedona(lake, query):
    db = sedonadb.connect()
    before = read_so_far()
    db.read_parquet(str(lake)).to_view("features")
    return db.sql(query).to_arrow_table().to_pylist(), read_so_far() - before


ENGINES = {"duckdb": on_duckdb, "sedona": on_sedona}


def estimate(lake, queries, engine, folder):
    (folder / "log.sql").write_text(";\n".join(queries))
    return json.loads(
        geoshard("lake", "scan", lake, folder / "log.sql", "--engine", engine, "--json", "--no-fit").stdout
    )


@pytest.fixture(scope="module")
def lakes(towns, countries, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lakes")
    dated = folder / "dated.parquet"
    duck().sql(
        f"""SELECT *, DATE '2023-12-29' + (population % 6)::INT AS load_date,
        lpad((population % 3)::TEXT, 2, '0') AS fips,
        TIMESTAMP '2020-01-01' + to_hours(geonameid // 200) AS ingested_at FROM '{towns}' ORDER BY geonameid"""
    ).to_parquet(str(dated))
    write(towns, folder / "cells", "--row-group-rows", 2048)
    write(towns, folder / "native", "--row-group-rows", 2048, "--geoparquet", "2.0")
    write(towns, folder / "countries", "--by", "country_code", "--row-group-rows", 2048)
    write(dated, folder / "dates", "--by", "load_date")
    write(dated, folder / "months", "--by", "fips", "--by", "month(load_date)")
    write(dated, folder / "arrival", "--by", "fips", "--no-cluster", "--row-group-rows", 2048)
    write(countries, folder / "shapes", "--row-group-rows", 8)
    subprocess.run([sys.executable, SHARED / "bench/peers.py", "lake-duckdb", towns, folder / "duckdb"], check=True)
    return folder


@pytest.mark.parametrize("lake", ["cells", "countries", "duckdb"])
@pytest.mark.parametrize(("engine", "tolerance"), [("duckdb", 0.2), ("sedona", 0.3)])
def test_the_estimate_is_near_the_bytes_really_read(lakes, lake, engine, tolerance, towns, tmp_path):
    table = pq.read_table(towns, columns=["geometry", "country_code"])
    rows = table.take(np.random.default_rng(0).integers(len(table), size=6)).to_pylist()
    windows = []
    for row in rows:
        (x, y), r = np.frombuffer(row["geometry"][5:]).round(3), 0.125
        windows.append(
            f"bbox.xmin <= {x + r} AND bbox.xmax >= {x - r} AND bbox.ymin <= {y + r} AND bbox.ymax >= {y - r}"
            if engine == "duckdb"
            else f"ST_Intersects(geometry, ST_MakeEnvelope({x - r}, {y - r}, {x + r}, {y + r}, 4326))"
        )
    scoped = [f"country_code = '{row['country_code']}' AND {box}" for row, box in zip(rows, windows, strict=True)]
    for conditions in (windows, scoped, ["population >= 0"]):
        queries = [SELECT + condition for condition in conditions]
        real = np.mean([ENGINES[engine](lakes / lake, query)[1] for query in queries])
        assert estimate(lakes / lake, queries, engine, tmp_path)["mean_bytes"] == pytest.approx(real, rel=tolerance)


@pytest.mark.parametrize(
    ("engine", "lake", "condition", "code"),
    [
        ("duckdb", "cells", f"ST_Intersects(f.geometry, {BOX})", "ignored_spelling"),
        ("duckdb", "cells", f"geometry && {BOX}", "ignored_spelling"),
        ("duckdb", "native", "ST_DWithin(geometry, ST_Point(9.5, 47.1), 0.3)", "ignored_spelling"),
        ("duckdb", "shapes", f"ST_Overlaps({BOX}, geometry)", "ignored_spelling"),
        ("duckdb", "cells", "ST_X(geometry) BETWEEN 9.1 AND 9.7", "function_around_column"),
        ("duckdb", "cells", "bbox['xmin'] > 170.1", "ignored_spelling"),
        ("duckdb", "cells", "bbox.xmin BETWEEN 9.1::DOUBLE AND 9.52154e0", "wrong_literal_type"),
        ("duckdb", "months", "load_date >= '2024-01-03'", "derived_key"),
        ("duckdb", "months", "load_date = DATE '2023-12-31'", "derived_key"),
        ("duckdb", "months", "fips = '01'", "derived_key"),
        ("duckdb", "arrival", "fips = 1", "derived_key"),
        ("duckdb", "arrival", "year(ingested_at) = 2021", "function_around_column"),
        (
            "sedona",
            "cells",
            "bbox.xmin > 9.1 AND bbox.xmin < 10.3 AND f.bbox.ymin BETWEEN 47 AND 48",
            "ignored_spelling",
        ),
    ],
)
def test_a_rewrite_gives_the_same_rows_from_fewer_bytes(lakes, engine, lake, condition, code, tmp_path):
    query = f"SELECT count(*), min(bbox.ymax) FROM features f WHERE {condition}"
    [flagged] = estimate(lakes / lake, [query], engine, tmp_path)["estimates"]
    assert [flag["code"] for flag in flagged["flags"]] == [code]
    (rows, before), (same, after) = (ENGINES[engine](lakes / lake, sql) for sql in (query, flagged["rewrite"]))
    assert same == rows and after < before
    assert estimate(lakes / lake, [flagged["rewrite"]], engine, tmp_path)["estimates"][0]["flags"] == []


def test_duckdbs_own_log_is_read(towns, tmp_path):
    db = duck()
    db.sql(f"CREATE VIEW features AS FROM '{towns}'")
    db.sql("CALL enable_logging('QueryLog')")
    for condition in ("country_code = 'DE'", "name = 'Vaduz'"):
        db.execute(f"SELECT count(*)\nFROM features WHERE {condition}").fetchall()
    db.sql("CALL disable_logging()")
    db.sql("FROM duckdb_logs").to_csv(str(tmp_path / "log.csv"))
    advice = json.loads(geoshard("lake", "advise", tmp_path / "log.csv", "--json").stdout)
    assert (advice["queries"], advice["shares"]["area"], advice["shares"]["name"]) == (2, 0.5, 0.5)
