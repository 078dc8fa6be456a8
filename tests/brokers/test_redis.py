"""What is particular to Redis: its own tools, trims, plain streams and security."""

import subprocess
import time

import pytest
from conftest import CLUSTER, POINT, REDIS, TOWNS, eventually, geoshard


def test_redis_py_reads_our_entries_and_our_group(name, server):
    topic = f"redis://{REDIS}/{name}"
    geoshard("produce", "-", "--to", topic, feed=POINT * 3)
    geoshard("consume", topic, "--group=g", "--until-end")
    geoshard("produce", "-", "--to", topic, feed=POINT)
    _, fields = server.xrange(f"{name}:3")[0]
    assert (fields["key"], fields["scheme"], fields["value"]) == ("86283082fffffff", "h3", POINT.strip())
    assert server.xinfo_groups(f"{name}:3")[0]["lag"] == 1
    server.xgroup_setid(f"{name}:3", "g", "0")
    assert geoshard("consume", topic, "--group=g", "--until-end").stdout == POINT * 4


@pytest.mark.parametrize("kept", [0, 4, 10, 12])
def test_a_trim_reports_only_what_was_unread(name, server, kept):
    topic = f"redis://{REDIS}/{name}"
    read = ["consume", topic, "--group=g", "--until-end"]
    geoshard("produce", "-", "--to", topic, feed=POINT * 5)
    geoshard(*read)
    geoshard("produce", "-", "--to", topic, feed=POINT * 10)
    server.xtrim(f"{name}:3", kept, approximate=False)
    done = geoshard(*read, status=3 if kept < 10 else 0)
    assert done.stdout == POINT * min(kept, 10)
    assert done.stderr == (f"lost: partition 3: {10 - kept} of its messages were trimmed unread\n" if kept < 10 else "")
    assert geoshard(*read).stderr == ""
    assert f"{15 - kept} of its messages" in geoshard("consume", topic, "--group=new", "--until-end").stderr


def test_a_plain_stream_is_an_input_and_its_pending_entries_come_first(name, server):
    for fields in [{"data": POINT}, {"id": "7", "geometry": POINT}, {"value": "three"}]:
        server.xadd(name, fields)
    server.xgroup_create(name, "g", "0")
    [(_, entries)] = server.xreadgroup("g", "other", {name: ">"}, count=2)
    server.xack(name, "g", entries[0][0])
    topic = f"redis://{REDIS}/{name}"
    done = geoshard("consume", topic, "--group=g", "--until-end")
    assert done.stdout.splitlines() == [f'{{"id":"7","geometry":{POINT.strip()}}}', "three"]
    assert server.xpending(name, "g")["pending"] == 0
    assert geoshard("key", topic, "--format=tsv", status=3).stdout == "86283082fffffff\t3\n" * 2


def test_members_share_the_partitions(name, server, start, tmp_path):
    topic, outputs = f"redis://{REDIS}/{name}", [tmp_path / "a", tmp_path / "b"]
    geoshard("produce", "-", "--to", topic, "--partitions=2")
    for output in outputs:
        start("consume", topic, "--group=g", stdout=output.open("w"))
    leases = [f"{{{name}:{partition}}}:group:g" for partition in range(2)]
    eventually(lambda: len({(server.hget(lease, "owner") or "")[:16] for lease in leases} - {""}) == 2)
    geoshard("produce", TOWNS, "--to", topic)
    eventually(lambda: sum(output.read_bytes().count(b"\n") for output in outputs) == 18_000)
    assert all(output.stat().st_size for output in outputs)


def test_passwords_and_certificates(name, brokers):
    topic, trust = f"rediss://{CLUSTER}/{name}", {"SSL_CERT_FILE": str(brokers.folder / "tls" / "ca.pem")}
    geoshard("produce", "-", "--to", topic, feed=POINT, REDISCLI_AUTH="test-password", **trust)
    assert "REDISCLI_AUTH" in geoshard("consume", topic, status=1, **trust).stderr
    assert "hunter2" not in geoshard("consume", f"rediss://:hunter2@{CLUSTER}/{name}", status=1, **trust).stderr
    assert "certificate" in geoshard("consume", topic, status=1, REDISCLI_AUTH="test-password").stderr


def test_a_full_server_holds_the_producer_back_and_can_still_be_read(name, server):
    topic = f"redis://{REDIS}/{name}"
    geoshard("produce", "-", "--to", topic, feed=POINT)
    server.config_set("maxmemory", 1)
    try:
        assert "stayed full" in geoshard("produce", "-", "--to", topic, "--timeout=1s", feed=POINT, status=1).stderr
        assert [geoshard("consume", topic, "--group=g", "--until-end").stdout for _ in range(2)] == [POINT, ""]
    finally:
        server.config_set("maxmemory", 0)


def test_a_lost_plan_stops_its_producer_and_only_that_plan_can_come_back(name, server, start):
    produce = ["produce", "-", "--to", f"redis://{REDIS}/{name}"]
    running = start(*produce, stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)
    running.stdin.write(POINT.encode())
    eventually(lambda: server.exists(f"{name}:3"))
    server.delete(f"{name}:plan")
    time.sleep(5)
    assert b"no longer has plan" in running.communicate(POINT.encode())[1]
    assert "lost its plan" in geoshard(*produce, "--partitions=3", status=1).stderr
    geoshard(*produce)


def test_a_topic_under_another_name_is_not_keyed_into_itself(name):
    topic = f"redis://{REDIS}/{name}"
    geoshard("produce", "-", "--to", topic, feed=POINT)
    assert "same topic" in geoshard("produce", topic, "--to", f"{topic}?db=0", "--group=g", status=2).stderr
