//! Reading a topic's events as lines.

mod output;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use geoshard_core::Window;
use geoshard_io::ReadOptions;
use geoshard_stream::{AssemblyOptions, Consumer, ConsumerOptions, Polled, Problem, Topic};
pub use output::Destination;
use output::Output;

use super::TopicOptions;
use crate::files::keep_outside_topic;
use crate::formats::factory;
use crate::rejects::Rejects;
use crate::units::counted;
use crate::{JobError, Notice, Observer, Result};

const WRITTEN_AT_ONCE: usize = 128 << 10;

/// Which events of a topic to read, and for how long.
///
/// A consumer waits for more, except on a directory that is read with no group.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Subscription {
    /// A directory, `kafka://host:port/name` or `redis://host:port/name`.
    pub address: OsString,
    /// How to reach it.
    pub topics: TopicOptions,
    /// Share the partitions with this group's other members, and commit its offsets.
    pub group: Option<String>,
    /// Stop where the topic ends now.
    pub until_end: bool,
    /// Wait for more, also on a directory with no group.
    pub follow: bool,
    /// With no group, read only these. Empty means all.
    pub partitions: Vec<u32>,
    /// Read only events whose box meets this window.
    pub bbox: Option<Window>,
    /// For that window, the columns and CRS of plain objects, where the topic has stored none.
    pub columns: ReadOptions,
    /// Give a large event's chunks as they arrive, and not the whole.
    pub parts: bool,
    /// Also give the halo copies of other partitions' events.
    pub with_halo: bool,
    /// How chunks become whole events.
    pub assembly: AssemblyOptions,
}

/// How [`consume`] writes events.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ConsumeOptions {
    /// Write each record inside its routing fields.
    pub envelope: bool,
    /// Write envelopes, with their keys rolled up to this resolution.
    pub coarsen: Option<u8>,
    /// A file to keep each dead letter of this run in, as JSON lines.
    pub rejects: Option<PathBuf>,
}

/// What [`consume`] did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Consumed {
    /// The events, or parts, that were written.
    pub events: u64,
    /// The halo copies, or their parts, that were written besides.
    pub halo_copies: u64,
    /// How often the topic could not deliver something.
    pub lost: u64,
}

impl Subscription {
    /// With the default options.
    pub fn to(address: impl Into<OsString>) -> Self {
        Self { address: address.into(), ..Self::default() }
    }

    /// Opens its consumer, for a caller that polls and commits by itself.
    ///
    /// # Errors
    /// If the options are wrong, or the topic is missing or cannot be reached.
    pub fn consumer(&self) -> Result<Consumer> {
        if self.follow && self.until_end {
            return Err(JobError::option("`follow=` does not go with `until_end=`"));
        }
        if self.group.is_some() && !self.partitions.is_empty() {
            return Err(JobError::option(
                "`partition=` does not go with `group=`, which shares out the partitions itself",
            ));
        }
        let mut columns = self.columns.clone();
        columns.schemas.clone_from(&self.topics.schemas);
        let options = crate::options!(ConsumerOptions {
            group: self.group.clone(),
            until_end: self.ends_by_itself(),
            partitions: self.partitions.clone(),
            parts: self.parts,
            with_halo: self.with_halo,
            window: self.bbox,
            formats: Some(factory(&columns, None)),
            assembly: self.topics.assembly(&self.assembly),
        });
        Ok(self.topics.topic(&self.address)?.consumer(&options)?)
    }

    fn ends_by_itself(&self) -> bool {
        self.until_end
            || (Path::new(&self.address).is_dir() && self.group.is_none() && !self.follow)
    }
}

/// Writes a topic's records as lines, each partition in order, until its end or until it is cancelled.
///
/// A group commits only the events that have reached the reader of `destination`.
///
/// # Errors
/// If the options are wrong, or the topic or the destination fails.
pub fn consume(
    subscription: &Subscription,
    options: &ConsumeOptions,
    destination: &mut dyn Destination,
    observer: &Arc<dyn Observer>,
) -> Result<Consumed> {
    let (Subscription { address, topics, group, .. }, rejects) =
        (subscription, options.rejects.as_deref());
    options.coarsen.map_or(Ok(()), |coarse| check_coarser(&topics.topic(address)?, coarse))?;
    keep_outside_topic(rejects, address)?;
    let mut consumer = subscription.consumer()?;
    let mut rejects = Rejects::create(rejects, &[topics.settings_file.as_deref()], observer)?;
    let (mut out, mut consumed) = (Output::new(destination, &**observer), Consumed::default());
    let mut is_last = observer.is_cancelled();
    while !is_last {
        let polled = consumer.poll().or_else(|error| out.flush().and(Err(error.into())))?;
        is_last = observer.is_cancelled() || matches!(polled, Polled::End);
        let is_due = matches!(polled, Polled::CommitDue);
        match polled {
            Polled::Message(message) => {
                consumed.events += u64::from(!message.is_halo());
                consumed.halo_copies += u64::from(message.is_halo());
                match options.envelope || options.coarsen.is_some() {
                    true => message.write_json_line(options.coarsen, &mut out.buffer),
                    false => message.write_line(&mut out.buffer),
                }
            }
            Polled::Problem(problem) => {
                observer.notice(Notice::Problem(&problem));
                consumed.lost += u64::from(problem.is_loss());
                if let Problem::DeadLetter(letter) = &problem {
                    rejects.keep(letter)?;
                }
            }
            Polled::CommitDue => {}
            _ => out.flush()?,
        }
        match group {
            Some(_) if is_last => out.commit_last(&mut consumer)?,
            Some(_) if is_due => out.commit(&mut consumer)?,
            _ if out.buffer.len() >= WRITTEN_AT_ONCE => out.flush()?,
            _ => {}
        }
    }
    out.flush()?;
    if observer.is_cancelled() && subscription.ends_by_itself() {
        observer.notice(Notice::Note("it was stopped before the end of the topic"));
    }
    if consumer.without_geometry() > 0 {
        let messages = counted(consumer.without_geometry(), "message");
        observer
            .notice(Notice::Note(&format!("`bbox=` left out {messages} with no valid geometry")));
    }
    Ok(consumed)
}

fn check_coarser(topic: &Topic, resolution: u8) -> Result<()> {
    let Some(plan) = topic.current()?.stored_plan()? else { return Ok(()) };
    let allowed = *plan.grid().resolutions().start()..=plan.resolution();
    Err(JobError::Option(match plan.has_cells() {
        true if allowed.contains(&resolution) => return Ok(()),
        true => format!(
            "`coarsen=` takes {} to {}, the resolution of the keys of {topic}",
            allowed.start(),
            allowed.end()
        ),
        false => format!("`coarsen=` needs cells, and {topic} is keyed by {}", plan.describe_key()),
    }))
}
