use std::fs::File;
use std::io::Read;
use std::num::NonZeroUsize;
use std::path::Path;

use crate::geojson::{self, Framer};
use crate::{Batch, ReadError};

/// Yields the records of one input, in order.
///
/// It takes GeoJSON as lines, as an RFC 8142 sequence, as FeatureCollections of any size, as an
/// array of Features, or as bare geometries.
pub struct Reader {
    name: String,
    framer: Framer,
    size: Option<u64>,
    batch_records: usize,
}

impl Reader {
    /// Opens a file.
    ///
    /// # Errors
    /// If it cannot be opened.
    pub fn open(path: &Path) -> Result<Self, ReadError> {
        let file = File::open(path).map_err(|cause| ReadError::io(path.display(), cause))?;
        Self::from_file(path.display().to_string(), file)
    }

    /// Reads a file that is open at its start. Messages call it `name`.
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
        reader.size = Some(metadata.len());
        reader.framer.expect_closing_crs(closing_crs);
        Ok(reader)
    }

    /// Reads a stream, such as standard input. Messages call it `name`.
    pub fn from_stream(name: impl Into<String>, source: impl Read + Send + 'static) -> Self {
        let framer = Framer::new(Box::new(crate::text::as_utf8(source)));
        Self { name: name.into(), framer, size: None, batch_records: usize::MAX }
    }

    /// Puts at most this many records in a batch, for work whose output is far larger than its input.
    #[must_use]
    pub fn with_batch_records(self, most: NonZeroUsize) -> Self {
        Self { batch_records: most.get(), ..self }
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
        self.framer
            .read_batch(batch, self.batch_records)
            .map_err(|fault| fault.in_input(&self.name))?;
        batch.input_paused &= self.size.is_none();
        Ok(!batch.entries.is_empty())
    }

    /// The share of the input that has been read, if its size is known.
    pub fn progress(&self) -> Option<f64> {
        self.size.map(|size| (self.framer.bytes_read() as f64 / size.max(1) as f64).min(1.0))
    }
}
