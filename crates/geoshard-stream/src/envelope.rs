//! A record with its route. `docs/formats.md` describes the JSON form.

use std::io::Write;
use std::ops::Range;

use geoshard_core::{Cell, PlanId, Route};
use serde::Deserialize;
use serde_json::value::RawValue;

const VERSION: u64 = 1;

/// Routed records in order, ready to send. A [`Keyer`](crate::Keyer) fills it.
#[derive(Debug, Default)]
pub struct Envelopes {
    text: Vec<u8>,
    cells: Vec<Cell>,
    entries: Vec<Entry>,
}

#[derive(Debug)]
struct Entry {
    route: Route,
    plan: PlanId,
    /// As it stands between JSON quotes.
    id: Range<usize>,
    cover: Option<Range<usize>>,
    value: Range<usize>,
}

pub(crate) enum EventId<'a> {
    Content(u128),
    Field(&'a str),
}

/// One record with its route and event id.
#[derive(Debug, Clone, Copy)]
pub struct Envelope<'a> {
    all: &'a Envelopes,
    entry: &'a Entry,
}

impl Envelopes {
    /// The envelopes, in the order they were added.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Envelope<'_>> {
        self.entries.iter().map(|entry| Envelope { all: self, entry })
    }

    /// Removes them all, and keeps the memory.
    pub fn clear(&mut self) {
        self.text.clear();
        self.cells.clear();
        self.entries.clear();
    }

    pub(crate) fn push(
        &mut self,
        plan: PlanId,
        route: Route,
        id: EventId<'_>,
        cover: Option<Vec<Cell>>,
        value: &str,
    ) {
        let start = self.text.len();
        let id = match id {
            EventId::Content(digest) => {
                let digit = |place: usize| {
                    b"0123456789abcdef"
                        [(digest.to_be_bytes()[place / 2] >> (4 - place % 2 * 4) & 15) as usize]
                };
                self.text.extend(std::array::from_fn::<u8, 32, _>(digit));
                start..self.text.len()
            }
            EventId::Field(text) => {
                serde_json::to_writer(&mut self.text, text).expect("a Vec takes every write");
                start + 1..self.text.len() - 1
            }
        };
        let cover = cover.map(|cells| {
            self.cells.extend(&cells);
            self.cells.len() - cells.len()..self.cells.len()
        });
        self.text.extend(value.as_bytes());
        let value = self.text.len() - value.len()..self.text.len();
        self.entries.push(Entry { route, plan, id, cover, value });
    }
}

impl<'a> Envelope<'a> {
    /// The key and the partition.
    pub fn route(self) -> &'a Route {
        &self.entry.route
    }

    /// The record, untouched.
    pub fn value(self) -> &'a [u8] {
        &self.all.text[self.entry.value.clone()]
    }

    pub(crate) fn plan_id(self) -> &'a PlanId {
        &self.entry.plan
    }

    /// Appends the envelope as one line of JSON.
    pub fn write_json_line(self, out: &mut Vec<u8>) {
        let Entry { route, plan, id, cover, .. } = self.entry;
        let mut number = itoa::Buffer::new();
        let mut field = |opening: &str, value: &[u8]| {
            out.extend_from_slice(opening.as_bytes());
            out.extend_from_slice(value);
        };
        field("{\"v\":", number.format(VERSION).as_bytes());
        if route.key().cell().is_some() {
            field(",\"key\":\"", route.key().as_bytes());
            field("\"", b"");
        } else {
            field(
                ",\"key\":",
                serde_json::Value::from(route.key().as_str()).to_string().as_bytes(),
            );
        }
        field(",\"partition\":", number.format(route.partition()).as_bytes());
        if let Some(cell) = route.key().cell() {
            field(",\"scheme\":\"", cell.grid().name().as_bytes());
            field("\",\"resolution\":", number.format(cell.resolution()).as_bytes());
        } else {
            field(",\"scheme\":\"area\",\"resolution\":null", b"");
        }
        field(",\"plan_id\":\"", plan.as_str().as_bytes());
        field("\",\"id\":\"", &self.all.text[id.clone()]);
        out.push(b'"');
        if let Some(cover) = cover {
            out.extend_from_slice(b",\"cover\":[");
            for cell in &self.all.cells[cover.clone()] {
                write!(out, "\"{cell}\",").expect("a Vec takes every write");
            }
            out.pop_if(|last| *last == b',');
            out.push(b']');
        }
        out.extend_from_slice(b",\"value\":");
        out.extend_from_slice(self.value());
        out.extend_from_slice(b"}\n");
    }
}

/// The plan id in the start of a stored envelope. It stands before any of the user's JSON.
pub(crate) fn plan_id_of(start: &[u8]) -> Option<&str> {
    const OPENING: &[u8] = b",\"plan_id\":\"";
    let id = start[memchr::memmem::find(start, OPENING)? + OPENING.len()..].get(..16)?;
    str::from_utf8(id).ok()
}

/// The record inside a stored envelope, or what is wrong with it.
pub(crate) fn value_of(line: &[u8]) -> Result<&[u8], String> {
    #[derive(Deserialize)]
    struct Stored<'a> {
        v: u64,
        #[serde(borrow)]
        value: Option<&'a RawValue>,
    }
    match serde_json::from_slice(line) {
        Ok(Stored { v: VERSION, value: Some(value) }) => Ok(value.get().as_bytes()),
        Ok(Stored { v: VERSION, value: None }) => Err("the envelope has no value".to_owned()),
        Ok(Stored { v, .. }) => Err(format!(
            "the envelope has format version {v}, which this release cannot read: upgrade geoshard"
        )),
        Err(error) => Err(format!("not an envelope: {error}")),
    }
}
