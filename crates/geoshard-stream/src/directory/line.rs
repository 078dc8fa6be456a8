//! One line of a partition's file.

use std::borrow::Cow;
use std::io::Write;
use std::time::{Duration, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use geoshard_core::json_line;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::backend::{Received, now_ms};
use crate::carried::CarriedJson;
use crate::error::later_version;
use crate::wire::{HALO_VERSION, Header, VERSION, Wire};

pub(super) fn write(partition: u32, wire: &Wire<'_>, out: &mut Vec<u8>) {
    wire.open_json(partition, out);
    // Only these need a time, and without one the same input gives the same files.
    if wire.header(Header::Chunk).or(wire.header(Header::Migration)).is_some() {
        write!(out, ",\"time_ms\":{}", now_ms()).expect("a Vec takes every write");
    }
    // Only a relay sends a value that has not been checked, or that must keep its white space.
    let is_line = || json_line(wire.value).is_ok_and(|line| line.len() == wire.value.len());
    match wire.carried.is_none() || is_line() {
        true => wire.close_json(out),
        false => wire.close_json_in_base64(out),
    }
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
struct Stored<'a> {
    v: u64,
    #[serde(borrow)]
    key: Option<Text<'a>>,
    scheme: Option<Text<'a>>,
    resolution: Option<&'a RawValue>,
    plan_id: Text<'a>,
    id: Option<Text<'a>>,
    delivery_id: Option<Text<'a>>,
    chunk: Option<Text<'a>>,
    migration: Option<Text<'a>>,
    #[serde(default)]
    halo: bool,
    cover: Option<Vec<&'a str>>,
    time_ms: Option<u64>,
    retraction: Option<Text<'a>>,
    carried: Option<CarriedJson>,
    value: Option<&'a RawValue>,
    value_base64: Option<Text<'a>>,
}

/// JSON that is no envelope is another producer's message. On an error, the value is the line.
pub(super) fn read(line: &[u8], into: &mut Received) -> Result<(), String> {
    into.sent = None;
    let stored = match serde_json::from_slice::<Stored<'_>>(line) {
        Ok(stored) if stored.v == 1 || (stored.v == 2 && stored.halo) => stored,
        other => {
            into.wire.reset(None, line);
            into.wire.carry_own(None);
            return match (other, serde_json::from_slice::<IgnoredAny>(line)) {
                (Ok(stored), _) => Err(later_version("the envelope", stored.v).to_string()),
                (Err(error), _) if plan_id(line).is_some() => {
                    Err(format!("the envelope is damaged: {error}"))
                }
                (_, json) => {
                    json.map(drop).map_err(|error| format!("the line is not JSON: {error}"))
                }
            };
        }
    };
    let wire = &mut into.wire;
    let key = stored.key.as_ref().map(|key| key.0.as_bytes());
    wire.reset(key, stored.value.map_or(&[], |value| value.get().as_bytes()));
    let decoded =
        stored.value_base64.map(|text| BASE64_STANDARD.decode_vec(&*text.0, &mut wire.value));
    if stored.value.is_none() && !matches!(decoded, Some(Ok(()))) {
        wire.reset(None, line);
        return Err("the envelope is damaged: it has no value".to_owned());
    }
    wire.add_header(b"geoshard", if stored.v == 1 { VERSION } else { HALO_VERSION });
    let texts = [
        ("scheme", stored.scheme),
        ("resolution", stored.resolution.map(|number| Text(number.get().into()))),
        ("plan_id", Some(stored.plan_id)),
        ("id", stored.id),
        ("delivery_id", stored.delivery_id),
        ("chunk", stored.chunk),
        ("migration", stored.migration),
        ("retraction", stored.retraction),
        ("halo", stored.halo.then(|| Text("true".into()))),
        ("cover", stored.cover.map(|cells| Text(cells.join(",").into()))),
    ];
    for (name, text) in texts {
        text.inspect(|text| _ = wire.add_header(name.as_bytes(), text.0.as_bytes()));
    }
    match stored.carried {
        Some(carried) => carried.pack(&mut wire.carried),
        None => wire.carry_own(None),
    }
    into.sent = stored.time_ms.and_then(|time| UNIX_EPOCH.checked_add(Duration::from_millis(time)));
    Ok(())
}

/// The plan id in the start of a stored envelope. It stands before any of the user's JSON.
pub(super) fn plan_id(start: &[u8]) -> Option<&str> {
    const OPENING: &[u8] = b",\"plan_id\":\"";
    start.strip_prefix(b"{\"v\":")?;
    let id = start[memchr::memmem::find(start, OPENING)? + OPENING.len()..].get(..16)?;
    str::from_utf8(id).ok().filter(|_| id.iter().all(u8::is_ascii_hexdigit))
}
