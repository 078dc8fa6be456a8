"""Types and indexes of the tables that Python gives."""

import geopandas as gpd
import geoshard
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from geoshard import _tables, lake


@pytest.fixture
def frame():
    columns = {"count": pd.array([2**60 + 1, None, 3], dtype="Int64"), "zip": [1067, 10115, 80331]}
    return gpd.GeoDataFrame(columns, geometry=gpd.points_from_xy([90, -90, 0], [1, 2, 3]), crs="OGC:CRS84")


def test_a_frame_comes_back_as_it_was(frame, tmp_path):
    frame.index.name = "id"
    lake.write(frame, tmp_path / "lake")
    back = gpd.read_parquet(tmp_path / "lake").sort_index().drop(columns="cell")
    pd.testing.assert_frame_equal(back, frame)


@pytest.mark.parametrize("choice", [{"zip": "VARCHAR"}, ["zip=text"], "zip=string"])
def test_a_type_can_be_chosen(frame, tmp_path, choice):
    lake.write(frame, tmp_path / "lake", type=choice)
    assert sorted(pq.read_table(tmp_path / "lake")["zip"].to_pylist()) == ["10115", "1067", "80331"]
    with pytest.raises(geoshard.OptionError, match="the types are"):
        lake.write(frame, tmp_path / "other", type={"zip": "number"})


def test_an_index_with_no_name_is_no_part_of_a_record(frame):
    chosen = frame.iloc[[2, 0, 1]]
    assert list(geoshard.normalize(chosen)) == list(geoshard.normalize(chosen.reset_index(drop=True)))


def test_only_a_box_that_fits_its_geometry_is_a_covering(frame, tmp_path):
    lake.write(frame, tmp_path / "lake")
    out = pl.scan_parquet(f"{tmp_path}/lake/**/*.parquet", hive_partitioning=True).collect()
    assert _tables.layout_columns(out, {}) == ["bbox", "cell"]
    lake.write(out.drop("cell").with_columns(pl.col("bbox").shift(1)), tmp_path / "own")
    schema = pq.read_table(tmp_path / "own").schema
    assert pa.types.is_struct(schema.field("bbox").type) and "geometry_bbox" in schema.names
