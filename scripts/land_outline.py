"""Writes the report's land outline from Natural Earth's countries.

Usage: land_outline.py countries.parquet > crates/geoshard-jobs/src/map/land.json
"""

import json
import sys

import numpy as np
import pyarrow.parquet as pq
import shapely

TOLERANCE_DEGREES = 0.12
SMALLEST_SQUARE_DEGREES = 0.03


def main(path: str) -> None:
    countries = shapely.from_wkb(pq.read_table(path)["geometry"].to_pylist())
    parts = shapely.get_parts(countries)
    rings = []
    # The largest come first, so that an enclave is drawn over the country round it.
    for part in sorted(parts, key=lambda part: -part.area):
        if part.area >= SMALLEST_SQUARE_DEGREES:
            ring = shapely.simplify(shapely.Polygon(part.exterior), TOLERANCE_DEGREES)
            hundredths = np.rint(shapely.get_coordinates(ring) * 100).astype(int)
            rings.append(np.diff(hundredths, axis=0, prepend=0).ravel().tolist())
    print(json.dumps(rings, separators=(",", ":")))


if __name__ == "__main__":
    main(sys.argv[1])
