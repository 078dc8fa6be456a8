//! What becomes of one message that was read.

use std::iter;

use geoshard_core::{Chunk, Claim, Rejection, RejectionKind};

use super::reader::{Judge, TopicReader};
use crate::backend::{Position, Received, Recent};
use crate::checkpoint::LastMessage;
use crate::error::{Result, WrongOption, later_version};
use crate::message::whereabouts;
use crate::migration::Verdict;
use crate::wire::{CLAIM, Header, VERSION};
use crate::{Assembled, DeadLetter, Message};

impl TopicReader {
    /// Says whether the received message is to be handed over.
    #[inline]
    pub(super) fn take_received(
        &mut self,
        damage: Option<String>,
        judge: Option<impl Judge>,
    ) -> Result<bool> {
        let Received { partition, before, after, .. } = self.received;
        let is_paused = self.assignment.paused.contains_key(&partition);
        let Some(owned) = self.assignment.active(partition).filter(|_| !is_paused) else {
            return Ok(false);
        };
        // Kafka may have markers before it, which a fence counts.
        let passed = if before.offset > owned.offset() { before } else { Position::default() };
        if self.bounds.end_of(partition).is_some_and(|end| before.cursor >= end) {
            return self.skip_to(partition, passed, true).map(|()| false);
        }
        let was_delivered = owned.was_delivered(before);
        self.received.wire.drop_foreign_headers();
        let verdict = match judge {
            None => Verdict::Wait,
            Some(_) if was_delivered => Verdict::Deliver,
            Some(judge) => judge(self.received.wire.header(Header::Migration)),
        };
        if verdict == Verdict::Wait {
            self.pause()?;
            return self.skip_to(partition, passed, false).map(|()| false);
        }
        let read = self.tracker.as_ref().map(|_| LastMessage::of(&self.received));
        let wanted = verdict == Verdict::Deliver
            && (self.options.with_halo || !self.received.wire.is_halo())
            && self.is_recent()
            && self.admit_once(damage, was_delivered)?;
        if let Some((tracker, read)) = self.tracker.as_mut().zip(read) {
            tracker.note_read(partition, read);
        }
        self.skip_to(partition, after, false).map(|()| wanted)
    }

    /// An event whose first chunks lie before the start is not one of the newest.
    fn is_recent(&mut self) -> bool {
        if self.bounds.notes_stamps {
            self.received.stamp = self.source.stamp(&self.received);
        }
        let Some(Recent { since, starts }) = &self.bounds.recent else { return true };
        let wire = self.received.wire.borrow();
        let is_open =
            wire.text(Header::DeliveryId).is_some_and(|group| self.reassembly.is_open(group));
        let is_rest = wire.chunk().is_some_and(|(index, _)| index > 0)
            && (*since > 0 || starts[self.received.partition as usize].offset > 0);
        is_open || (!is_rest && self.received.stamp.is_none_or(|stamp| stamp >= *since))
    }

    /// Says whether the received message, which this may make whole, is to be handed over.
    pub(super) fn admit(&mut self, damage: Option<String>, was_delivered: bool) -> Result<bool> {
        let wire = self.received.wire.borrow();
        let label = wire.header(Header::Chunk);
        if was_delivered {
            let chunk = label.and_then(|_| Chunk::parse(wire.value).ok().flatten());
            if !chunk.is_some_and(|chunk| self.reassembly.is_open(chunk.group())) {
                return Ok(false);
            }
        }
        let version = wire.header(Header::Version).filter(|own| *own != VERSION && !wire.is_halo());
        let unknown = version.map(|v| {
            later_version("the envelope", v[..v.len().min(20)].escape_ascii()).to_string()
        });
        if let Some(reason) = damage.or(unknown) {
            self.reject(&Rejection::new(RejectionKind::Unparseable, reason))?;
            return Ok(false);
        }
        let is_whole = match label {
            Some(CLAIM) => self.is_claim_wanted()? && self.assemble()?,
            Some(_) if !self.options.parts => self.assemble()?,
            _ => true,
        };
        let message = Message { topic: &self.topic, received: &self.received };
        Ok(is_whole && self.filter.as_mut().map_or(Ok(true), |filter| filter.admits(message))?)
    }

    fn is_claim_wanted(&self) -> Result<bool> {
        let claim = Claim::parse(&self.received.wire.value).ok().flatten();
        let Some(claim) = claim else { return Ok(true) };
        if self.options.window.is_some_and(|window| !window.meets(claim.bbox())) {
            return Ok(false);
        }
        // A forgotten option must not move a stored offset past a record that is sound. A first run up to an
        // end can simply be made again.
        let is_continued = self.bounds.is_owed_all || !self.options.until_end;
        let is_stored = self.options.group.is_some() || (self.tracker.is_some() && is_continued);
        if is_stored && self.options.assembly.claim_store.is_none() {
            return Err(WrongOption::ClaimWithoutStore { message: self.here() }.into());
        }
        Ok(true)
    }

    fn assemble(&mut self) -> Result<bool> {
        match self.reassembly.add(&self.received)? {
            Assembled::Whole(whole) => {
                self.received.wire.value = whole;
                self.received.wire.remove_header(Header::Chunk);
                return Ok(true);
            }
            Assembled::Passed => return Ok(true),
            Assembled::Taken => {}
            Assembled::Rejected(rejection) => self.reject(&rejection)?,
            Assembled::Failed(unfinished) => self.reports.give_up(&self.topic, [unfinished])?,
        }
        self.reports.give_up(&self.topic, iter::from_fn(|| self.reassembly.evict()))?;
        Ok(false)
    }

    fn here(&self) -> String {
        whereabouts(&self.topic, self.received.partition, self.received.before.offset)
    }

    fn reject(&mut self, rejection: &Rejection) -> Result<()> {
        let (value, is_copy) =
            (self.received.wire.value.clone(), self.received.wire.borrow().is_copy());
        let letter = DeadLetter::new(self.here(), rejection, value);
        self.reports.reject(letter.carrying(self.received.wire.borrow().relayed()), is_copy)
    }
}
