use std::fmt;

use geoshard_core::Rejection;
use geoshard_io::Rejected;
use geoshard_stream::{DeadLetter, Problem, Reassignment};

use crate::{JobError, ServiceStatus};

/// Follows a workflow, from any of its threads. `()` is one that ignores everything.
pub trait Observer: Send + Sync {
    /// The share of the current pass that is done, from 0 to 1. It is told 1 when a pass ends.
    fn progress(&self, _done: f64) {}

    /// Something that a user should know. The report has the counts.
    fn notice(&self, _notice: Notice<'_>) {}

    /// What a relay or a sink has done so far. It is told after each commit, and when an outage begins or ends.
    fn status(&self, _status: &ServiceStatus) {}

    /// Whether to stop. It is asked often. A workflow that waits for more then ends as if it were done,
    /// and any other with [`Cancelled`](crate::JobError::Cancelled).
    fn is_cancelled(&self) -> bool {
        false
    }
}

impl Observer for () {}

/// It displays as one line, which starts with its kind.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Notice<'a> {
    /// How the input was read, or what was done on the way.
    Note(&'a str),
    /// A record of an input was left out. If they are kept in a file, only the first 20 are told.
    Rejected(&'a Rejected),
    /// A message of a topic was left out.
    RejectedMessage(&'a DeadLetter),
    /// A dead letter could not be replayed, and stays.
    StillRejected {
        /// The letter's id.
        id: &'a str,
        /// Why.
        rejection: &'a Rejection,
    },
    /// A consumer went past something.
    Problem(&'a Problem),
    /// A sentence that sums up a pass, or tells of one change.
    Info(&'a str),
    /// A relay or a sink has gained or lost partitions.
    Reassigned(&'a Reassignment),
    /// A relay or a sink waits, and then starts again from its last commit.
    Outage(&'a JobError),
}

impl Notice<'_> {
    /// Whether it is about data that is not in the result.
    pub fn is_loss(&self) -> bool {
        match self {
            Self::Rejected(_) | Self::RejectedMessage(_) | Self::StillRejected { .. } => true,
            Self::Problem(problem) => problem.is_loss(),
            Self::Note(_) | Self::Info(_) | Self::Reassigned(_) | Self::Outage(_) => false,
        }
    }
}

impl fmt::Display for Notice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Note(note) => write!(f, "note: {note}"),
            Self::Rejected(one) => {
                write!(f, "rejected: {}: {}: {}", one.file, one.place, one.rejection)
            }
            Self::RejectedMessage(letter) => write!(f, "rejected: {letter}"),
            Self::StillRejected { id, rejection } => write!(f, "still rejected: {id}: {rejection}"),
            Self::Problem(problem @ Problem::DeadLetter(_)) => write!(f, "dead letter: {problem}"),
            Self::Problem(problem) if problem.is_loss() => write!(f, "lost: {problem}"),
            Self::Problem(problem) => write!(f, "note: {problem}"),
            Self::Info(text) => f.write_str(text),
            Self::Reassigned(Reassignment { topic, assigned, revoked, .. }) => {
                let parts = [("assigned", assigned), ("revoked", revoked)]
                    .into_iter()
                    .filter(|(_, own)| !own.is_empty());
                let parts =
                    Vec::from_iter(parts.map(|(verb, own)| format!("{verb} partitions {own:?}")));
                write!(f, "{topic}: {}", parts.join(", and "))
            }
            Self::Outage(error) => write!(f, "waiting to try again: {error}"),
        }
    }
}
