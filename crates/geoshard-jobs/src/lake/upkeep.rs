//! Compacting a lake, deleting from it, expiring its snapshots, and describing it.

use std::sync::Arc;
use std::time::Duration;

use geoshard_io::Location;
use geoshard_lake::{Expired, Info, LakeError, UpkeepOptions, Written};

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

/// Removes the snapshots of an Iceberg table that stopped being current longer ago than `older_than`, and the files
/// that only they use.
///
/// # Errors
/// If geoshard wrote no Iceberg table there, or a write fails.
pub fn expire(
    lake: &Location,
    older_than: Duration,
    dry_run: bool,
    observer: &Arc<dyn Observer>,
) -> Result<Expired> {
    let expired = geoshard_lake::expire(lake, older_than, dry_run)?;
    tell_notes(&**observer, &expired.notes);
    Ok(expired)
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
