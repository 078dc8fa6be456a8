//! One file's own columns, in batches of about a megabyte however well they were compressed.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{ArrowError, Fields, Schema};
use arrow_select::concat::concat_batches;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type;
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use super::parsed::Parsed;
use super::sources::{Format, Source};
use crate::schema::plain_schema;
use crate::{Footer, ReadError};

const BATCH_ROWS: u64 = 8192;
const BATCH_BYTES: u64 = 1 << 20;

/// The most that a batch takes if each of its rows has a dictionary's longest value.
const WORST_BATCH_BYTES: u64 = 8 << 20;

/// A column of a row group up to this size does no harm, even if one batch has all of it.
const HARMLESS_BYTES: u64 = 16 << 20;

/// Lists that grow this many times as they are decoded may have nearly all their items in a few rows.
const SUSPECT_GROWTH: u64 = 8;

/// Such lists are read this many rows at a time.
const CAUTIOUS_ROWS: u64 = 8;

/// Consecutive rows of one file, as it stores them.
pub(super) struct StoredRows {
    pub(super) fields: Fields,
    pub(super) arrays: Vec<ArrayRef>,
    pub(super) count: usize,
    /// How many rows of the file come before them.
    pub(super) offset: u64,
}

pub(super) struct Batches {
    name: Arc<str>,
    open: Open,
    offset: u64,
}

enum Open {
    /// With the rows of a batch, which may be more than it reads at a time.
    Parquet(ParquetRecordBatchReader, usize),
    /// With the batches that are left.
    Parsed(Arc<Parsed>, Range<usize>),
}

impl StoredRows {
    pub(super) fn new(batch: RecordBatch, offset: u64) -> Self {
        let (schema, arrays, count) = batch.into_parts();
        Self { fields: schema.fields().clone(), arrays, count, offset }
    }
}

impl Batches {
    pub(super) fn whole(
        source: &Source,
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Self, ReadError> {
        Self::open(source, 0..source.row_groups.len(), is_wanted)
    }

    /// They have at least the columns that are wanted.
    pub(super) fn open(
        source: &Source,
        groups: Range<usize>,
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Self, ReadError> {
        let offset = source.row_groups[..groups.start].iter().map(|(rows, _)| rows).sum();
        let open = match &source.format {
            Format::Parquet { size, footer } => {
                let footer =
                    footer.clone().map_or_else(|| Footer::read(&source.location, *size), Ok)?;
                open_parquet(source, &footer, *size, groups, is_wanted)?
            }
            Format::Parsed(parsed) => Open::Parsed(parsed.clone(), groups),
        };
        Ok(Self { name: source.name.clone(), open, offset })
    }

    fn read(&mut self) -> Result<Option<StoredRows>, ArrowError> {
        match &mut self.open {
            Open::Parquet(reader, most_rows) => {
                let (mut pieces, mut rows, mut bytes) = (Vec::new(), 0, 0);
                while rows < *most_rows && bytes < BATCH_BYTES as usize {
                    let Some(piece) = reader.next().transpose()? else { break };
                    (rows, bytes) =
                        (rows + piece.num_rows(), bytes + piece.get_array_memory_size());
                    pieces.push(piece);
                }
                let batch = match pieces.len() {
                    0 | 1 => pieces.pop(),
                    _ => Some(concat_batches(pieces[0].schema_ref(), &pieces)?),
                };
                Ok(batch.map(|batch| StoredRows::new(batch, self.offset)))
            }
            Open::Parsed(parsed, batches) => {
                let Some(index) = batches.next() else { return Ok(None) };
                let (fields, count) = (parsed.fields.clone(), parsed.batches[index].rows as usize);
                Ok(Some(StoredRows {
                    fields,
                    arrays: parsed.arrays(index)?,
                    count,
                    offset: self.offset,
                }))
            }
        }
    }
}

impl Iterator for Batches {
    type Item = Result<StoredRows, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        let read = self.read().map_err(|error| {
            ReadError::damaged(&self.name, format!("after row {}: {error}", self.offset))
        });
        Some(read.transpose()?.inspect(|rows| self.offset += rows.count as u64))
    }
}

fn open_parquet(
    source: &Source,
    footer: &Footer,
    size: u64,
    indices: Range<usize>,
    is_wanted: &dyn Fn(&str) -> bool,
) -> Result<Open, ReadError> {
    let groups = footer.parquet().row_groups().get(indices.clone());
    let groups = groups
        .ok_or_else(|| ReadError::damaged(&source.name, "it changed while it was being read"))?;
    let wanted = footer.schema().fields().iter().enumerate();
    let wanted = wanted.filter(|(_, field)| is_wanted(field.name())).map(|(index, _)| index);
    let mask = ProjectionMask::roots(footer.parquet().file_metadata().schema_descr(), wanted);
    let spans = groups.iter().flat_map(|group| chunks(group, &mask)).map(|chunk| {
        let start = chunk
            .dictionary_page_offset()
            .filter(|&offset| offset > 0)
            .unwrap_or(chunk.data_page_offset()) as u64;
        start..start.saturating_add(chunk.compressed_size() as u64)
    });
    let span = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..4);
    if span.end > size {
        return Err(ReadError::damaged(&source.name, "its footer points past its end"));
    }
    let file = Arc::new(source.location.open(Some(span))?);
    let batch_rows = groups.iter().map(|group| batch_rows(group, &mask, &file));
    let batch_rows = batch_rows.min().unwrap_or(BATCH_ROWS);
    let is_suspect = |chunk: &ColumnChunkMetaData| {
        let stored = (chunk.uncompressed_size() as u64).saturating_mul(SUSPECT_GROWTH);
        is_repeated(chunk) && decoded_bytes(chunk) > stored.max(HARMLESS_BYTES)
    };
    let at_once = match groups.iter().flat_map(|group| chunks(group, &mask)).any(is_suspect) {
        true => batch_rows.min(CAUTIOUS_ROWS),
        false => batch_rows,
    };

    let file = file.try_clone().map_err(|cause| ReadError::io(&source.name, cause))?;
    let options = ArrowReaderOptions::new()
        .with_schema(plain_schema(&Schema::new(footer.schema().fields().clone())));
    let reader =
        ArrowReaderMetadata::try_new(footer.parquet().clone(), options).and_then(|metadata| {
            ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata)
                .with_row_groups(indices.collect())
                .with_projection(mask)
                .with_batch_size(at_once as usize)
                .build()
        });
    let reader = reader.map_err(|error| ReadError::damaged(&source.name, error))?;
    Ok(Open::Parquet(reader, batch_rows as usize))
}

fn chunks<'a>(
    group: &'a RowGroupMetaData,
    mask: &'a ProjectionMask,
) -> impl Iterator<Item = &'a ColumnChunkMetaData> {
    group
        .columns()
        .iter()
        .enumerate()
        .filter(|(at, _)| mask.leaf_included(*at))
        .map(|(_, chunk)| chunk)
}

fn is_repeated(chunk: &ColumnChunkMetaData) -> bool {
    chunk.column_descr().max_rep_level() > 0
}

/// Dictionaries and runs can make a column far larger in memory than it is before compression.
fn decoded_bytes(chunk: &ColumnChunkMetaData) -> u64 {
    // An item of a list is read with two levels of two bytes.
    let width = match chunk.column_type() {
        Type::FIXED_LEN_BYTE_ARRAY => i64::from(chunk.column_descr().type_length()),
        _ if !is_repeated(chunk) => 0,
        Type::BOOLEAN => 1 + 4,
        Type::INT32 | Type::FLOAT | Type::BYTE_ARRAY => 4 + 4,
        _ => 8 + 4,
    };
    let values = chunk.num_values().saturating_mul(width);
    let bytes = values.saturating_add(chunk.unencoded_byte_array_data_bytes().unwrap_or(0));
    bytes.max(chunk.uncompressed_size()).max(0) as u64
}

fn batch_rows(group: &RowGroupMetaData, mask: &ProjectionMask, file: &Arc<File>) -> u64 {
    let rows = group.num_rows().max(1) as u64;
    let usual = chunks(group, mask).map(decoded_bytes).fold(0, u64::saturating_add) / rows;
    let worst = chunks(group, mask).filter_map(|chunk| {
        let values = (chunk.num_values().max(0) as u64).div_ceil(rows);
        // Many writers do not say how large text is once it is decoded.
        let is_harmless = chunk
            .unencoded_byte_array_data_bytes()
            .is_some_and(|bytes| bytes as u64 <= HARMLESS_BYTES)
            || (chunk.uncompressed_size() as u64).saturating_mul(values)
                <= WORST_BATCH_BYTES / BATCH_ROWS;
        let has_dictionary = chunk.column_type() == Type::BYTE_ARRAY
            && chunk.dictionary_page_offset().is_some_and(|at| at > 0);
        let longest =
            (has_dictionary && !is_harmless).then(|| longest_entry(chunk, rows, file))??;
        Some(longest.saturating_mul(values))
    });
    let worst = worst.max().unwrap_or(0);
    (BATCH_BYTES / usual.max(1)).min(WORST_BATCH_BYTES / worst.max(1)).clamp(1, BATCH_ROWS)
}

/// The length of the longest value in a column's dictionary. Any damage is left for the reader to report.
fn longest_entry(chunk: &ColumnChunkMetaData, rows: u64, file: &Arc<File>) -> Option<u64> {
    let mut pages = SerializedPageReader::new(file.clone(), chunk, rows as usize, None).ok()?;
    let Page::DictionaryPage { buf, .. } = pages.get_next_page().ok()?? else { return None };
    let (mut entries, mut longest) = (&buf[..], 0);
    while let Some((length, rest)) = entries.split_first_chunk() {
        let length = u32::from_le_bytes(*length);
        (entries, longest) = (rest.get(length as usize..)?, longest.max(length));
    }
    Some(longest.into())
}
