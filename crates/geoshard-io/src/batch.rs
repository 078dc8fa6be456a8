use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use geoshard_core::{Record, RecordFormat, Rejection, RejectionKind};

use crate::rows::RowBatch;
use crate::{JsonFormat, non_finite};

/// Consecutive records of an input, not yet parsed. Reuse one to reuse its memory.
#[derive(Default)]
pub struct Batch {
    pub(crate) file: Arc<str>,
    pub(crate) bytes: Vec<u8>,
    pub(crate) entries: Vec<Entry>,
    /// How many records came before it.
    pub(crate) records_before: u64,
    /// What reads its bytes. With none they are GeoJSON.
    pub(crate) format: Option<Arc<JsonFormat>>,
    /// Its records, if they are a table's. An entry's span then starts at its row, unless it has a fault.
    pub(crate) rows: Option<RowBatch>,
    /// Its records that have NaN or Infinity, as JSON, by where they start. Only a fault makes it look for them.
    pub(crate) respelled: OnceLock<HashMap<usize, Vec<u8>>>,
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) span: Range<usize>,
    pub(crate) place: Place,
    pub(crate) fault: Option<Box<Fault>>,
}

/// What the reader already knows to be wrong with a record.
#[derive(Debug, Clone)]
pub(crate) struct Fault {
    pub(crate) rejection: Rejection,
    /// The start of a record that was too large to hold.
    pub(crate) head: Option<Vec<u8>>,
    /// The `crs` of its collection, if that is all that is wrong. Reprojecting mends it.
    pub(crate) crs: Option<Arc<str>>,
}

impl Fault {
    pub(crate) fn new(rejection: Rejection) -> Box<Self> {
        Box::new(Self { rejection, head: None, crs: None })
    }
}

/// Where a record is in its input. Counts in a file start at 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Place {
    /// The line that it starts on, in a text file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// Its position in a FeatureCollection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feature: Option<u64>,
    /// Its row, in a binary file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row: Option<u64>,
    /// Its partition, in a topic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<u32>,
    /// Its offset in that partition, from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
}

impl Place {
    /// The place of a topic's message.
    pub fn in_topic(partition: u32, offset: u64) -> Self {
        Self { partition: Some(partition), offset: Some(offset), ..Self::default() }
    }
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

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("file", &self.file).field("entries", &self.entries).finish()
    }
}

impl Batch {
    /// The records, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = RawRecord<'_>> {
        self.entries.iter().map(|entry| RawRecord { batch: self, entry })
    }

    /// How many of the input's records came before this batch.
    pub fn records_before(&self) -> u64 {
        self.records_before
    }
}

impl<'a> RawRecord<'a> {
    /// Finds the record's geometry, and validates it.
    ///
    /// # Errors
    /// As [`Record::parse`], or if it could not be read or reprojected.
    #[inline]
    pub fn parse(self) -> Result<Record<'a>, Rejection> {
        self.check_framing()?;
        match (&self.batch.rows, &self.batch.format) {
            (Some(rows), _) => rows.record(self.entry.span.start),
            (_, Some(format)) => format
                .parse(self.bytes())
                .or_else(|rejection| self.parse_respelled(format, rejection)),
            _ => Record::parse(self.bytes()),
        }
    }

    #[cold]
    fn parse_respelled(
        self,
        format: &JsonFormat,
        rejection: Rejection,
    ) -> Result<Record<'a>, Rejection> {
        let respell = |raw: Self| Some((raw.entry.span.start, non_finite::respelled(raw.bytes())?));
        let all =
            self.batch.respelled.get_or_init(|| self.batch.iter().filter_map(respell).collect());
        match all.get(&self.entry.span.start) {
            Some(bytes) if rejection.kind() == RejectionKind::Unparseable => format
                .parse(bytes)
                .inspect(|_| format.builder.notes.add(non_finite::NOTE.to_owned())),
            _ => Err(rejection),
        }
    }

    /// The record with what is wrong with it, to keep.
    pub fn rejected(self, rejection: Rejection) -> Rejected {
        let (bytes, truncated) =
            (self.head().unwrap_or(self.bytes()).to_vec(), self.head().is_some());
        Rejected { file: self.batch.file.clone(), place: self.place(), rejection, bytes, truncated }
    }

    /// Its bytes, unparsed. A row of a table is given as a GeoJSON Feature.
    ///
    /// # Errors
    /// If it is past the size limit, or could not be read or reprojected.
    pub fn unparsed(self) -> Result<&'a [u8], Rejection> {
        self.check_framing()?;
        if let Some(rows) = &self.batch.rows {
            rows.planar(self.entry.span.start)?;
        }
        Ok(self.bytes())
    }

    #[inline]
    pub(crate) fn check_framing(self) -> Result<(), Rejection> {
        self.entry.fault.as_ref().map_or(Ok(()), |fault| Err(fault.rejection.clone()))
    }

    #[inline]
    pub(crate) fn bytes(self) -> &'a [u8] {
        match &self.batch.rows {
            Some(rows) if self.entry.fault.is_none() => rows.feature(self.entry.span.start),
            _ => &self.batch.bytes[self.entry.span.clone()],
        }
    }

    /// What messages call its file.
    pub fn file(self) -> &'a str {
        &self.batch.file
    }

    /// Where it is in the input.
    pub fn place(self) -> Place {
        self.entry.place
    }

    /// The `crs` of its collection, if that is not WGS 84 and the record has not been reprojected.
    pub(crate) fn collection_crs(self) -> Option<&'a str> {
        self.entry.fault.as_ref()?.crs.as_deref()
    }

    fn head(self) -> Option<&'a [u8]> {
        self.entry.fault.as_ref()?.head.as_deref()
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let partition = self.partition.map(u64::from);
        let parts = [
            ("line", self.line),
            ("feature", self.feature),
            ("row", self.row),
            ("partition", partition),
            ("offset", self.offset),
        ];
        let parts = parts.iter().filter_map(|(name, count)| Some(format!("{name} {}", (*count)?)));
        f.write_str(&parts.collect::<Vec<_>>().join(", "))
    }
}
