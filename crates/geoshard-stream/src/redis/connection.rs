//! One connection, to a server or to a cluster.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use redis::cluster::{ClusterClient, ClusterConnection, cluster_pipe};
use redis::cluster_routing::{Route, RoutingInfo, SingleNodeRoutingInfo, SlotAddr};
use redis::{Client, Cmd, ConnectionInfo, FromRedisValue, RedisError, RedisResult, Value};

pub(super) enum Connection {
    Single(Box<redis::Connection>),
    Cluster(Box<ClusterConnection>),
}

impl Connection {
    pub(super) fn open(address: &ConnectionInfo, timeout: Duration) -> RedisResult<Self> {
        // Naming the library would cost a round trip.
        let settings = address.redis_settings().clone().set_skip_set_lib_name();
        let client = Client::open(address.clone().set_redis_settings(settings))?;
        let mut single = client.get_connection_with_timeout(timeout)?;
        single.set_read_timeout(Some(timeout))?;
        single.set_write_timeout(Some(timeout))?;
        // HELLO needs no permission, and tells both the version and the mode.
        let hello: HashMap<String, Value> = redis::cmd("HELLO").query(&mut single)?;
        let told =
            |name: &str| hello.get(name).and_then(|value| String::from_redis_value_ref(value).ok());
        let major =
            told("version").and_then(|version| version.split('.').next()?.parse::<u32>().ok());
        if major.is_some_and(|major| major < 7) {
            return Err((redis::ErrorKind::Client, "geoshard needs Redis 7 or later").into());
        }
        if told("mode").as_deref() != Some("cluster") {
            return Ok(Self::Single(single.into()));
        }
        let builder = ClusterClient::builder([address.clone()]).connection_timeout(timeout);
        let cluster = builder.response_timeout(timeout).retries(3).build()?.get_connection()?;
        Ok(Self::Cluster(cluster.into()))
    }

    pub(super) fn run<T: FromRedisValue>(&mut self, command: &Cmd) -> RedisResult<T> {
        match self {
            Self::Single(single) => command.query(&mut **single),
            Self::Cluster(cluster) => command.query(&mut **cluster),
        }
    }

    /// Runs a command that has no key on the primary that holds `key`.
    pub(super) fn run_at(&mut self, key: &str, command: &Cmd) -> RedisResult<Value> {
        let Self::Cluster(cluster) = self else { return self.run(command) };
        let node = SingleNodeRoutingInfo::SpecificNode(Route::with_key(key, SlotAddr::Master));
        cluster.route_command(command, RoutingInfo::SingleNode(node))?.extract_error()
    }

    /// Sends commands that may run twice in one round trip. Each succeeds or fails by itself.
    pub(super) fn pipeline(&mut self, commands: &[&Cmd]) -> RedisResult<Vec<RedisResult<Value>>> {
        self.pipeline_once(commands, |at| commands[at].clone())
    }

    /// For commands that must not be repeated lightly. When one command fails, a cluster's pipeline
    /// drops the answers of the others. `ask_again` gives a command that only fetches such an answer.
    pub(super) fn pipeline_once(
        &mut self,
        commands: &[&Cmd],
        ask_again: impl Fn(usize) -> Cmd,
    ) -> RedisResult<Vec<RedisResult<Value>>> {
        let copies = commands.iter().map(|&command| command.clone());
        let cluster = match self {
            _ if commands.is_empty() => return Ok(Vec::new()),
            Self::Cluster(cluster) => cluster,
            Self::Single(single) => {
                let mut pipeline = redis::pipe();
                copies.for_each(|command| _ = pipeline.add_command(command));
                let answers = pipeline.ignore_errors().query::<Value>(&mut **single)?;
                let answers = answers.into_sequence().unwrap_or_default();
                return Ok(answers.into_iter().map(Value::extract_error).collect());
            }
        };
        let (mut answers, mut open) = (BTreeMap::new(), Vec::from_iter(0..commands.len()));
        let mut round = Vec::from_iter(copies);
        while !open.is_empty() {
            let mut pipeline = cluster_pipe();
            round.into_iter().for_each(|command| _ = pipeline.add_command(command));
            match pipeline.query::<Vec<Value>>(cluster) {
                Ok(values) => answers.extend(open.iter().copied().zip(values.into_iter().map(Ok))),
                // A single error, which alone has a detail, may have come before anything was sent.
                Err(error) if error.detail().is_some() => return Err(error),
                Err(error) => {
                    for (index, failure) in &*error.clone().into_server_errors().ok_or(error)? {
                        let (at, failure) = (open[*index], RedisError::from(failure.clone()));
                        // Alone, a command follows a slot that has moved.
                        let follow = |_| commands[at].query(&mut **cluster);
                        answers.insert(
                            at,
                            failure.redirect_node().map(follow).unwrap_or(Err(failure)),
                        );
                    }
                }
            }
            open.retain(|at| !answers.contains_key(at));
            round = open.iter().map(|&at| ask_again(at)).collect();
        }
        Ok(answers.into_values().collect())
    }
}
