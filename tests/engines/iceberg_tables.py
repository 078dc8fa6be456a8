"""What the tests of Iceberg tables write and read them with."""

import json
import uuid

from conftest import geoshard

ICEBERG = "--table-format=iceberg"
WINDOW = "bbox.xmin <= 9.7 AND bbox.xmax >= 9.4 AND bbox.ymin <= 47.3 AND bbox.ymax >= 47"


def saved(folder, ids, **columns):
    path = folder / f"{uuid.uuid4()}.jsonl"
    rows = ({"id": id, "city": f"c{id % 3}", "lon": id % 170, "lat": id % 80} | columns for id in ids)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read(table, *flags, **options):
    lines = geoshard("lake", "read", table, *flags, **options).stdout.splitlines()
    return sorted((json.loads(line)["properties"] for line in lines), key=lambda row: row["id"])


def ids(table, *flags, **options):
    return [row["id"] for row in read(table, *flags, **options)]


def refusal(*arguments, status=1, **options):
    return geoshard("lake", *arguments, status=status, **options).stderr
