use std::fmt;
use std::ops::Range;

use geoshard_core::{Record, Rejection};

/// Consecutive records of an input, not yet parsed. Reuse one to reuse its memory.
#[derive(Debug, Default)]
pub struct Batch {
    pub(crate) bytes: Vec<u8>,
    pub(crate) entries: Vec<Entry>,
    pub(crate) input_paused: bool,
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) span: Range<usize>,
    pub(crate) place: Place,
    pub(crate) fault: Option<Box<Fault>>,
}

/// What the reader already knows to be wrong with a record.
#[derive(Debug)]
pub(crate) struct Fault {
    pub(crate) rejection: Rejection,
    /// The start of a record that was too large to hold.
    pub(crate) head: Option<Vec<u8>>,
}

/// Where a record is in its input. Counts start at 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Place {
    /// The line that it starts on, in a text file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// Its position in a FeatureCollection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feature: Option<u64>,
}

/// One record's bytes and place.
#[derive(Debug, Clone, Copy)]
pub struct RawRecord<'a> {
    bytes: &'a [u8],
    entry: &'a Entry,
}

impl Batch {
    /// The records, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = RawRecord<'_>> {
        self.entries.iter().map(|entry| RawRecord { bytes: &self.bytes[entry.span.clone()], entry })
    }

    /// Whether the input had no more to give for now. Output should then be flushed, not held.
    pub fn input_paused(&self) -> bool {
        self.input_paused
    }
}

impl<'a> RawRecord<'a> {
    /// Parses the record and puts it through the gate.
    ///
    /// # Errors
    /// As [`Record::parse`], or if its file declares another CRS.
    #[inline]
    pub fn parse(self) -> Result<Record<'a>, Rejection> {
        match &self.entry.fault {
            None => Record::parse(self.bytes),
            Some(fault) => Err(fault.rejection.clone()),
        }
    }

    /// The original bytes. Of a record past the size limit, only the first 64 KiB.
    pub fn bytes(self) -> &'a [u8] {
        self.head().unwrap_or(self.bytes)
    }

    /// Whether [`bytes`](Self::bytes) is all of the record.
    pub fn is_whole(self) -> bool {
        self.head().is_none()
    }

    /// Where it is in the input.
    pub fn place(self) -> Place {
        self.entry.place
    }

    fn head(self) -> Option<&'a [u8]> {
        self.entry.fault.as_ref()?.head.as_deref()
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [("line", self.line), ("feature", self.feature)];
        let parts = parts.iter().filter_map(|(name, count)| Some(format!("{name} {}", (*count)?)));
        f.write_str(&parts.collect::<Vec<_>>().join(", "))
    }
}
