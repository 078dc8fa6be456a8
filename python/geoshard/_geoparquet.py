"""A GeoParquet file of ours as a table that GeoPandas takes."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa


def load(path: str) -> pa.Table:
    """Without the covering, and with GeoArrow's mark on each geometry."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        table = file.read().replace_schema_metadata(file.schema_arrow.metadata)
    geo = json.loads(table.schema.metadata[b"geo"])
    covering = geo["columns"][geo["primary_column"]].pop("covering")
    table = table.drop_columns([covering["bbox"]["xmin"][0]])
    for name, column in geo["columns"].items():
        edges = column.get("algorithm", column.get("edges"))
        members = {"crs": column.get("crs", "OGC:CRS84")} | ({"edges": edges} if edges else {})
        marks = {"ARROW:extension:name": "geoarrow.wkb", "ARROW:extension:metadata": json.dumps(members)}
        values = pa.chunked_array([getattr(chunk, "storage", chunk) for chunk in table[name].chunks], pa.binary())
        table = table.set_column(
            table.schema.get_field_index(name), pa.field(name, pa.binary(), metadata=marks), values
        )
    return table.replace_schema_metadata(table.schema.metadata | {b"geo": json.dumps(geo)})
