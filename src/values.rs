//! Parsers for the values of flags that several commands share.

use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::{OsStringValueParser, TypedValueParser};
use geoshard_core::Window;
use geoshard_io::Location;

/// Parses a path or a URL.
pub fn location() -> impl TypedValueParser<Value = Location> {
    OsStringValueParser::new()
        .try_map(|text| Location::parse(&text).map_err(|error| error.to_string()))
}

pub fn size(text: &str) -> Result<u64, String> {
    text.parse()
        .map(|ByteSize(bytes)| bytes)
        .map_err(|_: String| "give a size such as 512MB or 700KiB".to_owned())
}

pub fn size_in_memory(text: &str) -> Result<usize, String> {
    size(text).map(|bytes| bytes.try_into().unwrap_or(usize::MAX))
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).ok().filter(|time| !time.is_zero());
    time.ok_or_else(|| "give a time above zero with its unit, such as 120s or 500ms".to_owned())
}

pub fn window(text: &str) -> Result<Window, String> {
    match text
        .split(',')
        .map(|side| side.trim().parse())
        .collect::<Result<Vec<f64>, _>>()
        .as_deref()
    {
        Ok(&[west, south, east, north]) => {
            Window::new(west, south, east, north).map_err(|error| error.to_string())
        }
        _ => Err("give four numbers with decimal points: west,south,east,north".to_owned()),
    }
}
