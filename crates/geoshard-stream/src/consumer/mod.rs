//! Reading a topic: who owns what, when to commit, and when to stop.

mod admit;
mod expiry;
mod options;
mod problem;
mod progress;

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant, SystemTime};

use expiry::Barrier;
pub use options::ConsumerOptions;
pub use problem::Problem;
use progress::Progress;

use crate::backend::{Cursor, Event, Place, Position, Received, Source};
use crate::error::Result;
use crate::{Assembler, DeadLetter, Message, Topic};

/// The longest that a poll waits for a message.
const WAIT: Duration = Duration::from_millis(50);
const COMMIT_EVERY: Duration = Duration::from_secs(1);
/// Reading the clock for each message would show in a profile.
const MESSAGES_A_TICK: u32 = 16;

/// Reads a topic's events, each partition in order.
pub struct Consumer {
    topic: Topic,
    options: ConsumerOptions,
    source: Box<dyn Source>,
    received: Received,
    assembler: Assembler<Origin>,
    owned: BTreeMap<u32, Progress>,
    /// Outside a group, the partitions whose turn has not come.
    waiting: VecDeque<u32>,
    revoking: Vec<u32>,
    /// Where to stop in each partition.
    ends: Option<Vec<Cursor>>,
    /// When the newest chunk of each open group was sent.
    sent: BTreeMap<String, SystemTime>,
    barrier: Option<Barrier>,
    problems: VecDeque<Problem>,
    /// Dead letters that must be stored before they are reported, or committed past.
    letters: Vec<DeadLetter>,
    opened: Instant,
    last_commit: Instant,
    until_tick: u32,
    may_wait: bool,
    has_joined: bool,
    has_ended: bool,
    placeless: u64,
}

/// Where a group's first chunk is.
#[derive(Debug, Clone, Copy)]
struct Origin {
    partition: u32,
    position: Position,
}

enum Step {
    Again,
    /// Hand over the received message.
    Message,
    Tell(Polled<'static>),
}

/// What a [`Consumer::poll`] found.
#[non_exhaustive]
pub enum Polled<'a> {
    /// The next event.
    Message(Message<'a>),
    /// Something to report.
    Problem(Problem),
    /// Make what you did with earlier messages durable, and [`commit`](Consumer::commit).
    CommitDue,
    /// There is nothing for now, so flush any output. The next poll may wait for a moment.
    Idle,
    /// The end was reached, and a commit was due before it.
    End,
}

impl Consumer {
    pub(crate) fn open(topic: &Topic, options: &ConsumerOptions) -> Result<Self> {
        options.check_group()?;
        let count = topic.existing_partitions()?;
        let chosen = options.chosen(topic, count)?;
        let mut source = topic.0.open_source(count, options.group.as_deref())?;
        Ok(Self {
            topic: topic.clone(),
            options: options.clone(),
            ends: options.until_end.then(|| source.ends()).transpose()?,
            source,
            received: Received::default(),
            assembler: Assembler::new(options.assembly.clone()),
            owned: BTreeMap::new(),
            waiting: if options.group.is_some() { VecDeque::new() } else { chosen.into() },
            revoking: Vec::new(),
            sent: BTreeMap::new(),
            barrier: None,
            problems: VecDeque::new(),
            letters: Vec::new(),
            opened: Instant::now(),
            last_commit: Instant::now(),
            until_tick: 0,
            may_wait: false,
            has_joined: false,
            has_ended: false,
            placeless: 0,
        })
    }

    /// Reads on. It returns within a moment, unless a broker is not answering. Keep calling it: that
    /// is what runs timers, and keeps this consumer in its group.
    ///
    /// # Errors
    /// If the topic or the claim store cannot be reached. Nothing is lost: open a new consumer.
    pub fn poll(&mut self) -> Result<Polled<'_>> {
        self.forget_revoked();
        // Messages that are filtered or held must not keep the caller from its signals and output.
        for _ in 0..1024 {
            match self.step()? {
                Step::Again => {}
                Step::Message => {
                    return Ok(Polled::Message(Message {
                        topic: &self.topic,
                        received: &self.received,
                    }));
                }
                Step::Tell(polled) => return Ok(polled),
            }
        }
        Ok(Polled::Idle)
    }

    /// Stores the group's place: after every message that was handed over, but never past the first
    /// chunk of an unfinished group. With no group it does nothing.
    ///
    /// A commit that comes too late, when a partition has a new owner, is dropped. That owner
    /// delivers those messages again.
    ///
    /// # Errors
    /// If the topic cannot be reached.
    pub fn commit(&mut self) -> Result<()> {
        self.store_letters()?;
        let places = self.changed_places();
        if !places.is_empty() && self.source.commit(&places)? {
            for (partition, place) in places {
                self.owned.entry(partition).and_modify(|owned| owned.committed = Some(place));
            }
        }
        self.last_commit = Instant::now();
        Ok(())
    }

    /// How many messages the window left out because they hold no valid geometry.
    pub fn placeless(&self) -> u64 {
        self.placeless
    }

    fn step(&mut self) -> Result<Step> {
        if self.until_tick == 0 {
            self.until_tick = MESSAGES_A_TICK;
            self.expire()?;
            if self.last_commit.elapsed() >= COMMIT_EVERY && !self.changed_places().is_empty() {
                self.last_commit = Instant::now();
                return Ok(Step::Tell(Polled::CommitDue));
            }
        }
        if let Some(problem) = self.problems.pop_front() {
            return Ok(Step::Tell(Polled::Problem(problem)));
        }
        if self.has_ended {
            return Ok(Step::Tell(Polled::End));
        }
        self.start_waiting()?;
        self.until_tick -= 1;
        let wait = if std::mem::take(&mut self.may_wait) { WAIT } else { Duration::ZERO };
        match self.source.poll(wait, &mut self.received)? {
            Event::Message => {
                if self.take_received(None)? {
                    return Ok(Step::Message);
                }
            }
            Event::Damaged(reason) => drop(self.take_received(Some(reason))?),
            Event::Assigned(places) => {
                self.has_joined = true;
                for (partition, place) in places {
                    self.owned.insert(partition, Progress::new(place));
                    self.stop_if_done(partition, false)?;
                }
            }
            Event::Revoking(partitions) => {
                self.revoking = partitions;
                return Ok(Step::Tell(Polled::CommitDue));
            }
            Event::AtEnd(partition, position) => self.skip_to(partition, position, true)?,
            Event::Trimmed { partition, count, to } => {
                let before_start = self.owned.get(&partition).is_some_and(|owned| owned.is_fresh);
                self.problems.push_back(Problem::Trimmed { partition, count, before_start });
                self.skip_to(partition, to, false)?;
            }
            Event::Idle => return self.idle().map(Step::Tell),
        }
        Ok(Step::Again)
    }

    fn changed_places(&self) -> Vec<(u32, Place)> {
        let owned = self.owned.iter().filter(|_| self.options.group.is_some());
        let changed = owned.filter_map(|(&partition, owned)| {
            let origins = self.assembler.groups.open_groups().map(|(_, origin, _)| origin);
            let open = origins.filter(|origin| origin.partition == partition);
            let place = owned.place(open.map(|origin| origin.position));
            (owned.committed.as_ref() != Some(&place)).then_some((partition, place))
        });
        changed.collect()
    }

    fn forget_revoked(&mut self) {
        for partition in std::mem::take(&mut self.revoking) {
            self.owned.remove(&partition);
            for (group, _) in self.open_groups(|origin, _| origin.partition == partition) {
                self.assembler.groups.give_up(&group, "moved");
            }
        }
    }

    fn open_groups(&self, wanted: impl Fn(&Origin, Duration) -> bool) -> Vec<(String, Origin)> {
        let open = self.assembler.groups.open_groups();
        open.filter(|(_, origin, since)| wanted(origin, *since))
            .map(|(group, origin, _)| (group.to_owned(), *origin))
            .collect()
    }

    /// Up to an end, partitions take turns, so that the same topic always reads the same way.
    fn start_waiting(&mut self) -> Result<()> {
        while let Some(partition) = self.waiting.pop_front_if(|_| {
            self.ends.is_none() || self.owned.last_key_value().is_none_or(|(_, last)| last.is_done)
        }) {
            let mut progress = Progress::new(None);
            progress.is_done = self.ends.as_ref().is_some_and(|ends| ends[partition as usize] == 0);
            if !progress.is_done {
                self.source.start(partition)?;
            }
            self.owned.insert(partition, progress);
        }
        Ok(())
    }

    fn end_of(&self, partition: u32) -> Option<Cursor> {
        // A partition that was added since then had nothing.
        self.ends.as_ref().map(|ends| ends.get(partition as usize).copied().unwrap_or(0))
    }

    /// Says whether the message is to be handed over.
    fn take_received(&mut self, damage: Option<String>) -> Result<bool> {
        let Received { partition, before, after, .. } = self.received;
        let Some(owned) = self.owned.get(&partition).filter(|owned| !owned.is_done) else {
            return Ok(false);
        };
        if self.end_of(partition).is_some_and(|end| before.cursor >= end) {
            return self.stop_if_done(partition, true).map(|()| false);
        }
        let wanted = self.admit(damage, owned.was_delivered(before))?;
        self.skip_to(partition, after, false).map(|()| wanted)
    }

    fn skip_to(&mut self, partition: u32, position: Position, at_end: bool) -> Result<()> {
        // Once it is done, messages are dropped, so its place must not move.
        if let Some(owned) = self.owned.get_mut(&partition).filter(|owned| !owned.is_done) {
            owned.advance(position);
        }
        self.stop_if_done(partition, at_end)
    }

    fn stop_if_done(&mut self, partition: u32, at_end: bool) -> Result<()> {
        let (Some(end), Some(owned)) = (self.end_of(partition), self.owned.get_mut(&partition))
        else {
            return Ok(());
        };
        if !owned.is_done && (at_end || owned.cursor() >= end) {
            owned.is_done = true;
            self.source.stop(partition)?;
        }
        Ok(())
    }

    fn idle(&mut self) -> Result<Polled<'static>> {
        (self.until_tick, self.may_wait) = (0, true);
        if self.ends.is_none()
            || !self.waiting.is_empty()
            || self.owned.values().any(|owned| !owned.is_done)
        {
            return Ok(Polled::Idle);
        }
        let is_alone = self.options.group.is_none()
            || self.ends.as_ref().is_some_and(|ends| self.owned.len() >= ends.len());
        let others_are_done = is_alone || {
            let places = self.source.places()?;
            (0..).zip(places).all(|(partition, place)| {
                let place = place.unwrap_or_default();
                // An unfinished group may have no owner yet, and be due to expire.
                let is_settled = place.held.is_empty() || self.has_joined;
                self.owned.contains_key(&partition)
                    || (is_settled && Some(place.next.cursor) >= self.end_of(partition))
            })
        };
        if others_are_done {
            self.expire_at_end()?;
            self.has_ended = true;
        }
        // Other members may be waiting for this one's places.
        Ok(if self.changed_places().is_empty() { Polled::Idle } else { Polled::CommitDue })
    }

    fn store_letters(&mut self) -> Result<()> {
        if self.options.group.is_some() && !self.letters.is_empty() {
            self.topic.dead_letters().add(&self.letters)?;
        }
        self.problems.extend(self.letters.drain(..).map(Problem::DeadLetter));
        Ok(())
    }
}
