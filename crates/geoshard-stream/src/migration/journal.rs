//! The log beside a topic that holds its migrations.

use std::sync::Arc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::protocol::{Entry, History, Migration};
use crate::backend::{Log, LogReader};
use crate::error::{Conflict, MigrationConflict, Result};
use crate::slices::{self, Joiner};
use crate::{Topic, TopicError};

/// A longer chain is taken for a ring.
pub(crate) const LONGEST_CHAIN: usize = 100;

pub(crate) struct Journal {
    pub(crate) topic: Topic,
    /// How many migrations led here from the topic that was named.
    pub(crate) hops: usize,
    log: Arc<dyn Log>,
    reader: LogReader,
    joiner: Joiner,
    pub(crate) history: History,
    /// It holds a plan that replaced none, so the topic's story starts within what is left of it.
    has_start: bool,
}

/// On Kafka, the log holds plans as well.
#[derive(Default, Serialize, Deserialize)]
struct Stored {
    #[serde(skip_serializing_if = "Option::is_none")]
    migration: Option<Entry>,
    /// A user has vouched that what was lost before this held no migration.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    accepted_loss: bool,
    #[serde(skip_serializing)]
    plan: Option<IgnoredAny>,
    #[serde(skip_serializing)]
    replaces: Option<IgnoredAny>,
}

impl Journal {
    pub(crate) fn unread(topic: &Topic) -> Self {
        let (reader, joiner, history) = Default::default();
        Self {
            topic: topic.clone(),
            hops: 0,
            log: topic.0.journal(),
            reader,
            joiner,
            history,
            has_start: false,
        }
    }

    pub(crate) fn read(topic: &Topic) -> Result<Self> {
        let mut journal = Self::unread(topic);
        journal.refresh().map(|()| journal)
    }

    /// Reads the entries that have come since the last time.
    pub(crate) fn refresh(&mut self) -> Result<()> {
        self.reader.read_on(&*self.log, |value| {
            let found = self.joiner.add::<Stored>(&*self.log, value)?;
            if let Some((_, Stored { migration, accepted_loss, plan, replaces })) = found {
                self.has_start |= accepted_loss || (plan.is_some() && replaces.is_none());
                migration.into_iter().for_each(|entry| self.history.apply(entry));
            }
            Ok(())
        })
    }

    /// Whether the broker has lost entries that may have held a migration.
    pub(crate) fn is_cut(&mut self) -> Result<bool> {
        // The very first entry on Kafka was a plan.
        let was_trimmed = self.reader.trimmed > 1 && self.history.live().is_none();
        if self.has_start || was_trimmed || !self.history.migrations.is_empty() {
            return Ok(was_trimmed && !self.has_start);
        }
        let has_copies = match self.topic.0.newest_envelope() {
            Err(TopicError::Refused(_)) => false,
            other => other?.is_some_and(|newest| newest.was_migrating),
        };
        // They may be of a migration that has only just started.
        Ok(has_copies && self.refresh().map(|()| self.history.migrations.is_empty())?)
    }

    /// Comes before anything is written: it repairs the side logs' retention, and says what that
    /// changed. It refuses a topic that may have been left.
    pub(crate) fn secure(&mut self) -> Result<Vec<String>> {
        let notes = self.topic.0.repair_side_logs()?;
        match self.is_cut()? {
            false => {}
            true if self.topic.0.accepts_risk() => {
                slices::append(&*self.log, &[Stored { accepted_loss: true, ..Stored::default() }])?;
            }
            true => return Err(Conflict::JournalLost { topic: self.topic.to_string() }.into()),
        }
        Ok(notes)
    }

    /// The history then shows whether the entry took effect.
    pub(crate) fn append(&mut self, entry: Entry) -> Result<()> {
        slices::append(&*self.log, &[Stored { migration: Some(entry), ..Stored::default() }])?;
        self.refresh()
    }

    pub(crate) fn target(&self, migration: &Migration) -> Result<Topic> {
        self.topic.0.linked(&migration.to).map(Topic)
    }

    /// The journal of a migration's new topic.
    pub(crate) fn next(&self, migration: &Migration) -> Result<Self> {
        if self.hops >= LONGEST_CHAIN {
            return Err(TopicError::migration(
                &self.topic,
                MigrationConflict::TooLong { limit: LONGEST_CHAIN },
            ));
        }
        Ok(Self { hops: self.hops + 1, ..Self::read(&self.target(migration)?)? })
    }

    /// Goes past every migration that is finished.
    pub(crate) fn newest(mut self) -> Result<Self> {
        while let Some(finished) = self.history.finished() {
            self = self.next(finished)?;
        }
        Ok(self)
    }

    /// The topic's partitions, or `None` if it was deleted after its migration had finished.
    pub(crate) fn partitions(&self) -> Result<Option<u32>> {
        match self.topic.existing_partitions() {
            Err(TopicError::NotATopic(_)) if self.history.finished().is_some() => Ok(None),
            other => other.map(Some),
        }
    }

    /// Where each partition of the topic ends now.
    pub(crate) fn ends(&self) -> Result<Vec<crate::backend::Cursor>> {
        let ends = |count| self.topic.0.open_source(count, None)?.ends();
        self.partitions()?.map_or(Ok(Vec::new()), ends)
    }
}
