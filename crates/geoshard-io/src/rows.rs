//! The rows of a table as GeoJSON Features, for the commands that work on records.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StringArray};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_json::writer::{EncoderOptions, make_encoder};
use arrow_schema::{ArrowError, Field};
use geoshard_core::{Rejection, RejectionKind};

use crate::batch::{Entry, Fault};
use crate::{Batch, PartReader, Place, ReadError, Rows, Table, Wkb};

pub(crate) struct RowRecords {
    table: Table,
    reader: PartReader,
    /// What is left of the last batch of rows.
    waiting: Option<Rows>,
    rows_read: u64,
}

impl RowRecords {
    pub(crate) fn new(table: Table) -> Self {
        Self { reader: table.read(0..table.parts()), table, waiting: None, rows_read: 0 }
    }

    pub(crate) fn progress(&self) -> f64 {
        self.rows_read as f64 / self.table.rows().max(1) as f64
    }

    pub(crate) fn read_batch(
        &mut self,
        batch: &mut Batch,
        most_records: usize,
    ) -> Result<(), ReadError> {
        batch.entries.clear();
        batch.bytes.clear();
        let Some(mut rows) =
            self.waiting.take().map(Ok).or_else(|| self.reader.next()).transpose()?
        else {
            return Ok(());
        };
        if let Some(rest) = rows.batch.num_rows().checked_sub(most_records).filter(|&rest| rest > 0)
        {
            let offset = rows.offset + most_records as u64;
            self.waiting = Some(Rows {
                batch: rows.batch.slice(most_records, rest),
                file: rows.file.clone(),
                offset,
            });
            rows.batch = rows.batch.slice(0, most_records);
        }
        self.rows_read += rows.batch.num_rows() as u64;
        batch.file = rows.file.clone();
        self.write_features(&rows, batch).map_err(|error| ReadError::damaged(&rows.file, error))
    }

    fn write_features(&self, rows: &Rows, batch: &mut Batch) -> Result<(), ArrowError> {
        let (schema, options) =
            (rows.batch.schema(), EncoderOptions::default().with_explicit_nulls(true));
        let main = schema.index_of(&self.table.geometry_columns()[0].name)?;
        let mut columns: Vec<(Arc<Field>, ArrayRef)> = Vec::new();
        for (field, array) in schema
            .fields()
            .iter()
            .zip(rows.batch.columns())
            .filter(|(field, _)| **field != schema.fields()[main])
        {
            let has_json_form = make_encoder(field, array, &options).is_ok();
            columns
                .push((field.clone(), if has_json_form { array.clone() } else { as_text(array)? }));
        }
        let mut properties = Vec::new();
        for (field, array) in &columns {
            properties.push((
                format!("{}:", serde_json::Value::from(field.name().as_str())),
                make_encoder(field, array, &options)?,
            ));
        }

        for (row, geometry) in rows.batch.column(main).as_binary::<i32>().iter().enumerate() {
            let (start, out) = (batch.bytes.len(), &mut batch.bytes);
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
            let mut fault = None;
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
                    fault = Some(Box::new(Fault { rejection, head: None }));
                }
            }
            out.push(b'}');
            let place = Place { row: Some(rows.offset + row as u64 + 1), ..Place::default() };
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
