"""Chunks, and directory topics. `tests/brokers/test_python.py` has Kafka and Redis."""

import json
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import geoshard
import pytest
import shapely
from conftest import POINT, TOWNS, command, interrupted
from geoshard import Consumer, Plan, Producer, Reassembler

ISLANDS = shapely.MultiPolygon([shapely.Point(x, x).buffer(0.1) for x in range(40)])
LARGE = json.dumps({"type": "Feature", "properties": {"n": "é"}, "geometry": ISLANDS.__geo_interface__}).encode()


def numbered(count):
    return [{"type": "Feature", "properties": {"n": n}, "geometry": POINT} for n in range(count)]


def numbers(messages):
    return [message.json()["properties"]["n"] for message in messages]


def test_chunks_join_in_any_order_and_with_the_command():
    chunks = geoshard.chunk(LARGE, "8KiB")
    assert len(chunks) > 10
    assert max(map(len, chunks)) <= 8192
    assert json.loads(command("assemble", "-", feed=b"\n".join(chunks))) == json.loads(LARGE)
    theirs = command("chunk", "-", "--budget=8KiB", feed=LARGE).splitlines()
    mixed = chunks + geoshard.chunk(LARGE, 8192) + theirs + geoshard.chunk(POINT)
    random.Random(3).shuffle(mixed)
    with Reassembler() as reassembler:
        wholes = [json.loads(whole) for whole in map(reassembler.add, mixed) if whole]
    assert sorted(wholes, key=len) == [POINT, *[json.loads(LARGE)] * 3]


def test_one_large_part_needs_a_claim_store(tmp_path):
    circle = shapely.Point(0, 0).buffer(1, quad_segs=500)
    with pytest.raises(geoshard.RejectedError, match="claim_store="):
        geoshard.chunk(circle, "8KiB")
    [claim] = geoshard.chunk(circle, "8KiB", claim_store=tmp_path)
    assert shapely.from_geojson(Reassembler(claim_store=tmp_path).add(claim)) == circle


def test_an_unfinished_record_is_never_dropped_in_silence():
    first, *_ = geoshard.chunk(LARGE, "8KiB")
    with pytest.raises(geoshard.IncompleteError) as raised, Reassembler() as reassembler:
        reassembler.add(first)
    assert raised.value.chunks == [first]
    given_up = []
    reassembler = Reassembler(reassembly_timeout=0.01, on_incomplete=given_up.append)
    reassembler.add(first)
    time.sleep(0.02)
    assert reassembler.add(b"{}") == b"{}"
    assert [(error.kind, error.chunks) for error in given_up] == [("expired", [first])]


def test_a_topic_is_what_the_command_writes_and_reads(tmp_path):
    plan = Plan.learn(TOWNS, partitions=5)
    with Producer(tmp_path / "ours", plan, max_message_bytes="16KiB") as producer:
        for line in [*TOWNS.read_bytes().splitlines(), LARGE]:
            producer.send(line)
        with pytest.raises(geoshard.RejectedError):
            producer.send(shapely.Point(500, 0))
    assert producer.acknowledged == 18_001
    assert Plan.load(tmp_path / "ours") == plan
    plan.save(tmp_path / "plan.json")
    feed = TOWNS.read_bytes() + LARGE
    command("produce", "-", "--to", tmp_path / "theirs", "--plan", tmp_path / "plan.json", feed=feed)
    with Consumer(tmp_path / "theirs") as consumer:
        messages = list(consumer)
    assert sorted(message.value.decode() for message in messages) == sorted(
        command("consume", tmp_path / "ours").splitlines()
    )
    assert all(plan.route(message.value) == (message.key, message.partition) for message in messages)
    with pytest.raises(geoshard.Error, match="closed"):
        producer.send(POINT)
    with pytest.raises(geoshard.Error, match="plan"):
        Producer(tmp_path / "ours", Plan())


def test_threads_share_a_producer_and_each_keeps_its_order(tmp_path):
    def send(start):
        for record in numbered(20_000)[start::4]:
            producer.send(record)

    with Producer(tmp_path / "topic") as producer, ThreadPoolExecutor(4) as pool:
        list(pool.map(send, range(4)))
    delivered = numbers(Consumer(tmp_path / "topic"))
    assert all([n for n in delivered if n % 4 == start] == list(range(start, 20_000, 4)) for start in range(4))


def test_a_record_leaves_without_a_flush_and_at_exit(tmp_path):
    with Producer(tmp_path / "topic") as producer, Consumer(tmp_path / "topic", follow=True) as consumer:
        assert consumer.poll(0.05) is None
        producer.send(POINT)
        assert consumer.poll(60).json() == POINT
    script = f"import geoshard, sys; never_closed = geoshard.Producer(sys.argv[1]); never_closed.send({POINT})"
    subprocess.run([sys.executable, "-c", script, tmp_path / "topic"], check=True)
    assert len(list(Consumer(tmp_path / "topic"))) == 2


def test_a_group_resumes_after_what_was_done(tmp_path):
    def reading(**options):
        return Consumer(tmp_path / "topic", group="g", until_end=True, **options)

    with Producer(tmp_path / "topic") as producer:
        for record in numbered(10):
            producer.send(record)
    with reading() as consumer:
        assert numbers([next(consumer), next(consumer)]) == [0, 1]
    with pytest.raises(ZeroDivisionError), reading() as consumer:
        assert numbers([next(consumer)]) == [2]
        raise ZeroDivisionError
    with reading(auto_commit=False) as consumer:
        assert numbers([next(consumer)]) == [2]
        consumer.commit()
        assert numbers(consumer) == list(range(3, 10))
    with reading() as consumer:
        assert numbers(consumer) == list(range(3, 10))
        assert consumer.ended
    with reading() as consumer:
        assert list(consumer) == []


def test_ctrl_c_flushes_a_producer_and_commits_a_consumer(tmp_path):
    producing = f"""
import geoshard, sys
sent = 0
try:
    with geoshard.Producer(sys.argv[1]) as producer:
        print()
        while True:
            producer.send({POINT})
            sent += 1
            sent % 100 or __import__("time").sleep(0.01)
finally:
    print(sent)
"""
    sent = int(interrupted(producing, tmp_path / "topic"))
    stored = command("consume", tmp_path / "topic").count("\n")
    assert stored - sent in (0, 1)
    consuming = """
import geoshard, sys
with geoshard.Consumer(sys.argv[1], group="g") as consumer:
    for count, _ in enumerate(consumer, 1):
        if count == int(sys.argv[2]):
            print()
"""
    interrupted(consuming, tmp_path / "topic", stored)
    assert command("consume", tmp_path / "topic", "--group=g", "--until-end") == ""


def test_a_forked_process_is_refused_and_does_not_hang(tmp_path):
    with Producer(tmp_path / "topic") as producer:
        if (child := os.fork()) == 0:
            try:
                producer.send(POINT)
            except geoshard.Error as error:
                os._exit(7 if "forked" in str(error) else 1)
            os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_a_child_process_sends_what_its_producer_holds(tmp_path):
    script = f"""
import geoshard, multiprocessing, os
def work():
    global never_closed
    never_closed = geoshard.Producer("topic")
    os.chdir("/")
    for _ in range(100):
        never_closed.send({POINT})
multiprocessing.get_context("fork").Process(target=work).start()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert len(list(Consumer(tmp_path / "topic"))) == 100


def test_another_thread_can_close_a_consumer_that_waits(tmp_path):
    with Producer(tmp_path / "topic") as producer:
        producer.send(POINT)
    consumer = Consumer(tmp_path / "topic", group="g")
    next(consumer)
    with ThreadPoolExecutor(1) as pool:
        rest = pool.submit(list, consumer)
        time.sleep(0.2)
        consumer.close()
        assert rest.result(120) == []
    assert command("consume", tmp_path / "topic", "--group=g", "--until-end") == ""
