"""A proximity alert on moving vehicles, with one worker process for each partition.

    python examples/proximity.py

It drives vehicles round a city, learns a plan from their reports, and writes them to a topic with a halo. Each
worker reads one partition with its halo. Together they find exactly the pairs that a single worker finds.
"""

import argparse
import collections
import concurrent.futures
import math
import multiprocessing
import random
import sys
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import geoshard

ALERT_METRES = 200
SECONDS_APART = 10
EARTH_METRES = 6_371_000


class Report(NamedTuple):
    time: int
    vehicle: int
    lon: float
    lat: float


# The time, and the two vehicles.
Alert = tuple[int, int, int]


def drive(vehicles: int, rounds: int, lon: float, lat: float) -> Iterator[dict[str, Any]]:
    """Each vehicle reports every ten seconds, from within a few kilometres of the centre."""
    rng = random.Random(1)
    states = [(rng.gauss(0, 2000), rng.gauss(0, 2000), rng.uniform(0, math.tau)) for _ in range(vehicles)]
    for time in range(0, rounds * SECONDS_APART, SECONDS_APART):
        for vehicle, (east, north, heading) in enumerate(states):
            heading += rng.gauss(0, 0.3)
            east, north = east + 120 * math.sin(heading), north + 120 * math.cos(heading)
            states[vehicle] = east, north, heading
            own_lon = lon + math.degrees(east / EARTH_METRES) / math.cos(math.radians(lat))
            position = [(own_lon + 180) % 360 - 180, lat + math.degrees(north / EARTH_METRES)]
            geometry = {"type": "Point", "coordinates": position}
            yield {"type": "Feature", "geometry": geometry, "properties": {"vehicle": vehicle, "time": time}}


def report_of(feature: dict[str, Any]) -> Report:
    return Report(feature["properties"]["time"], feature["properties"]["vehicle"], *feature["geometry"]["coordinates"])


def metres_between(one: Report, other: Report) -> float:
    up, across = math.radians(other.lat - one.lat), math.radians(other.lon - one.lon)
    narrowing = math.cos(math.radians(one.lat)) * math.cos(math.radians(other.lat))
    return 2 * EARTH_METRES * math.asin(math.sqrt(math.sin(up / 2) ** 2 + narrowing * math.sin(across / 2) ** 2))


def alerts(reports: Iterable[tuple[Report, bool]]) -> list[Alert]:
    """The pairs that are close at one time, from reports that each say whether they are a halo copy.

    A pair across a border is seen on both sides. It is reported by the side that owns the lower vehicle's
    report, so it comes once, in whichever order the two arrive.
    """
    found = []
    recent: dict[int, list[tuple[Report, bool]]] = collections.defaultdict(list)
    for own in reports:
        time = own[0].time
        recent.pop(time - 6 * SECONDS_APART, None)
        for other in recent[time]:
            (lower, is_copy), (higher, _) = sorted([own, other])
            if not is_copy and metres_between(lower, higher) <= ALERT_METRES:
                found.append((time, lower.vehicle, higher.vehicle))
        recent[time].append(own)
    return found


def work(topic: str, partition: int, with_halo: bool) -> list[Alert]:
    """One worker. A service would give `group=` in place of `partition=`, and keep one `recent` a partition."""
    with geoshard.Consumer(topic, partition=partition, with_halo=with_halo, until_end=True) as consumer:
        return alerts((report_of(message.json()), message.halo) for message in consumer)


def main() -> int:
    parser = argparse.ArgumentParser(description="Compares one worker a partition with a single worker.")
    parser.add_argument("--topic", help="a topic that does not exist yet; the default is a temporary directory")
    parser.add_argument("--partitions", type=int, default=6)
    parser.add_argument("--vehicles", type=int, default=300)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--centre", type=float, nargs=2, default=[2.35, 48.85], metavar=("LON", "LAT"))
    given = parser.parse_args()

    features = list(drive(given.vehicles, given.rounds, *given.centre))
    alone = sorted(alerts((report_of(feature), False) for feature in features))
    plan = geoshard.Plan.learn(features, partitions=given.partitions)
    processes = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        topic = given.topic or f"{folder}/vehicles"
        sent = geoshard.produce(features, topic, plan, halo=f"{ALERT_METRES}m")
        with concurrent.futures.ProcessPoolExecutor(plan.partitions, processes) as pool:

            def by_all_workers(with_halo: bool) -> list[Alert]:
                workers = [pool.submit(work, topic, partition, with_halo) for partition in range(plan.partitions)]
                return sorted(alert for worker in workers for alert in worker.result())

            together, blind = by_all_workers(True), by_all_workers(False)

    print(f"{sent['produced']} reports and {sent['halo_copies']} halo copies in {plan.partitions} partitions")
    print(f"A single worker finds {len(alone)} pairs within {ALERT_METRES} m.")
    print(f"{plan.partitions} workers find {len(together)} with the halo, and {len(blind)} without it.")
    print("They are exactly the same pairs." if together == alone else "They are not the same pairs.")
    return int(together != alone)


if __name__ == "__main__":
    sys.exit(main())
