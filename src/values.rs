//! Parsers for the values of flags that several commands share.

use clap::builder::{OsStringValueParser, TypedValueParser};
use geoshard_io::Location;
pub use geoshard_jobs::units::{
    batch_size, duration, kilometres, metres, size, size_in_memory, window,
};

/// Parses a path or a URL.
pub fn location() -> impl TypedValueParser<Value = Location> {
    OsStringValueParser::new()
        .try_map(|text| Location::parse(&text).map_err(|error| error.to_string()))
}
