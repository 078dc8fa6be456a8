"""The benchmark's tables for brokers and chunks."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import redis
from timing import GEOSHARD, MICRO, ROOT, Command, best_of, output_of, run_once

PEER: Command = [sys.executable, ROOT / "bench" / "peers.py"]
# Apart from the brokers of the tests.
SHIFT = 200
KAFKA, REDIS = f"127.0.0.1:{19092 + SHIFT}", f"127.0.0.1:{16379 + SHIFT}"
HEADERS = ["geoshard=1", "scheme=h3", "resolution=6", f"plan_id={0:016}", f"id={0:032}", f"delivery_id={0:024}"]
AS_OURS = ["-Xenable.idempotence=true", "-k86283082fffffff", *(f"-H{header}" for header in HEADERS)]


@contextmanager
def broker(kind: str) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        env = {**os.environ, "GEOSHARD_BROKERS": folder, "GEOSHARD_PORT_SHIFT": str(SHIFT)}
        try:
            subprocess.run([ROOT / "scripts" / "brokers", "start", kind], env=env, check=True)
            yield
        finally:
            subprocess.run([ROOT / "scripts" / "brokers", "kill", kind], env=env, check=True)


def topics(folder: Path) -> Iterator[list[str]]:
    """The Python recipe takes minutes, so it runs once."""
    yield ["Broker", "Program", "CPU s", "Wall s", "Peak MB"]
    source = folder / "events.geojsonl"
    with broker("kafka"):
        topic = f"kafka://{KAFKA}/events"
        output_of([GEOSHARD, "produce", os.devnull, "--to", topic])
        kcat: Command = ["kcat", "-P", "-b", KAFKA, "-t", "events", "-l", source]
        commands: dict[str, Command] = {
            "kcat, unkeyed": kcat,
            "kcat, with one fixed key and our headers": [*kcat[:2], *AS_OURS, *kcat[2:]],
            "geoshard": [GEOSHARD, "produce", source, "--to", topic],
        }
        for program, cost in zip(commands, best_of(list(commands.values()), 3), strict=True):
            yield ["Kafka", program, *cost.cells()]
        yield ["Kafka", "Python with confluent-kafka", *run_once([*PEER, "kafka", source, KAFKA]).cells()]
    with broker("redis"):
        server = redis.Redis.from_url(f"redis://{REDIS}")
        ours: Command = [GEOSHARD, "produce", source, "--to", f"redis://{REDIS}/events"]

        def empty(_: int) -> None:
            server.flushall()

        yield ["Redis", "geoshard", *best_of([ours], 2, empty)[0].cells()]
        yield ["Redis", "Python with redis-py", *best_of([[*PEER, "redis", source, REDIS]], 1, empty)[0].cells()]


def chunks(folder: Path) -> Iterator[list[str]]:
    """Only records over the budget, since small ones are just passed through."""
    yield ["Program", "MB a CPU second"]
    budget = 200_000
    lines = (folder / "countries.geojsonl").read_bytes().splitlines(keepends=True)
    with tempfile.TemporaryDirectory() as scratch:
        whole, pieces, rejects = (Path(scratch, name) for name in ("whole.geojsonl", "pieces", "rejects"))
        whole.write_bytes(b"".join(lines))
        flags = [f"--budget={budget}", "--threads=1"]
        subprocess.run([GEOSHARD, "chunk", whole, *flags, "--rejects", rejects], capture_output=True, check=False)
        refused = {json.loads(line)["line"] for line in rejects.read_bytes().splitlines()}
        lines = [line for number, line in enumerate(lines, 1) if number not in refused and len(line) > budget]
        whole.write_bytes(b"".join(lines) * (200_000_000 // sum(map(len, lines))))
        pieces.write_text(output_of([GEOSHARD, "chunk", whole, *flags]))
        costs = best_of([[GEOSHARD, "chunk", whole, *flags], [GEOSHARD, "assemble", pieces]])
        for program, cost in zip(("geoshard chunk", "geoshard assemble"), costs, strict=True):
            yield [program, f"{whole.stat().st_size / cost.cpu / 1e6:.0f}"]
        yield ["jiter, a plain scan", f"{whole.stat().st_size / float(output_of([*MICRO, whole])) / 1e6:.0f}"]
