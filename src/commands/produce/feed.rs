//! Feeds a producer, from a file or a pipe, or from another topic.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use geoshard_io::{JsonConverter, Reader, Rejected};
use geoshard_stream::{Consumer, DeadLetter, Envelopes, Keyer, Polled, Problem, Producer};

use crate::exit::tell;
use crate::input::{Counts, InputFlags};
use crate::rejects::Rejects;
use crate::signals::Stop;
use crate::topic_input::report;

/// The longest that a record waits for a batch to fill.
const LINGER: Duration = Duration::from_millis(20);
const SILENCE: Duration = Duration::from_millis(500);

const CUT_SHORT: &str = "a signal came before the end of the input";

/// Keys on other threads, so that a pipe that says nothing holds up neither signals nor the producer.
pub fn from_reader(
    input: &'static InputFlags,
    reader: Reader,
    mut rejects: Rejects,
    keyer: Keyer,
    producer: &mut Producer,
) -> Result<Counts> {
    let (stop, is_file) = (Stop::on_signals()?, reader.progress().is_some());
    let reader = reader.with_stop(stop.flag());
    let (sender, batches) = mpsc::sync_channel::<(Envelopes, Vec<Rejected>)>(4);
    let keying = std::thread::spawn(move || {
        input.pass(
            reader,
            Some(&mut rejects),
            |record, envelopes| keyer.add(record, envelopes),
            |envelopes, rejected| {
                sender.send((envelopes, rejected)).map_err(|_| anyhow!("stopped"))
            },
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
                    producer.reject(DeadLetter::new(
                        format!("{file}: {place}"),
                        &rejection,
                        bytes,
                    ))?;
                }
                producer.send(&envelopes)?;
                last_batch = Instant::now();
            }
            Err(RecvTimeoutError::Timeout) if !stop.is_asked() => last_batch = Instant::now(),
            // What was taken from a pipe is nowhere else, so it is sent. A silent pipe is left.
            Err(RecvTimeoutError::Timeout) if last_batch.elapsed() > SILENCE => break counts,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                break keying.join().map_err(|_| anyhow!("a thread failed"))??;
            }
        }
        if pushed.elapsed() >= LINGER {
            producer.push()?;
            pushed = Instant::now();
        }
    };
    ensure!(!(is_file && stop.is_asked()), CUT_SHORT);
    Ok(counts)
}

/// Commits only what the target has acknowledged.
pub fn from_topic(
    mut consumer: Consumer,
    keeps_place: bool,
    converter: &JsonConverter,
    mut rejects: Rejects,
    keyer: &Keyer,
    producer: &mut Producer,
) -> Result<Counts> {
    let (stop, mut counts) = (Stop::on_signals()?, Counts::default());
    loop {
        let polled = consumer.poll()?;
        let (is_due, is_last) =
            (matches!(polled, Polled::CommitDue), stop.is_asked() || matches!(polled, Polled::End));
        match polled {
            Polled::Message(message) => {
                counts.records += 1;
                let made = converter.convert(message.value());
                let record = made.as_ref().map(|made| made.as_deref().unwrap_or(message.value()));
                if let Some(letter) =
                    producer.relay_as(message, record.map_err(Clone::clone), keyer)?
                {
                    counts.rejected += 1;
                    tell(format!("rejected: {letter}"));
                    rejects.keep(&letter)?;
                }
            }
            Polled::Problem(problem) => {
                counts.lost += report(&problem);
                if let Problem::DeadLetter(letter) = &problem {
                    rejects.keep(letter)?;
                }
            }
            _ => producer.push()?,
        }
        if is_due || is_last {
            producer.flush()?;
            consumer.commit()?;
        }
        if is_last {
            ensure!(keeps_place || !stop.is_asked(), CUT_SHORT);
            return Ok(counts);
        }
    }
}
