//! The file in which `advise` hands a layout to `write`.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::{ClusterColumn, GeoParquet, LakeError, PartitionKey, Partitioning, WriteOptions};

const FORMAT: &str = "geoshard-layout";

const FIRST_VERSION: u64 = 1;

/// It adds time keys, several keys, ISO names for dates and `cluster_by`.
const VERSION: u64 = 2;

/// How to lay out a lake.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    format: String,
    version: u64,
    /// None for adaptive cells.
    #[serde(default, with = "crate::one_or_many")]
    by: Vec<String>,
    pub(crate) cluster: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    cluster_by: Vec<ClusterColumn>,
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
            by: Vec::from_iter(by),
            cluster,
            cluster_by: Vec::new(),
            max_file_size: defaults.max_file_size,
            row_group_rows: defaults.row_group_rows,
            page_indexes: defaults.page_indexes,
            geoparquet: defaults.geoparquet,
        }
    }

    /// With the same sizes, these keys, and these columns clustered beside place.
    pub(crate) fn with(&self, by: Vec<String>, cluster_by: Vec<ClusterColumn>) -> Self {
        Self { by, cluster: true, cluster_by, ..self.clone() }
    }

    /// Its keys. Adaptive cells have none.
    pub fn by(&self) -> &[String] {
        &self.by
    }

    /// The columns that are clustered beside place.
    pub fn cluster_by(&self) -> &[ClusterColumn] {
        &self.cluster_by
    }

    /// Its first key, unless it has adaptive cells.
    pub(crate) fn column(&self) -> Option<&str> {
        self.by.first().map(String::as_str)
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
        if heading["version"] != VERSION && heading["version"] != FIRST_VERSION {
            return Err(LakeError::Refused(format!(
                "it has format version {}, which this release cannot read: upgrade geoshard",
                heading["version"]
            )));
        }
        let layout: Self = serde_json::from_str(text).map_err(|error| refuse(&error))?;
        if layout.version == FIRST_VERSION
            && (heading["by"].is_array() || heading["cluster_by"].is_array())
        {
            return Err(refuse(&format!("a list in by or cluster_by needs version {VERSION}")));
        }
        if !layout.cluster && !layout.cluster_by.is_empty() {
            return Err(refuse(&"it has columns in cluster_by, and cluster is false"));
        }
        if layout.row_group_rows == 0 || layout.max_file_size == 0 {
            return Err(refuse(&"row_group_rows and max_file_size must be over 0"));
        }
        Ok(layout)
    }

    /// The text of a layout file.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a layout has only plain fields") + "\n"
    }

    /// Sets each of the options that is not set yet.
    pub fn fill(&self, options: &mut WriteOptions) {
        let partitioning = match &self.by[..] {
            [] => Partitioning::AdaptiveCells,
            [column] if self.version == FIRST_VERSION => Partitioning::Column(column.clone()),
            keys => Partitioning::Keys(keys.iter().map(|key| PartitionKey::new(key)).collect()),
        };
        if !options.partitioning.get_or_insert(partitioning).is_by_cell() {
            let has_columns = options.cluster_by.as_ref().is_some_and(|given| !given.is_empty());
            options.cluster.get_or_insert(self.cluster || has_columns);
        }
        if options.cluster != Some(false) || !self.cluster {
            options.cluster_by.get_or_insert_with(|| self.cluster_by.clone());
        }
        options.max_file_size.get_or_insert(self.max_file_size);
        options.row_group_rows.get_or_insert(self.row_group_rows);
        options.page_indexes.get_or_insert(self.page_indexes);
        options.geoparquet.get_or_insert(self.geoparquet);
    }
}
