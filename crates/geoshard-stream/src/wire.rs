//! One message as every kind of topic carries it. `docs/formats.md` describes each form.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::carried::{self, Carried, DIRECT};

pub(crate) const VERSION: &[u8] = b"1";
/// A halo copy has a version of its own, so that a release which knows none refuses it and does not take it for an event.
pub(crate) const HALO_VERSION: &[u8] = b"2";

/// The names of the headers, in the order of [`Header`].
pub(crate) const HEADERS: [&str; 11] = [
    "geoshard",
    "scheme",
    "resolution",
    "plan_id",
    "id",
    "delivery_id",
    "cover",
    "chunk",
    "migration",
    "halo",
    "retraction",
];

#[derive(Clone, Copy)]
pub(crate) enum Header {
    Version,
    Scheme,
    Resolution,
    PlanId,
    Id,
    DeliveryId,
    /// Cells, with commas between them.
    Cover,
    /// `INDEX/TOTAL`, or [`CLAIM`].
    Chunk,
    /// [Marks](crate::migration::Mark), with commas between them.
    Migration,
    /// `true`, on a halo copy.
    Halo,
    /// On what tells another partition that it no longer holds a row, the partition that took the event.
    Retraction,
}

pub(crate) const CLAIM: &[u8] = b"claim";

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Wire<'a> {
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) headers: [Option<&'a [u8]>; HEADERS.len()],
    pub(crate) value: &'a [u8],
    pub(crate) carried: Option<Carried<'a>>,
}

impl<'a> Wire<'a> {
    pub(crate) fn header(&self, header: Header) -> Option<&'a [u8]> {
        self.headers[header as usize]
    }

    pub(crate) fn set(&mut self, header: Header, value: Option<&'a [u8]>) {
        self.headers[header as usize] = value;
    }

    pub(crate) fn text(&self, header: Header) -> Option<&'a str> {
        str::from_utf8(self.header(header)?).ok()
    }

    /// Whether it is the copy of an event, or of a chunk, whose own partition is another.
    #[inline]
    pub(crate) fn is_halo(&self) -> bool {
        is_halo(self.header(Header::Version), self.header(Header::Halo))
    }

    pub(crate) fn mark_as_halo(&mut self) {
        self.set(Header::Version, Some(HALO_VERSION));
        self.set(Header::Halo, Some(b"true"));
    }

    /// Whether it is sent for an event of another partition.
    #[inline]
    pub(crate) fn is_copy(&self) -> bool {
        self.is_halo() || self.header(Header::Retraction).is_some()
    }

    /// What it has of another producer's, as opposed to its own key and time.
    #[inline]
    pub(crate) fn relayed(&self) -> Option<Carried<'a>> {
        self.carried.filter(|own| !own.is(DIRECT))
    }

    #[inline]
    #[cfg(feature = "kafka")]
    pub(crate) fn is_tombstone(&self) -> bool {
        self.carried.is_some_and(|own| own.is(carried::TOMBSTONE))
    }

    /// Whether it is an event, or the first chunk of one.
    pub(crate) fn begins_event(&self) -> bool {
        !self.is_copy() && self.chunk().is_none_or(|(index, _)| index == 0)
    }

    /// The producer's id and the sequence number, which a halo copy shares with its event.
    pub(crate) fn delivery(&self) -> Option<(u64, u64)> {
        let (producer, sequence) = self.text(Header::DeliveryId)?.split_once('-')?;
        let sequence = sequence.split_once('@').map_or(sequence, |(sequence, _)| sequence);
        Some((u64::from_str_radix(producer, 16).ok()?, sequence.parse().ok()?))
    }

    /// A chunk's index and total.
    pub(crate) fn chunk(&self) -> Option<(u32, u32)> {
        let (index, total) = self.text(Header::Chunk)?.split_once('/')?;
        Some((index.parse().ok()?, total.parse().ok()?))
    }

    pub(crate) fn named_headers(&self) -> impl Iterator<Item = (&'static str, &'a [u8])> {
        HEADERS.into_iter().zip(self.headers).filter_map(|(name, value)| Some((name, value?)))
    }

    /// Appends a JSON envelope up to where its last members follow, each after a comma.
    pub(crate) fn open_json(&self, partition: u32, out: &mut Vec<u8>) {
        out.extend_from_slice(if self.is_halo() {
            b"{\"v\":2,\"key\":"
        } else {
            b"{\"v\":1,\"key\":"
        });
        write_string(self.key, out);
        out.extend_from_slice(b",\"partition\":");
        out.extend_from_slice(itoa::Buffer::new().format(partition).as_bytes());
        out.extend_from_slice(b",\"scheme\":");
        write_string(self.header(Header::Scheme), out);
        out.extend_from_slice(b",\"resolution\":");
        let is_number =
            |digits: &&[u8]| matches!(digits, [b'0'..=b'9'] | [b'1'..=b'9', b'0'..=b'9']);
        out.extend_from_slice(self.header(Header::Resolution).filter(is_number).unwrap_or(b"null"));
        out.extend_from_slice(b",\"plan_id\":");
        write_string(self.header(Header::PlanId), out);
        out.extend_from_slice(b",\"id\":");
        write_string(self.header(Header::Id), out);
        for (opening, header) in [
            (",\"delivery_id\":", Header::DeliveryId),
            (",\"chunk\":", Header::Chunk),
            (",\"migration\":", Header::Migration),
            (",\"retraction\":", Header::Retraction),
        ] {
            if let Some(text) = self.header(header) {
                out.extend_from_slice(opening.as_bytes());
                write_string(Some(text), out);
            }
        }
        if self.is_halo() {
            out.extend_from_slice(b",\"halo\":true");
        }
        if let Some(carried) = self.relayed() {
            out.extend_from_slice(b",\"carried\":");
            out.extend_from_slice(&carried.to_json());
        }
        if let Some(cover) = self.header(Header::Cover) {
            out.extend_from_slice(b",\"cover\":[");
            for cell in cover.split(|&byte| byte == b',') {
                write_string(Some(cell), out);
                out.push(b',');
            }
            out.pop();
            out.push(b']');
        }
    }

    /// Ends the envelope and its line. The value must be one line of JSON.
    pub(crate) fn close_json(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(b",\"value\":");
        out.extend_from_slice(self.value);
        out.extend_from_slice(b"}\n");
    }

    /// The same for any other value.
    pub(crate) fn close_json_in_base64(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(b",\"value_base64\":\"");
        out.extend_from_slice(BASE64_STANDARD.encode(self.value).as_bytes());
        out.extend_from_slice(b"\"}\n");
    }

    /// At least what any kind of topic adds to the value.
    pub(crate) fn overhead(&self) -> usize {
        // The longest delivery id and chunk header with their names, and a Kafka batch's framing.
        const NOT_YET_KNOWN: usize = 54 + 28 + 90;
        // A retraction's mark, and the names of the headers that a relay adds.
        let relayed = if self.carried.is_some() { 60 } else { 0 };
        let mut json = Vec::new();
        self.open_json(0, &mut json);
        json.len() + NOT_YET_KNOWN + relayed
    }
}

#[inline]
fn is_halo(version: Option<&[u8]>, halo: Option<&[u8]>) -> bool {
    halo.is_some() && version == Some(HALO_VERSION)
}

#[inline]
fn write_string(text: Option<&[u8]>, out: &mut Vec<u8>) {
    let Some(text) = text else { return out.extend_from_slice(b"null") };
    // No early exit, so that the test is vectorised.
    let is_plain =
        |all, &byte: &u8| all & matches!(byte, b' '..=b'~') & (byte != b'"') & (byte != b'\\');
    if text.iter().fold(true, is_plain) {
        out.push(b'"');
        out.extend_from_slice(text);
        out.push(b'"');
    } else {
        serde_json::to_writer(out, &String::from_utf8_lossy(text))
            .expect("a Vec takes every write");
    }
}

/// A [`Wire`] that owns its bytes. Reuse one to reuse its memory.
#[derive(Debug, Clone, Default)]
pub(crate) struct OwnedWire {
    bytes: Vec<u8>,
    key: Option<Range<usize>>,
    headers: [Option<Range<usize>>; HEADERS.len()],
    pub(crate) value: Vec<u8>,
    /// A packed [`Carried`], or nothing.
    pub(crate) carried: Vec<u8>,
}

impl From<&Wire<'_>> for OwnedWire {
    fn from(wire: &Wire<'_>) -> Self {
        let mut owned = Self::default();
        owned.reset(wire.key, wire.value);
        wire.named_headers().for_each(|(name, value)| _ = owned.add_header(name.as_bytes(), value));
        owned.carried.extend_from_slice(wire.carried.map_or(&[], |own| own.0));
        owned
    }
}

impl OwnedWire {
    pub(crate) fn reset(&mut self, key: Option<&[u8]>, value: &[u8]) {
        self.bytes.clear();
        self.headers = Default::default();
        self.key = key.map(|key| self.keep(key));
        self.value.clear();
        self.value.extend_from_slice(value);
        self.carried.clear();
    }

    /// For a message that no relay sent, once it has its headers.
    pub(crate) fn carry_own(&mut self, time_ms: Option<u64>) {
        let bits = if self.header(Header::Version).is_some() { DIRECT } else { 0 };
        let key = self.key.clone().map(|span| &self.bytes[span]);
        carried::begin(bits, time_ms, key, &mut self.carried);
    }

    #[cfg(any(feature = "kafka", feature = "redis"))]
    pub(crate) fn set_key(&mut self, key: Option<&[u8]>) {
        self.key = key.map(|key| self.keep(key));
    }

    /// Keeps the header if it is one of ours, and says so.
    pub(crate) fn add_header(&mut self, name: &[u8], value: &[u8]) -> bool {
        let index = HEADERS.iter().position(|known| known.as_bytes() == name);
        index.inspect(|&index| self.headers[index] = Some(self.keep(value))).is_some()
    }

    pub(crate) fn header(&self, header: Header) -> Option<&[u8]> {
        self.headers[header as usize].clone().map(|span| &self.bytes[span])
    }

    #[inline]
    pub(crate) fn is_halo(&self) -> bool {
        is_halo(self.header(Header::Version), self.header(Header::Halo))
    }

    pub(crate) fn remove_header(&mut self, header: Header) {
        self.headers[header as usize] = None;
    }

    /// Another producer's `id` or `chunk` does not mean what ours does.
    pub(crate) fn drop_foreign_headers(&mut self) {
        if self.headers[Header::Version as usize].is_none() {
            self.headers = Default::default();
        }
    }

    fn keep(&mut self, bytes: &[u8]) -> Range<usize> {
        self.bytes.extend_from_slice(bytes);
        self.bytes.len() - bytes.len()..self.bytes.len()
    }

    pub(crate) fn borrow(&self) -> Wire<'_> {
        let text = |span: &Option<Range<usize>>| span.clone().map(|span| &self.bytes[span]);
        Wire {
            key: text(&self.key),
            headers: self.headers.each_ref().map(text),
            value: &self.value,
            carried: Carried::of(&self.carried),
        }
    }
}
