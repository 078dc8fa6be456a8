"""Lakes and routes on Spark 4.1 or later. Every executor needs this release of geoshard."""

import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any, Unpack

import pyarrow as pa

try:
    from pyspark import TaskContext
    from pyspark.sql import Column, DataFrame, functions, types
    from pyspark.sql.pandas.functions import arrow_udf
except ImportError as error:
    raise ImportError("geoshard.spark needs PySpark: pip install 'geoshard[spark]'") from error

from geoshard import _inputs, _native, _spark_origin, _tables, lake
from geoshard._errors import OptionError
from geoshard._lake_options import SparkOptions
from geoshard._options import ColumnOptions, Path, keywords
from geoshard._plan import Plan

__all__ = ["route", "write_lake"]

_NAME = "the DataFrame"
_TASK = "__geoshard_task"
_ORDER = "__geoshard_order"
_SAMPLED_POSITIONS = 1_000_000
_SAMPLED_ROWS = 10_000
_LAYOUT_KEY = re.compile(r"^cell$|_key(_\d+)?$")
# One more than a lake may have, so that too many are refused and never collected.
_COLLECTED_PARTITIONS = 100_001
_SURVEY = pa.schema(
    {
        "value": pa.string(),
        "rows": pa.int64(),
        "weight": pa.int64(),
        "bytes": pa.float64(),
        "positions": pa.list_(pa.int64()),
    }
)
_SURVEY_DDL = "value string, rows long, weight long, bytes double, positions array<long>"
_LON_LAT_SRIDS = (0, 4326)
# The first release that is known to read BYTE_STREAM_SPLIT.
_READS_EVERY_ENCODING = (4, 3)
_COLUMN_OPTIONS = ColumnOptions.__annotations__


def write_lake(
    df: DataFrame,
    path: Path,
    *,
    layout: lake._Layout = None,
    tasks: int | None = None,
    **options: Unpack[SparkOptions],
) -> dict[str, Any]:
    """Writes a DataFrame as `geoshard.lake.write` would, and gives the same report.

    `path` is on a file system that every machine shares, or in an object store. The geometry is a column
    of WKB, WKT or Spark's own type, or longitude and latitude. Spark forgets the CRS of WKB: give `crs=`
    unless it is WGS 84. `df` is read three times, so cache one that is costly or not repeatable.

    `tasks` is the most tasks that write. Without it, the size of the data decides. `memory` and `threads`
    are for each task.

    With `append=True`, `batch_id` names the rows, and a batch that the lake has taken is left out. In
    `foreachBatch`, pass Spark's own id: each streaming query has ids of its own.
    """
    if tuple(int(part) for part in df.sparkSession.version.split(".")[:2]) < _READS_EVERY_ENCODING:
        options.setdefault("plain_encoding", True)
    given = keywords(SparkOptions, options)
    if tasks is not None and tasks < 1:
        raise OptionError("tasks= is 1 or more")
    if df.isStreaming:
        raise OptionError("a streaming DataFrame has no end: in foreachBatch, give append=True and batch_id=")
    if "batch_id" in given and (query := _streaming_query(df)):
        given["batch_id"] = f"{query}/{given['batch_id']}"
    reading = {name: value for name, value in given.items() if name in _COLUMN_OPTIONS}
    path = lake._address(path, given)
    reads_files, snapshots = (
        (_spark_origin.reads(df, path), _spark_origin.snapshots(df)) if given.get("overwrite") else (False, [])
    )
    if reads_files:
        _spark_origin.refuse_stale(df, path)
    if given.get("overwrite") and not snapshots and not _spark_origin.inputs_of(df):
        _spark_origin.refuse_untraced(df, path)
    df, schema = _without_layout(*_with_wkb(df), reading, _spark_origin.derived_keys(df, path))
    with _inputs.files() as files:
        given |= lake._layout_keyword(files, layout)
        driver = _native.Driver(_NAME, schema, path, reads_files, snapshots, given)
    try:
        surveys = [] if driver.is_repeat() else _survey(df, schema, reading, driver.brief())
        most = tasks or int(df.sparkSession.conf.get("spark.sql.shuffle.partitions") or 1)
        count = driver.divide(surveys, most, tasks is not None)
        reports = _write(df, schema, reading, driver.brief(), count) if count else []
    except BaseException:
        driver.abandon()
        raise
    return lake._of_write(driver.commit(reports))


def _streaming_query(df: DataFrame) -> str | None:
    """The id of the query whose batch this is. It lasts as long as the query's checkpoint."""
    session = df.sparkSession
    # Spark Connect has no context.
    return session.sparkContext.getLocalProperty("sql.streaming.queryId") if hasattr(session, "_jsc") else None


def _column(name: str) -> Column:
    return functions.col("`" + name.replace("`", "``") + "`")


def _with_wkb(df: DataFrame) -> tuple[DataFrame, pa.Schema]:
    """Spark's own geometries become GeoArrow's, which say the same."""
    marks = {}
    for field in df.schema:
        kind = field.dataType
        if isinstance(kind, types.UserDefinedType):
            raise OptionError(f"the column {field.name!r} has a type of its own: for a geometry, select its WKB")
        if isinstance(kind, types.GeometryType | types.GeographyType):
            if kind.srid < 0:
                raise OptionError(f"the column {field.name!r} mixes SRIDs: cast it to one")
            # SRID 0 says that the CRS is not known.
            members = {"crs": "OGC:CRS84" if kind.srid in _LON_LAT_SRIDS else f"EPSG:{kind.srid}"} if kind.srid else {}
            members |= {"edges": "spherical"} if isinstance(kind, types.GeographyType) else {}
            marks[field.name] = {
                "ARROW:extension:name": "geoarrow.wkb",
                "ARROW:extension:metadata": json.dumps(members),
            }
            df = df.withColumn(field.name, functions.st_asbinary(_column(field.name)))
    fields = df.limit(0).toArrow().schema
    # mapInArrow takes a dot in a name for a path.
    by_position = df.toDF(*(f"c{number}" for number in range(len(fields))))
    return by_position, pa.schema(field.with_metadata(marks.get(field.name, {})) for field in fields)


def _without_layout(
    df: DataFrame, schema: pa.Schema, reading: dict[str, Any], keys: set[str]
) -> tuple[DataFrame, pa.Schema]:
    """Rows that were read from a lake have its keys as columns. `keys` are known to be such."""
    if not keys and not any(_LAYOUT_KEY.search(name) for name in schema.names):
        return df, schema
    batches = df.limit(_SAMPLED_ROWS).toArrow().to_batches()
    added = _tables.layout_columns(pa.Table.from_batches([_conformed(one, schema) for one in batches], schema), reading)
    kept = [index for index, name in enumerate(schema.names) if name not in added and name not in keys]
    return df.select([df.columns[index] for index in kept]), pa.schema(schema[index] for index in kept)


def _conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Executors get the session's time zone on timestamps, and the driver gets UTC."""
    return pa.RecordBatch.from_arrays(batch.columns[: len(schema)], schema=schema)


def _survey(df: DataFrame, schema: pa.Schema, reading: dict[str, Any], brief: str) -> list[types.Row]:
    fraction = _SAMPLED_POSITIONS / max(df.count(), 1)

    def survey(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        adapter = _native.Adapter(_NAME, schema, reading)
        rows = _native.Task(brief).survey(adapter, (_conformed(batch, schema) for batch in batches), fraction)
        if rows:
            yield pa.record_batch([list(column) for column in zip(*rows, strict=True)], schema=_SURVEY)

    sums = [functions.sum(name) for name in ("rows", "weight", "bytes")]
    positions = functions.flatten(functions.collect_list("positions"))
    surveys = df.mapInArrow(survey, _SURVEY_DDL).groupBy("value").agg(*sums, positions)
    return list(surveys.limit(_COLLECTED_PARTITIONS).collect())


def _write(df: DataFrame, schema: pa.Schema, reading: dict[str, Any], brief: str, count: int) -> list[str]:
    def assign(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        adapter, task = _native.Adapter(_NAME, schema, reading), _native.Task(brief)
        for batch in batches:
            yield batch.append_column(_TASK, task.assign(adapter, _conformed(batch, schema))[0].cast(pa.int32()))

    def write(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if report := _write_task(batches, schema, reading, brief):
            yield pa.record_batch({"report": [report]})

    assigned = df.mapInArrow(assign, types.StructType([*df.schema, types.StructField(_TASK, types.IntegerType())]))
    if json.loads(brief)["settings"]["cluster"]:
        shuffled = assigned.repartitionById(count, _TASK)
    else:
        numbered = assigned.withColumn(_ORDER, functions.monotonically_increasing_id())
        shuffled = numbered.repartitionById(count, _TASK).sortWithinPartitions(_ORDER)
    # Spark hands over the result of one attempt for each task, whichever others ran.
    return [row.report for row in shuffled.mapInArrow(write, "report string").collect()]


def _write_task(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, reading: dict[str, Any], brief: str
) -> str | None:
    """Writes one task's rows, and gives its report."""
    # Spark clears its own folders after a worker that was killed.
    scratch = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0] or None
    with tempfile.TemporaryDirectory(prefix="geoshard-", dir=scratch) as folder:
        rows, task = os.path.join(folder, "rows.parquet"), None
        saver = _native.Saver(rows, schema)
        for batch in _tables.slices(batches):
            task = batch[_TASK][0].as_py()
            saver.write(_conformed(batch, schema))
        saver.close()
        return None if task is None else _native.Task(brief).write(task, rows, reading)


def route(
    plan: Plan,
    geometry: Column | str | None = None,
    *,
    lon: Column | str | None = None,
    lat: Column | str | None = None,
    crs: str | int | None = None,
) -> Column:
    """A column of `key`, `partition` and `error`, as `Plan.route_table` gives them. Kafka's sink takes the first two.

    The place is `geometry`, or `lon` and `lat`. With neither, it is the column named `geometry`.
    A plan's key fields are the columns of those names.
    """
    if not isinstance(plan, Plan):
        raise TypeError(f"plan= takes a Plan, such as Plan.load(path): not {type(plan).__name__}")
    # A wrong CRS is refused here, and not by each executor.
    _native.Adapter(_NAME, pa.schema({"geometry": pa.binary()}), keywords(ColumnOptions, {"crs": crs}))
    if (lon is None) != (lat is None) or (lon is not None and geometry is not None):
        raise OptionError("give a geometry, or both lon= and lat=")
    places = {"geometry_column": "geometry" if geometry is None else geometry}
    if lon is not None and lat is not None:
        places = {"lon_column": lon, "lat_column": lat}
    named = {option: f"__geoshard_{option}" for option in places}
    columns = [(functions.col(own) if isinstance(own, str) else own).alias(named[key]) for key, own in places.items()]
    if plan._facts["reads_fields"] or not plan._facts["keeps_order"]:
        columns.append(functions.col("*"))
    text, seed = plan.to_json(), plan._native.seed or 0

    def routes(structs: Iterator[pa.Array]) -> Iterator[pa.Array]:
        context = TaskContext.get()
        # Or every task would draw the same random partitions.
        own = Plan.from_json(text, seed=(seed + (context.partitionId() if context else 0)) % 2**64)
        for struct in structs:
            batch, own_crs = _unwrapped(_in_utc(pa.RecordBatch.from_struct_array(struct)))
            options: Any = {**named, "crs": own_crs if crs is None else crs}
            yield own.route_table(batch, **options).to_struct_array().combine_chunks()

    # PySpark goes by the type hints, though its stubs ask for a third argument.
    function = arrow_udf(routes, "key string, partition int, error string")  # type: ignore[call-overload]
    routed: Column = function(functions.struct(*columns))
    return routed.alias("route")


def _in_utc(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Or the key of a time would depend on the session's zone."""
    for index, field in enumerate(batch.schema):
        if pa.types.is_timestamp(field.type) and field.type.tz:
            batch = batch.set_column(index, field.name, batch[index].cast(pa.timestamp(field.type.unit, "UTC")))
    return batch


def _unwrapped(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, int | None]:
    """Spark's own geometry reaches Python as an SRID and WKB."""
    place = batch[0]
    if not pa.types.is_struct(place.type) or [field.name for field in place.type] != ["srid", "wkb"]:
        return batch, None
    srids, wkb = place.flatten()
    found = {None if srid in _LON_LAT_SRIDS else srid for srid in srids.drop_null().unique().to_pylist()}
    if len(found) > 1:
        raise OptionError("the geometries mix SRIDs: cast them to one")
    return batch.set_column(0, batch.schema.names[0], wkb), found.pop() if found else None
