//! Which partitions one reader has, and what it may commit in each. It does no I/O.

use std::collections::{BTreeMap, VecDeque};

use super::progress::Progress;
use crate::backend::{CommittedOffset, Cursor, Position};

/// Where a paused partition goes on, and the migration marks of the message there.
pub(super) struct Paused {
    pub(super) position: Position,
    pub(super) marks: Option<Vec<u8>>,
}

pub(super) struct Assignment {
    pub(super) owned: BTreeMap<u32, Progress>,
    /// Partitions that wait at a message which a migration does not let through yet.
    pub(super) paused: BTreeMap<u32, Paused>,
    /// Partitions that go to another member at the next poll.
    pub(super) revoking: Vec<u32>,
    /// The group has assigned it partitions, if only none.
    pub(super) has_joined: bool,
    /// Its partitions may have changed since its user was last told.
    pub(super) is_untold: bool,
    /// Outside a group, the partitions whose turn has not come.
    queued: VecDeque<u32>,
    /// How many the topic has.
    partitions: u32,
}

impl Assignment {
    pub(super) fn new(partitions: u32, queued: Vec<u32>) -> Self {
        let (owned, paused, revoking) = Default::default();
        Self {
            owned,
            paused,
            revoking,
            has_joined: false,
            is_untold: true,
            queued: queued.into(),
            partitions,
        }
    }

    pub(super) fn grow(&mut self, partitions: u32, takes_added: bool) {
        let added = std::mem::replace(&mut self.partitions, partitions)..partitions;
        self.queued.extend(added.filter(|_| takes_added));
    }

    pub(super) fn own(&mut self, partition: u32, progress: Progress) {
        self.owned.insert(partition, progress);
        self.is_untold = true;
    }

    pub(super) fn revoke(&mut self, partitions: Vec<u32>) {
        (self.revoking, self.is_untold) = (partitions, true);
    }

    /// The partitions that it owns and is not about to give up.
    pub(super) fn kept(&self) -> impl Iterator<Item = u32> {
        self.owned.keys().copied().filter(|partition| !self.revoking.contains(partition))
    }

    /// The next partition to start. If they `take_turns`, the one before must be done.
    pub(super) fn next_queued(&mut self, take_turns: bool) -> Option<u32> {
        let is_free = || self.owned.last_key_value().is_none_or(|(_, last)| last.is_done);
        self.queued.pop_front_if(|_| !take_turns || is_free())
    }

    /// A partition that is owned, and has not reached the end that was asked for.
    pub(super) fn active(&self, partition: u32) -> Option<&Progress> {
        self.owned.get(&partition).filter(|owned| !owned.is_done)
    }

    pub(super) fn is_done(&self) -> bool {
        self.queued.is_empty() && self.owned.values().all(|owned| owned.is_done)
    }

    pub(super) fn has_read(&self, partition: u32, ends: &[Cursor]) -> bool {
        let owned = self.owned.get(&partition).zip(ends.get(partition as usize));
        owned.is_some_and(|(owned, &end)| owned.cursor() >= end)
    }

    /// Forgets the partitions that were being revoked, and gives them.
    pub(super) fn take_revoked(&mut self) -> Vec<u32> {
        for partition in &self.revoking {
            self.owned.remove(partition);
            self.paused.remove(partition);
        }
        std::mem::take(&mut self.revoking)
    }

    /// The offsets that differ from the committed ones. `open` gives the first chunk of each of a
    /// partition's unfinished events.
    pub(super) fn uncommitted<I: Iterator<Item = Position>>(
        &self,
        open: impl Fn(u32) -> I,
    ) -> Vec<(u32, CommittedOffset)> {
        let changed = self.owned.iter().filter_map(|(&partition, owned)| {
            let commit = owned.commit(open(partition));
            (owned.committed.as_ref() != Some(&commit)).then_some((partition, commit))
        });
        changed.collect()
    }

    pub(super) fn set_checkpoint(&mut self, commits: Vec<(u32, CommittedOffset)>) {
        let mut commits = BTreeMap::from_iter(commits);
        for (partition, owned) in &mut self.owned {
            owned.checkpoint = commits.remove(partition);
        }
    }

    pub(super) fn take_checkpoint(&mut self) -> Vec<(u32, CommittedOffset)> {
        let owned = self.owned.iter_mut();
        owned
            .filter_map(|(&partition, owned)| Some((partition, owned.checkpoint.take()?)))
            .collect()
    }

    pub(super) fn note_committed(&mut self, commits: Vec<(u32, CommittedOffset)>) {
        for (partition, commit) in commits {
            self.owned.entry(partition).and_modify(|owned| owned.committed = Some(commit));
        }
    }

    /// Whether it is still on its way to a fence, so that nobody need be asked who has passed that.
    pub(super) fn is_nearing(&mut self, fence: &[Cursor]) -> bool {
        let mut is_nearing = false;
        for (&partition, owned) in &mut self.owned {
            let is_before = fence.get(partition as usize).is_some_and(|&end| owned.cursor() < end);
            is_nearing |= std::mem::take(&mut owned.has_advanced) && is_before;
        }
        is_nearing
    }

    /// Whether it has read up to a fence in some partition, and not yet committed that far.
    pub(super) fn owes_commit_at(&self, fence: &[Cursor]) -> bool {
        (0..).zip(fence).any(|(partition, &end)| {
            self.owned.get(&partition).is_some_and(|owned| {
                let committed = owned.committed.as_ref().map_or(0, |commit| commit.next.cursor);
                committed < end && end <= owned.cursor()
            })
        })
    }
}
