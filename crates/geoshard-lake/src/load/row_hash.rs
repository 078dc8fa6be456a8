//! A hash of each row's values. Receipts store sums of them, so it never changes.
//!
//! It holds when a schema widens: a null adds nothing, names count in any case, and a number is the same in
//! every type that holds it.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, RecordBatch};
use arrow_buffer::{ArrowNativeType, NullBuffer};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType};
use xxhash_rust::xxh3::xxh3_64_with_seed as hash_bytes;

use crate::column::Column;
use crate::error::{During, Result};

/// Of all the columns but `ignored`.
pub(super) fn of_rows(batch: &RecordBatch, ignored: Option<&str>) -> Result<Vec<u64>> {
    let mut sums = vec![0; batch.num_rows()];
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        if ignored != Some(field.name()) {
            add(column, named(field.name(), 0), &mut sums).during("read", field.name())?;
        }
    }
    // So that a sum over rows tells which values were in one row.
    sums.iter_mut().for_each(|sum| *sum = mix(*sum));
    Ok(sums)
}

/// Of some columns, and long enough that no two ids of a lake share one. `None` where any of them is null.
pub(super) fn of_ids(batch: &RecordBatch, columns: &[Column]) -> Result<Vec<Option<u128>>> {
    let (mut halves, mut nulls) = ([(); 2].map(|()| vec![0; batch.num_rows()]), None);
    for column in columns {
        let (values, own) = column.values(batch);
        nulls = NullBuffer::union(nulls.as_ref(), own.as_ref());
        for (sums, seed) in halves.iter_mut().zip(1..) {
            add(values, named(&column.name, seed), sums).during("read", &column.name)?;
        }
    }
    let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    let id = |row: usize| u128::from(halves[0][row]) << 64 | u128::from(halves[1][row]);
    Ok((0..batch.num_rows()).map(|row| is_valid(row).then(|| id(row))).collect())
}

fn named(name: &str, seed: u64) -> u64 {
    hash_bytes(name.to_lowercase().as_bytes(), seed)
}

/// SplitMix64's last step, which gives no two inputs the same output.
#[inline]
fn mix(bits: u64) -> u64 {
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

#[inline]
fn of_real(value: f64, seed: u64) -> u64 {
    mix((value + 0.0).to_bits() ^ seed)
}

#[inline]
fn of_integer(value: i64, seed: u64) -> u64 {
    match value.unsigned_abs() < 1 << 53 {
        true => of_real(value as f64, seed),
        false => mix(mix(value.cast_unsigned()) ^ mix(seed)),
    }
}

fn add(array: &dyn Array, seed: u64, sums: &mut [u64]) -> Result<(), ArrowError> {
    use DataType::*;
    let data = array.to_data();
    match array.data_type() {
        Null => {}
        Int64 => {
            let values = array.as_primitive::<Int64Type>().values();
            add_each(array, sums, |row| of_integer(values[row], seed));
        }
        Float64 => {
            let values = array.as_primitive::<Float64Type>().values();
            add_each(array, sums, |row| of_real(values[row], seed));
        }
        Int32 => {
            let values = data.buffer::<i32>(0);
            add_each(array, sums, |row| of_integer(values[row].into(), seed));
        }
        UInt64 => {
            let values = data.buffer::<i64>(0);
            add_each(array, sums, |row| of_integer(values[row], seed ^ u64::from(values[row] < 0)));
        }
        Boolean | Int8 | Int16 | UInt8 | UInt16 | UInt32 => add(&cast(array, &Int64)?, seed, sums)?,
        Float16 | Float32 => add(&cast(array, &Float64)?, seed, sums)?,
        Utf8 | Binary => add_bytes(array, data.buffer::<i32>(0), &data.buffers()[1], seed, sums),
        LargeUtf8 | LargeBinary => {
            add_bytes(array, data.buffer::<i64>(0), &data.buffers()[1], seed, sums)
        }
        List(_) => add_lists(
            array,
            array.as_list::<i32>().offsets(),
            array.as_list::<i32>().values(),
            seed,
            sums,
        )?,
        LargeList(_) => add_lists(
            array,
            array.as_list::<i64>().offsets(),
            array.as_list::<i64>().values(),
            seed,
            sums,
        )?,
        Map(..) => {
            add_lists(array, array.as_map().offsets(), array.as_map().entries(), seed, sums)?
        }
        FixedSizeList(item, _) => add(&cast(array, &LargeList(item.clone()))?, seed, sums)?,
        FixedSizeBinary(_) => add(&cast(array, &LargeBinary)?, seed, sums)?,
        Struct(fields) => {
            let mut members = vec![0; sums.len()];
            for (field, member) in fields.iter().zip(array.as_struct().columns()) {
                add(member, named(field.name(), seed), &mut members)?;
            }
            add_each(array, sums, |row| members[row]);
        }
        other => match other.primitive_width() {
            Some(width) => {
                let values = &data.buffers()[0][data.offset() * width..];
                add_each(array, sums, |row| hash_bytes(&values[row * width..][..width], seed));
            }
            None => add(&cast(array, &LargeUtf8)?, seed, sums)?,
        },
    }
    Ok(())
}

#[inline]
fn add_each(array: &dyn Array, sums: &mut [u64], hash: impl Fn(usize) -> u64) {
    let nulls = array.nulls();
    for (row, sum) in sums.iter_mut().enumerate() {
        if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
            *sum = sum.wrapping_add(hash(row));
        }
    }
}

fn add_bytes<O: ArrowNativeType>(
    array: &dyn Array,
    offsets: &[O],
    bytes: &[u8],
    seed: u64,
    sums: &mut [u64],
) {
    add_each(array, sums, |row| {
        hash_bytes(&bytes[offsets[row].as_usize()..offsets[row + 1].as_usize()], seed)
    });
}

fn add_lists<O: ArrowNativeType>(
    array: &dyn Array,
    offsets: &[O],
    items: &dyn Array,
    seed: u64,
    sums: &mut [u64],
) -> Result<(), ArrowError> {
    let mut hashes = vec![0; items.len()];
    add(items, seed, &mut hashes)?;
    add_each(array, sums, |row| {
        let own = &hashes[offsets[row].as_usize()..offsets[row + 1].as_usize()];
        own.iter().fold(seed, |so_far, item| mix(so_far.wrapping_add(*item) ^ seed.rotate_left(32)))
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{
        ArrayRef, Float64Array, Int16Array, Int64Array, LargeStringArray, StringArray,
    };

    use super::*;

    fn hashes(columns: Vec<(&str, ArrayRef)>) -> Vec<u64> {
        of_rows(&RecordBatch::try_from_iter(columns).unwrap(), None).unwrap()
    }

    #[test]
    fn a_row_keeps_its_hash_under_a_wider_schema_and_in_later_releases() {
        let narrow = hashes(vec![
            ("id", Arc::new(Int16Array::from(vec![1, 2]))),
            ("name", Arc::new(StringArray::from(vec![Some("Vaduz"), None]))),
        ]);
        let wide = hashes(vec![
            ("Name", Arc::new(LargeStringArray::from(vec![Some("Vaduz"), None]))),
            ("id", Arc::new(Float64Array::from(vec![1.0, 2.0]))),
            ("later", Arc::new(Int64Array::from(vec![None, None]))),
        ]);
        assert_eq!(narrow, wide);
        assert_eq!(narrow, [1_558_272_515_109_368_230, 1_894_332_346_018_402_087]);
    }

    #[test]
    fn integers_that_one_double_would_stand_for_differ() {
        let ids = hashes(vec![("id", Arc::new(Int64Array::from(vec![1 << 60, (1 << 60) + 1])))]);
        assert_ne!(ids[0], ids[1]);
    }
}
