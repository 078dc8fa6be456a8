//! Strategies with no key, which keep no order.

use std::num::NonZeroU32;

use super::{Assignment, Plan, Route};
use crate::hash::scramble;

/// How records with no key are assigned to partitions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keyless {
    /// A counter from 0, modulo the partitions.
    RoundRobin,
    /// Any partition, each time.
    Random,
    /// Any other partition, each time that this many bytes have gone to one.
    Sticky(NonZeroU32),
}

impl Keyless {
    /// The batch of Kafka's Java client.
    pub const USUAL_BATCH_BYTES: NonZeroU32 = NonZeroU32::new(16 << 10).unwrap();
}

/// Assigns one producer's records to partitions, under a plan that has no key.
#[derive(Debug, Clone)]
pub struct KeylessPartitioner {
    rule: Option<Keyless>,
    partitions: u64,
    seed: u64,
    draws: u64,
    /// The sticky partition, and the bytes that it still takes.
    sticky: Option<(u64, u64)>,
}

impl Plan {
    /// The same seed gives the same partitions. Under a plan with keys, a partitioner changes nothing.
    pub fn keyless_partitioner(&self, seed: u64) -> KeylessPartitioner {
        let rule = if let Assignment::Keyless(rule) = self.assignment { Some(rule) } else { None };
        // Scrambled, or seeds that differ by its step would give the same sequence.
        KeylessPartitioner {
            rule,
            partitions: self.partitions().into(),
            seed: scramble(seed, 0),
            draws: 0,
            sticky: None,
        }
    }
}

impl KeylessPartitioner {
    /// Gives the next record, of this many bytes, its partition.
    #[inline]
    pub fn assign(&mut self, route: &mut Route, bytes: usize) {
        route.partition = self.partition(bytes).unwrap_or(route.partition);
    }

    /// The partition of the next record, or `None` if its key decides that.
    #[inline]
    pub fn partition(&mut self, bytes: usize) -> Option<u32> {
        let (rule, count) = (self.rule?, self.partitions);
        let mut draw = || {
            self.draws += 1;
            if rule == Keyless::RoundRobin {
                self.draws - 1
            } else {
                scramble(self.seed, self.draws)
            }
        };
        let Keyless::Sticky(batch) = rule else { return Some((draw() % count) as u32) };
        let (partition, room) = match self.sticky {
            Some((partition, room @ 1..)) => (partition, room),
            Some((last, _)) => {
                ((last + 1 + draw() % (count - 1).max(1)) % count, batch.get().into())
            }
            None => (draw() % count, batch.get().into()),
        };
        self.sticky = Some((partition, room.saturating_sub(bytes as u64)));
        Some(partition as u32)
    }
}
