//! What a kind of topic provides. Chunks, commits, expiry and dead letters are built on this, once.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use geoshard_core::Plan;
use serde::{Deserialize, Serialize};

use crate::TopicError;
use crate::error::{Result, later_version};
use crate::wire::{OwnedWire, Wire};

/// It displays as its address, with no password.
pub(crate) trait Backend: fmt::Display + Send + Sync {
    fn stored_plan(&self) -> Result<Option<Plan>>;
    /// `None` if the topic does not exist.
    fn partitions(&self) -> Result<Option<u32>>;
    /// Creates the topic with `plan` if it is missing, and refuses one that has another plan.
    fn open_sink(&self, plan: &Plan, message_bytes: usize) -> Result<Box<dyn Sink>>;
    /// Outside a group, it reads only the partitions that are [started](Source::start).
    fn open_source(&self, partitions: u32, group: Option<&str>) -> Result<Box<dyn Source>>;
    fn dead_letters(&self) -> Arc<dyn Log>;
}

/// One partition of bare values, beside a topic.
pub(crate) trait Log: fmt::Display + Send + Sync {
    /// `None` if nothing was ever appended.
    fn open_reader(&self) -> Result<Option<Box<dyn Source>>>;
    /// Waits until they are durable. `values` is told the most bytes that one may have.
    fn append(&self, values: &dyn Fn(usize) -> Vec<Vec<u8>>) -> Result<()>;
}

pub(crate) trait Sink: Send {
    /// Queues a message, and waits while the queue is full.
    fn send(&mut self, partition: u32, wire: &Wire<'_>, ends_event: bool) -> Result<()>;
    /// Sends what is queued on its way.
    fn push(&mut self) -> Result<()>;
    /// Waits until all that was sent is acknowledged or refused.
    fn flush(&mut self) -> Result<()>;
    /// Whole events, by partition.
    fn acknowledged(&self) -> Vec<u64>;

    /// The values that the broker will never take, each with its reason.
    fn take_refused(&mut self) -> Vec<(Vec<u8>, String)> {
        Vec::new()
    }

    fn message_limit(&self) -> usize {
        usize::MAX
    }

    /// A number that no other producer of this topic has had, if it can tell one without chance.
    fn producer_id(&self) -> Option<u64> {
        None
    }

    fn remove_if_empty(&mut self) -> Result<()> {
        Ok(())
    }
}

pub(crate) trait Source: Send {
    /// Waits about `wait` at most.
    fn poll(&mut self, wait: Duration, into: &mut Received) -> Result<Event>;
    /// Reads a partition from its beginning, outside a group.
    fn start(&mut self, partition: u32) -> Result<()>;
    /// Reads no more of a partition. A group's member still owns it.
    fn stop(&mut self, partition: u32) -> Result<()>;
    /// The cursor after each partition's last message.
    fn ends(&mut self) -> Result<Vec<Cursor>>;
    /// What the group has committed for each partition.
    fn places(&mut self) -> Result<Vec<Option<Place>>>;
    /// Says whether they were stored. They are not if the group has moved on without this member.
    fn commit(&mut self, places: &[(u32, Place)]) -> Result<bool>;
}

pub(crate) enum Event {
    Message,
    /// The message has its place, but its value is the bytes that could not be read.
    Damaged(String),
    Assigned(Vec<(u32, Option<Place>)>),
    /// They are given up at the next poll. Until then their places can be committed.
    #[cfg_attr(
        not(any(feature = "kafka", feature = "redis")),
        expect(dead_code, reason = "a broker's")
    )]
    Revoking(Vec<u32>),
    /// Nothing lies between the partition's last message and this position, and nothing after it.
    #[cfg_attr(
        not(any(feature = "kafka", feature = "redis")),
        expect(dead_code, reason = "a broker's")
    )]
    AtEnd(u32, Position),
    /// Messages before this position were removed unread.
    #[cfg_attr(
        not(any(feature = "kafka", feature = "redis")),
        expect(dead_code, reason = "a broker's")
    )]
    Trimmed {
        partition: u32,
        count: u64,
        to: Position,
    },
    Idle,
}

/// A Kafka offset, a Redis entry id, or a byte in a file. It grows along a partition.
pub(crate) type Cursor = u128;

/// A point between two messages.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) cursor: Cursor,
    /// How many messages came before it.
    pub(crate) offset: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Received {
    pub(crate) partition: u32,
    pub(crate) before: Position,
    pub(crate) after: Position,
    pub(crate) sent: Option<SystemTime>,
    pub(crate) wire: OwnedWire,
}

/// How far a group has come in one partition.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Place {
    /// Everything before it was delivered, except the chunk groups that are `held`.
    pub(crate) next: Position,
    /// The first chunk of each unfinished group, in order.
    pub(crate) held: Vec<Position>,
}

impl Place {
    /// Where reading starts again.
    pub(crate) fn resume(&self) -> Position {
        self.held.first().copied().unwrap_or(self.next)
    }
}

impl From<Position> for Place {
    fn from(next: Position) -> Self {
        Self { next, held: Vec::new() }
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    v: u64,
    places: T,
}

/// The stored form of one or more places.
pub(crate) fn places_to_json(places: impl Serialize) -> String {
    serde_json::to_string(&Versioned { v: 1, places }).expect("places are plain data")
}

pub(crate) fn places_from_json<T: serde::de::DeserializeOwned>(
    text: &[u8],
    whose: &str,
) -> Result<T> {
    let damaged =
        |error| TopicError::Unreadable(format!("the place of {whose} is damaged: {error}"));
    match serde_json::from_slice::<Versioned<serde::de::IgnoredAny>>(text).map_err(damaged)?.v {
        1 => Ok(serde_json::from_slice::<Versioned<T>>(text).map_err(damaged)?.places),
        other => {
            Err(TopicError::Unreadable(later_version(&format!("the place of {whose}"), other)))
        }
    }
}

pub(crate) fn random_id() -> Result<u64> {
    getrandom::u64().map_err(|cause| TopicError::Io {
        action: "draw a random id".to_owned(),
        cause: std::io::Error::other(cause.to_string()),
    })
}

pub(crate) fn check_same_plan(topic: &dyn Backend, stored: &Plan, wanted: &Plan) -> Result<()> {
    if stored.id() == wanted.id() {
        return Ok(());
    }
    Err(TopicError::Conflict(format!(
        "{topic} has plan {}, and the plan {} conflicts with it: keys would move and lose their order",
        stored.id(),
        wanted.id()
    )))
}

pub(crate) fn parse_plan(text: &str, whereabouts: impl fmt::Display) -> Result<Plan> {
    Plan::from_json(text).map_err(|error| TopicError::Unreadable(format!("{whereabouts}: {error}")))
}

/// Reads a log up to where it ends now.
pub(crate) fn read_all<E: From<TopicError>>(
    log: &dyn Log,
    mut visit: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let Some(mut source) = log.open_reader()? else { return Ok(()) };
    let mut received = Received::default();
    let end = source.ends()?[0];
    source.start(0)?;
    while received.after.cursor < end {
        match source.poll(Duration::from_millis(50), &mut received)? {
            Event::Message => visit(&received.wire.value)?,
            Event::AtEnd(..) => break,
            _ => {}
        }
    }
    Ok(())
}
