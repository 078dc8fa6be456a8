"""The Python package's producer and consumer, on real brokers."""

import json
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import shapely
from conftest import POINT, TOWNS
from conftest import geoshard as command
from geoshard import Consumer, Error, Plan, Producer

ISLANDS = shapely.MultiPolygon([shapely.Point(x, x).buffer(0.1) for x in range(40)])


def test_records_and_chunks_arrive_once_and_a_group_resumes(topic):
    plan, lines = Plan(partitions=4), TOWNS.read_bytes().splitlines()[:3000]
    with Producer(topic, plan, max_message_bytes="16KiB", settings={}, timeout=120) as producer:
        for record in [*lines, ISLANDS]:
            producer.send(record)
    assert Plan.load(topic) == plan
    with Consumer(topic, group="g", until_end=True) as consumer:
        messages = [next(consumer) for _ in range(1000)]
    with Consumer(topic, group="g", until_end=True) as consumer:
        messages += consumer
    assert {message.value for message in messages} == {
        *lines,
        json.dumps(ISLANDS.__geo_interface__).replace(" ", "").encode(),
    }
    assert len(messages) == 3001
    assert all(plan.route(message.value) == (message.key, message.partition) for message in messages)


def test_members_are_told_of_the_partitions_that_they_share(topic):
    command("produce", TOWNS, "--to", topic, "--partitions=4", "--halo=1km")
    held, is_over = [set(), set()], threading.Event()

    def member(own):
        callbacks = {"on_assign": own.update, "on_revoke": own.difference_update}
        with Consumer(topic, group="g", with_halo=True, **callbacks) as consumer:
            while not is_over.is_set():
                message = consumer.poll(0.1)
                assert message is None or message.partition in own

    def until(has_happened):
        deadline = time.monotonic() + 120
        while not has_happened():
            assert time.monotonic() < deadline, held
            time.sleep(0.05)

    with ThreadPoolExecutor() as pool:
        try:
            members = [pool.submit(member, held[0])]
            until(lambda: len(held[0]) == 4)
            members.append(pool.submit(member, held[1]))
            until(lambda: len(held[0]) == len(held[1]) == 2)
            assert held[0] | held[1] == {0, 1, 2, 3}
        finally:
            is_over.set()
    assert [each.result() for each in members] == [None, None] and held == [set(), set()]


def interrupt(script, topic):
    def hear():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    line = [sys.executable, "-u", "-c", f"import geoshard, sys\n{script}", topic]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=hear) as process:
        try:
            assert process.stdout.readline(), process.stderr.read()
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=120)[1].rstrip().endswith("KeyboardInterrupt")
        finally:
            process.kill()


def test_ctrl_c_ends_a_consumer_that_waits_and_keeps_its_place(topic):
    command("produce", "-", "--to", topic, feed=POINT)
    interrupt("with geoshard.Consumer(sys.argv[1], group='g') as c:\n for _ in c: print()", topic)
    assert command("consume", topic, "--group=g", "--until-end").stdout == ""


@pytest.mark.parametrize("scheme", ["kafka", "redis"])
def test_ctrl_c_ends_the_wait_for_a_broker_that_says_nothing(scheme):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        topic = f"{scheme}://127.0.0.1:{silent.getsockname()[1]}/t"
        interrupt("print(); geoshard.Producer(sys.argv[1], timeout='1h')", topic)
        with pytest.raises(Error, match="127.0.0.1"):
            Consumer(topic, timeout=0.5)
