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


class SizeOptions(TypedDict, total=False):
    max_file_size: Size
    min_file_size: Size
    skew_limit: float


class LakeOptions(CellOptions, AreaOptions, SizeOptions, ColumnOptions, total=False):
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
    add_columns: Names
    again: bool
    upsert_by: Names
    replace_partitions: bool
    max_rejects: int | str
    dry_run: bool


class UpkeepOptions(TypedDict, total=False):
    dry_run: bool
    memory: Size
    threads: int


class LakeReadOptions(TypedDict, total=False):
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


class ScanOptions(LogOptions, total=False):
    max_bytes: Size
    fit: bool
    no_fit: bool


class CheckOptions(SizeOptions, MapOptions, total=False):
    pass


class WhereOptions(TypedDict, total=False):
    bbox: Box
