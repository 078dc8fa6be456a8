use std::fmt;

use crate::DeadLetter;

/// Something that a consumer met and went past. It displays as a sentence.
#[derive(Debug)]
#[non_exhaustive]
pub enum Problem {
    /// A message or a chunk group was given up. In a group, the letter is already stored.
    DeadLetter(DeadLetter),
    /// A halo copy was given up. It becomes no dead letter.
    #[non_exhaustive]
    HaloCopyLost {
        /// Where it is, and what is wrong with it.
        reason: String,
    },
    /// A consumer was asked for the halo of a topic that has none.
    #[non_exhaustive]
    NoHalo {
        /// Which topic.
        topic: String,
    },
    /// The broker removed messages that had not been read.
    #[non_exhaustive]
    Trimmed {
        /// Where.
        partition: u32,
        /// How many.
        count: u64,
        /// They were gone before this consumer, or its group, first read the partition.
        before_start: bool,
    },
    /// A reader with no group begins above offset 0, since the broker has removed the oldest messages.
    #[non_exhaustive]
    Expired {
        /// Which topic.
        topic: String,
        /// How many messages, in all of its partitions.
        count: u64,
    },
    /// A partition no longer holds what was read of it: it was truncated, evicted or deleted. It is read
    /// again from its start, so messages may come twice.
    #[non_exhaustive]
    Rewound {
        /// Where.
        partition: u32,
        /// How many messages are known to have gone unread. There may be more.
        unread: u64,
        /// The offset that reading goes on from.
        to: u64,
    },
    /// The topic was deleted and made again. The new one is read from its start.
    #[non_exhaustive]
    Recreated {
        /// Which topic.
        topic: String,
    },
    /// A checkpoint has read another topic under this name, which has probably been deleted. This one is read
    /// from its start.
    #[non_exhaustive]
    Replaced {
        /// Which topic.
        topic: String,
    },
    /// A migration's old topic was deleted before a checkpoint had come to the events that both topics have.
    #[non_exhaustive]
    DeletedUnread {
        /// The old topic.
        topic: String,
    },
    /// The broker has lost some or all of the topic's journal, which may have led to another topic.
    #[non_exhaustive]
    JournalLost {
        /// Which topic.
        topic: String,
    },
    /// The end was reached in the middle of a chunk group that has not expired. A group's next
    /// consumer takes it up.
    #[non_exhaustive]
    Unfinished {
        /// Where its first chunk is.
        source: String,
    },
    /// The topic's migration has finished, and a consumer of chosen partitions cannot follow it. Or the migration
    /// to this topic was aborted.
    #[non_exhaustive]
    Moved {
        /// The topic that producers write to.
        to: String,
    },
}

impl Problem {
    /// Whether something that was due to this consumer will not be delivered, or may not be.
    pub fn is_loss(&self) -> bool {
        match self {
            Self::Trimmed { before_start, .. } => !before_start,
            Self::Expired { .. }
            | Self::Unfinished { .. }
            | Self::Moved { .. }
            | Self::NoHalo { .. }
            | Self::Replaced { .. } => false,
            Self::DeadLetter(_)
            | Self::HaloCopyLost { .. }
            | Self::Rewound { .. }
            | Self::Recreated { .. }
            | Self::DeletedUnread { .. }
            | Self::JournalLost { .. } => true,
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DeadLetter(letter) => letter.fmt(f),
            Self::HaloCopyLost { reason } => write!(f, "a halo copy was given up: {reason}"),
            Self::NoHalo { topic } => write!(
                f,
                "{topic} has no halo, so `with_halo=` adds nothing from it: a topic gets one when it is created with `halo=`"
            ),
            Self::Trimmed { partition, count, before_start: false } => {
                write!(f, "partition {partition}: {count} of its messages were trimmed unread")
            }
            Self::Trimmed { partition, count, .. } => write!(
                f,
                "partition {partition}: the group has no committed offset, and starts above offset 0, since {count} of its messages were trimmed. If the group ran before and its offsets have expired, it may have missed some"
            ),
            Self::Expired { topic, count } => {
                write!(
                    f,
                    "{topic} starts above offset 0: {count} of its messages were trimmed before this run"
                )
            }
            Self::Rewound { partition, unread, to } => {
                write!(
                    f,
                    "partition {partition} went backwards: it was truncated, evicted or deleted"
                )?;
                if *unread > 0 {
                    write!(f, ", with at least {unread} of its messages unread")?;
                }
                write!(f, ". Reading starts again at offset {to}")
            }
            Self::Recreated { topic } => write!(
                f,
                "{topic} was deleted and made again, and whatever was unread went with it. Reading starts again at offset 0"
            ),
            Self::Replaced { topic } => write!(
                f,
                "{topic} is not the topic that was read under that name before, as when one is deleted and made again. It is read from its start"
            ),
            Self::DeletedUnread { topic } => write!(
                f,
                "{topic} was deleted after its migration, with messages unread. Those that were written before its producers switched are not in the new topic"
            ),
            Self::JournalLost { topic } => write!(
                f,
                "{topic} has lost its journal, so if it has migrated, its new events are not read: name the topic that it moved to. If it never did, produce to it once with its plan and `accept_risk=`"
            ),
            Self::Moved { to } => {
                write!(
                    f,
                    "new events go to {to}, whose partitions are others: name that topic to get them"
                )
            }
            Self::Unfinished { source } => {
                write!(
                    f,
                    "{source}: some of an event's chunks have not come, so it is left for a later run"
                )
            }
        }
    }
}
