//! Avro's binary encoding, one datum at a time, with JSON on the other side.

mod schema;
#[cfg(test)]
mod tests;
mod to_json;

pub use schema::AvroSchema;
pub(crate) use to_json::length;
