//! How far topics have been read, for a consumer whose user stores that. `docs/formats.md` describes the JSON.

mod copies;
mod entry;
mod recognition;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub(crate) use copies::{CopyId, DeliveredCopies};
pub(crate) use entry::{Entry, LastMessage, PartitionEntry};
pub(crate) use recognition::{Recognized, recognize};
use serde_json::Value;

use crate::error::Result;

/// How far some topics have been read. Store it in one transaction with what was made of their events, and
/// [resume](crate::ConsumerOptions::resume_from) from it, and each event takes effect exactly once.
///
/// It has one JSON entry for each topic, under a key that does not depend on the topic's address. The
/// default has none, so every topic is read from its start.
///
/// ```
/// use std::collections::BTreeMap;
///
/// use geoshard_core::{Plan, Record};
/// use geoshard_stream::{Checkpoint, ConsumerOptions, Polled, ProducerOptions, Topic};
///
/// # let folder = tempfile::tempdir()?;
/// let topic = Topic::at(folder.path().join("events"))?;
/// let mut producer = topic.producer(&Plan::default(), &ProducerOptions::default())?;
/// let (mut events, mut stored) = (0, BTreeMap::new());
/// for _ in 0..3 {
///     producer.send_record(&Record::parse(br#"{"type":"Point","coordinates":[4.9,52.4]}"#)?)?;
///     producer.flush()?;
///
///     let mut options = ConsumerOptions::default();
///     (options.resume_from, options.until_end) = (Some(Checkpoint::from_entries(&stored)?), true);
///     let mut consumer = topic.consumer(&options)?;
///     loop {
///         match consumer.poll()? {
///             Polled::Message(_) => events += 1,
///             Polled::End => break,
///             _ => {}
///         }
///     }
///     stored.extend(consumer.delivered().to_entries());
/// }
/// assert_eq!(events, 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Checkpoint(pub(crate) BTreeMap<String, Entry>);

impl Checkpoint {
    /// From the entries that were stored, of any number of topics.
    ///
    /// # Errors
    /// If one is damaged, or is from a later release.
    pub fn from_entries(entries: &BTreeMap<String, Value>) -> Result<Self> {
        let read = |(key, json): (&String, &Value)| Ok((key.clone(), Entry::from_json(key, json)?));
        entries.iter().map(read).collect::<Result<_>>().map(Self)
    }

    /// The entries to store, each in place of any that has its key. Keep the others, even of deleted topics.
    pub fn to_entries(&self) -> BTreeMap<String, Value> {
        self.0.iter().map(|(key, entry)| (key.clone(), entry.to_json())).collect()
    }
}
