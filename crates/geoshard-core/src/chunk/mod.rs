//! A large record as several small ones. `docs/formats.md` describes their JSON.
//!
//! A chunk of GeoJSON is the record's own text with only some of its parts, so it is GeoJSON itself. Any
//! other record is cut into slices. Either way the whole comes back byte for byte.

mod claim;
mod reassembler;
mod slices;
mod split;

use std::fmt;

pub use claim::Claim;
pub use reassembler::{Reassembler, Unfinished};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use split::Split;

use crate::geojson::first_member;
use crate::limits::MAX_CHUNKS;
use crate::rejection::excerpt;
use crate::{Rejection, RejectionKind};

const VERSION: u64 = 1;
const MEMBER: &str = "geoshard_chunk";

/// Names one sending of an event. Sending the same event again takes another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct DeliveryId {
    source: u64,
    sequence: u64,
    /// The partition of a halo copy.
    copied_to: Option<u32>,
}

impl DeliveryId {
    /// The id of a source's event with this number.
    pub fn new(source: u64, sequence: u64) -> Self {
        Self { source, sequence, copied_to: None }
    }

    /// The id of this sending's [halo](crate::Halo) copy in a partition, which ends in `@PARTITION`.
    #[must_use]
    pub fn copied_to(self, partition: u32) -> Self {
        Self { copied_to: Some(partition), ..self }
    }
}

impl fmt::Display for DeliveryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}-{}", self.source, self.sequence)?;
        self.copied_to.map_or(Ok(()), |partition| write!(f, "@{partition}"))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Label {
    v: u64,
    group: String,
    index: u32,
    total: u32,
    bbox: Option<[f64; 4]>,
    /// It is only a geometry, and another chunk has the rest of the record.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    bare: bool,
    /// Of the whole record, in a chunk that is a slice of its bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    crc32: Option<u32>,
}

/// One chunk of a record.
#[derive(Debug, Clone)]
pub struct Chunk<'a> {
    label: Label,
    text: &'a str,
    /// The length of the object without its opening brace and its label.
    body_length: usize,
}

impl<'a> Chunk<'a> {
    /// Reads a chunk's label, or gives `None` for anything that is not a chunk.
    ///
    /// # Errors
    /// If the label is damaged, is from a later release, or has an index or a total out of range.
    pub fn parse(bytes: &'a [u8]) -> Result<Option<Self>, Rejection> {
        let Some((text, label, body)) = first_member(bytes, MEMBER).transpose()? else {
            return Ok(None);
        };
        let label: Label = read_label(label, "chunk", slices::VERSION)?;
        let Label { index, total, .. } = label;
        if total > MAX_CHUNKS {
            let reason = format!("a group has at most {MAX_CHUNKS} chunks, not {total}");
            return Err(Rejection::new(RejectionKind::Limit, reason));
        }
        if label.group.len() > 256 {
            return Err(refusal("a chunk's group id has at most 256 bytes".to_owned()));
        }
        if index >= total {
            let group = excerpt(&label.group);
            return Err(refusal(format!(
                "chunk index {index} is out of range: group {group} has a total of {total}"
            )));
        }
        Ok(Some(Self { label, text, body_length: body.len() }))
    }

    /// The [`DeliveryId`] of its event, as text.
    pub fn group(&self) -> &str {
        &self.label.group
    }

    /// Its place in the group, from 0.
    pub fn index(&self) -> u32 {
        self.label.index
    }

    /// The number of chunks in the group.
    pub fn total(&self) -> u32 {
        self.label.total
    }

    /// The west, south, east and north of its own parts, unless they are all empty.
    pub fn bbox(&self) -> Option<[f64; 4]> {
        self.label.bbox
    }
}

fn read_label<T: DeserializeOwned>(text: &str, what: &str, newest: u64) -> Result<T, Rejection> {
    #[derive(Deserialize)]
    struct Versioned {
        v: u64,
    }
    let damaged = |error| refusal(format!("the {what}'s label is damaged: {error}"));
    match serde_json::from_str::<Versioned>(text).map_err(damaged)?.v {
        version if (VERSION..=newest).contains(&version) => {
            serde_json::from_str(text).map_err(damaged)
        }
        other => Err(refusal(format!(
            "the {what} has format version {other}, which this release cannot read: upgrade geoshard"
        ))),
    }
}

fn refusal(reason: String) -> Rejection {
    Rejection::new(RejectionKind::Chunk, reason)
}
