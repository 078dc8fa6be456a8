//! How far one partition has been read, and what may be committed. It does no I/O.

use crate::backend::{CommittedOffset, Cursor, Position};

pub(super) struct Progress {
    /// The committed offset when the partition was assigned.
    start: CommittedOffset,
    read: Position,
    pub(super) committed: Option<CommittedOffset>,
    /// What to commit once the user has made it durable.
    pub(super) checkpoint: Option<CommittedOffset>,
    /// Whether it is still at the very beginning, with no committed offset of its own.
    pub(super) is_fresh: bool,
    /// It has been read on since this was last cleared.
    pub(super) has_advanced: bool,
    /// It has reached the end that was asked for.
    pub(super) is_done: bool,
}

impl Progress {
    pub(super) fn new(committed: Option<CommittedOffset>) -> Self {
        let start = committed.clone().unwrap_or_default();
        Self {
            read: start.resume(),
            start,
            is_fresh: committed.is_none(),
            committed,
            checkpoint: None,
            has_advanced: false,
            is_done: false,
        }
    }

    pub(super) fn cursor(&self) -> Cursor {
        self.read.cursor
    }

    pub(super) fn offset(&self) -> u64 {
        self.read.offset
    }

    pub(super) fn advance(&mut self, to: Position) {
        self.read = self.read.max(to);
        (self.is_fresh, self.has_advanced) = (false, true);
    }

    /// Whether an earlier owner has dealt with the message here, unless it is a later chunk of a
    /// group that is open again.
    pub(super) fn was_delivered(&self, at: Position) -> bool {
        at.cursor < self.start.next.cursor
            && !self.start.held.iter().any(|held| held.cursor == at.cursor)
    }

    /// How many of the messages from one offset up to another no earlier owner has dealt with. An unfinished
    /// event counts as one.
    pub(super) fn undelivered(&self, from: u64, to: u64) -> u64 {
        let held = self.start.held.iter().filter(|held| (from..to).contains(&held.offset));
        to.saturating_sub(from.max(self.start.next.offset)) + held.count() as u64
    }

    /// `open` has the first chunk of each group that is unfinished now.
    pub(super) fn commit(&self, open: impl Iterator<Item = Position>) -> CommittedOffset {
        let not_yet_read = self.start.held.iter().filter(|held| held.cursor >= self.read.cursor);
        let mut held: Vec<Position> = open.chain(not_yet_read.copied()).collect();
        held.sort_unstable();
        CommittedOffset { next: self.read.max(self.start.next), held, is_shown: false }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn at(offset: usize) -> Position {
        Position { cursor: offset as Cursor, offset: offset as u64 }
    }

    /// Each message is a chunk of the event with its number. Owners commit and crash at random.
    #[test]
    fn every_event_is_committed_exactly_once_and_no_chunk_is_orphaned() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let log: Vec<usize> = (0..30).map(|n| n / 3 + rng.usize(0..4)).collect();
            let size = |event: usize| log.iter().filter(|&&other| other == event).count();
            let (mut stored, mut durable) = (CommittedOffset::default(), Vec::new());
            while stored != CommittedOffset::from(at(log.len())) {
                let mut progress = Progress::new(Some(stored.clone()));
                let (mut open, mut unflushed) = (BTreeMap::new(), Vec::new());
                for (offset, &event) in log.iter().enumerate().skip(stored.resume().offset as usize)
                {
                    if open.contains_key(&event) || !progress.was_delivered(at(offset)) {
                        let (_, held) = open.entry(event).or_insert((at(offset), 0));
                        *held += 1;
                        if *held == size(event) {
                            open.remove(&event);
                            unflushed.push(event);
                        }
                    }
                    progress.advance(at(offset + 1));
                    match rng.u8(0..8) {
                        0 => break,
                        1..4 => {
                            stored = progress.commit(open.values().map(|(first, _)| *first));
                            durable.append(&mut unflushed);
                        }
                        _ => {}
                    }
                }
            }
            let is_last = |&(offset, event): &(usize, &usize)| !log[offset + 1..].contains(event);
            assert_eq!(
                durable,
                Vec::from_iter(log.iter().enumerate().filter(is_last).map(|(_, e)| *e))
            );
        }
    }
}
