//! A workflow's observer, as the lake crate takes one.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use geoshard_io::Rejected;
use geoshard_lake::Stage;

use crate::rejects::Rejects;
use crate::{JobError, Notice, Observer, Result};

/// Passes progress and cancelling on, and keeps the records that are rejected.
pub(super) struct LakeObserver<'a> {
    observer: &'a dyn Observer,
    rejects: Mutex<Rejects>,
}

impl<'a> LakeObserver<'a> {
    pub(super) fn new(observer: &'a dyn Observer, rejects: Rejects) -> Self {
        Self { observer, rejects: rejects.into() }
    }

    pub(super) fn rejects(&self) -> MutexGuard<'_, Rejects> {
        self.rejects.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends the pass. Cancelling surfaces as the error of whichever step it met, and is told apart here.
    pub(super) fn finish<T>(&self, outcome: Result<T>) -> Result<T> {
        self.observer.progress(1.0);
        outcome.or_else(|error| check_cancelled(self.observer).and(Err(error)))
    }
}

impl geoshard_lake::Observer for LakeObserver<'_> {
    fn progress(&self, stage: Stage, done: f64) {
        let earlier_stages = if stage == Stage::Reading { 0.0 } else { 1.0 };
        self.observer.progress((earlier_stages + done) / 2.0);
    }

    fn is_cancelled(&self) -> bool {
        self.observer.is_cancelled()
    }

    fn rejected(&self, records: &[Rejected]) -> io::Result<()> {
        let kept = check_cancelled(self.observer).and_then(|()| self.rejects().add(records));
        kept.map_err(io::Error::other)
    }
}

pub(super) fn check_cancelled(observer: &dyn Observer) -> Result<()> {
    if observer.is_cancelled() { Err(JobError::Cancelled) } else { Ok(()) }
}

pub(super) fn tell_notes(observer: &dyn Observer, notes: &[String]) {
    notes.iter().for_each(|note| observer.notice(Notice::Note(note)));
}
