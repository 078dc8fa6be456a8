"""Times whole commands, and prints Markdown tables."""

import subprocess
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from hashlib import file_digest
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
GEOSHARD = ROOT / "target" / "release" / "geoshard"
MICRO = ["cargo", "bench", "--quiet", "-p", "geoshard-core", "--bench", "micro", "--"]
Command = Sequence[str | Path]


@dataclass
class Cost:
    cpu: float
    wall: float
    megabytes: float
    answer: str

    def cells(self) -> list[str]:
        return [f"{self.cpu:.2f}", f"{self.wall:.2f}", f"{self.megabytes:.0f}"]


def run_once(command: Command) -> Cost:
    # GNU time, since a child of this process would inherit its peak memory.
    with tempfile.TemporaryFile() as output, tempfile.NamedTemporaryFile("r") as usage:
        timed: Command = ["time", "-o", usage.name, "-f", "%U %S %e %M", *command]
        subprocess.run(timed, stdout=output, stderr=subprocess.DEVNULL, check=True)
        user, system, wall, kilobytes = map(float, usage.read().split())
        output.seek(0)
        return Cost(user + system, wall, kilobytes * 1.024 / 1000, file_digest(output, "sha256").hexdigest()[:8])


def best_of(commands: Sequence[Command], rounds: int = 5, before: Callable[[int], None] = lambda _: None) -> list[Cost]:
    """Each command's fastest run. They take turns, so that a noisy spell hits them all."""
    runs: list[list[Cost]] = [[] for _ in commands]
    for _ in range(rounds):
        for index, command in enumerate(commands):
            before(index)
            runs[index].append(run_once(command))
    return [min(costs, key=lambda cost: cost.wall) for costs in runs]


def output_of(command: Command) -> str:
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)
