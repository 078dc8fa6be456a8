//! A consumer that reads one step for each call, so that a commit covers just what Python has seen.

use std::ffi::OsString;
use std::sync::{Mutex, PoisonError};

use geoshard_jobs::topics::Subscription;
use geoshard_jobs::{options, units};
use geoshard_stream::{self as stream, Polled};
use pyo3::prelude::*;

use crate::error::Result;
use crate::keywords::Keywords;
use crate::worker::{Pending, Worker};

/// The members of a `geoshard.Message`, in order. Those that a relay carries are the last, together.
type Members =
    (Vec<u8>, Option<String>, u32, u64, Option<String>, Option<String>, bool, String, Carried);
type Carried = (Option<Vec<u8>>, Vec<(String, Option<Vec<u8>>)>, Option<u64>, bool, bool);

#[derive(IntoPyObject)]
enum Step {
    Message(Members),
    Problem((String,)),
    /// Each topic's address, with the partitions that were revoked and assigned.
    Reassigned(Vec<(String, Vec<u32>, Vec<u32>)>),
    /// `due`, `idle` or `end`.
    Other(&'static str),
}

fn step(consumer: &mut stream::Consumer) -> anyhow::Result<Step> {
    Ok(match consumer.poll()? {
        Polled::Message(message) => Step::Message((
            message.value().to_vec(),
            message.key().map(|key| String::from_utf8_lossy(key).into_owned()),
            message.partition(),
            message.offset(),
            message.event_id().map(str::to_owned),
            message.delivery_id().map(str::to_owned),
            message.is_halo(),
            message.topic().to_string(),
            (
                message.source_key().map(|key| key.value.to_vec()),
                message
                    .headers()
                    .map(|(name, value)| {
                        (String::from_utf8_lossy(name).into(), value.map(Vec::from))
                    })
                    .collect(),
                message.timestamp_ms(),
                message.is_tombstone(),
                message.is_retraction(),
            ),
        )),
        Polled::Problem(problem) => Step::Problem((problem.to_string(),)),
        Polled::CommitDue => Step::Other("due"),
        Polled::End => Step::Other("end"),
        _ => Step::Other("idle"),
    })
}

struct Reading {
    consumer: stream::Consumer,
    /// How many messages the thread has taken from it.
    handed: u64,
    /// A step that waits until Python has heard of the reassignments that came with it.
    held: Option<Step>,
}

impl Reading {
    fn step(&mut self) -> anyhow::Result<Step> {
        if let Some(held) = self.held.take() {
            return Ok(held);
        }
        let step = step(&mut self.consumer)?;
        self.handed += u64::from(matches!(step, Step::Message(_)));
        let changes = self.consumer.reassignments();
        if changes.is_empty() {
            return Ok(step);
        }
        self.held = Some(step);
        Ok(Step::Reassigned(
            changes.into_iter().map(|own| (own.topic, own.revoked, own.assigned)).collect(),
        ))
    }

    /// Ctrl-C may have come between a message and Python. It must then be delivered again.
    fn commit(&mut self, taken: u64) -> anyhow::Result<()> {
        if self.handed == taken {
            self.consumer.commit()?;
        }
        Ok(())
    }
}

#[pyclass(frozen, module = "geoshard._native")]
pub struct Consumer {
    worker: Worker<Reading>,
    /// A step whose wait was interrupted.
    pending: Mutex<Option<Pending<Step>>>,
}

#[pymethods]
impl Consumer {
    #[new]
    fn new(py: Python<'_>, address: OsString, keywords: Keywords<'_>) -> Result<Self> {
        let numbers = |all: &str| all.split(',').map(|one| one.trim().parse::<u32>()).collect();
        let subscription = options!(Subscription {
            address,
            topics: keywords.topics()?,
            group: keywords.get("group")?,
            until_end: keywords.flag("until_end")?,
            follow: keywords.flag("follow")?,
            partitions: keywords.with("partition", numbers)?.unwrap_or_default(),
            bbox: keywords.with("bbox", units::window)?,
            columns: keywords.read()?,
            parts: keywords.flag("parts")?,
            with_halo: keywords.flag("with_halo")?,
            assembly: keywords.assembly()?,
        });
        let open =
            move || Ok(Reading { consumer: subscription.consumer()?, handed: 0, held: None });
        Ok(Self { worker: Worker::start(py, open, |_| ())?, pending: Mutex::default() })
    }

    fn step(&self, py: Python<'_>) -> Result<Step> {
        let slot = || self.pending.lock().unwrap_or_else(PoisonError::into_inner);
        let interrupted = slot().take();
        let mut pending = match interrupted {
            Some(pending) => pending,
            None => self.worker.begin(Reading::step)?,
        };
        let answer = pending.wait(py);
        Ok(answer.inspect_err(|_| *slot() = Some(pending))??)
    }

    /// `taken` is how many messages the caller has dealt with.
    fn commit(&self, py: Python<'_>, taken: u64) -> Result<()> {
        self.worker.run(py, move |reading| reading.commit(taken))
    }

    /// Commits first, unless `taken` is `None`.
    fn close(&self, py: Python<'_>, taken: Option<u64>, is_hurried: bool) -> Result<()> {
        let leave = move |mut reading: Reading| taken.map_or(Ok(()), |taken| reading.commit(taken));
        self.worker.finish(py, is_hurried, leave).map(drop)
    }
}
