use std::time::{Duration, Instant};

use redis::Cmd;

use super::entry::{KEY, VALUE};
use super::{Redis, Server, script};
use crate::TopicError;
use crate::backend::Sink;
use crate::error::Result;
use crate::wire::Wire;

const APPEND: &str = include_str!("append.lua");

/// A script holds the server up while it runs, so one partition's batch stays small.
const BATCH_BYTES: usize = 256 << 10;
const QUEUE_BYTES: usize = 8 << 20;

pub(super) struct RedisSink {
    topic: Redis,
    server: Server,
    queues: Vec<Queue>,
    queued_bytes: usize,
}

struct Queue {
    stream: String,
    batch: Option<Cmd>,
    bytes: usize,
    events: u64,
    acknowledged: u64,
}

impl RedisSink {
    pub(super) fn new(topic: &Redis, streams: impl IntoIterator<Item = String>) -> Self {
        let queue = |stream| Queue { stream, batch: None, bytes: 0, events: 0, acknowledged: 0 };
        let queues = streams.into_iter().map(queue).collect();
        Self { topic: topic.clone(), server: Server::new(topic), queues, queued_bytes: 0 }
    }

    fn write(&mut self, partition: usize) -> Result<()> {
        let queue = &mut self.queues[partition];
        let Some(batch) = &queue.batch else { return Ok(()) };
        let (mut run, mut is_logged): (String, bool) = self.server.run(batch)?;
        let deadline = Instant::now() + self.topic.timeout;
        while !is_logged {
            if Instant::now() >= deadline {
                return Err(TopicError::Unavailable(format!(
                    "{} cannot write its log in time",
                    self.topic
                )));
            }
            std::thread::sleep(Duration::from_millis(1));
            let answer: (String, bool) = self.server.run(&script(APPEND, &[&queue.stream]))?;
            // A server that has restarted since may have lost the batch.
            (run, is_logged) = if answer.0 == run { answer } else { self.server.run(batch)? };
        }
        queue.batch = None;
        queue.acknowledged += std::mem::take(&mut queue.events);
        self.queued_bytes -= std::mem::take(&mut queue.bytes);
        Ok(())
    }
}

impl Sink for RedisSink {
    fn send(&mut self, partition: u32, wire: &Wire<'_>, ends_event: bool) -> Result<()> {
        let queue = &mut self.queues[partition as usize];
        let batch = queue.batch.get_or_insert_with(|| script(APPEND, &[&queue.stream]));
        let fields = || {
            let headers = wire.named_headers().map(|(name, value)| (name.as_bytes(), value));
            wire.key.map(|key| (KEY, key)).into_iter().chain(headers).chain([(VALUE, wire.value)])
        };
        batch.arg(2 * fields().count());
        let mut bytes = 0;
        for (name, value) in fields() {
            batch.arg(name).arg(value);
            bytes += name.len() + value.len();
        }
        queue.events += u64::from(ends_event);
        queue.bytes += bytes;
        self.queued_bytes += bytes;
        if queue.bytes >= BATCH_BYTES {
            self.write(partition as usize)?;
        }
        if self.queued_bytes >= QUEUE_BYTES { self.push() } else { Ok(()) }
    }

    fn push(&mut self) -> Result<()> {
        (0..self.queues.len()).try_for_each(|partition| self.write(partition))
    }

    fn flush(&mut self) -> Result<()> {
        self.push()
    }

    fn acknowledged(&self) -> Vec<u64> {
        self.queues.iter().map(|queue| queue.acknowledged).collect()
    }
}
