"""Lakes in an object store."""

import itertools
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest
from conftest import BINARY, geoshard, plain, rows, write
from proxy import Proxy


def test_a_lake_is_written_read_appended_to_and_replaced(store, towns, tmp_path):
    env, client = store
    lake, source = "s3://bucket/my lake 100%", plain(pq.read_table(towns))

    def stored():
        return plain(pq.read_table(lake.removeprefix("s3://"), filesystem=client))

    write(towns, lake, "--by", "country_code", "--max-rows", "20000", env=env)
    assert rows(stored(), source) == rows(source, source)
    assert "already a lake" in geoshard("lake", "write", towns, "--to", lake, env=env, status=1).stderr
    assert "'LI'" in geoshard("lake", "where", lake, "--bbox", "9.5,47.1,9.6,47.2", env=env).stdout
    write(towns, lake, "--append", "--again", env=env)
    # One file of this size goes up in several parts.
    assert write(lake, lake, "--overwrite", "--no-readers", "--plain-encoding", env=env)["bytes"] > 8 << 20
    assert sorted(stored()["geonameid"]) == sorted(source["geonameid"] * 2)
    geoshard("lake", "check", lake, env=env)
    assert geoshard("key", lake, "--format", "tsv", env=env).stdout.count("\n") == 2 * len(source["name"])


def points(path, ids):
    path.write_text("id,kind,lon,lat\n" + "".join(f"{n},k{n % 2},{n % 90},1\n" for n in ids))
    return path


def listed_ids(client, lake):
    return sorted(pq.read_table(f"bucket/{lake}", filesystem=client)["id"].to_pylist())


def test_a_commit_that_is_cut_off_at_any_request_is_all_or_nothing(store, tmp_path):
    env, client = store
    first, moved = points(tmp_path / "first.csv", range(6)), points(tmp_path / "moved.csv", range(4, 8))
    outcomes = set()
    for allowed in itertools.count():
        lake = f"s3://bucket/cut{allowed}"
        write(first, lake, "--by", "kind", env=env)
        with Proxy(env) as proxy:
            command = [BINARY, "lake", "write", moved, "--to", lake, "--append", "--upsert-by=id", "--no-readers"]
            with subprocess.Popen(command, env=proxy.env, stderr=subprocess.DEVNULL) as writer:
                changes = itertools.count()
                proxy.before = lambda method, _, c=changes, n=allowed, w=writer: (
                    method != "GET" and method != "HEAD" and next(c) >= n and (w.kill() or True)
                )
        seen = geoshard("lake", "read", lake, env=env).stdout.count("\n")
        geoshard("lake", "compact", lake, "--no-readers", env=env)
        outcomes.add((seen, len(listed_ids(client, f"cut{allowed}"))))
        write(moved, lake, "--append", "--upsert-by=id", "--no-readers", env=env)
        assert listed_ids(client, f"cut{allowed}") == list(range(8))
        if writer.returncode == 0:
            break
    assert outcomes == {(6, 6), (6, 8), (8, 8)}


def test_a_new_column_shows_no_reader_a_row_twice_wherever_it_is_cut_off(store, tmp_path):
    env, client = store
    first, wider = points(tmp_path / "first.csv", range(6)), tmp_path / "wider.csv"
    wider.write_text("id,kind,lon,lat,note\n6,k0,1.5,1,new\n")
    for allowed in itertools.count():
        lake = f"s3://bucket/wide{allowed}"
        write(first, lake, "--by", "kind", env=env)
        with Proxy(env) as proxy:
            command = [BINARY, "lake", "write", wider, "--to", lake, "--append"]
            with subprocess.Popen(command, env=proxy.env, stderr=subprocess.DEVNULL) as writer:
                changes = itertools.count()
                proxy.before = lambda method, _, c=changes, n=allowed, w=writer: (
                    method != "GET" and method != "HEAD" and next(c) >= n and (w.kill() or True)
                )
        assert listed_ids(client, f"wide{allowed}") in (list(range(6)), list(range(7)))
        write(wider, lake, "--append", env=env)
        found = pq.read_table(f"bucket/wide{allowed}", filesystem=client).sort_by("id").to_pydict()
        assert (found["lon"], found["note"]) == ([0, 1, 2, 3, 4, 5, 1.5], [None] * 6 + ["new"])
        geoshard("lake", "check", lake, env=env)
        if writer.returncode == 0:
            break


def test_a_sink_goes_on_past_a_new_field_and_a_value_that_no_directory_can_carry(store, tmp_path):
    env, client = store
    topic = tmp_path / "topic"

    def sink(lake, *events, flags=()):
        (tmp_path / "events.json").write_text("".join(json.dumps(one | {"lon": 1, "lat": 2}) + "\n" for one in events))
        geoshard("produce", tmp_path / "events.json", "--to", topic)
        command = [BINARY, "lake", "write", topic, "--to", f"s3://bucket/{lake}", "--append", "--follow", *flags]
        with subprocess.Popen([*command, "--commit-every=300ms"], env=env, stderr=subprocess.PIPE, text=True) as run:
            said = next(line for line in run.stderr if "Committed" in line or "ERROR" in line)
            run.terminate()
            run.communicate()
        return said

    write(points(tmp_path / "first.csv", range(2)), "s3://bucket/fed", "--by=kind", env=env)
    events = [{"id": n, "kind": kind, "note": "new"} for n, kind in enumerate(["k1", "a b", None, "K2", "k2"], 2)]
    assert "Committed 2 rows" in sink("fed", *events)
    found = pq.read_table("bucket/fed", filesystem=client).sort_by("id").to_pydict()
    assert (found["kind"], found["note"]) == (["k0", "k1", "k1", "K2"], [None, None, "new", "new"])
    assert geoshard("dead-letters", "list", topic).stdout.count("--no-readers") == 3
    assert "--table-format iceberg" in sink("fed", {"id": 9}, flags=["--upsert-by=id"])

    topic = tmp_path / "other"
    sink("made", {"id": 0, "kind": "k0"}, flags=["--by=kind"])
    sink("made", {"id": 1, "kind": "a b", "note": "new"})
    sink("numbered", {"id": 2, "kind": "k0"}, flags=["--by=id"])
    assert "--no-readers" in sink("numbered", {"id": 3, "kind": "k0"}, flags=["--type=id=VARCHAR"])
    assert geoshard("dead-letters", "list", topic).stdout == ""
    assert pq.read_table("bucket/made", filesystem=client).sort_by("id")["kind"].to_pylist() == ["k0", "a b"]


def test_appends_at_once_all_land(store, tmp_path):
    env, client = store
    inputs = [points(tmp_path / f"{n}.csv", range(10 * n, 10 * n + 10)) for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda path: write(path, "s3://bucket/raced", "--append", "--by", "kind", env=env), inputs))
    assert listed_ids(client, "raced") == list(range(60))
    geoshard("lake", "check", "s3://bucket/raced", env=env)


def test_a_store_that_ignores_conditions_is_refused(store, tmp_path):
    source = points(tmp_path / "in.csv", range(3))
    with Proxy(store[0]) as proxy:
        proxy.ignores_conditions = True
        for env in proxy.env, store[0] | {"AWS_CONDITIONAL_PUT": "disabled"}:
            refused = geoshard("lake", "write", source, "--to", "s3://bucket/lax", env=env, status=1)
            assert "conditional puts" in refused.stderr


@pytest.mark.parametrize("name", ["towns.parquet", "points.csv"])
def test_an_object_that_is_replaced_while_it_is_read_is_an_error(store, towns, tmp_path, name):
    env, client = store
    source = towns if name == "towns.parquet" else points(tmp_path / name, range(1000))
    versions, reads = [source.read_bytes(), source.read_bytes().replace(b"k1", b"k2")], itertools.count()

    def put(version):
        with client.open_output_stream(f"bucket/replaced/{name}") as file:
            file.write(versions[version])

    put(0)
    with Proxy(env) as proxy:
        proxy.before = lambda method, path: method == "GET" and path.endswith(name) and next(reads) == 1 and put(1)
        for command in ["key"], ["lake", "write", "--to", tmp_path / "lake"]:
            reads = itertools.count()
            refused = geoshard(*command, f"s3://bucket/replaced/{name}", env=proxy.env, status=1)
            assert "replaced while" in refused.stderr
            put(0)


def test_errors_name_the_place_and_never_the_secret(store, towns):
    env = store[0] | {"AWS_SECRET_ACCESS_KEY": "the-wrong-secret"}
    refused = geoshard("lake", "write", towns, "--to", "s3://bucket/other", env=env, status=1).stderr
    assert "s3://bucket/other" in refused and "the-wrong-secret" not in refused
    assert "hunter2" not in geoshard("key", "s3://user:hunter2@bucket/x", env=env, status=2).stderr
