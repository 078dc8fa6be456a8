//! Runs a workflow on a thread of its own, while Python's logs its notices and looks for Ctrl-C.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};

use geoshard_core::printable;
use geoshard_jobs::{Notice, Observer};
use pyo3::prelude::*;

use crate::error::Result;
use crate::worker::Pending;

/// A workflow waits for Python once this many notices do.
const MOST_WAITING: usize = 10_000;

struct Forwarder {
    /// Each with whether it tells of a loss.
    notices: SyncSender<(bool, String)>,
    is_cancelled: AtomicBool,
}

impl Observer for Forwarder {
    fn notice(&self, notice: Notice<'_>) {
        let _ = self.notices.send((notice.is_loss(), printable(&notice.to_string())));
    }

    fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Relaxed)
    }
}

/// Only Python's own thread logs, so that a workflow never waits for the GIL.
fn log(py: Python<'_>, notices: &Receiver<(bool, String)>) -> PyResult<()> {
    notices
        .try_iter()
        .try_for_each(|notice| py.import("geoshard._errors")?.call_method1("log", notice).map(drop))
}

/// Ctrl-C cancels the work, and is raised once that has cleared up.
pub fn observed<R: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(&Arc<dyn Observer>) -> geoshard_jobs::Result<R> + Send + 'static,
) -> Result<R> {
    let (notices, waiting) = mpsc::sync_channel(MOST_WAITING);
    let forwarder = Arc::new(Forwarder { notices, is_cancelled: false.into() });
    let observer: Arc<dyn Observer> = forwarder.clone();
    let mut pending = Pending::spawn(move || Ok(work(&observer)?))?;
    match pending.wait_while(py, || log(py, &waiting)) {
        Ok(answer) => {
            log(py, &waiting)?;
            Ok(answer?)
        }
        Err(raised) => {
            forwarder.is_cancelled.store(true, Relaxed);
            drop(waiting);
            pending.wait_briefly(py);
            Err(raised.into())
        }
    }
}
