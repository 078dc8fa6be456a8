"""The relay between topics of a real Kafka, with other clients on both sides."""

import base64
import json
import os
import random
import re
import signal
import struct
import subprocess
import time

import pytest
from confluent_kafka import Consumer, TopicPartition
from conftest import (
    KAFKA,
    KAFKA_TLS,
    REDIS,
    ROOT,
    SERVERS,
    committed,
    events,
    eventually,
    fetch,
    geoshard,
    numbers,
    received,
    send,
)
from servers import Tokens

HOUR_AGO = int(time.time() - 3600) * 1000


def relay(source, target, *flags, status=0, group="g", **env):
    return geoshard("produce", source, "--to", target, "--group", group, "--until-end", *flags, status=status, **env)


def position(number):
    return json.dumps({"n": number, "lon": number % 359 - 179, "lat": number % 157 - 78})


@pytest.mark.parametrize("keep", [[], ["--keep-key"]])
@pytest.mark.parametrize("through", ["nothing", "redis", "directory"])
def test_the_value_the_key_the_headers_and_the_timestamp_go_through(name, keep, through, tmp_path):
    headers = [("trace", b"a"), ("id", b"\xff"), ("chunk", b"1/2"), ("trace", None), ("source_key", b"theirs")]
    large = json.dumps({"lon": 1, "lat": 2, "text": "x" * 9000}).encode()
    values = [b' {"lon": 9.5,\n "lat": 47.1}\n', large]
    sent = [{"value": value, "key": b"\0key", "headers": headers, "timestamp": HOUR_AGO} for value in values]
    source = send(name, sent, 1)
    stops = {"nothing": [], "redis": [f"redis://{REDIS}/{name}"], "directory": [tmp_path / "topic"]}[through]
    for stop in stops:
        relay(source, stop, *keep, "--max-message-bytes=4KiB", group=name)
        source = stop
    relay(source, f"kafka://{KAFKA}/{name}-out", *keep, group=name)

    found = sorted(received(f"{name}-out"), key=lambda message: len(message.value()))
    assert [message.value() for message in found] == values
    for message in found:
        assert message.timestamp()[1] == HOUR_AGO
        assert message.headers()[-5:] == headers
        other_key = message.headers()[-6]
        keys = (other_key[1], message.key()) if keep else (message.key(), other_key[1])
        assert (other_key[0], keys[0][:2], keys[1]) == ("route_key" if keep else "source_key", b"86", b"\0key")
    envelope = json.loads(
        geoshard("consume", f"kafka://{KAFKA}/{name}-out", "--until-end", "--envelope").stdout.split("\n")[0]
    )
    assert (envelope["key"][:2], len(envelope["id"]), envelope["carried"]["key"]) == ("86", 32, "\0key")


def test_a_relay_that_rejects_nearly_everything_commits_nothing_and_its_letters_replay_whole(name):
    values = [json.dumps({"at": {"east": n, "north": 1}}) for n in range(30)]
    sent = [{"value": value, "key": "k", "headers": [("trace", b"t")], "timestamp": HOUR_AGO} for value in values]
    source, target = send(name, sent), f"kafka://{KAFKA}/{name}-out"
    assert "30 of the last 30 messages were rejected" in relay(source, target, status=1, group=name).stderr
    assert (committed(name, name), geoshard("dead-letters", "list", target).stdout) == (0, "")

    relay(source, target, "--max-rejects=100%", "--keep-key", status=3, group=name)
    assert committed(name, name) == 30
    geoshard("dead-letters", "replay", target, "--lon-column=at.east", "--lat-column=at.north")
    found = {(one.key(), one.headers()[-1], one.timestamp()[1]) for one in received(f"{name}-out")}
    assert found == {(b"k", ("trace", b"t"), HOUR_AGO)}


def test_a_window_places_plain_messages_and_commits_none_that_it_cannot(name):
    topic = send(name, [json.dumps({"at": {"east": n, "north": 1}}) for n in range(30)])
    window = ["consume", topic, "--bbox=-0.5,0,2.5,2", "--until-end", f"--group={name}"]
    assert "--lon-column" in geoshard(*window, status=2).stderr
    assert committed(name, name) == 0
    assert len(geoshard(*window, "--lon-column=at.east", "--lat-column=at.north").stdout.splitlines()) == 3


def changes(rng, count, has_before, keys=25):
    """A table's history as Debezium sends it, and what the table then holds."""

    def row(key):
        wkb = struct.pack("<BIIdd", 1, 0x20000001, 4326, rng.uniform(-170, 170), rng.uniform(-80, 80))
        place = {"wkb": base64.b64encode(wkb).decode(), "srid": 4326} if rng.random() < 0.9 else None
        return {"id": key, "version": len(sent), "footprint": place}

    table, sent = {}, []
    while len(sent) < count:
        key = rng.randrange(keys)
        old = table.pop(key, None)
        op = rng.choice("cr" if old is None else "uuudr")
        if op != "d":
            table[key] = row(key)
        before = old if has_before and op != "r" else {"id": key} if op == "d" else None
        value = {"before": before, "after": table.get(key), "source": {}, "op": op}
        sent.append({"key": json.dumps({"id": key}), "value": json.dumps({"schema": {}, "payload": value})})
        sent += [{**sent[-1], "value": None}] * (op == "d")
    return sent, table


def rows_held(messages):
    """By consumers that keep a state for each partition."""
    held = {
        (one.partition(), one.key()): one.value() and json.loads(one.value())["payload"]["after"] for one in messages
    }
    return sorted((row for row in held.values() if row), key=str)


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_relay_that_wakes_after_it_has_lost_its_partitions_leaves_no_stale_row(name, is_stopped, start, tmp_path):
    sent, table = changes(random.Random(3), 6000, has_before=True, keys=500)
    source, target, log = send(name, sent[:10]), f"kafka://{KAFKA}/{name}-out", tmp_path / "log"
    flags = ["--keep-key", "--partitions=4", f"--group={name}"]
    # One message at a time, so that most are still in its queue when it is frozen.
    slow = [f"--target-setting={one}" for one in ("batch.num.messages=1", "max.in.flight=1")]
    frozen = start("produce", source, "--to", target, *flags, *slow, stderr=log.open("w"))
    eventually(lambda: committed(name, name) == 10)
    watcher = Consumer({**SERVERS, "group.id": "watcher"})

    def count():
        return sum(watcher.get_watermark_offsets(TopicPartition(f"{name}-out", n))[1] for n in range(4))

    before = count()
    frozen.send_signal(signal.SIGSTOP)
    send(name, sent[10:4000])
    frozen.send_signal(signal.SIGCONT)
    eventually(lambda: count() > before)
    frozen.send_signal(signal.SIGSTOP)
    relay(send(name, sent[4000:]), target, *flags[:2], group=name)
    assert rows_held(received(f"{name}-out")) == sorted(table.values(), key=str)

    if is_stopped:
        frozen.terminate()
    frozen.send_signal(signal.SIGCONT)
    eventually(lambda: frozen.poll() is not None or log.read_text().count("assigned") > 1)
    frozen.terminate()
    assert frozen.wait() == 0
    assert rows_held(received(f"{name}-out")) == sorted(table.values(), key=str)


def test_a_burst_of_junk_stops_no_relay_where_good_messages_follow(name):
    source = send(name, [position(0), *["junk"] * 1500, *map(position, range(1, 500))], partitions=1)
    relay(source, f"kafka://{KAFKA}/{name}-out", status=3, group=name)
    assert (committed(name, name), len(received(f"{name}-out"))) == (2000, 500)


@pytest.mark.parametrize("has_before", [True, False])
def test_no_partition_and_no_lake_is_left_with_a_stale_row(name, has_before, start, tmp_path):
    sent, table = changes(random.Random(has_before), 400, has_before)
    target = f"kafka://{KAFKA}/{name}-out"
    # Each run starts with no memory of the rows.
    for part in (sent[:150], sent[150:300], sent[300:]):
        relay(send(name, part), target, "--keep-key", "--partitions=6", group=name)

    messages = received(f"{name}-out")
    assert rows_held(messages) == sorted(table.values(), key=str)
    assert sorted(one.value() or b"" for one in messages if "retraction" not in dict(one.headers())) == sorted(
        (one["value"] or "").encode() for one in sent
    )

    shown = {}
    for line in geoshard("consume", target, "--until-end", "--envelope", "--bbox=0,-90,180,90").stdout.splitlines():
        envelope = json.loads(line)
        shown[envelope["partition"], envelope["carried"]["key"]] = (
            envelope.get("value", {}).get("payload", {}).get("after")
        )

    def eastern(rows):
        placed = [row for row in rows if row and row["footprint"]]
        return {
            row["version"]
            for row in placed
            if struct.unpack("<9xd8x", base64.b64decode(row["footprint"]["wkb"]))[0] > 0
        }

    assert eastern(shown.values()) == eastern(table.values())

    # Commits of a few messages each, so that most of a row's changes are read out of order.
    lake = tmp_path / "lake"
    flags = ["--append", "--follow", "--upsert-by=id", "--commit-size=8kB", "--commit-every=200ms"]
    sink = start("lake", "write", target, "--to", lake, *flags, f"--group={name}-sink")
    eventually(lambda: sink.poll() is not None or committed(f"{name}-out", f"{name}-sink") == len(messages))
    sink.terminate()
    assert sink.wait() == 0
    geoshard("lake", "write", f"kafka://{KAFKA}/{name}", "--to", tmp_path / "once", "--append", "--upsert-by=id")
    for path in (lake, tmp_path / "once"):
        rows = [json.loads(line) for line in geoshard("lake", "read", path).stdout.splitlines()]
        found = sorted((row["properties"]["version"], row["geometry"] is None) for row in rows)
        assert found == sorted((row["version"], row["footprint"] is None) for row in table.values())


def test_a_service_waits_out_an_outage_and_shows_it(name, brokers, start, tmp_path):
    source, log = send(name, map(position, range(100))), tmp_path / "log"
    flags = [f"--group={name}", "--listen=127.0.0.1:0", "--log-format=json", "--timeout=2s"]
    process = start("produce", source, "--to", tmp_path / "topic", *flags, stderr=log.open("w"))
    eventually(lambda: "Serving" in log.read_text())
    url = re.search("(http://[0-9.:]+)/metrics", log.read_text())[1]
    eventually(lambda: committed(name, name) == 100)
    assert fetch(f"{url}/health") == (200, "up\n")
    brokers("kill", "kafka")
    eventually(lambda: fetch(f"{url}/health")[0] == 503)
    brokers("start", "kafka")
    send(name, map(position, range(100, 200)))
    eventually(lambda: re.search(r"geoshard_service_messages_total\{.*\} 200\n", fetch(f"{url}/metrics")[1]))

    page = fetch(f"{url}/metrics")[1]
    subprocess.run([os.environ["GEOSHARD_PROMTOOL"], "check", "metrics"], input=page, text=True, check=True)
    assert all(used in page for used in re.findall(r"geoshard_service\w+", (ROOT / "examples/alerts.yml").read_text()))
    process.terminate()
    assert process.wait() == 0
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert all(line["timestamp"] for line in lines) and {line["level"] for line in lines} == {"INFO", "WARN"}
    assert any("assigned partitions [0, 1, 2]" in line["message"] for line in lines)
    assert len(set(geoshard("consume", tmp_path / "topic").stdout.splitlines())) == 200


def oauth_settings(tokens, brokers, folder):
    settings = {
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": brokers.folder / "tls" / "ca.pem",
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.oauthbearer.method": "oidc",
        "sasl.oauthbearer.token.endpoint.url": f"{tokens.url}/token",
        "sasl.oauthbearer.client.id": "user",
        "sasl.oauthbearer.client.secret": "${env:SECRET}",
        "sasl.oauthbearer.scope": "kafka",
        "sasl.oauthbearer.extensions": "cluster=a",
    }
    file = folder / "oauth.conf"
    file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    return file


def test_a_consumer_that_is_held_up_for_longer_than_its_token_lasts_goes_on(name, brokers, start, tmp_path):
    geoshard("produce", "-", "--to", f"kafka://{KAFKA}/{name}", feed=events(0, 100_000))
    with Tokens() as tokens:
        flags = ["-F", oauth_settings(tokens, brokers, tmp_path), f"--group={name}", "--until-end"]
        env = {**os.environ, "SECRET": "s3cret"}
        consumer = start("consume", f"kafka://{KAFKA_TLS}/{name}", *flags, env=env, stdout=subprocess.PIPE, text=True)
        first = consumer.stdout.readline()
        time.sleep(2 * tokens.seconds)
        rest = consumer.stdout.read()
        assert (consumer.wait(), len(set(numbers(first + rest)))) == (0, 100_000)


def test_tokens_that_the_broker_no_longer_takes_stop_a_relay(name, brokers, start, tmp_path):
    send(name, map(position, range(10)))
    with Tokens() as tokens:
        flags = [f"--source-settings-file={oauth_settings(tokens, brokers, tmp_path)}", f"--group={name}"]
        streams = {"env": {**os.environ, "SECRET": "s3cret"}, "stderr": subprocess.PIPE, "text": True}
        process = start("produce", f"kafka://{KAFKA_TLS}/{name}", "--to", tmp_path / "topic", *flags, **streams)
        eventually(lambda: committed(name, name) == 10)
        tokens.subject = ""
        assert "invalid_token" in process.communicate(timeout=240)[1].splitlines()[-1]
        assert process.returncode == 1


def test_each_side_has_its_own_settings_and_oauth_tokens_are_renewed(name, brokers, start, tmp_path):
    with Tokens() as tokens:
        file = oauth_settings(tokens, brokers, tmp_path)
        source, guarded = send(name, map(position, range(10))), f"kafka://{KAFKA_TLS}/{name}-out"
        into = [source, guarded, f"--target-settings-file={file}"]
        assert '"SECRET", which is not set' in relay(*into, status=2).stderr
        refusal = relay(*into, status=1, SECRET="wrong-one").stderr
        assert "invalid_client" in refusal and "wrong-one" not in refusal

        env = {**os.environ, "SECRET": "s3cret"}
        onward = [guarded, "--to", f"kafka://{KAFKA}/{name}-last", f"--source-settings-file={file}"]
        relay(*into, group=name, SECRET="s3cret")
        log = tmp_path / "log"
        relays = [
            start("produce", *arguments, f"--group={name}", env=env, stderr=log.open("a"))
            for arguments in ([source, "--to", *into[1:]], onward)
        ]
        eventually(lambda: tokens.given > 6)
        send(name, map(position, range(10, 20)))
        eventually(lambda: committed(f"{name}-out", name) == 20)
        assert [process.poll() for process in relays] == [None, None] and "WARN" not in log.read_text()

        tokens.is_down = True
        eventually(lambda: log.read_text().count("token endpoint") > 8)
        tokens.is_down = False
        send(name, map(position, range(20, 30)))
        eventually(lambda: committed(f"{name}-out", name) == 30)
        assert [process.poll() for process in relays] == [None, None]
