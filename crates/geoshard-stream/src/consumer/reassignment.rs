//! Telling a consumer's user which partitions it has gained and lost.

use std::collections::{BTreeMap, BTreeSet};

use super::Consumer;

/// A change in the partitions that a consumer has of one topic.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reassignment {
    /// Its address. During a migration a consumer has partitions of two topics.
    pub topic: String,
    /// Those that it has lost, or loses at the next poll.
    pub revoked: Vec<u32>,
    /// Those that it has gained.
    pub assigned: Vec<u32>,
}

/// By topic.
#[derive(Default)]
pub(super) struct ToldPartitions(BTreeMap<String, BTreeSet<u32>>);

impl Consumer {
    /// What has changed since the last call, which costs next to nothing where nothing has.
    ///
    /// Call it after each poll, before you act on what that gave. You then learn of a partition before its
    /// first message, and of its loss while you can still commit for it.
    pub fn reassignments(&mut self) -> Vec<Reassignment> {
        let (mut has_changed, mut topics) = (false, 0);
        for reader in self.readers() {
            has_changed |= std::mem::take(&mut reader.assignment.is_untold);
            topics += 1;
        }
        if !has_changed && topics == self.told.0.len() {
            return Vec::new();
        }
        let now =
            self.readers().map(|own| (own.topic.to_string(), own.assignment.kept().collect()));
        let now = BTreeMap::from_iter(now);
        let (before, now) = (std::mem::replace(&mut self.told.0, now), &self.told.0);
        let only_in = |one: &BTreeMap<String, BTreeSet<u32>>,
                       other: &BTreeMap<_, BTreeSet<_>>,
                       topic: &String| {
            let is_absent = |own: &u32| other.get(topic).is_none_or(|theirs| !theirs.contains(own));
            one.get(topic).into_iter().flatten().copied().filter(is_absent).collect()
        };
        let topics = before.keys().chain(now.keys().filter(|topic| !before.contains_key(*topic)));
        let changes = topics.map(|topic| Reassignment {
            topic: topic.clone(),
            revoked: only_in(&before, now, topic),
            assigned: only_in(now, &before, topic),
        });
        changes.filter(|change| change.revoked.len() + change.assigned.len() > 0).collect()
    }
}
