//! The values of a source's columns, from the rows that its file stores.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Int64Array, NullArray, StringArray};
use arrow_schema::{ArrowError, DataType};
use geoshard_core::Rejection;

use super::batches::StoredRows;
use super::conversion::{Conversion, nested_as_json};
use super::paths::ColumnPath;
use super::sources::{Added, Source};
use crate::ReadError;
use crate::geometry::{GeometryBuilder, plain_number};
use crate::schema::{Origin, convert};
use crate::wkb::{from_geoarrow, writing};

/// Geometries as WKB, and the rows that have none, with the reason.
type Geometries = (ArrayRef, Vec<(usize, Rejection)>);

impl Source {
    /// The column with this index, ready to be converted to the type `to`. Text is still text.
    pub(super) fn values(
        &self,
        index: usize,
        rows: &StoredRows,
        to: &DataType,
    ) -> Result<ArrayRef, ArrowError> {
        let Some(column) = self.stored.get(index) else {
            return Ok(match &self.added[index - self.stored.len()].1 {
                Added::Key(value) => {
                    Arc::new(StringArray::from(vec![value.as_deref(); rows.count]))
                }
                Added::Range { start, step } => {
                    let label =
                        |row| start.wrapping_add(step.wrapping_mul(rows.offset as i64 + row));
                    Arc::new(Int64Array::from_iter_values((0..rows.count as i64).map(label)))
                }
            });
        };
        let name = column.name();
        let at =
            Some(index).filter(|&at| rows.fields.get(at).is_some_and(|own| own.name() == name));
        let Some(at) = at.or_else(|| Some(rows.fields.find(name)?.0)) else {
            return Ok(Arc::new(NullArray::new(rows.count)));
        };
        let array = &rows.arrays[at];
        match self.geometries.iter().find(|own| own.name == name).map(|own| &own.encoding) {
            Some(encoding) if encoding == "WKB" => {
                Ok(writing::as_iso(convert(array, &DataType::Binary)?))
            }
            Some(encoding) => match from_geoarrow::convert(array, encoding) {
                Some(wkb) => Ok(Arc::new(wkb)),
                None => Err(ArrowError::CastError(format!(
                    "it does not have its declared encoding {encoding:?}"
                ))),
            },
            None if column.has_local_numbers && to.is_numeric() => {
                let cells = array.as_string::<i32>().iter();
                Ok(Arc::new(StringArray::from_iter(cells.map(|cell| cell.map(plain_number)))))
            }
            None => Ok(array.clone()),
        }
    }

    /// Whether the column with this index is one of numbers that geoshard wrote.
    pub(super) fn has_written_numbers(&self, index: usize) -> bool {
        self.stored
            .get(index)
            .is_some_and(|own| own.origin == Origin::Written && own.data_type().is_numeric())
    }

    /// Whether the main geometry needs the file's column of this name.
    pub(super) fn makes_geometry(&self, name: &str) -> bool {
        let mut from = self.conversion.iter().flat_map(|conversion| &conversion.from);
        self.geometries[0].name == name || from.any(|path| path.column == name)
    }

    /// In WGS 84.
    pub(super) fn main_geometries(&self, rows: &StoredRows) -> Result<Geometries, ArrowError> {
        let at = |path: &ColumnPath| path.values(&rows.fields, &rows.arrays);
        let own = || {
            let index = self.stored.iter().position(|own| own.name() == self.geometries[0].name);
            let values = self.values(index.unwrap_or(0), rows, &DataType::Binary)?;
            convert(&values, &DataType::Binary)
        };
        let Some(Conversion { builder, from }) = &self.conversion else {
            let own = own()?;
            return match own.as_binary::<i32>().iter().flatten().any(GeometryBuilder::is_foreign) {
                true => GeometryBuilder::plain().geometries(&own),
                false => Ok((own, Vec::new())),
            };
        };
        match &from[..] {
            [x, y] => builder.points([(&x.name(), &at(x)?), (&y.name(), &at(y)?)]),
            [geometry] => builder.geometries(&nested_as_json(&at(geometry)?)?),
            _ => builder.geometries(&own()?),
        }
    }

    pub(super) fn fault_in(&self, column: &str, error: ArrowError) -> ReadError {
        let reason = match error {
            ArrowError::CastError(reason) => reason,
            other => other.to_string(),
        };
        ReadError::damaged(&self.name, format!("column {column:?}: {reason}"))
    }
}
