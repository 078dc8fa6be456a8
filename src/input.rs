//! The input of a command: its flags, and one pass over its records.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use geoshard_core::{Record, Rejection};
use geoshard_io::{Location, RawRecord, ReadOptions, Reader, Rejected};
use geoshard_jobs::{InputOptions, RunOptions, options};
use geoshard_stream::Topic;
use indicatif::{ProgressBar, ProgressStyle};

use crate::exit::{Outcome, tell, usage};
use crate::files::keep_outside_topic;
use crate::format_flags::FormatFlags;
use crate::rejects::Rejects;
use crate::topic_input::TopicInputFlags;

#[derive(clap::Args)]
pub struct InputFlags {
    /// A file of GeoJSON, JSON lines, CSV, Parquet, OSM PBF, Shapefile or FlatGeobuf, a directory of Parquet, an object store URL, a topic, or - for standard input
    input: OsString,

    #[command(flatten)]
    pub run: RunFlags,

    #[command(flatten)]
    pub format: FormatFlags,

    #[command(flatten)]
    pub topics: TopicInputFlags,
}

#[derive(clap::Args)]
pub struct RunFlags {
    /// Keep each rejected record's bytes and reason in this file, as JSON lines
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,

    /// Threads to use; the output is the same for any number [default: one a core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl RunFlags {
    pub fn job(&self) -> RunOptions {
        let threads = self.threads.and_then(|count| NonZeroUsize::new(count.into()));
        options!(RunOptions { rejects: self.rejects.clone(), threads })
    }

    pub fn rejects_path(&self) -> Option<&Path> {
        self.rejects.as_deref()
    }

    /// Opens `--rejects`, unless it is one of the files that the run uses.
    pub fn rejects(&self, used: &[Option<&Path>]) -> Result<Rejects> {
        Rejects::create(self.rejects_path(), used)
    }

    pub fn threads(&self) -> NonZeroUsize {
        let asked = self.threads.and_then(|count| NonZeroUsize::new(count.into()));
        asked.or(std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN)
    }
}

/// How many records a pass met, and how many of them it rejected.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub records: u64,
    pub rejected: u64,
    /// What an input topic could not deliver.
    pub lost: u64,
}

impl Counts {
    pub fn outcome(self) -> Outcome {
        Outcome::with_problems(self.rejected + self.lost)
    }
}

impl InputFlags {
    pub fn job(&self) -> Result<InputOptions> {
        Ok(options!(InputOptions {
            address: self.input.clone(),
            read: self.format.options(),
            topics: self.topics.job()?,
            run: self.run.job(),
        }))
    }

    pub fn path(&self) -> Option<&Path> {
        Some(Path::new(&self.input)).filter(|_| !self.input.to_string_lossy().contains("://"))
    }

    pub fn topic(&self) -> Result<Option<Topic>> {
        self.topics.topic(&self.input)
    }

    pub fn open(&self) -> Result<Reader> {
        self.open_as(self.format.options())
    }

    pub fn open_as(&self, options: ReadOptions) -> Result<Reader> {
        match self.topic()? {
            Some(topic) => Ok(self.topics.reader(&topic)?.converting(&options)),
            None => Ok(Reader::open(&self.location()?.read_as(options))?),
        }
    }

    /// Gives a way to read the input many times. A pipe is first copied to a temporary file.
    pub fn rereadable(&self) -> Result<impl Fn() -> Result<Reader>> {
        let file = match self.topic()? {
            Some(_) => None,
            None => Some(self.location()?.read_as(self.format.options()).rereadable()?),
        };
        Ok(move || file.as_ref().map_or_else(|| self.open(), |file| Ok(Reader::open(file)?)))
    }

    fn location(&self) -> Result<Location> {
        Location::parse(&self.input).map_err(usage)
    }

    /// Opens `--rejects`, unless it is the input or one of the `others` that the run uses.
    pub fn rejects(&self, others: &[Option<&Path>]) -> Result<Rejects> {
        if Topic::is_at(&self.input) {
            keep_outside_topic(self.run.rejects_path(), &self.input)?;
        }
        self.run.rejects(&[others, &[self.path(), self.topics.broker.path()]].concat())
    }

    /// Folds each batch of records into a `T` on any thread, and hands those to `sink` in order,
    /// with the records that it rejected. With no `rejects`, bad records are passed over in silence.
    pub fn pass<T: Default + Send>(
        &self,
        reader: Reader,
        rejects: Option<&mut Rejects>,
        add: impl Fn(&Record<'_>, &mut T) -> Result<(), Rejection> + Sync,
        sink: impl FnMut(T, Vec<Rejected>) -> Result<()> + Send,
    ) -> Result<Counts> {
        self.pass_unparsed(reader, rejects, |raw, _, folded| add(&raw.parse()?, folded), sink)
    }

    /// As [`pass`](Self::pass), before validation. `add` is also told how many records came earlier.
    pub fn pass_unparsed<T: Default + Send>(
        &self,
        reader: Reader,
        mut rejects: Option<&mut Rejects>,
        add: impl Fn(RawRecord<'_>, u64, &mut T) -> Result<(), Rejection> + Sync,
        mut sink: impl FnMut(T, Vec<Rejected>) -> Result<()> + Send,
    ) -> Result<Counts> {
        if rejects.is_some() {
            reader.notes().iter().for_each(|note| tell(format!("note: {note}")));
        }
        // A bar would garble the data that `key` prints to the same terminal.
        let bar = progress_bar(reader.progress().is_some() && !io::stdout().is_terminal());
        let (mut records, late_notes) = (0, reader.late_notes());
        let outcome = reader.process(
            self.run.threads(),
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
                records += count as u64;
                bar.set_position((progress.unwrap_or(0.0) * 1000.0) as u64);
                if let Some(rejects) = rejects.as_mut().filter(|_| !rejected.is_empty()) {
                    bar.suspend(|| rejects.add(&rejected))?;
                }
                sink(folded, rejected)
            },
        );
        bar.finish_and_clear();
        outcome?;
        let rejected = rejects.map_or(0, |rejects| {
            late_notes.all().iter().for_each(|note| tell(format!("note: {note}")));
            rejects.summarize(records);
            rejects.count()
        });
        Ok(Counts { records, rejected, lost: self.topics.losses() })
    }
}

/// A bar of 1,000 steps, drawn only if standard error is a terminal.
pub fn progress_bar(wanted: bool) -> ProgressBar {
    if !wanted {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{wide_bar} {percent}% {eta}");
    ProgressBar::new(1000).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}
