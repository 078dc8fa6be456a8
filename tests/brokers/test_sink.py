"""The lake's sink on real brokers. GEOSHARD_KILLS=50 makes the first test as long as the documented one."""

import json
import os
import random
import subprocess
import time
from threading import Thread

import duckdb
from conftest import BINARY, KAFKA, administer, committed, events, eventually, geoshard, rows_of, send

KILLS = int(os.environ.get("GEOSHARD_KILLS", 10))
EVENTS = 20_000 * KILLS
SINK = ["--append", "--follow", "--commit-every=300ms", "--commit-size=1MB"]


def rows_in(lake):
    done = subprocess.run([BINARY, "lake", "info", lake, "--json"], capture_output=True, check=False)
    return json.loads(done.stdout)["rows"] if done.returncode == 0 else 0


def test_each_event_lands_once_through_kills_a_second_sink_chunks_and_a_migration(name, brokers, start, tmp_path):
    old, new, lake = f"kafka://{KAFKA}/{name}", f"kafka://{KAFKA}/{name}-new", tmp_path / "lake"
    rng, patient, log = random.Random(1), "--timeout=300s", (tmp_path / "log").open("a")
    geoshard("produce", "-", "--to", old, "--partitions=4")
    geoshard("plan", "-", "--partitions=6", "-o", tmp_path / "plan.json", feed=events(0, 5000))
    producer = start("produce", "-", "--to", old, patient, "--max-message-bytes=4KiB", stdin=subprocess.PIPE, text=True)

    def feed(first):
        large = {"type": "MultiPoint", "coordinates": [[n / 100, first % 80] for n in range(2000)], "n": first}
        producer.stdin.write(json.dumps(large) + "\n" + events(first + 1, first + EVENTS // KILLS))
        producer.stdin.flush()

    def sink():
        return start("lake", "write", old, "--to", lake, *SINK, "--timeout=3s", stderr=log)

    sinks = [sink(), sink()]
    for kill in range(KILLS):
        if kill == KILLS // 3:
            geoshard("migrate", "start", old, "--to", new, "--plan", tmp_path / "plan.json", patient)
        if kill == 2 * KILLS // 3:
            geoshard("migrate", "finish", old, "--force", patient)
        before, feeding = rows_in(lake), Thread(target=feed, args=[kill * EVENTS // KILLS])
        feeding.start()
        eventually(lambda before=before: rows_in(lake) > before)
        time.sleep(rng.random() / 4)
        assert [process.poll() for process in sinks] == [None, None]
        if kill % 5 == 1:
            brokers("kill", "kafka")
        sinks[0].kill()
        sinks = [sinks[1], sink()]
        brokers("start", "kafka")
        feeding.join()
    producer.stdin.close()
    assert producer.wait() == 0
    eventually(lambda: rows_in(lake) >= EVENTS)
    for process in sinks:
        process.terminate()
        process.wait()
    geoshard("lake", "write", old, "--to", lake, "--append")
    counts = f"SELECT count(*), count(DISTINCT n), max(n) FROM '{lake}/**/*.parquet'"
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        assert db.sql(counts).fetchone() == (EVENTS, EVENTS, EVENTS - 1)
    assert "lost:" not in (tmp_path / "log").read_text()


def test_a_group_shows_its_progress_and_a_quiet_topic_makes_no_commit(topic, start, tmp_path):
    lake = tmp_path / "lake"
    geoshard("produce", "-", "--to", topic, feed=events(0, 100))
    start("lake", "write", topic, "--to", lake, *SINK, "--add-columns=partition,offset,timestamp,event-id")
    watch = ["watch", topic, "--group=geoshard-lake-lake", "--once", "--json", "--interval=100ms"]
    eventually(lambda: json.loads(geoshard(*watch).stdout)["lag"] == 0 and rows_in(lake) == 100)
    manifest = (lake / "_geoshard.json").read_bytes()
    time.sleep(3)
    assert (lake / "_geoshard.json").read_bytes() == manifest

    envelopes = map(json.loads, geoshard("consume", topic, "--until-end", "--envelope").stdout.splitlines())
    expected = {(one["value"]["n"], one["partition"], one["offset"], one["id"]) for one in envelopes}
    assert {(row["n"], row["_topic_partition"], row["_offset"], row["_event_id"]) for row in rows_of(lake)} == expected
    assert '"TIMESTAMPTZ"' in geoshard("lake", "info", lake, "--json").stdout


def test_it_lands_what_it_has_read_of_a_deleted_topic_and_waits_for_the_next(name, start, tmp_path):
    lake, log = tmp_path / "lake", tmp_path / "log"
    topic = send(name, events(0, 50).splitlines())
    sink = start("lake", "write", topic, "--to", lake, "--append", "--follow", "--timeout=3s", stderr=log.open("w"))
    eventually(lambda: "assigned" in log.read_text())
    time.sleep(3)
    administer("delete_topics", name)
    eventually(lambda: "there is no topic" in log.read_text())
    assert sink.poll() is None and rows_in(lake) == 50


def test_a_running_sink_holds_up_no_migration(topic, start, tmp_path):
    geoshard("produce", "-", "--to", topic, feed=events(0, 100))
    start("lake", "write", topic, "--to", tmp_path / "lake", *SINK)
    watch = ["watch", topic, "--group=geoshard-lake-lake", "--once", "--json", "--interval=100ms"]
    eventually(lambda: json.loads(geoshard(*watch).stdout)["lag"] == 0)
    geoshard("plan", "-", "--partitions=3", "-o", tmp_path / "plan.json", feed=events(0, 100))
    geoshard("migrate", "start", topic, "--to", f"{topic}-new", "--plan", tmp_path / "plan.json")
    geoshard("migrate", "finish", topic)
    geoshard("produce", "-", "--to", topic, feed=events(100, 200))
    eventually(lambda: rows_in(tmp_path / "lake") == 200)


def test_a_topic_that_is_made_again_is_read_from_its_start(name, start, tmp_path):
    lake, log = tmp_path / "lake", tmp_path / "log"
    topic = send(name, events(0, 50).splitlines())
    sink = start("lake", "write", topic, "--to", lake, *SINK, f"--group={name}", stderr=log.open("w"))
    eventually(lambda: committed(name, name) == 50)
    administer("delete_topics", name)
    time.sleep(1)
    send(name, events(50, 130).splitlines())
    eventually(lambda: rows_in(lake) == 130)
    sink.terminate()
    assert sink.wait() == 3 and "was deleted and made again" in log.read_text()
    assert sorted(row["n"] for row in rows_of(lake)) == list(range(130))
