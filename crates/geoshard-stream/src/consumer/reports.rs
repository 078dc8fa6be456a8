//! The problems that a reader has yet to tell, and the dead letters that it has yet to store.

use std::collections::VecDeque;

use geoshard_core::Unfinished;

use super::Problem;
use super::reassembly::Origin;
use crate::carried::Carried;
use crate::error::Result;
use crate::message::whereabouts;
use crate::{DeadLetter, DeadLetters, Topic};

pub(super) struct Reports {
    pub(super) problems: VecDeque<Problem>,
    /// A letter must be stored before it is told, or committed past.
    unstored: Vec<DeadLetter>,
    /// The dead-letter log of the topic that the user named. With no group, nothing is stored.
    log: Option<DeadLetters>,
}

impl Reports {
    pub(super) fn new(log: Option<DeadLetters>) -> Self {
        Self { problems: VecDeque::new(), unstored: Vec::new(), log }
    }

    pub(super) fn reject(&mut self, letter: DeadLetter, is_copy: bool) -> Result<()> {
        self.add(letter, is_copy);
        self.store_letters()
    }

    /// A halo copy or a retraction is only told of, since replaying its letter would send its event a second time.
    fn add(&mut self, letter: DeadLetter, is_copy: bool) {
        match is_copy {
            true => self.problems.push_back(Problem::HaloCopyLost { reason: letter.to_string() }),
            false => self.unstored.push(letter),
        }
    }

    pub(super) fn give_up(
        &mut self,
        topic: &Topic,
        events: impl IntoIterator<Item = Unfinished<Origin>>,
    ) -> Result<()> {
        for Unfinished { origin, rejection, fragments, .. } in events {
            let source = whereabouts(topic, origin.partition, origin.position.offset);
            let letter = DeadLetter::of_fragments(source, &rejection, fragments);
            self.add(letter.carrying(Carried::of(&origin.carried)), origin.is_copy);
        }
        self.store_letters()
    }

    pub(super) fn store_letters(&mut self) -> Result<()> {
        if let Some(log) = self.log.as_ref().filter(|_| !self.unstored.is_empty()) {
            log.add(&self.unstored)?;
        }
        self.problems.extend(self.unstored.drain(..).map(Problem::DeadLetter));
        Ok(())
    }
}
