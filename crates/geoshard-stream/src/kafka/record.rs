//! A message as Kafka has it. Our headers come first. On one that a relay sent, the other key's header ends
//! them, and all that follow are the source's own, whatever their names.

use std::time::{Duration, UNIX_EPOCH};

use rdkafka::message::{BorrowedMessage, Header, Headers, Message, OwnedHeaders};
use rdkafka::producer::BaseRecord;

use super::offsets::at;
use crate::backend::Received;
use crate::carried::{self, DIRECT, KEEPS_KEY, TOMBSTONE};
use crate::wire::{HEADERS, Wire};

const SOURCE_KEY: &str = "source_key";
const ROUTE_KEY: &str = "route_key";
/// When it was really sent, where its timestamp is the source's.
const SENT: &str = "sent_ms";

/// With no partition yet. `now_ms` need not be exact.
#[inline]
pub(super) fn record<'a>(
    topic: &'a str,
    wire: &Wire<'a>,
    now_ms: u64,
    delivery_opaque: usize,
) -> BaseRecord<'a, [u8], [u8], usize> {
    let add = |all: OwnedHeaders, key, value: Option<&[u8]>| all.insert(Header { key, value });
    let headers = OwnedHeaders::new_with_capacity(HEADERS.len());
    let mut headers =
        wire.named_headers().fold(headers, |all, (name, value)| add(all, name, Some(value)));
    let (mut key, mut timestamp) = (wire.key, None);
    if let Some(carried) = wire.carried {
        timestamp = carried.time_ms().map(u64::cast_signed);
        if timestamp.is_some() {
            headers = add(headers, SENT, Some(itoa::Buffer::new().format(now_ms).as_bytes()));
        }
        headers = match carried.is(KEEPS_KEY) {
            true => add(headers, ROUTE_KEY, std::mem::replace(&mut key, carried.key())),
            false => add(headers, SOURCE_KEY, carried.key()),
        };
        for (name, value) in carried.headers() {
            headers = headers.insert(Header { key: &String::from_utf8_lossy(name), value });
        }
    }
    let payload = (!wire.is_tombstone()).then_some(wire.value);
    BaseRecord {
        topic,
        partition: None,
        payload,
        key,
        timestamp,
        headers: Some(headers),
        delivery_opaque,
    }
}

#[inline]
pub(super) fn receive(message: &BorrowedMessage<'_>, into: &mut Received) {
    let offset = message.offset() as u64;
    (into.partition, into.before, into.after) =
        (message.partition() as u32, at(offset), at(offset.wrapping_add(1)));
    let time_ms = message.timestamp().to_millis().and_then(|time| time.try_into().ok());
    let (wire, mut key, mut sent_ms) = (&mut into.wire, message.key(), time_ms);
    wire.reset(key, message.payload().unwrap_or_default());

    let all = message.headers();
    let headers = || all.into_iter().flat_map(Headers::iter);
    let is_ours = headers().any(|header| header.key == HEADERS[0]);
    let (mut bits, mut rest, mut strays) =
        (if is_ours { DIRECT } else { 0 }, headers(), Vec::new());
    while let Some(Header { key: name, value }) = is_ours.then(|| rest.next()).flatten() {
        match name {
            SOURCE_KEY => (bits, key) = (0, value),
            ROUTE_KEY => {
                bits = KEEPS_KEY;
                wire.set_key(value);
            }
            _ if wire.add_header(name.as_bytes(), value.unwrap_or_default()) => {}
            SENT => sent_ms = value.and_then(|text| str::from_utf8(text).ok()?.parse().ok()),
            _ => strays.push(Header { key: name, value }),
        }
        if bits != DIRECT {
            break;
        }
    }
    bits |= if message.payload().is_none() { TOMBSTONE } else { 0 };
    carried::begin(bits, time_ms, key, &mut wire.carried);
    for header in strays.into_iter().chain(rest) {
        carried::add_header(header.key.as_bytes(), header.value, &mut wire.carried);
    }
    into.sent = sent_ms.and_then(|time| UNIX_EPOCH.checked_add(Duration::from_millis(time)));
}
