//! Directory names that every reader and every common file system gives back unchanged.

use std::collections::HashSet;

/// The `cell` of a partition that is not split.
pub(crate) const ALL: &str = "all";

/// The value of a key that depends on place, for a row whose geometry is null, empty or not on Earth.
pub(crate) const NO_PLACE: &str = "no_place";

const LONGEST: usize = 100;

/// Words that DuckDB or Polars reads as a null, a boolean, a number or a date.
const TYPED_WORDS: [&str; 7] = ["epoch", "false", "inf", "infinity", "nan", "null", "true"];

/// Whether some reader may take a directory's value for something other than text.
pub(crate) fn looks_typed(value: &str) -> bool {
    let numeric = value.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
        && value.chars().all(|c| c.is_ascii_hexdigit() || "+-._:xXoOTZ ".contains(c));
    numeric || TYPED_WORDS.iter().any(|word| word.eq_ignore_ascii_case(value))
}

pub(crate) fn is_plain_value(value: &str) -> bool {
    value.len() <= LONGEST
        && value.starts_with(|c: char| c.is_ascii_alphabetic())
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-')
        && !looks_typed(value)
}

pub(crate) fn is_plain_key(name: &str) -> bool {
    name.len() <= LONGEST
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// The text with `_` for each character that a plain name cannot have.
fn slug(text: &str) -> String {
    text.chars()
        .take(LONGEST / 2)
        .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })
        .collect()
}

/// A plain key that is named after a column.
pub(crate) fn key_for(column: &str) -> String {
    key_with_suffix(column, "key")
}

pub(crate) fn key_with_suffix(column: &str, suffix: &str) -> String {
    format!("{}_{suffix}", slug(column).trim_start_matches(|c: char| !c.is_ascii_alphabetic()))
        .trim_start_matches('_')
        .to_owned()
}

/// A plain value that resembles any value.
pub(crate) fn value_for(value: Option<&str>) -> String {
    match value {
        None => "no_value".to_owned(),
        Some(value) if is_plain_value(value) => value.to_owned(),
        Some(value) => format!("v_{}", slug(value)),
    }
}

/// Names in use. Case does not tell them apart, in SQL or on macOS and Windows.
#[derive(Default)]
pub(crate) struct Taken(HashSet<String>);

impl Taken {
    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.contains(&name.to_lowercase())
    }

    /// Takes `wanted`, or else that with the next free number after it.
    pub(crate) fn take(&mut self, wanted: &str) -> String {
        // Starting at the count keeps many clashes linear.
        let first = if self.has(&format!("{wanted}_9")) { self.0.len() } else { 2 };
        let numbered = (first..).map(|number| format!("{wanted}_{number}"));
        let free = std::iter::once(wanted.to_owned())
            .chain(numbered)
            .find(|name| !self.has(name))
            .unwrap_or_default();
        self.0.insert(free.to_lowercase());
        free
    }
}

impl<S: AsRef<str>> FromIterator<S> for Taken {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        Self(names.into_iter().map(|name| name.as_ref().to_lowercase()).collect())
    }
}
