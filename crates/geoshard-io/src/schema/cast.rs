//! Values in another type. Nothing is rounded or made null on the way: a value that does not fit is an error.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, Int64Array, StringArray, StructArray, make_array, new_null_array,
};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_json::writer::{EncoderOptions, make_encoder};
use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit::{Microsecond, Nanosecond};
use arrow_schema::{ArrowError, Field, FieldRef, Fields};
use arrow_select::zip::zip;

use super::forms::{decimal_size, plain, scale_of_unit};
use super::from_text;
use super::names::position;
use crate::notes::excerpt;
use crate::rows::{as_text, uuids_as_text};
use crate::sql_type;

pub(super) type Result<T> = std::result::Result<T, ArrowError>;

pub(super) fn misfit(value: &str, to: &DataType) -> ArrowError {
    ArrowError::CastError(format!("the value {} does not fit {}", excerpt(value), sql_type(to)))
}

pub(super) fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
}

/// The values in a [plain] type. Text is parsed, and as a nested type it is JSON.
pub(crate) fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(array.clone());
    }
    if array.logical_null_count() == array.len() {
        return Ok(new_null_array(to, array.len()));
    }
    match (array.data_type(), to) {
        (from, _) if plain(from) != *from => convert(&cast(array, &plain(from))?, to),
        (Utf8 | LargeUtf8 | Binary | LargeBinary, Utf8 | LargeUtf8)
        | (Binary | LargeBinary | FixedSizeBinary(_), Binary | LargeBinary) => cast(array, to),
        (Utf8, _) => from_text::parse(array.as_string(), to),
        (Struct(_), Struct(members)) => convert_struct(array.as_struct(), members),
        (Map(..), Map(entries, _)) => convert_map(array, entries, to),
        (
            List(own) | LargeList(own) | FixedSizeList(own, _),
            List(item) | LargeList(item) | FixedSizeList(item, _),
        ) => convert_list(array, own, item, to),
        (from, _) if is_tick_for_tick(from, to) => rescale(array, to),
        (Float16 | Float32, Float64) | (Float16, Float32) => cast(array, to),
        (from, _) if from.is_integer() && (to.is_integer() || to.is_floating()) => {
            cast_exactly(array, to)
        }
        (Date32 | Date64, Date32 | Date64) => cast_exactly(array, to),
        _ => convert(&(Arc::new(to_text(array)?) as ArrayRef), to),
    }
}

/// The values as they would have been read in a type that their column had before it widened, if all fit that.
pub fn narrow(array: &ArrayRef, to: &DataType) -> Option<ArrayRef> {
    let mut texts = to_text(array).ok()?;
    if to.is_numeric() {
        texts = texts.iter().map(|text| text.map(crate::geometry::plain_number)).collect();
    }
    convert(&(Arc::new(texts) as ArrayRef), &plain(to)).ok()
}

/// Arrow rounds a large integer to a float without a word, so the result is cast back and compared.
fn cast_exactly(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let attempt = |array: &dyn Array| {
        let is_same = |back: ArrayRef| back.to_data() == array.to_data();
        cast(array, to).ok().filter(|made| cast(made, array.data_type()).is_ok_and(is_same))
    };
    if let Some(made) = attempt(array) {
        return Ok(made);
    }
    let row = (0..array.len()).find(|&row| attempt(&array.slice(row, 1)).is_none());
    Err(misfit(to_text(array)?.value(row.unwrap_or(0)), to))
}

fn is_tick_for_tick(from: &DataType, to: &DataType) -> bool {
    matches!(
        (from, to),
        (Timestamp(..), Timestamp(..))
            | (Time32(_) | Time64(_), Time32(_) | Time64(_))
            | (Duration(_), Duration(_))
    )
}

/// Timestamps, times of day or durations as counts of their unit.
pub(super) fn ticks(array: &dyn Array) -> Result<Int64Array> {
    let counts = match array.data_type() {
        Time32(_) => cast(&cast(array, &Int32)?, &Int64)?,
        _ => cast(array, &Int64)?,
    };
    Ok(counts.as_primitive().clone())
}

/// The way back from [`ticks`]. A zone only labels them.
pub(super) fn from_ticks(ticks: Int64Array, to: &DataType) -> Result<ArrayRef> {
    match to {
        Time32(_) => cast(&cast(&ticks, &Int32)?, to),
        _ => Ok(make_array(ticks.into_data().into_builder().data_type(to.clone()).build()?)),
    }
}

fn rescale(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let [own, wanted] = [array.data_type(), to].map(|kind| scale_of_unit(kind).unwrap_or(0));
    let factor = 10i64.pow(own.abs_diff(wanted).into());
    let rescaled = |tick: i64| match wanted >= own {
        true => tick.checked_mul(factor),
        false => (tick % factor == 0).then_some(tick / factor),
    };
    let given = ticks(array)?;
    let made = given.unary_opt::<_, Int64Type>(rescaled);
    match (0..made.len()).find(|&row| made.is_null(row) && given.is_valid(row)) {
        Some(row) => Err(match (misfit(to_text(&array.slice(row, 1))?.value(0), to), to) {
            (ArrowError::CastError(reason), Timestamp(Microsecond, _)) if own > wanted => {
                ArrowError::CastError(format!(
                    "{reason}, which has no nanoseconds: to cut them, give the column that type with `type=`"
                ))
            }
            (error, _) => error,
        }),
        None => from_ticks(made, to),
    }
}

/// Timestamps as text is read where the user has chosen microseconds. Other values stay as they are.
pub(crate) fn without_nanoseconds(array: ArrayRef) -> Result<ArrayRef> {
    let Timestamp(Nanosecond, zone) = array.data_type() else { return Ok(array) };
    let cut = ticks(&array)?.unary(|tick| tick.div_euclid(1000));
    from_ticks(cut, &Timestamp(Microsecond, zone.clone()))
}

/// One column from two that never both have a value.
pub(crate) fn either(first: Option<ArrayRef>, second: ArrayRef) -> Result<ArrayRef> {
    let Some(first) = first else { return Ok(second) };
    match first.logical_nulls() {
        Some(nulls) => zip(&nulls.into_inner().into(), &first, &second),
        None => Ok(first),
    }
}

fn convert_struct(array: &StructArray, members: &Fields) -> Result<ArrayRef> {
    let mut columns = vec![None; members.len()];
    for (field, values) in array.fields().iter().zip(array.columns()) {
        let missing = || ArrowError::CastError(format!("it has a new member {:?}", field.name()));
        let at = position(members, field.name()).ok_or_else(missing)?;
        columns[at] = Some(either(columns[at].take(), convert(values, members[at].data_type())?)?);
    }
    let columns = columns.into_iter().zip(members).map(|(values, member)| {
        values.unwrap_or_else(|| new_null_array(member.data_type(), array.len()))
    });
    Ok(Arc::new(StructArray::try_new(members.clone(), columns.collect(), array.nulls().cloned())?))
}

fn convert_map(array: &ArrayRef, entries: &FieldRef, to: &DataType) -> Result<ArrayRef> {
    let Struct(pair) = entries.data_type() else { return cast(array, to) };
    let halves = array.as_map().entries().columns().iter().zip(pair);
    let halves = halves.map(|(values, half)| convert(values, half.data_type()));
    with_child(
        array,
        &StructArray::try_new(pair.clone(), halves.collect::<Result<_>>()?, None)?,
        to,
    )
}

fn convert_list(array: &ArrayRef, own: &Field, item: &Field, to: &DataType) -> Result<ArrayRef> {
    let own = Arc::new(own.clone().with_nullable(true));
    let container = match to {
        List(_) => List(own),
        FixedSizeList(_, size) => FixedSizeList(own, *size),
        _ => LargeList(own),
    };
    let lists = cast(array, &container)?;
    let items = make_array(lists.to_data().child_data()[0].clone());
    with_child(&lists, &convert(&items, item.data_type())?, to)
}

fn with_child(container: &dyn Array, child: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let data = container.to_data().into_builder().data_type(to.clone());
    Ok(make_array(data.child_data(vec![child.to_data()]).build()?))
}

/// Each value in its shortest spelling. Times are ISO's, and nested values are JSON.
pub(crate) fn to_text(array: &ArrayRef) -> Result<StringArray> {
    let shortest = |text: String| text.strip_suffix(".0").map(str::to_owned).unwrap_or(text);
    Ok(match array.data_type() {
        Utf8 => array.as_string().clone(),
        Float32 => {
            let numbers = array.as_primitive::<Float32Type>().iter();
            numbers.map(|number| Some(shortest(format!("{:?}", number?)))).collect()
        }
        Float64 => {
            let numbers = array.as_primitive::<Float64Type>().iter();
            numbers.map(|number| Some(shortest(format!("{:?}", number?)))).collect()
        }
        FixedSizeBinary(16) => uuids_as_text(array.as_fixed_size_binary()).as_string().clone(),
        decimal if decimal_size(decimal).is_some_and(|(_, scale)| scale > 0) => {
            let texts = as_text(array)?;
            let texts = texts.as_string::<i32>().iter();
            texts.map(|text| Some(text?.trim_end_matches('0').trim_end_matches('.'))).collect()
        }
        nested if nested.is_nested() => to_json(array)?,
        _ => as_text(array)?.as_string().clone(),
    })
}

/// A member that is null is left out, since most were missing.
pub(crate) fn to_json(array: &ArrayRef) -> Result<StringArray> {
    let field = Arc::new(Field::new("", array.data_type().clone(), true));
    let options = EncoderOptions::default();
    let mut encoder = make_encoder(&field, array, &options)?;
    let json = |row| {
        let mut bytes = Vec::new();
        (!encoder.is_null(row)).then(|| encoder.encode(row, &mut bytes))?;
        String::from_utf8(bytes).ok()
    };
    Ok((0..array.len()).map(json).collect())
}
