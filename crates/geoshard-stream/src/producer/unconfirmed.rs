//! Changes that a relay may have sent too late.
//!
//! A relay that is frozen loses its partitions, and still sends what it had read when it wakes. Its old changes
//! then lie after the new owner's. No broker refuses them, so the relay puts the latest back on top.

use std::collections::{BTreeMap, HashMap, HashSet};

use xxhash_rust::xxh3::xxh3_64;

use super::Producer;
use crate::backend::{Position, Received, Span, read_between};
use crate::carried::Carried;
use crate::{Envelopes, Message, Topic, TopicError};

/// A row that changes in every round is left to its next change.
const MOST_ROUNDS: usize = 100;

/// The rows whose changes a relay has sent since its group last took a commit.
#[doc(hidden)]
#[derive(Default)]
pub struct UnconfirmedChanges {
    topic: Option<Topic>,
    /// The hashes of their keys.
    rows: HashSet<u64>,
    /// By partition, where the first of those changes lies.
    starts: BTreeMap<u32, Position>,
}

/// Only in another producer's topic are all of a row's changes in one partition.
fn row_key(received: &Received) -> Option<&[u8]> {
    Carried::of(&received.wire.carried)?
        .row_key()
        .filter(|_| received.wire.borrow().delivery().is_none())
}

impl UnconfirmedChanges {
    /// Notes a message that was just added to `envelopes`, if it changes a row.
    #[inline]
    pub fn note(&mut self, message: Message<'_>, envelopes: &Envelopes) {
        let Some(key) = envelopes.ends_with_change().then(|| row_key(message.received)).flatten()
        else {
            return;
        };
        self.rows.insert(xxh3_64(key));
        self.starts.entry(message.partition()).or_insert(message.received.before);
        self.topic.get_or_insert_with(|| message.topic.clone());
    }

    /// Call it when the group has taken a commit that came after a flush. The partitions were then still the relay's.
    pub fn confirm(&mut self) {
        self.rows.clear();
        self.starts.clear();
    }

    /// Has `send` relay each row's latest message again, which is then retracted from all other partitions.
    /// It gives the count of rows.
    ///
    /// # Errors
    /// The first of `send`, or if a topic fails. It can then be called again.
    pub fn mend<E: From<TopicError>>(
        &mut self,
        producer: &mut Producer,
        mut send: impl FnMut(Message<'_>, &mut Producer) -> Result<(), E>,
    ) -> Result<usize, E> {
        let count = self.rows.len();
        let Some(topic) = self.topic.clone().filter(|_| count > 0) else { return Ok(0) };
        let mut source = topic.0.open_source(topic.partitions()?.unwrap_or(0), None)?;
        // The owner may send a later change first. Then that is in the input by the flush, and the next round has it.
        for _ in 0..MOST_ROUNDS {
            let (spans, mut latest) = (source.spans()?, HashMap::new());
            let start = |(partition, span): (u32, &Span)| {
                self.starts.get(&partition).copied().unwrap_or(span.end)
            };
            let mut positions = Vec::from_iter((0..).zip(&spans).map(start));
            read_between(&mut *source, &mut positions, &spans, |_, received| {
                let row = row_key(received).map(xxh3_64).filter(|row| self.rows.contains(row));
                latest.extend(row.map(|row| (row, received.clone())));
            })?;
            if latest.is_empty() {
                break;
            }
            for received in latest.values() {
                let key = row_key(received).unwrap_or_default();
                producer.writers.all().for_each(|writer| writer.holders.lose_track_of(key));
                send(Message { topic: &topic, received }, producer)?;
            }
            producer.flush()?;
            self.starts = latest
                .values()
                .map(|own| (own.partition, positions[own.partition as usize]))
                .collect();
            self.rows = latest.into_keys().collect();
        }
        self.confirm();
        Ok(count)
    }
}
