//! What a topic's own messages say of a plan or a journal that is no longer stored.

use std::time::SystemTime;

use geoshard_core::Plan;

use super::{Backend, Received};
use crate::error::{Conflict, Result};
use crate::migration::{Copy, Mark};
use crate::wire::Header;

/// The newest message that a geoshard producer sent.
pub(crate) struct Newest {
    sent: Option<SystemTime>,
    plan_id: String,
    /// It is the old copy of a migration from this topic.
    pub(crate) was_migrating: bool,
}

#[cfg_attr(
    not(any(feature = "kafka", feature = "redis")),
    expect(dead_code, reason = "a broker's")
)]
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
    pub(crate) fn check_restorable(&self, topic: &dyn Backend, plan: &Plan) -> Result<()> {
        let (routed_by, wanted) = (self.plan_id.clone(), *plan.id());
        match routed_by == wanted.as_str() {
            true => Ok(()),
            false => Err(Conflict::PlanLost { topic: topic.to_string(), routed_by, wanted }.into()),
        }
    }
}
