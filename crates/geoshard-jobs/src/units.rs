//! Sizes, times and distances as people write them. An error says what to give instead.

use std::num::NonZeroU32;
use std::time::Duration;

use bytesize::ByteSize;
use geoshard_core::Window;
use geoshard_lake::MaxRejects;

/// Bytes, from text such as `512MB` or `700KiB`.
pub fn size(text: &str) -> Result<u64, String> {
    text.parse()
        .map(|ByteSize(bytes)| bytes)
        .map_err(|_: String| "give a size such as 512MB or 700KiB".to_owned())
}

/// As [`size`], for what is held in memory.
pub fn size_in_memory(text: &str) -> Result<usize, String> {
    size(text).map(|bytes| bytes.try_into().unwrap_or(usize::MAX))
}

/// A time above zero, from text such as `120s`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).ok().filter(|time| !time.is_zero());
    time.ok_or_else(|| "give a time above zero with its unit, such as 120s or 500ms".to_owned())
}

/// As [`duration`], but it may be 0.
pub fn age(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text)
        .map_err(|_| "give a time with its unit, such as 7d or 0s".to_owned())
}

/// A window, from `west,south,east,north`.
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

/// As [`size`], for the sticky strategy's batches.
pub fn batch_size(text: &str) -> Result<NonZeroU32, String> {
    let bytes = u32::try_from(size(text)?).ok().and_then(NonZeroU32::new);
    bytes.ok_or_else(|| "give a size above zero and under 4GiB".to_owned())
}

/// A distance, from text such as `5` or `0.5km`.
pub fn kilometres(text: &str) -> Result<f64, String> {
    let distance = text.trim_end_matches("km").trim().parse().ok();
    distance
        .filter(|km: &f64| *km >= 0.0 && km.is_finite())
        .ok_or_else(|| "give a distance in kilometres, such as 5 or 0.5".to_owned())
}

/// A count such as `10`, or a share such as `0.1%`.
pub fn max_rejects(text: &str) -> Result<MaxRejects, String> {
    let share = |percent: &str| {
        percent.trim().parse().ok().filter(|percent| (0.0..=100.0).contains(percent))
    };
    let limit = match text.strip_suffix('%') {
        Some(percent) => share(percent).map(|percent: f64| MaxRejects::Share(percent / 100.0)),
        None => text.parse().ok().map(MaxRejects::Count),
    };
    limit.ok_or_else(|| "give a count such as 10, or a share such as 0.1%".to_owned())
}

/// A distance above zero in metres, from text such as `500m` or `1.5km`. A bare number could mean either.
pub fn metres(text: &str) -> Result<f64, String> {
    // An exponent is exact where a product is not, so 1.001km is the same number as 1001m.
    let number = match text.trim().strip_suffix('m').map(|rest| (rest, rest.strip_suffix('k'))) {
        Some((_, Some(kilometres))) => format!("{}e3", kilometres.trim()).parse().ok(),
        Some((metres, None)) => metres.trim().parse().ok(),
        None => None,
    };
    number
        .filter(|metres: &f64| *metres > 0.0 && metres.is_finite())
        .ok_or_else(|| "give a distance above zero with its unit, such as 500m or 1.5km".to_owned())
}

/// "1 record", "2 records".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Bytes in decimal units, such as "1.5 MB".
pub fn in_units(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

/// A share from 0 to 1, such as "12.5%".
pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}
