//! Kafka topics. `NAME.geoshard` keeps the plan and migrations of `NAME`, `NAME.geoshard.leases` its
//! producers' leases, and `NAME.dead-letters` its dead letters.

mod admin;
mod context;
mod group;
mod leases;
mod offsets;
mod settings;
mod sink;
mod source;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use context::{Trouble, is_passing};
use geoshard_core::Plan;
use rdkafka::error::KafkaResult;
use serde::{Deserialize, Serialize};
use settings::Settings;
use sink::KafkaSink;
use source::KafkaSource;

use crate::backend::{
    Backend, Leases, Log, Sink, Source, check_same_plan, on_same_broker, parse_plan, same_topic,
};
use crate::error::Result;
use crate::wire::Wire;
use crate::{BrokerOptions, TopicError, slices};

const PLANS: &str = ".geoshard";
const LEASES: &str = ".geoshard.leases";
const LETTERS: &str = ".dead-letters";
const LONGEST_NAME: usize = 249 - LETTERS.len();

/// A log's messages stay this small, whatever the broker would take.
const LOG_MESSAGE_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub(crate) struct Kafka {
    servers: String,
    name: String,
    settings: Settings,
    timeout: Duration,
    probe: Arc<Mutex<Option<Arc<admin::Probe>>>>,
}

/// Of those that replace the same entry, the first in the log wins. So racing creators agree.
#[derive(Serialize, Deserialize)]
struct PlanEntry {
    replaces: Option<String>,
    /// A migration's entry has none.
    plan: Option<String>,
}

impl Kafka {
    /// `address` is what follows `kafka://`.
    pub(crate) fn at(address: &str, options: &BrokerOptions) -> Result<Self> {
        let wrong = |reason: String| Err(TopicError::NotATopic(reason));
        if address.contains(['@', '?']) {
            return wrong(
                "a Kafka address holds no password or setting: give them with -X or -F".into(),
            );
        }
        let (servers, name) = address.split_once('/').unwrap_or((address, ""));
        if servers.is_empty() || name.is_empty() {
            return wrong("a Kafka topic is kafka://host:port/name".to_owned());
        }
        let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if name.len() > LONGEST_NAME || !name.bytes().all(is_legal) || matches!(name, "." | "..") {
            return wrong(format!(
                "a Kafka topic's name has up to {LONGEST_NAME} ASCII letters, digits, dots, dashes and underscores"
            ));
        }
        let settings = Settings::new(servers, &options.kafka)?;
        let asked = settings.delivery_timeout_ms.map(Duration::from_millis);
        let timeout = options.timeout.min(asked.unwrap_or(Duration::MAX));
        Ok(Self {
            servers: servers.into(),
            name: name.into(),
            settings,
            timeout,
            probe: Arc::default(),
        })
    }

    fn beside(&self, suffix: &str) -> SideTopic {
        SideTopic(Self { name: format!("{}{suffix}", self.name), ..self.clone() })
    }

    /// Repeats a request until it succeeds, is refused, or the timeout has passed.
    fn retry<T>(
        &self,
        trouble: &Trouble,
        mut request: impl FnMut(Duration) -> KafkaResult<T>,
    ) -> Result<T> {
        let (deadline, mut wait) = (Instant::now() + self.timeout, Duration::from_secs(1));
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let error = match request(wait.min(left).max(Duration::from_millis(100))) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            trouble.refusal(self).map_or(Ok(()), Err)?;
            if !error.rdkafka_error_code().is_some_and(is_passing) {
                return Err(TopicError::Refused(format!("{self}: {error}")));
            }
            if Instant::now() >= deadline {
                return Err(trouble.unavailable(self));
            }
            // Short at first, so that a refusal is seen soon. Longer then, for a distant broker.
            wait = (wait * 2).min(self.timeout);
            std::thread::sleep(Duration::from_millis(30));
        }
    }

    /// The entry that is in force, with its id.
    fn plan_entry(&self) -> Result<Option<(String, Plan)>> {
        let (log, mut current) = (self.beside(PLANS), None::<(String, String)>);
        slices::read(&log, |id, entry: PlanEntry| {
            if let Some(plan) = entry.plan
                && entry.replaces.as_ref() == current.as_ref().map(|(id, _)| id)
            {
                current = Some((id, plan));
            }
            Ok::<(), TopicError>(())
        })?;
        current.map(|(id, text)| Ok((id, parse_plan(&text, &log)?))).transpose()
    }

    fn check_count(&self, count: u32, plan: &Plan, is_stored: bool) -> Result<()> {
        let wanted = plan.partitions();
        if count == wanted {
            return Ok(());
        }
        let advice = match is_stored {
            true => format!(
                "Write to a new topic. If this one was made anew, delete {}{PLANS}",
                self.name
            ),
            false => format!("Give --partitions {count}, or write to a new topic"),
        };
        Err(TopicError::Conflict(format!(
            "{self} has {count} partitions, which conflicts with the {wanted} of the plan: a topic is never re-hashed in place. {advice}"
        )))
    }
}

impl Backend for Kafka {
    /// A plan that outlived its topic binds nobody.
    fn stored_plan(&self) -> Result<Option<Plan>> {
        let entry = self.partition_count()?.map(|_| self.plan_entry()).transpose()?;
        Ok(entry.flatten().map(|(_, plan)| plan))
    }

    fn partitions(&self) -> Result<Option<u32>> {
        self.partition_count()
    }

    fn open_sink(&self, plan: &Plan, message_bytes: usize) -> Result<Box<dyn Sink>> {
        // The plan is read first and written last, so one without a topic is never a new one.
        let (entry, count) = (self.plan_entry()?, self.partition_count()?);
        if let (Some((_, stored)), Some(count)) = (&entry, count) {
            check_same_plan(self, stored, plan)?;
            self.check_count(count, plan, true)?;
        } else {
            let count =
                count.map_or_else(|| self.create_for(plan.partitions(), message_bytes), Ok)?;
            self.check_count(count, plan, false)?;
            let new = PlanEntry { replaces: entry.map(|(id, _)| id), plan: Some(plan.to_json()) };
            slices::append(&self.beside(PLANS), &[new])?;
            let lost = || TopicError::Unreadable(format!("the plan of {self} cannot be read back"));
            check_same_plan(self, &self.plan_entry()?.ok_or_else(lost)?.1, plan)?;
        }
        Ok(Box::new(KafkaSink::open(self, plan.partitions(), message_bytes)?))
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
        Box::new(leases::LeaseTopic::new(self.beside(LEASES).0))
    }

    fn groups(&self) -> Result<Vec<String>> {
        self.all_groups()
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

    fn message_limit(&self) -> Result<Option<usize>> {
        self.max_message_bytes()
    }
}

struct SideTopic(Kafka);

impl Log for SideTopic {
    fn open_reader(&self) -> Result<Option<Box<dyn Source>>> {
        self.0.partition_count()?.map(|_| self.0.open_source(1, None)).transpose()
    }

    fn append(&self, values: &dyn Fn(usize) -> Vec<Vec<u8>>) -> Result<()> {
        if self.0.partition_count()?.is_none() {
            let for_ever =
                [("cleanup.policy", "delete"), ("retention.ms", "-1"), ("retention.bytes", "-1")];
            self.0.create(1, &for_ever)?;
        }
        let mut sink = KafkaSink::open(&self.0, 1, LOG_MESSAGE_BYTES)?;
        for value in values(sink.message_limit().min(LOG_MESSAGE_BYTES).saturating_sub(128)) {
            sink.send(0, &Wire { value: &value, ..Wire::default() }, true)?;
        }
        sink.flush()?;
        let refused = sink.take_refused().pop();
        refused.map_or(Ok(()), |(_, reason)| Err(TopicError::Refused(format!("{self}: {reason}"))))
    }
}

impl fmt::Display for Kafka {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kafka://{}/{}", self.servers, self.name)
    }
}

impl fmt::Display for SideTopic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
