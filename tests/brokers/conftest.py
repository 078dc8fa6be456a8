"""Real brokers that these tests start, kill and start again. CONTRIBUTING.md says what they need."""

import json
import os
import subprocess
import time
import uuid
from pathlib import Path

import pytest
import redis
from confluent_kafka.admin import AdminClient

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ["GEOSHARD_BINARY"]
# Apart from the brokers of the contract suite, which must stay up.
SHIFT = int(os.environ.get("GEOSHARD_PORT_SHIFT", 0)) + 100
KAFKA, KAFKA_TLS, REDIS, CLUSTER = (f"127.0.0.1:{port + SHIFT}" for port in (19092, 19094, 16379, 17001))
SERVERS = {"bootstrap.servers": KAFKA}
POINT = '{"type":"Point","coordinates":[-122.4194,37.7749]}\n'
TOWNS = ROOT / "examples" / "towns.geojsonl"


class Brokers:
    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments):
        env = {**os.environ, "GEOSHARD_BROKERS": str(self.folder), "GEOSHARD_PORT_SHIFT": str(SHIFT)}
        subprocess.run([ROOT / "scripts" / "brokers", *arguments], env=env, check=True)


@pytest.fixture(scope="session")
def brokers(tmp_path_factory):
    control = Brokers(tmp_path_factory.mktemp("brokers"))
    try:
        control("start")
        yield control
    finally:
        control("kill", "kafka-second", "kafka", "redis", "redis-cluster")


@pytest.fixture
def name(brokers):
    return f"t{uuid.uuid4().hex}"


@pytest.fixture(params=["kafka", "redis"])
def topic(request, name):
    return f"kafka://{KAFKA}/{name}" if request.param == "kafka" else f"redis://{REDIS}/{name}"


@pytest.fixture
def server(brokers):
    return redis.Redis.from_url(f"redis://{REDIS}", decode_responses=True, protocol=2)


@pytest.fixture
def start():
    """Starts geoshard, and kills what is left of it after the test."""
    started = []

    def begin(*arguments, **streams):
        started.append(subprocess.Popen([BINARY, *map(str, arguments)], **streams))
        return started[-1]

    yield begin
    for process in started:
        process.kill()
        process.wait()


def geoshard(*arguments, status=0, feed="", **env):
    command = [BINARY, *map(str, arguments)]
    done = subprocess.run(command, input=feed, capture_output=True, text=True, env={**os.environ, **env}, timeout=300)
    assert done.returncode == status, done.stderr[-3000:]
    return done


def administer(request, *arguments):
    admin = AdminClient(SERVERS)
    return [answer.result() for answer in getattr(admin, request)(list(arguments)).values()]


def events(start, stop):
    """Numbered points, spread over the world."""
    points = ({"type": "Point", "coordinates": [n % 359 - 179, n % 157 - 78], "n": n} for n in range(start, stop))
    return "".join(json.dumps(point) + "\n" for point in points)


def numbers(text):
    return sorted(json.loads(line)["n"] for line in text.splitlines())


def eventually(happened, seconds=240):
    deadline = time.monotonic() + seconds
    while not happened():
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.02)
