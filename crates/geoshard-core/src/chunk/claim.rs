use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{VERSION, read_label, refusal};
use crate::Rejection;
use crate::geojson::first_member;

const MEMBER: &str = "geoshard_claim";

/// A pointer to a record in a store, for one that cannot be chunked. It displays as its JSON line.
///
/// It holds a digest and no path, so it cannot point outside the store.
#[derive(Debug, Clone, PartialEq)]
pub struct Claim(Label);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Label {
    v: u64,
    sha256: String,
    bytes: u64,
    bbox: [f64; 4],
}

impl Claim {
    /// The pointer to a record with these bytes and this [box](crate::Geometry::bbox).
    pub fn new(record: &[u8], bbox: [f64; 4]) -> Self {
        Self(Label { v: VERSION, sha256: digest(record), bytes: record.len() as u64, bbox })
    }

    /// Reads a pointer, or gives `None` for anything that is not one.
    ///
    /// # Errors
    /// If it is damaged, or is from a later release.
    pub fn parse(bytes: &[u8]) -> Result<Option<Self>, Rejection> {
        let Some((_, label, _)) = first_member(bytes, MEMBER).transpose()? else { return Ok(None) };
        let label: Label = read_label(label, "pointer", VERSION)?;
        let is_digit = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        if label.sha256.len() != 64 || !label.sha256.bytes().all(is_digit) {
            return Err(refusal("the pointer's sha256 is not 64 hexadecimal digits".to_owned()));
        }
        Ok(Some(Self(label)))
    }

    /// The record's name in the store.
    pub fn file_name(&self) -> String {
        format!("{}.geojson", self.0.sha256)
    }

    /// The record's west, south, east and north.
    pub fn bbox(&self) -> [f64; 4] {
        self.0.bbox
    }

    /// Checks what a store gave.
    ///
    /// # Errors
    /// If it is not the record that was stored.
    pub fn verify(&self, record: &[u8]) -> Result<(), Rejection> {
        if record.len() as u64 == self.0.bytes && digest(record) == self.0.sha256 {
            return Ok(());
        }
        Err(refusal(format!("{} in the claim store does not match its checksum", self.file_name())))
    }
}

fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = serde_json::to_string(&self.0).map_err(|_| fmt::Error)?;
        write!(f, "{{\"{MEMBER}\":{label}}}")
    }
}
