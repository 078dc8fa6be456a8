//! Which copy of an event was delivered, where a migration wrote it to both topics.
//!
//! A group settles on one side for all events, by an entry in the journal that rules out an abort. A consumer
//! that may not write cannot, and between two of its runs either topic may be deleted. So it takes whichever
//! copy it meets first, and remembers that by its sequence number.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use super::Checkpoint;
use crate::migration::{Copy, Mark};
use crate::wire::{Header, Wire};

/// One copy of an event. The other differs only in `is_old`.
pub(crate) struct CopyId {
    migration: String,
    is_old: bool,
    sender: u64,
    sequence: u64,
}

impl CopyId {
    /// In a directory a producer has another id in each topic. But there one writes at a time, and each that
    /// follows another sets a fence, so the fence's number stands for it.
    pub(crate) fn of(wire: &Wire<'_>, has_shared_ids: bool) -> Option<Self> {
        let mark =
            Mark::all_in(wire.header(Header::Migration)).find(|mark| mark.copy != Copy::Only)?;
        let (producer, sequence) = wire.delivery()?;
        let sender = if has_shared_ids { producer } else { mark.fence as u64 };
        let (migration, is_old) = (mark.migration.to_owned(), mark.copy == Copy::Old);
        Some(Self { migration, is_old, sender, sequence })
    }
}

/// Of one migration, by sender.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Copies {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    old: BTreeMap<u64, Ranges>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    new: BTreeMap<u64, Ranges>,
}

impl Copies {
    fn has_other(&self, copy: &CopyId) -> bool {
        let other = if copy.is_old { &self.new } else { &self.old };
        other.get(&copy.sender).is_some_and(|ranges| ranges.contains(copy.sequence))
    }

    fn add(&mut self, copy: &CopyId) {
        let own = if copy.is_old { &mut self.old } else { &mut self.new };
        own.entry(copy.sender).or_default().insert(copy.sequence, copy.sequence);
    }
}

/// The copies that were delivered from every topic, which the readers of a chain share.
#[derive(Clone)]
pub(crate) struct DeliveredCopies {
    topics: Arc<Mutex<Vec<BTreeMap<String, Copies>>>>,
    /// The one that this handle adds to.
    own: usize,
}

impl DeliveredCopies {
    pub(crate) fn of(checkpoint: &Checkpoint) -> Self {
        let topics = checkpoint.0.values().map(|entry| entry.copies.clone());
        let topics = [BTreeMap::new()].into_iter().chain(topics.filter(|one| !one.is_empty()));
        Self { topics: Arc::new(Mutex::new(topics.collect())), own: 0 }
    }

    /// A handle for one more topic, from which these have been delivered.
    pub(crate) fn for_topic(&self, delivered: BTreeMap<String, Copies>) -> Self {
        let mut topics = self.lock();
        topics.push(delivered);
        Self { topics: self.topics.clone(), own: topics.len() - 1 }
    }

    pub(crate) fn has_other(&self, copy: &CopyId) -> bool {
        let topics = self.lock();
        topics.iter().filter_map(|topic| topic.get(&copy.migration)).any(|one| one.has_other(copy))
    }

    pub(crate) fn add(&self, copy: &CopyId) {
        self.lock()[self.own].entry(copy.migration.clone()).or_default().add(copy);
    }

    pub(crate) fn own(&self) -> BTreeMap<String, Copies> {
        self.lock()[self.own].clone()
    }

    fn lock(&self) -> MutexGuard<'_, Vec<BTreeMap<String, Copies>>> {
        self.topics.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs of numbers, each as its first and its last. A producer's events make one, once all partitions are read.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(u64, u64)>", into = "Vec<(u64, u64)>")]
struct Ranges(BTreeMap<u64, u64>);

impl Ranges {
    fn contains(&self, number: u64) -> bool {
        self.0.range(..=number).next_back().is_some_and(|(_, &last)| number <= last)
    }

    fn insert(&mut self, mut first: u64, mut last: u64) {
        while let Some((&from, &to)) = self.0.range(..=last.saturating_add(1)).next_back()
            && to.saturating_add(1) >= first
        {
            self.0.remove(&from);
            (first, last) = (first.min(from), last.max(to));
        }
        self.0.insert(first, last);
    }
}

impl From<Vec<(u64, u64)>> for Ranges {
    fn from(runs: Vec<(u64, u64)>) -> Self {
        let mut ranges = Self::default();
        runs.into_iter().for_each(|(first, last)| ranges.insert(first, last));
        ranges
    }
}

impl From<Ranges> for Vec<(u64, u64)> {
    fn from(ranges: Ranges) -> Self {
        ranges.0.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_hold_what_a_set_does_and_close_up() {
        let mut rng = fastrand::Rng::with_seed(5);
        let (mut numbers, mut ranges) = (Vec::from_iter(0..100), Ranges::default());
        rng.shuffle(&mut numbers);
        for count in 1..=numbers.len() {
            ranges.insert(numbers[count - 1], numbers[count - 1]);
            ranges.insert(numbers[count / 2], numbers[count / 2]);
            assert!((0..101).all(|n| ranges.contains(n) == numbers[..count].contains(&n)));
        }
        assert_eq!(Vec::from(ranges), [(0, 99)]);
    }
}
