//! Telling a partition's next message from a gap, and from offsets that have gone backwards.
//!
//! librdkafka moves to the first offset by itself when the one that it wants is out of range, and
//! says nothing. So each offset is compared with the one that should have come.

use super::offsets::at;
use crate::backend::Event;

/// Where one partition is being read.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Expected {
    pub(super) next: u64,
    /// Messages from here up to `next` were reported as trimmed. Some may have been fetched just before.
    reported_from: Option<u64>,
    /// Whether librdkafka's position is from this run of offsets, and not from before a seek.
    pub(super) has_position: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Arrival {
    Next,
    /// Retention, compaction or a transaction's markers. Only the first is a loss.
    AfterGap,
    Reported,
    Backwards,
}

impl Expected {
    pub(super) fn new(next: u64) -> Self {
        Self { next, reported_from: None, has_position: false }
    }

    pub(super) fn classify(&self, offset: u64) -> Arrival {
        match offset.cmp(&self.next) {
            std::cmp::Ordering::Equal => Arrival::Next,
            std::cmp::Ordering::Greater => Arrival::AfterGap,
            _ if self.reported_from.is_some_and(|from| from <= offset) => Arrival::Reported,
            _ => Arrival::Backwards,
        }
    }

    pub(super) fn after_message(offset: u64) -> Self {
        Self { next: offset + 1, reported_from: None, has_position: true }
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
    use super::*;

    #[test]
    fn a_message_that_was_fetched_before_its_trim_is_no_rewind() {
        let mut expected = Expected::after_message(9);
        assert!(expected.trim_to(0, 10).is_none());
        assert!(matches!(expected.trim_to(0, 25), Some(Event::Trimmed { count: 15, .. })));
        let arrivals = [9, 10, 24, 25, 26].map(|offset| expected.classify(offset));
        use Arrival::*;
        assert_eq!(arrivals, [Backwards, Reported, Reported, Next, AfterGap]);
    }
}
