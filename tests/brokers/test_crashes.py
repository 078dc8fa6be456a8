"""kill -9 on the producer, the consumer and the broker."""

import os
import re
import signal
import subprocess
from itertools import islice
from pathlib import Path

import pytest
from conftest import POINT, eventually, geoshard

WORKLOADS = Path(os.environ["GEOSHARD_WORKLOADS"])
EVENTS = 1_000_000


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A million events and the world's coastlines, in a topic of one partition, and each one's number."""
    folder = tmp_path_factory.mktemp("source")
    coasts = geoshard("key", WORKLOADS / "countries.geojsonl", status=3).stdout.splitlines()
    coasts = [line[line.index('"value":') + 8 : -1] + "\n" for line in coasts]
    with (WORKLOADS / "events.geojsonl").open() as events:
        lines = list(islice(events, EVENTS))
    for at, coast in enumerate(coasts):
        lines.insert(at * (EVENTS // len(coasts)), coast)
    (folder / "lines").write_text("".join(lines))
    geoshard("produce", folder / "lines", "--to", folder / "topic", "--partitions=1", "--max-message-bytes=9MB")
    numbers = {line.rstrip().encode(): number for number, line in enumerate(lines)}
    assert len(numbers) == len(lines) > EVENTS + 250
    return folder, numbers


def test_nothing_is_lost_and_first_deliveries_keep_their_order(topic, name, source, brokers, start, tmp_path):
    folder, numbers = source
    kind, claims, out = topic.split(":")[0], f"--claim-store={tmp_path}/claims", tmp_path / "out"
    geoshard("produce", "-", "--to", topic)
    patient = "--timeout=180s"
    relay = ["produce", folder / "topic", "--to", topic, f"--group={name}", "--until-end", "--max-message-bytes=64KiB"]

    def consumer(*flags):
        with out.open("ab") as file:
            return start("consume", topic, "--group=g", "--envelope", claims, patient, *flags, stdout=file)

    def grows_by(megabytes):
        size = out.stat().st_size
        eventually(lambda: out.stat().st_size > size + megabytes * 1e6)

    def running(process):
        assert process.poll() is None, "it ended before it could be disturbed"
        return process

    first, producer = consumer(), start(*relay, claims, patient)
    grows_by(5)
    running(producer).kill()
    producer.wait()
    producer = start(*relay, claims, patient)
    grows_by(5)
    running(producer)
    brokers("kill", kind)
    running(first).kill()
    first.wait()
    with out.open("ab") as file:
        file.write(b"\n")
    # Held up, so that there is still work while members come and go.
    running(producer).send_signal(signal.SIGSTOP)
    brokers("start", kind)
    first = consumer()
    producer.send_signal(signal.SIGCONT)
    grows_by(20)
    second = consumer()
    grows_by(60)
    brokers("kill", kind)
    brokers("start", kind)
    grows_by(30)
    running(second).terminate()
    assert (second.wait(), producer.wait()) == (0, 0)
    assert consumer("--until-end").wait() == 0
    running(first).terminate()
    assert first.wait() == 0

    seen, latest, torn = set(), {}, 0
    with out.open("rb") as file:
        for line in file:
            number = numbers.get(line[line.find(b'"value":') + 8 : -2])
            torn += number is None
            if number is not None and number not in seen:
                seen.add(number)
                key = line[14:29]
                assert latest.get(key, -1) < number
                latest[key] = number
    assert torn <= 1
    assert len(seen) == len(numbers)


def test_the_acknowledged_count_holds_after_the_broker_is_killed(topic, source, brokers, start):
    kind = topic.split(":")[0]
    geoshard("produce", "-", "--to", topic)
    streams = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    producer = start("produce", "-", "--to", topic, "--timeout=3s", bufsize=0, **streams)
    events = (WORKLOADS / "events.geojsonl").read_bytes()
    producer.stdin.write(events[:60_000_000])
    brokers("kill", kind)
    # A dead broker stops the reading, so memory does not grow.
    assert producer.stdin.write(events[60_000_000:]) < 100_000_000
    assert producer.wait() == 1
    acknowledged = int(re.search(rb"writing (\d+) records", producer.stderr.read())[1])
    brokers("start", kind)
    assert len(set(geoshard("consume", topic, "--until-end").stdout.splitlines())) >= acknowledged > 100_000


def test_a_consumer_that_was_held_up_cannot_move_the_group_back(topic, start, tmp_path):
    geoshard("produce", "-", "--to", topic, "--partitions=1", feed=POINT)
    output = tmp_path / "old"
    old = start("consume", topic, "--group=g", stdout=output.open("w"))
    eventually(lambda: output.read_text() == POINT)
    old.send_signal(signal.SIGSTOP)
    later = POINT.replace("37.", "38.")
    geoshard("produce", "-", "--to", topic, feed=later)
    assert geoshard("consume", topic, "--group=g", "--until-end").stdout.endswith(later)
    old.terminate()
    old.send_signal(signal.SIGCONT)
    assert old.wait() == 0
    assert geoshard("consume", topic, "--group=g", "--until-end").stdout == ""
