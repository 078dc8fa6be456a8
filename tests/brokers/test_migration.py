"""Three producers and two consumers under load, from H3 6 on 12 partitions to a learned plan on 16."""

import json
import os
import random
import subprocess
import threading
import time

import pytest
from conftest import BINARY, KAFKA, POINT, REDIS, ROOT, TOWNS, eventually, geoshard

PLACES = [json.loads(line)["geometry"]["coordinates"] for line in TOWNS.read_text().splitlines()[::90]]
RATE = 2000
SMALL = "--max-message-bytes=4KiB"


def event(producer, number, place):
    lon, lat = PLACES[place]
    geometry = {"type": "Point", "coordinates": [lon, lat]}
    if place == 0:
        geometry = {"type": "MultiPoint", "coordinates": [[lon + step / 1e4, lat] for step in range(600)]}
    return json.dumps({"type": "Feature", "properties": {"of": [producer, place, number]}, "geometry": geometry}) + "\n"


class Load:
    """Each producer relays a directory that grows, so it can be killed and started again."""

    def __init__(self, topic, folder, start):
        self.topic, self.folder, self.start = topic, folder, start
        self.sent, self.is_stopping = 0, False
        self.out = folder / "out"
        geoshard("produce", "-", "--to", topic)
        geoshard("plan", TOWNS, "--partitions=16", "-o", folder / "plan.json")
        self.feeds = []
        for number in range(3):
            geoshard("produce", "-", "--to", folder / f"in{number}", "--partitions=1")
            self.feeds.append(start("produce", "-", "--to", folder / f"in{number}", stdin=subprocess.PIPE, text=True))
        self.producers = [self.producer(number) for number in range(3)]
        self.consumers = [self.consumer() for _ in range(2)]
        self.feeding = threading.Thread(target=self.feed, daemon=True)
        self.feeding.start()

    def producer(self, number):
        return self.start("produce", self.folder / f"in{number}", "--to", self.topic, "--group=relay", SMALL)

    def consumer(self):
        with self.out.open("ab") as file:
            return self.start("consume", self.topic, "--group=g", stdout=file)

    def feed(self):
        chance, began = random.Random(1), time.monotonic()
        while not self.is_stopping:
            for producer, feed in enumerate(self.feeds):
                numbers = range(self.sent // 3, self.sent // 3 + 50)
                feed.stdin.write("".join(event(producer, n, chance.randrange(len(PLACES))) for n in numbers))
                feed.stdin.flush()
            self.sent += 150
            time.sleep(max(0, began + self.sent / 3 / RATE - time.monotonic()))

    def flows(self):
        size = self.out.stat().st_size
        eventually(lambda: self.out.stat().st_size > size + 1e6)

    def crash(self, turn):
        for process in self.producers[turn % 3], self.consumers[turn % 2]:
            assert process.poll() is None
            process.kill()
            process.wait()
        # A kill can tear a line.
        with self.out.open("ab") as file:
            file.write(b"\n")
        self.producers[turn % 3], self.consumers[turn % 2] = self.producer(turn % 3), self.consumer()

    def migrate(self, step, killed_after=None):
        more = ["--to", f"{self.topic}-2", "--plan", self.folder / "plan.json"] if step == "start" else []
        operator = self.start("migrate", step, self.topic, *more, stderr=subprocess.DEVNULL)
        if killed_after is not None:
            time.sleep(killed_after)
            operator.kill()
        return operator.wait() == 0

    def status(self):
        return json.loads(geoshard("migrate", "status", self.topic, "--json").stdout)

    def check(self):
        """Gives the count of repeats, once every event has come, and in order."""
        self.is_stopping = True
        self.feeding.join()
        seen, latest, repeats, rest = set(), {}, 0, b""
        with self.out.open("rb") as file:

            def has_all():
                nonlocal repeats, rest
                *lines, rest = (rest + file.read()).split(b"\n")
                for line in lines:
                    # The other consumer may have written a whole line straight after a torn one.
                    line = line[max(line.rfind(b'{"type": "Feature"'), 0) :]
                    try:
                        producer, place, number = json.loads(line)["properties"]["of"]
                    except ValueError:
                        continue
                    if (producer, number) in seen:
                        repeats += 1
                        continue
                    assert line.decode() + "\n" == event(producer, number, place)
                    assert latest.get((producer, place), -1) < number
                    latest[producer, place] = number
                    seen.add((producer, number))
                return len(seen) == self.sent

            eventually(has_all)
            for process in self.producers + self.consumers:
                process.terminate()
            assert [process.wait() for process in self.producers + self.consumers] == [0] * 5
            has_all()
        return repeats


@pytest.fixture
def load(topic, tmp_path, start):
    running = Load(topic, tmp_path, start)
    yield running
    running.is_stopping = True


def delete(topic):
    name = topic.rsplit("/", 1)[1]
    if topic.startswith("kafka"):
        from confluent_kafka.admin import AdminClient

        admin = AdminClient({"bootstrap.servers": KAFKA})
        admin.delete_topics([name])[name].result()
    else:
        import redis

        assert redis.Redis.from_url(f"redis://{REDIS}").delete(*(f"{name}:{n}" for n in range(12)))


def test_with_no_crash_nothing_is_repeated_and_the_old_topic_can_go(load):
    load.flows()
    eventually(lambda: len(load.status()["producers"]) == 3)
    assert load.migrate("start")
    load.flows()
    eventually(lambda: load.migrate("finish"))
    eventually(lambda: load.status()["blockers"] == [])
    delete(load.topic)
    load.flows()
    assert load.check() == 0
    geoshard("produce", "-", "--to", load.topic, "--resolution=6", feed=POINT)
    assert geoshard("consume", load.topic, "--group=g", "--until-end").stdout == POINT


def test_kills_in_every_phase_lose_and_reorder_nothing(load):
    load.flows()
    load.crash(0)
    load.migrate("start", killed_after=0.05)
    assert load.migrate("start")
    load.crash(1)
    # The group is unknown until its first commit, which the kills may have put off.
    eventually(lambda: [group["crossed"] for group in load.status()["groups"]] == [True])
    load.flows()
    load.crash(2)
    load.migrate("finish", killed_after=0.05)
    eventually(lambda: load.migrate("finish"))
    load.crash(3)
    load.flows()
    load.check()


def test_the_example_tells_its_story(topic):
    env = {**os.environ, "GEOSHARD": BINARY}
    story = subprocess.run([ROOT / "examples/hot-city.sh", topic], env=env, capture_output=True, text=True, timeout=200)
    assert story.returncode == 0, story.stderr
    before, after = story.stdout.split("The load is even again")
    assert " near 8.5" in before.split("Warning: Partition")[1].splitlines()[0]
    assert "Warning: Partition" not in after and "Delivered 90000, of which 90000" in after
