//! Avro's binary encoding: a message as JSON, and a file as values.

mod column_types;
mod container;
mod datum;
mod schema;
#[cfg(test)]
mod tests;
mod to_json;

pub use container::AvroFile;
pub use datum::Datum;
pub use schema::AvroSchema;
pub(crate) use to_json::length;
