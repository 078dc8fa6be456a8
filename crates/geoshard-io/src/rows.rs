//! The rows of a table as GeoJSON Features, for the commands that work on records.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, FixedSizeBinaryArray, StringArray};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_json::writer::{EncoderOptions, make_encoder};
use arrow_schema::{ArrowError, Field};
use arrow_select::filter::filter_record_batch;
use geoshard_core::{Rejection, RejectionKind};

use crate::batch::{Entry, Fault};
use crate::formats::RowReader;
use crate::{Batch, Input, Place, ReadError, Rejected, Rows, Table, Wkb};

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
    pub(crate) fn of_format(reader: RowReader, input: Input) -> Self {
        let (main, read) = (reader.schema.fields().len() - 1, (reader.read.clone(), input));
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
            let end = rows.batch.num_rows().min(start.saturating_add(most_records));
            self.rows_read += (end - start) as u64;
            rows.write_features(self.main, start..end, batch)?;
            self.waiting = (end < rows.batch.num_rows()).then_some((rows, end));
        }
        Ok(())
    }
}

impl Rows {
    /// Removes the rows that could not be read or placed, and gives them.
    pub(crate) fn take_rejected(&mut self, main: usize) -> Result<Vec<Rejected>, ReadError> {
        if self.faults.is_empty() {
            return Ok(Vec::new());
        }
        let (mut records, mut is_kept) = (Batch::default(), vec![true; self.batch.num_rows()]);
        self.write_features(main, self.faults.iter().map(|(row, _)| *row), &mut records)?;
        self.faults.iter().for_each(|(row, _)| is_kept[*row] = false);
        let kept = filter_record_batch(&self.batch, &is_kept.into());
        self.batch = kept.map_err(|error| ReadError::damaged(&self.file, error))?;
        Ok(records
            .iter()
            .zip(self.faults.drain(..))
            .map(|(raw, (_, fault))| raw.rejected(fault))
            .collect())
    }

    pub(crate) fn write_features(
        &self,
        main: usize,
        rows: impl Iterator<Item = usize>,
        batch: &mut Batch,
    ) -> Result<(), ReadError> {
        batch.file = self.file.clone();
        self.encode(main, rows, batch).map_err(|error| ReadError::damaged(&self.file, error))
    }

    fn encode(
        &self,
        main: usize,
        wanted: impl Iterator<Item = usize>,
        batch: &mut Batch,
    ) -> Result<(), ArrowError> {
        let (rows, schema, options) =
            (self, self.batch.schema(), EncoderOptions::default().with_explicit_nulls(true));
        let mut columns: Vec<(Arc<Field>, ArrayRef)> = Vec::new();
        for (field, array) in schema
            .fields()
            .iter()
            .zip(rows.batch.columns())
            .filter(|(field, _)| **field != schema.fields()[main])
        {
            let array = match array.as_fixed_size_binary_opt() {
                Some(ids) if field.extension_type_name() == Some("arrow.uuid") => {
                    uuids_as_text(ids)
                }
                _ if make_encoder(field, array, &options).is_ok() => array.clone(),
                _ => as_text(array)?,
            };
            columns.push((field.clone(), array));
        }
        let mut properties = Vec::new();
        for (field, array) in &columns {
            properties.push((
                format!("{}:", serde_json::Value::from(field.name().as_str())),
                make_encoder(field, array, &options)?,
            ));
        }

        let geometries = rows.batch.column(main).as_binary::<i32>();
        for row in wanted {
            let (start, out) = (batch.bytes.len(), &mut batch.bytes);
            let geometry = geometries.is_valid(row).then(|| geometries.value(row));
            let known = self.faults.binary_search_by_key(&row, |(row, _)| *row).ok();
            let mut fault = known.map(|at| Fault::new(self.faults[at].1.clone()));
            let place = match self.lines.get(row) {
                Some((line, _)) => Place { line: Some(*line), ..Place::default() },
                None => Place { row: Some(rows.offset + row as u64 + 1), ..Place::default() },
            };
            if let Some((_, line)) = self.lines.get(row).filter(|_| fault.is_some()) {
                out.extend_from_slice(line);
                batch.entries.push(Entry { span: start..out.len(), place, fault });
                continue;
            }
            out.extend_from_slice(b"{\"type\":\"Feature\",\"properties\":{");
            for (opening, encoder) in &mut properties {
                out.extend_from_slice(opening.as_bytes());
                if encoder.is_null(row) {
                    out.extend_from_slice(b"null")
                } else {
                    encoder.encode(row, out)
                }
                out.push(b',');
            }
            out.pop_if(|last| *last == b',');
            out.extend_from_slice(b"},\"geometry\":");
            match geometry.map(|bytes| Wkb::parse(bytes).ok_or(bytes)) {
                None => out.extend_from_slice(b"null"),
                Some(Ok(wkb)) => wkb.write_geojson(out),
                Some(Err(bytes)) => {
                    out.extend(
                        format!(
                            "\"{}\"",
                            String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")))
                        )
                        .bytes(),
                    );
                    let rejection = Rejection::new(
                        RejectionKind::Unparseable,
                        "the geometry is not WKB of an OGC simple feature",
                    );
                    fault.get_or_insert(Fault::new(rejection));
                }
            }
            out.push(b'}');
            batch.entries.push(Entry { span: start..out.len(), place, fault });
        }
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

/// With hyphens, or the same id would be another key than it is in JSON.
fn uuids_as_text(ids: &FixedSizeBinaryArray) -> ArrayRef {
    let spell = |id: &[u8]| {
        let digits = format!("{:032x}", u128::from_be_bytes(id.try_into().ok()?));
        Some([0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-"))
    };
    Arc::new(StringArray::from_iter(ids.iter().map(|id| spell(id?))))
}
