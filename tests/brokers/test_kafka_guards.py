"""What Kafka keeps of a topic, and what a migration can know, under other people's settings and ACLs."""

import json
import threading
from contextlib import contextmanager

import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
)
from conftest import KAFKA, KAFKA_TLS, POINT, SERVERS, administer, events, eventually, geoshard, numbers


def setting(name, key):
    return administer("describe_configs", ConfigResource("topic", name))[0][key].value


def configure(name, key, value):
    entry = ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
    administer("incremental_alter_configs", ConfigResource("topic", name, incremental_configs=[entry]))
    eventually(lambda: setting(name, key) == value)


def create(*topics):
    administer("create_topics", *topics)
    eventually(lambda: {topic.topic for topic in topics} <= AdminClient(SERVERS).list_topics().topics.keys())


def expire(name):
    administer("delete_records", TopicPartition(name, 0, -1))


@contextmanager
def denied(operation, kind, resource):
    """Takes one right from the user of the TLS listener, on all whose name starts so."""
    pattern = "LITERAL" if kind == "BROKER" else "PREFIXED"
    rules = [(kind, resource, pattern, "User:test", "*", *rule) for rule in [("ALL", "ALLOW"), (operation, "DENY")]]
    administer("create_acls", *(AclBinding(*rule) for rule in rules))
    admin = AdminClient(SERVERS)
    eventually(lambda: admin.describe_acls(AclBindingFilter(*rules[1])).result())
    try:
        yield
    finally:
        administer("delete_acls", *(AclBindingFilter(*rule) for rule in rules))
        eventually(lambda: not admin.describe_acls(AclBindingFilter(*rules[0])).result())


@pytest.fixture
def user(brokers):
    """Runs geoshard as a user whom ACLs bind."""
    settings = brokers.folder / "kafka" / "client.conf"
    return lambda *arguments, **options: geoshard(*arguments, "-F", settings, **options)


@pytest.fixture
def plan(tmp_path):
    geoshard("plan", "-", "--partitions=3", "-o", tmp_path / "plan.json", feed=events(0, 500))
    return f"--plan={tmp_path}/plan.json"


def test_side_topics_that_would_expire_are_repaired(name):
    sides, produce = [f"{name}.geoshard", f"{name}.dead-letters"], ["produce", "-", "--to", f"kafka://{KAFKA}/{name}"]
    create(*(NewTopic(side, 1, config={"segment.ms": "123456"}) for side in sides))
    assert geoshard(*produce, feed=POINT).stderr.count("now has retention.ms=-1") == 2
    eventually(lambda: [setting(side, "retention.ms") for side in sides] == ["-1", "-1"])
    assert setting(sides[0], "segment.ms") == "123456"
    configure(sides[0], "retention.bytes", "1000000")
    assert "retention.bytes=-1" in geoshard(*produce, feed=POINT).stderr


def test_a_side_topic_that_cannot_be_repaired_is_refused(name, user):
    produce = ["produce", "-", "--to", f"kafka://{KAFKA_TLS}/{name}"]
    create(NewTopic(f"{name}.geoshard", 1))
    with denied("ALTER_CONFIGS", "TOPIC", name):
        assert "AlterConfigs" in user(*produce, feed=POINT, status=1).stderr
        user(*produce, "--accept-risk", feed=POINT)
        user(*produce, feed=POINT)


@pytest.mark.parametrize("is_deleted", [False, True])
def test_only_the_plan_of_the_newest_events_can_replace_a_lost_one(name, plan, is_deleted):
    produce = ["produce", "-", "--to", f"kafka://{KAFKA}/{name}"]
    geoshard(*produce, plan, feed=events(0, 100))
    if is_deleted:
        administer("delete_topics", f"{name}.geoshard")
        eventually(lambda: f"{name}.geoshard" not in AdminClient(SERVERS).list_topics().topics)
    else:
        expire(f"{name}.geoshard")
    for flags in ([], ["--accept-risk"]):
        assert "lost its plan" in geoshard(*produce, *flags, feed=POINT, status=1).stderr
    geoshard(*produce, plan, feed=POINT)
    geoshard(*produce, feed=POINT)


def test_a_topic_whose_journal_has_expired_takes_no_more_events(name, plan):
    topic = f"kafka://{KAFKA}/{name}"
    geoshard("produce", "-", "--to", topic, feed=events(0, 10))
    geoshard("migrate", "start", topic, "--to", f"{topic}-2", plan)
    geoshard("migrate", "finish", topic)
    expire(f"{name}.geoshard")
    assert "may have migrated" in geoshard("produce", "-", "--to", topic, feed=POINT, status=1).stderr
    assert "journal" in geoshard("consume", topic, "--until-end", status=3).stderr
    assert "unknown" in geoshard("migrate", "status", topic).stdout
    geoshard("produce", "-", "--to", topic, "--accept-risk", feed=events(10, 20))
    assert numbers(geoshard("consume", topic, "--until-end").stdout) == list(range(20))


def test_copies_show_a_migration_whose_journal_was_deleted(name, plan):
    topic = f"kafka://{KAFKA}/{name}"
    geoshard("produce", "-", "--to", topic)
    geoshard("migrate", "start", topic, "--to", f"{topic}-2", plan)
    geoshard("produce", "-", "--to", topic, feed=POINT)
    administer("delete_topics", f"{name}.geoshard")
    eventually(lambda: f"{name}.geoshard" not in AdminClient(SERVERS).list_topics().topics)
    assert "lost its journal" in geoshard("produce", "-", "--to", topic, feed=POINT, status=1).stderr


def test_side_topics_and_a_successor_take_after_their_topic(name, plan, brokers):
    topic = f"kafka://{KAFKA}/{name}"
    configs = {"retention.ms": "-1", "min.insync.replicas": "2", "max.message.bytes": "5000000"}
    brokers("start", "kafka-second")
    try:
        eventually(lambda: len(AdminClient(SERVERS).list_topics().brokers) == 2)
        create(NewTopic(name, 2, 2, config=configs), NewTopic(f"{name}-3", 2, 2), NewTopic(f"{name}-3.geoshard", 1, 1))
        geoshard("produce", "-", "--to", topic, feed=POINT + "{}\n", status=3)
        geoshard("migrate", "start", topic, "--to", f"{topic}-2", plan)
        topics = AdminClient(SERVERS).list_topics().topics
        for suffix in (".geoshard", ".dead-letters", "-2", "-2.geoshard"):
            assert len(topics[name + suffix].partitions[0].replicas) == 2
            assert setting(name + suffix, "min.insync.replicas") == "2"
        assert {key: setting(f"{name}-2", key) for key in configs} == configs
        assert "replication factor of 1" in geoshard("produce", "-", "--to", f"{topic}-3", status=1).stderr
    finally:
        brokers("stop", "kafka-second")


def test_a_guard_that_cannot_see_refuses_the_one_off_steps(name, plan, user):
    topic = f"kafka://{KAFKA_TLS}/{name}"
    produce, start = ["produce", "-", "--to", topic], ["migrate", "start", topic, "--to", f"{topic}-2", plan]
    with denied("DESCRIBE_CONFIGS", "TOPIC", name):
        assert "DescribeConfigs" in user(*produce, feed=POINT, status=1).stderr
        assert not [other for other in AdminClient(SERVERS).list_topics().topics if other.startswith(name)]
        user(*produce, "--accept-risk", feed=POINT)
        user(*produce, feed=POINT)
        assert "DescribeConfigs" in user(*start, status=1).stderr
    user(*start)
    with denied("DESCRIBE_CONFIGS", "TOPIC", name):
        user(*produce, feed=POINT)
        assert "DescribeConfigs" in user("migrate", "finish", topic, status=1).stderr
    configure(f"{name}-2", "cleanup.policy", "compact")
    assert "is compacted" in user("migrate", "finish", topic, "--accept-risk", status=1).stderr


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_live_group_with_its_offsets_elsewhere_holds_up_the_finish(name, plan, protocol):
    topic = f"kafka://{KAFKA}/{name}"
    geoshard("produce", "-", "--to", topic, feed=POINT)
    geoshard("migrate", "start", topic, "--to", f"{topic}-2", plan)
    other = Consumer({**SERVERS, "group.id": name, "enable.auto.commit": False, "group.protocol": protocol})
    assigned = threading.Event()
    other.subscribe([name], on_assign=lambda *_: assigned.set())
    eventually(lambda: other.poll(0.1) or assigned.is_set())
    assert f'"{name}" is reading the old topic' in geoshard("migrate", "finish", topic, status=1).stderr
    assert json.loads(geoshard("migrate", "status", topic, "--json").stdout)["groups"][0]["name"] == name
    other.close()
    geoshard("migrate", "finish", topic)


def test_groups_that_acls_hide_hold_up_the_finish(name, plan, user):
    topic = f"kafka://{KAFKA_TLS}/{name}"
    user("produce", "-", "--to", topic, feed=POINT)
    user("consume", topic, f"--group={name}", "--until-end")
    user("migrate", "start", topic, "--to", f"{topic}-2", plan)
    with denied("DESCRIBE", "GROUP", name):
        assert "Describe on that group" in user("migrate", "finish", topic, status=1).stderr
        with denied("DESCRIBE", "BROKER", "kafka-cluster"):
            assert "Describe on the cluster" in user("migrate", "finish", topic, status=1).stderr
            user("migrate", "finish", topic, "--force")
            assert "Keep the old topic" in user("migrate", "status", topic).stdout
