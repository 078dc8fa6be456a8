"""OpenStreetMap beside pyosmium, and the osm-testdata grid."""

import json

import osmium
import pytest
import shapely
from conftest import SHARED, duck, geoshard, scan, write
from shapely.geometry import shape

GRID = SHARED / "corpus" / "osm-testdata"
KEYS = {"piste_type": "piste:type", "building_part": "building:part", "other": None}
LENIENT = [742, 747, 748, 757, 780, 781, 782, 790, 794, 795]


def features(path, *flags):
    done = geoshard("normalize", path, *flags)
    found = [json.loads(line) for line in done.stdout.splitlines()]
    return {(one["properties"]["osm_type"], one["properties"]["osm_id"]): one for one in found}, done.stderr


@pytest.mark.parametrize("country", ["liechtenstein", "andorra"])
def test_an_extract_has_the_points_lines_and_areas_of_pyosmium(country):
    path, factory = SHARED / "data" / f"{country}.osm.pbf", osmium.geom.WKBFactory()
    ours, notes = features(path)
    areas, others = {}, {}
    for one in osmium.FileProcessor(path).with_areas():
        if one.is_area() and one.num_rings()[0]:
            areas["way" if one.from_way() else "relation", one.orig_id()] = factory.create_multipolygon(one)
        elif one.is_node() and one.tags:
            others["node", one.id] = dict(one.tags), factory.create_point(one)
        elif one.is_way() and one.tags and len(one.nodes) > 1 and all(node.location.valid() for node in one.nodes):
            others["way", one.id] = dict(one.tags), factory.create_linestring(one)

    assert {key for key in ours if key[0] == "relation"} == {key for key in areas if key[0] == "relation"}
    # Only a closed way that osmium cannot assemble either is left out.
    assert set(others) - set(ours) <= set(others) - set(areas) and len(set(others) - set(ours)) < 10
    for key, feature in ours.items():
        geometry, properties = shape(feature["geometry"]), feature["properties"]
        expected = shapely.from_wkb(areas[key] if geometry.area else others[key][1])
        assert geometry.equals(expected) if geometry.area else geometry == expected, key
        assert key[0] == "relation" or properties["tags"] == others[key][0]
        assert properties["name"] == properties["tags"].get("name")
        assert properties["subclass"] == properties["tags"].get(KEYS.get(properties["class"], properties["class"]))
        assert not (properties["class"] == "building" and key in areas) or geometry.area
    assert "left out: cut off" in notes


def test_an_extract_becomes_the_same_lake_in_any_memory(tmp_path):
    path = SHARED / "data" / "andorra.osm.pbf"
    ours, _ = features(path)
    assert features(path, "--memory=100kB")[0] == ours
    written = write(path, tmp_path / "lake", "--by=class", "--memory=16MB")
    assert written["rows"] == len(ours) and any("cut off" in note for note in written["notes"])
    query = f"SELECT count(*) FROM {scan(tmp_path / 'lake')} WHERE tags['highway'] = 'primary'"
    assert duck().sql(query).fetchone()[0] == sum(
        one["properties"]["tags"].get("highway") == "primary" for one in ours.values()
    )


@pytest.mark.parametrize("country", ["liechtenstein", "andorra"])
def test_a_lake_by_class_has_that_key(country, tmp_path):
    written = write(SHARED / "data" / f"{country}.osm.pbf", tmp_path / "lake", "--by=class")
    assert written["keys"] == ["class"]
    folders = {path.name for path in (tmp_path / "lake").glob("*=*")}
    assert {"class=highway", "class=other", "class=piste_type"} <= folders
    query = f"SELECT count(*), count(subclass) FROM {scan(tmp_path / 'lake')} WHERE class = 'other'"
    others, with_subclass = duck().sql(query).fetchone()
    assert others > 0 and with_subclass == 0


def test_blobs_of_unknown_type_are_skipped_wherever_they_are(tmp_path):
    path, whole = tmp_path / "indexed.osm.pbf", (GRID / "all.osm.pbf").read_bytes()
    header = b"\x0a\x05Index\x18\x03"
    unknown = len(header).to_bytes(4, "big") + header + b"\xff\xff\xff"
    data = whole.index(b"\x0a\x07OSMData") - 4
    path.write_bytes(unknown + whole[:data] + unknown + whole[data:] + unknown)
    assert features(path)[0] == features(GRID / "all.osm.pbf")[0]

    path.write_bytes(whole.replace(b"OSMData", b"OSMDat\0", 1))
    assert "damaged" in geoshard("normalize", path, status=1).stderr


def test_the_grid_of_osm_testdata():
    ours, _ = features(GRID / "all.osm.pbf")
    cases = [case for case in json.loads((GRID / "tests.json").read_text()) if "areas" in case]

    def agrees(area):
        found = ours.get((area["from_type"], area["from_id"]))
        found = found and shape(found["geometry"])
        return (
            not (found and found.area)
            if area["wkt"] == "INVALID"
            else found and found.equals(shapely.from_wkt(area["wkt"]))
        )

    readings = {
        case["test_id"]: [name for name, areas in case["areas"].items() if all(map(agrees, areas))] for case in cases
    }
    assert len(cases) == 102
    assert [number for number, names in readings.items() if not names] == []
    # As in osmium, nodes at one place are one node, and an edge that occurs twice cancels.
    assert [number for number, names in readings.items() if "default" not in names] == LENIENT


def test_locations_on_ways_stand_in_for_nodes(tmp_path):
    path, located = SHARED / "data" / "andorra.osm.pbf", tmp_path / "located.pbf"
    with osmium.SimpleWriter(osmium.io.File(str(located), "pbf,locations_on_ways=true")) as writer:
        for one in osmium.FileProcessor(path).with_locations():
            if one.tags or not one.is_node():
                writer.add(one)
    assert features(located)[0] == features(path)[0]
