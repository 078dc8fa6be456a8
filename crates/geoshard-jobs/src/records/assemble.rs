use std::io::Write;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use geoshard_core::{Unfinished, json_line};
use geoshard_io::{Batch, Place, RawRecord, ReadError, Reader};
use geoshard_stream::{Assembled, Assembler, AssemblyOptions, DeadLetter, Problem};

use crate::files::emit;
use crate::rejects::Rejects;
use crate::source::Source;
use crate::{Counts, InputOptions, JobError, Notice, Observer, Result};

/// How often a silent input is looked away from, to expire records and to ask the observer.
const TICK: Duration = Duration::from_millis(50);

/// Joins chunks into whole records again, and passes other records through.
///
/// Chunks may come in any order, and more than once. The counts are of the lines that were read, and
/// of the lines and unfinished records that were left out. On a pipe, cancelling is an end of the input.
///
/// # Errors
/// If the input, the output or the claim store fails.
pub fn assemble(
    input: &InputOptions,
    options: &AssemblyOptions,
    out: &mut (dyn Write + Send),
    observer: &Arc<dyn Observer>,
) -> Result<Counts> {
    let source = Source::new(input, observer);
    let reader = source.verbatim(source.open()?);
    let is_file = reader.progress().is_some();
    let mut joiner = Joiner {
        assembler: Assembler::new(input.topics.assembly(options)),
        name: reader.name().to_owned(),
        rejects: source.rejects(&[])?,
        observer,
        lines: Vec::new(),
    };
    let batches = read_ahead(reader);
    // Only time spent waiting for a pipe counts, so a slow reader of our output expires nothing.
    let (mut waited, mut records) = (Duration::ZERO, 0);
    let ended = loop {
        if observer.is_cancelled() {
            break if is_file { Err(JobError::Cancelled) } else { Ok(()) };
        }
        let started = Instant::now();
        let received = batches.recv_timeout(TICK);
        waited += if is_file { Duration::ZERO } else { started.elapsed() };
        let batch = match received {
            Ok(Ok(batch)) => batch,
            Ok(Err(error)) => break Err(error.into()),
            Err(RecvTimeoutError::Timeout) => Batch::default(),
            Err(RecvTimeoutError::Disconnected) => break Ok(()),
        };
        records += batch.iter().len() as u64;
        let added = batch.iter().try_for_each(|raw| joiner.add(raw, waited));
        emit(out, &joiner.lines).and(added)?;
        joiner.lines.clear();
        while let Some(unfinished) = joiner.assembler.expire(waited) {
            joiner.give_up(unfinished)?;
        }
    };
    while let Some(unfinished) = joiner.assembler.finish() {
        joiner.give_up(unfinished)?;
    }
    ended.map(|()| Counts { records, rejected: joiner.rejects.count(), lost: source.losses() })
}

struct Joiner<'a> {
    assembler: Assembler<Place>,
    /// The input's name.
    name: String,
    rejects: Rejects,
    observer: &'a Arc<dyn Observer>,
    /// The whole records of the current batch.
    lines: Vec<u8>,
}

impl Joiner<'_> {
    fn add(&mut self, raw: RawRecord<'_>, now: Duration) -> Result<()> {
        let bytes = raw.unparsed();
        let assembled = match bytes.clone() {
            Ok(bytes) => self.assembler.add(bytes, raw.place(), now)?,
            Err(rejection) => Assembled::Rejected(rejection),
        };
        let line = match assembled {
            Assembled::Passed => bytes.and_then(json_line),
            // Chunks that were pretty-printed join into a record that spans lines.
            Assembled::Whole(ref whole) if whole.contains(&b'\n') => json_line(whole),
            Assembled::Whole(whole) => return self.write_line(&whole),
            Assembled::Rejected(rejection) => Err(rejection),
            Assembled::Failed(unfinished) => return self.give_up(unfinished),
            _ => return Ok(()),
        };
        match line {
            Ok(line) => self.write_line(line.as_bytes()),
            Err(rejection) => self.rejects.add(&[raw.rejected(rejection)]),
        }
    }

    fn write_line(&mut self, record: &[u8]) -> Result<()> {
        self.lines.extend_from_slice(record);
        self.lines.push(b'\n');
        Ok(())
    }

    fn give_up(&mut self, unfinished: Unfinished<Place>) -> Result<()> {
        let source = format!("{}: {}", self.name, unfinished.origin);
        let letter = DeadLetter::of_fragments(source, &unfinished.rejection, unfinished.fragments);
        let kept = self.rejects.keep(&letter);
        self.observer.notice(Notice::Problem(&Problem::DeadLetter(letter)));
        kept
    }
}

/// On a thread of its own, so that a pipe that says nothing does not stop the timer.
fn read_ahead(mut reader: Reader) -> Receiver<Result<Batch, ReadError>> {
    let (sender, receiver) = mpsc::sync_channel(2);
    std::thread::spawn(move || {
        loop {
            let mut batch = Batch::default();
            let read = reader.read_batch(&mut batch);
            let has_more = matches!(read, Ok(true));
            if sender.send(read.map(|_| batch)).is_err() || !has_more {
                break;
            }
        }
    });
    receiver
}
