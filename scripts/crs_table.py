"""Writes the tables in crates/geoshard-io/src/crs from PROJ's database, through pyproj."""

import re
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pyproj import CRS, Transformer
from pyproj.database import query_crs_info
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
HARMLESS_STEPS = {"pipeline", "unitconvert", "axisswap", "push", "pop", "cart", "longlat", "noop"}
WORST_METRES = 5
ARCSECOND = np.pi / 648_000


def words(text: str) -> str:
    return re.sub("[^a-z0-9]", "", text.lower())


def fingerprint(wkt: str | None) -> str:
    """Equal to `fingerprint` in prj.rs."""
    if not wkt:
        return ""
    parts = [words(name) for name in re.findall(r'(?:\bDATUM|PROJECTION)\["([^"]*)"', wkt)]
    numbers = [("meridian", value) for value in re.findall(r'PRIMEM\["[^"]*",([^,\]]*)', wkt)]
    numbers += [("unit", re.findall(r'UNIT\["[^"]*",([^,\]]*)', wkt)[-1])]
    numbers += [(words(name), value) for name, value in re.findall(r'PARAMETER\["([^"]*)",([^,\]]*)', wkt)]
    for name, value in numbers:
        scale = 1 if name.startswith("false") else 1e9 if name in ("unit", "scalefactor") else 1e6
        rounded = int(np.floor(float(value) * scale + 0.5))
        if rounded != (1e9 if name == "scalefactor" else 0):
            parts.append(f"{name}={rounded}")
    return f"{zlib.crc32(' '.join(sorted(parts)).encode()):08x}"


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


def wkt_of(crs: CRS, dialect: str) -> str | None:
    try:
        return crs.to_wkt(dialect)
    except CRSError:
        return None


def drop_shared_fingerprints(systems: list[list[str]]) -> None:
    """Some WKT does not tell two systems apart, such as Mercator on a sphere and on the ellipsoid."""
    meanings = defaultdict(set)
    for code, _, _, prints, projection in systems:
        for one in prints.split(",") if ":" not in code else ():
            meanings[one].add(re.sub(r"(\.\d{4})\d+", r"\1", projection))
    for system in systems:
        system[3] = ",".join(one for one in system[3].split(",") if len(meanings[one]) < 2)


def main() -> None:
    warnings.simplefilter("ignore")
    systems, datums = [], dict[str, list[list[str]]]()
    for authority in ("EPSG", "ESRI"):
        kinds = [PJType.GEOGRAPHIC_2D_CRS, PJType.PROJECTED_CRS, PJType.COMPOUND_CRS]
        for info in sorted(query_crs_info(authority, kinds), key=lambda info: int(info.code)):
            crs = CRS.from_authority(authority, info.code)
            # A height is left as it is, so only the horizontal part counts.
            crs = CRS.from_epsg(crs.sub_crs_list[0].to_epsg() or 4978) if crs.is_compound else crs
            if str(crs.to_json_dict().get("id", {}).get("code")) in UNLIKE_PROJ:
                continue
            text, geodetic = proj_string(crs), crs.geodetic_crs
            datum = geodetic.to_json_dict().get("id", {}) if geodetic else {}
            if not (text and geodetic and crs.area_of_use and datum.get("authority") == "EPSG"):
                continue
            code = str(datum["code"])
            if code not in datums:
                datums[code] = [["-180,-90,180,90", "0,0,0,0,0,0,0"]] if code == "4326" else list(shifts(geodetic))
            if any(numbers for _, numbers in datums[code]):
                prints = dict.fromkeys(fingerprint(wkt_of(crs, dialect)) for dialect in ("WKT1_ESRI", "WKT1_GDAL"))
                prints = {} if info.type == PJType.COMPOUND_CRS else prints
                grads = " grads" if crs.axis_info[0].unit_name == "grad" else ""
                name = info.code if authority == "EPSG" else f"ESRI:{info.code}"
                systems.append(
                    [name, code, spell(crs.area_of_use.bounds), ",".join(filter(None, prints)), text + grads]
                )
    drop_shared_fingerprints(systems)
    credit = "# From the EPSG Dataset of IOGP and Esri's definitions, by scripts/crs_table.py. Columns: "
    rows = [[code, *shift] for code, known in datums.items() for shift in known]
    for name, columns, lines in [
        ("systems.tsv", "code, datum, area, fingerprints of its WKT, projection", systems),
        ("shifts.tsv", "datum, area, Helmert parameters to WGS 84", rows),
    ]:
        (FOLDER / name).write_text(credit + columns + "\n" + "".join("\t".join(line) + "\n" for line in lines))


if __name__ == "__main__":
    main()
