//! Feeds a producer from another topic.

use geoshard_core::Rejection;
use geoshard_stream::{
    Consumer, ConsumerOptions, DeadLetter, Envelopes, Keyer, Message, Polled, Producer, Topic,
    TopicError,
};

use super::ProduceOptions;
use crate::formats::TopicRecords;
use crate::service::{JUDGED_MESSAGES, Service};
use crate::source::Source;
use crate::{JobError, Notice, Result};

/// Large records are sent before a batch has its count.
const BATCH_BYTES: usize = 1 << 20;

pub(super) struct Relay {
    consumer: Consumer,
    keying: Keying,
    has_group: bool,
}

/// What has been read and not yet sent.
struct Keying {
    records: TopicRecords,
    keeps_keys: bool,
    /// Whether GeoJSON that declares no CRS is to be reprojected.
    has_crs: bool,
    /// How many of the records' notes the observer has had.
    told: usize,
    envelopes: Envelopes,
    messages: u64,
    letters: Vec<DeadLetter>,
    last_message_ms: Option<u64>,
}

impl Relay {
    pub(super) fn open(source: &Source, from: &Topic, options: &ProduceOptions) -> Result<Self> {
        let has_group = options.group.is_some();
        let consumer = from.consumer(&crate::options!(ConsumerOptions {
            group: options.group.clone(),
            until_end: options.until_end || !has_group,
            assembly: source.options.topics.assembly(&options.assembly),
        }))?;
        let keying = Keying {
            records: TopicRecords::open(from, &source.options.read, source.target_format.clone())?,
            keeps_keys: options.keep_key,
            has_crs: source.options.read.crs.is_some(),
            told: 0,
            envelopes: Envelopes::default(),
            messages: 0,
            letters: Vec::new(),
            last_message_ms: None,
        };
        Ok(Self { consumer, keying, has_group })
    }

    /// Commits only what the target has acknowledged. `is_untried` says that the target has no event yet.
    pub(super) fn run(
        self,
        service: &mut Service,
        producer: &mut Producer,
        mut is_untried: bool,
    ) -> Result<()> {
        let Self { mut consumer, mut keying, has_group } = self;
        let mut keyer = producer.keyer();
        producer.forget_rows()?;
        service.set_up(true);
        loop {
            let polled = consumer.poll()?;
            let (is_message, is_due) =
                (matches!(polled, Polled::Message(_)), matches!(polled, Polled::CommitDue));
            let has_ended = matches!(polled, Polled::End);
            let is_last = has_ended || service.observer.is_cancelled();
            match polled {
                Polled::Message(message) => keying.add(message, &mut keyer, producer)?,
                Polled::Problem(problem) => service.tell_problem(&problem)?,
                _ => {}
            }
            if has_group && service.tell_reassignments(&mut consumer) {
                producer.forget_rows()?;
            }
            if is_message
                && !is_last
                && keying.messages < JUDGED_MESSAGES
                && keying.envelopes.bytes() < BATCH_BYTES
            {
                continue;
            }
            // A few rejected messages prove nothing, but the options are unproven too. So they wait for more.
            is_untried &= keying.messages == keying.letters.len() as u64;
            let is_in_doubt = has_group && is_untried && keying.messages > 0;
            if has_group {
                service.check_rejects(
                    keying.messages,
                    &keying.letters,
                    is_in_doubt && has_ended,
                )?;
            }
            if !is_in_doubt
                || has_ended
                || keying.messages >= JUDGED_MESSAGES
                || service.takes_any_share()
            {
                keying.send(service, producer)?;
            }
            if (is_due || is_last) && keying.messages == 0 {
                producer.flush()?;
                consumer.commit()?;
                service.count_commit(keying.last_message_ms);
            } else if !is_message {
                producer.push()?;
            }
            if is_last {
                return if has_group || has_ended { Ok(()) } else { Err(JobError::Cancelled) };
            }
        }
    }
}

impl Keying {
    #[inline]
    fn add(
        &mut self,
        message: Message<'_>,
        keyer: &mut Keyer,
        producer: &mut Producer,
    ) -> Result<()> {
        producer.check_not_own(message)?;
        // The target gets retractions of its own.
        if message.is_retraction() {
            return Ok(());
        }
        if self.records.follow(message)? {
            producer.send(&self.envelopes)?;
            self.envelopes.clear();
            let format = self.records.records.format.clone();
            (*keyer, self.told) =
                (producer.keyer().with_format(format).keeping_keys(self.keeps_keys), 0);
        }
        (self.messages, self.last_message_ms) = (self.messages + 1, message.timestamp_ms());
        match self.key(message, keyer) {
            Err(rejection) if !rejection.blames_record() => {
                return Err(TopicError::from(rejection).into());
            }
            Err(rejection) => self.letters.push(keyer.letter(message, &rejection)),
            Ok(()) => {}
        }
        Ok(())
    }

    /// GeoJSON of another CRS is reprojected, and NaN is spelled as JSON. Either would be rejected as it is.
    #[inline]
    fn key(&mut self, message: Message<'_>, keyer: &Keyer) -> Result<(), Rejection> {
        let (converter, value) = (&self.records.records.converter, message.value());
        let converted = || {
            if value.trim_ascii_start().starts_with(b"{") {
                converter.convert(value)
            } else {
                Ok(None)
            }
        };
        let mut add = |value| keyer.add_message(message, value, &mut self.envelopes);
        if self.has_crs {
            let made = converted()?;
            return add(made.as_deref().unwrap_or(value));
        }
        let Err(rejection) = add(value) else { return Ok(()) };
        keyer.add_message(message, &converted()?.ok_or(rejection)?, &mut self.envelopes)
    }

    fn send(&mut self, service: &mut Service, producer: &mut Producer) -> Result<()> {
        if self.messages == 0 {
            return Ok(());
        }
        let notes = self.records.records.notes.all();
        let untold = &notes[std::mem::replace(&mut self.told, notes.len())..];
        untold.iter().for_each(|note| service.observer.notice(Notice::Note(note)));
        producer.send(&self.envelopes)?;
        self.envelopes.clear();
        service.count(std::mem::take(&mut self.messages), &self.letters)?;
        self.letters.drain(..).try_for_each(|letter| Ok(producer.reject(letter)?))
    }
}
