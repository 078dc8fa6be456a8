//! Why a topic cannot be used. [`TopicError`] says what the caller can do next, and each of its variants
//! holds the facts.

#![allow(missing_docs, reason = "a variant's message says what each of its fields is")]

mod broker;
mod conflict;
mod usage;

use std::io;
use std::path::Path;

pub use broker::{Hazard, Refusal, Unavailable, Unreadable};
pub use conflict::{Busy, Conflict, MigrationConflict};
use geoshard_core::Rejection;
pub use usage::{NotATopic, WrongOption};

pub(crate) type Result<T, E = TopicError> = std::result::Result<T, E>;

/// An error of a client library, or of a parser.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a topic cannot be used, grouped by what the caller can do next. Each displays in full, with its cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TopicError {
    /// The address names no topic, or none that can be made there.
    #[error(transparent)]
    NotATopic(#[from] NotATopic),
    /// An option is wrong or missing.
    #[error(transparent)]
    Option(#[from] WrongOption),
    /// What the topic has stored rules this out. Agree with it, or use another topic.
    #[error(transparent)]
    Conflict(#[from] Conflict),
    /// Another client is in the way. Try again when it has moved on.
    #[error(transparent)]
    Busy(#[from] Busy),
    /// The broker did not answer in time. Try again when it is back.
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    /// The broker answered no, as to a wrong password, or cannot be trusted with the topic.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// One record was not sent. The producer can go on.
    #[error(transparent)]
    Rejected(#[from] Rejection),
    /// What is stored is damaged, or is from a later release.
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    /// The system refused a read or a write.
    #[error("cannot {action}: {cause}")]
    Io {
        /// What was being done, and to what.
        action: String,
        /// What the system said.
        #[source]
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

    #[cfg(any(feature = "kafka", feature = "redis"))]
    pub(crate) fn refused(topic: impl ToString, source: impl Into<Cause>) -> Self {
        Refusal::Request { topic: topic.to_string(), source: source.into() }.into()
    }

    pub(crate) fn damaged(what: impl ToString, source: impl Into<Cause>) -> Self {
        Unreadable::Damaged { what: what.to_string(), source: source.into() }.into()
    }

    pub(crate) fn migration(topic: impl ToString, conflict: MigrationConflict) -> Self {
        Conflict::Migration { topic: topic.to_string(), conflict }.into()
    }
}

pub(crate) fn later_version(what: impl ToString, version: impl ToString) -> Unreadable {
    Unreadable::LaterVersion { what: what.to_string(), version: version.to_string() }
}
