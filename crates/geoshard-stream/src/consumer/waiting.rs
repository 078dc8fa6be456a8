//! Holding a partition at a message that a migration does not let through yet.

use super::stage::Stage;
use crate::backend::{Cursor, Received};
use crate::error::Result;
use crate::migration::Verdict;
use crate::wire::Header;

impl Stage {
    /// Stops the received message's partition just before it.
    pub(super) fn hold(&mut self) -> Result<()> {
        let Received { partition, before, ref wire, .. } = self.received;
        let marks = wire.header(Header::Migration).map(<[u8]>::to_vec);
        self.held.insert(partition, (before, marks));
        self.has_just_held = true;
        self.source.stop(partition)
    }

    pub(super) fn is_waiting(&self) -> bool {
        !self.held.is_empty()
    }

    pub(super) fn resume(&mut self, mut judge: impl FnMut(Option<&[u8]>) -> Verdict) -> Result<()> {
        let free =
            self.held.extract_if(.., |_, (_, marks)| judge(marks.as_deref()) != Verdict::Wait);
        for (partition, (position, _)) in Vec::from_iter(free) {
            self.source.seek(partition, position)?;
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
                let places = self.source.places()?.into_iter();
                Vec::from_iter(places.map(|place| place.map_or(0, |place| place.next.cursor)))
            }
            None => Vec::from_iter((0..ends.len() as u32).map(|partition| {
                let owned = self.owned.get(&partition);
                owned.map_or(0, |owned| if owned.is_done { Cursor::MAX } else { owned.cursor() })
            })),
        };
        Ok(cursors
            .into_iter()
            .zip(ends)
            .map(|(at, end)| if at >= end { Cursor::MAX } else { at })
            .collect())
    }

    /// Whether this member is still on its way to a fence, so that nobody need be asked who has passed it.
    pub(super) fn is_nearing(&mut self, fence: &[Cursor]) -> bool {
        let mut is_nearing = false;
        for (&partition, owned) in &mut self.owned {
            let is_before = fence.get(partition as usize).is_some_and(|&end| owned.cursor() < end);
            is_nearing |= std::mem::take(&mut owned.has_advanced) && is_before;
        }
        is_nearing
    }

    /// The whole group waits at a fence until this member has committed up to it.
    pub(super) fn commit_soon_after(&mut self, fence: Option<&[Cursor]>) {
        self.is_awaited |= (0..).zip(fence.unwrap_or_default()).any(|(partition, &end)| {
            self.owned.get(&partition).is_some_and(|owned| {
                let committed = owned.committed.as_ref().map_or(0, |place| place.next.cursor);
                committed < end && end <= owned.cursor()
            })
        });
    }

    /// Answers the group's changes, and delivers nothing. Its checkpoint must be durable.
    pub(super) fn keep_up(&mut self) -> Result<()> {
        for _ in 0..256 {
            self.forget_revoked();
            self.is_deaf = true;
            let step = self.take_event(|_| Verdict::Wait);
            self.is_deaf = false;
            match step? {
                super::Step::Again => {}
                _ if self.is_revoking() => self.commit_checkpoint()?,
                _ => break,
            }
        }
        Ok(())
    }
}
