use std::time::Duration;

use geoshard_core::Window;

use crate::error::{NotATopic, Result, WrongOption};
use crate::{AssemblyOptions, Checkpoint, FormatFactory, Topic};

/// What a consumer reads, and for whom.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct ConsumerOptions {
    /// The group that shares the partitions and commits its offset in each. A new group starts at the
    /// beginning. With no group, nothing is stored: neither a committed offset nor a dead letter.
    pub group: Option<String>,
    /// With no group, go on from this checkpoint, and keep track for the [next](crate::Consumer::delivered).
    pub resume_from: Option<Checkpoint>,
    /// Stop where each partition ended when the consumer was opened. With no group, partitions are
    /// then read one after another.
    pub until_end: bool,
    /// With no group, read only these, and follow no migration. Empty means all.
    pub partitions: Vec<u32>,
    /// With no group, start about this many messages before the end, at one moment in all partitions,
    /// and follow no migration.
    pub last: Option<u64>,
    /// With no group, start at the messages that were sent this long ago, and follow no migration. With
    /// `last` too, start at whichever is later. A directory keeps no times, and refuses this.
    pub since: Option<Duration>,
    /// Note when each message was sent, for a [`SendingOrder`](crate::SendingOrder). `last` and `since` imply it.
    pub notes_sending_order: bool,
    /// Hand over chunks as they arrive, not whole events.
    pub parts: bool,
    /// Also hand over the [halo copies](crate::Message::is_halo) of other partitions' events.
    pub with_halo: bool,
    /// Hand over only events, or parts, whose box meets this window.
    pub window: Option<Window>,
    /// Makes the topic's record format, for the window. With none, only GeoJSON can be in it.
    pub formats: Option<FormatFactory>,
    /// How chunks and pointers become whole events.
    pub assembly: AssemblyOptions,
}

const LONGEST_GROUP: usize = 80;

impl ConsumerOptions {
    /// # Errors
    /// If no group can have this name.
    #[doc(hidden)]
    pub fn check_group_name(name: &str) -> Result<()> {
        match name.is_empty() || name.len() > LONGEST_GROUP || name.contains(char::is_control) {
            true => Err(WrongOption::GroupName { longest: LONGEST_GROUP }.into()),
            false => Ok(()),
        }
    }

    pub(crate) fn check_group(&self) -> Result<()> {
        self.group.as_deref().map_or(Ok(()), Self::check_group_name)?;
        let reason = match &self.group {
            Some(_) if !self.partitions.is_empty() => WrongOption::GroupWithPartitions,
            Some(_) if self.reads_newest() => WrongOption::GroupWithLast,
            group
                if self.resume_from.is_some()
                    && (group.is_some() || self.is_partial() || self.parts || self.with_halo) =>
            {
                WrongOption::PartialCheckpoint
            }
            _ => return Ok(()),
        };
        Err(reason.into())
    }

    /// Whether it reads a part of one topic, which means nothing in another.
    pub(super) fn is_partial(&self) -> bool {
        !self.partitions.is_empty() || self.reads_newest()
    }

    pub(super) fn reads_newest(&self) -> bool {
        self.last.is_some() || self.since.is_some()
    }

    /// The partitions to read, in order.
    pub(super) fn chosen(&self, topic: &Topic, count: u32) -> Result<Vec<u32>> {
        if let Some(absent) = self.partitions.iter().find(|&&partition| partition >= count) {
            return Err(NotATopic::NoPartition {
                topic: topic.to_string(),
                partitions: count,
                wanted: *absent,
            }
            .into());
        }
        Ok((0..count)
            .filter(|n| self.partitions.is_empty() || self.partitions.contains(n))
            .collect())
    }
}
