//! The input of a workflow, which is a file or a topic, and one pass over its records.

use std::ffi::OsString;
use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use geoshard_core::{Record, Rejection};
use geoshard_io::{Input, JsonFormat, Location, Place, RawRecord, ReadOptions, Reader, Rejected};
use geoshard_stream::{Consumer, ConsumerOptions, Message, Polled, Topic};

use crate::files::keep_outside_topic;
use crate::formats::{json_options, stored_format};
use crate::rejects::Rejects;
use crate::topics::TopicOptions;
use crate::{JobError, JsonRecords, Notice, Observer, Result};

/// What a workflow reads.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct InputOptions {
    /// A file, directory or glob of any format, a URL, a topic, or `-` for standard input.
    pub address: OsString,
    /// Its format, CRS and columns, where it does not say.
    pub read: ReadOptions,
    /// How to reach it if it is a topic, and any other topic of the workflow.
    pub topics: TopicOptions,
    /// The threads, and where rejected records go.
    pub run: RunOptions,
}

/// What any pass over records takes.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// A file to keep each rejected record's bytes and reason in, as JSON lines.
    pub rejects: Option<PathBuf>,
    /// The result is the same for any number. The default is one a core.
    pub threads: Option<NonZeroUsize>,
}

/// How many records a pass met, and how many it left out.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// All that were read.
    pub records: u64,
    /// Those that were rejected.
    pub rejected: u64,
    /// How often an input topic could not deliver something.
    pub lost: u64,
}

impl InputOptions {
    /// With the default options.
    pub fn at(address: impl Into<OsString>) -> Self {
        Self { address: address.into(), ..Self::default() }
    }

    /// The path, unless it is a URL.
    pub fn path(&self) -> Option<&Path> {
        Some(Path::new(&self.address)).filter(|_| !self.address.to_string_lossy().contains("://"))
    }
}

impl RunOptions {
    pub(crate) fn threads(&self) -> NonZeroUsize {
        self.threads.or(std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN)
    }
}

impl Counts {
    /// How much is missing from the result.
    pub fn left_out(&self) -> u64 {
        self.rejected + self.lost
    }
}

/// Where a message was, and why it could not be decoded.
pub(crate) type Decoded = (Place, Option<Rejection>);

/// What is wrong with a record. It fails where the record is not at fault.
pub(crate) fn fault_of<T>(outcome: Result<T, Rejection>) -> io::Result<Option<Rejection>> {
    match outcome.err() {
        Some(rejection) if !rejection.blames_record() => Err(io::Error::other(rejection)),
        fault => Ok(fault),
    }
}

/// An input while a workflow reads it.
#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) options: InputOptions,
    pub(crate) observer: Arc<dyn Observer>,
    /// How often the last reader of a topic had to go past something.
    losses: Arc<AtomicU64>,
    /// The record format of the topic that the records go to, for an input that has none of its own.
    pub(crate) target_format: Option<String>,
}

impl Source {
    pub(crate) fn new(options: &InputOptions, observer: &Arc<dyn Observer>) -> Self {
        let (mut options, observer) = (options.clone(), observer.clone());
        options.read.threads = options.read.threads.or(options.run.threads);
        if Topic::is_at(&options.address) {
            options.read.schemas = options.topics.schemas.clone().or(options.read.schemas);
        }
        Self { options, observer, losses: Arc::default(), target_format: None }
    }

    pub(crate) fn topic(&self) -> Result<Option<Topic>> {
        self.options.topics.existing(&self.options.address)
    }

    /// For an input that is no topic.
    pub(crate) fn file(&self) -> Result<Input> {
        let location = Location::parse(&self.options.address).map_err(JobError::option)?;
        Ok(location.read_as(self.options.read.clone()))
    }

    /// A topic is read up to its current end.
    pub(crate) fn open(&self) -> Result<Reader> {
        match self.topic()? {
            Some(topic) => self.open_topic(&topic, ConsumerOptions::default(), |_| ()),
            None => self.open_file(&self.file()?),
        }
    }

    fn open_file(&self, file: &Input) -> Result<Reader> {
        self.by_format(Reader::open(file)?, self.target_format.as_deref())
    }

    /// Its options, with any schema that a topic has stored, since that declares the types of columns.
    pub(crate) fn with_schemas_of(&self, stored: Option<&str>) -> Result<ReadOptions> {
        let mut options = self.options.read.clone();
        options.schemas = crate::formats::plain_options(stored, &options)?.schemas;
        Ok(options)
    }

    pub(crate) fn by_format(&self, reader: Reader, stored: Option<&str>) -> Result<Reader> {
        Ok(match stored {
            Some(_) => reader.with_plain_options(&json_options(stored, &self.options.read)?),
            None => reader,
        })
    }

    /// For a workflow that passes any JSON through untouched, unless it is asked to reproject.
    pub(crate) fn verbatim(&self, reader: Reader) -> Reader {
        if self.options.read.crs.is_some() { reader } else { reader.verbatim() }
    }

    /// Reads whole events, from where `options` start. `note` sees each.
    pub(crate) fn open_topic(
        &self,
        topic: &Topic,
        options: ConsumerOptions,
        mut note: impl FnMut(Message<'_>) + Send + 'static,
    ) -> Result<Reader> {
        let (mut consumer, source) = (self.consumer(topic, options)?, self.clone());
        self.read_events(topic, move |format, bytes| {
            let mut take = |message: Message<'_>| {
                if message.is_tombstone() || message.is_retraction() {
                    return Ok(None);
                }
                note(message);
                let decoded = format.decode(message.payload());
                bytes.extend_from_slice(decoded.as_deref().unwrap_or(message.value()));
                Ok(Some((
                    Place::in_topic(message.partition(), message.offset()),
                    fault_of(decoded)?,
                )))
            };
            source.next_event(&mut consumer, &mut take, || Ok(()))
        })
    }

    /// A consumer that stops at the topic's current end.
    pub(crate) fn consumer(&self, topic: &Topic, mut options: ConsumerOptions) -> Result<Consumer> {
        (options.until_end, options.assembly.claim_store) = (true, self.options.topics.claims());
        self.losses.store(0, Relaxed);
        Ok(topic.consumer(&options)?)
    }

    /// Reads what `next` takes from a [consumer](Self::consumer) that is open, by the topic's record format.
    pub(crate) fn read_events(
        &self,
        topic: &Topic,
        mut next: impl FnMut(&JsonFormat, &mut Vec<u8>) -> io::Result<Option<Decoded>> + Send + 'static,
    ) -> Result<Reader> {
        // A format is stored before its first record, so this covers all up to the end just noted.
        let stored = stored_format(&topic.current()?)?.or(self.target_format.clone());
        let format =
            JsonRecords::of_messages("the topic", stored.as_deref(), &self.options.read)?.format;
        let reader = Reader::from_decoded(topic.to_string(), move |bytes| next(&format, bytes));
        self.by_format(
            reader.converting(&self.with_schemas_of(stored.as_deref())?),
            stored.as_deref(),
        )
    }

    /// What `take` makes of the next message that it does not pass over. It tells of problems on the way, and
    /// `go_on` is asked before each poll.
    pub(crate) fn next_event<T>(
        &self,
        consumer: &mut Consumer,
        mut take: impl FnMut(Message<'_>) -> io::Result<Option<T>>,
        go_on: impl Fn() -> io::Result<()>,
    ) -> io::Result<Option<T>> {
        loop {
            go_on()?;
            match consumer.poll().map_err(io::Error::other)? {
                Polled::Message(message) => {
                    if let Some(taken) = take(message)? {
                        return Ok(Some(taken));
                    }
                }
                Polled::Problem(problem) => {
                    self.observer.notice(Notice::Problem(&problem));
                    self.losses.fetch_add(problem.is_loss().into(), Relaxed);
                }
                Polled::End => return Ok(None),
                _ => {}
            }
        }
    }

    pub(crate) fn losses(&self) -> u64 {
        self.losses.load(Relaxed)
    }

    /// Gives a way to read the input many times. A pipe is first copied to a temporary file.
    pub(crate) fn rereadable(&self) -> Result<impl Fn() -> Result<Reader>> {
        let file = match self.topic()? {
            Some(_) => None,
            None => Some(self.file()?.rereadable()?),
        };
        Ok(move || file.as_ref().map_or_else(|| self.open(), |file| self.open_file(file)))
    }

    /// Opens the file of rejects, unless it is the input or one of the `others` that the run uses.
    pub(crate) fn rejects(&self, others: &[Option<&Path>]) -> Result<Rejects> {
        let InputOptions { address, topics, run, .. } = &self.options;
        if Topic::is_at(address) {
            keep_outside_topic(run.rejects.as_deref(), address)?;
        }
        let used = [others, &[self.options.path(), topics.settings_file.as_deref()]].concat();
        Rejects::create(run.rejects.as_deref(), &used, &self.observer)
    }

    /// Folds each batch of records into a `T` on any thread, and hands those to `sink` in order,
    /// with the records that it rejected. With no `rejects`, bad records are passed over in silence.
    pub(crate) fn pass<T: Default + Send>(
        &self,
        reader: Reader,
        rejects: Option<&mut Rejects>,
        add: impl Fn(&Record<'_>, &mut T) -> Result<(), Rejection> + Sync,
        sink: impl FnMut(T, Vec<Rejected>) -> Result<()> + Send,
    ) -> Result<Counts> {
        self.pass_unparsed(reader, rejects, |raw, _, folded| add(&raw.parse()?, folded), sink)
    }

    /// As [`pass`](Self::pass), before validation. `add` is also told how many records came earlier.
    pub(crate) fn pass_unparsed<T: Default + Send>(
        &self,
        reader: Reader,
        mut rejects: Option<&mut Rejects>,
        add: impl Fn(RawRecord<'_>, u64, &mut T) -> Result<(), Rejection> + Sync,
        mut sink: impl FnMut(T, Vec<Rejected>) -> Result<()> + Send,
    ) -> Result<Counts> {
        let (observer, is_told) = (&self.observer, rejects.is_some());
        let tell = |notes: &[String]| {
            notes.iter().filter(|_| is_told).for_each(|note| observer.notice(Notice::Note(note)));
        };
        tell(reader.notes());
        let (mut records, late_notes, mut told) = (0, reader.late_notes(), 0);
        // A feed may never end, so these cannot wait for that.
        let mut tell_late_notes = || {
            let notes = late_notes.all();
            tell(&notes[std::mem::replace(&mut told, notes.len())..]);
        };
        let outcome = reader.process(
            self.options.run.threads(),
            |batch| {
                let (mut folded, mut rejected) = (T::default(), Vec::new());
                for (position, raw) in (batch.records_before()..).zip(batch.iter()) {
                    if let Err(rejection) = add(raw, position, &mut folded) {
                        rejected.push(raw.rejected(rejection));
                    }
                }
                (folded, rejected, batch.iter().len())
            },
            |(folded, rejected, count), progress| {
                if observer.is_cancelled() {
                    return Err(JobError::Cancelled);
                }
                records += count as u64;
                progress.inspect(|&done| observer.progress(done));
                tell_late_notes();
                if let Some(rejects) = rejects.as_mut().filter(|_| !rejected.is_empty()) {
                    rejects.add(&rejected)?;
                }
                sink(folded, rejected)
            },
        );
        observer.progress(1.0);
        outcome?;
        tell_late_notes();
        rejects.as_ref().inspect(|rejects| rejects.summarize(records));
        Ok(Counts {
            records,
            rejected: rejects.map_or(0, |rejects| rejects.count()),
            lost: self.losses(),
        })
    }
}
