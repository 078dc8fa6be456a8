//! The plan of a topic, in the side topic that also holds its journal.

use geoshard_core::Plan;
use serde::{Deserialize, Serialize};

use super::offsets::at;
use super::{Kafka, KafkaSource, PLANS};
use crate::backend::{NewTopic, Newest, Source, Span, check_same_plan, parse_plan, read_between};
use crate::error::{Conflict, Hazard, Result, Unreadable};
use crate::settings::EnvelopeSettings;
use crate::{TopicError, slices};

/// How many of the newest messages are searched for one of ours, over all partitions.
const MESSAGES_SEARCHED: u64 = 2000;

/// Of those that replace the same entry, the first in the log wins. So racing creators agree.
#[derive(Serialize, Deserialize)]
struct PlanEntry {
    replaces: Option<String>,
    /// A migration's entry has none.
    plan: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    accepted_risk: bool,
    /// Here and not in an entry of their own, so that a journal which has lost one entry has lost no migration.
    #[serde(skip_serializing_if = "Option::is_none")]
    envelopes: Option<EnvelopeSettings>,
}

/// The entry that is in force.
pub(super) struct StoredPlan {
    entry_id: String,
    pub(super) plan: Plan,
    accepted_risk: bool,
}

impl Kafka {
    pub(super) fn plan_entry(&self) -> Result<Option<StoredPlan>> {
        let (log, mut current) = (self.beside(PLANS), None::<(String, String, bool)>);
        slices::read(&log, |id, entry: PlanEntry| {
            if let Some(plan) = entry.plan
                && entry.replaces.as_ref() == current.as_ref().map(|(id, ..)| id)
            {
                current = Some((id, plan, entry.accepted_risk));
            }
            Ok::<(), TopicError>(())
        })?;
        let parse = |(entry_id, text, accepted_risk): (String, String, bool)| {
            Ok(StoredPlan { entry_id, plan: parse_plan(&text, &log)?, accepted_risk })
        };
        current.map(parse).transpose()
    }

    /// Whether the user accepts it now, or did when the topic was created.
    pub(super) fn has_accepted_risk(&self) -> Result<bool> {
        Ok(self.accepts_risk || self.plan_entry()?.is_some_and(|stored| stored.accepted_risk))
    }

    /// Creates the topic and stores `plan`, as far as they are missing. Refuses another plan.
    pub(super) fn establish(&self, plan: &Plan, new: &NewTopic) -> Result<()> {
        // The plan is read first and written last, so one without a topic is never a new one.
        let (stored, count) = (self.plan_entry()?, self.partition_count()?);
        if let (Some(stored), Some(count)) = (&stored, count) {
            check_same_plan(self, &stored.plan, plan)?;
            return self.check_count(count, plan, true);
        }
        self.check_settings(self.accepts_risk)?;
        let (count, newest) = match count {
            Some(count) => (count, self.newest_of(count)?),
            None => (self.create_for(plan.partitions(), new.message_bytes)?.partitions, None),
        };
        // Those messages may be from a creator that has come in between.
        if let Some(newest) = &newest
            && self.plan_entry()?.is_none()
        {
            newest.check_restorable(self, plan)?;
        }
        self.check_count(count, plan, newest.is_some())?;
        let entry = PlanEntry {
            replaces: stored.map(|stored| stored.entry_id),
            plan: Some(plan.to_json()),
            accepted_risk: self.accepts_risk,
            envelopes: newest.is_none().then(|| new.envelopes.clone()),
        };
        slices::append(&self.beside(PLANS), &[entry])?;
        let lost = || Unreadable::NotReadBack { topic: self.to_string(), what: "plan" };
        check_same_plan(self, &self.plan_entry()?.ok_or_else(lost)?.plan, plan)
    }

    pub(super) fn newest_of(&self, count: u32) -> Result<Option<Newest>> {
        let mut source = KafkaSource::open(self, count, None)?;
        let spans = source.spans()?;
        let each = (MESSAGES_SEARCHED / u64::from(count)).clamp(8, 200);
        let start = |span: &Span| at(span.end.offset.saturating_sub(each)).max(span.first);
        let mut starts = Vec::from_iter(spans.iter().map(start));
        let mut newest = None::<Newest>;
        let read = read_between(&mut source, &mut starts, &spans, |_, received| {
            Newest::keep(&mut newest, received);
        });
        match read {
            Err(TopicError::Refused(_)) if self.accepts_risk => Ok(None),
            Err(TopicError::Refused(cause)) => {
                Err(self.hazard(Hazard::ReadDenied { source: cause.into() }))
            }
            other => other.map(|()| newest),
        }
    }

    /// Partitions that were added under a plan are left alone. A new plan must use them all.
    fn check_count(&self, count: u32, plan: &Plan, is_in_use: bool) -> Result<()> {
        let wanted = plan.partitions();
        if count == wanted || (is_in_use && count > wanted) {
            return Ok(());
        }
        let (topic, partitions) = (self.to_string(), count);
        Err(TopicError::from(match is_in_use {
            true => Conflict::FewerPartitions {
                topic,
                partitions,
                wanted,
                plan_topic: format!("{}{PLANS}", self.name),
            },
            false => Conflict::Partitions { topic, partitions, wanted },
        }))
    }
}
