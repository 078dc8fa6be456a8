mod files;

use std::fs::File;
use std::io::{self, Read};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::sync_channel;

use files::Files;
use geoshard_core::Rejection;

use crate::batch::{Entry, Fault};
use crate::formats::csv::{Blocks, CsvReader};
use crate::formats::{RowReader, failure};
use crate::geojson::{self, Framer};
use crate::rows::RowRecords;
use crate::text::{Counted, unpacked_text};
use crate::wrapper::Unwrapper;
use crate::{
    Batch, Input, InputFile, InputFormat, JsonConverter, JsonFormat, LateNotes, Place, ReadError,
    ReadOptions, Table,
};

/// Yields the records of one input, in order.
///
/// It takes GeoJSON as lines, as an RFC 8142 sequence, as FeatureCollections of any size, as an
/// array of Features, or as bare geometries, and gives it in WGS 84. A [plain object](JsonFormat) stays as it
/// is. A row of any other [format](InputFormat) becomes a Feature only where its text is asked for.
pub struct Reader {
    name: Arc<str>,
    source: Source,
    batch_records: usize,
    notes: Vec<String>,
    late_notes: LateNotes,
    pub(crate) converter: Option<JsonConverter>,
    /// For a file of JSON.
    unwrapper: Option<Box<Unwrapper>>,
    records: u64,
    stop: Option<Box<dyn Fn() -> bool + Send>>,
}

enum Source {
    /// With its progress, unless it is a stream.
    Text(Box<Framer>, Option<Counted>),
    Rows(Box<RowRecords>),
    Files(Box<Files>),
    Messages(NextMessage),
    /// Each batch has one entry, which is a block of CSV rows.
    Blocks(Box<Blocks>),
}

type NextMessage =
    Box<dyn FnMut(&mut Vec<u8>) -> io::Result<Option<(Place, Option<Rejection>)>> + Send>;

/// About the size of a batch of messages.
const MESSAGE_BATCH_BYTES: usize = 200 << 10;

impl Reader {
    /// Opens a file, a directory or a glob. A path of `-` is standard input.
    ///
    /// # Errors
    /// If it cannot be opened.
    pub fn open(input: impl Into<Input>) -> Result<Self, ReadError> {
        let (input, late_notes, mut notes) = (&input.into(), LateNotes::default(), Vec::new());
        if let (Some(name), None | Some(InputFormat::Json)) = (input.pipe_name(), input.format()) {
            return Ok(Self::of_text(name, input.open_pipe()?, input.options(), &late_notes));
        }
        let (files, name) = (input.files(&mut notes)?, input.to_string());
        let is_parquet =
            |file: &InputFile| file.format().is_ok_and(|own| own == InputFormat::Parquet);
        let reader = match &files[..] {
            [only] => Self::of_one(only, &late_notes)?,
            _ if files.iter().all(is_parquet) => Self::of_parquet(name, &files, &late_notes)?,
            _ => {
                let has_json = files
                    .iter()
                    .any(|file| matches!(file.input().format(), None | Some(InputFormat::Json)));
                let reader =
                    Self { late_notes, ..Self::new(name, Source::Files(Files::new(files).into())) };
                if has_json { reader.converting(input.options()) } else { reader }
            }
        };
        Ok(Self { notes: [notes, reader.notes].concat(), ..reader })
    }

    fn of_one(file: &InputFile, late_notes: &LateNotes) -> Result<Self, ReadError> {
        let input = file.input();
        let rows = match file.format()? {
            InputFormat::Json => return Self::of_json(input, late_notes),
            InputFormat::Parquet => {
                return Self::of_parquet(input.to_string(), std::slice::from_ref(file), late_notes);
            }
            InputFormat::Csv => {
                let read = Counted::default();
                RowRecords::of_file(
                    CsvReader::open(input, &read, late_notes)?,
                    0,
                    read,
                    input.clone(),
                )
            }
            format => {
                let reader = RowReader::open(input, format, late_notes)?;
                let (main, read) = (reader.schema.fields().len() - 1, reader.read.clone());
                RowRecords::of_file(reader, main, read, input.clone())
            }
        };
        Ok(Self {
            late_notes: late_notes.clone(),
            ..Self::new(input.to_string(), Source::Rows(rows.into()))
        })
    }

    fn of_parquet(
        name: String,
        files: &[InputFile],
        late_notes: &LateNotes,
    ) -> Result<Self, ReadError> {
        let table = Table::with_faults(files, late_notes)?;
        let reader = Self::new(name, Source::Rows(RowRecords::of_table(&table).into()));
        Ok(Self { notes: table.notes().to_vec(), late_notes: late_notes.clone(), ..reader })
    }

    pub(crate) fn of_json(input: &Input, late_notes: &LateNotes) -> Result<Self, ReadError> {
        Self::of_file(input.to_string(), input.open(None)?, input.options(), late_notes)
    }

    /// Reads a JSON file that is open at its start. Messages call it `name`.
    ///
    /// # Errors
    /// If it cannot be read.
    pub fn from_file(name: impl Into<String>, file: File) -> Result<Self, ReadError> {
        Self::of_file(name.into(), file, &ReadOptions::default(), &LateNotes::default())
    }

    /// Reads a stream of JSON. Messages call it `name`.
    pub fn from_stream(name: impl Into<String>, source: impl Read + Send + 'static) -> Self {
        Self::of_text(name.into(), source, &ReadOptions::default(), &LateNotes::default())
    }

    fn of_file(
        name: String,
        mut file: File,
        options: &ReadOptions,
        notes: &LateNotes,
    ) -> Result<Self, ReadError> {
        let failed = |cause| ReadError::io(&name, cause);
        let metadata = file.metadata().map_err(failed)?;
        if !metadata.is_file() {
            return Ok(Self::of_text(name, file, options, notes));
        }
        let (closing_crs, read) =
            (geojson::closing_crs(&mut file, metadata.len()).map_err(failed)?, Counted::default());
        let mut reader =
            Self::of_text(name.clone(), read.of(file).map_err(failed)?, options, notes);
        if let Source::Text(framer, progress) = &mut reader.source {
            *progress = Some(read);
            framer.expect_closing_crs(closing_crs);
        }
        Ok(reader)
    }

    fn of_text(
        name: String,
        source: impl Read + Send + 'static,
        options: &ReadOptions,
        notes: &LateNotes,
    ) -> Self {
        let framer = Framer::new(Box::new(unpacked_text(source, options.encoding)));
        let unwrapper = Some(Unwrapper::new(options, notes).into());
        let reader = Self::new(name, Source::Text(framer.into(), None));
        Self { late_notes: notes.clone(), unwrapper, ..reader }.converting(options)
    }

    /// Reads JSON records by these options' CRS and columns. A reader of text does so already.
    #[must_use]
    pub fn converting(self, options: &ReadOptions) -> Self {
        Self { converter: Some(JsonConverter::new(&self.name, options, &self.late_notes)), ..self }
    }

    /// Reads plain JSON objects by other options than GeoJSON, such as those that a topic has stored.
    #[must_use]
    pub fn with_plain_options(mut self, options: &ReadOptions) -> Self {
        self.unwrapper.iter_mut().for_each(|unwrapper| unwrapper.judge_by(options));
        let format = Arc::new(JsonFormat::named(&self.name, options, &self.late_notes));
        Self { converter: self.converter.map(|converter| converter.with_format(format)), ..self }
    }

    /// The format of its plain JSON objects, if it can have any.
    pub fn format(&self) -> Option<Arc<JsonFormat>> {
        self.converter.as_ref().map(|converter| converter.format.clone())
    }

    /// Gives each plain JSON object as a Feature, with its members as properties.
    #[must_use]
    pub fn making_features(self) -> Self {
        Self { converter: self.converter.map(JsonConverter::making_features), ..self }
    }

    /// Leaves JSON records as they are, whatever their members or their CRS.
    #[must_use]
    pub fn verbatim(self) -> Self {
        Self { converter: None, unwrapper: self.unwrapper.filter(|own| own.is_asked_for()), ..self }
    }

    /// Reads records that are already apart, such as a topic's messages. `next` appends one and gives
    /// its place, or gives `None` from the end on.
    pub fn from_messages(
        name: impl Into<String>,
        mut next: impl FnMut(&mut Vec<u8>) -> io::Result<Option<Place>> + Send + 'static,
    ) -> Self {
        Self::from_decoded(name, move |bytes| Ok(next(bytes)?.map(|place| (place, None))))
    }

    /// As [`from_messages`](Self::from_messages), where `next` also says why one could not be decoded.
    #[doc(hidden)]
    pub fn from_decoded(
        name: impl Into<String>,
        next: impl FnMut(&mut Vec<u8>) -> io::Result<Option<(Place, Option<Rejection>)>>
        + Send
        + 'static,
    ) -> Self {
        Self::new(name.into(), Source::Messages(Box::new(next)))
    }

    pub(crate) fn of_blocks(name: &str, blocks: Blocks) -> Self {
        Self::new(name.to_owned(), Source::Blocks(blocks.into()))
    }

    /// The options that it converts by, or else the default ones.
    pub(crate) fn options(&self) -> ReadOptions {
        self.converter.as_ref().map(|converter| converter.options().clone()).unwrap_or_default()
    }

    /// As [`process`](Self::process), for a `sink` that must run on the calling thread.
    pub(crate) fn process_here<T: Send>(
        self,
        threads: NonZeroUsize,
        work: impl Fn(&Batch) -> T + Sync,
        sink: impl FnMut(T) -> Result<(), ReadError>,
    ) -> Result<(), ReadError> {
        let ((sender, results), work) = (sync_channel(threads.get()), &work);
        // Sending fails only after `sink` has, and then the error of `sink` is the one to give.
        let send = move |result, _| sender.send(result).map_err(|_| None);
        std::thread::scope(|scope| {
            let reading = scope.spawn(move || self.process(threads, work, send));
            let sunk = results.into_iter().try_for_each(sink);
            let read = reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            sunk.and(read.err().flatten().map_or(Ok(()), Err))
        })
    }

    fn new(name: String, source: Source) -> Self {
        Self {
            name: name.into(),
            source,
            batch_records: usize::MAX,
            notes: Vec::new(),
            late_notes: LateNotes::default(),
            converter: None,
            unwrapper: None,
            records: 0,
            stop: None,
        }
    }

    /// What a user should know of how the input is read.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// What else a user should know. Keep it, and ask it when the input has been read.
    #[doc(hidden)]
    pub fn late_notes(&self) -> LateNotes {
        self.late_notes.clone()
    }

    /// Puts at most this many records in a batch, for work whose output is far larger than its input.
    #[must_use]
    pub fn with_batch_records(self, most: NonZeroUsize) -> Self {
        Self { batch_records: most.get(), ..self }
    }

    /// Ends early, between two batches, once `stop` is set.
    #[must_use]
    pub fn with_stop(self, stop: Arc<AtomicBool>) -> Self {
        self.until(move || stop.load(Ordering::Relaxed))
    }

    /// Ends early, between two batches, once `stop` says so.
    #[must_use]
    pub fn until(self, stop: impl Fn() -> bool + Send + 'static) -> Self {
        Self { stop: Some(Box::new(stop)), ..self }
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
        let has_records = self.read_unconverted(batch)?;
        self.converter.iter().for_each(|converter| converter.convert_batch(batch));
        Ok(has_records)
    }

    /// Converting takes long, so threads do it apart from reading.
    pub(crate) fn read_unconverted(&mut self, batch: &mut Batch) -> Result<bool, ReadError> {
        if self.stop.as_ref().is_some_and(|stop| stop()) {
            batch.entries.clear();
            return Ok(false);
        }
        (batch.rows, batch.format, batch.respelled) = Default::default();
        match &mut self.source {
            Source::Text(framer, _) => {
                batch.file = self.name.clone();
                match &mut self.unwrapper {
                    Some(unwrapper) => unwrapper.read_batch(framer, batch, self.batch_records),
                    None => framer.read_batch(batch, self.batch_records),
                }
                .map_err(|fault| fault.in_input(&self.name))?;
            }
            Source::Files(files) => {
                files.read_batch(batch, self.batch_records, &self.late_notes)?
            }
            Source::Rows(rows) => rows.read_batch(batch, self.batch_records)?,
            Source::Blocks(blocks) => {
                let line =
                    blocks.read(&mut batch.bytes).map_err(|cause| failure(&self.name, cause))?;
                let (span, place) = (0..batch.bytes.len(), Place { line, ..Place::default() });
                batch.entries = vec![Entry { span, place, fault: None }];
                return Ok(line.is_some());
            }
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
                    let Some((place, fault)) = found else { break };
                    batch.entries.push(Entry {
                        span: start..batch.bytes.len(),
                        place,
                        fault: fault.map(Fault::new),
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
            Source::Text(_, read) => read.as_ref().map(Counted::share),
            Source::Rows(rows) => Some(rows.progress()),
            Source::Files(files) => Some(files.progress()),
            Source::Messages(_) | Source::Blocks(_) => None,
        }
    }
}
