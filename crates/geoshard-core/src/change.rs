//! What an event of change data capture says of its row.

use crate::Record;

/// One change to a row of a database, as a [`RecordFormat`](crate::RecordFormat) finds it.
#[derive(Debug, Clone)]
pub struct Change {
    /// What happened.
    pub kind: ChangeKind,
    /// The row as it was, if the event has that with a position.
    pub before: Option<Record<'static>>,
    /// Whether the event has no position, as opposed to one that is wrong.
    pub lacks_position: bool,
}

/// What happened to a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChangeKind {
    /// It did not exist before.
    Create,
    /// It is given as it is now, and may or may not have been given before.
    Snapshot,
    /// It existed, and has other values now.
    Update,
    /// It is gone.
    Delete,
    /// All the rows of its table are gone.
    Truncate,
}
