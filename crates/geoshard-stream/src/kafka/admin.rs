//! Looking topics and groups up, and creating topics.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::metadata::Metadata;
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer, ProducerContext};

use super::Kafka;
use super::context::LastError;
use super::native::{Activity, Admin, Configs};
use super::settings::{Role, bad_setting};
use crate::backend::Groups;
use crate::error::{Refusal, Result};

/// Longer than a session, so that a group whose member died has time to settle.
const LONGEST_REBALANCE: Duration = Duration::from_secs(15);

/// Asks for metadata. Unlike an admin client, it can be polled for why a connection failed.
pub(super) type Probe = BaseProducer<LastError>;

impl ProducerContext for LastError {
    type DeliveryOpaque = ();

    fn delivery(&self, _: &DeliveryResult<'_>, (): ()) {}
}

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) partitions: u32,
    pub(super) replicas: usize,
}

/// The answer to a request that needs a right of its own.
pub(super) enum Answer<T> {
    Given(T),
    Denied,
}

impl Kafka {
    fn probe(&self) -> Result<Arc<Probe>> {
        let mut probe = super::context::lock(&self.probe);
        let create = || {
            self.settings
                .config(Role::Admin)
                .create_with_context(LastError::default())
                .map(Arc::new)
        };
        let client = probe.clone().map_or_else(create, Ok).map_err(bad_setting)?;
        Ok(probe.insert(client).clone())
    }

    /// `request` is given the topic's metadata, which is fetched again for each attempt.
    fn ask<T>(
        &self,
        mut request: impl FnMut(&Metadata, Admin<'_, LastError>) -> KafkaResult<T>,
    ) -> Result<T> {
        let probe = self.probe()?;
        let client = probe.client();
        self.retry(client, probe.context(), |wait| {
            let answer = client.fetch_metadata(Some(&self.name), wait).and_then(|metadata| {
                // A bootstrap connection has no broker's id.
                let answering = Some(metadata.orig_broker_id()).filter(|&id| id >= 0);
                let broker = answering.or(metadata.brokers().first().map(|broker| broker.id()));
                let none = KafkaError::MetadataFetch(RDKafkaErrorCode::BrokerNotAvailable);
                request(&metadata, Admin { client, wait, broker: broker.ok_or(none)? })
            });
            answer.inspect_err(|_| probe.poll(Duration::from_millis(10)))
        })
    }

    /// Connects a new client.
    pub(super) fn log_in(&self) -> Result<()> {
        Self { probe: Arc::default(), ..self.clone() }.ask(|_, _| Ok(()))
    }

    /// `None` if the topic does not exist.
    pub(super) fn shape(&self) -> Result<Option<Shape>> {
        self.ask(|metadata, _| shape_in(metadata))
    }

    pub(super) fn partition_count(&self) -> Result<Option<u32>> {
        Ok(self.shape()?.map(|shape| shape.partitions))
    }

    /// The count of its partitions and its id, or `None` if it does not exist.
    pub(super) fn count_and_id(&self) -> Result<Option<(u32, Option<String>)>> {
        self.ask(|metadata, admin| {
            let Some(shape) = shape_in(metadata)? else { return Ok(None) };
            Ok(Some((shape.partitions, admin.topic_id(&self.name)?)))
        })
    }

    pub(super) fn cluster_id(&self) -> Result<Option<String>> {
        self.ask(|_, admin| Ok(admin.client.fetch_cluster_id(admin.wait)))
    }

    /// A topic that does not exist has none.
    pub(super) fn configs(&self) -> Result<Answer<Configs>> {
        use RDKafkaErrorCode::*;
        self.ask(|metadata, admin| match admin.configs(&self.name) {
            Err(KafkaError::AdminOp(TopicAuthorizationFailed)) => Ok(Answer::Denied),
            Err(KafkaError::AdminOp(UnknownTopicOrPartition)) if shape_in(metadata)?.is_none() => {
                Ok(Answer::Given(Configs::new()))
            }
            // A broker that has no settings for topics has none that could compact or expire them.
            Err(KafkaError::AdminOp(UnsupportedFeature)) => Ok(Answer::Given(Configs::new())),
            other => other.map(Answer::Given),
        })
    }

    pub(super) fn set_configs(&self, configs: &[(&str, &str)]) -> Result<()> {
        self.ask(|_, admin| admin.set_configs(&self.name, configs))
    }

    /// Kafka cannot list the groups of one topic.
    pub(super) fn all_groups(&self) -> Result<Groups> {
        let (names, sees_all) =
            self.ask(|_, admin| Ok((admin.groups()?, admin.may_describe_cluster()?)))?;
        let mut groups = Groups::default();
        groups.unknown.extend((!sees_all).then(|| {
            "the broker may be hiding groups from this user, who lacks the right Describe on the cluster"
                .to_owned()
        }));
        // Asking for the offsets of a group that is denied would only time out.
        for (name, activity) in self.activities(&names)? {
            match activity {
                Activity::Denied => groups.unknown.push(denied(&name)),
                _ => groups.names.push(name),
            }
        }
        Ok(groups)
    }

    fn activities(&self, groups: &[String]) -> Result<Vec<(String, Activity)>> {
        let found = groups.chunks(100).map(|some| self.ask(|_, admin| admin.activities(some)));
        Ok(found.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// Those of the groups that have a member which is assigned this topic.
    pub(super) fn groups_assigned(&self, mut unsettled: Vec<String>) -> Result<Groups> {
        let (mut found, began) = (Groups::default(), Instant::now());
        while !unsettled.is_empty() {
            let activities = self.activities(&unsettled)?;
            let is_late = began.elapsed() >= LONGEST_REBALANCE.min(self.timeout);
            unsettled.clear();
            for (name, activity) in activities {
                match activity {
                    Activity::Assigned(topics) if topics.contains(&self.name) => {
                        found.names.push(name);
                    }
                    Activity::Assigned(_) => {}
                    Activity::Denied => found.unknown.push(denied(&name)),
                    Activity::Rebalancing if is_late => found.unknown.push(format!(
                        "group {name:?} keeps rebalancing, so the broker does not show what it reads"
                    )),
                    Activity::Rebalancing => unsettled.push(name),
                }
            }
            if !unsettled.is_empty() {
                std::thread::sleep(Duration::from_millis(100));
            }
        }
        Ok(found)
    }

    /// With no `replicas` it has the broker's default. Another creator may have chosen another shape.
    pub(super) fn create(
        &self,
        partitions: u32,
        replicas: Option<usize>,
        configs: &[(&str, &str)],
    ) -> Result<Shape> {
        let config = self.settings.config(Role::Admin);
        let admin: AdminClient<_> =
            config.create_with_context(LastError::default()).map_err(bad_setting)?;
        admin.inner().context().give_token(self, admin.inner())?;
        let replicas = TopicReplication::Fixed(replicas.map_or(-1, |count| count as i32));
        let mut topic = NewTopic::new(&self.name, partitions as i32, replicas);
        topic.config = configs.to_vec();
        let options = AdminOptions::new().request_timeout(Some(self.timeout));
        let created = self.ask(|_, _| {
            match pollster::block_on(admin.create_topics([&topic], &options))?.pop() {
                Some(Err((_, RDKafkaErrorCode::TopicAuthorizationFailed))) => Ok(Answer::Denied),
                Some(Err((_, code))) if code != RDKafkaErrorCode::TopicAlreadyExists => {
                    Err(KafkaError::AdminOp(code))
                }
                _ => Ok(Answer::Given(())),
            }
        })?;
        if matches!(created, Answer::Denied) {
            return Err(Refusal::Create { topic: self.to_string() }.into());
        }
        let not_yet = KafkaError::MetadataFetch(RDKafkaErrorCode::LeaderNotAvailable);
        self.ask(|metadata, _| shape_in(metadata)?.ok_or(not_yet.clone()))
    }
}

fn denied(group: &str) -> String {
    format!("group {group:?} may be reading it: this user lacks the right Describe on that group")
}

pub(super) fn shape_in(metadata: &Metadata) -> KafkaResult<Option<Shape>> {
    let Some(topic) = metadata.topics().first() else { return Ok(None) };
    let replicas = topic.partitions().iter().map(|partition| partition.replicas().len()).min();
    let partitions = topic.partitions().len() as u32;
    match topic.error().map(RDKafkaErrorCode::from) {
        None => Ok(replicas.map(|replicas| Shape { partitions, replicas })),
        Some(RDKafkaErrorCode::UnknownTopicOrPartition) => Ok(None),
        Some(code) => Err(KafkaError::MetadataFetch(code)),
    }
}
