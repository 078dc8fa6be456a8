"""The keywords of `geoshard.lake` and `geoshard.spark`."""

from typing import TypedDict

from geoshard._options import (
    AreaOptions,
    Box,
    CellOptions,
    ColumnOptions,
    InputTopicOptions,
    MapOptions,
    Names,
    Path,
    ReadOptions,
    Size,
    Time,
)


class CatalogOptions(TypedDict, total=False):
    catalog: str  # An Iceberg REST catalog's URL. The lake is then "namespace.table".


class SizeOptions(TypedDict, total=False):
    max_file_size: Size
    min_file_size: Size
    skew_limit: float


class LakeOptions(CellOptions, AreaOptions, SizeOptions, ColumnOptions, CatalogOptions, total=False):
    table_format: str
    iceberg_version: int
    no_readers: bool
    overwrite: bool
    append: bool
    batch_id: str | int
    allow_rewrite: bool
    no_cluster: bool
    cluster_by: Names  # Each as "event_time", or with a weight as "event_time:2".
    by: Names
    by_cell: bool
    max_rows: int
    row_group_rows: int
    geoparquet: str
    plain_encoding: bool
    no_page_indexes: bool


class SparkOptions(LakeOptions, total=False):
    memory: Size
    threads: int


class WriteOptions(LakeOptions, ReadOptions, InputTopicOptions, total=False):
    follow: bool
    commit_every: Time
    commit_size: Size
    group: str
    expire_older_than: Time
    add_columns: Names
    again: bool
    upsert_by: Names
    replace_partitions: bool
    max_rejects: int | str
    dry_run: bool


class ExpireOptions(CatalogOptions, total=False):
    older_than: Time
    dry_run: bool


class UpkeepOptions(CatalogOptions, total=False):
    no_readers: bool
    dry_run: bool
    memory: Size
    threads: int


class LakeReadOptions(CatalogOptions, total=False):
    bbox: Box
    where: str
    output: Path
    dry_run: bool


class LogOptions(TypedDict, total=False):
    engine: str
    table: Names
    query_field: str
    area_column: Names
    class_column: Names
    spatial_column: Names
    name_column: Names
    date_column: Names


class AdviseOptions(LogOptions, ReadOptions, MapOptions, total=False):
    output: Path


class ScanOptions(LogOptions, CatalogOptions, total=False):
    max_bytes: Size
    fit: bool
    no_fit: bool


class CheckOptions(SizeOptions, MapOptions, CatalogOptions, total=False):
    pass


class WhereOptions(CatalogOptions, total=False):
    bbox: Box
