//! Membership of a consumer group.
//!
//! librdkafka holds a rebalance until it is answered. So the callback only notes it, and the answer
//! waits until the user has flushed and committed.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};

use super::context::{LastError, lock};

/// How long leaving may take. With a dead broker it would take a whole session.
const LEAVING: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Membership {
    pub(super) last_error: LastError,
    pub(super) unanswered: Mutex<VecDeque<Change>>,
    is_leaving: AtomicBool,
}

pub(super) struct Change {
    pub(super) is_gain: bool,
    pub(super) partitions: TopicPartitionList,
}

impl Change {
    pub(super) fn numbers(&self) -> Vec<u32> {
        self.partitions.elements().iter().map(|element| element.partition() as u32).collect()
    }

    fn answer(&self, consumer: &BaseConsumer<Membership>) {
        // It is closing, so there is no one to tell.
        let _ = match self.is_gain {
            true => consumer.incremental_assign(&self.partitions),
            false => consumer.incremental_unassign(&self.partitions),
        };
    }
}

impl ClientContext for Membership {
    fn error(&self, error: KafkaError, reason: &str) {
        self.last_error.error(error, reason);
    }

    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        self.last_error.log(level, facility, line);
    }
}

impl ConsumerContext for Membership {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        kind: RDKafkaRespErr,
        list: &mut TopicPartitionList,
    ) {
        let is_gain = kind == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        let change = Change { is_gain, partitions: list.clone() };
        match self.is_leaving.load(Relaxed) {
            true => change.answer(consumer),
            false => lock(&self.unanswered).push_back(change),
        }
    }
}

/// A consumer that leaves its group when dropped, in bounded time.
pub(super) struct Member(Option<BaseConsumer<Membership>>);

impl From<BaseConsumer<Membership>> for Member {
    fn from(consumer: BaseConsumer<Membership>) -> Self {
        Self(Some(consumer))
    }
}

impl Deref for Member {
    type Target = BaseConsumer<Membership>;

    fn deref(&self) -> &Self::Target {
        self.0.as_ref().expect("only a drop takes it")
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let Some(consumer) = self.0.take() else { return };
        let (left, has_left) = mpsc::channel::<()>();
        std::thread::spawn(move || {
            consumer.context().is_leaving.store(true, Relaxed);
            let unanswered = std::mem::take(&mut *lock(&consumer.context().unanswered));
            unanswered.iter().for_each(|change| change.answer(&consumer));
            // Its own drop polls in steps of 100 ms.
            let is_closing = consumer.close_queue().is_ok();
            while is_closing && !consumer.closed() {
                consumer.poll(Duration::from_millis(2));
            }
            drop((consumer, left));
        });
        let _ = has_left.recv_timeout(LEAVING);
    }
}
