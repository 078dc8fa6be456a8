//! Arrow types that differ in form but hold the same values.

use std::sync::Arc;

use arrow_schema::DataType::{self, *};
use arrow_schema::{FieldRef, Schema, SchemaRef, TimeUnit};

/// Dictionaries and views share buffers between rows, so a few rows can hold on to a whole page.
pub(crate) fn plain_schema(schema: &Schema) -> SchemaRef {
    Arc::new(Schema::new(schema.fields().iter().map(plain_field).collect::<Vec<_>>()))
}

fn plain_field(field: &FieldRef) -> FieldRef {
    Arc::new((**field).clone().with_data_type(plain(field.data_type())))
}

pub(crate) fn plain(data_type: &DataType) -> DataType {
    match data_type {
        Dictionary(_, values) => plain(values),
        RunEndEncoded(_, values) => plain(values.data_type()),
        Utf8View => LargeUtf8,
        BinaryView => LargeBinary,
        List(item) | ListView(item) => List(plain_field(item)),
        LargeList(item) | LargeListView(item) => LargeList(plain_field(item)),
        FixedSizeList(item, size) => FixedSizeList(plain_field(item), *size),
        Map(entries, sorted) => Map(plain_field(entries), *sorted),
        Struct(fields) => Struct(fields.iter().map(plain_field).collect()),
        other => other.clone(),
    }
}

/// The digits of a second that a timestamp, a time of day or a duration has.
pub(super) fn scale_of_unit(data_type: &DataType) -> Option<u16> {
    let (Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit)) = data_type else {
        return None;
    };
    Some(match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    })
}

/// The precision and the scale of a decimal of any width.
pub(super) fn decimal_size(data_type: &DataType) -> Option<(u8, i8)> {
    match *data_type {
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => Some((precision, scale)),
        _ => None,
    }
}
