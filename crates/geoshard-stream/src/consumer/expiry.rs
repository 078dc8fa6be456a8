//! When a chunk group expires.
//!
//! Time alone is no proof, since the missing chunks may be waiting in the partition. So once a
//! group is overdue, the partitions' ends are noted, and it expires when its own has been read.

use std::time::Duration;

use super::Problem;
use super::stage::Stage;
use crate::backend::Cursor;
use crate::error::Result;
use crate::message::whereabouts;

/// The ends of the partitions, at a time since the consumer was opened.
pub(super) struct Barrier {
    at: Duration,
    ends: Vec<Cursor>,
}

/// An overdue group makes a consumer ask for the ends at most this often.
const ASK_EVERY: Duration = Duration::from_millis(500);

impl Stage {
    pub(super) fn expire(&mut self) -> Result<()> {
        let timeout = self.options.assembly.timeout;
        let deadline = |since: Duration| since.saturating_add(timeout);
        let Some((_, _, stalest)) = self.assembler.groups.open_groups().next() else {
            return Ok(());
        };
        let now = self.opened.elapsed();
        if now < deadline(stalest) {
            return Ok(());
        }
        // Kept while it can still expire a group, or a consumer that stays behind would never pass it.
        let barrier = match self.barrier.take() {
            Some(barrier) if barrier.at >= deadline(stalest) || now < barrier.at + ASK_EVERY => {
                barrier
            }
            _ => Barrier { at: now, ends: self.source.ends()? },
        };
        let expired = self.open_groups(|origin, since| {
            deadline(since) <= barrier.at && self.has_read(origin.partition, &barrier.ends)
        });
        self.barrier = Some(barrier);
        expired.iter().try_for_each(|(group, _)| self.expire_group(group))
    }

    /// A short run never waits out the timeout, so it goes by when the chunks were sent.
    pub(super) fn expire_at_end(&mut self) -> Result<()> {
        let open = self.open_groups(|_, _| true);
        let ends = if open.is_empty() { Vec::new() } else { self.source.ends()? };
        for (group, origin) in open {
            let age = self.sent.get(&group).and_then(|sent| sent.elapsed().ok());
            if age >= Some(self.options.assembly.timeout) && self.has_read(origin.partition, &ends)
            {
                self.expire_group(&group)?;
            } else {
                let source = whereabouts(&self.topic, origin.partition, origin.position.offset);
                self.problems.push_back(Problem::Unfinished { source });
            }
        }
        Ok(())
    }

    fn has_read(&self, partition: u32, ends: &[Cursor]) -> bool {
        let owned = self.owned.get(&partition).zip(ends.get(partition as usize));
        owned.is_some_and(|(owned, &end)| owned.cursor() >= end)
    }

    pub(super) fn expire_group(&mut self, group: &str) -> Result<()> {
        self.assembler.groups.give_up(group, "expired").map_or(Ok(()), |found| self.give_up(found))
    }
}
