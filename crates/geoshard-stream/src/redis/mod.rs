//! Redis Streams. Partition `N` of `NAME` is the stream `NAME:N`, and `NAME:plan` is the plan.
//!
//! Each command touches one hash slot, so a cluster needs nothing more.

mod entry;
mod group;
mod leases;
mod server;
mod sink;
mod source;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use geoshard_core::Plan;
use redis::{Cmd, ConnectionInfo, FromRedisValue, IntoConnectionInfo};
use server::Server;
use sink::RedisSink;
use source::RedisSource;

use crate::backend::{
    Backend, Leases, Log, Sink, Source, check_same_plan, on_same_broker, parse_plan, same_topic,
};
use crate::error::Result;
use crate::wire::Wire;
use crate::{BrokerOptions, TopicError};

/// A log's entries stay this small, so that none blocks the server.
const LOG_ENTRY_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub(crate) struct Redis {
    address: ConnectionInfo,
    name: String,
    shown: String,
    timeout: Duration,
}

impl Redis {
    /// `rest` is `[user:password@]host[:port]/name[?db=N]`.
    pub(crate) fn at(scheme: &str, rest: &str, options: &BrokerOptions) -> Result<Self> {
        let wrong = |reason: &str| TopicError::NotATopic(reason.to_owned());
        let form = || {
            wrong(
                "a Redis topic is redis://[user:password@]host:port/name[?db=N], with the password percent-encoded",
            )
        };
        let (login, place) = rest.split_at(rest.rfind('@').map_or(0, |at| at + 1));
        let (host, path) = place.split_once('/').ok_or_else(form)?;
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
            shown: format!("{scheme}://{place}"),
            timeout: options.timeout,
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
        let kind: String = Server::new(self).run(redis::cmd("TYPE").arg(&self.name))?;
        Ok((kind == "stream").then(|| vec![self.name.clone()]))
    }

    /// Eviction can take the plan and leave its streams, which another plan would re-hash in place.
    fn check_leftovers(&self, plan: &Plan) -> Result<()> {
        const STREAMS_SAMPLED: u32 = 64;
        let mut server = Server::new(self);
        for stream in (0..STREAMS_SAMPLED).map(|partition| self.key(partition)) {
            let last: Vec<entry::Entry> =
                server.run(redis::cmd("XREVRANGE").arg(&stream).arg(&["+", "-", "COUNT", "1"]))?;
            let field = |wanted| last.first().and_then(|(_, fields)| entry::field(fields, wanted));
            if let Some(other) = field(b"geoshard")
                .and(field(b"plan_id"))
                .filter(|id| *id != plan.id().as_str().as_bytes())
            {
                return Err(TopicError::Conflict(format!(
                    "{self} has lost its plan, and {stream} holds events of plan {}, which conflicts with {}: give that plan again, or delete the streams",
                    other.escape_ascii(),
                    plan.id()
                )));
            }
        }
        Ok(())
    }
}

/// The server keeps what it has compiled, so sending a script again costs only its bytes.
fn script(text: &str, keys: &[&str]) -> Cmd {
    let mut command = redis::cmd("EVAL");
    command.arg(text).arg(keys.len()).arg(keys);
    command
}

impl Backend for Redis {
    fn stored_plan(&self) -> Result<Option<Plan>> {
        let text: Option<String> =
            Server::new(self).run(redis::cmd("GET").arg(self.key("plan")))?;
        text.map(|text| parse_plan(&text, self.key("plan"))).transpose()
    }

    fn partitions(&self) -> Result<Option<u32>> {
        Ok(self.streams()?.map(|streams| streams.len() as u32))
    }

    fn open_sink(&self, plan: &Plan, _: usize) -> Result<Box<dyn Sink>> {
        let streams = self.streams()?;
        if streams.is_none() {
            self.check_leftovers(plan)?;
        }
        if streams.is_some_and(|streams| streams[0] == self.name) {
            let reason = format!(
                "{self} is another program's stream, and a topic of that name would hide it"
            );
            return Err(TopicError::NotATopic(reason));
        }
        let mut create = redis::cmd("SET");
        create.arg(self.key("plan")).arg(plan.to_json()).arg("NX").arg("GET");
        if let Some(stored) = Server::new(self).run::<Option<String>>(&create)? {
            check_same_plan(self, &parse_plan(&stored, self.key("plan"))?, plan)?;
        }
        Ok(Box::new(RedisSink::new(
            self,
            (0..plan.partitions()).map(|partition| self.key(partition)),
        )))
    }

    fn open_source(&self, _: u32, group: Option<&str>) -> Result<Box<dyn Source>> {
        let gone = || TopicError::NotATopic(format!("there is no topic at {self}"));
        Ok(Box::new(RedisSource::new(self, self.streams()?.ok_or_else(gone)?, group)?))
    }

    fn dead_letters(&self) -> Arc<dyn Log> {
        Arc::new(SideStream(self.clone(), "dead-letters"))
    }

    fn journal(&self) -> Arc<dyn Log> {
        Arc::new(SideStream(self.clone(), "migrations"))
    }

    fn leases(&self) -> Box<dyn Leases> {
        Box::new(leases::Members::new(self, self.key("producers")))
    }

    fn groups(&self) -> Result<Vec<String>> {
        let (mut server, mut names) = (Server::new(self), Vec::new());
        for stream in self.streams()?.into_iter().flatten() {
            if server.run(redis::cmd("EXISTS").arg(&stream))? {
                let groups: Vec<HashMap<String, redis::Value>> =
                    server.run(redis::cmd("XINFO").arg("GROUPS").arg(&stream))?;
                let name =
                    |group: &HashMap<_, _>| String::from_redis_value_ref(group.get("name")?).ok();
                names.extend(groups.iter().filter_map(name));
            }
        }
        Ok(names)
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
