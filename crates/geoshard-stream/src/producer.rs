use std::sync::Arc;
use std::time::{Duration, Instant};

use geoshard_core::{DeliveryId, Plan, Record, Rejection, RejectionKind};

use crate::backend::{Sink, random_id};
use crate::chunker::Large;
use crate::envelope::hex;
use crate::error::Result;
use crate::wire::{CLAIM, Header, Wire};
use crate::{
    Chunker, ClaimStore, DeadLetter, Envelope, Envelopes, Keyer, Message, Topic, TopicError, claims,
};

/// Dead letters are written together, once they take about this much memory or this much time has passed.
const QUEUED_LETTER_BYTES: usize = 4 << 20;
const LETTERS_EVERY: Duration = Duration::from_secs(1);

/// A topic can be deleted and made anew under a running producer.
const CHECK_PLAN_EVERY: Duration = Duration::from_secs(5);

/// How large records travel.
#[derive(Clone)]
#[non_exhaustive]
pub struct ProducerOptions {
    /// The largest message, with its key, headers and framing. The default is 700 KiB. A lower limit
    /// on the broker is kept to as well.
    pub max_message_bytes: usize,
    /// Where a record goes that cannot be chunked to fit.
    pub claim_store: Option<Arc<dyn ClaimStore>>,
}

impl Default for ProducerOptions {
    fn default() -> Self {
        Self { max_message_bytes: 700 << 10, claim_store: None }
    }
}

/// Appends records to a topic. Nothing is safe until [`flush`](Self::flush) has returned.
///
/// Its queue is bounded, so a slow broker makes it wait.
pub struct Producer {
    topic: Topic,
    plan: Plan,
    chunker: Chunker,
    sink: Box<dyn Sink>,
    id: u64,
    plan_checked: Instant,
    sequence: u64,
    letters: Vec<DeadLetter>,
    letter_bytes: usize,
    letters_written: Option<Instant>,
    refused: u64,
}

impl Producer {
    pub(crate) fn open(topic: &Topic, plan: &Plan, options: &ProducerOptions) -> Result<Self> {
        let mut chunker = Chunker::new(options.max_message_bytes, options.claim_store.clone())?;
        let sink = topic.0.open_sink(plan, chunker.budget)?;
        chunker.way_out = match sink.message_limit() < chunker.budget {
            true => "raise the topic's max.message.bytes",
            false => "raise --max-message-bytes",
        };
        chunker.budget = chunker.budget.min(sink.message_limit());
        Ok(Self {
            topic: topic.clone(),
            plan: plan.clone(),
            chunker,
            id: sink.producer_id().map_or_else(random_id, Ok)?,
            plan_checked: Instant::now(),
            sink,
            sequence: 0,
            letters: Vec::new(),
            letter_bytes: 0,
            letters_written: None,
            refused: 0,
        })
    }

    /// The topic's plan.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// A keyer whose envelopes fit this topic.
    pub fn keyer(&self) -> Keyer {
        let mut keyer = Keyer::new(self.plan.clone());
        keyer.chunker = Some(self.chunker.clone());
        keyer
    }

    /// Keys and queues one record.
    ///
    /// # Errors
    /// [`TopicError::Rejected`] if it cannot be cut to fit, or else as [`send`](Self::send).
    pub fn send_record(&mut self, record: &Record<'_>) -> Result<()> {
        let mut envelopes = Envelopes::default();
        self.keyer().add(record, &mut envelopes)?;
        self.send(&envelopes)
    }

    /// Queues envelopes from this producer's [`keyer`](Self::keyer).
    ///
    /// # Errors
    /// If they are another topic's, or the topic or the claim store fails.
    pub fn send(&mut self, envelopes: &Envelopes) -> Result<()> {
        self.check_plan()?;
        let mut numbered = Vec::from_iter((self.sequence..).zip(envelopes.iter()));
        self.sequence += numbered.len() as u64;
        // A partition's messages then lie together in memory, as a broker's client will walk them.
        numbered.sort_by_key(|(_, envelope)| envelope.route().partition());
        numbered
            .into_iter()
            .try_for_each(|(sequence, envelope)| self.send_event(sequence, envelope))?;
        self.queue_refused()
    }

    /// Keys and queues a message of another topic. One that is rejected becomes a dead letter, which
    /// is also returned. [`flush`](Self::flush) before its consumer commits.
    ///
    /// # Errors
    /// As [`send`](Self::send).
    pub fn relay(&mut self, message: Message<'_>, keyer: &Keyer) -> Result<Option<DeadLetter>> {
        // One broker has many names, so addresses cannot tell. A random id can.
        let is_own = |id: &str| id.as_bytes().starts_with(&hex::<16>(self.id.into()));
        if self.sink.producer_id().is_none() && message.delivery_id().is_some_and(is_own) {
            return Err(TopicError::Option(format!(
                "{message} was sent by this very run: the input and the target are the same topic"
            )));
        }
        let mut envelopes = Envelopes::default();
        match Record::parse(message.value()).and_then(|record| keyer.add(&record, &mut envelopes)) {
            Ok(()) => self.send(&envelopes).map(|()| None),
            Err(rejection) => {
                let letter =
                    DeadLetter::new(message.to_string(), &rejection, message.value().to_vec());
                self.reject(letter.clone()).map(|()| Some(letter))
            }
        }
    }

    /// Queues a dead letter for this topic.
    ///
    /// # Errors
    /// If the queue was full and could not be written.
    pub fn reject(&mut self, letter: DeadLetter) -> Result<()> {
        self.letter_bytes += letter.bytes().len() + 512;
        self.letters.push(letter);
        if self.letter_bytes >= QUEUED_LETTER_BYTES { self.write_letters() } else { Ok(()) }
    }

    /// Sends what is queued on its way. Call it while the input is idle: that is also when a dead
    /// broker is noticed.
    ///
    /// # Errors
    /// If the topic fails.
    pub fn push(&mut self) -> Result<()> {
        self.sink.push()?;
        self.queue_refused()?;
        let is_due = self.letters_written.is_none_or(|at| at.elapsed() >= LETTERS_EVERY);
        if is_due { self.write_letters() } else { Ok(()) }
    }

    /// Waits until every record is acknowledged, or is a dead letter that is.
    ///
    /// # Errors
    /// If the topic fails.
    pub fn flush(&mut self) -> Result<()> {
        self.sink.flush()?;
        self.queue_refused()?;
        self.write_letters()
    }

    /// How many of this producer's records each partition has taken, also after an error.
    pub fn acknowledged(&self) -> Vec<u64> {
        self.sink.acknowledged()
    }

    /// How many messages the broker refused for good. Each has become a dead letter.
    pub fn refused(&self) -> u64 {
        self.refused
    }

    /// Removes a directory topic that holds no record, so that a failed first run does not fix its
    /// plan. A broker's topic stays, since other producers may have it open.
    ///
    /// # Errors
    /// If it cannot be removed.
    pub fn remove_if_empty(mut self) -> Result<()> {
        self.sink.remove_if_empty()
    }

    fn check_plan(&mut self) -> Result<()> {
        if self.plan_checked.elapsed() < CHECK_PLAN_EVERY {
            return Ok(());
        }
        if self.topic.stored_plan()?.is_none_or(|stored| stored.id() != self.plan.id()) {
            let (topic, id) = (&self.topic, self.plan.id());
            return Err(TopicError::Conflict(format!(
                "{topic} no longer has plan {id}: it was deleted while this producer ran"
            )));
        }
        self.plan_checked = Instant::now();
        Ok(())
    }

    fn send_event(&mut self, sequence: u64, envelope: Envelope<'_>) -> Result<()> {
        if envelope.plan_id() != self.plan.id() {
            let (theirs, ours) = (envelope.plan_id(), self.plan.id());
            return Err(TopicError::Conflict(format!(
                "a record was routed by plan {theirs}, but the topic has plan {ours}"
            )));
        }
        let partition = envelope.route().partition();
        let mut spelling = [b'-'; 37];
        let mut wire = envelope.wire();
        wire.set(Header::DeliveryId, Some(spell_delivery_id(self.id, sequence, &mut spelling)));
        let mut send = |label: &[u8], value: &[u8], ends_event| {
            let mut wire = Wire { value, ..wire };
            wire.set(Header::Chunk, Some(label));
            self.sink.send(partition, &wire, ends_event)
        };
        match envelope.large() {
            None if envelope.overhead_past(self.chunker.budget).is_some() => {
                Err(TopicError::Option(
                    "an envelope is too large for this topic: make it with the producer's keyer"
                        .into(),
                ))
            }
            None => self.sink.send(partition, &wire, true),
            Some(Large::Claimed(claim)) => {
                claims::store(self.chunker.store.as_deref(), claim, envelope.value())?;
                send(CLAIM, claim.to_string().as_bytes(), true)
            }
            Some(Large::Chunks(split)) => {
                let chunks = split.chunks(DeliveryId::new(self.id, sequence));
                let total = chunks.len();
                chunks.enumerate().try_for_each(|(index, chunk)| {
                    send(
                        format!("{index}/{total}").as_bytes(),
                        chunk.as_bytes(),
                        index + 1 == total,
                    )
                })
            }
        }
    }

    fn queue_refused(&mut self) -> Result<()> {
        for (value, reason) in self.sink.take_refused() {
            self.refused += 1;
            let rejection = Rejection::new(RejectionKind::Refused, reason);
            self.reject(DeadLetter::new(self.topic.to_string(), &rejection, value))?;
        }
        Ok(())
    }

    fn write_letters(&mut self) -> Result<()> {
        if !self.letters.is_empty() {
            self.topic.dead_letters().add(&self.letters)?;
            self.letters.clear();
            (self.letter_bytes, self.letters_written) = (0, Some(Instant::now()));
        }
        Ok(())
    }
}

/// The fast path beside [`DeliveryId`]'s `Display`. `out` starts as dashes.
fn spell_delivery_id(source: u64, sequence: u64, out: &mut [u8; 37]) -> &[u8] {
    let mut number = itoa::Buffer::new();
    let digits = number.format(sequence).as_bytes();
    out[..16].copy_from_slice(&hex::<16>(source.into()));
    out[17..][..digits.len()].copy_from_slice(digits);
    &out[..17 + digits.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_spells_a_delivery_id_as_a_chunk_does() {
        for (source, sequence) in [(0, 0), (0x0123_4567_89ab_cdef, 10), (u64::MAX, u64::MAX)] {
            let plain = DeliveryId::new(source, sequence).to_string();
            assert_eq!(spell_delivery_id(source, sequence, &mut [b'-'; 37]), plain.as_bytes());
        }
    }
}
