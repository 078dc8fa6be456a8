//! The one interface to every kind of topic.

use std::ffi::OsStr;
use std::fmt;

use geoshard_core::Plan;

use crate::directory::Directory;
use crate::{Envelopes, TopicError};

/// What a kind of topic provides.
pub(crate) trait Backend: fmt::Display + Send + Sync {
    fn stored_plan(&self) -> Result<Option<Plan>, TopicError>;
    /// Creates the topic with `plan` if it is missing. Gives the plan that it has.
    fn open_sink(&self, plan: &Plan) -> Result<(Plan, Box<dyn Sink>), TopicError>;
    fn open_source(&self, partitions: Vec<u32>) -> Result<Box<dyn Source>, TopicError>;
}

pub(crate) trait Sink: Send {
    fn send(&mut self, envelopes: &Envelopes) -> Result<(), TopicError>;
    fn flush(&mut self) -> Result<(), TopicError>;
    fn finish(&mut self) -> Result<(), TopicError>;
    fn remove_if_empty(&mut self) -> Result<(), TopicError>;
    fn acknowledged(&self) -> &[u64];
}

pub(crate) trait Source: Send {
    fn next_message(&mut self) -> Result<Option<Message<'_>>, TopicError>;
}

/// Numbered partitions, each in order, and the plan that routes to them.
pub struct Topic(Box<dyn Backend>);

/// Appends records to a topic.
pub struct Producer {
    plan: Plan,
    sink: Box<dyn Sink>,
}

/// Reads a topic's records, each partition in order.
pub struct Consumer(Box<dyn Source>);

/// One record as it was produced.
#[derive(Debug, Clone, Copy)]
pub struct Message<'a> {
    pub(crate) partition: u32,
    pub(crate) value: &'a [u8],
}

impl Topic {
    /// The topic at an address, which is the path of a directory. It need not exist yet.
    ///
    /// # Errors
    /// If the address is a URL, empty or `-`.
    pub fn at(address: impl AsRef<OsStr>) -> Result<Self, TopicError> {
        let address = address.as_ref();
        let text = address.to_string_lossy();
        // Only the scheme is repeated, since a URL may hold a password.
        match text.split_once("://") {
            Some((scheme, _)) => Err(TopicError::NotATopic(format!(
                "{scheme}:// is not a kind of topic: give a directory"
            ))),
            None if matches!(&*text, "" | "-") => {
                Err(TopicError::NotATopic("a topic is a directory: give its path".into()))
            }
            None => Ok(Self(Box::new(Directory::new(address.into())))),
        }
    }

    /// The plan that the topic was created with, or `None` if it does not exist yet.
    ///
    /// # Errors
    /// If the plan cannot be read, or something else is at the address.
    pub fn stored_plan(&self) -> Result<Option<Plan>, TopicError> {
        self.0.stored_plan()
    }

    /// Opens the topic for writing, and creates it with `plan` if it is missing.
    ///
    /// # Errors
    /// If it has another plan, or another producer has it locked.
    pub fn producer(&self, plan: &Plan) -> Result<Producer, TopicError> {
        let (stored, sink) = self.0.open_sink(plan)?;
        if stored.id() != plan.id() {
            return Err(TopicError::Conflict(format!(
                "{self} has plan {}, and the plan {} conflicts with it: keys would move and lose their order",
                stored.id(),
                plan.id()
            )));
        }
        Ok(Producer { plan: stored, sink })
    }

    /// Reads every partition, up to where each ends now.
    ///
    /// # Errors
    /// If the topic does not exist or cannot be read.
    pub fn consumer(&self) -> Result<Consumer, TopicError> {
        self.consumer_of(&Vec::from_iter(0..self.existing_plan()?.partitions()))
    }

    /// Reads only these partitions, up to where each ends now.
    ///
    /// # Errors
    /// If the topic does not exist, cannot be read, or lacks one of them.
    pub fn consumer_of(&self, partitions: &[u32]) -> Result<Consumer, TopicError> {
        let count = self.existing_plan()?.partitions();
        if let Some(absent) = partitions.iter().find(|&&partition| partition >= count) {
            return Err(TopicError::NotATopic(format!(
                "{self} has partitions 0 to {}, not {absent}",
                count - 1
            )));
        }
        let mut partitions = partitions.to_vec();
        partitions.sort_unstable();
        partitions.dedup();
        self.0.open_source(partitions).map(Consumer)
    }

    fn existing_plan(&self) -> Result<Plan, TopicError> {
        self.stored_plan()?
            .ok_or_else(|| TopicError::NotATopic(format!("there is no topic at {self}")))
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Producer {
    /// The topic's plan.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Queues envelopes, and writes when the queue is full. End with [`finish`](Self::finish).
    ///
    /// # Errors
    /// If they were routed by another plan, or a write fails.
    pub fn send(&mut self, envelopes: &Envelopes) -> Result<(), TopicError> {
        if let Some(stray) = envelopes.iter().find(|envelope| envelope.plan_id() != self.plan.id())
        {
            let (theirs, ours) = (stray.plan_id(), self.plan.id());
            return Err(TopicError::Conflict(format!(
                "a record was routed by plan {theirs}, but the topic has plan {ours}"
            )));
        }
        self.sink.send(envelopes)
    }

    /// Makes all that was sent visible to consumers.
    ///
    /// # Errors
    /// If a write fails.
    pub fn flush(&mut self) -> Result<(), TopicError> {
        self.sink.flush()
    }

    /// Flushes, and waits until all that was sent is durable.
    ///
    /// # Errors
    /// If a write fails.
    pub fn finish(&mut self) -> Result<(), TopicError> {
        self.sink.finish()
    }

    /// Removes the topic if it holds no record, so that a failed first run does not fix its plan.
    ///
    /// # Errors
    /// If it cannot be removed.
    pub fn remove_if_empty(mut self) -> Result<(), TopicError> {
        self.sink.flush()?;
        self.sink.remove_if_empty()
    }

    /// How many of this producer's records each partition has taken, also after an error.
    pub fn acknowledged(&self) -> &[u64] {
        self.sink.acknowledged()
    }
}

impl Consumer {
    /// The next record, or `None` at the end.
    ///
    /// # Errors
    /// If it cannot be read. After [`TopicError::Unreadable`] the next call goes on past that record.
    pub fn next_message(&mut self) -> Result<Option<Message<'_>>, TopicError> {
        self.0.next_message()
    }
}

impl<'a> Message<'a> {
    /// The partition that it was read from.
    pub fn partition(self) -> u32 {
        self.partition
    }

    /// The record, untouched.
    pub fn value(self) -> &'a [u8] {
        self.value
    }
}
