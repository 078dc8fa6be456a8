"""Tables, through the Arrow PyCapsule interface."""

from __future__ import annotations

import json
import os
import sys
import tempfile
import types
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from geoshard import _native

if TYPE_CHECKING:
    import pyarrow as pa

# Small enough that Ctrl-C is answered between two of them.
BATCH_ROWS = 32_768


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class ArrowBatch(Protocol):
    def __arrow_c_array__(self, requested_schema: Any = None) -> tuple[object, object]: ...


Table: TypeAlias = ArrowStream | ArrowBatch


def is_table(value: object) -> bool:
    kind = type(value)
    exports = any(hasattr(kind, name) for name in ("__arrow_c_stream__", "__arrow_c_array__", "to_frame"))
    return exports or kind.__name__ == "GeometryArray"


def active_geometry(table: Any) -> str | None:
    """Of a GeoDataFrame."""
    name = table.active_geometry_name if hasattr(type(table), "active_geometry_name") else None
    return None if name is None else str(name)


def read(table: Any, *, keeps_index: bool = False) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """Its schema, and its rows in small batches. A lone column is taken for the geometry."""
    import pyarrow as pa

    if not is_table(table):
        raise TypeError(f"a table has __arrow_c_stream__, as in GeoPandas or Polars: {what_it_is(table)}")
    if type(table).__name__ == "GeometryArray":
        table = sys.modules["geopandas"].GeoSeries(table)
    if hasattr(type(table), "to_frame"):
        table = table.to_frame("geometry")
    if _has_unnamed_index(table) and not keeps_index:
        table = table.reset_index(drop=True)
    # GeoPandas inherits an export from pandas that knows nothing of geometries.
    if primary := active_geometry(table):
        table = table.to_arrow(geometry_encoding="WKB")
    if isinstance(table, pa.ChunkedArray) and not pa.types.is_struct(table.type):
        table = pa.table({"geometry": table})
    if not hasattr(type(table), "__arrow_c_stream__"):
        table = _as_batch(table)
    reader = pa.RecordBatchReader.from_stream(table)
    schema = reader.schema
    if primary:
        schema = schema.with_metadata({**(schema.metadata or {}), b"geo": json.dumps({"primary_column": primary})})
    return schema, slices(reader)


def _has_unnamed_index(table: Any) -> bool:
    return hasattr(type(table), "reset_index") and not any(table.index.names)


def _as_batch(array: ArrowBatch) -> pa.RecordBatch:
    import pyarrow as pa

    # Only its field has its CRS.
    field = pa.field(types.SimpleNamespace(__arrow_c_schema__=lambda: array.__arrow_c_array__()[0]))
    if pa.types.is_struct(field.type) and b"ARROW:extension:name" not in (field.metadata or {}):
        return pa.record_batch(array)
    return pa.record_batch([pa.array(array)], schema=pa.schema([field.with_name("geometry")]))


def what_it_is(value: object) -> str:
    if hasattr(type(value), "sparkSession"):
        return "for Spark's DataFrame, use geoshard.spark, or .sample(...).toArrow()"
    return f"not {type(value).__name__}" + (", so call .collect()" if hasattr(type(value), "collect") else "")


def slices(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for start in range(0, batch.num_rows, BATCH_ROWS):
            yield batch.slice(start, BATCH_ROWS)


def save(table: Table, path: str) -> None:
    """Saves it as Parquet, without holding more than a batch of a table that streams."""
    schema, batches = read(table, keeps_index=True)
    # A lake keeps an index that has no name, but it is no part of a record.
    index = (schema.pandas_metadata or {}).get("index_columns", []) if _has_unnamed_index(table) else []
    saved = json.dumps({"is_whole": True, "unnamed_index": [name for name in index if isinstance(name, str)]})
    saver = _native.Saver(path, schema.with_metadata({**(schema.metadata or {}), b"geoshard:saved": saved}))
    for batch in batches:
        saver.write(batch)
    saver.close()


def layout_columns(sample: Table, reading: dict[str, Any]) -> list[str]:
    """The columns that only repeat a lake's covering or keys, for a writer that settles its columns up front."""
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "sample.parquet")
        save(sample, path)
        return _native.Adapter.layout_columns(path, reading)
