//! The type that holds the numbers, or the times, of several columns.
//!
//! The lake's type is kept if the values fit it. With no lake, so is the type that files declare.

use arrow_schema::DataType::{self, *};

use super::column::{Column, Origin};
use super::forms::{decimal_size, plain, scale_of_unit};
use super::merge::lake_of;
use crate::spelling::Digits;

/// Of a decimal that every engine reads.
const MOST_DIGITS: u8 = 38;

fn settle(
    parts: &[&Column],
    fits: fn(&Column, &DataType) -> bool,
    widest: fn(&[&Column]) -> Option<DataType>,
) -> Option<DataType> {
    let (mut fixed, mut others): (Vec<&Column>, Vec<&Column>) =
        parts.iter().partition(|part| !part.origin.is_guess());
    if let Some(lake) = lake_of(parts) {
        (fixed, others) = (vec![lake], parts[1..].to_vec());
    }
    let kept = fixed.first().map(|first| plain(first.data_type())).and_then(|first| {
        match fixed.iter().all(|part| plain(part.data_type()) == first) {
            true => Some(first),
            false => widest(&fixed),
        }
    });
    kept.filter(|kept| others.iter().all(|part| fits(part, kept))).or_else(|| widest(parts))
}

pub(super) fn number(parts: &[&Column]) -> Option<DataType> {
    settle(parts, number_fits, widest_number)
}

pub(super) fn time(parts: &[&Column]) -> Option<DataType> {
    settle(parts, time_fits, widest_time)
}

fn range_of_type(data_type: &DataType) -> Option<(i128, i128)> {
    let bits = 8 * data_type.primitive_width().filter(|_| data_type.is_integer())?;
    Some(match data_type.is_signed_integer() {
        true => (-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
        false => (0, (1 << bits) - 1),
    })
}

/// The least and the greatest that a column of integers may hold.
fn range(part: &Column) -> Option<(i128, i128)> {
    let measured = part.measured.and_then(|measured| measured.range);
    measured.or_else(|| range_of_type(&plain(part.data_type())))
}

fn is_within(part: &Column, limits: Option<(i128, i128)>) -> bool {
    range(part).zip(limits).is_some_and(|(own, limits)| limits.0 <= own.0 && own.1 <= limits.1)
}

/// The most digits that it may have. Of floats, only the values say.
fn digits(part: &Column) -> Option<Digits> {
    part.digits().or_else(|| {
        let data_type = plain(part.data_type());
        if let Some((precision, scale)) = decimal_size(&data_type) {
            let whole = (i16::from(precision) - i16::from(scale)).max(0) as u16;
            return Some(Digits {
                whole,
                scale: scale.max(0) as u16,
                is_long: precision > 15,
                ..Digits::default()
            });
        }
        let mut digits = Digits::of(&range_of_type(&data_type)?.1.to_string());
        // A lake's integers cannot be measured here. One that a double would round fails its file's rewrite.
        digits.is_long &= !matches!(part.origin, Origin::Lake | Origin::Written);
        Some(digits)
    })
}

fn is_long(part: &Column) -> bool {
    digits(part).is_some_and(|digits| digits.is_long)
}

fn number_fits(part: &Column, wanted: &DataType) -> bool {
    let own = plain(part.data_type());
    if let Some((precision, scale)) = decimal_size(wanted) {
        let (whole, scale) = (i32::from(precision) - i32::from(scale), i32::from(scale));
        return (own == *wanted && !part.origin.is_guess())
            || digits(part)
                .is_some_and(|own| i32::from(own.whole) <= whole && i32::from(own.scale) <= scale);
    }
    match wanted {
        Float64 => !is_long(part),
        Float32 => matches!(own, Float16 | Float32) || is_within(part, Some((-1 << 24, 1 << 24))),
        _ => own == *wanted || is_within(part, range_of_type(wanted)),
    }
}

fn widest_number(parts: &[&Column]) -> Option<DataType> {
    let any = |is_of_kind: fn(&DataType) -> bool, counts_guesses: bool| {
        let mut counted = parts.iter().filter(|part| counts_guesses || !part.origin.is_guess());
        counted.any(|part| is_of_kind(&plain(part.data_type())))
    };
    let is_decimal = |data_type: &DataType| decimal_size(data_type).is_some();
    if !any(DataType::is_floating, true) && !any(is_decimal, true) {
        let holds_all = |wide: &DataType| parts.iter().all(|part| number_fits(part, wide));
        return [Int64, UInt64].into_iter().find(holds_all).or_else(|| decimal(parts));
    }
    let double = (!parts.iter().any(|part| is_long(part))).then_some(Float64);
    match any(is_decimal, false) && !any(DataType::is_floating, false) {
        true => decimal(parts).or(double),
        false => double.or_else(|| decimal(parts)),
    }
}

/// It has all the digits that it can, so that a larger number later changes nothing.
fn decimal(parts: &[&Column]) -> Option<DataType> {
    let mut all = Digits::default();
    for part in parts {
        let declared = decimal_size(&plain(part.data_type())).map_or(0, |(_, scale)| scale.max(0));
        all = all.union(digits(part)?);
        all.scale = all.scale.max(declared as u16);
    }
    let fits = all.whole.saturating_add(all.scale) <= MOST_DIGITS.into();
    fits.then_some(Decimal128(MOST_DIGITS, all.scale as i8))
}

/// Whether its values are instants, if that is known. A date is local.
fn is_zoned(part: &Column) -> Option<bool> {
    (!part.is_int96).then(|| matches!(plain(part.data_type()), Timestamp(_, Some(_))))
}

/// The most digits of a second that it may have. A date has none.
fn time_scale(part: &Column) -> Option<u16> {
    let of_unit = scale_of_unit(&plain(part.data_type()))?;
    Some(part.digits().map_or(of_unit, |digits| digits.scale))
}

fn time_fits(part: &Column, wanted: &DataType) -> bool {
    is_zoned(part).is_none_or(|is_zoned| is_zoned == matches!(wanted, Timestamp(_, Some(_))))
        && time_scale(part) <= scale_of_unit(wanted)
}

/// A guess is in microseconds, since Spark reads nothing finer. With more digits it fits only a declared type.
fn widest_time(parts: &[&Column]) -> Option<DataType> {
    let types = Vec::from_iter(parts.iter().map(|part| plain(part.data_type())));
    let finest = types.iter().max_by_key(|data_type| scale_of_unit(data_type))?;
    let widest = match finest {
        Date32 | Date64 => Date32,
        Timestamp(unit, _) => {
            let zone = |data_type: &DataType| match data_type {
                Timestamp(_, zone) => zone.clone(),
                _ => None,
            };
            let mut zones = types.iter().filter_map(zone);
            let first = zones.next();
            let is_kept = lake_of(parts).is_some() || zones.all(|zone| Some(zone) == first);
            Timestamp(*unit, if is_kept { first } else { Some("UTC".into()) })
        }
        other => other.clone(),
    };
    parts.iter().all(|part| time_fits(part, &widest)).then_some(widest)
}
