//! Where a producer writes, as the journals of the topic that it names and its successors decide.

use geoshard_core::Plan;

use crate::error::Result;
use crate::migration::{Copy, Entry, Journal, Mark, Migration, Phase};
use crate::{Topic, TopicError};

pub(super) struct Course {
    /// Of the oldest topic that is still written to.
    pub(super) journal: Journal,
    /// The marks of the migrations that have finished.
    behind: String,
    /// The plans of every topic on the way.
    pub(super) plan_ids: Vec<String>,
    /// What the journal said when the producer last settled.
    pub(super) followed: Option<(String, Phase)>,
}

/// A topic to write to, and the marks for what goes there.
pub(super) struct Destination {
    pub(super) topic: Topic,
    pub(super) marks: String,
    /// The plan that a migration chose for it.
    plan_id: Option<String>,
}

impl Course {
    pub(super) fn from(topic: &Topic) -> Result<Self> {
        let journal = Journal::read(topic)?;
        Ok(Self { journal, behind: String::new(), plan_ids: Vec::new(), followed: None })
    }

    pub(super) fn is_outdated(&self) -> bool {
        self.journal.history.stance() != self.followed
    }

    /// Gives the topic to write to, and the one to copy to. All that was sent must be acknowledged.
    /// `writer` is the producer's id, if it has been writing.
    pub(super) fn advance(
        &mut self,
        mut writer: Option<u64>,
    ) -> Result<(Destination, Option<Destination>)> {
        loop {
            let here = |course: &Self, marks| Destination {
                topic: course.journal.topic.clone(),
                marks,
                plan_id: None,
            };
            let Some(live) = self.journal.history.live().cloned() else {
                return Ok((here(self, self.behind.clone()), None));
            };
            let Some(fence) = self.fence(&live, writer.take())? else { continue };
            self.plan_ids.extend([live.from_plan.clone(), live.to_plan.clone()]);
            let marks = |copy| Mark { migration: &live.id, fence, copy }.after(&self.behind);
            if live.phase == Phase::DualWrite {
                let topic = self.journal.target(&live)?;
                let copy = Destination {
                    topic,
                    marks: marks(Copy::New),
                    plan_id: Some(live.to_plan.clone()),
                };
                return Ok((here(self, marks(Copy::Old)), Some(copy)));
            }
            (self.journal, self.behind) = (self.journal.next(&live)?, marks(Copy::Only));
        }
    }

    /// The fence that has all that is in the old topic behind it. A new producer needs one too, since
    /// it may be an earlier one started again. It is `None` if the migration has moved on meanwhile.
    fn fence(&mut self, live: &Migration, writer: Option<u64>) -> Result<Option<usize>> {
        let ends = self.journal.ends()?;
        if writer.is_some() || live.fence_over(&ends).is_none() {
            let producer = writer.map(|id| format!("{id:016x}"));
            self.journal.append(Entry::Fence {
                id: live.id.clone(),
                producer,
                ends: ends.clone(),
            })?;
        }
        let now = self
            .journal
            .history
            .live()
            .filter(|now| (&now.id, now.phase) == (&live.id, live.phase));
        let lost = || {
            TopicError::Unreadable(format!(
                "the journal of {} cannot be read back",
                self.journal.topic
            ))
        };
        now.map(|now| now.fence_over(&ends).ok_or_else(lost)).transpose()
    }
}

impl Destination {
    /// A producer never makes a migration's topic, which would hide that its events are gone.
    pub(super) fn stored_plan(&self) -> Result<Plan> {
        let is_chosen =
            |plan: &Plan| self.plan_id.as_ref().is_none_or(|id| id == plan.id().as_str());
        self.topic.stored_plan()?.filter(is_chosen).ok_or_else(|| {
            TopicError::Conflict(format!(
                "a migration leads to {}, which has been deleted",
                self.topic
            ))
        })
    }
}
