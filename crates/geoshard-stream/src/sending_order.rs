//! Putting messages from several partitions back in the order that they were sent.

use crate::Message;
use crate::backend::Stamp;

/// Notes messages as a [consumer of the newest](crate::ConsumerOptions::last) hands them over, and
/// then sorts what was made from them by time.
#[derive(Default)]
pub struct SendingOrder(Vec<Sent>);

#[derive(Clone, Copy)]
struct Sent {
    stamp: Stamp,
    /// The producer, and its sequence number.
    delivery: Option<(u64, u64)>,
}

impl SendingOrder {
    /// Notes the next message.
    pub fn add(&mut self, message: Message<'_>) {
        let stamp = message.received.stamp.or(self.0.last().map(|last| last.stamp)).unwrap_or(0);
        self.0.push(Sent { stamp, delivery: message.received.wire.borrow().delivery() });
    }

    /// Sorts items, each with the count of messages that were noted before its own.
    ///
    /// # Panics
    /// If a count is past the messages that were noted.
    pub fn sort<T>(&mut self, items: &mut [(u64, T)]) {
        // A producer sends a batch partition by partition, so its stamps are out of order by as much.
        // No event was sent later than one that has a higher number.
        let mut order =
            Vec::from_iter((0..self.0.len()).filter(|&at| self.0[at].delivery.is_some()));
        order.sort_unstable_by_key(|&at| self.0[at].delivery);
        for pair in order.windows(2).rev() {
            let [earlier, later] = [self.0[pair[0]], self.0[pair[1]]];
            if earlier.delivery.map(|(producer, _)| producer)
                == later.delivery.map(|(producer, _)| producer)
            {
                self.0[pair[0]].stamp = earlier.stamp.min(later.stamp);
            }
        }
        // Other producers' ties are shuffled, since the order of reading would look like drift.
        items.sort_by_cached_key(|&(at, _)| {
            let Sent { stamp, delivery } = self.0[at as usize];
            (stamp, delivery, at.wrapping_mul(0x9e37_79b9_7f4a_7c15))
        });
    }
}
