//! Feeds a producer from a file or a pipe.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{panic, thread};

use geoshard_io::{Reader, Rejected};
use geoshard_stream::{DeadLetter, Envelopes, Producer};

use crate::rejects::Rejects;
use crate::routing::fit_batches;
use crate::source::Source;
use crate::{Counts, JobError, Notice, Observer, Result};

/// The longest that a record waits for a batch to fill.
const LINGER: Duration = Duration::from_millis(20);
const SILENCE: Duration = Duration::from_millis(500);

/// What was taken from a pipe is nowhere else. So cancelling ends the reading, and never the pass.
struct Draining(Arc<dyn Observer>);

impl Observer for Draining {
    fn progress(&self, done: f64) {
        self.0.progress(done);
    }

    fn notice(&self, notice: Notice<'_>) {
        self.0.notice(notice);
    }
}

/// Keys on other threads, so that a pipe that says nothing holds up neither cancelling nor the producer.
pub(super) fn from_reader(
    mut source: Source,
    reader: Reader,
    mut rejects: Rejects,
    producer: &mut Producer,
) -> Result<Counts> {
    let (observer, is_file) = (source.observer.clone(), reader.progress().is_some());
    source.observer = Arc::new(Draining(observer.clone()));
    let mut keyer = producer.keyer();
    if let Some(format) = reader.format() {
        keyer = keyer.with_format(format);
    }
    let asked = observer.clone();
    let reader = fit_batches(reader, &keyer).until(move || asked.is_cancelled());
    let (sender, batches) = mpsc::sync_channel::<(Envelopes, Vec<Rejected>)>(4);
    let keying = thread::spawn(move || {
        source.pass_unparsed(
            reader,
            Some(&mut rejects),
            |raw, _, envelopes| match raw.parse() {
                Ok(record) => keyer.add(&record, envelopes),
                Err(fault) => match raw.unparsed() {
                    Ok(bytes) => keyer.add_unparsed(bytes, fault, envelopes),
                    Err(_) => Err(fault),
                },
            },
            |envelopes, rejected| sender.send((envelopes, rejected)).or(Err(JobError::Cancelled)),
        )
    });
    let (mut counts, mut pushed, mut last_batch) =
        (Counts::default(), Instant::now(), Instant::now());
    let counts = loop {
        match batches.recv_timeout(LINGER) {
            Ok((envelopes, rejected)) => {
                counts.records += (envelopes.iter().len() + rejected.len()) as u64;
                counts.rejected += rejected.len() as u64;
                for Rejected { file, place, rejection, bytes, .. } in rejected {
                    let origin = format!("{file}: {place}");
                    producer.reject(DeadLetter::new(origin, &rejection, bytes))?;
                }
                producer.send(&envelopes)?;
                last_batch = Instant::now();
            }
            Err(RecvTimeoutError::Timeout) if !observer.is_cancelled() => {
                last_batch = Instant::now();
            }
            // The reader is still waiting for a silent pipe.
            Err(RecvTimeoutError::Timeout) if last_batch.elapsed() > SILENCE => break counts,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                break keying.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?;
            }
        }
        if pushed.elapsed() >= LINGER {
            producer.push()?;
            pushed = Instant::now();
        }
    };
    if is_file && observer.is_cancelled() { Err(JobError::Cancelled) } else { Ok(counts) }
}
