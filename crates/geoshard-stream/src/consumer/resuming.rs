//! Starting from a checkpoint that the user stores, and giving the next one.

use std::collections::BTreeSet;

use super::progress::Progress;
use super::reader::TopicReader;
use super::tracking::Tracker;
use super::{Consumer, ConsumerOptions, Problem};
use crate::checkpoint::{Checkpoint, DeliveredCopies, PartitionEntry, Recognized, recognize};
use crate::error::Result;
use crate::migration::{Journal, LONGEST_CHAIN, only_in_new};
use crate::{Topic, TopicError};

pub(super) struct Resumption {
    /// What it started from, and what readers have saved since.
    known: Checkpoint,
    /// The keys of the topics that it has opened.
    opened: BTreeSet<String>,
    copies: DeliveredCopies,
    /// Reading began before the topics that are opened from now on, so even what they have trimmed was due.
    pub(super) is_owed_all: bool,
}

impl Resumption {
    pub(super) fn from(checkpoint: Checkpoint) -> Self {
        let copies = DeliveredCopies::of(&checkpoint);
        Self { known: checkpoint, opened: BTreeSet::new(), copies, is_owed_all: false }
    }

    /// Has a topic's reader go on from its entry, and gives what has happened to the topic since.
    pub(super) fn resume(
        &mut self,
        journal: &Journal,
        partitions: Option<u32>,
        reader: Option<&mut TopicReader>,
    ) -> Result<Vec<Problem>> {
        let Recognized { key, mut entry, firsts, problems } =
            recognize(&self.known, journal, partitions)?;
        self.is_owed_all |= key.is_some();
        match (reader, key) {
            (Some(reader), key) => {
                if !self.is_owed_all {
                    let unread = entry.partitions.iter_mut().zip(firsts);
                    unread
                        .filter(|(own, _)| own.last.is_none())
                        .for_each(|(own, first)| *own = PartitionEntry::starting_at(first));
                }
                reader.bounds.is_owed_all = self.is_owed_all;
                reader.tracker = Some(Tracker::new(key, entry, &self.copies));
            }
            (None, Some(key)) => {
                self.known.0.entry(key.clone()).and_modify(|own| own.is_deleted = entry.is_deleted);
                self.opened.insert(key);
            }
            (None, None) => {}
        }
        Ok(problems)
    }

    fn save(&mut self, reader: &mut TopicReader) -> Option<String> {
        reader.save(&mut self.known).inspect(|key| _ = self.opened.insert(key.clone()))
    }

    fn has_read(&self, journal: &Journal) -> Result<bool> {
        match journal.partitions() {
            Err(TopicError::NotATopic(_)) => Ok(false),
            partitions => Ok(recognize(&self.known, journal, partitions?)?.key.is_some()),
        }
    }
}

impl Consumer {
    /// The checkpoint that covers exactly the events that were handed over, for a consumer that
    /// [resumes](crate::ConsumerOptions::resume_from). It can be taken at any time, also after an error, and
    /// asks nothing of the broker.
    ///
    /// It has an entry for each topic that this consumer has opened, which is the one that it started from if
    /// nothing was read. Store them over the earlier entries.
    pub fn delivered(&mut self) -> Checkpoint {
        self.save_from(0);
        let Some(Resumption { known, opened, .. }) = &self.resumption else {
            return Checkpoint::default();
        };
        Checkpoint(opened.iter().map(|key| (key.clone(), known.0[key].clone())).collect())
    }

    /// Commits how far it has come as the offsets of a group that has no member, so that tools which watch
    /// groups show that. It says whether the group took them all. This consumer never reads them.
    ///
    /// # Errors
    /// If the topic cannot be reached, or refuses.
    pub fn publish(&mut self, group: &str) -> Result<bool> {
        ConsumerOptions::check_group_name(group)?;
        let mut is_taken = true;
        for reader in self.readers() {
            let commit = |(&partition, progress): (&u32, &Progress)| {
                let mut commit = progress.commit(reader.reassembly.first_chunks_in(partition));
                commit.is_shown = true;
                (partition, commit)
            };
            let commits = Vec::from_iter(reader.assignment.owned.iter().map(commit));
            if !commits.is_empty() {
                let count = reader.topic.existing_partitions()?;
                is_taken &=
                    reader.topic.0.open_source(count, Some(group))?.commit_alone(&commits)?;
            }
        }
        Ok(is_taken)
    }

    /// Whether it has gone past problems that later polls will tell. A consumer that resumes from a checkpoint
    /// that is taken now does not meet them again.
    pub fn has_untold_problems(&self) -> bool {
        let mut readers = self.chain.iter().flat_map(|chained| &chained.reader);
        !self.notes.is_empty() || readers.any(|reader| !reader.reports.problems.is_empty())
    }

    /// Saves how far the topics from this one on have been read.
    pub(super) fn save_from(&mut self, index: usize) {
        let Some(resumption) = &mut self.resumption else { return };
        for reader in self.chain.iter_mut().skip(index).flat_map(|chained| &mut chained.reader) {
            resumption.save(reader);
        }
    }

    /// Comes before the reader of a migration's old topic is dropped, since that has been deleted.
    pub(super) fn save_deleted(&mut self, index: usize) {
        let chained = &mut self.chain[index];
        if let (Some(resumption), Some(reader)) = (&mut self.resumption, &mut chained.reader)
            && let Some(key) = resumption.save(reader)
            && let Some(entry) = resumption.known.0.get_mut(&key)
        {
            self.notes.extend(reader.reports.problems.drain(..));
            self.notes.extend(entry.note_deleted(&chained.journal));
        }
    }

    /// A topic that was made again under a running reader is another, and gets an entry of its own.
    pub(super) fn resume_recreated(&mut self, index: usize) -> Result<()> {
        let chained = &mut self.chain[index];
        let (Some(resumption), Some(reader)) = (&mut self.resumption, &mut chained.reader) else {
            return Ok(());
        };
        resumption.save(reader);
        let partitions = chained.journal.topic.existing_partitions()?;
        // This comes first, so that after an error the old entry does not take the new topic's offsets.
        reader.tracker = None;
        reader.start_over(partitions)?;
        resumption.resume(&chained.journal, Some(partitions), Some(reader)).map(drop)
    }

    /// The journal to start from. That is not the `named` topic's if an earlier run read a topic that has
    /// migrated to it, since the rest of that one comes first.
    pub(super) fn first_journal(&mut self, named: Journal) -> Result<Journal> {
        let Some(resumption) = self.resumption.as_ref().filter(|own| !own.known.0.is_empty())
        else {
            return Ok(named);
        };
        // Each journal's topic has migrated to that of the one before, or is doing so.
        let (mut journals, mut aborted_from) = (vec![named], None);
        while let Some(new) = journals.last().filter(|_| journals.len() <= LONGEST_CHAIN)
            && let Some((old, link)) = predecessor(new)?
        {
            if old.history.live().is_none_or(|live| live.to != link) {
                if journals.len() > 1 || new.history.live().is_some() {
                    break;
                }
                // After an abort the old topic is read in place of the new, unless that has events of its own.
                aborted_from = Some(old.topic.to_string());
                if only_in_new(&new.topic, &old.history)? > 0 {
                    break;
                }
            }
            journals.push(old);
        }
        let mut first = journals.len() - 1;
        while first > 0 && !resumption.has_read(&journals[first])? {
            first -= 1;
        }
        self.rule.follow_early(first.saturating_sub(aborted_from.is_some().into()));
        self.notes.extend(aborted_from.filter(|_| first == 0).map(|to| Problem::Moved { to }));
        Ok(journals.swap_remove(first))
    }
}

/// The journal of the topic that began to migrate to this one, and its link to this one.
fn predecessor(new: &Journal) -> Result<Option<(Journal, String)>> {
    let Some(source) = &new.history.source else { return Ok(None) };
    let old = match Journal::read(&Topic(new.topic.0.linked(source)?)) {
        Err(TopicError::Refused(_)) => return Ok(None),
        other => other?,
    };
    // A directory may have been moved to where its old topic was.
    let Ok(link) = old.topic.0.link_to(&*new.topic.0) else { return Ok(None) };
    let was_started = old.history.migrations.iter().any(|migration| migration.to == link);
    Ok(was_started.then_some((old, link)))
}
