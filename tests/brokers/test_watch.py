"""Metrics and alert rules under Prometheus's own tool, and lag beside other clients' groups."""

import json
import os
import re
import subprocess

import redis
from confluent_kafka import Consumer, Producer, TopicPartition
from conftest import KAFKA, POINT, REDIS, ROOT, TOWNS, eventually, fetch, geoshard

PROMTOOL = os.environ["GEOSHARD_PROMTOOL"]
RULES = ROOT / "examples" / "alerts.yml"


def look(topic, group):
    return json.loads(geoshard("watch", topic, "--group", group, "--once", "--json", "--interval=100ms").stdout)


def test_promtool_accepts_the_metrics_and_the_rules_use_no_others(tmp_path, start):
    topic, group = tmp_path / "topic", 'a "quoted" \\ group'
    geoshard("produce", TOWNS, "--to", topic)
    geoshard("consume", topic, "--group", group, "--until-end")
    flags = ["--group", group, "--listen=127.0.0.1:0", "--interval=50ms"]
    watch = start("watch", topic, *flags, stderr=subprocess.PIPE, text=True)
    address = watch.stderr.readline().split()[-1]

    def page():
        return fetch(address)[1]

    def series():
        return {line.rsplit(" ", 1)[0] for line in page().splitlines() if not line.startswith("#")}

    before = series()
    geoshard("produce", "-", "--to", topic, feed=POINT * 5000)
    eventually(lambda: re.search(r'geoshard_partition_hot\{.*partition="3"\} 1\n', page()))
    eventually(lambda: re.search(r"geoshard_lag_messages\{.*\} 5000\n", page()))
    assert series() == before
    subprocess.run([PROMTOOL, "check", "metrics"], input=page(), text=True, check=True)
    subprocess.run([PROMTOOL, "check", "rules", RULES], check=True)
    assert set(re.findall(r"geoshard_(?!service)\w+", RULES.read_text())) <= {name.split("{")[0] for name in before}

    topic.rename(tmp_path / "away")
    eventually(lambda: page().endswith("} 0\n") and len(series()) == 1)
    (tmp_path / "away").rename(topic)
    eventually(lambda: series() == before)


def test_a_hot_partition_does_not_raise_the_alert_for_a_slow_consumer(tmp_path):
    def constant(name, partition, value):
        return {"series": f'geoshard_partition_{name}{{partition="{partition}"}}', "values": f"{value}x20"}

    names = ("hot", "behind", "messages_per_second")
    series = [constant(name, n, n if name == "hot" else 1) for name in names for n in (0, 1)]
    labels = '{{__name__="ALERTS",alertname="{}",alertstate="firing",partition="{}",severity="warning"}}'
    firing = [
        {"labels": labels.format(*pair), "value": 1}
        for pair in [("GeoshardSlowConsumer", 0), ("GeoshardHotPartition", 1)]
    ]
    test = {"input_series": series, "promql_expr_test": [{"expr": "ALERTS", "eval_time": "15m", "exp_samples": firing}]}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [{"interval": "1m", **test}]}))
    subprocess.run([PROMTOOL, "test", "rules", tmp_path / "test.yml"], check=True)


def test_a_plain_kafka_group_has_its_lag_and_holds_up_a_finish_until_it_is_moved(name, tmp_path):
    topic, servers = f"kafka://{KAFKA}/{name}", {"bootstrap.servers": KAFKA}
    geoshard("produce", "-", "--to", topic, "--partitions=1", feed=POINT * 10)
    producer = Producer({**servers, "transactional.id": name})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(name, POINT)
    producer.commit_transaction()
    plain = Consumer({**servers, "group.id": name})
    # The transaction's marker is at offset 11, and is no message.
    for offset, lag in [(4, 8), (11, 0)]:
        plain.commit(offsets=[TopicPartition(name, 0, offset)], asynchronous=False)
        assert look(topic, name)["lag"] == lag

    geoshard("plan", TOWNS, "--partitions=1", "-o", tmp_path / "plan")
    geoshard("migrate", "start", topic, "--to", f"{topic}-2", "--plan", tmp_path / "plan")
    geoshard("produce", "-", "--to", topic, feed=POINT)
    assert geoshard("consume", topic, "--group=ours", "--until-end").stdout == POINT * 12
    assert name in geoshard("migrate", "finish", topic, status=1).stderr.split("group ")[1]
    plain.commit(offsets=[TopicPartition(name, 0, 12), TopicPartition(f"{name}-2", 0, 1)], asynchronous=False)
    assert "has crossed" in geoshard("migrate", "abort", topic, status=1).stderr
    assert json.loads(geoshard("migrate", "finish", topic, "--json").stdout)["blockers"] == []
    geoshard("produce", "-", "--to", topic, feed=POINT * 5)
    assert look(topic, name)["lag"] == 5


def test_redis_lag_is_right_where_redis_has_none_and_after_a_trim(name):
    topic, stream, server = f"redis://{REDIS}/{name}", f"{name}:0", redis.Redis.from_url(f"redis://{REDIS}")
    geoshard("produce", "-", "--to", topic, "--partitions=1", feed=POINT * 100)
    server.xgroup_create(stream, "plain", server.xrange(stream)[29][0])
    assert server.xinfo_groups(stream)[0]["lag"] is None
    assert look(topic, "plain")["lag"] == 70
    server.xtrim(stream, maxlen=20, approximate=False)
    assert look(topic, "plain")["lag"] == 20
    assert [group["name"] for group in server.xinfo_groups(stream)] == [b"plain"]
