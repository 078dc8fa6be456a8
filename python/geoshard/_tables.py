"""Tables, through the Arrow PyCapsule interface."""

from __future__ import annotations

import json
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
    return any(hasattr(kind, name) for name in ("__arrow_c_stream__", "__arrow_c_array__", "to_frame"))


def read(table: Any) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """Its schema, and its rows in small batches."""
    import pyarrow as pa

    if not is_table(table):
        raise TypeError(f"a table has __arrow_c_stream__, as in GeoPandas or Polars: not {type(table).__name__}")
    if hasattr(type(table), "to_frame"):
        table = table.to_frame("geometry")
    # GeoPandas inherits an export from pandas that knows nothing of geometries.
    primary = table.active_geometry_name if hasattr(type(table), "active_geometry_name") else None
    if primary is not None:
        table = table.to_arrow(geometry_encoding="WKB")
    if not hasattr(type(table), "__arrow_c_stream__"):
        table = pa.record_batch(table)
    reader = pa.RecordBatchReader.from_stream(table)
    schema = reader.schema
    if primary is not None:
        schema = schema.with_metadata({"geo": json.dumps({"primary_column": str(primary)})})
    return schema, slices(reader)


def slices(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for start in range(0, batch.num_rows, BATCH_ROWS):
            yield batch.slice(start, BATCH_ROWS)


def save(table: Table, path: str) -> None:
    """Saves it as Parquet, without holding more than a batch of a table that streams."""
    schema, batches = read(table)
    saver = _native.Saver(path, schema)
    for batch in batches:
        saver.write(batch)
    saver.close()
