//! Auditing a lake.

use std::sync::Arc;

use geoshard_io::Location;
use geoshard_lake::Audit;

use super::SizeOptions;
use super::observer::check_cancelled;
use crate::map::{MapOptions, Page};
use crate::{Observer, Result, options};

/// How to check a lake.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct CheckOptions {
    /// What counts as too large.
    pub sizes: SizeOptions,
    /// Where to draw the lake's files.
    pub map: MapOptions,
}

/// Audits any Hive-partitioned GeoParquet lake from its paths and footers.
///
/// # Errors
/// If there is no lake there, or the map cannot be written. A damaged file is a finding.
pub fn check(
    lake: &Location,
    options: &CheckOptions,
    observer: &Arc<dyn Observer>,
) -> Result<Audit> {
    options.map.apart_from(&[lake.local_path()])?;
    let SizeOptions { max_file_size, min_file_size, skew_limit } = options.sizes;
    let sizes = options!(geoshard_lake::CheckOptions { max_file_size, min_file_size, skew_limit });
    let audit = geoshard_lake::check(lake, &sizes)?;
    check_cancelled(&**observer)?;
    options.map.write(|| Page::of_audit(&audit))?;
    Ok(audit)
}
