//! What a checkpoint holds of one topic, and its stored form.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::copies::Copies;
use crate::TopicError;
use crate::backend::{CommittedOffset, Cursor, Position, Received};
use crate::error::{Cause, Result, later_version};
use crate::wire::Header;

const VERSION: u64 = 1;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Entry {
    /// The address, id and name of the topic's [identity](crate::backend::Identity), when it was last read.
    pub(crate) address: String,
    pub(crate) id: Option<String>,
    pub(crate) name: String,
    /// The key of the topic that was read under this name before.
    pub(crate) replaces: Option<String>,
    /// Its messages were found deleted, and any loss of them has been reported.
    pub(crate) is_deleted: bool,
    pub(crate) partitions: Vec<PartitionEntry>,
    /// The events that were written to both topics of a migration, and were delivered from this one.
    pub(crate) copies: BTreeMap<String, Copies>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct PartitionEntry {
    pub(crate) offset: CommittedOffset,
    pub(crate) last: Option<LastMessage>,
    /// The delivery ids of the newest chunked events that were delivered, the oldest first.
    pub(crate) joined: VecDeque<String>,
}

/// The last message that was read. While a partition has it, that is the partition which was read.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct LastMessage {
    pub(crate) cursor: Cursor,
    pub(crate) digest: u64,
}

impl LastMessage {
    /// The digest is stored, so it never changes.
    pub(crate) fn of(received: &Received) -> Self {
        let delivery = xxh3_64(received.wire.header(Header::DeliveryId).unwrap_or_default());
        let seed = delivery ^ received.sent_ms().unwrap_or(0);
        let digest = xxh3_64_with_seed(&received.wire.value, seed);
        Self { cursor: received.before.cursor, digest }
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    v: u64,
    topic: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    replaces: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    deleted: bool,
    next: Vec<u64>,
    partitions: Vec<StoredPartition>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    copies: BTreeMap<String, Copies>,
}

/// Cursors are strings, since Redis's have 128 bits.
#[derive(Serialize, Deserialize)]
struct StoredPartition {
    cursor: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    held: Vec<(String, u64)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last: Option<(String, String)>,
    #[serde(default, skip_serializing_if = "VecDeque::is_empty")]
    joined: VecDeque<String>,
}

impl Entry {
    pub(super) fn from_json(key: &str, json: &Value) -> Result<Self> {
        let what = format!("the checkpoint of {}", json["topic"].as_str().unwrap_or(key));
        match json["v"].as_u64() {
            Some(version) if version != VERSION => Err(later_version(what, version).into()),
            _ => Self::parse(json).map_err(|cause| TopicError::damaged(what, cause)),
        }
    }

    fn parse(json: &Value) -> Result<Self, Cause> {
        let Stored { v: _, topic, id, name, replaces, deleted, next, partitions, copies } =
            Stored::deserialize(json)?;
        if next.len() != partitions.len() {
            return Err("`next` and `partitions` differ in length".into());
        }
        let partitions = next.into_iter().zip(partitions).map(|(next, stored)| stored.parse(next));
        let partitions = partitions.collect::<Result<_, _>>()?;
        Ok(Self { address: topic, id, name, replaces, is_deleted: deleted, partitions, copies })
    }

    pub(super) fn to_json(&self) -> Value {
        let Self { address, id, name, replaces, is_deleted, partitions, copies } = self.clone();
        let stored = Stored {
            v: VERSION,
            topic: address,
            id,
            name,
            replaces,
            deleted: is_deleted,
            next: partitions.iter().map(|partition| partition.offset.next.offset).collect(),
            partitions: partitions.into_iter().map(StoredPartition::from).collect(),
            copies,
        };
        serde_json::to_value(stored).expect("it is plain data")
    }

    /// Whether nothing was read in between. Another address, or added partitions, make no difference.
    pub(crate) fn has_same_progress(&self, earlier: &Self) -> bool {
        let Some((same, added)) = self.partitions.split_at_checked(earlier.partitions.len()) else {
            return false;
        };
        same == earlier.partitions
            && added.iter().all(|partition| *partition == PartitionEntry::default())
            && (self.is_deleted, &self.copies) == (earlier.is_deleted, &earlier.copies)
    }
}

impl PartitionEntry {
    pub(crate) fn starting_at(first: Position) -> Self {
        Self { offset: first.into(), ..Self::default() }
    }
}

impl StoredPartition {
    fn parse(self, next: u64) -> Result<PartitionEntry, Cause> {
        let next = Position { cursor: self.cursor.parse()?, offset: next };
        let earlier = |cursor: &str| match cursor.parse::<Cursor>()? {
            cursor if cursor < next.cursor => Ok(cursor),
            _ => Err(Cause::from("a message that was read lies past its partition's cursor")),
        };
        let mut held = Vec::new();
        for (cursor, offset) in self.held {
            held.push(Position { cursor: earlier(&cursor)?, offset });
        }
        held.sort_unstable();
        let last = match self.last {
            Some((cursor, digest)) => Some(LastMessage {
                cursor: earlier(&cursor)?,
                digest: u64::from_str_radix(&digest, 16)?,
            }),
            None => None,
        };
        Ok(PartitionEntry {
            offset: CommittedOffset { next, held, is_shown: false },
            last,
            joined: self.joined,
        })
    }
}

impl From<PartitionEntry> for StoredPartition {
    fn from(PartitionEntry { offset, last, joined }: PartitionEntry) -> Self {
        Self {
            cursor: offset.next.cursor.to_string(),
            held: offset.held.iter().map(|held| (held.cursor.to_string(), held.offset)).collect(),
            last: last.map(|last| (last.cursor.to_string(), format!("{:016x}", last.digest))),
            joined,
        }
    }
}
