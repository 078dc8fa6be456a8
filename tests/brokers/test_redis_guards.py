"""What Redis keeps of a topic: eviction, the log, replicas, and a cluster's moving slots."""

import signal
import socket
import subprocess

import pytest
import redis
from conftest import CLUSTER, POINT, events, eventually, geoshard, numbers


@pytest.fixture
def launch(tmp_path):
    """Starts a server with these settings, and gives its process, its address and a client."""
    started = []

    def begin(*settings):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        (folder := tmp_path / str(port)).mkdir()
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--dir", folder, "--save", ""]
        started.append(subprocess.Popen([*command, *settings], stdout=subprocess.DEVNULL))
        eventually(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
        return started[-1], f"127.0.0.1:{port}", redis.Redis("127.0.0.1", port, protocol=2)

    yield begin
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ([], "neither a log nor a replica"),
        (["--appendonly", "yes", "--maxmemory-policy", "allkeys-lru"], "allkeys-lru"),
        (["--appendonly", "yes", "--user", "default", "on", "nopass", "~*", "+@all", "-info", "-evalsha"], "+info"),
    ],
)
def test_a_server_that_cannot_keep_a_topic_is_refused_once(launch, settings, cause):
    _, address, server = launch(*settings)
    topic = f"redis://{address}/t"
    assert cause in geoshard("produce", "-", "--to", topic, feed=POINT, status=1).stderr
    assert server.keys() == []
    geoshard("produce", "-", "--to", topic, "--accept-risk", feed=POINT)
    geoshard("produce", "-", "--to", topic, feed=POINT)
    assert geoshard("consume", topic, "--group=g", "--until-end").stdout == POINT * 2


def test_an_event_is_acknowledged_once_a_replica_has_it(launch):
    _, address, primary = launch("--repl-diskless-sync-delay", "0")
    process, _, replica = launch("--replicaof", *address.split(":"))
    eventually(lambda: primary.info("replication").get("slave0", {}).get("state") == "online")
    produce = ["produce", "-", "--to", f"redis://{address}/t", "--partitions=1"]
    geoshard(*produce, feed=events(0, 5000))
    assert replica.xlen("t:0") == 5000
    process.send_signal(signal.SIGSTOP)
    said = geoshard(*produce, "--timeout=2s", feed=POINT, status=1).stderr
    assert "writing 0 records" in said and "replicas did not confirm" in said
    assert primary.xlen("t:0") == 5001


@pytest.fixture
def nodes(brokers, monkeypatch):
    authority, (host, port) = str(brokers.folder / "tls" / "ca.pem"), CLUSTER.split(":")
    monkeypatch.setenv("SSL_CERT_FILE", authority)
    monkeypatch.setenv("REDISCLI_AUTH", "test-password")
    login = {"password": "test-password", "ssl": True, "ssl_ca_certs": authority, "decode_responses": True}
    return [redis.Redis(host, int(port) + n, protocol=2, **login) for n in range(3)]


def test_every_primary_of_a_cluster_must_keep_its_streams(name, nodes):
    nodes[2].config_set("maxmemory-policy", "allkeys-random")
    try:
        assert "allkeys-random" in geoshard("produce", "-", "--to", f"rediss://{CLUSTER}/{name}", status=1).stderr
    finally:
        nodes[2].config_set("maxmemory-policy", "noeviction")


def test_one_full_node_costs_no_event_and_repeats_none(name, nodes, start):
    topic = f"rediss://{CLUSTER}/{name}"
    geoshard("produce", "-", "--to", topic, "--partitions=300")
    nodes[1].config_set("maxmemory", 1)
    try:
        producer = start("produce", "-", "--to", topic, stdin=subprocess.PIPE, text=True)
        producer.stdin.write(events(0, 600))
        producer.stdin.close()
        eventually(lambda: nodes[1].info("errorstats").get("errorstat_OOM", {}).get("count", 0) > 500)
    finally:
        nodes[1].config_set("maxmemory", 0)
    assert producer.wait() == 0
    for node in nodes:
        node.script_flush()
    assert numbers(geoshard("consume", topic, "--group=g", "--until-end").stdout) == list(range(600))


def test_running_clients_follow_a_slot_that_moves(name, nodes, start, tmp_path):
    topic, out = f"rediss://{CLUSTER}/{name}", tmp_path / "out"
    producer = start("produce", "-", "--to", topic, stdin=subprocess.PIPE, bufsize=0)
    producer.stdin.write(POINT.encode())
    eventually(lambda: any(node.keys(f"{name}:3") for node in nodes))
    start("consume", topic, stdout=out.open("w"))
    eventually(lambda: out.read_text() == POINT)
    slots = {nodes[0].execute_command("CLUSTER KEYSLOT", f"{name}:{n}") for n in range(12)}
    owner = nodes[0].execute_command("CLUSTER MYID")
    for slot in slots:
        if not any(node.execute_command("CLUSTER COUNTKEYSINSLOT", slot) for node in nodes):
            for node in nodes:
                node.execute_command("CLUSTER SETSLOT", slot, "NODE", owner)
    producer.stdin.write(events(0, 600).encode())
    producer.stdin.close()
    assert producer.wait() == 0
    eventually(lambda: out.read_text().count("\n") >= 601)
    assert numbers(out.read_text().removeprefix(POINT)) == list(range(600))
