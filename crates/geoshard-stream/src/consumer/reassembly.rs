//! The chunked events that a reader has begun, and when each expires.
//!
//! Time alone is no proof, since the missing chunks may be waiting in the partition. So once an event is
//! overdue, the partitions' ends are noted, and it expires when its own has been read.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use geoshard_core::Unfinished;

use super::assignment::Assignment;
use crate::backend::{Cursor, Position, Received, Source};
use crate::error::Result;
use crate::wire::Header;
use crate::{Assembled, Assembler, AssemblyOptions};

/// An overdue event makes a consumer ask for the ends at most this often.
const ASK_EVERY: Duration = Duration::from_millis(500);

/// Where an event's first chunk is.
#[derive(Debug, Clone)]
pub(super) struct Origin {
    pub(super) partition: u32,
    pub(super) position: Position,
    pub(super) is_copy: bool,
    /// What the chunk carried, packed.
    pub(super) carried: Vec<u8>,
}

pub(super) struct Reassembly {
    assembler: Assembler<Origin>,
    /// When the newest chunk of each open group was sent.
    sent: BTreeMap<String, SystemTime>,
    /// The ends of the partitions, with the time since `opened` at which they were noted.
    noted_ends: Option<(Duration, Vec<Cursor>)>,
    opened: Instant,
}

impl Reassembly {
    pub(super) fn new(options: &AssemblyOptions) -> Self {
        let (assembler, opened) = (Assembler::new(options.clone()), Instant::now());
        Self { assembler, sent: BTreeMap::new(), noted_ends: None, opened }
    }

    pub(super) fn add(&mut self, received: &Received) -> Result<Assembled<Origin>> {
        let Received { partition, before: position, .. } = *received;
        let wire = received.wire.borrow();
        let carried = wire.relayed().map_or(Vec::new(), |own| own.0.to_vec());
        let origin = Origin { partition, position, is_copy: wire.is_copy(), carried };
        let assembled = self.assembler.add(&received.wire.value, origin, self.opened.elapsed())?;
        if matches!(assembled, Assembled::Taken) {
            let group = received.wire.header(Header::DeliveryId).map(String::from_utf8_lossy);
            self.sent.extend(group.map(String::from).zip(received.sent));
            if self.sent.len() > 2 * self.assembler.groups.open_groups().len() {
                self.sent.retain(|group, _| self.assembler.groups.is_open(group));
            }
        }
        Ok(assembled)
    }

    /// An event that has to go because too much is held.
    pub(super) fn evict(&mut self) -> Option<Unfinished<Origin>> {
        self.assembler.evict()
    }

    pub(super) fn is_open(&self, group: &str) -> bool {
        self.assembler.groups.is_open(group)
    }

    pub(super) fn origins(&self) -> impl Iterator<Item = &Origin> {
        self.assembler.groups.open_groups().map(|(_, origin, _)| origin)
    }

    pub(super) fn first_chunks_in(&self, partition: u32) -> impl Iterator<Item = Position> {
        self.origins().filter(move |open| open.partition == partition).map(|open| open.position)
    }

    /// Gives up the events whose first chunk is `wanted`.
    pub(super) fn give_up(&mut self, wanted: impl Fn(&Origin) -> bool) -> Vec<Unfinished<Origin>> {
        self.expire(|_, origin, _| wanted(origin))
    }

    /// Gives up the overdue events whose partitions have been read to their ends.
    pub(super) fn expire_overdue(
        &mut self,
        source: &mut dyn Source,
        assignment: &Assignment,
    ) -> Result<Vec<Unfinished<Origin>>> {
        let (timeout, now) = (self.assembler.options.timeout, self.opened.elapsed());
        let deadline = |since: Duration| since.saturating_add(timeout);
        let stalest = self.assembler.groups.open_groups().next().map(|(.., since)| deadline(since));
        let Some(due) = stalest.filter(|due| now >= *due) else { return Ok(Vec::new()) };
        // Kept while they can still expire an event, or a consumer that stays behind would never pass them.
        let (at, ends) = match self.noted_ends.take() {
            Some((at, ends)) if at >= due || now < at + ASK_EVERY => (at, ends),
            _ => (now, source.ends()?),
        };
        let expired = self.expire(|_, origin, since| {
            deadline(since) <= at && assignment.has_read(origin.partition, &ends)
        });
        self.noted_ends = Some((at, ends));
        Ok(expired)
    }

    /// A short run never waits out the timeout, so it goes by when the chunks were sent.
    pub(super) fn expire_at_end(
        &mut self,
        source: &mut dyn Source,
        assignment: &Assignment,
    ) -> Result<Vec<Unfinished<Origin>>> {
        let ends = if self.origins().next().is_some() { source.ends()? } else { Vec::new() };
        let (timeout, sent) = (self.assembler.options.timeout, self.sent.clone());
        Ok(self.expire(|group, origin, _| {
            let age = sent.get(group).and_then(|sent| sent.elapsed().ok());
            age >= Some(timeout) && assignment.has_read(origin.partition, &ends)
        }))
    }

    /// The topic's offsets have started again.
    pub(super) fn forget_ends(&mut self) {
        self.noted_ends = None;
    }

    /// Drops a partition's events, which its next owner reads again from their first chunks.
    pub(super) fn hand_over(&mut self, partition: u32) {
        self.remove("moved", |_, origin, _| origin.partition == partition);
    }

    fn expire(
        &mut self,
        wanted: impl Fn(&str, &Origin, Duration) -> bool,
    ) -> Vec<Unfinished<Origin>> {
        self.remove("expired", wanted)
    }

    fn remove(
        &mut self,
        reason: &'static str,
        wanted: impl Fn(&str, &Origin, Duration) -> bool,
    ) -> Vec<Unfinished<Origin>> {
        let groups = &mut self.assembler.groups;
        let open =
            groups.open_groups().filter(|(group, origin, since)| wanted(group, origin, *since));
        let chosen = Vec::from_iter(open.map(|(group, ..)| group.to_owned()));
        chosen.iter().filter_map(|group| groups.give_up(group, reason)).collect()
    }
}
