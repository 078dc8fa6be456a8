//! Shows a lake command's progress, and keeps the records that it rejects.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use geoshard_io::Rejected;
use geoshard_lake::{Observer, Stage};
use indicatif::ProgressBar;

use crate::input::{RunFlags, progress_bar};
use crate::rejects::Rejects;

pub struct Follower {
    bar: ProgressBar,
    rejects: Mutex<Rejects>,
    cancelled: Arc<AtomicBool>,
}

impl Follower {
    /// `--rejects` must not be one of the files that the run uses.
    pub fn new(run: &RunFlags, used: &[Option<&Path>]) -> anyhow::Result<Self> {
        let (rejects, cancelled) = (run.rejects(used)?.into(), run.cancelled.clone());
        Ok(Self { bar: progress_bar(true), rejects, cancelled })
    }

    pub fn finish(self) -> Rejects {
        self.bar.finish_and_clear();
        self.rejects.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Follower {
    fn progress(&self, stage: Stage, done: f64) {
        self.bar
            .set_position((500.0 * done) as u64 + if stage == Stage::Reading { 0 } else { 500 });
    }

    fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    fn rejected(&self, records: &[Rejected]) -> io::Result<()> {
        let mut rejects = self.rejects.lock().map_err(|_| io::ErrorKind::Other)?;
        rejects.add(records).map_err(|error| io::Error::other(format!("{error:#}")))
    }
}
