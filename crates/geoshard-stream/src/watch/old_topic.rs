//! A topic that the watched traffic has migrated from, where a group may still have events to read.

use crate::backend::Source;
use crate::error::Result;
use crate::migration::{Journal, unread_alone};

pub(super) struct OldTopic {
    pub(super) journal: Journal,
    /// One to read with, and one for the group's committed offsets.
    sources: Option<[Box<dyn Source>; 2]>,
}

impl OldTopic {
    pub(super) fn new(journal: Journal) -> Self {
        Self { journal, sources: None }
    }

    /// The group's lag in messages that are in this topic alone, and its unfinished chunk groups.
    pub(super) fn backlog(&mut self, group: &str) -> Result<(u64, u64)> {
        let (Some(count), Some(live)) = (self.journal.partitions()?, self.journal.history.live())
        else {
            self.sources = None;
            return Ok((0, 0));
        };
        let open = |group| self.journal.topic.0.open_source(count, group);
        let [mut reader, mut commits] = match self.sources.take() {
            Some(kept) => kept,
            None => [open(None)?, open(Some(group))?],
        };
        let spans = reader.spans()?;
        let unread = commits.unread(&spans)?;
        let lag = unread_alone(&mut *reader, &spans, &unread, live, super::MOST_READ)?;
        self.sources = Some([reader, commits]);
        Ok((
            lag,
            unread.iter().flat_map(|one| &one.commit).map(|commit| commit.held.len() as u64).sum(),
        ))
    }
}
