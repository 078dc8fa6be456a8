//! Shows a workflow's progress and notices on standard error.

use std::io::{self, IsTerminal};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use geoshard_jobs::{Notice, Observer};
use indicatif::{ProgressBar, ProgressStyle};

use crate::exit::tell;
use crate::signals::Stop;

const STEPS: u64 = 1000;

pub struct Terminal {
    /// Drawn only during a pass, and only if standard error is a terminal.
    bar: Mutex<Option<ProgressBar>>,
    has_bar: bool,
    stop: LazyLock<Option<Stop>, Box<dyn FnOnce() -> Option<Stop> + Send>>,
}

impl Terminal {
    /// For a command that prints only a report.
    pub fn observer() -> Arc<dyn Observer> {
        Self::with(true, || None)
    }

    /// For a command that prints records, which a bar on the same terminal would garble.
    pub fn beside_records() -> Arc<dyn Observer> {
        Self::with(!io::stdout().is_terminal(), || None)
    }

    /// For a command that SIGINT or SIGTERM stops cleanly.
    pub fn until_signal() -> Result<Arc<dyn Observer>> {
        let stop = Stop::on_signals()?;
        Ok(Self::with(true, || Some(stop)))
    }

    /// The same, from when the workflow first asks. Until then a signal ends the process at once, so
    /// that nobody waits for a broker that does not answer.
    pub fn until_signal_once_open() -> Arc<dyn Observer> {
        Self::with(false, || Stop::on_signals().ok())
    }

    fn with(
        has_bar: bool,
        stop: impl FnOnce() -> Option<Stop> + Send + 'static,
    ) -> Arc<dyn Observer> {
        Arc::new(Self { bar: Mutex::default(), has_bar, stop: LazyLock::new(Box::new(stop)) })
    }

    fn bar(&self) -> MutexGuard<'_, Option<ProgressBar>> {
        self.bar.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Terminal {
    fn progress(&self, done: f64) {
        let mut bar = self.bar();
        if done >= 1.0 || !self.has_bar {
            return drop(bar.take());
        }
        let new = || {
            let style = ProgressStyle::with_template("{wide_bar} {percent}% {eta}");
            ProgressBar::new(STEPS)
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        };
        bar.get_or_insert_with(new).set_position((done * STEPS as f64) as u64);
    }

    fn notice(&self, notice: Notice<'_>) {
        match &*self.bar() {
            Some(bar) => bar.suspend(|| tell(notice.to_string())),
            None => tell(notice.to_string()),
        }
    }

    fn is_cancelled(&self) -> bool {
        self.stop.as_ref().is_some_and(Stop::is_asked)
    }
}
