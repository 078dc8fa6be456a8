//! How a lake's rows are laid out in directories and files.

use serde::{Deserialize, Serialize};

use crate::commit::iceberg::NumberedColumns;
use crate::{ClusterColumn, GeoParquet, PartitionKey};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Layout {
    pub(crate) partitioning: By,
    pub(crate) grid: String,
    pub(crate) keys: Keys,
    pub(crate) settings: Settings,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) cluster_by: Vec<ClusterColumn>,
    /// An Iceberg table's files have every column, each with its id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) iceberg: Option<NumberedColumns>,
}

impl Layout {
    /// Where the lake keeps its boundaries. Each snapshot of an Iceberg table must find its own.
    pub(crate) fn areas_file(&self) -> String {
        match (&self.partitioning, &self.iceberg) {
            (By::Area { areas, .. }, Some(_)) => {
                format!("_geoshard_areas_{}.json", areas.replace(['/', '\\'], ""))
            }
            _ => super::AREAS.to_owned(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "by", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum By {
    /// A level of directories for each key.
    #[serde(rename = "column")]
    Columns {
        #[serde(rename = "column", with = "crate::one_or_many")]
        keys: Vec<PartitionKey>,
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
    /// The levels of directories that make a partition. Adaptive cells have none.
    #[serde(with = "crate::one_or_many")]
    pub(crate) partition: Vec<String>,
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
    /// A sink's files have row groups that suit their size. That is no setting of the lake's.
    #[serde(skip)]
    pub(crate) has_small_files: bool,
}

fn is_usual() -> bool {
    true
}

impl By {
    /// Those of a lake by columns.
    pub(crate) fn keys(&self) -> &[PartitionKey] {
        match self {
            Self::Columns { keys } => keys,
            _ => &[],
        }
    }

    /// The column whose value is a partition's, if there is one.
    pub(crate) fn column(&self) -> Option<&str> {
        match (self, self.keys()) {
            (Self::Area { column, .. }, _) => Some(column),
            (_, [key]) if key.period().is_none() => Some(&key.column),
            _ => None,
        }
    }

    /// How many levels of directories make a partition.
    pub(crate) fn depth(&self) -> usize {
        match self {
            Self::Columns { keys } => keys.len().max(1),
            Self::Area { .. } | Self::FixedCell { .. } => 1,
            Self::AdaptiveCell => 0,
        }
    }
}
