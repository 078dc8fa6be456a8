"""Messages from Confluent's own serializers. No real registry is used: `servers.py` follows its documented API."""

import datetime as dt
import decimal
import io
import json

import fastavro
import pytest
from confluent_kafka import schema_registry as confluent
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from conftest import KAFKA, committed, eventually, geoshard, received, rows_of, send
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.type import latlng_pb2
from servers import Registry

PLACES = [(13.4, 52.5), (0.0, 51.5), (-122.4194, 37.7749)]
PLACE = {"type": "record", "name": "geo.Place", "fields": [{"name": n, "type": "double"} for n in ("lon", "lat")]}
AUTH = {"GEOSHARD_SCHEMA_REGISTRY_AUTH": Registry.login}
PROTO = """syntax = "proto3"; package fleet; import "google/type/latlng.proto"; import "common/id.proto";
message Other { message Bus { common.Id id = 1; google.type.LatLng position = 2; optional string note = 3; } }"""
ID_PROTO = 'syntax = "proto3"; package common; message Id { int64 n = 1; }'


@pytest.fixture
def registry():
    with Registry() as server:
        yield server


def client(registry):
    return confluent.SchemaRegistryClient({"url": registry.url, "basic.auth.user.info": registry.login})


def bus_schema(*more):
    fields = [{"name": "n", "type": "long"}, {"name": "position", "type": ["null", "geo.Place"]}, *more]
    return {"type": "record", "name": "Bus", "fields": fields}


def avro(registry, conf):
    """The schema refers to another, and gains a field at the second message."""
    registry.register("geo/place", {"schema": json.dumps(PLACE)})
    references = [confluent.SchemaReference("geo.Place", "geo/place", 1)]
    for n, (lon, lat) in enumerate(PLACES):
        schema = json.dumps(bus_schema(*[{"name": "note", "type": "string"}] * (n > 0)))
        serializer = AvroSerializer(client(registry), confluent.Schema(schema, "AVRO", references), conf=conf)
        yield serializer, {"n": n, "position": {"lon": lon, "lat": lat}, "note": "x"}


def json_schema(registry, conf):
    serializer = JSONSerializer('{"title":"Bus","type":"object"}', client(registry), conf=conf)
    return [(serializer, {"n": n, "position": {"lon": lon, "lat": lat}}) for n, (lon, lat) in enumerate(PLACES)]


def buses():
    """The messages of `PROTO`, whose type is nested and in a file that imports two others."""
    kinds, pool = descriptor_pb2.FieldDescriptorProto, descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(latlng_pb2.DESCRIPTOR.serialized_pb)
    common = descriptor_pb2.FileDescriptorProto(name="common/id.proto", package="common", syntax="proto3")
    common.message_type.add(name="Id").field.add(name="n", number=1, type=kinds.TYPE_INT64, label=1)
    imports = ["google/type/latlng.proto", common.name]
    file = descriptor_pb2.FileDescriptorProto(name="bus.proto", package="fleet", syntax="proto3", dependency=imports)
    bus = file.message_type.add(name="Other").nested_type.add(name="Bus")
    for number, (field, kind) in enumerate([("id", ".common.Id"), ("position", ".google.type.LatLng")], 1):
        bus.field.add(name=field, number=number, type=kinds.TYPE_MESSAGE, type_name=kind, label=1)
    for one in (common, file):
        pool.AddSerializedFile(one.SerializeToString())
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName("fleet.Other.Bus"))
    return [kind(id={"n": n}, position={"longitude": lon, "latitude": lat}) for n, (lon, lat) in enumerate(PLACES)]


def protobuf(registry, conf):
    return [(ProtobufSerializer(type(bus), client(registry), conf), bus) for bus in buses()]


def protobuf_as_text(registry, conf):
    """A real registry answers with a schema's text, whichever form it was given."""
    yield from protobuf(registry, conf)
    for schema in registry.schemas:
        schema["schema"] = PROTO if schema["subject"].endswith("-value") else ID_PROTO


def serialized(name, pairs):
    for serializer, value in pairs:
        context = SerializationContext(name, MessageField.VALUE, [])
        yield {"value": serializer(value, context), "headers": context.headers}


def check_everywhere(name, sent, flags, stored_flags, tmp_path):
    """Relays them, and reads the target in each way."""
    source, target = send(name, sent), f"kafka://{KAFKA}/{name}-out"
    geoshard("produce", source, "--to", target, f"--group={name}", "--until-end", *flags, **AUTH)
    points = "".join(json.dumps({"type": "Point", "coordinates": place}) + "\n" for place in PLACES)
    keys = [json.loads(line)["key"] for line in geoshard("key", "-", feed=points).stdout.splitlines()]
    found = {one.key().decode(): one.value() for one in received(f"{name}-out")}
    assert found == {key: one["value"] for key, one in zip(keys, sent, strict=True)}

    def lines(*arguments):
        return [json.loads(line) for line in geoshard(*arguments, *stored_flags, **AUTH).stdout.splitlines()]

    assert sorted(line["key"] for line in lines("key", target)) == sorted(keys)
    assert [line["key"] for line in lines("consume", target, "--until-end", "--envelope", "--bbox=-1,50,1,52")] == keys[
        1:2
    ]
    lines("lake", "write", target, "--to", tmp_path / "lake")
    assert sorted(
        tuple(sorted(row["position"].items())[n][1] for n in (1, 0)) for row in rows_of(tmp_path / "lake")
    ) == sorted(PLACES)
    return target


@pytest.mark.parametrize("framing", ["prefix", "header"])
@pytest.mark.parametrize("encoding", [avro, json_schema, protobuf, protobuf_as_text])
def test_each_encoding_in_each_framing_is_placed_and_stays_as_it_was(encoding, framing, name, registry, tmp_path):
    conf = {"schema.id.serializer": getattr(confluent, f"{framing}_schema_id_serializer")}
    sent, flags = list(serialized(name, encoding(registry, conf))), [f"--schema-registry={registry.url}"]
    assert bool(sent[0]["headers"]) == (framing == "header")
    target = check_everywhere(name, sent, flags, flags, tmp_path)
    assert "--schema-registry" in geoshard("key", target, status=1).stderr


def test_a_topic_stores_the_schema_of_bare_messages(name, tmp_path):
    (tmp_path / "common").mkdir()
    (tmp_path / "common/id.proto").write_text(ID_PROTO)
    (tmp_path / "bus.proto").write_text(PROTO)
    flags = [f"--schema={tmp_path}/bus.proto", "--schema-message=Bus"]
    sent = [{"value": bus.SerializeToString()} for bus in buses()]
    target = check_everywhere(name, sent, flags, [], tmp_path)
    (tmp_path / "bus.proto").write_text(PROTO.replace("optional", "int32 later = 4; optional"))
    geoshard("produce", f"kafka://{KAFKA}/{name}", "--to", target, *flags)
    assert "fleet.Other.Bus" in geoshard("produce", "-", "--to", target, feed='{"lon":1,"lat":2}', status=1).stderr


def test_avro_values_land_in_a_lake_as_fastavro_has_them(name, tmp_path):
    def logical(kind, name, **more):
        return {"type": kind, "logicalType": name, **more}

    moment = dt.datetime(2026, 1, 5, 1, 2, 3, 4000, dt.UTC)
    columns = {
        "lon": ("float", 9.5, 9.5),
        "lat": (logical("bytes", "decimal", precision=9, scale=4), decimal.Decimal("-47.125"), -47.125),
        "time": (logical("long", "timestamp-millis"), moment, "2026-01-05T01:02:03.004Z"),
        "day": (logical("int", "date"), moment.date(), "2026-01-05"),
        "text": ("string", "2026-01-05", "2026-01-05"),
        "either": (["null", "long", "string"], 7, "7"),
        "big": ("long", -(2**63), -(2**63)),
        "kind": ({"type": "enum", "name": "Kind", "symbols": ["A", "B"]}, "B", "B"),
        "code": ({"type": "fixed", "name": "Code", "size": 2}, b"\xff\0", "/wA="),
        "tags": ({"type": "array", "items": ["null", "string"]}, ['"é\n', None], ['"é\n', None]),
        "counts": ({"type": "map", "values": "int"}, {"a": -1}, {"a": -1}),
    }
    schema = {
        "type": "record",
        "name": "Row",
        "fields": [{"name": key, "type": own[0]} for key, own in columns.items()],
    }
    fastavro.schemaless_writer(body := io.BytesIO(), schema, {key: own[1] for key, own in columns.items()})
    (tmp_path / "row.avsc").write_text(json.dumps(schema))
    topic = send(name, [body.getvalue(), body.getvalue()[:-1]])
    done = geoshard("lake", "write", topic, "--to", tmp_path / "lake", f"--schema={tmp_path}/row.avsc", status=3)
    assert "it ends too soon" in done.stderr
    assert rows_of(tmp_path / "lake") == [{key: own[2] for key, own in columns.items()}]
    stored = json.loads(geoshard("lake", "info", tmp_path / "lake", "--json").stdout)["schema"]
    types = {column["name"]: column["type"] for column in stored}
    assert [types[key] for key in ("lat", "day", "text", "either")] == ["DECIMAL(9,4)", "DATE", "VARCHAR", "VARCHAR"]


def test_no_message_becomes_a_letter_for_want_of_its_registry(name, registry, start, tmp_path):
    conf = {"schema.id.serializer": confluent.header_schema_id_serializer}
    source, target = send(name, serialized(name, avro(registry, conf))), tmp_path / "topic"
    relay = ["produce", source, "--to", target, f"--group={name}"]
    assert "--schema-registry" in geoshard(*relay, "--until-end", status=1).stderr
    assert "401" in geoshard(*relay, f"--schema-registry={registry.url}", status=1).stderr

    registry.is_down, log, lost = True, tmp_path / "log", registry.schemas.pop()
    with_login = f"--schema-registry={registry.url.replace('//', f'//{registry.login}@')}"
    process = start(*relay, with_login, stderr=log.open("w"))
    eventually(lambda: "status 503" in log.read_text())
    assert committed(name, name) == 0
    registry.is_down = False
    eventually(lambda: committed(name, name) == 3)
    process.terminate()
    assert process.wait() == 3 and "s3cret" not in log.read_text()

    # The letters have the header that names their schema.
    registry.schemas.append(lost)
    assert json.loads(geoshard("dead-letters", "replay", target, with_login, "--json").stdout)["replayed"] == 2
    assert len(geoshard("key", target, with_login).stdout.splitlines()) == 3


def test_a_sink_needs_its_registry_again_and_lands_a_letter_of_avro(name, registry, start, tmp_path):
    lake, log = tmp_path / "lake", tmp_path / "log"
    sink = ["lake", "write", f"kafka://{KAFKA}/{name}", "--to", lake, "--append", "--follow", "--commit-every=100ms"]
    with_login = f"--schema-registry={registry.url.replace('//', f'//{registry.login}@')}"

    def add(kind, value):
        schema = PLACE | {"fields": [*PLACE["fields"], {"name": "v", "type": kind}]}
        serializer = AvroSerializer(client(registry), json.dumps(schema))
        send(name, serialized(name, [(serializer, {"lon": 1, "lat": 2, "v": value})]))

    def run_until(words, *flags):
        process = start(*sink, with_login, *flags, stderr=log.open("w"))
        eventually(lambda: words in log.read_text())
        process.terminate()
        process.wait()

    add("int", 1)
    run_until("Committed 1 row")
    add("string", "abc")
    assert "--schema-registry" in geoshard(*sink, status=2).stderr
    run_until("Committed 0 rows")
    run_until("Landed 1 dead letter", "--type=v=VARCHAR")
    assert sorted(row["v"] for row in rows_of(lake)) == ["1", "abc"]


def test_a_registrys_messages_may_follow_those_of_json(name, registry):
    target = f"kafka://{KAFKA}/{name}-keyed"
    values = [
        serialize(value, SerializationContext(name, MessageField.VALUE)) for serialize, value in avro(registry, {})
    ]
    relay = ["produce", send(name, [*values, b'{"lon":1,"lat":2}']), "--to", target, f"--group={name}", "--until-end"]
    geoshard(*relay, status=3)
    geoshard("dead-letters", "replay", target, f"--schema-registry={registry.url}", **AUTH)
    assert len(received(f"{name}-keyed")) == 4


def test_a_message_waits_for_a_schema_that_a_replica_still_lacks(name, registry, tmp_path):
    source, answer = send(name, serialized(name, avro(registry, {}))), registry.answer
    # Only the first request misses it.
    lagging = [(404, {"error_code": 40403})]
    registry.answer = lambda *request: lagging.pop() if lagging else answer(*request)
    geoshard("produce", source, "--to", tmp_path / "topic", f"--schema-registry={registry.url}", **AUTH)
    assert not lagging
