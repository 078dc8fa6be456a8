//! Pausing a partition at a message that a migration does not let through yet.

use super::assignment::Paused;
use super::reader::{Step, TopicReader};
use crate::backend::{Cursor, Received};
use crate::error::Result;
use crate::migration::Verdict;
use crate::wire::Header;

impl TopicReader {
    /// Stops the received message's partition just before it.
    pub(super) fn pause(&mut self) -> Result<()> {
        let Received { partition, before, ref wire, .. } = self.received;
        let marks = wire.header(Header::Migration).map(<[u8]>::to_vec);
        self.assignment.paused.insert(partition, Paused { position: before, marks });
        self.timers.has_just_paused = true;
        self.source.stop(partition)
    }

    pub(super) fn has_paused(&self) -> bool {
        !self.assignment.paused.is_empty()
    }

    pub(super) fn resume(&mut self, mut judge: impl FnMut(Option<&[u8]>) -> Verdict) -> Result<()> {
        let is_free = |_: &u32, at: &mut Paused| judge(at.marks.as_deref()) != Verdict::Wait;
        for (partition, paused) in Vec::from_iter(self.assignment.paused.extract_if(.., is_free)) {
            self.source.seek(partition, paused.position)?;
        }
        Ok(())
    }

    /// How far each partition has been delivered: in a group, by any member and for certain.
    ///
    /// A partition that has nothing left counts as past every fence that is known, even if it is
    /// empty, or was trimmed or made anew.
    pub(super) fn reached(&mut self) -> Result<Vec<Cursor>> {
        let ends = self.source.ends()?;
        let cursors = match self.options.group {
            Some(_) => {
                let commits = self.source.commits()?.into_iter();
                Vec::from_iter(commits.map(|commit| commit.map_or(0, |commit| commit.next.cursor)))
            }
            None => Vec::from_iter((0..ends.len() as u32).map(|partition| {
                let owned = self.assignment.owned.get(&partition);
                owned.map_or(0, |owned| if owned.is_done { Cursor::MAX } else { owned.cursor() })
            })),
        };
        let past_all = |(at, end)| if at >= end { Cursor::MAX } else { at };
        Ok(cursors.into_iter().zip(ends).map(past_all).collect())
    }

    /// The whole group waits at a fence until this member has committed up to it.
    pub(super) fn commit_soon_after(&mut self, fence: Option<&[Cursor]>) {
        self.timers.is_commit_awaited |= self.assignment.owes_commit_at(fence.unwrap_or_default());
    }

    /// Answers the group's rebalances, and delivers nothing. Its checkpoint must be durable.
    pub(super) fn keep_up(&mut self) -> Result<()> {
        for _ in 0..256 {
            self.forget_revoked();
            match self.take_event(None::<fn(Option<&[u8]>) -> Verdict>)? {
                Step::Again => {}
                _ if self.is_revoking() => self.commit_checkpoint()?,
                _ => break,
            }
        }
        Ok(())
    }
}
