"""The benchmark's table for how long a migration holds up delivery."""

import json
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from itertools import cycle, pairwise
from pathlib import Path
from typing import IO

from timing import GEOSHARD, ROOT, output_of
from topics import KAFKA, REDIS, broker

TOWNS = ROOT / "examples" / "towns.geojsonl"
BATCH, BATCHES_A_SECOND = 100, 20


def feed(stream: IO[str], stop: threading.Event) -> None:
    geometries = cycle(json.dumps(json.loads(line)["geometry"]) for line in TOWNS.read_text().splitlines())
    while not stop.wait(1 / BATCHES_A_SECOND):
        head = f'{{"type":"Feature","id":{time.time()},"properties":{{}},"geometry":'
        stream.write("".join(f"{head}{next(geometries)}}}\n" for _ in range(BATCH)))
        stream.flush()
    stream.close()


def collect(stream: IO[str], arrivals: list[tuple[float, float]]) -> None:
    arrivals.extend((time.time(), float(line.split(",", 2)[1][5:])) for line in stream)


def migrate_under_load(topic: str, plan: str) -> Iterator[list[str]]:
    output_of([GEOSHARD, "produce", os.devnull, "--to", topic])
    stop = threading.Event()
    arrivals: list[list[tuple[float, float]]] = [[], []]
    consumers = [
        subprocess.Popen([GEOSHARD, "consume", topic, "--group=g"], stdout=subprocess.PIPE, text=True) for _ in arrivals
    ]
    producers = [
        subprocess.Popen([GEOSHARD, "produce", "-", "--to", topic], stdin=subprocess.PIPE, text=True) for _ in range(3)
    ]
    threads = [threading.Thread(target=feed, args=(one.stdin, stop)) for one in producers]
    threads += [threading.Thread(target=collect, args=(one.stdout, arrivals[n])) for n, one in enumerate(consumers)]
    for thread in threads:
        thread.start()
    time.sleep(10)
    steps: dict[str, list[str]] = {"Before": ["status"], "start": ["start", "--to", f"{topic}-2", "--plan", plan]}
    began = {}
    for name, (step, *flags) in (steps | {"finish": ["finish"]}).items():
        began[name] = time.time()
        output_of([GEOSHARD, "migrate", step, topic, *flags])
        time.sleep(12)
    stop.set()
    for one in producers:
        one.wait()
    time.sleep(2)
    for one in consumers:
        one.terminate()
    for thread in threads:
        thread.join()
    for name, moment in began.items():
        during = sorted(pair for one in arrivals for pair in one if moment <= pair[0] < moment + 12)
        gap = max(later[0] - earlier[0] for earlier, later in pairwise(during))
        yield [name, f"{gap:.1f}", f"{max(came - sent for came, sent in during):.1f}"]


def migration(_: Path) -> Iterator[list[str]]:
    yield ["Broker", "Step", "Longest silence s", "Longest delay s"]
    with tempfile.NamedTemporaryFile() as plan:
        output_of([GEOSHARD, "plan", TOWNS, "--partitions=16", "-o", plan.name])
        for kind, server in [("kafka", KAFKA), ("redis", REDIS)]:
            with broker(kind):
                yield from ([kind, *row] for row in migrate_under_load(f"{kind}://{server}/events", plan.name))
