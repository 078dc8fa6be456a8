"""The benchmark's tables for `lake advise` and `lake scan`. Bytes are those that the process really reads."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
import sedonadb
import workloads
from lakes import PEER
from timing import GEOSHARD, best_of, output_of


def bytes_so_far() -> int:
    with open("/proc/self/io", encoding="ascii") as counters:
        return int(counters.readline().removeprefix("rchar:"))


def really_read(engine: str, lake: Path, query: str) -> int:
    """On a new connection, so that nothing is cached."""
    if engine == "sedona":
        context = sedonadb.connect()
        start = bytes_so_far()
        context.read_parquet(str(lake)).to_view("features")
        context.sql(query).to_arrow_table()
        return bytes_so_far() - start
    with duckdb.connect(
        config={"autoinstall_known_extensions": False, "enable_external_file_cache": False}
    ) as database:
        start = bytes_so_far()
        database.execute(query.replace("features", "read_parquet($files)"), {"files": f"{lake}/**/*.parquet"})
        database.fetchall()
        return bytes_so_far() - start


def mean_really_read(engine: str, lake: Path, log: Path) -> float:
    return float(np.mean([really_read(engine, lake, query) for query in log.read_text(encoding="utf-8").splitlines()]))


def real_and_estimated(engine: str, lake: Path, log: Path) -> list[str]:
    real = mean_really_read(engine, lake, log)
    report = json.loads(output_of([GEOSHARD, "lake", "scan", lake, log, "--engine", engine, "--no-fit", "--json"]))
    return [f"{real / 1000:,.0f}", f"{report['mean_bytes'] / real - 1:+.0%}"]


def advice(folder: Path) -> Iterator[list[str]]:
    yield ["Log", "Engine", "Lake", "KB a query", "Error of `scan`"]
    source = folder / "points.parquet"
    with tempfile.TemporaryDirectory() as scratch:
        theirs, layout = Path(scratch, "duckdb"), Path(scratch, "layout.json")
        output_of([*PEER, "duckdb", source, theirs])
        for name, engine in [("windows", "duckdb"), ("countries", "duckdb"), ("intersects", "sedona")]:
            learn, score, ours = folder / f"{name}-learn.sql", folder / f"{name}-score.sql", Path(scratch, name)
            output_of([GEOSHARD, "lake", "advise", learn, "--data", source, "--engine", engine, "-o", layout])
            output_of([GEOSHARD, "lake", "write", source, "--layout", layout, "--to", ours])
            for label, lake in [("DuckDB's", theirs), ("advised", ours)]:
                yield [name, engine, label, *real_and_estimated(engine, lake, score)]


def one_query(folder: Path) -> Iterator[list[str]]:
    yield ["Layout", "KB", "Error of `scan`"]
    with tempfile.TemporaryDirectory() as scratch:
        dated, log, lake = Path(scratch, "dated.parquet"), Path(scratch, "query.sql"), Path(scratch, "lake")
        rows = duckdb.connect(config={"autoinstall_known_extensions": False}).read_parquet(
            str(folder / "points.parquet")
        )
        rows.select("*, DATE '2026-01-01' + (id // 200000)::INT AS load_date").to_parquet(str(dated))
        log.write_text(workloads.query("country_code = 'DE' AND " + workloads.box(13.3, 52.45, 13.5, 52.6)))
        for label, flags in {
            "Load date": ["--by=load_date", "--no-cluster"],
            "Class": ["--by=class", "--no-cluster"],
            "Area": ["--by=country_code", "--no-cluster"],
            "Area with cell clustering": ["--by=country_code"],
        }.items():
            output_of([GEOSHARD, "lake", "write", dated, "--to", lake, "--overwrite", *flags])
            yield [label, *real_and_estimated("duckdb", lake, log)]


def advice_time(folder: Path) -> Iterator[list[str]]:
    yield ["Program", "CPU s", "Wall s", "Peak MB"]
    [cost] = best_of([[GEOSHARD, "lake", "advise", folder / "many.sql", "--data", folder / "points.parquet"]], 3)
    yield ["`lake advise`", *cost.cells()]
