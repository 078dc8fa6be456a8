//! Where a producer writes, as the journals of the topic that it names and its successors decide.

use geoshard_core::Plan;

use crate::error::{MigrationConflict, Result, Unreadable};
use crate::migration::{Fencing, Journal, LostFence, Request};
use crate::{Topic, TopicError};

pub(super) struct TopicChain {
    /// Of the oldest topic that is still written to.
    pub(super) journal: Journal,
    pub(super) fencing: Fencing,
    /// The plans of every topic on the way.
    pub(super) plan_ids: Vec<String>,
    /// What was repaired on the way.
    pub(super) notes: Vec<String>,
}

/// A topic to write to, and the marks for what goes there.
pub(super) struct Destination {
    pub(super) topic: Topic,
    pub(super) marks: String,
    /// The plan that a migration chose for it.
    plan_id: Option<String>,
}

impl TopicChain {
    pub(super) fn from(topic: &Topic) -> Result<Self> {
        let mut journal = Journal::read(topic)?;
        let notes = journal.secure()?;
        Ok(Self { journal, fencing: Fencing::default(), plan_ids: Vec::new(), notes })
    }

    pub(super) fn is_outdated(&self) -> bool {
        self.fencing.is_outdated(&self.journal.history)
    }

    /// Gives the topic to write to, and the one to copy to. `writer` is the producer's id, if it has
    /// been writing, and `flush` waits until all that it sent is acknowledged.
    pub(super) fn advance(
        &mut self,
        writer: Option<u64>,
        mut flush: impl FnMut() -> Result<()>,
    ) -> Result<(Destination, Option<Destination>)> {
        self.fencing.begin(writer);
        loop {
            let journal = &mut self.journal;
            let request = self.fencing.next(&journal.history).map_err(|LostFence| {
                Unreadable::NotReadBack { topic: journal.topic.to_string(), what: "journal" }
            })?;
            match request {
                // A new producer has sent nothing, and has only just read the journal.
                Request::Flush if writer.is_none() => {}
                Request::Flush => flush().and_then(|()| journal.refresh())?,
                Request::NoteEnds => self.fencing.noted(journal.ends()?),
                Request::Append(entry) => journal.append(entry)?,
                Request::MoveOn(live) => {
                    let mut next = journal.next(&live)?;
                    self.notes.extend(next.secure()?);
                    self.plan_ids.extend([live.from_plan, live.to_plan]);
                    self.journal = next;
                }
                Request::Write { marks, copy } => {
                    let main = Destination { topic: journal.topic.clone(), marks, plan_id: None };
                    let Some((live, marks)) = copy else { return Ok((main, None)) };
                    let (topic, plan_id) = (journal.target(&live)?, Some(live.to_plan.clone()));
                    self.plan_ids.extend([live.from_plan, live.to_plan]);
                    return Ok((main, Some(Destination { topic, marks, plan_id })));
                }
            }
        }
    }
}

impl Destination {
    /// A producer never makes a migration's topic, which would hide that its events are gone.
    pub(super) fn stored_plan(&self) -> Result<Plan> {
        let is_chosen =
            |plan: &Plan| self.plan_id.as_ref().is_none_or(|id| id == plan.id().as_str());
        self.topic
            .stored_plan()?
            .filter(is_chosen)
            .ok_or_else(|| TopicError::migration(&self.topic, MigrationConflict::TargetGone))
    }
}
