//! What a relay carries through beside a message's value: its key, its time and its headers.

use std::iter;

use base64::prelude::{BASE64_STANDARD, Engine};
use geoshard_core::Payload;
use serde::{Deserialize, Serialize};

/// Where Confluent's serializers name a schema, when they leave the bytes unframed.
const VALUE_SCHEMA: &[u8] = b"__value_schema_id";
const KEY_SCHEMA: &[u8] = b"__key_schema_id";

/// Stands for the length of a null.
const NULL: u32 = u32::MAX;

/// The bits of the first byte.
pub(crate) const TOMBSTONE: u8 = 1;
/// The key stays the message's own.
pub(crate) const KEEPS_KEY: u8 = 2;
/// The message is ours and no relay sent it, so its key is its route's, and names no row.
pub(crate) const DIRECT: u8 = 4;

/// Packed, so that it is copied in one step: the bits, the time, and then the key and each header's name and
/// value, each after its length.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Carried<'a>(pub(crate) &'a [u8]);

/// Starts one in `out`, to which [`add_header`] adds.
#[inline]
pub(crate) fn begin(bits: u8, time_ms: Option<u64>, key: Option<&[u8]>, out: &mut Vec<u8>) {
    out.clear();
    out.push(bits);
    out.extend_from_slice(&time_ms.unwrap_or(u64::MAX).to_le_bytes());
    add_field(key, out);
}

#[inline]
pub(crate) fn add_header(name: &[u8], value: Option<&[u8]>, out: &mut Vec<u8>) {
    add_field(Some(name), out);
    add_field(value, out);
}

#[inline]
fn add_field(bytes: Option<&[u8]>, out: &mut Vec<u8>) {
    out.extend_from_slice(&bytes.map_or(NULL, |bytes| bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(bytes.unwrap_or_default());
}

impl<'a> Carried<'a> {
    /// Empty bytes are none.
    #[inline]
    pub(crate) fn of(bytes: &'a [u8]) -> Option<Self> {
        (!bytes.is_empty()).then_some(Self(bytes))
    }

    #[inline]
    pub(crate) fn is(self, bit: u8) -> bool {
        self.0[0] & bit != 0
    }

    #[inline]
    pub(crate) fn time_ms(self) -> Option<u64> {
        Some(u64::from_le_bytes(*self.0[1..].first_chunk()?)).filter(|time| *time != u64::MAX)
    }

    #[inline]
    fn fields(self) -> impl Iterator<Item = Option<&'a [u8]>> {
        let mut rest = &self.0[9..];
        iter::from_fn(move || match u32::from_le_bytes(*rest.split_off(..4)?.first_chunk()?) {
            NULL => Some(None),
            length => rest.split_off(..length as usize).map(Some),
        })
    }

    #[inline]
    pub(crate) fn key(self) -> Option<&'a [u8]> {
        self.fields().next()?
    }

    /// The key, where it may be that of a row in a table.
    pub(crate) fn row_key(self) -> Option<&'a [u8]> {
        self.key().filter(|_| !self.is(DIRECT))
    }

    #[inline]
    pub(crate) fn headers(self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> {
        let mut fields = self.fields().skip(1);
        iter::from_fn(move || Some((fields.next()??, fields.next()?)))
    }

    #[inline]
    fn last_header(self, wanted: &[u8]) -> Option<&'a [u8]> {
        self.headers().filter(|(name, _)| *name == wanted).last()?.1
    }

    #[inline]
    pub(crate) fn payload(self, value: &'a [u8]) -> Payload<'a> {
        Payload { value, schema_id: self.last_header(VALUE_SCHEMA) }
    }

    pub(crate) fn key_payload(self) -> Option<Payload<'a>> {
        Some(Payload { value: self.row_key()?, schema_id: self.last_header(KEY_SCHEMA) })
    }

    /// That of a tombstone for the same key.
    pub(crate) fn as_tombstone(self) -> Vec<u8> {
        let mut packed = Vec::new();
        begin(self.0[0] | TOMBSTONE, self.time_ms(), self.key(), &mut packed);
        let headers = self.headers().filter(|(name, _)| *name != VALUE_SCHEMA);
        headers.for_each(|(name, value)| add_header(name, value, &mut packed));
        packed
    }

    pub(crate) fn to_json(self) -> Vec<u8> {
        serde_json::to_vec(&CarriedJson::from(self)).expect("it is plain data")
    }
}

/// As a directory, Redis and a dead letter store it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct CarriedJson {
    key: Option<Bytes>,
    timestamp_ms: Option<u64>,
    #[serde(default)]
    headers: Vec<(Bytes, Option<Bytes>)>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    tombstone: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    keep_key: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Bytes {
    Text(String),
    Other { base64: String },
}

impl Bytes {
    fn new(bytes: &[u8]) -> Self {
        match str::from_utf8(bytes) {
            Ok(text) => Self::Text(text.to_owned()),
            Err(_) => Self::Other { base64: BASE64_STANDARD.encode(bytes) },
        }
    }

    fn to_vec(&self) -> Vec<u8> {
        match self {
            Self::Text(text) => text.as_bytes().to_vec(),
            Self::Other { base64 } => BASE64_STANDARD.decode(base64).unwrap_or_default(),
        }
    }
}

impl From<Carried<'_>> for CarriedJson {
    fn from(own: Carried<'_>) -> Self {
        Self {
            key: own.key().map(Bytes::new),
            timestamp_ms: own.time_ms(),
            headers: own
                .headers()
                .map(|(name, value)| (Bytes::new(name), value.map(Bytes::new)))
                .collect(),
            tombstone: own.is(TOMBSTONE),
            keep_key: own.is(KEEPS_KEY),
        }
    }
}

impl CarriedJson {
    pub(crate) fn pack(&self, out: &mut Vec<u8>) {
        let bits = u8::from(self.tombstone) * TOMBSTONE + u8::from(self.keep_key) * KEEPS_KEY;
        begin(bits, self.timestamp_ms, self.key.as_ref().map(Bytes::to_vec).as_deref(), out);
        for (name, value) in &self.headers {
            add_header(&name.to_vec(), value.as_ref().map(Bytes::to_vec).as_deref(), out);
        }
    }
}
