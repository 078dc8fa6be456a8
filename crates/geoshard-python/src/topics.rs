//! Operating a topic: watching it, migrating it, and its dead letters.

use std::ffi::OsString;
use std::sync::{Arc, Mutex, PoisonError};

use geoshard_jobs::topics::dead_letters::{self, DismissOptions};
use geoshard_jobs::topics::migrate::{self, StepOptions};
use geoshard_jobs::topics::{self, MonitorOptions, Reading};
use geoshard_jobs::{Notice, Observer, options, units};
use geoshard_stream::Topic;
use pyo3::prelude::*;
use serde_json::to_string;

use crate::error::Result;
use crate::keywords::Keywords;
use crate::observer::observed;
use crate::plan::Plan;

#[pyclass(frozen, module = "geoshard._native")]
pub struct Monitor(Arc<Mutex<topics::Monitor>>);

#[pymethods]
impl Monitor {
    #[new]
    fn new(py: Python<'_>, address: OsString, keywords: Keywords<'_>) -> Result<Self> {
        let options = options!(MonitorOptions {
            topics: keywords.topics()?,
            group: keywords.get("group")?,
            interval: keywords.with("interval", units::duration)?,
            window: keywords.with("window", units::duration)?,
            max_imbalance: keywords.get("max_imbalance")?,
            stalled_after: keywords.with("stalled_after", units::duration)?,
            once: keywords.flag("once")?,
        });
        let monitor = observed(py, move |_| topics::Monitor::open(address, &options))?;
        Ok(Self(Arc::new(monitor.into())))
    }

    /// Waits for the next view, through any outage. It gives `None` at the end.
    fn view(&self, py: Python<'_>) -> Result<Option<String>> {
        let monitor = self.0.clone();
        let view = observed(py, move |observer| {
            let mut monitor = monitor.lock().unwrap_or_else(PoisonError::into_inner);
            while let Some(reading) = monitor.read(observer)? {
                match reading {
                    Reading::View(view) => return Ok(Some(view)),
                    Reading::Failed(error) => observer.notice(Notice::Note(&error.to_string())),
                    _ => {}
                }
            }
            Ok(None)
        })?;
        Ok(view.as_ref().map(to_string).transpose()?)
    }
}

/// Takes a step of a migration, and gives the status after it.
fn status_after<R>(
    py: Python<'_>,
    old: OsString,
    keywords: &Keywords<'_>,
    step: impl FnOnce(&Topic, &Arc<dyn Observer>) -> geoshard_jobs::Result<R> + Send + 'static,
) -> Result<String> {
    let old = keywords.topics()?.topic(old)?;
    let status =
        observed(py, move |observer| step(&old, observer).and_then(|_| migrate::status(&old)))?;
    Ok(to_string(&status)?)
}

#[pyfunction]
pub fn start_migration(
    py: Python<'_>,
    old: OsString,
    new: OsString,
    plan: &Plan,
    keywords: Keywords<'_>,
) -> Result<String> {
    let (new, plan) = (keywords.topics()?.topic(new)?, plan.plan.clone());
    status_after(py, old, &keywords, move |old, observer| {
        migrate::start(old, &new, &plan, observer)
    })
}

#[pyfunction]
pub fn migration_status(py: Python<'_>, old: OsString, keywords: Keywords<'_>) -> Result<String> {
    status_after(py, old, &keywords, |_, _| Ok(()))
}

#[pyfunction]
pub fn finish_migration(py: Python<'_>, old: OsString, keywords: Keywords<'_>) -> Result<String> {
    let options = options!(StepOptions { force: keywords.flag("force")? });
    status_after(py, old, &keywords, move |old, _| migrate::finish(old, options))
}

#[pyfunction]
pub fn abort_migration(py: Python<'_>, old: OsString, keywords: Keywords<'_>) -> Result<String> {
    let options = options!(StepOptions { force: keywords.flag("force")? });
    status_after(py, old, &keywords, move |old, _| migrate::abort(old, options))
}

#[pyfunction]
pub fn list_dead_letters(
    py: Python<'_>,
    topic: OsString,
    keywords: Keywords<'_>,
) -> Result<String> {
    let topics = keywords.topics()?;
    let letters = observed(py, move |observer| {
        let mut letters = Vec::new();
        let keep = |listed| {
            letters.push(listed);
            Ok(())
        };
        dead_letters::list(topic, &topics, keep, observer).map(|()| letters)
    })?;
    Ok(to_string(&letters)?)
}

#[pyfunction]
pub fn replay_dead_letters(
    py: Python<'_>,
    topic: OsString,
    keywords: Keywords<'_>,
) -> Result<String> {
    let topics = keywords.topics()?;
    let (columns, options) = (keywords.read()?, keywords.sending()?);
    let done = observed(py, move |observer| {
        dead_letters::replay(topic, &topics, &columns, &options, observer)
    })?;
    Ok(to_string(&done)?)
}

#[pyfunction]
pub fn dismiss_dead_letters(
    py: Python<'_>,
    topic: OsString,
    ids: Option<Vec<String>>,
    keywords: Keywords<'_>,
) -> Result<u64> {
    let topics = keywords.topics()?;
    let options = options!(DismissOptions { ids, all: keywords.flag("all")? });
    observed(py, move |_| dead_letters::dismiss(topic, &topics, &options))
}
