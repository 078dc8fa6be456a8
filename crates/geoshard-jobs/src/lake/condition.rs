//! The SQL condition that prunes a lake.

use std::sync::Arc;

use geoshard_core::Window;
use geoshard_io::Location;
use geoshard_lake::LakeError;

use super::observer::check_cancelled;
use super::rules::require;
use crate::{Observer, Result};

/// Where the wanted rows are. Give one of the two.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ConditionOptions {
    /// A window.
    pub bbox: Option<Window>,
    /// Files of shapes, in any format.
    pub region: Vec<Location>,
}

/// The SQL condition that prunes a lake as it is now, and misses no row of a window or a region.
///
/// # Errors
/// If the region has no geometry, or the lake cannot be read or is not in WGS 84.
pub fn condition(
    lake: &Location,
    options: &ConditionOptions,
    observer: &Arc<dyn Observer>,
) -> Result<String> {
    require(
        options.bbox.is_some() == options.region.is_empty(),
        "give either `bbox=` or `region=`",
    )?;
    let mut windows = Vec::from_iter(options.bbox);
    for region in &options.region {
        windows.extend(windows_of(region)?);
        check_cancelled(&**observer)?;
    }
    Ok(geoshard_lake::condition(lake, &windows)?)
}

/// The box round each part of each shape.
fn windows_of(region: &Location) -> Result<Vec<Window>> {
    let parts = geoshard_io::read_region(region)?;
    if parts.is_empty() {
        return Err(LakeError::Refused(format!("{region} has no geometry")).into());
    }
    let windows = parts.iter().map(|part| Window::new(part.xmin, part.ymin, part.xmax, part.ymax));
    let windows: Result<Vec<_>, _> = windows.collect();
    Ok(windows.map_err(|error| LakeError::Refused(format!("{region}: {error}")))?)
}
