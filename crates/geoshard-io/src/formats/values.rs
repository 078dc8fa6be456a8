//! One value of a row, and the column that it is added to.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::builder::{
    BinaryBuilder, BooleanBuilder, Date32Builder, Float32Builder, Float64Builder, Int64Builder,
    MapBuilder, StringBuilder, TimestampMicrosecondBuilder, UInt64Builder,
};

#[derive(Clone)]
pub(super) enum Value<'a> {
    Null,
    Boolean(bool),
    Integer(i64),
    Unsigned(u64),
    Single(f32),
    Double(f64),
    /// Days since 1970.
    Date(i32),
    /// Microseconds since 1970, and whether those are of UTC.
    Timestamp(i64, bool),
    Text(Cow<'a, str>),
    Bytes(&'a [u8]),
    Map(&'a [(&'a str, &'a str)]),
}

pub(super) enum Column {
    Boolean(BooleanBuilder),
    Integer(Int64Builder),
    Unsigned(UInt64Builder),
    Single(Float32Builder),
    Double(Float64Builder),
    Date(Date32Builder),
    Timestamp(TimestampMicrosecondBuilder),
    Text(StringBuilder),
    Bytes(BinaryBuilder),
    Map(Box<MapBuilder<StringBuilder, StringBuilder>>),
}

impl Column {
    /// A column for values like this one. Nulls alone make text.
    pub(super) fn like(value: &Value<'_>) -> Self {
        let text = || StringBuilder::with_capacity(0, 0);
        match value {
            Value::Boolean(_) => Self::Boolean(BooleanBuilder::with_capacity(0)),
            Value::Integer(_) => Self::Integer(Int64Builder::with_capacity(0)),
            Value::Unsigned(_) => Self::Unsigned(UInt64Builder::with_capacity(0)),
            Value::Single(_) => Self::Single(Float32Builder::with_capacity(0)),
            Value::Double(_) => Self::Double(Float64Builder::with_capacity(0)),
            Value::Date(_) => Self::Date(Date32Builder::with_capacity(0)),
            Value::Timestamp(_, is_utc) => Self::Timestamp(
                TimestampMicrosecondBuilder::with_capacity(0)
                    .with_timezone_opt(is_utc.then_some("UTC")),
            ),
            Value::Null | Value::Text(_) => Self::Text(text()),
            Value::Bytes(_) => Self::Bytes(BinaryBuilder::with_capacity(0, 0)),
            Value::Map(_) => Self::Map(MapBuilder::new(None, text(), text()).into()),
        }
    }

    /// Gives about the bytes that it takes. A value of another kind is null.
    pub(super) fn push(&mut self, value: Value<'_>) -> usize {
        let bytes = match &value {
            Value::Text(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::Map(pairs) => pairs.iter().map(|(key, value)| key.len() + value.len() + 8).sum(),
            _ => 0,
        };
        match (self, value) {
            (Self::Boolean(column), Value::Boolean(value)) => column.append_value(value),
            (Self::Integer(column), Value::Integer(value)) => column.append_value(value),
            (Self::Unsigned(column), Value::Unsigned(value)) => column.append_value(value),
            (Self::Single(column), Value::Single(value)) => column.append_value(value),
            (Self::Double(column), Value::Double(value)) => column.append_value(value),
            (Self::Date(column), Value::Date(value)) => column.append_value(value),
            (Self::Timestamp(column), Value::Timestamp(value, _)) => column.append_value(value),
            (Self::Bytes(column), Value::Text(value)) => column.append_value(&*value),
            (Self::Text(column), Value::Text(value)) => column.append_value(value),
            (Self::Bytes(column), Value::Bytes(value)) => column.append_value(value),
            (Self::Map(column), value) => {
                for (key, value) in if let Value::Map(pairs) = value { pairs } else { &[] } {
                    column.keys().append_value(key);
                    column.values().append_value(value);
                }
                column.append(true).expect("each key has its value");
            }
            (Self::Boolean(column), _) => column.append_null(),
            (Self::Integer(column), _) => column.append_null(),
            (Self::Unsigned(column), _) => column.append_null(),
            (Self::Single(column), _) => column.append_null(),
            (Self::Double(column), _) => column.append_null(),
            (Self::Date(column), _) => column.append_null(),
            (Self::Timestamp(column), _) => column.append_null(),
            (Self::Text(column), _) => column.append_null(),
            (Self::Bytes(column), _) => column.append_null(),
        }
        bytes + 8
    }

    pub(super) fn finish(&mut self) -> ArrayRef {
        match self {
            Self::Boolean(column) => Arc::new(column.finish()),
            Self::Integer(column) => Arc::new(column.finish()),
            Self::Unsigned(column) => Arc::new(column.finish()),
            Self::Single(column) => Arc::new(column.finish()),
            Self::Double(column) => Arc::new(column.finish()),
            Self::Date(column) => Arc::new(column.finish()),
            Self::Timestamp(column) => Arc::new(column.finish()),
            Self::Text(column) => Arc::new(column.finish()),
            Self::Bytes(column) => Arc::new(column.finish()),
            Self::Map(column) => Arc::new(column.finish()),
        }
    }
}
