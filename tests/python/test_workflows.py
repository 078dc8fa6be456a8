"""Comparing, ranges, normalizing, watching, migrating and dead letters, against the command."""

import json
import logging
import pickle

import geoshard
import pytest
import shapely
from conftest import POINT, TOWNS, command, interrupted
from geoshard import Consumer, Plan, Producer, dead_letters, migrate

BOW_TIE = {"type": "Polygon", "coordinates": [[[0, 0], [2, 2], [2, 0], [0, 2], [0, 0]]]}
CIRCLE = shapely.to_geojson(shapely.Point(0, 0).buffer(1, quad_segs=500))


def send(topic, numbers):
    with Producer(topic) as producer:
        for n in numbers:
            producer.send({"type": "Feature", "properties": {"n": n}, "geometry": POINT})


def read(topic):
    with Consumer(topic, group="g", until_end=True) as consumer:
        return [message.json()["properties"]["n"] for message in consumer]


def test_compare_reports_what_the_command_does(tmp_path, features):
    line = ["compare", TOWNS, "--partitions=6", "--key-field=name", "--key-field=country_code,name", "--json"]
    expected = json.loads(command(*line, "-o", tmp_path / "theirs.json"))
    keys = ["name", "country_code,name"]
    files = {"output": tmp_path / "ours.json", "report": tmp_path / "map.html"}
    assert geoshard.compare(TOWNS, partitions=6, key_field=keys, **files) == expected
    assert Plan.load(files["output"]) == Plan.load(tmp_path / "theirs.json")
    assert "Strategies on 6 partitions" in files["report"].read_text()
    with pytest.warns(geoshard.DataWarning, match="1 record was left out"):
        assert geoshard.compare([*features[:500], BOW_TIE])["records"] == 500


def test_two_plans_are_joinable_or_have_a_reason(tmp_path):
    send(tmp_path / "topic", [0])
    assert geoshard.compare(Plan(), tmp_path / "topic") == {"joinable": True, "reason": None}
    Plan(partitions=5).save(tmp_path / "five.json")
    expected = json.loads(command("compare", tmp_path / "five.json", tmp_path / "topic", "--json", status=3))
    assert geoshard.compare(tmp_path / "five.json", Plan()) == expected
    with pytest.raises(TypeError, match="partitions"):
        geoshard.compare(Plan(), Plan(), partitions=3)
    with pytest.raises(TypeError, match="give two"):
        geoshard.compare(Plan())


def test_ranges_are_listed_scanned_split_and_merged(tmp_path, caplog):
    plan = Plan(strategy="range", key_field="population", bounds=[1000, 5000])
    plan.save(tmp_path / "plan.json")
    expected = json.loads(command("ranges", tmp_path / "plan.json", "--split=3000", "--json"))
    assert plan.ranges() == [(None, 0), ("1000", 1), ("5000", 2)]
    assert plan.split(3000).id == expected["plan_id"]
    assert plan.split(3000).ranges() == [(one["from"], one["partition"]) for one in expected["ranges"]]
    assert plan.merge(1, 2).ranges() == [(None, 0), ("1000", 1)]
    assert plan.scan(500, 1000) == [0, 1]
    assert not caplog.records
    assert plan.scan(2000, "3,000") == [1, 2]
    assert "is text" in caplog.text
    with pytest.raises(geoshard.OptionError, match="no ranges"):
        Plan().ranges()


def test_normalize_gives_records_or_writes_a_file(tmp_path, caplog):
    with pytest.warns(geoshard.DataWarning, match="1 record was left out"):
        assert geoshard.normalize([POINT, BOW_TIE]) == [POINT]
    assert "`repair=` would" in caplog.text
    with caplog.at_level(logging.INFO, "geoshard"):
        [repaired] = geoshard.normalize(BOW_TIE, repair=True)
    assert shapely.geometry.shape(repaired).area == 2
    assert "changed: " in caplog.text
    table, output = tmp_path / "stations.csv", tmp_path / "stations.geojsonl"
    table.write_text("name,x,y\nBig Ben,530268,179640\n")
    assert geoshard.normalize(table, output=output, crs=27700) == {"records": 1, "changed": 0, "left_out": 0}
    expected = command("normalize", table, "--crs=EPSG:27700")
    assert output.read_text() == expected
    with pytest.raises(geoshard.OptionError, match="would overwrite"):
        geoshard.normalize(output, output=output)
    with pytest.raises(FileNotFoundError):
        geoshard.normalize(tmp_path / "absent.csv", output=output)
    assert output.read_text() == expected


def test_watch_gives_a_view_at_each_interval(tmp_path):
    topic = tmp_path / "topic"
    with pytest.raises(geoshard.Error, match="no topic"):
        geoshard.watch(topic)
    send(topic, range(30))
    views = geoshard.watch(topic, group="g", interval=0.01)
    assert next(views)["lag"] == 30
    read(topic)
    send(topic, range(5))
    view = next(views)
    assert (view["lag"], view["events"], view["hottest"][0]["key"]) == (5, 35, Plan().route(POINT).key)
    [once] = geoshard.watch(topic, once=True, interval="10ms")
    assert once.keys() == json.loads(command("watch", topic, "--once", "--json", "--interval=10ms")).keys()
    script = "import geoshard, sys; views = geoshard.watch(sys.argv[1], interval='1h'); print(); next(views)"
    assert interrupted(script, topic) == ""


def test_a_migration_keeps_the_order_and_waits_for_a_group(tmp_path):
    old, new, plan = tmp_path / "old", tmp_path / "new", Plan(partitions=5)
    send(old, range(3))
    assert read(old) == [0, 1, 2]
    assert migrate.status(old)["phase"] == "none"
    assert migrate.start(old, new, plan)["plan_id"] == plan.id
    send(old, range(3, 6))
    with pytest.raises(geoshard.Error, match=r'(?s)"g" has not crossed.*`force=`'):
        migrate.finish(old)
    assert read(old) == [3, 4, 5]
    assert migrate.finish(old) == json.loads(command("migrate", "status", old, "--json"))
    assert Plan.load(old) == plan
    with pytest.raises(geoshard.Error, match="too late"):
        migrate.abort(old)


def test_a_migration_is_aborted_or_forced(tmp_path):
    old = tmp_path / "old"
    send(old, [0])
    read(old)
    migrate.start(old, tmp_path / "second", Plan(partitions=2))
    assert migrate.abort(old)["phase"] == "aborted"
    migrate.start(old, tmp_path / "third", Plan(partitions=3))
    assert migrate.finish(old, force=True)["phase"] == "finished"


def test_dead_letters_are_listed_replayed_and_dismissed(tmp_path, caplog):
    topic = tmp_path / "topic"
    feed = "\n".join([json.dumps(POINT), CIRCLE, json.dumps(BOW_TIE), '{"type":"Point","coordinates":"`a=`"}'])
    command("produce", "-", "--to", topic, "--max-message-bytes=8KiB", feed=feed.encode(), status=3)
    large, invalid, odd = dead_letters.list(topic)
    assert (large["record"], invalid["kind"]) == (CIRCLE, "invalid")
    printed = [json.loads(line) for line in command("dead-letters", "list", topic).splitlines()]
    assert "`claim_store=`" in large["reason"]
    assert "--claim-store" in printed[0]["reason"]
    assert (printed[1], printed[2]["record"]) == (invalid, odd["record"])

    with pytest.warns(geoshard.DataWarning, match="2 of the dead letters"):
        assert dead_letters.replay(topic) == {"replayed": 1, "remaining": 2}
    assert f"still rejected: {invalid['id']}" in caplog.text
    assert len(list(Consumer(topic))) == 2
    with pytest.raises(geoshard.Error, match="no dead letter"):
        dead_letters.dismiss(topic, [invalid["id"], "absent"])
    assert dead_letters.dismiss(topic, []) == 0
    assert dead_letters.dismiss(topic, invalid["id"]) == 1
    assert dead_letters.list(topic) == [odd]
    assert dead_letters.dismiss(topic, all=True) == 1


@pytest.mark.parametrize(
    ("call", "rule"),
    [
        (lambda: Consumer("topic", follow=True, until_end=True), "`follow=` does not go with `until_end=`"),
        (lambda: Consumer("topic", group="g", partition=[1, 2]), "`partition=` does not go with `group=`"),
        (lambda: geoshard.watch("topic", stalled_after=5), "`stalled_after=` needs `group=`"),
        (lambda: geoshard.compare(TOWNS, spread="salt"), "`spread=` needs `key_field=`"),
        (lambda: dead_letters.dismiss("topic"), "either"),
        (lambda: dead_letters.dismiss("topic", ["a"], all=True), "either"),
        (lambda: Plan.learn(TOWNS, from_=Plan(), ranges_per_partition=2), "`from_=` does not go"),
        (lambda: Plan.learn(TOWNS, since="10m"), "`since=` needs a topic"),
        (lambda: Plan.learn(TOWNS, last=0), "`last=` takes 1 to"),
        (lambda: Plan.learn(TOWNS, max_salts=3), "`max_salts=` needs `salt=`"),
        (lambda: Plan.learn(TOWNS, key_field="name", capacity=3), "for learning a plan of cells"),
    ],
)
def test_options_that_do_not_go_together_are_refused(call, rule):
    with pytest.raises(geoshard.OptionError, match=rule):
        call()


def test_a_plain_dict_keeps_its_shape_and_the_topic_its_columns(tmp_path):
    buses = [{"bus": {"id": f"b{n}"}, "at": {"e": 9.5 + n, "n": 47.0}} for n in range(3)]
    with Producer(tmp_path / "t", Plan(partitions=1), lon_column="at.e", lat_column="at.n", id_field="bus.id") as first:
        first.send(buses[0])
    with Producer(tmp_path / "t") as later:
        later.send(buses[1])
    assert geoshard.produce(buses[2:], tmp_path / "t")["produced"] == 1
    with Consumer(tmp_path / "t", bbox=(10, 46, 12, 48)) as consumer:
        assert [(message.event_id, message.json()) for message in consumer] == [("b1", buses[1]), ("b2", buses[2])]
    with pytest.raises(geoshard.Error, match="conflicts"):
        Producer(tmp_path / "t", id_field="at.e")
    columns, plan = {"lon_column": "at.e", "lat_column": "at.n"}, Plan(partitions=1)
    loaded = pickle.loads(pickle.dumps(Plan.load(tmp_path / "t")))
    assert loaded.route(buses[0]) == plan.route(buses[0], **columns) == plan.route("POINT (9.5 47)")
    # Each is a new native object, at another address. Only a long record is searched with SIMD.
    long = {"y": 47, "note": "x" * 100}
    for n in range(100):
        assert plan.route(long | {f"x{n}": 9.5}, lon_column=f"x{n}", lat_column="y").key == "861f8e637ffffff"
    large = buses[0] | {"note": "x" * 9000}
    with geoshard.Reassembler() as reassembler:
        *_, whole = map(reassembler.add, geoshard.chunk(large, budget=2048, **columns))
    assert json.loads(whole) == large


def test_produce_reports_what_the_command_does(tmp_path):
    expected = json.loads(command("produce", TOWNS, "--to", tmp_path / "a", "--balance", "--partitions=5", "--json"))
    report = geoshard.produce(TOWNS, tmp_path / "b", balance=True, partitions=5)
    assert report == expected | {"topic": str(tmp_path / "b")}
    with pytest.raises(geoshard.OptionError, match="balance=True"):
        geoshard.produce(TOWNS, tmp_path / "c", max_imbalance=1.2)
    with pytest.raises(geoshard.Error, match="Leave out `plan=`"):
        geoshard.produce(TOWNS, tmp_path / "b", Plan(partitions=5))
    with pytest.warns(geoshard.DataWarning, match="1 record"):
        assert geoshard.produce([POINT, BOW_TIE], tmp_path / "b")["rejected"] == 1


def test_a_relay_takes_each_event_once_over_its_runs(tmp_path):
    raw, keyed = tmp_path / "raw", tmp_path / "keyed"
    for numbers in (range(5), range(5, 8)):
        send(raw, numbers)
        assert geoshard.produce(raw, keyed, grid="s2", group="relay", until_end=True)["produced"] == len(numbers)
    assert read(keyed) == list(range(8))
