//! Putting messages from several partitions back in the order that they were sent.

use crate::Message;
use crate::backend::Stamp;

/// Notes messages as a consumer that [notes their order](crate::ConsumerOptions::notes_sending_order)
/// hands them over, and then sorts what was made from them by time.
#[derive(Default)]
pub struct SendingOrder {
    sent: Vec<Sent>,
    /// How many messages it has been given.
    count: u64,
    most: Option<usize>,
    /// How often it has dropped half of its messages.
    halvings: u32,
}

#[derive(Clone, Copy)]
struct Sent {
    /// How many messages came before it.
    at: u64,
    stamp: Stamp,
    /// The producer, and its sequence number.
    delivery: Option<(u64, u64)>,
}

impl SendingOrder {
    /// One that keeps an even sample of at most so many messages, and about half as many at least.
    pub fn of_at_most(most: usize) -> Self {
        Self { most: Some(most), ..Self::default() }
    }

    /// Notes the next message.
    pub fn add(&mut self, message: Message<'_>) {
        let stamp = message.received.stamp.or(self.sent.last().map(|last| last.stamp)).unwrap_or(0);
        self.note(stamp, message.received.wire.borrow().delivery());
    }

    fn note(&mut self, stamp: Stamp, delivery: Option<(u64, u64)>) {
        if is_kept(self.count, self.halvings) {
            self.sent.push(Sent { at: self.count, stamp, delivery });
        }
        self.count += 1;
        if self.most.is_some_and(|most| self.sent.len() > most) {
            self.halvings += 1;
            self.sent.retain(|sent| is_kept(sent.at, self.halvings));
        }
    }

    /// Whether it still keeps the message that had so many before it.
    pub fn keeps(&self, at: u64) -> bool {
        is_kept(at, self.halvings)
    }

    /// Sorts items, each with the count of messages that were noted before its own. Items of messages
    /// that it does not [keep](Self::keeps) come first.
    pub fn sort<T>(&mut self, items: &mut [(u64, T)]) {
        // A producer sends a batch partition by partition, so its stamps are out of order by as much.
        // No event was sent later than one that has a higher number.
        let sent = &mut self.sent;
        let mut order = Vec::from_iter((0..sent.len()).filter(|&at| sent[at].delivery.is_some()));
        order.sort_unstable_by_key(|&at| sent[at].delivery);
        for pair in order.windows(2).rev() {
            let [earlier, later] = [sent[pair[0]], sent[pair[1]]];
            if earlier.delivery.map(|(producer, _)| producer)
                == later.delivery.map(|(producer, _)| producer)
            {
                sent[pair[0]].stamp = earlier.stamp.min(later.stamp);
            }
        }
        // Other producers' ties are shuffled, since the order of reading would look like drift.
        items.sort_by_cached_key(|&(at, _)| {
            let Sent { stamp, delivery, .. } =
                sent[sent.binary_search_by_key(&at, |one| one.at).ok()?];
            Some((stamp, delivery, scattered(at)))
        });
    }
}

/// Multiples of the golden ratio, which fall evenly over all numbers.
fn scattered(at: u64) -> u64 {
    at.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn is_kept(at: u64, halvings: u32) -> bool {
    scattered(at).leading_zeros() >= halvings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_topic_is_thinned_evenly_and_put_in_order() {
        // Four partitions, which took turns, are read one after another.
        let time = |at: u64| at % 25_000 * 4 + at / 25_000;
        let mut order = SendingOrder::of_at_most(1000);
        (0..100_000).for_each(|at| order.note(time(at).into(), None));
        let mut items =
            Vec::from_iter((0..100_000).filter(|&at| order.keeps(at)).map(|at| (at, time(at))));
        order.sort(&mut items);
        assert!((500..=1000).contains(&items.len()) && items.is_sorted_by_key(|item| item.1));
        assert!(items[items.len() / 2].1.abs_diff(50_000) < 2000);
    }
}
