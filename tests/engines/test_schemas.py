"""Types, data frames and rows that come back from other tools, as the engines see them."""

import datetime
import decimal
import json
import subprocess
import sys

import geopandas as gpd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from conftest import BINARY, duck, read_with_duckdb, rows, scan, write


def frame(start=0, count=6):
    numbers = np.arange(start, start + count)
    columns = {
        "n": numbers,
        "big": pd.array([None if n % 3 == 0 else 2**60 + int(n) for n in numbers], dtype="Int64"),
        "kind": pd.array(["shop", "inn"] * (count // 2), dtype="string"),
        "city": ["São Paulo", "Bern", None] * (count // 3),
    }
    return gpd.GeoDataFrame(columns, geometry=shapely.points(50 - 7.1 * numbers, numbers % 4), crs="OGC:CRS84")


def write_json(path, *properties):
    path.write_text("".join(json.dumps({**own, "lon": 9.5, "lat": 47.5}) + "\n" for own in properties))
    return path


def test_dates_decimals_and_columns_with_no_type_yet_are_read_everywhere(tmp_path, read):
    first = {"n": 1, "day": "2026-01-05", "at": "2026-01-05T10:00:00+02:00", "sum": 10**20, "note": None, "tags": []}
    write(write_json(tmp_path / "a.jsonl", first), tmp_path / "lake")
    write(write_json(tmp_path / "b.jsonl", {"N": 2, "note": "x", "tags": ["y"]}), tmp_path / "lake", "--append")
    at = datetime.datetime(2026, 1, 5, 8, tzinfo=datetime.UTC)
    found = rows(read(tmp_path / "lake"), ["n", "day", "at", "sum", "note", "tags"])
    assert [(*row[:-1], list(row[-1])) for row in found] == [
        (1, datetime.date(2026, 1, 5), at, decimal.Decimal(10**20), None, []),
        (2, None, None, None, "x", ["y"]),
    ]


def test_between_finds_a_days_rows(tmp_path):
    write(write_json(tmp_path / "a.jsonl", *({"at": f"2026-01-0{day}T10:00:00"} for day in (4, 5, 5))), tmp_path / "l")
    day = "\"at\" BETWEEN '2026-01-05 00:00:00' AND '2026-01-05 23:59:59'"
    assert duck().sql(f"SELECT count(*) FROM {scan(tmp_path / 'l')} WHERE {day}").fetchone() == (2,)


INDEXES = {
    "named range": lambda own: own.set_axis(pd.RangeIndex(own.n[0], own.n[0] + len(own), name="id")),
    "unnamed range": lambda own: own.set_axis(pd.RangeIndex(100 + 2 * own.n[0], 112 + 2 * own.n[0], 2)),
    "unnamed text": lambda own: own.set_axis([f"row {n}" for n in own.n]),
    "with the key": lambda own: own.assign(id=own.n * 3).set_index(["kind", "id"]),
}


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("flags", [[], ["--by", "kind"]])
def test_a_frame_comes_back_with_its_index_and_nullable_integers(tmp_path, index, flags):
    frames = [INDEXES[index](frame(start)) for start in (0, 6)]
    for own, more in zip(frames, [flags, ["--append"]], strict=True):
        own.to_parquet(tmp_path / f"{own.n.iloc[0]}.parquet")
        write(tmp_path / f"{own.n.iloc[0]}.parquet", tmp_path / "lake", *more)
    write(tmp_path / "lake", tmp_path / "again")
    expected = pd.concat(frames)
    for lake in "lake", "again":
        back = gpd.read_parquet(tmp_path / lake).sort_values("n")
        assert (list(back.index), back.index.names) == (list(expected.index), expected.index.names)
        pd.testing.assert_extension_array_equal(back.big.array, expected.big.array)


def test_row_numbers_are_no_column(tmp_path):
    frame().to_parquet(tmp_path / "a.parquet")
    write(tmp_path / "a.parquet", tmp_path / "lake")
    assert set(read_with_duckdb(tmp_path / "lake")) == {*frame(), "bbox", "cell"}


def export(lake, tool, folder):
    if tool.startswith("duckdb"):
        ending = tool.removeprefix("duckdb ")
        duck().sql(f"COPY (SELECT * FROM {scan(lake)}) TO '{folder}/out.{ending}'")
        return folder / f"out.{ending}"
    if tool == "geopandas":
        gpd.read_parquet(lake).to_parquet(folder / "out.parquet")
    else:
        pl.scan_parquet(f"{lake}/**/*.parquet", hive_partitioning=True).collect().write_parquet(folder / "out.parquet")
    return folder / "out.parquet"


@pytest.mark.parametrize("tool", ["duckdb parquet", "duckdb csv", "duckdb json", "geopandas", "polars"])
@pytest.mark.parametrize("flags", [["--max-rows", "2"], ["--by", "city", "--max-rows", "1"]])
@pytest.mark.parametrize("own", [{}, {"cell": "B7", "bbox": "small"}])
def test_rows_that_come_back_are_laid_out_as_before(tmp_path, tool, flags, own):
    frame().assign(**own).to_parquet(tmp_path / "a.parquet")
    write(tmp_path / "a.parquet", tmp_path / "lake", *flags)
    before, out = read_with_duckdb(tmp_path / "lake"), export(tmp_path / "lake", tool, tmp_path)
    write(out, tmp_path / "new", *flags)
    write(out, tmp_path / "lake", "--append", "--again")
    names = ["n", *(before.keys() - {"n"})]
    for lake, copies in ("new", 1), ("lake", 2):
        after = read_with_duckdb(tmp_path / lake)
        assert after.keys() == before.keys()
        assert rows(after, names) == [row for row in rows(before, names) for _ in range(copies)]


@pytest.mark.parametrize("kind", ["int64", "bool", "map", "text"])
def test_memory_holds_for_values_that_compress_to_nothing(tmp_path, kind):
    def column(count=20, length=50_000):
        offsets, zeros = np.arange(count + 1, dtype="int32") * length, np.zeros(count * length, "int8")
        if kind == "text":
            return pa.DictionaryArray.from_arrays(zeros[:count], ["a" * 8 * length])
        if kind == "map":
            return pa.MapArray.from_arrays(offsets, zeros.astype("int32"), zeros)
        return pa.ListArray.from_arrays(offsets, zeros.astype(kind))

    values = pa.chunked_array([column()] * 25)
    pq.write_table(pa.table({"v": values, "lon": np.arange(500) / 5, "lat": np.zeros(500)}), tmp_path / "a.parquet")
    # A child's peak starts at its parent's size, so the parent is a small program.
    script = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); print(r.getrusage(-1)[2])"
    command = [BINARY, "lake", "write", tmp_path / "a.parquet", "--to", tmp_path / "lake", "--memory", "64MB"]
    done = subprocess.run([sys.executable, "-c", script, *command], capture_output=True, text=True, check=True)
    assert int(done.stdout.split()[-1]) < 128_000  # In kB, with the program's own code.
    assert duck().sql(f"SELECT count(*) FROM {scan(tmp_path / 'lake')}").fetchone() == (500,)


def test_sparks_timestamps_are_instants_in_a_lake_that_has_those(tmp_path):
    write(write_json(tmp_path / "a.jsonl", {"at": "2026-01-05T10:00:00Z"}), tmp_path / "lake")
    at = datetime.datetime(2026, 1, 5, 10, tzinfo=datetime.UTC)
    table = pa.table({"at": [at], "lon": [1.0], "lat": [2.0]})
    pq.write_table(table, tmp_path / "b.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    write(tmp_path / "b.parquet", tmp_path / "lake", "--append")
    assert pq.read_table(tmp_path / "lake")["at"].to_pylist() == [at, at]
