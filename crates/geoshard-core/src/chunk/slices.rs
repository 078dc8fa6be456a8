//! Chunks of a record that is not GeoJSON. Each is a slice of its bytes, with the box of the whole.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{DeliveryId, Label, MEMBER, refusal};
use crate::geojson::member;
use crate::limits::{MAX_CHUNKS, MAX_RECORD_BYTES};
use crate::{Record, Rejection, RejectionKind};

/// A release that knows only the first cannot join these.
pub(super) const VERSION: u64 = 2;
/// What a slice adds to a label: the checksum, and the name and quotes of its bytes.
const FRAME_BYTES: usize = 40;

#[derive(Debug, Clone)]
pub(super) struct Slices {
    bytes: Vec<u8>,
    each: usize,
    bbox: [f64; 4],
    crc32: u32,
}

impl Slices {
    /// `room` is what a chunk may have beside its label.
    pub(super) fn new(record: &Record<'_>, room: usize) -> Result<Self, Rejection> {
        let (bytes, each) = (record.bytes().into_owned(), room.saturating_sub(FRAME_BYTES) / 4 * 3);
        if each == 0 || bytes.len().div_ceil(each) > MAX_CHUNKS as usize {
            let reason =
                format!("the record has {} bytes, and a chunk has room for {each}", bytes.len());
            return Err(Rejection::new(RejectionKind::TooLarge, reason));
        }
        Ok(Self { crc32: crc32fast::hash(&bytes), bytes, each, bbox: record.geometry().bbox() })
    }

    pub(super) fn total(&self) -> u32 {
        self.bytes.len().div_ceil(self.each) as u32
    }

    pub(super) fn chunk(&self, group: DeliveryId, index: u32) -> String {
        let (group, total, bbox) = (group.to_string(), self.total(), Some(self.bbox));
        let label =
            Label { v: VERSION, group, index, total, bbox, bare: false, crc32: Some(self.crc32) };
        let label = serde_json::to_string(&label).expect("a label is plain data");
        let slice = self.bytes.chunks(self.each).nth(index as usize).unwrap_or_default();
        format!(r#"{{"{MEMBER}":{label},"base64":"{}"}}"#, BASE64_STANDARD.encode(slice))
    }
}

/// The record, from the text of all its chunks in order.
pub(super) fn join<'a>(
    chunks: impl Iterator<Item = &'a str>,
    crc32: u32,
) -> Result<Vec<u8>, Rejection> {
    let mut whole = Vec::new();
    for (index, chunk) in chunks.enumerate() {
        let slice = member(chunk, "base64").map(|quoted| quoted.trim_matches('"'));
        slice
            .and_then(|slice| BASE64_STANDARD.decode_vec(slice, &mut whole).ok())
            .filter(|()| whole.len() <= MAX_RECORD_BYTES)
            .ok_or_else(|| refusal(format!("chunk {index} has no slice that fits a record")))?;
    }
    match crc32fast::hash(&whole) == crc32 {
        true => Ok(whole),
        false => Err(refusal("its slices do not match its checksum".to_owned())),
    }
}
