//! The geometries of a batch of rows.

use std::sync::Arc;

use arrow_array::builder::BinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, Fields};
use geo_types::Coord;
use geoshard_core::Rejection;

use super::{GeometryBuilder, GeometrySource, coordinate};

impl GeometryBuilder {
    /// Also gives the rows that have none, with the reason. They keep what they had, to be reported.
    pub(crate) fn column(
        &self,
        place: GeometrySource,
        fields: &Fields,
        arrays: &[ArrayRef],
    ) -> Result<(ArrayRef, Vec<(usize, Rejection)>), ArrowError> {
        let (mut geometries, mut faults, mut out) = (BinaryBuilder::new(), Vec::new(), Vec::new());
        let mut add =
            |row, before: Option<&[u8]>, write: &dyn Fn(&mut Vec<u8>) -> Result<(), Rejection>| {
                out.clear();
                match write(&mut out) {
                    Ok(()) => geometries.append_option(Some(&out).filter(|out| !out.is_empty())),
                    Err(rejection) => {
                        geometries.append_option(before);
                        faults.push((row, rejection));
                    }
                }
            };
        let crs = self.crs.as_ref();
        match place {
            GeometrySource::Coordinates(x, y) => {
                let [xs, ys] = [x, y].map(|at| numbers(fields[at].name(), &arrays[at]));
                for (row, (x, y)) in xs?.into_iter().zip(ys?).enumerate() {
                    add(row, None, &|out| match x.clone()?.zip(y.clone()?) {
                        // A missing number is NaN in many tables.
                        Some((x, y)) if !(x.is_nan() && y.is_nan()) => {
                            self.point(crs, Coord { x, y }, out)
                        }
                        _ => Ok(()),
                    });
                }
            }
            GeometrySource::Geometry(at) if arrays[at].data_type().is_string() => {
                for (row, text) in
                    cast(&arrays[at], &DataType::Utf8)?.as_string::<i32>().iter().enumerate()
                {
                    let text = text.filter(|text| !text.trim().is_empty());
                    add(row, text.map(str::as_bytes), &|out| {
                        text.map_or(Ok(()), |text| self.text(crs, text, out))
                    });
                }
            }
            GeometrySource::Geometry(at) => {
                for (row, bytes) in
                    cast(&arrays[at], &DataType::Binary)?.as_binary::<i32>().iter().enumerate()
                {
                    add(row, bytes, &|out| {
                        bytes.map_or(Ok(()), |bytes| self.extended_wkb(crs, bytes, out))
                    });
                }
            }
        }
        Ok((Arc::new(geometries.finish()), faults))
    }
}

fn numbers(
    column: &str,
    array: &dyn Array,
) -> Result<Vec<Result<Option<f64>, Rejection>>, ArrowError> {
    // Through its text, a 32-bit 47.1 stays 47.1.
    if array.data_type().is_string() || *array.data_type() == DataType::Float32 {
        let texts = cast(array, &DataType::Utf8)?;
        return Ok(texts
            .as_string::<i32>()
            .iter()
            .map(|text| coordinate(column, text.unwrap_or("")))
            .collect());
    }
    Ok(cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().iter().map(Ok).collect())
}
