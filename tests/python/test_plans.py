import copy
import datetime
import decimal
import json
import pickle
import random
import re
import uuid
import zoneinfo
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import geopandas as gpd
import geoshard
import h3
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely
from conftest import DATA, POINT, TOWNS, command, flags, interrupted, pairs, routes_of
from geoshard import Plan, _lake_options, _options

BY_PLACE = [
    {},
    {"grid": "s2", "resolution": 9, "partitions": 24, "hash": "murmur2"},
    {"grid": "quadkey", "anchor": "bbox-center"},
    {"areas": DATA / "countries.parquet", "area_field": "name"},
    {"strategy": "round-robin", "partitions": 7},
    {"strategy": "random", "seed": 5},
]
BY_RECORD = [
    {"key_field": "country_code"},
    {"strategy": "range", "key_field": "population", "bounds": "20000,100000"},
    {"strategy": "sticky", "seed": 1, "batch_bytes": 4000},
]


@pytest.mark.parametrize("options", BY_PLACE + BY_RECORD, ids=str)
def test_every_way_of_routing_agrees_with_the_command(options, features, towns):
    expected = routes_of(TOWNS, *flags(options))
    assert list(map(Plan(**options).route, TOWNS.read_bytes().splitlines())) == expected
    assert list(map(Plan(**options).route, features)) == expected
    if "batch_bytes" not in options:
        assert pairs(Plan(**options).route_table(towns)) == expected
    if options in BY_PLACE:
        partitions = Plan(**options).partition_points(lon=towns.geometry.x, lat=towns.geometry.y)
        assert partitions.tolist() == [partition for _, partition in expected]


def test_the_default_plan_is_the_usual_recipe():
    rng = np.random.default_rng(1)
    lon, lat = rng.uniform(-180, 180, 140_000), rng.uniform(-90, 90, 140_000)
    cells = [h3.latlng_to_cell(y, x, 6) for x, y in zip(lon, lat, strict=True)]
    expected = [int.from_bytes(sha256(cell.encode()).digest()[:8], "big") % 12 for cell in cells]
    for threads in (1, 3, 64):
        assert Plan().partition_points(lon=lon, lat=lat, threads=threads).tolist() == expected


def test_a_geometry_has_one_route_in_every_form():
    shapes = gpd.read_parquet(DATA / "countries.parquet").geometry
    for shape in [*shapes[shapes.is_valid][::12], shapely.Point(1, 2, 3), shapely.LineString([(0, 0), (3, 4)])]:
        members = shape.__geo_interface__
        forms = [
            members,
            {"type": "Feature", "properties": {"any": object()}, "geometry": shape},
            json.dumps(members, indent=2),
            "\ufeff " + json.dumps(members),
            json.dumps(members).encode(),
            shapely.to_wkb(shape, byte_order=0),
            bytearray(shape.wkb),
            memoryview(shape.wkb),
            shape.wkb_hex,
            shapely.to_wkt(shape, rounding_precision=-1),
        ]
        assert {Plan().route(form) for form in forms} == {Plan().route(shape)}
    projected = shapely.set_srid(gpd.GeoSeries([shapely.geometry.shape(POINT)], crs=4326).to_crs(3857)[0], 3857)
    others = [
        {"type": "Point", "coordinates": np.array(POINT["coordinates"])},
        {"lon": -122.4194, "lat": 37.7749},
        shapely.to_wkb(projected, include_srid=True),
    ]
    for form in others:
        assert Plan().route(form) == geoshard.Route(key="86283082fffffff", partition=3)


def test_the_short_cut_for_a_point_agrees_with_its_text():
    def outcome(record):
        try:
            return plan.route(record)
        except geoshard.RejectedError as error:
            return error.kind

    plan, rng = Plan(resolution=15), random.Random(6)
    crs = {"type": "name", "properties": {"name": "EPSG:3857"}}
    extras = [{}] * 6 + [{"crs": crs}, {"id": 1}, {"bbox": [0, 0, 1, 1]}, {"type": "MultiPoint"}, {"properties": None}]
    for _ in range(5000):
        sides = [rng.choice([rng.uniform(-95, 95), 180.0, -90.0, 180 + 1e-10, -0.0, 7, "1"]) for _ in range(3)]
        record = {"type": "Point", "coordinates": rng.choice([list, tuple])(sides[: rng.choice([1, 2, 2, 2, 3])])}
        record |= rng.choice(extras)
        if rng.random() < 0.5:
            record = {"type": "Feature", "geometry": record} | rng.choice(extras)
        assert outcome(record) == outcome(json.dumps(record)), record


def test_a_field_has_one_key_whatever_its_python_type():
    def key(value):
        return Plan(key_field="k").route({"type": "Feature", "properties": {"k": value}, "geometry": POINT}).key

    assert {key(value) for value in (7, np.int16(7), decimal.Decimal(7))} == {"7"}
    assert key(2**70 + 1) == str(2**70 + 1)
    moment = datetime.datetime(2026, 1, 2, 3, 4, 5)
    assert {key(value) for value in (moment, pd.Timestamp(moment), np.datetime64(moment, "ns"))} == {moment.isoformat()}
    for missing in (None, np.nan, pd.NA, pd.NaT):
        with pytest.raises(geoshard.RejectedError) as raised:
            key(missing)
        assert raised.value.kind == "field"


@pytest.mark.parametrize(
    "value",
    [
        uuid.UUID(int=5),
        decimal.Decimal("1.50"),
        decimal.Decimal("-12345678901234567890.12"),
        np.float32(0.1),
        0.1,
        datetime.date(2026, 1, 2),
        datetime.time(3, 4, 5, 6000),
        datetime.datetime(2026, 1, 2, 3, 4, 5, 500_000),
        datetime.datetime(2026, 1, 2, 3, 4, 5, 500_010),
        datetime.datetime(2026, 1, 2, tzinfo=datetime.UTC),
        datetime.datetime(2026, 1, 2, tzinfo=zoneinfo.ZoneInfo("Asia/Tokyo")),
        np.datetime64("2026-01-02T03:04:05.000000007"),
        np.datetime64("2026-01-02T03:04:05.000000000"),
    ],
    ids=repr,
)
def test_a_value_has_one_key_in_a_record_and_in_a_table(value):
    plan, table = Plan(key_field="k"), pa.table({"k": [value], "lon": [1], "lat": [2]})
    route = plan.route({"type": "Feature", "properties": {"k": value}, "geometry": POINT})
    assert [route] == pairs(plan.route_table(table))


def holding_itself():
    value = {"type": "GeometryCollection", "geometries": []}
    value["geometries"].append(value)
    return value


@pytest.mark.parametrize(
    ("geometry", "kind", "reason"),
    [
        (shapely.Polygon([(0, 0), (1, 1), (1, 0), (0, 1)]), "invalid", "self-intersection"),
        (shapely.Point(), "empty", "empty"),
        (None, "empty", "null"),
        (shapely.Point(3, 95), "out_of_range", "swapped"),
        ({"type": "Point", "coordinates": [np.nan, 1]}, "not_finite", "NaN"),
        (shapely.Point(1, 2).wkb[:-1], "unparseable", "WKB"),
        ('{"type":"Point"', "unparseable", "cut short"),
        ("\ud800", "unparseable", "surrogate"),
        (holding_itself(), "limit", "nested"),
        (gpd.GeoSeries([shapely.Point(1, 2)]), "unparseable", "one at a time"),
    ],
    ids=range(10),
)
def test_a_rejection_is_a_value_error_with_the_reason(geometry, kind, reason):
    with pytest.raises(ValueError, match=reason) as raised:
        Plan().route(geometry)
    again = pickle.loads(pickle.dumps(raised.value))
    assert (type(again), again.kind, str(again)) == (geoshard.RejectedError, kind, str(raised.value))


def test_points_come_in_any_array_and_bad_ones_are_named_or_marked():
    plan, grid = Plan(), np.arange(24).reshape(4, 6)
    expected = [[plan.route(shapely.Point(x, x)).partition for x in row] for row in grid.T]
    assert plan.partition_points(lon=grid.T, lat=grid.T.astype(">f4")).tolist() == expected
    assert plan.partition_points(lon=[], lat=[]).tolist() == []
    lon = np.ma.array([1, 200, np.nan, 1], mask=[0, 0, 0, 1])
    assert plan.partition_points(lon=lon, lat=[1] * 4, on_reject="mark").tolist() == [expected[1][0], -1, -1, -1]
    with pytest.raises(geoshard.RejectedError, match="point 600000: .* out of range"):
        plan.partition_points(lon=np.zeros(600_002), lat=[0] * 600_000 + [91, 92])
    with pytest.raises(geoshard.OptionError, match="shape"):
        plan.partition_points(lon=[1, 2], lat=[1])
    with pytest.raises(geoshard.OptionError, match="route_table"):
        Plan(key_field="id").partition_points(lon=[1], lat=[1], on_reject="mark")


def test_a_plan_is_learned_alike_from_every_source(tmp_path, features, towns):
    report = json.loads(command("plan", TOWNS, "--partitions=8", "--json", "-o", tmp_path / "plan.json"))
    expected = Plan.load(tmp_path / "plan.json")
    assert Plan.learn(TOWNS, partitions=8).report == report
    for source in (towns, towns.to_crs(4326).geometry, features, iter(towns.geometry), list(towns.geometry.to_wkt())):
        assert Plan.learn(source, partitions=8) == expected
    assert Plan.learn(lon=towns.geometry.x, lat=towns.geometry.y, partitions=8) == expected
    grown = Plan.learn(towns, partitions=9, from_=expected)
    assert (grown.partitions, grown.strategy, grown.grid) == (9, "range", "h3")
    assert grown.report["moved"] is not None
    with pytest.warns(geoshard.DataWarning, match="1 record was left out"):
        Plan.learn([*features, shapely.Point(500, 0)], rejects=tmp_path / "rejects")
    assert "500" in (tmp_path / "rejects").read_text()


@pytest.mark.parametrize("options", BY_PLACE + BY_RECORD, ids=str)
def test_a_plan_survives_saving_and_pickling(options, tmp_path, features):
    plan = Plan(**options)
    plan.save(tmp_path / "plan.json")
    copies = [pickle.loads(pickle.dumps(plan)), copy.deepcopy(plan)]
    copies.append(Plan.load(tmp_path / "plan.json", seed=options.get("seed")))
    assert {plan, *copies} == {plan}
    expected = routes_of(TOWNS, f"--plan={tmp_path}/plan.json", f"--seed={options.get('seed', 0)}")[:200]
    assert all(list(map(each.route, features[:200])) == expected for each in copies)


def test_a_pickle_of_the_first_release_opens():
    plan = pickle.loads((TOWNS.parents[1] / "tests" / "fixtures" / "plan-v1.pickle").read_bytes())
    assert plan == Plan(grid="s2", partitions=5)


def test_threads_share_a_plan_and_its_counter():
    plan, zeros = Plan(strategy="round-robin", partitions=7), np.zeros(1001)
    with ThreadPoolExecutor(4) as pool:
        dealt = list(pool.map(lambda _: plan.partition_points(lon=zeros, lat=zeros), range(14)))
    assert np.bincount(np.concatenate(dealt)).tolist() == [2002] * 7


def test_a_long_call_answers_ctrl_c():
    script = """
import geoshard, itertools
print()
geoshard.Plan.learn(itertools.repeat({"type": "Point", "coordinates": [1, 2]}))
"""
    assert interrupted(script) == ""


def test_mistakes_are_told_in_keywords(tmp_path):
    with pytest.raises(TypeError, match="did you mean 'partitions'"):
        Plan(partitons=3)
    with pytest.raises(geoshard.OptionError, match="grid=.*h3, s2"):
        Plan(grid="hex")
    with pytest.raises(geoshard.OptionError, match="comma"):
        Plan(strategy="range", key_field="name", bounds=["a,b"])
    with pytest.raises(FileNotFoundError, match="absent"):
        Plan.load(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match="--help"):
        Plan.learn("--help")
    with pytest.raises(geoshard.Error, match="plan"):
        Plan.from_json("[]")
    assert Plan(key_field="--grid").route({"type": "Feature", "geometry": POINT, "properties": {"--grid": 1}})


# The flags that a call spells in another way, or that only shape what a command prints.
@pytest.mark.parametrize(
    ("name", "keywords", "others"),
    [
        ("plan", _options.LearnOptions, "from output"),
        ("produce", _options.ProduceOptions, "to plan listen log_format"),
        ("lake expire", _lake_options.ExpireOptions, ""),
        ("consume", _options.ConsumerOptions, "envelope coarsen rejects"),
        ("lake write", _lake_options.WriteOptions, "to layout listen log_format"),
        ("lake read", _lake_options.LakeReadOptions, ""),
        ("lake delete", _lake_options.UpkeepOptions, "where"),
        ("lake compact", _lake_options.UpkeepOptions, ""),
        ("lake advise", _lake_options.AdviseOptions, "data"),
        ("lake scan", _lake_options.ScanOptions, "all"),
        ("lake check", _lake_options.CheckOptions, ""),
    ],
)
def test_each_flag_of_a_command_is_a_keyword(name, keywords, others):
    listed = re.findall(r"^ {2,6}(?:-\w, )?--([a-z-]+)", command(*name.split(), "--help"), re.MULTILINE)
    listed = [re.sub("-setting$", "-settings", flag) for flag in listed]
    expected = {flag.replace("-", "_") for flag in listed} - {"help", "json", *others.split()}
    assert set(keywords.__annotations__) - {"settings", "settings_file"} == expected
