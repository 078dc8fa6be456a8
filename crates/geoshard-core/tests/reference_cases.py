"""Prints seeded cases with the answers of the reference libraries, for api/references.rs."""

import json
import math
import random
import sys

import h3
import mercantile
import pygeohash
import s2sphere
import shapely

rng = random.Random(1)


def lattice(count, size):
    x, y = rng.randint(0, 8 - size), rng.randint(0, 8 - size)
    return [(x + rng.randint(0, size), y + rng.randint(0, size)) for _ in range(count)]


def star(count, radius):
    turns = [2 * math.pi * step / count for step in range(count)]
    return [(4 + r * math.cos(t), 4 + r * math.sin(t)) for t in turns for r in [rng.uniform(0.7, 1) * radius]]


def polygon():
    shell = rng.choice([lattice(rng.randint(3, 6), 4), shapely.box(0, 0, 8, 8).exterior, star(rng.randint(3, 40), 5)])
    return shapely.Polygon(
        shell, [lattice(rng.choice([3, 3, 4]), rng.choice([2, 4])) for _ in range(rng.choice([0, 0, 1, 2, 3]))]
    )


def twins():
    """Parts whose areas differ only by rounding."""
    ring = star(rng.randint(3, 12), 1)
    return shapely.MultiPolygon([shapely.Polygon([(x + 2.1 * n, y) for x, y in ring]) for n in range(3)])


def line():
    return shapely.LineString(rng.choice([lattice, star])(rng.randint(2, 6), 3))


MAKERS = [
    polygon,
    polygon,
    twins,
    line,
    lambda: shapely.MultiPolygon([polygon() for _ in range(2)]),
    lambda: shapely.MultiPolygon([shapely.Polygon(lattice(3, 3)) for _ in range(3)]),
    lambda: shapely.MultiLineString([line() for _ in range(rng.randint(1, 3))]),
    lambda: shapely.MultiPoint(lattice(rng.randint(1, 6), 3)),
    lambda: shapely.GeometryCollection([rng.choice(MAKERS)() for _ in range(rng.randint(0, 3))]),
]


def geometries():
    for number in range(120_000):
        shape = rng.choice(MAKERS)()
        if number % 100 == 0:
            shape = shapely.segmentize(shape, 0.05) if shape.is_valid else shape
        if number % 2:
            scale, origin = 10 ** rng.uniform(-6, 0), (rng.uniform(-160, 160), rng.uniform(-70, 70))
            shape = shapely.transform(shape, lambda xy, scale=scale, origin=origin: xy * scale + origin)
        answer = None
        if shape.is_valid and not shape.is_empty:
            part = max(shape.geoms, key=lambda part: part.area) if shape.geom_type == "MultiPolygon" else shape
            west, south, east, north = shape.bounds
            answer = [*part.representative_point().coords[0], (west + east) / 2, (south + north) / 2]
        yield json.dumps(shapely.geometry.mapping(shape)), answer


def cells():
    for number in range(40_000):
        lon, lat = rng.uniform(-180, 180), rng.uniform(-89.9, 89.9)
        level = rng.randint(0, 15)
        yield "h3", lon, lat, level, h3.latlng_to_cell(lat, lon, level)
        if number % 4 == 0:
            # These lie exactly on the edges of the square grids' cells.
            lon, lat = rng.randint(-64, 64) * 180 / 64, rng.randint(-63, 63) * 90 / 64
        level = rng.randint(0, 30)
        leaf = s2sphere.CellId.from_lat_lng(s2sphere.LatLng.from_degrees(lat, lon))
        yield "s2", lon, lat, level, leaf.parent(level).to_token()
        level = rng.randint(1, 30)
        yield "quadkey", lon, lat, level, mercantile.quadkey(mercantile.tile(lon, lat, level))
        level = rng.randint(1, 12)
        yield "geohash", lon, lat, level, pygeohash.encode(lat, lon, level)


for case in {"geometries": geometries, "cells": cells}[sys.argv[1]]():
    print(json.dumps(case))
