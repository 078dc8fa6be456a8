use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::Message;
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer, ProducerContext};

use super::Kafka;
use super::context::{LastError, lock};
use super::record::{receive, record};
use super::settings::{Role, bad_setting};
use crate::TopicError;
use crate::backend::{Received, Sink, now_ms};
use crate::error::Result;
use crate::wire::{OwnedWire, Wire};

/// librdkafka's default for `message.max.bytes` and `batch.size`.
const USUAL_BATCH_BYTES: usize = 1_000_000;
const SENDS_A_POLL: u64 = 256;

pub(super) struct KafkaSink {
    topic: Kafka,
    producer: BaseProducer<Deliveries>,
    limit: usize,
    partitions: Vec<Outstanding>,
    sent: u64,
}

#[derive(Clone)]
struct Outstanding {
    sent: u64,
    /// How many had been answered at `since`, when that last grew or nothing was waiting.
    answered: u64,
    since: Option<Instant>,
}

struct Deliveries {
    last_error: LastError,
    partitions: Vec<Answers>,
    refused: Mutex<Vec<(OwnedWire, String)>>,
    failure: Mutex<Option<KafkaError>>,
}

#[derive(Default)]
struct Answers {
    messages: AtomicU64,
    events: AtomicU64,
}

impl ClientContext for Deliveries {
    fn error(&self, error: KafkaError, reason: &str) {
        self.last_error.error(error, reason);
    }

    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        self.last_error.log(level, facility, line);
    }
}

const COPY: usize = 2;

impl ProducerContext for Deliveries {
    /// 1 for the last message of an event, and [`COPY`] for a copy's.
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, kind: usize) {
        let (Ok(message) | Err((_, message))) = result;
        let Some(answers) = self.partitions.get(message.partition() as usize) else { return };
        answers.messages.fetch_add(1, Relaxed);
        match result {
            Ok(_) => _ = answers.events.fetch_add((kind == 1).into(), Relaxed),
            Err((error, _)) => {
                let mut refused = Received::default();
                receive(message, &mut refused);
                self.fail(error, refused.wire, kind);
            }
        }
    }
}

impl Deliveries {
    /// A halo copy or a retraction can be no dead letter, since a replay would make an event of it. So its refusal stops the producer.
    fn fail(&self, error: &KafkaError, message: OwnedWire, kind: usize) {
        use RDKafkaErrorCode::*;
        match error.rdkafka_error_code() {
            Some(
                code @ (MessageSizeTooLarge | MessageBatchTooLarge | InvalidRecord
                | InvalidTimestamp),
            ) if kind != COPY => {
                lock(&self.refused).push((message, format!("the broker refused it: {code}")));
            }
            _ => drop(lock(&self.failure).get_or_insert_with(|| error.clone())),
        }
    }
}

impl KafkaSink {
    pub(super) fn open(topic: &Kafka, partitions: u32, message_bytes: usize) -> Result<Self> {
        let limits = [topic.max_message_bytes()?, topic.settings.number("message.max.bytes")];
        let limit = limits.into_iter().flatten().fold(1_000_000_000, usize::min);
        // The broker's limit is on a batch, so small messages must not add up past it either.
        let largest = limit.min(message_bytes.max(USUAL_BATCH_BYTES)).max(1000);
        let batch = topic.settings.number("batch.size").unwrap_or(USUAL_BATCH_BYTES).min(largest);
        let mut config = topic.settings.config(Role::Producer);
        config.set("message.max.bytes", largest.to_string()).set("batch.size", batch.to_string());
        let queue = config.get("queue.buffering.max.kbytes").and_then(|size| size.parse().ok());
        config.set("queue.buffering.max.kbytes", queue.unwrap_or(0).max(largest / 512).to_string());
        let deliveries = Deliveries {
            last_error: LastError::default(),
            partitions: (0..partitions).map(|_| Answers::default()).collect(),
            refused: Mutex::default(),
            failure: Mutex::default(),
        };
        let producer: BaseProducer<_> =
            config.create_with_context(deliveries).map_err(bad_setting)?;
        producer.context().last_error.give_token(topic, producer.client())?;
        // Without this, the first messages wait up to a second for librdkafka's own scan.
        let _ = producer
            .client()
            .fetch_metadata(Some(&topic.name), topic.timeout.min(Duration::from_secs(2)));
        let partitions =
            vec![Outstanding { sent: 0, answered: 0, since: None }; partitions as usize];
        Ok(Self { topic: topic.clone(), producer, limit, partitions, sent: 0 })
    }

    /// Takes the broker's answers. Says whether any message still waits for one.
    fn serve(&mut self, wait: Duration) -> Result<bool> {
        // With no time to wait, a poll serves one batch's answers.
        loop {
            let before = self.producer.in_flight_count();
            self.producer.poll(Duration::ZERO);
            if self.producer.in_flight_count() >= before {
                break;
            }
        }
        let (deliveries, now) = (self.producer.context(), Instant::now());
        deliveries.last_error.give_token(&self.topic, self.producer.client())?;
        if let Some((_, reason)) = self.producer.client().fatal_error() {
            return Err(TopicError::refused(&self.topic, reason));
        }
        if let Some(error) = &*lock(&deliveries.failure) {
            return Err(TopicError::refused(&self.topic, error.clone()));
        }
        let mut is_waiting = false;
        for (outstanding, answers) in self.partitions.iter_mut().zip(&deliveries.partitions) {
            let answered = answers.messages.load(Relaxed);
            if std::mem::replace(&mut outstanding.answered, answered) != answered {
                outstanding.since = None;
            }
            if answered < outstanding.sent {
                is_waiting = true;
                if now - *outstanding.since.get_or_insert(now) > self.topic.timeout {
                    return Err(deliveries.last_error.unavailable(&self.topic));
                }
            }
        }
        if is_waiting && !wait.is_zero() {
            std::thread::sleep(wait);
        }
        Ok(is_waiting)
    }
}

impl Sink for KafkaSink {
    fn send(&mut self, partition: u32, wire: &Wire<'_>, ends_event: bool) -> Result<()> {
        let kind = if wire.is_copy() { COPY } else { ends_event.into() };
        let now = wire.carried.map_or(0, |_| now_ms());
        loop {
            let record = record(&self.topic.name, wire, now, kind).partition(partition as i32);
            match self.producer.send(record).map_err(|(error, _)| error) {
                Ok(()) => break,
                Err(KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull)) => {
                    self.serve(Duration::from_millis(2))?;
                }
                Err(error) => {
                    self.producer.context().fail(&error, wire.into(), kind);
                    return self.push();
                }
            }
        }
        self.partitions[partition as usize].sent += 1;
        self.sent += 1;
        if self.sent.is_multiple_of(SENDS_A_POLL) { self.push() } else { Ok(()) }
    }

    fn push(&mut self) -> Result<()> {
        self.serve(Duration::ZERO).map(drop)
    }

    fn flush(&mut self) -> Result<()> {
        while self.serve(Duration::ZERO)? {
            // Its own flush does not wait out `linger.ms`. A timeout here is no failure.
            let _ = self.producer.flush(Duration::from_millis(2));
        }
        Ok(())
    }

    fn acknowledged(&self) -> Vec<u64> {
        self.producer
            .context()
            .partitions
            .iter()
            .map(|answers| answers.events.load(Relaxed))
            .collect()
    }

    fn take_refused(&mut self) -> Vec<(OwnedWire, String)> {
        std::mem::take(&mut lock(&self.producer.context().refused))
    }

    fn message_limit(&self) -> usize {
        self.limit
    }
}
