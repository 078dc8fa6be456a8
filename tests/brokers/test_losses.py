"""Readers under retention, truncation, eviction, added partitions and restarts."""

import re
import signal
import subprocess
import threading

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions
from conftest import BINARY, KAFKA, REDIS, SERVERS, administer, events, eventually, geoshard, numbers

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


class Reader:
    """A consumer that runs on, into files."""

    def __init__(self, start, folder, *arguments):
        folder.mkdir(exist_ok=True)
        self.out, self.err = folder / "out", folder / "err"
        self.process = start("consume", *arguments, stdout=self.out.open("w"), stderr=self.err.open("w"))

    def prints(self, count):
        eventually(lambda: self.out.read_text().count("\n") >= count or self.process.poll() is not None, 90)

    def end(self):
        self.process.terminate()
        return self.process.wait(), numbers(self.out.read_text()), self.err.read_text()


def committed(name, group, partitions=1):
    consumer = Consumer({**SERVERS, "group.id": group})
    found = consumer.committed([TopicPartition(name, n) for n in range(partitions)], 60)
    consumer.close()
    return sum(max(one.offset, 0) for one in found)


def delete(name):
    administer("delete_topics", name)
    eventually(lambda: name not in AdminClient(SERVERS).list_topics().topics)


def trim(topic, server, partitions, offset=None):
    """Removes each partition's messages before an offset, or all of them."""
    name = topic.rsplit("/", 1)[1]
    if topic.startswith("kafka"):
        administer("delete_records", *(TopicPartition(name, n, offset or -1) for n in range(partitions)))
    else:
        for stream in (f"{name}:{n}" for n in range(partitions)):
            server.xtrim(stream, server.xinfo_stream(stream)["entries-added"] - offset if offset else 0, False)


def lost(stderr):
    return sum(map(int, re.findall(r"^lost: .*?(\d+) of its messages", stderr, re.M)))


@pytest.mark.parametrize(
    ("is_paused", "partitions", "has_group"), [(False, 1, True), (True, 1, True), (True, 3, False)]
)
def test_a_topic_that_is_made_again_is_read_whole(name, start, tmp_path, is_paused, partitions, has_group):
    """A paused reader comes back to an offset that the new topic has too."""
    topic = f"kafka://{KAFKA}/{name}"
    geoshard("produce", "-", "--to", topic, f"--partitions={partitions}", feed=events(0, 1000))
    reader = Reader(start, tmp_path, topic, *([f"--group={name}"] if has_group else []))
    reader.prints(1000)
    eventually(lambda: not has_group or committed(name, name) == 1000)
    if is_paused:
        reader.process.send_signal(signal.SIGSTOP)
    delete(name)
    geoshard("produce", "-", "--to", topic, "--partitions=1", feed=events(1000, 2200))
    reader.process.send_signal(signal.SIGCONT)
    eventually(lambda: '"n": 1000}' in reader.out.read_text() and reader.out.read_text().endswith("2199}\n"), 90)
    status, seen, said = reader.end()
    assert (status, set(seen)) == (3, set(range(2200)))
    assert "deleted and made again" in said
    assert not has_group or committed(name, name) == 1200


def test_a_log_that_is_truncated_is_followed_back(name, brokers, start, tmp_path):
    """A power cut takes the end of the log, and the groups' offsets survive it."""
    topic = f"kafka://{KAFKA}/{name}"
    log = brokers.folder / "kafka" / "data" / f"{name}-0" / f"{0:020}.log"
    geoshard("produce", "-", "--to", topic, "--partitions=1", feed=events(0, 100))
    size = log.stat().st_size
    geoshard("produce", "-", "--to", topic, feed=events(100, 1000))
    stopped = ["consume", topic, f"--group={name}-stopped", "--until-end"]
    geoshard(*stopped)
    reader = Reader(start, tmp_path, topic, f"--group={name}", "--timeout=180s")
    eventually(lambda: committed(name, name) == 1000)
    brokers("kill", "kafka")
    with log.open("r+b") as file:
        file.truncate(size)
    brokers("start", "kafka")
    geoshard("produce", "-", "--to", topic, "--timeout=180s", feed=events(1000, 1050))
    eventually(lambda: '"n": 1049}' in reader.out.read_text())
    status, seen, said = reader.end()
    assert (status, set(seen)) == (3, set(range(1050)))
    done = geoshard(*stopped, status=3)
    assert numbers(done.stdout) == [*range(100), *range(1000, 1050)]
    assert "went backwards" in said and "went backwards" in done.stderr
    assert geoshard(*stopped).stdout == ""


@pytest.mark.parametrize("flags", [[], ["--group=g"]])
def test_a_tail_that_is_trimmed_during_a_run_is_counted(topic, server, start, flags):
    geoshard("produce", "-", "--to", topic, "--partitions=4", feed=events(0, 60_000))
    slow = ["-Xqueued.max.messages.kbytes=64", "-Xfetch.message.max.bytes=65536"]
    reader = start("consume", topic, "--until-end", *flags, *slow, **PIPES)
    first = reader.stdout.readline()
    trim(topic, server, 4)
    count = (first + reader.stdout.read()).count("\n")
    assert (reader.wait(), count + lost(reader.stderr.read())) == (3, 60_000)
    assert count < 60_000


def test_small_trims_of_several_partitions_are_all_counted(name, server, start, tmp_path):
    topic = f"kafka://{KAFKA}/{name}"
    geoshard("produce", "-", "--to", topic, "--partitions=4", "--strategy=round-robin", feed=events(0, 40))
    reader = Reader(start, tmp_path, topic)
    reader.prints(40)
    reader.process.send_signal(signal.SIGSTOP)
    for first in (40, 80):
        geoshard("produce", "-", "--to", topic, feed=events(first, first + 40))
    trim(topic, server, 4, 25)
    reader.process.send_signal(signal.SIGCONT)
    eventually(lambda: set(range(116, 120)) <= set(numbers(reader.out.read_text())))
    status, seen, said = reader.end()
    assert (status, len(seen) + lost(said)) == (3, 120)


def test_a_reader_says_that_it_starts_above_offset_0(topic, name, server):
    geoshard("produce", "-", "--to", topic, "--partitions=1", feed=events(0, 200))
    trim(topic, server, 1, 150)
    for flags in ([], [f"--group={name}"]):
        done = geoshard("consume", topic, "--until-end", *flags)
        assert numbers(done.stdout) == list(range(150, 200))
        assert re.fullmatch(r"note: .*starts above offset 0.* 150 of its messages.*\n", done.stderr)
    assert geoshard("consume", topic, "--until-end", f"--group={name}").stderr == ""


def test_a_trim_of_a_new_topic_is_a_loss_to_a_group_that_has_yet_to_cross(topic, name, server, tmp_path):
    read = ["consume", topic, f"--group={name}", "--until-end"]
    geoshard("produce", "-", "--to", topic, feed=events(0, 10))
    geoshard(*read)
    geoshard("plan", "-", "--partitions=1", "-o", tmp_path / "plan", feed=events(0, 100))
    geoshard("migrate", "start", topic, "--to", f"{topic}-2", "--plan", tmp_path / "plan")
    geoshard("produce", "-", "--to", topic, feed=events(10, 100))
    trim(f"{topic}-2", server, 1, 50)
    done = geoshard(*read, status=3)
    assert (numbers(done.stdout), lost(done.stderr)) == (list(range(60, 100)), 50)


def test_latest_is_only_for_a_group_with_no_offsets(name, server, start):
    topic, latest = f"kafka://{KAFKA}/{name}", [f"--group={name}", "-Xauto.offset.reset=latest", "--until-end"]
    geoshard("produce", "-", "--to", topic, "--partitions=1", feed=events(0, 10))
    assert geoshard("consume", topic, *latest).stdout == ""
    geoshard("produce", "-", "--to", topic, "-Xbatch.size=30000", feed=events(10, 60_000))
    slow = ["-Xqueued.max.messages.kbytes=64", "-Xfetch.message.max.bytes=65536"]
    reader = start("consume", topic, *latest, *slow, **PIPES)
    first = reader.stdout.readline()
    trim(topic, server, 1, 20_000)
    seen = numbers(first + reader.stdout.read())
    assert (reader.wait(), seen[0], seen[-40_000:]) == (3, 10, list(range(20_000, 60_000)))
    assert len(seen) + lost(reader.stderr.read()) == 59_990


def test_added_partitions_are_read_and_not_written(name, start, tmp_path):
    topic = f"kafka://{KAFKA}/{name}"
    geoshard("produce", "-", "--to", topic, "--partitions=2", feed=events(0, 100))
    group = [f"--group={name}", "-Xauto.offset.reset=earliest"]
    readers = [Reader(start, tmp_path / "alone", topic), Reader(start, tmp_path / "group", topic, *group)]
    for reader in readers:
        reader.prints(100)
    administer("create_partitions", NewPartitions(name, 4))
    eventually(lambda: len(AdminClient(SERVERS).list_topics(name).topics[name].partitions) == 4)
    other = Producer(SERVERS)
    for line in events(100, 150).splitlines():
        other.produce(name, line, partition=3)
    other.flush()
    assert "2 partitions" in geoshard("produce", "-", "--to", topic, feed=events(150, 160)).stderr
    for reader in readers:
        reader.prints(160)
        assert reader.end() == (0, list(range(160)), "")
    assert numbers(geoshard("consume", topic, "--partition=2,3", "--until-end").stdout) == list(range(100, 150))


@pytest.mark.parametrize("flags", [[], ["--group=g"]])
@pytest.mark.parametrize("later", [0, 100, 70_000])
def test_a_stream_that_is_evicted_during_a_run_is_reported(name, server, start, flags, later):
    topic = f"redis://{REDIS}/{name}"
    geoshard("produce", "-", "--to", topic, "--partitions=2", feed=events(0, 60_000))
    reader = start("consume", topic, "--until-end", *flags, **PIPES)
    first = reader.stdout.readline()
    server.delete(f"{name}:0", f"{name}:1")
    geoshard("produce", "-", "--to", topic, feed=events(60_000, 60_000 + later))
    seen = numbers(first + reader.stdout.read())
    assert (reader.wait(), len(seen) + lost(reader.stderr.read())) == (3, 60_000 + later)
    assert seen[len(seen) - later :] == list(range(60_000, 60_000 + later))


@pytest.mark.parametrize("later", [0, 5, 50])
def test_a_stopped_group_learns_that_its_stream_started_again(name, server, later):
    topic = f"redis://{REDIS}/{name}"
    read = ["consume", topic, "--group=g", "--until-end"]
    geoshard("produce", "-", "--to", topic, "--partitions=1", feed=events(0, 10))
    geoshard(*read)
    server.xgroup_destroy(f"{name}:0", "g")
    assert numbers(geoshard(*read).stdout) == list(range(10))
    server.delete(f"{name}:0")
    geoshard("produce", "-", "--to", topic, feed=events(10, 10 + later))
    done = geoshard(*read, status=3)
    assert numbers(done.stdout) == list(range(10, 10 + later))
    assert "went backwards" in done.stderr
    assert geoshard(*read).stdout == ""


def test_clients_wait_out_a_broker_that_restarts(name, brokers, start, tmp_path):
    topic, patient = f"kafka://{KAFKA}/{name}", "--timeout=180s"
    geoshard("produce", "-", "--to", topic, feed=events(0, 100))
    readers = [Reader(start, tmp_path / str(n), topic, patient, *[f"--group={name}{n}"][: n % 2]) for n in range(4)]
    producer = start("produce", "-", "--to", topic, patient, stdin=subprocess.PIPE, text=True)
    is_over, failures = threading.Event(), []

    def keep_asking():
        while not is_over.is_set():
            done = subprocess.run([BINARY, "consume", topic, "--until-end", patient], **PIPES)
            failures.extend([done.stderr] if done.returncode else [])

    asking = threading.Thread(target=keep_asking, daemon=True)
    asking.start()
    for turn, ending in enumerate(["stop", "kill"], 1):
        for reader in readers:
            reader.prints(100 * turn)
        brokers(ending, "kafka")
        producer.stdin.write(events(100 * turn, 100 * turn + 100))
        producer.stdin.flush()
        brokers("start", "kafka")
    is_over.set()
    asking.join()
    producer.stdin.close()
    assert (producer.wait(), failures) == (0, [])
    for reader in readers:
        eventually(lambda reader=reader: len(set(reader.out.read_text().splitlines())) == 300 or reader.process.poll())
        status, seen, said = reader.end()
        assert (status, set(seen), said) == (0, set(range(300)), "")
