use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant, UNIX_EPOCH};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, Headers, Message};
use rdkafka::{Offset, TopicPartitionList};

use super::Kafka;
use super::context::{is_passing, lock};
use super::group::{Member, Membership};
use super::offsets::{at, number};
use super::settings::{Role, bad_setting};
use crate::TopicError;
use crate::backend::{
    Cursor, Event, Place, Position, Received, Recent, Source, Span, places_to_json,
};
use crate::error::Result;

/// The broker's default for `offset.metadata.max.bytes`.
const METADATA_BYTES: usize = 4096;

/// librdkafka waits for a dead broker for ever, so a quiet one is asked whether it is there.
const PROBE_AFTER: Duration = Duration::from_secs(2);

pub(super) struct KafkaSource {
    pub(super) topic: Kafka,
    pub(super) consumer: Member,
    partitions: u32,
    /// Asks for the group's places. A member's own question would wait behind its request to join.
    onlooker: Option<Box<Self>>,
    group: Option<String>,
    is_member: bool,
    /// Outside a group, the partitions that have been assigned, stopped or not.
    assigned: BTreeSet<u32>,
    /// The offset that should come next in each partition that is read, where that is known.
    expected: BTreeMap<u32, Option<u64>>,
    events: VecDeque<Event>,
    /// A loss of partitions has been announced, and is answered at the next poll.
    is_revoking: bool,
    last_heard: Instant,
    last_trim_check: Option<Instant>,
}

impl KafkaSource {
    pub(super) fn open(topic: &Kafka, partitions: u32, group: Option<&str>) -> Result<Self> {
        let mut config = topic.settings.config(Role::Consumer);
        // librdkafka wants a group's name even of a reader that never joins or commits.
        config.set("group.id", group.unwrap_or("geoshard-reader"));
        let consumer: BaseConsumer<_> =
            config.create_with_context(Membership::default()).map_err(bad_setting)?;
        Ok(Self {
            topic: topic.clone(),
            consumer: consumer.into(),
            partitions,
            onlooker: None,
            group: group.map(String::from),
            is_member: false,
            assigned: BTreeSet::new(),
            expected: BTreeMap::new(),
            events: VecDeque::new(),
            is_revoking: false,
            last_heard: Instant::now(),
            last_trim_check: None,
        })
    }

    pub(super) fn ask<T>(&self, request: impl FnMut(Duration) -> KafkaResult<T>) -> Result<T> {
        self.topic.retry(&self.consumer.context().trouble, request)
    }

    fn take_on(&mut self, partitions: &[u32]) -> Result<()> {
        let places = self.committed(partitions)?;
        let (firsts, ends) =
            (self.bounds(partitions, Offset::Beginning)?, self.bounds(partitions, Offset::End)?);
        let (mut assigned, mut starts, mut trims) = (Vec::new(), Vec::new(), Vec::new());
        for (index, (&partition, place)) in partitions.iter().zip(places).enumerate() {
            // A place past the end is from a topic that has been made anew.
            let place = place.filter(|place| place.next.offset <= ends[index]);
            let (first, resume) =
                (firsts[index], place.as_ref().map(|place| place.resume().offset));
            if let Some(resume) = resume.filter(|&resume| resume < first) {
                trims.push(Event::Trimmed { partition, count: first - resume, to: at(first) });
            }
            let start = resume.map(|resume| resume.max(first));
            starts.push((
                partition,
                start.map_or(Offset::Stored, |start| Offset::Offset(start as i64)),
            ));
            self.expected.insert(partition, start);
            assigned.push((partition, place));
        }
        self.ask(|_| {
            let list = self.list(starts.iter().copied())?;
            self.consumer.incremental_assign(&list)?;
            // One that was stopped under an earlier assignment would stay paused.
            self.consumer.resume(&list)
        })?;
        self.events.extend([Event::Assigned(assigned)].into_iter().chain(trims));
        Ok(())
    }

    fn read_from(&mut self, partition: u32, offset: Offset) -> Result<()> {
        self.expected.insert(partition, number(offset));
        let list = self.ask(|_| self.list([(partition, offset)]))?;
        if !self.is_member && self.assigned.insert(partition) {
            return self.ask(|_| self.consumer.incremental_assign(&list));
        }
        self.ask(|wait| {
            self.consumer.seek(&self.topic.name, partition as i32, offset, wait)?;
            self.consumer.resume(&list)
        })
    }

    fn follow_rebalance(&mut self) -> Result<()> {
        let unanswered = &self.consumer.context().clone().unanswered;
        while let Some(change) = { lock(unanswered).pop_front() } {
            let partitions = change.numbers();
            if change.is_gain {
                self.take_on(&partitions).inspect_err(|_| lock(unanswered).push_front(change))?;
            } else if std::mem::take(&mut self.is_revoking) {
                self.expected.retain(|partition, _| !partitions.contains(partition));
                self.ask(|_| self.consumer.incremental_unassign(&change.partitions))?;
            } else {
                self.is_revoking = true;
                self.events.push_back(Event::Revoking(partitions));
                lock(unanswered).push_front(change);
                break;
            }
        }
        Ok(())
    }

    /// A gap is retention, compaction or a transaction's markers. Only the first is a loss.
    fn trimmed_before(
        &mut self,
        partition: u32,
        expected: u64,
        found: u64,
    ) -> Result<Option<Event>> {
        if self.last_trim_check.is_some_and(|at| at.elapsed() < PROBE_AFTER)
            && found - expected < 100
        {
            return Ok(None);
        }
        self.last_trim_check = Some(Instant::now());
        let first = self.bounds(&[partition], Offset::Beginning)?[0].min(found);
        Ok((first > expected).then(|| Event::Trimmed {
            partition,
            count: first - expected,
            to: at(first),
        }))
    }

    /// Where a partition that has nothing more stands, past any markers.
    fn at_end(&mut self, partition: u32) -> Result<Option<Event>> {
        let Some(&expected) = self.expected.get(&partition) else { return Ok(None) };
        let positions = self.ask(|_| self.consumer.position())?;
        let read = positions
            .find_partition(&self.topic.name, partition as i32)
            .and_then(|one| number(one.offset()));
        let offset = match read.max(expected) {
            Some(offset) => offset,
            None if self.skips_history() => self.bounds(&[partition], Offset::End)?[0],
            None => self.bounds(&[partition], Offset::Beginning)?[0],
        };
        Ok(Some(Event::AtEnd(partition, at(offset))))
    }

    fn skips_history(&self) -> bool {
        let config = self.topic.settings.config(Role::Consumer);
        self.is_member
            && matches!(config.get("auto.offset.reset"), Some("latest" | "largest" | "end"))
    }

    fn on_error(&mut self, error: &KafkaError) -> Result<Option<Event>> {
        use RDKafkaErrorCode::*;
        match (error, error.rdkafka_error_code()) {
            (KafkaError::PartitionEOF(partition), _) => self.at_end(*partition as u32),
            (_, Some(GroupAuthorizationFailed)) if !self.is_member => Ok(None),
            (KafkaError::MessageConsumption(_), Some(code))
                if is_passing(code) || code == PollExceeded =>
            {
                Ok(None)
            }
            _ => {
                let refusal = self.consumer.context().trouble.refusal(&self.topic);
                Err(refusal.unwrap_or(TopicError::Refused(format!("{}: {error}", self.topic))))
            }
        }
    }
}

fn receive(message: &BorrowedMessage<'_>, into: &mut Received) {
    let offset = message.offset() as u64;
    (into.partition, into.before, into.after) =
        (message.partition() as u32, at(offset), at(offset + 1));
    let sent = message.timestamp().to_millis().and_then(|time| time.try_into().ok());
    into.sent = sent.and_then(|time| UNIX_EPOCH.checked_add(Duration::from_millis(time)));
    into.wire.reset(message.key(), message.payload().unwrap_or_default());
    for header in message.headers().into_iter().flat_map(Headers::iter) {
        into.wire.add_header(header.key.as_bytes(), header.value.unwrap_or_default());
    }
}

impl Source for KafkaSource {
    fn poll(&mut self, wait: Duration, into: &mut Received) -> Result<Event> {
        if self.group.is_some() && !self.is_member {
            self.ask(|_| self.consumer.subscribe(&[&self.topic.name]))?;
            self.is_member = true;
        }
        if self.events.is_empty() && self.is_member {
            self.follow_rebalance()?;
        }
        if let Some(event) = self.events.pop_front() {
            return Ok(event);
        }
        match self.consumer.poll(wait).map(|polled| polled.map(|message| receive(&message, into))) {
            Some(Ok(())) => {
                let (partition, offset) = (into.partition, into.before.offset);
                let Some(expected) = self.expected.get_mut(&partition) else {
                    return Ok(Event::Idle);
                };
                let gap = expected.replace(offset + 1).filter(|&expected| expected < offset);
                let trimmed = gap.map(|expected| self.trimmed_before(partition, expected, offset));
                let Some(trimmed) = trimmed.transpose()?.flatten() else {
                    return Ok(Event::Message);
                };
                self.events.push_back(Event::Message);
                Ok(trimmed)
            }
            Some(Err(error)) => Ok(self.on_error(&error)?.unwrap_or(Event::Idle)),
            None if self.last_heard.elapsed() > PROBE_AFTER && !wait.is_zero() => {
                let read = Vec::from_iter(self.expected.keys().copied());
                self.bounds(if read.is_empty() { &[0] } else { &read }, Offset::End)?;
                self.last_heard = Instant::now();
                Ok(Event::Idle)
            }
            None => Ok(Event::Idle),
        }
    }

    fn start(&mut self, partition: u32) -> Result<()> {
        self.read_from(partition, Offset::Beginning)
    }

    fn seek(&mut self, partition: u32, position: Position) -> Result<()> {
        self.read_from(partition, Offset::Offset(position.cursor as i64))
    }

    fn stop(&mut self, partition: u32) -> Result<()> {
        self.expected.remove(&partition);
        self.ask(|_| self.consumer.pause(&self.list([(partition, Offset::Invalid)])?))
    }

    fn ends(&mut self) -> Result<Vec<Cursor>> {
        let ends = self.bounds(&Vec::from_iter(0..self.partitions), Offset::End)?;
        Ok(ends.into_iter().map(Cursor::from).collect())
    }

    fn places(&mut self) -> Result<Vec<Option<Place>>> {
        let all = Vec::from_iter(0..self.partitions);
        if !self.is_member {
            return self.committed(&all);
        }
        let open = || Self::open(&self.topic, self.partitions, self.group.as_deref()).map(Box::new);
        let onlooker = self.onlooker.take().map_or_else(open, Ok)?;
        self.onlooker.insert(onlooker).committed(&all)
    }

    fn spans(&mut self) -> Result<Vec<Span>> {
        let all = Vec::from_iter(0..self.partitions);
        let (firsts, ends) =
            (self.bounds(&all, Offset::Beginning)?, self.bounds(&all, Offset::End)?);
        let span = |(first, end)| Span { first: at(first), end: at(end) };
        Ok(firsts.into_iter().zip(ends).map(span).collect())
    }

    fn recent(&mut self, spans: &[Span], count: u64) -> Result<Recent> {
        Recent::if_all(spans, count).map_or_else(|| self.newest(spans, count), Ok)
    }

    fn commit(&mut self, places: &[(u32, Place)]) -> Result<bool> {
        use RDKafkaErrorCode::*;
        let stored = self.ask(|_| {
            let mut list = TopicPartitionList::new();
            for (partition, place) in places {
                let mut element = list.add_partition(&self.topic.name, *partition as i32);
                element.set_offset(Offset::Offset(place.resume().offset as i64))?;
                // Without it, the next owner only delivers more again.
                let metadata =
                    Some(places_to_json(place)).filter(|text| text.len() <= METADATA_BYTES);
                metadata
                    .filter(|_| !place.held.is_empty())
                    .inspect(|text| element.set_metadata(text));
            }
            match self.consumer.commit(&list, CommitMode::Sync) {
                Err(KafkaError::ConsumerCommit(
                    RebalanceInProgress | IllegalGeneration | UnknownMemberId | AssignmentLost,
                )) => Ok(false),
                other => other.map(|()| true),
            }
        });
        // A commit waits behind a rebalance, which another member can drag out on a sound broker.
        let answers = || self.consumer.fetch_watermarks(&self.topic.name, 0, PROBE_AFTER).is_ok();
        match stored {
            Err(TopicError::Unavailable(_)) if answers() => Ok(false),
            other => other,
        }
    }
}
