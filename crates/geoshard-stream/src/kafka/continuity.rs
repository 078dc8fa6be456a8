//! Telling a partition's next message from a gap, and from offsets that have gone backwards.
//!
//! librdkafka moves to the first offset by itself when the one that it wants is out of range, and
//! says nothing. So each offset is compared with the one that should have come. It may also give a
//! message again that is still in the log, as when a rebalance pauses a partition in the middle of a poll.

use rdkafka::message::{BorrowedMessage, Message};

use super::native::leader_epoch;
use super::offsets::at;
use crate::backend::Event;

/// Tells a message from one that took its offset after a truncation.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub(super) struct Fingerprint {
    pub(super) offset: u64,
    /// Enough by itself, unless the cluster was restored or is too old to have one.
    leader_epoch: i32,
    time_ms: Option<i64>,
    bytes: usize,
}

impl Fingerprint {
    #[inline]
    pub(super) fn of(message: &BorrowedMessage<'_>) -> Self {
        Self {
            offset: message.offset() as u64,
            leader_epoch: leader_epoch(message),
            time_ms: message.timestamp().to_millis(),
            bytes: message.payload_len(),
        }
    }
}

/// Where one partition is being read.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Expected {
    pub(super) next: u64,
    /// Messages from here up to `next` were reported as trimmed. Some may have been fetched just before.
    reported_from: Option<u64>,
    /// Whether librdkafka's position is from this run of offsets, and not from before a seek.
    pub(super) has_position: bool,
    /// The last message that was given. While the log has it, it has all before it unchanged.
    pub(super) last: Option<Fingerprint>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Arrival {
    Next,
    /// Retention, compaction or a transaction's markers. Only the first is a loss.
    AfterGap,
    /// It was given, or reported as trimmed.
    Known,
    Backwards,
}

impl Expected {
    pub(super) fn new(next: u64) -> Self {
        Self { next, reported_from: None, has_position: false, last: None }
    }

    pub(super) fn classify(&self, message: Fingerprint) -> Arrival {
        match message.offset.cmp(&self.next) {
            std::cmp::Ordering::Equal => Arrival::Next,
            std::cmp::Ordering::Greater => Arrival::AfterGap,
            _ if self.reported_from.is_some_and(|from| from <= message.offset) => Arrival::Known,
            _ if self.last == Some(message) => Arrival::Known,
            _ => Arrival::Backwards,
        }
    }

    pub(super) fn after(message: Fingerprint) -> Self {
        Self { has_position: true, last: Some(message), ..Self::new(message.offset + 1) }
    }

    /// Moves up to the partition's first offset, and gives the event if that passes anything.
    pub(super) fn trim_to(&mut self, partition: u32, first: u64) -> Option<Event> {
        let count = first.checked_sub(self.next).filter(|&count| count > 0)?;
        self.reported_from.get_or_insert(self.next);
        self.next = first;
        Some(Event::Trimmed { partition, count, to: at(first) })
    }
}

#[cfg(test)]
mod tests {
    use super::Arrival::*;
    use super::*;

    fn message(offset: u64) -> Fingerprint {
        Fingerprint { offset, ..Fingerprint::default() }
    }

    #[test]
    fn a_message_that_was_fetched_before_its_trim_is_no_rewind() {
        let mut expected = Expected::after(message(9));
        assert!(expected.trim_to(0, 10).is_none());
        assert!(matches!(expected.trim_to(0, 25), Some(Event::Trimmed { count: 15, .. })));
        let arrivals = [8, 10, 24, 25, 26].map(|offset| expected.classify(message(offset)));
        assert_eq!(arrivals, [Backwards, Known, Known, Next, AfterGap]);
    }

    #[test]
    fn the_last_message_again_is_no_rewind_but_another_in_its_place_is() {
        let (last, expected) = (message(9), Expected::after(message(9)));
        assert_eq!(expected.classify(last), Known);
        for other in [
            Fingerprint { leader_epoch: 1, ..last },
            Fingerprint { time_ms: Some(1), ..last },
            Fingerprint { bytes: 1, ..last },
        ] {
            assert_eq!(expected.classify(other), Backwards);
        }
    }
}
