//! A column whose values shape row groups, beside place.

use std::fmt;
use std::str::FromStr;

use arrow_schema::Fields;
use geoshard_io::sql_type;
use serde::{Deserialize, Serialize};

use crate::LakeError;
use crate::column::Column;
use crate::error::Result;
use crate::filter::is_ordered;

/// Each takes cuts from the others, so more would prune next to nothing.
const MAX_COLUMNS: usize = 8;

/// A column or a path to cluster by, and its weight: how many cuts it gets for each that place gets.
///
/// As text it is `COLUMN`, whose weight is 1, or `COLUMN:WEIGHT`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ClusterColumn {
    pub(crate) column: String,
    pub(crate) weight: f64,
}

impl ClusterColumn {
    /// # Errors
    /// If the weight is not from 0.01 to 100.
    pub fn new(column: &str, weight: f64) -> Result<Self> {
        match (0.01..=100.0).contains(&weight) {
            true => Ok(Self { column: column.to_owned(), weight }),
            false => Err(LakeError::Option(format!(
                "the weight of {column:?} in `cluster_by=` is from 0.01 to 100, not {weight}"
            ))),
        }
    }

    /// Each with its column in a table.
    pub(crate) fn resolve(all: &[Self], columns: &Fields) -> Result<Vec<(Column, f64)>> {
        let refuse = |reason: String| Err(LakeError::Option(reason));
        if all.len() > MAX_COLUMNS {
            return refuse(format!("`cluster_by=` takes up to {MAX_COLUMNS} columns"));
        }
        let mut resolved: Vec<(Column, f64)> = Vec::new();
        for own in all {
            let column = Column::find(columns, &own.column).map_err(LakeError::Option)?;
            if !is_ordered(&column.data_type) {
                return refuse(format!(
                    "column {:?} is {}, and `cluster_by=` needs text, a number, a boolean or a time",
                    column.name,
                    sql_type(&column.data_type)
                ));
            }
            if resolved.iter().any(|(earlier, _)| earlier.name == column.name) {
                return refuse(format!("`cluster_by=` has {:?} twice", column.name));
            }
            resolved.push((column, own.weight));
        }
        Ok(resolved)
    }

    /// The same, with each column spelled as the table does.
    pub(crate) fn spelled_as(all: &[Self], columns: &Fields) -> Result<Vec<Self>> {
        let resolved = Self::resolve(all, columns)?.into_iter();
        Ok(resolved.map(|(column, weight)| Self { column: column.name, weight }).collect())
    }
}

/// A name may have colons of its own, as OpenStreetMap's do.
fn split_weight(text: &str) -> Option<(&str, f64)> {
    let (column, weight) = text.rsplit_once(':')?;
    Some((column, weight.parse().ok()?))
}

impl FromStr for ClusterColumn {
    type Err = LakeError;

    fn from_str(text: &str) -> Result<Self> {
        let (column, weight) = split_weight(text).unwrap_or((text, 1.0));
        Self::new(column, weight)
    }
}

impl fmt::Display for ClusterColumn {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.weight == 1.0 && split_weight(&self.column).is_none() {
            true => formatter.write_str(&self.column),
            false => write!(formatter, "{}:{}", self.column, self.weight),
        }
    }
}

impl TryFrom<String> for ClusterColumn {
    type Error = LakeError;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<ClusterColumn> for String {
    fn from(column: ClusterColumn) -> Self {
        column.to_string()
    }
}
