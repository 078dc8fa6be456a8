use std::io;
use std::path::Path;

use geoshard_core::Rejection;

pub(crate) type Result<T, E = TopicError> = std::result::Result<T, E>;

/// Why a topic cannot be used, grouped by what the caller can do next.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TopicError {
    /// The address names no topic, or none that can be made there.
    #[error("{0}")]
    NotATopic(String),
    /// An option is wrong or missing.
    #[error("{0}")]
    Option(String),
    /// The topic has another plan or number of partitions. Use those, or another topic.
    #[error("{0}")]
    Conflict(String),
    /// Another producer is writing. Try again when it has ended.
    #[error("{0}")]
    Busy(String),
    /// The broker did not answer in time. Try again when it is back.
    #[error("{0}")]
    Unavailable(String),
    /// The broker answered no, as to a wrong password.
    #[error("{0}")]
    Refused(String),
    /// One record was not sent. The producer can go on.
    #[error(transparent)]
    Rejected(#[from] Rejection),
    /// What is stored is damaged, or is from a later release.
    #[error("{0}")]
    Unreadable(String),
    /// The system refused a read or a write.
    #[error("cannot {action}: {cause}")]
    Io {
        /// What was being done, and to what.
        action: String,
        /// What the system said.
        cause: io::Error,
    },
}

impl TopicError {
    /// Whether the options are at fault, and not the broker or the data.
    pub fn is_option(&self) -> bool {
        matches!(self, Self::Option(_))
    }

    pub(crate) fn on<'a>(verb: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Self + 'a {
        move |cause| Self::Io { action: format!("{verb} {}", path.display()), cause }
    }
}

pub(crate) fn later_version(what: &str, version: impl std::fmt::Display) -> String {
    format!("{what} has format version {version}, which this release cannot read: upgrade geoshard")
}
