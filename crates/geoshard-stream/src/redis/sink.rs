use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use redis::{Cmd, FromRedisValue, RedisResult};

use super::Redis;
use super::connection::Connection;
use super::entry;
use super::server::{Script, script};
use crate::backend::Sink;
use crate::carried::Carried;
use crate::error::{Result, Unavailable};
use crate::wire::Wire;

static APPEND: Script = script!("append.lua");

/// A script holds the server up while it runs, so one partition's batch stays small.
const BATCH_BYTES: usize = 256 << 10;
const QUEUE_BYTES: usize = 8 << 20;

/// One `WAIT` is short, so that a replica which has dropped out is not waited for.
const REPLICA_WAIT: Duration = Duration::from_millis(250);

pub(super) struct RedisSink {
    topic: Redis,
    queues: Vec<Queue>,
    queued_bytes: usize,
    /// For a user who may not run `INFO`, the most replicas that have been seen to answer.
    answering_replicas: Option<u64>,
}

struct Queue {
    stream: String,
    batch: Option<Cmd>,
    bytes: usize,
    events: u64,
    acknowledged: u64,
}

/// What `append.lua` gives: the server's run, whether its log is written, and its replicas.
type Appended = (String, bool, u64);

/// Batches that one server has taken, and may yet lose.
struct Unconfirmed {
    partitions: Vec<usize>,
    is_logged: bool,
    replicas: u64,
}

impl RedisSink {
    pub(super) fn new(topic: &Redis, streams: impl IntoIterator<Item = String>) -> Self {
        let queue = |stream| Queue { stream, batch: None, bytes: 0, events: 0, acknowledged: 0 };
        let queues = streams.into_iter().map(queue).collect();
        Self { topic: topic.clone(), queues, queued_bytes: 0, answering_replicas: None }
    }

    /// Appends every batch. Those that are confirmed leave the queue, even if others fail. It gives what
    /// a server had not done by the deadline.
    ///
    /// `WAIT` covers only the writes of its own connection, so on a new one the rest is sent again.
    fn write(
        &mut self,
        connection: &mut Connection,
        deadline: Instant,
    ) -> RedisResult<Option<Unavailable>> {
        let queued = self.queues.iter().enumerate();
        let queued =
            queued.filter_map(|(partition, queue)| Some((partition, queue.batch.as_ref()?)));
        let (partitions, batches): (Vec<_>, Vec<_>) = queued.unzip();
        let (mut servers, mut outcome) = (BTreeMap::<String, Unconfirmed>::new(), Ok(None));
        let append_nothing = |at: usize| APPEND.call(&[&self.queues[partitions[at]].stream]);
        let answers = connection.pipeline_once(&batches, append_nothing)?;
        for (partition, answer) in partitions.into_iter().zip(answers) {
            match answer.and_then(|answer| Ok(Appended::from_redis_value(answer)?)) {
                Ok((run, is_logged, replicas)) => {
                    let new = Unconfirmed { partitions: Vec::new(), is_logged, replicas };
                    let server = servers.entry(run).or_insert(new);
                    server.partitions.push(partition);
                    server.is_logged &= is_logged;
                }
                Err(error) => outcome = Err(error),
            }
        }
        for (run, server) in servers {
            if let Some(undone) = self.confirm(connection, &run, server, deadline)? {
                return Ok(Some(undone));
            }
        }
        outcome
    }

    fn confirm(
        &mut self,
        connection: &mut Connection,
        run: &str,
        mut server: Unconfirmed,
        deadline: Instant,
    ) -> RedisResult<Option<Unavailable>> {
        let stream = &self.queues[server.partitions[0]].stream;
        let wait_ms = REPLICA_WAIT.min(self.topic.timeout / 2).as_millis().max(1) as u64;
        if run.is_empty() && self.answering_replicas.is_none() {
            let count = connection.run_at(stream, redis::cmd("WAIT").arg(1).arg(wait_ms));
            self.answering_replicas =
                Some(count.and_then(|count| Ok(u64::from_redis_value(count)?)).unwrap_or(0));
        }
        let unseen = self.answering_replicas.unwrap_or(0);
        server.replicas = server.replicas.max(unseen);
        while !server.is_logged || server.replicas > 0 {
            // With the primary these are a majority, and one slow replica of two holds nothing up.
            let wanted = server.replicas.div_ceil(2);
            let mut wait = redis::cmd("WAIT");
            wait.arg(wanted).arg(wait_ms);
            let is_replicated =
                wanted == 0 || u64::from_redis_value(connection.run_at(stream, &wait)?)? >= wanted;
            // A cluster's connection comes back by itself, so only the run shows that it was lost.
            if is_replicated && server.is_logged && matches!(connection, Connection::Single(_)) {
                break;
            }
            let (run_now, is_logged, replicas): Appended =
                connection.run(&APPEND.call(&[stream]))?;
            if run_now != run {
                return Err(
                    (redis::ErrorKind::Io, "the server has restarted or failed over").into()
                );
            }
            (server.is_logged, server.replicas) =
                (server.is_logged || is_logged, replicas.max(unseen));
            if is_replicated && server.is_logged {
                break;
            } else if Instant::now() >= deadline {
                let (topic, waited) = (self.topic.to_string(), self.topic.timeout);
                return Ok(Some(match is_replicated {
                    true => Unavailable::NotLogged { topic, waited },
                    false => Unavailable::NotReplicated { topic, waited },
                }));
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        for partition in server.partitions {
            let queue = &mut self.queues[partition];
            queue.batch = None;
            queue.acknowledged += std::mem::take(&mut queue.events);
            self.queued_bytes -= std::mem::take(&mut queue.bytes);
        }
        Ok(None)
    }
}

impl Sink for RedisSink {
    fn send(&mut self, partition: u32, wire: &Wire<'_>, ends_event: bool) -> Result<()> {
        let queue = &mut self.queues[partition as usize];
        let batch = queue.batch.get_or_insert_with(|| APPEND.call(&[&queue.stream]));
        let carried = wire.carried.map(Carried::to_json);
        let fields = || entry::fields(wire, carried.as_deref());
        batch.arg(2 * fields().count());
        let mut bytes = 0;
        for (name, value) in fields() {
            batch.arg(name).arg(value);
            bytes += name.len() + value.len();
        }
        queue.events += u64::from(ends_event);
        queue.bytes += bytes;
        self.queued_bytes += bytes;
        let is_full = queue.bytes >= BATCH_BYTES || self.queued_bytes >= QUEUE_BYTES;
        if is_full { self.push() } else { Ok(()) }
    }

    fn push(&mut self) -> Result<()> {
        if self.queued_bytes == 0 {
            return Ok(());
        }
        let topic = self.topic.clone();
        let deadline = Instant::now() + topic.timeout;
        topic
            .retry(|connection| self.write(connection, deadline))?
            .map_or(Ok(()), |undone| Err(undone.into()))
    }

    fn flush(&mut self) -> Result<()> {
        self.push()
    }

    fn acknowledged(&self) -> Vec<u64> {
        self.queues.iter().map(|queue| queue.acknowledged).collect()
    }
}
