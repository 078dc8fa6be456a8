//! A producer whose own thread sends what Python's threads have keyed.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::anyhow;
use geoshard_jobs::routing::GivenPlan;
use geoshard_jobs::topics::{self, ProduceOptions};
use geoshard_jobs::{JobError, JsonRecords, options};
use geoshard_stream::{self as stream, Envelopes, Keyer};
use pyo3::prelude::*;

use crate::error::Result;
use crate::keywords::{Keywords, misuse};
use crate::observer::observed;
use crate::plan::Plan;
use crate::record::{check_single, json_of};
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
    keyer: Arc<(Keyer, JsonRecords)>,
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
            let error = JobError::from(error);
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
    keyer: Arc<(Keyer, JsonRecords)>,
    outbox: Outbox,
    repairs: Vec<String>,
}

#[pymethods]
impl Producer {
    #[new]
    fn new(
        py: Python<'_>,
        topic: OsString,
        plan: Option<&Plan>,
        keywords: Keywords<'_>,
    ) -> Result<Self> {
        let plan = (plan.map(|plan| plan.plan.clone()), plan.and_then(|plan| plan.seed));
        let (columns, sending, access) =
            (keywords.read()?, keywords.sending()?, keywords.topics()?);
        let open = move || {
            let (producer, records) =
                topics::open_producer(topic, plan, &columns, &sending, &access)?;
            let keyer = (producer.keyer().with_format(records.format.clone()), records).into();
            Ok(Sending { producer, keyer, outbox: Outbox::default() })
        };
        // The outbox keeps a failure, for the next call to raise.
        let worker = Worker::start(py, open, |sending| drop(sending.send(false)))?;
        let (keyer, outbox, repairs) = worker.run(py, |own| {
            Ok((own.keyer.clone(), own.outbox.clone(), own.producer.notes().to_vec()))
        })?;
        Ok(Self { worker, keyer, outbox, repairs })
    }

    fn plan(&self, py: Python<'_>) -> Result<Plan> {
        Ok(Plan::new(self.worker.run(py, |own| Ok(own.producer.plan().clone()))?, None))
    }

    /// What it repaired on the broker, and how it has read records so far.
    fn notes(&self) -> Vec<String> {
        [self.repairs.clone(), self.keyer.1.notes.all()].concat()
    }

    fn send(&self, record: &Bound<'_, PyAny>) -> Result<()> {
        self.worker.check_process()?;
        // The wait comes first, so that a `send` that raises has sent nothing.
        if self.outbox.lock().bytes >= MAX_WAITING_BYTES {
            self.worker.run(record.py(), |sending| sending.send(false))?;
        }
        let (json, (keyer, records)) = (json_of(record, true)?, &*self.keyer);
        let reprojected = records.converter.convert(&json)?;
        let bytes = reprojected.as_deref().unwrap_or(&json);
        let record = keyer.parse(bytes).or_else(|why| check_single(bytes).and(Err(why.into())))?;
        let mut waiting = self.outbox.lock();
        if let Some(failure) = &waiting.failure {
            return Err(anyhow!(failure.clone()).into());
        }
        if waiting.is_closed {
            return Err(closed().into());
        }
        keyer.add(&record, &mut waiting.envelopes)?;
        waiting.bytes += bytes.len();
        Ok(())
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

/// Gives the report as JSON, and the count of records that were left out.
#[pyfunction]
pub fn produce(
    py: Python<'_>,
    source: PathBuf,
    to: OsString,
    plan: Option<&Plan>,
    keywords: Keywords<'_>,
) -> Result<(String, u64)> {
    let (mut input, mut route) = (keywords.input(source)?, keywords.route()?);
    route.plan = plan.map(|plan| GivenPlan::Loaded(plan.plan.clone().into()));
    route.seed = route.seed.or(plan.and_then(|plan| plan.seed));
    let (balance, learning) = (keywords.flag("balance")?, keywords.learning()?);
    if !balance && learning != Default::default() {
        return Err(misuse(
            "the options of learning, such as `max_imbalance=`, need `balance=True`",
        ));
    }
    let options = options!(ProduceOptions {
        route,
        balance: balance.then_some(learning),
        sending: keywords.sending()?,
        group: keywords.get("group")?,
        until_end: keywords.flag("until_end")?,
        keep_key: keywords.flag("keep_key")?,
        max_rejects: keywords.with("max_rejects", geoshard_jobs::units::max_rejects)?,
        source_settings: keywords.side("source")?,
        target_settings: keywords.side("target")?,
        assembly: keywords.assembly()?,
        accept_risk: std::mem::take(&mut input.topics.broker.accept_risk),
    });
    let done = observed(py, move |observer| topics::produce(&input, to, &options, observer))?;
    Ok((serde_json::to_string(&done)?, done.rejected + done.lost))
}
