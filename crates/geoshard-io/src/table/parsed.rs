//! An input that is not Parquet, read once into Arrow batches.
//!
//! A column's type is known only once every input and the lake have had their say, and a number that turns out
//! to be text must keep its spelling. So the batches hold each value's text, and get their types as they are read.

use std::io;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{ArrowError, Fields};

use super::json::{self, FeatureColumns};
use super::sources::{OnRejected, report};
use super::store::{Store, StoredBatch};
use crate::formats::{RowReader, csv};
use crate::schema::{Column, Marks, Origin};
use crate::{
    ColumnType, Input, InputFormat, LateNotes, ReadError, ReadOptions, Reader, Rejected, Schemas,
};

pub(crate) struct Parsed {
    /// The geometry is the last.
    pub(super) columns: Arc<[Column]>,
    /// Of the same columns.
    pub(super) fields: Fields,
    pub(super) chosen_types: Vec<ColumnType>,
    /// By the schemas of a topic's messages. They yield to the lake's and the user's.
    pub(super) declared_types: Vec<ColumnType>,
    pub(super) batches: Vec<StoredBatch>,
    pub(super) types: Types,
    pub(super) notes: LateNotes,
}

/// What finds the columns in a stored batch.
pub(super) enum Types {
    /// The format declares their types, and the batch has just those.
    Declared,
    Json(Box<FeatureColumns>),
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
        let (columns, types) = match format {
            InputFormat::Json => {
                return Self::of_json(Reader::of_json(input, &notes)?, collector, None);
            }
            InputFormat::Csv => {
                let add = |batch, rejected: &[Rejected]| collector.add(batch, rejected);
                let columns = csv::parse(input, &notes, add)?;
                (columns.guesses().to_vec(), Types::Csv(columns))
            }
            _ => {
                let reader = RowReader::open(input, format, &notes)?;
                let fields = reader.schema.fields().clone();
                for rows in reader {
                    let mut rows = rows?;
                    let rejected = rows.take_rejected(fields.len() - 1)?;
                    collector.add(rows.batch, &rejected)?;
                }
                (Marks::default().columns(&fields, Origin::Declared), Types::Declared)
            }
        };
        Ok(Self::new(columns, types, collector, notes))
    }

    fn new(columns: Vec<Column>, types: Types, collector: Collector<'_>, notes: LateNotes) -> Self {
        Self {
            fields: columns.iter().map(Column::to_field).collect(),
            columns: columns.into(),
            chosen_types: collector.options.types.clone(),
            declared_types: collector
                .options
                .schemas
                .iter()
                .flat_map(Schemas::declared_types)
                .collect(),
            batches: collector.batches,
            types,
            notes,
        }
    }

    /// `lines` is given the records that become rows, as GeoJSON lines.
    pub(crate) fn of_records(
        reader: Reader,
        rejected: OnRejected<'_>,
        lines: Option<json::OnLines<'_>>,
    ) -> Result<Arc<Self>, ReadError> {
        let (name, options) = (reader.name().to_owned(), &reader.options());
        let store = &mut Store::default();
        let collector = Collector { name, options, store, rejected, batches: Vec::new() };
        Self::of_json(reader, collector, lines).map(Arc::new)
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
        Ok(Self::new(columns.guesses(), Types::Json(columns.into()), collector, notes))
    }

    /// One of its batches, with an array for each of its columns. Those of CSV and JSON are text.
    pub(super) fn arrays(&self, index: usize) -> Result<Vec<ArrayRef>, ArrowError> {
        let batch = self.batches[index].load()?;
        Ok(match &self.types {
            Types::Declared => batch.columns().to_vec(),
            Types::Json(columns) => columns.texts(&batch),
            Types::Csv(columns) => columns.texts(batch.columns()),
        })
    }
}
