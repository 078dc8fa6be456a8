//! Writing a lake from files and topics.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use geoshard_io::{Input, Location, ReadOptions, Table};
use geoshard_lake::distributed::Driver;
use geoshard_lake::{Mode, Observer as _, Written};
use serde::Serialize;

use super::LayoutOptions;
use super::observer::{LakeObserver, tell_notes};
use super::rules::{at_most_one, require};
use crate::files::{folder_of, keep_outside_topic};
use crate::rejects::Rejects;
use crate::source::Source;
use crate::topics::TopicOptions;
use crate::{InputOptions, Observer, Result, RunOptions, options};

/// How to write a lake. By default, one that exists is refused.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct WriteOptions {
    /// Replaces the lake if it exists.
    pub overwrite: bool,
    /// Adds files under the lake's stored layout. Inputs that were appended before are left out.
    pub append: bool,
    /// With `append`, adds the inputs even if they were appended before.
    pub again: bool,
    /// Works out the partitions, and writes nothing.
    pub dry_run: bool,
    /// The partitions, sizes and encodings.
    pub layout: LayoutOptions,
    /// About the most bytes that the writer holds in memory. The default is 2 GB.
    pub memory: Option<u64>,
    /// The inputs' format, CRS and columns, where they do not say.
    pub read: ReadOptions,
    /// How to reach the inputs that are topics.
    pub topics: TopicOptions,
    /// The threads, and where rejected records go.
    pub run: RunOptions,
}

/// What a write did, or in a dry run would do.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct WriteReport {
    /// What was added to the lake.
    #[serde(flatten)]
    pub written: Written,
    /// The records that could not be parsed or reprojected.
    pub rejected: u64,
    /// How often an input topic could not deliver something.
    pub lost: u64,
}

/// Writes the rows of `inputs` to a lake, all or nothing. Each is an [address](InputOptions::address).
/// A topic is read up to its current end.
///
/// # Errors
/// If an option is wrong, an input cannot be read, what is at `lake` rules it out, or a write fails.
pub fn write(
    inputs: &[impl AsRef<OsStr>],
    lake: &Location,
    options: &WriteOptions,
    observer: &Arc<dyn Observer>,
) -> Result<WriteReport> {
    require(!inputs.is_empty(), "a lake needs at least one input")?;
    let resolved = options.resolve(lake)?;
    let sources = Vec::from_iter(inputs.iter().map(|one| options.source(one.as_ref(), observer)));
    let adapter = LakeObserver::new(&**observer, options.rejects(&sources, lake, observer)?);
    let tables: Result<Vec<_>> = sources.iter().map(|source| as_file(source, &adapter)).collect();
    let written = adapter.finish(
        tables.and_then(|tables| Ok(geoshard_lake::write(&tables, lake, &resolved, &adapter)?)),
    )?;

    let rejects = adapter.rejects();
    let rejected = rejects.count();
    if rejected > 0 {
        rejects.summarize(written.rows + rejected);
    }
    tell_notes(&**observer, &written.notes);
    Ok(WriteReport { written, rejected, lost: sources.iter().map(Source::losses).sum() })
}

/// For the Python package's Spark job, whose tasks write the rows. It may change in any release.
///
/// # Errors
/// As [`write()`], for all that can be told without the rows.
pub fn begin_distributed_write(
    table: &Table,
    lake: &Location,
    options: &WriteOptions,
) -> Result<Driver> {
    Ok(Driver::begin(table, lake, &options.resolve(lake)?)?)
}

/// The writer reads an input in parts, so a topic is first read into a table.
fn as_file(source: &Source, adapter: &LakeObserver<'_>) -> Result<Input> {
    match source.topic()? {
        Some(_) => Ok(Location::copy_of(source.open()?, &mut |records| adapter.rejected(records))?),
        None => source.file(),
    }
}

impl WriteOptions {
    fn resolve(&self, lake: &Location) -> Result<geoshard_lake::WriteOptions> {
        let is_unnamed = |path: &Path| path.as_os_str().is_empty() || path == Path::new("-");
        require(
            !lake.local_path().is_some_and(is_unnamed),
            "a lake is a directory or an object store URL",
        )?;
        let mode = self.mode()?;
        let mut options = self.layout.resolve()?;
        (options.mode, options.dry_run) = (mode, self.dry_run);
        (options.memory, options.threads) = (self.memory, Some(self.run.threads()));
        Ok(options)
    }

    fn mode(&self) -> Result<Mode> {
        at_most_one(&[("overwrite", self.overwrite), ("append", self.append)])?;
        require(self.append || !self.again, "`again=` needs `append=`")?;
        Ok(match self {
            Self { overwrite: true, .. } => Mode::Overwrite,
            Self { again: true, .. } => Mode::AppendAgain,
            Self { append: true, .. } => Mode::Append,
            _ => Mode::Create,
        })
    }

    fn source(&self, address: &OsStr, observer: &Arc<dyn Observer>) -> Source {
        let input = options!(InputOptions {
            address: address.to_owned(),
            read: self.read.clone(),
            topics: self.topics.clone(),
            run: self.run.clone(),
        });
        Source::new(&input, observer)
    }

    /// Opens the file of rejects, unless that would harm the lake or something that the write reads.
    fn rejects(
        &self,
        sources: &[Source],
        lake: &Location,
        observer: &Arc<dyn Observer>,
    ) -> Result<Rejects> {
        let (path, real) = (self.run.rejects.as_deref(), |path: &Path| path.canonicalize().ok());
        let folders = path.map(folder_of).and_then(real).zip(lake.local_path().and_then(real));
        require(
            !folders.is_some_and(|(folder, lake)| folder.starts_with(lake)),
            "`rejects=` must lie outside the lake",
        )?;
        let mut used = Vec::from(self.layout.paths());
        used.push(self.topics.settings_file.as_deref());
        for source in sources {
            if source.topic()?.is_some() {
                keep_outside_topic(path, &source.options.address)?;
            }
            used.push(source.options.path());
        }
        Rejects::create(path, &used, observer)
    }
}
