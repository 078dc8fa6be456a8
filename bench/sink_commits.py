"""The benchmark's table for a sink that has run for many commits."""

import json
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from advice import really_read
from services import events_in
from timing import GEOSHARD, Command, output_of

COMMITS = 500
# Its files are the most just before its largest merge.
LOOKED_AT = (100, 200, 300, 400, 490, COMMITS)


def resident_megabytes(process: int) -> float:
    return int(Path(f"/proc/{process}/status").read_text().partition("VmRSS:")[2].split()[0]) * 1.024 / 1000


def commits(folder: Path) -> Iterator[list[str]]:
    """The sink works through a backlog. At each count it is held, and its lake is copied."""
    yield [
        "Commits",
        "Median ms a commit",
        "Median MB",
        "Files",
        "Most writes of a row",
        "A window, over a fresh write",
    ]
    source = events_in(folder)
    queries = (folder / "windows-score.sql").read_text(encoding="utf-8").replace("name", "vehicle").splitlines()[:40]
    with tempfile.TemporaryDirectory() as scratch:
        topic, lake = Path(scratch, "topic"), Path(scratch, "lake")
        output_of([GEOSHARD, "produce", source, "--to", topic, "--strategy=round-robin"])
        size = source.stat().st_size // (COMMITS + 20)
        sink: Command = [
            GEOSHARD,
            "lake",
            "write",
            topic,
            "--to",
            lake,
            "--append",
            "--follow",
            f"--commit-size={size}",
        ]
        costs = []
        with subprocess.Popen(sink, stderr=subprocess.PIPE, text=True) as process:
            committed = (line for line in process.stderr or () if "Committed" in line)
            for first, last in zip((0, *LOOKED_AT), LOOKED_AT, strict=False):
                seen = []
                for _ in range(first, last):
                    next(committed)
                    seen.append((time.monotonic(), resident_megabytes(process.pid)))
                process.send_signal(signal.SIGSTOP)
                output_of(["cp", "-al", lake, Path(scratch, str(last))])
                process.send_signal(signal.SIGCONT)
                times, megabytes = np.transpose(seen)
                costs.append([f"{1000 * np.median(np.diff(times)):.0f}", f"{np.median(megabytes):.0f}"])
            process.terminate()
            process.communicate()
        for count, cost in zip(LOOKED_AT, costs, strict=True):
            held, fresh = Path(scratch, str(count)), Path(scratch, f"fresh-{count}")
            output_of([GEOSHARD, "lake", "write", held, "--to", fresh])
            files = json.loads((held / "_geoshard.json").read_bytes())["files"]
            own, best = (sum(really_read("duckdb", one, query) for query in queries) for one in (held, fresh))
            writes = 1 + max(file.get("merges", 0) for file in files)
            yield [str(count), *cost, str(len(files)), str(writes), f"{own / best:.2f}×"]
