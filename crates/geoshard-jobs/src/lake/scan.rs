//! Estimating what a query log reads of a lake.

use std::path::PathBuf;
use std::sync::Arc;

use geoshard_io::Location;
use geoshard_lake::Estimate;
use serde::Serialize;

use super::logs::{LogOptions, input_paths, tell_unparsed};
use super::observer::{check_cancelled, tell_notes};
use super::rules::at_most_one;
use crate::{Observer, Result, options};

/// How to estimate. By default, a better layout is looked for if the lake has up to 2 GB.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ScanOptions {
    /// How to read the logs.
    pub log: LogOptions,
    /// The most that one query should read. The report counts those that read more.
    pub max_bytes: Option<u64>,
    /// Reads the rows to look for a better layout, whatever the lake's size.
    pub fit: bool,
    /// Reads only footers, and looks for no better layout.
    pub no_fit: bool,
}

/// What a log's queries read of a lake.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ScanReport {
    /// Each query's estimate, and their sums.
    #[serde(flatten)]
    pub scan: geoshard_lake::ScanReport,
    /// How many distinct queries read more than `max_bytes`, if that was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub over_max_bytes: Option<u64>,
}

impl ScanReport {
    /// The queries that read more than so many bytes, in the log's order.
    pub fn over(&self, bytes: u64) -> impl Iterator<Item = &Estimate> {
        self.scan.estimates.iter().filter(move |estimate| estimate.bytes > bytes)
    }
}

/// Estimates from a lake's footers what each query in `logs` reads. A path of `-` is standard input.
///
/// # Errors
/// If a log or a footer cannot be read, or no query reads the lake.
pub fn scan(
    lake: &Location,
    logs: &[PathBuf],
    options: &ScanOptions,
    observer: &Arc<dyn Observer>,
) -> Result<ScanReport> {
    input_paths(logs, &[])?;
    at_most_one(&[("fit", options.fit), ("no_fit", options.no_fit)])?;
    let resolved = options!(geoshard_lake::ScanOptions {
        log: options.log.resolve(),
        engine: options.log.engine,
        fit: (options.fit || options.no_fit).then_some(options.fit),
    });
    let scan = geoshard_lake::scan(lake, logs, &resolved)?;
    check_cancelled(&**observer)?;
    tell_unparsed(&**observer, &scan.log);
    tell_notes(&**observer, &scan.notes);
    let mut report = ScanReport { scan, over_max_bytes: None };
    report.over_max_bytes = options.max_bytes.map(|bytes| report.over(bytes).count() as u64);
    Ok(report)
}
