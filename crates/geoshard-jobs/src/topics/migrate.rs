//! Moving a live topic's producers and consumers to a new topic with another plan, in order.
//!
//! Each step takes the topic to migrate from, or one that has migrated to it, and can be run again.

use std::sync::Arc;

use geoshard_core::Plan;
use geoshard_stream::{MigrationStatus, Topic, TopicError};

use crate::{JobError, Notice, Observer, Result};

/// What [`start`] found.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Started {
    /// The topic that producers write to beside the new one.
    pub from: String,
    /// Whether this very migration had already finished.
    pub has_finished: bool,
}

/// Whether a step goes ahead in spite of other clients.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct StepOptions {
    /// Go ahead whatever is in the way. Other clients of the topic that is left get no more events.
    pub force: bool,
}

/// Where a migration has ended.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Ended {
    /// The one topic that producers now write to.
    pub current: String,
}

/// Creates `new` with `plan`, and has producers write each event to both topics.
///
/// # Errors
/// If `new` is on another broker or is in use, or another migration is under way.
pub fn start(
    old: &Topic,
    new: &Topic,
    plan: &Plan,
    observer: &Arc<dyn Observer>,
) -> Result<Started> {
    old.migrator().start(new, plan)?;
    let current = old.current()?;
    if !plan.keeps_order()
        || current.stored_plan().is_ok_and(|old| old.is_some_and(|old| !old.keeps_order()))
    {
        observer.notice(Notice::Note(
            "one of the plans has salted cells or no key, and such events keep no order",
        ));
    }
    Ok(Started { from: current.to_string(), has_finished: old.migrator().is_finished(new)? })
}

/// The phase of the latest migration, and which producer or group is holding things up.
///
/// # Errors
/// If there is no such topic, or it cannot be reached.
pub fn status(old: &Topic) -> Result<MigrationStatus> {
    Ok(old.migrator().status()?)
}

/// Has producers write to the new topic alone.
///
/// # Errors
/// [`JobError::Blocked`] while a producer has not switched or a group has not crossed.
pub fn finish(old: &Topic, options: StepOptions) -> Result<Ended> {
    ended(old, old.migrator().finish(options.force))
}

/// Has producers write to the old topic alone again.
///
/// # Errors
/// If a group has crossed, or [`JobError::Blocked`] if other clients already use the new topic.
pub fn abort(old: &Topic, options: StepOptions) -> Result<Ended> {
    ended(old, old.migrator().abort(options.force))
}

fn ended(old: &Topic, step: Result<(), TopicError>) -> Result<Ended> {
    match step {
        Ok(()) => Ok(Ended { current: old.current()?.to_string() }),
        Err(reasons @ TopicError::Busy { .. }) => Err(JobError::Blocked(reasons)),
        Err(other) => Err(other.into()),
    }
}
