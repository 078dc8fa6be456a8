//! Points in a partition, and how far a group has come.

use serde::{Deserialize, Serialize};

use crate::TopicError;
use crate::error::{Result, later_version};

/// A Kafka offset, a Redis entry id, or a byte in a file. It grows along a partition.
pub(crate) type Cursor = u128;

/// A point between two messages.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) cursor: Cursor,
    /// How many messages came before it.
    pub(crate) offset: u64,
}

impl Position {
    /// For a reader that has no use for offsets.
    pub(crate) fn uncounted(cursor: Cursor) -> Self {
        Self { cursor, offset: 0 }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Span {
    pub(crate) first: Position,
    pub(crate) end: Position,
}

impl Span {
    pub(crate) fn count(&self) -> u64 {
        self.end.offset.saturating_sub(self.first.offset)
    }

    /// What was trimmed will never be read, so it is no lag.
    pub(crate) fn after(&self, commit: Option<CommittedOffset>) -> Unread {
        let next = commit.as_ref().map(|commit| commit.next).unwrap_or_default();
        let left = self.end.offset.saturating_sub(next.offset).min(self.count());
        Unread { commit, count: if next.cursor < self.end.cursor { left } else { 0 } }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Unread {
    pub(crate) commit: Option<CommittedOffset>,
    pub(crate) count: u64,
}

impl Unread {
    pub(crate) fn cursor(&self) -> Cursor {
        self.commit.as_ref().map_or(0, |commit| commit.next.cursor)
    }
}

/// How far a group has come in one partition.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CommittedOffset {
    /// Everything before it was delivered, except the chunk groups that are `held`.
    pub(crate) next: Position,
    /// The first chunk of each unfinished group, in order.
    pub(crate) held: Vec<Position>,
    /// It only shows how far a reader with a checkpoint has come, so no migration need wait for it.
    #[serde(default, rename = "shown", skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_shown: bool,
}

impl CommittedOffset {
    /// Where reading starts again.
    pub(crate) fn resume(&self) -> Position {
        self.held.first().copied().unwrap_or(self.next)
    }
}

impl From<Position> for CommittedOffset {
    fn from(next: Position) -> Self {
        Self { next, ..Self::default() }
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    v: u64,
    #[serde(rename = "places")]
    commits: T,
}

/// The stored form of one or more committed offsets.
pub(crate) fn commits_to_json(commits: impl Serialize) -> String {
    serde_json::to_string(&Versioned { v: 1, commits }).expect("offsets are plain data")
}

pub(crate) fn commits_from_json<T: serde::de::DeserializeOwned>(
    text: &[u8],
    whose: &str,
) -> Result<T> {
    let damaged = |error| TopicError::damaged(format!("the committed offset of {whose}"), error);
    match serde_json::from_slice::<Versioned<serde::de::IgnoredAny>>(text).map_err(damaged)?.v {
        1 => Ok(serde_json::from_slice::<Versioned<T>>(text).map_err(damaged)?.commits),
        other => Err(later_version(format!("the committed offset of {whose}"), other).into()),
    }
}
