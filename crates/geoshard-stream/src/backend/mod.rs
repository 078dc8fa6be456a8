//! What a kind of topic provides. Chunks, commits, expiry and dead letters are built on this, once.

mod leases;
mod newest;
mod offsets;
mod reading;

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use geoshard_core::Plan;
pub(crate) use leases::{LEASE, Lease, Leases, now_ms};
pub(crate) use newest::Newest;
pub(crate) use offsets::{
    CommittedOffset, Cursor, Position, Span, Unread, commits_from_json, commits_to_json,
};
pub(crate) use reading::{LogReader, Recent, Stamp, read_between};

use crate::TopicError;
use crate::error::{Conflict, Result, Unreadable, WrongOption};
use crate::settings::EnvelopeSettings;
use crate::wire::{OwnedWire, Wire};

/// It displays as its address, with no password.
pub(crate) trait Backend: Any + fmt::Display + Send + Sync {
    fn stored_plan(&self) -> Result<Option<Plan>>;
    /// `None` if the topic does not exist.
    fn partitions(&self) -> Result<Option<u32>>;
    /// It also answers for a topic that was deleted after its migration, as far as it can.
    fn identity(&self) -> Result<Identity>;
    /// Creates the topic if it is missing, and refuses one that has another plan.
    fn open_sink(&self, plan: &Plan, new: &NewTopic) -> Result<Box<dyn Sink>>;
    /// Outside a group, it reads only the partitions that are [started](Source::start). It joins a
    /// group at its first poll, so until then it can look at the group's committed offsets from outside.
    fn open_source(&self, partitions: u32, group: Option<&str>) -> Result<Box<dyn Source>>;
    fn dead_letters(&self) -> Arc<dyn Log>;
    /// The log of its [`RecordSettings`](crate::RecordSettings).
    fn settings_log(&self) -> Arc<dyn Log>;
    /// The log of its migrations.
    fn journal(&self) -> Arc<dyn Log>;
    fn leases(&self) -> Box<dyn Leases>;
    /// At least the groups that have a committed offset in it.
    fn groups(&self) -> Result<Groups>;
    /// Names another topic on the same broker, with no address or password, to be stored.
    fn link_to(&self, other: &dyn Backend) -> Result<String>;
    /// The topic that a stored link names.
    fn linked(&self, link: &str) -> Result<Arc<dyn Backend>>;

    /// On a broker every message has a time, and a producer has one id in both topics of a migration.
    fn is_broker(&self) -> bool {
        true
    }

    /// Those of these groups, which have committed nothing, whose members are reading it now.
    fn groups_reading(&self, _names: Vec<String>) -> Result<Groups> {
        Ok(Groups::default())
    }

    /// The newest message of ours, on a broker, which may have lost what lay beside it.
    fn newest_envelope(&self) -> Result<Option<Newest>> {
        Ok(None)
    }

    /// Whether the user has asked to go past the guards that cannot vouch for the broker.
    fn accepts_risk(&self) -> bool;

    /// Makes sure that its plan, journal and dead letters will not expire, and says what that changed.
    fn repair_side_logs(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Comes before [`open_sink`](Self::open_sink) on a migration's new topic, to give it the settings of `old`.
    fn prepare_to_succeed(&self, _old: &dyn Backend, _plan: &Plan) -> Result<()> {
        Ok(())
    }

    /// Refuses a migration's new topic that may not keep its events, before it gets their only copy.
    fn check_fit_to_succeed(&self) -> Result<()> {
        Ok(())
    }
}

/// What tells a topic from others. Checkpoints store it, so its spelling never changes.
pub(crate) struct Identity {
    /// The kind, a colon, and a random id that it was given when it was created. Old topics have none.
    pub(crate) id: Option<String>,
    /// The kind, a colon, and what it is called at any address. A later topic, or another, may have the same.
    pub(crate) name: String,
    /// Whether that name has its cluster's id, so that no topic elsewhere shares it.
    pub(crate) names_cluster: bool,
    /// With no password, and the same from any working directory.
    pub(crate) address: String,
}

/// What a topic is created with, besides its plan.
pub(crate) struct NewTopic {
    #[cfg_attr(not(feature = "kafka"), expect(dead_code, reason = "Kafka's"))]
    pub(crate) message_bytes: usize,
    pub(crate) envelopes: EnvelopeSettings,
}

#[derive(Default)]
pub(crate) struct Groups {
    pub(crate) names: Vec<String>,
    /// Why there may be others, in sentences.
    pub(crate) unknown: Vec<String>,
}

impl From<Vec<String>> for Groups {
    fn from(names: Vec<String>) -> Self {
        Self { names, unknown: Vec::new() }
    }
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

    /// Waits until a kill of this process can lose nothing that was sent.
    fn hand_over(&mut self) -> Result<()> {
        self.flush()
    }

    /// The messages that the broker will never take, each with its reason.
    fn take_refused(&mut self) -> Vec<(OwnedWire, String)> {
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
    /// Reads a partition from this position on: one that was stopped, or any outside a group.
    fn seek(&mut self, partition: u32, position: Position) -> Result<()>;
    /// As [`seek`](Self::seek), to a position whose offset is a true count, so that a trim past it shows.
    fn resume(&mut self, partition: u32, position: Position) -> Result<()> {
        match position.cursor {
            0 => self.start(partition),
            _ => self.seek(partition, position),
        }
    }

    /// Reads no more of a partition. A group's member still owns it.
    fn stop(&mut self, partition: u32) -> Result<()>;
    /// The cursor after each partition's last message.
    fn ends(&mut self) -> Result<Vec<Cursor>>;
    /// What the group has committed for each partition.
    fn commits(&mut self) -> Result<Vec<Option<CommittedOffset>>>;
    /// Says whether they were stored. They are not if the group has moved on without this member.
    fn commit(&mut self, commits: &[(u32, CommittedOffset)]) -> Result<bool>;
    /// What each partition holds now.
    fn spans(&mut self) -> Result<Vec<Span>>;
    /// Where about the newest `count` messages of all these spans start.
    fn recent(&mut self, spans: &[Span], count: u64) -> Result<Recent>;

    /// As [`commit`](Self::commit), for a source that reads nothing, and leaves its group afterwards.
    fn commit_alone(&mut self, commits: &[(u32, CommittedOffset)]) -> Result<bool> {
        let Event::Assigned(owned) = self.poll(Duration::ZERO, &mut Received::default())? else {
            return Ok(false);
        };
        let is_owned = |(partition, _): &(u32, _)| owned.iter().any(|(own, _)| own == partition);
        Ok(commits.iter().all(is_owned) && self.commit(commits)?)
    }

    /// Looks at the topic itself, for what its messages do not show. Later polls tell what it finds.
    fn check(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether a partition that holds `now` has been truncated or made anew since it reached `known`.
    fn has_lost(&self, known: Position, now: &Span) -> bool {
        now.end.cursor < known.cursor
    }

    /// Whether anything but geoshard removes its oldest messages.
    fn has_retention(&self) -> bool {
        true
    }

    fn stamp(&self, received: &Received) -> Option<Stamp> {
        received.sent_ms().map(Stamp::from)
    }

    /// The least stamp of the messages that were sent from this time on, if it can tell.
    fn stamp_at(&self, time_ms: u64) -> Result<Option<Stamp>> {
        Ok(Some(time_ms.into()))
    }

    /// Whether every message has the time that it was sent.
    fn has_times(&self) -> bool {
        true
    }

    /// Where messages have no time, when a partition last took one.
    fn last_written(&self, _partition: u32) -> Option<SystemTime> {
        None
    }

    /// What the group has not committed of these spans.
    fn unread(&mut self, spans: &[Span]) -> Result<Vec<Unread>> {
        Ok(self
            .commits()?
            .into_iter()
            .zip(spans)
            .map(|(commit, span)| span.after(commit))
            .collect())
    }
}

pub(crate) enum Event {
    Message,
    /// The message has its position, but its value is the bytes that could not be read.
    Damaged(String),
    Assigned(Vec<(u32, Option<CommittedOffset>)>),
    /// They are given up at the next poll. Until then their offsets can be committed.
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
    /// The partition no longer holds what was read of it, and is read again from the start of `span`.
    Rewound {
        partition: u32,
        /// How many messages are known to have gone unread.
        unread: u64,
        span: Span,
    },
    /// The topic was deleted and made again. Nothing is assigned or started any more.
    Recreated {
        partitions: u32,
    },
    /// Partitions were added, so that it has this many.
    #[cfg_attr(not(feature = "kafka"), expect(dead_code, reason = "Kafka's"))]
    Grown {
        partitions: u32,
    },
    Idle,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Received {
    pub(crate) partition: u32,
    pub(crate) before: Position,
    pub(crate) after: Position,
    pub(crate) sent: Option<SystemTime>,
    /// Set only for a consumer of the newest messages.
    pub(crate) stamp: Option<Stamp>,
    /// How many migrations lead to its topic from the first that the consumer reads.
    pub(crate) hops: usize,
    pub(crate) wire: OwnedWire,
}

impl Received {
    pub(crate) fn sent_ms(&self) -> Option<u64> {
        Some(self.sent?.duration_since(UNIX_EPOCH).ok()?.as_millis() as u64)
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
    Err(Conflict::Plan { topic: topic.to_string(), stored: *stored.id(), wanted: *wanted.id() }
        .into())
}

pub(crate) fn parse_plan(text: &str, whereabouts: impl fmt::Display) -> Result<Plan> {
    Plan::from_json(text)
        .map_err(|error| Unreadable::Plan { what: whereabouts.to_string(), source: error }.into())
}

/// The other topic of a migration, if it is of the same kind and `is_near`.
pub(crate) fn on_same_broker<'a, T: Backend>(
    topic: &T,
    other: &'a dyn Backend,
    is_near: impl Fn(&T) -> bool,
) -> Result<&'a T> {
    (other as &dyn Any).downcast_ref().filter(|other| is_near(other)).ok_or_else(|| {
        WrongOption::OtherBroker { topic: topic.to_string(), other: other.to_string() }.into()
    })
}

pub(crate) fn same_topic(topic: &dyn Backend) -> TopicError {
    WrongOption::SameTopic { topic: topic.to_string() }.into()
}

/// An operator holds a directory's lock for a moment while making it.
pub(crate) fn when_free<T>(mut open: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 0..100 {
        match open() {
            Err(TopicError::Busy(_)) => std::thread::sleep(Duration::from_millis(20)),
            other => return other,
        }
    }
    open()
}

pub(crate) fn joined<T>(thread: std::thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
