//! Feeds a producer from another topic.

use std::time::{Duration, Instant};

use geoshard_core::Rejection;
use geoshard_stream::{
    Consumer, ConsumerOptions, DeadLetter, Envelopes, Keyer, Message, Polled, Producer, Topic,
    TopicError,
};

use super::ProduceOptions;
use crate::formats::TopicRecords;
use crate::service::{JUDGED_MESSAGES, Service};
use crate::source::Source;
use crate::units::counted;
use crate::{JobError, Notice, Result};

/// Large records are sent before a batch has its count.
const BATCH_BYTES: usize = 1 << 20;

/// Too many rejected messages may be a burst. The relay reads this far on for good ones, and sends nothing meanwhile.
const LOOK_AHEAD: Duration = Duration::from_secs(3);
const LOOK_AHEAD_BYTES: usize = 32 << 20;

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
    letter_bytes: usize,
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
            letter_bytes: 0,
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
        keying.mend(service, &mut keyer, producer)?;
        let (began, mut suspect_since) = (Instant::now(), None);
        loop {
            let polled = consumer.poll()?;
            let (is_message, is_due) =
                (matches!(polled, Polled::Message(_)), matches!(polled, Polled::CommitDue));
            let has_ended = matches!(polled, Polled::End);
            let is_last = has_ended || service.observer.is_cancelled();
            match polled {
                Polled::Message(message) => {
                    keying.add(message, &mut keyer, producer)?;
                    if has_group {
                        service.unconfirmed.note(message, &keying.envelopes);
                    }
                }
                Polled::Problem(problem) => service.tell_problem(&problem)?,
                _ => {}
            }
            service.note_running(began);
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
            let verdict = || {
                service.check_rejects(keying.messages, &keying.letters, is_in_doubt && has_ended)
            };
            if let Some(Err(error)) = has_group.then(verdict) {
                let has_time =
                    suspect_since.get_or_insert_with(Instant::now).elapsed() < LOOK_AHEAD;
                let has_room = keying.letter_bytes + keying.envelopes.bytes() < LOOK_AHEAD_BYTES;
                if has_time && has_room && !is_last && !consumer.is_revoking() {
                    continue;
                }
                return Err(error);
            }
            suspect_since = None;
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
                if consumer.is_committed() {
                    service.unconfirmed.confirm();
                } else if is_last || consumer.is_revoking() {
                    keying.mend(service, &mut keyer, producer)?;
                }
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
        (self.messages, self.last_message_ms) = (self.messages + 1, message.timestamp_ms());
        if let Some(rejection) = self.add_envelope(message, keyer, producer)? {
            let letter = self.letters.push_mut(keyer.letter(message, &rejection));
            self.letter_bytes += letter.bytes().len() + 512;
        }
        Ok(())
    }

    /// Gives the reason if the message is at fault.
    #[inline]
    fn add_envelope(
        &mut self,
        message: Message<'_>,
        keyer: &mut Keyer,
        producer: &mut Producer,
    ) -> Result<Option<Rejection>> {
        if self.records.follow(message)? {
            self.send_envelopes(producer)?;
            let format = self.records.records.format.clone();
            (*keyer, self.told) =
                (producer.keyer().with_format(format).keeping_keys(self.keeps_keys), 0);
        }
        match self.key(message, keyer) {
            Err(rejection) if !rejection.blames_record() => Err(TopicError::from(rejection).into()),
            keyed => Ok(keyed.err()),
        }
    }

    fn send_envelopes(&mut self, producer: &mut Producer) -> Result<()> {
        producer.send(&self.envelopes)?;
        self.envelopes.clear();
        Ok(())
    }

    /// For changes whose offsets the group did not take, since another relay may have had their partitions by then.
    fn mend(
        &mut self,
        service: &mut Service,
        keyer: &mut Keyer,
        producer: &mut Producer,
    ) -> Result<()> {
        let rows = service.unconfirmed.mend(producer, |message, producer| {
            self.add_envelope(message, keyer, producer)?;
            self.send_envelopes(producer)
        })?;
        if rows > 0 {
            let rows = counted(rows as u64, "row");
            service.observer.notice(Notice::Info(&format!(
                "Sent the latest change of {rows} again, since the group took no commit after earlier ones"
            )));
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
        self.send_envelopes(producer)?;
        self.letter_bytes = 0;
        service.count(std::mem::take(&mut self.messages), &self.letters)?;
        self.letters.drain(..).try_for_each(|letter| Ok(producer.reject(letter)?))
    }
}
