//! Picks rows out of several batches. Every row is moved this way twice, so it is the hottest loop.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{BinaryType, ByteArrayType, LargeUtf8Type, Utf8Type};
use arrow_array::{Array, ArrayRef, GenericByteArray, NullArray, RecordBatch, make_array};
use arrow_buffer::{ArrowNativeType, NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Schema, SchemaRef};
use arrow_select::interleave::interleave;

use crate::error::{During, Result};

/// The index of a batch, and of a row in it.
pub(in crate::write) type Address = (usize, usize);

/// Values up to this long, as names and points are, are copied as one block of this size.
const BLOCK: usize = 32;

/// The schema with bytes in place of text, which takes less room and need not be checked as UTF-8 at each move.
pub(super) fn text_as_bytes(schema: &Schema) -> SchemaRef {
    let fields = schema.fields().iter().map(|field| match field.data_type() {
        DataType::Utf8 | DataType::LargeUtf8 => {
            Arc::new((**field).clone().with_data_type(DataType::Binary))
        }
        _ => field.clone(),
    });
    Arc::new(Schema::new(Vec::from_iter(fields)))
}

/// One batch of `rows`. The batches, of which there is at least one, differ from `schema` at most as
/// [`text_as_bytes`] does, either way round.
pub(in crate::write) fn gather(
    schema: &SchemaRef,
    batches: &[RecordBatch],
    rows: &[Address],
) -> Result<RecordBatch> {
    Ok(gather_each(schema, batches, &[rows])?.remove(0))
}

/// As [`gather`], for each list of rows. It takes a column at a time, which then stays in the processor's cache.
pub(super) fn gather_each(
    schema: &SchemaRef,
    batches: &[RecordBatch],
    lists: &[&[Address]],
) -> Result<Vec<RecordBatch>> {
    let mut gathered = vec![Vec::new(); lists.len()];
    for (index, field) in schema.fields().iter().enumerate() {
        let arrays = Vec::from_iter(batches.iter().map(|batch| &**batch.column(index)));
        for (columns, rows) in gathered.iter_mut().zip(lists) {
            columns
                .push(gather_column(field.data_type(), &arrays, rows).during("sort", "the rows")?);
        }
    }
    let batch = |columns| RecordBatch::try_new(schema.clone(), columns).during("sort", "the rows");
    gathered.into_iter().map(batch).collect()
}

fn gather_column(
    to: &DataType,
    arrays: &[&dyn Array],
    rows: &[Address],
) -> Result<ArrayRef, ArrowError> {
    use DataType::{Binary, LargeUtf8, Null, Utf8};
    match (arrays[0].data_type(), to) {
        (Utf8, Binary) => gather_bytes::<Utf8Type, BinaryType>(arrays, rows),
        (LargeUtf8, Binary) => gather_bytes::<LargeUtf8Type, BinaryType>(arrays, rows),
        (Binary, Binary) => gather_bytes::<BinaryType, BinaryType>(arrays, rows),
        (Binary, Utf8) => gather_bytes::<BinaryType, Utf8Type>(arrays, rows),
        (Binary, LargeUtf8) => gather_bytes::<BinaryType, LargeUtf8Type>(arrays, rows),
        (Null, _) => Ok(Arc::new(NullArray::new(rows.len()))),
        (from, _) if from.primitive_width() == Some(4) => gather_fixed::<u32>(arrays, rows),
        (from, _) if from.primitive_width() == Some(8) => gather_fixed::<u64>(arrays, rows),
        _ => interleave(arrays, rows),
    }
}

/// Equals `interleave`, which is compiled for size since it is there once for every type.
fn gather_fixed<Bits: ArrowNativeType>(
    arrays: &[&dyn Array],
    rows: &[Address],
) -> Result<ArrayRef, ArrowError> {
    let data = Vec::from_iter(arrays.iter().map(|array| array.to_data()));
    let sources = Vec::from_iter(data.iter().map(|data| data.buffer::<Bits>(0)));
    let values = Vec::from_iter(rows.iter().map(|&(batch, row)| sources[batch][row]));
    let builder = data[0].clone().into_builder().offset(0).len(rows.len());
    Ok(make_array(builder.buffers(vec![values.into()]).nulls(gather_nulls(arrays, rows)).build()?))
}

fn gather_nulls(arrays: &[&dyn Array], rows: &[Address]) -> Option<NullBuffer> {
    let nulls = Vec::from_iter(arrays.iter().map(|array| array.nulls()));
    let is_valid = |&(batch, row): &Address| nulls[batch].is_none_or(|nulls| nulls.is_valid(row));
    arrays.iter().any(|array| array.null_count() > 0).then(|| rows.iter().map(is_valid).collect())
}

/// Equals `interleave` and a cast, without a call to `memcpy` for each value. What a block copies past
/// the end of its value is overwritten by the next, or cut off.
fn gather_bytes<From: ByteArrayType, To: ByteArrayType>(
    arrays: &[&dyn Array],
    rows: &[Address],
) -> Result<ArrayRef, ArrowError> {
    let sources = Vec::from_iter(
        arrays
            .iter()
            .map(|array| array.as_bytes::<From>())
            .map(|array| (array.value_offsets(), array.value_data())),
    );
    let (mut offsets, mut total) = (vec![To::Offset::default(); rows.len() + 1], 0);
    let mut starts = vec![&[][..]; rows.len()];
    for ((&(batch, row), start), offset) in rows.iter().zip(&mut starts).zip(&mut offsets[1..]) {
        let (own_offsets, data) = sources[batch];
        let (end, first) = (own_offsets[row + 1].as_usize(), own_offsets[row].as_usize());
        total += end - first;
        (*start, *offset) = (&data[first..], To::Offset::usize_as(total));
    }
    To::Offset::from_usize(total).ok_or(ArrowError::OffsetOverflowError(total))?;
    let mut data = vec![0; total + BLOCK];
    for (from, [start, end]) in starts.into_iter().zip(offsets.array_windows()) {
        let (to, length) = (&mut data[start.as_usize()..], end.as_usize() - start.as_usize());
        match from.first_chunk::<BLOCK>().zip(to.first_chunk_mut()) {
            Some((block, to)) if length <= BLOCK => *to = *block,
            _ => copy_exactly(&from[..length], to),
        }
    }
    data.truncate(total);
    Ok(Arc::new(GenericByteArray::<To>::try_new(
        OffsetBuffer::new(offsets.into()),
        data.into(),
        gather_nulls(arrays, rows),
    )?))
}

/// If it were inlined, the compiler could merge it with the copy of a block into one call to `memcpy`.
#[inline(never)]
fn copy_exactly(from: &[u8], to: &mut [u8]) {
    to[..from.len()].copy_from_slice(from);
}

#[cfg(test)]
mod tests {
    use arrow_array::{Date32Array, Float64Array, LargeStringArray, StringArray};

    use super::*;

    #[test]
    fn there_and_back_it_equals_interleave() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut batch = |start| {
                let texts = StringArray::from_iter((0..30).map(|_| {
                    (rng.u8(..9) > 0)
                        .then(|| (0..rng.usize(..14)).map(|_| rng.char(..'東')).collect::<String>())
                }));
                let numbers = texts.iter().map(|text| Some(text?.len() as i32));
                let columns: [(_, ArrayRef, _); 5] = [
                    ("day", Arc::new(Date32Array::from_iter(numbers.clone())), true),
                    (
                        "real",
                        Arc::new(Float64Array::from_iter(numbers.map(|n| n.map(f64::from)))),
                        true,
                    ),
                    ("large", Arc::new(LargeStringArray::from_iter(&texts)), true),
                    ("text", Arc::new(texts), true),
                    ("null", Arc::new(NullArray::new(30)), true),
                ];
                RecordBatch::try_from_iter_with_nullable(columns).unwrap().slice(start, 20)
            };
            let batches = [batch(5), batch(10)];
            let rows =
                Vec::from_iter((0..rng.usize(1..50)).map(|_| (rng.usize(..2), rng.usize(..20))));
            let schema = batches[0].schema();
            let as_bytes = gather(&text_as_bytes(&schema), &batches, &rows).unwrap();
            let all = Vec::from_iter((0..rows.len()).map(|row| (0, row)));
            assert_eq!(
                gather(&schema, &[as_bytes], &all).unwrap(),
                arrow_select::interleave::interleave_record_batch(&batches.each_ref(), &rows)
                    .unwrap()
            );
        }
    }
}
