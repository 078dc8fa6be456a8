use std::io;

use geoshard_io::ReadError;

/// Why a lake cannot be written or read, grouped by what the caller can do next.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LakeError {
    /// An option is out of range, or does not suit the input.
    #[error("{0}")]
    Option(String),
    /// What is already there rules this out. Nothing was changed.
    #[error("{0}")]
    Refused(String),
    /// An input or a lake cannot be read.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// An input that goes on, such as a topic, cannot be read.
    #[error(transparent)]
    Feed(io::Error),
    /// The system refused a write. The lake is as it was, or the next write completes this one.
    #[error("cannot {action}: {cause}")]
    Io {
        /// What was being done, and to what.
        action: String,
        /// What the system said.
        cause: io::Error,
    },
    /// More records were rejected than the options allow. Nothing was changed.
    #[error("{rejected} of {records} records {} rejected, so nothing was written to {lake}: mend them, or allow them with `max_rejects={rejected}`", if *rejected == 1 { "was" } else { "were" })]
    Rejects {
        /// Which lake.
        lake: String,
        /// How many were.
        rejected: u64,
        /// How many were read.
        records: u64,
    },
    /// Another process is writing the lake, which is on disk. Nothing was changed.
    #[error("{lake} is being written by another process")]
    Busy {
        /// Which lake.
        lake: String,
    },
    /// Other writers kept committing first. Nothing was changed.
    #[error("another writer changed {lake} first, so nothing was written: run it again")]
    Conflict {
        /// Which lake.
        lake: String,
    },
    /// The observer cancelled the work. Nothing was changed.
    #[error("it was cancelled")]
    Cancelled,
}

pub(crate) type Result<T, E = LakeError> = std::result::Result<T, E>;

pub(crate) trait During<T> {
    /// Says what was being done, as in "write the manifest of", and to what.
    fn during(self, verb: &str, object: impl std::fmt::Display) -> Result<T>;
}

impl<T, E: Into<Box<dyn std::error::Error + Send + Sync>>> During<T> for Result<T, E> {
    fn during(self, verb: &str, object: impl std::fmt::Display) -> Result<T> {
        self.map_err(|cause| {
            let cause = cause.into().downcast().map_or_else(io::Error::other, |cause| *cause);
            LakeError::Io { action: format!("{verb} {object}"), cause }
        })
    }
}
