//! Listing, replaying and dismissing what a topic's producers rejected and its consumer groups gave up.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use geoshard_io::ReadOptions;
use geoshard_stream::{DeadLetter, Topic};
use serde::Serialize;

use super::{SendOptions, TopicOptions, open_producer};
use crate::formats::stored_format;
use crate::{JobError, JsonRecords, Notice, Observer, Result};

/// A dead letter with its id. It serializes as `docs/formats.md` describes.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Listed {
    /// What [`dismiss`] takes.
    pub id: String,
    /// Its source, reason and bytes.
    #[serde(flatten)]
    pub letter: DeadLetter,
}

/// What [`replay`] did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ReplayReport {
    /// The letters that stay, and the new ones for messages that the topic refused.
    pub remaining: u64,
    /// The letters whose records were acknowledged, and which are now dismissed.
    pub replayed: u64,
}

/// Which letters [`dismiss`] takes. Give one of the two.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct DismissOptions {
    /// The letters with these ids.
    pub ids: Option<Vec<String>>,
    /// Every letter.
    pub all: bool,
}

/// Hands each dead letter that is not dismissed to `visit`, oldest first.
///
/// # Errors
/// If there is no such topic, its letters cannot be read, or `visit` fails.
pub fn list(
    address: impl AsRef<OsStr>,
    topics: &TopicOptions,
    mut visit: impl FnMut(Listed) -> Result<()>,
    observer: &Arc<dyn Observer>,
) -> Result<()> {
    open(address.as_ref(), topics)?.dead_letters().for_each(|id, letter| {
        match observer.is_cancelled() {
            true => Err(JobError::Cancelled),
            false => visit(Listed { id: id.to_owned(), letter }),
        }
    })
}

/// Produces each dead letter's record again, and dismisses those that are acknowledged.
///
/// `columns` are for plain objects, where the topic has stored none.
///
/// It cannot be cancelled, since a record that was sent and not dismissed would be replayed twice.
///
/// # Errors
/// If there is no such topic, it has no plan, or it fails.
pub fn replay(
    address: impl AsRef<OsStr>,
    topics: &TopicOptions,
    columns: &ReadOptions,
    options: &SendOptions,
    observer: &Arc<dyn Observer>,
) -> Result<ReplayReport> {
    let topic = open(address.as_ref(), topics)?;
    let plan = topic
        .current()?
        .stored_plan()?
        .ok_or(JobError::NoPlanToReplay { topic: topic.to_string() })?;
    let (mut producer, _) = open_producer(address, (Some(plan), None), columns, options, topics)?;
    let (stored, mut given) = (stored_format(&topic.current()?)?, columns.clone());
    given.schemas.clone_from(&topics.schemas);
    let records = JsonRecords::of_messages("the record", stored.as_deref(), &given)?;
    // A letter does not say which columns its producer named, and a guess would bind the topic for good.
    let has_format =
        given.names_columns() || given.crs.is_some() || given.schemas.is_some() || stored.is_some();
    let keyer = producer.keyer();
    let keyer = if has_format { keyer.with_format(records.format) } else { keyer };
    let stays = |id: &str, rejection: &_| observer.notice(Notice::StillRejected { id, rejection });
    let done = topic.dead_letters().replay(&mut producer, &keyer, stays)?;
    if done.remaining > 0 && !has_format {
        observer.notice(Notice::Note(&format!(
            "{topic} has no plain object yet, so replaying one needs `lon_column=` and `lat_column=`, or `geometry_column=`"
        )));
    }
    Ok(ReplayReport { replayed: done.replayed, remaining: done.remaining + producer.refused() })
}

/// Leaves dead letters out of later lists and replays, and says how many.
///
/// # Errors
/// If there is no such topic, or an id is not that of a listed letter. None is then dismissed.
pub fn dismiss(
    address: impl AsRef<OsStr>,
    topics: &TopicOptions,
    options: &DismissOptions,
) -> Result<u64> {
    if options.ids.is_some() == options.all {
        return Err(JobError::option("give either the letters' ids, or `all=`"));
    }
    let (topic, mut ids) = (open(address.as_ref(), topics)?, Vec::new());
    let mut unseen = HashSet::<&str>::from_iter(options.ids.iter().flatten().map(String::as_str));
    topic.dead_letters().for_each(|id, _| {
        ids.extend((options.all || unseen.remove(id)).then(|| id.to_owned()));
        Ok::<(), JobError>(())
    })?;
    if let Some(id) = options.ids.iter().flatten().find(|id| unseen.contains(id.as_str())) {
        return Err(JobError::NoDeadLetter { topic: topic.to_string(), id: id.clone() });
    }
    topic.dead_letters().dismiss(&ids)?;
    Ok(ids.len() as u64)
}

/// A directory has dead letters and no partitions if every record for it was rejected.
fn open(address: &OsStr, topics: &TopicOptions) -> Result<Topic> {
    let topic = topics.topic(address)?;
    match topic.current()?.partitions()?.is_some()
        || Path::new(address).join("dead-letters").is_dir()
    {
        true => Ok(topic),
        false => Err(JobError::NoTopic { topic: topic.to_string() }),
    }
}
