//! Redis Streams. Partition `N` of `NAME` is the stream `NAME:N`, and `NAME:plan` is the plan.
//!
//! Each command touches one hash slot, so a cluster needs nothing more.

mod connection;
mod durability;
mod entry;
mod group;
mod leases;
mod server;
mod sink;
mod source;
mod streams;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use geoshard_core::Plan;
use redis::{Cmd, ConnectionInfo, FromRedisValue, IntoConnectionInfo, Value};
use server::Pool;
use sink::RedisSink;
use source::RedisSource;

use crate::backend::{
    Backend, Groups, Identity, Leases, Log, NewTopic, Newest, Received, Sink, Source,
    check_same_plan, on_same_broker, parse_plan, same_topic,
};
use crate::error::{NotATopic, Result};
use crate::settings::creation_id;
use crate::wire::Wire;
use crate::{BrokerOptions, TopicError};

/// A log's entries stay this small, so that none blocks the server.
const LOG_ENTRY_BYTES: usize = 256 << 10;

/// How many streams are looked at for a topic's newest message.
const STREAMS_SAMPLED: u32 = 64;

const JOURNAL: &str = "migrations";

#[derive(Clone)]
pub(crate) struct Redis {
    address: ConnectionInfo,
    name: String,
    shown: String,
    timeout: Duration,
    accepts_risk: bool,
    pool: Pool,
}

impl Redis {
    /// `rest` is `[user:password@]host[:port]/name[?db=N]`.
    pub(crate) fn at(scheme: &str, rest: &str, options: &BrokerOptions) -> Result<Self> {
        let wrong = |rule| TopicError::from(NotATopic::Malformed { rule });
        let form = || {
            wrong(
                "a Redis topic is redis://[user:password@]host:port/name[?db=N], with the password percent-encoded",
            )
        };
        let (login, server) = rest.split_at(rest.rfind('@').map_or(0, |at| at + 1));
        let (host, path) = server.split_once('/').ok_or_else(form)?;
        let (name, database) = path.split_once("?db=").unwrap_or((path, "0"));
        let is_legal = |c: char| c.is_alphanumeric() || "._-:".contains(c);
        if name.is_empty() || name.len() > 200 || !name.chars().all(is_legal) {
            return Err(wrong(
                "a Redis topic's name has 1 to 200 bytes of letters, digits, dots, colons, dashes and underscores",
            ));
        }
        if login.contains(['/', '?', '#'])
            || host.contains(['?', '#'])
            || database.parse::<u32>().is_err()
        {
            return Err(form());
        }
        let mut address = format!("{scheme}://{login}{host}/{database}")
            .into_connection_info()
            .map_err(|_| form())?;
        if let (None, Ok(password)) =
            (address.redis_settings().password(), std::env::var("REDISCLI_AUTH"))
        {
            let settings = address.redis_settings().clone().set_password(password);
            address = address.set_redis_settings(settings);
        }
        #[allow(
            deprecated,
            reason = "ring needs no cmake; a program may install another provider first"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        Ok(Self {
            address,
            name: name.into(),
            shown: format!("{scheme}://{server}"),
            timeout: options.timeout,
            accepts_risk: options.accept_risk,
            pool: Pool::default(),
        })
    }

    fn key(&self, suffix: impl fmt::Display) -> String {
        format!("{}:{suffix}", self.name)
    }

    /// With no plan, a stream that has the topic's own name is its one partition.
    fn streams(&self) -> Result<Option<Vec<String>>> {
        if let Some(plan) = self.stored_plan()? {
            return Ok(Some((0..plan.partitions()).map(|partition| self.key(partition)).collect()));
        }
        Ok(self.is_plain_stream()?.then(|| vec![self.name.clone()]))
    }

    fn is_plain_stream(&self) -> Result<bool> {
        Ok(self.run::<String>(redis::cmd("TYPE").arg(&self.name))? == "stream")
    }

    /// Eviction can take the plan and leave its streams, which another plan would re-hash in place.
    fn newest_of(&self, streams: u32) -> Result<Option<Newest>> {
        let last_of = |partition| {
            let mut command = redis::cmd("XREVRANGE");
            command.arg(self.key(partition)).arg(&["+", "-", "COUNT", "1"]);
            command
        };
        let asked = Vec::from_iter((0..streams).map(last_of));
        let (mut newest, mut received) = (None, Received::default());
        for answer in self.run_all(&asked)? {
            for (id, fields) in Vec::<entry::Entry>::from_redis_value(answer).unwrap_or_default() {
                entry::receive(entry::parse_id(&id).unwrap_or(0), &fields, &mut received);
                Newest::keep(&mut newest, &received);
            }
        }
        Ok(newest)
    }

    /// Stores the plan of a topic that has none, and gives any that a rival has stored first.
    fn create(&self, plan: &Plan, new: &NewTopic) -> Result<Option<Plan>> {
        if self.is_plain_stream()? {
            return Err(NotATopic::PlainStream { topic: self.to_string() }.into());
        }
        let newest = self.newest_of(plan.partitions().max(STREAMS_SAMPLED))?;
        // Those messages may be from a creator that has come in between.
        if let Some(newest) = &newest
            && self.stored_plan()?.is_none()
        {
            newest.check_restorable(self, plan)?;
        }
        if !self.accepts_risk {
            self.check_durable()?;
        }
        let mut create = redis::cmd("SET");
        create.arg(self.key("plan")).arg(plan.to_json()).arg("NX").arg("GET");
        let rivals = self.parse(self.run(&create)?)?;
        if rivals.is_none() && newest.is_none() {
            new.envelopes.store_as_first(self)?;
        }
        Ok(rivals)
    }

    fn parse(&self, plan: Option<String>) -> Result<Option<Plan>> {
        plan.map(|text| parse_plan(&text, self.key("plan"))).transpose()
    }
}

impl Backend for Redis {
    fn stored_plan(&self) -> Result<Option<Plan>> {
        self.parse(self.run(redis::cmd("GET").arg(self.key("plan")))?)
    }

    fn partitions(&self) -> Result<Option<u32>> {
        Ok(self.streams()?.map(|streams| streams.len() as u32))
    }

    fn identity(&self) -> Result<Identity> {
        Ok(Identity {
            id: creation_id(self)?.map(|id| format!("redis:{id}")),
            name: format!("redis:{}", self.name),
            names_cluster: false,
            address: self.to_string(),
        })
    }

    fn open_sink(&self, plan: &Plan, new: &NewTopic) -> Result<Box<dyn Sink>> {
        let stored = self
            .stored_plan()?
            .map_or_else(|| self.create(plan, new), |stored| Ok(Some(stored)))?;
        stored.map_or(Ok(()), |stored| check_same_plan(self, &stored, plan))?;
        Ok(Box::new(RedisSink::new(
            self,
            (0..plan.partitions()).map(|partition| self.key(partition)),
        )))
    }

    fn open_source(&self, partitions: u32, group: Option<&str>) -> Result<Box<dyn Source>> {
        let gone = || NotATopic::Missing { topic: self.to_string() };
        // Only a topic of one partition can be a plain stream.
        let streams = match partitions {
            0 | 1 => self.streams()?.ok_or_else(gone)?,
            _ => (0..partitions).map(|partition| self.key(partition)).collect(),
        };
        Ok(Box::new(RedisSource::new(self, streams, group)?))
    }

    fn dead_letters(&self) -> Arc<dyn Log> {
        Arc::new(SideStream(self.clone(), "dead-letters"))
    }

    fn journal(&self) -> Arc<dyn Log> {
        Arc::new(SideStream(self.clone(), JOURNAL))
    }

    fn leases(&self) -> Box<dyn Leases> {
        Box::new(leases::Members { topic: self.clone(), key: self.key("producers") })
    }

    fn groups(&self) -> Result<Groups> {
        let ask = |words: &[&str], streams: &[String]| {
            let command = |stream| Cmd::new().arg(words).arg(stream).clone();
            self.run_all(&Vec::from_iter(streams.iter().map(command)))
        };
        let mut streams = self.streams()?.unwrap_or_default();
        let mut exists = ask(&["EXISTS"], &streams)?.into_iter();
        streams.retain(|_| exists.next() == Some(Value::Int(1)));
        let groups = ask(&["XINFO", "GROUPS"], &streams)?.into_iter().flat_map(|answer| {
            Vec::<HashMap<String, Value>>::from_redis_value(answer).unwrap_or_default()
        });
        let names =
            groups.filter_map(|group| String::from_redis_value_ref(group.get("name")?).ok());
        Ok(Vec::from_iter(names).into())
    }

    fn repair_side_logs(&self) -> Result<Vec<String>> {
        self.note_if_info_is_denied().map(Vec::from_iter)
    }

    fn settings_log(&self) -> Arc<dyn Log> {
        Arc::new(SideStream(self.clone(), "settings"))
    }

    fn newest_envelope(&self) -> Result<Option<Newest>> {
        self.newest_of(STREAMS_SAMPLED)
    }

    fn accepts_risk(&self) -> bool {
        self.accepts_risk
    }

    fn link_to(&self, other: &dyn Backend) -> Result<String> {
        let server =
            |topic: &Self| (topic.address.addr().to_string(), topic.address.redis_settings().db());
        let other = on_same_broker(self, other, |other| server(other) == server(self))?;
        if other.name == self.name { Err(same_topic(self)) } else { Ok(other.name.clone()) }
    }

    fn linked(&self, link: &str) -> Result<Arc<dyn Backend>> {
        let (server, path) = self.shown.rsplit_once('/').unwrap_or_default();
        let shown = format!("{server}/{link}{}", &path[self.name.len()..]);
        Ok(Arc::new(Self { name: link.to_owned(), shown, ..self.clone() }))
    }
}

/// A topic, and the end of the stream's name.
struct SideStream(Redis, &'static str);

impl SideStream {
    fn stream(&self) -> String {
        self.0.key(self.1)
    }
}

impl Log for SideStream {
    fn open_reader(&self) -> Result<Option<Box<dyn Source>>> {
        Ok(Some(Box::new(RedisSource::new(&self.0, vec![self.stream()], None)?)))
    }

    fn append(&self, values: &dyn Fn(usize) -> Vec<Vec<u8>>) -> Result<()> {
        let mut sink = RedisSink::new(&self.0, [self.stream()]);
        for value in values(LOG_ENTRY_BYTES) {
            sink.send(0, &Wire { value: &value, ..Wire::default() }, true)?;
        }
        sink.flush()
    }
}

impl fmt::Display for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

impl fmt::Display for SideStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} of {}", self.1.replace('-', " "), self.0)
    }
}
