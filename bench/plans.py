"""Learned plans beside METIS and the plain hash: balance, locality, cost, and planning again."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pymetis
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.spatial import KDTree
from timing import GEOSHARD, Command, best_of, output_of
from workloads import Floats, circle_at

Integers = NDArray[np.int64]
PLANS = [("sun", 12, 5.0), ("world", 12, 5.0), ("world", 64, 5.0), ("valley", 12, 0.2), ("quakes", 64, 50.0)]


class Events:
    """A file's points on a sphere of the Earth's size, and their hours if they have a `second`."""

    def __init__(self, path: Path) -> None:
        with path.open(encoding="utf-8") as file:
            features = map(json.loads, file)
            rows = np.array([(*one["geometry"]["coordinates"], one["properties"].get("second", 0)) for one in features])
        lon, lat = np.radians(rows[:, :2]).T
        self.path = path
        self.points: Floats = 6371 * np.column_stack([circle_at(lon) * np.cos(lat)[:, None], np.sin(lat)])
        self.hours: Integers = rows[:, 2].astype(np.int64) // 3600
        self.tree = KDTree(self.points)

    def pairs(self, radius_km: float, count: int = 20_000) -> Integers:
        """Random records, each with a random other record within the radius, as two rows."""
        rng = np.random.default_rng(0)
        pairs = []
        for probe in rng.integers(len(self.points), size=count):
            near = self.tree.query_ball_point(self.points[probe], radius_km)
            near.remove(probe)
            if near:
                pairs.append((probe, near[rng.integers(len(near))]))
        return np.array(pairs).T

    def keyed(self, choice: str) -> Integers:
        return np.array(output_of([GEOSHARD, "key", self.path, choice, "--format=tsv"]).split()[1::2], dtype=np.int64)

    def figures(self, placed: Integers, count: int, pairs: Integers) -> list[str]:
        """The imbalance, that of the worst hour, and the split."""
        worst = max(imbalance(placed[self.hours == hour], count) for hour in np.unique(self.hours))
        split = np.mean(placed[pairs[0]] != placed[pairs[1]])
        return [f"{imbalance(placed, count):.3f}", f"{worst:.2f}" if self.hours.any() else "", f"{split:.2%}"]


def imbalance(placed: Integers, count: int) -> float:
    return float(np.bincount(placed).max() * count / len(placed))


def by_metis(learn: Events, score: Events, count: int, radius_km: float) -> Integers:
    """METIS cuts a graph of small clusters, and a new record goes with the nearest that was learned from.

    Unlike geoshard it is told the radius and the hours, and its result need not fit in a plan.
    """
    centres = learn.points[:: max(len(learn.points) // 30_000, 2)]
    nodes = np.unique(KDTree(centres).query(learn.points)[1], return_inverse=True)[1]
    size = nodes.max() + 1
    # Pairs within the radius are what counts. Each record's nearest keep sparse land together too.
    nearest_few = learn.tree.query(learn.points, [2, 3, 4, 5])[1]
    sparse_pairs = np.stack([np.arange(len(nodes)).repeat(4), nearest_few.ravel()])
    ends = nodes[np.hstack([np.tile(learn.pairs(radius_km, 100_000), 8), sparse_pairs])]
    ends = ends[:, ends[0] != ends[1]]
    edges = coo_array((np.ones(ends.shape[1], np.int64), tuple(ends)), shape=(size, size))
    graph = (edges + edges.T).tocsr()
    pieces = count * 16 if learn.hours.any() else count
    adjacency = pymetis.CSRAdjacency(graph.indptr, graph.indices)
    within_a_percent = pymetis.Options(ufactor=10)
    cut = pymetis.part_graph(
        pieces, adjacency, vweights=np.bincount(nodes), eweights=graph.data, recursive=False, options=within_a_percent
    )
    placed: Integers = np.array(cut[1])[nodes]
    if pieces > count:
        placed = dealt(placed, learn.hours, count)[placed]
    nearest: Integers = learn.tree.query(score.points)[1]
    return placed[nearest]


def dealt(pieces: Integers, hours: Integers, count: int) -> Integers:
    """The partition of each piece, after every swap that makes the hours more even."""
    loads = np.zeros((pieces.max() + 1, hours.max() + 1))
    np.add.at(loads, (pieces, hours), 1)
    loads /= loads.sum(axis=0).clip(min=1)
    owners = np.arange(len(loads)) % count
    for piece in list(range(len(loads))) * 20:
        totals = np.eye(count)[owners].T @ loads
        moved = loads[piece] - loads
        other = (moved * (moved - totals[owners[piece]] + totals[owners])).sum(axis=1).argmin()
        owners[[piece, other]] = owners[[other, piece]]
    return owners


def plans(folder: Path) -> Iterator[list[str]]:
    yield ["Workload", "Partitions", "Radius km", "By", "Imbalance", "Worst hour", "Split"]
    for name, count, radius_km in PLANS:
        if not (folder / f"{name}-learn.geojsonl").exists():
            continue
        learn, score = (Events(folder / f"{name}-{half}.geojsonl") for half in ("learn", "score"))
        with tempfile.NamedTemporaryFile() as plan:
            output_of([GEOSHARD, "plan", learn.path, f"--partitions={count}", "-o", plan.name])
            ways = {
                "geoshard": score.keyed(f"--plan={plan.name}"),
                "METIS": by_metis(learn, score, count, radius_km),
                "The hash": score.keyed(f"--partitions={count}"),
            }
        pairs = score.pairs(radius_km)
        for way, placed in ways.items():
            yield [f"`{name}`", str(count), f"{radius_km:g}", way, *score.figures(placed, count, pairs)]


def plan_costs(folder: Path) -> Iterator[list[str]]:
    yield ["Input", "Sampled", "Learning: CPU s", "Peak MB", "Plan kB", "Keying: CPU s", "With plain ranges", "Ratio"]
    for name in ("sun-learn", "events"):
        source = folder / f"{name}.geojsonl"
        with tempfile.TemporaryDirectory() as plans:
            learned, plain = Path(plans, "learned"), Path(plans, "plain")
            report = output_of([GEOSHARD, "plan", source, "--ranges-per-partition=1", "--json", "-o", plain])
            [learning] = best_of([[GEOSHARD, "plan", source, "-o", learned]], rounds=3)
            keying: list[Command] = [[GEOSHARD, "key", source, "--format=tsv", "--plan", by] for by in (learned, plain)]
            ours, theirs = (cost.cpu for cost in best_of(keying))
            row = [f"`{name}`", f"{json.loads(report)['sampled']:,}", f"{learning.cpu:.1f}", learning.cells()[2]]
            yield [*row, f"{learned.stat().st_size / 1000:.0f}", f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}"]


def replans(folder: Path) -> Iterator[list[str]]:
    yield ["Workload", "From 12 partitions to 13", "Moved", "Imbalance", "Worst hour", "Split"]
    for name in ("world", "sun"):
        learn, score = folder / f"{name}-learn.geojsonl", Events(folder / f"{name}-score.geojsonl")
        pairs = score.pairs(5.0)
        with tempfile.TemporaryDirectory() as plans:
            output_of([GEOSHARD, "plan", learn, "-o", f"{plans}/old"])
            output_of([GEOSHARD, "plan", learn, "--partitions=13", "-o", f"{plans}/afresh"])
            output_of([GEOSHARD, "plan", learn, "--partitions=13", f"--from={plans}/old", "-o", f"{plans}/near"])
            changes = {
                "The hash": ("--partitions=12", "--partitions=13"),
                "A plan learned afresh": (f"--plan={plans}/old", f"--plan={plans}/afresh"),
                "`plan --from`": (f"--plan={plans}/old", f"--plan={plans}/near"),
            }
            for change, choices in changes.items():
                old, new = map(score.keyed, choices)
                yield [f"`{name}`", change, f"{np.mean(old != new):.1%}", *score.figures(new, 13, pairs)]
