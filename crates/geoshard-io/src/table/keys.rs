//! The columns that files take from Hive's directories.

use arrow_schema::DataType;

use super::Purpose;
use super::sources::Source;
use crate::schema::{Column, Content, Origin};
use crate::spelling::{Numbers, Times};

/// A key is a number only if its value reads back as it is written, which `01` does not.
pub(super) fn column(name: &str, value: Option<&str>, purpose: Purpose) -> Column {
    let Some(value) = value else { return Column::of_text(name, Content::Nulls, Origin::Csv) };
    let is_table = purpose == Purpose::Table;
    let is_double = |number: f64| number.is_finite() && format!("{number:?}") == value;
    if value.parse::<i64>().is_ok_and(|number| number.to_string() == value)
        || (is_table && value.parse().is_ok_and(is_double))
    {
        let mut numbers = Numbers::default();
        numbers.add(value);
        return Column::of_numbers(name, numbers, Origin::Csv);
    }
    match Times::of(value).filter(|_| is_table) {
        Some(times) => Column::of_times(name, times, Origin::Csv),
        None if is_table && matches!(value, "true" | "false") => {
            Column::guess(name, DataType::Boolean, Origin::Csv)
        }
        None => Column::of_text(name, Content::Typed, Origin::Csv),
    }
}

/// Another tool's `cell` key is data to keep, but its name is wanted for the new layout.
pub(super) fn rename_cell(sources: &mut [Source], notes: &mut Vec<String>) {
    let is_layout = |source: &Source| source.optional.iter().any(|(name, _)| name == "cell");
    if sources.iter().any(|source| {
        source.has_column("source_cell")
            || (source.fields.find("cell").is_some() && !is_layout(source))
    }) {
        return;
    }
    let added = sources.iter_mut().filter(|source| !is_layout(source));
    let keys = added.flat_map(|source| &mut source.added).filter(|(key, _)| key.name() == "cell");
    if keys.map(|(key, _)| key.field.set_name("source_cell")).count() > 0 {
        notes.push("The input's key \"cell\" is kept as the column \"source_cell\".".to_owned());
    }
}
