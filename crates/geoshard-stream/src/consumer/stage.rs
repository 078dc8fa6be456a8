//! Reading one topic: who owns what, when to commit, and when to stop.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant, SystemTime};

use geoshard_core::Window;

use super::expiry::Barrier;
use super::progress::Progress;
use super::{ConsumerOptions, Polled, Problem};
use crate::backend::{Cursor, Event, Place, Position, Received, Recent, Source, Span};
use crate::error::Result;
use crate::migration::Verdict;
use crate::wire::Header;
use crate::{Assembler, DeadLetter, DeadLetters, Message, StoredFormat, Topic};

/// The longest that a poll waits for a message.
const WAIT: Duration = Duration::from_millis(50);
const COMMIT_EVERY: Duration = Duration::from_secs(1);
/// How often the topic is checked for having been made anew, or given more partitions.
const CHECK_EVERY: Duration = Duration::from_secs(1);
/// Reading the clock for each message would show in a profile.
const MESSAGES_A_TICK: u32 = 16;

pub(super) struct Stage {
    pub(super) topic: Topic,
    pub(super) options: ConsumerOptions,
    pub(super) source: Box<dyn Source>,
    pub(super) received: Received,
    pub(super) assembler: Assembler<Origin>,
    pub(super) owned: BTreeMap<u32, Progress>,
    /// Outside a group, the partitions whose turn has not come.
    waiting: VecDeque<u32>,
    revoking: Vec<u32>,
    /// Partitions that wait at a message, with its marks.
    pub(super) held: BTreeMap<u32, (Position, Option<Vec<u8>>)>,
    /// Every message is held, whatever its marks.
    pub(super) is_deaf: bool,
    /// Other members are waiting for its next commit.
    pub(super) is_awaited: bool,
    pub(super) has_just_held: bool,
    /// Where the newest messages start, if only they are wanted.
    recent: Option<Recent>,
    /// Those of the topic that the user named.
    dead_letters: DeadLetters,
    /// Where to stop in each partition.
    pub(super) ends: Option<Vec<Cursor>>,
    /// What each partition held at the start, where the broker may remove messages.
    pub(super) spans: Vec<Span>,
    /// Even what was trimmed before the start was due to this reader.
    pub(super) is_owed_all: bool,
    partitions: u32,
    checked: Instant,
    /// When the newest chunk of each open group was sent.
    pub(super) sent: BTreeMap<String, SystemTime>,
    pub(super) barrier: Option<Barrier>,
    pub(super) problems: VecDeque<Problem>,
    /// Dead letters that must be stored before they are reported, or committed past.
    pub(super) letters: Vec<DeadLetter>,
    pub(super) opened: Instant,
    last_commit: Instant,
    until_tick: u32,
    pub(super) may_wait: bool,
    has_joined: bool,
    has_ended: bool,
    pub(super) window: Option<(Window, StoredFormat)>,
    pub(super) placeless: u64,
}

/// Where a group's first chunk is.
#[derive(Debug, Clone, Copy)]
pub(super) struct Origin {
    pub(super) partition: u32,
    pub(super) position: Position,
}

pub(super) enum Step {
    Again,
    /// Hand over the received message.
    Message,
    Tell(Polled<'static>),
}

impl Stage {
    pub(super) fn open(
        topic: &Topic,
        count: u32,
        options: &ConsumerOptions,
        dead_letters: DeadLetters,
    ) -> Result<Self> {
        let chosen = options.chosen(topic, count)?;
        let mut source = topic.0.open_source(count, options.group.as_deref())?;
        source.check()?;
        let recent =
            options.last.map(|last| source.spans().and_then(|spans| source.recent(&spans, last)));
        Ok(Self {
            topic: topic.clone(),
            options: options.clone(),
            ends: None,
            spans: Vec::new(),
            is_owed_all: false,
            partitions: count,
            checked: Instant::now(),
            held: BTreeMap::new(),
            is_deaf: false,
            is_awaited: false,
            has_just_held: false,
            recent: recent.transpose()?,
            dead_letters,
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
            window: options
                .window
                .map(|window| {
                    StoredFormat::open(topic, options.formats.clone())
                        .map(|format| (window, format))
                })
                .transpose()?,
            placeless: 0,
        })
    }

    /// Forgets all that was assigned and read, for a topic that now has this many partitions.
    pub(super) fn start_over(&mut self, partitions: u32) -> Result<()> {
        let chosen = self.options.chosen(&self.topic, partitions)?;
        self.waiting = if self.options.group.is_some() { VecDeque::new() } else { chosen.into() };
        (self.owned, self.held, self.revoking, self.recent, self.barrier) = Default::default();
        (self.partitions, self.has_joined, self.has_ended) = (partitions, false, false);
        Ok(())
    }

    /// A group's members are given the new partitions by the broker.
    fn on_grown(&mut self, partitions: u32) {
        let added = std::mem::replace(&mut self.partitions, partitions)..partitions;
        if self.options.group.is_none() && !self.options.is_partial() && self.ends.is_none() {
            self.waiting.extend(added);
        }
    }

    pub(super) fn message(&self) -> Message<'_> {
        Message { topic: &self.topic, received: &self.received }
    }

    pub(super) fn is_over(&self) -> bool {
        self.has_ended && self.problems.is_empty()
    }

    pub(super) fn is_revoking(&self) -> bool {
        !self.revoking.is_empty()
    }

    pub(super) fn checkpoint(&mut self) {
        let mut places = BTreeMap::from_iter(self.changed_places());
        self.owned
            .iter_mut()
            .for_each(|(partition, owned)| owned.checkpoint = places.remove(partition));
    }

    pub(super) fn commit_checkpoint(&mut self) -> Result<()> {
        self.store_letters()?;
        let noted = self.owned.iter_mut();
        let places =
            Vec::from_iter(noted.filter_map(|(&n, owned)| Some((n, owned.checkpoint.take()?))));
        if !places.is_empty() && self.source.commit(&places)? {
            for (partition, place) in places {
                self.owned.entry(partition).and_modify(|owned| owned.committed = Some(place));
            }
        }
        self.last_commit = Instant::now();
        Ok(())
    }

    /// `judge` is asked about each message's marks.
    #[inline]
    pub(super) fn step(&mut self, judge: impl FnOnce(Option<&[u8]>) -> Verdict) -> Result<Step> {
        if self.until_tick == 0 {
            self.until_tick = MESSAGES_A_TICK;
            if self.checked.elapsed() >= CHECK_EVERY && !self.has_ended {
                self.source.check()?;
                self.checked = Instant::now();
            }
            self.expire()?;
            let is_due =
                std::mem::take(&mut self.is_awaited) || self.last_commit.elapsed() >= COMMIT_EVERY;
            if is_due && !self.changed_places().is_empty() {
                self.last_commit = Instant::now();
                return Ok(Step::Tell(Polled::CommitDue));
            }
        }
        if let Some(problem) = self.problems.pop_front() {
            return Ok(Step::Tell(Polled::Problem(problem)));
        }
        self.start_waiting()?;
        self.until_tick -= 1;
        self.take_event(judge)
    }

    #[inline]
    pub(super) fn take_event(
        &mut self,
        judge: impl FnOnce(Option<&[u8]>) -> Verdict,
    ) -> Result<Step> {
        let wait = if std::mem::take(&mut self.may_wait) { WAIT } else { Duration::ZERO };
        match self.source.poll(wait, &mut self.received)? {
            Event::Message => {
                if self.take_received(None, judge)? {
                    return Ok(Step::Message);
                }
            }
            Event::Damaged(reason) => drop(self.take_received(Some(reason), judge)?),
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
            Event::AtEnd(partition, _) if self.held.contains_key(&partition) => {}
            Event::AtEnd(partition, position) => self.skip_to(partition, position, true)?,
            Event::Trimmed { partition, count, to } => self.on_trimmed(partition, count, to)?,
            Event::Rewound { partition, unread, span } => {
                self.on_rewound(partition, unread, span)?
            }
            Event::Recreated { partitions } => self.on_recreated(partitions)?,
            Event::Grown { partitions } => self.on_grown(partitions),
            Event::Idle if self.is_deaf => return Ok(Step::Tell(Polled::Idle)),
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

    pub(super) fn forget_revoked(&mut self) {
        for partition in std::mem::take(&mut self.revoking) {
            self.owned.remove(&partition);
            self.held.remove(&partition);
            for (group, _) in self.open_groups(|origin, _| origin.partition == partition) {
                self.assembler.groups.give_up(&group, "moved");
            }
        }
    }

    pub(super) fn open_groups(
        &self,
        wanted: impl Fn(&Origin, Duration) -> bool,
    ) -> Vec<(String, Origin)> {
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
            let start = self.recent.as_ref().map(|recent| recent.starts[partition as usize]);
            match start.filter(|start| start.cursor > 0) {
                _ if progress.is_done => {}
                Some(start) => self.source.seek(partition, start)?,
                None => self.source.start(partition)?,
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
    fn take_received(
        &mut self,
        damage: Option<String>,
        judge: impl FnOnce(Option<&[u8]>) -> Verdict,
    ) -> Result<bool> {
        let Received { partition, before, after, .. } = self.received;
        let owned = self.owned.get(&partition).filter(|owned| !owned.is_done);
        let Some(owned) = owned.filter(|_| !self.held.contains_key(&partition)) else {
            return Ok(false);
        };
        // Kafka may have markers before it, which a fence counts.
        let passed = if before.offset > owned.offset() { before } else { Position::default() };
        if self.end_of(partition).is_some_and(|end| before.cursor >= end) {
            return self.skip_to(partition, passed, true).map(|()| false);
        }
        let was_delivered = owned.was_delivered(before);
        self.received.wire.drop_foreign_headers();
        let verdict = match was_delivered && !self.is_deaf {
            true => Verdict::Deliver,
            false => judge(self.received.wire.header(Header::Migration)),
        };
        if verdict == Verdict::Wait {
            return self
                .hold()
                .and_then(|()| self.skip_to(partition, passed, false))
                .map(|()| false);
        }
        let wanted =
            verdict == Verdict::Deliver && self.is_recent() && self.admit(damage, was_delivered)?;
        self.skip_to(partition, after, false).map(|()| wanted)
    }

    /// An event whose first chunks lie before the start is not one of the newest.
    fn is_recent(&mut self) -> bool {
        let Some(Recent { since, starts }) = &self.recent else { return true };
        self.received.stamp = self.source.stamp(&self.received);
        let wire = self.received.wire.borrow();
        let is_open =
            wire.text(Header::DeliveryId).is_some_and(|group| self.assembler.groups.is_open(group));
        let is_rest = wire.chunk().is_some_and(|(index, _)| index > 0)
            && (*since > 0 || starts[self.received.partition as usize].offset > 0);
        is_open || (!is_rest && self.received.stamp.is_none_or(|stamp| stamp >= *since))
    }

    pub(super) fn skip_to(
        &mut self,
        partition: u32,
        position: Position,
        at_end: bool,
    ) -> Result<()> {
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
        self.until_tick = 0;
        // All that is left waits for a fence, and that for this commit.
        self.is_awaited |= std::mem::take(&mut self.has_just_held) && self.options.group.is_some();
        if self.ends.is_none()
            || self.has_ended
            || !self.waiting.is_empty()
            || self.owned.values().any(|owned| !owned.is_done)
        {
            return Ok(Polled::Idle);
        }
        let is_alone = self.options.group.is_none()
            || self.ends.as_ref().is_some_and(|ends| self.owned.len() >= ends.len());
        if is_alone || self.others_are_done()? {
            self.expire_at_end()?;
            self.has_ended = true;
        }
        // Other members may be waiting for this one's places.
        Ok(if self.changed_places().is_empty() { Polled::Idle } else { Polled::CommitDue })
    }

    fn others_are_done(&mut self) -> Result<bool> {
        let places =
            Vec::from_iter(self.source.places()?.into_iter().map(Option::unwrap_or_default));
        let is_done = (0..).zip(&places).all(|(partition, place)| {
            // An unfinished group may have no owner yet, and be due to expire.
            let is_settled = place.held.is_empty() || self.has_joined;
            self.owned.contains_key(&partition)
                || (is_settled && Some(place.next.cursor) >= self.end_of(partition))
        });
        if !is_done || self.has_joined {
            return Ok(is_done);
        }
        // An offset past the end means a truncation, which it takes an owner to deal with.
        Ok(places.iter().zip(self.source.ends()?).all(|(place, end)| place.next.cursor <= end))
    }

    pub(super) fn store_letters(&mut self) -> Result<()> {
        if self.options.group.is_some() && !self.letters.is_empty() {
            self.dead_letters.add(&self.letters)?;
        }
        self.problems.extend(self.letters.drain(..).map(Problem::DeadLetter));
        Ok(())
    }
}
