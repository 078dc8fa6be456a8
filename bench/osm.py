"""The benchmark's table for OpenStreetMap."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from timing import GEOSHARD, ROOT, Command, best_of


def osm(folder: Path) -> Iterator[list[str]]:
    """Each extract among the workloads. QuackOSM is slow, so it runs once."""
    yield ["Extract", "Program", "CPU s", "Wall s", "Peak MB"]
    for extract in sorted(folder.glob("*.osm.pbf")):
        with tempfile.TemporaryDirectory() as scratch:
            commands: dict[str, Command] = {
                "osmium export": ["osmium", "export", "-f", "geojsonseq", extract],
                "geoshard normalize": [GEOSHARD, "normalize", extract],
                "geoshard lake write": [GEOSHARD, "lake", "write", extract, "--to", f"{scratch}/lake", "--overwrite"],
            }
            costs = best_of(list(commands.values()), 7)
            costs += best_of([[sys.executable, ROOT / "bench" / "peers.py", "quackosm", extract, scratch]], 1)
        for program, cost in zip([*commands, "QuackOSM"], costs, strict=True):
            yield [extract.name, program, *cost.cells()]
