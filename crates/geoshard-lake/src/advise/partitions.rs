//! The columns that candidates partition by, and the sample's rows in each partition.

use std::collections::HashMap;

use super::sample::{Counts, Sample};
use super::simulate::{Arrangement, Partition, Point};
use crate::cost::{Domain, NULL_KEY, Schema};
use crate::log::{Kind, Log};
use crate::sql::Value;

/// The column of a kind that the log uses most, or else the first that the data has.
pub(super) fn key_of(
    kind: Kind,
    used: &[(Kind, &[String])],
    log: &Log,
    schema: &Schema,
) -> Option<usize> {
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
    column.key = is_key.then(|| {
        column.texts.iter().cloned().zip(0u32..).map(|(text, rank)| (text, rank.into())).collect()
    });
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
