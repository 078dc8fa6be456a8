use std::io;
use std::path::Path;

use geoshard_core::{BorderError, PlanError, Rejection};
use geoshard_io::ReadError;
use geoshard_lake::LakeError;
use geoshard_stream::TopicError;
use geoshard_stream::error::Conflict;

use crate::formats::in_words;

/// What a workflow gives.
pub type Result<T, E = JobError> = std::result::Result<T, E>;

/// Why a workflow stopped. Each displays in full, with its cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JobError {
    /// An option is wrong or missing, whatever the data.
    #[error("{0}")]
    Option(String),
    /// An input cannot be read any further.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// A topic cannot be used.
    #[error(transparent)]
    Topic(TopicError),
    /// A lake cannot be written or read.
    #[error(transparent)]
    Lake(LakeError),
    /// A plan cannot be read from a file, or learned from an input.
    #[error("{name}: {source}")]
    Plan {
        /// The file or the input.
        name: String,
        /// What is wrong.
        source: PlanError,
    },
    /// A plan has no borders, or they cannot be drawn as asked.
    #[error(transparent)]
    Borders(#[from] BorderError),
    /// A shape of a region fails validation.
    #[error("{place}: {source}")]
    BadRegion {
        /// The file, and the line or row.
        place: String,
        /// What is wrong.
        source: Rejection,
    },
    /// A region has no shape.
    #[error("{name} has no geometry")]
    EmptyRegion {
        /// The file.
        name: String,
    },
    /// A topic or a directory was named for its plan, and has none.
    #[error("{name} has no plan")]
    NoPlan {
        /// Which.
        name: String,
    },
    /// The dead letters are of a topic that geoshard does not produce to.
    #[error(
        "{topic} has no plan, so nothing is replayed into it. A sink lands its own letters when it starts with a `type=` that they fit"
    )]
    NoPlanToReplay {
        /// Which topic.
        topic: String,
    },
    /// No topic is at an address.
    #[error("there is no topic at {topic}")]
    NoTopic {
        /// Which address.
        topic: String,
    },
    /// An id is not that of a dead letter, or that letter is dismissed.
    #[error("{topic} has no dead letter {id:?}")]
    NoDeadLetter {
        /// Which topic.
        topic: String,
        /// Which id.
        id: String,
    },
    /// A producer, a group or another client is in the way of a migration's step. Wait, or force it.
    #[error("{0}\n`force=` goes ahead all the same.")]
    Blocked(#[source] TopicError),
    /// The options describe another plan than the topic's.
    #[error("the options conflict with the stored plan of {topic}: {difference}")]
    PlanConflict {
        /// Which topic.
        topic: String,
        /// How they differ, and what to do.
        difference: String,
    },
    /// A plan that was given or learned is not the one that the topic has stored.
    #[error(
        "{source}. Leave out `{option}=` to append under the stored plan, or write to a new topic"
    )]
    OtherPlan {
        /// The option that brought it.
        option: &'static str,
        /// Which topic, and which plans.
        source: Conflict,
    },
    /// Plain objects are read in another way than those that the topic has.
    #[error(
        "{topic} reads plain objects by {stored}, which conflicts with {wanted}. Normalize these first, since any topic takes Features, or write to a new topic"
    )]
    OtherFormat {
        /// Which topic.
        topic: String,
        /// Its columns and CRS, in words.
        stored: String,
        /// Those of the records.
        wanted: String,
    },
    /// A topic has stored a record format that this release cannot read.
    #[error("{0}")]
    Format(String),
    /// A file cannot be written.
    #[error("cannot write {path}: {source}")]
    Write {
        /// Which.
        path: String,
        /// What the system said.
        source: io::Error,
    },
    /// The output that the caller gave has failed.
    #[error("cannot write the output: {0}")]
    Output(#[source] io::Error),
    /// A producer failed. What it had acknowledged stays in the topic.
    #[error("stopped after writing {acknowledged} record{} (acknowledged) to {topic}: {source}", if *acknowledged == 1 { "" } else { "s" })]
    Stopped {
        /// Which topic.
        topic: String,
        /// How many records it had taken.
        acknowledged: u64,
        /// Why.
        source: Box<JobError>,
    },
    /// A relay or a sink would have made dead letters of too many messages.
    #[error(
        "{rejected} of the last {messages} messages were rejected, so it stops before it commits. Mend the options, or go past them with `max_rejects=100%`. The first: {first}"
    )]
    MostlyRejected {
        /// How many were.
        rejected: u64,
        /// Among how many.
        messages: u64,
        /// Where one is, and what is wrong with it.
        first: String,
    },
    /// The observer cancelled it.
    #[error("it was cancelled before the end of the input")]
    Cancelled,
}

impl From<TopicError> for JobError {
    fn from(error: TopicError) -> Self {
        match error {
            TopicError::Conflict(Conflict::Format { topic, stored, wanted }) => {
                Self::OtherFormat { topic, stored: in_words(stored), wanted: in_words(wanted) }
            }
            other => Self::Topic(other),
        }
    }
}

impl From<LakeError> for JobError {
    /// A topic's own error comes back through the lake that was reading it.
    fn from(error: LakeError) -> Self {
        match error {
            LakeError::Feed(cause) => {
                cause.downcast().unwrap_or_else(|cause| Self::Lake(LakeError::Feed(cause)))
            }
            other => Self::Lake(other),
        }
    }
}

impl JobError {
    /// Whether the options are at fault, and not the data or the system.
    pub fn is_option(&self) -> bool {
        match self {
            Self::Option(_) | Self::Borders(_) | Self::Lake(LakeError::Option(_)) => true,
            Self::Topic(error) => error.is_option(),
            Self::Stopped { source, .. } => source.is_option(),
            _ => false,
        }
    }

    pub(crate) fn option(reason: impl ToString) -> Self {
        Self::Option(reason.to_string())
    }

    pub(crate) fn plan(name: impl ToString) -> impl FnOnce(PlanError) -> Self {
        move |source| Self::Plan { name: name.to_string(), source }
    }

    pub(crate) fn writing(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Write { path: path.display().to_string(), source }
    }
}
