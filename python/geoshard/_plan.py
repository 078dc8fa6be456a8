"""Plans, and routing by them."""

from __future__ import annotations

import functools
import json
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from geoshard import _inputs, _native, _tables
from geoshard._errors import OptionError, RejectedError, warn
from geoshard._options import (
    BrokerOptions,
    ColumnOptions,
    LearnOptions,
    Path,
    PlanOptions,
    TerritoryOptions,
    WindowOptions,
    keywords,
    located,
)
from geoshard._values import Record, Route

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import ArrayLike, NDArray

# Small enough that Ctrl-C is answered between two calls.
_POINTS_A_CALL = 1 << 19


class Plan:
    """How records become keys and partitions. Threads may share one, and it pickles.

    `Plan()` is the default plan: H3 cells at resolution 6, hashed to 12 partitions. The keywords are
    the options of `geoshard key`, as in `Plan(grid="s2", resolution=9, partitions=24)`.

    `seed` starts the strategies that have no key. It is 0 unless given.
    """

    __slots__ = ("_facts", "_format", "_native", "_report")

    def __init__(self, **options: Unpack[PlanOptions]) -> None:
        self._adopt(_native.Plan.describe(keywords(PlanOptions, options)))

    def _adopt(self, native: _native.Plan, report: dict[str, Any] | None = None) -> Self:
        self._native = native
        self._facts = native.facts()
        self._report = report
        self._format: str | None = None
        return self

    @classmethod
    def _of(cls, native: _native.Plan, report: dict[str, Any] | None = None) -> Self:
        return cls.__new__(cls)._adopt(native, report)

    @classmethod
    def learn(
        cls,
        source: _inputs.Source | None = None,
        *,
        lon: ArrayLike | None = None,
        lat: ArrayLike | None = None,
        from_: Plan | Path | None = None,
        **options: Unpack[LearnOptions],
    ) -> Self:
        """Learns a balanced plan, as `geoshard plan` does and with its options.

        `source` is a file, a topic, a table or an iterable of records. Points may come as `lon` and `lat`
        instead. `from_` is a plan to move as little load away from as it can. Rejected records are left
        out with a `DataWarning`.
        """
        if (source is None) == (lon is None) or (lon is None) != (lat is None):
            raise OptionError("give a source, or both lon= and lat=")
        if source is None:
            import pyarrow as pa

            source = pa.table(dict(zip(("lon", "lat"), (side.ravel() for side in _degrees(lon, lat)), strict=True)))
        given = keywords(LearnOptions, options)
        old = None if from_ is None else from_._native if isinstance(from_, Plan) else located(from_)
        with _inputs.files() as files:
            native, report, left_out = _native.Plan.learn(files.one(source), old, given)
        _inputs.warn_of_left_out(left_out)
        return cls._of(native, json.loads(report))

    @classmethod
    def load(cls, path: Path, *, seed: int | None = None, **options: Unpack[BrokerOptions]) -> Self:
        """The plan in a file, or the one that a topic has stored. `route` then reads plain dicts as that topic does."""
        address, given = located(path), keywords(BrokerOptions, options)
        plan = cls._of(_native.Plan.load(address, given, seed))
        plan._format = _native.Columns.stored(address, given)
        return plan

    @classmethod
    def from_json(cls, text: str, *, seed: int | None = None) -> Self:
        """The plan in the text of a plan file."""
        return cls._of(_native.Plan.from_json(text, seed))

    def save(self, path: Path) -> None:
        """Writes a plan file, whole or not at all. `geoshard key --plan` reads it."""
        self._native.save(located(path))

    def to_json(self) -> str:
        """The text of its plan file."""
        return self._native.to_json()

    @property
    def id(self) -> str:
        """The digest that envelopes carry. Plans with the same id are equal."""
        return self._facts["id"]

    @property
    def partitions(self) -> int:
        """How many partitions there are."""
        return self._facts["partitions"]

    @property
    def strategy(self) -> str:
        """The strategy, as `strategy=` spells it."""
        return self._facts["strategy"]

    @property
    def grid(self) -> str | None:
        """The grid, if the keys are cells."""
        return self._facts["grid"]

    @property
    def resolution(self) -> int | None:
        """The resolution of the cells, before hot ones are refined."""
        return self._facts["resolution"]

    @property
    def report(self) -> dict[str, Any] | None:
        """For a plan that `learn` gave, what `geoshard plan --json` prints."""
        return self._report

    def ranges(self) -> list[tuple[str | None, int]]:
        """Each range's first key or cell, and its partition, in the keys' order. The first starts at `None`.

        Like `scan`, `split` and `merge`, it raises `OptionError` for a plan that has no ranges.
        """
        return self._native.ranges()

    def scan(self, first: str | float, last: str | float) -> list[int]:
        """The partitions that a scan between two keys or cells must read, both included."""
        return self._native.scan(str(first), str(last))

    def split(self, key: str | float) -> Self:
        """A new plan, in which the rest of the range that holds `key` goes to an idle or a new partition."""
        return self._of(self._native.split(str(key)))

    def merge(self, one: int, other: int) -> Self:
        """A new plan, in which the lower of two neighbouring partitions has the keys of both."""
        if min(one, other) < 0:
            raise OptionError("partitions are numbered from 0")
        return self._of(self._native.merge(one, other))

    def territory(self, **options: Unpack[TerritoryOptions]) -> dict[str, Any]:
        """A FeatureCollection with one valid shape for each `partition`, as `geoshard territory` prints it.

        Its `tolerance_m` is the most that a shape errs by. `clip=` draws only a window, and `tolerance="50m"`
        draws more closely. Like `partitions_for`, it raises `OptionError` for a plan that does not route by place.
        """
        return dict(json.loads(self._native.territory(keywords(TerritoryOptions, options))))

    def partitions_for(self, geometry: Record | None = None, **options: Unpack[WindowOptions]) -> list[int]:
        """The partitions that can hold an anchor in a geometry, or in the window `bbox=`. None is ever missed.

        It takes a geometry in any form that `route` does, and raises `RejectedError` for a bad one.
        """
        return self._native.partitions_for(geometry, keywords(WindowOptions, options))

    def route(self, geometry: Record, **options: Unpack[ColumnOptions]) -> Route:
        """The key and partition of a geometry or a feature, in WGS 84.

        It takes GeoJSON as a dict or as text, WKB, WKT, or anything with `__geo_interface__`. A plain dict
        has its position under the usual names, or where `lon_column=` and the like say.
        It raises `RejectedError`, with the reason, for one that is empty, invalid or out of range.
        """
        columns = _columns(self._format, **options) if options or self._format else None
        return self._native.route(geometry, columns)

    def partition_points(
        self,
        *,
        lon: ArrayLike,
        lat: ArrayLike,
        on_reject: Literal["raise", "mark"] = "raise",
        threads: int | None = None,
    ) -> NDArray[np.int32]:
        """The partition of each point, in an array of the same shape. It releases the GIL.

        A point that is missing or out of range raises `RejectedError`. With `on_reject="mark"` it gets -1.
        A large array is shared among `threads`, which is every core unless given.
        """
        import numpy as np

        if on_reject not in ("raise", "mark"):
            raise OptionError(f"on_reject= takes 'raise' or 'mark', not {on_reject!r}")
        if threads is not None and threads < 1:
            raise OptionError("threads= is 1 or more")
        if self._facts["reads_fields"]:
            raise OptionError(f"the plan is keyed by {self._facts['key']}, which points lack: use route_table")
        lons, lats = _degrees(lon, lat)
        partitions = np.empty(lons.shape, np.int32)
        columns = lons.ravel(), lats.ravel(), partitions.reshape(-1)
        for start in range(0, lons.size, _POINTS_A_CALL):
            xs, ys, out = (column[start : start + _POINTS_A_CALL] for column in columns)
            self._native.partition_points(xs, ys, out, threads)
            if on_reject == "raise" and out[index := int(out.argmin())] < 0:
                try:
                    self._native.check_point(xs[index], ys[index])
                except RejectedError as error:
                    raise RejectedError(f"point {start + index}: {error}", error.kind) from None
        return partitions

    def route_table(self, table: _tables.Table, **options: Unpack[ColumnOptions]) -> pa.Table:
        """A table of `key`, `partition` and `error`, with one row for each of `table`. It releases the GIL.

        It takes anything with the Arrow PyCapsule interface, and finds the geometry and its CRS as in a
        Parquet file. A rejected row has its reason in `error`, and no key or partition.
        """
        import pyarrow as pa

        is_by_anchor = self._facts["keeps_order"] and not self._facts["reads_fields"]
        if is_by_anchor and not options.keys() - {"crs"} and _tables.active_geometry(table):
            table = getattr(table, "geometry")  # noqa: B009 (Arrow may have no type for its other columns)
        schema, batches = _tables.read(table)
        adapter = _native.Adapter("the table", schema, keywords(ColumnOptions, options))
        routed = [adapter.route(batch, self._native) for batch in batches]
        for note in adapter.notes():
            warn(note)
        columns = pa.schema({"key": pa.string(), "partition": pa.int32(), "error": pa.string()})
        return pa.Table.from_batches(routed, columns)

    def __eq__(self, other: object) -> bool:
        return self.id == other.id if isinstance(other, Plan) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<Plan {self.id}: {self._facts['key']}, {self.strategy}, {self.partitions} partitions>"

    def __getstate__(self) -> dict[str, Any]:
        return {"plan": self.to_json(), "seed": self._native.seed, "report": self._report, "format": self._format}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._adopt(_native.Plan.from_json(state["plan"], state["seed"]), state["report"])
        self._format = state.get("format")


@functools.lru_cache(maxsize=64)
def _columns(stored: str | None, /, **options: Any) -> _native.Columns:
    return _native.Columns(stored, keywords(ColumnOptions, options))


def _degrees(lon: Any, lat: Any) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    import numpy as np

    # What lies under a mask is no position.
    sides = (np.where(side.mask, np.nan, side.data) if np.ma.isMaskedArray(side) else side for side in (lon, lat))
    lons, lats = (np.require(np.asarray(side), np.float64, "A") for side in sides)
    if lons.shape != lats.shape:
        raise OptionError(f"lon= has the shape {lons.shape}, and lat= has {lats.shape}")
    return lons, lats
