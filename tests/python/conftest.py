"""The installed Python package, against the command and the usual recipe. CONTRIBUTING.md says what they need."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import geopandas as gpd
import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ["GEOSHARD_SHARED"]) / "data"
TOWNS = ROOT / "examples" / "towns.geojsonl"
QUERIES = ROOT / "examples" / "queries.sql"
POINT = {"type": "Point", "coordinates": [-122.4194, 37.7749]}


def command(*arguments, status=0, feed=None):
    line = [os.environ["GEOSHARD_BINARY"], *map(str, arguments)]
    done = subprocess.run(line, input=feed, capture_output=True, timeout=300)
    assert done.returncode == status, done.stderr[-3000:]
    return done.stdout.decode()


def flags(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def routes_of(source, *options, status=0):
    lines = command("key", source, "--format=tsv", *options, status=status).splitlines()
    return [(key or None, int(partition)) for key, partition in (line.split("\t") for line in lines)]


def pairs(routed):
    return [(row["key"], row["partition"]) for row in routed.to_pylist() if row["error"] is None]


def interrupted(script, *arguments):
    """Sends Ctrl-C to a script soon after it has printed a line, and gives what it prints from then on."""
    line = [sys.executable, "-u", "-c", script, *map(str, arguments)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=hear) as process:
        try:
            assert process.stdout.readline(), process.stderr.read()
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            printed, errors = process.communicate(timeout=120)
        finally:
            process.kill()
    assert errors.rstrip().endswith("KeyboardInterrupt"), errors
    return printed


def hear():
    """A shell starts its background jobs with Ctrl-C ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.fixture(scope="session")
def features():
    return [json.loads(line) for line in TOWNS.read_bytes().splitlines()]


@pytest.fixture(scope="session")
def towns(features):
    return gpd.GeoDataFrame.from_features(features, crs=4326)
