//! Reading a table's files, and giving every batch the table's columns.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, Field, Fields, Schema};
use geoshard_core::Rejection;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};

use super::conversion::Conversion;
use super::parsed::Parsed;
use super::paths::ColumnPath;
use super::sources::{Format, Source};
use super::types::{check_integers_kept, plain_schema};
use super::{Contents, Piece};
use crate::geometry::GeometryBuilder;
use crate::rows::{DeferredColumns, Lines};
use crate::wkb::from_geoarrow;
use crate::{Footer, ReadError};

const BATCH_ROWS: u64 = 8192;
const BATCH_BYTES: u64 = 1 << 20;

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
        Self { batch, file, file_index: 0, offset, faults, lines: None, deferred: None }
    }
}

/// The batches of some parts of a [`Table`](super::Table).
pub struct PartReader {
    table: Arc<Contents>,
    pieces: std::vec::IntoIter<Piece>,
    open: Option<(usize, Open)>,
    offset: u64,
}

enum Open {
    Parquet(ParquetRecordBatchReader),
    /// With the batches that are left.
    Parsed(Arc<Parsed>, Range<usize>),
}

impl PartReader {
    pub(super) fn new(table: Arc<Contents>, pieces: Vec<Piece>) -> Self {
        Self { table, pieces: pieces.into_iter(), open: None, offset: 0 }
    }

    fn read(&mut self) -> Result<Option<Rows>, ReadError> {
        loop {
            if let Some((index, open)) = &mut self.open {
                let source = &self.table.sources[*index];
                let damaged = |error: ArrowError| {
                    ReadError::damaged(&source.name, format!("after row {}: {error}", self.offset))
                };
                let read = match open {
                    Open::Parquet(reader) => {
                        reader.next().transpose().map_err(damaged)?.map(|batch| {
                            (batch.schema().fields().clone(), batch.columns().to_vec())
                        })
                    }
                    Open::Parsed(parsed, batches) => {
                        let arrays = batches.next().map(|index| parsed.arrays(index));
                        arrays
                            .transpose()
                            .map_err(damaged)?
                            .map(|arrays| (parsed.fields.clone(), arrays))
                    }
                };
                if let Some((fields, arrays)) = read {
                    let mut rows = as_rows(&self.table, source, &fields, &arrays, self.offset)
                        .map_err(damaged)?;
                    rows.file_index = *index;
                    self.offset += rows.batch.num_rows() as u64;
                    if !self.table.keeps_faults {
                        rows.take_rejected(self.table.main_column())?;
                    }
                    return Ok(Some(rows));
                }
            }
            self.open = None;
            let Some(piece) = self.pieces.next() else { return Ok(None) };
            let source = &self.table.sources[piece.source];
            self.offset =
                source.row_groups[..piece.row_groups.start].iter().map(|(rows, _)| rows).sum();
            let open = match &source.format {
                Format::Parquet { size } => {
                    Open::Parquet(open_parquet(&self.table, source, *size, &piece)?)
                }
                Format::Parsed(parsed) => Open::Parsed(parsed.clone(), piece.row_groups),
            };
            self.open = Some((piece.source, open));
        }
    }
}

impl Iterator for PartReader {
    type Item = Result<Rows, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().inspect_err(|_| (self.open, self.pieces) = Default::default()).transpose()
    }
}

fn open_parquet(
    table: &Contents,
    source: &Source,
    size: u64,
    piece: &Piece,
) -> Result<ParquetRecordBatchReader, ReadError> {
    let location = &source.location;
    let footer = Footer::read(location, size)?;
    let groups = footer.parquet().row_groups().get(piece.row_groups.clone());
    let groups = groups
        .ok_or_else(|| ReadError::damaged(&source.name, "it changed while it was being read"))?;
    let chunks = groups.iter().flat_map(|group| group.columns()).map(|chunk| {
        let start = chunk
            .dictionary_page_offset()
            .filter(|&offset| offset > 0)
            .unwrap_or(chunk.data_page_offset()) as u64;
        start..start.saturating_add(chunk.compressed_size() as u64)
    });
    let span = chunks.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0);
    if span.end > size {
        return Err(ReadError::damaged(&source.name, "its footer points past its end"));
    }
    // A dictionary can make a column far larger in memory than it is before compression.
    let row_bytes = groups.iter().map(|group| {
        let columns = group.columns().iter().map(|chunk| {
            chunk.unencoded_byte_array_data_bytes().unwrap_or(0).max(chunk.uncompressed_size())
        });
        columns.fold(0, i64::saturating_add) / group.num_rows().max(1)
    });
    let batch_rows =
        (BATCH_BYTES / row_bytes.max().unwrap_or(0).max(1) as u64).clamp(1, BATCH_ROWS);

    let file = location.open(Some(span))?;
    let options = ArrowReaderOptions::new()
        .with_schema(plain_schema(&Schema::new(footer.schema().fields().clone())));
    let is_wanted = |name: &str| table.plain.fields().find(name).is_some();
    // With no column at all, a batch would not say how many rows it has.
    let needs_geometry =
        table.has_geometry() || !source.fields.iter().any(|field| is_wanted(field.name()));
    let wanted = footer.schema().fields().iter().enumerate().filter(|(_, field)| {
        let is_main = *field.name() == source.geometries[0].name;
        (source.fields.find(field.name()).is_some() && is_wanted(field.name()))
            || (is_main && needs_geometry)
            || source
                .conversion
                .iter()
                .flat_map(|conversion| &conversion.from)
                .any(|path| path.column == *field.name())
    });
    let mask = ProjectionMask::roots(
        footer.parquet().file_metadata().schema_descr(),
        wanted.map(|(index, _)| index),
    );
    ArrowReaderMetadata::try_new(footer.parquet().clone(), options)
        .and_then(|metadata| {
            ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata)
                .with_row_groups(piece.row_groups.clone().collect())
                .with_projection(mask)
                .with_batch_size(batch_rows as usize)
                .build()
        })
        .map_err(|error| ReadError::damaged(&source.name, error))
}

/// Some of a source's own columns as rows of the table, after `offset` others.
pub(super) fn as_rows(
    table: &Contents,
    source: &Source,
    fields: &Fields,
    arrays: &[ArrayRef],
    offset: u64,
) -> Result<Rows, ArrowError> {
    let batch = conform(table, source, fields, arrays)?;
    let (batch, faults) = match table.has_geometry() {
        true => convert(source, batch, table.main_column(), fields, arrays)?,
        false => (batch, Vec::new()),
    };
    Ok(Rows::new(batch, source.name.clone(), offset, faults))
}

/// Puts in the geometries that a conversion makes from the file's own columns.
fn convert(
    source: &Source,
    batch: RecordBatch,
    main: usize,
    fields: &Fields,
    arrays: &[ArrayRef],
) -> Result<(RecordBatch, Vec<(usize, Rejection)>), ArrowError> {
    let mut rows = batch.column(main).as_binary_opt::<i32>().into_iter().flatten().flatten();
    let (builder, from): (&GeometryBuilder, &[ColumnPath]) = match &source.conversion {
        Some(Conversion { builder, from }) => (builder, from),
        None if rows.any(GeometryBuilder::is_foreign) => (GeometryBuilder::plain(), &[]),
        None => return Ok((batch, Vec::new())),
    };
    let (schema, mut columns, _) = batch.into_parts();
    let values = |path: &ColumnPath| path.values(fields, arrays);
    let (geometries, faults) = match from {
        [x, y] => builder.points([(&x.name(), &values(x)?), (&y.name(), &values(y)?)])?,
        [geometry] => builder.geometries(&values(geometry)?)?,
        _ => builder.geometries(&columns[main])?,
    };
    columns[main] = geometries;
    Ok((RecordBatch::try_new(schema, columns)?, faults))
}

fn conform(
    table: &Contents,
    source: &Source,
    fields: &Fields,
    arrays: &[ArrayRef],
) -> Result<RecordBatch, ArrowError> {
    let rows = arrays.first().map_or(0, |array| array.len());
    let is_made = source.conversion.as_ref().is_some_and(|conversion| !conversion.from.is_empty());
    let column = |wanted: &Arc<Field>| {
        let name = if *wanted.name() == table.geometries[0].name {
            &source.geometries[0].name
        } else {
            wanted.name()
        };
        let native = source
            .geometries
            .iter()
            .find(|column| column.name == *name && column.encoding != "WKB");
        let array: ArrayRef =
            match (fields.find(name), native, source.keys.iter().find(|(key, _)| key == name)) {
                (Some((index, _)), Some(column), _) => Arc::new(
                    from_geoarrow::convert(&arrays[index], &column.encoding).ok_or_else(|| {
                        ArrowError::SchemaError(format!(
                            "column {name:?} does not have its declared encoding {:?}",
                            column.encoding
                        ))
                    })?,
                ),
                // What a geometry is made from may have the geometry's own name.
                _ if is_made && *name == source.geometries[0].name => {
                    new_null_array(wanted.data_type(), rows)
                }
                (Some((index, _)), None, _) => arrays[index].clone(),
                (None, _, Some((_, value))) => {
                    Arc::new(StringArray::from(vec![value.as_deref(); rows]))
                }
                (None, _, None) => new_null_array(wanted.data_type(), rows),
            };
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        cast_with_options(&array, wanted.data_type(), &strict)
            .and_then(|cast| check_integers_kept(&array, &cast).map(|()| cast))
            .map_err(|error| ArrowError::CastError(format!("column {name:?}: {error}")))
    };
    RecordBatch::try_new(
        table.plain.clone(),
        table.plain.fields().iter().map(column).collect::<Result<_, _>>()?,
    )
}
