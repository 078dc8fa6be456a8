import json
import re

import geopandas as gpd
import geoshard
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from conftest import QUERIES, TOWNS, command, interrupted
from geoshard import lake


def printed(*arguments):
    return json.loads(command("lake", *arguments, "--json"))


def with_flags(report):
    """A report's sentences name keywords, where the command's name flags."""
    return json.loads(re.sub(r"`([a-z_]+)=`", lambda found: "--" + found[1].replace("_", "-"), json.dumps(report)))


def test_each_function_gives_what_its_command_prints(tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    advice = lake.advise(QUERIES, data=TOWNS)
    assert advice == printed("advise", QUERIES, "--data", TOWNS, "-o", tmp_path / "layout.json")
    assert {"column": "population", "kind": None, "share": 1 / 6} in advice["columns"]
    written = printed("write", TOWNS, "--to", theirs, "--layout", tmp_path / "layout.json")
    assert with_flags(lake.write(TOWNS, ours, layout=advice)) == written
    assert lake.scan(ours, QUERIES) == printed("scan", theirs, QUERIES)
    # Each lake's files are named after its own commit.
    assert with_flags(lake.check(theirs)) == printed("check", theirs)
    condition = printed("where", theirs, "--bbox=-5,45,10,47")["condition"]
    assert lake.where(ours, (-5, 45, 10, 47)) == condition
    assert lake.where(ours, region=shapely.box(-5, 45, 10, 47)) == condition
    assert lake.where(ours, region=gpd.GeoSeries([shapely.box(-5, 45, 10, 47)], crs=4326)) == condition


def test_a_frame_comes_back_whole(towns, tmp_path):
    lake.write([towns[:9000], towns[9000:17_000]], tmp_path / "lake", max_rows=5000)
    lake.write(towns[17_000:].iterfeatures(drop_id=True), tmp_path / "lake", append=True)

    def rows(frame):
        return sorted(zip(frame["name"], frame["population"], frame.geometry.to_wkb(), strict=True))

    assert rows(gpd.read_parquet(tmp_path / "lake")) == rows(towns)
    with pytest.raises(geoshard.Error, match="already a lake.*overwrite="):
        lake.write(towns, tmp_path / "lake")


def test_an_index_comes_back_unless_it_only_counts_the_rows(towns, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    lake.write(towns[:10], f"file://{tmp_path}/plain")
    lake.write(towns.iloc[[15, 11, 12]], "~/plain", append=True)
    assert set(pq.read_table(tmp_path / "plain").column_names) == {*towns, "cell", "bbox"}
    lake.write(towns.iloc[[5, 1, 2]], tmp_path / "chosen")
    assert gpd.read_parquet(tmp_path / "chosen")["name"].to_dict() == towns["name"].iloc[[5, 1, 2]].to_dict()
    lake.write(pa.table(towns[:10].set_index("name").to_arrow()).to_batches(3), tmp_path / "named")
    assert sorted(pq.read_table(tmp_path / "named")["name"].to_pylist()) == sorted(towns["name"][:10])


def test_a_forgotten_crs_fails_the_write(towns, tmp_path):
    metres = towns.to_crs(3857).set_crs(None, allow_override=True)
    with pytest.raises(geoshard.Error, match="not in degrees.*crs="):
        lake.write(metres, tmp_path / "lake")
    assert lake.write(metres, tmp_path / "lake", crs=3857)["placeless"] == 0


def test_rows_with_no_place_are_warned_of(towns, tmp_path):
    with pytest.warns(geoshard.DataWarning, match="no place"):
        report = lake.write(towns.set_geometry([None] * len(towns), crs=4326), tmp_path / "lake")
    assert report["placeless"] == len(towns)


def test_queries_may_be_text(towns, tmp_path):
    lake.write(towns, tmp_path / "lake", by="country_code")
    queries = ["SELECT name FROM t WHERE country_code = 'CH' -- a comment", "SELECT name FROM t;"]
    swiss, every = lake.scan(tmp_path / "lake", queries=queries, no_fit=True)["estimates"]
    assert swiss["file"] == "queries.sql"
    assert swiss["bytes"] * 10 < every["bytes"]
    with pytest.warns(geoshard.DataWarning, match="1 of the statements"):
        assert lake.advise(queries=[*queries, "SELECT FROM WHERE ("])["queries"] == 2


def test_a_scan_counts_the_queries_over_a_limit(tmp_path):
    lake.write(TOWNS, tmp_path, by="country_code")
    queries = ["SELECT name FROM t WHERE country_code = 'CH'", "SELECT * FROM t"]
    assert lake.scan(tmp_path, queries=queries, no_fit=True, max_bytes="1GB")["over_max_bytes"] == 0
    with pytest.warns(geoshard.DataWarning, match="1 of the queries.*max_bytes=50kB"):
        assert lake.scan(tmp_path, queries=queries, no_fit=True, max_bytes="50kB")["over_max_bytes"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "name", "resolution": 3}, "by=.* cannot be used with .*resolution="),
        ({"by_cell": True, "areas": TOWNS, "area_field": "name"}, "areas=.* cannot be used with .*by_cell="),
        ({"overwrite": True, "append": True}, "overwrite=.* cannot be used with .*append="),
        ({"again": True}, "again=.* needs .*append="),
        ({"geoparquet": "3"}, "geoparquet=.*1.1, 2.0"),
    ],
)
def test_wrong_options_are_refused_by_their_keywords(options, message, tmp_path):
    with pytest.raises(geoshard.OptionError, match=message):
        lake.write(TOWNS, tmp_path / "lake", **options)
    assert not list(tmp_path.iterdir())


def test_questions_that_contradict_themselves_are_refused(tmp_path):
    with pytest.raises(geoshard.OptionError, match="fit=.* cannot be used with .*no_fit="):
        lake.scan(tmp_path, QUERIES, fit=True, no_fit=True)
    for options in ({}, {"bbox": (0, 0, 1, 1), "region": TOWNS}):
        with pytest.raises(geoshard.OptionError, match="either .*bbox=.* or .*region="):
            lake.where(tmp_path, **options)


def test_a_topic_is_an_input_and_each_note_is_logged_once(tmp_path, caplog):
    command("produce", TOWNS, "--to", tmp_path / "topic")
    assert lake.write(tmp_path / "topic", tmp_path / "lake", append=True)["rows"] == 18_000
    with pytest.raises(geoshard.OptionError, match="outside the topic"):
        lake.write(tmp_path / "topic", tmp_path / "other", rejects=tmp_path / "topic" / "rejects.jsonl")
    caplog.clear()
    assert lake.write(tmp_path / "topic", tmp_path / "lake", append=True)["rows"] == 0
    report = lake.write([TOWNS, TOWNS], tmp_path / "lake", append=True)
    (note,) = (note for note in report["notes"] if "taken before" in note)
    assert caplog.messages.count(f"note: {note}") == 1


def test_ctrl_c_leaves_no_lake(tmp_path):
    script = """
import geoshard, os, sys, threading
reading, writing = os.pipe()
def feed():
    while True:
        os.write(writing, b'{"type":"Point","coordinates":[1,2]}\\n' * 100)
os.dup2(reading, 0)
threading.Thread(target=feed, daemon=True).start()
print()
geoshard.lake.write("-", sys.argv[1])
"""
    interrupted(script, tmp_path / "lake")
    assert not list(tmp_path.rglob("*.parquet"))
    assert lake.write(TOWNS, tmp_path / "lake")["rows"] == 18_000


def test_a_lake_is_kept_up_and_read(towns, tmp_path):
    path, some = tmp_path / "lake", towns[:100].assign(id=range(100)).astype({"id": "Int64"})
    lake.write(some, path, by="country_code")
    # What Python holds is no file, so only a batch id keeps it from being added again.
    added = [lake.write(some[:10], path, append=True, batch_id=id)["rows"] for id in (None, None, 0, 0)]
    assert added == [10, 10, 10, 0]
    assert lake.write(some[:10].assign(name="New"), path, append=True, upsert_by="id")["rows_removed"] == 40
    assert lake.delete(path, "id >= 50", dry_run=True)["rows_removed"] == 50
    assert lake.delete(path, where="id >= 20")["rows_removed"] == 80
    lake.compact(path)
    assert lake.compact(path)["files_removed"] == 0
    assert (lake.info(path)["rows"], lake.info(path)["sources"]["files"]) == (20, [])

    back = type(towns).from_arrow(lake.read(path, where="name = 'New'")).sort_values("id")
    assert list(back.geometry) == list(some.geometry[:10]) and back.crs.is_geographic and back["id"].dtype == "Int64"
    assert lake.read(path, bbox=(0, 0, 0, 0)).num_rows == 0
    assert lake.read(path, output=tmp_path / "all.parquet")["rows"] == 20
    with pytest.raises(geoshard.OptionError, match="where=.*no column"):
        lake.delete(path, "nation = 'LI'")


@pytest.mark.parametrize("table_format", ["hive", "iceberg"])
def test_no_rows_have_the_lakes_columns(towns, tmp_path, table_format):
    path = tmp_path / "lake"
    lake.write(towns[:20], path, by="country_code", table_format=table_format)
    columns = lake.read(path).schema
    assert lake.read(path, where="country_code = 'none'").schema == columns
    lake.delete(path, "TRUE")
    empty = lake.read(path)
    assert (empty.num_rows, empty.schema) == (0, columns)
    assert type(towns).from_arrow(empty).crs.equals(towns.crs, ignore_axis_order=True)


def test_an_iceberg_table_is_kept_up_and_expired(towns, tmp_path):
    path, some = tmp_path / "table", towns[:100].assign(id=range(100)).astype({"id": "Int64"})
    lake.write(some, path, table_format="iceberg", by="country_code")
    assert lake.delete(path, "id >= 20")["rows_removed"] == 80
    assert (lake.expire(path)["snapshots"], lake.expire(path, older_than="0s")["snapshots"]) == (0, 1)
    back = type(towns).from_arrow(lake.read(path)).sort_values("id")
    assert list(back.geometry) == list(some.geometry[:20]) and back["id"].dtype == "Int64"
    with pytest.raises(geoshard.OptionError, match="NAMESPACE.TABLE"):
        lake.info("places", catalog="http://127.0.0.1:1")


def test_several_keys_and_columns_to_cluster_by(tmp_path):
    seen = pa.array([0, 86_400], pa.timestamp("s"))
    table = pa.table({"seen": seen, "kind": ["bus", "car"], "lon": [9.5, 9.6], "lat": [47.1, 47.2]})
    written = lake.write(table, tmp_path / "lake", by=["day(seen)", "kind"], cluster_by="seen:2")
    paths = {partition["path"] for partition in written["partitions"]}
    assert paths == {"seen_day=1970-01-01/kind=bus", "seen_day=1970-01-02/kind=car"}
    assert lake.info(tmp_path / "lake")["layout"]["cluster_by"] == ["seen:2"]
