//! The columns that candidates partition by, and the sample's rows in each partition.

use std::collections::HashMap;

use arrow_schema::{DataType, Field, Fields};

use super::sample::{Counts, Sample};
use super::simulate::{Arrangement, Partition, Point};
use crate::cost::{Domain, NULL_KEY, Schema};
use crate::log::{Kind, Log, Pruning};
use crate::sql::Value;
use crate::write::MAX_PARTITIONS;

/// Each costs a search of its own.
const MOST_KEYS: usize = 32;

/// A column that a candidate partitions by.
pub(super) struct Key {
    pub(super) kind: Option<Kind>,
    pub(super) leaf: usize,
    /// Past so many values it is not tried.
    pub(super) most_values: usize,
}

/// The data's area, class and date column, and then every other that the log could prune on.
pub(super) fn keys(log: &Log, schema: &Schema, rows: u64, notes: &mut Vec<String>) -> Vec<Key> {
    let used = Vec::from_iter(log.columns_by_use().into_iter().map(|(column, _)| column));
    let mut keys =
        Vec::from_iter([Kind::Area, Kind::Class, Kind::Date].into_iter().filter_map(|kind| {
            let leaf = key_of(kind, &used, log, schema)?;
            Some(Key { kind: Some(kind), leaf, most_values: MAX_PARTITIONS })
        }));
    // Logs also filter on ids and measures, which would give each few rows a file.
    let most_values = (rows / 1000).max(1000).min(rows / 2).min(MAX_PARTITIONS as u64) as usize;
    for (kind, path) in used.into_iter().filter(|(kind, _)| *kind != Some(Kind::Spatial)) {
        let leaf = schema.columns.iter().position(|column| {
            column.path == path && column.domain != Domain::Other && column.axis.is_none()
        });
        let leaf = leaf.filter(|leaf| keys.iter().all(|key| key.leaf != *leaf));
        keys.extend(leaf.map(|leaf| Key { kind, leaf, most_values }));
    }
    if keys.len() > MOST_KEYS {
        keys.truncate(MOST_KEYS);
        notes.push(format!("Only the {MOST_KEYS} most used columns were tried as keys."));
    }
    keys
}

/// A column or a member of one, with its path as the data spells it.
pub(super) fn field_at<'a>(fields: &'a Fields, path: &[String]) -> Option<(String, &'a Field)> {
    let field = fields.iter().find(|field| field.name().to_lowercase() == path[0])?;
    match field.data_type() {
        DataType::Struct(members) if path.len() > 1 => {
            let (rest, member) = field_at(members, &path[1..])?;
            Some((format!("{}.{rest}", field.name()), member))
        }
        _ => Some((field.name().clone(), field)),
    }
}

/// The column of a kind that the log uses most, or else the first that the data has.
fn key_of(kind: Kind, used: &[Pruning<'_>], log: &Log, schema: &Schema) -> Option<usize> {
    let usable = (0..schema.columns.len()).filter(|&leaf| {
        schema.columns[leaf].path.len() == 1 && schema.columns[leaf].domain != Domain::Other
    });
    let ranked = usable.filter_map(|leaf| {
        let path = &schema.columns[leaf].path;
        let (_, rank) = log.kinds.of_column(path).filter(|(own, _)| *own == kind)?;
        Some((used.iter().position(|(_, other)| other == path).unwrap_or(usize::MAX), rank, leaf))
    });
    ranked.min().map(|(.., leaf)| leaf)
}

/// The schema of a lake that is partitioned by a column, and each partition's value and rows.
pub(super) fn partitioned(
    schema: &Schema,
    index: usize,
    counts: &Counts,
    is_key: bool,
) -> (Schema, Vec<(f64, u64)>) {
    let mut schema = schema.clone();
    let column = &mut schema.columns[index];
    let number =
        |text: &Option<String>| text.clone().and_then(|text| column.number_for(&Value::Text(text)));
    let mut sizes =
        Vec::from_iter(counts.iter().map(|(text, rows)| (number(text).unwrap_or(NULL_KEY), *rows)));
    sizes.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let values = counts.keys().filter_map(|text| text.clone().zip(number(text)));
    let mut values = Vec::from_iter(values.filter(|_| is_key));
    values.sort_by(|a, b| a.1.total_cmp(&b.1));
    column.key = is_key.then_some(values);
    (schema, sizes)
}

pub(super) fn arrange(
    sample: &Sample,
    schema: &Schema,
    key: Option<usize>,
    sizes: Vec<(f64, u64)>,
    value: impl Fn(usize) -> f64,
    is_clustered: bool,
) -> Arrangement {
    let mut points: HashMap<u64, Vec<Point>> = HashMap::new();
    for (index, row) in sample.rows.iter().enumerate() {
        points.entry(value(index).to_bits()).or_default().push(Point::new(index, row.bounds));
    }
    let partition = |(value, rows): (f64, u64)| {
        let sampled = points.remove(&value.to_bits()).unwrap_or_default();
        Partition { value, rows, sampled }
    };
    // Rows in no order spread each common value over all row groups.
    let mut schema = schema.clone();
    for column in schema.columns.iter_mut().filter(|_| !is_clustered) {
        column.recurs |= (1..=1000).contains(&column.texts.len());
    }
    Arrangement {
        schema,
        key,
        is_clustered,
        partitions: sizes.into_iter().map(partition).collect(),
    }
}
