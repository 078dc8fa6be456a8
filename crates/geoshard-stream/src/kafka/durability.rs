//! The settings under which Kafka keeps what we store: checking, repairing and copying them.

use super::admin::{Answer, Shape};
use super::native::Configs;
use super::{Kafka, LETTERS, PLANS};
use crate::TopicError;
use crate::error::{Hazard, Refusal, Result};

/// The broker's default for `max.message.bytes`.
const USUAL_LIMIT: usize = 1_048_588;

const NO_COMPACTION: (&str, &str) = ("cleanup.policy", "delete");
pub(super) const FOR_EVER: [(&str, &str); 3] =
    [NO_COMPACTION, ("retention.ms", "-1"), ("retention.bytes", "-1")];

impl Kafka {
    pub(super) fn hazard(&self, hazard: Hazard) -> TopicError {
        Refusal::Guard { topic: self.to_string(), hazard }.into()
    }

    /// The topic's `max.message.bytes`, if the broker tells it. A compacted topic is refused.
    pub(super) fn max_message_bytes(&self) -> Result<Option<usize>> {
        let Answer::Given(configs) = self.configs()? else { return Ok(None) };
        self.refuse_compaction(&configs)?;
        Ok(configs.get("max.message.bytes").and_then(|bytes| bytes.value.parse().ok()))
    }

    fn refuse_compaction(&self, configs: &Configs) -> Result<()> {
        match configs.get("cleanup.policy").is_some_and(|policy| policy.value.contains("compact")) {
            true => Err(Refusal::Compacted { topic: self.to_string() }.into()),
            false => Ok(()),
        }
    }

    /// The guard of the one-off steps. It refuses what it cannot see, and need not find the topic.
    pub(super) fn check_settings(&self, accepts_risk: bool) -> Result<()> {
        let replicas = self.shape()?.map_or(0, |shape| shape.replicas);
        self.refuse_compaction(&self.readable_configs(accepts_risk)?)?;
        for side in [PLANS, LETTERS].map(|suffix| self.beside(suffix)) {
            // One that we are yet to create gets the right settings from us.
            let Some(shape) = side.existing_shape().filter(|_| !accepts_risk) else { continue };
            side.topic.readable_configs(false)?;
            if shape.replicas < replicas {
                return Err(side
                    .topic
                    .hazard(Hazard::FewerReplicas { replicas: shape.replicas, wanted: replicas }));
            }
        }
        Ok(())
    }

    fn readable_configs(&self, accepts_risk: bool) -> Result<Configs> {
        match self.configs()? {
            Answer::Given(configs) => Ok(configs),
            Answer::Denied if accepts_risk => Ok(Configs::new()),
            Answer::Denied => Err(self.hazard(Hazard::DescribeConfigsDenied)),
        }
    }

    /// Has the side topics keep their messages for ever, and says what that changed.
    pub(super) fn repair_side_topics(&self) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        for side in [PLANS, LETTERS].map(|suffix| self.beside(suffix).topic) {
            // A user who may not even see one is refused when it is needed.
            let configs = match side.configs() {
                Ok(Answer::Given(configs)) => configs,
                Ok(Answer::Denied) | Err(TopicError::Refused(_)) => continue,
                Err(other) => return Err(other),
            };
            let is_wrong = |&(name, right): &(&str, &str)| {
                configs
                    .get(name)
                    .is_some_and(|found| found.value != right && !is_endless(&found.value))
            };
            let wrong = Vec::from_iter(FOR_EVER.into_iter().filter(is_wrong));
            let spelled =
                Vec::from_iter(wrong.iter().map(|(name, right)| format!("{name}={right}")));
            let spelled = spelled.join(",");
            if wrong.is_empty() {
                continue;
            }
            match side.set_configs(&wrong) {
                Ok(()) => notes
                    .push(format!("{side} would have lost its messages, so it now has {spelled}")),
                Err(TopicError::Refused(_)) if self.has_accepted_risk()? => {}
                Err(TopicError::Refused(cause)) => {
                    return Err(
                        side.hazard(Hazard::Expires { settings: spelled, source: cause.into() })
                    );
                }
                Err(other) => return Err(other),
            }
        }
        Ok(notes)
    }

    /// Creates the topic so that it takes messages of this size.
    pub(super) fn create_for(&self, partitions: u32, message_bytes: usize) -> Result<Shape> {
        let limit = message_bytes.min(i32::MAX as usize).to_string();
        let raised = (message_bytes > USUAL_LIMIT).then_some(("max.message.bytes", limit.as_str()));
        self.create(partitions, None, &[&[NO_COMPACTION], raised.as_slice()].concat())
    }

    /// Creates the topic with the replication of `model`, and with those of its own settings that are
    /// `wanted`. `configs` override them.
    pub(super) fn create_like(
        &self,
        model: &Self,
        partitions: u32,
        wanted: impl Fn(&str) -> bool,
        configs: &[(&str, &str)],
    ) -> Result<Shape> {
        let replicas = model.shape()?.map(|shape| shape.replicas);
        let theirs = model.readable_configs(true)?;
        let copied = theirs.iter().filter(|(name, config)| {
            config.is_override && wanted(name) && configs.iter().all(|(ours, _)| ours != name)
        });
        let copied = copied.map(|(name, config)| (name.as_str(), config.value.as_str()));
        self.create(partitions, replicas, &Vec::from_iter(copied.chain(configs.iter().copied())))
    }

    /// Creates a migration's new topic, unless the user has.
    pub(super) fn create_successor(&self, old: &Self, partitions: u32) -> Result<()> {
        old.check_settings(self.accepts_risk)?;
        self.check_settings(self.accepts_risk)?;
        if self.shape()?.is_none() {
            // Throttles name the old topic's partitions.
            let is_portable = |name: &str| !name.ends_with(".throttled.replicas");
            // Where the old one's retention cannot be seen, no shorter one may take its place.
            let is_hidden = matches!(old.configs()?, Answer::Denied);
            self.create_like(
                old,
                partitions,
                is_portable,
                if is_hidden { &FOR_EVER } else { &[NO_COMPACTION] },
            )?;
        }
        Ok(())
    }
}

/// Some tools spell "no limit" as the largest number that they can.
fn is_endless(limit: &str) -> bool {
    limit.parse::<u64>().is_ok_and(|limit| limit >= 1 << 50)
}
