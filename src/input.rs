//! The input of a command: its flags, and one pass over its records.

use std::fs::File;
use std::io::{self, IsTerminal, Seek};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use geoshard_core::{Record, Rejection};
use geoshard_io::Reader;
use indicatif::{ProgressBar, ProgressStyle};

use crate::exit::Outcome;
use crate::files::keep_apart;
use crate::rejects::{Rejected, Rejects};

const STDIN_NAME: &str = "standard input";

#[derive(clap::Args)]
pub struct InputFlags {
    /// A GeoJSON file (lines, RFC 8142, a FeatureCollection or bare geometries), or - for standard input
    input: PathBuf,

    /// Keep each rejected record's bytes and reason in this file, as JSON lines
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,

    /// Threads to use; the output is the same for any number [default: one a core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

/// How many records a pass met, and how many of them it rejected.
#[derive(Clone, Copy)]
pub struct Counts {
    pub records: u64,
    pub rejected: u64,
}

impl Counts {
    pub fn outcome(self) -> Outcome {
        if self.rejected == 0 { Outcome::Done } else { Outcome::Problems }
    }
}

impl InputFlags {
    pub fn path(&self) -> &Path {
        &self.input
    }

    pub fn rejects_path(&self) -> Option<&Path> {
        self.rejects.as_deref()
    }

    fn is_stdin(&self) -> bool {
        self.input == Path::new("-")
    }

    pub fn open(&self) -> Result<Reader> {
        Ok(if self.is_stdin() {
            Reader::from_stream(STDIN_NAME, io::stdin())
        } else {
            Reader::open(&self.input)?
        })
    }

    /// Gives a way to read the input many times. A pipe is first copied to a temporary file.
    pub fn rereadable(&self) -> Result<impl Fn() -> Result<Reader>> {
        let name =
            if self.is_stdin() { STDIN_NAME.to_owned() } else { self.input.display().to_string() };
        let spool = || -> io::Result<File> {
            let mut copy = tempfile::tempfile()?;
            match self.is_stdin() {
                true => io::copy(&mut io::stdin().lock(), &mut copy)?,
                false => io::copy(&mut File::open(&self.input)?, &mut copy)?,
            };
            Ok(copy)
        };
        let is_pipe = self.is_stdin()
            || self.input.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
        let copy = is_pipe
            .then(spool)
            .transpose()
            .with_context(|| format!("cannot copy {name} to a temporary file"))?;
        Ok(move || match &copy {
            None => self.open(),
            Some(copy) => {
                let mut file = copy.try_clone()?;
                file.rewind()?;
                Ok(Reader::from_file(&name, file)?)
            }
        })
    }

    /// Opens `--rejects`, unless it is the input or one of the `others` that the run uses.
    pub fn rejects(&self, others: &[Option<&Path>]) -> Result<Rejects> {
        if let Some(path) = &self.rejects {
            others
                .iter()
                .flatten()
                .chain([&self.path()])
                .try_for_each(|used| keep_apart("--rejects", path, used))?;
        }
        Rejects::create(self.rejects_path())
    }

    /// Folds each batch of records into a `T` on any thread, and hands those to `sink` in order,
    /// with whether the input has paused. With no `rejects`, bad records are passed over in silence.
    pub fn pass<T: Default + Send>(
        &self,
        reader: Reader,
        mut rejects: Option<&mut Rejects>,
        add: impl Fn(&Record<'_>, &mut T) -> Result<(), Rejection> + Sync,
        mut sink: impl FnMut(T, bool) -> Result<()> + Send,
    ) -> Result<Counts> {
        let threads = self.threads.and_then(|count| NonZeroUsize::new(count.into()));
        let threads =
            threads.or(std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN);
        let (name, bar) = (reader.name().to_owned(), progress_bar(reader.progress().is_some()));
        let mut records = 0;
        let outcome = reader.process(
            threads,
            |batch| {
                let (mut folded, mut rejected) = (T::default(), Vec::new());
                for raw in batch.iter() {
                    if let Err(rejection) = raw.parse().and_then(|record| add(&record, &mut folded))
                    {
                        rejected.push(Rejected::new(raw, rejection));
                    }
                }
                (folded, rejected, batch.iter().len(), batch.input_paused())
            },
            |(folded, rejected, count, paused), progress| {
                records += count as u64;
                bar.set_position((progress.unwrap_or(0.0) * 1000.0) as u64);
                if let Some(rejects) = rejects.as_mut().filter(|_| !rejected.is_empty()) {
                    bar.suspend(|| rejects.add(&name, &rejected))?;
                }
                sink(folded, paused)
            },
        );
        bar.finish_and_clear();
        outcome?;
        let rejected = rejects.map_or(0, |rejects| {
            rejects.summarize(records);
            rejects.count()
        });
        Ok(Counts { records, rejected })
    }
}

/// Drawn only on a terminal, and only where no data is being printed to it.
fn progress_bar(size_known: bool) -> ProgressBar {
    if !size_known || io::stdout().is_terminal() {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{wide_bar} {percent}% {eta}");
    ProgressBar::new(1000).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}
