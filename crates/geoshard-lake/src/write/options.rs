use std::io;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use geoshard_core::{Areas, Grid};
use geoshard_io::Rejected;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::manifest::Settings;
use crate::{ClusterColumn, LakeError, PartitionKey};

/// How to write a lake. `None` takes the lake's own setting when appending, and else the default.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct WriteOptions {
    /// The format of a new lake. The default is Hive, unless it is in a catalog. One that exists keeps its own.
    pub table_format: Option<LakeFormat>,
    /// That of a new Iceberg table: 2, which is the default, or 3 for its own geometry type.
    pub iceberg_version: Option<u8>,
    /// Says that no engine reads the lake now. A Hive lake in an object store needs it to replace files.
    pub no_readers: bool,
    /// What a partition is. The default is adaptive cells.
    pub partitioning: Option<Partitioning>,
    /// The grid of the cells. The default is H3 for fixed cells, and S2 otherwise.
    pub grid: Option<Grid>,
    /// The most rows in a file. By default there is no such limit.
    pub max_rows: Option<u64>,
    /// The most bytes in a file. The default is 512 MB.
    pub max_file_size: Option<u64>,
    /// Skew alone splits no partition into pieces under this many bytes. The default is 32 MB.
    pub min_file_size: Option<u64>,
    /// Splits a partition that has this many times the median's rows. The default is 20.
    pub skew_limit: Option<f64>,
    /// The most rows in a row group. The default is 8,192.
    pub row_group_rows: Option<usize>,
    /// The version to write. The default is 1.1.
    pub geoparquet: Option<GeoParquet>,
    /// Keeps to the plain and dictionary encodings, which the oldest readers know. Files are larger.
    pub plain_encoding: Option<bool>,
    /// Whether rows are put in spatial order, which is the default, or keep the order of the input.
    pub cluster: Option<bool>,
    /// The columns that row groups are cut across, beside place. By default there are none.
    pub cluster_by: Option<Vec<ClusterColumn>>,
    /// Whether files have page indexes, which is the default. Small row groups have no use for them.
    pub page_indexes: Option<bool>,
    /// What to do if the lake exists.
    pub mode: Mode,
    /// With an append, the columns whose values identify a row. It replaces any row that has the same.
    pub upsert_by: Vec<String>,
    /// With an append, replaces all the rows of each partition that the input has.
    pub replace_partitions: bool,
    /// With an append, names the input. One whose name the lake has taken before is left out.
    pub batch_id: Option<String>,
    /// How many records may be rejected. The default is none if the lake exists, and otherwise any number.
    pub max_rejects: Option<MaxRejects>,
    /// Lets an append rewrite more than 1 GB of older files, where they need a new column, type or key.
    pub allow_rewrite: bool,
    /// Files under this directory hold a caller's rows for the moment, and are not remembered.
    #[doc(hidden)]
    pub temporary: Option<PathBuf>,
    /// It is one of a sink's many small commits. Its few rows are no evidence of a forgotten option.
    #[doc(hidden)]
    pub is_continuous: bool,
    /// A topic's address, and what the lake is to remember of how it was read.
    #[doc(hidden)]
    pub topic_options: Option<(String, serde_json::Value)>,
    /// Works out the partitions and writes nothing.
    pub dry_run: bool,
    /// About the most bytes to hold in memory. The default is 2 GB.
    pub memory: Option<u64>,
    /// The most threads to use. The lake is the same for any number. The default is one a core.
    pub threads: Option<NonZeroUsize>,
}

/// How readers find a lake's files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LakeFormat {
    /// They list its `key=value` directories.
    Hive,
    /// They ask Apache Iceberg's metadata.
    Iceberg,
}

/// What a lake's partitions are.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Partitioning {
    /// The values of a column, or of a member of struct columns, as in `address.country`.
    /// Its directories are always named as text, so a date has a derived key.
    Column(String),
    /// A level of directories for each key. Dates and times have ISO names.
    Keys(Vec<PartitionKey>),
    /// The area that holds each row's anchor.
    Areas(Arc<Areas>),
    /// The cell of each row's anchor, at this resolution.
    FixedCells(u8),
    /// Ranges of cells, as many as the limits on a file call for.
    AdaptiveCells,
}

impl Partitioning {
    /// The keys, if it is by columns.
    pub(crate) fn keys(&self) -> Option<Vec<PartitionKey>> {
        match self {
            Self::Column(column) => Some(vec![PartitionKey::of_text(column)]),
            Self::Keys(keys) => Some(keys.clone()),
            _ => None,
        }
    }

    /// Whether cells make its partitions, so that its rows must be in spatial order.
    pub(crate) fn is_by_cell(&self) -> bool {
        matches!(self, Self::FixedCells(_) | Self::AdaptiveCells)
    }
}

/// A version of GeoParquet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum GeoParquet {
    /// WKB in a plain binary column, which every reader takes.
    #[serde(rename = "1.1")]
    V1_1,
    /// Parquet's own geometry type and statistics.
    #[serde(rename = "2.0")]
    V2_0,
}

/// What to do if the lake exists.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Mode {
    /// Refuse.
    #[default]
    Create,
    /// Replace it.
    Overwrite,
    /// Add files under its layout, from the rows of the inputs that it has not taken before.
    Append,
    /// Add files under its layout in any case.
    AppendAgain,
}

/// How many of a write's records may be rejected.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum MaxRejects {
    /// At most this many.
    Count(u64),
    /// At most this share of them, from 0 to 1.
    Share(f64),
}

/// A step of a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Reading and sorting the input.
    Reading,
    /// Clustering and encoding the files.
    Writing,
}

/// Follows a write. `()` is one that ignores progress and fails on a rejected record.
pub trait Observer: Sync {
    /// The share of a stage that is done.
    fn progress(&self, _stage: Stage, _done: f64) {}

    /// Whether to stop, and leave the lake as it was. It is asked often.
    fn is_cancelled(&self) -> bool {
        false
    }

    /// GeoJSON records that cannot be parsed, and so are left out. The list may be empty.
    ///
    /// # Errors
    /// An error stops the write before anything has changed.
    fn rejected(&self, records: &[Rejected]) -> io::Result<()> {
        records.first().map_or(Ok(()), |first| {
            Err(io::Error::other(format!("{}: {}", first.place, first.rejection)))
        })
    }
}

impl Observer for () {}

pub(crate) const DEFAULTS: Settings = Settings {
    max_rows: None,
    max_file_size: 512_000_000,
    min_file_size: 32_000_000,
    skew_limit: 20.0,
    row_group_rows: 8192,
    geoparquet: GeoParquet::V1_1,
    plain_encoding: false,
    cluster: true,
    page_indexes: true,
    has_small_files: false,
};

/// How the memory is shared out.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    /// The rows that one thread clusters at a time. It shapes the files, so threads must not change it.
    pub(super) block_bytes: u64,
    /// The sorted rows that stay in memory instead of going to disk.
    pub(super) resident_bytes: u64,
    pub(crate) workers: usize,
}

fn require(holds: bool, rule: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(LakeError::Option(rule.to_owned())) }
}

impl WriteOptions {
    pub(crate) fn settings(&self, stored: Option<Settings>) -> Result<Settings> {
        let base = stored.unwrap_or(DEFAULTS);
        let settings = Settings {
            max_rows: self.max_rows.or(base.max_rows),
            max_file_size: self.max_file_size.unwrap_or(base.max_file_size),
            min_file_size: self.min_file_size.unwrap_or(base.min_file_size),
            skew_limit: self.skew_limit.unwrap_or(base.skew_limit),
            row_group_rows: self.row_group_rows.unwrap_or(base.row_group_rows),
            geoparquet: self.wanted_geoparquet().unwrap_or(base.geoparquet),
            plain_encoding: self.plain_encoding.unwrap_or(base.plain_encoding),
            cluster: self.cluster.unwrap_or(base.cluster),
            page_indexes: self.page_indexes.unwrap_or(base.page_indexes),
            has_small_files: self.is_continuous,
        };
        require(
            settings.max_rows != Some(0) && settings.row_group_rows > 0,
            "a file and a row group need room for a row",
        )?;
        require(
            settings.max_file_size >= 16_000,
            "the largest file size must be 16kB or more: give a unit, as in 512MB",
        )?;
        require(
            settings.skew_limit >= 1.0 && settings.skew_limit.is_finite(),
            "the skew limit is a multiple of the median, so it is 1 or more",
        )?;
        Ok(settings)
    }

    /// The format that it asks for, in either way.
    pub(crate) fn wanted_format(&self) -> Option<LakeFormat> {
        self.table_format.or(self.iceberg_version.map(|_| LakeFormat::Iceberg))
    }

    /// Each version of Iceberg goes with one of GeoParquet.
    pub(crate) fn wanted_geoparquet(&self) -> Option<GeoParquet> {
        let for_iceberg = |version| if version > 2 { GeoParquet::V2_0 } else { GeoParquet::V1_1 };
        self.iceberg_version.map(for_iceberg).or(self.geoparquet)
    }

    pub(crate) fn appends(&self) -> bool {
        matches!(self.mode, Mode::Append | Mode::AppendAgain)
    }

    /// Refuses what is wrong whatever the lake and the input, and shares the memory out.
    pub(crate) fn check(&self) -> Result<Budget> {
        let upserts = !self.upsert_by.is_empty();
        let needing = [
            ("upsert_by", upserts),
            ("replace_partitions", self.replace_partitions),
            ("batch_id", self.batch_id.is_some()),
        ];
        for (name, is_given) in needing {
            require(self.appends() || !is_given, &format!("`{name}=` needs `append=`"))?;
        }
        require(
            !(upserts && self.replace_partitions),
            "`upsert_by=` cannot be used with `replace_partitions=`",
        )?;
        require(
            self.batch_id.as_ref().is_none_or(|id| (1..=200).contains(&id.len())),
            "`batch_id=` takes from 1 to 200 bytes",
        )?;
        require(
            self.iceberg_version.is_none_or(|own| matches!(own, 2 | 3)),
            "`iceberg_version=` is 2 or 3",
        )?;
        require(
            self.iceberg_version.is_none() || self.table_format != Some(LakeFormat::Hive),
            "`iceberg_version=` needs `table_format=iceberg`",
        )?;
        self.settings(None).and(Budget::new(self.memory, self.threads))
    }
}

impl Budget {
    pub(crate) fn new(memory: Option<u64>, threads: Option<NonZeroUsize>) -> Result<Self> {
        let memory = memory.unwrap_or(2_000_000_000);
        require(memory >= 16_000_000, "the memory must be 16MB or more: give a unit, as in 256MB")?;
        // A worker needs about three blocks: the rows, their keys and boxes, and what it has encoded.
        let block_bytes = (memory / 9).min(96_000_000);
        let threads =
            threads.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let workers = threads.min((memory * 3 / 4 / (3 * block_bytes)) as usize);
        Ok(Self { block_bytes, resident_bytes: memory / 4, workers })
    }
}
