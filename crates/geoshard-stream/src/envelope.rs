//! Records with their routes.

use std::fmt;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use geoshard_core::{Cell, Grid, KeylessPartitioner, Plan, PlanId, RecordFormat, Rejection, Route};

use crate::carried::Carried;
use crate::chunker::Large;
use crate::keyer::Sending;
use crate::producer::RowChange;
use crate::wire::{Header, VERSION, Wire};

/// What a halo copy adds to a message: its mark, and its partition in the delivery id and in a chunk's label.
const HALO_BYTES: usize = 12 + 2 * 5;

/// Routed records in order, ready to send. A [`Keyer`](crate::Keyer) fills it.
#[derive(Default)]
pub struct Envelopes {
    /// Of those that are not GeoJSON.
    pub(crate) format: Option<Arc<dyn RecordFormat>>,
    text: Vec<u8>,
    entries: Vec<Entry>,
}

#[derive(Debug)]
struct Entry {
    route: Route,
    plan: PlanId,
    grid: Grid,
    scheme: &'static str,
    /// Where the resolution, the id, the cover, the value and what is carried start, and where that ends.
    marks: [usize; 6],
    change: Option<Box<RowChange>>,
    large: Option<Box<Large>>,
    halo: HaloCopies,
}

/// Where an event's halo copies go.
#[derive(Debug, Default)]
pub(crate) struct HaloCopies {
    /// The distance that they were found for.
    pub(crate) metres: Option<f64>,
    pub(crate) partitions: Vec<u32>,
}

/// All that says where an event goes.
pub(crate) struct Routed {
    pub(crate) route: Route,
    pub(crate) halo: HaloCopies,
    pub(crate) change: Option<Box<RowChange>>,
}

#[derive(Clone, Copy)]
pub(crate) enum EventId<'a> {
    Content(u128),
    Field(&'a str),
}

/// One record with its route and event id.
#[derive(Debug, Clone, Copy)]
pub struct Envelope<'a> {
    text: &'a [u8],
    entry: &'a Entry,
}

impl fmt::Debug for Envelopes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl Envelopes {
    /// The envelopes, in the order they were added.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Envelope<'_>> {
        self.entries.iter().map(|entry| Envelope { text: &self.text, entry })
    }

    /// Gives each its turn, under a plan that has no key. A [`Producer`](crate::Producer) does this itself.
    pub fn assign(&mut self, partitioner: &mut KeylessPartitioner) {
        self.entries.iter_mut().for_each(|entry| {
            partitioner.assign(&mut entry.route, entry.marks[4] - entry.marks[3])
        });
    }

    /// The bytes that they hold.
    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// Removes them all, and keeps the memory.
    pub fn clear(&mut self) {
        self.text.clear();
        self.entries.clear();
        self.format = None;
    }

    #[inline]
    pub(crate) fn ends_with_change(&self) -> bool {
        self.entries.last().is_some_and(|entry| entry.change.is_some())
    }

    /// `fit` says how the envelope is to travel, or that it cannot.
    pub(crate) fn push(
        &mut self,
        plan: &Plan,
        Routed { route, halo, change }: Routed,
        id: EventId<'_>,
        cover: &[Cell],
        sending: Sending<'_>,
        fit: impl FnOnce(Envelope<'_>) -> Result<Option<Box<Large>>, Rejection>,
    ) -> Result<(), Rejection> {
        let text = &mut self.text;
        let mut marks = [text.len(); 6];
        if let Some(cell) = route.key().cell() {
            text.extend_from_slice(itoa::Buffer::new().format(cell.resolution()).as_bytes());
        }
        marks[1] = text.len();
        match id {
            EventId::Content(digest) => text.extend(hex::<32>(digest)),
            EventId::Field(field) => text.extend_from_slice(field.as_bytes()),
        }
        marks[2] = text.len();
        for (index, cell) in cover.iter().enumerate() {
            let comma = if index == 0 { "" } else { "," };
            write!(text, "{comma}{cell}").expect("a Vec takes every write");
        }
        marks[3] = text.len();
        text.extend_from_slice(sending.value);
        marks[4] = text.len();
        sending.pack(text);
        marks[5] = text.len();
        let mut entry = Entry {
            route,
            plan: *plan.id(),
            grid: plan.grid(),
            scheme: plan.scheme(),
            marks,
            large: None,
            halo,
            change,
        };
        entry.large =
            fit(Envelope { text, entry: &entry }).inspect_err(|_| text.truncate(marks[0]))?;
        self.entries.push(entry);
        Ok(())
    }
}

/// The last `N` hexadecimal digits.
pub(crate) fn hex<const N: usize>(number: u128) -> [u8; N] {
    let bytes = number.to_be_bytes();
    std::array::from_fn(|commit| {
        b"0123456789abcdef"[(bytes[(32 - N + commit) / 2] >> (4 - commit % 2 * 4) & 15) as usize]
    })
}

impl<'a> Envelope<'a> {
    /// The key and the partition.
    pub fn route(self) -> &'a Route {
        &self.entry.route
    }

    /// The record, untouched.
    pub fn value(self) -> &'a [u8] {
        &self.text[self.span(3)]
    }

    /// Appends the envelope as one line of JSON.
    pub fn write_json_line(self, out: &mut Vec<u8>) {
        let wire = self.wire();
        wire.open_json(self.route().partition(), out);
        wire.close_json(out);
    }

    pub(crate) fn plan_id(self) -> &'a PlanId {
        &self.entry.plan
    }

    pub(crate) fn grid(self) -> Grid {
        self.entry.grid
    }

    pub(crate) fn large(self) -> Option<&'a Large> {
        self.entry.large.as_deref()
    }

    pub(crate) fn halo(self) -> &'a HaloCopies {
        &self.entry.halo
    }

    pub(crate) fn change(self) -> Option<&'a RowChange> {
        self.entry.change.as_deref()
    }

    pub(crate) fn carried(self) -> Option<Carried<'a>> {
        Carried::of(&self.text[self.span(4)])
    }

    /// What the envelope adds to the value, if that could take it past `budget`.
    pub(crate) fn overhead_past(self, budget: usize) -> Option<usize> {
        // JSON spends at most six bytes on one, so most records need no exact count.
        let routing = self.span(3).start - self.span(0).start
            + self.route().key().as_bytes().len()
            + self.span(4).len();
        let length = self.span(3).len();
        let for_copies = if self.halo().partitions.is_empty() { 0 } else { HALO_BYTES };
        let is_near = length + 6 * routing + 600 + for_copies > budget;
        let overhead = is_near.then(|| self.wire().overhead() + for_copies)?;
        (length + overhead > budget).then_some(overhead)
    }

    #[inline]
    pub(crate) fn wire(self) -> Wire<'a> {
        let key = self.route().key();
        let unless_empty =
            |field| Some(&self.text[self.span(field)]).filter(|text| !text.is_empty());
        let mut wire = Wire {
            key: key.is_some().then(|| key.as_bytes()),
            value: self.value(),
            carried: self.carried(),
            ..Wire::default()
        };
        wire.set(Header::Version, Some(VERSION));
        wire.set(Header::Scheme, Some(self.entry.scheme.as_bytes()));
        wire.set(Header::Resolution, unless_empty(0));
        wire.set(Header::PlanId, Some(self.plan_id().as_str().as_bytes()));
        wire.set(Header::Id, Some(&self.text[self.span(1)]));
        wire.set(Header::Cover, unless_empty(2));
        wire
    }

    fn span(self, field: usize) -> Range<usize> {
        self.entry.marks[field]..self.entry.marks[field + 1]
    }
}
