//! The problems that a reader has yet to tell, and the dead letters that it has yet to store.

use std::collections::VecDeque;

use geoshard_core::Unfinished;

use super::Problem;
use super::reassembly::Origin;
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

    pub(super) fn reject(&mut self, letter: DeadLetter, is_halo: bool) -> Result<()> {
        self.add(letter, is_halo);
        self.store_letters()
    }

    /// A halo copy is only told of, since replaying its letter would send its event a second time.
    fn add(&mut self, letter: DeadLetter, is_halo: bool) {
        match is_halo {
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
            self.add(DeadLetter::of_fragments(source, &rejection, fragments), origin.is_halo);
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
