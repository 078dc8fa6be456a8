//! Picks rows out of several batches. Every row is moved this way twice, so it is the hottest loop.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{BinaryType, ByteArrayType, LargeUtf8Type, Utf8Type};
use arrow_array::{Array, ArrayRef, GenericByteArray, RecordBatch};
use arrow_buffer::{ArrowNativeType, NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType};
use arrow_select::interleave::interleave;

use crate::error::{During, Result};

/// Where a row is among some batches.
pub(in crate::write) type Address = (u32, u32);

/// Values up to this long, as names and points are, are copied as one block of this size.
const BLOCK: usize = 32;

/// There is at least one batch.
pub(in crate::write) fn gather(
    batches: &[&RecordBatch],
    rows: impl Iterator<Item = Address>,
) -> Result<RecordBatch> {
    let rows = Vec::from_iter(rows.map(|(batch, row)| (batch as usize, row as usize)));
    let columns = (0..batches[0].num_columns()).map(|index| {
        let arrays = Vec::from_iter(batches.iter().map(|batch| &**batch.column(index)));
        match arrays[0].data_type() {
            DataType::Utf8 => gather_bytes::<Utf8Type>(&arrays, &rows),
            DataType::LargeUtf8 => gather_bytes::<LargeUtf8Type>(&arrays, &rows),
            DataType::Binary => gather_bytes::<BinaryType>(&arrays, &rows),
            _ => interleave(&arrays, &rows),
        }
    });
    let columns = columns.collect::<Result<_, _>>();
    columns
        .and_then(|columns| RecordBatch::try_new(batches[0].schema(), columns))
        .during("sort", "the rows")
}

/// Equals `interleave`, without a call to `memcpy` for each value. What a block copies past the end
/// of its value is overwritten by the next, or cut off.
fn gather_bytes<T: ByteArrayType>(
    arrays: &[&dyn Array],
    rows: &[(usize, usize)],
) -> Result<ArrayRef, ArrowError> {
    let sources = Vec::from_iter(
        arrays
            .iter()
            .map(|array| array.as_bytes::<T>())
            .map(|array| (array.value_offsets(), array.value_data())),
    );
    let values = Vec::from_iter(rows.iter().map(|&(batch, row)| {
        let (offsets, data) = sources[batch];
        (&data[offsets[row].as_usize()..], (offsets[row + 1] - offsets[row]).as_usize())
    }));
    let total: usize = values.iter().map(|(_, length)| length).sum();
    T::Offset::from_usize(total).ok_or(ArrowError::OffsetOverflowError(total))?;
    let (mut data, mut end) = (vec![0; total + BLOCK], 0);
    let mut offsets = vec![T::Offset::default(); rows.len() + 1];
    for (&(from, length), offset) in values.iter().zip(&mut offsets[1..]) {
        match from.first_chunk::<BLOCK>().zip(data[end..].first_chunk_mut()) {
            Some((block, to)) if length <= BLOCK => *to = *block,
            _ => data[end..end + length].copy_from_slice(&from[..length]),
        }
        end += length;
        *offset = T::Offset::usize_as(end);
    }
    data.truncate(total);
    let has_nulls = arrays.iter().any(|array| array.null_count() > 0);
    let nulls = has_nulls.then(|| {
        NullBuffer::from_iter(rows.iter().map(|&(batch, row)| arrays[batch].is_valid(row)))
    });
    Ok(Arc::new(GenericByteArray::<T>::try_new(
        OffsetBuffer::new(offsets.into()),
        data.into(),
        nulls,
    )?))
}

#[cfg(test)]
mod tests {
    use arrow_array::StringArray;

    use super::*;

    #[test]
    fn it_equals_interleave() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut texts = || {
                StringArray::from_iter((0..30).map(|_| {
                    (rng.u8(..9) > 0)
                        .then(|| (0..rng.usize(..14)).map(|_| rng.char(..'東')).collect::<String>())
                }))
            };
            let arrays: [&dyn Array; 2] = [&texts().slice(5, 20), &texts().slice(10, 20)];
            let rows =
                Vec::from_iter((0..rng.usize(1..50)).map(|_| (rng.usize(..2), rng.usize(..20))));
            assert_eq!(
                &gather_bytes::<Utf8Type>(&arrays, &rows).unwrap(),
                &interleave(&arrays, &rows).unwrap()
            );
        }
    }
}
