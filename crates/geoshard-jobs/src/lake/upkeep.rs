//! Compacting a lake, deleting from it, and describing it.

use std::sync::Arc;

use geoshard_io::Location;
use geoshard_lake::{Info, LakeError, UpkeepOptions, Written};

use super::observer::{LakeObserver, tell_notes};
use crate::rejects::Rejects;
use crate::{Observer, Result};

/// Merges a lake's small files and clusters them again. It leaves good files alone.
///
/// # Errors
/// If geoshard wrote no lake there, or a write fails.
pub fn compact(
    lake: &Location,
    options: &UpkeepOptions,
    observer: &Arc<dyn Observer>,
) -> Result<Written> {
    observed(observer, |adapter| geoshard_lake::compact(lake, options, adapter))
}

/// Deletes the rows of a lake for which a SQL condition is true.
///
/// # Errors
/// If geoshard wrote no lake there, the condition is wrong, or a write fails.
pub fn delete(
    lake: &Location,
    condition: &str,
    options: &UpkeepOptions,
    observer: &Arc<dyn Observer>,
) -> Result<Written> {
    observed(observer, |adapter| geoshard_lake::delete(lake, condition, options, adapter))
}

/// A lake's schema, layout, extent, sources and recent commits.
///
/// # Errors
/// If geoshard wrote no lake there.
pub fn info(lake: &Location) -> Result<Info> {
    Ok(geoshard_lake::info(lake)?)
}

fn observed(
    observer: &Arc<dyn Observer>,
    change: impl FnOnce(&LakeObserver<'_>) -> Result<Written, LakeError>,
) -> Result<Written> {
    let adapter = LakeObserver::new(&**observer, Rejects::create(None, &[], observer)?);
    let written = adapter.finish(change(&adapter).map_err(Into::into))?;
    tell_notes(&**observer, &written.notes);
    Ok(written)
}
