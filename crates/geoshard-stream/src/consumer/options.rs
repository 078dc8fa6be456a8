use geoshard_core::Window;

use crate::error::Result;
use crate::{AssemblyOptions, Topic, TopicError};

/// What a consumer reads, and for whom.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct ConsumerOptions {
    /// The group that shares the partitions and keeps its place in each. A new group starts at the
    /// beginning. With no group, nothing is stored: neither a place nor a dead letter.
    pub group: Option<String>,
    /// Stop where each partition ended when the consumer was opened. With no group, partitions are
    /// then read one after another.
    pub until_end: bool,
    /// With no group, read only these, and follow no migration. Empty means all.
    pub partitions: Vec<u32>,
    /// With no group, start about this many messages before the end, at one moment in all partitions,
    /// and follow no migration.
    pub last: Option<u64>,
    /// Hand over chunks as they arrive, not whole events.
    pub parts: bool,
    /// Hand over only events, or parts, whose box meets this window.
    pub window: Option<Window>,
    /// How chunks and pointers become whole events.
    pub assembly: AssemblyOptions,
}

const LONGEST_GROUP: usize = 80;

impl ConsumerOptions {
    pub(crate) fn check_group(&self) -> Result<()> {
        let reason = match &self.group {
            Some(name)
                if name.is_empty()
                    || name.len() > LONGEST_GROUP
                    || name.contains(char::is_control) =>
            {
                format!("a group's name has 1 to {LONGEST_GROUP} bytes, and no control character")
            }
            Some(_) if !self.partitions.is_empty() => {
                "a group shares out the partitions itself, so none can be chosen".to_owned()
            }
            Some(_) if self.last.is_some() => {
                "a group reads on from its place, so it cannot take only the newest messages"
                    .to_owned()
            }
            _ => return Ok(()),
        };
        Err(TopicError::Option(reason))
    }

    /// Whether it reads a part of one topic, which means nothing in another.
    pub(super) fn is_partial(&self) -> bool {
        !self.partitions.is_empty() || self.last.is_some()
    }

    /// The partitions to read, in order.
    pub(super) fn chosen(&self, topic: &Topic, count: u32) -> Result<Vec<u32>> {
        if let Some(absent) = self.partitions.iter().find(|&&partition| partition >= count) {
            let reason = format!("{topic} has partitions 0 to {}, not {absent}", count - 1);
            return Err(TopicError::NotATopic(reason));
        }
        Ok((0..count)
            .filter(|n| self.partitions.is_empty() || self.partitions.contains(n))
            .collect())
    }
}
