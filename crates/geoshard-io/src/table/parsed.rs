//! An input that is not Parquet, read once into Arrow batches.
//!
//! A column's type is known only at the end of a text file, and a number that turns out to be text must
//! keep its spelling. So the batches hold each value's text, and get their types as they are read.

use std::io;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{ArrowError, Fields};

use super::json::{self, FeatureColumns};
use super::sources::{OnRejected, report};
use super::store::{Store, StoredBatch};
use crate::formats::{RowReader, csv};
use crate::{Input, InputFormat, LateNotes, ReadError, ReadOptions, Reader, Rejected};

pub(crate) struct Parsed {
    /// The geometry is the last.
    pub(super) fields: Fields,
    pub(super) batches: Vec<StoredBatch>,
    pub(super) types: Types,
    pub(super) notes: LateNotes,
}

/// What gives a stored batch its types.
pub(super) enum Types {
    /// The format declares them, so the batch has them already.
    Declared,
    Json(FeatureColumns),
    Csv(csv::Columns),
}

/// Takes an input's batches and rejected records, in order.
struct Collector<'a> {
    name: String,
    options: &'a ReadOptions,
    store: &'a mut Store,
    rejected: OnRejected<'a>,
    batches: Vec<StoredBatch>,
}

impl Collector<'_> {
    fn add(&mut self, batch: RecordBatch, rejected: &[Rejected]) -> Result<(), ReadError> {
        report(rejected, &self.name, self.rejected)?;
        if batch.num_rows() > 0 {
            self.batches.push(self.store.add(batch, self.options).map_err(|error| {
                let cause = match error {
                    ArrowError::IoError(_, cause) => cause,
                    other => io::Error::other(other),
                };
                ReadError::io(format!("{} into a temporary file", self.name), cause)
            })?);
        }
        Ok(())
    }
}

impl Parsed {
    pub(super) fn read(
        input: &Input,
        format: InputFormat,
        store: &mut Store,
        rejected: OnRejected<'_>,
    ) -> Result<Self, ReadError> {
        let (name, options, notes) = (input.to_string(), input.options(), LateNotes::default());
        let mut collector = Collector { name, options, store, rejected, batches: Vec::new() };
        let (fields, types) = match format {
            InputFormat::Json => return Self::of_json(Reader::open(input)?, collector, None),
            InputFormat::Csv => {
                let add = |batch, rejected: &[Rejected]| collector.add(batch, rejected);
                let columns = csv::parse(input, &notes, add)?;
                (columns.fields().clone(), Types::Csv(columns))
            }
            _ => {
                let reader = RowReader::open(input, format, &notes)?;
                let fields = reader.schema.fields().clone();
                for rows in reader {
                    let mut rows = rows?;
                    let rejected = rows.take_rejected(fields.len() - 1)?;
                    collector.add(rows.batch, &rejected)?;
                }
                (fields, Types::Declared)
            }
        };
        Ok(Self { fields, batches: collector.batches, types, notes })
    }

    /// `lines` is given the records that become rows, as GeoJSON lines.
    pub(crate) fn of_records(
        reader: Reader,
        rejected: OnRejected<'_>,
        lines: &mut dyn FnMut(&[u8]),
    ) -> Result<Arc<Self>, ReadError> {
        let (name, options) = (reader.name().to_owned(), &reader.options());
        let store = &mut Store::default();
        let collector = Collector { name, options, store, rejected, batches: Vec::new() };
        Self::of_json(reader, collector, Some(lines)).map(Arc::new)
    }

    fn of_json(
        reader: Reader,
        mut collector: Collector<'_>,
        mut lines: Option<json::OnLines<'_>>,
    ) -> Result<Self, ReadError> {
        let notes = reader.late_notes();
        let columns = json::parse(reader, lines.is_some(), |parsed| {
            lines.iter_mut().for_each(|lines| lines(&parsed.lines));
            collector.add(parsed.batch, &parsed.rejected)
        })?;
        let (fields, batches) = (columns.fields(), collector.batches);
        Ok(Self { fields, batches, types: Types::Json(columns), notes })
    }

    /// One of its batches, with an array for each of its fields.
    pub(super) fn arrays(&self, index: usize) -> Result<Vec<ArrayRef>, ArrowError> {
        let batch = self.batches[index].load()?;
        Ok(match &self.types {
            Types::Declared => batch.columns().to_vec(),
            Types::Json(columns) => columns.typed(&batch),
            Types::Csv(columns) => columns.typed(batch.columns()),
        })
    }
}
