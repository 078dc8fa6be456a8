//! Values of any column in a few forms that can be ordered, and literals in the same forms.

use std::cmp::Ordering;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float64Type, Int64Type, Time64NanosecondType, UInt64Type,
};
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::NullBuffer;
use arrow_cast::cast;
use arrow_cast::parse::{Parser, string_to_datetime};
use arrow_schema::{ArrowError, DataType, TimeUnit};

use crate::column::Column;

pub(super) const NANOS_A_SECOND: i128 = 1_000_000_000;
const NANOS_A_DAY: i128 = 86_400 * NANOS_A_SECOND;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Boolean,
    /// An integer or a decimal, with this many digits after the point.
    Exact(i8),
    Float,
    Double,
    /// A date or a timestamp, in units of this many nanoseconds.
    Instant(i128),
    /// A time of day, in the same way.
    Time(i128),
    Text,
    Bytes,
}

#[derive(Clone, Copy)]
pub(crate) enum Scalar<'a> {
    /// In the column's units, rounded down, and whether that lost anything.
    Exact(i128, bool),
    Real(f64),
    Bytes(&'a [u8]),
}

#[derive(Clone)]
pub(crate) enum Literal {
    Exact(i128, bool),
    Real(f64),
    Bytes(Vec<u8>),
}

fn nanos_in(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => NANOS_A_SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    }
}

impl Kind {
    pub(super) fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        Some(match data_type {
            Boolean => Self::Boolean,
            integer if integer.is_integer() => Self::Exact(0),
            Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) => Self::Exact(*scale),
            Float16 | Float32 => Self::Float,
            Float64 => Self::Double,
            Date32 => Self::Instant(NANOS_A_DAY),
            Date64 => Self::Instant(nanos_in(TimeUnit::Millisecond)),
            Timestamp(unit, _) => Self::Instant(nanos_in(*unit)),
            Time32(unit) | Time64(unit) => Self::Time(nanos_in(*unit)),
            Utf8 | LargeUtf8 | Utf8View | Null => Self::Text,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Bytes,
            Dictionary(_, values) => return Self::of(values),
            _ => return None,
        })
    }

    /// A value of this kind from its text. A time with no offset is in UTC.
    pub(super) fn parse(self, text: &str) -> Option<Literal> {
        let in_units =
            |nanos: i128, unit: i128| Literal::Exact(nanos.div_euclid(unit), nanos % unit != 0);
        Some(match self {
            Self::Boolean => {
                Literal::Exact(text.to_lowercase().parse::<bool>().ok()?.into(), false)
            }
            Self::Exact(scale) => scaled(text, scale)?,
            // `0.1` means the float that was written as that.
            Self::Float => Literal::Real(text.parse::<f32>().ok()?.into()),
            Self::Double => Literal::Real(text.parse().ok()?),
            Self::Instant(unit) if text.len() <= 10 => {
                in_units(i128::from(Date32Type::parse(text)?) * NANOS_A_DAY, unit)
            }
            Self::Instant(unit) => {
                let utc: arrow_array::timezone::Tz = "+00:00".parse().ok()?;
                let time = string_to_datetime(&utc, text).ok()?;
                in_units(
                    i128::from(time.timestamp()) * NANOS_A_SECOND
                        + i128::from(time.timestamp_subsec_nanos()),
                    unit,
                )
            }
            Self::Time(unit) if text.contains(':') => {
                in_units(Time64NanosecondType::parse(text)?.into(), unit)
            }
            Self::Time(_) => return None,
            Self::Text => Literal::Bytes(text.into()),
            // Hexadecimal digits, with the hyphens of a UUID.
            Self::Bytes => {
                let digits = text.replace('-', "");
                let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
                Literal::Bytes((0..digits.len()).step_by(2).map(byte).collect::<Option<_>>()?)
            }
        })
    }
}

/// A decimal number times 10 to the power of `scale`, with no rounding on the way.
fn scaled(text: &str, scale: i8) -> Option<Literal> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (is_negative, mantissa) =
        (mantissa.starts_with('-'), mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let point = (whole.len() as i64 + i64::from(exponent.parse::<i16>().ok()?) + i64::from(scale))
        .max(0) as usize;
    let padded = format!("0{digits:0<point$}");
    let (whole, rest) = padded.split_at(point + 1);
    let (size, has_rest) =
        (whole.parse().unwrap_or(i128::MAX), rest.bytes().any(|digit| digit != b'0'));
    Some(Literal::Exact(if is_negative { -size - i128::from(has_rest) } else { size }, has_rest))
}

impl Literal {
    pub(super) fn scalar(&self) -> Scalar<'_> {
        match self {
            Self::Exact(floor, has_rest) => Scalar::Exact(*floor, *has_rest),
            Self::Real(value) => Scalar::Real(*value),
            Self::Bytes(bytes) => Scalar::Bytes(bytes),
        }
    }
}

impl Scalar<'_> {
    /// Both are of one kind. As in DuckDB and Spark, NaN equals itself and is above every number.
    pub(super) fn compare(self, other: Scalar<'_>) -> Ordering {
        match (self, other) {
            (Self::Exact(a, a_rest), Scalar::Exact(b, b_rest)) => (a, a_rest).cmp(&(b, b_rest)),
            (Self::Real(a), Scalar::Real(b)) => {
                a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
            }
            (Self::Bytes(a), Scalar::Bytes(b)) => a.cmp(b),
            _ => unreachable!("a literal is parsed for its column's kind"),
        }
    }
}

/// A column of a batch, in one of the few types that a scalar is read from.
pub(super) struct Values {
    array: ArrayRef,
    nulls: Option<NullBuffer>,
}

impl Values {
    pub(super) fn of(column: &Column, batch: &RecordBatch) -> Result<Self, ArrowError> {
        use DataType::*;
        let (array, nulls) = column.values(batch);
        let array = match array.data_type() {
            UInt64 | Decimal128(..) => array.clone(),
            Decimal32(digits, scale) | Decimal64(digits, scale) => {
                cast(array, &Decimal128(*digits, *scale))?
            }
            Float16 | Float32 | Float64 => cast(array, &Float64)?,
            Date32 | Time32(_) => cast(&cast(array, &Int32)?, &Int64)?,
            Null | Utf8 | LargeUtf8 | Binary | LargeBinary | FixedSizeBinary(_) => {
                cast(array, &LargeBinary)?
            }
            _ => cast(array, &Int64)?,
        };
        Ok(Self { array, nulls })
    }

    pub(super) fn get(&self, row: usize) -> Option<Scalar<'_>> {
        let (array, exact) = (&self.array, |value: i128| Scalar::Exact(value, false));
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| {
            match array.data_type() {
                DataType::Int64 => exact(array.as_primitive::<Int64Type>().value(row).into()),
                DataType::UInt64 => exact(array.as_primitive::<UInt64Type>().value(row).into()),
                DataType::Decimal128(..) => {
                    exact(array.as_primitive::<Decimal128Type>().value(row))
                }
                DataType::Float64 => Scalar::Real(array.as_primitive::<Float64Type>().value(row)),
                _ => Scalar::Bytes(array.as_binary::<i64>().value(row)),
            }
        })
    }
}
