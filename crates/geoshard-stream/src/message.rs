use std::fmt;
use std::io::Write;

use geoshard_core::{Grid, Payload, json_line};

use crate::Topic;
use crate::backend::Received;
use crate::carried::{Carried, TOMBSTONE};
use crate::wire::{Header, Wire};

/// One event as it was produced. It displays as its topic, partition and offset.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    pub(crate) topic: &'a Topic,
    pub(crate) received: &'a Received,
}

impl<'a> Message<'a> {
    /// The partition that it was read from.
    pub fn partition(self) -> u32 {
        self.received.partition
    }

    /// How many messages the partition took before it. A chunked event has its last chunk's.
    pub fn offset(self) -> u64 {
        self.received.before.offset
    }

    /// The record, untouched.
    pub fn value(self) -> &'a [u8] {
        &self.received.wire.value
    }

    /// The value, with the header that names its schema.
    #[inline]
    pub fn payload(self) -> Payload<'a> {
        self.carried().map_or(self.value().into(), |own| own.payload(self.value()))
    }

    /// Whether its value is null, which says that the row with its [source key](Self::source_key) is gone.
    #[inline]
    pub fn is_tombstone(self) -> bool {
        self.carried().is_some_and(|own| own.is(TOMBSTONE))
    }

    /// Whether it only tells this partition that it no longer holds a row. The event itself is in another.
    #[inline]
    pub fn is_retraction(self) -> bool {
        self.received.wire.header(Header::Retraction).is_some()
    }

    /// The key that another producer gave it, here or before a relay.
    pub fn source_key(self) -> Option<Payload<'a>> {
        self.carried()?.key_payload()
    }

    /// The names and values of the headers that another producer gave it, in order.
    pub fn headers(self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> {
        self.carried().into_iter().flat_map(Carried::headers)
    }

    /// Its timestamp, in milliseconds since 1970. A relay keeps it. In a directory, only what was relayed has one.
    pub fn timestamp_ms(self) -> Option<u64> {
        self.carried()?.time_ms()
    }

    /// What puts it in order with a message that was read at any other time: a time, its writer, and a number
    /// that grows with each of that writer's messages. Another producer's writer is its partition.
    pub fn sending(self) -> [u64; 3] {
        let Received { partition, hops, .. } = *self.received;
        let place = (hops as u64) << 32 | u64::from(partition);
        let (writer, sequence) =
            self.received.wire.borrow().delivery().unwrap_or((place, self.offset()));
        // In a directory, each producer has a higher id than the last.
        let run = (hops as u64) << 56 | writer >> 16;
        let time =
            if self.topic.0.is_broker() { self.received.sent_ms().unwrap_or(0) } else { run };
        [time, writer, 2 * sequence + u64::from(!self.is_retraction())]
    }

    #[inline]
    pub(crate) fn carried(self) -> Option<Carried<'a>> {
        Carried::of(&self.received.wire.carried)
    }

    /// The key that it was routed by, unless another producer sent none.
    pub fn key(self) -> Option<&'a [u8]> {
        self.received.wire.borrow().key
    }

    /// The event id, which is the same each time the event is sent. Other producers' messages have none.
    pub fn event_id(self) -> Option<&'a str> {
        self.text(Header::Id)
    }

    /// The id of this sending of the event. A halo copy has its event's, and then `@PARTITION`. Other producers' messages have none.
    pub fn delivery_id(self) -> Option<&'a str> {
        self.text(Header::DeliveryId)
    }

    /// Whether it is a halo copy, whose own partition is another. Only a consumer
    /// [with the halo](crate::ConsumerOptions::with_halo) gets any.
    pub fn is_halo(self) -> bool {
        self.received.wire.is_halo()
    }

    /// The topic that it was read from, which after a migration is not the one that was named.
    pub fn topic(self) -> &'a Topic {
        self.topic
    }

    /// Appends the value and a newline. JSON that spans lines loses the space between its tokens.
    pub fn write_line(self, out: &mut Vec<u8>) {
        let spans_lines = memchr::memchr2(b'\n', b'\r', self.value()).is_some();
        let line = spans_lines.then(|| json_line(self.value()).ok()).flatten();
        out.extend_from_slice(line.as_ref().map_or(self.value(), |line| line.as_bytes()));
        out.push(b'\n');
    }

    /// Appends its envelope as one line of JSON. With `coarsen`, a key whose cell is at least that
    /// fine becomes the cell's ancestor at that resolution.
    pub fn write_json_line(self, coarsen: Option<u8>, out: &mut Vec<u8>) {
        let coarser = coarsen.and_then(|resolution| {
            let grid: Grid = self.text(Header::Scheme)?.parse().ok()?;
            let cell = str::from_utf8(self.key()?).ok()?.split(['/', '#']).next()?;
            Some((
                grid.parse_cell(cell).ok()?.coarsen(resolution).ok()?.to_string(),
                resolution.to_string(),
            ))
        });
        let mut wire = self.received.wire.borrow();
        if let Some((key, resolution)) = &coarser {
            wire.key = Some(key.as_bytes());
            wire.set(Header::Resolution, Some(resolution.as_bytes()));
        }
        wire.open_json(self.partition(), out);
        write!(out, ",\"offset\":{}", self.offset()).expect("a Vec takes every write");
        match json_line(self.value()) {
            Ok(line) => Wire { value: line.as_bytes(), ..wire }.close_json(out),
            Err(_) => wire.close_json_in_base64(out),
        }
    }

    fn text(self, header: Header) -> Option<&'a str> {
        str::from_utf8(self.received.wire.header(header)?).ok()
    }
}

impl fmt::Display for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&whereabouts(self.topic, self.partition(), self.offset()))
    }
}

pub(crate) fn whereabouts(topic: &Topic, partition: u32, offset: u64) -> String {
    format!("{topic}: partition {partition}, offset {offset}")
}
