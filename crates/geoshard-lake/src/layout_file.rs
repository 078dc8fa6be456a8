//! The file in which `advise` hands a layout to `write`.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::{GeoParquet, LakeError, Partitioning, WriteOptions};

const FORMAT: &str = "geoshard-layout";
const VERSION: u64 = 1;

/// How to lay out a lake.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    format: String,
    version: u64,
    /// `None` for adaptive cells.
    pub(crate) by: Option<String>,
    pub(crate) cluster: bool,
    pub(crate) max_file_size: u64,
    pub(crate) row_group_rows: usize,
    pub(crate) page_indexes: bool,
    pub(crate) geoparquet: GeoParquet,
}

impl Layout {
    /// With the writer's default sizes.
    pub(crate) fn new(by: Option<String>, cluster: bool) -> Self {
        let defaults = crate::write::DEFAULTS;
        Self {
            format: FORMAT.to_owned(),
            version: VERSION,
            by,
            cluster,
            max_file_size: defaults.max_file_size,
            row_group_rows: defaults.row_group_rows,
            page_indexes: defaults.page_indexes,
            geoparquet: defaults.geoparquet,
        }
    }

    /// Reads the text of a layout file.
    ///
    /// # Errors
    /// If it is not a layout, or has an unknown version.
    pub fn from_json(text: &str) -> Result<Self> {
        let refuse = |reason: &dyn std::fmt::Display| {
            LakeError::Refused(format!("it is not a layout: {reason}"))
        };
        let heading: serde_json::Value =
            serde_json::from_str(text).map_err(|error| refuse(&error))?;
        if heading["format"] != FORMAT {
            return Err(refuse(&"`geoshard lake advise` writes one with `output=FILE`"));
        }
        if heading["version"] != VERSION {
            return Err(LakeError::Refused(format!(
                "it has format version {}, which this release cannot read: upgrade geoshard",
                heading["version"]
            )));
        }
        serde_json::from_str(text).map_err(|error| refuse(&error))
    }

    /// The text of a layout file.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a layout has only plain fields") + "\n"
    }

    /// Sets each of the options that is not set yet.
    pub fn fill(&self, options: &mut WriteOptions) {
        let partitioning =
            self.by.clone().map_or(Partitioning::AdaptiveCells, Partitioning::Column);
        if matches!(
            options.partitioning.get_or_insert(partitioning),
            Partitioning::Column(_) | Partitioning::Areas(_)
        ) {
            options.cluster.get_or_insert(self.cluster);
        }
        options.max_file_size.get_or_insert(self.max_file_size);
        options.row_group_rows.get_or_insert(self.row_group_rows);
        options.page_indexes.get_or_insert(self.page_indexes);
        options.geoparquet.get_or_insert(self.geoparquet);
    }
}
