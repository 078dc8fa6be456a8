"""The relay of Avro events that a Python user would write. Usage: service_peers.py SERVERS FROM TO GROUP REGISTRY"""

import json
import sys
import time
from functools import cache
from io import BytesIO
from typing import Any
from urllib.request import urlopen

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from fastavro import parse_schema, schemaless_reader
from h3 import latlng_to_cell

BATCH = 10_000
COMMIT_SECONDS = 5


def relay(servers: str, source: str, target: str, group: str, registry: str) -> None:
    """Keys each event by its cell, at least once, until every partition has ended."""

    @cache
    def schema_of(framing: bytes) -> Any:
        if framing[0] != 0:
            raise ValueError("a message lacks Confluent's framing")
        with urlopen(f"{registry}/schemas/ids/{int.from_bytes(framing[1:], 'big')}") as answer:
            return parse_schema(json.loads(json.load(answer)["schema"]))

    failures: list[KafkaError] = []
    consumer = Consumer(
        {
            "bootstrap.servers": servers,
            "group.id": group,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            # By default a full queue stops fetches for a second, and runs dry meanwhile.
            "fetch.queue.backoff.ms": 10,
        }
    )
    producer = Producer(
        {
            "bootstrap.servers": servers,
            "enable.idempotence": True,
            "linger.ms": 50,
            # Saves a call into Python for each message that arrived.
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: failures.append(error),
        }
    )

    def commit() -> None:
        producer.flush()
        if failures:
            raise KafkaException(failures[0])
        try:
            consumer.commit(asynchronous=False)
        except KafkaException as refusal:
            # Nothing was read since the last commit.
            if refusal.args[0].code() != KafkaError._NO_OFFSET:
                raise

    unfinished = set(consumer.list_topics(source).topics[source].partitions)
    consumer.subscribe([source])
    due = time.monotonic() + COMMIT_SECONDS
    while unfinished:
        messages: list[Any] = consumer.consume(BATCH, timeout=0.1)
        for message in messages:
            if error := message.error():
                if error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                unfinished.discard(message.partition())
                continue
            value = message.value()
            event: Any = schemaless_reader(BytesIO(value[5:]), schema_of(value[:5]))
            key = latlng_to_cell(event["lat"], event["lon"], 6)
            producer.produce(target, value, key, headers=message.headers(), timestamp=message.timestamp()[1])
        producer.poll(0)
        # The producer's queue holds 100,000 messages, and the next batch must fit.
        while len(producer) > 100_000 - BATCH:
            producer.poll(0.01)
        if time.monotonic() > due:
            commit()
            due = time.monotonic() + COMMIT_SECONDS
    commit()
    consumer.close()


if __name__ == "__main__":
    relay(*sys.argv[1:])
