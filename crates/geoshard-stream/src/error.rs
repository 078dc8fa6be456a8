use std::io;
use std::path::Path;

/// Why a topic cannot be used, grouped by what the caller can do next.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TopicError {
    /// The address names no topic, or none that can be made there.
    #[error("{0}")]
    NotATopic(String),
    /// The topic has another plan. Use that plan, or another topic.
    #[error("{0}")]
    Conflict(String),
    /// Another producer is writing. Try again when it has ended.
    #[error("{0}")]
    Busy(String),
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
    pub(crate) fn on<'a>(verb: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Self + 'a {
        move |cause| Self::Io { action: format!("{verb} {}", path.display()), cause }
    }
}
