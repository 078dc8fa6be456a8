"""Lakes in an object store."""

import subprocess
import time

import pyarrow.fs
import pyarrow.parquet as pq
from conftest import BINARY, geoshard, plain, rows, write


def test_a_lake_is_written_read_appended_to_and_replaced(store, towns, tmp_path):
    env, client = store
    lake, source = "s3://bucket/my lake 100%", plain(pq.read_table(towns))

    def stored():
        return plain(pq.read_table(lake.removeprefix("s3://"), filesystem=client))

    write(towns, lake, "--by", "country_code", "--max-rows", "20000", env=env)
    assert rows(stored(), source) == rows(source, source)
    assert "already a lake" in geoshard("lake", "write", towns, "--to", lake, env=env, status=1).stderr
    assert "'LI'" in geoshard("lake", "where", lake, "--bbox", "9.5,47.1,9.6,47.2", env=env).stdout
    write(towns, lake, "--append", env=env)
    # One file of this size goes up in several parts.
    assert write(lake, lake, "--overwrite", "--plain-encoding", env=env)["bytes"] > 8 << 20
    assert sorted(stored()["geonameid"]) == sorted(source["geonameid"] * 2)
    geoshard("lake", "check", lake, env=env)
    assert geoshard("key", lake, "--format", "tsv", env=env).stdout.count("\n") == 2 * len(source["name"])


def test_an_append_that_is_killed_while_it_uploads_duplicates_nothing(store, towns):
    env, client = store
    first = write(towns, "s3://bucket/killed", "--by", "country_code", env=env)
    selector = pyarrow.fs.FileSelector("bucket/killed", recursive=True)
    with subprocess.Popen(
        [BINARY, "lake", "write", towns, "--to", "s3://bucket/killed", "--append"], env=env
    ) as writer:
        while writer.poll() is None and not any("part-0001" in file.path for file in client.get_file_info(selector)):
            time.sleep(0.01)
        writer.kill()
    write(towns, "s3://bucket/killed", "--append", env=env)
    assert pq.read_table("bucket/killed", filesystem=client).num_rows == 2 * first["rows"]
    geoshard("lake", "check", "s3://bucket/killed", env=env)


def test_errors_name_the_place_and_never_the_secret(store, towns):
    env = store[0] | {"AWS_SECRET_ACCESS_KEY": "the-wrong-secret"}
    refused = geoshard("lake", "write", towns, "--to", "s3://bucket/other", env=env, status=1).stderr
    assert "s3://bucket/other" in refused and "the-wrong-secret" not in refused
    assert "hunter2" not in geoshard("key", "s3://user:hunter2@bucket/x", env=env, status=2).stderr
