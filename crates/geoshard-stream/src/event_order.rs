//! Which of two events was sent later, for a reader that keeps the last of each id.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use crate::Message;
use crate::backend::Stamp;

const NONE: usize = usize::MAX;

/// Notes the events that one consumer hands over, and then ranks them in the order that they were sent.
///
/// One producer's events keep their order, in whichever partitions and topics of a migration they are. So do
/// one partition's, unless that contradicts a producer's. Other events go by their times.
#[derive(Default)]
pub struct EventOrder {
    events: Vec<Event>,
    /// The last event of each partition, by its topic's place in the chain and its number.
    tails: HashMap<(usize, u32), usize>,
}

struct Event {
    stamp: Stamp,
    /// The producer and its sequence number, where the stamp does not hold them.
    delivery: Option<(u64, u64)>,
    next_in_partition: usize,
    /// An earlier event of its partition has no rank yet.
    is_behind: bool,
}

impl EventOrder {
    /// Notes the next event.
    pub fn add(&mut self, message: Message<'_>) {
        let (received, delivery) = (message.received, message.received.wire.borrow().delivery());
        let partition = (received.hops, received.partition);
        if message.topic.0.is_broker() {
            return self.push(partition, received.sent_ms().unwrap_or(0).into(), delivery);
        }
        // In a directory, one producer writes at a time, and each has a higher id than the last.
        let (run, sequence) = delivery.unwrap_or_default();
        let stamp =
            (received.hops as Stamp) << 120 | Stamp::from(run) << 64 | Stamp::from(sequence);
        self.push(partition, stamp, None);
    }

    fn push(&mut self, partition: (usize, u32), stamp: Stamp, delivery: Option<(u64, u64)>) {
        let (index, tail) = (self.events.len(), self.tails.insert(partition, self.events.len()));
        tail.inspect(|&tail| self.events[tail].next_in_partition = index);
        let is_behind = tail.is_some();
        self.events.push(Event { stamp, delivery, next_in_partition: NONE, is_behind });
    }

    /// For each event that was noted, how many were sent before it.
    pub fn ranks(self) -> Vec<u64> {
        let (mut events, unranked) = (self.events, u64::MAX);
        let count = events.len();
        let mut sent = Vec::from_iter((0..count).filter(|&at| events[at].delivery.is_some()));
        sent.sort_unstable_by_key(|&at| (events[at].delivery, at));
        // `is_waiting`: an earlier event of its producer has no rank yet.
        let (mut next_sent, mut is_waiting) = (vec![NONE; count], vec![false; count]);
        let producer = |at: usize| events[at].delivery.map(|(producer, _)| producer);
        for pair in sent.windows(2).filter(|pair| producer(pair[0]) == producer(pair[1])) {
            (next_sent[pair[0]], is_waiting[pair[1]]) = (pair[1], true);
        }
        // An event that is still behind in its partition comes up only when no other can, which takes two
        // producers whose batches have crossed, or a batch that was sent twice.
        let turn =
            |events: &[Event], at: usize| Reverse((events[at].is_behind, events[at].stamp, at));
        let is_first = |at: &usize| {
            !is_waiting[*at] && (events[*at].delivery.is_some() || !events[*at].is_behind)
        };
        let mut due =
            BinaryHeap::from_iter((0..count).filter(is_first).map(|at| turn(&events, at)));
        let (mut ranks, mut rank) = (vec![unranked; count], 0);
        while let Some(Reverse((.., at))) = due.pop() {
            if ranks[at] != unranked {
                continue;
            }
            (ranks[at], rank) = (rank, rank + 1);
            let followers = [events[at].next_in_partition, next_sent[at]];
            events.get_mut(followers[0]).into_iter().for_each(|next| next.is_behind = false);
            is_waiting.get_mut(followers[1]).into_iter().for_each(|next| *next = false);
            let is_free = |next: &usize| is_waiting.get(*next) == Some(&false);
            due.extend(followers.into_iter().filter(is_free).map(|next| turn(&events, next)));
        }
        ranks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A partition, a time, and a delivery id.
    type Noted = (u32, Stamp, Option<(u64, u64)>);

    fn ranks(events: &[Noted]) -> Vec<u64> {
        let mut order = EventOrder::default();
        events.iter().for_each(|&(partition, time, id)| order.push((0, partition), time, id));
        order.ranks()
    }

    #[test]
    fn producers_and_partitions_outrank_clocks() {
        // A batch is stamped partition by partition.
        let batch = [
            (0, 10, Some((7, 1))),
            (0, 10, Some((7, 3))),
            (1, 11, Some((7, 0))),
            (1, 11, Some((7, 2))),
        ];
        assert_eq!(ranks(&batch), [1, 3, 0, 2]);
        // Other producers, one of them with a slow clock.
        assert_eq!(
            ranks(&[(0, 10, None), (0, 5, None), (0, 30, None), (1, 20, None)]),
            [0, 1, 3, 2]
        );
    }

    #[test]
    fn each_producer_keeps_its_order_however_batches_cross() {
        let mut rng = fastrand::Rng::with_seed(11);
        for _ in 0..500 {
            let event = |n| (rng.u32(..3), rng.u128(..9), (n % 4 > 0).then_some((n % 4, n)));
            let mut events: Vec<Noted> = (0..20).map(event).collect();
            rng.shuffle(&mut events);
            let mut ranked = Vec::from_iter(ranks(&events).into_iter().zip(events));
            ranked.sort_unstable();
            assert!(ranked.iter().map(|(rank, _)| *rank).eq(0..20));
            for producer in 1..4 {
                let own =
                    ranked.iter().filter_map(|(_, (.., id))| id.filter(|id| id.0 == producer));
                assert!(own.is_sorted());
            }
        }
    }
}
