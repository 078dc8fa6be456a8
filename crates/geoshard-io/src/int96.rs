//! The legacy timestamps of Spark and Hive.
//!
//! Read as nanoseconds, which is the default, a year outside 1677 to 2262 wraps round without a word.

use std::sync::Arc;

use arrow_schema::DataType::*;
use arrow_schema::{FieldRef, Schema, TimeUnit};
use parquet::basic::Type;
use parquet::schema::types::SchemaDescriptor;

/// The schema with each INT96 column in microseconds, or `None` if there is no such column.
pub(crate) fn in_microseconds(schema: &Schema, stored: &SchemaDescriptor) -> Option<Schema> {
    let leaves = stored.columns().iter().map(|column| column.physical_type() == Type::INT96);
    leaves.clone().any(|is_int96| is_int96).then(|| {
        let mut leaves = leaves;
        let fields =
            Vec::from_iter(schema.fields().iter().map(|field| convert(field, &mut leaves)));
        Schema::new_with_metadata(fields, schema.metadata().clone())
    })
}

fn convert(field: &FieldRef, leaves: &mut dyn Iterator<Item = bool>) -> FieldRef {
    let converted = match field.data_type() {
        List(item) => List(convert(item, leaves)),
        Map(entries, sorted) => Map(convert(entries, leaves), *sorted),
        Struct(fields) => Struct(fields.iter().map(|field| convert(field, leaves)).collect()),
        _ if leaves.next() == Some(true) => Timestamp(TimeUnit::Microsecond, None),
        other => other.clone(),
    };
    Arc::new((**field).clone().with_data_type(converted))
}
