//! A stream entry's id and fields.

use std::time::{Duration, UNIX_EPOCH};

use crate::backend::{Cursor, Received};
use crate::carried::{CarriedJson, KEEPS_KEY};
use crate::wire::Wire;

const KEY: &[u8] = b"key";
const VALUE: &[u8] = b"value";
const CARRIED: &[u8] = b"carried";
const ROUTE_KEY: &[u8] = b"route_key";

/// An id, and names and values by turns.
pub(super) type Entry = (String, Vec<Vec<u8>>);

fn field<'a>(fields: &'a [Vec<u8>], wanted: &[u8]) -> Option<&'a [u8]> {
    fields.as_chunks().0.iter().find(|[name, _]| name == wanted).map(|[_, value]| &value[..])
}

/// `MILLISECONDS-SEQUENCE` as one number, in the same order.
pub(super) fn parse_id(id: &str) -> Option<Cursor> {
    let (time, sequence) = id.split_once('-')?;
    Some(
        Cursor::from(time.parse::<u64>().ok()?) << 64 | Cursor::from(sequence.parse::<u64>().ok()?),
    )
}

pub(super) fn spell_id(cursor: Cursor) -> String {
    format!("{}-{}", cursor >> 64, cursor as u64)
}

/// The cursor after an entry. No entry has the id `0-0`, which stands for the beginning.
pub(super) fn after(id: Cursor) -> Cursor {
    if id == 0 { 0 } else { id.saturating_add(1) }
}

/// The names and values of an entry. `carried` is the JSON of what the message carries.
pub(super) fn fields<'a>(
    wire: &Wire<'a>,
    carried: Option<&'a [u8]>,
) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
    let (key, route_key) = match wire.carried.filter(|own| own.is(KEEPS_KEY)) {
        Some(own) => (own.key(), wire.key),
        None => (wire.key, None),
    };
    let headers = wire.named_headers().map(|(name, value)| (name.as_bytes(), Some(value)));
    let rest = [(ROUTE_KEY, route_key), (CARRIED, carried), (VALUE, Some(wire.value))];
    [(KEY, key)]
        .into_iter()
        .chain(headers)
        .chain(rest)
        .filter_map(|(name, value)| Some((name, value?)))
}

/// Another producer's record is its only field besides the key, or else all its fields as a JSON object.
pub(super) fn receive(id: Cursor, fields: &[Vec<u8>], into: &mut Received) {
    let (pairs, _) = fields.as_chunks::<2>();
    let field = |name| field(fields, name);
    let is_ours = field(b"geoshard").is_some();
    let payloads = Vec::from_iter(pairs.iter().filter(|[name, _]| !is_ours && name != KEY));
    match (field(VALUE), &payloads[..]) {
        (Some(value), []) => into.wire.reset(field(KEY), value),
        (_, [[_, only]]) => into.wire.reset(field(KEY), only),
        _ => into.wire.reset(field(KEY), as_object(pairs).as_bytes()),
    }
    pairs.iter().for_each(|[name, value]| _ = into.wire.add_header(name, value));
    let carried = field(CARRIED).filter(|_| is_ours);
    match carried.and_then(|json| serde_json::from_slice::<CarriedJson>(json).ok()) {
        Some(carried) => carried.pack(&mut into.wire.carried),
        None => into.wire.carry_own(Some((id >> 64) as u64)),
    }
    if into.wire.borrow().carried.is_some_and(|own| own.is(KEEPS_KEY)) {
        into.wire.set_key(field(ROUTE_KEY));
    }
    into.sent = UNIX_EPOCH.checked_add(Duration::from_millis((id >> 64) as u64));
}

fn as_object(pairs: &[[Vec<u8>; 2]]) -> String {
    let text = |bytes: &[u8]| serde_json::Value::from(String::from_utf8_lossy(bytes)).to_string();
    // A nested object, such as a geometry, stays one.
    let value = |bytes: &[u8]| match geoshard_core::json_line(bytes) {
        Ok(line) if line.starts_with('{') => line.into_owned(),
        _ => text(bytes),
    };
    let members = pairs.iter().map(|[name, bytes]| format!("{}:{}", text(name), value(bytes)));
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}
