"""The benchmark's table for a Redis that is not on the same machine."""

import asyncio
import subprocess
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from timing import GEOSHARD, ROOT, output_of
from topics import REDIS, broker

TOWNS = ROOT / "examples" / "towns.geojsonl"


async def forward(source: asyncio.StreamReader, target: asyncio.StreamWriter, delay: float) -> None:
    """Delays each piece without holding up the next, as distance does."""
    loop = asyncio.get_running_loop()
    try:
        while piece := await source.read(1 << 20):
            loop.call_later(delay, target.write, piece)
    except ConnectionError:
        pass
    loop.call_later(delay, target.close)


@contextmanager
def proxy(round_trip_ms: float) -> Iterator[str]:
    """Gives the address of a proxy to Redis, on loopback."""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        host, port = REDIS.split(":")
        far_reader, far_writer = await asyncio.open_connection(host, int(port), limit=1 << 20)
        delay = round_trip_ms / 2000
        await asyncio.gather(forward(reader, far_writer, delay), forward(far_reader, writer, delay))

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        loop.call_soon_threadsafe(server.close)


def timed_read(topic: str, events: int, *flags: str) -> tuple[float, float]:
    """The seconds until a running consumer has printed them all, and from SIGTERM until it has ended."""
    began = time.monotonic()
    with subprocess.Popen([GEOSHARD, "consume", topic, *flags], stdout=subprocess.PIPE) as consumer:
        assert consumer.stdout
        for _ in range(events):
            assert consumer.stdout.readline()
        read = time.monotonic()
        consumer.terminate()
    return read - began, time.monotonic() - read


def distant(_: Path) -> Iterator[list[str]]:
    """The best of three runs, each with a topic and a group of its own."""
    yield ["Round trip ms", "Case", "Events", "Seconds", "From SIGTERM to exit s"]

    def produce(name: str, times: int, *flags: str) -> None:
        for _ in range(times):
            output_of([GEOSHARD, "produce", TOWNS, "--to", f"redis://{REDIS}/{name}", *flags])

    def backlog(name: str) -> None:
        produce(name, 3)

    def migrating(name: str) -> None:
        produce(name, 2)
        old = f"redis://{REDIS}/{name}"
        output_of([GEOSHARD, "migrate", "start", old, "--to", f"{old}-2", "--plan", plan.name])
        produce(name, 1)

    def wide(name: str) -> None:
        produce(name, 1, "--partitions=1000")

    cases = [
        (20, "A group's backlog", backlog, 54_000, ["--group=g"]),
        (20, "The same, with its last third sent during a migration", migrating, 54_000, ["--group=g"]),
        (5, "1,000 partitions, no group", wide, 18_000, []),
        (5, "1,000 partitions, in a group", wide, 18_000, ["--group=g"]),
    ]
    with broker("redis"), tempfile.NamedTemporaryFile() as plan:
        output_of([GEOSHARD, "plan", TOWNS, "--partitions=16", "-o", plan.name])
        for round_trip_ms, case, fill, events, flags in cases:
            runs = []
            with proxy(round_trip_ms) as address:
                for name in (uuid.uuid4().hex for _ in range(3)):
                    fill(name)
                    runs.append(timed_read(f"redis://{address}/{name}", events, *flags))
            yield [str(round_trip_ms), case, f"{events:,}", *(f"{seconds:.2f}" for seconds in min(runs))]
