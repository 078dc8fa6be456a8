use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use geoshard_core::{Record, Rejection};

/// Consecutive records of an input, not yet parsed. Reuse one to reuse its memory.
#[derive(Debug, Default)]
pub struct Batch {
    pub(crate) file: Arc<str>,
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
    /// Its row, in a Parquet file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row: Option<u64>,
}

/// A record that was rejected, with all that is needed to find and mend it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Rejected {
    /// What messages call its file.
    pub file: Arc<str>,
    /// Where it is in that file.
    pub place: Place,
    /// What is wrong.
    pub rejection: Rejection,
    /// Its bytes. A row of a table is given as a GeoJSON Feature.
    pub bytes: Vec<u8>,
    /// Whether it was past the size limit, so that `bytes` is only its first 64 KiB.
    pub truncated: bool,
}

/// One record's bytes and place.
#[derive(Debug, Clone, Copy)]
pub struct RawRecord<'a> {
    batch: &'a Batch,
    entry: &'a Entry,
}

impl Batch {
    /// The records, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = RawRecord<'_>> {
        self.entries.iter().map(|entry| RawRecord { batch: self, entry })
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
        self.check_framing().and_then(|()| Record::parse(self.bytes()))
    }

    /// The record with what is wrong with it, to keep.
    pub fn rejected(self, rejection: Rejection) -> Rejected {
        let (bytes, truncated) =
            (self.head().unwrap_or(self.bytes()).to_vec(), self.head().is_some());
        Rejected { file: self.batch.file.clone(), place: self.place(), rejection, bytes, truncated }
    }

    #[inline]
    pub(crate) fn check_framing(self) -> Result<(), Rejection> {
        self.entry.fault.as_ref().map_or(Ok(()), |fault| Err(fault.rejection.clone()))
    }

    #[inline]
    pub(crate) fn bytes(self) -> &'a [u8] {
        &self.batch.bytes[self.entry.span.clone()]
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
        let parts = [("line", self.line), ("feature", self.feature), ("row", self.row)];
        let parts = parts.iter().filter_map(|(name, count)| Some(format!("{name} {}", (*count)?)));
        f.write_str(&parts.collect::<Vec<_>>().join(", "))
    }
}
