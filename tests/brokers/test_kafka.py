"""What is particular to Kafka: other clients, security, limits and retention."""

import json
import os
import subprocess
from pathlib import Path

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from conftest import KAFKA, KAFKA_TLS, POINT, ROOT, SERVERS, TOWNS, administer, eventually, geoshard


def expected_rows():
    envelopes = map(json.loads, geoshard("key", TOWNS).stdout.splitlines())
    lines = TOWNS.read_text().splitlines()
    rows = [(str(e["partition"]), e["key"], e["id"], line) for e, line in zip(envelopes, lines, strict=True)]
    return sorted(rows, key=lambda row: row[0])


def test_the_java_client_reads_our_topic(name):
    geoshard("produce", TOWNS, "--to", f"kafka://{KAFKA}/{name}", "-X", "compression.type=zstd")
    jars = os.environ.get("GEOSHARD_KAFKA_JARS", ROOT / "target" / "kafka-jars")
    java = ["java", "-Dfile.encoding=UTF-8", "-cp", f"{jars}/*", Path(__file__).with_name("Read.java")]
    out = subprocess.run([*java, KAFKA, name, "18000"], capture_output=True, text=True, check=True, timeout=120).stdout
    assert sorted((tuple(line.split("\t")) for line in out.splitlines()), key=lambda row: row[0]) == expected_rows()


def test_confluent_kafka_reads_our_topic_and_shares_our_offsets(name):
    topic = f"kafka://{KAFKA}/{name}"
    geoshard("produce", TOWNS, "--to", topic)
    consumer = Consumer({**SERVERS, "group.id": name, "auto.offset.reset": "earliest"})
    consumer.subscribe([name])
    messages = consumer.consume(18_000, timeout=60)
    consumer.close()
    rows = [
        (str(m.partition()), m.key().decode(), dict(m.headers())["id"].decode(), m.value().decode()) for m in messages
    ]
    assert sorted(rows, key=lambda row: row[0]) == expected_rows()
    assert list(dict(messages[0].headers())) == ["geoshard", "scheme", "resolution", "plan_id", "id", "delivery_id"]
    geoshard("produce", "-", "--to", topic, feed=POINT)
    assert geoshard("consume", topic, "--group", name, "--until-end").stdout == POINT


def test_tls_and_sasl(name, brokers):
    topic, settings = f"kafka://{KAFKA_TLS}/{name}", ["-F", brokers.folder / "kafka" / "client.conf"]
    geoshard("produce", "-", "--to", topic, *settings, feed=POINT)
    assert geoshard("consume", topic, "--until-end", "--group=g", *settings).stdout == POINT
    refused = geoshard("consume", topic, *settings, "-X", "sasl.password=hunter2", status=1).stderr
    assert "Authentication failed" in refused
    assert "hunter2" not in refused
    untrusted = ["-X", f"ssl.ca.location={brokers.folder}/tls/server.key"]
    assert "ssl.ca.location" in geoshard("consume", topic, *settings, *untrusted, status=2).stderr


def test_a_topic_made_beforehand_keeps_its_partitions_and_its_limit(name):
    topic = f"kafka://{KAFKA}/{name}"
    administer("create_topics", NewTopic(name, 3, config={"max.message.bytes": "3000"}))
    many = json.dumps({"type": "MultiPoint", "coordinates": [[n / 50, 1] for n in range(5000)]}) + "\n"
    assert "3 partitions" in geoshard("produce", "-", "--to", topic, feed=many + POINT * 500).stderr
    assert sorted(geoshard("consume", topic, "--until-end").stdout.splitlines(True)) == sorted([many] + [POINT] * 500)


def test_a_deleted_topic_takes_a_new_plan_and_a_raised_limit(name):
    topic = f"kafka://{KAFKA}/{name}"
    geoshard("produce", "-", "--to", topic, feed=POINT)
    administer("delete_topics", name)
    eventually(lambda: name not in AdminClient(SERVERS).list_topics().topics)
    road = json.dumps({"type": "LineString", "coordinates": [[n / 2000, n % 2] for n in range(200_000)]}) + "\n"
    geoshard("produce", "-", "--to", topic, "--partitions=2", "--max-message-bytes=4MB", feed=road)
    assert geoshard("consume", topic, "--until-end").stdout == road


def test_transactions_end_cleanly_and_retention_is_reported(name):
    topic = f"kafka://{KAFKA}/{name}"
    administer("create_topics", NewTopic(name, 1))
    producer = Producer({**SERVERS, "transactional.id": name})
    producer.init_transactions(60)

    def send(value, end):
        producer.begin_transaction()
        producer.produce(name, value)
        producer.flush()
        end(60)

    send("kept", producer.commit_transaction)
    send("aborted", producer.abort_transaction)
    read = ["consume", topic, "--group=g", "--until-end"]
    assert [geoshard(*read).stdout for _ in range(2)] == ["kept\n", ""]
    send("trimmed", producer.commit_transaction)
    send("last", producer.commit_transaction)
    administer("delete_records", TopicPartition(name, 0, 6))
    done = geoshard(*read, status=3)
    assert done.stdout == "last\n"
    assert "trimmed unread" in done.stderr


def test_a_version_1_plan_in_slices_opens(name):
    producer = Producer(SERVERS)
    administer("create_topics", NewTopic(name, 1), NewTopic(f"{name}.geoshard", 1))
    for line in (ROOT / "tests" / "fixtures" / "kafka-plan-v1.jsonl").read_text().splitlines():
        producer.produce(f"{name}.geoshard", line)
    producer.flush()
    produce = ["produce", "-", "--to", f"kafka://{KAFKA}/{name}"]
    assert "stored plan" in geoshard(*produce, "--grid=s2", status=1).stderr
    assert json.loads(geoshard(*produce, "--json").stdout)["plan_id"] == "548db495ecafc7cf"


def test_a_compacted_topic_is_refused(name):
    administer("create_topics", NewTopic(name, 1, config={"cleanup.policy": "compact,delete"}))
    assert "is compacted" in geoshard("produce", "-", "--to", f"kafka://{KAFKA}/{name}", feed=POINT, status=1).stderr
