"""The benchmark's tables for the relay and the lake sink, on a real Kafka."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO
from pathlib import Path
from threading import Thread

import fastavro
import numpy as np
import workloads
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from timing import GEOSHARD, ROOT, Command, Cost, output_of, run_once
from topics import KAFKA, broker

EVENTS = 2_000_000
ROUNDS = 3
PARTITIONS = 12
COMMIT_SECONDS = 10
# A sink that has not landed every event by then has stalled.
PATIENCE_SECONDS = 900
PEER: Command = [sys.executable, ROOT / "bench" / "service_peers.py"]
CONNECT_JARS = ROOT / "target" / "connect-jars"
# What Kafka's connect-standalone.sh gives a worker.
WORKER_FLAGS = [
    *("-Xms256M", "-Xmx2G", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"),
    *("-XX:InitiatingHeapOccupancyPercent=35", "-XX:+ExplicitGCInvokesConcurrent"),
]
FIELDS = {"id": "long", "vehicle": "string", "time": "string", "speed": "double", "lon": "double", "lat": "double"}
SCHEMA = {"type": "record", "name": "Event", "fields": [{"name": name, "type": kind} for name, kind in FIELDS.items()]}
# Confluent's: a zero byte, then the schema's id.
FRAMING = b"\0" + (1).to_bytes(4, "big")


def events_in(folder: Path) -> Path:
    """Writes the events if the folder lacks them: 100 a second, from 10,000 vehicles."""
    if (path := folder / f"vehicles-{EVENTS}.jsonl").exists():
        return path
    points, _ = workloads.places(EVENTS, 20)
    rng = np.random.default_rng([20, 1])
    vehicles, speeds = rng.integers(10_000, size=EVENTS).tolist(), rng.uniform(0, 120, EVENTS).round(1).tolist()
    folder.mkdir(parents=True, exist_ok=True)
    with (unfinished := path.with_suffix(".part")).open("w", encoding="utf-8") as file:
        for number, (vehicle, speed, point) in enumerate(zip(vehicles, speeds, points.tolist(), strict=True)):
            moment = (datetime(2025, 1, 1) + timedelta(milliseconds=10 * number)).isoformat(timespec="milliseconds")
            event = dict(zip(FIELDS, (number, f"v{vehicle:05}", f"{moment}Z", speed, *point), strict=True))
            file.write(json.dumps(event, separators=(",", ":")) + "\n")
    return unfinished.rename(path)


def as_avro(lines: Iterable[bytes]) -> Iterator[bytes]:
    schema = fastavro.parse_schema(SCHEMA)
    for line in lines:
        fastavro.schemaless_writer(body := BytesIO(), schema, json.loads(line))
        yield FRAMING + body.getvalue()


def create(topic: str) -> None:
    admin = AdminClient({"bootstrap.servers": KAFKA})
    admin.create_topics([NewTopic(topic, PARTITIONS)])[topic].result()


def delete(topic: str) -> None:
    admin = AdminClient({"bootstrap.servers": KAFKA})
    admin.delete_topics([topic])[topic].result()


def messages_in(topic: str) -> int:
    consumer = Consumer({"bootstrap.servers": KAFKA, "group.id": "counter"})
    try:
        return sum(consumer.get_watermark_offsets(TopicPartition(topic, each), 30)[1] for each in range(PARTITIONS))
    finally:
        consumer.close()


def load(topic: str, values: Iterable[bytes]) -> None:
    create(topic)
    producer = Producer({"bootstrap.servers": KAFKA, "enable.idempotence": True})
    for number, value in enumerate(values):
        producer.produce(topic, value, partition=number % PARTITIONS)
        if number % 50_000 == 0:
            producer.flush()
    producer.flush()
    if (count := messages_in(topic)) != EVENTS:
        raise RuntimeError(f"the topic {topic} has {count:,} of {EVENTS:,} events")


class Registry(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path.partition("?")[0] != "/schemas/ids/1":
            return self.send_error(404)
        body = json.dumps({"schema": json.dumps(SCHEMA)}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """Keeps requests out of the table."""


@contextmanager
def registry() -> Iterator[str]:
    with HTTPServer(("127.0.0.1", 0), Registry) as server:
        Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def relay(folder: Path) -> Iterator[list[str]]:
    """A relay reads and produces, so its yardstick is the sum of the first two rows."""
    yield ["Input", "Program", "CPU s", "Wall s", "Peak MB", "CPU over the first two's", "Events landed"]
    source = events_in(folder)
    with broker("kafka"), registry() as url:
        load("raw", source.read_bytes().splitlines())
        load("raw-avro", as_avro(source.read_bytes().splitlines()))

        def from_file(name: str) -> Command:
            return [GEOSHARD, "produce", source, "--to", f"kafka://{KAFKA}/{name}"]

        def with_kcat(_: str) -> Command:
            return ["kcat", "-C", "-e", "-q", "-b", KAFKA, "-t", "raw"]

        def from_json(name: str, raw: str = "raw") -> Command:
            ends = [f"kafka://{KAFKA}/{raw}", "--to", f"kafka://{KAFKA}/{name}"]
            return [GEOSHARD, "produce", *ends, "--group", name, "--until-end"]

        def from_avro(name: str) -> Command:
            return [*from_json(name, "raw-avro"), "--schema-registry", url]

        def with_python(name: str) -> Command:
            create(name)
            return [*PEER, KAFKA, "raw-avro", name, name, url]

        programs: dict[tuple[str, str], Callable[[str], Command]] = {
            ("JSON file", "geoshard produce"): from_file,
            ("JSON topic", "kcat, only reading"): with_kcat,
            ("JSON topic", "geoshard relay"): from_json,
            ("Avro topic", "geoshard relay"): from_avro,
            ("Avro topic", "Python with confluent-kafka and fastavro"): with_python,
        }
        runs: list[list[tuple[Cost, str]]] = [[] for _ in programs]
        # They take turns as in `best_of`, but each run needs a new topic and a new group.
        for turn in range(ROUNDS):
            for index, command in enumerate(programs.values()):
                cost, landed = run_once(command(name := f"run-{turn}-{index}")), ""
                if command is not with_kcat:
                    landed = f"{messages_in(name):,}"
                    delete(name)
                runs[index].append((cost, landed))
    best = [min(own, key=lambda run: run[0].wall) for own in runs]
    yardstick = sum(cost.cpu for cost, _ in best[:2])
    for labels, (cost, landed) in zip(programs, best, strict=True):
        yield [*labels, *cost.cells(), f"{cost.cpu / yardstick:.2f}", landed]


def until_landed(command: Command, rows: Callable[[], int]) -> list[str]:
    """What a program that never ends has cost when its table has every event, and the rows there."""
    with tempfile.TemporaryFile() as log:
        start = time.monotonic()
        process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            while (landed := rows()) < EVENTS:
                if process.poll() is not None or time.monotonic() - start > PATIENCE_SECONDS:
                    log.seek(0)
                    said = log.read()[-4000:].decode(errors="replace")
                    raise RuntimeError(f"{command[0]} landed only {landed:,} of {EVENTS:,} events:\n{said}")
                time.sleep(0.5)
            wall = time.monotonic() - start
            # User and system time, its own and its ended children's. They follow a name that may hold spaces.
            ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:15]
            kilobytes = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
        finally:
            process.kill()
            process.wait()
    cost = Cost(sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), wall, int(kilobytes) * 1.024 / 1000, "")
    return [*cost.cells(), f"{landed:,}"]


def connect_worker(folder: Path) -> Command:
    """Configures a standalone worker whose Iceberg sink writes the table `bench/events` in the folder."""
    if not any(CONNECT_JARS.glob("iceberg-kafka-connect-*.jar")):
        maven: Command = ["mvn", "--batch-mode", "--quiet", "--file", ROOT / "bench" / "connect-pom.xml"]
        output_of([*maven, "dependency:copy-dependencies", f"-DoutputDirectory={CONNECT_JARS}"])
    worker = {
        "bootstrap.servers": KAFKA,
        "listeners": "http://127.0.0.1:0",
        # Spares it a scan of every class at the start.
        "plugin.discovery": "service_load",
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter.schemas.enable": "false",
        "offset.storage.file.filename": folder / "offsets",
        # On a quiet topic the task wakes only this often. At the default of 60 s its commits time out.
        "offset.flush.interval.ms": 500,
    }
    connector = {
        "name": "events",
        "connector.class": "org.apache.iceberg.connect.IcebergSinkConnector",
        "tasks.max": 1,
        "topics": "raw",
        "iceberg.tables": "bench.events",
        "iceberg.tables.auto-create-enabled": "true",
        "iceberg.catalog.type": "hadoop",
        "iceberg.catalog.warehouse": folder.as_uri(),
        "iceberg.control.commit.interval-ms": COMMIT_SECONDS * 1000,
        "iceberg.kafka.bootstrap.servers": KAFKA,
    }
    files = {folder / "worker.properties": worker, folder / "connector.properties": connector}
    for path, settings in files.items():
        path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()), encoding="utf-8")
    java: Command = ["java", *WORKER_FLAGS, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", CONNECT_JARS / "*"]
    return [*java, "org.apache.kafka.connect.cli.ConnectStandalone", *files]


def iceberg_rows(table: Path) -> int:
    # Not by version-hint.text, which is missing for a moment in each commit.
    versions = {int(path.name[1:].partition(".")[0]): path for path in table.glob("metadata/v*.metadata.json")}
    if not versions:
        return 0
    metadata = json.loads(versions[max(versions)].read_bytes())
    current = (each for each in metadata["snapshots"] if each["snapshot-id"] == metadata["current-snapshot-id"])
    return sum(int(snapshot["summary"]["total-records"]) for snapshot in current)


def lake_rows(lake: Path) -> int:
    info = subprocess.run([GEOSHARD, "lake", "info", lake, "--json"], capture_output=True, check=False)
    # There is no lake before the first commit.
    return int(json.loads(info.stdout)["rows"]) if info.returncode == 0 else 0


def sink(folder: Path) -> Iterator[list[str]]:
    """Wall time includes the wait for a commit, so it moves in steps of the interval."""
    yield ["Program", "CPU s", "Wall s", "Peak MB", "Rows landed"]
    source = events_in(folder)
    with broker("kafka"), tempfile.TemporaryDirectory() as scratch:
        load("raw", source.read_bytes().splitlines())
        table, lake = Path(scratch, "bench", "events"), Path(scratch, "lake")
        yield [
            "Kafka Connect with Iceberg's sink",
            *until_landed(connect_worker(Path(scratch)), lambda: iceberg_rows(table)),
        ]
        ours: Command = [GEOSHARD, "lake", "write", f"kafka://{KAFKA}/raw", "--to", lake, "--append"]
        following = [*ours, "--follow", "--commit-every", f"{COMMIT_SECONDS}s"]
        yield ["geoshard", *until_landed(following, lambda: lake_rows(lake))]
