//! Messages that a reader keeps until it knows which of them are dead letters.

use geoshard_core::Rejection;

use crate::carried::Carried;
use crate::message::whereabouts;
use crate::{DeadLetter, Message, Topic};

/// Copies of messages, in little more than their own bytes.
#[derive(Default)]
pub struct HeldMessages {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    /// Each with the index of the first of a run of messages that are its own.
    topics: Vec<(usize, Topic)>,
}

struct Entry {
    /// Where its value starts, where what it carries starts, and where that ends.
    marks: [usize; 3],
    partition: u32,
    offset: u64,
}

impl HeldMessages {
    /// Keeps one more, and gives its index.
    #[inline]
    pub fn push(&mut self, message: Message<'_>) -> usize {
        let (index, start, wire) = (self.entries.len(), self.bytes.len(), &message.received.wire);
        if !self
            .topics
            .last()
            .is_some_and(|(_, last)| std::sync::Arc::ptr_eq(&last.0, &message.topic.0))
        {
            self.topics.push((index, message.topic.clone()));
        }
        self.bytes.extend_from_slice(&wire.value);
        self.bytes.extend_from_slice(&wire.carried);
        let marks = [start, start + wire.value.len(), self.bytes.len()];
        self.entries.push(Entry {
            marks,
            partition: message.partition(),
            offset: message.offset(),
        });
        index
    }

    /// The bytes of their values, keys and headers.
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The value of one.
    #[inline]
    pub fn value(&self, index: usize) -> &[u8] {
        let [start, end, _] = self.entries[index].marks;
        &self.bytes[start..end]
    }

    /// As [`DeadLetter::of_message`].
    pub fn letter(&self, index: usize, rejection: &Rejection) -> DeadLetter {
        let Entry { marks: [_, start, end], partition, offset } = self.entries[index];
        let (_, topic) =
            &self.topics[self.topics.partition_point(|(first, _)| *first <= index) - 1];
        DeadLetter::new(
            whereabouts(topic, partition, offset),
            rejection,
            self.value(index).to_vec(),
        )
        .carrying(Carried::of(&self.bytes[start..end]))
    }
}
