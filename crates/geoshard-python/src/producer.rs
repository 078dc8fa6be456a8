//! A producer whose own thread sends what Python's threads have keyed.

use std::ffi::OsString;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::anyhow;
use geoshard::embed::{Words, topics};
use geoshard_stream::{self as stream, Envelopes, Keyer};
use pyo3::prelude::*;

use crate::error::Result;
use crate::plan::Plan;
use crate::record::{json_of, with_record};
use crate::worker::{Worker, closed};

/// A `send` waits for the thread once this much is waiting.
const MAX_WAITING_BYTES: usize = 1 << 20;

/// Nobody waits for the GIL or a broker while holding it.
#[derive(Clone, Default)]
struct Outbox(Arc<Mutex<Waiting>>);

#[derive(Default)]
struct Waiting {
    envelopes: Envelopes,
    bytes: usize,
    /// After one, nothing more is sent: a later record must not overtake a lost one.
    failure: Option<String>,
    is_closed: bool,
}

impl Outbox {
    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Sending {
    producer: stream::Producer,
    keyer: Keyer,
    outbox: Outbox,
}

impl Sending {
    fn send(&mut self, until_acknowledged: bool) -> anyhow::Result<()> {
        let envelopes = {
            let mut waiting = self.outbox.lock();
            waiting.failure.clone().map_or(Ok(()), |failure| Err(anyhow!(failure)))?;
            waiting.bytes = 0;
            std::mem::take(&mut waiting.envelopes)
        };
        let sent = self.producer.send(&envelopes).and_then(|()| match until_acknowledged {
            true => self.producer.flush(),
            false => self.producer.push(),
        });
        sent.map_err(|error| {
            let count: u64 = self.producer.acknowledged().iter().sum();
            let failure = format!("the producer stopped, with {count} acknowledged: {error}");
            anyhow!(self.outbox.lock().failure.insert(failure).clone())
        })
    }

    /// How many records the topic has acknowledged, and refused.
    fn flush(&mut self) -> anyhow::Result<(u64, u64)> {
        self.send(true)?;
        Ok((self.producer.acknowledged().iter().sum(), self.producer.refused()))
    }
}

#[pyclass(frozen, module = "geoshard._native")]
pub struct Producer {
    worker: Worker<Sending>,
    keyer: Keyer,
    outbox: Outbox,
}

#[pymethods]
impl Producer {
    #[new]
    fn new(py: Python<'_>, topic: OsString, plan: Option<&Plan>, words: Words) -> Result<Self> {
        let plan = plan.map(|plan| plan.plan.clone());
        let open = move || {
            let (producer, keyer) = topics::producer(&topic, plan, words)?;
            Ok(Sending { producer, keyer, outbox: Outbox::default() })
        };
        // The outbox keeps a failure, for the next call to raise.
        let worker = Worker::start(py, open, |sending| drop(sending.send(false)))?;
        let (keyer, outbox) = worker.run(py, |own| Ok((own.keyer.clone(), own.outbox.clone())))?;
        Ok(Self { worker, keyer, outbox })
    }

    fn plan(&self, py: Python<'_>) -> Result<Plan> {
        Ok(Plan::new(self.worker.run(py, |own| Ok(own.producer.plan().clone()))?, None))
    }

    fn send(&self, record: &Bound<'_, PyAny>) -> Result<()> {
        self.worker.check_process()?;
        // The wait comes first, so that a `send` that raises has sent nothing.
        if self.outbox.lock().bytes >= MAX_WAITING_BYTES {
            self.worker.run(record.py(), |sending| sending.send(false))?;
        }
        with_record(&json_of(record, true)?, |record| {
            let mut waiting = self.outbox.lock();
            if let Some(failure) = &waiting.failure {
                return Err(anyhow!(failure.clone()).into());
            }
            if waiting.is_closed {
                return Err(closed().into());
            }
            self.keyer.add(record, &mut waiting.envelopes)?;
            waiting.bytes += record.line().len();
            Ok(())
        })
    }

    fn flush(&self, py: Python<'_>) -> Result<(u64, u64)> {
        self.worker.run(py, Sending::flush)
    }

    fn close(&self, py: Python<'_>, is_hurried: bool) -> Result<Option<(u64, u64)>> {
        self.worker.check_process()?;
        self.outbox.lock().is_closed = true;
        self.worker.finish(py, is_hurried, |mut sending| sending.flush())
    }
}
