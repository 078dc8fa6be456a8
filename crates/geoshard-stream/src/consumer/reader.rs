//! Reading one topic: the broker's events, when to commit, and when to stop.

use std::time::Instant;

use super::assignment::Assignment;
use super::bounds::Bounds;
use super::filter::WindowFilter;
use super::progress::Progress;
use super::reassembly::Reassembly;
use super::reports::Reports;
use super::timers::Timers;
use super::tracking::Tracker;
use super::{ConsumerOptions, Polled, Problem};
use crate::backend::{CommittedOffset, Event, Position, Received, Source};
use crate::error::Result;
use crate::message::whereabouts;
use crate::migration::Verdict;
use crate::{DeadLetters, Message, Topic};

pub(super) struct TopicReader {
    pub(super) topic: Topic,
    pub(super) options: ConsumerOptions,
    pub(super) source: Box<dyn Source>,
    pub(super) received: Received,
    pub(super) assignment: Assignment,
    pub(super) bounds: Bounds,
    pub(super) reassembly: Reassembly,
    pub(super) filter: Option<WindowFilter>,
    pub(super) reports: Reports,
    pub(super) timers: Timers,
    /// For a consumer that started from a checkpoint.
    pub(super) tracker: Option<Tracker>,
}

pub(super) enum Step {
    Again,
    /// Hand over the received message.
    Message,
    /// The topic of a reader that has a tracker was made again, and must be looked up in the checkpoint.
    Recreated,
    Tell(Polled<'static>),
}

/// Decides on a message by its migration marks. With none, every message pauses its partition.
pub(super) trait Judge: FnOnce(Option<&[u8]>) -> Verdict {}

impl<F: FnOnce(Option<&[u8]>) -> Verdict> Judge for F {}

impl TopicReader {
    pub(super) fn open(
        topic: &Topic,
        partitions: u32,
        options: &ConsumerOptions,
        dead_letters: DeadLetters,
    ) -> Result<Self> {
        let assignment = assign(topic, partitions, options)?;
        let mut source = topic.0.open_source(partitions, options.group.as_deref())?;
        source.check()?;
        let filter = |window| {
            WindowFilter::open(window, topic, options.formats.clone(), options.group.is_some())
        };
        Ok(Self {
            topic: topic.clone(),
            options: options.clone(),
            bounds: Bounds::new(&mut *source, options)?,
            source,
            received: Received::default(),
            assignment,
            reassembly: Reassembly::new(&options.assembly),
            filter: options.window.map(filter).transpose()?,
            reports: Reports::new(options.group.is_some().then_some(dead_letters)),
            timers: Timers::new(),
            tracker: None,
        })
    }

    pub(super) fn note_bounds(&mut self) -> Result<()> {
        self.bounds.note(&mut *self.source, self.options.until_end)
    }

    /// Forgets all that was assigned and read, for a topic that now has this many partitions.
    pub(super) fn start_over(&mut self, partitions: u32) -> Result<()> {
        self.assignment = assign(&self.topic, partitions, &self.options)?;
        self.reassembly.forget_ends();
        (self.bounds.recent, self.bounds.has_ended, self.bounds.is_owed_all) = (None, false, true);
        self.note_bounds()
    }

    pub(super) fn message(&self) -> Message<'_> {
        Message { topic: &self.topic, received: &self.received }
    }

    pub(super) fn without_geometry(&self) -> u64 {
        self.filter.as_ref().map_or(0, |filter| filter.without_geometry)
    }

    pub(super) fn is_over(&self) -> bool {
        self.bounds.has_ended && self.reports.problems.is_empty()
    }

    pub(super) fn is_revoking(&self) -> bool {
        !self.assignment.revoking.is_empty()
    }

    pub(super) fn forget_revoked(&mut self) {
        for partition in self.assignment.take_revoked() {
            self.reassembly.hand_over(partition);
        }
    }

    pub(super) fn checkpoint(&mut self) {
        self.assignment.set_checkpoint(self.uncommitted());
    }

    pub(super) fn commit_checkpoint(&mut self) -> Result<()> {
        self.reports.store_letters()?;
        let commits = self.assignment.take_checkpoint();
        if !commits.is_empty() && self.source.commit(&commits)? {
            self.assignment.note_committed(commits);
        }
        self.timers.committed = Instant::now();
        Ok(())
    }

    #[inline]
    pub(super) fn step(&mut self, judge: impl Judge) -> Result<Step> {
        if self.timers.tick() {
            if self.timers.is_check_due() && !self.bounds.has_ended {
                self.source.check()?;
                self.timers.checked = Instant::now();
            }
            let expired = self.reassembly.expire_overdue(&mut *self.source, &self.assignment)?;
            self.reports.give_up(&self.topic, expired)?;
            if self.timers.take_commit_due() && !self.uncommitted().is_empty() {
                self.timers.committed = Instant::now();
                return Ok(Step::Tell(Polled::CommitDue));
            }
        }
        if let Some(problem) = self.reports.problems.pop_front() {
            return Ok(Step::Tell(Polled::Problem(problem)));
        }
        self.start_queued()?;
        self.take_event(Some(judge))
    }

    #[inline]
    pub(super) fn take_event(&mut self, judge: Option<impl Judge>) -> Result<Step> {
        match self.source.poll(self.timers.take_wait(), &mut self.received)? {
            Event::Message => {
                if self.take_received(None, judge)? {
                    return Ok(Step::Message);
                }
            }
            Event::Damaged(reason) => drop(self.take_received(Some(reason), judge)?),
            Event::Assigned(commits) => {
                self.assignment.has_joined = true;
                self.filter
                    .iter_mut()
                    .filter(|_| !commits.is_empty())
                    .for_each(WindowFilter::forget_rows);
                for (partition, commit) in commits {
                    self.assignment.own(partition, Progress::new(commit));
                    self.stop_if_done(partition, false)?;
                }
            }
            Event::Revoking(partitions) => {
                self.assignment.revoke(partitions);
                return Ok(Step::Tell(Polled::CommitDue));
            }
            Event::AtEnd(partition, _) if self.assignment.paused.contains_key(&partition) => {}
            Event::AtEnd(partition, position) => self.skip_to(partition, position, true)?,
            Event::Trimmed { partition, count, to } => self.on_trimmed(partition, count, to)?,
            Event::Rewound { partition, unread, span } => {
                self.on_rewound(partition, unread, span)?
            }
            Event::Recreated { partitions } => return self.on_recreated(partitions),
            Event::Grown { partitions } => {
                // A group's members are given the new partitions by the broker.
                let reads_all = self.options.group.is_none() && !self.options.is_partial();
                self.assignment.grow(partitions, reads_all && self.bounds.ends.is_none());
            }
            Event::Idle if judge.is_none() => return Ok(Step::Tell(Polled::Idle)),
            Event::Idle => return self.idle().map(Step::Tell),
        }
        Ok(Step::Again)
    }

    pub(super) fn skip_to(&mut self, partition: u32, to: Position, at_end: bool) -> Result<()> {
        // Once it is done, messages are dropped, so its offset must not move.
        let owned = self.assignment.owned.get_mut(&partition);
        owned.filter(|owned| !owned.is_done).into_iter().for_each(|owned| owned.advance(to));
        self.stop_if_done(partition, at_end)
    }

    pub(super) fn uncommitted(&self) -> Vec<(u32, CommittedOffset)> {
        let open = |partition| self.reassembly.first_chunks_in(partition);
        let is_in_doubt = self.filter.as_ref().is_some_and(WindowFilter::is_in_doubt);
        let group = self.options.group.as_ref().filter(|_| !is_in_doubt);
        group.map_or_else(Vec::new, |_| self.assignment.uncommitted(open))
    }

    /// Up to an end, partitions take turns, so that the same topic always reads the same way.
    fn start_queued(&mut self) -> Result<()> {
        while let Some(partition) = self.assignment.next_queued(self.bounds.ends.is_some()) {
            let stored = self.tracker.as_mut().map(|tracker| tracker.start_of(partition));
            let from = stored.as_ref().map(CommittedOffset::resume).unwrap_or_default();
            let mut progress = Progress::new(stored);
            progress.is_done = self.bounds.end_of(partition).is_some_and(|end| end <= from.cursor);
            match self.bounds.start_of(partition) {
                _ if progress.is_done => {}
                Some(start) => self.source.seek(partition, start)?,
                None => self.source.resume(partition, from)?,
            }
            self.assignment.own(partition, progress);
        }
        Ok(())
    }

    fn stop_if_done(&mut self, partition: u32, at_end: bool) -> Result<()> {
        let Some(end) = self.bounds.end_of(partition) else { return Ok(()) };
        let Some(owned) = self.assignment.owned.get_mut(&partition) else { return Ok(()) };
        if !owned.is_done && (at_end || owned.cursor() >= end) {
            owned.is_done = true;
            self.source.stop(partition)?;
        }
        Ok(())
    }

    fn idle(&mut self) -> Result<Polled<'static>> {
        let has_group = self.options.group.is_some();
        self.timers.on_idle(has_group);
        let ends = self.bounds.ends.as_ref().filter(|_| !self.bounds.has_ended);
        let Some(ends) = ends.filter(|_| self.assignment.is_done()) else {
            return Ok(Polled::Idle);
        };
        if !has_group || self.assignment.owned.len() >= ends.len() || self.others_are_done()? {
            self.end()?;
        }
        // Other members may be waiting for this one's offsets.
        Ok(if self.uncommitted().is_empty() { Polled::Idle } else { Polled::CommitDue })
    }

    fn end(&mut self) -> Result<()> {
        let expired = self.reassembly.expire_at_end(&mut *self.source, &self.assignment)?;
        self.reports.give_up(&self.topic, expired)?;
        self.reports.problems.extend(self.reassembly.origins().map(|origin| Problem::Unfinished {
            source: whereabouts(&self.topic, origin.partition, origin.position.offset),
        }));
        self.bounds.has_ended = true;
        Ok(())
    }

    fn others_are_done(&mut self) -> Result<bool> {
        let Assignment { owned, has_joined, .. } = &self.assignment;
        let commits =
            Vec::from_iter(self.source.commits()?.into_iter().map(Option::unwrap_or_default));
        let is_done = (0..).zip(&commits).all(|(partition, commit)| {
            // An unfinished event may have no owner yet, and be due to expire.
            let is_settled = commit.held.is_empty() || *has_joined;
            owned.contains_key(&partition)
                || (is_settled && Some(commit.next.cursor) >= self.bounds.end_of(partition))
        });
        if !is_done || *has_joined {
            return Ok(is_done);
        }
        // An offset past the end means a truncation, which it takes an owner to deal with.
        Ok(commits.iter().zip(self.source.ends()?).all(|(commit, end)| commit.next.cursor <= end))
    }
}

fn assign(topic: &Topic, partitions: u32, options: &ConsumerOptions) -> Result<Assignment> {
    let chosen = options.chosen(topic, partitions)?;
    Ok(Assignment::new(partitions, if options.group.is_some() { Vec::new() } else { chosen }))
}
