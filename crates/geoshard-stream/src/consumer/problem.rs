use std::fmt;

use crate::DeadLetter;

/// Something that a consumer met and went past. It displays as a sentence.
#[derive(Debug)]
#[non_exhaustive]
pub enum Problem {
    /// A message or a chunk group was given up. In a group, the letter is already stored.
    DeadLetter(DeadLetter),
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
    /// The end was reached in the middle of a chunk group that has not expired. A group's next
    /// consumer takes it up.
    #[non_exhaustive]
    Unfinished {
        /// Where its first chunk is.
        source: String,
    },
    /// The topic's migration has finished, and a consumer of chosen partitions cannot follow it.
    #[non_exhaustive]
    Moved {
        /// The new topic.
        to: String,
    },
}

impl Problem {
    /// Whether something that was due to this consumer will not be delivered.
    pub fn is_loss(&self) -> bool {
        matches!(self, Self::DeadLetter(_) | Self::Trimmed { before_start: false, .. })
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DeadLetter(letter) => letter.fmt(f),
            Self::Trimmed { partition, count, before_start } => {
                let when = if *before_start { "before the first read" } else { "unread" };
                write!(f, "partition {partition}: {count} of its messages were trimmed {when}")
            }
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
