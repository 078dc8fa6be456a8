//! `_geoshard.json`: a lake's layout, its files, and the journal of a change in progress.

use geoshard_io::{Bounds, Location};
use serde::{Deserialize, Serialize};

use crate::error::{During, Result};
use crate::names::is_plain_key;
use crate::{GeoParquet, LakeError};

pub(crate) const MANIFEST: &str = "_geoshard.json";

/// The boundaries of a lake that is partitioned by area, as a plan file.
pub(crate) const AREAS: &str = "_geoshard_areas.json";

const FORMAT: &str = "geoshard-lake";
const VERSION: u64 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Manifest {
    format: String,
    version: u64,
    pub(crate) layout: Layout,
    /// Counts the writes, so that each has file names of its own.
    pub(crate) generation: u32,
    /// A digest of the path, size and stamp of each file that was appended.
    pub(crate) appended: Vec<String>,
    /// Files that geoshard may have left here and that are no part of the lake. The next write removes them.
    pub(crate) strays: Vec<String>,
    pub(crate) partitions: Vec<Partition>,
    pub(crate) files: Vec<DataFile>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Layout {
    pub(crate) partitioning: By,
    pub(crate) grid: String,
    pub(crate) keys: Keys,
    pub(crate) settings: Settings,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "by", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum By {
    Column {
        column: String,
    },
    /// `column` holds each row's area. `areas` is the id of the plan with their boundaries.
    Area {
        column: String,
        areas: String,
    },
    FixedCell {
        resolution: u8,
    },
    AdaptiveCell,
}

/// The names that geoshard adds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Keys {
    /// The first level of directories, unless the cells are adaptive.
    pub(crate) partition: Option<String>,
    /// The level of directories that splits a partition, if any is split.
    pub(crate) cell: Option<String>,
    pub(crate) bbox: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    pub(crate) max_rows: Option<u64>,
    pub(crate) max_file_size: u64,
    pub(crate) min_file_size: u64,
    pub(crate) skew_limit: f64,
    pub(crate) row_group_rows: usize,
    pub(crate) geoparquet: GeoParquet,
    pub(crate) plain_encoding: bool,
    #[serde(default = "is_usual")]
    pub(crate) cluster: bool,
    #[serde(default = "is_usual")]
    pub(crate) page_indexes: bool,
}

fn is_usual() -> bool {
    true
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Partition {
    pub(crate) value: Option<String>,
    /// The value in its directory's name.
    pub(crate) name: String,
    /// If it is split, the cell that each piece starts at, in the grid's order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) cells: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DataFile {
    pub(crate) path: String,
    pub(crate) rows: u64,
    pub(crate) bytes: u64,
    pub(crate) bbox: Option<Bounds>,
}

impl By {
    /// The column that the first level of directories stands for.
    pub(crate) fn column(&self) -> Option<&str> {
        match self {
            Self::Column { column } | Self::Area { column, .. } => Some(column),
            Self::FixedCell { .. } | Self::AdaptiveCell => None,
        }
    }
}

impl Layout {
    /// Whether the directories are named after the partitioning column, which the files then lack.
    pub(crate) fn column_is_key(&self) -> bool {
        self.partitioning.column().is_some()
            && self.partitioning.column() == self.keys.partition.as_deref()
    }
}

impl Manifest {
    pub(crate) fn new(layout: Layout) -> Self {
        let (appended, strays, partitions, files) = Default::default();
        Self {
            format: FORMAT.to_owned(),
            version: VERSION,
            layout,
            generation: 0,
            appended,
            strays,
            partitions,
            files,
        }
    }

    pub(crate) fn load(lake: &Location) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Heading {
            version: u64,
        }
        let file = lake.join(MANIFEST);
        let Some(bytes) = file.read()? else { return Ok(None) };
        let refuse =
            |reason: &dyn std::fmt::Display| LakeError::Refused(format!("{file}: {reason}"));
        let Heading { version } = serde_json::from_slice(&bytes).map_err(|error| refuse(&error))?;
        if version != VERSION {
            return Err(refuse(&format!(
                "it has format version {version}, which this release cannot read: upgrade geoshard"
            )));
        }
        let manifest: Self = serde_json::from_slice(&bytes).map_err(|error| refuse(&error))?;
        if manifest.format != FORMAT || !manifest.stays_inside() {
            return Err(refuse(&"it is not a manifest that geoshard wrote"));
        }
        Ok(Some(manifest))
    }

    /// Its names become paths that are written and deleted, so none may lead out of the lake.
    fn stays_inside(&self) -> bool {
        let plain = |name: &str| {
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-=.".contains(&byte))
        };
        let inside = |path: &String| {
            path.ends_with(".parquet")
                && path.split('/').all(|part| plain(part) && part.starts_with(char::is_alphabetic))
        };
        let Keys { partition, cell, .. } = &self.layout.keys;
        self.files.iter().map(|file| &file.path).chain(&self.strays).all(inside)
            && partition.iter().chain(cell).all(|key| is_plain_key(key))
            && self.partitions.iter().all(|partition| plain(&partition.name))
    }

    pub(crate) fn save(&self, lake: &Location) -> Result<()> {
        let text = serde_json::to_vec_pretty(self).during("write the manifest of", lake)?;
        lake.join(MANIFEST).write(&text).during("write the manifest of", lake)
    }
}
