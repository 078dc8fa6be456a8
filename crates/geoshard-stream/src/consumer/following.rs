//! Following migrations: reading journals, opening the topics that they lead to, and crossing.

use std::time::{Duration, Instant};

use super::stage::Stage;
use super::{Consumer, Leg, Problem};
use crate::TopicError;
use crate::error::{Refusal, Result};
use crate::migration::{Journal, Migration};

const LOOK_EVERY: Duration = Duration::from_millis(500);
const LOOK_WHILE_WAITING: Duration = Duration::from_millis(50);
/// While there are messages to read, at least this much more time goes to them than to looking.
const LOOK_SHARE: u32 = 5;
/// How often a topic that was left behind is checked for having been deleted.
const CHECK_EVERY: Duration = Duration::from_secs(1);

impl Consumer {
    /// Opens every topic from the named one on, and notes their ends if it is to stop there.
    pub(super) fn open_legs(&mut self) -> Result<()> {
        let mut journal = Journal::unread(&self.topic);
        // Another producer's topic needs no right to read beside it.
        self.blindness = match journal.refresh() {
            Err(TopicError::Refused(reason)) => Some(reason),
            other => other.map(|()| None)?,
        };
        if self.options.is_partial() {
            let moved = journal.history.finished().map(|to| journal.target(to)).transpose()?;
            self.notes.extend(moved.map(|to| Problem::Moved { to: to.to_string() }));
        }
        self.add_leg(journal)?;
        self.extend()?;
        while self.options.until_end {
            // The newest first, so that every fence that its messages name lies within the older ends.
            self.legs
                .iter_mut()
                .rev()
                .flat_map(|leg| &mut leg.stage)
                .try_for_each(Stage::note_spans)?;
            let before = self.stances();
            self.read_journals()?;
            self.extend()?;
            if self.stances() == before {
                self.gate.stop_at_end();
                break;
            }
        }
        (0..self.legs.len()).try_for_each(|index| self.note_earlier_trims(index))
    }

    /// Decides what it means that a topic's oldest messages were gone before it was opened.
    fn note_earlier_trims(&mut self, index: usize) -> Result<()> {
        let (earlier, rest) = self.legs.split_at_mut(index);
        let Some(stage) = rest[0].stage.as_mut().filter(|_| self.options.last.is_none()) else {
            return Ok(());
        };
        let count = stage.trimmed_at_start();
        match (&self.options.group, earlier.last_mut()) {
            _ if count == 0 => {}
            (None, _) => {
                self.notes.push(Problem::Expired { topic: stage.topic.to_string(), count })
            }
            // A group of the old topic that has yet to cross has read nothing of the new one.
            (Some(group), Some(Leg { journal, stage: Some(old), .. })) => {
                let has_crossed =
                    journal.history.live().is_some_and(|live| live.crossed.contains(group));
                stage.is_owed_all =
                    !has_crossed && old.source.places()?.iter().any(Option::is_some);
            }
            (Some(_), _) => {}
        }
        Ok(())
    }

    fn stances(&self) -> Vec<Option<(String, crate::Phase)>> {
        self.legs.iter().map(|leg| leg.journal.history.stance()).collect()
    }

    fn add_leg(&mut self, mut journal: Journal) -> Result<()> {
        let count = match self.options.is_partial() {
            true => Some(journal.topic.existing_partitions()?),
            false => journal.partitions()?,
        };
        let open =
            |count| Stage::open(&journal.topic, count, &self.options, self.topic.dead_letters());
        let mut stage = count.map(open).transpose()?;
        if !self.options.until_end {
            stage.iter_mut().try_for_each(Stage::note_spans)?;
        }
        if self.blindness.is_none() && journal.is_cut()? {
            self.notes.push(Problem::JournalLost { topic: journal.topic.to_string() });
        }
        self.gate.observe(self.legs.len(), &journal.history);
        if stage.is_none() {
            self.gate.lose(self.legs.len());
        }
        self.legs.push(Leg { journal, stage, checked: Instant::now() });
        Ok(())
    }

    fn extend(&mut self) -> Result<()> {
        while let Some(last) = self.legs.last()
            && let Some(way) = self.gate.way_on(self.legs.len() - 1)
        {
            let next = last.journal.next(way)?;
            self.add_leg(next)?;
        }
        Ok(())
    }

    pub(super) fn is_look_due(&self, is_busy: bool) -> bool {
        let is_waiting = self.legs.iter().flat_map(|leg| &leg.stage).any(Stage::is_waiting);
        let interval = if is_waiting { LOOK_WHILE_WAITING } else { LOOK_EVERY };
        // On a distant broker a look is slow, and must leave most of the time to reading.
        self.looked.elapsed()
            >= if is_busy { interval.max(LOOK_SHARE * self.look_took) } else { interval }
    }

    /// Brings the gate up to date, and lets go of what it no longer holds back.
    pub(super) fn look(&mut self) -> Result<()> {
        let began = Instant::now();
        // A migration that starts after the ends were noted has no message before them.
        if !self.options.until_end || self.legs.len() > 1 {
            self.read_journals()?;
        }
        if !self.options.until_end {
            let known = self.legs.len();
            self.extend()?;
            (known..self.legs.len()).try_for_each(|index| self.note_earlier_trims(index))?;
        }
        if let Some(reason) = self.blindness.as_ref().filter(|_| self.gate.has_unheard()) {
            let topic = &self.topic;
            return Err(Refusal::Journal {
                topic: topic.to_string(),
                source: reason.to_string().into(),
            }
            .into());
        }
        self.gate.has_looked();
        for index in 0..self.legs.len() - 1 {
            self.on_leg(index, Self::pass_fences)?;
        }
        for (index, leg) in self.legs.iter_mut().enumerate() {
            let gate = &mut self.gate;
            leg.stage
                .as_mut()
                .map_or(Ok(()), |stage| stage.resume(|marks| gate.verdict(index, marks)))?;
        }
        (self.looked, self.look_took) = (Instant::now(), began.elapsed().min(LOOK_EVERY));
        Ok(())
    }

    fn read_journals(&mut self) -> Result<()> {
        let mut index = 0;
        while index < self.legs.len() && self.blindness.is_none() {
            if self.legs[index].checked.elapsed() >= CHECK_EVERY {
                self.drop_if_deleted(index)?;
            }
            self.on_leg(index, |consumer, index| {
                let (is_partial, leg) = (consumer.options.is_partial(), &mut consumer.legs[index]);
                let was_finished = leg.journal.history.finished().is_some();
                leg.journal.refresh()?;
                if let Some(to) =
                    leg.journal.history.finished().filter(|_| is_partial && !was_finished)
                {
                    consumer.notes.push(Problem::Moved { to: leg.journal.target(to)?.to_string() });
                }
                if !consumer.gate.observe(index, &leg.journal.history) {
                    consumer.legs.truncate(index + 1);
                }
                Ok(())
            })?;
            index += 1;
        }
        Ok(())
    }

    fn pass_fences(&mut self, index: usize) -> Result<()> {
        let Leg { journal, stage: Some(stage), .. } = &mut self.legs[index] else { return Ok(()) };
        if self.gate.next_fence(index).is_some_and(|fence| !stage.is_nearing(fence)) {
            self.gate.reach(index, &stage.reached()?);
        }
        stage.commit_soon_after(self.gate.next_fence(index));
        if let Some(crossing) = self.gate.crossing(index) {
            journal.append(crossing)?;
            // If an abort came first, the next look closes the new topic.
            if journal
                .history
                .live()
                .is_some_and(|live| self.gate.way_on(index).is_some_and(|way| way.id == live.id))
            {
                self.gate.observe(index, &journal.history);
            }
        }
        Ok(())
    }

    /// Acts on a topic that is still there. A failure is none if that has been deleted meanwhile.
    fn on_leg(
        &mut self,
        index: usize,
        act: impl FnOnce(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        match self.legs[index].stage.is_some() {
            true => act(self, index).or_else(|error| self.excuse(index, error)),
            false => Ok(()),
        }
    }

    /// On Redis, deleting a migration's old topic shows as streams that have started again.
    pub(super) fn is_expected(&mut self, index: usize, problem: &Problem) -> Result<bool> {
        let journal = &mut self.legs[index].journal;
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
        let is_behind = index + 1 < self.legs.len();
        let leg = &mut self.legs[index];
        leg.checked = Instant::now();
        let is_left = is_behind && leg.stage.is_some() && leg.journal.history.finished().is_some();
        let is_deleted = is_left && leg.journal.partitions()?.is_none();
        if is_deleted {
            self.placeless += leg.stage.take().map_or(0, |stage| stage.placeless);
            self.gate.lose(index);
        }
        Ok(is_deleted)
    }
}
