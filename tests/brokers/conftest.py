"""Real brokers that these tests start, kill and start again. CONTRIBUTING.md says what they need."""

import json
import os
import subprocess
import time
import urllib.error
import urllib.request
import uuid
from pathlib import Path

import pytest
import redis
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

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


def send(name, messages, partitions=3):
    """Each message is a value, or the keywords of `produce`. It creates the topic, and gives its address."""
    producer = Producer({**SERVERS, "enable.idempotence": True, "allow.auto.create.topics": False})
    if name not in producer.list_topics().topics:
        administer("create_topics", NewTopic(name, partitions))
    eventually(lambda: not producer.list_topics(name).topics[name].error)
    for message in messages:
        producer.produce(name, **(message if isinstance(message, dict) else {"value": message}))
    assert producer.flush(60) == 0
    return f"kafka://{KAFKA}/{name}"


def received(name):
    """All that a topic holds, as another client reads it."""
    consumer = Consumer({**SERVERS, "group.id": "reader", "enable.partition.eof": True, "enable.auto.commit": False})
    unread, messages = set(consumer.list_topics(name).topics[name].partitions), []
    consumer.assign([TopicPartition(name, partition, OFFSET_BEGINNING) for partition in unread])
    while unread:
        message = consumer.poll(60)
        if message.error():
            assert message.error().code() == KafkaError._PARTITION_EOF
            unread.discard(message.partition())
        else:
            messages.append(message)
    consumer.close()
    return messages


def committed(name, group):
    """The sum of a group's offsets."""
    consumer = Consumer({**SERVERS, "group.id": group})
    partitions = [TopicPartition(name, number) for number in consumer.list_topics(name).topics[name].partitions]
    offsets = consumer.committed(partitions, 60)
    consumer.close()
    return sum(max(one.offset, 0) for one in offsets)


def fetch(url):
    """A page's status and text."""
    try:
        answer = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url)
    except urllib.error.HTTPError as error:
        answer = error
    return answer.status, answer.read().decode()


def rows_of(lake):
    return [json.loads(line)["properties"] for line in geoshard("lake", "read", lake).stdout.splitlines()]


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
