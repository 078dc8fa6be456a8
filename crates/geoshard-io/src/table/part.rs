//! Reading a table's files, and giving every batch the table's columns.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow_schema::{ArrowError, DataType, TimeUnit};
use geoshard_core::Rejection;

use super::batches::{Batches, StoredRows};
use super::{Contents, Piece, Purpose, mixed_edges};
use crate::rows::{DeferredColumns, Lines};
use crate::schema::{Marks, Origin, convert, either, to_text, without_nanoseconds};
use crate::spelling::padded;
use crate::{Edges, ReadError};

/// Consecutive rows of one file.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Rows {
    /// The rows, with the columns of [`Table::schema`](super::Table::schema).
    pub batch: RecordBatch,
    /// What messages call the file.
    pub file: Arc<str>,
    /// The file's index among those that the table was opened with.
    #[doc(hidden)]
    pub file_index: usize,
    /// How many rows of the file come before them.
    pub offset: u64,
    /// The rows that could not be read or reprojected, in order, with the reasons.
    pub(crate) faults: Vec<(usize, Rejection)>,
    /// Those of the main geometry, as its own file has them.
    pub(crate) edges: Edges,
    pub(crate) lines: Option<Lines>,
    /// Its columns, if `batch` has only the geometry. The rows of a table never have these.
    pub(crate) deferred: Option<DeferredColumns>,
}

impl Rows {
    pub(crate) fn new(
        batch: RecordBatch,
        file: Arc<str>,
        offset: u64,
        faults: Vec<(usize, Rejection)>,
    ) -> Self {
        Self {
            batch,
            file,
            file_index: 0,
            offset,
            faults,
            edges: Edges::Planar,
            lines: None,
            deferred: None,
        }
    }
}

/// The batches of some parts of a [`Table`](super::Table).
pub struct PartReader {
    table: Arc<Contents>,
    pieces: std::vec::IntoIter<Piece>,
    /// With the index of its source.
    open: Option<(usize, Batches)>,
}

impl PartReader {
    pub(super) fn new(table: Arc<Contents>, pieces: Vec<Piece>) -> Self {
        Self { table, pieces: pieces.into_iter(), open: None }
    }

    fn read(&mut self) -> Result<Option<Rows>, ReadError> {
        let table = &*self.table;
        loop {
            if let Some((index, batches)) = &mut self.open
                && let Some(stored) = batches.next()
            {
                let mut rows = as_rows(table, *index, &stored?)?;
                // Only a conversion's faults were reported when the table was opened.
                if let Some((row, fault)) = rows.faults.first()
                    && !table.keeps_faults
                    && table.sources[*index].conversion.is_none()
                {
                    let row = rows.offset + *row as u64 + 1;
                    return Err(ReadError::damaged(&rows.file, format!("row {row}: {fault}")));
                }
                if !table.keeps_faults {
                    rows.take_rejected(table.main_column())?;
                }
                return Ok(Some(rows));
            }
            self.open = None;
            let Some(piece) = self.pieces.next() else { return Ok(None) };
            let source = &table.sources[piece.source];
            let taken = source.columns().zip(&table.targets[piece.source]);
            let taken = taken.filter(|(_, target)| {
                target.as_ref().is_some_and(|name| table.plain.fields().find(name).is_some())
            });
            let taken = HashSet::<_>::from_iter(taken.map(|(column, _)| column.name()));
            let is_wanted = |name: &str| {
                taken.contains(name) || (table.has_geometry() && source.makes_geometry(name))
            };
            self.open = Some((piece.source, Batches::open(source, piece.row_groups, &is_wanted)?));
        }
    }
}

impl Iterator for PartReader {
    type Item = Result<Rows, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().inspect_err(|_| (self.open, self.pieces) = Default::default()).transpose()
    }
}

impl Contents {
    /// A lake's numbers as text, in the style that their inputs had.
    fn spelled(&self, column: usize, numbers: &ArrayRef) -> Result<ArrayRef, ArrowError> {
        let field = self.declared.fields()[column].clone();
        let column =
            Marks::in_schema(&self.declared).columns(&[field].into(), Origin::Lake).remove(0);
        let texts = to_text(numbers)?;
        Ok(Arc::new(match column.spelled.and_then(|digits| digits.style.padding()) {
            Some(decimals) => texts.iter().map(|text| Some(padded(text?, decimals))).collect(),
            None => texts,
        }))
    }
}

/// The stored rows of the source with this index, with the columns of the table.
pub(super) fn as_rows(
    table: &Contents,
    index: usize,
    stored: &StoredRows,
) -> Result<Rows, ReadError> {
    let (source, fields, mut faults) = (&table.sources[index], table.plain.fields(), Vec::new());
    let positions = HashMap::<_, _>::from_iter(fields.iter().map(|field| &**field.name()).zip(0..));
    let mut columns: Vec<Option<ArrayRef>> = vec![None; fields.len()];
    for (own, name) in table.targets[index].iter().enumerate() {
        let Some(&at) = name.as_deref().and_then(|name| positions.get(name)) else { continue };
        let (name, data_type): (&String, _) = (fields[at].name(), fields[at].data_type());
        let values = match *name == table.geometries[0].name {
            true => source.main_geometries(stored).map(|(geometries, found)| {
                faults = found;
                geometries
            }),
            false if data_type.is_string() && source.has_written_numbers(own) => source
                .values(own, stored, data_type)
                .and_then(|numbers| table.spelled(at, &numbers)),
            false
                if matches!(data_type, DataType::Timestamp(TimeUnit::Microsecond, _))
                    && source.chosen_types().iter().any(|chosen| chosen.is_for(name)) =>
            {
                source.values(own, stored, data_type).and_then(without_nanoseconds)
            }
            false => source.values(own, stored, data_type),
        };
        let values =
            values.and_then(|values| either(columns[at].take(), convert(&values, data_type)?));
        let values = values.map_err(|error| source.fault_in(name, error))?;
        // A record is made planar by its own file's edges, but a table's row takes those of the table.
        if table.purpose == Purpose::Table
            && let Some(shared) = table.geometries.iter().find(|column| column.name == *name)
            && let Some(own) =
                source.geometries.iter().find(|column| column.name == source.column(own).name())
        {
            mixed_edges::check(own, shared, &values, stored.offset)
                .map_err(|reason| ReadError::damaged(&source.name, reason))?;
        }
        columns[at] = Some(values);
    }
    let columns = columns.into_iter().zip(fields).map(|(values, field)| {
        values.unwrap_or_else(|| new_null_array(field.data_type(), stored.count))
    });
    let options = RecordBatchOptions::new().with_row_count(Some(stored.count));
    let batch = RecordBatch::try_new_with_options(table.plain.clone(), columns.collect(), &options);
    let batch = batch.map_err(|error| ReadError::damaged(&source.name, error))?;
    let rows = Rows::new(batch, source.name.clone(), stored.offset, faults);
    Ok(Rows { file_index: index, edges: source.geometries[0].edges(), ..rows })
}
