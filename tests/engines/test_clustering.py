"""How row groups are cut, by the bytes that DuckDB reads."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from conftest import SHARED, duck, geoshard, scan, write
from test_advice import on_duckdb


def window(lon: float, lat: float, side: float) -> str:
    return (
        f"bbox.xmin <= {lon + side / 2:.5f} AND bbox.xmax >= {lon - side / 2:.5f}"
        f" AND bbox.ymin <= {lat + side / 2:.5f} AND bbox.ymax >= {lat - side / 2:.5f}"
    )


def replay(lake: Path, conditions: list[str]) -> tuple[list[object], float]:
    """Each query's answer, and the mean of their bytes."""
    query = "SELECT count(*), sum(hash(f.geometry)) FROM features f WHERE "
    answers, sizes = zip(*(on_duckdb(lake, query + condition) for condition in conditions), strict=True)
    return list(answers), float(np.mean(sizes))


def test_a_time_to_cluster_by_makes_a_day_in_a_window_read_less(tmp_path: Path) -> None:
    duck().sql(
        """SELECT i AS id, TIMESTAMP '2026-01-01' + to_seconds(i * 13) AS seen,
        hash(i, 1) % 1000000 / 1e5 AS lon, 40 + hash(i, 2) % 1000000 / 1e5 AS lat FROM range(400000) t(i)"""
    ).to_parquet(str(tmp_path / "positions.parquet"))
    rng = np.random.default_rng(1)
    days = np.datetime64("2026-01-01") + rng.integers(60, size=12)
    conditions = [
        f"seen >= '{day}' AND seen < '{day + 1}' AND {window(rng.uniform(1, 9), rng.uniform(41, 49), 2)}"
        for day in days
    ]
    results = []
    for name, flags in {"place": [], "both": ["--cluster-by", "seen"]}.items():
        write(tmp_path / "positions.parquet", tmp_path / name, *flags)
        geoshard("lake", "check", tmp_path / name)
        results.append(replay(tmp_path / name, conditions))
    (answers, by_place), (same, by_both) = results
    assert same == answers and by_both < 0.7 * by_place


def test_long_roads_and_boundaries_do_not_widen_every_row_group(tmp_path: Path) -> None:
    groups = []
    for threads in (1, 3):
        lake = tmp_path / str(threads)
        write(SHARED / "data/andorra.osm.pbf", lake, "--row-group-rows", 1024, "--threads", threads)
        [file] = lake.rglob("*.parquet")
        groups.append(pq.read_table(file)["geometry"])
    assert groups[0].equals(groups[1])
    geoshard("lake", "check", lake)
    corners = f"SELECT bbox.xmin, bbox.ymin FROM {scan(lake)} ORDER BY hash(bbox.xmin, bbox.ymin, bbox.xmax) LIMIT 20"
    _, read = replay(lake, [window(lon, lat, 0.005) for lon, lat in duck().sql(corners).fetchall()])
    # Cut by their centres alone, the same rows give 0.21.
    assert read < 0.18 * file.stat().st_size


@pytest.mark.parametrize("name", ["andorra", "liechtenstein"])
def test_advice_on_openstreetmap_is_true_and_a_scan_agrees(name: str, tmp_path: Path) -> None:
    extract, log, layout = SHARED / f"data/{name}.osm.pbf", tmp_path / "log.sql", tmp_path / "layout.json"
    write(extract, tmp_path / "by-hand", "--row-group-rows", 1024)
    corners = f"SELECT bbox.xmin, bbox.ymin FROM {scan(tmp_path / 'by-hand')} ORDER BY hash(osm_id, osm_type) LIMIT 30"
    conditions = [window(lon, lat, 0.005) for lon, lat in duck().sql(corners).fetchall()]
    whole = ["bbox.xmin > -180"]
    log.write_text("".join(f"SELECT geometry FROM features WHERE {condition};\n" for condition in conditions))
    advice = json.loads(geoshard("lake", "advise", log, "--data", extract, "-o", layout, "--json").stdout)
    write(extract, tmp_path / "advised", "--layout", layout)
    (answers, read), (same, by_hand) = (replay(tmp_path / lake, conditions) for lake in ("advised", "by-hand"))
    assert same == answers and read < 1.1 * by_hand
    assert advice["candidates"][0]["mean_bytes"] == pytest.approx(read, rel=0.25)
    assert json.loads(geoshard("lake", "scan", tmp_path / "advised", log, "--json").stdout)["fit"]["saving"] < 0.05

    # A query for every shape reads about the same under any layout, also by the simulation.
    log.write_text(f"SELECT geometry FROM features WHERE {whole[0]}")
    _, read = replay(tmp_path / "advised", whole)
    for one in json.loads(geoshard("lake", "advise", log, "--data", extract, "--json").stdout)["candidates"]:
        assert one["mean_bytes"] == pytest.approx(read, rel=0.3), one["name"]
