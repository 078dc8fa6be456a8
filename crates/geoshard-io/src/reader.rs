use std::fs::File;
use std::io::{self, Read};
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::batch::Entry;
use crate::geojson::{self, Framer};
use crate::rows::RowRecords;
use crate::table::{is_parquet, is_pipe};
use crate::{Batch, Location, Place, ReadError, Table};

/// Yields the records of one input, in order.
///
/// It takes GeoJSON as lines, as an RFC 8142 sequence, as FeatureCollections of any size, as an
/// array of Features, or as bare geometries. It takes GeoParquet as a file or a directory, and
/// gives each row as a Feature.
pub struct Reader {
    name: Arc<str>,
    source: Source,
    batch_records: usize,
    notes: Vec<String>,
    records: u64,
    stop: Option<Arc<AtomicBool>>,
}

enum Source {
    /// With its size, unless it is a stream.
    Text(Box<Framer>, Option<u64>),
    Rows(Box<RowRecords>),
    Messages(NextMessage),
}

type NextMessage = Box<dyn FnMut(&mut Vec<u8>) -> io::Result<Option<Place>> + Send>;

/// About the size of a batch of messages.
const MESSAGE_BATCH_BYTES: usize = 200 << 10;

impl Reader {
    /// Opens a file or a directory. A path of `-` is standard input.
    ///
    /// # Errors
    /// If it cannot be opened.
    pub fn open(input: &Location) -> Result<Self, ReadError> {
        match input.local_path() {
            Some(path) if path == Path::new("-") => {
                return Ok(Self::from_stream("standard input", std::io::stdin()));
            }
            Some(path) if is_pipe(path) => {
                return Self::from_file(input.to_string(), input.open(None)?);
            }
            _ => {}
        }
        if let [file] = &input.list()?[..]
            && !is_parquet(input, file)?
        {
            return Self::from_file(input.to_string(), input.open(None)?);
        }
        let table = Table::open(std::slice::from_ref(input), &mut |_| Ok(()))?;
        let (notes, source) = (table.notes().to_vec(), Source::Rows(RowRecords::new(table).into()));
        Ok(Self { notes, ..Self::new(input.to_string(), source) })
    }

    /// Reads a GeoJSON file that is open at its start. Messages call it `name`.
    ///
    /// # Errors
    /// If it cannot be read.
    pub fn from_file(name: impl Into<String>, mut file: File) -> Result<Self, ReadError> {
        let name = name.into();
        let failed = |cause| ReadError::io(&name, cause);
        let metadata = file.metadata().map_err(failed)?;
        if !metadata.is_file() {
            return Ok(Self::from_stream(name, file));
        }
        let closing_crs = geojson::closing_crs(&mut file, metadata.len()).map_err(failed)?;
        let mut reader = Self::from_stream(name, file);
        if let Source::Text(framer, size) = &mut reader.source {
            *size = Some(metadata.len());
            framer.expect_closing_crs(closing_crs);
        }
        Ok(reader)
    }

    /// Reads a stream of GeoJSON. Messages call it `name`.
    pub fn from_stream(name: impl Into<String>, source: impl Read + Send + 'static) -> Self {
        let source = Source::Text(Framer::new(Box::new(crate::text::as_utf8(source))).into(), None);
        Self::new(name.into(), source)
    }

    /// Reads records that are already apart, such as a topic's messages. `next` appends one and gives
    /// its place, or gives `None` from the end on.
    pub fn from_messages(
        name: impl Into<String>,
        next: impl FnMut(&mut Vec<u8>) -> io::Result<Option<Place>> + Send + 'static,
    ) -> Self {
        Self::new(name.into(), Source::Messages(Box::new(next)))
    }

    fn new(name: String, source: Source) -> Self {
        Self {
            name: name.into(),
            source,
            batch_records: usize::MAX,
            notes: Vec::new(),
            records: 0,
            stop: None,
        }
    }

    /// What a user should know of how the input is read.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Puts at most this many records in a batch, for work whose output is far larger than its input.
    #[must_use]
    pub fn with_batch_records(self, most: NonZeroUsize) -> Self {
        Self { batch_records: most.get(), ..self }
    }

    /// Ends early, between two batches, once `stop` is set.
    #[must_use]
    pub fn with_stop(self, stop: Arc<AtomicBool>) -> Self {
        Self { stop: Some(stop), ..self }
    }

    /// What messages call this input.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Refills `batch`, and returns false at the end. It waits for input only while it has no record.
    ///
    /// # Errors
    /// If the input cannot be read, or is damaged outside its records.
    pub fn read_batch(&mut self, batch: &mut Batch) -> Result<bool, ReadError> {
        if self.stop.as_ref().is_some_and(|stop| stop.load(Ordering::Relaxed)) {
            batch.entries.clear();
            return Ok(false);
        }
        match &mut self.source {
            Source::Text(framer, _) => {
                framer
                    .read_batch(batch, self.batch_records)
                    .map_err(|fault| fault.in_input(&self.name))?;
                batch.file = self.name.clone();
            }
            Source::Rows(rows) => rows.read_batch(batch, self.batch_records)?,
            Source::Messages(next) => {
                batch.bytes.clear();
                batch.entries.clear();
                batch.file = self.name.clone();
                while batch.bytes.len() + batch.entries.len() < MESSAGE_BATCH_BYTES
                    && batch.entries.len() < self.batch_records
                {
                    let start = batch.bytes.len();
                    let found =
                        next(&mut batch.bytes).map_err(|cause| ReadError::io(&self.name, cause))?;
                    let Some(place) = found else { break };
                    batch.entries.push(Entry {
                        span: start..batch.bytes.len(),
                        place,
                        fault: None,
                    });
                }
            }
        }
        batch.records_before = self.records;
        self.records += batch.entries.len() as u64;
        Ok(!batch.entries.is_empty())
    }

    /// The share of the input that has been read, if its size is known.
    pub fn progress(&self) -> Option<f64> {
        match &self.source {
            Source::Text(framer, size) => {
                size.map(|size| (framer.bytes_read() as f64 / size.max(1) as f64).min(1.0))
            }
            Source::Rows(rows) => Some(rows.progress()),
            Source::Messages(_) => None,
        }
    }
}
