"""Definitions with no code, as each tool writes them, and points far from a system's area, beside PROJ."""

import json
import random
import re
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from conftest import BINARY, geoshard
from pyproj import CRS, Geod, Transformer
from pyproj.exceptions import CRSError

SYSTEMS = Path(__file__).parents[2] / "crates/geoshard-io/src/crs/systems.tsv"
COMMON = [4269, 4258, 4490, 4937, 7843, 3857, 27700, 7405, 2154, 27572, 2263, 5070, 3035, 28992]
COMMON += [2056, 31467, 25832, 32633, 4547, 3067, 5514, 3413, 3031, 2193, 7855, 2100, 6539, "ESRI:102003"]


def reproject(records):
    """Each is a CRS, x and y. One that is refused gives NaN."""
    lines = (
        json.dumps({"type": "Feature", "crs": crs, "id": n, "geometry": {"type": "Point", "coordinates": [x, y]}})
        for n, (crs, x, y) in enumerate(records)
    )
    done = subprocess.run([BINARY, "normalize", "-"], input="\n".join(lines), capture_output=True, text=True)
    assert done.returncode in (0, 3), done.stderr
    places = np.full((len(records), 2), np.nan)
    for record in map(json.loads, done.stdout.splitlines()):
        places[record["id"]] = record["geometry"]["coordinates"]
    return places


def metres(ours, theirs):
    return Geod(ellps="WGS84").inv(*np.transpose(ours), *np.transpose(theirs))[2]


def without_ids(value):
    if isinstance(value, dict):
        return {key: without_ids(member) for key, member in value.items() if key not in ("id", "ids")}
    return list(map(without_ids, value)) if isinstance(value, list) else value


def spellings(crs):
    yield "PROJJSON", without_ids(crs.to_json_dict())
    for dialect in ("WKT1_ESRI", "WKT1_GDAL", "WKT2_2015", "WKT2_2019"):
        try:
            yield dialect, re.sub(r",(AUTHORITY|ID)\[[^]]*\]", "", crs.to_wkt(dialect))
        except CRSError:
            continue


def middle(crs):
    west, south, east, north = crs.area_of_use.bounds
    lon = (west + ((east - west) % 360 or 360) * 0.55 + 180) % 360 - 180
    there = Transformer.from_crs(4326, crs.to_2d(), always_xy=True)
    return there.transform(lon, south + (north - south) * 0.55)


def metres_from_the_code(codes):
    """For each spelling of each system that its code reprojects."""
    names, coded, spelt = [], [], []
    for code in codes:
        crs = CRS(code)
        x, y = middle(crs)
        for dialect, text in spellings(crs) if np.isfinite(x) else ():
            names.append((code, dialect))
            coded.append((code, x, y))
            spelt.append((text, x, y))
    expected = reproject(coded)
    found = zip(names, metres(reproject(spelt), expected), expected[:, 0], strict=True)
    return {name: distance for name, distance, lon in found if np.isfinite(lon)}


def test_a_common_system_is_known_in_every_spelling():
    found = metres_from_the_code([code if isinstance(code, str) else f"EPSG:{code}" for code in COMMON])
    assert len({code for code, _ in found}) == len(COMMON)
    assert {name: distance for name, distance in found.items() if not distance < 1} == {}


def test_no_spelling_is_taken_for_another_system(request):
    rows = [line.split("\t") for line in SYSTEMS.read_text().splitlines()[1:]]
    codes = [row[0] if ":" in row[0] else f"EPSG:{row[0]}" for row in rows if row[3]]
    found = metres_from_the_code(
        codes if request.config.getoption("--every-crs") else random.Random(1).sample(codes, 60)
    )
    assert {name: round(distance) for name, distance in found.items() if distance >= 5} == {}
    assert np.isfinite(list(found.values())).mean() > 0.98


@pytest.mark.parametrize("name", ["EPSG:4326", "EPSG:4979", "OGC:CRS84", "+proj=longlat +datum=WGS84"])
def test_wgs84_is_known_in_every_spelling(name, tmp_path):
    table = pa.table({"geometry": [shapely.Point(1 / 3, 2).wkb]})
    for _, text in spellings(CRS(name)):
        geo = {"primary_column": "geometry", "columns": {"geometry": {"encoding": "WKB", "crs": text}}}
        pq.write_table(table.replace_schema_metadata({"geo": json.dumps(geo)}), tmp_path / "a.parquet")
        assert json.loads(geoshard("normalize", tmp_path / "a.parquet").stdout)["geometry"]["coordinates"] == [1 / 3, 2]


def esri(code):
    return CRS(code).to_wkt("WKT1_ESRI")


def swap_parallels(text):
    return re.sub("Parallel_([12])", lambda found: f"Parallel_{3 - int(found[1])}", text)


@pytest.mark.parametrize(
    ("code", "definition"),
    [
        (2263, swap_parallels(esri(2263))),
        (2263, CRS(esri(2263)).to_wkt("WKT2_2019", pretty=True)),
        (31467, esri(31467).replace("Gauss_Kruger", "Transverse_Mercator")),
        (2154, esri(2154).replace("D_RGF_1993", "Reseau_Geodesique_Francais_1993")),
        (2154, esri(2154).replace("D_RGF_1993", "D_unknown")),
        (25833, esri(25833).replace("D_ETRS_1989", "ETRS89-NOR_EUREF89")),
        (25833, CRS(25833).to_wkt("WKT1_GDAL").replace('"25833"', '"49999"')),
        (25833, without_ids(CRS("+proj=utm +zone=33 +ellps=GRS80 +towgs84=0,0,0").to_json_dict())),
        (3857, esri(3395).replace("WGS_1984_World_Mercator", "WGS_84_Pseudo_Mercator")),
    ],
)
def test_a_variant_is_read_as_its_system(code, definition):
    x, y = middle(CRS(code))
    expected = Transformer.from_crs(code, 4326, always_xy=True).transform(x, y)
    assert metres(reproject([(definition, x, y)]), [expected])[0] < 1


def test_an_unknown_datum_that_may_need_a_shift_is_refused():
    shifted = CRS("+proj=utm +zone=33 +ellps=GRS80 +towgs84=-200,75,246")
    definitions = [text for _, text in spellings(shifted)]
    definitions += [re.sub(r'DATUM\["[^"]*"', 'DATUM["D_unknown"', esri(code)) for code in (2100, 23033)]
    assert np.isnan(reproject([(text, 500_000, 4_200_000) for text in [*definitions, esri(26714)]])).all()


@pytest.mark.parametrize(
    ("code", "places"),
    [
        ("EPSG:5070", [(-149.9, 61.2), (173.2, 52.9), (-157.9, 21.3), (144.8, 13.5), (-170.7, -14.3)]),
        ("ESRI:102003", [(-149.9, 61.2), (-157.9, 21.3), (-66.1, 18.4)]),
        ("EPSG:3035", [(-52.3, 4.9), (55.5, -21.1), (-61.5, 16.2)]),
        ("EPSG:2154", [(-52.3, 4.9), (55.5, -21.1)]),
        ("EPSG:3413", [(2.3, 40.0)]),
    ],
)
def test_outlying_places_are_within_five_metres_of_proj(code, places):
    x, y = Transformer.from_crs(4326, code, always_xy=True).transform(*zip(*places, strict=True))
    expected = np.transpose(Transformer.from_crs(code, 4326, always_xy=True).transform(x, y))
    assert (metres(reproject([(code, *point) for point in zip(x, y, strict=True)]), expected) < 5).all()
