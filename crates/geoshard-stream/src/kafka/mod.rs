//! Kafka topics. `NAME.geoshard` keeps the plan and migrations of `NAME`, `NAME.geoshard.leases` its
//! producers' leases, and `NAME.dead-letters` its dead letters.

mod admin;
mod context;
mod continuity;
mod durability;
mod group;
mod leases;
mod native;
mod offsets;
mod plans;
mod record;
mod settings;
mod side;
mod sink;
mod source;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use context::{LastError, is_retriable};
use geoshard_core::Plan;
use rdkafka::ClientContext;
use rdkafka::client::Client;
use rdkafka::error::KafkaResult;
use settings::Settings;
use side::SideTopic;
use sink::KafkaSink;
use source::KafkaSource;

use crate::backend::{
    Backend, Groups, Identity, Leases, Log, NewTopic, Newest, Sink, Source, on_same_broker,
    same_topic,
};
use crate::error::{NotATopic, Result};
use crate::{BrokerOptions, TopicError};

const PLANS: &str = ".geoshard";
const LEASES: &str = ".geoshard.leases";
const LETTERS: &str = ".dead-letters";
const LONGEST_NAME: usize = 249 - LETTERS.len();

#[derive(Clone)]
pub(crate) struct Kafka {
    servers: String,
    name: String,
    settings: Settings,
    timeout: Duration,
    accepts_risk: bool,
    probe: Arc<Mutex<Option<Arc<admin::Probe>>>>,
}

impl Kafka {
    /// `address` is what follows `kafka://`.
    pub(crate) fn at(address: &str, options: &BrokerOptions) -> Result<Self> {
        let wrong = |rule| Err(NotATopic::Malformed { rule }.into());
        if address.contains(['@', '?']) {
            return wrong(
                "a Kafka address holds no password or setting: give them with `settings=` or `settings_file=`",
            );
        }
        let (servers, name) = address.split_once('/').unwrap_or((address, ""));
        if servers.is_empty() || name.is_empty() {
            return wrong("a Kafka topic is kafka://host:port/name");
        }
        let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if name.len() > LONGEST_NAME || !name.bytes().all(is_legal) || matches!(name, "." | "..") {
            return wrong(
                "a Kafka topic's name has up to 236 ASCII letters, digits, dots, dashes and underscores",
            );
        }
        let settings = Settings::new(servers, options)?;
        let asked = settings.delivery_timeout_ms.map(Duration::from_millis);
        let timeout = options.timeout.min(asked.unwrap_or(Duration::MAX));
        Ok(Self {
            servers: servers.into(),
            name: name.into(),
            settings,
            timeout,
            accepts_risk: options.accept_risk,
            probe: Arc::default(),
        })
    }

    fn beside(&self, suffix: &str) -> SideTopic {
        let topic = Self { name: format!("{}{suffix}", self.name), ..self.clone() };
        SideTopic { topic, owner: self.clone() }
    }

    /// Repeats a request until it succeeds, is refused, or the timeout has passed.
    fn retry<T>(
        &self,
        client: &Client<impl ClientContext>,
        last_error: &LastError,
        mut request: impl FnMut(Duration) -> KafkaResult<T>,
    ) -> Result<T> {
        let (deadline, mut wait) = (Instant::now() + self.timeout, Duration::from_secs(1));
        loop {
            // An outage may outlast a token.
            last_error.give_token(self, client)?;
            let left = deadline.saturating_duration_since(Instant::now());
            let error = match request(wait.min(left).max(Duration::from_millis(100))) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            last_error.refusal(self).map_or(Ok(()), Err)?;
            if !is_retriable(&error) {
                return Err(TopicError::refused(self, error));
            }
            if Instant::now() >= deadline {
                return Err(last_error.unavailable(self));
            }
            // Short at first, so that a refusal is seen soon. Longer then, for a distant broker.
            wait = (wait * 2).min(self.timeout);
            std::thread::sleep(Duration::from_millis(30));
        }
    }
}

impl Backend for Kafka {
    /// A plan that outlived its topic binds nobody.
    fn stored_plan(&self) -> Result<Option<Plan>> {
        let entry = self.partition_count()?.map(|_| self.plan_entry()).transpose()?;
        Ok(entry.flatten().map(|stored| stored.plan))
    }

    fn partitions(&self) -> Result<Option<u32>> {
        self.partition_count()
    }

    fn identity(&self) -> Result<Identity> {
        let id = self.count_and_id()?.and_then(|(_, id)| id);
        let cluster = self.cluster_id()?.unwrap_or_default();
        Ok(Identity {
            id: id.map(|id| format!("kafka:{id}")),
            name: format!("kafka:{cluster}/{}", self.name),
            names_cluster: !cluster.is_empty(),
            address: self.to_string(),
        })
    }

    fn open_sink(&self, plan: &Plan, new: &NewTopic) -> Result<Box<dyn Sink>> {
        self.establish(plan, new)?;
        Ok(Box::new(KafkaSink::open(self, plan.partitions(), new.message_bytes)?))
    }

    fn open_source(&self, partitions: u32, group: Option<&str>) -> Result<Box<dyn Source>> {
        Ok(Box::new(KafkaSource::open(self, partitions, group)?))
    }

    fn dead_letters(&self) -> Arc<dyn Log> {
        Arc::new(self.beside(LETTERS))
    }

    fn journal(&self) -> Arc<dyn Log> {
        Arc::new(self.beside(PLANS))
    }

    fn leases(&self) -> Box<dyn Leases> {
        Box::new(leases::LeaseTopic::new(self.beside(LEASES)))
    }

    fn groups(&self) -> Result<Groups> {
        self.all_groups()
    }

    fn groups_reading(&self, names: Vec<String>) -> Result<Groups> {
        self.groups_assigned(names)
    }

    fn link_to(&self, other: &dyn Backend) -> Result<String> {
        let other = on_same_broker(self, other, |other| other.servers == self.servers)?;
        if other.name == self.name { Err(same_topic(self)) } else { Ok(other.name.clone()) }
    }

    fn linked(&self, link: &str) -> Result<Arc<dyn Backend>> {
        Ok(Arc::new(Self {
            name: link.to_owned(),
            settings: self.settings.followed_to(link),
            ..self.clone()
        }))
    }

    fn settings_log(&self) -> Arc<dyn Log> {
        self.journal()
    }

    fn newest_envelope(&self) -> Result<Option<Newest>> {
        self.partition_count()?.map_or(Ok(None), |count| self.newest_of(count))
    }

    fn accepts_risk(&self) -> bool {
        self.accepts_risk
    }

    fn repair_side_logs(&self) -> Result<Vec<String>> {
        self.repair_side_topics()
    }

    fn prepare_to_succeed(&self, old: &dyn Backend, plan: &Plan) -> Result<()> {
        self.create_successor(on_same_broker(self, old, |_| true)?, plan.partitions())
    }

    fn check_fit_to_succeed(&self) -> Result<()> {
        self.check_settings(self.has_accepted_risk()?)
    }
}

impl fmt::Display for Kafka {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kafka://{}/{}", self.servers, self.name)
    }
}
