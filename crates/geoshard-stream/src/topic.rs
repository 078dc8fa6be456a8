//! The one interface to every kind of topic.

use std::ffi::OsStr;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use geoshard_core::Plan;

use crate::backend::Backend;
use crate::directory::Directory;
use crate::error::{NotATopic, Result, WrongOption};
use crate::migration::Journal;
use crate::{
    Consumer, ConsumerOptions, DeadLetters, Migrator, Producer, ProducerOptions, RecordSettings,
    WatchOptions, Watcher,
};

/// Numbered partitions, each in order, and the plan that routes to them.
///
/// It displays as its address, without any password.
#[derive(Clone)]
pub struct Topic(pub(crate) Arc<dyn Backend>);

/// How to talk to a broker.
#[derive(Clone)]
#[non_exhaustive]
pub struct BrokerOptions {
    /// librdkafka settings, as names and values. A later one overrides an earlier one.
    pub kafka: Vec<(String, String)>,
    /// How long a broker may fail to answer before that is an error. The default is 30 s.
    pub timeout: Duration,
    /// Create a topic, or start or finish a migration, although the broker may not keep what is stored,
    /// or does not show whether it will. A topic that was created so needs it no more.
    pub accept_risk: bool,
    /// For Kafka's SASL mechanism `OAUTHBEARER`.
    pub tokens: Option<TokenSource>,
}

/// Gives an OAuth token, and when it expires. It is asked often, so it keeps each for most of its life. An error
/// of the kind `Other` counts as an outage, and any other as a refusal.
pub type TokenSource = Arc<dyn Fn() -> std::io::Result<(String, SystemTime)> + Send + Sync>;

impl Default for BrokerOptions {
    fn default() -> Self {
        Self {
            kafka: Vec::new(),
            timeout: Duration::from_secs(30),
            accept_risk: false,
            tokens: None,
        }
    }
}

impl Topic {
    /// The topic at `kafka://host:port/name`, `redis://host:port/name`, `rediss://…` or the path of
    /// a directory. It need not exist yet, and nothing is contacted.
    ///
    /// # Errors
    /// If the address is none of these.
    pub fn at(address: impl AsRef<OsStr>) -> Result<Self> {
        Self::with_options(address, &BrokerOptions::default())
    }

    /// As [`at`](Self::at), with options for the broker.
    ///
    /// # Errors
    /// If the address or a setting is wrong.
    pub fn with_options(address: impl AsRef<OsStr>, options: &BrokerOptions) -> Result<Self> {
        let address = address.as_ref();
        let text = address.to_string_lossy();
        if options.timeout.is_zero() || options.timeout > Duration::from_secs(86_400) {
            return Err(WrongOption::Timeout.into());
        }
        // Only the scheme is repeated, since a URL may hold a password.
        let reason = match text.split_once("://") {
            #[cfg(feature = "kafka")]
            Some(("kafka", rest)) => {
                return Ok(Self(Arc::new(crate::kafka::Kafka::at(rest, options)?)));
            }
            #[cfg(feature = "redis")]
            Some((scheme @ ("redis" | "rediss"), rest)) => {
                return Ok(Self(Arc::new(crate::redis::Redis::at(scheme, rest, options)?)));
            }
            Some((scheme, _)) if is_broker(scheme) => {
                NotATopic::NotBuilt { scheme: scheme.to_owned() }
            }
            Some((scheme, _)) => NotATopic::UnknownScheme { scheme: scheme.to_owned() },
            None if matches!(&*text, "" | "-") => {
                NotATopic::NoAddress { address: text.into_owned() }
            }
            None if text.split_once(":/").is_some_and(|(scheme, _)| is_broker(scheme)) => {
                NotATopic::OneSlash
            }
            None => return Ok(Self(Arc::new(Directory::new(address.into())))),
        };
        Err(reason.into())
    }

    /// Whether an address is a broker's, or a directory that is a topic now.
    pub fn is_at(address: impl AsRef<OsStr>) -> bool {
        match address.as_ref().to_string_lossy().split_once("://") {
            Some((scheme, _)) => is_broker(scheme),
            None => {
                let directory = Directory::new(address.as_ref().into());
                directory.is_topic() || directory.has_migrations()
            }
        }
    }

    /// The plan that the topic was created with. It is `None` if the topic does not exist, or only
    /// other producers have written to it.
    ///
    /// # Errors
    /// If the plan cannot be read, or something else is at the address.
    pub fn stored_plan(&self) -> Result<Option<Plan>> {
        self.0.stored_plan()
    }

    /// What it has stored of its records.
    ///
    /// # Errors
    /// If that cannot be read.
    pub fn record_settings(&self) -> Result<RecordSettings> {
        RecordSettings::read(self)
    }

    /// The number of partitions, or `None` if the topic does not exist.
    ///
    /// # Errors
    /// If the topic cannot be reached.
    pub fn partitions(&self) -> Result<Option<u32>> {
        self.0.partitions()
    }

    /// Its full address, and anything that it is known by at another. A topic elsewhere has neither.
    ///
    /// # Errors
    /// If it cannot be reached.
    #[doc(hidden)]
    pub fn address_and_id(&self) -> Result<(String, Option<String>)> {
        let own = self.0.identity()?;
        Ok((own.address, if own.names_cluster { Some(own.name) } else { own.id }))
    }

    /// Opens the topic for writing, and creates it with `plan` if it is missing.
    ///
    /// # Errors
    /// If it has another plan or number of partitions, or cannot be reached or locked.
    pub fn producer(&self, plan: &Plan, options: &ProducerOptions) -> Result<Producer> {
        Producer::open(self, plan, options)
    }

    /// Opens the topic for reading.
    ///
    /// # Errors
    /// If it does not exist or cannot be reached, or an option is wrong.
    pub fn consumer(&self, options: &ConsumerOptions) -> Result<Consumer> {
        Consumer::open(self, options)
    }

    /// What this topic's producers rejected, and its consumer groups gave up.
    pub fn dead_letters(&self) -> DeadLetters {
        DeadLetters(self.0.dead_letters())
    }

    /// The topic that new events go to: this one, unless a migration from it has finished.
    ///
    /// # Errors
    /// If it cannot be reached.
    pub fn current(&self) -> Result<Self> {
        Ok(Journal::read(self)?.newest()?.topic)
    }

    /// Starts, follows and ends a migration from this topic.
    pub fn migrator(&self) -> Migrator {
        Migrator(self.clone())
    }

    /// Looks at the topic's traffic from outside.
    ///
    /// # Errors
    /// If it does not exist or cannot be reached, or an option is wrong.
    pub fn watcher(&self, options: &WatchOptions) -> Result<Watcher> {
        Watcher::open(self, options)
    }

    pub(crate) fn existing_partitions(&self) -> Result<u32> {
        let topic = self.to_string();
        match self.partitions()? {
            Some(count) => Ok(count),
            None if self.0.newest_envelope()?.is_some() => {
                Err(NotATopic::PlanLost { topic }.into())
            }
            None => Err(NotATopic::Missing { topic }.into()),
        }
    }

    /// Whether it has never taken a message.
    ///
    /// # Errors
    /// If it cannot be reached.
    pub fn is_empty(&self) -> Result<bool> {
        let ends = |count| self.0.open_source(count, None)?.ends();
        Ok(self.partitions()?.map_or(Ok(Vec::new()), ends)?.iter().all(|&end| end == 0))
    }
}

fn is_broker(scheme: &str) -> bool {
    matches!(scheme, "kafka" | "redis" | "rediss")
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
