//! Following migrations: reading journals, opening the topics that they lead to, and crossing.

use std::time::{Duration, Instant};

use super::reader::TopicReader;
use super::{ChainedTopic, Consumer, Problem};
use crate::TopicError;
use crate::error::{Refusal, Result};
use crate::migration::{Journal, Migration};

const REFRESH_EVERY: Duration = Duration::from_millis(500);
const REFRESH_WHILE_WAITING: Duration = Duration::from_millis(50);
/// While there are messages to read, at least this much more time goes to them than to looking.
const REFRESH_SHARE: u32 = 5;
/// How often a migration's old topic is checked for having been deleted.
const CHECK_EVERY: Duration = Duration::from_secs(1);

impl Consumer {
    /// Opens every topic from the named one on, and notes their ends if it is to stop there.
    pub(super) fn open_chain(&mut self) -> Result<()> {
        let mut journal = Journal::unread(&self.topic);
        // Another producer's topic needs no right to read beside it.
        self.journal_refusal = match journal.refresh() {
            Err(TopicError::Refused(reason)) => Some(reason),
            other => other.map(|()| None)?,
        };
        if self.options.is_partial() {
            let moved = journal.history.finished().map(|to| journal.target(to)).transpose()?;
            self.notes.extend(moved.map(|to| Problem::Moved { to: to.to_string() }));
        }
        let first = self.first_journal(journal)?;
        self.add_topic(first)?;
        self.extend()?;
        while self.options.until_end {
            // The newest first, so that every fence that its messages name lies within the older ends.
            self.chain
                .iter_mut()
                .rev()
                .flat_map(|chained| &mut chained.reader)
                .try_for_each(TopicReader::note_bounds)?;
            let before = self.phases();
            self.read_journals()?;
            self.extend()?;
            if self.phases() == before {
                self.rule.stop_at_end();
                break;
            }
        }
        self.resumption.iter_mut().for_each(|resumption| resumption.is_owed_all = true);
        (0..self.chain.len()).try_for_each(|index| self.note_earlier_trims(index))
    }

    /// Decides what it means that a topic's oldest messages were gone before it was opened.
    fn note_earlier_trims(&mut self, index: usize) -> Result<()> {
        let (earlier, rest) = self.chain.split_at_mut(index);
        let Some(reader) = rest[0].reader.as_mut().filter(|_| !self.options.reads_newest()) else {
            return Ok(());
        };
        let count = reader.bounds.trimmed_at_start(&self.options.partitions);
        match (&self.options.group, earlier.last_mut()) {
            _ if count == 0 || reader.bounds.is_owed_all => {}
            (None, _) => {
                self.notes.push(Problem::Expired { topic: reader.topic.to_string(), count })
            }
            // A group of the old topic that has yet to cross has read nothing of the new one.
            (Some(group), Some(ChainedTopic { journal, reader: Some(old), .. })) => {
                let has_crossed =
                    journal.history.live().is_some_and(|live| live.crossed.contains(group));
                reader.bounds.is_owed_all =
                    !has_crossed && old.source.commits()?.iter().any(Option::is_some);
            }
            (Some(_), _) => {}
        }
        Ok(())
    }

    fn phases(&self) -> Vec<Option<(String, crate::Phase)>> {
        self.chain.iter().map(|chained| chained.journal.history.phase()).collect()
    }

    fn add_topic(&mut self, mut journal: Journal) -> Result<()> {
        let count = match self.options.is_partial() {
            true => Some(journal.topic.existing_partitions()?),
            false => journal.partitions()?,
        };
        let open = |count| {
            TopicReader::open(&journal.topic, count, &self.options, self.topic.dead_letters())
        };
        let mut reader = count.map(open).transpose()?;
        reader.iter_mut().for_each(|reader| reader.received.hops = self.chain.len());
        if let Some(resumption) = &mut self.resumption {
            self.notes.extend(resumption.resume(&journal, count, reader.as_mut())?);
        }
        if !self.options.until_end {
            reader.iter_mut().try_for_each(TopicReader::note_bounds)?;
        }
        if self.journal_refusal.is_none() && journal.is_cut()? {
            self.notes.push(Problem::JournalLost { topic: journal.topic.to_string() });
        }
        if self.options.with_halo
            && reader.is_some()
            && self.journal_refusal.is_none()
            && journal.topic.record_settings()?.halo_m().is_none()
        {
            self.notes.push(Problem::NoHalo { topic: journal.topic.to_string() });
        }
        self.rule.observe(self.chain.len(), &journal.history);
        if reader.is_none() {
            self.rule.lose(self.chain.len());
        }
        self.chain.push(ChainedTopic { journal, reader, checked: Instant::now() });
        Ok(())
    }

    fn extend(&mut self) -> Result<()> {
        while let Some(last) = self.chain.last()
            && let Some(migration) = self.rule.followed(self.chain.len() - 1)
        {
            let next = last.journal.next(migration)?;
            self.add_topic(next)?;
        }
        Ok(())
    }

    pub(super) fn is_refresh_due(&self, is_busy: bool) -> bool {
        let is_waiting =
            self.chain.iter().flat_map(|chained| &chained.reader).any(TopicReader::has_paused);
        let interval = if is_waiting { REFRESH_WHILE_WAITING } else { REFRESH_EVERY };
        // On a distant broker a refresh is slow, and must leave most of the time to reading.
        self.refreshed.elapsed()
            >= if is_busy { interval.max(REFRESH_SHARE * self.refresh_took) } else { interval }
    }

    /// Brings the delivery rule up to date, and lets go of what it no longer holds back.
    pub(super) fn refresh(&mut self) -> Result<()> {
        let began = Instant::now();
        // A migration that starts after the ends were noted has no message before them.
        if !self.options.until_end || self.chain.len() > 1 {
            self.read_journals()?;
        }
        if !self.options.until_end {
            let known = self.chain.len();
            self.extend()?;
            (known..self.chain.len()).try_for_each(|index| self.note_earlier_trims(index))?;
        }
        if let Some(reason) = self.journal_refusal.as_ref().filter(|_| self.rule.has_unknown()) {
            let topic = &self.topic;
            return Err(Refusal::Journal {
                topic: topic.to_string(),
                source: reason.to_string().into(),
            }
            .into());
        }
        self.rule.has_refreshed();
        for index in 0..self.chain.len() - 1 {
            self.on_topic(index, Self::pass_fences)?;
        }
        for (index, chained) in self.chain.iter_mut().enumerate() {
            let rule = &mut self.rule;
            chained
                .reader
                .as_mut()
                .map_or(Ok(()), |reader| reader.resume(|marks| rule.verdict(index, marks)))?;
        }
        (self.refreshed, self.refresh_took) = (Instant::now(), began.elapsed().min(REFRESH_EVERY));
        Ok(())
    }

    fn read_journals(&mut self) -> Result<()> {
        let mut index = 0;
        while index < self.chain.len() && self.journal_refusal.is_none() {
            if self.chain[index].checked.elapsed() >= CHECK_EVERY {
                self.drop_if_deleted(index)?;
            }
            self.on_topic(index, |consumer, index| {
                let (is_partial, chained) =
                    (consumer.options.is_partial(), &mut consumer.chain[index]);
                let was_finished = chained.journal.history.finished().is_some();
                chained.journal.refresh()?;
                if let Some(to) =
                    chained.journal.history.finished().filter(|_| is_partial && !was_finished)
                {
                    consumer
                        .notes
                        .push(Problem::Moved { to: chained.journal.target(to)?.to_string() });
                }
                if !consumer.rule.observe(index, &chained.journal.history) {
                    consumer.save_from(index + 1);
                    consumer.chain.truncate(index + 1);
                }
                Ok(())
            })?;
            index += 1;
        }
        Ok(())
    }

    fn pass_fences(&mut self, index: usize) -> Result<()> {
        let ChainedTopic { journal, reader: Some(reader), .. } = &mut self.chain[index] else {
            return Ok(());
        };
        if self.rule.next_fence(index).is_some_and(|fence| !reader.assignment.is_nearing(fence)) {
            self.rule.reach(index, &reader.reached()?);
        }
        reader.commit_soon_after(self.rule.next_fence(index));
        if let Some(crossing) = self.rule.crossing(index) {
            journal.append(crossing)?;
            // If an abort came first, the next refresh closes the new topic.
            if journal.history.live().is_some_and(|live| {
                self.rule.followed(index).is_some_and(|migration| migration.id == live.id)
            }) {
                self.rule.observe(index, &journal.history);
            }
        }
        Ok(())
    }

    /// Acts on a topic that is still there. A failure is none if that has been deleted meanwhile.
    fn on_topic(
        &mut self,
        index: usize,
        act: impl FnOnce(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        match self.chain[index].reader.is_some() {
            true => act(self, index).or_else(|error| self.excuse(index, error)),
            false => Ok(()),
        }
    }

    /// On Redis, deleting a migration's old topic shows as streams that have started again.
    pub(super) fn is_expected(&mut self, index: usize, problem: &Problem) -> Result<bool> {
        let journal = &mut self.chain[index].journal;
        if !matches!(problem, Problem::Rewound { .. }) || journal.history.live().is_none() {
            return Ok(false);
        }
        journal.refresh()?;
        // Crossing takes all that came before the copies.
        let has_left = |finished: &Migration| match &self.options.group {
            Some(group) => finished.crossed.contains(group),
            None => matches!(problem, Problem::Rewound { unread: 0, .. }),
        };
        Ok(journal.history.finished().is_some_and(has_left))
    }

    pub(super) fn excuse(&mut self, index: usize, error: TopicError) -> Result<()> {
        if self.drop_if_deleted(index).unwrap_or(false) { Ok(()) } else { Err(error) }
    }

    fn drop_if_deleted(&mut self, index: usize) -> Result<bool> {
        let is_behind = index + 1 < self.chain.len();
        let chained = &mut self.chain[index];
        chained.checked = Instant::now();
        let is_left =
            is_behind && chained.reader.is_some() && chained.journal.history.finished().is_some();
        let is_deleted = is_left && chained.journal.partitions()?.is_none();
        if is_deleted {
            self.save_deleted(index);
            self.without_geometry +=
                self.chain[index].reader.take().map_or(0, |reader| reader.without_geometry());
            self.rule.lose(index);
        }
        Ok(is_deleted)
    }
}
