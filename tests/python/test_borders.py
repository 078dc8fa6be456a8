"""Territories, halos and assignments."""

import json
import subprocess
import sys

import numpy as np
import pytest
import shapely
import shapely.affinity
from conftest import DATA, POINT, ROOT, TOWNS, command
from geoshard import Consumer, DataWarning, OptionError, Plan, Producer, RejectedError, migrate, produce


def shapes_of(territory):
    assert [each["properties"]["partition"] for each in territory["features"]] == list(range(12))
    return np.array([shapely.geometry.shape(each["geometry"]) for each in territory["features"]])


def plan_of(kind):
    if kind == "areas":
        return Plan(areas=DATA / "countries.parquet", area_field="ADM0_A3")
    return Plan.learn(TOWNS, grid=kind)


@pytest.mark.parametrize("kind", ["h3", "s2", "quadkey", "geohash", "areas"])
def test_territories_are_valid_tile_the_earth_and_hold_their_records(kind, towns):
    plan = plan_of(kind)
    territory = plan.territory(tolerance="20km")
    shapes = shapes_of(territory)
    assert territory["tolerance_m"] <= 20_000 and shapely.is_valid(shapes).all()
    assert shapely.area(shapes).sum() == pytest.approx(360 * 180)
    points = towns.geometry.to_numpy()
    own = shapes[plan.partition_points(lon=shapely.get_x(points), lat=shapely.get_y(points))]
    shapely.prepare(shapes)
    astray = ~shapely.intersects(own, points)
    # A great many towns are on a coast, which is a border between areas.
    assert astray.mean() <= (0.1 if kind == "areas" else 0.03 if territory["tolerance_m"] else 0)
    for point in points[astray][:100]:
        up = territory["tolerance_m"] / 111_000
        within = shapely.affinity.scale(point.buffer(up), 1 / np.cos(np.radians(abs(point.y) + up)))
        near = plan.partitions_for(shapely.clip_by_rect(within, -180, -90, 180, 90))
        assert {*np.flatnonzero(shapely.intersects(shapes, point))} <= {*near}


def test_a_territory_is_the_commands_and_overlaps_hold_every_town(towns, tmp_path):
    plan = Plan.learn(TOWNS)
    plan.save(tmp_path / "plan.json")
    printed = command("territory", tmp_path / "plan.json", "--clip=0,40,20,55", "--tolerance=5km")
    assert plan.territory(clip=(0, 40, 20, 55), tolerance="5km") == json.loads(printed)
    for town in towns.geometry[:50]:
        region = town.buffer(3).intersection(shapely.box(-180, -90, 180, 90))
        inside = towns.geometry[towns.intersects(region)]
        named = plan.partitions_for(region)
        assert {*plan.partition_points(lon=inside.x, lat=inside.y)} <= {*named}
        assert {*named} <= {*plan.partitions_for(bbox=region.buffer(0.01).bounds)} or abs(town.x) > 170
        assert plan.partitions_for(town) == [plan.route(town).partition]
    with pytest.raises(RejectedError):
        plan.partitions_for("POLYGON((0 0,1 1,1 0,0 1,0 0))")
    for wrong in (plan.partitions_for, Plan(strategy="random").territory, lambda: plan.territory(tolerance=5)):
        with pytest.raises(OptionError):
            wrong()


def test_a_producer_keeps_to_the_topics_halo(tmp_path):
    topic = tmp_path / "topic"
    assert produce([POINT], topic, Plan(partitions=3), halo="50km")["halo_copies"] == 2
    with Producer(topic) as producer:
        producer.send(POINT)
    assert producer.acknowledged == 1
    assert [message.halo for message in Consumer(topic)] == [False, False]
    assert sorted(message.halo for message in Consumer(topic, with_halo=True)) == [False] * 2 + [True] * 4
    assert 0 < Plan.learn(TOWNS, halo="50km").report["halo"]["extra_messages"] < 1
    produce([POINT], tmp_path / "plain")
    with pytest.warns(DataWarning, match="has no halo"):
        list(Consumer(tmp_path / "plain", with_halo=True))


@pytest.mark.parametrize("group", [None, "g"])
def test_a_partition_is_assigned_before_its_messages_also_through_a_migration(tmp_path, features, group):
    old, new, held, told = tmp_path / "old", tmp_path / "new", set(), set()
    produce(features[:50], old, Plan(partitions=2))
    migrate.start(old, new, Plan(partitions=3))
    migrate.finish(old, force=True)
    produce(features[50:100], old)

    def on_assign(partitions):
        held.update((partitions.topic, number) for number in partitions)
        told.update(held)

    def on_revoke(partitions):
        for number in partitions:
            held.remove((partitions.topic, number))

    with Consumer(old, group=group, until_end=True, on_assign=on_assign, on_revoke=on_revoke) as consumer:
        assert [(message.topic, message.partition) in held for message in consumer] == [True] * 100
        assert consumer.assignment == [[0, 1], [0, 1, 2]]
    assert len(told) == 5 and not held


def test_nothing_is_committed_after_a_failed_on_revoke(tmp_path):
    produce([POINT], tmp_path / "topic")
    consumer = Consumer(tmp_path / "topic", group="g", on_revoke=lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError), consumer:
        next(consumer)
    assert len(list(Consumer(tmp_path / "topic", group="g", until_end=True))) == 1


@pytest.mark.parametrize("centre", [("2.35", "48.85"), ("180", "-17")])
def test_the_examples_workers_find_exactly_the_pairs_that_one_finds(centre):
    line = [sys.executable, ROOT / "examples" / "proximity.py", "--partitions=4", "--rounds=12", "--centre", *centre]
    printed = subprocess.run(line, capture_output=True, text=True, check=True).stdout.splitlines()
    [alone, _], [_, together, blind] = ([int(word) for word in own.split() if word.isdigit()] for own in printed[1:3])
    assert printed[-1] == "They are exactly the same pairs."
    assert alone == together > blind > 100
