//! The options that shape a lake.

use std::path::{Path, PathBuf};

use geoshard_core::Grid;
use geoshard_lake::{GeoParquet, LakeFormat, Layout, PartitionKey, Partitioning};

use super::rules::at_most_one;
use crate::{AreaOptions, JobError, Result, options};

const LARGEST_LAYOUT_FILE: usize = 1 << 20;

/// How to lay a lake out. What is not given comes from `file`, then from a lake that is appended to,
/// and then from the defaults.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct LayoutOptions {
    /// The format of a new lake. The default is Hive, unless it is in a catalog.
    pub table_format: Option<LakeFormat>,
    /// That of a new Iceberg table: 2, which is the default, or 3 for its own geometry type.
    pub iceberg_version: Option<u8>,
    /// A layout that [`advise`](super::advise()) saved.
    pub file: Option<PathBuf>,
    /// Partitions by these keys, each a column or a time key such as `day(event_time)`.
    pub by: Vec<String>,
    /// Partitions by the area that holds each row's anchor.
    pub areas: Option<AreaOptions>,
    /// Partitions by cell, which is the default. With no `resolution`, cells adapt to the largest file.
    pub by_cell: bool,
    /// Partitions by the cells of this resolution.
    pub resolution: Option<u8>,
    /// The default is H3 with a `resolution`, and else S2.
    pub grid: Option<Grid>,
    /// Keeps the input's order inside each partition, and splits none by cell.
    pub no_cluster: bool,
    /// Cuts row groups across these columns too. Each is `COLUMN` or `COLUMN:WEIGHT`.
    pub cluster_by: Vec<String>,
    /// When a partition is too large.
    pub sizes: SizeOptions,
    /// The most rows in a file.
    pub max_rows: Option<u64>,
    /// The most rows in a row group. The default is 8,192.
    pub row_group_rows: Option<usize>,
    /// The default is 1.1.
    pub geoparquet: Option<GeoParquet>,
    /// Uses only the plain and dictionary encodings, which the oldest readers know.
    pub plain_encoding: bool,
    /// Writes no page indexes.
    pub no_page_indexes: bool,
}

/// When a partition is too large. `None` takes the lake's own setting, or else the default.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct SizeOptions {
    /// The most bytes in a file. The default is 512 MB.
    pub max_file_size: Option<u64>,
    /// Skew alone calls for no piece under this many bytes. The default is 32 MB, and in a check 0.
    pub min_file_size: Option<u64>,
    /// The most rows in a partition, as a multiple of the median. The default is 20.
    pub skew_limit: Option<f64>,
}

impl LayoutOptions {
    /// The files that it reads.
    pub(super) fn paths(&self) -> [Option<&Path>; 2] {
        [self.file.as_deref(), self.areas.as_ref().and_then(AreaOptions::path)]
    }

    /// Reads its files, and gives the writer's options.
    pub(super) fn resolve(&self) -> Result<geoshard_lake::WriteOptions> {
        let cluster_by = self.cluster_by.iter().map(|text| text.parse());
        let cluster_by = cluster_by.collect::<Result<Vec<_>, _>>().map_err(JobError::Lake)?;
        let mut options = options!(geoshard_lake::WriteOptions {
            table_format: self.table_format,
            iceberg_version: self.iceberg_version,
            partitioning: self.partitioning()?,
            grid: self.grid,
            cluster: self.no_cluster.then_some(false),
            cluster_by: Some(cluster_by).filter(|given| !given.is_empty()),
            max_file_size: self.sizes.max_file_size,
            min_file_size: self.sizes.min_file_size,
            skew_limit: self.sizes.skew_limit,
            max_rows: self.max_rows,
            row_group_rows: self.row_group_rows,
            geoparquet: self.geoparquet,
            plain_encoding: self.plain_encoding.then_some(true),
            page_indexes: self.no_page_indexes.then_some(false),
        });
        if let Some(path) = &self.file {
            read_layout(path)?.fill(&mut options);
        }
        Ok(options)
    }

    fn partitioning(&self) -> Result<Option<Partitioning>> {
        let cells = if self.by_cell { "by_cell" } else { "resolution" };
        at_most_one(&[
            ("by", !self.by.is_empty()),
            ("areas", self.areas.is_some()),
            (cells, self.by_cell || self.resolution.is_some()),
        ])?;
        Ok(match (&self.by[..], &self.areas, self.resolution) {
            (keys @ [_, ..], ..) => {
                Some(Partitioning::Keys(keys.iter().map(|key| PartitionKey::new(key)).collect()))
            }
            (_, Some(areas), _) => Some(Partitioning::Areas(areas.read()?)),
            (.., Some(resolution)) => Some(Partitioning::FixedCells(resolution)),
            _ => self.by_cell.then_some(Partitioning::AdaptiveCells),
        })
    }
}

fn read_layout(path: &Path) -> Result<Layout> {
    Layout::from_json(&geoshard_io::read_text(path, LARGEST_LAYOUT_FILE)?).map_err(|error| {
        JobError::Lake(geoshard_lake::LakeError::Refused(format!("{}: {error}", path.display())))
    })
}
