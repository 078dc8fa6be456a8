//! One topic that a producer writes to.

use geoshard_core::{DeliveryId, KeylessPartitioner, Plan, RecordFormat, Rejection};

use crate::backend::{NewTopic, Sink, random_id};
use crate::chunker::Large;
use crate::envelope::hex;
use crate::error::{Result, WrongOption};
use crate::wire::{CLAIM, Header, OwnedWire, Wire};
use crate::{
    Chunker, Envelope, EnvelopeSettings, Envelopes, Keyer, ProducerOptions, Topic, claims,
};

/// What any kind of topic spends on the `migration` header, besides its text.
const MARK_FRAMING: usize = 40;

pub(super) struct TopicWriter {
    pub(super) topic: Topic,
    pub(super) plan: Plan,
    pub(super) chunker: Chunker,
    pub(super) sink: Box<dyn Sink>,
    /// What its delivery ids start with.
    pub(super) id: u64,
    partitioner: KeylessPartitioner,
    /// The `migration` header, or nothing.
    pub(super) marks: String,
    /// While this is set, messages wait here and not in the sink.
    pub(super) held: Option<Held>,
}

#[derive(Default)]
pub(super) struct Held {
    messages: Vec<(u32, OwnedWire, bool)>,
    pub(super) bytes: usize,
}

impl TopicWriter {
    /// `id` is the producer's, if it has one yet.
    pub(super) fn open(
        topic: &Topic,
        plan: &Plan,
        options: &ProducerOptions,
        envelopes: &EnvelopeSettings,
        id: Option<u64>,
    ) -> Result<Self> {
        let mut chunker = Chunker::new(options.max_message_bytes, options.claim_store.clone())?;
        let sink = topic.0.open_sink(
            plan,
            &NewTopic { message_bytes: chunker.budget, envelopes: envelopes.clone() },
        )?;
        chunker.remedy = match sink.message_limit() < chunker.budget {
            true => "raise the topic's max.message.bytes",
            false => "raise `max_message_bytes=`",
        };
        chunker.budget = chunker.budget.min(sink.message_limit());
        let id = sink.producer_id().or(id).map_or_else(random_id, Ok)?;
        let partitioner = plan.keyless_partitioner(options.seed.unwrap_or(id));
        let (topic, plan) = (topic.clone(), plan.clone());
        Ok(Self { topic, plan, chunker, sink, id, partitioner, marks: String::new(), held: None })
    }

    pub(super) fn marked(self, marks: String) -> Self {
        Self { marks, ..self }
    }

    /// The envelope made again for this topic, unless it will do as it is.
    pub(super) fn refit(
        &self,
        envelope: Envelope<'_>,
        format: &dyn RecordFormat,
    ) -> Result<Option<Envelopes>, Rejection> {
        let is_routed = envelope.plan_id() == self.plan.id();
        let budget = self.chunker.budget.saturating_sub(self.marks.len() + MARK_FRAMING);
        if is_routed && (self.marks.is_empty() || envelope.overhead_past(budget).is_none()) {
            return Ok(None);
        }
        let mut keyer = Keyer::new(self.plan.clone());
        keyer.chunker = Some(self.chunker.with_budget(budget));
        let mut again = Envelopes::default();
        keyer.add_again(&format.parse(envelope.value())?, envelope, &mut again)?;
        Ok(Some(again))
    }

    pub(super) fn send(&mut self, sequence: u64, envelope: Envelope<'_>) -> Result<()> {
        let partition = self
            .partitioner
            .partition(envelope.value().len())
            .unwrap_or(envelope.route().partition());
        let mut spelling = [b'-'; 37];
        let mut wire = envelope.wire();
        wire.set(Header::DeliveryId, Some(spell_delivery_id(self.id, sequence, &mut spelling)));
        wire.set(Header::Migration, Some(self.marks.as_bytes()).filter(|marks| !marks.is_empty()));
        let mut send = |label: Option<&[u8]>, value: &[u8], ends_event| {
            let mut wire = Wire { value, ..wire };
            wire.set(Header::Chunk, label);
            let Some(held) = &mut self.held else {
                return self.sink.send(partition, &wire, ends_event);
            };
            held.bytes += value.len() + 512;
            held.messages.push((partition, OwnedWire::from(&wire), ends_event));
            Ok(())
        };
        match envelope.large() {
            None if envelope.overhead_past(self.chunker.budget).is_some() => {
                Err(WrongOption::ForeignEnvelope.into())
            }
            None => send(None, envelope.value(), true),
            Some(Large::Claimed(claim)) => {
                claims::store(self.chunker.store.as_deref(), claim, envelope.value())?;
                send(Some(CLAIM), claim.to_string().as_bytes(), true)
            }
            Some(Large::Chunks(split)) => {
                let chunks = split.chunks(DeliveryId::new(self.id, sequence));
                let total = chunks.len();
                chunks.enumerate().try_for_each(|(index, chunk)| {
                    let label = format!("{index}/{total}");
                    send(Some(label.as_bytes()), chunk.as_bytes(), index + 1 == total)
                })
            }
        }
    }

    /// Passes what is held on to the sink.
    pub(super) fn release(&mut self) -> Result<()> {
        let mut held =
            self.held.as_mut().map(std::mem::take).unwrap_or_default().messages.into_iter();
        held.try_for_each(|(partition, wire, ends_event)| {
            self.sink.send(partition, &wire.borrow(), ends_event)
        })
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
