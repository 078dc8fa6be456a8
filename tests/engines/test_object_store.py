"""Lakes in SeaweedFS, on loopback and with static credentials."""

import json
import os
import socket
import subprocess
import time

import pyarrow.fs
import pyarrow.parquet as pq
import pytest
from conftest import BINARY, geoshard, plain, rows, write

KEY, SECRET = "tester", "not-a-real-secret"


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """The environment for geoshard, and a client of the same server."""
    folder = tmp_path_factory.mktemp("seaweed")
    identity = {
        "name": KEY,
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = "-ip=127.0.0.1 -ip.bind=127.0.0.1 -dir=. -master.telemetry=false -master.peers=none"
    flags += " -master.volumeSizeLimitMB=64"
    flags += " -volume.max=100 -volume.preStopSeconds=0 -s3 -s3.port.iceberg=0 -s3.config=s3.json"
    command = [
        os.environ["GEOSHARD_WEED"],
        "server",
        *flags.split(),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    with open(folder / "log", "w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server:
        try:
            client = pyarrow.fs.S3FileSystem(
                access_key=KEY,
                secret_key=SECRET,
                region="us-east-1",
                endpoint_override=endpoint,
                allow_bucket_creation=True,
            )
            for _ in range(120):
                try:
                    client.create_dir("bucket")
                    client.open_output_stream("bucket/ready").close()
                    break
                except OSError:
                    time.sleep(0.5)
            else:
                pytest.fail((folder / "log").read_text()[-3000:])
            settings = {
                "ACCESS_KEY_ID": KEY,
                "SECRET_ACCESS_KEY": SECRET,
                "ENDPOINT": endpoint,
                "ALLOW_HTTP": "true",
                "REGION": "us-east-1",
            }
            yield {f"AWS_{name}": value for name, value in settings.items()} | {"TMPDIR": str(folder)}, client
        finally:
            server.kill()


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
