"""Random changes to a lake, against the same changes to a table in memory."""

import datetime
import itertools
import json
import random
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.fs
import pytest
import shapely
from conftest import BINARY, READERS, duck, geoshard
from iceberg_engines import TABLE_READERS

LAYOUTS = [
    ["--by", "city", "--max-rows", "15"],
    ["--max-rows", "25"],
    ["--by", "city"],
    ["--by", "day(seen)", "--by", "city", "--max-rows", "8"],
    ["--by", "day", "--cluster-by", "seen:2,city", "--row-group-rows", "3"],
    ["--by", "city", "--by", "month(seen)", "--cluster-by", "speed", "--row-group-rows", "4"],
]

# What rows of one partition share, under each key.
KEYS = {
    "city": lambda row: row["city"],
    "day": lambda row: row["day"],
    "day(seen)": lambda row: row["seen"] and row["seen"][:10],
    "month(seen)": lambda row: row["seen"] and row["seen"][:7],
}
TIMES = ["2025-12-31T23:59:59", "2026-01-01T00:00:00", "2026-01-01T12:00:00", "2026-01-31T23:59:59", None]


class Model:
    def __init__(self, seed, lake, folder, env, flags=()):
        self.rng, self.lake, self.folder, self.env = random.Random(seed), lake, folder, env
        self.layout, self.is_iceberg = [*LAYOUTS[seed % len(LAYOUTS)], *flags], bool(flags)
        # No engine reads while it changes.
        self.unread = ["--no-readers"] if env and not flags else []
        self.rows, self.files, self.next_id, self.seconds = {}, [], 0, 0.1
        self.cities, self.extras, self.fraction = ["Oslo", "Lima", "Pune"], [], 0

    def row(self, known_id=None):
        self.next_id += 1
        rng = self.rng
        return {
            "id": known_id or self.next_id,
            "city": rng.choice(self.cities),
            "speed": rng.choice([None, *(n + self.fraction for n in range(1, 9))]),
            "day": f"2026-01-{rng.randint(1, 9):02}",
            "seen": rng.choice(TIMES),
            "lon": rng.randint(-1700, 1700) / 10 + 0.05,
            "lat": rng.randint(-800, 800) / 10 + 0.05,
        } | {name: f"note {self.next_id}" for name in self.extras}

    def new_rows(self):
        return [self.row() for _ in range(self.rng.randint(10, 40))]

    def save(self, rows, path=None):
        path = path or self.folder / f"{self.next_id}.jsonl"
        with path.open("a") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)
        return path

    def run(self, *arguments):
        """Sometimes it is killed first, and so must be right when it runs again."""
        arguments = [*arguments, *(self.unread if arguments[1] != "info" else [])]
        if self.rng.random() < 0.35:
            with subprocess.Popen([BINARY, *map(str, arguments)], env=self.env, stderr=subprocess.DEVNULL) as victim:
                time.sleep(self.seconds * self.rng.uniform(0.3, 1.1))
                victim.kill()
        began = time.monotonic()
        report = json.loads(geoshard(*arguments, "--json", env=self.env).stdout)
        self.seconds = (self.seconds + time.monotonic() - began) / 2
        return report

    def load(self, rows, *flags, path=None):
        path = self.save(rows, path)
        self.run("lake", "write", path, "--to", self.lake, "--append", *flags)
        self.rows |= {row["id"]: row for row in rows}
        return path

    def append(self):
        self.files.append(self.load(self.new_rows(), *([] if self.files else self.layout)))

    def append_a_copy(self):
        self.load([], path=shutil.copy(self.rng.choice(self.files), self.folder / "copy.jsonl"))

    def grow(self):
        self.load(self.new_rows(), path=self.rng.choice(self.files))

    def upsert(self):
        self.load([self.row(self.rng.randint(1, self.next_id)) for _ in range(12)], "--upsert-by", "id")

    def replace_a_partition(self):
        keys = [KEYS[key] for flag, key in itertools.pairwise(self.layout) if flag == "--by"]
        if keys:
            model = self.row()
            rows = [row | {name: model[name] for name in ("city", "day")} for row in self.new_rows()]
            replaced = {tuple(key(row) for key in keys) for row in rows}
            self.rows = {id: row for id, row in self.rows.items() if tuple(key(row) for key in keys) not in replaced}
            self.load(rows, "--replace-partitions")

    def rewrite(self):
        layout = self.run("lake", "info", self.lake)["layout"]
        self.run("lake", "write", self.lake, "--to", self.lake, "--overwrite")
        after = self.run("lake", "info", self.lake)["layout"]
        assert all(after[name] == layout[name] for name in ("by_keys", "cluster_by", "max_rows"))

    def change_the_schema(self):
        match self.rng.randrange(3):
            case 0:
                self.extras.append(f"extra{len(self.extras)}")
            case 1:
                self.fraction = 0.5
            case 2:
                self.cities.append(self.rng.choice(["São Paulo", "OSLO", None]))
        self.append()

    def condition(self, depth=2):
        rng = self.rng
        if depth and rng.random() < 0.7:
            joined = f"({self.condition(depth - 1)} {rng.choice(['AND', 'OR'])} {self.condition(depth - 1)})"
            return rng.choice(["", "NOT "]) + joined
        compare, maybe = rng.choice(["=", "<>", "<", "<=", ">", ">="]), rng.choice(["", "NOT "])
        return rng.choice(
            [
                f"speed {compare} {rng.randint(2, 16) / 2}",
                f"{rng.randint(1, self.next_id)} {compare} id",
                f"city {compare} 'Oslo'",
                f"day {compare} '2026-01-05'",
                f"seen {compare} '{rng.choice(TIMES[:-1])}'",
                f"seen IS {maybe}NULL",
                f"lon {maybe}BETWEEN -60 AND 30.5",
                f"speed IS {maybe}NULL",
                f"city IS {maybe}NULL",
                f"city {maybe}IN ('Lima', 'São Paulo'{rng.choice(['', ', NULL'])})",
            ]
        )

    def ids_where(self, condition):
        table = pa.Table.from_pylist(list(self.rows.values()))  # noqa: F841 (DuckDB reads it by its name)
        return sorted(id for (id,) in duck().sql(f'SELECT id FROM "table" WHERE {condition}').fetchall())

    def delete(self):
        condition = self.condition()
        if len(doomed := self.ids_where(condition)) < len(self.rows) - 10:
            self.run("lake", "delete", self.lake, "--where", condition)
            self.rows = {id: row for id, row in self.rows.items() if id not in doomed}

    def compact(self):
        self.run("lake", "compact", self.lake)
        assert self.run("lake", "compact", self.lake)["files_removed"] == 0

    def expire(self):
        if self.is_iceberg:
            assert self.run("lake", "expire", self.lake, "--older-than=0s")["snapshots_kept"] == 1

    def two_writers(self):
        batches = [self.new_rows() for _ in range(2)]
        paths = [self.save(rows, self.folder / f"pair{rows[0]['id']}.jsonl") for rows in batches]
        commands = [["write", path, "--to", self.lake, "--append"] for path in paths] + [["compact", self.lake]]

        def attempt(command):
            return subprocess.run(
                [BINARY, "lake", *map(str, command), *self.unread], env=self.env, capture_output=True, text=True
            )

        with ThreadPoolExecutor(3) as pool:
            for command, done in zip(commands, list(pool.map(attempt, commands)), strict=True):
                if done.returncode:
                    assert "being written by another process" in done.stderr
                    geoshard("lake", *command, env=self.env)
        self.rows |= {row["id"]: row for rows in batches for row in rows}

    def check_a_read(self):
        condition = self.condition()
        lines = geoshard("lake", "read", self.lake, "--where", condition, env=self.env).stdout.splitlines()
        assert sorted(json.loads(line)["properties"]["id"] for line in lines) == self.ids_where(condition), condition

    def check(self, folder, readers):
        names = ["id", "city", "speed", "day", "seen", *(name for name in self.extras), "geometry"]
        expected = [
            row
            | {"day": datetime.date.fromisoformat(row["day"]), "geometry": shapely.Point(row["lon"], row["lat"])}
            | {"seen": row["seen"] and datetime.datetime.fromisoformat(row["seen"])}
            for _, row in sorted(self.rows.items())
        ]
        for reader in readers:
            columns = TABLE_READERS[reader](folder).to_pydict() if self.is_iceberg else READERS[reader](folder)
            columns["geometry"] = shapely.from_wkb([getattr(one, "wkb", one) for one in columns["geometry"]])
            if "day" in self.layout:
                # Some readers give a directory's date as text.
                columns["day"] = [datetime.date.fromisoformat(str(day)) for day in columns["day"]]
            found = sorted(zip(*(columns[name] for name in names), strict=True), key=lambda row: row[0])
            assert found == [tuple(row.get(name) for name in names) for row in expected], reader


# A store is slow, and differs only in how it commits. So it has one of the layouts with several keys.
@pytest.mark.parametrize(
    ("place", "seed"), [*(("disk", n) for n in range(len(LAYOUTS))), *(("store", n) for n in range(4))]
)
def test_a_lake_equals_a_table_in_memory(place, seed, tmp_path, request):
    folder, (env, client) = tmp_path / "lake", request.getfixturevalue("store") if place == "store" else (None, None)
    model = Model(seed, f"s3://bucket/model{seed}" if client else folder, tmp_path, env)
    steps = [model.append, model.append_a_copy, model.grow, model.upsert, model.replace_a_partition]
    steps += [model.change_the_schema, model.delete, model.compact, model.two_writers]
    plan = model.rng.sample(steps * 3, 3 * len(steps))
    for number, step in enumerate([model.append, *plan[:20], model.rewrite, *plan[20:]]):
        step()
        model.check_a_read()
        if client:
            # DuckDB reads a store only through an extension, so every reader gets a copy of all its objects.
            shutil.rmtree(folder, ignore_errors=True)
            for file in client.get_file_info(pyarrow.fs.FileSelector(f"bucket/model{seed}", recursive=True)):
                if file.is_file:
                    copy = folder / file.path.split("/", 2)[2]
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    copy.write_bytes(client.open_input_file(file.path).read())
        model.check(folder, READERS if number % 9 == 0 else ["pyarrow"])
    geoshard("lake", "check", model.lake, env=env)


@pytest.mark.parametrize(("place", "seed"), [*(("disk", n) for n in (0, 1, 3, 4, 5)), ("store", 3)])
def test_an_iceberg_table_equals_a_table_in_memory(place, seed, tmp_path, request):
    env = request.getfixturevalue("store")[0] if place == "store" else None
    model = Model(seed, "s3://bucket/table" if env else tmp_path / "table", tmp_path, env, ["--table-format=iceberg"])
    steps = [model.append, model.append_a_copy, model.grow, model.upsert, model.replace_a_partition]
    steps += [model.change_the_schema, model.delete, model.compact, model.two_writers, model.expire]
    plan = model.rng.sample(steps * 3, 3 * len(steps))
    for number, step in enumerate([model.append, *plan[:20], model.rewrite, *plan[20:]]):
        step()
        model.check_a_read()
        if not env:
            model.check(model.lake, TABLE_READERS if number % 9 == 0 else ["pyiceberg"])
    geoshard("lake", "check", model.lake, env=env)
