//! Values of any type from their text. A string is its value, and a list or an object is its JSON.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type, UInt64Type,
};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, FixedSizeBinaryArray, ListArray, MapArray,
    PrimitiveArray, StringArray, StructArray,
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::DataType::{self, *};
use arrow_schema::{Field, FieldRef, Fields, TimeUnit};
use geoshard_core::Scanner;

use super::cast::{Result, cast, convert, from_ticks, misfit};
use super::forms::scale_of_unit;
use super::names::position;
use crate::json_format::{items, members, unquoted};
use crate::non_finite::is_infinity;
use crate::spelling::{Moment, is_missing, scaled};

pub(super) fn parse(texts: &StringArray, to: &DataType) -> Result<ArrayRef> {
    let through = |wide: DataType| convert(&parse(texts, &wide)?, to);
    Ok(match to {
        Boolean => {
            let values = each(texts, to, |text| {
                boolean(text).map(Some).or(is_missing(text).then_some(None))
            })?;
            Arc::new(BooleanArray::from_iter(values.into_iter().map(Option::flatten)))
        }
        Int64 => Arc::new(numbers::<Int64Type>(texts, to, integer)?),
        UInt64 => Arc::new(numbers::<UInt64Type>(texts, to, integer)?),
        _ if to.is_integer() => through(Int64)?,
        Float64 => Arc::new(numbers::<Float64Type>(texts, to, double)?),
        Float32 => {
            let float =
                |text: &str| text.parse().ok().filter(|at: &f32| is_in_range((*at).into(), text));
            Arc::new(numbers::<Float32Type>(texts, to, float)?)
        }
        &Decimal128(precision, scale @ 0..) => {
            let end = 10i128.pow(precision.into());
            let decimal =
                |text: &str| scaled(text, scale as u8).filter(|number| number.abs() < end);
            Arc::new(numbers::<Decimal128Type>(texts, to, decimal)?.with_data_type(to.clone()))
        }
        Date32 => Arc::new(numbers::<Date32Type>(texts, to, |text| Moment::parse(text)?.days())?),
        Date64 => through(Date32)?,
        Timestamp(_, zone) => {
            let per_second = 10u32.pow(scale_of_unit(to).unwrap_or(0).into());
            let ticks = |text: &str| {
                let moment = Moment::parse(text).filter(|at| zone.is_some() || !at.has_offset);
                // No guess gives this type to finer times. A user who chooses it has no finer one in Spark or Iceberg.
                if per_second == 1_000_000 { moment?.in_microseconds() } else { moment? }
                    .ticks(per_second)
            };
            from_ticks(numbers(texts, to, ticks)?, to)?
        }
        Time64(TimeUnit::Nanosecond) => {
            let ticks = |text: &str| {
                let moment = Moment::parse(&format!("1970-01-01 {text}"));
                moment.filter(|moment| !moment.has_offset)?.ticks(1_000_000_000)
            };
            from_ticks(numbers(texts, &Time64(TimeUnit::Microsecond), ticks)?, to)?
        }
        Time32(_) | Time64(_) => through(Time64(TimeUnit::Nanosecond))?,
        FixedSizeBinary(16) => {
            let ids = each(texts, to, uuid)?.into_iter();
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(ids, 16)?)
        }
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            convert(&lists(texts, item, to)?, to)?
        }
        Struct(fields) => structs(texts, fields, to)?,
        Map(entries, _) => maps(texts, entries, to)?,
        // Decimals of other widths get here only once their digits are known to fit.
        _ => cast(texts, to)?,
    })
}

#[inline]
fn numbers<T: ArrowPrimitiveType>(
    texts: &StringArray,
    to: &DataType,
    parse: impl Fn(&str) -> Option<T::Native>,
) -> Result<PrimitiveArray<T>> {
    let (mut values, mut missing) = (vec![T::Native::default(); texts.len()], Vec::new());
    for (row, (value, text)) in values.iter_mut().zip(texts).enumerate() {
        match text.map(|text| parse(text).ok_or(text)) {
            Some(Ok(parsed)) => *value = parsed,
            Some(Err(text)) if is_missing(text) => missing.push(row),
            Some(Err(text)) => return Err(misfit(text, to)),
            None => {}
        }
    }
    let is_valid = |row| texts.is_valid(row) && missing.binary_search(&row).is_err();
    let nulls = if missing.is_empty() {
        texts.nulls().cloned()
    } else {
        Some((0..texts.len()).map(is_valid).collect())
    };
    Ok(PrimitiveArray::new(values.into(), nulls))
}

fn each<'a, T>(
    texts: &'a StringArray,
    to: &DataType,
    parse: impl Fn(&'a str) -> Option<T>,
) -> Result<Vec<Option<T>>> {
    let value = |text| parse(text).ok_or_else(|| misfit(text, to));
    texts.iter().map(|text| text.map(value).transpose()).collect()
}

fn boolean(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    match is_among(["true", "t", "yes", "y", "1"]) {
        true => Some(true),
        false => is_among(["false", "f", "no", "n", "0"]).then_some(false),
    }
}

#[inline]
fn integer<T: std::str::FromStr + TryFrom<i128>>(text: &str) -> Option<T> {
    text.parse().ok().or_else(|| scaled(text, 0)?.try_into().ok())
}

#[inline]
fn double(text: &str) -> Option<f64> {
    // The scanner rounds as the standard library does, and is quicker.
    let mut scanner = Scanner::new(text);
    let quick = scanner.number().filter(|_| scanner.rest().is_empty());
    quick.or_else(|| text.parse().ok()).filter(|number| is_in_range(*number, text))
}

/// A word may stand for infinity, and so may JSON's number for it. NaN is a missing number.
#[inline]
fn is_in_range(number: f64, text: &str) -> bool {
    number.is_finite()
        || (!number.is_nan()
            && (is_infinity(text) || !text.contains(|letter: char| letter.is_ascii_digit())))
}

fn uuid(text: &str) -> Option<[u8; 16]> {
    let digits = Some(text.replace('-', "")).filter(|digits| digits.len() == 32)?;
    u128::from_str_radix(&digits, 16).ok().map(u128::to_be_bytes)
}

/// Values in a type, from their JSON.
fn of_json<'a>(values: impl Iterator<Item = Option<&'a str>>, to: &DataType) -> Result<ArrayRef> {
    let text = |json: Option<&'a str>| json.filter(|json| *json != "null").map(unquoted);
    convert(&(Arc::new(StringArray::from_iter(values.map(text))) as ArrayRef), to)
}

fn offsets<T>(rows: &[Option<Vec<T>>]) -> OffsetBuffer<i32> {
    OffsetBuffer::from_lengths(rows.iter().map(|row| row.as_ref().map_or(0, Vec::len)))
}

fn lists(texts: &StringArray, item: &FieldRef, to: &DataType) -> Result<ArrayRef> {
    let rows = each(texts, to, items)?;
    let values = of_json(rows.iter().flatten().flatten().copied().map(Some), item.data_type())?;
    let item = Arc::new(Field::clone(item).with_nullable(true));
    let item = if let List(own) = to { own.clone() } else { item };
    Ok(Arc::new(ListArray::try_new(item, offsets(&rows), values, texts.nulls().cloned())?))
}

fn structs(texts: &StringArray, fields: &Fields, to: &DataType) -> Result<ArrayRef> {
    let mut values = vec![vec![None; texts.len()]; fields.len()];
    let mut positions = HashMap::<Cow<'_, str>, Option<usize>>::new();
    for (row, object) in texts.iter().enumerate() {
        let Some(object) = object else { continue };
        for (name, value) in members(object).ok_or_else(|| misfit(object, to))? {
            let at = positions.entry(name).or_insert_with_key(|name| position(fields, name));
            values[at.ok_or_else(|| misfit(object, to))?][row] = Some(value);
        }
    }
    let columns = values.into_iter().zip(fields);
    let columns = columns.map(|(values, field)| of_json(values.into_iter(), field.data_type()));
    let columns = columns.collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new(fields.clone(), columns, texts.nulls().cloned())?))
}

fn maps(texts: &StringArray, entries: &FieldRef, to: &DataType) -> Result<ArrayRef> {
    let Struct(pair) = entries.data_type() else { return cast(texts, to) };
    let rows = each(texts, to, members)?;
    let all = || rows.iter().flatten().flatten();
    let keys: ArrayRef = Arc::new(StringArray::from_iter(all().map(|(key, _)| Some(key))));
    let keys = convert(&keys, pair[0].data_type())?;
    let values = of_json(all().map(|(_, value)| Some(*value)), pair[1].data_type())?;
    let pairs = StructArray::try_new(pair.clone(), vec![keys, values], None)?;
    let (nulls, is_sorted) = (texts.nulls().cloned(), matches!(to, Map(_, true)));
    Ok(Arc::new(MapArray::try_new(entries.clone(), offsets(&rows), pairs, nulls, is_sorted)?))
}
