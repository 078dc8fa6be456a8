//! A hash of each row's values. Receipts store sums of them, so it never changes.
//!
//! It holds through most widenings of a schema: a null adds nothing, names count in any case, and an integer is
//! the same in every type that holds it. For the others, values are read in their earlier types.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, LargeStringArray, RecordBatch, make_array};
use arrow_buffer::{ArrowNativeType, NullBuffer};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType};
use geoshard_io::narrow;
use xxhash_rust::xxh3::xxh3_64_with_seed as hash_bytes;

use super::earlier_types::EarlierTypes;
use super::misread::Leniency;
use crate::column::Column;
use crate::error::{During, Result};

/// How a column's values count. By default they count as they are.
#[derive(Default)]
pub(super) struct Reading<'a> {
    pub(super) earlier: EarlierTypes<'a>,
    /// With any, `NA` and its like count as null in text too, as they do among numbers.
    pub(super) leniency: Leniency,
}

impl<'a> Reading<'a> {
    fn with(&self, earlier: EarlierTypes<'a>) -> Self {
        Self { earlier, leniency: self.leniency }
    }
}

/// Of the columns that have a reading.
pub(super) fn of_rows<'a>(
    batch: &RecordBatch,
    reading_of: &dyn Fn(&str) -> Option<Reading<'a>>,
) -> Result<Vec<u64>> {
    let mut sums = vec![0; batch.num_rows()];
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        // A GeoPackage numbers its rows afresh in each export.
        if let Some(reading) = reading_of(field.name()).filter(|_| field.name() != "fid") {
            add(column, named(field.name(), 0), &reading, &mut sums)
                .during("read", field.name())?;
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
            add(values, named(&column.name, seed), &Reading::default(), sums)
                .during("read", &column.name)?;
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

/// NaN adds nothing, since some formats have it for a null.
#[inline]
fn of_real(value: f64, seed: u64) -> u64 {
    if value.is_nan() { 0 } else { mix((value + 0.0).to_bits() ^ seed) }
}

#[inline]
fn of_integer(value: i64, seed: u64) -> u64 {
    match value.unsigned_abs() < 1 << 53 {
        true => of_real(value as f64, seed),
        false => mix(mix(value.cast_unsigned()) ^ mix(seed)),
    }
}

fn add(
    array: &dyn Array,
    seed: u64,
    reading: &Reading<'_>,
    sums: &mut [u64],
) -> Result<(), ArrowError> {
    let kind = array.data_type();
    let oldest = reading.earlier.split_oldest(kind).filter(|_| !kind.is_nested());
    let is_lenient = reading.leniency != Leniency::None;
    let array = match kind.is_string() && (is_lenient || oldest.is_some()) {
        true if reading.leniency.keeps_only_ascii() && oldest.is_none() => {
            only_ascii(&without_missing(array)?)
        }
        true => without_missing(array)?,
        false => make_array(array.to_data()),
    };
    let Some((oldest, later)) = oldest else { return add_as_it_is(&array, seed, reading, sums) };
    let (later, plain) = (reading.with(later), reading.with(EarlierTypes::default()));
    if let Some(values) = narrow(&array, oldest) {
        return add_as_it_is(&values, seed, &plain, sums);
    }
    // Some of the values came after the column had widened.
    for (row, sum) in sums.chunks_mut(1).enumerate() {
        let value = array.slice(row, 1);
        match narrow(&value, oldest) {
            Some(value) => add_as_it_is(&value, seed, &plain, sum)?,
            None => add(&value, seed, &later, sum)?,
        }
    }
    Ok(())
}

fn without_missing(texts: &dyn Array) -> Result<ArrayRef, ArrowError> {
    let texts = cast(texts, &DataType::LargeUtf8)?;
    let kept = texts
        .as_string::<i64>()
        .iter()
        .map(|text| text.filter(|text| !geoshard_io::is_missing(text)));
    Ok(Arc::new(LargeStringArray::from_iter(kept)))
}

fn only_ascii(texts: &dyn Array) -> ArrayRef {
    let kept = |text: &str| String::from_iter(text.chars().filter(char::is_ascii_alphanumeric));
    let texts = texts.as_string::<i64>().iter();
    Arc::new(LargeStringArray::from_iter(texts.map(|text| text.map(kept))))
}

fn add_as_it_is(
    array: &dyn Array,
    seed: u64,
    reading: &Reading<'_>,
    sums: &mut [u64],
) -> Result<(), ArrowError> {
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
        Boolean | Int8 | Int16 | UInt8 | UInt16 | UInt32 => {
            add_as_it_is(&cast(array, &Int64)?, seed, reading, sums)?
        }
        Float16 | Float32 => add_as_it_is(&cast(array, &Float64)?, seed, reading, sums)?,
        Utf8 | Binary => add_bytes(array, data.buffer::<i32>(0), &data.buffers()[1], seed, sums),
        LargeUtf8 | LargeBinary => {
            add_bytes(array, data.buffer::<i64>(0), &data.buffers()[1], seed, sums)
        }
        List(_) => add_lists(
            array,
            array.as_list::<i32>().offsets(),
            array.as_list::<i32>().values(),
            seed,
            reading,
            sums,
        )?,
        LargeList(_) => add_lists(
            array,
            array.as_list::<i64>().offsets(),
            array.as_list::<i64>().values(),
            seed,
            reading,
            sums,
        )?,
        Map(..) => add_lists(
            array,
            array.as_map().offsets(),
            array.as_map().entries(),
            seed,
            reading,
            sums,
        )?,
        FixedSizeList(item, _) => {
            add_as_it_is(&cast(array, &LargeList(item.clone()))?, seed, reading, sums)?
        }
        FixedSizeBinary(_) => add_as_it_is(&cast(array, &LargeBinary)?, seed, reading, sums)?,
        Struct(fields) => {
            let mut members = vec![0; sums.len()];
            for (field, member) in fields.iter().zip(array.as_struct().columns()) {
                let reading = reading.with(reading.earlier.of_member(field.name()));
                add(member, named(field.name(), seed), &reading, &mut members)?;
            }
            add_each(array, sums, |row| members[row]);
        }
        other => match other.primitive_width() {
            Some(width) => {
                let values = &data.buffers()[0][data.offset() * width..];
                add_each(array, sums, |row| hash_bytes(&values[row * width..][..width], seed));
            }
            None => add_as_it_is(&cast(array, &LargeUtf8)?, seed, reading, sums)?,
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
    reading: &Reading<'_>,
    sums: &mut [u64],
) -> Result<(), ArrowError> {
    let mut hashes = vec![0; items.len()];
    add(items, seed, &reading.with(reading.earlier.of_items()), &mut hashes)?;
    add_each(array, sums, |row| {
        let own = &hashes[offsets[row].as_usize()..offsets[row + 1].as_usize()];
        own.iter().fold(seed, |so_far, item| mix(so_far.wrapping_add(*item) ^ seed.rotate_left(32)))
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use arrow_array::{Float64Array, Int16Array, Int64Array, StringArray};

    use super::*;

    fn hashes(columns: Vec<(&str, ArrayRef)>) -> Vec<u64> {
        of_rows(&RecordBatch::try_from_iter(columns).unwrap(), &|_| Some(Reading::default()))
            .unwrap()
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
