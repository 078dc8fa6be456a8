//! How a lake's rows are laid out in directories and files.

use serde::{Deserialize, Serialize};

use crate::GeoParquet;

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
