"""SeaweedFS, on loopback and with static credentials."""

import json
import os
import socket
import subprocess
import time

import pyarrow.fs
import pytest

KEY, SECRET = "tester", "not-a-real-secret"


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


@pytest.fixture(scope="session")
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
