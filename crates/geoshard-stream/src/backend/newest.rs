//! What a topic's own messages say of a plan that is no longer stored.

use std::time::SystemTime;

use geoshard_core::Plan;

use super::{ACCEPT_RISK, Backend, Received};
use crate::TopicError;
use crate::error::Result;
use crate::migration::{Copy, Mark};
use crate::wire::Header;

/// The newest message that a geoshard producer sent.
pub(crate) struct Newest {
    sent: Option<SystemTime>,
    plan_id: String,
    /// It is the old copy of a migration from this topic.
    pub(crate) was_migrating: bool,
}

impl Newest {
    /// Replaces `newest` if this message is ours, and no older.
    pub(crate) fn keep(newest: &mut Option<Self>, received: &Received) {
        let wire = received.wire.borrow();
        let plan_id = wire.header(Header::Version).and(wire.header(Header::PlanId));
        let is_newer = newest.as_ref().is_none_or(|newest| newest.sent <= received.sent);
        if let Some(plan_id) = plan_id.filter(|_| is_newer) {
            let mut marks = Mark::all_in(wire.header(Header::Migration));
            *newest = Some(Self {
                sent: received.sent,
                plan_id: plan_id[..plan_id.len().min(40)].escape_ascii().to_string(),
                was_migrating: marks.any(|mark| mark.copy == Copy::Old),
            });
        }
    }

    /// Only the plan that routed the message can be stored again, since any other would move its key.
    pub(crate) fn check_restorable(
        &self,
        topic: &dyn Backend,
        plan: &Plan,
        accepts_risk: bool,
    ) -> Result<()> {
        let (theirs, ours) = (&self.plan_id, plan.id());
        Err(TopicError::Conflict(if theirs != ours.as_str() {
            format!(
                "{topic} has lost its plan, and its newest events were routed by plan {theirs}, which conflicts with {ours}: give that plan again, or write to a new topic"
            )
        } else if self.was_migrating && !accepts_risk {
            format!(
                "{topic} has lost its journal, and its newest events are copies from a migration: write to the topic that it migrated to. If that was aborted, {ACCEPT_RISK}"
            )
        } else {
            return Ok(());
        }))
    }
}
