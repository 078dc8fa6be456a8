//! Inputs that go on, such as topics.

use std::collections::BTreeMap;
use std::io;

use geoshard_io::{Input, Location, Rejected};

use super::Intake;
use crate::error::Result;
use crate::manifest::Offsets;
use crate::snapshot;

/// An input that goes on, such as a topic.
pub trait Feed {
    /// Its rows from where `stored` says. They are for `lake`.
    ///
    /// # Errors
    /// If it cannot be read.
    fn read(
        &self,
        stored: &Offsets,
        lake: &Intake<'_>,
        rejected: &mut dyn FnMut(&[Rejected]) -> io::Result<()>,
    ) -> io::Result<FeedRows>;
}

/// What a [`Feed`] has that a lake lacks.
pub struct FeedRows {
    /// The rows.
    pub input: Input,
    /// The entries to store with them.
    pub offsets: Offsets,
    /// One for each row.
    pub events: Vec<FeedEvent>,
    /// The id of the dead letters that it has stored in place of rows.
    pub new_letters: Option<String>,
    /// The ids of the earlier ones that these rows and letters come from.
    pub landed_letters: Vec<String>,
}

/// What an upsert must know of a feed's row.
#[derive(Clone, Copy, Default)]
pub struct FeedEvent {
    /// When it was sent.
    pub sent: Sent,
    /// It only takes out the row with its id.
    pub is_delete: bool,
    /// It only takes the place of a row that was stored without some values of the same event.
    pub is_completion: bool,
}

/// A time, a writer, and a number that grows with each of that writer's events.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Sent(pub [u64; 3]);

impl Sent {
    /// Where a row has it. Partitions are read at different speeds, so a later commit may bring an earlier event.
    pub const COLUMN: &str = "_sent";

    /// One writer's own order outranks its clock.
    pub(super) fn is_after(self, other: Self) -> bool {
        let ([time, writer, number], [other_time, other_writer, other_number]) = (self.0, other.0);
        if writer == other_writer { number > other_number } else { time > other_time }
    }

    /// From the text that it displays as.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('/').map(|part| u64::from_str_radix(part, 16).ok());
        Some(Self([parts.next()??, parts.next()??, parts.next()??]))
    }
}

impl std::fmt::Display for Sent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [time, writer, number] = self.0;
        write!(f, "{time:x}/{writer:x}/{number:x}")
    }
}

/// How far a lake has read its feeds, if there is one.
///
/// # Errors
/// If its manifest cannot be read.
pub fn stored_offsets(lake: &Location) -> Result<Option<Offsets>> {
    Ok(snapshot::manifest(lake)?.map(|manifest| manifest.sources.topics))
}

/// The ids of the dead letters that sinks have made in place of a lake's rows.
///
/// # Errors
/// If its manifest cannot be read.
pub fn stored_letters(lake: &Location) -> Result<Vec<String>> {
    Ok(snapshot::manifest(lake)?.map(|own| own.sources.letters).unwrap_or_default())
}

/// What a lake remembers of how it has read each topic, by that topic's address.
///
/// # Errors
/// If its manifest cannot be read.
pub fn stored_topic_options(lake: &Location) -> Result<BTreeMap<String, serde_json::Value>> {
    Ok(snapshot::manifest(lake)?.map(|own| own.sources.topic_options).unwrap_or_default())
}
