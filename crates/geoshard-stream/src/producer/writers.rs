//! The one or two topics that a producer writes to, and changing them.

use std::sync::Arc;

use geoshard_core::{Plan, RecordFormat, Rejection};

use super::chain::{Destination, TopicChain};
use super::writer::{Held, TopicWriter};
use crate::backend::when_free;
use crate::error::Result;
use crate::{Envelope, EnvelopeSettings, Envelopes, ProducerOptions};

/// Old copies wait for their new ones until they take about this much memory.
const HELD_BYTES: usize = 8 << 20;

pub(super) struct TopicWriters {
    pub(super) main: TopicWriter,
    /// A migration's new topic. It takes each event first, so it has all that `main` has, whatever
    /// the moment of a crash.
    pub(super) copy: Option<TopicWriter>,
    /// Events that `main` had acknowledged on topics that are now behind, by partition.
    earlier: Vec<u64>,
    /// What `main` had acknowledged while it was the copy, which `earlier` counts already.
    copied: Vec<u64>,
    /// How many `main` was given, once it has had a halo.
    pub(super) halo_copies: Option<u64>,
}

impl TopicWriters {
    pub(super) fn open(
        chain: &mut TopicChain,
        plan: &Plan,
        options: &ProducerOptions,
    ) -> Result<Self> {
        let (main, copy) = chain.advance(None, || Ok(()))?;
        let stored = (!chain.plan_ids.is_empty()).then(|| main.stored_plan()).transpose()?;
        let is_known = chain.plan_ids.iter().any(|id| id == plan.id().as_str());
        let writer = TopicWriter::open(
            &main.topic,
            stored.as_ref().filter(|_| is_known).unwrap_or(plan),
            options,
            &EnvelopeSettings::new(options, plan.grid()),
            None,
        )?;
        let mut writers = Self {
            main: writer,
            copy: None,
            earlier: Vec::new(),
            copied: Vec::new(),
            halo_copies: None,
        };
        writers.turn_to(main, copy, options)?;
        Ok(writers)
    }

    pub(super) fn follow(
        &mut self,
        chain: &mut TopicChain,
        options: &ProducerOptions,
    ) -> Result<()> {
        let (main, copy) = chain.advance(Some(self.main.id), || self.flush())?;
        self.turn_to(main, copy, options)
    }

    fn turn_to(
        &mut self,
        main: Destination,
        copy: Option<Destination>,
        options: &ProducerOptions,
    ) -> Result<()> {
        let is_at = |writer: &TopicWriter, to: &Destination| {
            writer.topic.to_string() == to.topic.to_string()
        };
        let (mut spare, id) = (self.copy.take(), self.main.id);
        let mut open = |to: &Destination| match spare.take_if(|spare| is_at(spare, to)) {
            Some(writer) => Ok(writer),
            None => {
                let plan = to.stored_plan()?;
                let mut writer = when_free(|| {
                    TopicWriter::open(
                        &to.topic,
                        &plan,
                        options,
                        &EnvelopeSettings::default(),
                        Some(id),
                    )
                })?;
                writer.read_halo().map(|()| writer)
            }
        };
        if !is_at(&self.main, &main) {
            let next = open(&main)?;
            (self.earlier, self.copied) = (self.acknowledged(), next.sink.acknowledged());
            self.main = next;
        }
        self.copy =
            copy.map(|copy| open(&copy).map(|writer| writer.marked(copy.marks))).transpose()?;
        (self.main.marks, self.main.held) =
            (main.marks, self.copy.as_ref().map(|_| Held::default()));
        Ok(())
    }

    pub(super) fn all(&mut self) -> impl Iterator<Item = &mut TopicWriter> {
        self.copy.iter_mut().chain([&mut self.main])
    }

    /// An event that does not fit one of the topics goes to neither.
    pub(super) fn send(
        &mut self,
        sequence: u64,
        envelope: Envelope<'_>,
        format: Option<&Arc<dyn RecordFormat>>,
    ) -> Result<Result<(), Rejection>> {
        let for_copy = self.copy.as_mut().map_or(Ok(None), |copy| copy.refit(envelope, format));
        let (for_copy, for_main) = match (for_copy, self.main.refit(envelope, format)) {
            (Ok(copy), Ok(main)) => (copy, main),
            (Err(rejection), _) | (_, Err(rejection)) => return Ok(Err(rejection)),
        };
        let send = |writer: &mut TopicWriter, again: Option<Envelopes>| {
            writer.send(sequence, again.iter().flat_map(Envelopes::iter).next().unwrap_or(envelope))
        };
        self.copy.as_mut().map(|copy| send(copy, for_copy)).transpose()?;
        let halo_copies = send(&mut self.main, for_main)?;
        if self.main.halo().is_some() {
            *self.halo_copies.get_or_insert(0) += halo_copies as u64;
        }
        if self.main.held.as_ref().is_some_and(|held| held.bytes >= HELD_BYTES) {
            self.release()?;
        }
        Ok(Ok(()))
    }

    pub(super) fn push(&mut self) -> Result<()> {
        self.release()?;
        self.all().try_for_each(|writer| writer.sink.push())
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        self.release()?;
        self.all().try_for_each(|writer| writer.sink.flush())
    }

    pub(super) fn acknowledged(&self) -> Vec<u64> {
        let mut counts = self.main.sink.acknowledged();
        counts.iter_mut().zip(&self.copied).for_each(|(count, copied)| *count -= copied);
        counts.resize(counts.len().max(self.earlier.len()), 0);
        counts.iter_mut().zip(&self.earlier).for_each(|(count, earlier)| *count += earlier);
        counts
    }

    fn release(&mut self) -> Result<()> {
        let Some(copy) = &mut self.copy else { return Ok(()) };
        copy.sink.hand_over()?;
        self.main.release()
    }
}
