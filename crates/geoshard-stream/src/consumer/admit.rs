//! What becomes of one message that was read.

use geoshard_core::{Chunk, Claim, Rejection, RejectionKind, Unfinished};

use super::stage::{Origin, Stage};
use crate::error::{Result, WrongOption, later_version};
use crate::message::whereabouts;
use crate::wire::{CLAIM, Header, VERSION};
use crate::{Assembled, DeadLetter, Message};

impl Stage {
    /// Says whether the received message, which this may make whole, is to be handed over.
    pub(super) fn admit(&mut self, damage: Option<String>, was_delivered: bool) -> Result<bool> {
        let wire = self.received.wire.borrow();
        let label = wire.header(Header::Chunk);
        if was_delivered {
            let chunk = label.and_then(|_| Chunk::parse(wire.value).ok().flatten());
            if !chunk.is_some_and(|chunk| self.assembler.groups.is_open(chunk.group())) {
                return Ok(false);
            }
        }
        let version = wire.header(Header::Version).filter(|version| *version != VERSION);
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
        Ok(is_whole && self.is_in_window()?)
    }

    fn is_claim_wanted(&self) -> Result<bool> {
        let claim = Claim::parse(&self.received.wire.value).ok().flatten();
        let Some(claim) = claim else { return Ok(true) };
        if self.options.window.is_some_and(|window| !window.meets(claim.bbox())) {
            return Ok(false);
        }
        // A forgotten flag must not move a group past a record that is sound.
        if self.options.group.is_some() && self.options.assembly.claim_store.is_none() {
            return Err(WrongOption::ClaimWithoutStore { message: self.here() }.into());
        }
        Ok(true)
    }

    fn assemble(&mut self) -> Result<bool> {
        let received = &mut self.received;
        let origin = Origin { partition: received.partition, position: received.before };
        match self.assembler.add(&received.wire.value, origin, self.opened.elapsed())? {
            Assembled::Whole(whole) => {
                received.wire.value = whole;
                received.wire.remove_header(Header::Chunk);
                return Ok(true);
            }
            Assembled::Passed => return Ok(true),
            Assembled::Taken => {
                let group =
                    received.wire.borrow().header(Header::DeliveryId).map(String::from_utf8_lossy);
                self.sent.extend(group.map(String::from).zip(received.sent));
                if self.sent.len() > 2 * self.assembler.groups.open_groups().len() {
                    self.sent.retain(|group, _| self.assembler.groups.is_open(group));
                }
            }
            Assembled::Rejected(rejection) => self.reject(&rejection)?,
            Assembled::Failed(unfinished) => self.give_up(unfinished)?,
        }
        while let Some(unfinished) = self.assembler.evict() {
            self.give_up(unfinished)?;
        }
        Ok(false)
    }

    fn is_in_window(&mut self) -> Result<bool> {
        let Some((window, stored)) = &mut self.window else { return Ok(true) };
        let message = Message { topic: &self.topic, received: &self.received };
        let bbox = match self.received.wire.header(Header::Chunk) {
            Some(_) => Chunk::parse(message.value()).ok().flatten().and_then(|chunk| chunk.bbox()),
            None => stored
                .of(message)?
                .parse(message.value())
                .ok()
                .map(|record| record.geometry().bbox()),
        };
        self.placeless += u64::from(bbox.is_none());
        Ok(bbox.is_some_and(|bbox| window.meets(bbox)))
    }

    fn here(&self) -> String {
        whereabouts(&self.topic, self.received.partition, self.received.before.offset)
    }

    fn reject(&mut self, rejection: &Rejection) -> Result<()> {
        self.letters.push(DeadLetter::new(
            self.here(),
            rejection,
            self.received.wire.value.clone(),
        ));
        self.store_letters()
    }

    pub(super) fn give_up(&mut self, unfinished: Unfinished<Origin>) -> Result<()> {
        let Unfinished { origin, rejection, fragments, .. } = unfinished;
        let source = whereabouts(&self.topic, origin.partition, origin.position.offset);
        self.letters.push(DeadLetter::of_fragments(source, &rejection, fragments));
        self.store_letters()
    }
}
