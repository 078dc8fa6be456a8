//! Finding the layout that suits a query log.

use std::path::PathBuf;
use std::sync::Arc;

use geoshard_io::{Location, ReadOptions};
use geoshard_lake::Advice;

use super::logs::{LogOptions, input_paths, tell_unparsed};
use super::observer::{LakeObserver, check_cancelled, tell_notes};
use crate::map::{MapOptions, Page};
use crate::rejects::Rejects;
use crate::{Observer, Result, RunOptions, files, options};

/// What to advise on, and where to save the advice.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct AdviseOptions {
    /// How to read the logs.
    pub log: LogOptions,
    /// The table's rows, on a sample of which layouts are tried. With none, the log alone decides.
    pub data: Vec<Location>,
    /// The data's format, CRS and columns, where it does not say.
    pub read: ReadOptions,
    /// The threads, and where rejected records go.
    pub run: RunOptions,
    /// A file to save the best layout in, for [`LayoutOptions::file`](super::LayoutOptions::file).
    pub output: Option<PathBuf>,
    /// Where to draw the candidates.
    pub map: MapOptions,
}

/// What advising found.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct AdviseReport {
    /// The layouts, and what each is predicted to read.
    pub advice: Advice,
    /// The records of the data that were left out.
    pub rejected: u64,
}

/// Finds the layout that reads the fewest bytes for the queries in `logs`. A path of `-` is standard input.
///
/// # Errors
/// If a log or the data cannot be read, no query reads the table, or a file cannot be written.
pub fn advise(
    logs: &[PathBuf],
    options: &AdviseOptions,
    observer: &Arc<dyn Observer>,
) -> Result<AdviseReport> {
    let (mut used, output) = (input_paths(logs, &options.data)?, options.output.as_deref());
    output.map_or(Ok(()), |path| files::check_output("output", path, &used))?;
    used.push(output);
    let used = options.map.apart_from(&used)?;
    let rejects = Rejects::create(options.run.rejects.as_deref(), &used, observer)?;

    let mut read = options.read.clone();
    read.threads = read.threads.or(options.run.threads);
    let data = options.data.iter().map(|data| data.clone().read_as(read.clone()));
    let resolved = options!(geoshard_lake::AdviseOptions {
        log: options.log.resolve(),
        engine: options.log.engine,
        data: data.collect(),
        threads: Some(options.run.threads()),
    });
    let adapter = LakeObserver::new(&**observer, rejects);
    let advice =
        adapter.finish(geoshard_lake::advise(logs, &resolved, &adapter).map_err(Into::into))?;
    check_cancelled(&**observer)?;

    output.map_or(Ok(()), |path| files::replace(path, advice.layout.to_json().as_bytes()))?;
    options.map.write(|| Page::of_advice(&advice))?;
    tell_unparsed(&**observer, &advice.log);
    tell_notes(&**observer, &advice.notes);
    let rejected = adapter.rejects().count();
    Ok(AdviseReport { advice, rejected })
}
