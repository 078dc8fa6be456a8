//! What a reader keeps for its topic's entry in a checkpoint, and the repeats that this lets it drop.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

use super::reader::TopicReader;
use crate::backend::{CommittedOffset, Span};
use crate::checkpoint::{Checkpoint, CopyId, DeliveredCopies, Entry, LastMessage, PartitionEntry};
use crate::error::Result;
use crate::wire::{CLAIM, Header};

/// How many chunked events of a partition are remembered. A producer sends far fewer again at once.
const JOINED_KEPT: usize = 1024;

pub(super) struct Tracker {
    /// A topic that is read for the first time gets one with its first checkpoint.
    key: Option<String>,
    /// Its offsets are those that the reader started from.
    entry: Entry,
    copies: DeliveredCopies,
    /// The digest of the first message that was read of each partition.
    firsts: BTreeMap<u32, u64>,
}

impl Tracker {
    pub(super) fn new(key: Option<String>, mut entry: Entry, copies: &DeliveredCopies) -> Self {
        let copies = copies.for_topic(std::mem::take(&mut entry.copies));
        Self { key, entry, copies, firsts: BTreeMap::new() }
    }

    pub(super) fn start_of(&mut self, partition: u32) -> CommittedOffset {
        self.partition(partition).offset.clone()
    }

    /// The partition has started again, and holds this.
    pub(super) fn rewind(&mut self, partition: u32, span: Span) {
        *self.partition(partition) = PartitionEntry::starting_at(span.first);
        self.entry.is_deleted |= span.end.cursor == 0;
    }

    fn partition(&mut self, partition: u32) -> &mut PartitionEntry {
        let (partitions, index) = (&mut self.entry.partitions, partition as usize);
        if index >= partitions.len() {
            partitions.resize(index + 1, PartitionEntry::default());
        }
        &mut partitions[index]
    }

    pub(super) fn note_read(&mut self, partition: u32, last: LastMessage) {
        let own = self.partition(partition);
        // An earlier one is read again only on the way from an unfinished event's first chunk.
        if last.cursor >= own.offset.next.cursor {
            if own.last.replace(last).is_none() {
                self.firsts.insert(partition, last.digest);
            }
            self.entry.is_deleted = false;
        }
    }

    /// Its id. With none, a digest of how it begins, which every reader that starts at about this time agrees on.
    fn new_key(&self, known: &Checkpoint) -> String {
        let Entry { id, name, address, .. } = &self.entry;
        let kind = name.split(':').next().unwrap_or_default();
        let digest = |text: &str| format!("{kind}:{:016x}", xxh3_64(text.as_bytes()));
        let firsts = self.firsts.iter().map(|(partition, first)| format!(" {partition}:{first}"));
        let mut key = id.clone().unwrap_or_else(|| match self.firsts.is_empty() {
            true => digest(address),
            false => digest(&(name.clone() + &String::from_iter(firsts))),
        });
        while known.0.contains_key(&key) {
            key = digest(&key);
        }
        key
    }
}

impl TopicReader {
    /// As [`admit`](Self::admit), less what an earlier run, or the other topic of a migration, has delivered.
    pub(super) fn admit_once(
        &mut self,
        damage: Option<String>,
        was_delivered: bool,
    ) -> Result<bool> {
        let Some(tracker) = &mut self.tracker else { return self.admit(damage, was_delivered) };
        let (wire, partition) = (self.received.wire.borrow(), self.received.partition);
        let is_broker = self.topic.0.is_broker();
        let copy = CopyId::of(&wire, is_broker).filter(|_| !wire.is_copy());
        let is_claim = wire.header(Header::Chunk) == Some(CLAIM);
        let group = wire.chunk().and(wire.text(Header::DeliveryId)).map(String::from);
        let is_open = group.as_ref().is_some_and(|group| self.reassembly.is_open(group));
        let joined = &tracker.partition(partition).joined;
        if !is_open && group.as_ref().is_some_and(|group| joined.contains(group)) {
            return Ok(false);
        }
        let is_second = copy.as_ref().is_some_and(|copy| tracker.copies.has_other(copy));
        // An event that is open is joined all the same, or it would expire.
        let is_whole = (is_open || !is_second) && self.admit(damage, was_delivered)?;
        let Some(tracker) = &mut self.tracker else { return Ok(is_whole) };
        // A second copy is noted only to keep the ranges whole. In a directory, it may be another event than the
        // first: a producer that was killed between the two topics leaves its numbers to the next.
        let is_settled = if is_second { is_broker } else { is_whole || is_claim };
        copy.filter(|_| is_settled).inspect(|copy| tracker.copies.add(copy));
        if let Some(group) = group.filter(|_| is_whole) {
            let joined = &mut tracker.partition(partition).joined;
            joined.push_back(group);
            joined.drain(..joined.len().saturating_sub(JOINED_KEPT));
        }
        Ok(is_whole && !is_second)
    }

    /// Writes how far it has come into `known`, and gives the key of its entry.
    pub(super) fn save(&mut self, known: &mut Checkpoint) -> Option<String> {
        let tracker = self.tracker.as_mut()?;
        if tracker.key.is_none() {
            tracker.key = Some(tracker.new_key(known));
        }
        let mut entry = Entry { copies: tracker.copies.own(), ..tracker.entry.clone() };
        for (partition, own) in (0..).zip(&mut entry.partitions) {
            if let Some(progress) = self.assignment.owned.get(&partition) {
                own.offset = progress.commit(self.reassembly.first_chunks_in(partition));
            }
        }
        let key = tracker.key.clone()?;
        if !known.0.get(&key).is_some_and(|earlier| entry.has_same_progress(earlier)) {
            known.0.insert(key.clone(), entry);
        }
        Some(key)
    }
}
