//! A topic of one partition that belongs to another: its plan and journal, dead letters or leases.

use std::fmt;

use super::Kafka;
use super::admin::Shape;
use super::durability::FOR_EVER;
use super::sink::KafkaSink;
use crate::TopicError;
use crate::backend::{Backend, Log, Sink, Source};
use crate::error::Result;
use crate::wire::Wire;

/// A side topic's messages stay this small, whatever the broker would take.
const MESSAGE_BYTES: usize = 256 << 10;

pub(super) struct SideTopic {
    pub(super) topic: Kafka,
    pub(super) owner: Kafka,
}

impl SideTopic {
    /// `None` also if this user may not see it.
    pub(super) fn existing_shape(&self) -> Option<Shape> {
        self.topic.shape().ok().flatten()
    }

    /// If it is missing, it is created with these settings, and as safe from a lost broker as its owner.
    pub(super) fn open_sink(&self, configs: &[(&str, &str)]) -> Result<KafkaSink> {
        if self.topic.shape()?.is_none() {
            self.topic.create_like(
                &self.owner,
                1,
                |name| name == "min.insync.replicas",
                configs,
            )?;
        }
        KafkaSink::open(&self.topic, 1, MESSAGE_BYTES)
    }
}

impl Log for SideTopic {
    fn open_reader(&self) -> Result<Option<Box<dyn Source>>> {
        self.topic.shape()?.map(|_| self.topic.open_source(1, None)).transpose()
    }

    fn append(&self, values: &dyn Fn(usize) -> Vec<Vec<u8>>) -> Result<()> {
        let mut sink = self.open_sink(&FOR_EVER)?;
        for value in values(sink.message_limit().min(MESSAGE_BYTES).saturating_sub(128)) {
            sink.send(0, &Wire { value: &value, ..Wire::default() }, true)?;
        }
        sink.flush()?;
        let refused = sink.take_refused().pop();
        refused.map_or(Ok(()), |(_, reason)| Err(TopicError::refused(self, reason)))
    }
}

impl fmt::Display for SideTopic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.topic.fmt(f)
    }
}
