//! The rows of a table as records. A row becomes a GeoJSON Feature only where it must be text.

mod batch;
mod infinities;

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::ArrowError;
use arrow_select::filter::filter_record_batch;
pub(crate) use batch::{DeferredColumns, RowBatch, uuids_as_text};

use crate::batch::{Entry, Fault};
use crate::schema::to_json;
use crate::text::Counted;
use crate::{Batch, Edges, Input, Place, ReadError, Rejected, Rows, Table};

/// One arc of 41 bytes can become 30 kB of text, so a batch of such rows is kept short.
const MOST_CURVED_ROWS: usize = 1024;

/// Where rows are in a text file.
#[derive(Debug, Clone)]
pub(crate) struct Lines {
    text: Arc<Vec<u8>>,
    /// Each row's line number, and its span of the text.
    rows: Vec<(u64, Range<usize>)>,
}

impl Lines {
    pub(crate) fn new(text: Arc<Vec<u8>>, rows: Vec<(u64, Range<usize>)>) -> Self {
        Self { text, rows }
    }
}

pub(crate) struct RowRecords {
    reader: Box<dyn Iterator<Item = Result<Rows, ReadError>> + Send>,
    /// The column of geometries.
    main: usize,
    /// The share that is done, given the rows so far.
    progress: Box<dyn Fn(u64) -> f64 + Send>,
    /// The last batch of rows, and how many of them have been given.
    waiting: Option<(Rows, usize)>,
    rows_read: u64,
}

impl RowRecords {
    pub(crate) fn of_table(table: &Table) -> Self {
        let (reader, all) = (Box::new(table.read(0..table.parts())), table.rows().max(1));
        let progress = Box::new(move |rows| rows as f64 / all as f64);
        Self { reader, main: table.main_column(), progress, waiting: None, rows_read: 0 }
    }

    /// It keeps `input`, which may be a temporary copy.
    pub(crate) fn of_file(
        reader: impl Iterator<Item = Result<Rows, ReadError>> + Send + 'static,
        main: usize,
        read: Counted,
        input: Input,
    ) -> Self {
        let read = (read, input);
        let progress = Box::new(move |_| {
            let (read, _input) = &read;
            read.share()
        });
        Self { reader: Box::new(reader), main, progress, waiting: None, rows_read: 0 }
    }

    pub(crate) fn progress(&self) -> f64 {
        (self.progress)(self.rows_read)
    }

    pub(crate) fn read_batch(
        &mut self,
        batch: &mut Batch,
        most_records: usize,
    ) -> Result<(), ReadError> {
        batch.entries.clear();
        batch.bytes.clear();
        while batch.entries.is_empty() {
            let next = self
                .waiting
                .take()
                .map(Ok)
                .or_else(|| Some(self.reader.next()?.map(|rows| (rows, 0))));
            let Some((rows, start)) = next.transpose()? else { break };
            let most = if rows.edges == Edges::Planar { usize::MAX } else { MOST_CURVED_ROWS };
            let end = rows.batch.num_rows().min(start.saturating_add(most_records.min(most)));
            self.rows_read += (end - start) as u64;
            rows.slice(start..end).fill(self.main, 0..end - start, batch)?;
            self.waiting = (end < rows.batch.num_rows()).then_some((rows, end));
        }
        Ok(())
    }
}

impl Table {
    /// Gives `line` each row of a batch with its columns as a GeoJSON Feature, whatever its geometry. What was
    /// a Feature's own `id` is that again, so that the lines can be appended to the lake that they came from.
    ///
    /// # Errors
    /// The first of `line`, or if a column has no spelling.
    #[doc(hidden)]
    pub fn features(
        &self,
        batch: &RecordBatch,
        line: &mut dyn FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut batch, mut main) = (batch.clone(), self.main_column());
        let id = self
            .table_schema()
            .feature_id()
            .and_then(|name| batch.schema_ref().index_of(&name).ok());
        main -= usize::from(id.is_some_and(|id| id < main));
        let ids =
            id.map(|id| to_json(&batch.remove_column(id))).transpose().map_err(io::Error::other)?;
        let rows = RowBatch::new(&batch, main, None).map_err(io::Error::other)?;
        let rows = rows.with_edges(self.geometry_columns()[0].edges());
        (0..batch.num_rows()).try_for_each(|row| {
            match ids.as_ref().filter(|ids| ids.is_valid(row)) {
                Some(ids) => {
                    let (start, rest) = rows.feature(row).split_at(r#"{"type":"Feature","#.len());
                    line(&[start, b"\"id\":", ids.value(row).as_bytes(), b",", rest].concat())
                }
                None => line(rows.feature(row)),
            }
        })
    }
}

impl Rows {
    /// So that a small batch of records makes no text for the rest.
    fn slice(&self, range: Range<usize>) -> Cow<'_, Self> {
        if range.len() == self.batch.num_rows() {
            return Cow::Borrowed(self);
        }
        let faults = self.faults.iter().filter(|(row, _)| range.contains(row));
        Cow::Owned(Self {
            batch: self.batch.slice(range.start, range.len()),
            file: self.file.clone(),
            file_index: self.file_index,
            offset: self.offset + range.start as u64,
            faults: faults.map(|(row, fault)| (row - range.start, fault.clone())).collect(),
            edges: self.edges,
            deferred: self.deferred.as_ref().map(|columns| columns.skipping(range.start)),
            lines: self
                .lines
                .as_ref()
                .map(|lines| Lines::new(lines.text.clone(), lines.rows[range].to_vec())),
        })
    }

    /// Removes the rows that could not be read or reprojected, and gives them.
    pub(crate) fn take_rejected(&mut self, main: usize) -> Result<Vec<Rejected>, ReadError> {
        if self.faults.is_empty() {
            return Ok(Vec::new());
        }
        let (mut records, mut is_kept) = (Batch::default(), vec![true; self.batch.num_rows()]);
        self.fill(main, self.faults.iter().map(|(row, _)| *row), &mut records)?;
        self.faults.iter().for_each(|(row, _)| is_kept[*row] = false);
        let kept = filter_record_batch(&self.batch, &is_kept.into());
        self.batch = kept.map_err(|error| ReadError::damaged(&self.file, error))?;
        Ok(records
            .iter()
            .zip(self.faults.drain(..))
            .map(|(raw, (_, fault))| raw.rejected(fault))
            .collect())
    }

    /// Makes `batch` the records of these rows, which are in order.
    pub(crate) fn fill(
        &self,
        main: usize,
        wanted: impl Iterator<Item = usize>,
        batch: &mut Batch,
    ) -> Result<(), ReadError> {
        let rows = RowBatch::new(&self.batch, main, self.deferred.clone())
            .map_err(|error| ReadError::damaged(&self.file, error))?
            .with_edges(self.edges);
        for row in wanted {
            let line = self.lines.as_ref().map(|lines| (&lines.text, &lines.rows[row]));
            let place = match line {
                Some((_, (line, _))) => Place { line: Some(*line), ..Place::default() },
                None => Place { row: Some(self.offset + row as u64 + 1), ..Place::default() },
            };
            let Ok(at) = self.faults.binary_search_by_key(&row, |(row, _)| *row) else {
                batch.entries.push(Entry { span: row..row, place, fault: None });
                continue;
            };
            let start = batch.bytes.len();
            batch.bytes.extend_from_slice(
                line.map_or_else(|| rows.feature(row), |(text, (_, span))| &text[span.clone()]),
            );
            let fault = Some(Fault::new(self.faults[at].1.clone()));
            batch.entries.push(Entry { span: start..batch.bytes.len(), place, fault });
        }
        (batch.file, batch.rows) = (self.file.clone(), Some(rows));
        Ok(())
    }
}

/// Each value as Arrow displays it.
pub(crate) fn as_text(array: &dyn Array) -> Result<ArrayRef, ArrowError> {
    let (formatter, nulls) =
        (ArrayFormatter::try_new(array, &FormatOptions::default())?, array.logical_nulls());
    let text = |row| {
        nulls
            .as_ref()
            .is_none_or(|nulls| nulls.is_valid(row))
            .then(|| formatter.value(row).try_to_string())
            .transpose()
    };
    Ok(Arc::new((0..array.len()).map(text).collect::<Result<StringArray, _>>()?))
}
