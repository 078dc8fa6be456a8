use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};

use super::Kafka;
use super::context::{is_retriable, lock};
use super::continuity::{Arrival, Expected, Fingerprint};
use super::group::{Member, Membership};
use super::native::fetched_first_offset;
use super::offsets::{at, number};
use super::record::receive;
use super::settings::{Role, bad_setting};
use crate::TopicError;
use crate::backend::{CommittedOffset, Cursor, Event, Position, Received, Recent, Source, Span};
use crate::error::{NotATopic, Result};

/// librdkafka waits for a dead broker for ever, so a quiet one is asked whether it is there.
const PROBE_AFTER: Duration = Duration::from_secs(2);

pub(super) struct KafkaSource {
    pub(super) topic: Kafka,
    pub(super) consumer: Member,
    partitions: u32,
    /// Asks for the group's committed offsets. A member's own question would wait behind its request to join.
    offsets_client: Option<Box<Self>>,
    group: Option<String>,
    is_member: bool,
    /// Outside a group, the partitions that have been assigned, stopped or not.
    assigned: BTreeSet<u32>,
    /// Of each partition that is read.
    expected: BTreeMap<u32, Expected>,
    /// Where a new group starts, if the user asked for the end. Otherwise it is empty.
    new_group_starts: Vec<u64>,
    events: VecDeque<Event>,
    /// A loss of partitions has been announced, and is answered at the next poll.
    is_revoking: bool,
    last_heard: Instant,
    /// Set by the first [`check`](Source::check).
    identity: Option<Identity>,
}

struct Identity {
    topic_id: Option<String>,
    missing_since: Option<Instant>,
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
            offsets_client: None,
            group: group.map(String::from),
            is_member: false,
            assigned: BTreeSet::new(),
            expected: BTreeMap::new(),
            new_group_starts: Vec::new(),
            events: VecDeque::new(),
            is_revoking: false,
            last_heard: Instant::now(),
            identity: None,
        })
    }

    pub(super) fn ask<T>(&self, request: impl FnMut(Duration) -> KafkaResult<T>) -> Result<T> {
        self.topic.retry(self.consumer.client(), &self.consumer.context().last_error, request)
    }

    /// A new group that starts at the end commits that at once, so that it is new only this one time.
    fn join(&mut self) -> Result<()> {
        let all = Vec::from_iter(0..self.partitions);
        if self.topic.settings.starts_at_end && self.committed(&all)?.iter().all(Option::is_none) {
            self.new_group_starts = self.bounds(&all, Offset::End)?;
            let starts = self.new_group_starts.iter().map(|&end| at(end).into());
            self.store(&Vec::from_iter(all.into_iter().zip(starts)))?;
        }
        self.ask(|_| self.consumer.subscribe(&[&self.topic.name]))?;
        self.is_member = true;
        Ok(())
    }

    fn take_on(&mut self, partitions: &[u32]) -> Result<()> {
        let (commits, spans) = (self.committed(partitions)?, self.spans_of(partitions)?);
        let (mut assigned, mut starts, mut losses) = (Vec::new(), Vec::new(), Vec::new());
        for ((&partition, commit), span) in partitions.iter().zip(commits).zip(spans) {
            let asked = self.new_group_starts.get(partition as usize);
            let mut commit = commit.or(asked.map(|&start| at(start).into()));
            let is_past_end = commit.take_if(|commit| commit.next > span.end).is_some();
            let resume = commit.as_ref().map_or(0, |commit| commit.resume().offset);
            let mut expected = Expected::new(resume);
            let trimmed = expected.trim_to(partition, span.first.offset);
            losses.extend(match is_past_end {
                true => Some(Event::Rewound { partition, unread: 0, span }),
                false => trimmed,
            });
            starts.push((partition, Offset::Offset(expected.next as i64)));
            self.expected.insert(partition, Expected::new(expected.next));
            assigned.push((partition, commit));
        }
        self.ask(|_| {
            let list = self.list(starts.iter().copied())?;
            self.consumer.incremental_assign(&list)?;
            // One that was stopped under an earlier assignment would stay paused.
            self.consumer.resume(&list)
        })?;
        self.events.extend([Event::Assigned(assigned)].into_iter().chain(losses));
        Ok(())
    }

    fn read_from(&mut self, partition: u32, offset: Offset) -> Result<()> {
        self.expected.insert(partition, Expected::new(number(offset).unwrap_or(0)));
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

    /// Says whether the topic is still the one that was being read.
    fn is_same_topic(&mut self) -> Result<bool> {
        if self.identity.is_none() {
            return Ok(true);
        }
        self.check()?;
        let is_missing = self.identity.as_ref().is_some_and(|it| it.missing_since.is_some());
        Ok(!is_missing && !matches!(self.events.front(), Some(Event::Recreated { .. })))
    }

    /// Starts again with a new client, since librdkafka keeps a topic's offsets by its name.
    fn reopen(&mut self, partitions: u32) -> Result<()> {
        let mut topic = self.topic.clone();
        topic.settings.starts_at_end = false;
        *self = Self::open(&topic, partitions, self.group.clone().as_deref())?;
        self.events.push_back(Event::Recreated { partitions });
        Ok(())
    }

    fn first_offset(&self, partition: u32) -> Result<u64> {
        let fetched = fetched_first_offset(self.consumer.client(), &self.topic.name, partition);
        fetched.map_or_else(|| Ok(self.bounds(&[partition], Offset::Beginning)?[0]), Ok)
    }

    /// Says whether the log still has this message, by reading it with another client.
    fn still_holds(&self, partition: u32, message: Fingerprint) -> Result<bool> {
        let (mut reader, mut received) =
            (Self::open(&self.topic, self.partitions, None)?, Received::default());
        reader.seek(partition, at(message.offset))?;
        loop {
            match reader.poll(PROBE_AFTER, &mut received)? {
                Event::Idle => {}
                Event::Message => return Ok(reader.expected[&partition].last == Some(message)),
                _ => return Ok(false),
            }
        }
    }

    fn on_message(&mut self, partition: u32, message: Fingerprint) -> Result<Event> {
        let Some(slot) = self.expected.get_mut(&partition) else { return Ok(Event::Idle) };
        let (arrival, offset) = (slot.classify(message), message.offset);
        if arrival == Arrival::Known {
            return Ok(Event::Idle);
        }
        let mut before = std::mem::replace(slot, Expected::after(message));
        let loss = match arrival {
            Arrival::AfterGap => {
                before.trim_to(partition, self.first_offset(partition)?.min(offset))
            }
            Arrival::Backwards if !self.is_same_topic()? => return Ok(Event::Idle),
            Arrival::Backwards => {
                if before.last.map_or(Ok(false), |last| self.still_holds(partition, last))? {
                    self.seek(partition, at(before.next))?;
                    before.has_position = false;
                    self.expected.insert(partition, before);
                    return Ok(Event::Idle);
                }
                let span = Span { first: at(offset), end: self.spans_of(&[partition])?[0].end };
                Some(Event::Rewound { partition, unread: 0, span })
            }
            _ => None,
        };
        let Some(loss) = loss else { return Ok(Event::Message) };
        self.events.push_back(Event::Message);
        Ok(loss)
    }

    /// Where a partition that has nothing more stands, past any markers and any tail that was trimmed.
    fn at_end(&mut self, partition: u32) -> Result<Option<Event>> {
        let Some(mut expected) = self.expected.get(&partition).copied() else { return Ok(None) };
        let positions = self.ask(|_| self.consumer.position())?;
        let read = positions
            .find_partition(&self.topic.name, partition as i32)
            .and_then(|one| number(one.offset()));
        // Without a message since the last seek, it is trusted only as far as the partition goes.
        let read = match read.filter(|&read| read > expected.next) {
            Some(read) if expected.has_position => read,
            Some(read) if read <= self.bounds(&[partition], Offset::End)?[0] => read,
            _ => expected.next,
        };
        expected.next = read;
        self.events.extend(expected.trim_to(partition, self.first_offset(partition)?));
        self.events.push_back(Event::AtEnd(partition, at(expected.next)));
        self.expected.insert(partition, expected);
        Ok(self.events.pop_front())
    }

    /// Also finds the partitions that now end before what was read of them, and bring no message to show it.
    fn probe(&mut self) -> Result<()> {
        let read = Vec::from_iter(self.expected.keys().copied());
        let ends = self.bounds(if read.is_empty() { &[0] } else { &read }, Offset::End)?;
        let is_past_end = |&(partition, end): &(u32, u64)| self.expected[&partition].next > end;
        let shortened = Vec::from_iter(read.into_iter().zip(ends).filter(is_past_end));
        if !shortened.is_empty() && self.is_same_topic()? {
            for (partition, _) in shortened {
                let span = self.spans_of(&[partition])?[0];
                self.seek(partition, span.first)?;
                self.events.push_back(Event::Rewound { partition, unread: 0, span });
            }
        }
        Ok(())
    }

    fn on_error(&mut self, error: &KafkaError) -> Result<Option<Event>> {
        use RDKafkaErrorCode::*;
        match (error, error.rdkafka_error_code()) {
            (KafkaError::PartitionEOF(partition), _) => self.at_end(*partition as u32),
            (_, Some(GroupAuthorizationFailed)) if !self.is_member => Ok(None),
            (KafkaError::MessageConsumption(_), Some(code))
                if is_retriable(error) || code == PollExceeded =>
            {
                Ok(None)
            }
            (_, code) => match self.consumer.context().last_error.refusal(&self.topic) {
                Some(refusal) => Err(refusal),
                // librdkafka logs in again. A new client shows whether that can succeed.
                None if code == Some(Authentication) => self.topic.log_in().map(|()| None),
                None => Err(TopicError::refused(&self.topic, error.clone())),
            },
        }
    }
}

impl Source for KafkaSource {
    fn poll(&mut self, wait: Duration, into: &mut Received) -> Result<Event> {
        if self.events.is_empty() && self.group.is_some() {
            if !self.is_member {
                self.join()?;
            }
            // Deleting a topic sets off a rebalance too.
            let is_rebalancing = !lock(&self.consumer.context().unanswered).is_empty();
            if is_rebalancing && self.is_same_topic()? {
                self.follow_rebalance()?;
            }
        }
        if let Some(event) = self.events.pop_front() {
            return Ok(event);
        }
        if self.identity.as_ref().is_some_and(|it| it.missing_since.is_some()) {
            std::thread::sleep(wait);
            return Ok(Event::Idle);
        }
        let take = |message| {
            receive(&message, into);
            Fingerprint::of(&message)
        };
        match self.consumer.poll(wait).map(|polled| polled.map(take)) {
            Some(Ok(message)) => self.on_message(into.partition, message),
            Some(Err(error)) => Ok(self.on_error(&error)?.unwrap_or(Event::Idle)),
            None if self.last_heard.elapsed() > PROBE_AFTER && !wait.is_zero() => {
                if self.is_same_topic()? {
                    self.probe()?;
                }
                self.last_heard = Instant::now();
                Ok(Event::Idle)
            }
            None => Ok(Event::Idle),
        }
    }

    fn check(&mut self) -> Result<()> {
        self.consumer.context().last_error.give_token(&self.topic, self.consumer.client())?;
        let Some((count, topic_id)) = self.topic.count_and_id()? else {
            let Some(identity) = &mut self.identity else { return Ok(()) };
            return match identity.missing_since.get_or_insert_with(Instant::now).elapsed() {
                waited if waited < self.topic.timeout => Ok(()),
                _ => Err(NotATopic::Deleted { topic: self.topic.to_string() }.into()),
            };
        };
        let is_new = |before: &Identity| match before.topic_id.as_ref().zip(topic_id.as_ref()) {
            Some((before, now)) => before != now,
            None => before.missing_since.is_some(),
        };
        if self.identity.as_ref().is_some_and(is_new) {
            self.reopen(count)?;
        } else if count > self.partitions {
            // The consumer would not look for them, and so rebalance, for five minutes.
            // Only a request for every topic makes it think of its group.
            let topic = (!self.is_member).then_some(&*self.topic.name);
            self.ask(|wait| self.consumer.fetch_metadata(topic, wait))?;
            self.partitions = count;
            self.offsets_client = None;
            self.events.push_back(Event::Grown { partitions: count });
        }
        self.identity = Some(Identity { topic_id, missing_since: None });
        Ok(())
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

    fn commits(&mut self) -> Result<Vec<Option<CommittedOffset>>> {
        let all = Vec::from_iter(0..self.partitions);
        if !self.is_member {
            return self.committed(&all);
        }
        let open = || Self::open(&self.topic, self.partitions, self.group.as_deref()).map(Box::new);
        let offsets_client = self.offsets_client.take().map_or_else(open, Ok)?;
        self.offsets_client.insert(offsets_client).committed(&all)
    }

    fn spans(&mut self) -> Result<Vec<Span>> {
        self.spans_of(&Vec::from_iter(0..self.partitions))
    }

    fn recent(&mut self, spans: &[Span], count: u64) -> Result<Recent> {
        Recent::if_all(spans, count).map_or_else(|| self.newest(spans, count), Ok)
    }

    fn commit(&mut self, commits: &[(u32, CommittedOffset)]) -> Result<bool> {
        Ok(self.is_same_topic()? && self.store(commits)?)
    }

    /// The broker takes them from anyone while the group has no member.
    fn commit_alone(&mut self, commits: &[(u32, CommittedOffset)]) -> Result<bool> {
        self.store(commits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::BrokerOptions;
    use crate::backend::Backend;

    #[test]
    #[ignore = "needs `scripts/brokers start`"]
    fn messages_that_librdkafka_gives_again_are_no_loss_and_come_once() {
        let address = format!("{}/t{:x}", crate::test_server(19092), fastrand::u64(..));
        let topic = Kafka::at(&address, &BrokerOptions::default()).unwrap();
        topic.journal().append(&|_| vec![b"same".to_vec(); 40]).unwrap();
        let topic = topic.beside(super::super::PLANS).topic;
        let mut source = KafkaSource::open(&topic, 1, Some(&topic.name)).unwrap();
        let (mut received, mut offsets) = (Received::default(), Vec::new());
        while offsets.len() < 40 {
            match source.poll(PROBE_AFTER, &mut received).unwrap() {
                Event::Message => offsets.push(received.before.offset),
                Event::Idle | Event::Assigned(_) => continue,
                _ => panic!("a loss or an end after {offsets:?}"),
            }
            if let Some(back) = [(10, 9), (20, 12), (30, 0)].iter().find(|it| it.0 == offsets.len())
            {
                source.consumer.seek(&topic.name, 0, Offset::Offset(back.1), None).unwrap();
            }
        }
        assert_eq!(offsets, Vec::from_iter(0..40));
    }
}
