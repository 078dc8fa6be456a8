//! One topic that a producer writes to.

use std::sync::Arc;

use geoshard_core::{DeliveryId, Halo, KeylessPartitioner, Plan, RecordFormat, Rejection};

use super::retractions::{Holders, RowChange};
use crate::backend::{NewTopic, Sink, random_id};
use crate::carried::Carried;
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
    /// For envelopes that were made for another topic. It holds this topic's halo.
    keyer: Keyer,
    pub(super) sink: Box<dyn Sink>,
    /// What its delivery ids start with.
    pub(super) id: u64,
    partitioner: KeylessPartitioner,
    pub(super) holders: Holders,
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
        let (topic, plan, keyer) = (topic.clone(), plan.clone(), Keyer::new(plan.clone()));
        Ok(Self {
            topic,
            plan,
            chunker,
            keyer,
            sink,
            id,
            partitioner,
            holders: Holders::default(),
            marks: String::new(),
            held: None,
        })
    }

    pub(super) fn marked(self, marks: String) -> Self {
        Self { marks, ..self }
    }

    pub(super) fn halo(&self) -> Option<&Arc<Halo>> {
        self.keyer.halo.as_ref()
    }

    pub(super) fn set_halo(&mut self, metres: Option<f64>) -> Result<()> {
        let halo = metres.map(|metres| Halo::new(&self.plan, metres).map(Arc::new));
        self.keyer.halo = halo.transpose().map_err(WrongOption::Halo)?;
        Ok(())
    }

    /// Takes the halo that the topic has stored, unless it has one.
    pub(super) fn read_halo(&mut self) -> Result<()> {
        match self.halo() {
            Some(_) => Ok(()),
            None => self.set_halo(self.topic.record_settings()?.halo_m()),
        }
    }

    /// The envelope made again for this topic, unless it will do as it is.
    pub(super) fn refit(
        &mut self,
        envelope: Envelope<'_>,
        format: Option<&Arc<dyn RecordFormat>>,
    ) -> Result<Option<Envelopes>, Rejection> {
        let is_routed = envelope.plan_id() == self.plan.id()
            && envelope.halo().metres == self.halo().map(|halo| halo.metres());
        let budget = self.chunker.budget.saturating_sub(self.marks.len() + MARK_FRAMING);
        if is_routed && (self.marks.is_empty() || envelope.overhead_past(budget).is_none()) {
            return Ok(None);
        }
        self.keyer.chunker = Some(self.chunker.with_budget(budget));
        let mut again = Envelopes::default();
        self.keyer.add_again(envelope, format, &mut again)?;
        Ok(Some(again))
    }

    /// Sends an event and then its halo copies, and says how many of those there are.
    pub(super) fn send(&mut self, sequence: u64, envelope: Envelope<'_>) -> Result<usize> {
        match envelope.large() {
            None if envelope.overhead_past(self.chunker.budget).is_some() => {
                return Err(WrongOption::ForeignEnvelope.into());
            }
            Some(Large::Claimed(claim)) => {
                claims::store(self.chunker.store.as_deref(), claim, envelope.value())?;
            }
            _ => {}
        }
        let mut partition = self
            .partitioner
            .partition(envelope.value().len())
            .unwrap_or(envelope.route().partition());
        let (mut wire, mut spelling) = (envelope.wire(), [b'-'; 37]);
        wire.set(Header::DeliveryId, Some(spell_delivery_id(self.id, sequence, &mut spelling)));
        let id = DeliveryId::new(self.id, sequence);
        if let Some(&change) = envelope.change() {
            partition = self.retract(change, partition, id, envelope)?;
            if change.is_rejected {
                return Ok(0);
            }
        }
        self.send_messages(partition, id, wire, envelope.large())?;
        for &partition in &envelope.halo().partitions {
            // With an id of its own, a consumer of both partitions keeps its chunks apart and takes it for no repeat.
            let (id, mut wire) = (id.copied_to(partition), wire);
            let spelling = id.to_string();
            wire.set(Header::DeliveryId, Some(spelling.as_bytes()));
            wire.mark_as_halo();
            self.send_messages(partition, id, wire, envelope.large())?;
        }
        Ok(envelope.halo().partitions.len())
    }

    /// Tells the other partitions that may hold a change's row, and gives the one that takes the event.
    fn retract(
        &mut self,
        change: RowChange,
        routed: u32,
        id: DeliveryId,
        envelope: Envelope<'_>,
    ) -> Result<u32> {
        let (key, has_halo) =
            (envelope.carried().and_then(Carried::row_key), self.halo().is_some());
        let (home, others) =
            self.holders.route(change, key, (routed, self.plan.partitions()), has_halo);
        // With no key a tombstone would name no row, so the event itself is sent.
        let tombstone = envelope
            .carried()
            .filter(|_| key.is_some() && !change.removes_row())
            .map(Carried::as_tombstone);
        let (mut wire, mut large, mark) = (envelope.wire(), envelope.large(), home.to_string());
        if let Some(packed) = &tombstone {
            (wire.value, wire.carried, large) = (&[], Carried::of(packed), None);
        }
        wire.set(Header::Retraction, Some(mark.as_bytes()));
        for partition in others {
            let (id, mut wire) = (id.copied_to(partition), wire);
            let spelling = id.to_string();
            wire.set(Header::DeliveryId, Some(spelling.as_bytes()));
            self.send_messages(partition, id, wire, large)?;
        }
        Ok(home)
    }

    #[inline]
    fn send_messages(
        &mut self,
        partition: u32,
        id: DeliveryId,
        wire: Wire<'_>,
        large: Option<&Large>,
    ) -> Result<()> {
        let marks = Some(self.marks.as_bytes()).filter(|marks| !marks.is_empty());
        let mut send = |label: Option<&[u8]>, value: &[u8], is_last: bool| {
            let (mut wire, ends_event) = (Wire { value, ..wire }, is_last && !wire.is_copy());
            wire.set(Header::Migration, marks);
            wire.set(Header::Chunk, label);
            let Some(held) = &mut self.held else {
                return self.sink.send(partition, &wire, ends_event);
            };
            held.bytes += value.len() + 512;
            held.messages.push((partition, OwnedWire::from(&wire), ends_event));
            Ok(())
        };
        match large {
            None => send(None, wire.value, true),
            Some(Large::Claimed(claim)) => send(Some(CLAIM), claim.to_string().as_bytes(), true),
            Some(Large::Chunks(split)) => {
                let chunks = split.chunks(id);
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
