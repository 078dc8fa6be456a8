//! A connection that comes back by itself, to one server or to a cluster.

use std::time::{Duration, Instant};

use redis::cluster::ClusterClient;
use redis::{Client, Cmd, ConnectionLike, FromRedisValue, RedisError, RedisResult};

use super::Redis;
use crate::TopicError;
use crate::error::Result;

pub(super) struct Server {
    topic: Redis,
    connection: Option<Box<dyn ConnectionLike + Send>>,
}

impl Server {
    pub(super) fn new(topic: &Redis) -> Self {
        Self { topic: topic.clone(), connection: None }
    }

    /// Repeats a command until it succeeds, is refused, or the timeout has passed. So it may run twice.
    pub(super) fn run<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T> {
        let deadline = Instant::now() + self.topic.timeout;
        loop {
            let error = match self.run_once(command) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let topic = &self.topic;
            if !is_passing(&error) {
                return Err(TopicError::Refused(format!("{topic}: {error}{}", advice(&error))));
            }
            if Instant::now() >= deadline {
                let seconds = topic.timeout.as_secs_f64();
                return Err(TopicError::Unavailable(match error.code() {
                    Some("OOM") => format!("{topic} stayed full for {seconds} s: {error}"),
                    _ if error.is_timeout() => format!("{topic} did not answer within {seconds} s"),
                    _ => format!("{topic} did not answer within {seconds} s: {error}"),
                }));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// For a parting word, which is not worth a new connection.
    pub(super) fn run_if_connected(&mut self, command: &Cmd) {
        if self.connection.is_some() {
            let _ = self.run_once::<()>(command);
        }
    }

    fn run_once<T: FromRedisValue>(&mut self, command: &Cmd) -> RedisResult<T> {
        let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        let answer = command.query(&mut *connection)?;
        self.connection = Some(connection);
        Ok(answer)
    }

    fn connect(&self) -> RedisResult<Box<dyn ConnectionLike + Send>> {
        let Redis { address, timeout, .. } = &self.topic;
        let mut single = Client::open(address.clone())?.get_connection_with_timeout(*timeout)?;
        single.set_read_timeout(Some(*timeout))?;
        single.set_write_timeout(Some(*timeout))?;
        // HELLO needs no permission, and tells both the version and the mode.
        let hello: std::collections::HashMap<String, redis::Value> =
            redis::cmd("HELLO").query(&mut single)?;
        let told =
            |name: &str| hello.get(name).and_then(|value| String::from_redis_value_ref(value).ok());
        let major =
            told("version").and_then(|version| version.split('.').next()?.parse::<u32>().ok());
        if major.is_some_and(|major| major < 7) {
            return Err((redis::ErrorKind::Client, "geoshard needs Redis 7 or later").into());
        }
        if told("mode").as_deref() != Some("cluster") {
            return Ok(Box::new(single));
        }
        let builder = ClusterClient::builder([address.clone()]).connection_timeout(*timeout);
        Ok(Box::new(builder.response_timeout(*timeout).retries(3).build()?.get_connection()?))
    }
}

fn is_passing(error: &RedisError) -> bool {
    let is_final = error.to_string().contains("certificate");
    let codes = ["LOADING", "BUSY", "OOM", "READONLY", "MASTERDOWN", "NOREPLICAS"];
    !is_final
        && (error.is_io_error()
            || error.is_cluster_error()
            || error.kind() == redis::ErrorKind::ClusterConnectionNotFound
            || error.code().is_some_and(|code| codes.contains(&code)))
}

fn advice(error: &RedisError) -> &'static str {
    match error.code() {
        Some("NOAUTH") => {
            "; give the password in REDISCLI_AUTH, or as redis://:PASSWORD@host:port/name"
        }
        _ if error.to_string().contains("UnknownIssuer") => {
            "; SSL_CERT_FILE can name your own authority"
        }
        _ => "",
    }
}
