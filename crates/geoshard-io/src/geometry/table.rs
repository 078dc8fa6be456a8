//! The geometries of a batch of rows.

use std::sync::Arc;

use arrow_array::builder::BinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BinaryArray, Float64Array};
use arrow_buffer::OffsetBuffer;
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType};
use geo_types::Coord;
use geoshard_core::Rejection;

use super::{GeometryBuilder, coordinate};

/// The size of a point in two dimensions, as WKB.
pub(crate) const POINT_BYTES: usize = 21;

/// A column of WGS 84 WKB, and the rows that have none, with the reason. Those keep what they had, to be reported.
type Converted = (ArrayRef, Vec<(usize, Rejection)>);

#[derive(Default)]
struct Output {
    geometries: BinaryBuilder,
    faults: Vec<(usize, Rejection)>,
    scratch: Vec<u8>,
    rows: usize,
}

impl Output {
    fn add(
        &mut self,
        before: Option<&[u8]>,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), Rejection>,
    ) {
        self.scratch.clear();
        match write(&mut self.scratch) {
            Ok(()) if self.scratch.is_empty() => self.geometries.append_null(),
            Ok(()) => self.geometries.append_value(&self.scratch),
            Err(rejection) => {
                self.geometries.append_option(before);
                self.faults.push((self.rows, rejection));
            }
        }
        self.rows += 1;
    }

    fn finish(mut self) -> Converted {
        (Arc::new(self.geometries.finish()), self.faults)
    }
}

impl GeometryBuilder {
    /// From the names and values of the columns of x and y.
    pub(crate) fn points(&self, columns: [(&str, &dyn Array); 2]) -> Result<Converted, ArrowError> {
        if let (None, [Some(xs), Some(ys)]) =
            (&self.crs, columns.map(|(_, array)| array.as_primitive_opt()))
            && let Some(points) = complete_points(xs, ys)
        {
            return Ok((Arc::new(points), Vec::new()));
        }
        let ([xs, ys], mut output) =
            (columns.map(|(name, array)| numbers(name, array)), Output::default());
        for (x, y) in xs?.into_iter().zip(ys?) {
            output.add(None, |out| match x?.zip(y?) {
                // A missing number is NaN in many tables.
                Some((x, y)) if !(x.is_nan() && y.is_nan()) => {
                    self.point(self.crs.as_ref(), Coord { x, y }, out)
                }
                _ => Ok(()),
            });
        }
        Ok(output.finish())
    }

    /// From a column of WKB, or of text in any form.
    pub(crate) fn geometries(&self, array: &dyn Array) -> Result<Converted, ArrowError> {
        let (crs, mut output) = (self.crs.as_ref(), Output::default());
        if value_type(array.data_type()).is_string() {
            for text in cast(array, &DataType::Utf8)?.as_string::<i32>() {
                let text = text.filter(|text| !text.trim().is_empty());
                output.add(text.map(str::as_bytes), |out| {
                    text.map_or(Ok(()), |text| self.text(crs, text, out))
                });
            }
        } else {
            for bytes in cast(array, &DataType::Binary)?.as_binary::<i32>() {
                output.add(bytes, |out| {
                    bytes.map_or(Ok(()), |bytes| self.extended_wkb(crs, bytes, out))
                });
            }
        }
        Ok(output.finish())
    }
}

/// The type of a dictionary's values, and any other type itself.
pub(crate) fn value_type(data_type: &DataType) -> &DataType {
    if let DataType::Dictionary(_, values) = data_type { values } else { data_type }
}

/// The fast path: where no number is missing, every point takes the same bytes but for its numbers.
fn complete_points(xs: &Float64Array, ys: &Float64Array) -> Option<BinaryArray> {
    let length = i32::try_from(xs.len() * POINT_BYTES).ok()?;
    if xs.null_count() + ys.null_count() > 0 || xs.values().iter().any(|x| x.is_nan()) {
        return None;
    }
    let mut bytes = vec![0; length as usize];
    let points = bytes.as_chunks_mut::<POINT_BYTES>().0.iter_mut();
    for (point, (x, y)) in points.zip(xs.values().iter().zip(ys.values())) {
        point[..2].copy_from_slice(&[1, 1]);
        point[5..13].copy_from_slice(&x.to_le_bytes());
        point[13..].copy_from_slice(&y.to_le_bytes());
    }
    let offsets = OffsetBuffer::from_repeated_length(POINT_BYTES, xs.len());
    Some(BinaryArray::new(offsets, bytes.into(), None))
}

fn numbers(
    column: &str,
    array: &dyn Array,
) -> Result<Vec<Result<Option<f64>, Rejection>>, ArrowError> {
    // Through its text, a 32-bit 47.1 stays 47.1.
    let kind = value_type(array.data_type());
    if kind.is_string() || *kind == DataType::Float32 {
        let texts = cast(array, &DataType::Utf8)?;
        return Ok(texts
            .as_string::<i32>()
            .iter()
            .map(|text| coordinate(column, text.unwrap_or("")))
            .collect());
    }
    Ok(cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().iter().map(Ok).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_are_the_same_with_and_without_a_missing_one_among_them() {
        let mut random = fastrand::Rng::with_seed(1);
        let [xs, ys] = [(); 2].map(|()| {
            let numbers = (0..500).map(|row| (row > 0).then(|| random.f64() * 400.0 - 200.0));
            Float64Array::from_iter(numbers)
        });
        let points = |xs: &Float64Array, ys: &Float64Array| {
            GeometryBuilder::plain().points([("x", xs), ("y", ys)]).unwrap().0
        };
        let (plain, xs, ys) = (points(&xs, &ys), xs.slice(1, 499), ys.slice(1, 499));
        assert!(plain.is_null(0) && complete_points(&xs, &ys).is_some());
        assert_eq!(&plain.slice(1, 499), &points(&xs, &ys));
    }
}
