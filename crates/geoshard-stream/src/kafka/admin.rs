//! Looking topics up, and creating them.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer, ProducerContext};

use super::Kafka;
use super::context::Trouble;
use super::settings::{Role, bad_setting};
use crate::TopicError;
use crate::error::Result;

/// The broker's default for `max.message.bytes`.
const USUAL_LIMIT: usize = 1_048_588;

/// Asks for metadata. Unlike an admin client, it can be polled for why a connection failed.
pub(super) type Probe = BaseProducer<Trouble>;

impl ProducerContext for Trouble {
    type DeliveryOpaque = ();

    fn delivery(&self, _: &DeliveryResult<'_>, (): ()) {}
}

impl Kafka {
    fn probe(&self) -> Result<Arc<Probe>> {
        let mut probe = super::context::lock(&self.probe);
        let create = || {
            self.settings.config(Role::Admin).create_with_context(Trouble::default()).map(Arc::new)
        };
        let client = probe.clone().map_or_else(create, Ok).map_err(bad_setting)?;
        Ok(probe.insert(client).clone())
    }

    fn ask<T>(&self, mut request: impl FnMut(&Probe, Duration) -> KafkaResult<T>) -> Result<T> {
        let probe = self.probe()?;
        self.retry(probe.context(), |wait| {
            request(&probe, wait).inspect_err(|_| probe.poll(Duration::from_millis(10)))
        })
    }

    pub(super) fn partition_count(&self) -> Result<Option<u32>> {
        self.ask(|probe, wait| self.count_by(probe, wait))
    }

    fn count_by(&self, probe: &Probe, wait: Duration) -> KafkaResult<Option<u32>> {
        let metadata = probe.client().fetch_metadata(Some(&self.name), wait)?;
        let Some(topic) = metadata.topics().first() else { return Ok(None) };
        match topic.error().map(RDKafkaErrorCode::from) {
            None => Ok(Some(topic.partitions().len() as u32).filter(|&count| count > 0)),
            Some(RDKafkaErrorCode::UnknownTopicOrPartition) => Ok(None),
            Some(code) => Err(KafkaError::MetadataFetch(code)),
        }
    }

    /// Kafka cannot list the groups of one topic.
    pub(super) fn all_groups(&self) -> Result<Vec<String>> {
        self.ask(|probe, wait| {
            let list = probe.client().fetch_group_list(None, wait)?;
            Ok(list.groups().iter().map(|group| group.name().to_owned()).collect())
        })
    }

    fn admin(&self) -> Result<AdminClient<Trouble>> {
        self.settings
            .config(Role::Admin)
            .create_with_context(Trouble::default())
            .map_err(bad_setting)
    }

    /// Gives the number of partitions that it then has, which another creator may have chosen.
    pub(super) fn create(&self, partitions: u32, config: &[(&str, &str)]) -> Result<u32> {
        let admin = self.admin()?;
        // -1 takes the broker's default.
        let mut topic = NewTopic::new(&self.name, partitions as i32, TopicReplication::Fixed(-1));
        topic.config = config.to_vec();
        let options = AdminOptions::new().request_timeout(Some(self.timeout));
        self.ask(|_, _| {
            match pollster::block_on(admin.create_topics([&topic], &options))?.pop() {
                Some(Err((_, code))) if code != RDKafkaErrorCode::TopicAlreadyExists => {
                    Err(KafkaError::AdminOp(code))
                }
                _ => Ok(()),
            }
        })?;
        let not_yet = KafkaError::MetadataFetch(RDKafkaErrorCode::LeaderNotAvailable);
        self.ask(|probe, wait| self.count_by(probe, wait)?.ok_or(not_yet.clone()))
    }

    /// Creates the topic so that it takes messages of this size.
    pub(super) fn create_for(&self, partitions: u32, message_bytes: usize) -> Result<u32> {
        let limit = message_bytes.min(i32::MAX as usize).to_string();
        let raised = (message_bytes > USUAL_LIMIT).then_some(("max.message.bytes", limit.as_str()));
        self.create(partitions, &[&[("cleanup.policy", "delete")], raised.as_slice()].concat())
    }

    /// The topic's `max.message.bytes`, if the broker tells it. A compacted topic is refused.
    pub(super) fn max_message_bytes(&self) -> Result<Option<usize>> {
        let options =
            AdminOptions::new().request_timeout(Some(self.timeout.min(Duration::from_secs(5))));
        let admin = self.admin()?;
        let topic = ResourceSpecifier::Topic(&self.name);
        let described = admin.describe_configs([&topic], &options);
        let found = pollster::block_on(described).ok().and_then(|mut all| all.pop()?.ok());
        let setting = |name| found.as_ref()?.get(name)?.value.as_deref();
        if setting("cleanup.policy").is_some_and(|policy| policy.contains("compact")) {
            return Err(TopicError::Refused(format!(
                "{self} is compacted, so it would keep only the last event of each cell: set its cleanup.policy to delete"
            )));
        }
        Ok(setting("max.message.bytes").and_then(|bytes| bytes.parse().ok()))
    }
}
