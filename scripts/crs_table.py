"""Writes the tables in crates/geoshard-io/src/crs from PROJ's database, through pyproj."""

import re
import sqlite3
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from pyproj import CRS, Transformer
from pyproj.database import query_crs_info
from pyproj.datadir import get_data_dir
from pyproj.enums import PJType
from pyproj.exceptions import CRSError
from pyproj.transformer import AreaOfInterest, TransformerGroup

FOLDER = Path(__file__).resolve().parent.parent / "crates" / "geoshard-io" / "src" / "crs"
# Those that proj4rs computes as PROJ does.
PROJECTIONS = {"aea", "cass", "cea", "eqdc", "eqearth", "krovak", "laea", "lcc", "longlat", "merc", "moll", "omerc"}
PROJECTIONS |= {"poly", "sinu", "somerc", "stere", "sterea", "tmerc", "utm"}
UNSUPPORTED = ("+hyperbolic", "+R_A", "+czech", "+axis=swu", "+lon_wrap")
# PROJ chooses another shift for them than the datum's own list gives, as `--every-crs` shows.
UNLIKE_PROJ = {"2137", "4805", "5169", "5170", "5171", "5172", "5337", "23037", "26331", "26332", "27039"}
UNLIKE_PROJ |= {"104664"}
HARMLESS_STEPS = {"pipeline", "unitconvert", "axisswap", "push", "pop", "cart", "longlat", "noop"}
WORST_METRES = 5
ARCSECOND = np.pi / 648_000
DEGREE = np.pi / 180
# These borrow the ellipsoid of GRS 80 for a frame that is not centred on the Earth.
LOCAL_FRAMES = re.compile("IRF|Intermediate")
NO_SHIFT = "0,0,0,0,0,0,0"


def words(text: str) -> str:
    return re.sub("[^a-z0-9]", "", text.lower())


def datum_key(name: str) -> str:
    """Equal to `datum_key` in definition.rs."""
    return words(name.removeprefix("D_")).removesuffix("ensemble")


def fingerprint(method: str, numbers: list[tuple[str, float]], faces_west: bool) -> str:
    """Equal to `fingerprint` in definition.rs."""
    parts = [words(method).replace("gausskruger", "transversemercator"), *["west"] * faces_west]
    for name, value in numbers:
        name = "parallel" if "standardparallel" in words(name) else words(name)
        is_length = name == "radius" or "easting" in name or "northing" in name
        is_factor = name.startswith("scalefactor")
        rounded = int(np.floor(value * (1 if is_length else 1e9 if is_factor or name == "unit" else 1e6) + 0.5))
        if rounded != (1e9 if is_factor else 0):
            parts.append(f"{name}={rounded}")
    return f"{zlib.crc32(' '.join(sorted(parts)).encode()):08x}"


def wkt1_fingerprint(wkt: str) -> str:
    def values(keyword: str) -> list[tuple[str, float]]:
        return [(name, float(value)) for name, value in re.findall(rf'\b{keyword}\["([^"]*)",([^,\]]*)', wkt)]

    numbers = [("radius", values("SPHEROID")[0][1]), ("meridian", values("PRIMEM")[0][1])]
    numbers += [("unit", values("UNIT")[-1][1]), *values("PARAMETER")]
    return fingerprint("".join(re.findall(r'PROJECTION\["([^"]*)"', wkt)), numbers, ",WEST]" in wkt)


def projjson_fingerprint(crs: dict[str, Any]) -> str:
    """WKT 2 has the same one."""

    def factor(unit: Any) -> float:
        return unit["conversion_factor"] if isinstance(unit, dict) else DEGREE if unit == "degree" else 1

    def measure(quantity: Any) -> float:
        """In metres or degrees."""
        if not isinstance(quantity, dict):
            return float(quantity)
        unit = quantity.get("unit")
        if not isinstance(unit, dict):
            return float(quantity["value"])
        return float(quantity["value"]) * factor(unit) / (DEGREE if unit["type"] == "AngularUnit" else 1)

    base, conversion, axes = crs.get("base_crs", crs), crs.get("conversion", {}), crs["coordinate_system"]["axis"]
    datum = base.get("datum") or base["datum_ensemble"]
    numbers = [
        ("radius", measure(datum["ellipsoid"].get("semi_major_axis") or datum["ellipsoid"]["radius"])),
        ("meridian", measure(datum.get("prime_meridian", {}).get("longitude", 0))),
        ("unit", factor(axes[0]["unit"])),
        *((one["name"], measure(one)) for one in conversion.get("parameters", ())),
    ]
    faces_west = any(axis["direction"] == "west" for axis in axes)
    return fingerprint(conversion.get("method", {}).get("name", ""), numbers, faces_west)


def fingerprints(crs: CRS) -> str:
    prints = [wkt1_fingerprint(wkt) for wkt in wkt1_of(crs)] + [projjson_fingerprint(crs.to_json_dict())]
    return ",".join(dict.fromkeys(prints))


def helmert(definition: str) -> list[float] | None:
    """The seven parameters of a pipeline of small shifts, which simply add up."""
    total = np.zeros(7)
    for step in definition.split("step"):
        found = dict(word.partition("=")[::2] for word in step.split())
        if found.get("proj") in ("helmert", "molobadekas"):
            own = np.array([float(found.get(name, 0)) for name in ("x", "y", "z", "rx", "ry", "rz", "s")])
            own[3:6] *= -1 if found.get("convention") == "coordinate_frame" else 1
            pivot = np.array([float(found.get(name, 0)) for name in ("px", "py", "pz")])
            own[:3] -= pivot * own[6] * 1e-6 + np.cross(own[3:6] * ARCSECOND, pivot)
            total += -own if "inv" in found else own
        elif found.get("proj") not in HARMLESS_STEPS:
            return None
    return [round(float(value), 6) for value in total]


def shifts(geodetic: CRS) -> Iterator[list[str]]:
    """In the order that PROJ prefers. One with no parameters needs a grid file, or is of a kind that we lack."""
    world = AreaOfInterest(-180, -90, 180, 90)
    try:
        group = TransformerGroup(geodetic, "EPSG:4326", allow_ballpark=False, area_of_interest=world)
    except IndexError:
        # pyproj's way to fail where PROJ lacks the best operation's method.
        print(f"left out: {geodetic.name}")
        return
    gridded = [one.area_of_use.bounds for one in group.unavailable_operations if one.grids and one.area_of_use]

    def preference(one: Transformer) -> tuple[bool, float, float]:
        assert one.area_of_use
        west, south, east, north = np.radians(one.area_of_use.bounds)
        size = ((east - west) % (2 * np.pi) or 2 * np.pi) * (np.sin(north) - np.sin(south))
        return "- offshore" in one.area_of_use.name, one.accuracy if one.accuracy >= 0 else 1e9, size

    for one in sorted((one for one in group.transformers if one.area_of_use), key=preference):
        assert one.area_of_use
        # Where PROJ would use a grid if it had the file, a coarse shift is far from its answer.
        if not 0 <= one.accuracy <= WORST_METRES:
            yield from ([spell(bounds), ""] for bounds in dict.fromkeys(gridded))
            gridded.clear()
        yield [spell(one.area_of_use.bounds), spell(helmert(one.definition) or ())]


def spell(numbers: tuple[float, ...] | list[float]) -> str:
    return ",".join(f"{number + 0:.10g}" for number in numbers)


def proj_string(crs: CRS) -> str | None:
    try:
        text = crs.to_proj4()
    except CRSError:
        return None
    if not text or re.findall(r"proj=(\w+)", text)[0] not in PROJECTIONS or any(one in text for one in UNSUPPORTED):
        return None
    if re.search(r"k(_0)?=-", text):
        return None
    datums = {"WGS84": "WGS84", "NAD83": "GRS80", "NAD27": "clrk66"}
    text = re.sub(r"\+datum=(\w+)", lambda found: f"+ellps={datums[found[1]]}", text)
    text = re.sub(r" \+(no_defs|type=crs|wktext|units=m\b|towgs84=\S+|nadgrids=\S+|\w_0=0(?!\S))", "", text)
    return re.sub(r"\d\.\d{11,}", lambda found: f"{float(found[0]):.11f}".rstrip("0"), text).replace("+", "")


def wkt1_of(crs: CRS) -> Iterator[str]:
    for dialect in ("WKT1_ESRI", "WKT1_GDAL"):
        try:
            yield crs.to_wkt(dialect)
        except CRSError:
            continue


def is_geocentric(geodetic: CRS) -> bool:
    """Whether it was measured by satellite, as CGCS2000 was. Such a datum is within a few metres of WGS 84."""
    shape, meridian = geodetic.ellipsoid, geodetic.prime_meridian
    assert shape and meridian
    is_modern = abs(shape.semi_major_metre - 6378137) <= 1 and abs(shape.inverse_flattening - 298.257) < 0.001
    return is_modern and not meridian.longitude and not LOCAL_FRAMES.search(geodetic.name)


def datum_shifts(code: str) -> list[list[str]]:
    geodetic = CRS.from_epsg(code)
    found = [] if code == "4326" else list(shifts(geodetic))
    if any(numbers for _, numbers in found) or not is_geocentric(geodetic):
        return found
    assert geodetic.area_of_use
    return [[spell(geodetic.area_of_use.bounds), NO_SHIFT]]


def datum_names() -> list[list[str]]:
    """Those that cannot be reprojected are listed too, so that none is taken for an unknown modern one."""
    query = """SELECT alt_name FROM alias_name JOIN geodetic_crs AS crs ON alias_name.code = crs.datum_code
        WHERE table_name = 'geodetic_datum' AND alias_name.auth_name = 'EPSG'
        AND crs.auth_name = 'EPSG' AND crs.code = ?"""
    own, aliases, meanings = dict[str, set[str]](), dict[str, set[str]](), defaultdict(set)
    with closing(sqlite3.connect(f"file:{get_data_dir()}/proj.db?mode=ro", uri=True)) as database:
        for info in query_crs_info("EPSG", [PJType.GEOGRAPHIC_2D_CRS], allow_deprecated=True):
            crs = CRS.from_epsg(info.code)
            assert crs.datum
            names = [crs.datum.name, *re.findall(r'\bDATUM\["([^"]*)"', "".join(wkt1_of(crs)))]
            own[info.code] = set(map(datum_key, names))
            aliases[info.code] = {datum_key(name) for (name,) in database.execute(query, [info.code])}
            for name in own[info.code] | aliases[info.code]:
                meanings[name].add(crs.datum.name)
    # An alias that two datums share names neither.
    return [
        [code, ",".join(sorted(own[code] | {name for name in aliases[code] if name and len(meanings[name]) == 1}))]
        for code in sorted(own, key=int)
    ]


def drop_shared_fingerprints(systems: list[list[str]]) -> None:
    """Some WKT does not tell two systems apart, such as Mercator on a sphere and on the ellipsoid."""
    meanings = defaultdict(set)
    for code, datum, _, prints, projection in systems:
        for one in prints.split(",") if ":" not in code else ():
            plain = re.sub(r"(\.\d{4})\d+", r"\1", re.sub("lat_[12]", "parallel", projection))
            meanings[datum, one].add(frozenset(plain.split()))
    for system in systems:
        system[3] = ",".join(one for one in system[3].split(",") if len(meanings[system[1], one]) < 2)


def horizontal(crs: CRS) -> CRS:
    """A height is left as it is, so only this part counts."""
    if len(crs.axis_info) == 2:
        return crs
    flat = crs.sub_crs_list[0] if crs.is_compound else crs.to_2d()
    return CRS.from_epsg(code) if (code := flat.to_epsg()) else flat if crs.is_compound else crs


def main() -> None:
    warnings.simplefilter("ignore")
    systems, datums = [], dict[str, list[list[str]]]()
    kinds = [PJType.GEOGRAPHIC_2D_CRS, PJType.GEOGRAPHIC_3D_CRS, PJType.PROJECTED_CRS, PJType.COMPOUND_CRS]
    current = {info.code for info in query_crs_info("EPSG", kinds)}
    for authority in ("EPSG", "ESRI"):
        # Files outlive their codes: Esri's for the State Plane zones are all deprecated.
        for info in sorted(query_crs_info(authority, kinds, allow_deprecated=True), key=lambda info: int(info.code)):
            whole = CRS.from_authority(authority, info.code)
            crs = horizontal(whole)
            if UNLIKE_PROJ & {info.code, str(crs.to_json_dict().get("id", {}).get("code"))}:
                continue
            text, geodetic = proj_string(crs), crs.geodetic_crs
            datum = geodetic.to_json_dict().get("id", {}) if geodetic else {}
            code = str(datum.get("code"))
            if not (text and crs.area_of_use and datum.get("authority") == "EPSG" and code in current):
                continue
            if code not in datums:
                datums[code] = datum_shifts(code)
            if any(numbers for _, numbers in datums[code]):
                # EPSG deprecates a code for a mistake in it, so it is taken only where a file names it.
                is_withdrawn = authority == "EPSG" and info.code not in current
                prints = fingerprints(crs) if crs is whole and not is_withdrawn else ""
                grads = " grads" if crs.axis_info[0].unit_name == "grad" else ""
                name = info.code if authority == "EPSG" else f"ESRI:{info.code}"
                systems.append([name, code, spell(crs.area_of_use.bounds), prints, text + grads])
    drop_shared_fingerprints(systems)
    credit = "# From the EPSG Dataset of IOGP and Esri's definitions, by scripts/crs_table.py. Columns: "
    rows = [[code, *shift] for code, known in datums.items() for shift in known]
    for name, columns, lines in [
        ("systems.tsv", "code, datum, area, fingerprints of its definitions, projection", systems),
        ("shifts.tsv", "datum, area, Helmert parameters to WGS 84", rows),
        ("datums.tsv", "datum, its names", datum_names()),
    ]:
        (FOLDER / name).write_text(credit + columns + "\n" + "".join("\t".join(line) + "\n" for line in lines))


if __name__ == "__main__":
    main()
