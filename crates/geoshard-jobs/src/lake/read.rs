//! Reading rows out of a lake.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use geoshard_core::Window;
use geoshard_io::Location;
use geoshard_lake::{LakeError, Selected, Stage};
use serde::Serialize;

use super::observer::check_cancelled;
use super::rules::require;
use crate::{JobError, Observer, Result, files, options};

/// Which rows to read, and where to put them.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// Keeps the rows whose bounding box meets this window.
    pub bbox: Option<Window>,
    /// Keeps the rows for which this SQL is true.
    pub condition: Option<String>,
    /// Writes this GeoParquet file, and no lines.
    pub output: Option<PathBuf>,
    /// Works out what would be read, and reads no row.
    pub dry_run: bool,
}

/// What a read looked at, and found.
#[derive(Serialize)]
#[non_exhaustive]
pub struct ReadReport {
    /// How many rows it gave. A dry run cannot tell.
    pub rows: Option<u64>,
    /// The files and row groups that can hold them.
    #[serde(flatten)]
    pub selected: Selected,
}

/// Writes a lake's rows in a window and under a condition to `out` as GeoJSON lines, or to a GeoParquet file.
///
/// # Errors
/// If there is no lake, the condition is wrong, or the output fails.
pub fn read(
    lake: &Location,
    options: &ReadOptions,
    out: &mut dyn Write,
    observer: &Arc<dyn Observer>,
) -> Result<ReadReport> {
    if let Some(output) = &options.output {
        files::check_output("output", output, &[lake.local_path()])?;
        require(!files::lies_in(output, lake), "`output=` must lie outside the lake")?;
        let is_text = output
            .extension()
            .is_some_and(|ending| ending.to_string_lossy().contains("json") || ending == "csv");
        require(!is_text, "`output=` writes GeoParquet. For GeoJSON lines, leave it out")?;
    }
    let wanted = options!(geoshard_lake::ReadOptions {
        bbox: options.bbox,
        condition: options.condition.clone()
    });
    let (selected, adapter) = (geoshard_lake::read(lake, &wanted)?, Progress(&**observer));
    let rows = match &options.output {
        _ if options.dry_run => return Ok(ReadReport { rows: None, selected }),
        Some(path) => files::replace_with(path, |file| {
            Ok(selected
                .write_parquet(file.try_clone().map_err(JobError::writing(path))?, &adapter)?)
        }),
        None => selected.write_lines(out, &adapter).map_err(|error| match error {
            LakeError::Io { cause, .. } => JobError::Output(cause),
            other => other.into(),
        }),
    };
    observer.progress(1.0);
    check_cancelled(&**observer)?;
    Ok(ReadReport { rows: Some(rows?), selected })
}

struct Progress<'a>(&'a dyn Observer);

impl geoshard_lake::Observer for Progress<'_> {
    fn progress(&self, _: Stage, done: f64) {
        self.0.progress(done);
    }

    fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}
