//! Finding a topic's entry in a checkpoint, and checking that the topic still holds what was read of it.
//!
//! A topic that has an id is known by it. Any other is known by its name and by the last message that was read
//! of each partition, which needs no right to write.

use std::cmp::Reverse;

use super::{Checkpoint, Entry, LastMessage, PartitionEntry};
use crate::backend::{Identity, Position, Source, Span, read_between};
use crate::error::Result;
use crate::migration::Journal;
use crate::{Problem, Topic};

pub(crate) struct Recognized {
    /// `None` if the topic has not been read before.
    pub(crate) key: Option<String>,
    /// Where to go on from. A topic that has not been read before starts at offset 0.
    pub(crate) entry: Entry,
    /// The oldest message of each partition.
    pub(crate) firsts: Vec<Position>,
    pub(crate) problems: Vec<Problem>,
}

/// What a partition shows of the last message that was read of it.
#[derive(Clone, Copy, PartialEq)]
enum Evidence {
    Same,
    /// Another is in its place, or the partition ends before it.
    Different,
    /// Older ones are there. It was compacted or deleted, unless this is another stream.
    Missing,
    /// It was trimmed, or none was read.
    None,
}

struct Candidate<'a> {
    key: &'a String,
    entry: &'a Entry,
    evidence: Vec<Evidence>,
}

/// `partitions` is `None` for a topic that was deleted after its migration.
pub(crate) fn recognize(
    checkpoint: &Checkpoint,
    journal: &Journal,
    partitions: Option<u32>,
) -> Result<Recognized> {
    let (topic, identity) = (&journal.topic, journal.topic.0.identity()?);
    let mut source = partitions.map(|count| topic.0.open_source(count, None)).transpose()?;
    let spans = source.as_deref_mut().map_or(Ok(Vec::new()), spans_of)?;
    let mut found = Recognized {
        key: None,
        entry: Entry {
            address: identity.address.clone(),
            id: identity.id.clone(),
            name: identity.name.clone(),
            partitions: vec![PartitionEntry::default(); spans.len()],
            ..Entry::default()
        },
        firsts: spans.iter().map(|span| span.first).collect(),
        problems: Vec::new(),
    };
    let entries = checkpoint.entries_for(&identity, topic);
    // Redis shows a deleted topic as one whose streams are empty.
    let is_emptied = spans.iter().all(|span| span.end.cursor == 0);
    let Some(source) = source.filter(|_| !is_emptied || journal.history.finished().is_none())
    else {
        let latest = entries.into_iter().find(|(_, entry)| is_likely(entry, &identity, topic));
        latest.into_iter().for_each(|(key, entry)| found.take_deleted(key, entry, journal));
        return Ok(found);
    };
    let mut candidates = Vec::new();
    for (key, entry) in entries {
        candidates.push(Candidate {
            key,
            entry,
            evidence: examine(topic, &*source, &spans, entry)?,
        });
    }
    candidates.sort_by_key(|candidate| Reverse(candidate.count(Evidence::Same)));
    match candidates.iter().find(|candidate| candidate.is_topic(&identity)) {
        Some(same) => found.take_over(same),
        None => found.start_anew(checkpoint, candidates.first(), topic),
    }
    Ok(found)
}

/// Directories of one plan all have one name, so with no messages to go by, it takes an id or the address.
fn is_likely(entry: &Entry, identity: &Identity, topic: &Topic) -> bool {
    topic.0.is_broker() || identity.id.is_some() || entry.address == identity.address
}

impl Checkpoint {
    /// The entries that may be this topic's, the likeliest first.
    fn entries_for(&self, identity: &Identity, topic: &Topic) -> Vec<(&String, &Entry)> {
        let has_id = |entry: &Entry| entry.id.is_some() && entry.id == identity.id;
        let mut entries = Vec::from_iter(self.0.iter().filter(|(_, entry)| has_id(entry)));
        // The same input gives a new directory the same lines. A broker's messages have their times.
        if entries.is_empty() && (identity.id.is_none() || topic.0.is_broker()) {
            entries.extend(self.0.iter().filter(|(_, entry)| entry.name == identity.name));
        }
        entries
            .sort_by_key(|(key, entry)| (self.is_replaced(key), entry.address != identity.address));
        entries
    }

    fn is_replaced(&self, key: &String) -> bool {
        self.0.values().any(|entry| entry.replaces.as_ref() == Some(key))
    }
}

impl Candidate<'_> {
    fn count(&self, wanted: Evidence) -> usize {
        self.evidence.iter().filter(|&&evidence| evidence == wanted).count()
    }

    fn is_topic(&self, identity: &Identity) -> bool {
        let [is_shown, is_denied, is_doubted] =
            [Evidence::Same, Evidence::Different, Evidence::Missing].map(|one| self.count(one) > 0);
        let is_at_address = self.entry.address == identity.address;
        let was_read = self.entry.partitions.iter().any(|partition| partition.last.is_some());
        match &identity.id {
            Some(_) if identity.id == self.entry.id => true,
            // As when Kafka was upgraded, and gave its topics ids.
            Some(_) => is_shown && !is_denied,
            // Some partitions were truncated. Elsewhere, it is a topic that began with the same events.
            None if is_denied => is_shown && is_at_address,
            None => is_shown || is_at_address || (was_read && !is_doubted),
        }
    }
}

impl Recognized {
    fn take_entry(&mut self, key: &str, stored: &Entry) {
        let entry = &mut self.entry;
        entry.id = entry.id.take().or(stored.id.clone());
        (entry.replaces, entry.copies) = (stored.replaces.clone(), stored.copies.clone());
        (self.key, entry.is_deleted) = (Some(key.to_owned()), stored.is_deleted);
    }

    fn take_over(&mut self, same: &Candidate<'_>) {
        self.take_entry(same.key, same.entry);
        for (index, stored) in same.entry.partitions.iter().enumerate().take(self.firsts.len()) {
            let first = self.firsts[index];
            self.entry.partitions[index] = if same.evidence[index] == Evidence::Different {
                let partition = index as u32;
                self.problems.push(Problem::Rewound { partition, unread: 0, to: first.offset });
                PartitionEntry::starting_at(first)
            } else {
                stored.clone()
            };
        }
    }

    fn take_deleted(&mut self, key: &str, stored: &Entry, journal: &Journal) {
        self.take_entry(key, stored);
        let mut stored = stored.clone();
        self.problems.extend(stored.note_deleted(journal));
        self.entry.is_deleted = stored.is_deleted;
        match self.firsts.is_empty() {
            true => self.entry.partitions = stored.partitions,
            // Its offsets start again, and no longer show how far it was read.
            false => self.entry.is_deleted |= !self.entry.has_same_progress(&stored),
        }
    }

    fn start_anew(&mut self, checkpoint: &Checkpoint, nearest: Option<&Candidate>, topic: &Topic) {
        let is_namesake = |(key, other): &(&String, &Entry)| {
            let has_name = topic.0.is_broker() && other.name == self.entry.name;
            (has_name || other.address == self.entry.address) && !checkpoint.is_replaced(key)
        };
        self.entry.replaces = checkpoint.0.iter().find(is_namesake).map(|(key, _)| key.clone());
        let replaced = |_: &String| Problem::Replaced { topic: topic.to_string() };
        self.problems.extend(self.entry.replaces.as_ref().map(replaced));
        // A running consumer may have read some of its streams before it saw that the topic was a new one.
        let Some(nearest) = nearest.filter(|_| topic.0.is_broker()) else { return };
        for (index, own) in self.entry.partitions.iter_mut().enumerate() {
            if nearest.evidence.get(index) == Some(&Evidence::Same) {
                own.clone_from(&nearest.entry.partitions[index]);
            }
        }
    }
}

impl Entry {
    /// The topic was deleted after its migration. Gives the loss, once, if it may have had unread events that
    /// the new topic has no copies of.
    pub(crate) fn note_deleted(&mut self, journal: &Journal) -> Option<Problem> {
        let finished = journal.history.finished().filter(|_| !self.is_deleted)?;
        let reached =
            |index| self.partitions.get(index).map(|own: &PartitionEntry| own.offset.resume());
        let mut ends = finished.fences[finished.last_switch].iter().enumerate();
        self.is_deleted = ends.any(|(index, &end)| reached(index).unwrap_or_default().cursor < end);
        self.is_deleted.then(|| Problem::DeletedUnread { topic: journal.topic.to_string() })
    }
}

/// A directory would have to count all of its lines for the offsets of its ends.
fn spans_of(source: &mut (dyn Source + 'static)) -> Result<Vec<Span>> {
    if source.has_retention() {
        return source.spans();
    }
    let span = |end| Span { first: Position::default(), end: Position::uncounted(end) };
    Ok(source.ends()?.into_iter().map(span).collect())
}

fn examine(
    topic: &Topic,
    source: &dyn Source,
    spans: &[Span],
    entry: &Entry,
) -> Result<Vec<Evidence>> {
    let mut wanted = vec![Span::default(); spans.len()];
    let mut evidence =
        Vec::from_iter(entry.partitions.iter().enumerate().map(|(index, stored)| {
            let span = spans.get(index).filter(|span| !source.has_lost(stored.offset.next, span));
            let Some(span) = span else { return Evidence::Different };
            let Some(last) = stored.last.filter(|last| last.cursor >= span.first.cursor) else {
                return Evidence::None;
            };
            let [first, end] = [last.cursor, last.cursor + 1].map(Position::uncounted);
            wanted[index] = Span { first, end };
            Evidence::Missing
        }));
    if evidence.contains(&Evidence::Missing) {
        let mut starts = Vec::from_iter(wanted.iter().map(|span| span.first));
        let mut source = topic.0.open_source(spans.len() as u32, None)?;
        read_between(&mut *source, &mut starts, &wanted, |_, received| {
            let index = received.partition as usize;
            let is_same = entry.partitions[index].last == Some(LastMessage::of(received));
            evidence[index] = if is_same { Evidence::Same } else { Evidence::Different };
        })?;
    }
    Ok(evidence)
}
