"""The benchmark's tables for a lake that keeps changing."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from advice import really_read
from timing import GEOSHARD, Command, best_of, output_of, run_once

DAYS = 60
ROWS_A_DAY = 50_000


def compaction(folder: Path) -> Iterator[list[str]]:
    yield ["Layout", "Fresh write, KB", "After the appends", "After `compact`", "CPU s of `compact`"]
    points = pq.read_table(folder / "points.parquet")
    queries = (folder / "windows-score.sql").read_text(encoding="utf-8").splitlines()[:40]

    def mean_bytes(lake: Path) -> float:
        return float(np.mean([really_read("duckdb", lake, query) for query in queries]))

    with tempfile.TemporaryDirectory() as scratch:
        days = [Path(scratch, f"{day}.parquet") for day in range(DAYS)]
        for number, day in enumerate(days):
            pq.write_table(points.slice(number * ROWS_A_DAY, ROWS_A_DAY), day)
        for flags in ([], ["--max-rows=250000"], ["--by=class", "--max-rows=250000"]):
            fresh, daily = (Path(scratch, f"{name}-{len(flags)}") for name in ("fresh", "daily"))
            output_of([GEOSHARD, "lake", "write", *days, "--to", fresh, *flags])
            for day in days:
                run_once([GEOSHARD, "lake", "write", day, "--to", daily, "--append", *flags])
            best, before = mean_bytes(fresh), mean_bytes(daily)
            cost = run_once([GEOSHARD, "lake", "compact", daily])
            ratios = (f"{read / best:.2f}×" for read in (before, mean_bytes(daily)))
            yield [
                f"`{' '.join(flags)}`" if flags else "The default",
                f"{best / 1000:,.0f}",
                *ratios,
                f"{cost.cpu:.1f}",
            ]


def appends(folder: Path) -> Iterator[list[str]]:
    """The same rows go into the same 100 partitions of both lakes, which differ in how many others they have."""
    yield ["Rows appended", "To 100 files: CPU ms, wall ms", "To 10,000 files"]
    points = pq.read_table(folder / "points.parquet").slice(0, 200_000)
    with tempfile.TemporaryDirectory() as scratch:

        def saved(rows: int, partitions: int) -> Path:
            path = Path(scratch, f"{rows}-{partitions}.parquet")
            keys = [f"p{row % partitions}" for row in range(rows)]
            pq.write_table(points.slice(0, rows).append_column("part", [keys]), path)
            return path

        lakes = [Path(scratch, str(files)) for files in (100, 10_000)]
        for lake in lakes:
            output_of([GEOSHARD, "lake", "write", saved(200_000, int(lake.name)), "--by=part", "--to", lake])
        for rows, partitions in ((100_000, 100), (1000, 100), (1000, 1)):
            append: Command = [GEOSHARD, "lake", "write", saved(rows, partitions), "--append", "--again", "--to"]
            # Ten runs are timed together, since the clock of a process counts in steps of 10 ms.
            ten: Command = ["sh", "-c", 'for _ in 0 1 2 3 4 5 6 7 8 9; do "$@" || exit; done', "sh", *append]
            copies = [lake.with_suffix(".copy") for lake in lakes]

            def restore(index: int, copies: list[Path] = copies) -> None:
                shutil.rmtree(copies[index], ignore_errors=True)
                output_of(["cp", "-al", lakes[index], copies[index]])
                output_of(["sync"])

            costs = best_of([[*ten, copy] for copy in copies], 3, restore)
            label = f"{rows:,} in {partitions} partition{'s' * (partitions > 1)}"
            yield [label, *(f"{cost.cpu * 100:.0f}, {cost.wall * 100:.0f}" for cost in costs)]
