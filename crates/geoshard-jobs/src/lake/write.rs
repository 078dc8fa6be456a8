//! Writing a lake from files and topics.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use geoshard_io::{Location, ReadOptions, Rejected, Table};
use geoshard_lake::distributed::Driver;
use geoshard_lake::{Feed, FeedRows, Intake, LakeError, MaxRejects, Mode, Offsets, Written};
use geoshard_stream::Topic;
use serde::Serialize;

use super::observer::{LakeObserver, tell_notes};
use super::rules::{at_most_one, require};
use super::sink::{self, FollowOptions, Sink};
use super::{LayoutOptions, topic_flags};
use crate::files::{keep_outside_topic, lies_in};
use crate::rejects::Rejects;
use crate::service::{Service, is_outage};
use crate::source::Source;
use crate::topics::TopicOptions;
use crate::topics::rows::{MessageColumn, RowMaker};
use crate::{InputOptions, JobError, Observer, Result, RunOptions, options};

/// How to write a lake. By default, one that exists is refused.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct WriteOptions {
    /// Replaces the lake if it exists.
    pub overwrite: bool,
    /// Adds files under the lake's stored layout. What it has taken of the inputs before is left out.
    pub append: bool,
    /// With `append`, adds the inputs even if they were appended before.
    pub again: bool,
    /// With `append`, the columns whose values identify a row. It replaces any row that has the same.
    pub upsert_by: Vec<String>,
    /// With `append`, replaces all the rows of each partition that the inputs have.
    pub replace_partitions: bool,
    /// With `append`, names the inputs. Those of a name that the lake has taken before are left out.
    pub batch_id: Option<String>,
    /// How many records may be rejected. The default is none if the lake exists, and otherwise any number.
    pub max_rejects: Option<MaxRejects>,
    /// Lets an append rewrite more than 1 GB of older files, where they need a new column, type or key.
    pub allow_rewrite: bool,
    /// Says that no engine reads the lake now. A Hive lake in an object store needs it to replace files.
    pub no_readers: bool,
    /// Files under this directory hold a caller's rows for the moment, and are not remembered.
    #[doc(hidden)]
    pub temporary: Option<PathBuf>,
    /// With `append` and one topic as the input, goes on until it is cancelled. It is then a sink.
    pub follow: Option<FollowOptions>,
    /// Adds these columns to the rows of topics.
    pub add_columns: Vec<MessageColumn>,
    /// Works out the partitions, and writes nothing.
    pub dry_run: bool,
    /// The partitions, sizes and encodings.
    pub layout: LayoutOptions,
    /// About the most bytes that the writer holds in memory. The default is 2 GB, and for a sink 128 MB.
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
/// A topic is read from where the lake left it, up to its current end, unless it is [followed](WriteOptions::follow).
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
    options.mode()?;
    if let Some(follow) = &options.follow {
        return options.sink(inputs, lake, follow, observer);
    }
    let (options, topic_options) = &topic_flags::recall(inputs, lake, options)?;
    let mut resolved = options.resolve(lake)?;
    resolved.topic_options.clone_from(topic_options);
    let sources = Vec::from_iter(inputs.iter().map(|one| options.source(one.as_ref(), observer)));
    let adapter = LakeObserver::new(&**observer, options.rejects(&sources, lake, observer)?);
    let (mut files, mut topics) = (Vec::new(), Vec::new());
    for source in &sources {
        match source.topic()? {
            Some(topic) => topics.push(TopicFeed(source, topic, options.row_maker())),
            None => files.push(source.file()?),
        }
    }
    require(
        options.add_columns.is_empty() || !topics.is_empty(),
        "`add_columns=` needs a topic as an input",
    )?;
    let feeds = Vec::from_iter(topics.iter().map(|topic| topic as &dyn Feed));
    let written = geoshard_lake::write_with_feeds(&files, &feeds, lake, &resolved, &adapter);
    let written = adapter.finish(written.map_err(JobError::from));

    let rejects = adapter.rejects();
    let rejected = rejects.count();
    let records = match &written {
        Ok(written) => written.rows + rejected,
        Err(JobError::Lake(LakeError::Rejects { records, .. })) => *records,
        Err(_) => 0,
    };
    if rejected > 0 && records > 0 {
        rejects.summarize(records);
    }
    let written = written?;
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
    sources: (bool, &[i64]),
) -> Result<Driver> {
    Ok(Driver::begin(table, lake, &options.resolve(lake)?, sources)?)
}

struct TopicFeed<'a>(&'a Source, Topic, RowMaker);

impl Feed for TopicFeed<'_> {
    fn read(
        &self,
        stored: &Offsets,
        _: &Intake<'_>,
        rejected: &mut dyn FnMut(&[Rejected]) -> io::Result<()>,
    ) -> io::Result<FeedRows> {
        self.0.topic_rows(&self.1, stored, &self.2, rejected).map_err(io::Error::other)
    }
}

impl WriteOptions {
    fn sink(
        &self,
        inputs: &[impl AsRef<OsStr>],
        lake: &Location,
        follow: &FollowOptions,
        observer: &Arc<dyn Observer>,
    ) -> Result<WriteReport> {
        require(self.append, "`follow=` needs `append=`")?;
        let others = [
            ("again", self.again),
            ("replace_partitions", self.replace_partitions),
            ("batch_id", self.batch_id.is_some()),
            ("dry_run", self.dry_run),
        ];
        others.into_iter().try_for_each(|other| at_most_one(&[("follow", true), other]))?;
        require(
            !follow.commit_every.is_zero() && follow.commit_size > 0,
            "`commit_every=` and `commit_size=` must be above 0",
        )?;
        let ([address], Some(topic)) = (inputs, self.topics.existing(inputs[0].as_ref())?) else {
            return Err(JobError::option("`follow=` needs one topic as the input"));
        };
        let (mut write, mut service) =
            (self.resolve(lake)?, Service::new(observer, self.max_rejects));
        service.rejects =
            Some(self.rejects(&[self.source(address.as_ref(), observer)], lake, observer)?);
        let recall = |_: &mut Service| topic_flags::recall(inputs, lake, self);
        let mut written = Written::default();
        if let Some((options, remembered)) = service.outlast_outages(recall, is_outage)? {
            (write.upsert_by, write.topic_options) = (options.upsert_by.clone(), remembered);
            // A new field must not stop it, and it has no other record for the write to reject.
            (write.is_continuous, write.allow_rewrite, write.max_rejects) = (true, true, None);
            write.memory = write.memory.or(Some(sink::USUAL_MEMORY));
            let (source, maker) =
                (&options.source(address.as_ref(), observer), options.row_maker());
            written = Sink { source, topic, lake, write, follow, maker }.run(&mut service)?;
        }
        Ok(WriteReport { written, rejected: service.status.rejected, lost: service.status.lost })
    }

    fn row_maker(&self) -> RowMaker {
        let (upsert_by, mut columns) = (self.upsert_by.clone(), self.add_columns.clone());
        columns.sort_by_key(|column| *column as u8);
        columns.dedup();
        RowMaker { upsert_by, columns, is_continuous: self.follow.is_some() }
    }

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
        (options.upsert_by, options.replace_partitions) =
            (self.upsert_by.clone(), self.replace_partitions);
        (options.batch_id, options.temporary) = (self.batch_id.clone(), self.temporary.clone());
        (options.max_rejects, options.allow_rewrite) = (self.max_rejects, self.allow_rewrite);
        options.no_readers = self.no_readers;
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
        let path = self.run.rejects.as_deref();
        require(
            !path.is_some_and(|path| lies_in(path, lake)),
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
