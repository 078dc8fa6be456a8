//! One value of a primitive type, as a bound or a partition has it.

use arrow_schema::DataType::{self, *};
use geoshard_io::iceberg::Datum;
use parquet::file::statistics::Statistics;
use serde_json::{Value as Json, json};

#[derive(Debug, Clone, PartialEq, PartialOrd)]
pub(super) enum Value {
    /// Also a boolean, a date, a time, or a decimal's digits.
    Integer(i128),
    Real(f64),
    Bytes(Vec<u8>),
}

/// The fewest bytes that hold any decimal of so many digits.
fn decimal_bytes(precision: u8) -> usize {
    (1..16).find(|bytes| 10u128.pow(precision.min(38).into()) <= 1 << (8 * bytes - 1)).unwrap_or(16)
}

impl Value {
    fn of_bytes(bytes: &[u8], kind: &DataType) -> Self {
        let sign = -i128::from(bytes.first().is_some_and(|first| *first >= 0x80));
        match kind {
            Decimal128(..) => {
                Self::Integer(bytes.iter().fold(sign, |all, byte| all << 8 | i128::from(*byte)))
            }
            _ => Self::Bytes(bytes.to_vec()),
        }
    }

    /// The least and the greatest of a row group.
    pub(super) fn extremes(statistics: &Statistics, kind: &DataType) -> Option<[Self; 2]> {
        macro_rules! both {
            ($own:ident, $variant:path) => {
                [$own.min_opt()?, $own.max_opt()?].map(|value| $variant((*value).into()))
            };
        }
        let extremes = match statistics {
            Statistics::Boolean(own) => both!(own, Self::Integer),
            Statistics::Int32(own) => both!(own, Self::Integer),
            Statistics::Int64(own) => both!(own, Self::Integer),
            Statistics::Float(own) => both!(own, Self::Real),
            Statistics::Double(own) => both!(own, Self::Real),
            other => [other.min_bytes_opt()?, other.max_bytes_opt()?]
                .map(|bytes| Self::of_bytes(bytes, kind)),
        };
        (!extremes.iter().any(Self::is_nan)).then_some(extremes)
    }

    pub(super) fn is_nan(&self) -> bool {
        matches!(self, Self::Real(number) if number.is_nan())
    }

    pub(super) fn of_datum(datum: &Datum, kind: &DataType) -> Option<Self> {
        Some(match datum {
            Datum::Boolean(flag) => Self::Integer((*flag).into()),
            Datum::Integer(number) => Self::Integer((*number).into()),
            Datum::Float(number) => Self::Real((*number).into()),
            Datum::Double(number) => Self::Real(*number),
            Datum::Bytes(bytes) => Self::of_bytes(bytes, kind),
            Datum::String(text) => Self::Bytes(text.as_bytes().to_vec()),
            _ => return None,
        })
    }

    pub(super) fn to_datum(&self, kind: &DataType) -> Datum {
        match (self, kind) {
            (Self::Integer(number), Boolean) => Datum::Boolean(*number != 0),
            (Self::Integer(digits), Decimal128(precision, _)) => {
                Datum::Bytes(digits.to_be_bytes()[16 - decimal_bytes(*precision)..].to_vec())
            }
            (Self::Integer(number), _) => Datum::Integer(*number as i64),
            (Self::Real(number), Float32) => Datum::Float(*number as f32),
            (Self::Real(number), _) => Datum::Double(*number),
            (Self::Bytes(text), Utf8) => Datum::String(String::from_utf8_lossy(text).into()),
            (Self::Bytes(bytes), _) => Datum::Bytes(bytes.clone()),
        }
    }

    /// As the specification serialises a single value.
    pub(super) fn to_bound(&self, kind: &DataType) -> Datum {
        Datum::Bytes(match (self, kind) {
            (Self::Integer(digits), Decimal128(..)) => {
                let repeated_signs = (digits ^ (digits >> 127)).leading_zeros() - 1;
                digits.to_be_bytes()[repeated_signs as usize / 8..].to_vec()
            }
            (Self::Integer(number), _) => {
                number.to_le_bytes()[..kind.primitive_width().unwrap_or(1)].to_vec()
            }
            (Self::Real(number), Float32) => (*number as f32).to_le_bytes().into(),
            (Self::Real(number), _) => number.to_le_bytes().into(),
            (Self::Bytes(bytes), _) => bytes.clone(),
        })
    }
}

/// The least and the greatest of some pairs. Engines order -0 before 0, and Parquet's statistics may not.
pub(super) fn hull(extremes: impl IntoIterator<Item = [Value; 2]>) -> Option<[Value; 2]> {
    let [least, greatest] = extremes.into_iter().reduce(|[least, greatest], [low, high]| {
        [if low < least { low } else { least }, if high > greatest { high } else { greatest }]
    })?;
    let or_zero = |value, zero| if value == Value::Real(0.0) { Value::Real(zero) } else { value };
    Some([or_zero(least, -0.0), or_zero(greatest, 0.0)])
}

/// The type in Avro of a partition's value. `name` is free for it.
pub(super) fn avro_type(kind: &DataType, name: &str) -> Json {
    match kind {
        Boolean => json!("boolean"),
        Int32 => json!("int"),
        Int64 => json!("long"),
        Float32 => json!("float"),
        Float64 => json!("double"),
        Utf8 => json!("string"),
        Date32 => json!({ "type": "int", "logicalType": "date" }),
        Time64(_) => json!({ "type": "long", "logicalType": "time-micros" }),
        Timestamp(_, zone) => {
            json!({ "type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": zone.is_some() })
        }
        Decimal128(precision, scale) => json!({
            "type": "fixed", "name": name, "size": decimal_bytes(*precision),
            "logicalType": "decimal", "precision": precision, "scale": scale,
        }),
        FixedSizeBinary(size) => json!({ "type": "fixed", "name": name, "size": size }),
        _ => json!("bytes"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_takes_its_fewest_bytes_and_reads_back() {
        let kind = Decimal128(38, 2);
        for (digits, bytes) in
            [(0, &[0][..]), (127, &[127]), (128, &[0, 128]), (-128, &[128]), (-129, &[255, 127])]
        {
            let bound = Value::Integer(digits).to_bound(&kind);
            assert_eq!(bound, Datum::Bytes(bytes.to_vec()));
            assert_eq!(Value::of_datum(&bound, &kind), Some(Value::Integer(digits)));
        }
        assert_eq!([2, 3, 9, 10, 18, 19, 38].map(decimal_bytes), [1, 2, 4, 5, 8, 9, 16]);
    }
}
