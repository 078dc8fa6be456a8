//! Requests that are repeated until a server answers, on connections that a topic's users share.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use redis::{Cmd, FromRedisValue, RedisError, RedisResult, Value};

use super::Redis;
use super::connection::Connection;
use crate::TopicError;
use crate::error::{Refusal, Result, Unavailable};

/// Opening a connection takes several round trips, so one that is not in use is kept.
#[derive(Clone, Default)]
pub(super) struct Pool(Arc<Mutex<Vec<Connection>>>);

impl Pool {
    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A Lua script.
pub(super) struct Script {
    text: &'static str,
    hash: LazyLock<String>,
}

macro_rules! script {
    ($file:literal) => {
        $crate::redis::server::Script::new(include_str!($file), || {
            ::redis::Script::new(include_str!($file)).get_hash().to_owned()
        })
    };
}
pub(super) use script;

impl Script {
    pub(super) const fn new(text: &'static str, hash: fn() -> String) -> Self {
        Self { text, hash: LazyLock::new(hash) }
    }

    /// The start of a call, up to its arguments. It carries the script, so it runs on any server.
    pub(super) fn call(&self, keys: &[&str]) -> Cmd {
        let mut command = redis::cmd("EVAL");
        command.arg(self.text).arg(keys.len()).arg(keys);
        command
    }

    /// The same call, for a server that has seen the script. A call of another script stays as it is.
    fn by_hash(&self, call: &Cmd) -> Cmd {
        let mut words = call.args_iter().skip(1).filter_map(|argument| match argument {
            redis::Arg::Simple(bytes) => Some(bytes),
            _ => None,
        });
        if words.next() != Some(self.text.as_bytes()) {
            return call.clone();
        }
        let mut command = redis::cmd("EVALSHA");
        command.arg(&*self.hash);
        words.for_each(|word| _ = command.arg(word));
        command
    }
}

impl Redis {
    /// It may run twice.
    pub(super) fn run<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        self.retry(|connection| connection.run(command))
    }

    /// Runs them in one round trip. Each may run twice.
    pub(super) fn run_all(&self, commands: &[Cmd]) -> Result<Vec<Value>> {
        let commands = Vec::from_iter(commands);
        self.retry(|connection| connection.pipeline(&commands)?.into_iter().collect())
    }

    /// As [`run_all`](Self::run_all), for calls that are mostly of one script, which is sent only once.
    pub(super) fn run_calls<T: FromRedisValue>(
        &self,
        script: &Script,
        calls: impl IntoIterator<Item = Cmd>,
    ) -> Result<Vec<T>> {
        let calls = Vec::from_iter(calls);
        let Some((first, rest)) = calls.split_first() else { return Ok(Vec::new()) };
        let rest = Vec::from_iter(rest.iter().map(|call| script.by_hash(call)));
        self.retry(|connection| {
            let mut answers =
                connection.pipeline(&Vec::from_iter([first].into_iter().chain(&rest)))?;
            // Another node of a cluster may not know the script, and a user may have only EVAL.
            let is_unknown = |at: &usize| {
                let code = answers[*at].as_ref().err().and_then(RedisError::code);
                *at > 0 && matches!(code, Some("NOSCRIPT" | "NOPERM"))
            };
            let unknown = Vec::from_iter((0..calls.len()).filter(is_unknown));
            let again =
                connection.pipeline(&Vec::from_iter(unknown.iter().map(|&at| &calls[at])))?;
            unknown.into_iter().zip(again).for_each(|(at, answer)| answers[at] = answer);
            answers.into_iter().map(|answer| Ok(T::from_redis_value(answer?)?)).collect()
        })
    }

    /// For a last command, which is not worth a new connection.
    pub(super) fn run_if_connected(&self, commands: &[Cmd]) {
        let connection = self.pool.idle().pop();
        if let Some(mut connection) = connection
            && connection.pipeline(&Vec::from_iter(commands)).is_ok()
        {
            self.pool.idle().push(connection);
        }
    }

    /// Repeats a request until it succeeds, is refused, or the timeout has passed.
    pub(super) fn retry<T>(
        &self,
        mut request: impl FnMut(&mut Connection) -> RedisResult<T>,
    ) -> Result<T> {
        let deadline = Instant::now() + self.timeout;
        loop {
            let error = match self.attempt(&mut request) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            if !is_retriable(&error) {
                return Err(match advice(&error) {
                    "" => TopicError::refused(self, error),
                    advice => Refusal::Connection {
                        topic: self.to_string(),
                        source: error.into(),
                        advice,
                    }
                    .into(),
                });
            }
            // The others lead to the same server, which may be gone or no longer the primary.
            self.pool.idle().clear();
            if Instant::now() >= deadline {
                let (topic, waited) = (self.to_string(), self.timeout);
                return Err(TopicError::from(match error.code() {
                    Some("OOM") => Unavailable::Full { topic, waited, source: error.into() },
                    _ => Unavailable::NoAnswer {
                        topic,
                        waited,
                        source: (!error.is_timeout()).then(|| error.into()),
                    },
                }));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    fn attempt<T>(
        &self,
        request: impl FnOnce(&mut Connection) -> RedisResult<T>,
    ) -> RedisResult<T> {
        let idle = self.pool.idle().pop();
        let open = || Connection::open(&self.address, self.timeout);
        let mut connection = idle.map_or_else(open, Ok)?;
        let answer = request(&mut connection)?;
        self.pool.idle().push(connection);
        Ok(answer)
    }
}

fn is_retriable(error: &RedisError) -> bool {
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
